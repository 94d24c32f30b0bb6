"""A message reaches a rank that stays stopped for a second. It has nothing on its way out when it is stopped."""
import os
import random
import signal
import time
from pathlib import Path

from mpi4py import MPI

payload = random.Random(1).randbytes(4000)
receiver = MPI.COMM_WORLD.bcast(os.getpid(), root=1)  # the lab's hosts see each other's processes

if MPI.COMM_WORLD.rank == 0:
    time.sleep(0.3)  # for the last ACKs of the broadcast
    os.kill(receiver, signal.SIGSTOP)
    while "State:\tT" not in Path(f"/proc/{receiver}/status").read_text():
        time.sleep(0.01)
    request = MPI.COMM_WORLD.Isend(payload, 1)
    time.sleep(1)
    os.kill(receiver, signal.SIGCONT)
    request.Wait()
else:
    received = bytearray(len(payload))
    MPI.COMM_WORLD.Recv(received, 0)
    assert received == payload
    print("verified")
