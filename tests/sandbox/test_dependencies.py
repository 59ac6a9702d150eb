"""What makes a finished run stale, what does not, and how a child is bound to its ancestors."""

import os

import pytest

from inorder._sandbox import policy, validation
from inorder._sandbox.evidence import Read
from inorder._sandbox.locks import Locks
from tests.sandbox.support import wait_until

TREE = "mkdir d e; echo one > a; echo d > d/f; echo e > e/f; ln -s d link; echo out > ../out"


@pytest.mark.parametrize(
    ("command", "change", "resource"),
    [
        ("cat a", "echo two > a", "file:ws/a"),
        ("cat a", "cp -p a ../t; echo two > a; touch -r ../t a", "file:ws/a"),
        ("[ -x a ]", "chmod +x a", "file:ws/a"),
        ("sh -c 'probe read a'", "echo two > a", "file:ws/a"),
        ("cat ../out", "echo > ../out", "file:out"),
        ("cat missing", ": > missing", "file:ws/missing"),
        ("cat no/such", "mkdir no", "file:ws/no"),
        ("cat link/f", "ln -sfn e link", "file:ws/link"),
        ("cat d/f", "chmod 700 d", "file:ws/d"),
        ("cat d/f", "mv d old; ln -s old d", "file:ws/d"),
        ("echo *", "mkdir empty", "list:ws"),
        ("find d -type f", "rm d/f; mkdir d/f", "list:ws/d"),
        ("rm -r d", ": > d/late", "list:ws/d"),
        ("echo mine > new", "echo theirs > new", "file:ws/new"),
        ("echo mine > a", "echo theirs >> a", "file:ws/a"),
        ("stat -c %y d", ": > d/t; rm d/t", "times:ws/d"),
        ("ls -ld ..", ": > ../t", "times:"),
        ("[ d -nt e ]", "touch d", "times:ws/d"),
        ("find . -newer a", "touch d", "times:ws/d"),
        ("python -c 'import os; print(os.stat(\"d\"))'", "touch d", "times:ws/d"),
        ("exec 3< a; cat /dev/fd/3", "echo two > a", "file:ws/a"),
        ("cat /dev/fd/3/f 3< d", "echo two > d/f", "file:ws/d/f"),
    ],
)
def test_a_change_to_what_was_read_is_noticed(lab, command, change, resource):
    lab.given(TREE)
    run = lab.early(command)
    assert lab.outdated(run) == []
    assert lab.is_current(run)
    lab.given(change)
    assert resource.replace(":", f":{lab.base}/").rstrip("/") in lab.outdated(run)
    assert not lab.is_current(run)


@pytest.mark.parametrize("command", ["cat a d/f", "cd d && ls", "echo x > d/new", "grep -r d d"])
def test_unrelated_changes_are_not(lab, command):
    lab.given(TREE)
    run = lab.early(command)
    lab.given(": > new; sed -i s/e/x/ e/f; : > ../sibling; : > ~/x; : > d/t; rm d/t")
    lab.commit(run)


@pytest.mark.parametrize("command", ["[ -e x ]; {gate}; cat x", "ls; {gate}; ls"])
def test_a_change_made_and_undone_during_the_run_is_caught(lab, command):
    gate = lab.gate()
    run = lab.start(command.format(gate=gate.command))
    gate.reached(run)
    lab.given(": > x; rm x")
    gate.open()
    assert "changed during the run" in run.record.incomplete


def test_a_running_run_can_be_found_stale(lab):
    lab.given("echo 1 > a")
    gate = lab.gate()
    run = lab.start(f"cat a; {gate.command}")
    wait_until(lambda: any(read.resource == f"file:{lab.ws}/a" for read in run.reads_so_far()))
    assert lab.box.stale(run) is None
    assert not run.timed
    lab.given("echo 2 > a")
    assert lab.box.stale(run) == f"file:{lab.ws}/a"


def test_a_running_run_can_be_found_stale_by_a_directorys_times(lab):
    lab.given("mkdir d")
    run = lab.start(f"stat -c %y d; {lab.gate().command}")
    wait_until(lambda: any(read.resource == f"times:{lab.ws}/d" for read in run.reads_so_far()))
    lab.given(": > d/lock; rm d/lock")
    assert lab.box.stale(run) == f"times:{lab.ws}/d"
    run.kill()


