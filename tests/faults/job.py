"""Jobs of the `exchange` program, whose ranks check every byte."""
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from support.command import BUILD, PROVIDER, Ended, Variables, Word, finish, start
from support.mpi import Counters

OURS: dict[str, Word] = {"FI_PROVIDER_PATH": PROVIDER.parent, "FI_PROVIDER": "spindrift"}
MIB = 1 << 20


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


@dataclass
class Outcome:
    ranks: list[Ended]
    counters: Counters

    def ok(self) -> "Outcome":
        for rank in self.ranks:
            assert "verified" in rank.ok().out
        assert len(self.counters.endpoints) == len(self.ranks)
        return self

    def quiet(self) -> Counters:
        """It succeeded, and no rank had anything to say."""
        assert self.ok().said() == ""
        return self.counters

    def said(self) -> str:
        return "".join(rank.err for rank in self.ranks)

    def longest_round_s(self) -> float:
        return max(map(float, re.findall(r"longest_round_s (\S+)", "".join(rank.out for rank in self.ranks))))


class Job:
    """One rank behind each of `places`, the words that come before its command. It runs until it is ended."""

    def __init__(self, folder: Path, places: Sequence[Sequence[Word]], env: Variables | None = None,
                 size: int = MIB, messages: int = 4, queue_size: int = 0, forks: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        shape = [str(len(places)), str(size), str(messages), str(queue_size), *(["fork"] if forks else [])]
        variables: dict[str, Word] = {**OURS, "FI_SPINDRIFT_STATS_DIR": self.folder, **(env or {})}
        self.ranks: list[subprocess.Popen[str]] = [
            start([*place, BUILD / "tests/bin/exchange", self.folder, str(rank), *shape], variables)
            for rank, place in enumerate(places)]

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        for rank in self.ranks:
            if rank.poll() is None:
                os.killpg(rank.pid, signal.SIGKILL)
                rank.wait()

    def await_start(self) -> None:
        for rank in self.ranks:
            assert select.select([rank.stdout], [], [], 60)[0], "a rank has not started"

    def await_remarks(self) -> None:
        for rank in self.ranks:
            assert select.select([rank.stderr], [], [], 60)[0], "a rank has said nothing"

    def signal(self, rank: int, number: int) -> None:
        os.killpg(self.ranks[rank].pid, number)

    def end(self) -> Outcome:
        """After one more round at most."""
        with self:
            (self.folder / "stop").touch()
            return Outcome([finish(rank, 60) for rank in self.ranks], Counters(self.folder))
