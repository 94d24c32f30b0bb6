"""The xdp backend beside the kernel, other ranks and faults. Every job checks each byte that it receives."""
import json
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from faults.job import Job, Outcome, wait_until
from support.command import AS_NOBODY, BUILD, PROVIDER, SPINDRIFT, Variables, Word, finish, require_program, run, start
from support.lab import Lab
from xdp.hosts import XDP, has_program, kernel_count, kernel_datagrams, xdp_lab

SIZE = 200_000
KERNEL = [int(number) for number in re.findall(r"\d+", platform.release())[:2]]


@pytest.fixture(scope="module")
def pair() -> Iterator[Lab]:
    with xdp_lab("--hosts", "2", "--fabric-only") as lab:
        yield lab


@pytest.fixture(scope="module")
def wide() -> Iterator[Lab]:
    with xdp_lab("--hosts", "2", "--fabric-only", "--queues", "4", "--rails", "2", "--mtu", "9000") as lab:
        yield lab


def job_on(lab: Lab, folder: Path, *ranks: str, env: Variables | None = None, forks: bool = False) -> Job:
    """A rank is its host, and the words before its command."""
    places = [[*lab.on(host), *words] for host, *words in map(str.split, ranks)]
    return Job(folder, places, {**XDP, **(env or {})}, size=SIZE, forks=forks)


def exchange(lab: Lab, folder: Path, *ranks: str, env: Variables | None = None) -> Outcome:
    with job_on(lab, folder, *ranks, env=env) as job:
        job.await_start()
        return job.end().ok()


def refusal(lab: Lab, folder: Path, rank: str, env: Variables | None = None) -> str:
    with job_on(lab, folder, rank, env=env) as job:
        ended = finish(job.ranks[0], 20)
    assert ended.status != 0
    return ended.err


def await_traffic(lab: Lab) -> None:
    before = sum(lab.rails("bytes"))
    wait_until(lambda: sum(lab.rails("bytes")) > before + 10 * SIZE, "more rounds")


@pytest.mark.parametrize("mode", ["copy", "generic"])
@pytest.mark.parametrize("subnet", ["10.200.0.0/16", "fd5d:200::/32"])
def test_xdp_against_udp(pair: Lab, tmp_path: Path, mode: str, subnet: str) -> None:
    env = {"FI_SPINDRIFT_IFACE": subnet, "FI_SPINDRIFT_XDP_MODE": mode}
    counters = exchange(pair, tmp_path, "h1", "h2 env FI_SPINDRIFT_BACKEND=udp", env=env).quiet()
    (xdp,) = [endpoint["xdp"] for endpoint in counters.endpoints if "xdp" in endpoint]
    assert xdp["mode"] == mode and xdp["bytes_sent"] > SIZE and xdp["bad_frames"] == 0
    assert xdp["bytes_received"] > (SIZE if mode == "copy" else 0)  # generic XDP sees offloaded bursts whole
    assert kernel_count(pair, "h2", "UdpInCsumErrors", "Udp6InCsumErrors", "IpInHdrErrors") == 0


@pytest.mark.parametrize("subnet, layer", [("10.200.0.0/16", "ip.dsfield"), ("fd5d:200::/32", "ipv6.tclass")])
def test_a_capture_shows_the_dscp_of_both_backends(pair: Lab, tmp_path: Path, subnet: str, layer: str) -> None:
    env = {"FI_SPINDRIFT_IFACE": subnet, "FI_SPINDRIFT_DSCP": "26"}
    with job_on(pair, tmp_path, "h1", "h2 env FI_SPINDRIFT_BACKEND=udp", env=env) as job:
        job.await_start()
        fields = ["-T", "fields", "-e", "eth.src", "-e", f"{layer}.dscp", "-e", f"{layer}.ecn"]
        seen = run([*pair.on("h2"), require_program("tshark", "tshark"), "-n", "-i", "eth0", "-f", "udp", "-s", "96",
                    "-c", "3000", *fields], {"HOME": tmp_path}).ok().out
        assert job.end().quiet().total("bytes_sent", "xdp") > SIZE
    packets = {tuple(line.split()) for line in seen.splitlines()}
    assert len(packets) == 2 and {packet[1:] for packet in packets} == {("26", "2")}


def test_rails_with_jumbo_frames_against_udp(wide: Lab, tmp_path: Path) -> None:
    outcome = exchange(wide, tmp_path, "h1 env FI_LOG_LEVEL=info", "h2 env FI_SPINDRIFT_BACKEND=udp")
    assert "eth1 is in AF_XDP's slow generic mode: its driver refuses XDP at an MTU of 9000" in outcome.said()
    assert "AF_XDP on eth0: generic mode, 4 of 4 queues" in outcome.said()
    for endpoint in outcome.counters.endpoints:
        sent = endpoint["transport"]
        assert 1500 < sent["bytes_sent"] / (sent["packets_sent"] - sent["lone_acks_sent"]) < 4096
        assert min(sent["bytes_by_rail"]) > 0 and sent["packet_size_reductions"] == 0


