"""The lab spreads, loses, limits and cuts plain UDP. Bounds on random counts are five deviations wide."""
import sys
import time
from pathlib import Path

import pytest

from lab.traffic import DATAGRAM_BYTES
from support.command import finish, run, start
from support.lab import Lab, new_lab

TRAFFIC = [sys.executable, str(Path(__file__).with_name("traffic.py"))]
IPV4, IPV6 = 0, 1


def delivered(lab: Lab, flows: int, bursts: int, segments: int = 1, family: int = IPV4, to: int = 2) -> int:
    """Sends from h1, and counts the datagrams that arrive."""
    address = lab.status()["hosts"][to - 1]["addresses"][family]
    receiver = start([*lab.on(f"h{to}"), *TRAFFIC, "receive"])
    assert receiver.stdout and receiver.stdout.readline() == "ready\n"
    run([*lab.on("h1"), *TRAFFIC, "send", address, str(flows), str(bursts), str(segments)]).ok()
    receiver.terminate()
    return int(finish(receiver).ok().out)


def busy_spines(lab: Lab) -> int:
    """More than the few packets in which a new link announces itself."""
    return sum(packets > 30 for packets in lab.spines("packets"))


@pytest.mark.parametrize("family", [IPV4, IPV6])
def test_flows_spread_over_all_spines_and_each_keeps_to_one(lab: Lab, family: int) -> None:
    assert delivered(lab, 1, 100, family=family) == 100
    assert busy_spines(lab) == 1
    assert delivered(lab, 1000, 1, family=family) == 1000
    assert min(lab.spines("bytes")) > 180 * DATAGRAM_BYTES


def test_hosts_of_one_leaf_bypass_the_spines(lab: Lab) -> None:
    assert delivered(lab, 500, 1, to=3) == 500
    assert busy_spines(lab) == 0


@pytest.mark.parametrize("family", [IPV4, IPV6])
def test_loss_takes_single_packets_out_of_offloaded_bursts(lab: Lab, family: int) -> None:
    lab.do("loss", "50")
    lab.do("loss", "10%")
    lost = 10_000 - delivered(lab, 100, 5, segments=20, family=family)
    assert 850 < lost < 1150
    assert sum(lab.spines("dropped_packets")) == lost
    lab.do("heal")
    assert delivered(lab, 100, 5, segments=20, family=family) == 10_000


def test_a_cut_takes_one_spine_until_it_is_healed(lab: Lab) -> None:
    lab.do("cut", "s2")
    lab.do("loss", "100", "s3")
    lost = 1000 - delivered(lab, 1000, 1)
    first, second, third, fourth = lab.spines("dropped_packets")
    assert (first, fourth) == (0, 0) and min(second, third) > 180 and second + third == lost
    lab.do("heal", "2")
    assert not any(lab.spines("cut")) and lab.spines("loss_percent") == [0, 0, 100, 0]
    lab.do("loss", "0")
    assert delivered(lab, 1000, 1) == 1000


@pytest.mark.parametrize("where, links", [([], 4), (["--edge"], 1)])
def test_a_rate_limit_holds_until_it_is_lifted(lab: Lab, where: list[str], links: int) -> None:
    lab.do("rate", "1mbit", "--queue", "16k", *where)
    started = time.monotonic()
    arrived_bytes = delivered(lab, 1000, 20) * DATAGRAM_BYTES
    assert 10_000 * links < arrived_bytes < (125_000 * (time.monotonic() - started) + 4000) * links
    lab.do("rate", "off", *where)
    assert delivered(lab, 1000, 5) == 5000


def test_each_rail_has_its_own_links_limit_and_cut() -> None:
    second = 2  # its addresses follow those of eth0
    with new_lab("--hosts", "2", "--rails", "2") as lab:
        assert lab.do("exec", "10.221.2.2", "uname", "-n") == "h2\n"
        assert delivered(lab, 500, 1, family=second + IPV6) == 500 and busy_spines(lab) == 4
        assert [count // (500 * DATAGRAM_BYTES) for count in lab.rails("bytes")] == [0, 1]
        lab.do("cut", "eth1")
        assert delivered(lab, 100, 1, family=second + IPV4) == 0 and lab.rails("cut") == [False, True]
        lab.do("rate", "400kbit", "eth1", "--queue", "16k")
        assert delivered(lab, 1000, 1) == 1000
        lab.do("heal")
        assert 10 < delivered(lab, 1000, 1, family=second + IPV4) < 500
        assert lab.rails("rate_bps") == [0, 400_000]


def test_other_shapes() -> None:
    with new_lab("--hosts", "3", "--leaves", "3", "--spines", "7", "--mtu", "9000", "--family", "ipv6") as lab:
        assert delivered(lab, 1000, 1, family=0, to=3) == 1000
        assert busy_spines(lab) == 7
        assert lab.do("exec", "h2", "cat", "/sys/class/net/eth0/mtu") == "9000\n"
        assert "inet " not in lab.do("exec", "h2", "ip", "address", "show", "eth0")
