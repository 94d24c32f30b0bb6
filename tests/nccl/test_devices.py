"""Which provider, NICs and rails the plugin offers to NCCL, on a lab host with four interfaces."""
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from nccl.ranks import DRIVER, PLUGIN
from support.command import BUILD, PROVIDER, SPINDRIFT, Ended, Word, run
from support.lab import Lab, new_lab


@pytest.fixture(scope="module")
def host() -> Iterator[Lab]:
    with new_lab("--hosts", "1", "--spines", "1", "--rails", "4") as lab:
        yield lab


def start_plugin(lab: Lab, *wrapper: Word, **variables: str) -> Ended:
    settings = {"FI_PROVIDER": "spindrift", "FI_PROVIDER_PATH": str(PROVIDER.parent)} | variables
    return run([*lab.on("h1"), *wrapper, DRIVER], settings)


def devices(ended: Ended) -> list[str]:
    return re.findall(r"^device (\S+)", ended.ok().out, re.MULTILINE)


def test_the_library_exports_its_tables_alone_and_has_links() -> None:
    symbols = run(["nm", "--dynamic", "--defined-only", "--just-symbols", PLUGIN]).ok().out.split()
    assert sorted(symbols) == sorted(f"ncclNetPlugin_v{version}" for version in range(6, 13))
    for name in ("libnccl-net.so", "libnccl-net-spindrift.so", "librccl-net.so", "librccl-net-spindrift.so"):
        assert (BUILD / "lib/spindrift-nccl" / name).resolve() == PLUGIN.resolve()


def test_it_answers_to_the_names_of_aws_ofi_nccl(host: Lab) -> None:
    for wanted, name in [("Socket", "Spindrift"), ("AWS Libfabric", "AWS Libfabric"), ("libfabric", "Libfabric"),
                         ("OFI", "OFI")]:
        assert start_plugin(host, NCCL_NET=wanted).ok().out.startswith(f"name {name}\n")


def test_a_script_that_asks_for_efa_loses_nothing(host: Lab) -> None:
    ended = start_plugin(host, SPINDRIFT, "run", "--", "sh", "-c", 'export FI_PROVIDER=efa; exec "$0"',
                         NCCL_SOCKET_IFNAME="^eth0")
    assert devices(ended) == ["eth1+eth2+eth3"] and "through eth1,eth2,eth3\n" in ended.out
    assert "provider spindrift," in ended.out and "gets Spindrift in its place" in ended.err


def test_forced_rails_share_out_the_nics(host: Lab) -> None:
    assert devices(start_plugin(host)) == ["eth0+eth1+eth2+eth3"]
    apart = start_plugin(host, OFI_NCCL_FORCE_NUM_RAILS="1")
    assert devices(apart) == re.findall(r"through (\S+)", apart.out) == ["eth0", "eth1", "eth2", "eth3"]
    paired = start_plugin(host, OFI_NCCL_FORCE_NUM_RAILS="2")
    assert devices(paired) == ["eth0+eth1", "eth2+eth3"] and "eth0+eth1 20000" in paired.out
    assert re.findall(r"through (\S+)", paired.out) == ["eth0,eth1", "eth2,eth3"]
    assert "OFI_NCCL_FORCE_NUM_RAILS=3 is neither" in start_plugin(host, OFI_NCCL_FORCE_NUM_RAILS="3").err


