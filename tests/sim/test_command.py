"""What `spindrift sim` reads and writes."""
import csv
import json
import re
from pathlib import Path

import pytest

from support.command import spindrift

TOPOLOGY = """Nodes 4\nTiers 2\nPodsize 4
Tier 0\nDownlink_speed_Gbps 100\nRadix_Down 2\nRadix_Up 2\nDownlink_Latency_ns 1000
Tier 1\nDownlink_speed_Gbps 100\nRadix_Down 2\nDownlink_Latency_ns 1000"""
SWEEP = ["--workload", "ring", "--size", "100KB", "--compute", "1ms", "--sweep", "1,4,8", "--transport", "srd,tcp"]


def write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def test_htsim_files_give_json_and_a_line_for_each_flow(tmp_path: Path) -> None:
    files: list[str | Path] = [
        "--topology", write(tmp_path / "a.topo", TOPOLOGY), "--csv", tmp_path / "flows.csv", "--traffic",
        write(tmp_path / "a.cm", "Nodes 4\n0->2 id 7 start 0 size 1000000\n1->0 id 9 start 3000 size 8")]
    printed = spindrift("sim", *files, "--transport", "srd,roce", "--roce-cc", "none", "--seed", "5", "--json").ok()
    results = json.loads(printed.out)["results"]
    assert [(run["transport"], run["flows"], run["completed"], run["resent_fraction"]) for run in results] == [
        ("srd", 2, 2, 0), ("roce", 2, 2, 0)]
    for run in results:
        assert run["fct_us"]["p50"] == pytest.approx(4, abs=0.1)
        assert run["fct_us"]["p99"] == run["fct_us"]["max"] == pytest.approx(91, abs=2)

    def flows() -> list[tuple[str, str]]:
        return [(row["flow"], row["start_us"]) for row in csv.DictReader((tmp_path / "flows.csv").open())]

    assert flows() == 2 * [("7", "0.000"), ("9", "3000.000")]
    spindrift("sim", *files, "--transport", "srd", "--start-unit", "ps").ok()
    assert flows() == [("7", "0.000"), ("9", "0.003")]


def test_a_point_alone_gives_what_it_gives_in_the_sweep() -> None:
    whole = json.loads(spindrift("sim", *SWEEP, "--json").ok().out)["results"]
    assert len(whole) == len(spindrift("sim", *SWEEP, "--list-points").ok().out.splitlines()) == 6
    assert json.loads(spindrift("sim", *SWEEP, "--json", "--point", "5").ok().out)["results"] == whole[5:]
    assert whole[0]["scaling"] == {"speed_up": 1, "efficiency": 1, "gamma": 0}
    assert 1 > whole[4]["scaling"]["efficiency"] > whole[5]["scaling"]["efficiency"]
    assert "from 0 to 5" in spindrift("sim", *SWEEP, "--point", "6").err


def test_a_sweep_is_tabled_and_plotted(tmp_path: Path) -> None:
    table = spindrift("sim", *SWEEP, "--report", tmp_path / "a.html").ok().out
    assert re.search(r"Hosts +Step, µs +compute +communication +waiting +S\(N\) +E\(N\) +γ\(N\)", table)
    page = (tmp_path / "a.html").read_text()
    assert page.count("<svg") == 6
    assert not re.search(r"src=|href=|<script|\bnan\b|\binf\b", page)


def test_names_stay_plain_text(tmp_path: Path) -> None:
    name = '=<script>"x",'
    scenario = write(tmp_path / "a.toml", f"name = '{name}'\n[[flow]]\nname = '{name}'\nfrom = 0\nto = 1\nsize = 9\n"
                                          f"[[case]]\nname = '{name}'\ntransport = 'srd'")
    spindrift("sim", scenario, "--report", tmp_path / "a.html", "--csv", tmp_path / "a.csv").ok()
    assert "<script" not in (tmp_path / "a.html").read_text()
    [row] = csv.DictReader((tmp_path / "a.csv").open())
    assert row["name"] == row["flow"] == "'" + name


