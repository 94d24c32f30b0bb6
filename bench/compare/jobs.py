"""The transports that are compared, all under Open MPI, and one job over one of them."""
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .fabric import BUILD, LAB

MESSAGES = str(BUILD / "bench/messages")
BARE_UDP = str(BUILD / "bench/bare_udp")


class JobFailed(Exception):
    pass


@dataclass(frozen=True)
class Transport:
    name: str
    options: str
    tcp_options: str = ""  # of its hosts' routes


def over_provider(name: str, provider: str) -> Transport:
    return Transport(name, f"--mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include {provider} "
                           f"-x FI_PROVIDER={provider}")


OVER_TCP = "--mca pml ob1 --mca btl self,vader,tcp --mca btl_tcp_if_include eth0"
EXPERT_TUNING = "rto_min 1ms quickack 1"
SPINDRIFT = over_provider("spindrift", "spindrift")
TCP = Transport("tcp", OVER_TCP)
TUNED_TCP = Transport("tuned-tcp", OVER_TCP, EXPERT_TUNING)
EIGHT_TCP_LINKS = Transport("8-tcp-links", f"{OVER_TCP} --mca btl_tcp_links 8", EXPERT_TUNING)
UCX = Transport("ucx", "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self "
                       "-x UCX_TLS=self,tcp -x UCX_NET_DEVICES=eth0")
NET = over_provider("net", "net")
RXD = over_provider("rxd", "udp;ofi_rxd")
SHARED_MEMORY = Transport("open-mpi-shm", "--mca pml ob1 --mca btl self,vader")


class Job:
    """One rank on each of `hosts`, pinned to the cores in turn. It starts at once."""

    def __init__(self, transport: Transport, hosts: Sequence[int], program: Sequence[str], *,
                 variables: Mapping[str, str] | None = None, folder: Path | None = None, crowded: bool = False,
                 limit_s: int = 30) -> None:
        cores = sorted(os.sched_getaffinity(0))
        self.transport = transport
        self.ranks = len(hosts)
        self.counters = tempfile.TemporaryDirectory()
        given = {"FI_PROVIDER_PATH": str(BUILD / "lib/libfabric"), "FI_SPINDRIFT_STATS_DIR": self.counters.name,
                 **{name: value for name, value in os.environ.items() if name.startswith("FI_")}, **(variables or {})}
        command = [*LAB, "exec", f"h{hosts[0]}", "timeout", "-k", "2", str(limit_s), "mpirun.openmpi",
                   "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                   "--mca", "mpi_yield_when_idle", str(int(crowded or len(hosts) > len(cores)))]
        for rank, host in enumerate(hosts):
            command += [":"] * (rank > 0) + ["-n", "1", "-H", f"h{host}", *transport.options.split()]
            command += [word for name, value in given.items() for word in ("-x", f"{name}={value}")]
            command += ["taskset", "-c", str(cores[rank % len(cores)]), *program]
        self.process = subprocess.Popen(command, cwd=folder, text=True, stdin=subprocess.DEVNULL,
                                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def await_start(self) -> None:
        assert self.process.stdout
        while self.process.stdout.readline() not in ("started\n", ""):
            pass

    def output(self) -> str:
        """Waits for the end."""
        assert self.process.stdout
        output: str = self.process.stdout.read()
        with self.counters:
            if self.process.wait() != 0:
                raise JobFailed(f"{self.transport.name} ended with {self.process.returncode}: {output[-300:]}")
            if self.transport is SPINDRIFT and len(os.listdir(self.counters.name)) < self.ranks:
                raise JobFailed("some ranks wrote no counters, so they did not use Spindrift")
        return output

    def figure(self, name: str) -> float:
        return find_number(rf"^{name} (\S+)$", self.output())


def find_number(pattern: str, text: str) -> float:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        raise JobFailed(f"no match for {pattern!r} in: {text[-300:]}")
    return float(found[1])
