"""One command checks several lab hosts, through agents that it starts itself."""
import re
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from doctor.clinic import (HEALTHY, NCCL_PLUGIN, Report, build_marked_provider, firewall, install_with_plugin,
                           quick_libraries, stand_in_nccl)
from support.command import PROVIDER, SPINDRIFT, Ended, Variables, Word, run, spindrift, write_script
from support.lab import Lab, new_lab


@pytest.fixture
def eight() -> Iterator[Lab]:
    with new_lab("--hosts=8") as lab:
        yield lab


def doctor(lab: Lab, folder: Path, *arguments: Word, plants: dict[str, str] | None = None,
           command: Path = SPINDRIFT, env: Variables | None = None) -> Ended:
    """From h1. Each plant is shell, which runs on its host at login."""
    cases = "".join(f"{host}) {plant};;\n" for host, plant in (plants or {}).items())
    (folder / "login").write_text(f"PATH=/usr/bin:/bin\n{HEALTHY}\ncase $(hostname) in\n{cases}esac\n")
    lab_ssh = run([*lab.on("h1"), "sh", "-c", "command -v ssh"]).ok().out.strip()
    ssh = write_script(folder / "rsh", f'exec {lab_ssh} "$1" ". {folder}/login; exec $2"')
    return run([*lab.on("h1"), "bash", "-ec", f'{HEALTHY}\nexec env PATH= "$@"', "bash", command, "doctor",
                "--ssh", ssh, "--ranks-per-host=4", *arguments],
               {"LD_LIBRARY_PATH": quick_libraries(), **(env or {})})


def blamed(report: Report) -> dict[str, list[str]]:
    """The hosts of each id."""
    hosts: dict[str, list[str]] = {}
    for finding in report.json["findings"]:
        hosts.setdefault(finding["id"], []).extend(finding["hosts"])
    return hosts


def test_a_healthy_cluster_raises_nothing_and_shows_a_matrix(lab: Lab, tmp_path: Path) -> None:
    out = doctor(lab, tmp_path, "--hosts", "h1,h2,h3").ok().out
    assert "3 of 3 hosts answer" in out and "3 of 3 probed" in out and out.endswith("Found nothing wrong.\n")
    rows = [row.split() for row in re.findall(r"^ \d h\d(.*)", out, re.M)]
    assert len(rows) == 3 and rows == [list(column) for column in zip(*rows)]
    assert [cell.isdigit() for row in rows for cell in row] == [row != cell for row in range(3) for cell in range(3)]


def test_one_fault_of_each_kind_on_eight_hosts(eight: Lab, tmp_path: Path) -> None:
    command = install_with_plugin(tmp_path / "prefix")
    libraries = tmp_path / "prefix/lib"
    unoptimised = build_marked_provider(tmp_path / "slow.so", "-O0")
    older_nccl = stand_in_nccl(tmp_path / "nccl", 21903)
    plants = {
        "h1": "echo 212992 >/proc/sys/net/core/rmem_max",
        "h2": f"mount --bind {unoptimised} {libraries}/libfabric/{PROVIDER.name}",
        "h4": f"mount -t tmpfs none {libraries}; cp -r {tmp_path}/without-plugin/* {libraries}",
        "h6": "echo 200000 >/sys/class/net/eth0/gro_flush_timeout",
        "h7": "ip link set eth0 mtu 1400",
        "h8": f"mount --bind {older_nccl} {quick_libraries()}/libnccl.so.2"}
    run(["cp", "-r", libraries, tmp_path / "without-plugin"]).ok()
    (tmp_path / "without-plugin" / Path(NCCL_PLUGIN).name).unlink()
    eight.shell("h3", firewall("input", "meta l4proto udp drop"))
    eight.shell("l1", firewall("forward", "ip daddr 10.200.5.2 numgen random mod 100 < 3 drop",
                               "ip saddr 10.200.1.2 ip daddr 10.200.8.2 drop"))
    eight.do("cut", "s2")

    started = time.monotonic()
    report = Report.of(doctor(eight, tmp_path, "--hosts", "h[1-9]", "--json", plants=plants, command=command))
    assert time.monotonic() - started < 60
    hosts = blamed(report)
    assert set(hosts.pop("dead-paths")) == {"h1", "h2", "h4", "h5", "h6", "h7", "h8"}
    assert re.search(r"traced through 10\.20\d\.2\.1$", report.text("dead-paths"))
    assert hosts == {"small-socket-buffer": ["h1"], "unoptimised-build": ["h2"], "firewall": ["h3"],
                     "nccl-plugin-missing": ["h4"], "packet-loss": ["h5"], "long-coalescing": ["h6"],
                     "mtu-mismatch": ["h7"], "hosts-differ": ["h8"], "unreachable": ["h1", "h8"], "no-agent": ["h9"]}
    assert report.text("hosts-differ") == "the NCCL is 2.19.3 on h8, but 2.21.5 on 7 others"
    assert len({frozenset((pair["from"], pair["to"])) for pair in report.json["pairs"]}) == 28


def test_a_slow_host_and_one_with_only_loopback(lab: Lab, tmp_path: Path) -> None:
    lab.shell("h2", "tc qdisc add dev eth0 root tbf rate 2mbit burst 1600 limit 1m")
    lab.shell("h4", "ip address flush dev eth0")
    report = Report.of(doctor(lab, tmp_path, "--hosts", "h1,h2,h3,h4", "--probes=10", "--json"))
    hosts = blamed(report)
    hosts.pop("slow-paths", None)  # the last probes of a round may wait behind the first
    assert hosts == {"slow-pair": ["h2"], "loopback-only": ["h4"]}
    assert report.named()["loopback-only"] == "error"


def test_agents_get_our_settings_and_one_has_another_key(lab: Lab, tmp_path: Path) -> None:
    for name in ("key", "other"):
        spindrift("keygen", tmp_path / name).ok()
    report = Report.of(doctor(lab, tmp_path, "--hosts", "h1,h2,h3", "--json",
                              plants={"h2": f"mount --bind {tmp_path}/other {tmp_path}/key"},
                              env={"FI_SPINDRIFT_KEY_FILE": tmp_path / "key", "FI_SPINDRIFT_PORTS": "5000-5199"}))
    assert blamed(report) == {"key-mismatch": ["h2"]} and report.named() == {"key-mismatch": "error"}
    assert all(pair["rtt_us"] > 0 for pair in report.json["pairs"])


def test_a_large_cluster_is_sampled_and_its_bad_host_still_found(tmp_path: Path) -> None:
    with new_lab("--hosts=18") as lab:
        lab.shell("h11", firewall("input", "udp length > 1300 drop"))
        report = Report.of(doctor(lab, tmp_path, "--hosts", "h[1-18]", "--probes=3", "--json"))
    assert blamed(report) == {"path-mtu": ["h11"]}
    assert len({frozenset((pair["from"], pair["to"])) for pair in report.json["pairs"]}) == 18 * 15 // 2


def test_one_other_host_needs_no_listener(lab: Lab, tmp_path: Path) -> None:
    report = Report.of(doctor(lab, tmp_path, "h2", "--json"))
    assert report.named() == {} and len(report.paths()) == 64
    report = Report.of(doctor(lab, tmp_path, "h9", "--json"))
    assert report.named() == {"no-agent": "error"} and "--listen" in report.text("no-agent", "cure")