def test_nics_join_the_gpus_that_are_nearest_in_the_pci_tree(host: Lab, tmp_path: Path) -> None:
    """In a made-up /sys: two NICs share a switch with one GPU, and two share another with two GPUs."""
    for folder in ("bus/pci/devices", "class/net"):
        (tmp_path / folder).mkdir(parents=True)
    for number, (name, switch) in enumerate([("eth0", 1), ("eth2", 1), ("gpu", 1),
                                             ("eth1", 2), ("eth3", 2), ("gpu", 2), ("gpu", 2)]):
        place = f"devices/pci0000:00/0000:00:0{switch}.0/0000:0{switch}:0{number}.0"
        (tmp_path / place).mkdir(parents=True)
        (tmp_path / place / "subsystem").symlink_to("/sys/bus/pci")
        (tmp_path / place / "vendor").write_text("0x10de\n")
        (tmp_path / place / "class").write_text("0x030200\n" if name == "gpu" else "0x020000\n")
        (tmp_path / "bus/pci/devices" / Path(place).name).symlink_to(f"/sys/{place}")
        if name != "gpu":
            (tmp_path / "class/net" / name).mkdir()
            (tmp_path / "class/net" / name / "device").symlink_to(f"/sys/{place}")
    ended = start_plugin(host, "sh", "-c", f'mount --bind {tmp_path} /sys && exec "$0"')
    assert devices(ended) == ["eth0+eth2", "eth1", "eth3"] and ended.out.count("through eth0,eth1,eth2,eth3\n") == 3
    assert re.search(r"^device eth3 \d+ /sys/devices/pci0000:00/0000:00:02.0/0000:02:04.0$", ended.out, re.MULTILINE)


def test_nccls_own_variable_chooses_interfaces(host: Lab) -> None:
    for wanted, device in [("eth", "eth0+eth1+eth2+eth3"), ("ib,eth2", "eth2"), ("=eth1,eth3:99", "eth1+eth3"),
                           ("^docker,eth1", "eth0+eth2+eth3"), ("^=eth", "eth0+eth1+eth2+eth3"), ("lo", "lo")]:
        assert devices(start_plugin(host, NCCL_SOCKET_IFNAME=wanted)) == [device]
    for wanted in ("=eth", "^eth", "ib0"):
        assert f"NCCL_SOCKET_IFNAME={wanted} leaves no interface" in start_plugin(host, NCCL_SOCKET_IFNAME=wanted).err


def test_affinity_other_ranks_and_a_cpu_quota_limit_the_cores_for_lanes(host: Lab) -> None:
    pinned = start_plugin(host, "taskset", "-c", str(min(os.sched_getaffinity(0)))).ok().out
    assert "usable cores: 1\n" in pinned and "lanes 1," in pinned
    assert "usable cores: 1\n" in start_plugin(host, LOCAL_WORLD_SIZE=str(os.cpu_count())).ok().out
    quota = ("mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu && echo {0} 100000 >cpu.max && "
             'echo {0} >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us && exec "$0"')
    for limit, cores in [("150000", 1), ("max", len(os.sched_getaffinity(0)))]:
        assert f"usable cores: {cores}\n" in start_plugin(host, "sh", "-c", quota.format(limit)).ok().out


def test_interfaces_of_tcp_can_be_excluded(host: Lab) -> None:
    assert devices(start_plugin(host, FI_PROVIDER="tcp")) == ["eth0", "eth1", "eth2", "eth3"]
    assert devices(start_plugin(host, FI_PROVIDER="tcp", OFI_NCCL_EXCLUDE_TCP_IF="lo,eth0,eth2")) == ["eth1", "eth3"]


def test_tcp_uses_ipv6_only_when_allowed() -> None:
    with new_lab("--hosts", "1", "--spines", "1", "--family", "ipv6") as lab:
        assert "OFI_NCCL_USE_IPV6_TCP" in start_plugin(lab, FI_PROVIDER="tcp").err
        assert devices(start_plugin(lab, FI_PROVIDER="tcp", OFI_NCCL_USE_IPV6_TCP="1")) == ["eth0"]


def test_emulated_writes_are_refused_unless_allowed(host: Lab) -> None:
    emulated = {"FI_PROVIDER": "udp", "OFI_NCCL_PROTOCOL": "RDMA"}
    assert "OFI_NCCL_DISABLE_NATIVE_RDMA_CHECK" in start_plugin(host, **emulated).err
    assert devices(start_plugin(host, **emulated, OFI_NCCL_DISABLE_NATIVE_RDMA_CHECK="1"))


def test_another_provider_is_never_taken_in_silence(host: Lab) -> None:
    assert "FI_PROVIDER=efa" in start_plugin(host, FI_PROVIDER="efa").err
    assert "provider spindrift" in start_plugin(host, "env", "-u", "FI_PROVIDER").ok().out
    assert "does not offer spindrift" in start_plugin(host, "env", "-u", "FI_PROVIDER", "-u", "FI_PROVIDER_PATH").out
