"""The Wireshark dissector under tshark: on a capture of an MPI job, on recorded packets, and on damaged ones."""
import importlib.util
import random
import re
import runpy
import struct
import sys
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from support.command import ROOT, finish, require, require_program, run, start
from support.lab import new_lab
from support.mpi import OPEN_MPI_4, on_lab

DISSECTOR = ROOT / "packaging/wireshark/spindrift.lua"
JOB = Path(__file__).with_name("captured_job.py")
DECODE_AS = ["-d", "udp.port==4791,spindrift"]
Node = ElementTree.Element


def dissect(capture: Path, *options: str) -> list[Node]:
    """The frames."""
    ended = run([require_program("tshark", "tshark"), "-n", "-X", f"lua_script:{DISSECTOR}", "-r", capture,
                 "-o", "udp.try_heuristic_first:TRUE", "-T", "pdml", *options], {"HOME": capture.parent}).ok()
    assert "Lua" not in ended.err and "_ws.lua.error" not in ended.out, ended.err
    return ElementTree.fromstring(ended.out).findall("packet")


def within(node: Node, name: str) -> list[Node]:
    return node.findall(f".//*[@name='spindrift.{name}']")


def shown(node: Node, name: str) -> list[str]:
    return [field.attrib["show"] for field in within(node, name)]


def number(node: Node, name: str) -> int:
    [text] = shown(node, name)
    return int(text, 0)


def payload(chunk: Node) -> bytes:
    return bytes.fromhex("".join(field.attrib["value"] for field in within(chunk, "chunk.payload")))


def packets_of(frame: Node) -> list[Node]:
    return frame.findall("proto[@name='spindrift']")


