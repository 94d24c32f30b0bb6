"""A lab of the test's own."""
import functools
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from support.command import SPINDRIFT, Ended, Word, require, run, spindrift


@dataclass
class Lab:
    name: str

    def attempt(self, *arguments: Word) -> Ended:
        return spindrift("lab", "--name", self.name, *arguments)

    def do(self, *arguments: Word) -> str:
        return self.attempt(*arguments).ok().out

    def on(self, host: str) -> list[Word]:
        """The words before a command that is to run there."""
        return [SPINDRIFT, "lab", "--name", self.name, "exec", host]

    def namespace_of(self, node: str) -> str:
        return f"spindrift.{self.name}.{node}"

    def shell(self, node: str, script: str) -> str:
        """Runs the script in the network namespace of a host, a leaf or a spine."""
        return run(["ip", "netns", "exec", self.namespace_of(node), "sh", "-ec", script]).ok().out

    def status(self) -> Any:
        return json.loads(self.do("status", "--json"))

    def spines(self, figure: str) -> list[int]:
        return [spine[figure] for spine in self.status()["spines"]]

    def rails(self, figure: str) -> list[int]:
        return [rail[figure] for rail in self.status()["rails"]]


@functools.cache
def can_make_namespaces() -> bool:
    return os.geteuid() == 0 and run(["unshare", "--net", "--mount", "true"]).status == 0


def unused_lab() -> Lab:
    require(can_make_namespaces(), "needs root, with the right to make network namespaces")
    return Lab(f"test-{secrets.token_hex(4)}")


@contextmanager
def new_lab(*options: str) -> Iterator[Lab]:
    lab = unused_lab()
    lab.do("up", *options)
    try:
        yield lab
    finally:
        lab.attempt("down")


@contextmanager
def ordinary_lab(*options: str) -> Iterator[Lab]:
    """Untuned hosts, on a network that loses packets, and reorders them by spines of different delays."""
    with new_lab("--stock", *options) as lab:
        lab.do("delay", "50us,100us,150us,250us")
        lab.do("coalesce", "20us")
        lab.do("loss", "0.5%")
        yield lab
