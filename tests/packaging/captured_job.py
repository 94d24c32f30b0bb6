"""Rank 0 sends one of each kind of record to rank 1, with values that test_dissector.py looks for."""
import array
import importlib
import random

SHORT_TAG, LONG_TAG = 0x5151, 0x7272
SHORT = b"a short message"
LONG = random.Random(1).randbytes(300_000)
WRITTEN = random.Random(2).randbytes(777)
READ = random.Random(3).randbytes(555)


def main() -> None:
    mpi = importlib.import_module("mpi4py.MPI")
    world = mpi.COMM_WORLD
    window = mpi.Win.Create(bytearray(READ.ljust(4096)), comm=world)
    if world.Get_rank() == 0:
        world.Send(SHORT, 1, SHORT_TAG)
        world.Send(LONG, 1, LONG_TAG)
        window.Lock(1)
        window.Put(WRITTEN, 1, target=1024)
        window.Get(bytearray(len(READ)), 1, target=0)
        window.Fetch_and_op(array.array("q", [1]), array.array("q", [0]), 1, 2048)
        window.Unlock(1)
    else:
        world.Recv(bytearray(len(SHORT)), 0, SHORT_TAG)
        world.Recv(bytearray(len(LONG)), 0, LONG_TAG)
    window.Free()


if __name__ == "__main__":
    main()
