"""Tight resources, forks and key files: what needs no lab."""
import stat
import time
from pathlib import Path

import pytest

from faults.job import MIB, OURS, Job
from support.command import Ended, Variables, Word, run, spindrift

ON_LOOPBACK: dict[str, Word] = {"FI_SPINDRIFT_IFACE": "lo"}
for_each_carrier = pytest.mark.parametrize("carrier", ["transport", "shm"])


def over(carrier: str) -> dict[str, Word]:
    return {**ON_LOOPBACK, "FI_SPINDRIFT_SHM": "on" if carrier == "shm" else "off"}


def list_provider(env: Variables) -> Ended:
    return run(["fi_info", "-p", "spindrift"], {**OURS, **ON_LOOPBACK, **env})


@pytest.fixture
def key(tmp_path: Path) -> Path:
    spindrift("keygen", tmp_path / "job.key").ok()
    return tmp_path / "job.key"


@for_each_carrier
def test_both_sides_send_64_mib_at_once(carrier: str, tmp_path: Path) -> None:
    counters = Job(tmp_path, [[], []], over(carrier), size=64 * MIB, messages=1).end().quiet()
    assert counters.total("bytes_sent", carrier) >= 128 * MIB


@for_each_carrier
@pytest.mark.parametrize("eager", ["0", "1M"])
def test_tiny_pools_and_queues(carrier: str, eager: str, tmp_path: Path) -> None:
    tiny = {"FI_SPINDRIFT_UNEXPECTED_BYTES": "0", "FI_SPINDRIFT_EAGER_BYTES": eager,
            "FI_SPINDRIFT_SOCKET_BUFFER_BYTES": "64K", "FI_SPINDRIFT_PATHS": "1"}
    job = Job(tmp_path, [[]] * 3, {**over(carrier), **tiny}, size=200_000, messages=300, queue_size=1)
    assert job.end().quiet().total("messages_received", "messages") >= 6 * 300


@for_each_carrier
def test_fork_and_system_in_mid_transfer(carrier: str, tmp_path: Path) -> None:
    with Job(tmp_path, [[], []], over(carrier), size=8 * MIB, forks=True) as job:
        job.await_start()
        time.sleep(0.2)
        assert job.end().quiet().total("bytes_sent", carrier) > 16 * MIB


@for_each_carrier
def test_256_descriptors(carrier: str, tmp_path: Path) -> None:
    outcome = Job(tmp_path, [["prlimit", "--nofile=256"]] * 4, over(carrier)).end().ok()
    assert outcome.said().count("only 32 of 64 paths") == len(outcome.said().splitlines()) == 4
    assert outcome.counters.total("bytes_sent", carrier) > 12 * MIB


def test_ranks_that_are_short_of_descriptors_use_the_network_and_say_so_once(tmp_path: Path) -> None:
    places = [["prlimit", "--nofile=36"]] * 4 + [[]] * 2
    outcome = Job(tmp_path, places, over("shm"), size=100_000).end().ok()
    said = [rank.err.count("reached over the network") for rank in outcome.ranks]
    # One that the others decline first may never reach its own limit.
    assert max(said[:4]) == 1 and said[4:] == [0, 0]
    assert outcome.counters.total("bytes_sent", "transport") > 0 and outcome.counters.total("bytes_sent", "shm") > 0


def test_a_limit_on_file_sizes_kills_no_rank(tmp_path: Path) -> None:
    job = Job(tmp_path, [["prlimit", "--fsize=200"], []], over("shm")).end()
    limited, free = (rank.ok() for rank in job.ranks)
    assert "verified" in limited.out and "verified" in free.out and free.err == ""
    assert limited.err.count("ulimit -f") == 1 and "cannot write the counters" in limited.err
    assert len(job.counters.endpoints) == 1 and not list(tmp_path.glob("*/*.part"))


def test_keygen_makes_a_private_key_that_works(key: Path, tmp_path: Path) -> None:
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    Job(tmp_path, [[], []], {**over("transport"), "FI_SPINDRIFT_KEY_FILE": key}).end().quiet()

    spindrift("keygen", tmp_path / "other.key").ok()
    assert (tmp_path / "other.key").read_text() != key.read_text()


def test_keygen_replaces_nothing_and_says_why(key: Path, tmp_path: Path) -> None:
    before = key.read_text()
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere")
    for path, cause in [(key, "File exists"), (tmp_path / "link", "File exists"), (tmp_path / "a/b", "No such file")]:
        ended = spindrift("keygen", path)
        assert ended.status == 1 and f"{path}: {cause}" in ended.err
    assert key.read_text() == before and not (tmp_path / "elsewhere").exists()
    assert spindrift("keygen").status == 2


@pytest.mark.parametrize("mode, text, cause", [
    (0o604, None, "every user can read it"), (0o620, None, "other users can change it"),
    (0o600, "", "not a Spindrift key file"), (0o600, "spindrift-key-1 " + "a" * 63, "64 hexadecimal digits"),
    (0o600, "spindrift-key-1 " + "g" * 64, "64 hexadecimal digits"), (0o600, "spindrift-key-2 a", "format")])
def test_a_bad_key_file_stops_the_provider(key: Path, mode: int, text: str | None, cause: str) -> None:
    if text is not None:
        key.write_text(text)
    key.chmod(mode)
    ended = list_provider({"FI_SPINDRIFT_KEY_FILE": key})
    assert ended.status != 0 and f"FI_SPINDRIFT_KEY_FILE={key}: " in ended.err and cause in ended.err


def test_no_key_file_never_means_clear_text(tmp_path: Path) -> None:
    for path, cause in [("", "no file is named"), (f"{tmp_path}/absent", "No such file"), (str(tmp_path), "regular")]:
        ended = list_provider({"FI_SPINDRIFT_KEY_FILE": path})
        assert ended.status != 0 and cause in ended.err


def test_a_key_saved_by_another_editor_is_the_same_key(key: Path, tmp_path: Path) -> None:
    copy = tmp_path / "copy.key"
    copy.touch(0o640)
    mark, digits = key.read_text().split()
    copy.write_text(f"\ufeff{mark}\t{digits.upper()} \r\n\r\n", encoding="utf-8")
    Job(tmp_path, [["env", f"FI_SPINDRIFT_KEY_FILE={path}"] for path in (key, copy)], over("transport")).end().quiet()


def test_without_libcrypto_only_a_key_fails(key: Path, tmp_path: Path) -> None:
    (tmp_path / "libcrypto.so.3").touch()
    (tmp_path / "libcrypto.so.1.1").touch()
    Job(tmp_path, [[], []], {**over("transport"), "LD_LIBRARY_PATH": tmp_path}).end().quiet()
    ended = list_provider({"LD_LIBRARY_PATH": tmp_path, "FI_SPINDRIFT_KEY_FILE": key})
    assert ended.status != 0 and "encryption needs OpenSSL 3" in ended.err