def test_flags_override_cases_which_override_the_scenario(tmp_path: Path) -> None:
    scenario = tmp_path / "a.toml"
    scenario.write_bytes(b'\xef\xbb\xbfTransport = "SRD"\r\n[Workload]\r\n\tranks = 2\r\nsize = "1 kB"\r\n'
                         b"[[case]]\r\n[[case]]\r\nworkload.ranks = 3")

    def hosts(*flags: str) -> list[int]:
        return [run["hosts"] for run in json.loads(spindrift("sim", scenario, "--json", *flags).ok().out)["results"]]

    assert hosts() == [2, 3]
    assert hosts("--ranks", "5") == [5, 5]


@pytest.mark.parametrize("text, cause", [
    ("[fabric]\nhosts = 4\nbufer = 1", ":3: unknown key 'fabric.bufer'; did you mean 'fabric.buffer'?"),
    ("[fabric]\n\nlink_delay = '1 parsec'", ":3: fabric.link_delay '1 parsec': expected a time"),
    ("[fabric]\nlink_delay = 1us", ":2: not TOML"),
    ("[fabric]\nhosts = [4, 8]", ":2: fabric.hosts takes one value"),
    ("fabric.hosts = 4\n[[flow]]\nfrom = 0\nto = 4\nsize = 1", ":4: host '4': out of range"),
    ("[[fault]]\nkind = 'dead'\nlinks = 'host128'", ":3: host 128 is out of range"),
    ("fabric.hosts = 1_000_000", ":1: fabric.hosts '1000000': the limit is 65536"),
    ("", ": the file has no settings"),
])
def test_a_defect_is_named_with_its_file_and_line(tmp_path: Path, text: str, cause: str) -> None:
    ended = spindrift("sim", write(tmp_path / "a.toml", text))
    assert (ended.status, ended.out) == (1, "")
    assert f"{tmp_path}/a.toml{cause}" in ended.err


@pytest.mark.parametrize("name, text, flags, lines", [
    ("a.toml", "[fabric]\nbufer = 1\nhots = 4", [], [2, 3]),
    ("a.toml", "host.alpha = 1\nroce.cc = 'x'\nfabric.buffer = 'x'", [], [1, 2, 3]),
    ("a.cm", "0->0 start 0 size 1\n0->1 start 0 size 1\n0->1 start x size 1", ["--traffic"], [1, 3]),
    ("a.cm", "Connections 2\n0->1 trigger 7 size 1", ["--traffic"], [1, 2]),
    ("a.topo", TOPOLOGY.replace("Radix_Down", "Radix"), ["--topology"], [6, 11]),
])
def test_several_defects_each_have_a_line(tmp_path: Path, name: str, text: str, flags: list[str],
                                          lines: list[int]) -> None:
    printed = spindrift("sim", *flags, write(tmp_path / name, text)).err.splitlines()
    assert [line.split(": ")[:2] for line in printed] == [["spindrift", f"{tmp_path / name}:{at}"] for at in lines]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_decoded_whole(tmp_path: Path, encoding: str) -> None:
    saved = "\ufeffname = 'Zürich 🌊'\nfabric.hosts = 2\nworkload.size = 1".encode(encoding)
    (tmp_path / "a.toml").write_bytes(saved)
    assert spindrift("sim", tmp_path / "a.toml").ok().out.startswith("Zürich 🌊\n")
    (tmp_path / "a.toml").write_bytes(saved[:-1])
    assert "not valid UTF-16" in spindrift("sim", tmp_path / "a.toml").err


def test_an_output_that_cannot_be_written_is_found_before_the_work(tmp_path: Path) -> None:
    ended = spindrift("sim", "--hosts", "65536", "--size", "100MB", "--report", tmp_path / "no/a.html")
    assert ended.status == 1 and "No such file or directory" in ended.err
