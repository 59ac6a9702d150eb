"""Each way in which a sandboxed run is known to differ from a real one."""

import mmap
import os
import signal
import socket
import subprocess
from subprocess import PIPE

import pytest

from inorder._sandbox import holders
from inorder._sandbox import run as run_module
from inorder._sandbox.layout import Mounts
from inorder._sandbox.trace import Trace
from tests.sandbox.support import enter_user_namespace, mount, python, wait_until


def test_dash_with_background_jobs_sees_no_failed_call(lab):
    loop = "for i in $(seq 60); do true & for j in $(seq 30); do [ -d /usr ] || echo no; done; done"
    assert lab.early(f"sh -c '{loop}; wait'").record.stdout == b""


def test_notification_ids_are_consecutive(lab):
    traces, parse = [], Trace.parse
    run_module.Trace.parse = lambda report: traces.append(parse(report)) or traces[-1]
    lab.early("for i in {1..500}; do [ -d /usr ]; done")
    assert traces[-1].tagged("exit")
    assert not traces[-1].tagged("gap")


@pytest.mark.parametrize(
    ("what", "reason"),
    [
        ("listener", "trace or filter"),
        ("int80", "another architecture"),
        ("x32", "does not know"),
        ("undumpable", "untraceable"),
        ("unknown", "system call 500"),
    ],
)
def test_what_cannot_be_traced_is_a_barrier(lab, what, reason):
    assert reason in lab.refused(f"probe {what} || true")


def test_interpreters_and_the_loader_are_read(lab):
    lab.given("cp /bin/cat interpreter; echo '#!./interpreter' > script; chmod +x script")
    run = lab.early("./script")
    assert any("/ld-" in read.resource for read in run.record.reads)
    lab.given("cp /bin/echo interpreter")
    assert lab.outdated(run) == [f"file:{lab.ws}/interpreter"]


def test_a_lower_layer_that_changes_under_the_run(lab):
    gate = lab.gate()
    run = lab.start(f"cat late; {gate.command}; ls; cat late")
    gate.reached(run)
    lab.given("echo here > late")
    gate.open()
    assert "late changed during the run" in run.record.incomplete


def test_renaming_a_lower_directory(lab):
    lab.given("git init -q; mkdir d; echo 1 > d/f; git add d")
    lab.given("mkdir -p t/u/v full/x; ln -s nowhere t/l; echo 2 > t/u/f; chmod 750 t/u")
    lab.matches_bash("mv t s; mkdir n", "mv n s/u; mv s t; ls -R t", "cd t; mv u w; cat w/f")
    moved = lab.start("git mv d e").record  # It works, though the index then bars its reuse.
    assert (moved.exit_code, moved.stderr) == (0, b"")
    assert "renamed the directory" in lab.refused("mv -T t full")
    assert "deleted" in lab.refused("mkdir gone; cd gone; rmdir ../gone; ls")


def test_copy_up_keeps_the_inode_that_the_run_sees(lab):
    lab.given("echo 1 > a")
    code = "i = os.stat('a')[1]; f = open('a', 'a'); print(i == os.stat('a')[1] == os.fstat(3)[1])"
    assert lab.early(python(code)).record.stdout == b"True\n"


@pytest.mark.parametrize("command", ["stat -c %z a", "ls -i a", "ls -l a", "find a -printf %T@"])
def test_showing_what_promotion_changes(lab, command):
    lab.given("echo 1 > a")
    lab.early(command)
    assert "promotion changes" in lab.refused(f"echo 2 >> a; {command}")
    assert "promotion changes" in lab.refused(command, lab.early("echo 2 >> a"))


def test_other_owners_are_shown_and_respected(lab):
    command = "stat -c '%U %G' /etc/passwd /tmp /usr; [ -w /usr ]; echo $?; [ -w /tmp ]; echo $?"
    assert lab.commit(lab.early(command)) == lab.real(command)
    if os.geteuid():
        command = "echo x >> /etc/passwd; mkdir /usr/x; cat /etc/shadow"
        assert lab.commit(lab.early(command)) == lab.real(command)


