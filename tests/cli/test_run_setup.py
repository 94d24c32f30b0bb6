"""What `spindrift run` makes of each launcher's command line, seen through --dry-run."""
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.command import PROVIDER, SPINDRIFT, Ended, install_copy, require_program, run, spindrift, write_script

OPEN_MPI_4 = "mpirun (Open MPI) 4.1.6"
OPEN_MPI_5 = "mpirun (Open MPI) 5.0.3"
MPICH = "HYDRA build details:"
INTEL = "Intel(R) MPI Library for Linux* OS"
FOLDERS = f"{PROVIDER.parent}:{PROVIDER.parent}/efa"
OURS = ["FI_PROVIDER", "FI_PROVIDER_PATH", "SPINDRIFT_RUN"]


@dataclass
class Plan:
    env: dict[str, str]
    words: list[str]
    notes: str

    def after(self, option: str) -> list[str]:
        return [word for before, word in zip(self.words, self.words[1:]) if before == option]


@dataclass
class Site:
    """A folder of launchers, first on the search path."""
    folder: Path

    def attempt(self, version: str, command: str, *flags: str, **env: str) -> Ended:
        return spindrift("run", "--dry-run", *flags, "--", *shlex.split(command),
                         env={"PATH": f"{self.folder}:/usr/bin:/bin", "VERSION_TEXT": version, **env})

    def plan(self, version: str, command: str, **env: str) -> Plan:
        ended = self.attempt(version, command, "--no-checks", **env).ok()
        *exports, words = map(shlex.split, ended.out.splitlines())
        return Plan(env | dict(export[1].split("=", 1) for export in exports), words, ended.err)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("stand-in") / "launcher"
    run(["cc", "-o", program, Path(__file__).with_name("stand_in_launcher.c")]).ok()
    return program


@pytest.fixture
def site(stand_in: Path, tmp_path: Path) -> Site:
    for name in ("mpirun", "mpiexec.hydra", "oshrun", "srun"):
        shutil.copy(stand_in, tmp_path / name)
    return Site(tmp_path)


def test_a_plain_program_gets_the_selection_of_every_library(site: Site) -> None:
    plan = site.plan("", "./solver --stats 'two words' -- ''")
    assert plan.words == ["./solver", "--stats", "two words", "--", ""]
    assert plan.notes == ""
    assert plan.env.items() >= {
        "FI_PROVIDER": "spindrift,efa", "FI_PROVIDER_PATH": FOLDERS,
        "OMPI_MCA_pml": "cm,", "OMPI_MCA_mtl": "ofi", "OMPI_MCA_btl": "self,ofi",
        "MPIR_CVAR_CH4_NETMOD": "ofi", "I_MPI_FABRICS": "shm:ofi"}.items()


def test_open_mpi_4_gets_x_options_for_each_program(site: Site) -> None:
    plan = site.plan(OPEN_MPI_4, "timeout 9 mpirun -x MINE -x FI_SPINDRIFT_PATHS=2 ./a : -n 2 ./b",
                     FI_SPINDRIFT_PATHS="8")
    colon = plan.words.index(":")
    first, second = (Plan({}, words, "").after("-x") for words in (plan.words[:colon], plan.words[colon:]))
    assert plan.words[:3] == ["timeout", "9", "mpirun"] and plan.words[-3:] == ["-n", "2", "./b"]
    assert set(first) >= {*OURS, "MINE", "FI_SPINDRIFT_PATHS=2"} and "FI_SPINDRIFT_PATHS" not in first
    assert set(second) >= {*OURS, "FI_SPINDRIFT_PATHS"}
    assert not any("env_list" in name for name in plan.env)


def test_open_mpi_5_gets_each_x_option_once(site: Site) -> None:
    forwarded = site.plan(OPEN_MPI_5, "mpirun -x FI_PROVIDER ./a : ./b").after("-x")
    assert set(forwarded) >= set(OURS) and len(forwarded) == len(set(forwarded))


def test_an_env_list_is_extended_wherever_it_is_set(site: Site) -> None:
    given = "A=1;FI_PROVIDER=efa"
    in_flag = site.plan(OPEN_MPI_4, f"mpirun --mca mca_base_env_list '{given}' ./a")
    in_environment = site.plan(OPEN_MPI_4, "mpirun ./a", OMPI_MCA_mca_base_env_list=given)
    write_script(site.folder / "ompi_info", f"echo 'mca:mca:base:param:mca_base_env_list:value:{given}'")
    in_file = site.plan(OPEN_MPI_4, "mpirun ./a")
    for plan in (in_flag, in_environment, in_file):
        entries = plan.env.get("OMPI_MCA_mca_base_env_list") or plan.after("mca_base_env_list")[0]
        assert set(entries.split(";")) >= {"A=1", *OURS} and "efa" not in entries
        assert "-x" not in plan.words


