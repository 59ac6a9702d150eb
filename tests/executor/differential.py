"""Runs generated command sequences through inorder, and through plain bash on a twin tree.

For a long campaign: `python -m tests.executor.differential --sequences 10000`.
"""

import argparse
import contextlib
import fcntl
import os
import shutil
import stat
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import attrs
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import inorder
from inorder_conformance._world import probe

FORGED = 1_000_000_000
"""The only mtime that both trees can share."""

# Equal timestamps would let make give either answer in a serial run.
NEXT_TICK = "until [ tick -nt out ]; do : > tick; done"
PYTHON = f"{sys.executable} -S -B"

# In each, {p} and {q} stand for paths and {v} for a value.
WRITES = [
    "echo {v} > {p}",
    "echo {v} >> {p}",
    "cat {p} > {q}.copy; exit {v}",
    "sed -i s/1/{v}/ {p}",
    "cp {p} {q}",
    # `copy` could be a link to the source, and how far cp then gets depends on inode numbers.
    "test -L copy && rm copy; cp -r {p} copy",
    "mv {p} {q}",
    "rm {p}",
    "rm -r {p}",
    "mkdir {p}",
    "mkdir -p {p}/e && echo {v} > {p}/e/f",
    "rmdir {p}",
    "rm -rf {p} && mkdir {p}",
    "chmod 7{v}0 {p}",
    "ln -sfn {q} {p}",
    "ln {p} {q}",
    "touch {p}",
    f"touch -d @{FORGED} c",
    "set -C; echo {v} > {p}",
    "[ -e {p} ] || echo {v} > {q}",
    "echo {v} > {p}.tmp && mv {p}.tmp {p}",
]
READS = [
    "cat {p}",
    "read -r line < {p}; echo $line",
    "ls -AF {p}",
    "echo * d/*",
    "stat -c '%F %a %h' {p}",
    "readlink {p}",
    "for t in e f d L x s; do test -$t {p}; echo $?; done",
    "grep -rls 1 a b d link | sort",
    "cd {p} && echo *",
    "./script {p}",
]
PROGRAMS = [
    "git add -A",
    "git status --short",
    "git commit -qam {v} && git log --format=%H",
    "git diff",
    "git checkout -q -- .",
    "git mv {p} {q}",
    f"make -r; {NEXT_TICK}; cat out",
    f"echo {{v}} > a; make -r; {NEXT_TICK}",
    f'{PYTHON} -c \'import module; module.move("{{p}}", "{{q}}")\'',
    "echo 'print({v})' >> module.py",
]
# Like ninja, it stores the times of its input and output, and builds again if either differs.
BUILDER = """import os, sys
def state():
    return repr([os.stat(name).st_mtime_ns for name in (sys.argv[1], "built")])
if os.path.exists("times.log") and open("times.log").read() == state():
    sys.exit("nothing to do")
open("built", "w").write(sys.argv[1])
open("times.log", "w").write(state())
"""
BUILD = f"{PYTHON} build.py a"
MAKE = f"make -r; {NEXT_TICK}; cat out"
BUILDS = [
    *(BUILD, BUILD, BUILD, MAKE, MAKE),
    f"{PYTHON} build.py {{p}}",
    f"echo {{v}} > a; {BUILD}",
    "echo {v} > a",
    "echo {v} > {p}",
    "sed -i s/1/{v}/ a",
    "rm a; echo {v} > a",
    "cp -p a kept; mv kept a",
    "chmod 7{v}0 a built",
    f"{PYTHON} -c \"import os; open('a', 'w').write('{{v}}'); os.stat('a')\"",
    f"{PYTHON} -c \"import os, time; os.utime('a', (0, time.time()))\"; until [ tick -nt a ]; "
    "do : > tick; done",
    "cat built out",
]
PROBE = f"{PYTHON} -I {probe.__file__}"
KERNEL = [
    "flock -n {p} echo {v}",
    "flock -ns {p} cp {p} {q}",
    f"{PROBE} lock {{p}}",
    f"{PROBE} machine mounts",
    f"{PROBE} machine interfaces",
    f"{PROBE} ring {{p}}",
    f"{PROBE} storm /usr",
    "ln -f {p} {q}; stat -c %h {p} {q}",
    "ln {p} ../outside/new && rm {p}",
    "mv twin {p}; stat -c %h ../outside/far",
    "[ {p} -ef {q} ]",
]
# Each is drafted with one filter and called with another. Writes come before any output, since
# plain bash gives either answer when `head` closes the pipe.
HEADS = [
    "cat {p} {q} 2>&1",
    "cd {p} && ls -A",
    "cd {p}; printenv PWD OLDPWD",
    "(echo {v} >> {p}; cat {p}; exit {v})",
    "set -o pipefail; (cp {p} {q}; echo {v}; exit {v})",
    "./script {p} 2>&1",
]
DRAFTED_FILTER = " | tail -n 7 | cat"
FILTERS = ["tail -1", "head -40", "grep 1", "grep -c -v 2", "sort -r | uniq -c", "wc -l"]
PIPELINES = [f"{head} |  {each}" for head in HEADS for each in FILTERS]
PATHS = ["a", "b", "c", "d", "d/a", "new", "link", "link/a", "../outside/a", "twin"]
FILES = {
    "a": "1\n",
    "b": "2\n",
    "c": "1\n",
    "d/a": "1\n",
    "../outside/a": "1\n",
    "../outside/far": "1\n",  # and its hard link `twin`
    "script": '#!/bin/sh\nwc -c "$1"\n',
    "build.py": BUILDER,
    "Makefile": "out: a\n\tcp a out\n",
    "module.py": "import os\ndef move(p, q):\n    print(open(p).read())\n    os.replace(p, q)\n",
    # Git trusts timestamps, so it must not track the file whose timestamps are forged.
    ".gitignore": "/c\n/times.log\n",
}
ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "LC_ALL": "C",
    "MAKEFLAGS": "",
    "MAKELEVEL": "0",
    **{
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", "t"), ("EMAIL", "t@t"), ("DATE", f"{FORGED} +0000"))
    },
}


