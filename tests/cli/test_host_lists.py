"""The ways to name hosts, and what starts an agent on each. Stand-ins for ssh and srun reach no other host."""
import json
import os
from pathlib import Path

import pytest

from support.command import SPINDRIFT, Ended, Word, spindrift, write_script

NODES = ["node1", "node2", "node3"]


def top(*arguments: Word) -> Ended:
    return spindrift("top", "--json", "--ssh", "false", *arguments)


def hosts_in(ended: Ended) -> list[str]:
    return [json.loads(line)["host"] for line in ended.out.splitlines()]


@pytest.mark.parametrize("text, hosts", [
    ("node1,node2,node3", NODES), ("node1:4, node2:4 node3,node1,", NODES), ("node[1-3]", NODES),
    ("n[08-10,12],gpu[1-2]x", ["n08", "n09", "n10", "n12", "gpu1x", "gpu2x"]),
    ("me@10.0.0.1,fd00::2", ["me@10.0.0.1", "fd00::2"])])
def test_lists(text: str, hosts: list[str]) -> None:
    assert hosts_in(top("--hosts", text)) == hosts


@pytest.mark.parametrize("content", [
    b"node1\nnode2\nnode3\n", b"\xef\xbb\xbfnode1\r\nnode2\r\nnode3", "node1\r\nnode2\r\nnode3\r\n".encode("utf-16"),
    b"# rack = 1\n\n  node1 slots=4 max_slots=8\n\tnode2\tslots = 4 # new\nnode3#old\n#node4\n",
    b"node1:4\nnode2:4:ifhn=ib2\nnode3 : 4\n", b"node1\nnode1\nnode2 4\nnode3\n", b"node1 node2, node3"])
def test_hostfiles_as_people_save_them(content: bytes, tmp_path: Path) -> None:
    (tmp_path / "hosts").write_bytes(content)
    assert hosts_in(top("--hostfile", tmp_path / "hosts")) == NODES


@pytest.mark.parametrize("arguments, message", [
    (["--hosts", ","], "names no host"), (["--hosts=-oProxyCommand"], "not a host's name"),
    (["--hosts", "a;b"], "not a host's name"), (["--hosts", "a:b"], "not a host's name"),
    (["--hosts", "n[3-1]"], "not a range"), (["--hosts", "n[1-5000]"], "over 4096 hosts"),
    (["--hostfile", "/no/such/file"], "/no/such/file"), (["--slurm"], "no Slurm allocation")])
def test_bad_lists(arguments: list[str], message: str) -> None:
    ended = top(*arguments)
    assert ended.status == 1 and message in ended.err and not ended.out


def test_a_bad_line_is_named(tmp_path: Path) -> None:
    (tmp_path / "hosts").write_text("node1\n\nslots=4\n")
    assert "hosts:3: 'slots=4' is not a host's name" in top("--hostfile", tmp_path / "hosts").err


def test_an_allocation_is_reached_through_srun_and_the_rest_through_ssh(tmp_path: Path) -> None:
    write_script(tmp_path / "srun", f'echo "$1" >>{tmp_path}/log; while [ "${{1#--}}" != "$1" ]; do shift; done\n"$@"')
    write_script(tmp_path / "ssh", f"""shift $(($# - 2)); echo "ssh $1" >>{tmp_path}/log; printf 'Welcome!\\nto '
                                       exec env -i sh -c "$2" """)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": "node[1-2]", "FI_ODD": "it's $a b"}
    assert hosts_in(spindrift("top", "--json", "-d0.1", "--slurm", env=env).ok()) == NODES[:2]
    assert hosts_in(spindrift("top", "--json", "-d0.1", "--hosts", "node3,localhost", env=env).ok()) == [
        "node3", "localhost"]
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["--nodelist=node1", "--nodelist=node2", "ssh node3"]


@pytest.mark.parametrize("script, message", [
    ("echo 'Permission denied (publickey).' >&2; exit 255", "rsh ended: Permission denied (publickey)."),
    ("exit 127", f"{SPINDRIFT} is missing there"), ("echo 'spindrift-agent: ['; cat", "another release")])
def test_why_an_agent_did_not_start(script: str, message: str, tmp_path: Path) -> None:
    ended = spindrift("top", "--hosts", "node1", "--ssh", write_script(tmp_path / "rsh", script))
    assert ended.status == 1 and message in ended.err