def write_capture(path: Path, datagrams: list[bytes], snap_bytes: int = 65535) -> Path:
    """A pcap file of bare IPv4 packets."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 228))
        for datagram in datagrams:
            frame = struct.pack("!BxH4xBB2x4B4B", 0x45, 28 + len(datagram), 64, 17, 10, 0, 0, 1, 10, 0, 0, 2)
            frame += struct.pack("!HHH2x", 50000, 4791, 8 + len(datagram)) + datagram
            file.write(struct.pack("<8xII", min(len(frame), snap_bytes), len(frame)) + frame[:snap_bytes])
    return path


def recorded_packets() -> dict[str, bytes]:
    text = (ROOT / "tests/wire/version_2_packets.txt").read_text()
    found = re.findall(r"^([\w-]+)\n((?:  .*\n?)+)", text, re.MULTILINE)
    return {name: bytes.fromhex(digits) for name, digits in found if name != "address"}


def await_bytes(file: Path, wanted: bytes) -> None:
    deadline = time.monotonic() + 30
    while not (file.exists() and wanted in file.read_bytes()):
        assert time.monotonic() < deadline, f"{file} never held {wanted!r}"
        time.sleep(0.02)


def capture_job(folder: Path) -> tuple[list[Node], list[Any]]:
    """What left h1, and the counters of its endpoints."""
    require(importlib.util.find_spec("mpi4py"), "needs the package python3-mpi4py")
    capture = folder / "job.pcapng"
    with new_lab("--hosts", "2", "--spines", "1") as lab:
        recorder = start([*lab.on("h1"), "sh", "-c", 'exec "$0" -q -i eth0 -f "udp and src 10.200.1.2" -w - >"$1"',
                          require_program("dumpcap", "tshark"), capture])
        await_bytes(capture, b"eth0")
        launcher = [*OPEN_MPI_4.launcher(["h1", "h2"]), "--mca", "pml", "cm"]  # its tags and payloads are the job's own
        ended, counters = on_lab(lab, [*launcher, sys.executable, "-m", "mpi4py", JOB], folder)
        ended.ok()
        last = "this datagram is the last one, and is not Spindrift's"
        run([*lab.on("h1"), "bash", "-c", 'echo "$0" >/dev/udp/h2/9', last]).ok()
        await_bytes(capture, last.encode())
    finish(recorder)
    return dissect(capture), [endpoint for endpoint in counters.endpoints if endpoint["host"] == "h1"]


def test_a_capture_of_a_job_agrees_with_its_counters_and_its_messages(tmp_path: Path) -> None:
    job = runpy.run_path(str(JOB))
    frames, endpoints = capture_job(tmp_path)
    assert [len(packets_of(frame)) > 0 for frame in frames] == [True] * (len(frames) - 1) + [False]
    assert max(len(packets_of(frame)) for frame in frames) > 1  # a burst that the interface has yet to split
    packets = [packet for frame in frames for packet in packets_of(frame)]
    assert not any(within(packet, "malformed") for packet in packets)
    assert len(packets) == sum(endpoint["transport"]["packets_sent"] for endpoint in endpoints)
    assert sum(number(packet, "length") for packet in packets) == sum(
        endpoint["transport"]["bytes_sent"] for endpoint in endpoints)
    assert {address for packet in packets for address in shown(packet, "hello.ipv4")} == {"10.200.1.2"}

    chunks = [chunk for packet in packets for chunk in within(packet, "chunk")]

    def of_type(kind: int, tag: int | None = None) -> list[Node]:
        return [chunk for chunk in chunks if number(chunk, "record.type") == kind
                and (tag is None or number(chunk, "record.tag") & 0xffff == tag)]

    def joined(parts: list[Node]) -> bytes:
        by_offset = {number(part, "chunk.offset"): payload(part) for part in parts}
        return b"".join(by_offset[offset] for offset in sorted(by_offset))

    assert payload(of_type(1, job["SHORT_TAG"])[0]) == job["SHORT"]
    first_part = of_type(2, job["LONG_TAG"])
    assert number(first_part[0], "record.length") == len(job["LONG"])
    assert len(joined(first_part)) == min(1024 * number(first_part[0], "record.first_kib"), len(job["LONG"]))
    assert joined(first_part) + joined(of_type(4)) == job["LONG"]
    assert (job["WRITTEN"], len(job["WRITTEN"])) in [(payload(write), number(write, "range.bytes"))
                                                     for write in of_type(8)]
    assert len(job["READ"]) in [number(read, "range.bytes") for read in of_type(10)]
    assert {number(atomic, "range.bytes") for atomic in of_type(11)} == {8}


def test_recorded_packets(tmp_path: Path) -> None:
    recorded = recorded_packets()
    frame = dict(zip(recorded, dissect(write_capture(tmp_path / "recorded.pcap", list(recorded.values())))))
    assert all(len(packets_of(one)) == 1 and not within(one, "malformed") for one in frame.values())
    assert shown(frame["first"], "hello.ipv4") == ["10.0.0.1", "10.1.0.1"]
    assert number(frame["first"], "hello.port") == 4791
    assert number(frame["first"], "pairing") == 0x8877665500000010
    assert [payload(chunk) for chunk in within(frame["first"], "chunk")] == [b"first", b"second", b"third"]
    assert shown(frame["first"], "chunk.offset") == ["5000", str(1 << 33)]
    assert [number(frame["ack"], name) for name in (
        "echo_path", "ack.next_expected", "ack.credit", "ack.beyond_gap", "receipt.held_ns", "receipt.marked")
    ] == [9, 65, 65536, 67, 1500, 1]
    assert [number(frame["piece-1"], name) for name in ("pieces", "piece", "attempt")] == [2, 1, 1]
    assert within(frame["piece-1"], "repeat") and not within(frame["first"], "repeat")
    assert number(frame["ping"], "token") == 1 and number(frame["goodbye"], "flags.closing") == 1
    assert number(frame["checksummed"], "checksum") == 0x41d41bdc
    assert number(frame["sealed"], "nonce") == 0xc00005 and not within(frame["sealed"], "chunk")


def test_the_records_that_answer(tmp_path: Path) -> None:
    headers: dict[bytes, dict[str, int]] = {
        struct.pack("<BxIQQ", 3, 11, 12, 13): {"operation": 11, "receive": 12, "bytes": 13},
        struct.pack("<BxI", 5, 21): {"limit": 21},
        struct.pack("<BxIB", 6, 31, 2): {"operation": 31, "verdict": 2},
        struct.pack("<BxII", 7, 41, 42): {"number": 41, "operation": 42},
        struct.pack("<BBIHQ6Q", 9, 0x06, 51, 53, 52, *range(6)): {"update": 53, "data": 52, "flags.part": 1},
        struct.pack("<BxI", 13, 81): {"limit": 81},
        struct.pack("<Bx", 14): {},
        struct.pack("<BxI", 15, 82): {"cost": 82},
        struct.pack("<BBIIBB3Q", 11, 0x01, 61, 62, 9, 2, *range(3)): {"element": 9, "op": 2, "flags.fetch": 1},
        struct.pack("<BxIQ", 12, 71, 72): {"operation": 71, "offset": 72}}
    body = b"".join(struct.pack("<HBB", 0, len(header), 0) + header for header in headers)
    packet = struct.pack("<BxHH4xQQI2x", 2, 32 + len(body), 0x0004, 1, 1 << 63, 0) + body
    [frame] = dissect(write_capture(tmp_path / "records.pcap", [packet]))
    assert not within(frame, "malformed")
    for chunk, expected in zip(within(frame, "chunk"), headers.values(), strict=True):
        assert {name: number(chunk, f"record.{name}") for name in expected} == expected


def test_a_short_snap_length_is_no_fault(tmp_path: Path) -> None:
    datagrams = [packet * 2 for packet in recorded_packets().values()]
    frames = dissect(write_capture(tmp_path / "snapped.pcap", datagrams, snap_bytes=28 + 50))
    assert all(shown(frame, "pairing") and not within(frame, "malformed") for frame in frames)


def test_damaged_packets_are_marked_and_break_nothing(tmp_path: Path) -> None:
    first = recorded_packets()["first"]
    cut = [first[:2] + struct.pack("<H", length) + first[4:length] for length in (31, 103, 107, len(first) - 1)]
    certain = [*cut, b"\x01" + first[1:], first[:20], first + b"\x01"]
    chance = random.Random(1)
    flipped = [bytes(chance.randrange(256) if chance.random() < 0.04 else byte for byte in packet)
               for packet in recorded_packets().values() for _ in range(40)]
    frames = dissect(write_capture(tmp_path / "damaged.pcap", certain + flipped), *DECODE_AS)
    assert all(within(frame, "malformed") for frame in frames[:len(certain)])
    assert all(packets_of(frame) for frame in frames)


def test_a_datagram_shows_its_sender_and_its_message(tmp_path: Path) -> None:
    message = b"not reliable"
    packet = struct.pack("<BxH6xQQ6xQQI", 2, 52 + len(message), 7, 1 << 63, 8, 9, 1) + message
    [frame] = dissect(write_capture(tmp_path / "datagram.pcap", [packet]))
    assert (number(frame, "datagram.source"), number(frame, "datagram.data")) == (8, 9)
    assert [bytes.fromhex(field.attrib["value"]) for field in within(frame, "datagram.payload")] == [message]
