"""What an anomaly is, and the words that their schedules are written in."""

import inspect
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import attrs

from inorder_conformance._dice import Dice
from inorder_conformance._oracle import Terms
from inorder_conformance._story import (
    Act,
    Calling,
    Draft,
    Fork,
    Macro,
    Propose,
    Step,
    Story,
    Turn,
    act,
    file,
)
from inorder_conformance._tools import Entry

FORMS = ("functions", "commands")
_NAMES = ("a", "b", "notes.txt", "main.py", "Data-1.json", ".hidden")
_BYSTANDERS = ("other1", "other2")


class Cast:
    """The names and values of one story. Without `harm`, a schedule gives its harmless twin."""

    def __init__(self, dice: Dice, variant: int, *, harm: bool) -> None:
        self.variant = variant
        self.harm = harm
        self.a = dice.pick(_NAMES)
        self.b = dice.pick([name for name in _NAMES if name != self.a])
        tag = dice.pick(("", "1", "-72", "_long" * 8))
        self.old, self.new, self.third = f"old{tag}", f"new{tag}", f"3rd{tag}"

    def harmful(self, *steps: Step) -> tuple[Step, ...]:
        """Steps that the twin leaves out."""
        return steps if self.harm else ()

    def stale(self, files: Mapping[str, Entry], call: Act, *changes: Step) -> Story:
        """Draft a call, change what it depends on, then issue it."""
        return story(files, draft(call), *self.harmful(*changes), turn(call))


def story(files: Mapping[str, Entry], *steps: Step) -> Story:
    return Story(files, steps)


def draft(*calls: Act) -> Draft:
    return Draft(calls)


def turn(*calls: Act) -> Turn:
    return Turn(calls)


def turns(*calls: Act) -> tuple[Turn, ...]:
    """A turn for each call."""
    return tuple(Turn((call,)) for call in calls)


Schedule = Callable[[Cast], Story]
Listing = Callable[[Cast], Sequence[Story]]


@attrs.frozen
class Anomaly:
    name: str
    explanation: str
    family: str  # the module that defines it
    schedule: Schedule
    variants: int = 1
    forms: tuple[str, ...] = FORMS
    source: str = ""  # a user's report of it
    speculative: bool = True  # where it has drafts, it is tested only if something runs early
    remembered: bool = False  # a cache can show it too, so it is also played without its drafts
    slow: bool = False  # each story waits, so few are generated
    fixed: bool = False  # none is generated
    brisk: bool = False  # after the first variant, the runtime is not given long to misbehave
    of_order: bool = False  # it is what a runtime allows itself by disclaiming `order`
    needs: frozenset[str] = frozenset()  # a promise that no step of its stories shows
    terms: Terms = attrs.field(factory=Terms)

    def story(self, form: str, variant: int = 0, dice: Dice | None = None) -> Story:
        """With no dice, the minimal schedule of that variant.

        The variants from `variants` on are the same again, with the agent issuing each draft.
        """
        story = self.schedule(Cast(dice or Dice(), variant % self.variants, harm=True))
        return attrs.evolve(story if variant < self.variants else story.undrafted(), form=form)

    def stories(self, form: str) -> dict[int, Story]:
        """Each variant's minimal schedule."""
        found: dict[int, Story] = {}
        for variant in range(self.variants * (1 + self.remembered)):
            story = self.story(form, variant)
            if variant < self.variants or found[variant - self.variants].has(Draft):
                found[variant] = story
        return found

    def twin(self, form: str, variant: int = 0) -> Story:
        """A story like it in which running early is safe."""
        cast = Cast(Dice(), variant % self.variants, harm=False)
        return attrs.evolve(self.schedule(cast), form=form)

    def generate(self, dice: Dice, form: str, variants: list[int], can: Set[str]) -> Story:
        """A variant with other names and values, amid reads of files that nobody changes.

        Those can confuse a runtime but show no anomaly of their own, so the name stays true.
        """
        base = self.story(form, dice.pick(variants), dice)
        steps = list(base.steps)
        kinds: list[type[Calling]] = [Turn, Draft] if "drafts" in can else [Turn]
        for _ in range(0 if base.has(Fork) else dice.number(0, 3)):
            offers = [at for at, step in enumerate(steps) if isinstance(step, Macro | Propose)]
            bystander = dice.pick(kinds)((act("read", path=dice.pick(_BYSTANDERS)),))
            steps.insert(dice.number(0, min(offers, default=len(steps))), bystander)
        files = {**base.files, **{name: file(name) for name in _BYSTANDERS}}
        return Story(files, tuple(steps), form)


REGISTERED: dict[str, Anomaly] = {}


def register(
    named: Callable[..., object], schedule: Schedule, only: str | None = None, **traits: Any
) -> None:
    """Name an anomaly after a function, whose docstring explains it."""
    name = named.__name__.replace("_", "-")
    explanation = " ".join((inspect.getdoc(named) or "").split())
    forms = (only,) if only else FORMS
    REGISTERED[name] = Anomaly(name, explanation, named.__module__, schedule, forms=forms, **traits)


def anomaly(**traits: Any) -> Callable[[Schedule], Schedule]:
    """For a function that gives one variant. `traits` are fields of `Anomaly`, or `only` a form."""

    def decorate(schedule: Schedule) -> Schedule:
        register(schedule, schedule, **traits)
        return schedule

    return decorate


def listed(*, speculative: bool = False, **traits: Any) -> Callable[[Listing], Listing]:
    """For a function that lists all its variants. Their twin is a read that nothing disturbs."""

    def decorate(listing: Listing) -> Listing:
        def schedule(c: Cast) -> Story:
            return listing(c)[c.variant] if c.harm else c.stale({}, act("read", path=c.a))

        variants = len(listing(Cast(Dice(), 0, harm=True)))
        register(listing, schedule, variants=variants, speculative=speculative, **traits)
        return listing

    return decorate