def edit(path):
    path.write_text("9\n")


def edit_unseen(path):
    """Change a file's content, and neither its size nor its mtime."""
    path = path.parent / "c"
    before = path.lstat()
    if stat.S_ISREG(before.st_mode) and before.st_nlink == 1:
        path.write_bytes(b"8" * before.st_size)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def retarget(path):
    path.unlink(missing_ok=True)
    path.symlink_to("b")


def hide_and_restore(path):
    path.rename(f"{path}.away")
    Path(f"{path}.away").rename(path)


def restrict(path):
    path.chmod(0o700)


def label(path):
    """Give a file an extended attribute, and `d` a default ACL that its old entries lack."""
    entries = [(1, 7, -1), (2, 6, os.geteuid()), (4, 5, -1), (0x10, 7, -1), (0x20, 5, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    os.setxattr(path.parent / "d", "system.posix_acl_default", acl)
    os.setxattr(path, "user.label", b"1")


def build(path):
    bash(MAKE, next(p for p in path.parents if p.name == "work"))


def link_outside(path):
    os.link(path, next(p for p in path.parents if p.name == "work").with_name("outside") / "more")


def hold_lock(path):
    """The lock lasts for the turn."""
    fd = os.open(path, os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def hold_record_lock(path):
    fd = os.open(path, os.O_RDWR)
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, bytes([fcntl.F_WRLCK]) + bytes(31))
    return fd


def release(fd):
    """Closing is not enough: a child that is being forked shares the locks."""
    fcntl.flock(fd, fcntl.LOCK_UN)
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, bytes([fcntl.F_UNLCK]) + bytes(31))
    os.close(fd)


OUTSIDERS = [edit, edit_unseen, retarget, hide_and_restore, restrict, Path.unlink, Path.mkdir]
OUTSIDERS += [link_outside, hold_lock, hold_record_lock, label]


@attrs.frozen
class Turn:
    commands: list[str]
    drafting: str
    """How they are drafted: as a chain, apart, after the wrong draft, reversed or a turn early."""
    wrong: str
    settle: bool
    outsider: tuple | None
    """What somebody else does between the drafts and the calls, and to which path."""
    batch: bool


@st.composite
def turns(draw, focus, texts, outsiders):
    paths = st.sampled_from(focus)
    commands = st.builds(
        lambda text, p, q, v: text.format(p=p, q=q, v=v),
        st.sampled_from(texts),
        paths,
        paths,
        st.integers(0, 5),
    )
    return Turn(
        draw(st.lists(commands, min_size=1, max_size=3)),
        draw(st.sampled_from(["chain", "chain", "apart", "wrong", "reversed", "early", "none"])),
        draw(commands),
        draw(st.integers(0, 3)) < 3,
        draw(st.none() | st.tuples(st.sampled_from(outsiders), paths)),
        draw(st.booleans()),
    )


def sequences(paths, texts, outsiders, least):
    """A few paths to a sequence, so that its commands and outsiders meet."""
    return st.lists(st.sampled_from(paths), min_size=2, max_size=3, unique=True).flatmap(
        lambda focus: st.lists(turns(focus, texts, outsiders), min_size=least, max_size=least + 2)
    )


ANYTHING = WRITES + READS + READS + PROGRAMS + KERNEL + PIPELINES[::5] + PIPELINES[1::7]
GENERAL = sequences(PATHS, ANYTHING, OUTSIDERS, 1)
INCREMENTAL = sequences(["a", "b", "d", "d/a"], BUILDS, [edit, build], 2)
SEQUENCES = st.integers(0, 7).flatmap(lambda n: INCREMENTAL if n == 7 else GENERAL)


def snapshot(folder, prefix=""):
    found = {}
    for entry in os.scandir(folder):
        name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
        for attribute in os.listxattr(entry.path, follow_symlinks=False):
            found[name, attribute] = os.getxattr(entry.path, attribute, follow_symlinks=False)
        if entry.is_dir(follow_symlinks=False):
            found[name] = oct(status.st_mode)
            found |= snapshot(entry.path, name + "/")
        elif entry.is_symlink():
            found[name] = os.readlink(entry.path)
        elif not name.endswith((".git/index", "times.log")):  # These hold inode numbers and times.
            content = Path(entry.path).read_bytes()
            found[name] = oct(status.st_mode), status.st_nlink, status.st_mtime == FORGED, content
    return found


def bash(command, cwd):
    run = subprocess.run(
        ["bash", "-c", command],
        cwd=cwd,
        env=os.environ | ENV,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return run.stdout, run.stderr, run.returncode


class Twins:
    """Two trees, and one shell for every sequence, since starting one is much of the cost."""

    def __init__(self, folder, log=None):
        self.counts = Counter()
        self._template, self._ours, self._twin = (
            folder / name for name in ("seed", "ours", "twin")
        )
        work = self._template / "work"
        for name, text in FILES.items():
            Path(os.path.normpath(work / name)).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text)
        (work / "script").chmod(0o755)
        (work / "link").symlink_to("d")
        setup = "git init -q --template= && git config maintenance.auto false && git add -A"
        assert bash(f"{setup} && git commit -qm start && git repack -qadn", work)[2] == 0
        for root in (self._ours, self._twin):
            (root / "work").mkdir(parents=True)
        self.shell = inorder.Shell(self._ours / "work", log=log)

    def check(self, sequence):
        self._reset(any("git" in c for turn in sequence for c in (*turn.commands, turn.wrong)))
        for turn, following in zip(sequence, [*sequence[1:], None], strict=True):
            self._draft(turn, following)
            with contextlib.ExitStack() as held:
                if turn.outsider is not None:
                    act, path = turn.outsider
                    for root in (self._ours, self._twin):
                        with contextlib.suppress(OSError):
                            if (fd := act(root / "work" / path)) is not None:
                                held.callback(release, fd)
                for commands in [turn.commands] if turn.batch else [[c] for c in turn.commands]:
                    self._compare(commands)
        if any("git" in command for turn in sequence for command in turn.commands):
            index = [
                bash("git ls-files --stage", root / "work") for root in (self._ours, self._twin)
            ]
            assert index[0] == index[1]
        differences = snapshot(self._ours).items() ^ snapshot(self._twin).items()
        assert not differences, differences
        self.counts["sequences"] += 1

    def _reset(self, with_git):
        executor = self.shell._executor
        self.shell._bridge.call(executor._engine._speculation.close)
        self.shell._bridge.call(executor._engine._driver.reasons.clear)
        ignore = None if with_git else shutil.ignore_patterns(".git")
        for root in (self._ours, self._twin):
            for path in [*(root / "work").iterdir(), *root.iterdir()]:
                if path.is_symlink() or not path.is_dir():
                    path.unlink()
                elif path != root / "work":
                    shutil.rmtree(path)
            shutil.copytree(
                self._template, root, True, ignore, copy_function=shutil.copy, dirs_exist_ok=True
            )
            os.link(root / "outside/far", root / "work/twin")

    def _draft(self, turn, following):
        chains = {
            "chain": [turn.commands],
            "apart": [[command] for command in turn.commands],
            "wrong": [[turn.wrong, *turn.commands]],
            "reversed": [turn.commands[::-1]],
        }.get(turn.drafting, [])
        if following is not None and following.drafting == "early":
            chains.append(following.commands)
        for chain in chains:
            self.shell.speculate(*(call(refiltered(command)) for command in chain))
        if turn.settle:
            self.shell.settle()

    def _compare(self, commands):
        results = self.shell.run_batch(map(call, commands))
        for command, r in zip(commands, results, strict=True):
            stdout, stderr = (
                text.replace(bytes(self._ours), bytes(self._twin)) for text in (r.stdout, r.stderr)
            )
            expected = bash(command, self._twin / "work")
            assert (stdout, stderr, r.exit_code) == expected, (command, r, expected)
            self.counts["calls"] += 1
            self.counts["builds reused"] += r.reused and "build.py" in command
            self.counts["reused with another filter"] += r.reused and " |  " in command
            self.counts["reused" if r.reused else r.reason.partition(":")[0]] += 1


def refiltered(command):
    head, piped, _ = command.partition(" |  ")
    return head + DRAFTED_FILTER if piped else command


def call(command):
    return inorder.Call("bash", {"command": command, "env": ENV})


def campaign(folder, sequences, start, *, log=None, shrink=True, progress=lambda counts: None):
    """Raises AssertionError at a difference. Gives the numbers of calls, reuses and rejections."""
    twins = Twins(folder, log)

    @seed(start)
    @settings(
        max_examples=sequences,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
    )
    @given(SEQUENCES)
    def agree(sequence):
        twins.check(sequence)
        progress(twins.counts)

    with twins.shell:
        agree()
    return twins.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    def progress(counts):
        if counts["sequences"] % 100 == 0:
            print(dict(counts), file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory() as folder:
        counts = campaign(Path(folder), arguments.sequences, arguments.seed, progress=progress)
    print("No difference:", ", ".join(f"{count:,} {name}" for name, count in counts.most_common()))


if __name__ == "__main__":
    main()
