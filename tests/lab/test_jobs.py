"""Spindrift itself on the lab: spraying, IPv6, and the loss of a spine."""
from pathlib import Path

from support.command import SPINDRIFT, finish, start
from support.lab import Lab
from support.mpi import HALO_EXCHANGE, OPEN_MPI_4, Counters, build, on_lab


def halo_exchange(seconds: float) -> list[str]:
    return [*OPEN_MPI_4.launcher(["h1", "h2"]), str(build(OPEN_MPI_4, HALO_EXCHANGE)), str(seconds), "262144"]


def test_one_pair_of_ranks_uses_every_spine(fabric: Lab, tmp_path: Path) -> None:
    ended, counters = on_lab(fabric, halo_exchange(1), tmp_path)
    assert "verified" in ended.ok().out
    counters.prove_route(fabric, ranks=2, least_bytes=1_000_000)
    carried = fabric.spines("bytes")
    assert min(carried) > sum(carried) / 50


def test_over_ipv6(fabric: Lab, tmp_path: Path) -> None:
    ended, counters = on_lab(fabric, halo_exchange(0.5), tmp_path, {"FI_SPINDRIFT_IFACE": "fd5d:200::/32"})
    assert "verified" in ended.ok().out
    counters.prove_route(fabric, ranks=2, least_bytes=1_000_000)
    assert all("fd5d:200:" in endpoint["address"] for endpoint in counters.endpoints)


def test_a_job_runs_to_its_end_while_a_spine_is_cut(lab: Lab, tmp_path: Path) -> None:
    # The launcher's own TCP connection would not survive the cut, so it gets a management network.
    lab.shell("h1", f"ip link add mgmt0 type veth peer name mgmt0 netns {lab.namespace_of('h2')}")
    for host in (1, 2):
        lab.shell(f"h{host}", f"ip address add 192.168.0.{host}/24 dev mgmt0; ip link set mgmt0 up")
    command = [*lab.on("h1"), "timeout", "60", SPINDRIFT, "run", "--", *halo_exchange(2)]
    job = start(command, {"FI_SPINDRIFT_STATS_DIR": tmp_path, "FI_SPINDRIFT_IFACE": "eth0",
                          "OMPI_MCA_oob_tcp_if_include": "mgmt0"})
    assert job.stdout and job.stdout.readline() == "started\n"
    lab.do("cut", "s1")
    assert job.stdout.readline().startswith("verified")
    finish(job).ok()
    assert lab.spines("dropped_packets")[0] > 0
    assert Counters(tmp_path).total("path_rests") > 0
