"""The two ends of a probe, each against a stand-in that sends what a real one would not."""
import random
import re
import socket
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL

import pytest

from doctor.clinic import TOKEN, Report, examine, listening, start_doctor
from support.command import finish
from support.lab import Lab, new_lab

DOOR = ("10.200.2.2", 7471)
HELLO, TALLY, GOODBYE, PROBE, SIZED = range(5)
WRONG_TOKEN = 8
CLONE_NEWNET = 0x40000000
HOSTILE_NAME = b"\x1b[2J\xff\xe2\x80\xaeevil\n"


@pytest.fixture(scope="module")
def pair() -> Iterator[Lab]:
    with new_lab("--hosts=2", "--spines=1") as lab:
        yield lab


def socket_on(lab: Lab, host: str, port: int = 0) -> socket.socket:
    """A socket stays in the namespace of the thread that made it."""
    def make() -> socket.socket:
        with open(f"/run/netns/spindrift.{lab.name}.{host}") as namespace:
            assert CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return socket.socket(type=socket.SOCK_DGRAM)

    with ThreadPoolExecutor(1) as thread:
        made = thread.submit(make).result()
    made.bind(("", port))
    made.settimeout(10)
    return made


def header(kind: int, session: int = 7, is_answer: int = 0, rail: int = 0, path: int = 0, number: int = 0) -> bytes:
    return struct.pack("<8sQ4BI", b"spindoc1", session, kind, is_answer, rail, path, number)


def introduction(name: bytes, wire_version: int = 1) -> bytes:
    """Of a host with no rails."""
    return struct.pack("<53xB10x64s768x", wire_version, name)


def token(text: str = TOKEN) -> bytes:
    return text.encode().ljust(32, b"\0")


def question(start: bytes) -> bytes:
    return start.ljust(1000, b"\0")


def test_the_listener_answers_only_its_caller_and_never_with_more(pair: Lab) -> None:
    with socket_on(pair, "h1") as caller, listening(pair) as listener:
        caller.sendto(question(header(HELLO) + introduction(HOSTILE_NAME) + token()), DOOR)
        welcome = caller.recv(2000)
        assert len(welcome) <= 1000
        endpoint = (DOOR[0], *struct.unpack_from("<H", welcome, 26))
        timing = struct.pack("<8xH6x", caller.getsockname()[1])

        chance = random.Random(1)
        for door, ignored in [
                (DOOR, header(HELLO) + introduction(b"unpadded")), (DOOR, header(TALLY)),
                (DOOR, question(header(HELLO, is_answer=1))), (DOOR, question(header(TALLY, rail=200))),
                (DOOR, question(header(GOODBYE, session=8))), (DOOR, question(header(99))),
                (endpoint, header(PROBE)), (endpoint, header(PROBE, session=8) + timing),
                (endpoint, header(PROBE, rail=5) + timing), (endpoint, header(PROBE, path=64) + timing),
                (endpoint, header(PROBE, is_answer=1) + timing),
                *((door, chance.randbytes(length)) for door in (DOOR, endpoint) for length in range(0, 1400, 47))]:
            caller.sendto(ignored, door)
        caller.sendto(question(header(TALLY, number=1)), DOOR)
        tally = caller.recv(2000)
        assert tally == header(TALLY, is_answer=1, number=1) + bytes(len(tally) - 24)
        caller.sendto((header(SIZED, number=2) + timing).ljust(777, b"\0"), endpoint)
        echo = caller.recv(2000)
        assert (len(echo), echo[:24]) == (777, header(SIZED, is_answer=1, number=2))

        assert examine(pair, "h2", "--wait=1").named() == {"listener-busy": "error"}
        caller.sendto(question(header(GOODBYE)), DOOR)
        assert Report.of(finish(listener)).summary("peer").startswith("?[2J??evil? (10.200.1.2)")


def test_a_listener_serves_only_who_has_the_token_that_it_prints(pair: Lab) -> None:
    listener = start_doctor(pair, "h2", "--listen", "--json", "--wait=30", env={"SPINDRIFT_TOKEN": ""})
    assert listener.stderr
    [printed] = re.findall(r"SPINDRIFT_TOKEN=(\w{16}) spindrift doctor 10.200.2.2$", listener.stderr.readline())
    with socket_on(pair, "h1") as stranger:
        for wrong in ("", printed[:-1], printed + "0"):
            stranger.sendto(question(header(HELLO) + introduction(b"stranger") + token(wrong)), DOOR)
            assert stranger.recv(2000) == header(WRONG_TOKEN, is_answer=1) + b"\0"
    assert examine(pair, "h2").named() == {"wrong-token": "error"}
    assert "64 of 64 paths" in examine(pair, "h2", env={"SPINDRIFT_TOKEN": printed}).summary("paths")
    finish(listener).ok()


def test_a_listener_of_another_version_with_a_hostile_name(pair: Lab) -> None:
    with socket_on(pair, "h2", 7000) as door:
        caller = start_doctor(pair, "h1", "h2", "--port=7000")
        hello, source = door.recvfrom(2000)
        answer = hello[:17] + b"\1" + hello[18:24]
        door.sendto(answer + b"cut short", source)
        door.sendto(answer + introduction(HOSTILE_NAME, wire_version=9), source)
        ended = finish(caller)
        assert ended.status == 1
        assert "?[2J??evil? answers" in ended.out and "version-mismatch: h2 speaks version 9" in ended.out

        report = Report.of(finish(start_doctor(pair, "h2", "--listen", "--port=7000", "--json")))
        assert report.named() == {"no-probe": "error"} and "in use" in report.text("no-probe")
