"""Honest but unusual commands, at the places where an overlay or the tracer could mislead them."""

import ctypes
import os
import socket
import struct

import pytest

from inorder._sandbox.layout import Mounts
from tests.sandbox.support import enter_user_namespace, mount

NOBODY_IN_PARTICULAR = 0xFFFFFFFF
MS_BIND = 0x1000


def python(code):
    return f"python - <<'END'\nimport mmap, os, socket\n{code}\nEND"


def acl(group, named_user=None):
    """A POSIX ACL as the kernel stores it: the owner has all rights, and others none."""
    entries = [(1, 7, NOBODY_IN_PARTICULAR), (4, group, NOBODY_IN_PARTICULAR)]
    if named_user is not None:
        entries += [(2, 7, named_user), (0x10, 7, NOBODY_IN_PARTICULAR)]
    entries = sorted([*entries, (0x20, 0, NOBODY_IN_PARTICULAR)])
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def is_rejected(lab, run):
    return bool(run.record.reasons or lab.outdated(run))


@pytest.mark.parametrize(
    ("change", "look"), [("rm -r d", "cat d/x"), ("chmod 700 d", "stat -c %a d"), ("rm -r d", "ls")]
)
def test_a_directory_changes_after_a_child_got_its_copy(lab, change, look):
    if look == "ls":  # where the overlay, and not the tracer, lists a directory
        enter_user_namespace()
        mount("tmpfs", lab.ws)
    lab.given("mkdir d")
    parent, gate = lab.early("echo 1 > d/x"), lab.gate()
    child = lab.start(f"{gate.command}; {look}", parent)
    gate.reached(child)
    lab.commit(parent)
    lab.given(change)
    gate.open()
    assert is_rejected(lab, child), child.record.stdout


@pytest.mark.parametrize(
    "keep", ["chmod +x out", "mv out t; mv t out", "cp -p out t; mv t out", "touch -r t0 out"]
)
def test_an_inherited_mtime_is_not_renewed_by_a_child(lab, keep):
    lab.given("printf 'out: in\\n\\tcp in out\\n' > Makefile; echo old > in")
    *runs, build = lab.chain(": > t0; make -s", "echo new > in", keep, "make -q")
    for run in runs:
        lab.commit(run)
    assert lab.real("make -q")[2] == 1
    assert lab.commit(build)[2] == 1


def test_bytecode_that_an_ancestor_compiled_is_fine(lab):
    show = "python -Sc 'import m; print(m.x)'"
    runs = lab.chain("echo x = 1 > m.py", show, show, "echo x = 22 > m.py", show)
    assert [lab.commit(run)[0] for run in runs] == [b"", b"1\n", b"1\n", b"", b"22\n"]


def test_gits_untracked_cache_stands_for_a_listing(lab):
    lab.given("git init -q; git config core.untrackedCache true; mkdir d; : > d/a; git add d")
    lab.given("touch -d @1000 . d d/a; git commit -qm one; git status; git status")
    run = lab.early("git status -s")
    assert lab.outdated(run) == []
    lab.given(": > d/new")
    assert is_rejected(lab, run)


@pytest.mark.parametrize("command", ["mv link/ x", "mv d/. x", "mv d/e/.. x", "mv -T d dangling/"])
def test_a_rename_that_names_a_directory_indirectly(lab, command):
    lab.given("mkdir -p d/e; ln -s d link; ln -s nowhere dangling")
    assert lab.matches_bash(command)[0][2] == 1


@pytest.mark.parametrize(
    "command",
    [
        python("os.chdir('d/e'); os.rename('../../d', '../../x'); print(os.getcwd())"),
        python("fd = os.open('d', 0); os.rename('d', 'x'); print(os.listdir(fd))"),
    ],
    ids=["directory", "descriptor"],
)
def test_renaming_a_directory_that_the_run_is_using(lab, command):
    lab.given("mkdir -p d/e")
    assert "is using" in lab.refused(command)


def test_a_missing_file_outside_the_overlays(lab):
    missing = lab.elsewhere / "missing"
    lab.matches_bash(f"unlink {missing}; rmdir {missing}")
    assert "overlay" in lab.refused(python(f"os.rename('{missing}', '{missing}2')"))


@pytest.mark.parametrize("command", ["chmod 600 d/s", "mv d/s t", "mv d e", "touch -c p"])
def test_an_outsiders_socket_or_fifo_keeps_its_inode(lab, command):
    lab.given("mkdir d; mkfifo p")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(lab.ws / "d/s"))
        assert "socket or FIFO" in lab.refused(command)


