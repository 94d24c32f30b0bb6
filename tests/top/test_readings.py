"""`spindrift top` beside a running job, in each of its forms."""
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from faults.job import Job, wait_until
from support.command import SPINDRIFT, Word, run, spindrift
from support.lab import Lab

# Runs a program through a link of the given name, which becomes the name of its process.
RENAME = "import os, sys; os.symlink(sys.argv[2], sys.argv[1]); os.execv(sys.argv[1], sys.argv[2:])"
ODD_NAME = 'a"\\\n\x1b[2J'
SAMPLE = re.compile(r'(\w+)\{((?:\w+="(?:[^"\\]|\\["\\])*",?)+)\} (\S+)')


@pytest.fixture(scope="module")
def job(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Job]:
    """Two ranks on loopback, whose data must be right after all the watching."""
    folder = tmp_path_factory.mktemp("top")
    places: list[list[Word]] = [["env", "PMI_RANK=0"], [sys.executable, "-c", RENAME, folder / ODD_NAME]]
    with Job(folder, places, {"FI_SPINDRIFT_IFACE": "lo", "FI_SPINDRIFT_SHM": "off"}, size=65536) as running:
        running.await_start()
        yield running
        running.end().ok()


def pids_of(job: Job) -> str:
    return ",".join(str(rank.pid) for rank in job.ranks)


def top(job: Job, *arguments: Word, interval: str = "0.2") -> str:
    return spindrift("top", "--pid", pids_of(job), "--interval", interval, *arguments).ok().out


def by_rank(job: Job, line: str) -> list[Any]:
    endpoints = {endpoint["pid"]: endpoint for endpoint in json.loads(line)["endpoints"]}
    return [endpoints[rank.pid] for rank in job.ranks]


def test_rates_are_the_rise_of_the_counters(job: Job) -> None:
    before, after = (by_rank(job, line) for line in top(job, "--json", "--count", "2", interval="1").splitlines())
    assert [endpoint["rank"] for endpoint in after] == [0, None]
    for old, new, other in zip(before, after, reversed(after)):
        bits = 8 * (new["transport"]["bytes_sent"] - old["transport"]["bytes_sent"])
        assert bits > 0
        assert new["per_second"]["sent_bits"] == pytest.approx(1e6 * bits / (new["age_us"] - old["age_us"]))
        assert new["now"]["slowest_peer"] == other["address"] and new["now"]["rtt_us"] > 0


def test_it_finds_endpoints_unasked_and_prints_a_plain_table(job: Job) -> None:
    text = spindrift("top", "--interval", "0.1").ok().out
    assert "SLOWEST PEER" in text and "\x1b" not in text
    assert re.search(rf'^ *{job.ranks[1].pid} +- +a"\\\?\?\[2J +127\.0\.0\.1:', text, re.M)


def test_prometheus_gets_every_counter_in_well_formed_families(job: Job, tmp_path: Path) -> None:
    earlier = by_rank(job, top(job, "--json"))[0]
    assert top(job, "--prometheus", "--output", tmp_path / "a.prom") == ""
    assert [path.name for path in tmp_path.iterdir()] == ["a.prom"]
    kinds: dict[str, str] = {}
    samples: dict[tuple[str, str], float] = {}
    for line in (tmp_path / "a.prom").read_text().splitlines():
        if line.startswith("# TYPE "):
            family, kind = line.split()[2:]
            assert family not in kinds and (kind == "counter") == family.endswith("_total")
            kinds[family] = kind
        elif not line.startswith("# HELP "):
            sample = SAMPLE.fullmatch(line)
            assert sample and sample[1] == family and (family, sample[2]) not in samples, line
            samples[family, sample[2]] = float(sample[3])
    first = {name: value for (name, labels), value in samples.items() if f'pid="{earlier["pid"]}"' in labels}
    assert first["spindrift_transport_bytes_sent_total"] >= earlier["transport"]["bytes_sent"] > 0
    assert 0 < first["spindrift_transport_rtt_min_seconds"] <= earlier["transport"]["rtt_min_us"] / 0.999e6
    for counter in earlier["transport"]:
        assert any(name.startswith("spindrift_transport_" + counter.removesuffix("us")) for name in first)
    assert any(r'command="a\"\\??[2J"' in labels for _, labels in samples)


