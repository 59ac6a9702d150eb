"""The file tools. They reach nothing outside the workspace, through a symlink or otherwise."""

import asyncio
import contextlib
import os
import secrets
import stat
from collections.abc import Iterator

MAX_FILE_BYTES = 16 << 20
MAX_OUTPUT = 100_000
SEARCH_SECONDS = 30

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Refused(Exception):
    """A tool cannot do what it was asked. The message is for the model."""


class Files:
    def __init__(self, workspace: str) -> None:
        self._root = os.path.realpath(workspace)

    def inside(self, path: str) -> str:
        """The path relative to the workspace, with every symlink resolved."""
        real = os.path.realpath(os.path.join(self._root, path))
        if os.path.commonpath([self._root, real]) != self._root:
            raise Refused(f"{path} is outside the workspace")
        return os.path.relpath(real, self._root)

    def read(self, path: str, offset: int, limit: int) -> str:
        with self._parent(path) as (folder, name):
            text = _read(folder, name, path).decode(errors="replace")
        if "\0" in text:
            raise Refused(f"{path} is not a UTF-8 text file")
        lines = [line + "\n" for line in text.split("\n")]
        lines[-1:] = [lines[-1][:-1]] if lines[-1] != "\n" else []
        if offset > max(len(lines), 1):
            raise Refused(f"{path} has only {len(lines)} lines")
        shown, end = "".join(lines[offset - 1 : offset - 1 + limit]), offset - 1 + limit
        if len(shown) > MAX_OUTPUT:
            return f"{shown[:MAX_OUTPUT]}\n[cut at {MAX_OUTPUT:,} characters: ask for fewer lines]"
        return shown + f"[{len(lines) - end} more lines, from {end + 1}]" * (end < len(lines))

    def write(self, path: str, content: str) -> str:
        if path.endswith("/"):
            raise Refused(f"{path} names a folder: give the name of a file in it")
        data = content.encode()
        with self._parent(path, create=True) as (folder, name):
            _replace(folder, name, path, data)
        return f"Wrote {len(data):,} bytes to {path}."

    def edit(self, path: str, old: str, new: str, replace_all: bool) -> str:
        """Works on bytes, so the rest of the file stays as it is, whatever its encoding."""
        if not old:
            raise Refused("`old` is empty: use write to make a file")
        with self._parent(path) as (folder, name):
            data, before, after = _read(folder, name, path), old.encode(), new.encode()
            if data.count(b"\r\n") == data.count(b"\n") > 0:
                before, after = (_crlf(text) for text in (before, after))
            count = data.count(before)
            if count == 0:
                raise Refused(f"`old` does not occur in {path}")
            if count > 1 and not replace_all:
                raise Refused(f"`old` occurs {count} times in {path}: add context or replace_all")
            _replace(folder, name, path, data.replace(before, after))
        return f"Made {count} replacement{'s' * (count > 1)} in {path}."

    async def search(self, pattern: str, path: str, glob: str) -> str:
        """grep follows no symlink below its start, and can be ended if a pattern is too slow."""
        with self._parent(path) as (folder, name):
            # grep would follow this one, and `inside` leaves links unresolved behind a loop.
            if stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                raise Refused(f"{path} is a symlink that cannot be resolved")
        options = ["-rnIHE", "--devices=skip", f"--include={glob or '*'}", "--exclude-dir=.git"]
        grep = await asyncio.create_subprocess_exec(
            *("grep", *options, "-e", pattern, "--", f"./{self.inside(path)}".removesuffix("/.")),
            cwd=self._root,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        assert grep.stdout is not None
        try:
            async with asyncio.timeout(SEARCH_SECONDS):
                found = await grep.stdout.readexactly(MAX_OUTPUT)
                found = (
                    found.rpartition(b"\n")[0] or found
                ) + b"\n[more matches: narrow the search]"
        except asyncio.IncompleteReadError as whole:
            found = whole.partial
            if await grep.wait() > 1 and found.startswith(b"grep:") and found.count(b"\n") == 1:
                raise Refused(found.decode(errors="replace").strip()) from None
        except TimeoutError:
            raise Refused(f"the search took over {SEARCH_SECONDS} s: narrow it") from None
        finally:
            if grep.returncode is None:
                grep.kill()
                await grep.communicate()
        lines = found.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
        return "\n".join(line.removeprefix("./") for line in lines) or "No matches."

    @contextlib.contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Walks down without following links, in case one has appeared since `inside` looked."""
        *folders, name = self.inside(path).split(os.sep)
        with contextlib.ExitStack() as opened:
            try:
                folder = os.open(self._root, _FOLDER)
                opened.callback(os.close, folder)
                for part in folders:
                    if create:
                        with contextlib.suppress(FileExistsError):
                            os.mkdir(part, dir_fd=folder)
                    folder = os.open(part, _FOLDER, dir_fd=folder)
                    opened.callback(os.close, folder)
                yield folder, name
            except OSError as error:
                raise Refused(f"{path}: {error.strerror}") from None


def _crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _open(folder: int, name: str, path: str, access: int) -> tuple[int, os.stat_result]:
    if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        raise Refused(f"{path} is not a regular file")
    descriptor = os.open(name, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    return descriptor, os.fstat(descriptor)


def _read(folder: int, name: str, path: str) -> bytes:
    descriptor, status = _open(folder, name, path, os.O_RDONLY)
    with open(descriptor, "rb") as file:
        if status.st_size > MAX_FILE_BYTES:
            raise Refused(f"{path} is over {MAX_FILE_BYTES:,} bytes: use the shell")
        return file.read()


def _replace(folder: int, name: str, path: str, data: bytes) -> None:
    """The old content stays until the new is whole, so a full disk loses nothing."""
    try:
        descriptor, old = _open(folder, name, path, os.O_WRONLY)  # Respects a read-only file.
        os.close(descriptor)
    except FileNotFoundError:
        old = None
    temporary = f".inorder-{secrets.token_hex(8)}"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with open(descriptor, "wb") as file:
            if old is not None:
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            file.write(data)
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        os.unlink(temporary, dir_fd=folder)
        raise
