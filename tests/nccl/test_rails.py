"""An all-reduce through the plugin between lab hosts with three rails: which it uses, and what it outlives."""
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from nccl.ranks import figures
from support.command import BUILD, PROVIDER, finish, start
from support.lab import Lab, new_lab

Ranks = list[subprocess.Popen[str]]


@pytest.fixture
def lab() -> Iterator[Lab]:
    with new_lab("--hosts", "2", "--spines", "2", "--rails", "3") as made:
        yield made


@contextmanager
def job(lab: Lab, folder: Path, rounds: int, lanes: str = "11", **variables: str) -> Iterator[Ranks]:
    """Each round moves 8 MiB each way. `lanes` has a digit for each rank."""
    settings = {"FI_PROVIDER_PATH": str(PROVIDER.parent)} | variables
    ranks = [start([*lab.on(f"h{rank + 1}"), BUILD / "tests/bin/nccl_all_reduce", folder, str(rank), "2", "1",
                    str(rounds)], settings | {"OFI_NCCL_LANES": own}) for rank, own in enumerate(lanes)]
    try:
        yield ranks
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def await_first_round(ranks: Ranks) -> None:
    assert ranks[0].stdout and ranks[0].stdout.readline().startswith("round")


def used_rails(lab: Lab) -> list[bool]:
    return [count > 100_000 for count in lab.rails("bytes")]


@pytest.mark.parametrize("variables, used", [
    ({}, [True, True, True]),
    ({"NCCL_SOCKET_IFNAME": "eth1"}, [False, True, False]),
    ({"NCCL_SOCKET_IFNAME": "^eth0"}, [False, True, True]),
    ({"NCCL_SOCKET_IFNAME": "eth1", "FI_SPINDRIFT_IFACE": "eth2"}, [False, False, True])])
def test_traffic_keeps_to_the_chosen_interfaces(lab: Lab, tmp_path: Path, variables: dict[str, str],
                                                used: list[bool]) -> None:
    lab.do("rate", "1gbit", "--edge")
    with job(lab, tmp_path, 2, **variables) as ranks:
        for rank in ranks:
            finish(rank).ok()
    assert used_rails(lab) == used


@pytest.mark.parametrize("lanes, rail, variables", [
    ("11", "eth0", {}), ("22", "eth1", {}), ("11", "eth2", {"OFI_NCCL_FORCE_NUM_RAILS": "3"}),
    ("11", "eth1", {"NCCL_SOCKET_IFNAME": "^eth0"})])
def test_a_dead_rail_is_survived(lab: Lab, tmp_path: Path, lanes: str, rail: str, variables: dict[str, str]) -> None:
    lab.do("rate", "200mbit", "--edge")
    with job(lab, tmp_path, 8, lanes, **variables) as ranks:
        await_first_round(ranks)
        lab.do("cut", rail)
        at_cut = lab.rails("bytes")
        for rank in ranks:
            assert "WARN" not in finish(rank).ok().out
    assert at_cut[int(rail[-1])] > 100_000 and sum(lab.rails("bytes")) - sum(at_cut) > 16 << 20


@pytest.mark.parametrize("lanes, used", [("14", 0), ("32", 2)])
def test_ranks_may_differ_in_their_lanes(lab: Lab, tmp_path: Path, lanes: str, used: int) -> None:
    with job(lab, tmp_path, 2, lanes) as ranks:
        for rank in ranks:
            lines = [line for line in finish(rank).ok().out.splitlines() if ": lane " in line]
            assert sum(count > 0 for count in figures("\n".join(lines), "writes")) == used


@pytest.mark.parametrize("lanes", ["11", "22"])
def test_a_killed_rank_is_reported_without_the_timeout(lab: Lab, tmp_path: Path, lanes: str) -> None:
    with job(lab, tmp_path, 1_000_000, lanes, FI_SPINDRIFT_PEER_TIMEOUT="never") as ranks:
        await_first_round(ranks)
        ranks[1].kill()
        ended = finish(ranks[0])
    assert ended.status == 1 and "10.200.2.2" in ended.err