def test_a_sourced_read_is_among_its_sources_writes(lab):
    lab.given(TREE)
    *ancestors, child = lab.chain(
        "rm -r e; mkdir n; echo 1 > n/f", "echo 2 > a; chmod 700 d", "python -c 'import a'; ls -R"
    )
    writes = {run.name: run.record.writes for run in ancestors}
    sourced = [read for read in child.record.reads if read.source is not None]
    assert {read.source for read in sourced} == set(writes)
    assert all(read.resource in writes[read.source] for read in sourced)
    assert lab.is_current(child)


def test_a_rerun_of_the_parent_is_another_write(lab):
    parent, child = lab.chain("echo 1 > a", "cat a")
    parent.discard()
    lab.given("echo 1 > a")
    assert lab.outdated(child) == [f"file:{lab.ws}/a"]
    assert not lab.is_current(child)
    assert "cannot be reused" in lab.refused("true", parent)


def test_a_write_after_the_parents_promotion_is_noticed(lab):
    parent, child = lab.chain("echo 1 > a", "cat a")
    lab.commit(parent)
    assert lab.is_current(child)
    lab.given("echo 1 > a")
    assert lab.outdated(child) == [f"file:{lab.ws}/a"]


def test_a_childs_listing_covers_names_that_its_parent_never_saw(lab):
    parent, child = lab.chain(": > mine", "ls")
    lab.given(": > theirs")
    lab.commit(parent)
    assert lab.outdated(child) == [f"names:{lab.ws}"]


def test_a_parent_can_be_promoted_under_a_running_child(lab):
    lab.given(TREE)
    parent = lab.early("rm -r e; mkdir n; echo 1 > n/f; echo 2 > a")
    gate = lab.gate()
    child = lab.start(f"cat a; ls; {gate.command}; cat a n/f; ls", parent)
    gate.reached(child)
    lab.commit(parent)
    gate.open()
    assert lab.commit(child)[0] == b"2\na\nd\nlink\nn\n2\n1\na\nd\nlink\nn\n"


def test_a_parent_can_be_promoted_as_its_child_starts(lab):
    for number in range(5):
        parent = lab.early(f"echo {number} > a")
        child = lab.start("cat a", parent)
        lab.commit(parent)
        assert lab.commit(child)[0] == b"%d\n" % number


def test_an_absence_in_a_directory_that_keeps_changing_is_flagged(tmp_path, monkeypatch):
    folders = [*map(str, reversed(tmp_path.parents)), str(tmp_path)]
    reads = [Read(f"file:{path}", validation.versions.of_path(path)) for path in folders]
    reads.append(Read(f"file:{tmp_path}/x", "absent"))
    device = os.stat(tmp_path).st_dev
    assert reads[-1].resource not in validation.validate(reads, -1, Locks(), {}).by_value

    def shaken(path):
        return 0 if path == str(tmp_path) else os.lstat(path).st_ctime_ns

    monkeypatch.setattr(validation, "_ctime", shaken)
    assert reads[-1].resource in validation.validate(reads, device, Locks(), {}).by_value


@pytest.mark.parametrize(
    ("command", "clock"),
    [
        ("cat /etc/passwd | sort | head -1; echo x > f; ls; find . -name f", "exact"),
        ("ls -l", "timed"),
        ("echo $RANDOM", "timed"),
        ("head -c1 /dev/urandom", "timed"),
        ("cp /bin/cat .; ./cat /dev/null", "timed"),
        ("sh -c true", "timed"),
        ("date", "never"),
        ("sh -c 'sleep 100'", "never"),
        ("find . -mmin -5", "never"),
        ("bash timer.sh", "never"),
    ],
)
def test_clock(lab, command, clock):
    (lab.ws / "timer.sh").write_text("echo $SECONDS\n")
    record = lab.start(command).record
    assert record.clock == clock
    assert bool(record.reasons) == (clock == "never")


@pytest.mark.parametrize(
    "command",
    [
        "echo $SECONDS", "((SECONDS > 1))", "echo ${EPOCHREALTIME}", "printf '%(%s)T'", "echo $$",
        "time make", "a && time b", "x & echo $!", "echo $PPID", "cat /proc/uptime",
    ],
)  # fmt: skip
def test_texts_that_are_never_reusable(command):
    assert policy.never_reusable(command)


@pytest.mark.parametrize(
    "command",
    ["python -c 'import time; time.time()'", "grep time x", "MAX_SECONDS=1 make", "cat src/proc/x"],
)
def test_texts_that_only_look_so(command):
    assert policy.never_reusable(command) is None
