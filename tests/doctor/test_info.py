"""`spindrift info`, and what it shares with doctor: help, usage and colour."""
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from doctor.clinic import UNPRIVILEGED, stand_in_nccl
from support.command import PROVIDER, ROOT, SPINDRIFT, require_program, run, spindrift
from support.lab import new_lab


def test_interfaces_and_rails() -> None:
    with new_lab("--hosts=1", "--spines=1", "--rails=2", "--mtu=9000") as lab:
        lab.shell("h1", "ethtool -K eth1 tx off gro on; "
                        "ip link add bare numrxqueues 3 mtu 1400 type veth peer other; ip link set bare up")
        ended = run([*lab.on("h1"), *UNPRIVILEGED.split(), "env", "PATH=", SPINDRIFT, "info", "--json"])
    info = json.loads(ended.ok().out)
    devices = {device["name"]: device for device in info["interfaces"]}
    assert devices.keys() == {"lo", "eth0", "eth1", "bare", "other"}
    eth0, eth1, bare = devices["eth0"], devices["eth1"], devices["bare"]
    assert (eth0["up"], eth0["mtu"], eth0["driver"], eth0["bits_per_second"]) == (True, 9000, "veth", 10**10)
    assert eth0["addresses"][0] == "10.200.1.2/24"
    assert eth0["offloads"] == {"udp_segmentation": True, "gro": False, "tx_checksum": True, "rx_checksum": True}
    assert (eth1["offloads"]["gro"], eth1["offloads"]["tx_checksum"]) == (True, False)
    assert (bare["up"], bare["mtu"], bare["addresses"], bare["receive_queues"]) == (False, 1400, [], 3)
    assert (eth0["xdp"], devices["lo"]["xdp"]) in {("copy", "generic"), ("unknown", "unknown"), ("none", "none")}
    assert [(rail["interface"], rail["standby"]) for rail in info["rails"]] == [("eth0", False), ("eth1", False)]


def test_software_and_settings(tmp_path: Path) -> None:
    mpirun = require_program("mpirun", "openmpi-bin")
    nccl = stand_in_nccl(tmp_path / "lib/python3.12/site-packages/nvidia/nccl/lib", 22105)
    info = json.loads(spindrift("info", "--json", env={
        "PATH": f"{tmp_path}/bin:{os.path.dirname(mpirun)}", "FI_SPINDRIFT_PATHS": "8", "FI_SPINDRIFT_SHM": "maybe",
        "FI_SPINDRIFT_STATS_DIR": tmp_path / "stats", "FI_SPINDRIFT_PATH": "1"}).ok().out)
    assert info["provider"] == str(PROVIDER.resolve()) and info["libfabric"]["offers_spindrift"]
    assert f"libfabric api: {info['libfabric']['version']}" in run(["fi_info", "--version"]).out
    mpi = info["mpis"][0]
    assert (mpi["launcher"], mpi["default"], mpi["obstacle"]) == (mpirun, True, None)
    assert mpi["name"].split()[-1] == run([mpirun, "--version"]).out.split("\n")[0].split()[-1]
    assert info["nccl"] == {"version": "2.21.5", "path": str(nccl)}

    settings = {setting.pop("name"): setting for setting in info["settings"]}
    assert list(settings) == re.findall(r"^\| `(FI_\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.M)
    assert settings["FI_SPINDRIFT_PATHS"] == {"value": "8", "origin": "environment", "error": None}
    assert settings["FI_SPINDRIFT_EAGER_BYTES"] == {"value": "64K", "origin": "default", "error": None}
    assert "neither on nor off" in settings["FI_SPINDRIFT_SHM"]["error"]
    assert "did you mean FI_SPINDRIFT_PATHS" in info["unknown_settings"][0]
    assert not (tmp_path / "stats").exists()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_text_on_a_terminal_without_libfabric(tmp_path: Path, no_color: str) -> None:
    (tmp_path / "libfabric.so.1").write_text("")
    env = {"LD_LIBRARY_PATH": str(tmp_path), "FI_SPINDRIFT_IFACE": "a\033[2Jb", "NO_COLOR": no_color}
    screen, terminal = pty.openpty()
    with subprocess.Popen([SPINDRIFT, "info"], env=env, stdout=terminal) as info:
        text = b""
        while b"FI_EFA_FORK_SAFE" not in text:
            text += os.read(screen, 4096)
    assert info.returncode == 0
    assert re.search(rb"libfabric +not found", text) and b"a?[2Jb" in text and b"\033[2J" not in text
    assert (b"\033[1m" in text) == (no_color == "")


@pytest.mark.parametrize("arguments", ["h2 --listen", "--paths", "--listen --port=70000", "--hosts=0",
                                       "--hosts=a,b h2", "--hosts=a --slurm", "--all-pairs", "--ssh=rsh"])
def test_wrong_usage(arguments: str) -> None:
    ended = spindrift("doctor", *arguments.split())
    assert (ended.status, ended.out) == (2, "") and "see --help" in ended.err


def test_every_finding_is_in_the_manual_and_in_a_test() -> None:
    source = "".join(file.read_text() for file in (ROOT / "src/cli/doctor").glob("*.cpp"))
    ids = set(re.findall(r'(?:\.warn\(|\.fail\(|Severity::kWarning,)\s*"([a-z-]+)",', source))
    manual = (ROOT / "docs/troubleshooting.md").read_text()
    assert ids == set(re.findall(r"^\| `([a-z-]+)` \| (?:Error|Warning|Either)", manual, re.M))
    tests = "".join(file.read_text() for file in (ROOT / "tests/doctor").glob("test_*.py"))
    assert {id for id in ids if f'"{id}' not in tests} == set()
