"""`spindrift run` points NCCL at the plugin. The job here looks for it as NCCL does."""
import sys
from pathlib import Path

from support.command import BUILD, install_copy, run, spindrift, write_script

PLUGIN = (BUILD / "lib/libnccl-net-spindrift.so").resolve()
LOAD_AS_NCCL = """
import ctypes, os
choice = os.environ["NCCL_NET_PLUGIN"]
library = ctypes.CDLL(choice if "/" in choice else f"libnccl-net-{choice}.so")
assert ctypes.c_char_p.in_dll(library, "ncclNetPlugin_v12").value.decode() == os.environ["NCCL_NET"]
print(os.environ["NCCL_NET"], choice, os.environ.get("LD_LIBRARY_PATH"))
"""


def test_torchrun_gets_the_plugin_in_place_of_another(tmp_path: Path) -> None:
    torchrun = write_script(tmp_path / "torchrun", f'exec {sys.executable} -c "$1"')
    theirs = {"NCCL_NET_PLUGIN": "ofi", "LD_LIBRARY_PATH": "/opt/own"}
    ended = spindrift("run", "--", torchrun, LOAD_AS_NCCL, env=theirs).ok()
    assert ended.out == f"Spindrift spindrift {PLUGIN.parent}/spindrift-nccl:/opt/own\n"
    assert "in place of NCCL_NET_PLUGIN=ofi" in ended.err
    without_plugin = run([install_copy(tmp_path / "copy"), "run", "--", torchrun])
    assert without_plugin.status == 125 and "libnccl-net-spindrift.so is missing" in without_plugin.err


def test_another_network_that_the_user_names_is_kept() -> None:
    show = ["sh", "-c", 'echo "$NCCL_NET ${NCCL_NET_PLUGIN-none} $FI_PROVIDER"']
    for ended in (spindrift("run", "--", *show, env={"NCCL_NET": "Socket"}),
                  spindrift("run", "--", "env", "NCCL_NET=Socket", *show)):
        assert ended.ok().out == "Socket none spindrift,efa\n" and "NCCL will not use Spindrift" in ended.err


def test_another_job_gets_its_path_and_keeps_its_own_libraries() -> None:
    job = ["env", "NCCL_NET=AWS Libfabric", sys.executable, "-c", LOAD_AS_NCCL]
    ended = spindrift("run", "--", *job, env={"LD_LIBRARY_PATH": "/opt/own"}).ok()
    assert ended.out == f"Spindrift {PLUGIN} /opt/own\n"


def test_its_variables_are_forwarded() -> None:
    theirs = {"SLURM_EXPORT_ENV": "NONE", "OFI_NCCL_PROTOCOL": "RDMA", "LD_LIBRARY_PATH": "/opt/own"}
    for program in ("./solver", "torchrun"):
        plan = spindrift("run", "--dry-run", "--", program, env=theirs).ok().out
        names = plan.split("export SLURM_EXPORT_ENV=")[1].split()[0].split(",")
        assert {name for name in names if "NCCL" in name} == {
            "NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_NET_PLUGIN_REF_COUNT", "OFI_NCCL_PROTOCOL"}
        assert ("LD_LIBRARY_PATH" in names) == (program == "torchrun")
