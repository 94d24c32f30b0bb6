"""A ring all-reduce of host memory that calls the NCCL plugin directly, as NCCL would on a machine with GPUs."""
import ctypes
import os
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

import torch  # type: ignore[import]

# The members of ncclNetPlugin_v9, up to the last that is used here.
MEMBERS = ["name", "init", "devices", "getProperties", "listen", "connect", "accept", "regMr", "regMrDmaBuf", "deregMr",
           "isend", "irecv", "iflush", "test", "closeSend", "closeRecv", "closeListen"]
HOST_MEMORY = 1
WARNING = 2
SLICE_ELEMENTS = 128 * 1024
SLOTS = 8


# The plugin's format is always "NET/Spindrift: %.*s", and ctypes cannot take a variable list of arguments.
def print_warning(level: int, _subsystems: int, _file: bytes, _line: int, _format: bytes, size: int, text: int) -> None:
    if level == WARNING:
        os.write(2, b"NET/Spindrift: " + ctypes.string_at(text, size) + b"\n")


LOGGER = ctypes.CFUNCTYPE(None, c_int, ctypes.c_ulong, ctypes.c_char_p, c_int, ctypes.c_char_p, c_int,
                          c_void_p)(print_warning)


class NetRing:
    def __init__(self, rank: int, ranks: int, gather: Callable[[bytes], list[bytes]]) -> None:
        """`gather` returns what every rank has passed to it."""
        self.rank, self.ranks = rank, ranks
        choice = os.environ["NCCL_NET_PLUGIN"]
        library = ctypes.CDLL(choice if "/" in choice else f"libnccl-net-{choice}.so")
        table = (c_void_p * len(MEMBERS)).in_dll(library, "ncclNetPlugin_v9")
        self.calls = {name: ctypes.CFUNCTYPE(c_int)(address) for name, address in zip(MEMBERS, table) if address}
        self.call("init", LOGGER)

        handle, listener = ctypes.create_string_buffer(128), c_void_p()
        self.call("listen", 0, handle, byref(listener))
        next_handle = ctypes.create_string_buffer(gather(handle.raw)[(rank + 1) % ranks])
        self.sender, self.receiver = c_void_p(), c_void_p()
        while not (self.sender and self.receiver):
            if not self.sender:
                self.call("connect", 0, next_handle, byref(self.sender), None)
            if not self.receiver:
                self.call("accept", listener, byref(self.receiver), None)
        self.call("closeListen", listener)
        self.slots = torch.empty(SLOTS, SLICE_ELEMENTS)
        self.slots_registration = self.register(self.receiver, self.slots)

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.calls[name](*arguments):
            raise RuntimeError(f"the plugin's {name} failed with status {status}")

    def register(self, connection: c_void_p, tensor: Any) -> c_void_p:
        registration = c_void_p()
        self.call("regMr", connection, c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes), HOST_MEMORY,
                  byref(registration))
        return registration

    def is_done(self, request: c_void_p) -> bool:
        done = c_int()
        self.call("test", request, byref(done), None)
        return bool(done)

    def all_reduce(self, values: Any) -> None:
        """Sums a flat float32 tensor in place. Each element is summed on one path, so all ranks get the same bits."""
        parts = -(-values.numel() // (self.ranks * SLICE_ELEMENTS))
        slices = values.tensor_split(self.ranks * parts)
        reducing_steps = (self.ranks - 1) * parts
        steps = 2 * reducing_steps

        def slice_sent_in(step: int) -> Any:
            return slices[(self.rank - step // parts) % self.ranks * parts + step % parts]

        registration = self.register(self.sender, values)
        sends: deque[c_void_p] = deque()
        receives: deque[c_void_p] = deque()
        sent = received = 0
        while sent < steps or received < steps:
            while len(receives) < min(SLOTS, steps - received):
                slot, request = self.slots[(received + len(receives)) % SLOTS], c_void_p()
                self.call("irecv", self.receiver, 1, byref(c_void_p(slot.data_ptr())), byref(c_size_t(slot.nbytes)),
                          byref(c_int(0)), byref(self.slots_registration), byref(request))
                receives.append(request)
            while len(sends) < min(SLOTS, min(steps, received + parts) - sent):
                source, request = slice_sent_in(sent + len(sends)), c_void_p()
                self.call("isend", self.sender, c_void_p(source.data_ptr()), c_size_t(source.nbytes), 0, registration,
                          byref(request))
                sends.append(request)
            if sends and self.is_done(sends[0]):
                sends.popleft()
                sent += 1
            # A sum replaces a slice that was sent a lap before, so that send must have ended.
            elif receives and sent > received - reducing_steps and self.is_done(receives[0]):
                target = slice_sent_in(received + parts)
                (target.add_ if received < reducing_steps else target.copy_)(self.slots[received % SLOTS][:len(target)])
                receives.popleft()
                received += 1
            else:
                os.sched_yield()
        self.call("deregMr", self.sender, registration)

    def close(self) -> None:
        self.call("deregMr", self.receiver, self.slots_registration)
        self.call("closeSend", self.sender)
        self.call("closeRecv", self.receiver)
