"""`spindrift bench` on the lab, against its own far end or a listener."""
import csv
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.command import SPINDRIFT, Ended, Variables, Word, finish, run, start, write_script
from support.lab import Lab, new_lab

BRIEFLY = ["--time", "2ms", "--sizes", "8,64K"]
TOKEN = {"SPINDRIFT_TOKEN": "open4tests"}


@pytest.fixture(scope="module")
def pair() -> Iterator[Lab]:
    with new_lab("--hosts", "2") as lab:
        yield lab


def listen(lab: Lab, *before: Word) -> "subprocess.Popen[str]":
    listener = start([*lab.on("h2"), *before, SPINDRIFT, "bench", "--listen", "--wait", "30s"], TOKEN)
    assert listener.stderr and "listening on TCP port 7472" in listener.stderr.readline()
    return listener


def measure(lab: Lab, *arguments: Word, env: Variables = TOKEN) -> Ended:
    return run([*lab.on("h1"), SPINDRIFT, "bench", *arguments, *BRIEFLY], env)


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


def test_one_command_ends_with_a_verdict_that_opens_the_report(pair: Lab, tmp_path: Path) -> None:
    out = measure(pair, "h2", "--op", "send", "--report", tmp_path / "a.html", env={}).ok().out
    headline, *evidence = out.split("\n\n")[-1].splitlines()
    assert re.fullmatch(r"Spindrift is (faster than|slower than|level with) TCP.*", headline)
    assert re.findall(r"</h1>\s*<h2>(.*?)</h2>", (tmp_path / "a.html").read_text()) == [headline]

    ratios = [float(ratio) for ratio in re.findall(r"([\d.]+) times as fast \(", "".join(evidence))]
    assert len(ratios) >= 3
    assert "faster" in headline if max(ratios) > 1.11 else max(ratios) > 1.09 or "faster" not in headline
    assert "slower" in headline if min(ratios) < 0.9 else min(ratios) < 0.92 or "slower" not in headline

    ours, tcp = ([cell.replace(",", "") for cell in row.split()]
                 for row in re.findall(r"^8 B +spindrift(.*)\n +tcp(.*)", out, re.M)[0])
    expected = [float(tcp[0]) / float(ours[0]), float(ours[4]) / float(tcp[4])]
    assert [float(ours[5]), float(ours[6])] == ratios[:2] == pytest.approx(expected, rel=0.01, abs=0.01)
    assert "× is how many times as fast as tcp" in out


def test_the_far_end_serves_only_its_starter(pair: Lab, tmp_path: Path) -> None:
    """Its host has a name that only ssh knows. A stranger calls before the starter has heard from it."""
    ssh = write_script(tmp_path / "rsh", f"""ssh h2 "$2" | {{ read -r answer
        SPINDRIFT_TOKEN=stranger {SPINDRIFT} bench h2 2>{tmp_path}/stranger </dev/null
        cat /proc/[0-9]*/cmdline >{tmp_path}/command-lines
        echo "$answer" | tee {tmp_path}/answer; cat; }}""")
    ended = measure(pair, "root@.alias", "--ssh", ssh, "--op", "send", "--json", env={}).ok()
    assert [result["remote"]["host"] for result in json.loads(ended.out)["results"]] == ["h2", "h2"]
    assert "the token is not the one" in (tmp_path / "stranger").read_text()
    [token] = re.findall(rb'"token":"(\w+)"', (tmp_path / "answer").read_bytes())
    command_lines = (tmp_path / "command-lines").read_bytes()
    assert b"--agent" in command_lines and token not in command_lines


def test_a_listener_serves_only_who_has_the_token_that_it_prints(pair: Lab) -> None:
    listener = start([*pair.on("h2"), SPINDRIFT, "bench", "--listen", "--wait", "30s"])
    assert listener.stderr
    [token] = re.findall(r"SPINDRIFT_TOKEN=(\w{16}) spindrift bench h2$", listener.stderr.readline())
    ended = measure(pair, "h2")
    assert ended.status == 1 and "the token is not the one" in ended.err
    measure(pair, "h2", "--op", "send", env={"SPINDRIFT_TOKEN": token}).ok()
    assert "turned away 10.200.1.2" in finish(listener).ok().err


def test_the_other_hosts_name_stays_plain_text(pair: Lab, tmp_path: Path) -> None:
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
    listener = listen(pair, "unshare", "--uts", sys.executable, "-c", rename, '=<script>",\x1b[2J\n')
    ended = measure(pair, "h2", "--op", "send", "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html").ok()
    finish(listener).ok()
    assert '=<script>",?[2J?' in ended.out
    assert [row["remote_host"] for row in csv.DictReader((tmp_path / "a.csv").open())] == 4 * ["'=<script>\",?[2J?"]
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
        run([*pair.on("h1"), SPINDRIFT, "bench", "h2", "--provider=spindrift", *options], TOKEN).ok()
        assert time.monotonic() - started > 0.8
        finish(listener).ok()
    finally:
        run([*qdisc, *"delete dev eth0 root".split()]).ok()


def test_either_end_alone_says_what_is_missing(pair: Lab) -> None:
    ended = run([*pair.on("h2"), SPINDRIFT, "bench", "--listen", "--wait", "100ms"])
    assert ended.status == 1 and "no other host came" in ended.err
    ended = measure(pair, "h2", "--timeout", "100ms")
    assert ended.status == 1 and "start `spindrift bench --listen` there" in ended.err
    ended = measure(pair, "h7", env={})
    assert ended.status == 1 and "cannot start the far end on h7: ssh ended" in ended.err
