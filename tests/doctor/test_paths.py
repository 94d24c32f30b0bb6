"""Each fault between two hosts is planted in the lab, and doctor names it and nothing else."""
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from doctor.clinic import (REAL_LIBRARIES, Report, examine, firewall, install_with_plugin, listening, probe,
                           start_doctor)
from support.command import finish, spindrift
from support.lab import Lab, new_lab

SPINES = {f"10.201.{spine}.1" for spine in range(1, 5)}  # as h1's leaf sees them


@pytest.fixture
def pair() -> Iterator[Lab]:
    with new_lab("--hosts=2") as lab:
        yield lab


def test_a_healthy_lab_raises_nothing(pair: Lab) -> None:
    with listening(pair, env=REAL_LIBRARIES) as listener:
        report = examine(pair, "h2", env=REAL_LIBRARIES)
        theirs = Report.of(finish(listener))
    assert report.named() == theirs.named() == {}
    assert "h1 (10.200.1.2)" in theirs.summary("peer")
    [rail] = report.json["rails"]
    assert (rail["local"], rail["remote"], rail["hops"], rail["routes"]) == ("10.200.1.2", "10.200.2.2", 3, 4)
    assert len({path["port"] for path in rail["paths"]}) == 64
    assert {path["via"] for path in rail["paths"]} - {None} == SPINES
    for path in rail["paths"]:
        assert (path["sent"], path["lost_out"], path["lost_back"], path["mtu"]) == (50, 0, 0, 1500)
        assert 0 < path["rtt_min_us"] <= path["rtt_p50_us"]


def test_jumbo_frames_on_two_ipv6_rails_in_text() -> None:
    with new_lab("--hosts=2", "--rails=2", "--family=ipv6", "--mtu=9000") as lab, listening(lab):
        text = finish(start_doctor(lab, "h1", "h2", "--paths")).ok().out
    assert re.findall(r"^ok +paths +(\w+) to (\S+): 32 of 32 paths, 0% lost.* MTU 9000", text, re.M) == [
        ("eth0", "fd5d:200:2::2"), ("eth1", "fd5d:221:2::2")]
    assert len(re.findall(r"^\d+ +50 +0 +0 .* 9000 ", text, re.M)) == 64


def test_a_cut_spine_is_named(pair: Lab) -> None:
    pair.do("cut", "s2")
    report = probe(pair)
    assert report.named() == {"dead-paths": "warning"}
    assert report.text("dead-paths").endswith("through 10.201.2.1")
    assert all((path["lost_out"] == 50) == (path["via"] == "10.201.2.1") for path in report.paths() if path["via"])


def test_loss_is_measured_in_its_direction(pair: Lab) -> None:
    pair.shell("l2", firewall("forward", "ip saddr 10.200.2.2 numgen random mod 100 < 5 drop"))
    report = probe(pair)
    assert report.named() == {"packet-loss": "warning"}
    assert sum(path["lost_out"] for path in report.paths()) == 0
    assert 0.025 < sum(path["lost_back"] for path in report.paths()) / (64 * 50) < 0.08
    assert {path["mtu"] for path in report.paths()} == {1500}


def test_a_slow_spine(pair: Lab) -> None:
    pair.do("rate", "500kbit", "s3")
    report = probe(pair, "--probes=20")
    assert report.named() == {"slow-paths": "warning"}


def test_a_link_that_drops_large_packets(pair: Lab) -> None:
    pair.shell("s1", firewall("forward", "meta length > 1357 drop"))
    report = probe(pair)
    assert report.named() == {"path-mtu": "warning"}
    assert {path["mtu"] for path in report.paths()} == {1357, 1500}
    assert "through 10.201.1.1" in report.text("path-mtu")

    pair.shell("s1", firewall("forward", "meta length > 1100 drop"))
    assert probe(pair).named() == {"path-mtu": "error"}


def test_switches_that_ignore_ports(pair: Lab) -> None:
    for leaf in ("l1", "l2"):
        pair.shell(leaf, "sysctl net.ipv4.fib_multipath_hash_policy=0")
    assert probe(pair).named() == {"no-spread": "warning"}


@pytest.mark.parametrize("host, hook, rules, evidence", [
    ("h2", "input", ["meta l4proto udp drop"], "TCP reaches"),
    ("h2", "input", ["udp dport != 7471 drop"], "no packet reaches 10.200.2.2"),
    ("h1", "input", ["ct state established accept", "drop"], "none from there reaches 10.200.1.2"),
    ("h1", "output", ["ip daddr 10.200.2.2 drop"], "refuses to send")])
def test_firewalls(pair: Lab, host: str, hook: str, rules: list[str], evidence: str) -> None:
    pair.shell(host, firewall(hook, *rules))
    report = probe(pair, "--wait=1", "--hosts=2")
    assert report.named() == {"firewall": "error"}
    assert evidence in report.text("firewall")


def test_a_firewall_that_passes_the_range_is_no_fault(pair: Lab) -> None:
    for host in ("h1", "h2"):
        pair.shell(host, firewall("input", "udp sport 5000-5199 udp dport 5000-5199 accept", "drop"))
    assert probe(pair, env={"FI_SPINDRIFT_PORTS": "5000-5199"}).named() == {}


def test_hosts_that_do_not_answer(pair: Lab) -> None:
    waiting = start_doctor(pair, "h1", "--listen", "--json", "--wait=1")
    assert examine(pair, "h2", "--wait=1").named() == {"no-listener": "error"}
    assert Report.of(finish(waiting)).named() == {"no-caller": "error"}
    pair.shell("l1", firewall("forward", "drop"))
    assert examine(pair, "h2", "--wait=1").named() == {"unreachable": "error"}


def test_nat(pair: Lab) -> None:
    pair.shell("l2", "nft 'table ip nat { chain out { type nat hook postrouting priority 100; "
                     "ip daddr 10.200.2.2 masquerade; }; }'")
    report = probe(pair)
    assert report.named() == {"nat": "error"}
    assert report.text("nat") == "h2 sees our 10.200.1.2 as 10.200.2.1"


def test_one_of_two_rails_is_cut() -> None:
    with new_lab("--hosts=2", "--rails=2") as lab:
        lab.do("cut", "eth1")
        report = probe(lab)
    assert report.named() == {"rail-unreachable": "warning"}
    assert "eth1" in report.text("rail-unreachable")


def test_hosts_that_disagree(pair: Lab, tmp_path: Path) -> None:
    spindrift("keygen", tmp_path / "key").ok()
    with listening(pair, plant="ip link set eth0 mtu 1400; echo 212992 >/proc/sys/net/core/wmem_max",
                   env={"FI_SPINDRIFT_KEY_FILE": tmp_path / "key"}, command=install_with_plugin(tmp_path)):
        report = examine(pair, "h2")
    assert report.named() == {"key-mismatch": "error", "prefix-mismatch": "warning", "mtu-mismatch": "warning",
                              "peer-findings": "warning"}
    assert report.text("peer-findings").endswith("small-socket-buffer")


def test_hosts_that_would_use_the_wrong_addresses(pair: Lab) -> None:
    with listening(pair, env={"FI_SPINDRIFT_IFACE": "fd5d:200::/32"}):
        assert examine(pair, "h2").named() == {"family-mismatch": "error"}
    for host in ("h1", "h2"):
        pair.shell(host, "ip address add 192.168.7.1/24 dev eth0")
    assert probe(pair, env={"FI_SPINDRIFT_IFACE": "192.168.7.0/24"}).named() == {"same-address": "error"}
