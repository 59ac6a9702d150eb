"""What a run may learn from the kernel about the machine, and how that is validated.

A file in /proc or /sys gets the treatment of the first pattern that it matches:

    fact      the run gets the host's contents, which are validated by value
    identity  the same for a link that names a namespace. It cannot be opened
    counter   it moves like a clock, so reading it only makes the run timed
    own       it describes the process, which may write it too
    barred    it is a barrier

A file that matches nothing is barred if the host has it. Otherwise its absence is a fact.
"""

import hashlib
import os
import socket
import struct
from collections.abc import Iterator


def _self(names: str) -> str:
    return " ".join(f"/proc/self/{name}" for name in names.split())


_POLICY = (
    # The settings of a process that change nothing else.
    ("own", _self("comm coredump_filter")),
    ("counter", "/proc/ /proc/self/ /proc/self/task /proc/self/task/"),
    ("counter", _self("auxv cmdline environ fd fd/ limits maps smaps smaps_rollup stat")),
    ("counter", _self("status statm")),
    ("counter", "/proc/cpuinfo /proc/loadavg /proc/meminfo /proc/stat"),
    ("counter", "/proc/sys/kernel/random/uuid /proc/sys/kernel/random/entropy_avail"),
    ("counter", "/sys/devices/system/cpu/*_cur_freq /sys/devices/system/node/*/meminfo"),
    ("counter", "/sys/fs/cgroup/*usage* /sys/fs/cgroup/*.current /sys/fs/cgroup/*.peak"),
    ("counter", "/sys/fs/cgroup/*.stat /sys/fs/cgroup/*.pressure /sys/kernel/mm/*/free_hugepages"),
    # The simplest programs read these two, and should not forfeit Snapshot for it.
    ("counter", "/proc/filesystems /sys/fs/selinux*"),
    # They hold process ids, which are the sandbox's.
    ("barred", "/sys/fs/cgroup/*.procs /sys/fs/cgroup/*.threads /sys/fs/cgroup/*/tasks"),
    ("identity", "/proc/self/ns/?*"),
    ("fact", _self("cgroup cpuset gid_map loginuid mountinfo mounts oom_score_adj uid_map")),
    ("fact", "/proc/cgroups /proc/cmdline /proc/mounts /proc/version* /proc/sys /proc/sys/*"),
    ("fact", "/proc/1/cgroup /proc/1/cmdline /proc/1/comm /proc/1/mountinfo"),
    ("fact", "/proc/net/if_inet6 /proc/net/ipv6_route /proc/net/route"),
    ("fact", "/sys /sys/fs /sys/fs/cgroup /sys/fs/cgroup/* /sys/kernel/mm/* /sys/hypervisor/*"),
    ("fact", "/sys/devices/system/* /sys/class/net /sys/class/net/*"),
    ("fact", "/sys/module/*/parameters/* /sys/class/dmi/* /sys/devices/virtual/dmi/*"),
)
PATTERNS = tuple(rule[0] + pattern for rule, patterns in _POLICY for pattern in patterns.split())
"""As the helper takes them: each after the first letter of its treatment."""
INTERFACES = "interfaces:all"

_MOST_BYTES = 4 << 20
_MESSAGE = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_GET_LINKS, _GET_ADDRESSES, _DUMP = 18, 22, 0x301
_LINK, _ADDRESS, _ERROR, _DONE = 16, 20, 2, 3
_BODY_BYTES = {_LINK: 16, _ADDRESS: 8}
_MOVING = {_LINK: (7, 18, 23, 26), _ADDRESS: (6,)}
"""The attributes of rtnetlink(7) that hold traffic counters and timers."""


def _digest(value: bytes) -> str:
    return hashlib.blake2b(value, digest_size=16).hexdigest()


def of_reported_fact(detail: str) -> str:
    return detail if detail.startswith("error ") else _digest(bytes.fromhex(detail))


def of_fact(path: str) -> str:
    """The value must agree with `take_fact` in the helper."""
    try:
        if path.startswith("/proc/self/ns/"):
            return _digest(os.fsencode(os.readlink(path)))
        if os.path.isdir(path):
            return _digest(os.fsencode("".join(f"{name}/" for name in os.listdir(path))))
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            value = b""
            # /proc/sys refuses a read that is very large.
            while len(value) < _MOST_BYTES and (part := file.read(1 << 16)):
                value += part
            return _digest(value)
    except OSError as error:
        return f"error {error.errno}"


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and attributes both start with their length and their type."""
    at = 0
    while at < len(data):
        length, kind = header.unpack_from(data, at)[:2]
        yield kind, data[at + header.size : at + length]
        at += max(header.size, (length + 3) & ~3)


def of_reported_interfaces(messages: bytes) -> str:
    steady = []
    for kind, body in _records(messages, _MESSAGE):
        if size := _BODY_BYTES.get(kind):
            attributes = _records(body[size:], _ATTRIBUTE)
            steady.append((body[:size], [a for a in attributes if _is_steady(kind, a[0])]))
    return _digest(repr(steady).encode())


def _is_steady(kind: int, attribute: int) -> bool:
    return attribute & 0x3FFF not in _MOVING[kind]


def of_interfaces() -> str:
    messages = b""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        for question in (_GET_LINKS, _GET_ADDRESSES):
            kernel.send(_MESSAGE.pack(_MESSAGE.size + 4, question, _DUMP, 0, 0) + bytes(4))
            ended = False
            while not ended:
                messages += (part := kernel.recv(1 << 16))
                ended = any(kind in (_DONE, _ERROR) for kind, _ in _records(part, _MESSAGE))
    return of_reported_interfaces(messages)
