"""The HPC Challenge suite, which checks its own results."""
from pathlib import Path

from support.command import require_program
from support.lab import Lab
from support.mpi import OPEN_MPI_4, on_lab

# One value a line, in the order of HPL.dat and then of PTRANS: N=300 in blocks of 32, on a 2 x 2 grid.
SETTINGS = "- - HPL.out 8 1 300 1 32 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"


def test_hpcc(fabric: Lab, tmp_path: Path) -> None:
    (tmp_path / "hpccinf.txt").write_text("\n".join(SETTINGS.split()) + "\n")
    job = [*OPEN_MPI_4.launcher(["h1", "h2"], 2), require_program("hpcc", "hpcc")]
    ended, counters = on_lab(fabric, job, tmp_path, {"OPENBLAS_NUM_THREADS": "1"})
    ended.ok()
    report = (tmp_path / "hpccoutf.txt").read_text().splitlines()
    assert {"Success=1", "HPL_N=300", "CommWorldProcs=4", "MPIRandomAccess_Errors=0"} <= set(report)
    counters.prove_route(fabric, ranks=4, least_bytes=50_000_000)
