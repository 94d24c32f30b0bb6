"""`spindrift run` with real launchers. The lab's ssh forwards no variable by itself."""
import re
import shlex
import tempfile
from pathlib import Path

import pytest

from support.command import AS_NOBODY, SPINDRIFT, install_copy, run, write_script
from support.lab import Lab
from support.mpi import EVERY_MPI, HALO_EXCHANGE, MPICH, OPEN_MPI_4, OPEN_MPI_5, OVER_TCP, Mpi, build, on_lab

for_every_mpi = pytest.mark.parametrize("mpi", EVERY_MPI, ids=str)
for_open_mpi = pytest.mark.parametrize("mpi", [OPEN_MPI_4, OPEN_MPI_5], ids=str)


def halo_exchange(mpi: Mpi, must_see: str = "") -> list[str]:
    """A short job whose ranks first check the NAME=VALUE words in their environment."""
    checks = "".join(f"env | grep -qx {variable} && " for variable in must_see.split())
    return ["sh", "-c", f"{checks}exec {build(mpi, HALO_EXCHANGE)} 0.1"]


def test_an_ordinary_user_on_loopback() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        job = [*OPEN_MPI_4.launcher(), "--mca", "oob_tcp_if_include", "lo", "-n", "2", *halo_exchange(OPEN_MPI_4)]
        ended = run([*AS_NOBODY, install_copy(folder), "run", "--stats", "--", *job],
                    {"HOME": folder, "FI_SPINDRIFT_IFACE": "lo", "FI_SPINDRIFT_SHM": "off"}, folder).ok()
    assert "verified" in ended.out and "endpoints on 1 host, over lo" in ended.err
    assert re.search(r"network +[\d.]+ [kMG]B in", ended.err)


@for_every_mpi
def test_remote_ranks_of_two_programs_get_our_settings_and_the_users(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    job = mpi.launcher() + ([] if mpi.is_open_mpi else ["-genvnone", "-hosts", "h2,h3"])
    for host in ("h2", "h3"):
        own = f"-host {host} -x MINE=1 -x FI_PROVIDER=efa" if mpi.is_open_mpi else "-env MINE 1"
        job += ["-n", "1", *own.split(), *halo_exchange(mpi, "MINE=1 FI_SPINDRIFT_PATHS=3"), ":"]
    ended, counters = on_lab(lab, job[:-1], tmp_path, {"FI_SPINDRIFT_PATHS": "3", "FI_PROVIDER": "efa"})
    assert "verified" in ended.ok().out and {host for host, _ in counters.ranks()} == {"h2", "h3"}


@for_every_mpi
def test_a_spawned_rank_gets_our_settings(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    program = build(mpi, Path(__file__).with_name("lifecycle.c"))
    ended, counters = on_lab(lab, [*mpi.launcher(), "-host", "h2,h3", "-n", "1", program, "spawn", "h3"], tmp_path)
    assert ended.ok().out.count("verified") == 2
    assert {host for host, _ in counters.ranks()} == {"h2", "h3"} and counters.total("bytes_sent") >= 2 << 20


@for_open_mpi
def test_the_users_x_option_wins_over_the_environment(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    job = [*mpi.launcher(["h1", "h2"]), "-x", "FI_SPINDRIFT_PATHS=2", *halo_exchange(mpi, "FI_SPINDRIFT_PATHS=2")]
    ended, counters = on_lab(lab, job, tmp_path, {"FI_SPINDRIFT_PATHS": "8"})
    assert "verified" in ended.ok().out and len(counters.ranks()) == 2


@for_open_mpi
def test_beside_the_users_env_list(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    job = [*mpi.launcher(["h2", "h3"]), "--mca", "mca_base_env_list", "MINE=1", *halo_exchange(mpi, "MINE=1")]
    ended, counters = on_lab(lab, job, tmp_path)
    assert "verified" in ended.ok().out and len(counters.ranks()) == 2


@for_every_mpi
def test_a_launcher_inside_a_script(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    job = [*mpi.launcher(["h2", "h3"]), *(["-x", "MINE"] if mpi.is_open_mpi else []), *halo_exchange(mpi, "MINE=1")]
    ended, counters = on_lab(lab, [write_script(tmp_path / "job", f"MINE=1 {shlex.join(job)}")], tmp_path)
    assert "verified" in ended.ok().out and len(counters.ranks()) == 2 and "efa" not in ended.err


@for_every_mpi
def test_a_script_that_asks_for_efa_gets_spindrift(mpi: Mpi, lab: Lab, tmp_path: Path) -> None:
    job = shlex.join([*mpi.launcher(["h2", "h3"]), *halo_exchange(mpi, "FI_PROVIDER=efa")])
    ended, counters = on_lab(lab, [write_script(tmp_path / "job", f"export FI_PROVIDER=efa; {job}")], tmp_path)
    assert "verified" in ended.ok().out and len(counters.ranks()) == 2 and counters.total("bytes_sent") > 10_000
    assert ended.err.count("efa") == 1 and "gets Spindrift in its place" in ended.err


@pytest.mark.parametrize("mpi, flags, blamed", [
    (OPEN_MPI_4, OVER_TCP, "OMPI_MCA_btl=self,tcp"), (MPICH, ["-genv", "FI_PROVIDER", "tcp"], "FI_PROVIDER=tcp")])
def test_a_script_that_falls_back_fails(mpi: Mpi, flags: list[str], blamed: str, lab: Lab, tmp_path: Path) -> None:
    job = [*mpi.launcher(["h1", "h2"]), *flags, str(build(mpi, HALO_EXCHANGE))]
    ended, _ = on_lab(lab, [write_script(tmp_path / "job", shlex.join(job))], tmp_path)
    assert "verified" in ended.out
    assert ended.status == 125 and "did NOT run over Spindrift" in ended.err and blamed in ended.err


def test_ranks_that_end_without_counters_are_not_taken_for_a_fall_back(lab: Lab, tmp_path: Path) -> None:
    source = tmp_path / "abort.c"
    source.write_text("#include <mpi.h>\n#include <signal.h>\n"
                      "int main(void) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return raise(SIGKILL); }\n")
    job = [*MPICH.launcher(["h1", "h2"]), str(build(MPICH, source))]
    script = write_script(tmp_path / "job", f"{shlex.join(job)} || true")
    ended = run([*lab.on("h1"), SPINDRIFT, "run", "--stats", "--", script], {"HOME": tmp_path}).ok()
    assert "the job used Spindrift, but its ranks left no counters" in ended.err


def test_hosts_that_share_no_files_are_no_failure(lab: Lab, tmp_path: Path) -> None:
    with_own_home = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "sh"]
    job = [*OPEN_MPI_4.launcher(["h2", "h3"]), *with_own_home, *halo_exchange(OPEN_MPI_4)]
    ended = run([*lab.on("h1"), SPINDRIFT, "run", "--", *job], {"HOME": tmp_path}).ok()
    assert "verified" in ended.out and "no counters came back" in ended.err
