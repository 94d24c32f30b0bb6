"""`spindrift bench` against a listener, on the lab."""
import csv
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.command import SPINDRIFT, Ended, Word, finish, run, start
from support.lab import Lab, new_lab

BRIEFLY = ["--time", "2ms", "--sizes", "8,64K"]


@pytest.fixture(scope="module")
def pair() -> Iterator[Lab]:
    with new_lab("--hosts", "2") as lab:
        yield lab


def listen(lab: Lab, *before: Word) -> "subprocess.Popen[str]":
    listener = start([*lab.on("h2"), *before, SPINDRIFT, "bench", "--listen", "--wait", "30s"])
    assert listener.stderr and "listening on TCP port 7472" in listener.stderr.readline()
    return listener


def measure(lab: Lab, *arguments: Word) -> Ended:
    return run([*lab.on("h1"), SPINDRIFT, "bench", *arguments, *BRIEFLY])


@pytest.mark.parametrize("address", ["10.200.2.2", "fd5d:200:2::2"])
def test_two_providers_cross_the_spines(pair: Lab, address: str) -> None:
    listener, before = listen(pair), sum(pair.spines("bytes"))
    results = json.loads(measure(pair, address, "--provider", "spindrift,tcp", "--json").ok().out)["results"]
    assert "has the results" in finish(listener).ok().err
    for result in results:
        assert (result["local"]["host"], result["remote"]["host"], result["shared_memory"]) == ("h1", "h2", False)
        assert len(result["points"]) == 6
    timed_bytes = sum(point["samples"] * point["bytes"] for result in results for point in result["points"])
    assert sum(pair.spines("bytes")) - before > timed_bytes


def test_the_other_hosts_name_stays_plain_text(pair: Lab, tmp_path: Path) -> None:
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
    listener = listen(pair, "unshare", "--uts", sys.executable, "-c", rename, '=<script>",\x1b[2J\n')
    ended = measure(pair, "h2", "--op", "send", "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html").ok()
    finish(listener).ok()
    assert '=<script>",?[2J?' in ended.out
    assert [row["remote_host"] for row in csv.DictReader((tmp_path / "a.csv").open())] == 2 * ["'=<script>\",?[2J?"]
    page = (tmp_path / "a.html").read_text()
    assert "<script" not in page and "=&#60;script&#62;" in page


def test_a_listener_outlasts_a_client_of_another_kind(pair: Lab) -> None:
    listener = listen(pair)
    run([*pair.on("h1"), "bash", "-c", "echo GET / >/dev/tcp/h2/7472"]).ok()
    measure(pair, "h2", "--op", "send").ok()
    assert "turned away 10.200.1.2" in finish(listener).ok().err


def test_a_firewall_fails_both_ends_in_time(pair: Lab) -> None:
    nft = [*pair.on("h2"), "nft"]
    run([*nft, "table inet wall { chain in { type filter hook input priority 0; meta l4proto udp drop; }; }"]).ok()
    try:
        listener = listen(pair)
        ended = measure(pair, "h2", "--timeout", "2s")
        assert ended.status == 1 and "firewall" in ended.err
        assert finish(listener).status == 1
    finally:
        run([*nft, "delete table inet wall"]).ok()


def test_a_slow_link_may_take_longer_than_the_timeout(pair: Lab) -> None:
    qdisc = [*pair.on("h1"), "tc", "qdisc"]
    run([*qdisc, *"add dev eth0 root tbf rate 40mbit burst 16k limit 4m".split()]).ok()
    try:
        listener = listen(pair)
        options = "--op write --sizes 256K --window 1 --time 2ms --timeout 800ms".split()  # 20 rounds of over 50 ms
        started = time.monotonic()
        run([*pair.on("h1"), SPINDRIFT, "bench", "h2", *options]).ok()
        assert time.monotonic() - started > 0.8
        finish(listener).ok()
    finally:
        run([*qdisc, *"delete dev eth0 root".split()]).ok()


def test_either_end_alone_says_what_is_missing(pair: Lab) -> None:
    ended = run([*pair.on("h2"), SPINDRIFT, "bench", "--listen", "--wait", "100ms"])
    assert ended.status == 1 and "no other host came" in ended.err
    ended = measure(pair, "h2", "--timeout", "100ms")
    assert ended.status == 1 and "start `spindrift bench --listen` there" in ended.err
