"""One rank of real NCCL over the stand-in for CUDA:  real_rank.py LIBNCCL FOLDER RANK RANKS STEP...

No kernel runs, so an all-reduce gets as far as the receives that NCCL's proxy posts for it.
"""
import ctypes
import os
import signal
import sys
import time
from pathlib import Path


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


nccl = ctypes.CDLL(sys.argv[1])
folder, rank, ranks = Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
communicator = ctypes.c_void_p()
memory = ctypes.create_string_buffer(32 << 20)


def call(name: str, *arguments: object) -> None:
    status = getattr(nccl, name)(*arguments)
    assert status == 0, f"{name} gave {status}"


def await_file(path: Path) -> bytes:
    while not path.exists():
        time.sleep(0.005)
    return path.read_bytes()


def join(number: int) -> None:
    path, unique = folder / f"id-{number}", UniqueId()
    if rank == 0:
        call("ncclGetUniqueId", ctypes.byref(unique))
        path.with_suffix(".new").write_bytes(bytes(unique))
        path.with_suffix(".new").rename(path)
    call("ncclCommInitRank", ctypes.byref(communicator), ranks, UniqueId.from_buffer_copy(await_file(path)), rank)


def meet(number: int) -> None:
    (folder / f"met-{number}-{rank}").touch()
    for other in range(ranks):
        await_file(folder / f"met-{number}-{other}")


def begin_all_reduce(count: int) -> None:
    uint32, total = 3, 0
    call("ncclAllReduce", memory, memory, ctypes.c_size_t(count), uint32, total, communicator, None)
    # The proxy posts its receives first, and then spins.
    begun_at = time.process_time() - time.thread_time()
    while time.process_time() - time.thread_time() < begun_at + 0.1:
        time.sleep(0.01)


def await_error() -> None:
    error = ctypes.c_int()
    while error.value == 0:
        time.sleep(0.005)
        call("ncclCommGetAsyncError", communicator, ctypes.byref(error))
    print(f"the communicator has error {error.value}")


def list_threads() -> None:
    print("threads", *(name.read_text().strip() for name in Path("/proc/self/task").glob("*/comm")))


def take_signals() -> None:
    signal.raise_signal(signal.SIGTERM)
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        print("interrupted")


signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: print("checkpointed"))
for place, step in enumerate(sys.argv[5:]):
    {"join": lambda: join(place),
     "meet": lambda: meet(place),
     "small": lambda: begin_all_reduce(100),
     "large": lambda: begin_all_reduce(len(memory) // 4),
     "abort": lambda: call("ncclCommAbort", communicator),
     "destroy": lambda: call("ncclCommDestroy", communicator),
     "signals": take_signals,
     "threads": list_threads,
     "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
     "await-error": await_error}[step]()
    sys.stdout.flush()
