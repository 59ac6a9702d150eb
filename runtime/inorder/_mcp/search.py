"""The search tool: grep, on the files that a glob picks."""

import asyncio
import codecs
import contextlib
import itertools
import os
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from pathlib import Path

import attrs

from inorder._mcp import patterns, texts
from inorder._mcp.paths import Confined, Refused

MAX_OUTPUT = 100_000
MAX_LINE = 1000
SEARCH_SECONDS = 30

_BATCH = 500
_TRIAL_SECONDS = 5
_LINE_LOOKED_AT = 16 << 20
_NAMES_SHOWN = 10


@attrs.define
class _Picked:
    text: list[str] = attrs.Factory(list)
    foreign: list[str] = attrs.Factory(list)
    long: list[str] = attrs.Factory(list)
    """These two are among `text`."""
    binary: list[str] = attrs.Factory(list)
    unread: list[str] = attrs.Factory(list)
    cut: list[str] = attrs.Factory(list)
    """Those whose longest lines were too much for the pattern."""


async def search(space: Confined, pattern: str, start: str, glob: str) -> str:
    wanted = patterns.selector(os.path.expanduser(glob).removeprefix(f"{space.root}/"), start)
    stop = threading.Event()
    try:
        async with asyncio.timeout(SEARCH_SECONDS):
            grep = await _Grep.of(pattern, space.root)
            picked = await asyncio.to_thread(_pick, space, start, wanted, stop)
            if picked == _Picked() and not patterns.is_by_extension(glob):
                raise Refused("the glob picks no file. Write it like *.py or src/**/*.{ts,tsx}")
            lines = await grep.report(picked) or await _as_basic(pattern, space.root, picked)
    except TimeoutError:
        raise Refused(f"the search took over {SEARCH_SECONDS} s: narrow it") from None
    finally:
        stop.set()
    if not lines and patterns.would_span_lines(pattern):
        raise Refused("no single line matches, and a search looks at one line at a time")
    notes = _note("could not be read", picked.unread)
    notes += _note("has lines that are too long for this pattern", sorted(set(picked.cut)))
    return "\n".join([*(lines or ["No matches."]), *notes])


async def _as_basic(pattern: str, folder: str, picked: _Picked) -> list[str]:
    for options, note in patterns.basic_readings(pattern):
        with contextlib.suppress(Refused):
            if lines := await _Grep(options, folder).report(picked):
                return [*lines, f"[{note}]"]
    return []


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
            with open(real, "rb") as file:
                kind = texts.kind_of(file)
        except OSError:
            picked.unread.append(path)
            continue
        (picked.binary if kind == "binary" else picked.text).append(path)
        if kind in ("foreign", "long"):
            getattr(picked, kind).append(path)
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
        apart = set(picked.foreign)
        for batch in _batches(picked.long):
            if not await self._copes(batch, b""):
                apart.update(path.removeprefix("./") for path in batch)
        for awkward, group in itertools.groupby(picked.text, apart.__contains__):
            paths = list(group)
            for arguments in ([path] for path in paths) if awkward else _batches(paths):
                fed = b""
                if awkward:
                    fed = await self._digestible(arguments[0], picked.cut)
                    arguments = [f"--label={arguments[0]}", "-"]
                async with self._run(["-nHZ", *arguments], fed) as output:
                    while name := await _until(output, b"\0"):
                        number, _, line = (await _until(output, b"\n")).partition(b":")
                        path = os.fsdecode(name).removeprefix("./")
                        yield f"{path}:{int(number)}:{await self._excerpt(line)}"

    async def _digestible(self, path: str, cut: list[str]) -> bytes:
        data = texts.readable(await asyncio.to_thread(Path(self.folder, path).read_bytes))
        if (short := texts.without_long_lines(data)) == data or await self._copes(["-"], data):
            return data
        cut.append(path)
        return short

    async def _copes(self, files: list[str], fed: bytes) -> bool:
        try:
            async with asyncio.timeout(_TRIAL_SECONDS), self._run(["-c", *files], fed) as output:
                await output.read()
        except (Refused, TimeoutError):
            return False
        return True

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
