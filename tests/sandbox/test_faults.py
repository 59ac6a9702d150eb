"""Crashes, limits, full disks and rivals."""

import itertools
import json
import os
import shutil
import signal
import stat
import threading
from pathlib import Path

import pytest

from inorder._sandbox import JournalError, Limits, Sandbox, files, promotion, scratch
from inorder._sandbox.journal import Journal
from tests.sandbox.support import enter_user_namespace, mount, snapshot, wait_until

TREE = "mkdir -p d/e dir; echo 1 | tee a b d/e/f file; ln -s a link"
EDIT = (
    "echo 2 >> a; rm -r b d file; mkdir -p n/m file; echo 3 > n/m/f; ln -sf n link; "
    "chmod 700 dir; echo 4 > d"
)
FROZEN_JOURNAL = Path(__file__).with_name("journal-v1.jsonl").read_text()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_victim(lab, act):
    """Run `act(box)` in an executor of its own. Returns whether that was killed."""
    child = os.fork()
    if not child:
        try:
            act(lab.sandbox())
            lab.box.close()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def die_at_change(number):
    """Be killed just before this thread's nth change to any file system."""
    counter, thread = itertools.count(), threading.current_thread()

    def guard(owner, name):
        original = getattr(owner, name)

        def guarded(*arguments, **options):
            if threading.current_thread() is thread and next(counter) == number:
                die()
            return original(*arguments, **options)

        setattr(owner, name, guarded)

    for name in ["rename", "unlink", "rmdir", "mkdir", "chmod", "write", "ftruncate"]:
        guard(os, name)
    guard(files, "rename")
    guard(files, "set_mtime")


def recover(lab):
    """As the core decides: redo a write only if its target is as it was. Returns the conflicts."""
    conflicts = []
    with Sandbox(lab.ws, scratch=lab.scratch) as box:
        for orphan in box.orphans():
            conflicts += [write.resource for write in orphan.writes if write.now != write.before]
            conflicts += orphan.finish(w.resource for w in orphan.writes if w.now == w.before)
    return conflicts


def processes_of(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] if marker.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("storage", ["one disk", "two disks"])
def test_sigkill_at_every_step_of_a_promotion(lab, storage):
    if storage == "two disks":
        enter_user_namespace()
        mount("tmpfs", lab.ws)
    lab.given(TREE)
    before = snapshot(lab.ws)
    lab.given(EDIT)
    after, seen = snapshot(lab.ws), []
    mounts = Path("/proc/self/mountinfo").read_text()
    # The helper does the same at each step, so a sample is enough under the sanitizers.
    for number in itertools.count(0, 9 if "sanitized" in lab.helper else 1):
        lab.given(f"rm -rf ./*; {TREE}")

        def act(box, number=number):
            run = lab.early(EDIT)
            die_at_change(number)
            lab.promote(run, box)

        killed = in_victim(lab, act)
        assert recover(lab) == []
        seen.append([before, after].index(snapshot(lab.ws)))
        assert not list(lab.scratch.iterdir())
        if not killed:
            break
    assert seen == sorted(seen)
    assert (seen[0], seen[-2]) == (0, 1), seen
    assert Path("/proc/self/mountinfo").read_text() == mounts


def crash_after_journalling(lab, command):
    def act(box):
        promotion.Lander.take = lambda *_: die()
        lab.promote(lab.early(command), box)

    assert in_victim(lab, act)


def test_sigkill_during_recovery(lab):
    lab.given(f"{TREE}; {EDIT}")
    after = snapshot(lab.ws)
    lab.given(f"rm -rf ./*; {TREE}")
    crash_after_journalling(lab, EDIT)
    for number in itertools.count():
        if not in_victim(lab, lambda _, number=number: (die_at_change(number), recover(lab))):
            break
    assert number > 3
    assert snapshot(lab.ws) == after


def test_recovery_keeps_and_reports_newer_edits(lab):
    lab.given("mkdir d s; echo 1 | tee a b c s/f")
    crash_after_journalling(lab, "echo 2 | tee a b new s/f s/g; rm c; rmdir d")
    lab.given("echo theirs | tee a c new d/f; mv s moved; ln -s moved s")
    assert sorted(recover(lab)) == [
        f"file:{lab.ws}/{name}" for name in ["a", "c", "d", "new", "s/f", "s/g"]
    ]
    assert lab.given("cat a b c new d/f; ls moved") == b"theirs\n2\ntheirs\ntheirs\ntheirs\nf\n"


def test_an_unknown_outcome_is_reported_once(lab):
    def act(box):
        first = box.begin_real("finished")
        box.begin_real("send \udcff")
        box.end_real(first)
        die()

    assert in_victim(lab, act)
    [orphan] = lab.box.orphans()
    assert orphan.unknown == ["send \udcff"]
    orphan.finish()
    assert list(lab.box.orphans()) == []


def test_a_live_executor_is_no_orphan(lab):
    lab.box.begin_real("running")
    assert list(lab.sandbox().orphans()) == []


