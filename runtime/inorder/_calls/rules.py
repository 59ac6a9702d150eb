"""What the user has declared about calls: those never to run early, and those of services."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import attrs

from inorder_core import Effect, Http, Outside, Store, Tool
from inorder_core.driver import World, fingerprint

DEFAULT_SECONDS = {"clock_lease": 120, "patience": 30}

_SEPARATORS = re.compile(r"[;&|()`\n]")
_NOTHING: frozenset[str] = frozenset()


def patterns(value: str | Iterable[str]) -> tuple[str, ...]:
    strings = (value,) if isinstance(value, str) else tuple(value)
    for each in strings:
        if not isinstance(each, str):
            raise TypeError(f"a pattern must be a string, not {each!r}")
    return strings


@attrs.frozen
class Service:
    """Something that keeps what it loaded until it is restarted, such as a development server.

    `restart` and `calls` are patterns on a command's text or a tool's name.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    files: tuple[str, ...] = attrs.field(default=(), converter=patterns, kw_only=True)
    """Globs, relative to the workspace. A change to one of these files squashes early calls."""
    restart: tuple[str, ...] = attrs.field(default=(), converter=patterns, kw_only=True)
    """The calls that make it load its files again. They are barriers."""
    calls: tuple[str, ...] = attrs.field(default=(), converter=patterns, kw_only=True)
    """The calls that use it. None starts early while a restart is waiting or running."""


def _match(choices: tuple[str, ...], text: str) -> str | None:
    """The first pattern that fits the text, or one of the commands that it joins together."""
    if not choices:
        return None
    parts = [text.strip(), *(" ".join(part.split()) for part in _SEPARATORS.split(text))]
    return next((p for p in choices if any(fnmatch.fnmatchcase(part, p) for part in parts)), None)


class Rules:
    def __init__(self, never_early: tuple[str, ...], services: Iterable[Service]) -> None:
        self._never_early = never_early
        self.services = {service.name: service for service in services}

    def forbids(self, text: str) -> str | None:
        return _match(self._never_early, text)

    def operands(self, text: str) -> tuple[frozenset[str], frozenset[str]]:
        """The services that a call needs, and those that it restarts."""
        if not self.services:
            return _NOTHING, _NOTHING
        services = self.services.values()
        return (
            frozenset(each.name for each in services if _match(each.calls, text)),
            frozenset(each.name for each in services if _match(each.restart, text)),
        )

    def applied_to(self, tool: Tool) -> Tool:
        needs, makes = self.operands(tool.name)
        if not (needs or makes or self.forbids(tool.name)):
            return tool
        barred = {Effect.IRREVERSIBLE} if makes or self.forbids(tool.name) else set()
        return attrs.evolve(
            tool, effect=tool.effect | barred, needs=tool.needs | needs, makes=tool.makes | makes
        )


def _expand(folder: str, pattern: str) -> Iterator[str]:
    """Like a recursive glob, except that `**` follows no symlink, since links can form loops."""
    parts = pattern.split("/")
    at = parts.index("**") if "**" in parts else len(parts)
    fixed, rest = "/".join(parts[:at]) or os.curdir, "/".join(parts[at + 1 :]) or "*"
    for match in glob.iglob(fixed, root_dir=folder):
        path = os.path.join(folder, match)
        if at == len(parts):
            yield path
            continue
        for below, folders, _ in os.walk(path):
            folders[:] = [name for name in folders if not name.startswith(".")]
            yield from _expand(below, rest)


class ServedWorld(World):
    """A world in which a service's loaded version also follows its files, in case it does."""

    def __init__(
        self,
        store: Store,
        outside: Mapping[str, Outside | Callable[[str], Outside]],
        clock: Callable[[], float],
        http: Iterable[Http],
        services: Mapping[str, Service],
        root: str,
    ) -> None:
        super().__init__(store, outside, clock, http)
        self._services, self._root = services, root

    def loaded_version(self, operand: str) -> str:
        restarts = super().loaded_version(operand)
        if operand not in self._services:
            return restarts
        globs = self._services[operand].files
        paths = {path for pattern in globs for path in _expand(self._root, pattern)}
        return f"{restarts}:{fingerprint([self._signature(path) for path in sorted(paths)])}"

    def _signature(self, path: str) -> tuple[object, ...]:
        try:
            found = os.stat(path)
        except OSError:
            return (path,)
        return path, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
