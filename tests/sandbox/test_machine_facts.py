"""A program learns the host's mounts, settings and interfaces, and those are validated by value."""

import ctypes
import fcntl
import os
import socket
import struct

import pytest

from tests.sandbox.support import TWO_WAYS, enter_user_namespace, mount

pytestmark = TWO_WAYS

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, SIOCGIFADDR, SIOCGIFCONF = 0x8914, 0x8916, 0x8915, 0x8912
ROUTING = "s = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)\n"


def script(lab, code):
    """In a file, since a command whose own text names /proc is never reused."""
    path = lab.elsewhere / f"script-{len(list(lab.elsewhere.iterdir()))}.py"
    path.write_text(f"import fcntl, os, socket, struct\n{code}\n")
    return f"python -SI {path}"


def request(kind):
    return f"struct.pack('IHHII4x', 20, {kind}, 0x301, 0, 0)"


def own_network():
    """Give this test's process a network of its own, which it may change."""
    enter_user_namespace()
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))
    add_address("lo:a", "127.0.1.1")


def add_address(label, address):
    with socket.socket() as handle:
        fields = label.encode(), socket.AF_INET, socket.inet_aton(address)
        fcntl.ioctl(handle, SIOCSIFADDR, struct.pack("16sH2x4s16x", *fields))


def test_a_program_that_prints_facts_prints_the_hosts(lab):
    enter_user_namespace()  # so that nobody else's mounts come and go
    paths = (
        "/proc/self/mountinfo /proc/mounts /proc/thread-self/mounts /proc/self/cgroup "
        "/proc/self/uid_map /proc/self/oom_score_adj /proc/net/if_inet6 /proc/net/route "
        "/proc/cgroups /proc/xen/nothing /sys/nothing "
        "/proc/sys/kernel/pid_max /proc/sys/net/core/somaxconn /proc/sys/nothing /proc/sys/vm "
        "/sys/devices/system/cpu/online /sys/class/net/lo/mtu /proc/sys/vm/drop_caches"
    )
    code = f"""
def attempt(act, *arguments):
    try: print(act(*arguments))
    except OSError as error: print(error)
def show(path, flags):
    fd = os.open(path, flags)
    return os.fstat(fd)[0], os.fstat(fd)[6], os.get_inheritable(fd), open(fd).read()
for path in {paths.split()}:
    for flags in 0, os.O_NOFOLLOW, os.O_DIRECTORY: attempt(show, path, flags)
    attempt(lambda: (os.stat(path)[0], os.stat(path)[6], os.statvfs(path).f_flag))
for name in 'pid', 'net', 'mnt', 'user':
    print(os.readlink('/proc/self/ns/' + name), os.stat('/proc/self/ns/' + name)[1])
attempt(os.readlink, '/proc/sys/net/core/netdev_max_backlog')
print(os.statvfs('/proc').f_flag, os.fstatvfs(os.open('/sys/fs', 0)).f_flag)
print(os.listdir('/sys/class/net'), os.fstatvfs(os.open('.', 0)).f_fsid)
"""
    [(out, err, _)] = lab.matches_bash(script(lab, code))
    assert (b" - proc " in out, b"pid:[" in out, err) == (True, True, b"")


def test_a_mount_that_comes_after_the_run(lab):
    enter_user_namespace()
    run = lab.early(script(lab, "print(open('/proc/self/mountinfo').read())"))
    assert lab.outdated(run) == []
    assert "fact:/proc/self/mountinfo" in lab.box.validate(run).by_value
    mount("tmpfs", lab.elsewhere / "new")
    assert lab.outdated(run) == ["fact:/proc/self/mountinfo"]


def test_a_setting_of_the_hosts_network(lab):
    own_network()
    path = "/proc/sys/net/core/somaxconn"

    def choose(value):
        with open(path, "w") as setting:
            setting.write(value)

    choose("77")
    run = lab.early(script(lab, f"print(open('{path}').read())"))
    assert run.record.stdout == b"77\n\n"
    choose("78")
    assert lab.outdated(run) == [f"fact:{path}"]
    assert "belongs to the kernel" in lab.refused(script(lab, f"open('{path}', 'w')"))


