"""Each fault of one host is planted on a lab host, and doctor names it and nothing else."""
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from doctor.clinic import (NCCL_PLUGIN, REAL_LIBRARIES, UNPRIVILEGED, build_library, build_marked_provider, examine,
                           firewall, install_with_plugin, stand_in_nccl, start_doctor)
from support.command import BUILD, PROVIDER, ROOT, finish, require, require_program, run, write_script
from support.lab import Lab, new_lab

OLD_LIBFABRIC = "unsigned fi_version(void) { return 1 << 16 | 11; }"
TRACKING = firewall("input", "ct state invalid drop")
# Its link is up only while a descriptor holds it. The number is TUNSETIFF.
TUNNEL = """exec 9<>/dev/net/tun
python3 -c 'import fcntl, struct; fcntl.ioctl(9, 0x400454ca, struct.pack("16sH22x", b"tun0", 1))'
ip address add 10.9.0.1/24 dev tun0; ip link set tun0 up"""


@pytest.fixture(scope="module")
def shared() -> Iterator[Lab]:
    with new_lab("--hosts=1", "--spines=1") as lab:
        yield lab


@pytest.fixture
def own() -> Iterator[Lab]:
    """For a fault that outlasts the command."""
    with new_lab("--hosts=1", "--spines=1", "--rails=2") as lab:
        yield lab


