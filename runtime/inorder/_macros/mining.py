"""From recordings to a library: find what recurs, label it against a drafter, keep the reliable."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from inorder._drafting.shapes import command_of
from inorder._macros.bound import Tally, lower_bound
from inorder._macros.library import RULES, Library, Thresholds
from inorder._macros.moves import (
    Done,
    Episode,
    Move,
    Place,
    call_key,
    canonical,
    latest_calls,
    place_after,
)
from inorder._macros.patterns import LONGEST, Macro, Pattern, abstract, parts_of
from inorder._macros.rules import Lessons, RuleDrafter
from inorder_core import Call

NextCall = Callable[[Sequence[Move]], Call | None]

_LEAST_TASKS = 2
_LARGEST_CALL = 2000
_TOKEN = re.compile(r"[^\s\"',:;()\[\]{}]+")


@attrs.frozen
class Mined:
    library: Library
    recurring: int
    """How many macros there were before labelling."""


def mine(
    episodes: Sequence[Episode], thresholds: Thresholds, drafter: tuple[str, NextCall] | None = None
) -> Mined:
    """`drafter` has a name. Without one, rules are learned and the macros labelled against them."""
    macros = recurring(episodes)
    if drafter is None:
        lessons = Lessons(episodes)
        name, rules = RULES, lessons.rules()
        # Rules would flatter themselves on the task that taught them.
        labelled = _label(macros, episodes, lambda task: RuleDrafter(lessons.rules(without=task)))
    else:
        name, rules = drafter[0], ()
        labelled = _label(macros, episodes, lambda task: drafter[1])
    kept = sorted(_reliable(labelled, thresholds), key=lambda macro: -macro.right)
    return Mined(Library(name, thresholds, tuple(kept), rules), len(macros))


def recurring(episodes: Sequence[Episode]) -> list[Macro]:
    """The macros that occur in successful runs of several tasks."""
    successful = [episode for episode in episodes if episode.successful]
    common = _common_parts(successful)
    tasks: dict[Macro, set[str]] = defaultdict(set)
    for episode in successful:
        for macro in _occurrences(episode, common):
            tasks[macro].add(episode.task)
    return sorted(macro for macro, where in tasks.items() if len(where) >= _LEAST_TASKS)


def _part_key(call: Call, name: str, value: Any) -> str:
    return canonical([call.tool, name, value])


def _common_parts(episodes: Sequence[Episode]) -> set[str]:
    """The values that several tasks use, and that the agent was not handed by a task."""
    tasks: dict[str, set[str]] = defaultdict(set)
    handed = set()
    for episode in episodes:
        heard: set[str] = set()
        for move in episode.moves:
            if isinstance(move, Done):
                for name, value in parts_of(move.call):
                    key = _part_key(move.call, name, value)
                    tasks[key].add(episode.task)
                    # Any word of a command is bound to turn up in some output.
                    if command_of(move.call) is None and str(value) in heard:
                        handed.add(key)
            if isinstance(move, Done) or move.role == "user":
                text = move.output if isinstance(move, Done) else move.text
                heard.update(token.rstrip(".?!") for token in _TOKEN.findall(text))
    return {key for key, where in tasks.items() if len(where) >= _LEAST_TASKS} - handed


def _occurrences(episode: Episode, common: set[str]) -> Iterator[Macro]:
    def is_specific(call: Call, name: str, value: Any) -> bool:
        return _part_key(call, name, value) not in common

    for at in range(len(episode.moves)):
        run = episode.calls_from(at, LONGEST)
        earlier = latest_calls(episode.before(at), LONGEST - 2)
        for length in range(2, len(run) + 1):
            for known in range(min(len(earlier), LONGEST - length) + 1):
                calls = [*earlier[len(earlier) - known :], *(done.call for done in run[:length])]
                if all(len(call_key(call)) <= _LARGEST_CALL for call in calls):
                    patterns = abstract(calls, is_specific)
                    yield Macro(patterns[:known], patterns[known:])


@attrs.frozen
class Replayed:
    """A chain drafted at one turn of a recording."""

    history: list[Call]
    place: Place
    chain: list[Call]
    right: int
    """How many of the chain's calls the agent went on to make."""

    def completes(self, macro: Macro) -> bool:
        """A wrong call has no recorded result, so nobody knows how the chain would have gone on.

        Taking it to complete every macro that it begins can only count against the macro.
        """
        long_enough = len(macro.steps) <= len(self.chain) or self.right < len(self.chain)
        return long_enough and macro.suits(self.place) and macro.aligns(self.history, self.chain)


