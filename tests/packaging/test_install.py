"""`cmake --install`: where its files go, and that they work after a move."""
import re
import tempfile
from pathlib import Path

from support.command import AS_NOBODY, BUILD, Variables, Word, require_program, run
from support.mpi import OPEN_MPI_4, Counters, build


def install(prefix: Path, env: Variables | None = None) -> None:
    run(["cmake", "--install", BUILD, "--prefix", prefix], env).ok()


def test_an_ordinary_user_runs_a_job_from_a_moved_installation() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        install(folder / "first")
        prefix = (folder / "first").rename(folder / "moved here")
        (folder / "spindrift").symlink_to(prefix / "bin/spindrift")
        command: list[Word] = [*AS_NOBODY, folder / "spindrift", "run"]
        settings = {"HOME": str(folder), "FI_SPINDRIFT_IFACE": "lo", "FI_SPINDRIFT_SHM": "off",
                    "FI_SPINDRIFT_STATS_DIR": str(folder / "counters")}

        plan = run([*command, "--dry-run", "--", "torchrun"], settings, folder).ok().out
        paths = dict(re.findall(r"export (\w+_PATH)='([^:']*)", plan))
        for variable, file in [("FI_PROVIDER_PATH", "libspindrift-fi.so"), ("LD_LIBRARY_PATH", "libnccl-net.so")]:
            assert Path(paths[variable], file).resolve(strict=True).is_relative_to(prefix)
        for binary in [prefix / "bin/spindrift", *prefix.rglob("*.so")]:
            assert not re.search(r"\(R(UN)?PATH\)", run(["readelf", "--dynamic", binary]).ok().out)

        program = build(OPEN_MPI_4, prefix / "share/spindrift/examples/halo_exchange.c")
        job = [*OPEN_MPI_4.launcher(), "--mca", "oob_tcp_if_include", "lo", "-n", "2", str(program), "0.1"]
        assert "verified" in run([*command, "--", *job], settings, folder).ok().out
        counters = Counters(folder / "counters")
        assert len(counters.ranks()) == 2 and counters.total("bytes_sent") > 10_000


def test_the_module_finds_a_moved_installation_also_through_a_link(tmp_path: Path) -> None:
    install(tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    modules = prefix / "share/spindrift/modulefiles"
    (tmp_path / "site/spindrift").mkdir(parents=True)
    (tmp_path / "site/spindrift/current").symlink_to(next(modules.glob("spindrift/*")))
    script = f'eval "$({require_program("modulecmd", "environment-modules")} sh load spindrift)"; command -v spindrift'
    for folder in (modules, tmp_path / "site"):
        assert run(["sh", "-c", script], {"MODULEPATH": folder}).ok().out == f"{prefix}/bin/spindrift\n"


def test_under_usr_nothing_is_where_it_would_be_loaded_unasked(tmp_path: Path) -> None:
    install(Path("/usr"), {"DESTDIR": tmp_path})
    assert [entry.name for entry in tmp_path.iterdir()] == ["usr"]
    [provider] = tmp_path.rglob("libspindrift-fi.so")
    libraries = provider.parents[1]
    assert not list(tmp_path.rglob("libfabric")) and not (libraries / "libnccl-net.so").exists()

    # libfabric also looks for providers on the library path.
    fi_info = [require_program("fi_info", "libfabric-bin"), "--list"]
    assert "spindrift" not in run(fi_info, {"LD_LIBRARY_PATH": libraries}).ok().out
    assert "spindrift" in run(fi_info, {"FI_PROVIDER_PATH": provider.parent}).ok().out
