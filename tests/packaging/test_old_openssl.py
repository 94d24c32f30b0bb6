"""Hosts with OpenSSL 1.1.1, as RHEL 8 and Ubuntu 20.04 are, share a key with hosts that have OpenSSL 3."""
import os
from pathlib import Path

from support.command import run, spindrift
from support.mpi import HALO_EXCHANGE, OPEN_MPI_4, Counters, build


def old_libcrypto() -> str:
    """OpenSSL 3 still has the old calls, so it stands in unless a real one is named."""
    return os.environ.get("OLD_LIBCRYPTO") or run(["cc", "-print-file-name=libcrypto.so.3"]).ok().out.strip()


def test_ranks_with_either_release_understand_each_other(tmp_path: Path) -> None:
    (tmp_path / "libcrypto.so.3").touch()
    (tmp_path / "libcrypto.so.1.1").symlink_to(old_libcrypto())
    spindrift("keygen", tmp_path / "key").ok()
    program = [str(build(OPEN_MPI_4, HALO_EXCHANGE)), "0.1"]
    job = [*OPEN_MPI_4.launcher(), "--mca", "oob_tcp_if_include", "lo", "-n", "1", *program,
           ":", "-n", "1", "env", f"LD_LIBRARY_PATH={tmp_path}", *program]
    ended = spindrift("run", "--", *job, env={"FI_SPINDRIFT_IFACE": "lo", "FI_SPINDRIFT_SHM": "off",
                                              "FI_SPINDRIFT_KEY_FILE": tmp_path / "key",
                                              "FI_SPINDRIFT_STATS_DIR": tmp_path})
    counters = Counters(tmp_path)
    assert "verified" in ended.ok().out
    assert counters.total("bytes_received") > 10_000 and counters.total("corrupt_packets") == 0
