"""The drafter that a library carries, which needs no model.

A rule says that after certain moves the agent tends to call a tool, and where each argument comes
from. Unlike the history drafter it reads the user's messages, where most anchors get their values.
"""

import functools
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from inorder._macros.bound import Tally
from inorder._macros.moves import Done, Episode, Move, Said, call_key, canonical
from inorder_core import Call

USER = "(user)"
_WORD = re.compile(r"#?\w(?:[\w.@+/-]*\w)?")
_LONGEST_MESSAGE = 20_000
_LONGEST_VALUE = 500
_SHORTEST_MARK = 3
_LONGEST_WALK = 64
_RECIPES_PER_CALL = 8
_RECIPES_PER_CONTEXT = 40
_LEAST_TASKS = 2

SURE = 0.85
"""How often, task for task, a walk must have gone on from some stage for a rule to say it will."""

Context = tuple[str, ...]
STAGES = ("first", "second", "later", "named")
"""Which item of a list a walk takes next, unless the user has named one."""


@attrs.frozen(cache_hash=True)
class Constant:
    text: str

    def values(self, moves: Sequence[Move]) -> list[Any]:
        return [json.loads(self.text)]


@attrs.frozen(cache_hash=True)
class Field:
    """A field of the latest call to a tool."""

    tool: str
    path: str

    def values(self, moves: Sequence[Move]) -> list[Any]:
        for move in reversed(moves):
            if isinstance(move, Done) and move.call.tool == self.tool:
                return move.fields.get(self.path, [])
        return []


@attrs.frozen(cache_hash=True)
class Word:
    """Words of one kind, from the latest message of the user's that has any."""

    kind: str

    def values(self, moves: Sequence[Move]) -> list[Any]:
        for text in _user_messages(moves):
            if words := _words(text).get(self.kind):
                return list(words)
        return []


Source = Constant | Field | Word


def _user_messages(moves: Sequence[Move]) -> Iterator[str]:
    return (m.text for m in reversed(moves) if isinstance(m, Said) and m.role == "user")


@functools.lru_cache(maxsize=256)
def _words(text: str) -> dict[str, list[str]]:
    """A message's words by kind. A name is known by having another capitalised word beside it."""
    kinds = defaultdict(list)
    found = list(_WORD.finditer(text, 0, _LONGEST_MESSAGE))
    for word in found:
        if kind := _kind(word[0]):
            kinds[kind].append(word[0])
    for first, second in itertools.pairwise(found):
        if text[first.end() : second.start()] == " " and first[0].istitle() and second[0].istitle():
            kinds["first of two capitalised"].append(first[0])
            kinds["second of two capitalised"].append(second[0])
    return dict(kinds)


@functools.lru_cache(maxsize=256)
def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text[:_LONGEST_MESSAGE].lower()))


def _is_among(value: Any, said: frozenset[str]) -> bool:
    text = str(value).lower()
    words = _WORD.findall(text) if _SHORTEST_MARK <= len(text) <= _LONGEST_VALUE else []
    return bool(words) and said.issuperset(words)


def _kind(word: str) -> str | None:
    if marks := "".join(sorted({c for c in word if not c.isalnum()})):
        return "with @" if "@" in marks else f"with {marks}"
    if word.isdigit():
        return f"{len(word)} digits"
    return f"{len(word)} capitals or digits" if word.isupper() and len(word) > 1 else None


@attrs.frozen(cache_hash=True)
class Recipe:
    tool: str
    arguments: tuple[tuple[str, Source], ...]

    def cook(self, moves: Sequence[Move]) -> Call | None:
        """The call, with the first values that give one not made yet: agents walk lists."""
        options = {name: source.values(moves) for name, source in self.arguments}
        if not all(options.values()) or self._has_arrived(moves):
            return None
        fixed = all(isinstance(source, Constant) for _, source in self.arguments)
        made = set() if fixed else {move.key for move in moves if isinstance(move, Done)}
        for nth in range(min(_LONGEST_WALK, max(map(len, options.values()), default=1))):
            call = Call(self.tool, {n: v[min(nth, len(v) - 1)] for n, v in options.items()})
            if call_key(call) not in made:
                return call
        return None

    def stage(self, moves: Sequence[Move]) -> str | None:
        """How far its walk has come. None if it walks no list."""
        for name, source in self._walked():
            items = source.values(moves)
            said = frozenset().union(*map(_vocabulary, _user_messages(moves)))
            if any(_is_among(item, said) for item in items):
                return "named"
            own = (m.call for m in moves if isinstance(m, Done) and m.call.tool == self.tool)
            taken = [call.args.get(name) for call in own]
            return STAGES[min(2, sum(item in taken for item in items))]
        return None

    def _walked(self) -> list[tuple[str, Field]]:
        fields = ((name, each) for name, each in self.arguments if isinstance(each, Field))
        return [(name, f) for name, f in fields if "[]" in f.path and f.tool != self.tool]

    def _has_arrived(self, moves: Sequence[Move]) -> bool:
        """A walk down another tool's list ends at the item that the user spoke of."""
        if not (
            self._walked() and isinstance(last := moves[-1], Done) and last.call.tool == self.tool
        ):
            return False
        earlier = (m for m in reversed(moves[:-1]) if isinstance(m, Done))
        previous = next((m for m in earlier if m.call.tool == self.tool), None)
        # What all the items share, such as their owner, marks none of them.
        marks = last.values - previous.values if previous else last.call.args.values()
        said = frozenset().union(*map(_vocabulary, _user_messages(moves)))
        return any(_is_among(mark, said) for mark in marks)


