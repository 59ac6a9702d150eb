"""The search tool: grep, on the files that a glob picks."""

import asyncio
import codecs
import contextlib
import os
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence

import attrs

from inorder._mcp import patterns
from inorder._mcp.paths import Confined, Refused

MAX_OUTPUT = 100_000
MAX_LINE = 1000
SEARCH_SECONDS = 30

_BATCH = 500
_LINE_LOOKED_AT = 16 << 20
_NAMES_SHOWN = 10


@attrs.define
class _Picked:
    text: list[str] = attrs.Factory(list)
    binary: list[str] = attrs.Factory(list)
    wide: list[str] = attrs.Factory(list)
    """In UTF-16, which grep cannot read."""
    unread: list[str] = attrs.Factory(list)


async def search(space: Confined, pattern: str, start: str, glob: str) -> str:
    wanted = patterns.selector(os.path.expanduser(glob).removeprefix(f"{space.root}/"), start)
    stop = threading.Event()
    try:
        async with asyncio.timeout(SEARCH_SECONDS):
            grep = await _Grep.of(pattern, space.root)
            picked = await asyncio.to_thread(_pick, space, start, wanted, stop)
            lines = await grep.report(picked)
            if not lines and (other := patterns.as_alternatives(pattern)) != pattern:
                with contextlib.suppress(Refused):
                    lines = await (await _Grep.of(other, space.root)).report(picked)
                    lines += [r"[nothing has a literal `|`, so `\|` was read as `or`]"] * bool(
                        lines
                    )
    except TimeoutError:
        raise Refused(f"the search took over {SEARCH_SECONDS} s: narrow it") from None
    finally:
        stop.set()
    return "\n".join([*(lines or ["No matches."]), *_note("could not be read", picked.unread)])


def _note(what: str, names: Sequence[str]) -> list[str]:
    more = f", and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    return [f"[{what}: {', '.join(names[:_NAMES_SHOWN])}{more}]"] if names else []


def _pick(
    space: Confined, start: str, wanted: Callable[[str], bool], stop: threading.Event
) -> _Picked:
    picked, seen = _Picked(), set()
    for path, real in _walk(space, start, picked.unread):
        if stop.is_set():
            break
        if real in seen or not wanted(path):
            continue
        seen.add(real)
        try:
            with open(real, "rb", buffering=0) as file:
                head = file.read(8192)
        except OSError:
            picked.unread.append(path)
            continue
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        (picked.wide if wide else picked.binary if b"\0" in head else picked.text).append(path)
    return picked


def _walk(space: Confined, start: str, unread: list[str]) -> Iterator[tuple[str, str]]:
    """Each regular file, with its real path. Links come last, and only those that stay inside."""
    top = os.path.normpath(os.path.join(space.root, start))
    waiting, followed = deque([(start, top)]), {top}
    while waiting:
        path, real = waiting.popleft()
        if os.path.isfile(real):
            yield path, real
            continue
        try:
            names = sorted(os.listdir(real), reverse=True) if os.path.isdir(real) else []
        except OSError:
            unread.append(path)
            continue
        for name in names:
            child, target = os.path.normpath(f"{path}/{name}"), os.path.join(real, name)
            if os.path.islink(target):
                target = os.path.realpath(target)
                resolved = os.path.exists(target) and target == os.path.realpath(target)
                above = f"{real}/".startswith(f"{target}/")
                if resolved and space.holds(target) and not above and target not in followed:
                    followed.update([target] * os.path.isdir(target))
                    waiting.append((child, target))
            elif name != ".git":
                waiting.appendleft((child, target))


