"""The conformance program on each MPI, across two hosts with two ranks on each."""
from pathlib import Path

import pytest

from support.command import Word
from support.lab import Lab, new_lab, ordinary_lab
from support.mpi import EVERY_MPI, OPEN_MPI_4, OPEN_MPI_5, Mpi, build, on_lab

SOURCES = sorted(Path(__file__).with_name("conformance").glob("*.cpp"))
CASES = 33


def check_conformance(mpi: Mpi, fabric: Lab, tmp_path: Path, with_threads: bool = True) -> None:
    left_out = [] if with_threads else ["-thread.send", "-thread.probe"]
    # These two fail over TCP as well: see docs/running.md.
    if mpi.is_open_mpi:
        left_out.append("-send.truncation")
    if mpi == OPEN_MPI_4 and with_threads:
        left_out.append("-window.dynamic")
    ended, counters = on_lab(fabric, [*mpi.launcher(["h1", "h2"], 2), build(mpi, *SOURCES), *left_out], tmp_path)
    assert f"passed {CASES - len(left_out)} cases" in ended.ok().out
    counters.prove_route(fabric, ranks=4, least_bytes=15_000_000)
    assert counters.total("bytes_sent", "shm") > 0 or not mpi.is_open_mpi  # MPICH has its own


@pytest.mark.parametrize("mpi", EVERY_MPI, ids=str)
def test_conformance(mpi: Mpi, fabric: Lab, tmp_path: Path) -> None:
    check_conformance(mpi, fabric, tmp_path)


def test_open_mpi_5_on_pml_cm_passes_truncation_too(lab: Lab, tmp_path: Path) -> None:
    job: list[Word] = [*OPEN_MPI_5.launcher(["h1", "h2"], 2), "--mca", "pml", "cm", build(OPEN_MPI_5, *SOURCES)]
    ended, counters = on_lab(lab, job, tmp_path)
    assert f"passed {CASES} cases" in ended.ok().out
    assert len(counters.endpoints) == 8 and counters.total("bytes_sent") >= 15_000_000


def test_open_mpi_4_without_threads(fabric: Lab, tmp_path: Path) -> None:
    check_conformance(OPEN_MPI_4, fabric, tmp_path, with_threads=False)


def test_open_mpi_4_fails_a_window_in_which_it_would_hang(lab: Lab, tmp_path: Path) -> None:
    job: list[Word] = [*OPEN_MPI_4.launcher(["h1", "h2"]), build(OPEN_MPI_4, *SOURCES), "window.dynamic", "thread."]
    ended, _ = on_lab(lab, job, tmp_path)
    assert "passed 3 cases" in ended.out or "would hang in a dynamic window" in ended.err  # by its release


def test_open_mpi_4_fails_a_window_in_which_it_would_reach_the_wrong_rank(tmp_path: Path) -> None:
    with new_lab("--hosts", "3") as lab:
        job: list[Word] = [*OPEN_MPI_4.launcher(), "-host", "h1:2,h2:1,h3:1", "-n", "4", build(OPEN_MPI_4, *SOURCES)]
        ended, _ = on_lab(lab, [*job, "window.fence", "thread."], tmp_path)
        assert "passed 3 cases" in ended.out or "would reach the wrong rank" in ended.err  # by its release
        assert "passed 1 cases" in on_lab(lab, [*job, "window.fence"], tmp_path)[0].ok().out


def test_with_delay_reordering_loss_and_stock_buffers(tmp_path: Path) -> None:
    with ordinary_lab("--hosts", "2") as lab:
        check_conformance(OPEN_MPI_4, lab, tmp_path)
