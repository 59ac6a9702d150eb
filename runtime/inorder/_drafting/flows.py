"""N-grams of calls, whose arguments flow from earlier calls and their results.

Each call is explained as a recipe: for every argument, a constant or the place where its value
last appeared. What followed the same kinds of call before is then cooked again with today's values.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import attrs

from inorder._calls.memory import Recent
from inorder._drafting.event import Event
from inorder._drafting.odds import Guess
from inorder._drafting.shapes import command_of, gist_of, with_command
from inorder_core import Call

Value = str | int
_MAX_VALUES = 128
_LONGEST_VALUE = 200
_LARGEST_CONSTANT = 1000
_LARGEST_JSON = 32_768
_LOOKAHEAD = 3
"""How many items of a list in a result are guessed at once."""
_IDENTIFIER = re.compile(r"[\w/+@][\w./:+@\[\]=-]*[\w\]]")
_DISTINCTIVE = re.compile(r"[\d/._]")
_SAFE_IN_COMMAND = re.compile(r"[\w./:+@][\w./:+@=\[\]-]*")


@attrs.frozen(cache_hash=True)
class _Place:
    """A field of the latest call of some shape, or of its result."""

    shape: str
    field: str


@attrs.frozen(cache_hash=True)
class _Recipe:
    tool: str
    arguments: tuple[tuple[str, _Place | str], ...]
    """Each argument's place, or its constant value as JSON."""
    pieces: tuple[_Place | str, ...] = ()
    """For a command, its text."""


@attrs.define
class _Facts:
    values: dict[str, list[Value]] = attrs.Factory(dict)
    fields: dict[Value, str] = attrs.Factory(dict)
    taken: set[Value] = attrs.Factory(set)
    """Values that a later call has used. An agent that walks a list takes each once."""

    def add(self, field: str, value: object) -> None:
        short = isinstance(value, str) and 1 < len(value) <= _LONGEST_VALUE
        if short or (type(value) is int and 9 < abs(value) < 2**63):
            assert isinstance(value, str | int)
            if value not in (same := self.values.setdefault(field, [])):
                same.append(value)
            self.fields.setdefault(value, field)


@attrs.define
class _Followers:
    total: int = 0
    counts: Recent[_Recipe, int] = attrs.Factory(lambda: Recent(12))


