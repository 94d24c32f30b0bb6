"""What Python programs do with MPI: pickled objects (by matched probe), buffers, windows, and a fork."""
import array
import importlib
import random
import subprocess

# By name, so that the type checker needs no MPI.
MPI = importlib.import_module("mpi4py.MPI")


def parcel(sender: int, receiver: int) -> dict[str, bytes]:
    return {f"{sender} to {receiver}": random.Random(sender * 1000 + receiver).randbytes(300_000)}


def main() -> None:
    world = MPI.COMM_WORLD
    rank, size = world.Get_rank(), world.Get_size()
    ranks = range(size)

    sends = [world.isend(parcel(rank, to), to) for to in ranks]
    subprocess.run(["true"], check=True)
    assert [world.recv(source=sender) for sender in ranks] == [parcel(sender, rank) for sender in ranks]
    MPI.Request.waitall(sends)
    assert world.alltoall([parcel(rank, to) for to in ranks]) == [parcel(sender, rank) for sender in ranks]
    assert world.bcast(parcel(rank, 0), root=size - 1) == parcel(size - 1, 0)

    numbers = array.array("q", range(rank, rank + 50_000))
    world.Allreduce(MPI.IN_PLACE, numbers)
    assert list(numbers) == [size * i + sum(ranks) for i in range(50_000)]

    total = array.array("q", [0])
    window = MPI.Win.Create(total, comm=world)
    share = array.array("q", [1 << rank])
    window.Fence()
    for to in ranks:
        window.Accumulate(share, to, op=MPI.SUM)
    window.Fence()
    window.Free()
    assert total[0] == (1 << size) - 1

    if world.reduce(1) == size:
        print(f"verified on {size} ranks")


if __name__ == "__main__":
    main()
