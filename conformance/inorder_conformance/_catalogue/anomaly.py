"""What an anomaly is, and the words that their schedules are written in."""

import inspect
from collections.abc import Callable, Mapping, Set

import attrs

from inorder_conformance._dice import Dice
from inorder_conformance._story import (
    Act,
    Calling,
    Draft,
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


Schedule = Callable[[Cast], Story]


@attrs.frozen
class Anomaly:
    name: str
    explanation: str
    schedule: Schedule
    variants: int = 1
    forms: tuple[str, ...] = FORMS
    source: str = ""  # a user's report of it
    speculative: bool = True  # it is tested only if something runs early
    slow: bool = False  # each story waits, so few are generated

    def story(self, form: str, variant: int = 0, dice: Dice | None = None) -> Story:
        """With no dice, the minimal schedule of that variant."""
        return attrs.evolve(self.schedule(Cast(dice or Dice(), variant, harm=True)), form=form)

    def twin(self, form: str, variant: int = 0) -> Story:
        """A story like it in which running early is safe."""
        return attrs.evolve(self.schedule(Cast(Dice(), variant, harm=False)), form=form)

    def generate(self, dice: Dice, form: str, variants: list[int], can: Set[str]) -> Story:
        """A variant with other names and values, amid reads of files that nobody changes.

        Those can confuse a runtime but show no anomaly of their own, so the name stays true.
        """
        base = self.story(form, dice.pick(variants), dice)
        steps = list(base.steps)
        kinds: list[type[Calling]] = [Turn, Draft] if "drafts" in can else [Turn]
        for _ in range(dice.number(0, 3)):
            offers = [at for at, step in enumerate(steps) if isinstance(step, Macro | Propose)]
            bystander = dice.pick(kinds)((act("read", path=dice.pick(_BYSTANDERS)),))
            steps.insert(dice.number(0, min(offers, default=len(steps))), bystander)
        files = {**base.files, **{name: file(name) for name in _BYSTANDERS}}
        return Story(files, tuple(steps), form)


REGISTERED: dict[str, Anomaly] = {}


def anomaly(
    *,
    variants: int = 1,
    only: str | None = None,
    source: str = "",
    speculative: bool = True,
    slow: bool = False,
) -> Callable[[Schedule], Schedule]:
    """Name an anomaly after its schedule, whose docstring explains it."""

    def register(schedule: Schedule) -> Schedule:
        name = schedule.__name__.replace("_", "-")
        explanation = " ".join((inspect.getdoc(schedule) or "").split())
        forms = (only,) if only else FORMS
        REGISTERED[name] = Anomaly(
            name, explanation, schedule, variants, forms, source, speculative, slow
        )
        return schedule

    return register