def test_a_stopped_rank_is_shown_as_such(job: Job) -> None:
    job.signal(1, signal.SIGSTOP)
    try:
        assert "(does not answer)" in top(job)
    finally:
        job.signal(1, signal.SIGCONT)


def test_the_live_view_fits_sorts_and_gives_the_terminal_back(job: Job) -> None:
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 10, 60, 0, 0))
    modes, shown = termios.tcgetattr(its), bytearray()

    def shows(text: bytes) -> bool:
        while select.select([ours], [], [], 0)[0]:
            shown.extend(os.read(ours, 65536))
        return text in shown

    view = subprocess.Popen([SPINDRIFT, "top", "--pid", pids_of(job)], stdin=its, stdout=its, env={"TERM": "xterm"})
    try:
        for text, key in [(b"Out ", b"s"), (b"by traffic", b"q"), (b"\x1b[?1049l", b"")]:
            wait_until(lambda: shows(text), repr(text))
            os.write(ours, key)
        assert view.wait(10) == 0 and termios.tcgetattr(its) == modes
    finally:
        view.kill()
        os.close(ours)
        os.close(its)
    lines = re.sub(r"\x1b\[[?\d]*[a-zA-Z]", "", shown.decode().replace("\x1b[H", "\n")).splitlines()
    assert max(map(len, lines)) <= 60 and any("SLOWEST PEER" in line for line in lines)


def test_a_cut_spine_shows_as_retransmissions_and_resting_paths(lab: Lab, tmp_path: Path) -> None:
    with Job(tmp_path, [lab.on("h1"), lab.on("h2")]) as across:
        across.await_start()
        lab.do("cut", "s1")
        wait_until(lambda: any(endpoint["now"]["resting_paths"] > 0 and endpoint["transport"]["repairs"] > 0
                               for endpoint in by_rank(across, top(across, "--json"))), "a resting path")
        across.end().ok()


def test_a_whole_job_from_one_host(lab: Lab, tmp_path: Path) -> None:
    with Job(tmp_path, [lab.on("h2"), lab.on("h3")]) as across:
        across.await_start()
        command: list[Word] = [*lab.on("h1"), SPINDRIFT, "top", "--interval", "0.2", "--hosts"]
        lines = run([*command, "h[1-3]", "--json"]).ok().out.splitlines()
        table = run([*command, "h2,h3,h9"])
        across.end().ok()
    pids = [rank.pid for rank in across.ranks]
    seen = [(reading["host"], endpoint) for reading in map(json.loads, lines) for endpoint in reading["endpoints"]
            if endpoint["pid"] in pids]
    assert [(host, endpoint["pid"]) for host, endpoint in seen] == list(zip(["h2", "h3"], pids))
    assert all(endpoint["per_second"]["sent_bits"] > 0 for _, endpoint in seen)
    assert re.search(rf"^h3 +{pids[1]} .* 10\.200\.3\.2:", table.out, re.M) and "on 3 hosts" in table.out
    assert table.status == 1 and "No reading from h9: ssh ended" in table.out


@pytest.mark.parametrize("order", ["retransmissions", "repairs"])
def test_retransmissions_are_sorted_by_under_either_name(job: Job, order: str) -> None:
    shown = spindrift("top", "--pid", pids_of(job), "--sort", order).ok().out
    assert " RETRANS " in shown and " retransmissions/s" in shown


@pytest.mark.parametrize("arguments, status, message", [
    ("--interval 0", 2, "0.1 to 3600"), ("--sort colour", 2, "--sort"), ("--json --prometheus", 2, "excludes"),
    ("--hosts a --prometheus", 2, "excludes"), ("--hosts a --pid 1", 2, "excludes"), ("--ssh rsh", 2, "requires"),
    ("--output a.prom", 2, "requires"), ("--pid 99999999", 1, "no process"),
    ("--prometheus --output /no/such/folder", 1, "cannot write"),
])
def test_bad_options(arguments: str, status: int, message: str) -> None:
    ended = spindrift("top", *arguments.split())
    assert ended.status == status and message in ended.err and not ended.out
