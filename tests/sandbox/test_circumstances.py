"""When and where a run happened never becomes its answer: waits, room and metadata."""

import contextlib
import fcntl
import os
import re
import shlex
import signal
import socket
import struct
from pathlib import Path

import pytest

from inorder._sandbox import metadata, versions
from inorder._sandbox.evidence import Record
from inorder._sandbox.progress import _tasks
from tests.sandbox.support import enter_user_namespace, mount, snapshot, wait_until

NAP = "read -rt .1 <> <(:)"
# Keeps a writer out of step with a poller. A look in the very instant of the write may be refused.
HALF_NAP = "read -rt .05 <> <(:)"
SPARSE = "echo 1 > a; truncate -s 16K a; echo 2 >> a; truncate -s 41000 a"
FS_IOC_GETFLAGS, FS_IOC_SETFLAGS, FS_NODUMP_FL = 0x80086601, 0x40086602, 0x40


def python(code):
    return "python -Sc " + shlex.quote(f"import os, socket, time\n{code}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


WAITS = {
    "file": f"for n in 1 2 3 4 5; do [ -e ready ] && break; {NAP}; done",
    "folder": f"for n in 1 2 3 4 5; do cat out/ready && break; {NAP}; done",
    "content": f"for n in 1 2 3 4 5 6; do grep -q up log && break; {NAP}; done",
    "removed": f"rm log; for n in 1 2 3 4 5 6; do [ -e log ] && break; {NAP}; done",
    "emptied": f": > log; for n in 1 2 3 4 5 6 7 8; do grep -q up log && break; {NAP}; done",
    "new folder": f"mkdir out; for n in 1 2 3 4 5 6; do [ -e out/a ] && break; {NAP}; done",
    "fallback": f"for n in 1 2 3 4 5; do [ -e ready ] && break; {NAP}; done; : >> ready",
    "listing": python("for _ in range(5): os.listdir('d'); time.sleep(.1)"),
    "follow": python("log = open('log')\nfor _ in range(8): log.readline(); time.sleep(.1)"),
    "busy": python("end = time.time() + .5\nwhile time.time() < end: os.path.exists('ready')"),
    "alarm": python(
        "import signal; signal.signal(14, lambda *_: os._exit(1)); signal.setitimer(0, 1.5)\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [14])\n"  # An interrupted call is refused too.
        "while not os.path.exists('ready') and not signal.sigpending(): pass\n"
        "signal.pthread_sigmask(signal.SIG_UNBLOCK, [14])"
    ),
    "port": python("time.sleep(.4); socket.socket().connect_ex(('127.0.0.1', PORT))"),
    "caller": python("s = socket.create_server(('127.0.0.1', PORT)); s.settimeout(.4); s.accept()"),
}


@pytest.mark.parametrize("wait", WAITS)
def test_a_wait_for_something_outside(lab, wait):
    lab.given("mkdir d; echo down > log")
    assert "waited for" in lab.refused(WAITS[wait].replace("PORT", str(free_port())))


def test_waiting_for_the_tracer_is_no_pause(lab):
    """A busy test suite looks for the same missing file now and then."""
    code = "os.access('missing', 0); end = time.time() + .7\n"
    code += "while time.time() < end: os.stat('/usr')\nos.access('missing', 0)"
    assert lab.early(python(code)).record.idle == 0


def test_a_sleep_while_another_process_has_the_file_open_for_writing(lab):
    command = python("time.sleep(time.process_time() * 10 + 1); print(open('log').read())")
    with open(lab.ws / "log", "w"):
        run = lab.start(command)
        assert lab.early("cat log")
        assert "another process" in str(run.record.reasons) or not run.record.mostly_slept
        assert run.record.idle > 0


@pytest.mark.parametrize(
    "command",
    [
        "timeout .1 bash -c 'while :; do :; done' || echo slow",
        python("import signal; signal.setitimer(0, .1)\nwhile True: pass"),
        python("import subprocess as s; s.run('while :; do :; done', shell=True, timeout=.1)"),
    ],
    ids=["program", "alarm", "message"],
)
def test_a_time_limit_of_the_commands_own(lab, command):
    """Tracing and a low priority slow a run down, so a real one might have been in time."""
    assert "time limit" in lab.refused(command)
    assert lab.early("timeout 60 true")
    assert lab.early("echo it timed out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGTERM])
def test_a_program_that_was_killed_from_outside(lab, number):
    """As by `pkill`, or for want of memory. Only a newer kernel tells of one inside a pipeline."""
    gate = lab.gate()
    command = f"bash -c '{gate.command}' victim"
    tells = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 15)
    run = lab.start(f"{command} | cat" if tells else command)
    gate.reached(run)
    for process, _ in _tasks(os.getpid()):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # The run is ending.
            if Path(f"/proc/{process}/cmdline").read_bytes().endswith(b"\0victim\0"):
                os.kill(process, number)
    assert "was killed" in run.record.cut_short


def test_a_busy_machine_does_not_hide_a_sleep():
    assert Record(0, duration=9, cpu=0.1, idle=1).mostly_slept
    assert not Record(0, duration=9, cpu=8, idle=1).mostly_slept


@pytest.mark.parametrize(
    "command",
    [
        python("time.sleep(.3); print(open('log').read()); time.sleep(.1)"),
        python("for _ in range(3): os.stat('test.py'); time.sleep(.1)"),
        f"({NAP}; {NAP}; {HALF_NAP}; : > ready) & until [ -e ready ]; do {NAP}; done; wait",
        f"echo > log; ({NAP}; {NAP}; {NAP}; {NAP}; {HALF_NAP}; echo up) > log & "
        f"until grep -q up log; do {NAP}; done; wait",
        python(
            "c = lambda: socket.socket().connect_ex(('127.0.0.1', PORT))\n"
            "c(); time.sleep(.2); s = socket.create_server(('127.0.0.1', PORT)); assert not c()"
        ),
    ],
    ids=["sleep", "source", "own file", "own log", "own port"],
)
def test_sleeping_and_waiting_for_itself_are_fine(lab, command):
    lab.given(": > log; : > test.py")
    assert lab.commit(lab.early(command.replace("PORT", str(free_port()))))[2] == 0


@pytest.mark.parametrize(
    "command",
    [
        "fallocate -l 40M big 2>&-; echo $?",
        python("import tempfile\ntry: tempfile.TemporaryFile(dir='.').write(bytes(40 << 20))\n"
               "except OSError: print('no')"),
        "echo x 2>&- >> large || echo no",
        "truncate -s 20T huge 2>&- && rm huge",
        python("open('a', 'w'); os.setxattr('a', 'user.k', bytes(9000))"),
    ],
    ids=["allocate", "fill and free", "copy up", "size", "attribute"],
)  # fmt: skip
@pytest.mark.parametrize("small", ["scratch", "ws"])
def test_a_limit_that_only_one_of_the_two_places_has(lab, command, small):
    enter_user_namespace()
    mount("tmpfs", getattr(lab, small), "size=36m")
    if small == "scratch":
        (lab.ws / "large").write_bytes(b"x" * (40 << 20) if "large" in command else b"")
    elif "large" in command:
        command = "head -c 40M /dev/zero 2>&- > large; : > large"
    run = lab.start(command)
    assert run.record.cut_short
    run.thread.join()  # which removes its files
    lab.commit(lab.early("echo fits > small"))


@pytest.mark.parametrize(
    ("setup", "chain"),
    [
        (":", ["truncate -s 8M a", "echo x >> a"]),
        (":", ["fallocate -l 1M a", "echo x >> a"]),
        ("echo 1 > a; truncate -s 8M a; echo 2 >> a", ["echo x >> a"]),
        ("fallocate -n -l 1M a || :", ["chmod 600 a"]),
        ("echo 1 > b; truncate -s 8M b", ["mv b a"]),
        ("echo 1 > a; chmod 6755 a", ["echo 2 >> a"]),
        (":", ["exec 3> a; chmod 4755 a; echo 1 >&3"]),
        (":", ["echo 1 > a; chmod 4755 a", "echo 2 >> a"]),
    ],
)
def test_holes_and_bits_land_as_they_would_or_not_at_all(lab, setup, chain):
    twin = lab.ws.with_name("twin")
    twin.mkdir()
    for folder in (lab.ws, twin):
        lab.real(f": > a; {setup}", folder)
    runs = []
    for command in chain:
        runs.append(lab.start(command, runs[-1] if runs else None))
        runs[-1].future.result()
    for command, run in zip(chain, runs, strict=True):
        lab.real(command, twin)
        lab.real(command) if run.record.reasons else lab.commit(run)
    ours, theirs = (os.stat(folder / "a") for folder in (lab.ws, twin))
    assert (ours.st_mode, ours.st_blocks // 64) == (theirs.st_mode, theirs.st_blocks // 64)


@pytest.mark.parametrize(
    "command",
    [
        "echo x 1<> a",
        "dd if=/dev/zero of=a bs=4096 seek=1 count=1 conv=notrunc status=none",
        "echo x >> a",
        ": >> a",
    ],
)
def test_a_file_with_small_holes_is_changed_early_and_keeps_them(lab, command):
    twin = lab.ws.with_name("twin")
    twin.mkdir()
    for folder in (lab.ws, twin):
        lab.real(SPARSE, folder)
    lab.commit(lab.early(command))
    lab.real(command, twin)
    ours, theirs = (folder / "a" for folder in (lab.ws, twin))
    assert ours.read_bytes() == theirs.read_bytes()
    assert ours.stat().st_blocks == theirs.stat().st_blocks < 40


@pytest.mark.parametrize("setup", ["fallocate -n -o 45056 -l 65536 a", "chmod u+s a"])
def test_a_file_that_is_only_opened_to_write_is_not_seen_without_its_holes(lab, setup):
    lab.given(f"{SPARSE}; {setup}")
    why = lab.refused(python("print(os.lseek(os.open('a', 2), 0, os.SEEK_HOLE))"))
    assert "holes" in why or "setuid" in why


@pytest.mark.parametrize("lab", ["root"][bool(os.geteuid()) :], indirect=True)
def test_nor_without_its_capability(lab):
    lab.given(SPARSE)
    os.setxattr(lab.ws / "a", "security.capability", struct.pack("<5I", 0x2000001, 0x2000, 0, 0, 0))
    assert "extended attribute" in lab.refused(": >> a; " + python("print(os.listxattr('a'))"))


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        (f"{SPARSE}; chmod 0 a", "chmod 600 a"),
        (f"{SPARSE}; chmod 200 a", "echo x >> a; chmod 600 a"),
        ("echo 1 > a; fallocate -n -l 1M a; chmod 0 a", "chmod 600 a"),
    ],
)
@pytest.mark.parametrize("lab", ["user"], indirect=True)
def test_an_unreadable_file_may_have_what_a_copy_lacks(lab, setup, command):
    lab.given(setup)
    assert "cannot be read" in lab.refused(command)