@pytest.mark.parametrize("version", [MPICH, INTEL])
def test_hydra_gets_genv_options(site: Site, version: str) -> None:
    plan = site.plan(version, "mpiexec.hydra -genvnone -genv FI_PROVIDER_PATH /theirs -n 2 ./a")
    assert set(plan.after("-genv")) >= {*OURS, "MPIR_CVAR_CH4_NETMOD", "I_MPI_FABRICS"}
    assert plan.after("FI_PROVIDER_PATH") == [f"{FOLDERS}:/theirs"]


@pytest.mark.parametrize("option, kept", [
    ("--export=NONE", []), ("--export=A,B=2", ["A", "B=2"]), ("--export ALL,FI_PROVIDER=efa", ["ALL"])])
def test_srun_export_lists_are_extended(site: Site, option: str, kept: list[str]) -> None:
    entries = site.plan("", f"srun {option} ./a").words[-2].removeprefix("--export=").split(",")
    assert entries[:len(kept)] == kept and set(entries) >= {*OURS, "OMPI_MCA_pml"}
    assert "NONE" not in entries and "FI_PROVIDER=efa" not in entries


def test_srun_is_left_alone_when_it_exports_everything(site: Site) -> None:
    assert site.plan("", "srun -n 2 ./a").words == ["srun", "-n", "2", "./a"]
    assert "FI_PROVIDER" in site.plan("", "srun ./a", SLURM_EXPORT_ENV="NONE").env["SLURM_EXPORT_ENV"]


def test_a_script_called_mpirun_is_not_run_to_ask_its_version(site: Site) -> None:
    write_script(site.folder / "mpirun", f"touch {site.folder}/ran")
    assert site.plan("", "mpirun ./a").words == ["mpirun", "./a"]
    assert not (site.folder / "ran").exists()


@pytest.mark.parametrize("version, command", [
    (OPEN_MPI_4, "mpirun -x FI_PROVIDER=efa ./a"),
    (OPEN_MPI_5, "mpirun --mca mtl_ofi_provider_include efa ./a"),
    (INTEL, "mpirun -genv I_MPI_OFI_PROVIDER efa ./a"),
    (MPICH, "env FI_PROVIDER=efa mpirun ./a"),
])
def test_efa_becomes_spindrift(site: Site, version: str, command: str) -> None:
    plan = site.plan(version, command, FI_PROVIDER="efa")
    assert plan.env["FI_PROVIDER"] == "spindrift,efa"
    assert all("spindrift" in word for word in plan.words if re.search(r"(^|[=,])efa$", word))
    assert "using spindrift in place of FI_PROVIDER=efa" in plan.notes


def test_the_name_efa_is_ours_only_under_run_and_only_when_asked_for() -> None:
    fi_info = require_program("fi_info", "libfabric-bin")
    on_loopback = {"FI_SPINDRIFT_IFACE": "lo"}

    def listed(*command: str) -> tuple[set[str], int]:
        ended = run([SPINDRIFT, "run", "--no-checks", "--", *command], on_loopback).ok()
        assert "domain: lo" in ended.out
        return set(re.findall(r"provider: (\S+)", ended.out)), ended.err.count("gets Spindrift in its place")

    assert listed(fi_info) == ({"spindrift"}, 0)
    assert listed(fi_info, "-p", "efa") == ({"efa"}, 1)
    assert listed(fi_info, "-p", "efa", "-f", "efa") == ({"efa"}, 1)
    assert listed("sh", "-c", f"export FI_PROVIDER=efa; {fi_info}") == ({"efa"}, 1)
    assert "domain: lo" not in run([fi_info, "-p", "efa"], {"FI_PROVIDER_PATH": PROVIDER.parent, **on_loopback}).out


def test_choices_that_allow_spindrift_are_narrowed_or_kept(site: Site) -> None:
    plan = site.plan(OPEN_MPI_4, "mpirun --mca pml ^ucx --mca osc pt2pt ./a",
                     I_MPI_FABRICS="ofi", FI_PROVIDER_PATH="@/theirs")
    assert plan.after("pml") == ["cm,"] and plan.after("osc") == ["pt2pt"]
    assert plan.env["I_MPI_FABRICS"] == "ofi"
    assert plan.env["FI_PROVIDER_PATH"] == f"@{FOLDERS}:/theirs"


@pytest.mark.parametrize("flag", [
    "--mca pml ucx", "-mca pml ^cm,ob1", "--mca mtl ^ofi", "--mca osc ucx", "FI_PROVIDER=tcp",
    "-genv I_MPI_FABRICS shm:tcp", "-env MPIR_CVAR_CH4_NETMOD ucx"])
