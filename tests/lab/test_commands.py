"""Building, entering and removing labs."""
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from support.command import AS_NOBODY, SPINDRIFT, finish, run, spindrift, start, write_script
from support.lab import Lab, new_lab, unused_lab


def is_gone(lab: Lab) -> bool:
    return lab.name not in spindrift("lab", "list").ok().out + run(["ip", "netns", "list"]).ok().out


def test_an_ordinary_user_is_told_to_be_root() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        ended = run([*AS_NOBODY, shutil.copy(SPINDRIFT, folder), "lab", "up"])
    assert ended.status == 1 and "need root" in ended.err


def test_hosts_have_their_own_names_and_know_each_other(lab: Lab) -> None:
    for host in ("h3", "3", "10.200.3.2", "fd5d:200:3::2"):
        assert lab.do("exec", host, "--", "uname", "-n") == "h3\n"
    assert lab.do("exec", "h1", "getent", "ahostsv4", "h4").startswith("10.200.4.2 ")
    assert lab.do("exec", "h1", "ls", "/sys/class/net").split()[0] == "eth0"
    assert lab.attempt("exec", "h1", "sh", "-c", "exit 5").status == 5


def test_ssh_reaches_a_host_without_the_callers_environment(lab: Lab) -> None:
    remote = ["-x", "-o", "BatchMode=yes", "-p22", "root@h2", "-n", "echo", "$(uname -n):$MINE;", "ssh h3 uname -n"]
    assert run([*lab.on("h1"), "ssh", *remote], {"MINE": "1"}).ok().out == "h2:\nh3\n"
    assert run([lab.status()["ssh"], "h4", "uname -n"]).ok().out == "h4\n"
    ended = lab.attempt("exec", "h1", "ssh", "h9", "true")
    assert ended.status == 255 and "no such host 'h9'" in ended.err


def test_what_does_not_exist_is_named(lab: Lab) -> None:
    for arguments, message in [("exec h5 true", "no such host 'h5': this lab has h1 to h4"),
                               ("cut s9", "no such spine 's9': this lab has s1 to s4"),
                               ("cut eth1", "no such rail 'eth1': this lab has eth0"),
                               ("rate 1gbit --queue 100", "must hold one frame"),
                               ("delay 1ms,2ms,3ms,4ms,5ms", "5 delays are too many"),
                               ("delay 250", "bad delay '250'"),
                               ("up", "is already up")]:
        ended = lab.attempt(*arguments.split())
        assert ended.status == 1 and message in ended.err
    assert "no such lab" in unused_lab().attempt("down").err
    assert "s4" in lab.do("status")


def test_down_needs_no_readable_record(lab: Lab) -> None:
    (Path("/run/spindrift-labs") / lab.name / "lab.json").write_text('{"topology": {}}')
    assert "spindrift lab down" in lab.attempt("status").err
    lab.do("down")
    assert is_gone(lab)


def test_down_ends_its_own_processes_and_no_others(lab: Lab) -> None:
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; exec sleep 60"]
    with new_lab("--hosts", "1") as other:
        inside, in_other = start([*lab.on("h2"), *stubborn]), start([*other.on("h1"), *stubborn])
        outside = start(stubborn)
        assert all(job.stdout and job.stdout.readline() for job in (inside, in_other, outside))
        lab.do("down")
        assert finish(inside).status == -9 and is_gone(lab)
        assert other.do("exec", "h1", "uname", "-n") == "h1\n"
        for survivor in (in_other, outside):
            assert survivor.poll() is None
            survivor.kill()
            finish(survivor)


def test_the_machine_itself_is_untouched() -> None:
    def settings() -> list[object]:
        files = ["/etc/hosts", "/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv4/fib_multipath_hash_policy"]
        return [socket.gethostname(), socket.if_nameindex(), run(["ip", "route"]).out, run(["cat", *files]).out]

    before = settings()
    with new_lab() as lab:
        for step in ("loss 1", "rate 1gbit", "cut s1", "exec h1 true"):
            lab.do(*step.split())
        assert settings() == before


@pytest.mark.parametrize("failing_command", ["netns add .*s2", "route add"])
def test_a_failed_up_leaves_nothing(failing_command: str, tmp_path: Path) -> None:
    lab = unused_lab()
    write_script(tmp_path / "ip", f"sed 's/{failing_command}.*/nonsense/' | {shutil.which('ip')} \"$@\"")
    ended = spindrift("lab", "up", "--name", lab.name, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert ended.status == 1 and "nonsense" in ended.err and is_gone(lab)


def test_a_missing_tool_is_named() -> None:
    lab = unused_lab()
    hide = f'mount --bind /dev/null {shutil.which("nft")} && exec "$@"'
    ended = run(["unshare", "--mount", "sh", "-c", hide, "sh", SPINDRIFT, "lab", "up", "--name", lab.name])
    assert ended.status == 1 and "install the package nftables" in ended.err and is_gone(lab)
