"""Ring all-reduce and all-to-all through the plugin, on four hosts that lose 1% of their packets.

Ordinals, connection ids and keys start within 16 of their wrap, so each run passes them all.
"""
import json
import re
from pathlib import Path

import pytest

from nccl.ranks import DRIVER, figures
from support.command import BUILD, PROVIDER, finish, run, start
from support.lab import new_lab

VERSIONS = [str(version) for version in range(6, 13)]
HOSTS = 4


@pytest.mark.parametrize("provider", ["spindrift", "tcp"])
def test_every_version_protocol_and_number_of_rails(provider: str, tmp_path: Path) -> None:
    with new_lab("--hosts", str(HOSTS), "--rails", "2", "--leaves", str(HOSTS)) as lab:
        lab.do("loss", "1%")
        jobs = {}
        # All at once, since they mostly wait for retransmissions.
        for protocol in ("SENDRECV", "RDMA"):
            for rails in (1, 2):
                folder = tmp_path / f"{protocol}-{rails}"
                folder.mkdir()
                settings = {"FI_PROVIDER": provider, "FI_PROVIDER_PATH": str(PROVIDER.parent),
                            "FI_SPINDRIFT_STATS_DIR": str(folder), "OFI_NCCL_PROTOCOL": protocol,
                            "OFI_NCCL_FORCE_NUM_RAILS": str(rails), "OFI_NCCL_LANES": "1"}
                # Our provider would bond two NICs, so its two rails of the plugin's share one.
                settings["FI_SPINDRIFT_IFACE"] = f"eth{rails - 1}"
                if rails == 1:
                    settings["OFI_NCCL_EXCLUDE_TCP_IF"] = "lo,eth1"
                jobs[protocol, rails, folder] = [
                    start([*lab.on(f"h{rank + 1}"), DRIVER, folder, str(rank), str(HOSTS), *VERSIONS], settings)
                    for rank in range(HOSTS)]

        for (protocol, rails, folder), ranks in jobs.items():
            sends_by_rail = [0] * rails
            for rank in ranks:
                log = finish(rank).ok().out
                assert re.findall(r"version (\d+) passed", log) == VERSIONS and "WARN" not in log
                assert re.search(f"provider {provider}.*, protocol {protocol}", log)
                used = ["tagged_sends"] if protocol == "SENDRECV" else ["eager_sends", "writes", "control_sends"]
                for name in used:
                    counts = figures(log, name)
                    assert len(counts) == rails * len(VERSIONS)
                    # A SENDRECV connection keeps to one rail, which the order of its peer's set-up decides.
                    enough = any if protocol == "SENDRECV" else all
                    assert all(enough(counts[first:first + rails]) for first in range(0, len(counts), rails))
                    sends_by_rail = [total + sum(counts[rail::rails]) for rail, total in enumerate(sends_by_rail)]
            assert min(sends_by_rail) > 0
            endpoints = [json.loads(file.read_text()) for file in folder.glob("*.json")]
            assert len(endpoints) == (HOSTS * rails * len(VERSIONS) if provider == "spindrift" else 0)
            senders = [endpoint for endpoint in endpoints if endpoint["messages"]["messages_sent"] > 0]
            assert len(senders) >= len(endpoints) // (rails if protocol == "SENDRECV" else 1)
        assert sum(lab.spines("dropped_packets")) > 100 and min(lab.rails("bytes")) > 10_000_000


def test_lanes(tmp_path: Path) -> None:
    settings = {"FI_PROVIDER_PATH": str(PROVIDER.parent), "OFI_NCCL_LANES": "3"}
    with new_lab("--hosts", str(HOSTS), "--rails", "2", "--leaves", str(HOSTS), "--stock") as lab:
        lab.do("loss", "1%")
        for rank in [start([*lab.on(f"h{rank + 1}"), DRIVER, tmp_path, str(rank), str(HOSTS), "6", "12"], settings)
                     for rank in range(HOSTS)]:
            log = finish(rank).ok().out
            writes = figures("".join(re.findall(r": lane .*", log)), "writes")
            assert log.count(" passed") == 2 and "WARN" not in log and len(writes) == 2 * 3 and min(writes) > 0
        assert sum(lab.spines("dropped_packets")) > 10


def test_transfers_and_failures_over_tcp() -> None:
    """Cases that otherwise run over Spindrift, on loopback."""
    cases = "Failure.*:Process.Fork*:Keys.*:Transfer.Holds*:Transfer.APolling*:Transfer.AMessage*"
    run([BUILD / "tests/bin/nccl_test", f"--gtest_filter={cases}"], {"FI_PROVIDER": "tcp"}).ok()
