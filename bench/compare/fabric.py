"""A lab for one measurement."""
import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build/release"
LAB = [str(BUILD / "bin/spindrift"), "lab", "--name", f"compare-{os.getpid()}"]


def lab(words: str) -> str:
    return subprocess.run([*LAB, *words.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def fabric(shape: str, *faults: str) -> Iterator[None]:
    lab(f"up --family ipv4 {shape}")
    try:
        for fault in faults:
            lab(fault)
        yield
    finally:
        lab("down")


def set_tcp_options(options: str) -> None:
    """On the route that leads from each host to the others."""
    for host in json.loads(lab("status --json"))["hosts"]:
        route = lab(f"exec {host['name']} ip route show default")
        lab(f"exec {host['name']} ip route change {route} {options}")


def occupy_cores(count: int) -> None:
    """Those that the first ranks get, each with a process that only computes. They end with the lab."""
    for core in sorted(os.sched_getaffinity(0))[:count]:
        subprocess.run([*LAB, "exec", "h1", "setsid", "--fork", "taskset", "-c", str(core), "sha1sum", "/dev/zero"],
                       check=True)


def spine_bytes() -> dict[str, int]:
    return {spine["name"]: spine["bytes"] for spine in json.loads(lab("status --json"))["spines"]}


def cut_busiest_spine(seconds: float) -> None:
    time.sleep(0.4)
    carried = spine_bytes()
    lab(f"cut {max(carried, key=carried.__getitem__)}")
    time.sleep(seconds)
    lab("heal")
