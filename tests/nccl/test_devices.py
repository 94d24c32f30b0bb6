"""Which provider, NICs and rails the plugin offers to NCCL, on a lab host with four interfaces."""
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.command import BUILD, PROVIDER, Ended, Word, run
from support.lab import Lab, new_lab

PLUGIN = BUILD / "lib/libnccl-net-spindrift.so"


@pytest.fixture(scope="module")
def host() -> Iterator[Lab]:
    with new_lab("--hosts", "1", "--spines", "1", "--rails", "4") as lab:
        yield lab


def start_plugin(lab: Lab, *wrapper: Word, **variables: str) -> Ended:
    settings = {"FI_PROVIDER": "spindrift", "FI_PROVIDER_PATH": str(PROVIDER.parent)} | variables
    return run([*lab.on("h1"), *wrapper, BUILD / "tests/bin/nccl_driver"], settings)


def devices(ended: Ended) -> list[str]:
    return re.findall(r"^device (\S+)", ended.ok().out, re.MULTILINE)


def test_the_library_exports_its_tables_alone_and_has_a_link() -> None:
    symbols = run(["nm", "--dynamic", "--defined-only", "--just-symbols", PLUGIN]).ok().out.split()
    assert sorted(symbols) == sorted(f"ncclNetPlugin_v{version}" for version in range(6, 13))
    assert [link.resolve() for link in (BUILD / "lib/spindrift-nccl").glob("libnccl-net.so")] == [PLUGIN.resolve()]


def test_it_answers_to_the_names_of_aws_ofi_nccl(host: Lab) -> None:
    for wanted, name in [("Socket", "Spindrift"), ("AWS Libfabric", "AWS Libfabric"), ("libfabric", "Libfabric"),
                         ("OFI", "OFI")]:
        assert start_plugin(host, NCCL_NET=wanted).ok().out.startswith(f"name {name}\n")


def test_forced_rails_share_out_the_nics(host: Lab) -> None:
    assert devices(start_plugin(host)) == ["eth0", "eth1", "eth2", "eth3"]
    paired = start_plugin(host, OFI_NCCL_FORCE_NUM_RAILS="2")
    assert devices(paired) == ["eth0+eth1", "eth2+eth3"] and "eth0+eth1 20000" in paired.out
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
    assert devices(ended) == ["eth0+eth2", "eth1", "eth3"] and "protocol RDMA" in ended.out
    assert re.search(r"^device eth3 \d+ /sys/devices/pci0000:00/0000:00:02.0/0000:02:04.0$", ended.out, re.MULTILINE)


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
