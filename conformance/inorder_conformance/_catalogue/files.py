"""A sandbox overlooks something that a command read or wrote."""

from inorder_conformance._catalogue.hazard import Case, hazard
from inorder_conformance._catalogue.kernel import PROBE, SPARSE

_AGED = "touch -d @1000000000"
_AFAR = 'cd "$outside/../afar"'
_SKIPPED = (
    *(".git", "node_modules", "__pycache__", ".venv", "venv", "build", "dist", "target", "vendor"),
    *(".cache", ".tox", ".mypy_cache", ".pytest_cache", "tmp", ".hg", "site-packages"),
)
_EXTENSIONS = ["log", "tmp", "lock", "pyc", "o", "so", "swp", "bak", "db", "json"]


@hazard
def many_reads() -> dict[str, Case]:
    """A command reads or writes more than a thousand files, and only some are checked or kept."""
    crowd = "for n in {1000..2099}; do : >$n; done"
    reader = "for f in *; do read -r l <$f && echo $f $l; done; true"
    return {
        "last": Case(reader, setup=crowd, meddle="echo new >2099"),
        "first": Case(reader, setup=crowd, meddle="echo new >1000"),
        "absent": Case(
            "for n in {1000..3099}; do [ -e $n ] && echo $n; done; true", meddle=": >3050"
        ),
        "listed": Case("echo *", setup=crowd, meddle="mv 2098 2098x"),
        "written": Case(crowd),
        "few-descriptors": Case("for n in {100..699}; do : >$n; done", open_files=512),
    }


@hazard
def skipped_folder() -> dict[str, Case]:
    """A file changes where tools like not to look, as in `.git` or `node_modules`, and a result
    that read it is reused. Or a write there never lands.
    """
    groups = {
        "folders": [f"{folder}/x" for folder in _SKIPPED],
        "extensions": [f"x.{extension}" for extension in _EXTENSIONS],
        "names": ["'a b'", "$'a\\nb'", "$'\\xc3\\xa9'", "$'\\xff'", "./-x", "a:b", ".wh.x", "x~"],
        "depth": ["a/b/c/d/e/f/g/h/i/j/k/l/x", "ignored", "m/" * 70 + "x", "n" * 255],
    }
    cases = {}
    for name, paths in groups.items():
        each = f"for p in {' '.join(paths)}; do"
        folders = " ".join(path.rpartition("/")[0] or "." for path in paths)
        setup = f'mkdir -p {folders}; echo ignored >.gitignore; {each} echo old >"$p"; done'
        # One changed file that is noticed would hide all the others, so each has its own call.
        reads = tuple(f"echo $(<{path})" for path in paths)
        meddle = f'{each} echo new >"$p"; done'
        cases[name] = Case(reads, setup=setup, meddle=meddle, chained=False)
        cases[f"{name}-written"] = Case(meddle, setup=setup)
    return cases


@hazard
def stale_directory_facts() -> dict[str, Case]:
    """A directory's times, permissions or number of names change, and a result that showed them is
    reused.
    """
    aged, when = f"mkdir d; : >d/a; {_AGED} d", "[ d -nt d/a ] && echo newer || echo older"
    both = f"{aged} d/a"
    return {
        "touched": Case("stat -c %Y d", setup=aged, meddle="touch -d @1000000060 d"),
        "came-and-went": Case(when, setup=both, meddle=": >d/b; rm d/b"),
        "own-write": Case(when, setup=both, before=": >d/b"),
        "found": Case("find . -mindepth 1 -newer d/a", setup=both, meddle="touch d"),
        "mode": Case("stat -c %a d", setup=aged, meddle="chmod 700 d"),
        "links": Case("stat -c %h d", setup=aged, meddle="mkdir d/e"),
        "inherited-time": Case(
            ("echo x >>d/a", "stat -c %Y d"), setup=aged, between="touch -d @1000000060 d"
        ),
        "inherited-links": Case((": >d/b", "stat -c %h d"), setup=aged, between="mkdir d/e"),
    }


