"""The MPI libraries under test, and jobs that prove by their counters where they ran."""
import atexit
import functools
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.command import ROOT, SPINDRIFT, Ended, Variables, Word, require, require_program, run
from support.lab import Lab

# Where scripts/test keeps the conda-forge environments.
CONDA_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spindrift"
HALO_EXCHANGE = ROOT / "examples/halo_exchange.c"
OVER_TCP = ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]


@dataclass(frozen=True)
class Mpi:
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def is_open_mpi(self) -> bool:
        return self.name.startswith("openmpi")

    def tool(self, name: str) -> str:
        if self.name == "openmpi-4":
            return require_program(f"{name}.openmpi", "libopenmpi-dev and openmpi-bin")
        path = CONDA_CACHE / self.name / "bin" / name
        require(path.exists(),
                f"needs conda-forge's {self.name}, which scripts/test fetches with micromamba, mamba or conda")
        return str(path)

    def launcher(self, hosts: Sequence[str] = (), ranks_each: int = 1) -> list[str]:
        """Ranks outnumber cores, so they are not pinned and yield when idle."""
        words = [self.tool("mpirun")]
        if self.is_open_mpi:
            words += ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                      "--mca", "mpi_yield_when_idle", "1"]
        if hosts:
            words += ["-host" if self.is_open_mpi else "-hosts",
                      ",".join(f"{host}:{ranks_each}" for host in hosts), "-n", str(len(hosts) * ranks_each)]
        return words


OPEN_MPI_4, OPEN_MPI_5, MPICH = EVERY_MPI = [Mpi("openmpi-4"), Mpi("openmpi-5"), Mpi("mpich")]


@functools.cache
def build(mpi: Mpi, *sources: Path) -> Path:
    """Compiles with the system's compiler, into a folder that any user can read."""
    wrapper = mpi.tool("mpicc" if sources[0].suffix == ".c" else "mpicxx")
    folder = Path(tempfile.mkdtemp(prefix="spindrift-test-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    unit = folder / f"all{sources[0].suffix}"
    unit.write_text("".join(f'#include "{source}"\n' for source in sources))
    dialect = [] if unit.suffix == ".c" else [
        "-std=c++20", "-DOMPI_SKIP_MPICXX", f"-I{ROOT}/src", f"-I{ROOT}/tests"]
    run([wrapper, *dialect, "-Og", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", folder / "program", unit,
         f"-Wl,-rpath,{Path(wrapper).parents[1]}/lib"],
        {"OMPI_CC": "cc", "OMPI_CXX": "c++", "MPICH_CC": "cc", "MPICH_CXX": "c++"}).ok()
    return folder / "program"


class Counters:
    def __init__(self, folder: Path) -> None:
        self.endpoints: list[Any] = [json.loads(file.read_text()) for file in folder.glob("spindrift-*.json")]

    def total(self, counter: str, section: str = "transport") -> int:
        return sum(endpoint.get(section, {}).get(counter, 0) for endpoint in self.endpoints)

    def ranks(self) -> set[tuple[str, int]]:
        return {(endpoint["host"], endpoint["pid"]) for endpoint in self.endpoints}

    def prove_route(self, lab: Lab, ranks: int, least_bytes: int) -> None:
        """Every rank used Spindrift, the spines carried little else, and it retransmitted what they dropped."""
        assert len(self.ranks()) == ranks
        assert {host for host, _ in self.ranks()} == {host["name"] for host in lab.status()["hosts"]}
        assert self.total("bytes_sent") >= least_bytes
        # Beside our payload they carry headers, acknowledgements and the launcher's own traffic.
        ours = self.total("bytes_sent") + 200 * self.total("packets_received")
        assert least_bytes <= sum(lab.spines("bytes")) <= 1.2 * ours + 1_000_000
        if any(lab.spines("loss_percent")):
            assert sum(lab.spines("dropped_packets")) > 0
            assert self.total("repairs") > self.total("spurious_repairs")


def on_lab(lab: Lab, job: Sequence[Word], folder: Path, env: Variables | None = None) -> tuple[Ended, Counters]:
    """Runs a job from h1, under `spindrift run`."""
    stats = Path(tempfile.mkdtemp(dir=folder))
    ended = run([*lab.on("h1"), SPINDRIFT, "run", "--", *job],
                {"FI_SPINDRIFT_STATS_DIR": stats, **(env or {})}, folder)
    return ended, Counters(stats)
