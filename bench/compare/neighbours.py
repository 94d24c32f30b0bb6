"""How two jobs share one link."""
import statistics
import time

from . import jobs
from .fabric import fabric, set_tcp_options
from .jobs import Job, Transport

# From a queue of 1 ms to one of 33.
BOTTLENECKS = (("1gbit", "128k", 1), ("2gbit", "512k", 2), ("500mbit", "512k", 0.5), ("500mbit", "2m", 0.5))
HEAD_START_S = 1
SETTLING_S = 3
SECONDS = 4


def share(first: Transport, second: Transport, rate: str, queue: str) -> tuple[float, float]:
    """In Gb/s. The second job comes late, and so never sees the queue empty."""
    with fabric("--hosts 4 --spines 1 --mtu 9000", f"rate {rate} --queue {queue}"):
        set_tcp_options("congctl cubic")
        period = {"MEASURE_FROM": str(time.monotonic() + HEAD_START_S + SETTLING_S)}
        program = [jobs.MESSAGES, str(SECONDS), "stream", "1048576", "16"]
        early = Job(first, (2, 1), program, variables=period, crowded=True)
        time.sleep(HEAD_START_S)
        late = Job(second, (4, 3), program, variables=period, crowded=True)
        return early.figure("gbps"), late.figure("gbps")


def between_spindrift_jobs(name: str, runs: int) -> bool:
    for rate, queue, _ in BOTTLENECKS:
        pairs = [share(jobs.SPINDRIFT, jobs.SPINDRIFT, rate, queue) for _ in range(runs)]
        index = statistics.median((one + other) ** 2 / (2 * (one ** 2 + other ** 2)) for one, other in pairs)
        together = statistics.median(map(sum, pairs))
        print(f"{name} at {rate}, queue {queue}: Jain's index {index:.3f}, together {together:.3f} Gb/s", flush=True)
    return True


def beside_cubic(name: str, runs: int) -> bool:
    for rate, queue, gbps in BOTTLENECKS:
        # They take turns at coming first.
        pairs = [share(jobs.SPINDRIFT, jobs.TCP, rate, queue) if run % 2 else
                 share(jobs.TCP, jobs.SPINDRIFT, rate, queue)[::-1] for run in range(runs)]
        ours, cubic = (statistics.median(figures) / gbps for figures in zip(*pairs))
        print(f"{name} at {rate}, queue {queue}: spindrift {ours:.0%} of the link, CUBIC {cubic:.0%}", flush=True)
    return True


COMPARISONS = {"two-jobs": between_spindrift_jobs, "beside-cubic": beside_cubic}
