"""LAMMPS, unmodified, computes the same over a lossy Spindrift as over TCP."""
import re
from pathlib import Path

from support.command import require, require_program, run
from support.lab import Lab, new_lab, ordinary_lab
from support.mpi import OPEN_MPI_4, OVER_TCP, on_lab

MELT = Path("/usr/share/lammps/examples/melt/in.melt")


def thermodynamics(output: str) -> list[str]:
    """Rows of step, temperature, pair energy, molecular energy, total energy and pressure."""
    return re.findall(r"^ *\d+(?: +-?[\d.]+){5} *$", output, re.MULTILINE)


def check_melt_on_four_hosts(lab: Lab, tmp_path: Path) -> None:
    require(MELT.exists(), "needs the package lammps-examples")
    launcher = OPEN_MPI_4.launcher(["h1", "h2", "h3", "h4"])
    melt = [require_program("lmp", "lammps"), "-in", str(MELT), "-log", "none"]
    with new_lab() as clean:
        expected = thermodynamics(run([*clean.on("h1"), *launcher, *OVER_TCP, *melt], cwd=tmp_path).ok().out)
    assert len(expected) == 6

    ended, counters = on_lab(lab, [*launcher, *melt], tmp_path)
    assert thermodynamics(ended.ok().out) == expected
    counters.prove_route(lab, ranks=4, least_bytes=10_000_000)


def test_with_loss(lab: Lab, tmp_path: Path) -> None:
    lab.do("loss", "1%")
    check_melt_on_four_hosts(lab, tmp_path)


def test_with_delay_reordering_loss_and_stock_buffers(tmp_path: Path) -> None:
    with ordinary_lab() as lab:
        check_melt_on_four_hosts(lab, tmp_path)