@pytest.mark.parametrize(
    ("name", "command"),
    [("a", "echo 2 >> a"), ("a", ": >> a"), ("d", "echo 1 > d/new"), ("d", "rmdir d; mkdir d")],
)
def test_flags_that_chattr_gave(lab, name, command):
    lab.given("echo 1 > a; mkdir d")
    fd = os.open(lab.ws / name, os.O_RDONLY)
    [flags] = struct.unpack("l", fcntl.ioctl(fd, FS_IOC_GETFLAGS, bytes(8)))
    fcntl.ioctl(fd, FS_IOC_SETFLAGS, struct.pack("l", flags | FS_NODUMP_FL))
    os.close(fd)
    assert "flags" in lab.refused(command)


def test_flags_that_cannot_be_seen_are_not_taken_to_be_alike(lab, monkeypatch):
    """As when the host is out of descriptors."""
    monkeypatch.setattr(metadata, "_flags", lambda path: None)
    assert "flags" in lab.refused("echo 1 > new")


def test_an_edit_in_a_folder_that_is_closed_to_writing(lab):
    """A real run needs only the file, and promotion needs its folder."""
    lab.given("mkdir d; echo 1 > d/a; chmod 555 d")
    command = "echo 1 > b; echo 2 >> d/a"
    if os.geteuid():
        assert "cannot write to it" in lab.refused(command)
    else:
        lab.matches_bash(command)


