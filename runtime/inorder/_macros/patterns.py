"""Macros: short sequences of calls with slots in their arguments."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs

from inorder._drafting.shapes import command_of
from inorder._macros.moves import Place, canonical
from inorder_core import Call

LONGEST = 4
_SLOT = re.compile(r"\$[1-9]\d*")
_GAPS = re.compile(r"(\s+)")
_PLAIN_WORD = re.compile(r"[\w./:+@][\w./:+@=,-]*")

Bindings = dict[str, str]
"""Each slot's value, as JSON."""


@attrs.frozen(cache_hash=True, order=True)
class Pattern:
    """One step of a macro. Each argument is JSON, in whose strings a word like `$1` is a slot."""

    tool: str
    arguments: tuple[tuple[str, str], ...]

    def matches(self, call: Call, bound: Bindings) -> bool:
        """Whether the call fits, given the slots bound so far. It binds the others."""
        if call.tool != self.tool or call.args.keys() != {name for name, _ in self.arguments}:
            return False
        return all(_fits(text, call.args[name], bound) for name, text in self.arguments)

    def __str__(self) -> str:
        return f"{self.tool}({', '.join(f'{name}={text}' for name, text in self.arguments)})"


def slot_in(text: str) -> str | None:
    """The slot that an argument is, if it is nothing else."""
    return text[1:-1] if _SLOT.fullmatch(text[1:-1]) else None


def _fits(text: str, value: Any, bound: Bindings) -> bool:
    if slot := slot_in(text):
        return _bind(slot, value, bound)
    template = json.loads(text)
    if not (isinstance(template, str) and isinstance(value, str)):
        return text == canonical(value)
    wanted, words = _GAPS.split(template), _GAPS.split(value)
    return len(wanted) == len(words) and all(
        # A slot within a command takes a name or a path, never an option or shell syntax.
        _PLAIN_WORD.fullmatch(word) and _bind(want, word, bound)
        if _SLOT.fullmatch(want)
        else want == _escape(word)
        for want, word in zip(wanted, words, strict=True)
    )


def _bind(slot: str, value: Any, bound: Bindings) -> bool:
    text = canonical(value)
    return bound.setdefault(slot, text) == text


def _escape(word: str) -> str:
    return f"${word}" if word.startswith("$") else word


def parts_of(call: Call) -> Iterable[tuple[str, Any]]:
    """What may become a slot: each argument, or in a command each word but the program."""
    command = command_of(call)
    for name, value in call.args.items():
        if command is not None and name == "command":
            yield from ((name, word) for word in command.split()[1:] if _PLAIN_WORD.fullmatch(word))
        else:
            yield name, value


def abstract(
    calls: Sequence[Call], is_specific: Callable[[Call, str, Any], bool]
) -> tuple[Pattern, ...]:
    """Turn the task-specific values into slots. Equal values share one."""
    slots: dict[str, str] = {}

    def slot(value: Any) -> str:
        return slots.setdefault(canonical(value), f"${len(slots) + 1}")

    def template(call: Call, name: str, value: Any) -> Any:
        if name == "command" and command_of(call) is not None:
            open_words = {w for n, w in parts_of(call) if n == name and is_specific(call, n, w)}
            return "".join(slot(w) if w in open_words else _escape(w) for w in _GAPS.split(value))
        if isinstance(value, dict | list) or is_specific(call, name, value):
            return slot(value)
        return "".join(map(_escape, _GAPS.split(value))) if isinstance(value, str) else value

    return tuple(
        Pattern(c.tool, tuple((n, canonical(template(c, n, c.args[n]))) for n in sorted(c.args)))
        for c in calls
    )


@attrs.frozen(cache_hash=True, order=True)
class Macro:
    """A pattern at one alignment: what the history ends with, then the anchor and the rest."""

    history: tuple[Pattern, ...]
    steps: tuple[Pattern, ...]
    right: int = attrs.field(default=0, eq=False, order=False)
    chances: int = attrs.field(default=0, eq=False, order=False)
    follows: Place | None = attrs.field(default=None, order=False)
    """Where the anchor must stand, if that matters."""

    def suits(self, place: Place) -> bool:
        return self.follows in (None, place)

    def aligns(self, history: Sequence[Call], chain: Sequence[Call]) -> bool:
        """Whether it fits the end of the history, and as much of the chain as there is."""
        if len(history) < len(self.history):
            return False
        calls = [*history[len(history) - len(self.history) :], *chain]
        bound: Bindings = {}
        pairs = zip((*self.history, *self.steps), calls, strict=False)
        return all(pattern.matches(call, bound) for pattern, call in pairs)

    def __str__(self) -> str:
        after = f"after {', '.join(map(str, self.history))}: " if self.history else ""
        place = f" (behind a {self.follows})" if self.follows else ""
        return after + " -> ".join(map(str, self.steps)) + place


def reach(macros: Iterable[Macro], history: Sequence[Call], chain: Sequence[Call]) -> int:
    """The length of the longest macro that this chain could complete, were it drafted further."""
    return max((len(m.steps) for m in macros if m.aligns(history, chain)), default=0)


def covered(macros: Iterable[Macro], history: Sequence[Call], chain: Sequence[Call]) -> int:
    """How many of the chain's calls the longest macro that aligns covers. 0 if none does."""
    return reach((m for m in macros if len(m.steps) <= len(chain)), history, chain)
