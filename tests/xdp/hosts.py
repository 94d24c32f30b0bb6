"""What the tests of the xdp backend ask of lab hosts."""
import json
from collections.abc import Iterator
from contextlib import contextmanager

from support.command import Word, require
from support.lab import Lab, new_lab

XDP: dict[str, Word] = {"FI_SPINDRIFT_BACKEND": "xdp"}


@contextmanager
def xdp_lab(*options: str) -> Iterator[Lab]:
    with new_lab(*options) as lab:
        with open("/proc/net/protocols") as protocols:
            require(any(line.startswith("XDP ") for line in protocols), "needs a kernel with AF_XDP")
        yield lab


def kernel_count(lab: Lab, host: str, *counters: str) -> int:
    """The sum of some of the kernel's own counters, by nstat's names."""
    counted = json.loads(lab.shell(host, f"nstat --json --ignore --noupdate --zeros {' '.join(counters)}"))["kernel"]
    return sum(counted[name] for name in counters)


def kernel_datagrams(lab: Lab, host: str) -> int:
    return kernel_count(lab, host, "UdpInDatagrams", "UdpOutDatagrams", "UdpNoPorts",
                        "Udp6InDatagrams", "Udp6OutDatagrams", "Udp6NoPorts")


def has_program(lab: Lab, host: str, interface: str = "eth0") -> bool:
    return "xdp" in json.loads(lab.shell(host, f"ip -json link show {interface}"))[0]
