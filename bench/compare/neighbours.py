"""How two senders share one link, by the bytes that reach their receivers."""
import statistics
import subprocess
import time
from collections.abc import Callable

from . import jobs
from .fabric import LAB, fabric, lab
from .jobs import Job, JobFailed

# Rates in Gb/s, and queues of 1 to 33 ms.
BOTTLENECKS = ((1, "128k"), (2, "512k"), (0.5, "512k"), (0.5, "2m"))
SETTLING_S = 2
SECONDS = 4

# Starts an endless stream from one host to another.
Stream = Callable[[int, int], "subprocess.Popen[str]"]


def spindrift(sender: int, receiver: int) -> "subprocess.Popen[str]":
    job = Job(jobs.SPINDRIFT, (receiver, sender), [jobs.MESSAGES, "60", "stream", "1048576", "64"], crowded=True)
    job.await_start()
    return job.process


def cubic(sender: int, receiver: int) -> "subprocess.Popen[str]":
    lab(f"exec h{receiver} iperf3 --server --daemon")
    time.sleep(0.2)
    command = f"exec h{sender} iperf3 --client h{receiver} -C cubic -t 60"
    return subprocess.Popen([*LAB, *command.split()], text=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def received_gigabits(host: int) -> tuple[float, float]:
    """And when they were counted."""
    return 8e-9 * int(lab(f"exec h{host} cat /sys/class/net/eth0/statistics/rx_bytes")), time.monotonic()


def shares(first: Stream, second: Stream, gbps: float, queue: str) -> list[float]:
    """Of the link. The second comes late, and so may never see the queue empty."""
    with fabric("--hosts 4 --spines 1 --mtu 9000", f"rate {round(1000 * gbps)}mbit --queue {queue}"):
        streams = [first(1, 2)]
        time.sleep(0.5)
        streams.append(second(3, 4))
        time.sleep(SETTLING_S)
        before = [received_gigabits(host) for host in (2, 4)]
        time.sleep(SECONDS)
        after = [received_gigabits(host) for host in (2, 4)]
        if any(stream.poll() is not None for stream in streams):
            raise JobFailed("a stream ended early")
    for stream in streams:
        stream.wait()
    return [(end[0] - start[0]) / (end[1] - start[1]) / gbps for start, end in zip(before, after)]


def between_spindrift_jobs(name: str, runs: int) -> bool:
    for gbps, queue in BOTTLENECKS:
        pairs = [shares(spindrift, spindrift, gbps, queue) for _ in range(runs)]
        index = statistics.median((one + other) ** 2 / (2 * (one ** 2 + other ** 2)) for one, other in pairs)
        together = statistics.median(one + other for one, other in pairs)
        print(f"{name} at {gbps} Gb/s, queue {queue}: Jain's index {index:.3f}, "
              f"together {together:.0%} of the link", flush=True)
    return True


def beside_cubic(name: str, runs: int) -> bool:
    for gbps, queue in BOTTLENECKS:
        for first, second in ((spindrift, cubic), (cubic, spindrift)):
            early, late = map(statistics.median, zip(*(shares(first, second, gbps, queue) for _ in range(runs))))
            print(f"{name} at {gbps} Gb/s, queue {queue}: {first.__name__} {early:.0%} of the link, "
                  f"and {second.__name__}, which came later, {late:.0%}", flush=True)
    return True


COMPARISONS = {"two-jobs": between_spindrift_jobs, "beside-cubic": beside_cubic}
