"""What needs our components to pass on Open MPI as it does over TCP. Two hosts have one rank each."""
from pathlib import Path

import pytest

from support.lab import Lab
from support.mpi import HALO_EXCHANGE, OPEN_MPI_4, OPEN_MPI_5, Counters, Mpi, build, on_lab

LIFECYCLE = Path(__file__).with_name("lifecycle.c")
MIB = 1 << 20

for_open_mpi = pytest.mark.parametrize("mpi", [OPEN_MPI_4, OPEN_MPI_5], ids=str)


def counters_of(mpi: Mpi, lab: Lab, folder: Path, source: Path, *words: str) -> Counters:
    ended, counters = on_lab(lab, [*mpi.launcher(["h2", "h3"]), build(mpi, source), *words], folder)
    assert "verified" in ended.ok().out and {host for host, _ in counters.ranks()} == {"h2", "h3"}
    return counters


@for_open_mpi
@pytest.mark.parametrize("pml, endpoints", [("", 2), ("ob1", 2), ("cm", 4)])
def test_our_btl_is_the_default_and_cm_may_be_named(mpi: Mpi, pml: str, endpoints: int, lab: Lab,
                                                    tmp_path: Path) -> None:
    flags = ["--mca", "pml", pml] if pml else []
    ended, counters = on_lab(lab, [*mpi.launcher(["h2", "h3"]), *flags, build(mpi, HALO_EXCHANGE), "0.1"], tmp_path)
    assert "verified" in ended.ok().out and "btl/" not in ended.err
    assert len(counters.endpoints) == endpoints and counters.total("bytes_sent") > 10_000


@for_open_mpi
def test_a_tool_that_starts_first_does_not_change_the_route(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    counters = counters_of(mpi, lab, tmp_path, LIFECYCLE, "tool")
    assert len(counters.endpoints) == 2 and counters.total("bytes_sent") >= 2 * MIB


def test_sessions_follow_each_other(lab: Lab, tmp_path: Path) -> None:
    counters = counters_of(OPEN_MPI_5, lab, tmp_path, LIFECYCLE, "sessions")
    assert len(counters.endpoints) == 6 and counters.total("bytes_sent") >= 6 * MIB


def test_a_communicator_is_revoked(lab: Lab, tmp_path: Path) -> None:
    assert counters_of(OPEN_MPI_5, lab, tmp_path, LIFECYCLE, "revoke").total("bytes_sent") >= 4 * MIB


def test_gpu_buffers_are_left_to_open_mpi(lab: Lab, tmp_path: Path) -> None:
    counters = counters_of(OPEN_MPI_5, lab, tmp_path, Path(__file__).with_name("gpu_buffers.cpp"))
    assert counters.total("bytes_sent") >= 12 * MIB
