#!/usr/bin/env python3
r"""Rewrites the parts of the manual pages that repeat --help and the table of docs/settings.md.

Such a part runs from a line `.\" BEGIN options [COMMAND...]` or `.\" BEGIN settings` to a line `.\" END`.
Usage: refresh.py [SPINDRIFT]
"""
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "packaging/man/spindrift.1", ROOT / "packaging/man/fi_spindrift.7"]
PART = re.compile(r'^(\.\\" BEGIN (\w+)(.*)\n)(?:.*\n)*?(?=\.\\" END$)', re.MULTILINE)
# A long option has its description on the next line.
OPTION = re.compile(r"^  (-[\w,-]+)((?: \S+)*)\s{2,}(\S.*)|^(\[\w+\]|Study):$", re.MULTILINE)
VALUE = re.compile(r"^(?: (?!Excludes:|Needs:)(KEY=\S+|[^\s=]+)(?:=(\S+))?)?")


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-")
    return re.sub(r"^(?=[.'])", r"\\&", re.sub("`(.*?)`", r"\\fB\1\\fR", text))


def options(spindrift: Path, command: list[str]) -> str:
    text = subprocess.run([spindrift, *command, "--help"], check=True, capture_output=True, text=True).stdout
    lines = []
    for names, notes, description, group in OPTION.findall(text):
        if group:
            lines += [".PP", f"{group.strip('[]').capitalize()} options:"]
        elif names != "-h,--help" and not (names == "--name" and len(command) > 1):
            value, default = VALUE.findall(notes)[0]
            lines += [".TP", rf"\fB{roff(names.replace(',', ', '))}\fR" + (rf" \fI{roff(value)}\fR" if value else ""),
                      roff(description.strip() + (f" ({default})" if default else ""))]
    return "".join(f"{line}\n" for line in lines)


def settings() -> str:
    rows = re.findall(r"^\| `(FI_\w+)` \| (.*?) \| (.*?) \| (.*?) \|$", (ROOT / "docs/settings.md").read_text(),
                      re.MULTILINE)
    return "".join(f".TP\n.B {name}\n{roff(meaning)}\n.br\nAccepted: {roff(accepted)}.\nDefault: {roff(default)}.\n"
                   for name, default, accepted, meaning in rows)


def refreshed(page: Path, spindrift: Path) -> str:
    return PART.sub(
        lambda part: part[1] + (settings() if part[2] == "settings" else options(spindrift, part[3].split())),
        page.read_text())


def main() -> None:
    spindrift = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build/release/bin/spindrift"
    for page in PAGES:
        page.write_text(refreshed(page, spindrift))


if __name__ == "__main__":
    main()
