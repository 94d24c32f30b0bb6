"""Runs doctor on lab hosts, whose machine-wide settings are made healthy in their own mount namespace."""
import atexit
import functools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.command import BUILD, ROOT, SPINDRIFT, Ended, Variables, Word, finish, install_copy, run, start
from support.lab import Lab

HEALTHY = """
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs none /proc/sys/net/core
echo 8388608 >/proc/sys/net/core/rmem_max
echo 8388608 >/proc/sys/net/core/wmem_max
ulimit -n 1024
"""
REAL_LIBRARIES = {"LD_LIBRARY_PATH": ""}
UNPRIVILEGED = "setpriv --inh-caps=-all --bounding-set=-all"
TOKEN = "open4tests"
NCCL_PLUGIN = "lib/libnccl-net-spindrift.so"
STATUS_OF = {"ok": 0, "error": 1, "warning": 3}


@dataclass
class Report:
    json: Any

    @classmethod
    def of(cls, ended: Ended) -> "Report":
        assert ended.out, ended.err
        report = cls(json.loads(ended.out))
        assert ended.status == STATUS_OF[report.json["status"]]
        assert all(finding["cure"] for finding in report.json["findings"])
        return report

    def named(self) -> dict[str, str]:
        """The severity of each id."""
        return {finding["id"]: finding["severity"] for finding in self.json["findings"]}

    def text(self, id: str, field: str = "problem") -> str:
        return "\n".join(finding[field] for finding in self.json["findings"] if finding["id"] == id)

    def summary(self, name: str) -> str:
        return "\n".join(check["summary"] for check in self.json["checks"] if check["name"] == name)

    def paths(self) -> Any:
        return self.json["rails"][0]["paths"]


def start_doctor(lab: Lab, host: str, *arguments: Word, plant: str = "", env: Variables | None = None,
                 command: Path = SPINDRIFT) -> "subprocess.Popen[str]":
    """`plant` is shell. It may set WRAPPER, and SEARCH: without a search path there is no MPI to wait for."""
    script = f'{HEALTHY}\n{plant}\nexec $WRAPPER env PATH=$SEARCH "$@"'
    ranks = [] if any(str(word).startswith("--ranks-per-host") for word in arguments) else ["--ranks-per-host=4"]
    return start([*lab.on(host), "bash", "-ec", script, "bash", command, "doctor", *ranks, *arguments],
                 {"LD_LIBRARY_PATH": quick_libraries(), "SPINDRIFT_TOKEN": TOKEN, **(env or {})})


def examine(lab: Lab, *arguments: Word, plant: str = "", env: Variables | None = None,
            command: Path = SPINDRIFT) -> Report:
    return Report.of(finish(start_doctor(lab, "h1", "--json", *arguments, plant=plant, env=env, command=command)))


@contextmanager
def listening(lab: Lab, *arguments: Word, plant: str = "", env: Variables | None = None,
              command: Path = SPINDRIFT) -> Iterator["subprocess.Popen[str]"]:
    """On h2."""
    listener = start_doctor(lab, "h2", "--listen", "--json", "--wait=30", *arguments, plant=plant, env=env,
                            command=command)
    try:
        assert listener.stderr and "waiting" in listener.stderr.readline()
        yield listener
    finally:
        listener.kill()
        listener.wait()


def probe(lab: Lab, *arguments: Word, env: Variables | None = None) -> Report:
    with listening(lab, env=env):
        return examine(lab, "h2", *arguments, env=env)


def firewall(hook: str, *rules: str) -> str:
    """The command that makes these the only rules of a table `wall`."""
    chain = f"chain rules {{ type filter hook {hook} priority 0; {'; '.join(rules)}; }}"
    return f"nft 'add table inet wall; delete table inet wall; table inet wall {{ {chain}; }}'"


def build_library(path: Path, source: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".c").write_text(source)
    run(["cc", "-shared", "-fPIC", "-o", path, path.with_suffix(".c")]).ok()
    return path


def build_marked_provider(path: Path, optimisation: str) -> Path:
    """A stand-in, with the part of the real one that tells how it was compiled."""
    run(["cc", "-shared", "-fPIC", "-s", optimisation, "-o", path, ROOT / "src/base/build_mark.cpp"]).ok()
    return path


def install_with_plugin(prefix: Path) -> Path:
    command = install_copy(prefix)
    shutil.copy(BUILD / NCCL_PLUGIN, prefix / NCCL_PLUGIN)
    return command


def stand_in_nccl(folder: Path, version: int) -> Path:
    return build_library(folder / "libnccl.so.2", f"int ncclGetVersion(int* out) {{ *out = {version}; return 0; }}")


@functools.cache
def quick_libraries() -> Path:
    """Stand-ins, for tests of other things: the real ones take a third of a second to load."""
    folder = Path(tempfile.mkdtemp(prefix="spindrift-test-"))
    atexit.register(shutil.rmtree, folder)
    build_library(folder / "libfabric.so.1", "int fi_version(void) { return 2 << 16; } int fi_getinfo() { return 0; }")
    stand_in_nccl(folder, 22105)
    return folder
