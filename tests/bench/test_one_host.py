"""`spindrift bench` between two processes: its figures, its fit, and what the simulator makes of that."""
import csv
import json
import re
from pathlib import Path
from typing import Any

import pytest

from support.command import SPINDRIFT, Ended, Word, run, spindrift
from support.lab import can_make_namespaces
from support.mpi import Counters

SIZES = [8, 4096, 262144]
OPERATIONS = ["send", "write", "read"]


def bench(*arguments: Word, env: dict[str, Word] | None = None) -> Ended:
    """On loopback: one of its own, where the test may make that."""
    apart = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"] if can_make_namespaces() else []
    return run([*apart, SPINDRIFT, "bench", "--time", "2ms", *arguments], env)


@pytest.fixture(scope="module")
def measured(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("bench")
    ended = bench("--provider", "spindrift,tcp", "--sizes", "8,4K,256K", "--no-shm", "--json", "--csv",
                  folder / "a.csv", "--report", folder / "a.html", env={"FI_SPINDRIFT_STATS_DIR": folder}).ok()
    (folder / "a.json").write_text(ended.out)
    return folder


def results_in(folder: Path) -> Any:
    return json.loads((folder / "a.json").read_text())["results"]


def test_each_provider_has_every_operation_at_every_size(measured: Path) -> None:
    results = results_in(measured)
    assert [(result["local"]["provider"].split(";")[0], result["error"]) for result in results] == [
        ("spindrift", None), ("tcp", None)]
    for result in results:
        assert [(point["operation"], point["bytes"]) for point in result["points"]] == [
            (operation, size) for operation in OPERATIONS for size in SIZES]
        for point in result["points"]:
            latency = point["latency_us"]
            assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["max"]
            assert latency["min"] <= latency["mean"] <= latency["max"]
            assert (latency["p999"] is None) == (point["samples"] < 1000)
            assert point["gbps"] == pytest.approx(8e-9 * point["bytes"] * point["ops_per_second"])


def test_the_counters_show_that_the_samples_crossed_udp(measured: Path) -> None:
    counters, points = Counters(measured), results_in(measured)[0]["points"]
    assert len(counters.ranks()) == 2 and counters.total("bytes_sent", "shm") == 0
    assert counters.total("bytes_sent") > sum(point["samples"] * point["bytes"] for point in points)
    for operation in ("write", "read"):
        samples = sum(point["samples"] for point in points if point["operation"] == operation)
        assert counters.total(f"{operation}s", "messages") > samples


def test_no_other_line_has_smaller_relative_errors_than_the_fit(measured: Path) -> None:
    for result in results_in(measured):
        for operation in OPERATIONS:
            times = {point["bytes"]: point["latency_us"]["p50"] for point in result["points"]
                     if point["operation"] == operation}

            def misfit(alpha: float, beta: float) -> float:
                return float(sum(((alpha + beta * size / 1e3) / time - 1) ** 2 for size, time in times.items()))

            fit = result["hockney"][operation]
            alpha, beta = fit["alpha_us"], fit["beta_ns_per_byte"]
            for a, b in [(1.01, 1), (0.99, 1), (1, 1.01), (1, 0.99)]:
                assert misfit(alpha, beta) <= misfit(alpha * a, beta * b)
            level = sum(1 / time for time in times.values()) / sum(1 / time ** 2 for time in times.values())
            assert fit["r_squared"] == pytest.approx(1 - misfit(alpha, beta) / misfit(level, 0), abs=1e-6)


def test_the_csv_and_the_page_hold_the_same_run(measured: Path) -> None:
    rows = list(csv.DictReader((measured / "a.csv").open()))
    points = [point for result in results_in(measured) for point in result["points"]]
    assert [float(row["p50_us"]) for row in rows] == pytest.approx([p["latency_us"]["p50"] for p in points], rel=1e-5)
    assert [float(row["gbps"]) for row in rows] == pytest.approx([p["gbps"] for p in points], rel=1e-5)
    page = (measured / "a.html").read_text()
    tails = {point["operation"] for point in points if point["latency_us"]["p99"] is not None}
    assert page.count("<svg") == 9 + len(tails) and not re.search(r"src=|href=|<script|\bnan\b|\binf\b", page)


def test_no_chart_is_empty_and_only_a_good_fit_is_suggested(tmp_path: Path) -> None:
    """These sizes take so long that there are too few samples for a 99th percentile."""
    out = bench("--op", "send", "--sizes", "2M,3M,4M", "--report", tmp_path / "a.html").ok().out
    page = (tmp_path / "a.html").read_text()
    assert page.count("<svg") == 3 and "99th percentile" not in page
    [(alpha, beta)] = re.findall(r"^send +spindrift +(\S+) +(\S+)", out, re.M)
    assert ("is poor" in out) == (alpha == beta == "-") == ("--alpha" not in out) == ("--alpha" not in page)


@pytest.mark.parametrize("r_squared, worst_error, is_poor", [(0.99, 0.1, False), (0.5, 0.1, True), (0.99, 0.6, True)])
def test_the_simulator_warns_of_a_poor_fit(r_squared: float, worst_error: float, is_poor: bool, tmp_path: Path) -> None:
    fit = {"alpha_us": 5, "beta_ns_per_byte": 0.1, "r_squared": r_squared, "worst_error": worst_error}
    (tmp_path / "a.json").write_text(json.dumps({"results": [{"provider": "a", "hockney": {"send": fit}}]}))
    ended = spindrift("sim", "--hosts", "4", "--tiers", "2", "--size", "1KB", "--host-costs", tmp_path / "a.json").ok()
    assert ("the fit is poor" in ended.err) == is_poor


def simulated_us(*flags: Word) -> float:
    ended = spindrift("sim", "--hosts", "4", "--tiers", "2", "--size", "100KB", "--transport", "tcp", "--json", *flags)
    return float(json.loads(ended.ok().out)["results"][0]["fct_us"]["mean"])


def test_the_simulator_takes_the_fit(measured: Path) -> None:
    costs: list[Word] = ["--host-costs", measured / "a.json"]
    bare = ["--kernel", "off"]
    choices: list[list[str]] = [[], ["--host-provider", "tcp"]]
    for result, choice in zip(results_in(measured), choices):
        fit = result["hockney"]["send"]
        alpha, beta = ["--alpha", f"{fit['alpha_us']}us"], ["--beta", f"{fit['beta_ns_per_byte']}ns/B"]
        assert simulated_us(*costs, *choice) == simulated_us(*bare, *alpha, *beta) > simulated_us(*bare)
        assert simulated_us(*costs, *choice, "--alpha", "0us") == simulated_us(*bare, *beta)


@pytest.mark.parametrize("text, message", [
    ("size,p50", "not what `spindrift bench --json` prints"),
    ('{"results": [{"provider": "a\\u001b"}, {"provider": "b"}]}', "can choose among: a?, b"),
    ('{"results": [{"provider": "a", "hockney": {}}]}', "no fit for messages"),
    ('{"results": [{"provider": "a", "hockney": {"send": {"alpha_us": -1}}}]}', "alpha_us is -1"),
])
def test_the_simulator_refuses_other_files(text: str, message: str, tmp_path: Path) -> None:
    (tmp_path / "a.json").write_text(text)
    ended = spindrift("sim", "--host-costs", tmp_path / "a.json")
    assert ended.status == 1 and message in ended.err and "a.json" in ended.err


def test_a_provider_that_fails_leaves_the_others_results() -> None:
    ended = bench("--provider", "absent,spindrift", "--op", "send", "--sizes", "1K:4K")
    assert ended.status == 1 and "absent: libfabric has no such provider" in ended.err
    assert re.findall(r"^(\d) KiB +spindrift", ended.out, re.M) == ["1", "2", "4"]
    assert "through shared memory" in ended.out and "\x1b" not in ended.out + ended.err


@pytest.mark.parametrize("arguments, status, message", [
    ("--sizes 0", 1, "--sizes"), ("--sizes 1G", 1, "--sizes"), ("--sizes 4K:8", 1, "smaller size"),
    ("--op atomic", 1, "--op"), ("--window 0", 1, "--window"), ("--provider ^tcp", 1, "--provider"),
    ("--csv /no/such/folder", 1, "cannot write"), ("--listen", 2, "excludes"), ("--wait 1", 2, "requires --listen"),
])
def test_bad_options(arguments: str, status: int, message: str) -> None:
    ended = bench(*arguments.split())
    assert ended.status == status and message in ended.err and ended.err.count("\n") == 1 and not ended.out