def test_no_frame_exceeds_the_mtu_of_a_narrow_rail(wide: Lab, tmp_path: Path) -> None:
    def sent() -> tuple[int, int]:
        counted = json.loads(wide.shell("h1", "ip -json -statistics link show eth1"))[0]["stats64"]["tx"]
        return counted["bytes"], counted["packets"]

    bytes_before, packets_before = sent()
    wide.shell("h1", "ip link set eth1 mtu 1280")  # its other end would still take a longer frame
    try:
        counters = exchange(wide, tmp_path, "h1", "h2").counters
    finally:
        wide.shell("h1", "ip link set eth1 mtu 9000")
    bytes_after, packets_after = sent()
    assert counters.total("kernel_packets_sent", "xdp") > 0
    assert bytes_after - bytes_before <= 1294 * (packets_after - packets_before)


def test_a_spine_cut_with_256_paths_and_tcp_beside_it(pair: Lab, tmp_path: Path) -> None:
    before = kernel_datagrams(pair, "h1")
    with job_on(pair, tmp_path, "h1", "h2", env={"FI_SPINDRIFT_PATHS": "256"}) as job:
        job.await_start()
        assert has_program(pair, "h1")
        serve = "import socket; print(len(socket.create_server(('', 5001)).accept()[0].makefile('rb').read()))"
        server = start([*pair.on("h2"), sys.executable, "-c", serve])
        wait_until(lambda: ":5001" in pair.shell("h2", "ss -ltn"), "the TCP server")
        call = "import socket; socket.create_connection(('h2', 5001), 10).sendall(bytes(5_000_000))"
        finish(start([*pair.on("h1"), sys.executable, "-c", call])).ok()
        assert finish(server).ok().out == "5000000\n"

        pair.do("cut", "s1")
        try:
            await_traffic(pair)
            counters = job.end().quiet()
        finally:
            pair.do("heal")
    assert pair.spines("dropped_packets")[0] > 0 and counters.total("path_rests") > 0
    assert all(endpoint["transport"]["paths_used"] > 128 for endpoint in counters.endpoints)
    assert kernel_datagrams(pair, "h1") - before < 10 < counters.total("packets_sent", "xdp") / 100


def test_the_next_hop_is_learnt_and_followed(tmp_path: Path) -> None:
    with xdp_lab("--hosts", "2", "--spines", "1") as lab:
        lab.shell("h1", "ip neighbor flush dev eth0 nud permanent")
        with job_on(lab, tmp_path, "h1", "h2") as job:
            job.await_start()
            # Another gateway, while the old one's MAC address leads nowhere.
            lab.shell("l1", "ip address add 10.200.1.9/24 dev to-h1-eth0\n"
                            "ip link set to-h1-eth0 address 02:00:00:00:00:09\n"
                            "ip neighbor replace 10.200.1.2 lladdr 02:5d:00:00:01:02 dev to-h1-eth0")
            lab.shell("h1", "ip route replace default via 10.200.1.9")
            await_traffic(lab)
            # The same gateway with another MAC address, as a gratuitous ARP would tell it.
            lab.shell("l1", "ip link set to-h1-eth0 address 02:00:00:00:00:0a")
            lab.shell("h1", "ip neighbor replace 10.200.1.9 lladdr 02:00:00:00:00:0a dev eth0 nud stale")
            await_traffic(lab)
            counters = job.end().quiet()
    assert 0 < counters.total("kernel_packets_sent", "xdp") < counters.total("packets_sent", "xdp") / 10


def test_a_rank_without_a_queue_says_so(pair: Lab, tmp_path: Path) -> None:
    outcome = exchange(pair, tmp_path, "h1", "h1", "h2", env={"FI_SPINDRIFT_SHM": "off"})
    assert outcome.said().count("this rank has no AF_XDP queue of eth0") == 1
    assert sorted(endpoint["xdp"]["mode"] for endpoint in outcome.counters.endpoints) == ["copy", "copy", "none"]


def test_the_program_outlives_its_first_rank_but_not_its_last(wide: Lab, tmp_path: Path) -> None:
    env = {"FI_SPINDRIFT_IFACE": "eth0", "FI_SPINDRIFT_XDP_QUEUES": "2", "FI_SPINDRIFT_XDP_MODE": "generic"}
    with job_on(wide, tmp_path, "h1", "h2", env=env) as first:
        first.await_start()
        with job_on(wide, tmp_path, "h1", "h2", env=env, forks=True) as second:
            second.await_start()
            first.__exit__()  # SIGKILL
            assert exchange(wide, tmp_path, "h1", "h2", env=env).quiet().total("queues", "xdp") == 4
            await_traffic(wide)
    wait_until(lambda: not has_program(wide, "h1"), "the program to go")
    assert exchange(wide, tmp_path, "h1", "h2", env=env).quiet().total("packets_received", "xdp") > 0