def stand_in_mpirun(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    run(["cc", "-o", folder / "mpirun", ROOT / "tests/cli/stand_in_launcher.c"]).ok()
    return folder


def test_a_healthy_host_raises_nothing(shared: Lab) -> None:
    folder = Path(require_program("mpirun", "openmpi-bin")).parent
    ended = finish(start_doctor(shared, "h1", plant=f"SEARCH={folder}", env=REAL_LIBRARIES)).ok()
    *lines, verdict = filter(None, ended.out.splitlines())
    assert all(line.startswith("ok ") for line in lines) and verdict == "Found nothing wrong."
    assert "Open MPI" in ended.out and "eth0 10.200.1.2" in ended.out and "\033" not in ended.out


def test_a_provider_that_is_missing_or_does_not_load(shared: Lab, tmp_path: Path) -> None:
    command = install_with_plugin(tmp_path)
    provider = tmp_path / "lib/libfabric" / PROVIDER.name
    provider.unlink()
    assert examine(shared, command=command).named() == {"provider-missing": "error"}

    build_library(provider, "extern int newer_than_this_system; int* fi_prov_ini = &newer_than_this_system;")
    report = examine(shared, command=command, env=REAL_LIBRARIES)
    assert report.named() == {"provider-unloadable": "error"}
    assert "undefined symbol: newer_than_this_system" in report.text("provider-unloadable")

    build_library(provider, "void* fi_prov_ini(void) { return 0; }")
    assert examine(shared, command=command, env=REAL_LIBRARIES).named() == {"provider-refused": "error"}


def test_an_unoptimised_build_and_a_missing_nccl_plugin(shared: Lab, tmp_path: Path) -> None:
    command = install_with_plugin(tmp_path)
    provider = tmp_path / "lib/libfabric" / PROVIDER.name
    build_marked_provider(provider, "-O2")
    assert examine(shared, command=command).named() == {}
    build_marked_provider(provider, "-O0")
    (tmp_path / NCCL_PLUGIN).unlink()
    assert examine(shared, command=command).named() == {"unoptimised-build": "warning",
                                                        "nccl-plugin-missing": "warning"}


def test_coalescing_is_shown_and_a_long_one_is_a_fault(own: Lab) -> None:
    own.do("coalesce", "20us")
    report = examine(own)
    assert report.named() == {} and "eth0 coalesces for 20 us" in report.summary("interrupts")
    own.do("coalesce", "200us")
    report = examine(own)
    assert report.named() == {"long-coalescing": "warning"} and "200 us" in report.text("long-coalescing")


def test_libraries_that_are_broken_or_old(shared: Lab, tmp_path: Path) -> None:
    libfabric = tmp_path / "libfabric.so.1"
    libfabric.write_text("")
    report = examine(shared, env={"LD_LIBRARY_PATH": tmp_path})
    assert report.named() == {"libfabric-missing": "error"}
    assert str(libfabric) in report.text("libfabric-missing")

    build_library(libfabric, OLD_LIBFABRIC)
    stand_in_nccl(tmp_path, 2708)
    report = examine(shared, env={"LD_LIBRARY_PATH": tmp_path})
    assert report.named() == {"libfabric-old": "error", "nccl-old": "warning"}
    assert "1.11" in report.text("libfabric-old") and "2.7.8" in report.text("nccl-old")


def test_an_mpi_without_ofi(shared: Lab, tmp_path: Path) -> None:
    write_script(stand_in_mpirun(tmp_path) / "ompi_info", "echo mca:mca:base:param:mca_base_env_list:value:")
    report = examine(shared, env={"SEARCH": tmp_path, "VERSION_TEXT": "mpirun (Open MPI) 4.1.6"})
    assert report.named() == {"mpi-without-ofi": "error"}
    assert "--with-ofi" in report.text("mpi-without-ofi")


def test_the_libfabric_that_counts_is_the_mpis_own(shared: Lab, tmp_path: Path) -> None:
    build_library(tmp_path / "lib/libfabric.so.1", OLD_LIBFABRIC)
    report = examine(shared, env={"SEARCH": stand_in_mpirun(tmp_path / "bin"),
                                  "VERSION_TEXT": "HYDRA build details:\n    Version:    3.4.3\n"})
    assert report.named() == {"libfabric-old": "error"}
    assert report.summary("mpi").startswith("MPICH 3.4.3, ")


def test_every_mistaken_setting_is_named_at_once(shared: Lab) -> None:
    report = examine(shared, env={
        "FI_SPINDRIFT_PATHS": "100", "FI_SPINDRIFT_KEY_FILE": "/etc/hosts", "FI_SPINDRIFT_STATS_DIR": "/etc/hosts/x",
        "FI_SPINDRIFT_IFAEC": "eth0", "FI_SPINDRFIT_PORTS": "1-9", "spindrift_shm": "0", "FI_EFA_IFACE": "all"})
    assert report.named() == {"bad-setting": "error", "misspelt-setting": "warning", "efa-setting": "warning"}
    assert re.findall(r"^FI_SPINDRIFT_(\w+)=", report.text("bad-setting"), re.M) == ["STATS_DIR", "PATHS", "KEY_FILE"]
    assert re.findall(r"mean FI_SPINDRIFT_(\w+)", report.text("misspelt-setting")) == ["IFACE", "PORTS", "SHM"]


def test_small_socket_buffers_and_low_limits(shared: Lab) -> None:
    report = examine(shared, plant="echo 212992 >/proc/sys/net/core/rmem_max; ulimit -n 256 -u 20 -v 600000")
    assert report.named() == dict.fromkeys(
        ["small-socket-buffer", "low-file-limit", "low-process-limit", "low-memory-limit"], "warning")
    assert report.text("small-socket-buffer").startswith("net.core.rmem_max is 208 KiB,")
    assert "sysctl -w net.core.rmem_max=8388608;" in report.text("small-socket-buffer", "cure")
    assert "ulimit -n 1024" in report.text("low-file-limit", "cure")


def test_buffers_are_measured_where_the_kernel_hides_their_limit(shared: Lab) -> None:
    granted = min(int(Path("/proc/sys/net/core/rmem_max").read_text()), 8 << 20)
    size = f"{granted >> 20} MiB" if granted >> 20 else f"{granted >> 10} KiB"
    assert f"get {size} to receive" in examine(shared, plant="rm /proc/sys/net/core/*").summary("buffers")


def test_a_tracking_table_that_is_full_already(shared: Lab) -> None:
    full = "mount --bind /proc/sys/net/netfilter/nf_conntrack_{max,count}"
    assert examine(shared, plant=full).named() == {"conntrack-table": "warning"}


def test_settings_that_slow_a_job(shared: Lab) -> None:
    report = examine(shared, env={"FI_SPINDRIFT_SOCKET_BUFFER_BYTES": "64K", "FI_SPINDRIFT_OFFLOAD": "off",
                                  "FI_SPINDRIFT_PORTS": "5000-5031", "FI_SPINDRIFT_IFACE": "lo"})
    assert report.named() == dict.fromkeys(
        ["small-socket-buffer", "offload-off", "few-ports", "loopback-only"], "warning")


def test_settings_that_stop_a_job(shared: Lab) -> None:
    report = examine(shared, env={"FI_SPINDRIFT_PORTS": "5000-5007", "FI_SPINDRIFT_IFACE": "eth9"})
    assert report.named() == {"few-ports": "error", "no-interface": "error"}


def test_xdp_without_privileges(shared: Lab) -> None:
    require((BUILD / "lib/spindrift/libspindrift-xdp.so").exists(), "needs the AF_XDP module")
    xdp = {"FI_SPINDRIFT_BACKEND": "xdp"}
    with new_lab("--hosts", "1", "--spines", "1", "--queues", "4") as enough:
        assert examine(enough, env=xdp).named() == {}
        # One rank takes every queue, each with at least 1 MiB of frames, and as much to send from.
        one_rank = examine(enough, "--ranks-per-host=1", plant=f"ulimit -l 64; WRAPPER='{UNPRIVILEGED}'",
                           env={**xdp, "FI_SPINDRIFT_SOCKET_BUFFER_BYTES": "1048576"})
        assert one_rank.text("low-lock-limit").endswith("take 5 MiB")
        report = examine(enough, plant=TUNNEL, env={**xdp, "FI_SPINDRIFT_IFACE": "tun0"})
        assert "tun0 is not an Ethernet interface" in report.text("xdp-unavailable")
    assert "ethtool -L eth0 combined 4" in examine(shared, env=xdp).text("few-queues", "cure")
    assert examine(shared, env={**xdp, "FI_SPINDRIFT_IFACE": "lo"}).named()["xdp-unavailable"] == "error"
    report = examine(shared, plant=f"ulimit -l 64; WRAPPER='{UNPRIVILEGED}'", env=xdp)
    assert report.named() == {"xdp-unavailable": "error", "low-lock-limit": "error", "few-queues": "warning"}
    assert "CAP_NET_RAW" in report.text("xdp-unavailable")
    # It seems to have every capability there, and only a trial shows that the kernel takes no program.
    report = examine(shared, plant="WRAPPER='unshare --map-root-user --net'", env=xdp)
    assert "outside any user namespace" in report.text("xdp-unavailable")


def test_a_tracking_table_that_a_job_would_fill_and_its_cure(own: Lab) -> None:
    large = "--hosts=100000"
    assert examine(own, large).named() == {}  # the module alone tracks nothing
    assert examine(own, "--hosts=2", plant=TRACKING).named() == {}
    ports = {"FI_SPINDRIFT_PORTS": "5000-5199"}
    report = examine(own, large, env=ports)
    assert report.named() == {"conntrack-table": "warning"}
    [cure] = re.findall("nft '.*'", report.text("conntrack-table", "cure"))
    assert examine(own, large, plant=cure, env=ports).named() == {}


def test_interfaces_in_a_bad_state(own: Lab) -> None:
    report = examine(own, plant="ip link set eth1 mtu 1400; ethtool -K eth0 tx off >/dev/null; "
                                "sysctl -qw net.ipv4.ip_local_port_range='40000 40199'")
    assert report.named() == {"mtu-mismatch": "warning", "offload-off": "warning", "few-ports": "warning"}
    assert report.text("offload-off", "cure") == "ethtool -K eth0 tx on"

    own.shell("h1", "ethtool -K eth0 tx on; sysctl net.ipv4.ip_local_port_range='32768 60999'")
    report = examine(own, plant="ip link set eth1 down; ip link set eth0 mtu 1000")
    assert report.named() == {"interface-down": "warning", "mtu-too-small": "error"}
    assert "eth1" in report.text("interface-down")


def test_doubtful_interfaces(own: Lab) -> None:
    own.shell("h1", "ip link add docker0 type veth peer guest; ip link set guest up; ip link set docker0 up; "
                    "ip address add 172.17.0.1/16 dev docker0; "
                    "ip link add vx0 type vxlan id 1 dstport 4789; ip link set vx0 up; "
                    "ip address add 192.168.9.1/24 dev vx0")
    assert examine(own).named() == {}
    report = examine(own, env={"FI_SPINDRIFT_IFACE": "docker0,vx0"})
    assert report.named() == {"doubtful-interface": "warning"}
    assert re.fullmatch("docker0 .* containers .*\nvx0 .* poorer .* eth0 .*", report.text("doubtful-interface"))
