"""The manual pages and bash completion keep up with --help and with the settings."""
import functools
import re
import runpy
import shlex
from pathlib import Path

import pytest

from support.command import PROVIDER, ROOT, SPINDRIFT, require, require_program, run, spindrift

MAN = ROOT / "packaging/man"
COMPLETION = ROOT / "packaging/completion/spindrift"
FRAMEWORK = Path("/usr/share/bash-completion/bash_completion")


@functools.cache
def help_of(*command: str) -> str:
    return spindrift(*command, "--help").ok().out


def subcommands(*command: str) -> list[str]:
    section = help_of(*command).partition("\nSubcommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", section, re.MULTILINE)


def every_command(*command: str) -> list[tuple[str, ...]]:
    return [command, *(below for name in subcommands(*command) for below in every_command(*command, name))]


def options_of(*command: str) -> set[str]:
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_of(*command), re.MULTILINE))


def rendered(page: str) -> str:
    text = run([require_program("mandoc", "mandoc"), "-W", "warning,stop", "-T", "ascii", MAN / page]).ok().out
    return re.sub(".\b", "", text)


def complete(line: str, before: str = "", cwd: Path | None = None) -> set[str]:
    """What Tab offers at the end of `spindrift LINE`."""
    words = [str(SPINDRIFT), *line.replace("=", " = ").split(" ")]
    script = f"""{before}
        source {shlex.quote(str(COMPLETION))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1} COMP_LINE={shlex.quote(" ".join(words))}
        COMP_POINT=${{#COMP_LINE}}
        $(complete -p spindrift | cut -d ' ' -f 3)
        printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(run(["bash", "-c", script], cwd=cwd).ok().out.split())


def test_the_pages_are_fresh() -> None:
    tool = runpy.run_path(str(MAN / "refresh.py"))
    for page in tool["PAGES"]:
        assert page.read_text() == tool["refreshed"](page, SPINDRIFT), "run packaging/man/refresh.py"


def test_every_command_has_a_section_with_its_options() -> None:
    sections = re.split(r"^   (?=spindrift )", rendered("spindrift.1"), flags=re.MULTILINE)

    def described(command: tuple[str, ...]) -> set[str]:
        own = [section for section in sections if section.split()[1:len(command) + 1] == list(command)]
        assert own, f"spindrift.1 has no section for {command}"
        return set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", own[0], re.MULTILINE))

    for command in every_command()[1:]:
        assert described(command) | described(command[:1]) == options_of(*command) - {"--help"}, command


def test_every_setting_that_the_provider_registers_is_described() -> None:
    listing = run([require_program("fi_info", "libfabric-bin"), "--env"], {"FI_PROVIDER_PATH": PROVIDER.parent}).ok()
    registered = set(re.findall(r"^# (FI_SPINDRIFT_\w+):", listing.out, re.MULTILINE))
    assert len(registered) > 10
    assert set(re.findall(r"^ +(FI_SPINDRIFT_\w+)$", rendered("fi_spindrift.7"), re.MULTILINE)) == registered


def test_completion_offers_every_command_and_option() -> None:
    for command in every_command():
        assert complete(" ".join([*command, "--"])) == options_of(*command), command
        if subcommands(*command):
            assert complete(" ".join([*command, ""])) == set(subcommands(*command))


@pytest.mark.parametrize("line, offered", [
    ("k", "keygen"),
    ("lab --name up he", "heal"),
    ("lab up --hosts 4 --family ip", "ipv4 ipv6"),
    ("lab up --hosts ", ""),
    ("sim --roce-cc ", "none dcqcn hpcc"),
    ("sim --roce-cc=d", "dcqcn"),
    ("sim --transport srd,r", "srd,roce"),
    ("sim --json ", "study.toml"),
    ("sim -j 2 --csv st", "study.toml"),
    ("top --json --sort s", "slowest"),
    ("keygen ", "study.toml"),
    ("run --stats -- mkti", "mktiles"),
    ("run mktiles --stats st", "study.toml"),
    ("lab exec h1 mkti", "mktiles")])
def test_completion_of_values(line: str, offered: str, tmp_path: Path) -> None:
    (tmp_path / "study.toml").touch()
    assert complete(line, "mktiles() { :; }", tmp_path) == set(offered.split())


def test_the_launcher_completes_its_own_words() -> None:
    require(FRAMEWORK.exists(), "needs the package bash-completion")
    before = f"source {FRAMEWORK}; _launch() {{ COMPREPLY=(\"after-$3\"); }}; complete -F _launch launch"
    assert complete("run --stats -- launch -n ", before) == {"after--n"}


def test_the_values_that_completion_knows_by_heart_are_accepted() -> None:
    for command, option in [("sim", "--transport"), ("lab up", "--family"), ("bench", "--op")]:
        [line] = [line for line in help_of(*command.split()).splitlines() if line.startswith(f"  {option} ")]
        offered = complete(f"{command} {option} ")
        assert offered and offered <= set(re.findall(r"\w+", line))