@pytest.fixture
def foreign(lab):
    """A directory that all may write, of an owner or group that a namespace does not map."""
    folder = lab.ws / "foreign"
    folder.mkdir()
    folder.chmod(0o777)
    if os.geteuid() == 0:
        os.chown(folder, 4242, 4242)
        return folder
    return folder.parents[2]  # /tmp: nothing beneath it can be given away without root


def test_writing_beneath_another_owner(lab, foreign):
    if os.geteuid() and foreign.name == "foreign":
        assert "has another owner" in lab.refused("echo 1 > foreign/f")
    elif os.geteuid():
        assert "has another owner" in lab.refused(f"chmod 1777 {foreign}")
    else:
        lab.matches_bash("echo 1 > foreign/f")


def test_opening_for_writing_without_writing(lab):
    lab.given("echo 1 > a; touch -d 2001-01-01 a")
    assert lab.early("cat 0<> a").record.writes == ()


def test_device_inode_and_link_counts_are_the_real_ones(lab):
    lab.given("mkdir -p d/e d/f; : > d/x")
    look = python(
        "print([os.stat(p)[:4] for p in ('.', 'd', 'd/x')], os.fstat(os.open('d', 0))[:4])"
    )
    assert lab.early(look).record.stdout == lab.real(look)[0]
    runs = lab.chain("mkdir d/g d/h", f"rmdir d/e; {look}")
    assert [lab.commit(run)[0] for run in runs][1] == lab.real(look)[0]


def test_the_order_of_a_listing_is_the_real_one(lab):
    lab.given("mkdir d; cd d; for i in {1..300}; do : > old$i; done")
    parent = lab.early("cd d; rm old1*; for i in {1..40}; do : > new$i; done; mkdir n; : > n/a")
    child = lab.start(": > d/last; : > d/n/b; echo >> d/old2; rm d/new3; find .", parent)
    if Mounts.read().type_of(str(lab.ws)) == "ext4" == Mounts.read().type_of(str(lab.scratch)):
        lab.commit(parent)
        assert lab.commit(child) == lab.real("find .")
    else:
        assert "shows the order" in child.record.barriers[0]


def test_a_large_directory_can_be_emptied_while_it_is_listed(lab):
    lab.given("mkdir d; cd d; seq -f %0100g 700 | xargs touch")
    code = "for entry in os.scandir('d'): os.unlink(entry)\nos.rmdir('d')"
    assert lab.commit(lab.early(python(code)))[2] == 0
    assert not (lab.ws / "d").exists()


def test_a_write_outside_the_overlays(lab):
    assert "outside the overlays" in lab.refused(f"echo x > {lab.elsewhere}/f || true")
    assert not (lab.elsewhere / "f").exists()


def test_a_rename_between_overlays(lab):
    lab.env["HOME"] = str(lab.elsewhere / "home")
    lab.given("mkdir ~; : > a")
    assert "another overlay" in lab.refused("mv a ~")
    assert "another overlay" in lab.refused("exec 3> ~/n; mv ~/n a; echo 1 >&3")
    if Mounts.read().point_of(str(lab.ws)) == Mounts.read().point_of(str(lab.elsewhere)):
        move = python("os.rename(os.path.expanduser('~/n'), 'a')")
        made = "echo 1 > ~/n; chmod 750 ~/n"
        lab.matches_bash(f"{made}; {move}\ncat a; ls ~", f"{made}; mv ~/n b; stat -c %a a b")


def test_an_edit_promoted_after_a_real_build_is_newer_than_it(lab):
    lab.given("printf 'out: in\\n\\tcp in out\\n' > Makefile; echo old > in")
    edit = lab.early("echo new > in")
    lab.given("make")
    build = lab.early("make -s; cat out", edit)
    lab.commit(edit)
    assert lab.real("make -q")[2] == 1
    assert lab.commit(build)[0] == b"new\n"
    assert lab.real("make -q")[2] == 0


