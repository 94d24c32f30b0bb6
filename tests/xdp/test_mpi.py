"""Unmodified MPI programs over the xdp backend."""
import importlib.util
import sys
from pathlib import Path

from mpi.test_conformance import CASES, SOURCES
from mpi.test_lammps import MELT, thermodynamics
from support.command import require, require_program, run
from support.mpi import OPEN_MPI_4, OVER_TCP, Counters, build, on_lab
from xdp.hosts import XDP, kernel_datagrams, xdp_lab


def test_conformance_with_loss_and_two_ranks_on_four_queues(tmp_path: Path) -> None:
    with xdp_lab("--hosts", "2", "--queues", "4") as lab:
        lab.do("loss", "1%")
        left_out = ["-send.truncation", "-window.dynamic"]  # they fail over TCP as well
        job = [*OPEN_MPI_4.launcher(["h1", "h2"], 2), str(build(OPEN_MPI_4, *SOURCES)), *left_out]
        ended, counters = on_lab(lab, job, tmp_path, XDP)
        assert f"passed {CASES - len(left_out)} cases" in ended.ok().out
        counters.prove_route(lab, ranks=4, least_bytes=15_000_000)
    assert {endpoint["xdp"]["queues"] for endpoint in counters.endpoints} == {2}
    # A ping to a silent peer leaves by a socket, which hears of ICMP errors.
    assert counters.total("packets_sent", "xdp") > 0.99 * counters.total("packets_sent")
    # What lands on the other rank's queues comes through the kernel, and none of it goes to that rank.
    assert counters.total("packets_received", "xdp") > 1000 and counters.total("receives", "udp") > 1000
    assert counters.total("stray_packets") < counters.total("packets_received") / 100


def run_python_job(script: str, folder: Path) -> Counters:
    require(importlib.util.find_spec("mpi4py"), "needs the package python3-mpi4py")
    program = [sys.executable, "-m", "mpi4py", str(Path(__file__).with_name(script)), str(folder)]
    with xdp_lab("--hosts", "2", "--spines", "1") as lab:
        launcher = [*OPEN_MPI_4.launcher(["h1", "h2"]), "--mca", "pml", "cm"]  # pml/ob1 matches only within MPI calls
        ended, counters = on_lab(lab, [*launcher, *program], folder, XDP)
    assert "verified" in ended.ok().out
    return counters


def test_packets_wake_the_progress_thread_of_a_rank_that_does_not_poll(tmp_path: Path) -> None:
    counters = run_python_job("sleeping_job.py", tmp_path)
    assert counters.total("bytes_received", "xdp") > 1_000_000 and counters.total("receives", "udp") == 0


def test_a_stopped_receiver_does_not_read_as_a_queue(tmp_path: Path) -> None:
    counters = run_python_job("stopped_job.py", tmp_path)
    assert counters.total("bytes_received", "xdp") > 4000 and counters.total("tail_probes") > 0
    # With so few round trips, this percentile is the longest of them.
    assert 0 < max(endpoint["transport"]["rtt_p99_us"] for endpoint in counters.endpoints) < 500_000


def test_lammps_with_loss_and_on_fabric_only_interfaces(tmp_path: Path) -> None:
    require(MELT.exists(), "needs the package lammps-examples")
    hosts = ["h1", "h2", "h3", "h4"]
    launcher = OPEN_MPI_4.launcher(hosts)
    melt = [require_program("lmp", "lammps"), "-in", str(MELT), "-log", "none"]
    with xdp_lab("--fabric-only") as lab:
        ended, counters = on_lab(lab, [*launcher, *melt], tmp_path, {**XDP, "FI_SPINDRIFT_IFACE": "fab0"})
        without_ip = thermodynamics(ended.ok().out)
        assert {endpoint["interface"] for endpoint in counters.endpoints} == {"fab0"}
        assert counters.total("bytes_received", "xdp") > 10_000_000 > 10 * sum(lab.spines("bytes"))

        lab.do("loss", "1%")
        ended, counters = on_lab(lab, [*launcher, *melt], tmp_path, XDP)
        with_loss = thermodynamics(ended.ok().out)
        counters.prove_route(lab, ranks=4, least_bytes=10_000_000)
        # A goodbye may find its peer gone.
        assert sum(kernel_datagrams(lab, host) for host in hosts) < 100 < counters.total("packets_sent") / 100

        lab.do("heal")
        over_tcp = thermodynamics(run([*lab.on("h1"), *launcher, *OVER_TCP, *melt], cwd=tmp_path).ok().out)
    assert len(over_tcp) == 6 and with_loss == over_tcp and without_ip == over_tcp
