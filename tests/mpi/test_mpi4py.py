"""mpi4py across two hosts with two ranks on each."""
import importlib.util
import sys
from pathlib import Path

from support.command import require
from support.lab import Lab
from support.mpi import OPEN_MPI_4, on_lab


def test_mpi4py(fabric: Lab, tmp_path: Path) -> None:
    require(importlib.util.find_spec("mpi4py"), "needs the package python3-mpi4py")
    program = [sys.executable, "-m", "mpi4py", str(Path(__file__).with_name("mpi4py_job.py"))]
    ended, counters = on_lab(fabric, [*OPEN_MPI_4.launcher(["h1", "h2"], 2), *program], tmp_path)
    assert "verified on 4 ranks" in ended.ok().out
    counters.prove_route(fabric, ranks=4, least_bytes=4_800_000)
