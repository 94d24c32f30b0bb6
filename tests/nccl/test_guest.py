"""The plugin leaves the process that loads it as it was."""
import os
import shutil
import sys
from pathlib import Path

from nccl.ranks import PLUGIN
from support.command import BUILD, PROVIDER, run

LOAD_AND_COMPARE = """
import ctypes, os, signal, sys, threading, time
libc = ctypes.CDLL(None)

def handlers():
    actions = [(ctypes.c_size_t * 32)() for number in range(signal.NSIG)]
    return [libc.sigaction(number, None, action) or action[0] for number, action in enumerate(actions)]

def environment():
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
    return list(iter(iter(entries).__next__, None))

def load():
    table = (ctypes.c_void_p * 2).in_dll(ctypes.CDLL(sys.argv[1]), "ncclNetPlugin_v6")
    assert ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(table[1])(None) == 0
    print("loaded")

checkpoints = []
signal.signal(signal.SIGTERM, lambda *_: checkpoints.append(1))
signal.signal(signal.SIGINT, signal.default_int_handler)
before = handlers(), environment()
loader = threading.Thread(target=load)
loader.start()
while loader.is_alive() and "during" in sys.argv:
    signal.raise_signal(signal.SIGTERM)
    time.sleep(0.001)
loader.join()
assert (handlers(), environment()) == before
checkpoints.clear()
signal.raise_signal(signal.SIGTERM)
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("checkpoints", len(checkpoints))
"""


def load(providers: Path, *words: str) -> str:
    return run(["env", "-u", "IPATH_NO_BACKTRACE", sys.executable, "-c", LOAD_AND_COMPARE, PLUGIN, *words],
               {"FI_PROVIDER": "spindrift", "FI_PROVIDER_PATH": providers, "FI_SPINDRIFT_IFACE": "lo"}).ok().out


def test_signal_handlers_work_during_and_after_the_load() -> None:
    assert load(PROVIDER.parent, "during") == "loaded\ncheckpoints 1\n"


def test_no_other_library_of_libfabrics_keeps_a_handler(tmp_path: Path) -> None:
    os.symlink(PROVIDER, tmp_path / PROVIDER.name)
    shutil.copy(BUILD / "tests/lib/libgreedy-fi.so", tmp_path)
    assert load(tmp_path) == "greedy\nloaded\ncheckpoints 1\n"