def test_the_next_job_starts_at_once_after_sigkill(pair: Lab, tmp_path: Path) -> None:
    with job_on(pair, tmp_path, "h1", "h2") as killed:
        killed.await_start()
    assert exchange(pair, tmp_path, "h1", "h2").quiet().total("queues", "xdp") == 2


def test_the_rings_of_a_stopped_rank_hold_all_that_it_is_sent(pair: Lab, tmp_path: Path) -> None:
    with job_on(pair, tmp_path, "h1", "h2") as job:
        job.await_start()
        job.signal(1, signal.SIGSTOP)
        time.sleep(0.2)
        job.signal(1, signal.SIGCONT)
        assert job.end().quiet().total("receive_drops", "xdp") == 0


def test_fabric_only_with_several_queues_serves_one_rank(wide: Lab, tmp_path: Path) -> None:
    env = {"FI_SPINDRIFT_IFACE": "fab0", "FI_SPINDRIFT_XDP_MODE": "generic"}
    with job_on(wide, tmp_path, "h1", "h2", env=env) as job:
        job.await_start()
        assert "run one rank for each such interface" in refusal(wide, tmp_path, "h1", env)
        counters = job.end().quiet()
    assert wide.shell("h1", "ip -oneline address show fab0") == ""
    assert {endpoint["address"][:19] for endpoint in counters.endpoints} == {
        "[02:5d:01:00:01:02]", "[02:5d:01:00:02:02]"}
    assert counters.total("queues", "xdp") == 8 and counters.total("bytes_received", "xdp") > 2 * SIZE


def test_an_ordinary_user_needs_three_capabilities(pair: Lab, tmp_path: Path) -> None:
    def holding(*names: str) -> str:
        names += ("perfmon",) if KERNEL < [6, 6] else ()
        listed = ",".join(f"+{name}" for name in (*names, "dac_override"))  # the last, to reach the test's files
        return f"{' '.join(AS_NOBODY)} --inh-caps={listed} --ambient-caps={listed}"

    needed = ["net_raw", "net_admin", "bpf"]
    for name in needed:
        rank = "h1 " + holding(*(other for other in needed if other != name))
        assert f"this process lacks CAP_{name.upper()};" in refusal(pair, tmp_path, rank)
    assert "raise `ulimit -l`" in refusal(pair, tmp_path, f"h1 prlimit --memlock=65536 {holding(*needed)}")

    rank = holding(*needed, "ipc_lock")
    with tempfile.TemporaryDirectory() as public, job_on(pair, Path(public), f"h1 {rank}", f"h2 {rank}") as job:
        for folder in [Path(public), job.folder]:
            folder.chmod(0o755)  # access(), which looks for the stop file, ignores capabilities
        job.await_start()
        assert "ranks of user 65534 have AF_XDP on eth0" in refusal(pair, tmp_path, "h1")
        top: list[Word] = [SPINDRIFT, "top", "--prometheus", "--pid", str(job.ranks[0].pid)]
        assert re.search(r"^spindrift_hidden_processes\S+ 1$", run([*holding().split(), *top]).ok().out, re.M)
        assert "# TYPE spindrift_xdp_queues gauge" in run([*rank.split(), *top]).ok().out
        assert job.end().quiet().total("bytes_received", "xdp") > 2 * SIZE


@pytest.mark.parametrize("settings, message", [
    ("FI_SPINDRIFT_IFACE=lo", "lo is not an Ethernet interface; name one with FI_SPINDRIFT_IFACE"),
    ("FI_SPINDRIFT_XDP_MODE=zero-copy", "its driver has no zero-copy mode"),
    ("FI_SPINDRIFT_IFACE=fab0 FI_SPINDRIFT_BACKEND=udp", "no IP address; give it one, or set FI_SPINDRIFT_BACKEND=xdp"),
])
def test_what_cannot_work_is_refused(pair: Lab, tmp_path: Path, settings: str, message: str) -> None:
    assert message in refusal(pair, tmp_path, f"h1 env {settings}")
    assert not has_program(pair, "h1")


def test_a_moved_installation_with_and_without_the_module(pair: Lab, tmp_path: Path) -> None:
    for part in ["provider", "io"]:
        run(["cmake", "--install", BUILD / "src" / part, "--prefix", tmp_path / "first"]).ok()
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    [provider], [module] = prefix.rglob(PROVIDER.name), prefix.rglob("libspindrift-xdp.so")
    env: dict[str, Word] = {"FI_PROVIDER_PATH": provider.parent}
    assert exchange(pair, tmp_path, "h1", "h2", env=env).quiet().total("queues", "xdp") == 2

    module.unlink()
    assert f"cannot load the AF_XDP module: {module}" in refusal(pair, tmp_path, "h1", env)
    exchange(pair, tmp_path, "h1", "h2", env={**env, "FI_SPINDRIFT_BACKEND": "udp"}).quiet()