def test_a_file_that_the_run_has_mapped_before_it_writes_it(lab):
    lab.given("echo 1 > a; cp /bin/bash shell")
    code = "m = mmap.mmap(os.open('a', 0), 0, prot=1); os.write(os.open('a', 1), b'2'); print(m[0])"
    assert "mapped" in lab.refused(python(code))
    assert "mapped" in lab.refused("./shell -c 'echo >> shell'")
    lab.matches_bash(python("text = open('a').read(); open('a', 'w').write(text * 2)"))


def test_a_path_beneath_a_directory_that_the_run_has_closed(lab):
    lab.given("mkdir -p d/e; echo 1 > d/e/f")
    run = lab.start("top=$PWD; cd d/e; chmod 0 $top/d; cat f; chmod 755 $top/d")
    run.future.result()
    lab.given("echo 2 > d/e/f")
    assert is_rejected(lab, run)


def test_a_directory_that_could_not_be_removed_is_still_the_real_one(lab):
    lab.given("mkdir -p d/sub; touch d/old{1..20}")
    command = "rmdir d; touch d/new{1..20}; find d; " + python("print(os.stat('d')[1:4])")
    run = lab.start(command)
    if Mounts.read().type_of(str(lab.ws)) == "ext4" == Mounts.read().type_of(str(lab.scratch)):
        assert lab.commit(run) == lab.real(command)
    else:
        assert "shows the order" in run.record.barriers[0]


def test_a_directory_that_is_made_again_loses_its_attributes(lab):
    lab.given("mkdir d")
    os.setxattr(lab.ws / "d", "user.old", b"1")
    assert "extended attributes" in lab.refused("rmdir d; mkdir d")


def test_a_default_acl_decides_a_new_files_mode(lab):
    lab.given("mkdir d")
    run = lab.early(": > d/new")
    os.setxattr(lab.ws / "d", "system.posix_acl_default", acl(group=7))
    assert lab.outdated(run) == [f"acl:{lab.ws}/d"]
    lab.matches_bash(": > d/new; mkdir d/sub", ": > d/sub/new; : > d/other")


@pytest.mark.parametrize(("path", "kind"), [("d", "access"), ("d", "default"), ("d/a", "access")])
def test_an_acl_that_names_another_user(lab, path, kind):
    lab.given("mkdir d; echo 1 > d/a")
    os.setxattr(lab.ws / path, f"system.posix_acl_{kind}", acl(group=5, named_user=4242))
    command = "echo 2 >> d/a; : > d/b"
    if os.geteuid():
        assert "ACL" in lab.refused(command)
    else:
        lab.matches_bash(command)


@pytest.mark.parametrize(
    "command",
    [
        "echo 2 | diff -u a -",
        "diff -c <(echo 1) <(echo 2)",
        "echo | stat -c %y -",
        "printf '%.4(%Y)T'",
        "declare -p",
        "set | grep PID",
    ],
)
def test_what_reads_the_clock_in_passing_is_not_exact(lab, command):
    lab.given("echo 1 > a")
    assert lab.start(command).record.clock != "exact"


@pytest.mark.parametrize(
    "command", ["find . -printf %i", "find . -inum 5", "find a -printf %A@", "find . -anewer a"]
)
def test_find_shows_what_has_no_version(lab, command):
    lab.given("echo 1 > a")
    assert "no version" in lab.refused(command)


def test_the_resolvers_port_may_be_redirected(lab):
    # A UDP connect sends nothing.
    assert "name server" in lab.refused(python("socket.socket(type=2).connect(('127.0.0.1', 53))"))


def test_raising_a_hard_limit(lab):
    command = "ulimit -n 100; ulimit -Sn 50; ulimit -Sn 100; ulimit -n"
    lab.matches_bash(command)
    if os.geteuid():
        lab.matches_bash(f"{command}; ulimit -n 200")
    else:
        assert "hard limit" in lab.refused(f"{command}; ulimit -n 200")


def test_the_commands_path_does_not_choose_the_shell(lab):
    lab.given("mkdir bin; cp /bin/echo bin/bash")
    run = lab.early("echo ${BASH_VERSION:+bash}", env={"PATH": f"{lab.ws}/bin"})
    assert run.record.stdout == b"bash\n"