@pytest.mark.parametrize("how", ["kill", "close", "crash"])
def test_the_whole_tree_ends(lab, how):
    marker = f"{lab.base}/spin"
    lab.given(f"cp /usr/bin/yes {marker}")
    command = f"setsid {marker} > /dev/null & ({marker} > /dev/null &); wait"

    def act(box):
        run = lab.start(command)
        wait_until(lambda: len(processes_of(marker + "\0")) >= 2)
        {"kill": run.kill, "close": box.close, "crash": die}[how]()
        assert run.record.cut_short == "the run was stopped"

    assert in_victim(lab, act) == (how == "crash")
    wait_until(lambda: not processes_of(marker))
    assert recover(lab) == []


def test_a_draft_yields_the_cpu_until_it_is_hurried(lab):
    marker = f"{lab.base}/marker"
    run = lab.start(f": {marker}; mkfifo p; read -r _ < p", background=True)
    wait_until(lambda: processes_of(marker))
    shell = processes_of(marker)[0].parent
    assert os.getpriority(os.PRIO_PROCESS, int(shell.name)) == min(os.nice(0) + 5, 19)
    if (group := shell / "autogroup").exists():
        wait_until(lambda: group.read_text().endswith("nice 5\n"))
        run.hurry()
        wait_until(lambda: group.read_text().endswith("nice 0\n"))
    assert not run.future.done()


def test_a_changed_target_refuses_the_whole_promotion(lab):
    run = lab.early("echo mine | tee a z")
    lab.given("echo theirs > z")
    result = lab.promote(run)
    assert (result.installed, result.clashes) == ({}, (f"file:{lab.ws}/z",))
    assert result.refused
    assert lab.given("ls; cat z") == b"z\ntheirs\n"


@pytest.mark.parametrize(("edited", "outcome"), [("a", "theirs old"), ("b", "mine theirs")])
def test_a_target_is_checked_again_just_before_it_is_replaced(lab, edited, outcome):
    lab.given("echo old | tee a b")
    run, begin = lab.early("echo mine | tee a b"), Journal.begin
    edit = f"echo theirs > {edited}"
    Journal.begin = lambda self, **entry: (lab.given(edit), begin(self, **entry))[1]
    result = lab.promote(run)
    assert result.clashes == (f"file:{lab.ws}/{edited}",)
    assert bool(result.refused) == (edited == "a")  # nothing had landed yet
    assert lab.given("echo $(cat a b)").decode().strip() == outcome


@pytest.mark.parametrize("rival", ["echo theirs > a", "echo mine > t; mv t a"])
def test_the_installed_version_is_not_a_later_writers(lab, rival):
    parent, child = lab.chain("echo mine > a", "cat a")
    rename = files.rename
    files.rename = lambda *arguments: (rename(*arguments), lab.given(rival))
    lab.promote(parent)
    assert lab.outdated(child) == [f"file:{lab.ws}/a"]


def test_fsync_comes_before_the_first_step(lab):
    lab.sandbox(fsync=True)
    run, synced, fsync = lab.early("echo 1 > a"), [], os.fsync

    def spy(fd):
        synced.append((Path(os.readlink(f"/proc/self/fd/{fd}")).name, (lab.ws / "a").exists()))
        fsync(fd)

    os.fsync = spy
    lab.commit(run)
    assert (
        synced.index(("a", False)) < synced.index(("journal", False)) < synced.index(("ws", True))
    )


@pytest.mark.parametrize(
    ("limit", "command", "reason"),
    [
        ({"seconds": 0.1}, "while :; do :; done", "time"),
        ({"output": 10**6}, "yes", "output"),
        (
            {"memory": 30 << 20},
            "python -c 'import signal; x = b\"x\" * 10**8; signal.pause()'",
            "memory",
        ),
        ({"disk": 10**6}, "head -c 3000000 /dev/zero > f", "files written"),
        ({"disk": 10**6}, "head -c 3000000 /dev/zero > f; mkfifo p; cat p", "files written"),
        ({"processes": 5}, "mkfifo p; for i in {1..9}; do cat p & done; wait", "processes"),
        ({"paths": 200}, "for i in {1..300}; do [ -e $i ]; done", "paths"),
    ],
)
def test_a_runaway_costs_only_itself(lab, limit, command, reason):
    healthy = lab.early("echo fine > ok")
    record = lab.start(command, box=limited(lab, Limits(**limit))).record
    assert f"the {reason}" in record.cut_short
    assert "limit" in record.cut_short
    lab.commit(healthy)
    assert os.listdir(lab.ws) == ["ok"]


def limited(lab, limits):
    box = Sandbox(lab.ws, scratch=lab.scratch, helper=lab.helper, limits=limits)
    return lab.stack.enter_context(box)


