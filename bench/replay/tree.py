"""A working copy of a project that is put back, not copied again, between runs.

Copying and deleting thousands of files for every run would take longer than the runs, and its
writeback would disturb them.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from bench.replay.bytecode import HEADER

Content = tuple[int, str] | None
"""An entry's type, mode and digest, or None where there is no entry."""
Changes = dict[str, Content]
_CACHES = ".cache/"
"""Where go and cargo are told to build. What they keep there holds times, and is not compared."""
_Signatures = dict[str, tuple[int, ...]]


@contextlib.contextmanager
def working_copy(pristine: Path, copy: Path, changes: Changes) -> Iterator[None]:
    """Lend `copy`, equal to `pristine`. Afterwards `changes` holds all that was made different."""
    clean = copy.with_name(f"{copy.name}.clean")
    with copy.with_name(f"{copy.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not clean.exists():
            _remove(copy)
            shutil.copytree(pristine, copy, symlinks=True)
        clean.unlink(missing_ok=True)
        before = _signatures(copy)
        yield
        after = _signatures(copy)
        touched = sorted(name for name in before | after if before.get(name) != after.get(name))
        for name in (name for name in touched if not name.startswith(_CACHES)):
            found = _content(copy, name) if name in after else None
            if found != (_content(pristine, name) if name in before else None):
                changes[name] = found
        for name in touched:  # A folder sorts before what it holds.
            _restore(pristine / name if name in before else None, copy / name)
        clean.touch()


def differences(expected: Changes, found: Changes) -> list[str]:
    return sorted({name for name, _ in expected.items() ^ found.items()})


def _signatures(root: Path) -> _Signatures:
    signatures: _Signatures = {}
    for folder, folders, files in os.walk(root):
        prefix = f"{folder}/"[len(f"{root}/") :]
        for name in folders + files:
            s = os.lstat(f"{folder}/{name}")
            times = () if stat.S_ISDIR(s.st_mode) else (s.st_ino, s.st_size, s.st_ctime_ns)
            signatures[prefix + name] = (s.st_mode, *times)
    return signatures


def _content(root: Path, name: str) -> Content:
    """Git's index, ninja's log and a .pyc's header say when files were written: not compared."""
    path = root / name
    mode, data = path.lstat().st_mode, b""
    if stat.S_ISLNK(mode):
        data = os.fsencode(path.readlink())
    elif stat.S_ISREG(mode) and name not in (".git/index", ".ninja_log"):
        data = path.read_bytes()[HEADER if name.endswith(".pyc") else 0 :]
    return mode, hashlib.sha256(data).hexdigest()


def _restore(source: Path | None, target: Path) -> None:
    if target.parent.resolve() != target.parent:
        return  # A restored symlink stands where the run had made a folder.
    if source is not None and _is_folder(source):
        if not _is_folder(target):
            _remove(target)
            target.mkdir()
        shutil.copymode(source, target)
        return
    _remove(target)
    if source is not None:
        shutil.copy2(source, target, follow_symlinks=False)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