def test_a_flag_for_another_transport_is_refused(site: Site, flag: str) -> None:
    ended = site.attempt(OPEN_MPI_5, f"mpirun {flag} ./a")
    assert ended.status == 125 and f"'{flag}' would keep the job off Spindrift" in ended.err


def test_a_scripts_text_is_no_assignment(site: Site) -> None:
    assert site.plan("", "sh -ec 'FI_PROVIDER=efa exec ./a'").words[-1] == "FI_PROVIDER=efa exec ./a"


def test_an_open_mpi_4_that_does_not_load_our_btl_takes_its_own(site: Site) -> None:
    write_script(site.folder / "ompi_info", "echo mca:mca:base:param:mca_base_env_list:value:; echo mca:mtl:ofi:;"
                                            "echo mca:btl:ofi:")
    plan = site.plan(OPEN_MPI_4, "mpirun ./a")
    wanted = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_osc": "pt2pt,sm", "OMPI_MCA_btl_ofi_mode": "2"}
    assert plan.env.items() >= wanted.items() and "slower btl/ofi" in plan.notes
    assert site.plan(OPEN_MPI_4, "mpirun --mca pml cm ./a").env["OMPI_MCA_pml"] == "cm"


def test_an_open_mpi_5_that_does_not_load_our_btl_stays_on_cm_and_is_told_so(site: Site) -> None:
    components = "echo mca:mca:base:param:mca_base_env_list:value:; echo mca:mtl:ofi:; echo mca:btl:ofi:"
    write_script(site.folder / "ompi_info", components)
    assert "takes pml/cm" in site.plan(OPEN_MPI_5, "mpirun ./a").notes
    assert "would keep the job off Spindrift" in site.attempt(OPEN_MPI_5, "mpirun --mca pml ob1 ./a").err
    write_script(site.folder / "ompi_info", f"{components}; echo mca:btl:spindrift:")
    assert site.plan(OPEN_MPI_5, "mpirun --mca pml ob1 ./a").notes == ""


def test_an_open_mpi_4_with_neither_btl_is_refused(site: Site) -> None:
    write_script(site.folder / "ompi_info", "echo mca:mca:base:param:mca_base_env_list:value:; echo mca:mtl:ofi:")
    ended = site.attempt(OPEN_MPI_4, "mpirun ./a")
    assert ended.status == 125 and "use 4.1 or later" in ended.err


@pytest.mark.parametrize("flag", ["--with-ft ulfm", "--with-ft=mpi", "--mca mpi_ft_enable true"])
def test_fault_tolerance_is_refused_with_the_reason(site: Site, flag: str) -> None:
    ended = site.attempt(OPEN_MPI_5, f"mpirun {flag} ./a")
    assert ended.status == 125 and "crash in MPI_Finalize" in ended.err
    site.attempt(OPEN_MPI_5, "mpirun --with-ft no ./a").ok()


def test_an_mpi_without_libfabric_is_refused(site: Site) -> None:
    write_script(site.folder / "ompi_info", "echo mca:mca:base:param:mca_base_env_list:value:")
    write_script(site.folder / "mpichversion", "echo 'MPICH Device:    ch4:ucx'")
    for version, command, message in [(OPEN_MPI_4, "mpirun a", "--with-ofi"), (MPICH, "mpirun a", "is ch4:ucx"),
                                      (OPEN_MPI_5, "oshrun a", "Sandia OpenSHMEM")]:
        ended = site.attempt(version, command)
        assert ended.status == 125 and message in ended.err
        site.attempt(version, command, "--no-checks").ok()


def test_a_bad_setting_is_refused(site: Site) -> None:
    for ended in (site.attempt("", "./a", FI_SPINDRIFT_PATHS="many"),
                  site.attempt(OPEN_MPI_4, "mpirun -x FI_SPINDRIFT_PATHS=many ./a")):
        assert ended.status == 125 and "FI_SPINDRIFT_PATHS=many" in ended.err and ended.err.count("\n") == 1


def test_the_provider_is_found_beside_the_command_and_must_load(tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to(install_copy(tmp_path / "moved"))
    provider = tmp_path / "moved/lib/libfabric" / PROVIDER.name
    dry_run = [str(tmp_path / "link"), "run", "--dry-run", "true"]
    assert f"FI_PROVIDER_PATH={provider.parent}\n" in run(dry_run).ok().out
    provider.write_bytes(b"not a library")
    assert f"the provider does not load: {provider}: " in run(dry_run).err
    provider.unlink()
    assert f"{provider} is missing" in run(dry_run).err