def test_a_full_scratch_disk_costs_only_that_candidate(lab):
    enter_user_namespace()
    mount("tmpfs", lab.scratch, "size=24m")
    run = lab.start("head -c 30000000 /dev/zero > big || { rm big; echo no space; }")
    assert "is full" in run.record.cut_short
    run.thread.join()
    lab.commit(lab.early("echo 1 > small"))
    assert os.listdir(lab.ws) == ["small"]


def test_a_full_workspace_refuses_the_whole_promotion(lab):
    enter_user_namespace()
    mount("tmpfs", lab.ws, "size=8m")
    run = lab.early("echo 1 > a; head -c 2000000 /dev/zero > big")
    lab.given("head -c 7M /dev/zero > filler")
    result = lab.promote(run)
    assert "No space" in result.refused
    assert os.listdir(lab.ws) == ["filler"]


def test_a_killed_helper_costs_only_that_candidate(lab):
    gate = lab.gate()
    run = lab.start(gate.command)
    gate.reached(run)
    wait_until(lambda: run._helper)
    run._helper.kill()
    assert "the helper died" in run.record.cut_short


def test_awkward_leftovers_are_removed(lab):
    record = lab.start("for i in {1..30}; do n=$(printf %0200d $i); mkdir $n; cd $n; done").record
    assert record.reasons
    assert lab.start("mkdir -p x/y; : > x/y/f; chmod 0 x/y x").record.reasons


def test_two_executors_lose_no_update(lab):
    lab.given("echo 0 > n")

    def count(box):
        landed = 0
        while landed < 5:
            run = lab.start("read -r n < n; echo $((n + 1)) > t; mv t n", box=box)
            with box.exclusive() as held:
                if held and not run.record.reasons and box.stale(run) is None:
                    result = lab.promote(run, box)
                    assert not result.clashes
                    landed += 1
            run.discard()

    threads = [threading.Thread(target=count, args=[lab.sandbox()]) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (lab.ws / "n").read_text() == "10\n"


def test_the_workspace_lock_excludes_and_gives_up(lab):
    first, second = lab.sandbox(), lab.sandbox()
    with first.exclusive() as held, second.session.exclusive(0.01) as also_held:
        assert (held, also_held) == (True, False)


def test_scratch_is_private_and_holds_no_environment(lab):
    os.umask(0)
    lab.early("echo $SHOWN > a", env={**lab.env, "TOKEN": "hunter2", "SHOWN": "on-purpose"})
    store = Path(lab.box.session.store)
    assert stat.S_IMODE(store.stat().st_mode) == 0o700
    assert lab.real(f"grep -rsl on-purpose {store}")[0].endswith(b"/a\n")
    assert lab.real(f"grep -rsl hunter2 {store}")[0] == b""


def test_a_store_that_others_can_enter_is_refused(tmp_path):
    (tmp_path / "ws").mkdir()
    store = tmp_path / f"inorder-{os.geteuid()}"
    store.mkdir()
    store.chmod(0o777)
    with pytest.raises(OSError, match="not private"):
        Sandbox(tmp_path / "ws", scratch=tmp_path)


def plant(tmp_path, text):
    """A dead executor's session with this journal."""
    workspace = tmp_path / "ws"
    workspace.mkdir()
    store = tmp_path / f"inorder-{os.geteuid()}"
    store.mkdir(0o700)
    session = store / scratch.workspace_key(str(workspace)) / "dead"
    session.mkdir(parents=True)
    (session / "staged").write_text("landed")
    text = text.replace("WORKSPACE", str(workspace)).replace("SESSION", str(session))
    text = text.replace("111111", str((session / "staged").stat().st_ino))
    (session / "journal").write_bytes(text.encode())
    return Sandbox(workspace, scratch=tmp_path), session


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text + '{"id": 9, "re',
    ],
    ids=["as written", "through an editor", "torn"],
)
def test_a_version_1_journal(tmp_path, save):
    box, session = plant(tmp_path, save(FROZEN_JOURNAL))
    with box:
        [orphan] = box.orphans()
        assert orphan.unknown == ["git push"]
        [write] = orphan.writes
        assert (write.before, write.now) == ("absent", "absent")
        assert orphan.finish([write.resource]) == ()
    assert (tmp_path / "ws/new").read_text() == "landed"
    assert not session.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"inorder-journal": 2}) + "\n", "has version 2"),
        ("not json\n", "damaged"),
        ("[]\n", "damaged"),
        (FROZEN_JOURNAL.replace('"place"', '"explode"'), "damaged"),
        (FROZEN_JOURNAL.replace('"WORKSPACE/new"', '"relative"'), "damaged"),
        (FROZEN_JOURNAL.replace('"place"', '"chmod"').replace("[]", "[493, 0, 0]"), "damaged"),
    ],
)
def test_a_journal_that_cannot_be_understood_is_kept(tmp_path, text, message):
    box, session = plant(tmp_path, text)
    with box, pytest.raises(JournalError, match=message):
        list(box.orphans())
    assert (session / "staged").exists()
    shutil.rmtree(session)
