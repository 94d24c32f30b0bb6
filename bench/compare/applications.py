"""Real applications, each by its own clock, so that the launcher's start is left out."""
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import jobs
from .contest import medians, report
from .fabric import fabric, set_tcp_options
from .jobs import Job, JobFailed, Transport, find_number

HOSTS = (1, 2)
MELT_ENERGY = -2.28
# One value a line, in the order of HPL.dat and then of PTRANS: N=1000 in blocks of 32, on a 1 x 2 grid.
HPCC_INPUT = "- - HPL.out 8 1 1000 1 32 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"


def run(transport: Transport, folder: Path, command: str) -> str:
    return Job(transport, HOSTS, command.split(), folder=folder, limit_s=300,
               variables={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}).output()


def lammps(transport: Transport, folder: Path) -> float:
    output = run(transport, folder, "lmp -in /usr/share/lammps/examples/melt/in.melt -log none")
    if abs(find_number(r"^ *250 +(?:\S+ +){3}(\S+)", output) - MELT_ENERGY) > 0.01:
        raise JobFailed(f"LAMMPS did not conserve energy over {transport.name}")
    return find_number(r"^Loop time of (\S+)", output)


def ectrans(transport: Transport, folder: Path) -> float:
    output = run(transport, folder, "ectrans-benchmark-dp --truncation 79 --nlev 10 --niter 20 --vordiv --norms")
    if find_number(r"^max error combined[ =]*(\S+)", output) > 1e-12:
        raise JobFailed(f"ectrans gave a wrong result over {transport.name}")
    return find_number(r"^loop \(s\)\s*:\s*(\S+)", output)


def hpcc(transport: Transport, folder: Path) -> float:
    """It has no clock for the whole, and fixes the length of some parts. This is the sum of the others that talk."""
    (folder / "hpccinf.txt").write_text("\n".join(HPCC_INPUT.split()) + "\n")
    run(transport, folder, "hpcc")
    results = (folder / "hpccoutf.txt").read_text()
    if find_number(r"^Success=(\d)", results) != 1:
        raise JobFailed(f"hpcc gave a wrong result over {transport.name}")
    return sum(find_number(rf"^{part}=(\S+)", results) for part in (
        "HPL_time", "PTRANS_time", "MPIRandomAccess_time", "MPIRandomAccess_LCG_time"))


def measure(application: Callable[[Transport, Path], float], transport: Transport, loss: str) -> float:
    shape = f"--hosts {len(HOSTS)} --mtu 9000 --stock"
    with fabric(shape, "delay 100us", f"loss {loss}"), tempfile.TemporaryDirectory() as folder:
        if transport.tcp_options:
            set_tcp_options(transport.tcp_options)
        return application(transport, Path(folder))


def compare(application: Callable[[Transport, Path], float], name: str, runs: int) -> bool:
    return all([report(f"{name} at {loss}% loss", "s",
                       medians({each.name: functools.partial(measure, application, each, loss)
                                for each in (jobs.SPINDRIFT, jobs.TCP, jobs.TUNED_TCP)}, runs))
                for loss in ("0", "0.5")])


COMPARISONS = {each.__name__: functools.partial(compare, each) for each in (lammps, ectrans, hpcc)}
