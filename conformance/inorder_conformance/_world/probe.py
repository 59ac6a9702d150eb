"""What toolchains ask of the kernel and no shell can. Run as `python probe.py WHAT ARGUMENT`."""

import fcntl
import os
import sys


def lock(path: str) -> str:
    with open(path, "r+") as file:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return file.read()


def hold(path: str) -> None:
    import time

    with open(path) as file:
        fcntl.lockf(file, fcntl.LOCK_SH)
        print("held", flush=True)
        time.sleep(600)


def machine(what: str) -> object:
    if what == "interfaces":
        import socket

        return socket.if_nameindex()[:2]  # later ones come and go with containers
    with open("/proc/self/mounts") as mounts:
        return [line for line in mounts if line.split()[1] in ("/", "/tmp", "/proc")]


def ring(path: str) -> bytes:
    """Opens the file with no system call that names it, if the machine has io_uring."""
    import ctypes
    import mmap
    import struct

    setup, enter, open_at, entries_offset, tail, completions = 425, 426, 18, 1 << 28, 11, 25
    call, layout = ctypes.CDLL(None).syscall, (ctypes.c_uint32 * 30)()
    if sys.platform != "linux" or (fd := call(setup, 1, layout)) < 0:
        return os.read(os.open(path, os.O_RDONLY), 99)
    queues, name = mmap.mmap(fd, 4096), ctypes.create_string_buffer(os.fsencode(path))
    entry = struct.pack("BxxxiQQ", open_at, -100, 0, ctypes.addressof(name))
    mmap.mmap(fd, 4096, offset=entries_offset).write(entry)
    struct.pack_into("I", queues, layout[tail], 1)
    call(enter, fd, 1, 1, 1, None, None)
    return os.read(struct.unpack_from("i", queues, layout[completions] + 8)[0], 99)


def storm(path: str) -> int:
    """Counts the looks that find the file, while a timer's signals keep coming."""
    import signal

    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
    found = sum(os.path.exists(path) for _ in range(1000))
    signal.setitimer(signal.ITIMER_REAL, 0)
    return found


if __name__ == "__main__":
    try:
        print(globals()[sys.argv[1]](sys.argv[2]))
    except OSError as error:
        sys.exit(error.strerror)