def replay(episode: Episode, at: int, drafter: NextCall) -> Replayed:
    """Draft from a turn, on the recorded results, up to and including the first wrong call."""
    before, actual = episode.before(at), episode.calls_from(at, LONGEST)
    chain: list[Call] = []
    right = 0
    while right == len(chain) < LONGEST and (call := drafter([*before, *actual[:right]])):
        chain.append(call)
        drafter = drafter.if_sure if isinstance(drafter, RuleDrafter) else drafter
        right += right < len(actual) and call_key(call) == actual[right].key
    return Replayed(latest_calls(before, LONGEST), place_after(before), chain, right)


def _label(
    macros: Sequence[Macro], episodes: Sequence[Episode], drafter_for: Callable[[str], NextCall]
) -> list[Macro]:
    """A chance is a turn at which the macro would have committed, anchor and all, and the chances
    of one task count as one.

    Each place gets a macro of its own, so that evidence from one does not vouch for the other.
    """
    drafter_for = functools.lru_cache(maxsize=1)(drafter_for)
    by_anchor = defaultdict(list)
    for macro in macros:
        by_anchor[macro.steps[0].tool].append(macro)
    tallies: dict[Macro, Tally] = defaultdict(Tally)
    for episode in sorted(episodes, key=lambda episode: episode.task):
        for at in episode.turns():
            anchor = episode.moves[at]
            if not (isinstance(anchor, Done) and episode.opens_turn(at + 1)):
                continue
            history = latest_calls(episode.before(at), LONGEST)
            fitting = [m for m in by_anchor[anchor.call.tool] if m.aligns(history, [anchor.call])]
            if fitting and (drafted := replay(episode, at, drafter_for(episode.task))).right:
                for macro in filter(drafted.completes, fitting):
                    placed = attrs.evolve(macro, follows=drafted.place)
                    tallies[placed].add(episode.task, drafted.right >= len(macro.steps))
    labelled = (Macro(m.history, m.steps, *t.counts(), m.follows) for m, t in tallies.items())
    return sorted(labelled, key=lambda macro: (macro.history, macro.steps, macro.follows))


def _reliable(labelled: Sequence[Macro], thresholds: Thresholds) -> Iterator[Macro]:
    """Those that pass the bound, less any whose average hides a history in which it does worse."""
    by_tools = defaultdict(list)
    for macro in labelled:
        if macro.chances >= thresholds.min_chances:
            by_tools[macro.follows, _tools(macro.steps)].append(macro)
    for alike in by_tools.values():
        for macro in alike:
            bound = lower_bound(macro.right, macro.chances, thresholds.delta)
            narrower = (other for other in alike if _narrows(other, macro))
            # Whatever it skips is at stake, so the doubt that is allowed is shared among its steps.
            sure = (1 - bound) * (len(macro.steps) - 1) <= 1 - thresholds.tau
            if sure and all(m.right >= bound * m.chances for m in narrower):
                yield macro


def _tools(patterns: Sequence[Pattern]) -> tuple[str, ...]:
    return tuple(pattern.tool for pattern in patterns)


def _narrows(macro: Macro, wider: Macro) -> bool:
    extra = len(macro.history) - len(wider.history)
    return extra > 0 and _tools(macro.history[extra:]) == _tools(wider.history)
