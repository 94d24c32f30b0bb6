"""Sweeps, seeds, the answer that `spindrift sim` gives, and the assumptions that it states."""
import csv
import json
import re
from pathlib import Path
from typing import Any

import pytest

from support.command import Word, spindrift

SMALL = ["--hosts", "16", "--size", "1MB"]


def simulate(*flags: Word) -> Any:
    return json.loads(spindrift("sim", *flags, "--json").ok().out)


def test_the_two_kinds_of_srd_are_named_apart_everywhere(tmp_path: Path) -> None:
    table = spindrift("sim", *SMALL, "--report", tmp_path / "a.html", "--csv", tmp_path / "a.csv").ok().out
    assert re.search(r"EFA-like NIC +Spindrift +RoCEv2 +InfiniBand +TCP\n", table)
    for figure in re.findall(r"<figure>.*?</figure>", (tmp_path / "a.html").read_text()):
        assert "EFA-like NIC" in figure and "Spindrift" in figure
    assert {("srd", "EFA-like NIC"), ("spindrift", "Spindrift")} < {
        (row["transport"], row["label"]) for row in csv.DictReader((tmp_path / "a.csv").open())}


def test_srd_on_sockets_is_spindrift() -> None:
    [by_mode] = simulate(*SMALL, "--transport", "srd", "--srd-mode", "sockets")["results"]
    [by_name] = simulate(*SMALL, "--transport", "spindrift")["results"]
    assert (by_mode["transport"], by_mode["label"], by_mode["fct_us"]) == ("srd", "Spindrift", by_name["fct_us"])


def test_every_output_states_the_same_assumptions(tmp_path: Path) -> None:
    flags = [*SMALL, "--call-cost", "3us"]
    table = spindrift("sim", *flags, "--report", tmp_path / "a.html").ok().out
    page = (tmp_path / "a.html").read_text().replace("&#39;", "'")
    runs = {run["transport"]: run["assumptions"] for run in simulate(*flags)["results"]}
    for assumptions in runs.values():
        for assumed in assumptions.values():
            assert assumed["value"] in table and assumed["value"] in page
            assert assumed["source"] == "fixed" or assumed["source"] in page
    assert runs["tcp"]["host.call_cost"] == runs["spindrift"]["host.call_cost"] == {"value": "3 µs", "source": "given"}
    assert "host.call_cost" not in runs["roce"]
    assert "HPCC" in runs["roce"]["fabric.ecn_min"]["source"]
    assert re.search(r"host.call_cost +3 µs +given +Spindrift; TCP\n", table)


def test_the_report_opens_with_the_answer(tmp_path: Path) -> None:
    printed = simulate(*SMALL, "--tiers", "1", "--transport", "tcp,ib", "--report", tmp_path / "a.html")
    tcp, infiniband = (run["step_us"]["total"] for run in printed["results"])
    [answer] = printed["answer"]
    assert answer["verdict"] == (
        f"InfiniBand is fastest, at {infiniband:.4g} µs. TCP takes {tcp / infiniband:.2f} times as long.")
    assert "link's speed" in answer["ranking"][0]["reason"] and "in the kernel" in answer["ranking"][1]["reason"]
    assert answer["verdict"] in (tmp_path / "a.html").read_text().split("</h1>\n")[1].splitlines()[0]


@pytest.mark.parametrize("flags, verdict, reason", [
    ("--transport roce,ib --tiers 1", "InfiniBand and RoCEv2 are level", "link's speed"),
    ("--transport srd,roce --fault kind=dead,links=spine0", "RoCEv2 did not finish", "got no answer"),
    ("--transport roce --tiers 2 --hosts-per-leaf 4 --oversubscription 4", "RoCEv2: ", "The fabric is the limit"),
    ("--transport roce --fault kind=dead,links=host0,until=1ms", "RoCEv2: ", "retransmission timeouts"),
    ("--transport tcp --compute 1s", "TCP: 1 s", "Computing takes 100%"),
])
def test_the_answer_says_what_decided_it(flags: str, verdict: str, reason: str) -> None:
    [answer] = simulate(*SMALL, *flags.split())["answer"]
    assert verdict in answer["verdict"] and reason in answer["ranking"][-1]["reason"]


