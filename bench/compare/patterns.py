"""Simple patterns of messages, on clean and on faulty fabrics."""
import functools
from dataclasses import dataclass

from . import jobs
from .contest import medians, report
from .fabric import cut_busiest_spine, fabric, occupy_cores, set_tcp_options
from .jobs import Job, Transport

COMMON_PEERS = (jobs.TCP, jobs.TUNED_TCP, jobs.UCX, jobs.NET, jobs.RXD)
TCP_PEERS = (jobs.TCP, jobs.TUNED_TCP, jobs.UCX, jobs.NET)
LARGE_MESSAGES = "stream 1048576 8"
EIGHT_HOSTS = tuple(range(1, 9))


@dataclass(frozen=True)
class Case:
    pattern: str
    figure: str
    faults: tuple[str, ...] = ()
    mtu: int = 9000
    stock: bool = False
    hosts: tuple[int, ...] = (1, 2)
    peers: tuple[Transport, ...] = (*COMMON_PEERS, jobs.EIGHT_TCP_LINKS)
    with_bare_udp: bool = False
    cut_s: float = 0
    busy_cores: bool = False

    def measure(self, transport: Transport, program: str = jobs.MESSAGES) -> float:
        shape = f"--hosts {max(2, *self.hosts)} --mtu {self.mtu} {'--stock' if self.stock else ''}"
        with fabric(shape, *self.faults):
            if transport.tcp_options:
                set_tcp_options(transport.tcp_options)
            if self.busy_cores:
                occupy_cores(len(self.hosts))
            job = Job(transport, self.hosts, [program, str(1 + self.cut_s), *self.pattern.split()])
            if self.cut_s:
                job.await_start()
                cut_busiest_spine(self.cut_s)
            return job.figure(self.figure)

    def compare(self, name: str, runs: int) -> bool:
        contenders = {each.name: functools.partial(self.measure, each) for each in (jobs.SPINDRIFT, *self.peers)}
        if self.with_bare_udp:
            contenders["bare-udp"] = functools.partial(self.measure, jobs.TCP, jobs.BARE_UDP)
        return report(name, self.figure, medians(contenders, runs), limit="bare-udp")


CASES = {
    "latency": Case("echo", "median_us", with_bare_udp=True),
    "rate": Case("stream 8 256", "million_per_s"),
    "bandwidth": Case(LARGE_MESSAGES, "gbps", with_bare_udp=True),
    "bandwidth-1500": Case(LARGE_MESSAGES, "gbps", mtu=1500, with_bare_udp=True),
    "multipath": Case(LARGE_MESSAGES, "gbps", ("rate 500mbit",)),
    "loss-tail": Case("echo", "tail_us", ("loss 0.5",)),
    "loss-bandwidth": Case(LARGE_MESSAGES, "gbps", ("loss 1",)),
    "spine-cut": Case("stream 65536 4", "longest_ms", cut_s=2),
    # Open MPI hangs here with eight links.
    "incast": Case("gather 262144", "round_ms", ("rate 1gbit --edge --queue 128k",), hosts=EIGHT_HOSTS,
                   peers=COMMON_PEERS),
    "loss-allreduce": Case("sum 4096", "round_ms", ("loss 0.5",), hosts=EIGHT_HOSTS),
    "stock-bandwidth": Case(LARGE_MESSAGES, "gbps", stock=True),
    "far": Case(LARGE_MESSAGES, "gbps", ("delay 250us",)),
    "far-stock": Case(LARGE_MESSAGES, "gbps", ("delay 250us",), stock=True),
    "wire": Case(LARGE_MESSAGES, "gbps", ("coalesce 20us",), mtu=1500),
    "coalesced": Case(LARGE_MESSAGES, "gbps", ("coalesce 128us",)),
    "far-loss": Case(LARGE_MESSAGES, "gbps", ("delay 250us", "loss 0.1"), stock=True, peers=TCP_PEERS),
    "far-echo": Case("bounce 1048576", "round_ms", ("delay 250us",), stock=True, peers=TCP_PEERS),
    "uneven": Case(LARGE_MESSAGES, "gbps", ("delay 150us,250us,400us,800us", "rate 1gbit"),
                   peers=(jobs.TCP, jobs.EIGHT_TCP_LINKS)),
    **{f"echo-{kib}k": Case(f"bounce {1024 * kib}", "round_ms", mtu=1500, peers=TCP_PEERS) for kib in (4, 32, 256)},
    "halo": Case("halo 65536", "round_ms", mtu=1500, peers=TCP_PEERS),
    "busy-host": Case("bounce 32768", "round_ms", mtu=1500, peers=TCP_PEERS, busy_cores=True),
    "alltoall": Case("alltoall 65536", "round_ms", mtu=1500, stock=True, hosts=EIGHT_HOSTS, peers=TCP_PEERS),
    "crowd": Case("alltoall 65536", "round_ms", ("rate 500mbit --nic",), stock=True, hosts=(1, 2) * 8,
                  peers=(jobs.TCP, jobs.NET)),
    "fan-out": Case("scatter 8192", "round_ms", ("rate 20mbit --nic",), stock=True, hosts=tuple(range(1, 50)),
                    peers=(jobs.TCP,)),
    "same-host-latency": Case("echo", "median_us", hosts=(1, 1), peers=(jobs.SHARED_MEMORY,)),
    "same-host-bandwidth": Case(LARGE_MESSAGES, "gbps", hosts=(1, 1), peers=(jobs.SHARED_MEMORY,)),
}
COMPARISONS = {name: case.compare for name, case in CASES.items()}
