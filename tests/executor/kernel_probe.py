"""What toolchains ask of the kernel, for the differential test: `kernel_probe.py WHAT ARGUMENT`."""

import fcntl
import os
import sys


def lock(path):
    with open(path) as file:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return file.read()


def machine(_):
    import _socket

    with open("/proc/self/mounts") as mounts:
        return mounts.read(), _socket.if_nameindex(), os.readlink("/proc/self/ns/pid")


def ring(path):
    """Opens the file through an io_uring, with no system call that names it."""
    import ctypes
    import mmap
    import struct

    call, layout = ctypes.CDLL(None).syscall, (ctypes.c_uint32 * 30)()
    if (fd := call(425, 1, layout)) < 0:
        return "no rings here"
    queues, name = mmap.mmap(fd, 4096), ctypes.create_string_buffer(os.fsencode(path))
    entry = struct.pack("BxxxiQQ", 18, -100, 0, ctypes.addressof(name))
    mmap.mmap(fd, 4096, offset=1 << 28).write(entry)
    struct.pack_into("I", queues, layout[11], 1)
    call(426, fd, 1, 1, 1, None, None)
    return os.read(struct.unpack_from("i", queues, layout[25] + 8)[0], 99)


def storm(number):
    import _signal

    _signal.signal(_signal.SIGALRM, lambda *_: None)
    _signal.siginterrupt(_signal.SIGALRM, int(number) % 2)
    _signal.setitimer(_signal.ITIMER_REAL, 0.0002, 0.0002)
    found = sum(os.path.isdir("/usr") for _ in range(300))
    _signal.setitimer(_signal.ITIMER_REAL, 0)
    return found


if __name__ == "__main__":
    try:
        print(globals()[sys.argv[1]](sys.argv[2]))
    except OSError as error:
        sys.exit(error.strerror)