def test_any_settings_can_be_swept_together(tmp_path: Path) -> None:
    flags = ["--hosts", "2", "--transport", "ib"]
    swept = simulate(*flags, "--sweep", "link-speed=100G,400G", "--sweep", "workload.size=1M,4M")
    assert [list(run["swept"].values()) for run in swept["results"]] == [
        ["100G", "1M"], ["100G", "4M"], ["400G", "1M"], ["400G", "4M"]]
    assert len(swept["answer"]) == 4
    assert swept["results"][3]["fct_us"] == simulate(
        *flags, "--link-speed", "400G", "--size", "4MiB")["results"][0]["fct_us"]

    (tmp_path / "a.toml").write_text("[sweep]\nfabric.link_speed = ['100G', '400G']\nsize = ['1M', '4M']")
    assert simulate(tmp_path / "a.toml", *flags) == swept
    assert len(simulate(tmp_path / "a.toml", *flags, "--size", "1M")["results"]) == 2


def test_a_fault_can_be_swept() -> None:
    runs = simulate(*SMALL, "--transport", "srd", "--fault", "kind=dead", "--sweep", "fault.share=0,10%")["results"]
    assert [(run["faults"], run["fault_drops"] > 0) for run in runs] == [("", False), ("3 links silently dead", True)]


def test_seeds_show_their_spread(tmp_path: Path) -> None:
    flags = [*SMALL, "--transport", "roce", "--seed", "7", "--seeds", "3"]
    printed = simulate(*flags)
    assert [run["seed"] for run in printed["results"]] == [7, 8, 9]
    times = sorted(run["step_us"]["total"] for run in printed["results"])
    [ranked] = printed["answer"][0]["ranking"]
    assert [ranked["least"], ranked["median"], ranked["most"]] == times and times[0] < times[2]
    table = spindrift("sim", *flags).ok().out
    assert re.search(rf"least +{times[0]:.1f}\n +most +{times[2]:.1f}\n", table)
    assert simulate(*SMALL, "--transport", "roce", "--sweep", "seed=7-9") == printed


@pytest.mark.parametrize("flags, cause", [
    ("--sweep link-sped=1G", "unknown key 'link-sped'"),
    ("--sweep link-speed=1G,fast", "link-speed 'fast': expected a speed"),
    ("--sweep size=1,2 --size 3", "the sweep settles that"),
    ("--sweep transport=srd,tcp", "cannot be swept"),
    ("--sweep fault.share=1%", "no fault to vary"),
    ("--sweep payload=1200,1300 --sweep 1-600 --hosts 600 --transport ib", "the limit is 1000 runs"),
])
def test_a_bad_sweep_is_refused(flags: str, cause: str) -> None:
    ended = spindrift("sim", *flags.split())
    assert ended.status == 1 and cause in ended.err


def test_an_endless_flow_runs_until_the_time_limit(tmp_path: Path) -> None:
    (tmp_path / "a.cm").write_text("Nodes 16\n0->9 start 0 size 0\n1->9 start 0 size 0\n2->3 start 0 size 1000")
    limits: list[tuple[list[str], float]] = [([], 1e-3), (["--time-limit", "3ms"], 3e-3)]
    for limit, seconds in limits:
        ended = spindrift("sim", "--traffic", tmp_path / "a.cm", "--transport", "srd,roce", "--json", *limit,
                          "--csv", tmp_path / "a.csv").ok()
        assert ended.err == ""
        for run in json.loads(ended.out)["results"]:
            assert (run["outcome"], run["completed"]) == ("time limit", 1) and 90 < run["goodput_gbps"] < 100
        received = [int(row["received_bytes"]) for row in csv.DictReader((tmp_path / "a.csv").open())]
        assert received[0] + received[1] == pytest.approx(seconds * 97e9 / 8, rel=0.03)


def test_measured_hosts_are_charged_to_software_alone(tmp_path: Path) -> None:
    fit = {"results": [{"provider": "spindrift", "hockney": {"send": {"alpha_us": 50, "beta_ns_per_byte": 1}}}]}
    (tmp_path / "a.json").write_text(json.dumps(fit))
    plain = simulate(*SMALL)["results"]
    charged = simulate(*SMALL, "--host-costs", tmp_path / "a.json")["results"]
    assert [one["transport"] for one, other in zip(plain, charged) if one["fct_us"] != other["fct_us"]] == [
        "spindrift", "tcp"]
    assert "changes nothing" in spindrift("sim", *SMALL, "--transport", "roce", "--host-costs", tmp_path / "a.json").err