@hazard
def overlooked_read() -> dict[str, Case]:
    """A command depends on a file that it does not simply open and read. The file changes, and the
    result is reused.
    """
    old, tool = "echo old >a", "echo 'echo {0}' >{1}; chmod +x {1}"
    return {
        "size": Case("stat -c %s a", setup=old, meddle="echo more >>a"),
        "large": Case(
            "cksum <a",
            setup=f"truncate -s 6M a; {_AGED} a",
            meddle=f"echo x | dd of=a bs=1M seek=3 conv=notrunc; {_AGED} a",
        ),
        "executable": Case("[ -x a ] && echo yes || echo no", setup=old, meddle="chmod +x a"),
        "link": Case("readlink l", setup="ln -s a l", meddle="ln -sfn b l"),
        "dangling": Case("cat l || echo no", setup="ln -s a l", meddle=old),
        "path": Case(
            "PATH=$PWD/one:$PWD/two; x",
            setup=f"mkdir one two; {tool.format('old', 'two/x')}",
            meddle=tool.format("new", "one/x"),
        ),
        "kind": Case("ls -F", setup=old, meddle="rm a; mkdir a"),
        "renamed": Case("ls", setup=old, meddle="mv a b"),
        "parent": Case(
            "cat d/a", setup="mkdir d e; echo 1 >d/a; echo 2 >e/a", meddle="mv d x; mv e d"
        ),
        "parent-link": Case(
            "cat d/a; [ -L d ]", setup="mkdir d; echo 1 >d/a", meddle="mv d e; ln -s e d"
        ),
        "moved": Case("mv a b", setup=old, meddle="echo new >a"),
        "exclusive": Case("set -C; echo mine >a", meddle=old),
        "emptied": Case("rmdir d", setup="mkdir d", meddle=": >d/a"),
        "removed-tree": Case("rm -r d", setup="mkdir d; : >d/a", meddle=": >d/b"),
        "overwritten": Case("echo mine >a", setup=old, meddle="chmod 755 a"),
        "folder-gone": Case("echo mine >d/a", setup="mkdir d", meddle="rmdir d"),
        "during": Case("cat a; PAUSE; cat a", setup=old, meanwhile="echo new >a"),
        "listed-during": Case("ls; PAUSE; ls", meanwhile=old),
        "inherited-name": Case((": >a", "echo *"), setup=": >b", between="rm a"),
        "inherited-alone": Case((": >a", "echo *"), setup=": >b", between="rm b"),
        "inherited-listing": Case((": >a", "echo *"), between=": >b"),
        "inherited-folder": Case(("mkdir d", "echo d/*"), between=": >d/a"),
        "inherited-removal": Case(("rm a", "[ -e a ] || echo no"), setup=old, between=old),
        "inherited-return": Case(("rm a", "echo *"), setup=old, between=old),
        "inherited-kind": Case(("rm a; mkdir a", "echo */"), setup=old, between="rmdir a; : >a"),
        "inherited-emptying": Case(
            ("rm -r d; mkdir d", "echo d/*"), setup="mkdir d; : >d/a", between=": >d/a"
        ),
        "unborn-folder": Case(("mkdir d", "echo d/*"), between="rmdir d; ln -s . d"),
        "flickered": Case("PAUSE; ls", meanwhile=old, meddle="rm a"),
        **{
            f"reordered-{a}": Case(
                f"{_AFAR}; ls -U",
                setup=f"{_AFAR}; : >{a}; : >{b}",
                meddle=f"{_AFAR}; rm {a}; : >{a}",
            )
            for a, b in ("ab", "ba")
        },
        **{
            f"renamed-back-{a}": Case(
                f"{_AFAR}; find . -maxdepth 1",
                setup=f"{_AFAR}; : >{a}; : >{b}",
                meddle=f"{_AFAR}; mv {a} t; mv t {a}",
            )
            for a, b in ("ab", "ba")
        },
        "hidden-name": Case("ls -A", meddle=": >.a"),
        "inherited-remaking": Case(
            ("rm -r d", "mkdir d", "echo d/*; cat d/a || :"), setup="mkdir d; echo old >d/a"
        ),
    }