def test_promotion_keeps_chosen_mtimes_and_leaks_no_attributes(lab):
    lab.given("echo 1 | tee a b c; touch -d @1000 b c; chmod 444 c")
    lab.commit(
        lab.early("echo 2 >> a; touch -d @2000 a; chmod 600 b; mv c d; mkdir e; touch -r a e")
    )
    assert [(lab.ws / name).stat().st_mtime for name in "abde"] == [2000, 1000, 1000, 2000]
    assert not any(os.listxattr(path) for path in lab.ws.iterdir())


def test_an_edit_in_place_leaves_its_directorys_mtime(lab):
    lab.given("mkdir d; echo 1 > d/a; touch -d @1000 d")
    look = python("print(os.stat('d')[8])")
    edit, child = lab.chain("echo 2 >> d/a", look)
    lab.commit(edit)
    assert lab.commit(child)[0] == lab.real(look)[0] == b"1000\n"
    edit, child = lab.chain("echo 3 >> d/a", look)
    lab.given("touch d")
    lab.commit(edit)
    assert lab.outdated(child) == [f"mtime:{lab.ws}/d"]


def test_a_dirty_shared_mapping(lab):
    lab.given("echo 1 > a")
    with open(lab.ws / "a", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[0] = ord("2")
    run = lab.start("cat a")
    if not run.record.reasons:  # with no disk beneath, the mapping is a barrier
        assert (run.record.stdout, lab.outdated(run)) == (b"2\n", [])
    mapping[0] = ord("3")
    if run.record.reasons:
        assert "open for writing" in run.record.reasons[0]
    else:
        assert lab.outdated(run) == [f"file:{lab.ws}/a"]
    mapping.close()
    assert lab.early("cat a").record.stdout == b"3\n"


@pytest.mark.parametrize("kind", ["ramfs", "tmpfs", "overlay"])
def test_a_mapping_with_no_disk_beneath_whose_descriptor_was_closed(lab, kind):
    enter_user_namespace()
    mount("ramfs" if kind == "ramfs" else "tmpfs", lab.ws)
    if kind == "overlay":
        cover_with_overlay(lab.ws)
    lab.given("echo 1 > a")
    read, edit = lab.early("cat a"), lab.early("echo 3 >> a")
    assert lab.outdated(read) == lab.outdated(edit) == []
    code = (  # Python's own mmap would keep a descriptor.
        "import ctypes, mmap, os; fd = os.open('a', os.O_RDWR)\n"
        "assert ctypes.CDLL(None).mmap(None, 1, 3, mmap.MAP_SHARED, fd, None) != -1\n"
        "os.close(fd); os.write(1, b'mapped\\n'); os.read(0, 1)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["python", "-c", code], cwd=lab.ws, env=lab.env, **pipes) as outsider:
        assert outsider.stdout.readline() == b"mapped\n"
        assert "open for writing" in lab.refused("cat a")
        assert lab.outdated(edit) == [f"holders:{lab.ws}/a"]


def test_times_that_a_script_has_seen_still_count_when_they_are_shown(lab):
    (lab.ws / "look.py").write_text(f"import os\nos.stat({str(lab.base)!r})")

    def read(command):
        return {each.resource for each in lab.early(command).record.reads}

    assert f"times:{lab.base}" not in read("python look.py")
    assert f"times:{lab.base}" in read(f"python look.py; stat -c %Y {lab.base}")


def cover_with_overlay(folder):
    layers = {name: folder / name for name in ("lowerdir", "upperdir", "workdir")}
    for layer in layers.values():
        layer.mkdir()
    mount("overlay", folder, ",".join(f"{name}={layer}" for name, layer in layers.items()))


def coarsen(lab):
    enter_user_namespace()
    mount("ramfs", lab.ws)


def test_coarse_timestamps(lab):
    coarsen(lab)
    for _ in range(5):
        (lab.ws / "a").write_text("1")
        parent, child = lab.chain("cat a; printf 1 > b", "cat b")
        lab.commit(parent)
        (lab.ws / "b").write_text("2")  # within the tick of the promotion
        assert f"file:{lab.ws}/b" in lab.outdated(child)
    assert sorted(os.listdir(lab.ws)) == ["a", "b"]


def test_a_signature_is_taken_only_after_its_tick(lab):
    coarsen(lab)
    for _ in range(8):
        before, after = lab.gate(), lab.gate()
        run = lab.start(f"{before.command}; read -r _ < a; {after.command}")
        before.reached(run)
        (lab.ws / "a").write_text("1")
        before.open()
        after.reached(run)
        (lab.ws / "a").write_text("2")  # within the same tick, unless the tracer waited
        after.open()
        if run.record.reasons:  # the file was made after the watch on its folder began
            assert run.record.reasons == (f"{lab.ws}/a changed during the run",)
        else:
            assert lab.outdated(run) == [f"file:{lab.ws}/a"]


def test_a_directory_that_the_run_opens_up(lab):
    lab.given("mkdir d; echo 1 > d/f; chmod 0 d")
    command = "chmod 700 d; cat d/f"
    if os.geteuid():
        assert f"opened a way to {lab.ws}/d/f" in lab.refused(command)
    else:
        read = {each.resource: each.version for each in lab.early(command).record.reads}
        assert read[f"file:{lab.ws}/d/f"].startswith("100644")


def test_the_hosts_sockets_and_fifos_are_not_reached(lab):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(lab.elsewhere / "s"))
        server.listen()
        server.setblocking(False)
        connect = python(f"socket.socket(socket.AF_UNIX).connect('{lab.elsewhere}/s')")
        assert "outside the sandbox" in lab.refused(connect)
        with pytest.raises(BlockingIOError):
            server.accept()
    os.mkfifo(lab.elsewhere / "p")
    reader = os.open(lab.elsewhere / "p", os.O_RDONLY | os.O_NONBLOCK)
    assert "FIFO" in lab.refused(f"echo leak > {lab.elsewhere}/p")
    assert os.read(reader, 9) == b""


def test_a_missing_socket_is_an_absence(lab):
    run = lab.early(python("print(socket.socket(socket.AF_UNIX).connect_ex('s'))"))
    lab.given(": > s")
    assert f"file:{lab.ws}/s" in lab.outdated(run)


@pytest.mark.parametrize(
    ("kind", "name"), [(socket.SOCK_STREAM, "tcp"), (socket.SOCK_DGRAM, "udp")]
)
def test_the_hosts_ports(lab, kind, name):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        bind = python(f"socket.socket(type={kind.value}).bind(('127.0.0.1', {port}))")
        if kind == socket.SOCK_STREAM:
            run = lab.early(bind)
            server.listen()
            assert lab.outdated(run) == [f"port:tcp/{port}"]
        assert f"port {port}" in lab.refused(f"echo x > /dev/{name}/127.0.0.1/{port}")
        assert f"port {port}" in lab.refused(bind)


def test_an_address_that_is_not_loopback(lab):
    # A bind sends nothing, wherever the address is.
    assert "the network" in lab.refused(python("socket.socket().bind(('192.0.2.1', 0))"))


def test_a_daemon(lab):
    assert "left a process running" in lab.refused("tail -f /dev/zero > /dev/null 2>&1 &")


@pytest.mark.parametrize("path", ["proc/uptime", "proc/1/status", "proc/net/dev", "sys/power"])
def test_kernel_files_are_refused(lab, path):
    lab.given("ln -s / root")
    reason = lab.refused(f"cat root/{path}")
    assert "no version" in reason or "outside the sandbox" in reason


def test_the_kernel_files_that_tools_need_are_not(lab):
    lab.given("ln -s / root")
    lab.early("cd root; cat proc/filesystems proc/self/maps sys/fs/selinux dev/tty")
    assert "belongs to the kernel" in lab.refused("echo 1 > root/proc/self/stat")
    assert "listed the processes" in lab.refused("ls root/proc")
    assert "device" in lab.refused(": < /dev/ptmx")


def test_a_link_that_another_thread_retargets(lab):
    lab.given("printf a > a; printf b > b")
    record = lab.start("probe moving-link").record
    read = {each.resource for each in record.reads}
    if record.reasons:
        overlap = f"{lab.ws}/link was relinked while another process was following it"
        assert record.reasons == (overlap,)
    else:
        assert {f"file:{lab.ws}/{c}" for c in record.stdout.decode()} <= read


def test_a_name_that_another_thread_rewrites(lab):
    record = lab.start("probe moving-name").record
    written = {name for name in record.writes if name.startswith("file:")}
    if record.reasons:
        assert record.incomplete.endswith("was written without a traced system call")
    else:
        assert written
        assert written <= {read.resource for read in record.reads}


def test_a_write_that_the_trace_does_not_explain(lab):
    gate = lab.gate()
    run = lab.start(gate.command)
    gate.reached(run)
    with open(run.layer.locate(str(lab.base)) + "-unseen", "w"):
        gate.open()
    assert "without a traced system call" in run.record.incomplete


def test_kill_aimed_at_a_host_process(lab):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as victim:
        for command in [f"kill {victim.pid}", f"kill -0 {victim.pid}"]:
            assert "outside the sandbox" in lab.refused(command)
        assert victim.poll() is None
    # The child is past its last traced call when the signal comes, which would spoil the trace.
    child = "mkfifo p; { echo; while :; do :; done; } > p & read -r _ < p"
    assert lab.early(f"{child}; kill %1; wait %1").record.exit_code == 128 + signal.SIGTERM


def test_a_setuid_program(lab):
    lab.given("cp /bin/true t; chmod u+s t")
    assert "setuid" in lab.refused("./t")


def test_a_file_that_a_host_process_holds_open(lab):
    lab.given("echo 1 > log")
    append, replace = lab.early("echo 2 >> log"), lab.early("sed -i s/1/2/ log")
    with open(lab.ws / "log"):
        assert lab.outdated(append) == [f"holders:{lab.ws}/log"]
        assert lab.outdated(replace) == []  # a real sed -i leaves the holder behind too
    lab.commit(append)


MAPS_LOG = "import mmap; f = open('log'); m = mmap.mmap(f.fileno(), 0, prot=1); print(flush=True)"


def test_only_a_real_process_that_maps_a_file_holds_it(lab):
    lab.given("echo 1 > log")
    append, stays = lab.early("echo 2 >> log"), f"{MAPS_LOG}; open('mapped', 'w'); time.sleep(60)"
    other = lab.start(python(f"import time; {stays}"))
    wait_until(lambda: any(r.resource.endswith("/mapped") for r in other.reads_so_far()))
    assert holders.held([f"{lab.ws}/log"])
    assert lab.outdated(append) == []
    real = ["python", "-c", f"{MAPS_LOG}; f.close(); import sys; sys.stdin.read()"]
    with subprocess.Popen(real, cwd=lab.ws, env=lab.env, stdin=PIPE, stdout=PIPE) as holder:
        holder.stdout.readline()
        assert lab.outdated(append) == [f"holders:{lab.ws}/log"]


def test_a_lower_priority_cannot_be_seen(lab):
    assert "priority" in lab.start(python("print(os.nice(0))"), background=True).record.barriers[0]


def test_the_scratch_folder_cannot_be_seen(lab):
    assert "scratch" in lab.refused(f"ls -R {lab.scratch}")
