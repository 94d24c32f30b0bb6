"""Networks that lose, stall, narrow, filter and mislead."""
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from faults.job import MIB, Job, wait_until
from support.command import BUILD, Word, write_script
from support.lab import Lab, new_lab
from support.mpi import EVERY_MPI, HALO_EXCHANGE, Mpi, build, on_lab


@pytest.fixture(scope="module")
def shared_lab() -> Iterator[Lab]:
    with new_lab("--hosts", "4", "--spines", "2", "--mtu", "9000") as lab:
        yield lab


@pytest.fixture
def jumbo(shared_lab: Lab) -> Iterator[Lab]:
    """Four hosts with an MTU of 9,000: h1 and h3 on one leaf, h2 and h4 on the other."""
    yield shared_lab
    shared_lab.do("heal")


def hosts(lab: Lab, *numbers: int) -> list[list[Word]]:
    return [lab.on(f"h{number}") for number in numbers]


@contextmanager
def changed(lab: Lab, nodes: str, script: str, undoing: str) -> Iterator[None]:
    for node in nodes.split():
        lab.shell(node, script)
    try:
        yield
    finally:
        for node in nodes.split():
            lab.shell(node, undoing)


def test_a_stop_of_5_s_and_a_cut_of_3_s_lose_nothing(jumbo: Lab, tmp_path: Path) -> None:
    with Job(tmp_path, hosts(jumbo, 1, 3)) as stopped, Job(tmp_path, hosts(jumbo, 1, 2)) as cut_off:
        stopped.await_start()
        cut_off.await_start()
        stopped.signal(1, signal.SIGSTOP)
        jumbo.do("cut", "s1")
        jumbo.do("cut", "s2")
        time.sleep(3)
        jumbo.do("heal")
        healed_at = time.monotonic()
        after_cut = cut_off.end()
        time.sleep(max(0, healed_at + 2 - time.monotonic()))
        stopped.signal(1, signal.SIGCONT)
        after_stop = stopped.end()
    assert after_cut.quiet().total("repairs") > 0 and after_cut.longest_round_s() > 2.5
    assert after_stop.quiet().total("peers_timed_out") == 0 and after_stop.longest_round_s() > 4.5


def test_a_host_with_no_route_is_named(jumbo: Lab, tmp_path: Path) -> None:
    with changed(jumbo, "h1", "ip route add unreachable 10.200.2.2", "ip route del unreachable 10.200.2.2"):
        first, second = Job(tmp_path, hosts(jumbo, 1, 2), {"FI_SPINDRIFT_PEER_TIMEOUT": "300ms"}).end().ranks
    assert first.status == second.status == 1
    assert first.err.count("No route to host") == 1 and "(peer 10.200.2.2:" in first.err
    assert "(peer 10.200.1.2:" in second.err


def test_16_ranks_make_first_contact_at_once_under_loss(jumbo: Lab, tmp_path: Path) -> None:
    jumbo.do("loss", "10")
    with Job(tmp_path, hosts(jumbo, 1, 2, 3, 4) * 4, size=100_000, messages=3) as job:
        job.await_start()
        counters = job.end().ok().counters
    assert counters.total("messages_received", "messages") >= 16 * 15 * 3
    assert counters.total("repairs") > counters.total("spurious_repairs")


def test_hosts_that_disagree_on_the_mtu_use_the_smaller(jumbo: Lab, tmp_path: Path) -> None:
    with changed(jumbo, "h2", "ip link set eth0 mtu 1400", "ip link set eth0 mtu 9000"):
        counters = Job(tmp_path, hosts(jumbo, 1, 2)).end().quiet()
    assert 1000 < counters.total("bytes_received") / counters.total("packets_received") <= 1400 - 28


@pytest.mark.parametrize("interface", ["10.200.0.0/16", "fd5d:200::/32"], ids=["ipv4", "ipv6"])
def test_a_silent_narrow_link_is_measured_and_told_once(jumbo: Lab, interface: str, tmp_path: Path) -> None:
    jumbo.do("loss", "0.0001")  # so that the spines see packets, not bursts
    narrow = ("nft add table inet narrow; nft add chain inet narrow link '{ type filter hook prerouting priority 0; }';"
              "nft add rule inet narrow link meta length gt 4000 drop")
    with changed(jumbo, "s1 s2", narrow, "nft delete table inet narrow"):
        with Job(tmp_path, hosts(jumbo, 1, 2, 4), {"FI_SPINDRIFT_IFACE": interface}) as job:
            job.await_remarks()
            time.sleep(0.2)  # for h1 to measure the way to its second peer
            outcome = job.end().ok()
    for rank in outcome.ranks:
        assert re.fullmatch(r"spindrift: the network drops large packets .* an MTU of 4000,.*\n", rank.err)


def test_an_incast_into_stock_socket_buffers(jumbo: Lab, tmp_path: Path) -> None:
    stock = {"FI_SPINDRIFT_SOCKET_BUFFER_BYTES": "208K", "FI_SPINDRIFT_SHM": "off"}
    counters = Job(tmp_path, hosts(jumbo, 1, 2, 3, 4), stock, size=8 * MIB, messages=2).end().quiet()
    assert counters.total("socket_buffer_bytes", "udp") == 4 * 2 * 208 * 1024  # the kernel doubles it
    assert counters.total("socket_drops", "udp") < counters.total("packets_sent") / 10


