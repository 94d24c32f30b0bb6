"""Runs contenders in turn, so that a machine whose speed drifts treats them alike."""
import math
import statistics
import sys
from collections.abc import Callable, Mapping

from .jobs import JobFailed


def medians(contenders: Mapping[str, Callable[[], float]], runs: int) -> dict[str, float]:
    """Of a peer's runs that succeed, and NaN if none does. Ours must all succeed."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name in figures:
            try:
                figures[name].append(contenders[name]())
            except JobFailed as failure:
                if name == "spindrift":
                    raise
                print(failure, file=sys.stderr)
    return {name: statistics.median(values or [math.nan]) for name, values in figures.items()}


def report(title: str, unit: str, figures: Mapping[str, float], limit: str = "") -> bool:
    """Prints a row. False when there is no ratio. The contender named `limit` is no peer."""
    row = f"{title} [{unit}]: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
    row = row.replace(" nan", " failed")
    figures = {name: value for name, value in figures.items() if not math.isnan(value)}
    ours = figures.get("spindrift")
    peers = [value for name, value in figures.items() if name not in ("spindrift", limit)]
    if ours and peers:
        is_time = unit == "s" or unit.endswith(("_us", "_ms"))
        row += f"; {min(peers) / ours if is_time else ours / max(peers):.2f} times as good as the best peer"
    print(row, flush=True)
    return bool(ours and peers)