class Flows:
    def __init__(self) -> None:
        self._followers: Recent[tuple[str, ...], _Followers] = Recent(1024)
        self._facts: Recent[str, _Facts] = Recent(8)
        self._shapes: deque[str] = deque([""], maxlen=2)

    def end_task(self) -> None:
        self._facts.clear()
        self._shapes = deque([""], maxlen=2)

    def observe(self, event: Event) -> None:
        recipe = self._explain(event)
        for context in self._contexts():
            followers = self._followers.touch(context, _Followers)
            followers.total += 1
            if recipe is not None:
                followers.counts.put(recipe, followers.counts.get(recipe, 0) + 1)
            if followers.total > 200:  # Let old habits fade.
                followers.total //= 2
                followers.counts.update({r: n // 2 for r, n in followers.counts.items()})
        self._facts.put(event.shape, _facts_in(event))
        self._shapes.append(event.shape + "!" * event.step.failed)

    def guesses(self) -> Iterator[Guess]:
        for context in self._contexts():
            followers = self._followers.get(context)
            if followers is None:
                continue
            for recipe, count in sorted(followers.counts.items(), key=lambda item: -item[1])[:3]:
                share = count / (followers.total + 2)
                for nth, call in enumerate(self._cook(recipe) if share >= 0.1 else ()):
                    situation: tuple[object, ...] = (len(context), int(share * 5), count > 1, nth)
                    prior = share * (1 if count > 1 else 0.3) * 0.7**nth
                    if recipe.pieces:  # Commands vary in more ways than a tool's arguments do.
                        situation, prior = ("command", *situation), prior * 0.65
                    yield Guess(call, gist_of(call), situation, prior)

    def _contexts(self) -> list[tuple[str, ...]]:
        shapes = tuple(self._shapes)
        return [shapes[start:] for start in range(len(shapes))]

    def _explain(self, event: Event) -> _Recipe | None:
        call, text = event.step.call, command_of(event.step.call)
        if event.command is not None and (event.edits or not event.command.runs):
            return None
        try:
            constants = {name: json.dumps(value) for name, value in call.args.items()}
        except (TypeError, ValueError, RecursionError):
            return None
        if sum(map(len, constants.values())) > _LARGEST_CONSTANT:
            return None
        if event.command is None or text is None:
            sources = {name: self._find(call.args[name]) or c for name, c in constants.items()}
            return _Recipe(call.tool, tuple(sorted(sources.items())))
        pieces: list[_Place | str] = []
        at = 0
        for word in event.command.words[1:]:
            if _DISTINCTIVE.search(word.text) and (place := self._find(word.text)):
                pieces += [text[at : word.start], place]
                at = word.end
        del constants["command"]
        return _Recipe(call.tool, tuple(sorted(constants.items())), (*pieces, text[at:]))

    def _find(self, value: object) -> _Place | None:
        if isinstance(value, str | int):
            for shape, facts in reversed(self._facts.items()):
                if value in facts.fields:
                    facts.taken.add(value)
                    return _Place(shape, facts.fields[value])
        return None

    def _cook(self, recipe: _Recipe) -> Iterator[Call]:
        sources = [*(source for _, source in recipe.arguments), *recipe.pieces]
        options = {each: self._values_at(each) for each in sources if isinstance(each, _Place)}
        if not all(options.values()):
            return
        for nth in range(min(_LOOKAHEAD, max(map(len, options.values()), default=1))):
            chosen = {place: values[min(nth, len(values) - 1)] for place, values in options.items()}
            call = Call(
                recipe.tool,
                {
                    n: chosen[s] if isinstance(s, _Place) else json.loads(s)
                    for n, s in recipe.arguments
                },
            )
            if not recipe.pieces:
                yield call
            # A result is somebody else's text: it may fill in a word, never write shell syntax.
            elif all(_SAFE_IN_COMMAND.fullmatch(str(value)) for value in chosen.values()):
                words = (str(chosen[p]) if isinstance(p, _Place) else p for p in recipe.pieces)
                yield with_command(call, "".join(words))

    def _values_at(self, place: _Place) -> list[Value]:
        facts = self._facts.get(place.shape)
        if facts is None:
            return []
        values = facts.values.get(place.field, [])
        return values if len(values) == 1 else [v for v in values if v not in facts.taken]


def _facts_in(event: Event) -> _Facts:
    facts = _Facts()
    if event.command is None:
        _add_structure(facts, "argument", dict(event.step.call.args))
    else:
        for path in event.written:
            facts.add("written", path)
        for index, word in enumerate(event.command.words[:16]):
            facts.add(f"word {index}", word.text)
    result = _as_json(event.step.output)
    if result is not None:
        _add_structure(facts, "result", result)
    elif event.command is None or event.command.runs:
        _add_text(facts, event.output)
    return facts


def _as_json(output: str) -> Any:
    if len(output) > _LARGEST_JSON or not output.startswith(("{", "[", '"')):
        return None
    try:
        return json.loads(output)
    except (ValueError, RecursionError):
        return None


def _add_structure(facts: _Facts, name: str, root: object) -> None:
    pending = deque([(name, root)])
    for _ in range(2 * _MAX_VALUES):
        if not pending:
            break
        field, value = pending.popleft()
        if isinstance(value, dict):
            members = zip(value.items(), range(_MAX_VALUES), strict=False)
            pending += [(f"{field}.{key}"[-100:], member) for (key, member), _ in members]
        elif isinstance(value, list | tuple):
            pending += [(f"{field}[]", item) for item in value[:_MAX_VALUES]]
        else:
            facts.add(field, value)


def _add_text(facts: _Facts, output: str) -> None:
    """In plain text a value is known by the word before it, as in `FAILED tests/a.py::b`."""
    lines = output.splitlines()
    for line in lines if len(lines) <= 32 else lines[:12] + lines[-20:]:
        label = ""
        for word in _IDENTIFIER.findall(line, 0, 2 * _LONGEST_VALUE)[:4]:
            if _DISTINCTIVE.search(word) or len(lines) == 1:
                facts.add(f"after {label}", word)
            label = word