def test_a_firewall_that_passes_one_range_of_ports(jumbo: Lab, tmp_path: Path) -> None:
    firewall = ("nft add table inet wall; nft add chain inet wall in '{ type filter hook input priority 0; }';"
                "nft add rule inet wall in udp sport 7000-7127 udp dport 7000-7127 accept;"
                "nft add rule inet wall in meta l4proto udp counter drop")
    with changed(jumbo, "h1 h2", firewall, "nft delete table inet wall"):
        Job(tmp_path, hosts(jumbo, 1, 2) * 2, {"FI_SPINDRIFT_PORTS": "7000-7127"}).end().quiet()
        assert all("packets 0 " in jumbo.shell(host, "nft list table inet wall") for host in ("h1", "h2"))
        for rank in Job(tmp_path, hosts(jumbo, 1, 2), {"FI_SPINDRIFT_PEER_TIMEOUT": "200ms"}).end().ranks:
            assert rank.status == 1 and "giving up on the peer" in rank.err


def test_either_of_two_rails_is_given_up_and_taken_back(tmp_path: Path) -> None:
    with new_lab("--hosts", "2", "--spines", "2", "--rails", "2") as lab, Job(tmp_path, hosts(lab, 1, 2)) as job:
        def await_traffic(*rails: int) -> None:
            before = lab.rails("bytes")
            wait_until(lambda: all(lab.rails("bytes")[rail] > before[rail] + 8 * MIB for rail in rails),
                       f"traffic on the rails {rails}")

        job.await_start()
        await_traffic(0, 1)
        for rail in (0, 1):
            lab.do("cut", f"eth{rail}")
            await_traffic(1 - rail)
            lab.do("heal", f"eth{rail}")
            await_traffic(0, 1)
        with changed(lab, "h1", "ip link set eth1 down",
                     "ip link set eth1 up; ip route add 10.221.0.0/16 via 10.221.1.1"):
            await_traffic(0)
        await_traffic(0, 1)
        assert job.end().quiet().total("rail_failures") >= 3


@pytest.fixture(scope="module")
def decoys() -> Iterator[Lab]:
    """Only eth0 leads anywhere, and no default route gives that away. The other cables end in their own host."""
    with new_lab("--hosts", "2", "--spines", "2", "--family", "ipv4") as lab:
        for host in (1, 2):
            script = f"ip route del default; ip route add 10.200.0.0/16 via 10.200.{host}.1;"
            for name, address in [("docker0", "172.17.0.1/16"), ("eno1", f"192.168.1.{host}/24"),
                                  ("ib0", f"192.168.{10 + host}.1/24"), ("mgmt0", "192.168.122.1/24")]:
                script += (f"ip link add {name} type veth peer end-{name}; ip address add {address} dev {name};"
                           f"ip link set {name} up; ip link set end-{name} up;")
            lab.shell(f"h{host}", script)
        yield lab


def with_pci_cards(launcher: list[str], folder: Path) -> list[Word]:
    """MPICH crashes on a NIC that hwloc does not know, so its launchers get a machine with a card on every bus."""
    sets = 'cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"'
    card = '<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="0200 [0000:0000] [0000:0000] 00"/>\n'
    (folder / "machine.xml").write_text(
        f'<topology version="2.0">\n<object type="Machine" os_index="0" {sets} allowed_cpuset="0x1" '
        f'allowed_nodeset="0x1">\n<object type="NUMANode" os_index="0" {sets}/>\n'
        f'<object type="PU" os_index="0" {sets}/>\n{"".join(map(card.format, range(256)))}</object>\n</topology>\n')
    variable = f"HWLOC_XMLFILE={folder}/machine.xml"
    login = write_script(folder / "login", f'host=$1; shift; exec ssh "$host" env {variable} "$@"')
    return ["env", variable, launcher[0], "-launcher", "rsh", "-launcher-exec", login, *launcher[1:]]


def test_decoy_interfaces_need_no_setting(decoys: Lab, tmp_path: Path) -> None:
    counters = Job(tmp_path, hosts(decoys, 1, 2)).end().quiet()
    assert {endpoint["interface"] for endpoint in counters.endpoints} == {"eno1,eth0,ib0,mgmt0"}


@pytest.mark.parametrize("mpi", EVERY_MPI, ids=str)
def test_nor_do_they_under_an_mpi_that_deals_domains_to_its_ranks(mpi: Mpi, decoys: Lab, tmp_path: Path) -> None:
    # The launchers' own connections are not ours to steer.
    variables = {"OMPI_MCA_oob_tcp_if_include": "eth0", "PRTE_MCA_prte_if_include": "eth0",
                 "PRTE_MCA_oob_tcp_if_include": "eth0", "FI_SPINDRIFT_PEER_TIMEOUT": "10s"}
    launcher = mpi.launcher(["h1", "h2"], 3)
    job: list[Word] = [*launcher] if mpi.is_open_mpi else with_pci_cards(launcher, tmp_path)
    job += ["env", f"LD_PRELOAD={BUILD}/tests/lib/libpci_disguise.so", build(mpi, HALO_EXCHANGE), "0.01"]
    ended, counters = on_lab(decoys, job, tmp_path, variables)
    assert "verified" in ended.ok().out and len(counters.ranks()) == 6 and counters.total("bytes_sent") > 60_000
