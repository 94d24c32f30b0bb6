"""Runs contenders in turn, so that a machine whose speed drifts treats them alike."""
import statistics
import sys
from collections.abc import Callable, Mapping

from .jobs import JobFailed


def medians(contenders: Mapping[str, Callable[[], float]], runs: int) -> dict[str, float]:
    """One that fails is reported, and left out."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name in list(figures):
            try:
                figures[name].append(contenders[name]())
            except JobFailed as failure:
                print(failure, file=sys.stderr)
                del figures[name]
    return {name: statistics.median(values) for name, values in figures.items()}


def report(title: str, unit: str, figures: Mapping[str, float], limit: str = "") -> bool:
    """Prints a row. False when there is no ratio. The contender named `limit` is no peer."""
    row = f"{title} [{unit}]: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
    ours = figures.get("spindrift")
    peers = [value for name, value in figures.items() if name not in ("spindrift", limit)]
    if ours and peers:
        is_time = unit == "s" or unit.endswith(("_us", "_ms"))
        row += f"; {min(peers) / ours if is_time else ours / max(peers):.2f} times as good as the best peer"
    print(row, flush=True)
    return bool(ours and peers)
