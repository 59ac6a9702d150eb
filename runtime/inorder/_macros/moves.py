"""A conversation as mining and matching see it, whether it was recorded or is under way."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

from inorder._recordings import Recording, read_logs
from inorder_core import Call

MEMORY = 200
"""How many of the latest moves a drafter is shown, so that mining is linear in a run's length."""
_LARGEST_JSON = 100_000
_DEEPEST_FIELD = 6


def canonical(value: object) -> str:
    """JSON text that is equal only for equal values of equal types."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def call_key(call: Call) -> str:
    return canonical([call.tool, call.args])


@attrs.frozen
class Said:
    """A message without calls."""

    role: Literal["system", "user", "assistant"]
    text: str


@attrs.frozen(slots=False)
class Done:
    """An answered call."""

    call: Call
    output: str
    opens_turn: bool = True
    """False for the second and later calls of one turn."""

    @functools.cached_property
    def key(self) -> str:
        return call_key(self.call)

    @functools.cached_property
    def fields(self) -> dict[str, list[Any]]:
        """The values in the arguments and the result, by paths such as `result.orders[]`."""
        found: dict[str, list[Any]] = {}
        for root, value in (("arguments", self.call.args), ("result", _parsed(self.output))):
            for path, leaf in _leaves(root, value, _DEEPEST_FIELD):
                found.setdefault(path, []).append(leaf)
        return found

    @functools.cached_property
    def values(self) -> frozenset[Any]:
        return frozenset().union(*self.fields.values())


Move = Said | Done
Place = Literal["message", "call"]
"""What a call directly follows. An agent that is under way goes on more surely than it starts."""


def _parsed(output: str) -> Any:
    if len(output) > _LARGEST_JSON:
        return None
    try:
        return json.loads(output)
    except (ValueError, RecursionError):
        return output.strip()


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str | int):
        yield path, value
    elif depth and isinstance(value, dict):
        for name, member in value.items():
            yield from _leaves(f"{path}.{name}", member, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            yield from _leaves(f"{path}[]", item, depth - 1)


@attrs.frozen
class Episode:
    """One recorded run."""

    task: str
    successful: bool
    moves: tuple[Move, ...]

    def before(self, at: int) -> tuple[Move, ...]:
        return self.moves[max(0, at - MEMORY) : at]

    def turns(self) -> Iterator[int]:
        """The positions at which the agent's model was called."""
        for at, move in enumerate(self.moves):
            if move.opens_turn if isinstance(move, Done) else move.role == "assistant":
                yield at

    def calls_from(self, at: int, limit: int) -> list[Done]:
        """The calls that the agent made from here, before it or the user next spoke."""
        calls = []
        for move in self.moves[at : at + limit]:
            if not isinstance(move, Done):
                break
            calls.append(move)
        return calls

    def opens_turn(self, at: int) -> bool:
        """Whether the turn before this position is over."""
        return all(not isinstance(m, Done) or m.opens_turn for m in self.moves[at : at + 1])


def read_episodes(paths: Iterable[Path]) -> list[Episode]:
    """Every run in these files. One that is given twice is evidence only once."""
    episodes: dict[tuple[str, ...], Episode] = {}
    for source, recordings in itertools.groupby(read_logs(paths), lambda each: each.source):
        for number, recording in enumerate(recordings):
            episode = _episode_of(recording, f"{source}#{number}")
            episodes.setdefault((recording.task or "", *map(repr, episode.moves)), episode)
    return list(episodes.values())


def _episode_of(recording: Recording, name: str) -> Episode:
    """`name` stands for the task if the log names none."""
    moves: list[Move] = [Said("system", recording.system)] if recording.system else []
    for turn in recording.turns:
        if turn.role == "user":
            moves += [Said("user", turn.text)] if turn.text else []
        elif turn.actions:
            moves += [Done(a.call, a.output, n == 0) for n, a in enumerate(turn.actions)]
        else:
            moves.append(Said("assistant", turn.text))
    ungraded_but_whole = recording.success is None and recording.finished is not False
    task = name if recording.task is None else f"{recording.domain or ''}/{recording.task}"
    return Episode(task, bool(recording.success) or ungraded_but_whole, tuple(moves))


def latest_calls(moves: Sequence[Move], count: int) -> list[Call]:
    calls: list[Call] = []
    for move in reversed(moves):
        if len(calls) == count:
            break
        if isinstance(move, Done):
            calls.insert(0, move.call)
    return calls


def place_after(moves: Sequence[Move]) -> Place:
    return "call" if moves and isinstance(moves[-1], Done) else "message"
