"""Names `NAME/x` in that one system call, and prints how it ended: `python syscalls.py NAME...`.

A C library uses only some of the calls, and Go, Rust and static programs use others. The numbers
are x86-64's. Elsewhere nothing is called.
"""

import ctypes
import os
import sys

# PATH is that path, and AT the same as a descriptor and a name. OTHER exists, and NEW does not.
PATH, AT, OTHER, OTHER_AT, BUFFER = "path", "at", "other", "other at", "buffer"
NEW, NEW_AT = "new", "new at"
_ATTRIBUTE, _NO_REPLACE, _FOLLOW = b"user.label", 1, 0x400
_EXCLUSIVE = os.O_CREAT | os.O_EXCL | os.O_WRONLY

FOLLOWING = {
    "open": (2, PATH, os.O_RDONLY),
    "openat": (257, AT, os.O_RDONLY),
    "openat2": (437, AT, BUFFER, 24),
    "stat": (4, PATH, BUFFER),
    "newfstatat": (262, AT, BUFFER, 0),
    "statx": (332, AT, 0, 1, BUFFER),
    "statfs": (137, PATH, BUFFER),
    "access": (21, PATH, os.R_OK),
    "faccessat": (269, AT, os.R_OK),
    "faccessat2": (439, AT, os.R_OK, 0),
    "chdir": (80, PATH),
    "getxattr": (191, PATH, _ATTRIBUTE, BUFFER, 99),
    "listxattr": (194, PATH, BUFFER, 99),
    "execve": (59, PATH, BUFFER, BUFFER),
    "execveat": (322, AT, BUFFER, BUFFER, 0),
    "creat": (85, PATH, 0o600),
    "truncate": (76, PATH, 1),
    "chmod": (90, PATH, 0o600),
    "fchmodat": (268, AT, 0o600),
    "chown": (92, PATH, -1, -1),
    "fchownat": (260, AT, -1, -1, 0),
    "utimes": (235, PATH, BUFFER),
    "utimensat": (280, AT, BUFFER, 0),
    "setxattr": (188, PATH, _ATTRIBUTE, b"kept", 4, 0),
    "linkat-from": (265, AT, NEW_AT, _FOLLOW),
}
"""These follow a symlink at the path. Each has its number, and then its arguments."""
STOPPING = {
    "lstat": (6, PATH, BUFFER),
    "readlink": (89, PATH, BUFFER, 99),
    "readlinkat": (267, AT, BUFFER, 99),
    "lgetxattr": (192, PATH, _ATTRIBUTE, BUFFER, 99),
    "open-new": (2, PATH, _EXCLUSIVE, 0o600),
    "mkdir": (83, PATH, 0o700),
    "mkdirat": (258, AT, 0o700),
    "mknodat": (259, AT, 0o100600, 0),
    "symlink": (88, b"o", PATH),
    "symlinkat": (266, b"o", AT),
    "link-from": (86, PATH, NEW),
    "link-to": (86, OTHER, PATH),
    "linkat-to": (265, OTHER_AT, AT, 0),
    "unlink": (87, PATH),
    "unlinkat": (263, AT, 0),
    "rmdir": (84, PATH),
    "rename-from": (82, PATH, NEW),
    "renameat-from": (264, AT, NEW_AT),
    "renameat2-to": (316, OTHER_AT, AT, _NO_REPLACE),
}
MAKING = [n for n in STOPPING if n.startswith(("mk", "sym")) or n.endswith(("-new", "-to"))]
"""These succeed only while there is nothing at the path."""


def call(name: str) -> str:
    if (sys.platform, os.uname().machine) != ("linux", "x86_64"):
        return "not called"
    folder = os.open(name, os.O_PATH)
    places: dict[object, tuple[object, ...]] = {BUFFER: (ctypes.create_string_buffer(512),)}
    for whole, at, file in ((PATH, AT, "x"), (OTHER, OTHER_AT, "o"), (NEW, NEW_AT, "n")):
        places |= {whole: (f"{name}/{file}".encode(),), at: (folder, file.encode())}
    words = [word for each in (FOLLOWING | STOPPING)[name] for word in places.get(each, [each])]
    wide = (ctypes.c_long(word) if isinstance(word, int) else word for word in words)
    failed = ctypes.CDLL(None, use_errno=True).syscall(*wide) < 0
    return os.strerror(ctypes.get_errno()) if failed else "done"


if __name__ == "__main__":
    print(*map(call, sys.argv[1:]), sep="\n")