@attrs.frozen
class _Grep:
    options: tuple[str, ...]
    folder: str

    @classmethod
    async def of(cls, pattern: str, folder: str) -> "_Grep":
        grep = cls(("-P", "-e", patterns.in_perl(pattern)), folder)
        try:
            await grep._whole(["-"])
        except Refused:
            if not patterns.is_plain_posix(pattern):
                raise
            grep = cls(("-E", "-e", pattern), folder)  # It takes `*args` and `f)` literally.
            await grep._whole(["-"])
        return grep

    async def report(self, picked: _Picked) -> list[str]:
        lines: list[str] = []
        size = 0
        async with contextlib.aclosing(self._matches(picked)) as matches:
            async for line in matches:
                size += len(line) + 1
                if size > MAX_OUTPUT:
                    return [*lines, "[more matches: narrow the search]"]
                lines.append(line)
        names = b""
        for batch in _batches([] if lines else picked.binary):
            names += await self._whole(["-lZ", "--", *batch])
        found = [os.fsdecode(name).removeprefix("./") for name in names.split(b"\0")[:-1]]
        return lines or _note("only binary files match", found)

    async def _matches(self, picked: _Picked) -> AsyncGenerator[str, None]:
        jobs: list[tuple[list[str], str | None]] = [(each, None) for each in _batches(picked.text)]
        jobs += [([f"--label={path}", "-"], path) for path in picked.wide]
        for arguments, wide in jobs:
            fed = b"" if wide is None else await asyncio.to_thread(self._narrowed, wide)
            async with self._run(["-nHZ", *arguments], fed) as output:
                while name := await _until(output, b"\0"):
                    number, _, line = (await _until(output, b"\n")).partition(b":")
                    path = os.fsdecode(name).removeprefix("./")
                    yield f"{path}:{int(number)}:{await self._excerpt(line)}"

    def _narrowed(self, path: str) -> bytes:
        with open(os.path.join(self.folder, path), "rb") as file:
            return file.read().decode("utf-16", errors="replace").encode()

    async def _excerpt(self, line: bytes) -> str:
        line = line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r")
        if len(line) <= MAX_LINE:
            return line.decode(errors="replace")
        async with self._run(["-ob", "-"], line) as output:
            start = max(int(await _until(output, b":") or 0) - MAX_LINE // 4, 0)
        shown = line[start : start + MAX_LINE].decode(errors="replace")
        return f"{'[...] ' * (start > 0)}{shown}{' [...]' * (start + MAX_LINE < len(line))}"

    async def _whole(self, arguments: list[str]) -> bytes:
        async with self._run(arguments, b"") as output:
            return await output.read()

    @contextlib.asynccontextmanager
    async def _run(
        self, arguments: list[str], fed: bytes
    ) -> AsyncGenerator[asyncio.StreamReader, None]:
        """If its output is read to the end, a failure of grep is a refusal and not `no matches`."""
        pipe = asyncio.subprocess.PIPE
        grep = await asyncio.create_subprocess_exec(
            *("grep", "-as", *self.options, *arguments),
            cwd=self.folder,
            env=os.environ | {"LC_ALL": "C.UTF-8"},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
        assert grep.stdin is not None
        assert grep.stdout is not None
        assert grep.stderr is not None
        grep.stdin.write(fed)
        grep.stdin.close()
        complaint = asyncio.ensure_future(grep.stderr.read())
        try:
            yield grep.stdout
            if grep.stdout.at_eof() and await grep.wait() not in (0, 1):
                why = (await complaint).decode(errors="replace").strip()
                raise Refused(why or "a file changed while it was searched: try again")
        finally:
            if grep.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    grep.kill()
            await asyncio.gather(grep.stdout.read(), complaint, grep.wait())


def _batches(paths: Sequence[str]) -> Iterator[list[str]]:
    for at in range(0, len(paths), _BATCH):
        yield [f"./{path}" for path in paths[at : at + _BATCH]]


async def _until(stream: asyncio.StreamReader, mark: bytes) -> bytes:
    """What comes before the mark. Of a line that is too long to hold, only the start."""
    kept = bytearray()
    while True:
        try:
            return bytes(kept + (await stream.readuntil(mark))[:-1])
        except asyncio.IncompleteReadError as end:
            return bytes(kept + end.partial)
        except asyncio.LimitOverrunError as long:
            kept += (await stream.readexactly(long.consumed))[: _LINE_LOOKED_AT - len(kept)]
