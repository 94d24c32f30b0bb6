"""A first message, too long to be eager, reaches a rank that makes no MPI call until its sender has finished."""
import random
import sys
import time
from pathlib import Path

from mpi4py import MPI

posted, sent = Path(sys.argv[1], "posted"), Path(sys.argv[1], "sent")
payload = random.Random(1).randbytes(1_000_000)


def await_file(path: Path) -> None:
    deadline = time.monotonic() + 20
    while not path.exists():
        assert time.monotonic() < deadline, f"never {path.name}"
        time.sleep(0.05)


if MPI.COMM_WORLD.rank == 0:
    await_file(posted)
    MPI.COMM_WORLD.Send(payload, 1)
    sent.touch()
else:
    received = bytearray(len(payload))
    request = MPI.COMM_WORLD.Irecv(received, MPI.ANY_SOURCE)  # a named source would be pinged, on a timer
    time.sleep(0.05)
    posted.touch()
    await_file(sent)
    request.Wait()
    assert received == payload
    print("verified")