def test_an_attribute_that_an_overlay_hides(lab):
    lab.given("echo 1 > a")
    os.setxattr(lab.ws / "a", "user.overlay.k" if os.geteuid() else "trusted.k", b"v")
    for command in ("echo 2 >> a", "cp -a a b", python("print(os.listxattr('a'))")):
        assert "extended attribute" in lab.refused(command)
    assert lab.early("cp a b; ls -l a")


def hand_down_an_acl(folder):
    entries = [(1, 7, -1), (2, 6, os.geteuid()), (4, 5, -1), (0x10, 7, -1), (0x20, 5, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    os.setxattr(folder, "system.posix_acl_default", value)


@pytest.mark.parametrize("giver", ["d", "scratch"])
def test_a_copy_takes_no_acl_from_its_folder(lab, giver):
    """What was there before its folder got a default ACL has none, and nor has what moves in."""
    twin = lab.ws.with_name("twin")
    twin.mkdir()
    for folder in (lab.ws, twin):
        lab.real("mkdir -p d/old moved; : > d/a", folder)
        hand_down_an_acl(folder / "d" if giver == "d" else lab.scratch)
    chain = ["echo 1 >> d/a; : > d/old/b; mv moved d; mkdir new", "tee -a d/a d/{old,moved}/c e"]
    for command, run in zip(chain, lab.chain(*chain), strict=True):
        assert lab.commit(run) == lab.real(command, twin)
    assert snapshot(lab.ws) == snapshot(twin)


@pytest.mark.parametrize("layout", ["--separate-git-dir ../git .", ".."])
def test_the_index_of_a_repository_that_is_kept_outside_the_workspace(lab, layout):
    lab.given(f"git init -q {layout}; echo 1 > a; git add a")
    assert "git recorded the inode" in lab.refused("echo 22 > a; git add a")
    assert lab.early("cd $(mktemp -d); git init -q; echo 1 > a; git add a")


def test_the_scheduling_of_a_process_outside(lab):
    assert "outside the sandbox" in lab.refused(python(f"os.sched_getaffinity({os.getpid()})"))
    assert lab.commit(lab.early(python("os.sched_getaffinity(os.getpid())")))[2] == 0


def test_a_change_before_the_first_look_spoils_nothing(lab):
    lab.given("echo 1 > a")
    gate = lab.gate()
    run = lab.start(f"{gate.command}; cat a made > b")
    gate.reached(run)
    lab.given("sed -i s/1/2/ a; echo 3 > made")
    gate.open()
    lab.commit(run)
    assert (lab.ws / "b").read_text() == "2\n3\n"


def test_a_change_that_was_undone_ends_the_run_at_once(lab):
    gate = lab.gate()
    run = lab.start(f"[ -e a ]; {gate.command}")
    gate.reached(run)
    lab.given(": > a; rm a")
    assert run.future.result(60).incomplete == f"{lab.ws}/a changed during the run"


@pytest.mark.parametrize(
    ("command", "why"),
    [(": > b; [ a -nt b ]", "times or inode"), ("find . -mmin 1", "the time")],
)
def test_a_flaw_is_known_while_the_run_goes_on(lab, command, why):
    lab.given(": > a")
    gate = lab.gate()
    run = lab.start(f"{command}; {gate.command}")
    gate.reached(run)
    wait_until(lambda: (found := run.doom()) and why in str(found.reasons))


def test_a_holder_is_found_without_a_lease(lab):
    """While one is held, an outsider's non-blocking open fails."""
    lab.given("echo 1 > a")
    run = lab.early("echo 2 >> a")
    assert lab.outdated(run) == []
    with open(lab.ws / "a"):
        assert lab.outdated(run) == [f"holders:{lab.ws}/a"]


def test_a_holder_that_opened_the_file_by_a_name_that_has_gone(lab):
    with open(lab.ws / "old", "w"):
        lab.given("ln old a; rm old")
        assert lab.outdated(lab.early("echo 2 >> a")) == [f"holders:{lab.ws}/a"]


def test_no_source_asks_for_a_lease():
    """A race with an outsider would seldom hit the microseconds for which one is held."""
    sources = [p for p in Path(versions.__file__).parent.rglob("*") if p.suffix in (".py", ".c")]
    assert len(sources) > 20
    assert [path.name for path in sources if "F_SETLEASE" in path.read_text()] == []
