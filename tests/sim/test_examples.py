"""Each scenario under examples/sim shows what its comment says."""
import json
from typing import Any

import pytest

from support.command import ROOT, spindrift

EXAMPLES = ROOT / "examples/sim"


def results(example: str, *flags: str) -> dict[str, Any]:
    printed = spindrift("sim", EXAMPLES / f"{example}.toml", "--json", *flags).ok().out
    return {result["name"]: result for result in json.loads(printed)["results"]}


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.toml")))
def test_every_example_is_valid(example: str) -> None:
    assert spindrift("sim", EXAMPLES / example, "--list-points").ok().out.startswith("0\t")


def test_round_trips_add_up_from_their_parts() -> None:
    runs = results("round-trip")
    assert runs["RoCEv2"]["fct_us"]["max"] == pytest.approx(4.6, abs=0.05)
    assert runs["InfiniBand"]["fct_us"]["max"] == pytest.approx(2.5, abs=0.05)


def test_spraying_carries_a_permutation_where_hashed_flows_collide() -> None:
    runs = results("permutation", "--transport", "srd,roce")
    assert runs["SRD"]["fct_us"]["max"] < 1.05 * 211
    assert runs["RoCEv2"]["fct_us"]["mean"] == pytest.approx(477, rel=0.15)


@pytest.mark.parametrize("placement", ["packed", "scattered"])
def test_an_incast_ends_near_the_ideal_with_ecn_and_without(placement: str) -> None:
    runs = results("incast", "--transport", "srd", "--placement", placement)
    assert runs["SRD"]["ecn_marks"] > 0 == runs["SRD, no ECN"]["ecn_marks"]
    for run in runs.values():
        assert run["fct_us"]["max"] < 1.05 * 7680
        assert run["resent_fraction"] < 0.1


def test_dead_links_slow_srd_a_little_and_cut_off_single_paths() -> None:
    runs = results("dead-links", "--transport", "srd,roce")
    dead = runs["srd, 1% dead"]
    assert dead["completed"] == 128 and dead["fault_drops"] > 0
    assert dead["fct_us"]["max"] < 1.5 * runs["SRD, healthy"]["fct_us"]["max"]
    assert runs["roce, 1% dead"]["outcome"] == "gave up"


def test_go_back_0_livelocks() -> None:
    runs = results("go-back-0")
    assert [run["outcome"] for run in runs.values()] == ["livelock", "completed", "completed"]
    assert runs["go-back-0"]["fct_us"]["max"] is None


def test_one_stalled_nic_stops_a_lossless_fabric() -> None:
    roce, srd = results("pfc-storm").values()
    assert roce["outcome"] == "deadlock" and "stalled NIC of host 0" in roce["cause"]
    assert roce["completed"] < 0.7 * roce["flows"]
    assert srd["completed"] > 0.95 * srd["flows"]


def test_dcqcn_protects_the_victim() -> None:
    runs = results("victim-flow")
    assert runs["DCQCN"]["named_fct_us"]["victim"] < 1.1 * 2050 < runs["PFC alone"]["named_fct_us"]["victim"] / 2


def test_hpcc_has_the_shorter_tail_for_short_flows() -> None:
    dcqcn, hpcc = results("short-flows", "--transport", "roce", "--duration", "1ms").values()
    assert hpcc["short_flow_slowdown"]["p99"] < 0.7 * dcqcn["short_flow_slowdown"]["p99"]


@pytest.mark.parametrize("example, flags, case, measured", [
    ("lab-far", [], ", no loss", 0.97),
    ("lab-far", [], ", 0.1% loss", 1.56),
    ("lab-uneven", ["--seeds", "1"], "", 3.09),
    ("lab-incast", ["--steps", "50"], "", 15.9),
])
def test_the_lab_s_ratio_to_tcp_is_predicted(example: str, flags: list[str], case: str, measured: float) -> None:
    runs = results(example, *flags)
    ratio = runs["tcp" + case]["step_us"]["total"] / runs["spindrift" + case]["step_us"]["total"]
    assert ratio == pytest.approx(measured, rel=0.25)


def test_on_rails_the_nics_are_level_and_only_srd_survives_a_silent_link() -> None:
    printed = spindrift("sim", EXAMPLES / "gpu-cluster.toml", "--json", "--hosts", "4", "--gpus-per-host", "2",
                        "--hosts-per-leaf", "2", "--oversubscription", "1", "--placement", "packed", "--sample", "8MB",
                        "--transport", "srd,spindrift,ib").ok().out
    healthy, down, dead = json.loads(printed)["answer"]
    assert sorted(healthy["fastest"]) == sorted(down["fastest"]) == ["EFA-like NIC", "InfiniBand"]
    assert healthy["ranking"][2]["to_fastest"] > 10
    assert [ranked["finished"] for ranked in dead["ranking"]] == [1, 1, 0]