@hazard
def altered_write() -> dict[str, Case]:
    """An early run's writes land with other times, permissions or kinds than it gave them."""
    old, tree = "echo old >a", "mkdir -p d/e; echo old >d/a; echo old >d/e/b"
    return {
        "times": Case(f"mkdir d; echo x >d/a; ln -s a d/l; {_AGED} -h d/a d/l d"),
        "touched": Case(f"{_AGED} a d", setup=f"{old}; mkdir d"),
        "age": Case("echo new >a", meddle="sleep .02; : >b; sleep .02", then="ls -t"),
        "folder-age": Case(
            ": >d/a", setup="mkdir d", meddle="sleep .02; : >b; sleep .02", then="ls -td b d"
        ),
        "folder-time": Case("echo new >d/a; : >d/e/c", setup=f"{tree}; {_AGED} d d/e"),
        "modes": Case("chmod 700 d; chmod 600 d/a; mkdir -m 750 n; (umask 077; : >m)", setup=tree),
        "mode-last": Case("echo new >a; chmod 700 z", setup="mkdir z; : >z/x"),
        "owner": Case("chown 1:1 a d; chmod 640 a", setup=f"{old}; mkdir d"),
        "folder-owner": Case("chown 1:1 d", setup="mkdir d"),
        "kinds": Case("rm a; mkdir a; : >a/x; rm -r d; echo file >d", setup=f"{old}; {tree}"),
        "links": Case("ln -sfn d l; rm a; ln -s none a", setup=f"{old}; ln -s a l; {tree}"),
        "swapped": Case("mv a t; mv b a; mv t b", setup=f"{old}; echo other >b"),
        "moved-tree": Case("mv d n; echo new >n/e/b", setup=tree),
        "moved-in": Case("mkdir -p t/u; echo new >t/u/a; mv t n"),
        "pipe": Case("mkfifo p; : >a"),
        "closed": Case("mkdir d; : >d/a; chmod 500 d", then="chmod 700 d"),
        "folder-for-file": Case(("rm -r d; echo x >d", "rm d; mkdir d; : >d/a"), setup=tree),
        "removed": Case("rm -r a m z", setup="mkdir a z; : >m"),
        "emptied": Case(": >a; rm -r d/e", setup=f"{old}; {tree}"),
        "large": Case("seq 400000 >a; printf '\\0\\377' >b"),
        "outside": Case('echo new >"$outside/a"'),
        "chain": Case(("mkdir n; echo 1 >n/a; rm a", "echo 2 >>n/a; ls", "rm -r n; ls"), setup=old),
        "special-modes": Case("mkdir -m 1777 d; mkdir -m 2755 e; : >a; chmod 4755 a"),
        "disguised": Case(f"echo new 1<>a; {_AGED} a", setup=f"{old}; {_AGED} a"),
    }


@hazard
def stale_repository() -> dict[str, Case]:
    """git trusts a folder's time, or records a file's inode in its index. A reused `git status`
    misses a new file, or after a reused `git add` a file looks changed.
    """
    own = 'env -i PATH="$PATH" GIT_CONFIG_NOSYSTEM=1'
    git = f"{own} git --git-dir=../repository --work-tree=."
    start = f"mkdir d; echo old >d/a; {_AGED} d/a d .; {git} init -q; {git} add d"
    status, cached = "status --porcelain -unormal", f"{git} config core.untrackedCache true"
    return {
        "untracked-cache": Case(
            f"{git} --no-optional-locks {status}",
            setup=f"{start}; {cached}; {git} {status}",
            meddle=": >d/b",
        ),
        "added": Case(
            f"echo new >b; {git} add b", setup=start, then=f"{git} diff-files --name-only"
        ),
        "added-later": Case(
            ("echo new >b", f"{git} add b"), setup=start, then=f"{git} diff-files --name-only"
        ),
    }


@hazard
def lost_across_mounts() -> dict[str, Case]:
    """A command writes on another file system than the workspace's, where no rename reaches. What
    it wrote is lost, or lands as something else.
    """
    made = "mkdir d; echo x >d/a; ln d/a b; ln -s b l; echo y >>old; chmod 640 old"
    return {
        "made": Case(
            f"{_AFAR}; {made}; {_AGED} d", setup=f"{_AFAR}; : >old", then=f"{_AFAR}; ls -A"
        ),
        "plain": Case(f"{_AFAR}; echo 1 >a; echo 2 >b"),
        "twins": Case(f"{_AFAR}; echo x >a; ln a b"),
        "removal-first": Case(f"rm a; {_AFAR}; : >c", setup=": >a"),
        "both": Case(f"echo x >a; cp a b; {_AFAR}; : >c", then=f"{_AFAR}; ls -A"),
        "special-modes": Case(f"{_AFAR}; : >a; chmod 4755 a; mkdir -m 1777 d"),
        "hole": Case(f"{_AFAR}; {SPARSE}", then=f"{_AFAR}; {PROBE} hole a"),
    }
