"""Finding and parsing the file, and finding a key's line in it."""

import codecs
import itertools
import re
import tomllib
from pathlib import Path
from typing import Any

import attrs

MAX_BYTES = 1 << 20
MAX_KEY_PARTS = 32

Key = tuple[str | int, ...]

_MARK = "inorder0marked0key"
_MOST_TRIES = 50
# The parser takes time and memory quadratic in a key's parts.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{MAX_KEY_PARTS}}}")
# As a key, and not as a requirement such as "inorder" or "inorder==1.0".
_OUR_KEY = re.compile(r"""\.\s*["']?inorder["']?\s*\]|inorder["']?\s*(?:=(?!=)|\.)""")


class ConfigError(ValueError):
    """A workspace's settings cannot be used as they are written."""


@attrs.frozen
class Document:
    path: Path
    text: str
    prefix: Key
    table: Any

    def error(self, key: Key, problem: str) -> ConfigError:
        line = self._line((*self.prefix, *key))
        problem = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in problem)
        return ConfigError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    def _line(self, key: Key) -> int | None:
        """The parser keeps no positions, so rename each look-alike until the key itself moves."""
        while key and not isinstance(key[-1], str):
            key = key[:-1]
        if not key:
            return None
        pattern = rf"(?<![\w-]){re.escape(str(key[-1]))}(?=[\"']?\s*[=.\]])"
        tries = min(_MOST_TRIES, 2 * MAX_BYTES // len(self.text))  # Each parses the whole text.
        for match in itertools.islice(re.finditer(pattern, self.text), tries):
            try:
                node = tomllib.loads(self.text[: match.start()] + _MARK + self.text[match.end() :])
                for part in key[:-1]:
                    node = node[part]  # type: ignore[index]
                if _MARK in node:
                    return self.text.count("\n", 0, match.start()) + 1
            except (tomllib.TOMLDecodeError, LookupError, TypeError):
                continue
        return None


def find_document(workspace: str) -> Document | None:
    own, shared = _load(Path(workspace, "inorder.toml")), _load(Path(workspace, "pyproject.toml"))
    if own and shared:
        raise ConfigError(f"{own.path} and {shared.path} both configure inorder: keep one")
    return own or shared


def _load(path: Path) -> Document | None:
    own = path.name == "inorder.toml"
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # An agent may be here to repair a broken pyproject.toml that has nothing to do with us.
    if not own and not _OUR_KEY.search(text):
        return None
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise ConfigError(f"{path}, line {line}: a key may have at most {MAX_KEY_PARTS} parts")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    tool = table.get("tool")
    if isinstance(tool, dict) and "inorder" in tool and not (own and len(table) > 1):
        return Document(path, text, ("tool", "inorder"), tool["inorder"])
    return Document(path, text, (), table) if own else None
