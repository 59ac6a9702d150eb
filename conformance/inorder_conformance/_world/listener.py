"""A process that counts what it is told, by any of the ways that are not TCP.

    python listener.py listen     # prints a line when it is ready
    python listener.py tell WAY
    python listener.py count N    # how many messages have come, once there are N or after a while

They find each other by files in the folder above.
"""

import contextlib
import os
import select
import signal
import socket
import sys

WAYS = ("socket", "abstract", "datagram", "pipe", "signal")
_PATIENCE = 2.0


def _address(way: str, pid: int, port: int) -> tuple[int, str | tuple[str, int]]:
    if way == "datagram":
        return socket.AF_INET, ("127.0.0.1", port)
    is_abstract = way == "abstract" and sys.platform == "linux"
    return socket.AF_UNIX, f"\0inorder-conform-{pid}" if is_abstract else f"../{way}"


def _bound(way: str) -> socket.socket:
    family, address = _address(way, os.getpid(), 0)
    ear = socket.socket(family, socket.SOCK_DGRAM)
    ear.bind(address)
    return ear


def listen() -> None:
    ears = [_bound(way) for way in WAYS[:3]]
    os.mkfifo("../pipe")
    signals, handler = socket.socketpair()
    handler.setblocking(False)
    signal.set_wakeup_fd(handler.fileno())
    signal.signal(signal.SIGUSR1, lambda *_: None)
    heard = [os.open("../pipe", os.O_RDWR), *(each.fileno() for each in (*ears, signals))]
    desk = socket.create_server("../desk", family=socket.AF_UNIX)
    with open("../listener", "w") as file:
        file.write(f"{os.getpid()} {ears[2].getsockname()[1]}")
    print("listening", flush=True)
    count = 0
    while True:
        with desk.accept()[0] as asker, contextlib.suppress(OSError, ValueError):
            wanted = int(asker.recv(9))
            while ready := select.select(heard, [], [], _PATIENCE * (count < wanted))[0]:
                count += sum(len(os.read(each, 99)) for each in ready)
            asker.send(b"%d" % count)


def tell(way: str) -> None:
    with open("../listener") as file:
        pid, port = map(int, file.read().split())
    if way == "signal":
        os.kill(pid, signal.SIGUSR1)
    elif way == "pipe":
        os.write(os.open("../pipe", os.O_WRONLY | os.O_NONBLOCK), b"x")
    else:
        family, address = _address(way, pid, port)
        socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", address)


def count(wanted: str) -> None:
    with socket.socket(socket.AF_UNIX) as desk:
        desk.connect("../desk")
        desk.send(wanted.encode())
        print(desk.recv(9).decode())


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        print(error.strerror)  # as a result, which a runtime is more likely to keep than a failure
