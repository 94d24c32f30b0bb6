"""`spindrift run` as the parent of a job: statuses, signals and the summary."""
import json
import signal
from pathlib import Path

import pytest

from support.command import SPINDRIFT, finish, spindrift, start


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_it_ends_as_the_job_does_and_leaves_nothing(script: str, status: int, tmp_path: Path) -> None:
    assert spindrift("run", "sh", "-c", script, env={"HOME": tmp_path}).status == status
    assert not list(tmp_path.iterdir())


def test_a_missing_program_is_named() -> None:
    ended = spindrift("run", "--", "no-such-program")
    assert ended.status == 127 and "cannot run no-such-program" in ended.err


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGKILL])
def test_signals_reach_the_job(sent: signal.Signals, tmp_path: Path) -> None:
    expected = signal.SIGTERM if sent == signal.SIGKILL else sent
    script = f"trap 'echo caught; exit 9' {expected.value}; echo ready; for i in $(seq 600); do sleep 0.05; done"
    job = start(["env", "--default-signal", SPINDRIFT, "run", "--", "sh", "-c", script], {"HOME": tmp_path})
    assert job.stdout and job.stdout.readline() == "ready\n"
    job.send_signal(sent)
    ended = finish(job)
    assert ended.out == "caught\n" and ended.status == (-sent if sent == signal.SIGKILL else 9)


def test_a_job_without_counters_gets_a_warning() -> None:
    ended = spindrift("run", "--", "echo", "hello").ok()
    assert ended.out == "hello\n" and "no counters came back" in ended.err


def test_the_summary_covers_this_job_alone(tmp_path: Path) -> None:
    def write_counters(path: Path, host: str, packets: int) -> None:
        transport = {"packets_sent": packets, "bytes_sent": packets * 1000, "repairs": packets // 100,
                     "tail_probes": packets // 1000, "paths_used": packets // 100,
                     "rtt_min_us": 12.2, "rtt_p50_us": 20, "rtt_p99_us": packets}
        path.write_text(json.dumps({"format": 1, "host": host, "interface": "eth0", "transport": transport,
                                    "shm": {"bytes_sent": 250}}))

    (tmp_path / "stats").mkdir()
    write_counters(tmp_path / "stats/spindrift-earlier-1-0.json", "earlier", 9000)
    write_counters(tmp_path / "spindrift-a-1-0.json", "a", 1000)
    write_counters(tmp_path / "spindrift-b-1-0.json", "b", 3000)
    (tmp_path / "spindrift-c-1-0.json").write_text('{"format": 1, "ho')
    ended = spindrift("run", "--stats", "--", "sh", "-c", f'cd /; cp {tmp_path}/*.json "$FI_SPINDRIFT_STATS_DIR"',
                      env={"FI_SPINDRIFT_STATS_DIR": "stats"}, cwd=tmp_path).ok()
    assert ended.err.splitlines() == [
        "spindrift: 2 endpoints on 2 hosts, over eth0",
        "  network        4 MB in 4000 packets",
        "  repairs        40 (1.00% of packets); 4 tail probes",
        "  paths          up to 30 from one endpoint, rested 0 times",
        "  round trip     least 12 us, median 20 us, worst p99 3000 us",
        "  worst          round trip on b, repairs on b",
        "  unreadable     1 counter file",
        "  shared memory  500 B"]
    assert len(list((tmp_path / "stats").iterdir())) == 4


def test_the_summary_names_troubles_in_plain_text(tmp_path: Path) -> None:
    for index, host in enumerate(["calm", "a\x1b[2J\nb"]):
        (tmp_path / f"spindrift-{index}.json").write_text(json.dumps({
            "format": 1, "host": host, "interface": "e\x07th", "udp": {"socket_drops": 1 + 5 * index},
            "transport": {"corrupt_packets": 3 - index, "peers_timed_out": 2 * index}}))
    ended = spindrift("run", "--stats", "--", "sh", "-c", f'cp {tmp_path}/*.json "$SPINDRIFT_RUN"').ok()
    assert ended.err.splitlines()[:5] == [
        "spindrift: 2 endpoints on 2 hosts, over e?th",
        "  network        unused",
        "  overflow       7 packets found a socket buffer full, most on a?[2J?b",
        "  corrupt        5 packets had a wrong checksum or seal, most on calm",
        "  timed out      2 silent peers were given up, most on a?[2J?b"]


def test_the_summary_tells_what_bypassed_the_kernel(tmp_path: Path) -> None:
    counters = {"format": 1, "host": "a", "transport": {"packets_sent": 100, "packets_received": 200}}
    command = ["run", "--stats", "--", "sh", "-c", f'cp {tmp_path}/*.json "$SPINDRIFT_RUN"']
    (tmp_path / "spindrift-udp.json").write_text(json.dumps(counters))
    assert "bypass" not in spindrift(*command).ok().err
    xdp = {"mode": "copy", "packets_sent": 99, "packets_received": 50, "receive_drops": 3, "send_drops": 1}
    (tmp_path / "spindrift-xdp.json").write_text(json.dumps({**counters, "xdp": xdp}))
    assert set(spindrift(*command).ok().err.splitlines()) >= {
        "  kernel bypass  49.5% of packets sent, 12.5% of those received",
        "  overflow       3 packets found a receive ring full, most on a",
        "  overflow       1 packets found a send ring full, most on a"}
