"""The names of one inode stay together, though an overlay's copy-up would part them."""

import os
import random

import pytest

from inorder._sandbox import promotion
from tests.sandbox.support import TWO_WAYS, enter_user_namespace, mount, python, snapshot

pytestmark = TWO_WAYS

TREE = "mkdir d; echo 1 > a; ln a b; ln a d/c; echo 2 > one"
LOOK = (
    "set -- $(find . -type f | sort); for x; do stat -c '%n %h' $x; "
    "for y; do [ $x -ef $y ] && echo same $y; done; done; cat $* < /dev/null"
)


@pytest.mark.parametrize(
    "commands",
    [
        ["rm a", "rm b", "rm d/c"],
        ["mv a e", "mv e f; mv b d/c", "mv d g"],
        ["ln one two", "ln two three; rm one", "mv two one"],
        ["ln one two; rm one", "echo 3 >> two"],
        ["rm b; ln a b", "ln -f one a"],
        ["sed -i s/1/3/ a", "rm b; mkdir b"],
        ["echo 3 > n; ln n m; echo 4 >> m", "ln m k", "rm n; mv m n"],
        ["echo 3 >> one", "ln one two", "rm one"],
        ["mkdir n; ln a one n; mv n m", "mkdir n; ln m/* n; rm -r m; mv n m"],
        ["cp -al d e; rm -r d; mv e d", "cp -a . ../copy; rm -r ../copy"],
        ["ln a b; ln a new/; ln nothing x; ln a one/x; rmdir a; mv -T a d", "rmdir b; ln b e"],
        [python("os.rename('a', 'b'); os.link('one', 'two'); os.rename('two', 'one')")],
    ],
    ids=lambda commands: commands[0][:30],
)
def test_matches_bash(lab, commands):
    lab.given(TREE)
    lab.matches_bash(*(f"{LOOK}\n{command}\n{LOOK}" for command in commands), LOOK)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SANDBOX_SEEDS", 4))))
def test_generated_chains_match_bash(lab, seed):
    draw = random.Random(seed)
    names = ["a", "b", "one", "new", "d/c", "d/a", "e/c"]
    operations = ["ln {} {}", "ln -f {} {}", "mv {} {}", "rm {}", "sed -i s/1/2/ {}", "rmdir {}"]
    operations += ["rm -f {0}; echo 3 > {0}", "[ -e e ] || mv d e", "[ -e d ] || mv e d"]

    def command():
        steps = (draw.choice(operations).format(*draw.sample(names, 2)) for _ in range(5))
        return "; ".join([LOOK, *steps, LOOK])

    lab.given(TREE)
    lab.matches_bash(*(command() for _ in range(3)))


@pytest.mark.parametrize(
    "command",
    ["echo 2 >> a", "chmod 600 a", "touch b", "mv a e; echo 2 > e", "ln one two; echo 3 > two",
     "ln one two; chmod +x one", "rm b d/c; echo 2 >> a"],
)  # fmt: skip
def test_a_change_through_a_shared_inode_is_a_barrier(lab, command):
    lab.given(TREE)
    assert "which has other hard links" in lab.refused(command)


def test_so_is_one_through_an_ancestors_link_or_a_deleted_name(lab):
    lab.given(TREE)
    assert "other hard links" in lab.refused("echo 2 >> m", lab.early(": > n; ln n m"))
    assert "had deleted" in lab.refused(
        python("f = os.open('a', 0); os.unlink('a'); os.chmod(f, 0)")
    )
    assert "had changed" in lab.refused("exec 3>> one; ln one two")
    assert "had deleted" in lab.refused("exec 3< a; rm a; echo 2 > /dev/fd/3")