@pytest.mark.parametrize(
    "code",
    [
        "print(socket.if_nameindex())",
        f"{ROUTING}s.send({request(22)}); print(b'lo:a' in s.recv(9999))",
        f"{ROUTING}s.sendmsg([{request(22)}]); print(b'lo:a' in s.recv(9999))",
        f"print(fcntl.ioctl(socket.socket(), {SIOCGIFADDR}, b'lo:a' + bytes(36)))",
        f"print(fcntl.ioctl(socket.socket(), {SIOCGIFCONF}, bytes(16)))",
    ],
    ids=["libc", "send", "sendmsg", "one", "all"],
)
def test_a_program_that_prints_its_interfaces(lab, code):
    own_network()
    command = script(lab, code)
    run = lab.early(command)
    assert (run.record.stdout, b"", 0) == lab.real(command)
    with socket.socket(type=socket.SOCK_DGRAM) as traffic:  # counters are no part of the value
        traffic.bind(("127.0.0.1", 0))
        traffic.sendto(b"x", traffic.getsockname())
    assert lab.outdated(run) == []
    add_address("lo:b", "127.0.2.1")
    assert lab.outdated(run) == ["interfaces:all"]


def test_interfaces_that_change_during_the_run(lab):
    own_network()
    gate, look = lab.gate(), script(lab, "socket.if_nameindex()")
    run = lab.start(f"{look}; {gate.command}; {look}")
    gate.reached(run)
    add_address("lo:b", "127.0.2.1")
    gate.open()
    assert run.record.incomplete == "the network interfaces changed during the run"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"{ROUTING}s.send({request(26)})", "beyond its interfaces"),
        (f"{ROUTING}s.sendto({request(18)} + {request(26)}, (0, 0))", "beyond its interfaces"),
        (f"{ROUTING}s.bind((0, 1))", "beyond its interfaces"),
        (f"{ROUTING}os.write(s.fileno(), {request(26)})", "unseen"),
        ("open('/proc/self/ns/net')", "has its own"),
        ("os.listdir('/proc/sys/../1')", "no version"),
        ("open('/proc/net/dev')", "no version"),
        ("open('/proc/self/oom_score_adj', 'w')", "belongs to the kernel"),
        ("open('owner', 'w').write(str(os.stat('/proc/self/ns/pid')[1]))", "process namespace"),
        ("os.readlink(f'/dev/fd/{os.open(\"/proc/cgroups\", 0)}')", "belongs to the kernel"),
        ("socket.socket().setsockopt(1, socket.SO_BINDTODEVICE, b'lo')", "for the network"),
        ("socket.socket(type=2).setsockopt(0, socket.IP_ADD_MEMBERSHIP, bytes(8))", "the network"),
        ("os.listdir('/proc/sys/net/ipv4/conf')", "has its own"),
        ("os.chdir('/proc/sys/net/ipv4/conf')", "has its own"),
        ("os.listxattr('/proc/sys/net/ipv4/conf')", "has its own"),
    ],
    ids=range(15),
)
def test_what_cannot_be_answered_for_the_host(lab, code, reason):
    own_network()
    assert reason in lab.refused(script(lab, code))


def test_a_run_during_which_the_kernel_killed_for_memory(lab):
    """The count is a file of ours. A second /proc, with nothing on top, lets the sandbox mount."""
    enter_user_namespace()
    count, bind_all = lab.elsewhere / "count", 0x5000
    count.write_text("pgfault 1\noom_kill 1\n")
    (whole := lab.elsewhere / "proc").mkdir()
    for source, target in ("/proc", whole), (count, "/proc/vmstat"):
        assert not ctypes.CDLL(None).mount(*map(os.fsencode, (source, target)), 0, bind_all, 0)
    gate = lab.gate()
    run = lab.start(gate.command)
    gate.reached(run)
    count.write_text("pgfault 1\noom_kill 2\n")
    gate.open()
    assert run.record.cut_short == "the machine ran out of memory"
    assert lab.early("true")


def test_a_write_that_changes_only_the_process(lab):
    code = "for p in '/proc/self/coredump_filter', '/proc/self/comm':\n"
    code += "    open(p, 'w').write('0x37'); print(open(p).read())"
    assert lab.matches_bash(script(lab, code))[0][0] == b"00000037\n\n0x37\n\n"


def test_a_background_run_is_told_the_real_runs_priority(lab):
    command = script(lab, "print(os.getpriority(os.PRIO_PROCESS, 0))")
    assert lab.commit(lab.early(command, background=True)) == lab.real(command)
