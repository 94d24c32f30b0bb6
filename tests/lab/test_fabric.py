"""The lab spreads, loses, limits, delays and cuts plain UDP. Bounds on random counts are five deviations wide."""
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


def test_a_limit_on_a_hosts_own_nic_makes_its_senders_wait(lab: Lab) -> None:
    lab.do("rate", "8mbit", "--nic")
    started = time.monotonic()
    assert delivered(lab, 1, 500, to=3) == 500
    assert time.monotonic() - started > 500 * DATAGRAM_BYTES / 1e6
    assert lab.rails("nic_rate_bps") == [8_000_000] and lab.rails("rate_bps") == [0]


@pytest.mark.parametrize("family", [IPV4, IPV6])
def test_a_delay_holds_packets_in_each_direction_and_loses_none(lab: Lab, family: int) -> None:
    knock = [*lab.on("h1"), *TRAFFIC, "knock", lab.status()["hosts"][1]["addresses"][family]]
    lab.do("delay", "20ms,30ms")
    assert lab.spines("delay_us") == [20_000, 30_000, 30_000, 30_000]
    assert float(run(knock).ok().out) > 0.039
    assert delivered(lab, 100, 5, segments=20, family=family) == 10_000
    lab.do("delay", "off")
    assert not any(lab.spines("delay_us")) and delivered(lab, 1000, 1, family=family) == 1000


def test_with_coalescing_bursts_cross_as_single_packets(lab: Lab) -> None:
    assert delivered(lab, 10, 1, segments=20) == 200 and sum(lab.spines("packets")) < 200
    before = sum(lab.spines("packets"))
    lab.do("coalesce", "20us")
    assert delivered(lab, 10, 1, segments=20) == 200 and sum(lab.spines("packets")) >= before + 200
    assert lab.do("exec", "h2", "cat", "/sys/class/net/eth0/gro_flush_timeout") == "20000\n"
    lab.do("coalesce", "off")
    assert lab.do("exec", "h2", "cat", "/sys/class/net/eth0/gro_flush_timeout") == "0\n"


def test_stock_hosts_cap_socket_buffers_over_ssh_too() -> None:
    ask = ("import socket as s; u = s.socket(type=s.SOCK_DGRAM); u.setsockopt(s.SOL_SOCKET, s.SO_RCVBUF, 1 << 24);"
           "print(u.getsockopt(s.SOL_SOCKET, s.SO_RCVBUF))")
    with new_lab("--hosts", "2", "--stock") as lab:
        assert int(lab.do("exec", "h1", "ssh", "h2", f"{sys.executable} -c '{ask}'")) <= 2 * 208 * 1024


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
