"""Help, version and usage errors."""
import re
from pathlib import Path

import pytest

from support.command import spindrift

LAB_COMMANDS = ["up", "loss", "rate", "delay", "coalesce", "cut", "heal", "exec", "status", "list", "down"]


def test_version() -> None:
    assert re.fullmatch(r"spindrift \d+\.\d+\.\d+\n", spindrift("--version").ok().out)


@pytest.mark.parametrize("command", ["", "run", "bench", "top", "lab", *(f"lab {name}" for name in LAB_COMMANDS)])
def test_help_has_an_example(command: str) -> None:
    text = spindrift(*command.split(), "--help").ok().out
    assert f"  spindrift {command}" in text.split("Example")[1]


@pytest.mark.parametrize("arguments, message", [
    ("", "Subcommands"),
    ("lab", "Subcommands"),
    ("walk", "walk"),
    ("docter --hosts a,b", "did you mean 'doctor'?"),
    ("benchmark", "did you mean 'bench'?"),
    ("tpo", "did you mean 'top'?"),
    ("lab stauts", "did you mean 'status'?"),
    ("doctor --hostfiel=a", "did you mean '--hostfile'?"),
    ("run", "command is required"),
    ("run --statz -- true", "--statz"),
    ("lab cut", "spine is required"),
    ("lab exec h1", "command is required"),
    ("lab up --hosts many", "many"),
])
def test_wrong_usage(arguments: str, message: str) -> None:
    ended = spindrift(*arguments.split())
    assert ended.status == 2 and message in ended.err and not ended.out


@pytest.mark.parametrize("arguments, message", [
    ("up --hosts 0", "--hosts 0: expected a number from 1 to 250"),
    ("up --spines 65", "--spines 65"),
    ("up --mtu 100", "--mtu 100"),
    ("up --family ipx", "expected ipv4, ipv6 or both"),
    ("up --name ../etc", "bad lab name '../etc'"),
    ("loss 101", "bad loss '101'"),
    ("loss 1x", "bad loss '1x'"),
    ("loss nan", "bad loss 'nan'"),
    ("loss 0.000001", "bad loss"),
    ("rate 500", "bad rate '500'"),
    ("rate 0mbit", "bad rate '0mbit'"),
    ("rate 1gbit --queue lots", "bad queue size 'lots'"),
    ("rate 1gbit s1 --edge", "takes no spine"),
])
def test_bad_lab_values(arguments: str, message: str) -> None:
    ended = spindrift("lab", *arguments.split(), env={"SPINDRIFT_LAB": "test-never-up"})
    assert ended.status == 1 and message in ended.err and ended.err.count("\n") == 1


def test_a_scenario_cannot_steer_the_terminal(tmp_path: Path) -> None:
    name = r'name = "a\u001b[2J"'
    scenario = tmp_path / "a.toml"
    scenario.write_text(f"{name}\n[[flow]]\n{name}\nfrom = 0\nto = 1\nsize = 9\n[[case]]\n{name}\ntransport = 'srd'")
    out = spindrift("sim", scenario).ok().out
    assert out.count("a?[2J") >= 3 and "\x1b" not in out
    scenario.write_text(name.replace("name", "seed"))
    ended = spindrift("sim", scenario)
    assert ended.status == 1 and "a?[2J" in ended.err
