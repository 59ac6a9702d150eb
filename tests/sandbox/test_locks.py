"""Outsiders and an overlay do not see each other's locks, so validation takes the real ones."""

import contextlib
import fcntl
import subprocess

import pytest

from tests.sandbox.support import TWO_WAYS, python

pytestmark = TWO_WAYS

TRIES = {
    "flock-shared": "fcntl.flock(f := open('lock'), fcntl.LOCK_SH | fcntl.LOCK_NB)",
    "flock-exclusive": "fcntl.flock(f := open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)",
    "fcntl-shared": "fcntl.lockf(f := open('lock'), fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 9)",
    "fcntl-exclusive": "fcntl.lockf(f := open('lock', 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 9)",
}


@contextlib.contextmanager
def outsider(lab, code):
    script = f"import fcntl, os, sqlite3\n{code}\nos.write(1, b'held\\n'); os.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["python", "-Sc", script], cwd=lab.ws, env=lab.env, **pipes) as process:
        assert process.stdout.readline() == b"held\n"
        yield


def is_free(lab):
    return lab.real("flock -n lock true")[2] == 0


@pytest.mark.parametrize("mode", TRIES)
def test_a_run_is_current_just_when_a_real_one_would_get_its_lock(lab, mode):
    lab.given(": > lock")
    command = python(f"import fcntl; {TRIES[mode]}")
    run = lab.early(command)
    for held in TRIES.values():
        with outsider(lab, held):
            denied = lab.real(command)[2] != 0
            assert lab.outdated(run) == ([f"{mode}:{lab.ws}/lock"] if denied else [])
    assert not lab.box.validate(run).by_value & {f"{mode}:{lab.ws}/lock"}
    assert lab.commit(run) == (b"", b"", 0)


@pytest.mark.parametrize(
    "command",
    [
        "flock -n d true",
        "exec 3< d/lock; rm d/lock; flock -n 3",
        "mv d/lock moved; flock -n moved true",
        python("import fcntl; fcntl.fcntl(open('d/lock'), fcntl.F_GETLK, b'\\1' + bytes(31))"),
    ],
    ids=["directory", "deleted", "moved", "question"],
)
def test_other_ways_to_meet_an_outsiders_lock(lab, command):
    lab.given("mkdir d; : > d/lock")
    run = lab.early(command)
    assert lab.outdated(run) == []
    code = (
        "f = open('d/lock'); fcntl.lockf(f, 1); fcntl.flock(f, 1); fcntl.flock(os.open('d', 0), 1)"
    )
    with outsider(lab, code):
        [resource] = lab.outdated(run)
    assert resource.startswith(("flock-", "fcntl-", "holders:"))


def test_an_outsiders_lock_on_a_directory_that_the_run_moves(lab):
    lab.given("mkdir d")
    run = lab.early("mv d e; flock -n e true")
    with outsider(lab, "fcntl.flock(os.open('d', 0), fcntl.LOCK_SH)"):
        assert lab.outdated(run) == [f"flock-exclusive:{lab.ws}/d"]
    assert lab.commit(run)[2] == 0


def test_a_lock_is_held_from_validation_until_after_promotion(lab):
    lab.given(": > lock")
    run = lab.early("flock -n lock touch made")
    assert lab.is_current(run)
    assert is_free(lab)
    with contextlib.ExitStack() as holding:
        lab.box.validate(run, holding)
        assert not lab.promote(run).refused
        assert not is_free(lab)
    assert is_free(lab)


def test_a_lock_that_an_ancestor_made(lab):
    parent, child = lab.chain("flock -n lock true", "flock -n lock true")
    lab.commit(parent)
    with outsider(lab, TRIES["flock-shared"]):
        assert lab.outdated(child) == [f"flock-exclusive:{lab.ws}/lock"]
    lab.commit(child)


def test_a_locked_file_that_changed_lands_last_and_only_if_nobody_waits_for_it(lab):
    lab.given(": > lock")
    run = lab.early("exec 3> lock; flock 3; echo 1 >&3; : > z")
    assert [w for w in run.record.writes if w.startswith("file:")][-1] == f"file:{lab.ws}/lock"
    with outsider(lab, "f = open('lock')"):
        assert lab.outdated(run) == [f"holders:{lab.ws}/lock"]
    lab.commit(run)


def test_a_database_that_an_outsider_is_reading(lab):
    def sql(statement):
        return f"db = sqlite3.connect('db', 0); db.executescript('{statement}')"

    lab.given(python("import sqlite3; " + sql("create table t(x)")))
    insert = python("import sqlite3; " + sql("insert into t values (1)"))
    run = lab.early(insert)
    with outsider(lab, sql("begin; select * from t")):
        assert b"database is locked" in lab.real(insert)[1]
        assert f"fcntl-exclusive:{lab.ws}/db" in lab.outdated(run)
    lab.matches_bash(insert, insert)


def test_validation_does_not_drop_this_processs_own_record_lock(lab):
    lab.given(": > lock")
    run = lab.early("flock -n lock true")
    with open(lab.ws / "lock") as ours:
        fcntl.lockf(ours, fcntl.LOCK_SH)
        assert lab.outdated(run) == [f"flock-exclusive:{lab.ws}/lock"]
        assert lab.real(python(f"import fcntl; {TRIES['fcntl-exclusive']}"))[2] == 1


def test_the_runs_own_processes_exclude_each_other(lab):
    lab.given(": > lock")
    assert lab.matches_bash("exec 3< lock; flock 3; : >> lock; flock -n lock true")[0][2] == 1


def test_locks_that_an_overlay_cannot_stand_in_for(lab):
    lab.given(f": > a; ln a b; : > {lab.elsewhere}/lock")
    assert "other hard links" in lab.refused("flock a flock -n b true")
    assert "outside the overlays" in lab.refused(f"exec 3< {lab.elsewhere}/lock; flock -s 3")