@attrs.frozen
class Rule:
    after: Context
    recipe: Recipe
    right: int
    chances: int
    abstains: tuple[str, ...] = ()
    """The stages of its walk at which it cannot know whether the agent goes on."""

    @property
    def rate(self) -> float:
        return self.right / (self.chances + 1)


class RuleDrafter:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: dict[Context, list[Rule]] = defaultdict(list)
        for rule in rules:
            self._rules[rule.after].append(rule)

    def __call__(self, moves: Sequence[Move]) -> Call | None:
        """The likeliest next call, if any rule gives one."""
        return self._best(moves)[1]

    def if_sure(self, moves: Sequence[Move]) -> Call | None:
        """The same, for a step behind the anchor, which the agent will not confirm."""
        rule, call = self._best(moves)
        return (
            None if rule and rule.abstains and rule.recipe.stage(moves) in rule.abstains else call
        )

    def _best(self, moves: Sequence[Move]) -> tuple[Rule | None, Call | None]:
        rules = [rule for context in _contexts(moves) for rule in self._rules.get(context, ())]
        for rule in sorted(rules, key=lambda rule: -rule.rate):
            if call := rule.recipe.cook(moves):
                return rule, call
        return None, None


def _contexts(moves: Sequence[Move]) -> list[Context]:
    heard = (m for m in reversed(moves) if isinstance(m, Done) or m.role == "user")
    names = [m.call.tool if isinstance(m, Done) else USER for m in itertools.islice(heard, 2)]
    return [tuple(reversed(names[:length])) for length in range(1, len(names) + 1)]


class Lessons:
    """How each rule fared in each task, so that a task can be drafted without its own lessons."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self._tallies: dict[tuple[Context, Recipe], Tally] = defaultdict(Tally)
        self._walks: dict[tuple[Recipe, str], Tally] = defaultdict(Tally)
        recipes = _common_recipes(episodes)
        for task, moves, actual in _decisions(episodes):
            verdicts: dict[Recipe, bool] = {}
            for context in _contexts(moves):
                for recipe in recipes.get(context, ()):
                    if call := recipe.cook(moves):
                        verdicts[recipe] = actual is not None and call_key(call) == actual.key
                        self._tallies[context, recipe].add(task, verdicts[recipe])
            for recipe, right in (
                verdicts.items() if isinstance(moves[-1:] and moves[-1], Done) else ()
            ):
                if stage := recipe.stage(moves):
                    self._walks[recipe, stage].add(task, right)

    def rules(self, without: str = "") -> tuple[Rule, ...]:
        """The rules that were right in several tasks, not counting the one named."""
        return tuple(
            Rule(context, recipe, *tally.counts(without), self._doubts(recipe, without))
            for (context, recipe), tally in self._tallies.items()
            if sum(share > 0 for share in tally.shares(without)) >= _LEAST_TASKS
        )

    def _doubts(self, recipe: Recipe, without: str) -> tuple[str, ...]:
        def is_sure(stage: str) -> bool:
            shares = self._walks.get((recipe, stage), Tally()).shares(without)
            return len(shares) >= _LEAST_TASKS and sum(shares) >= SURE * len(shares)

        return tuple(stage for stage in STAGES if recipe._walked() and not is_sure(stage))


def _decisions(episodes: Sequence[Episode]) -> Iterator[tuple[str, Sequence[Move], Done | None]]:
    for episode in episodes:
        for at, move in enumerate(episode.moves):
            if isinstance(move, Done):
                yield episode.task, episode.before(at), move
            elif move.role == "assistant":
                yield episode.task, episode.before(at), None


def _common_recipes(episodes: Sequence[Episode]) -> dict[Context, list[Recipe]]:
    tasks: dict[Context, dict[Recipe, set[str]]] = defaultdict(lambda: defaultdict(set))
    for task, moves, actual in _decisions(episodes):
        for recipe in _explanations(actual, moves) if actual else ():
            for context in _contexts(moves):
                tasks[context][recipe].add(task)
    common = {}
    for context, seen in tasks.items():
        counts = Counter({r: len(where) for r, where in seen.items() if len(where) >= _LEAST_TASKS})
        common[context] = [recipe for recipe, _ in counts.most_common(_RECIPES_PER_CONTEXT)]
    return common


def _explanations(done: Done, moves: Sequence[Move]) -> Iterator[Recipe]:
    """Recipes that would have given exactly this call."""
    names = sorted(done.call.args)
    sources = [list(_sources(done.call.args[name], moves)) for name in names]
    for chosen in itertools.islice(itertools.product(*sources), _RECIPES_PER_CALL):
        recipe = Recipe(done.call.tool, tuple(zip(names, chosen, strict=True)))
        if (call := recipe.cook(moves)) and call_key(call) == done.key:
            yield recipe


def _sources(value: Any, moves: Sequence[Move]) -> Iterator[Source]:
    text = canonical(value)
    if len(text) > _LONGEST_VALUE:
        return
    latest = {move.call.tool: move for move in moves if isinstance(move, Done)}
    fields = [
        Field(tool, path)
        for tool, move in latest.items()
        for path, values in move.fields.items()
        if value in values
    ]
    said = (_words(message).items() for message in _user_messages(moves))
    words = {Word(kind): None for kinds in said for kind, words in kinds if value in words}
    # A value that the task supplied is never a constant, however many tasks share it.
    sources: list[Source] = [*words, *fields]
    yield from sources[:3] or [Constant(text)]
