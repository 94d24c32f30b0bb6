#!/usr/bin/env python3
"""Times the simulator on SRD permutations of 1,024 and 8,192 hosts. Exits 1 when a target is missed."""
import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

MOST_SECONDS = 3
MOST_MIB = 140
MOST_GROWTH_PER_PACKET = 2


@dataclass
class Cost:
    seconds: float
    mib: float
    packets: int


def measure(spindrift: Path, hosts: int) -> Cost:
    start = time.monotonic()
    process = subprocess.Popen([spindrift, "sim", "--transport", "srd", "--hosts", str(hosts), "--json"],
                               stdout=subprocess.PIPE)
    assert process.stdout
    [result] = json.load(process.stdout)["results"]
    usage = os.wait4(process.pid, 0)[2]
    assert result["completed"] == hosts
    return Cost(time.monotonic() - start, usage.ru_maxrss / 1024, result["packets"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spindrift", type=Path, default=Path(__file__).parents[1] / "build/release/bin/spindrift")
    parser.add_argument("--runs", type=int, default=3, help="of each size; the median counts")
    options = parser.parse_args()

    costs = []
    for hosts in (1024, 8192):
        runs = sorted((measure(options.spindrift, hosts) for _ in range(options.runs)), key=lambda run: run.seconds)
        cost = runs[len(runs) // 2]
        print(f"{hosts} hosts: {cost.seconds:.2f} s, {cost.mib:.0f} MiB, {cost.packets} packets", flush=True)
        costs.append(cost)
    small, large = costs
    more_packets = large.packets / small.packets
    growths = (large.seconds / small.seconds / more_packets, large.mib / small.mib / more_packets)
    print("For each packet, 8192 hosts take {:.2f} times the time and {:.2f} times the memory".format(*growths))
    met = small.seconds <= MOST_SECONDS and small.mib <= MOST_MIB and max(growths) <= MOST_GROWTH_PER_PACKET
    print(f"Targets ({MOST_SECONDS} s, {MOST_MIB} MiB, {MOST_GROWTH_PER_PACKET} times): {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
