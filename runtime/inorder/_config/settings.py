"""The settings that a file may hold, and which of them allow more than the defaults do."""

import difflib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, Self

import attrs

from inorder._calls.rules import DEFAULT_SECONDS, Service
from inorder._config.document import Document, Key
from inorder._drafting.scheduler import Budget
from inorder._sandbox.evidence import Limits
from inorder_core import Http

VERSION = 1
MAX_CHECKS = 8
MAX_STRINGS = 1000
MAX_STRING_LENGTH = 500

_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")
_GROUPS: dict[str, Any] = {"budget": Budget, "limits": Limits}


@attrs.frozen
class Settings:
    values: Mapping[str, Any]
    """By dotted name, such as `budget.slots`."""

    def without(self, names: Iterable[str]) -> Self:
        dropped = set(names)
        values = {name: value for name, value in self.values.items() if name not in dropped}
        if "services" in dropped:
            # Ignoring a service would let more run early. Unwatched, it is only used for real.
            services = self.values["services"]
            values["services"] = tuple(attrs.evolve(each, files=()) for each in services)
            unwatched = [call for each in services if each.files for call in each.calls]
            values["never_early"] = (*values.get("never_early", ()), *unwatched)
        return type(self)(values)

    def options(self) -> dict[str, Any]:
        options = {name: value for name, value in self.values.items() if "." not in name}
        for name, value in self.values.items():
            group, _, field = name.partition(".")
            if field:
                options[group] = attrs.evolve(
                    options.get(group, _GROUPS[group]()), **{field: value}
                )
        return options


def widening(settings: Settings) -> dict[str, str]:
    """The settings that let more run early, cost more or reach the network, in words."""
    wider = {}
    for name, value in settings.values.items():
        group, _, field = name.partition(".")
        default = getattr(_GROUPS[group](), field) if field else DEFAULT_SECONDS.get(name)
        if default is not None and value > default:
            wider[name] = f"{value}, above the default of {default}"
        elif name == "checks" and value:
            wider[name] = f"running {', '.join(map(repr, value))} whenever files change"
        elif name == "http" and value:
            sites = (f"{s.prefix!r}{' with unique ETags' * s.unique_etags}" for s in value)
            wider[name] = f"early reads of {', '.join(sites)}"
        elif name == "services" and (globs := [glob for each in value for glob in each.files]):
            # Through a clone's symlinks a glob can cover the whole machine, or never end.
            wider[name] = f"watching {', '.join(map(repr, globs))}"
    return wider


def read_settings(document: Document) -> Settings:
    return _Reader(document).settings()


_Parse = Callable[[Key, Any], Any]


