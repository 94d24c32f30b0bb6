"""Plain UDP for testing the lab itself.

traffic.py receive                               prints `ready`, and on SIGTERM the count of datagrams
traffic.py send ADDRESS FLOWS BURSTS [SEGMENTS]  each flow has its own port; a burst is one offloaded send
traffic.py knock ADDRESS                         prints the seconds of the shortest of five round trips
"""
import signal
import socket
import sys
import time

PORT = 7000
DATAGRAM_BYTES = 1200
SO_RCVBUFFORCE = 33
UDP_SEGMENT = 103


def receive() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    count = 0
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        receiver.bind(("::", PORT))
        receiver.settimeout(0.15)
        print("ready", flush=True)
        while True:
            told_to_end = signal.SIGTERM in signal.sigpending()  # so that a whole silence follows it
            try:
                receiver.recv(DATAGRAM_BYTES)
                count += 1
            except TimeoutError:
                if told_to_end:
                    break
    print(count)


def send(address: str, flows: int, bursts: int, segments: int = 1) -> None:
    for _ in range(flows):
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, DATAGRAM_BYTES)
            for _ in range(bursts):
                sender.sendto(bytes(DATAGRAM_BYTES * segments), (address, PORT))


def knock(address: str) -> float:
    """Until the refusal of a connection, so that nothing has to listen."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as caller:
        started = time.monotonic()
        caller.connect_ex((address, PORT))
        return time.monotonic() - started


if __name__ == "__main__":
    if sys.argv[1] == "receive":
        receive()
    elif sys.argv[1] == "knock":
        print(min(knock(sys.argv[2]) for _ in range(5)))
    else:
        send(sys.argv[2], *map(int, sys.argv[3:]))