@pytest.mark.parametrize("show", ["rm -rv d", "cp -rv d e", python("print(os.listdir('d'))")])
def test_the_order_of_new_names_on_another_file_system(lab, show):
    enter_user_namespace()
    mount("tmpfs", lab.ws)
    lab.given("mkdir d; : > d/old")
    assert "shows the order" in lab.refused(f": > d/new; {show}")
    lab.early(": > d/new; cp -r d e; rm -r d")


def test_a_failed_change_leaves_a_directorys_times_to_be_read(lab):
    lab.given("mkdir -p d/full/x")
    run = lab.early("rmdir d/full; " + python("print(os.stat('d'))"))
    lab.given("touch d")
    assert f"times:{lab.ws}/d" in lab.outdated(run)


@pytest.mark.parametrize("failure", ["rmdir a", "mkdir n; " + python("os.rename('n', 'a')")])
def test_a_file_that_could_not_be_removed_is_still_the_one_that_others_hold(lab, failure):
    lab.given("echo 1 > a")
    with open(lab.ws / "a"):
        assert is_rejected(lab, lab.start(f"{failure}\necho 2 >> a"))
        lab.matches_bash("rm a; echo 2 > a; echo 3 >> a", "rm a; echo 4 > a; chmod +x a")


def test_a_failed_removal_and_an_edit_leave_the_directorys_mtime(lab):
    lab.given("mkdir d; echo 1 > d/a; touch -d @1000 d")
    lab.commit(lab.early("rmdir d/a; echo 2 >> d/a"))
    assert lab.given("cat d/a; stat -c %Y d") == b"1\n2\n1000\n"


def test_a_directory_changes_before_make_first_looks_at_it(lab):
    lab.given("mkdir d; printf 'out: d\\n\\ttouch out\\n' > Makefile")
    gate = lab.gate()
    run = lab.start(f": > out; {gate.command}; make -q")
    gate.reached(run)
    lab.given("sleep 0.05; : > d/new")  # longer than a tick of the file system's clock
    gate.open()
    assert run.record.exit_code == 1
    assert is_rejected(lab, run)
    assert lab.real(": > out; make -q")[2] == 0


@pytest.mark.parametrize("name", ["cwd/a", "root/etc/passwd", "mountstats", "net/dev"])
def test_a_threads_folder_in_proc_is_judged_like_proc_self(lab, name):
    lab.given("echo 1 > a")
    code = "open(os.path.join('/', 'proc/self/task', str(os.getpid()), '{}')).read()"
    assert "the command" in lab.refused(python(code.format(name)))
    lab.early(python(code.format("stat")))


def test_a_script_is_told_of_the_real_file_system(lab):
    code = "for p in '.', 'new', '/usr': s = os.statvfs(p); print(s.f_flag, s.f_fsid, s.f_blocks)"
    lab.matches_bash(": > new; " + python(code))


def test_a_copy_within_the_kernel_from_outside_the_overlays(lab):
    source = lab.elsewhere / "a"
    lab.given(f"echo 1 > {source}")
    code = "os.copy_file_range(os.open('{}', 0), os.open('copy', os.O_CREAT | os.O_WRONLY), 9)"
    lab.matches_bash(python(f"print({code.format(source)})"))
    ends = f"a, b = os.open('{source}', 0), os.open('b', os.O_CREAT | os.O_WRONLY)"
    copies = "[os.copy_file_range(a, b, *n) for n in [(1,), (9, 0, 5), (9,), (9,)]]"
    lab.matches_bash(python(f"{ends}; print({copies}, os.lseek(a, 0, 1), os.lseek(b, 0, 1))"))
    lab.matches_bash(python(f"{ends}; os.copy_file_range(a, os.open('b', os.O_APPEND | 1), 1)"))
    lab.matches_bash(f"cp {source} a; cat {source} > b", python(code.format("a")))


@pytest.mark.parametrize("change", ["echo 2 >> d/a", ": > d/new", "rm d/a"])
def test_a_second_mount_of_what_the_run_changes(lab, change):
    second = lab.elsewhere / "second"
    lab.given(f"mkdir d {second}; echo 1 > d/a")
    enter_user_namespace()
    assert ctypes.CDLL(None).mount(bytes(lab.ws / "d"), bytes(second), None, MS_BIND, None) == 0
    assert "second mount" in lab.refused(f"{change}; cat {second}/*")
    lab.early(f"cat d/a {second}/a > b")