def test_a_descriptor_shows_that_its_file_was_deleted(lab):
    """That is how a lock's holder learns that it has locked a dead file."""
    lab.given("echo 1 | tee a b c e > f; mkdir d")
    code = """
def show(fd, change):
    before = os.fstat(fd)
    change()
    for after in os.fstat(fd), os.stat(f'/dev/fd/{fd}'):
        print(after.st_nlink, os.path.samestat(before, after))
show(os.open('a', os.O_RDONLY), lambda: os.unlink('a'))
show(os.open('b', os.O_RDWR), lambda: os.unlink('b'))
show(os.open('c', os.O_RDONLY), lambda: os.rename('e', 'c'))
show(os.open('d', os.O_RDONLY), lambda: os.rmdir('d'))
show(os.open('n', os.O_CREAT), lambda: os.link('n', 'm') or os.unlink('n'))
print(os.fstat(os.open('.', os.O_TMPFILE | os.O_RDWR)).st_dev == os.stat('f').st_dev)
"""
    (script := lab.elsewhere / "show.py").write_text(f"import os{code}")
    assert lab.matches_bash(f"python -SI {script}")[0][1:] == (b"", 0)


def test_a_twin_outside_the_overlays(lab):
    far = lab.elsewhere / "far"
    lab.given(f"echo 1 > {far}; ln {far} a; ln {far} b")
    inode, changed = far.stat().st_ino, lab.early(f"rm a; stat -c %h {far}")
    runs = lab.chain(
        f"rm a; mv b c; ln {far} d; ln d e; stat -c %h {far} c", "mv e f; stat -c %h f"
    )
    assert far.stat().st_nlink == 3
    assert [lab.commit(run)[0] for run in runs] == [b"4\n4\n", b"4\n"]
    assert {path.name: path.stat().st_ino for path in lab.ws.iterdir()} == dict.fromkeys(
        "cdf", inode
    )
    assert far.stat().st_nlink == 4
    assert f"file:{far}" in lab.outdated(changed)
    assert "other hard links" in lab.refused("echo 2 >> c")


def test_a_twin_that_an_outsider_writes_or_adds(lab):
    far = lab.elsewhere / "far"
    lab.given(f"echo 1 > a; ln a {far}")
    for change in (f"echo 2 >> {far}", f"ln {far} {far}2"):
        run = lab.early("ln a b")
        lab.given(change)
        assert lab.outdated(run) == [f"file:{lab.ws}/a"]
        assert "has changed" in lab.promote(run).refused


def test_a_child_that_looked_at_a_twin_which_its_parent_did_not(lab):
    lab.given(TREE)
    parent, child = lab.chain("rm a", "stat -c %h b")
    lab.commit(parent)
    assert lab.outdated(child) == [f"file:{lab.ws}/b"]


def test_a_refused_promotion_leaves_no_link_behind(lab):
    lab.given(TREE)
    before, run = snapshot(lab.ws), lab.early("ln a e; : > z")
    lab.given(": > z")
    run.discard = lambda: None  # so that its folder is still there
    assert lab.promote(run).refused
    del run.discard
    lab.given("rm z")
    assert snapshot(lab.ws) == before


def test_a_workspace_on_another_mount(lab):
    enter_user_namespace()
    mount("tmpfs", lab.ws)
    lab.given(f"{TREE}; : > {lab.elsewhere}/far")
    command = f"ln {lab.elsewhere}/far x; ln a e; mv b f; : > n; ln n m; stat -c %h a n"
    out, err, _ = lab.commit(lab.early(command))
    assert (out, b"cross-device" in err) == (b"4\n2\n", True)
    assert lab.given("[ a -ef e -a a -ef f -a n -ef m ]; stat -c %h a n") == b"4\n2\n"


@pytest.mark.parametrize("landed", range(6))
def test_recovery_finishes_a_group(lab, landed):
    command = "rm a; mv b e; ln one two; : > n; ln n m"
    lab.given(f"{TREE}; cp -a . ../twin; cd ../twin; {command}")
    if not (child := os.fork()):
        take, taken = promotion.Lander._take, iter(range(landed))
        promotion.Lander._take = lambda *a: os._exit(0) if next(taken, -1) < 0 else take(*a)
        lab.commit(lab.early(command))
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    [orphan] = lab.box.orphans()
    assert orphan.writes
    assert all(write.before == write.now for write in orphan.writes)
    assert orphan.finish([write.resource for write in orphan.writes]) == ()
    assert snapshot(lab.ws) == snapshot(lab.ws.with_name("twin"))
