"""conda-forge's NCCL 2.14.3 on lab hosts, over a stand-in for CUDA. That release links CUDA's runtime dynamically."""
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from nccl.ranks import PLUGIN, figures
from support.command import BUILD, PROVIDER, ROOT, Ended, finish, require, run, start
from support.lab import Lab, new_lab
from support.mpi import CONDA_CACHE, Counters

NCCL_HOME = CONDA_CACHE / "nccl-2.14"
STAND_IN = BUILD / "tests/nccl/cuda"
HOSTS = 3


@pytest.fixture(scope="module")
def lab() -> Iterator[Lab]:
    with new_lab("--hosts", str(HOSTS), "--leaves", str(HOSTS), "--family", "ipv4") as made:
        require((NCCL_HOME / "lib/libnccl.so.2").exists(),
                "needs conda-forge's NCCL 2.14.3, which .ci/run fetches with micromamba, mamba or conda")
        yield made


def run_ranks(lab: Lab, folder: Path, steps: Sequence[str], **variables: str) -> list[Ended]:
    """With the settings that docs/nccl.md gives for a job without `spindrift run`."""
    settings = {"LD_LIBRARY_PATH": f"{PLUGIN.parent}/spindrift-nccl:{STAND_IN}", "NCCL_NET": "Spindrift",
                "FI_PROVIDER_PATH": str(PROVIDER.parent), "FI_SPINDRIFT_STATS_DIR": str(folder),
                "NCCL_CUDA_PATH": f"{STAND_IN}/", "NCCL_SOCKET_IFNAME": "eth0", "NCCL_DEBUG": "INFO"} | variables
    ranks = [start([*lab.on(f"h{rank + 1}"), sys.executable, Path(__file__).with_name("real_rank.py"),
                    NCCL_HOME / "lib/libnccl.so.2", folder, str(rank), str(len(steps)), *own.split()], settings)
             for rank, own in enumerate(steps)]
    try:
        return [finish(rank) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize("lanes", [1, 2])
def test_it_connects_aborts_and_destroys(lab: Lab, tmp_path: Path, lanes: int) -> None:
    steps = "join signals meet destroy  join small meet abort  join large meet abort  join meet destroy threads"
    for ended in run_ranks(lab, tmp_path, [steps] * HOSTS, OFI_NCCL_LANES=str(lanes)):
        log = ended.ok().out
        assert "via NET/Spindrift/0" in log and f"lanes {lanes}," in log and "checkpointed\ninterrupted\n" in log
        assert log.count("Init COMPLETE") == 4 and log.count("Abort COMPLETE") == log.count("Destroy COMPLETE") == 2
        # Of the four communicators, the second began LL and the third Simple.
        assert [count > 0 for count in figures(log, "staged_receives")] == [False, True, False, False]
        assert [count > 0 for count in figures(log, "direct_receives")] == [False, False, True, False]
        assert not re.search("^threads .*(spindrift|lane)", log, re.MULTILINE)
    counters = Counters(tmp_path)
    assert len(counters.ranks()) == HOSTS and counters.total("bytes_sent") > 0


def test_a_forced_ll128_is_staged(lab: Lab, tmp_path: Path) -> None:
    for ended in run_ranks(lab, tmp_path, ["join large meet abort"] * 2, NCCL_PROTO="LL128"):
        assert sum(figures(ended.ok().out, "staged_receives")) > 0 == sum(figures(ended.out, "direct_receives"))


def test_the_example_runs_from_its_bundle_and_sees_that_no_kernel_sums(lab: Lab, tmp_path: Path) -> None:
    run([ROOT / "examples/nccl/real-nccl", "--build-only", tmp_path / "built"], {"SPINDRIFT_BUILD_DIR": BUILD}).ok()
    bundle = (tmp_path / "built").rename(tmp_path / "moved here")
    assert (bundle / "lib/libfabric.so.1").exists()
    # A PyTorch that brings its own NCCL.
    (tmp_path / "torch.py").write_text(f"import ctypes\nctypes.CDLL('{NCCL_HOME}/lib/libnccl.so.2')\n")
    ended = run([*lab.on("h1"), bundle / "real-nccl"],
                {"LD_LIBRARY_PATH": STAND_IN, "NCCL_CUDA_PATH": f"{STAND_IN}/", "PYTHON": sys.executable,
                 "PYTHONPATH": tmp_path, "TMPDIR": tmp_path})
    assert ended.status == 1 and "NCCL 2.14.3" in ended.out and "a wrong sum at 0 of 1" in ended.err, ended
    assert any("via NET/Spindrift/0" in log.read_text() for log in tmp_path.glob("real-nccl.*/*/?.log"))


def test_a_killed_rank_becomes_the_communicators_error(lab: Lab, tmp_path: Path) -> None:
    survivor, killed = run_ranks(lab, tmp_path, ["join large meet await-error abort", "join large meet die"],
                                 FI_SPINDRIFT_PEER_TIMEOUT="never")
    remote_error = 6
    assert killed.status == -signal.SIGKILL and f"has error {remote_error}\n" in survivor.ok().out
    assert "10.200.2.2" in survivor.out
