"""What toolchains ask of the kernel and no shell can. Run as `python probe.py WHAT ARGUMENT`."""

import fcntl
import os
import socket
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


def scribble(path: str) -> None:
    """Writes twice through a mapping. The second write, at a word on a pipe, changes no time."""
    import mmap

    with open(path, "r+") as file, mmap.mmap(file.fileno(), 0) as page:
        page[:3] = b"one"
        os.mkfifo("../done")
        os.mkfifo("../go")
        print("mapped", flush=True)
        os.close(os.open("../go", os.O_RDONLY))
        page[:3] = b"two"
        os.close(os.open("../done", os.O_WRONLY))


def patch(path: str) -> None:
    """Writes to a page that it has read. On tmpfs that changes neither the size nor any time."""
    import mmap

    with open(path, "r+") as file, mmap.mmap(file.fileno(), 0) as page:
        page[:3] = page[:3].upper()


def hole(path: str) -> int:
    """Where the first one begins."""
    return os.lseek(os.open(path, os.O_RDWR), 0, os.SEEK_HOLE)


def label(path: str) -> None:
    os.setxattr(path, "user.label", b"kept")


def bequeath(folder: str) -> None:
    """Gives the folder a default ACL, by which new files are their owner's alone."""
    import struct

    entries = (struct.pack("<HHi", tag, rights, -1) for tag, rights in ((1, 7), (4, 0), (32, 0)))
    os.setxattr(folder, "system.posix_acl_default", struct.pack("<I", 2) + b"".join(entries))


def _bound(port: int) -> socket.socket:
    return socket.create_server(("127.0.0.1", port))


def choose(path: str) -> None:
    with _bound(0) as server, open(path, "w") as file:
        file.write(str(server.getsockname()[1]))


def bind(path: str) -> str:
    with open(path) as file, _bound(int(file.read())):
        return "free"


def listen(path: str) -> None:
    import time

    with open(path) as file, _bound(int(file.read())):
        print("listening", flush=True)
        time.sleep(600)


def machine(what: str) -> object:
    if what == "interfaces":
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
