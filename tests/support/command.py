"""Runs the built `spindrift` command, bounded in time."""
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SPINDRIFT_BUILD_DIR", ROOT / "build/release"))
SPINDRIFT = BUILD / "bin/spindrift"
PROVIDER = BUILD / "lib/libfabric/libspindrift-fi.so"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []

Word = str | Path
Variables = Mapping[str, Word]


def require(condition: object, reason: str) -> None:
    """Skips the test, except in CI, where everything has to be there."""
    assert condition or os.environ.get("CI") != "true", reason
    if not condition:
        pytest.skip(reason)


def require_program(name: str, package: str) -> str:
    path = shutil.which(name)
    require(path, f"needs {name}, from the package {package}")
    return str(path)


@dataclass
class Ended:
    status: int
    out: str
    err: str

    def ok(self) -> "Ended":
        assert self.status == 0, f"status {self.status}\n{self.out[-3000:]}\n{self.err[-3000:]}"
        return self


def start(command: Sequence[Word], env: Variables | None = None,
          cwd: Path | None = None) -> "subprocess.Popen[str]":
    """In a process group of its own, and without the settings of whoever runs the tests."""
    theirs = ("FI_", "OMPI_", "PRTE_", "PMIX_", "MPIR_", "I_MPI_", "SLURM_", "SPINDRIFT_")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    variables |= {name: str(value) for name, value in (env or {}).items()}
    return subprocess.Popen(command, env=variables, cwd=cwd, text=True, start_new_session=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(process: "subprocess.Popen[str]", timeout_s: float = 120) -> Ended:
    try:
        out, err = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired as late:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        pytest.fail(f"no end after {timeout_s} s: {process.args!r}\n{late.stdout!r}\n{late.stderr!r}")
    return Ended(process.returncode, out, err)


def run(command: Sequence[Word], env: Variables | None = None, cwd: Path | None = None) -> Ended:
    return finish(start(command, env, cwd))


def spindrift(*arguments: Word, env: Variables | None = None, cwd: Path | None = None) -> Ended:
    return run([SPINDRIFT, *arguments], env, cwd)


def write_script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def install_copy(prefix: Path) -> Path:
    """Copies the command and its provider, and returns the command."""
    for built in (SPINDRIFT, PROVIDER):
        copy = prefix / built.relative_to(BUILD)
        copy.parent.mkdir(parents=True)
        shutil.copy(built, copy)
    return prefix / SPINDRIFT.relative_to(BUILD)
