"""Compares Spindrift with other transports on the lab. Run it as root, on an idle machine."""
import argparse
import signal
import sys
from collections.abc import Callable

from . import applications, neighbours, patterns
from .jobs import JobFailed

COMPARISONS: dict[str, Callable[[str, int], bool]] = {
    **patterns.COMPARISONS, **neighbours.COMPARISONS, **applications.COMPARISONS}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default, all of: {' '.join(COMPARISONS)}")
    parser.add_argument("--runs", type=int, default=3, help="of each transport; the median counts (default 3)")
    options = parser.parse_args()
    for name in options.cases:
        if name not in COMPARISONS:
            parser.error(f"there is no case {name!r}; choose from {' '.join(COMPARISONS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    try:
        return 0 if all([COMPARISONS[name](name, options.runs) for name in options.cases or COMPARISONS]) else 1
    except JobFailed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    sys.exit(main())