@attrs.frozen
class _Reader:
    document: Document
    _strings_read: Iterator[int] = attrs.field(factory=lambda: itertools.count(1), init=False)

    def settings(self) -> Settings:
        table = self.document.table
        if isinstance(table, dict) and "version" in table:  # A later version has other keys.
            self._version(("version",), table["version"])
        fields: dict[str, _Parse] = {
            "version": self._version,
            "never_early": self._patterns,
            "checks": self._checks,
            "fsync": self._flag,
            "http": self._sites,
            "services": self._services,
            **dict.fromkeys(DEFAULT_SECONDS, self._number),
            **dict.fromkeys(_GROUPS, self._group),
        }
        values = self._table((), table, fields)
        values.pop("version", None)
        for group in _GROUPS:
            values |= {f"{group}.{name}": v for name, v in values.pop(group, {}).items()}
        return Settings(values)

    def _expect(self, key: Key, value: Any, fits: bool, expected: str) -> Any:
        if not fits:
            name = next((part for part in reversed(key) if isinstance(part, str)), "tool.inorder")
            raise self.document.error(key, f"`{name}` must be {expected}, not {value!r:.80}")
        return value

    def _table(self, key: Key, table: Any, fields: Mapping[str, _Parse]) -> dict[str, Any]:
        self._expect(key, table, isinstance(table, dict), "a table")
        values = {}
        for written, value in table.items():
            name = written.replace("-", "_")
            if name not in fields:
                raise self.document.error((*key, written), _unknown(written, list(fields)))
            if name in values:
                raise self.document.error((*key, written), f"`{name}` is given twice")
            values[name] = fields[name]((*key, written), value)
        return values

    def _version(self, key: Key, value: Any) -> Any:
        known = type(value) is int and value == VERSION
        return self._expect(key, value, known, f"{VERSION}, the one that this release reads")

    def _flag(self, key: Key, value: Any) -> Any:
        return self._expect(key, value, isinstance(value, bool), "true or false")

    def _number(self, key: Key, value: Any) -> Any:
        fits = type(value) in (int, float) and 0 <= value < 2**63 and math.isfinite(value)
        return self._expect(key, value, fits, "a number, 0 or more")

    def _count(self, key: Key, value: Any) -> Any:
        whole = self._number(key, value) == int(value)
        return int(self._expect(key, value, whole, "a whole number"))

    def _string(self, key: Key, value: Any) -> Any:
        self._expect(key, value, isinstance(value, str), "a string")
        # Every call is matched against every pattern.
        short = len(value) <= MAX_STRING_LENGTH
        self._expect(key, value, short, f"at most {MAX_STRING_LENGTH} characters long")
        if next(self._strings_read) > MAX_STRINGS:
            raise self.document.error(key, f"the settings may hold at most {MAX_STRINGS:,} strings")
        # A pattern with a mangled character would silently match nothing.
        return self._expect(key, value, "\ufffd" not in value, "saved as UTF-8")

    def _strings(self, key: Key, value: Any) -> tuple[str, ...]:
        items = value if isinstance(value, list) else [value]
        return tuple(self._string(key, item) for item in items)

    def _patterns(self, key: Key, value: Any) -> tuple[str, ...]:
        """With a no-break space from a web page, or a stray one, a pattern would match nothing."""
        return tuple(_WIDE_SPACE.sub(" ", each).strip() for each in self._strings(key, value))

    def _checks(self, key: Key, value: Any) -> tuple[str, ...]:
        commands = tuple(dict.fromkeys(self._patterns(key, value)))
        for command in commands:
            self._expect(key, command, bool(command) and "\0" not in command, "a command")
        self._expect(key, value, len(commands) <= MAX_CHECKS, f"at most {MAX_CHECKS} commands")
        return commands

    def _group(self, key: Key, value: Any) -> dict[str, Any]:
        fields = attrs.fields(_GROUPS[str(key[-1])])
        parsers = {f.name: self._count if f.type is int else self._number for f in fields}
        return self._table(key, value, parsers)

    def _sites(self, key: Key, value: Any) -> tuple[Http, ...]:
        if isinstance(value, list):
            return tuple(self._site((*key, index), item) for index, item in enumerate(value))
        return (self._site(key, value),)

    def _site(self, key: Key, value: Any) -> Http:
        fields = {"prefix": self._string, "unique_etags": self._flag}
        site = {"prefix": value} if isinstance(value, str) else self._table(key, value, fields)
        self._expect(key, value, "prefix" in site, "a URL, or a table with a `prefix`")
        try:
            return Http(**site)
        except ValueError as error:
            raise self.document.error(key, str(error)) from None

    def _services(self, key: Key, value: Any) -> tuple[Service, ...]:
        self._expect(key, value, isinstance(value, dict), "a table, as in [services.NAME]")
        fields = {"files": self._globs, "restart": self._patterns, "calls": self._patterns}
        return tuple(
            Service(self._string(key, name), **self._table((*key, name), table, fields))
            for name, table in value.items()
        )

    def _globs(self, key: Key, value: Any) -> tuple[str, ...]:
        globs = self._strings(key, value)
        for glob in globs:
            inside = not glob.startswith("/") and ".." not in PurePosixPath(glob).parts
            self._expect(key, glob, inside, "inside the workspace")
        return globs


def _unknown(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name.lower().replace("-", "_")[:100], known, 1, 0.5)
    advice = f"Did you mean `{close[0]}`?" if close else f"Here there are: {', '.join(known)}"
    return f"there is no setting {name!r:.80}. {advice}"
