"""The file tools. They reach nothing outside the workspace, through a symlink or otherwise."""

import contextlib
import os
import stat

from inorder._mcp import search
from inorder._mcp.edits import edited
from inorder._mcp.paths import Confined, Refused, open_regular
from inorder._mcp.search import MAX_OUTPUT

MAX_FILE_BYTES = 16 << 20

_CAPABILITIES = "security.capability"


class Files(Confined):
    def read(self, path: str, offset: int, limit: int) -> str:
        with self.parent(path) as (folder, name):
            text = _read(folder, name, path).decode(errors="replace")
        if "\0" in text:
            raise Refused(f"{path} is not a UTF-8 text file")
        ending = "\r" if "\r" in text and "\n" not in text else "\n"
        lines = [line + ending for line in text.split(ending)]
        lines[-1:] = [lines[-1][:-1]] if lines[-1] != ending else []
        if offset > max(len(lines), 1):
            raise Refused(f"{path} has only {len(lines)} lines")
        shown = "".join(lines[offset - 1 : offset - 1 + limit])
        end = offset - 1 + limit
        if len(shown) > MAX_OUTPUT:
            whole = shown[: shown.rfind(ending, 0, MAX_OUTPUT) + 1]
            end = offset - 1 + (whole.count(ending) or 1)
            cut = f"\n[line {offset} is cut at {MAX_OUTPUT:,} characters: use the shell]\n"
            shown = whole or shown[:MAX_OUTPUT] + cut
        return shown + f"[{len(lines) - end} more lines, from {end + 1}]" * (end < len(lines))

    def write(self, path: str, content: str) -> str:
        if os.path.basename(path) in ("", ".", "..") and not os.path.isdir(
            os.path.join(self.root, self.inside(path))
        ):
            raise Refused(f"{path} names a folder: give the name of a file in it")
        data = content.encode()
        with self.parent(path, create=True) as (folder, name):
            try:
                _overwrite(folder, name, path, data)
            except FileNotFoundError:
                _create(folder, name, data)
        return f"Wrote {len(data):,} bytes to {path}."

    def edit(self, path: str, old: str, new: str, replace_all: bool) -> str:
        if not old:
            raise Refused("`old` is empty: use write to make a file")
        with self.parent(path) as (folder, name):
            data, count = edited(_read(folder, name, path), old, new, replace_all, path)
            _overwrite(folder, name, path, data)
        return f"Made {count} replacement{'s' * (count > 1)} in {path}."

    async def search(self, pattern: str, path: str, glob: str) -> str:
        with self.parent(path) as (folder, name):
            # `inside` leaves links unresolved behind a loop.
            if stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                raise Refused(f"{path} is a symlink that cannot be resolved")
        return await search.search(self, pattern, self.inside(path), glob)


def _read(folder: int, name: str, path: str) -> bytes:
    with open(open_regular(folder, name, path, os.O_RDONLY), "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise Refused(f"{path} is over {MAX_FILE_BYTES:,} bytes: use the shell")
        return file.read()


def _create(folder: int, name: str, data: bytes) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
    except OSError:
        os.unlink(name, dir_fd=folder)
        raise


def _overwrite(folder: int, name: str, path: str, data: bytes) -> None:
    """In place, which alone keeps a file's links, owner and attributes. A failure is undone."""
    with contextlib.ExitStack() as afterwards:
        descriptor = open_regular(folder, name, path, os.O_RDWR)
        afterwards.callback(os.close, descriptor)
        status, replaced = os.fstat(descriptor), os.pread(descriptor, len(data), 0)
        # The kernel takes a file's privileges away when it is written.
        with contextlib.suppress(OSError, AttributeError):
            granted = os.getxattr(descriptor, _CAPABILITIES)
            afterwards.callback(_grant, descriptor, granted)
        try:
            _put(descriptor, data[len(replaced) :], len(replaced))  # A full disk shows here.
            _put(descriptor, data[: len(replaced)], 0)
            os.ftruncate(descriptor, len(data))
        except OSError:
            os.ftruncate(descriptor, status.st_size)
            _put(descriptor, replaced, 0)
            raise
        finally:
            if status.st_mode & (stat.S_ISUID | stat.S_ISGID):
                with contextlib.suppress(PermissionError):
                    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _grant(descriptor: int, capabilities: bytes) -> None:
    with contextlib.suppress(PermissionError):
        os.setxattr(descriptor, _CAPABILITIES, capabilities)


def _put(descriptor: int, data: bytes, at: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, at)
        data, at = data[written:], at + written
