"""A store, tools and a driver that note each thing they do as a firing of a rule."""

import json
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any
from unittest import mock

from inorder_core import ABSENT, Context, Effect, MemoryStore
from inorder_core._checked import _PROBE
from inorder_core._reference import executor
from inorder_core._reference.driver import Driver
from inorder_core.driver import NANOSECONDS, NONE, Controller, Kind, Read
from inorder_core.driver import commands as cmd
from inorder_core.driver import events as ev
from proofs.induction import controller as rules
from proofs.induction import world
from proofs.induction.projection import Firing, firings
from proofs.induction.vocabulary import NO, Rule

RESOURCES = ("a", "b", "c")


class Crash(BaseException):
    """The process has died. Nothing that its remains do is real."""


class Watch:
    """One run, across its crashes."""

    def __init__(self, rng: random.Random, folder: Path, *, atomic: bool) -> None:
        self.rng, self.atomic, self._folder = rng, atomic, folder
        self.steps: list[Firing] = []
        self.store = (_AtomicStore if atomic else _Store)(self)
        self.content: dict[tuple[str, str], object] = {(r, "0"): ABSENT for r in RESOURCES}
        self.buffered: dict[tuple[int, str], object] = {}
        self.ticks = 0
        self.dead = False
        self.early = NONE
        """The candidate that is running now."""
        self.real = False
        self.bases: dict[int, frozenset[int]] = {}
        self.last_call = self.last_candidate = self.journalled = NONE
        self._lives = 0
        self._zero: int | None = None
        self._looked: set[tuple[int, str]] = set()

    def note(self, rule: Rule, **arguments: Any) -> None:
        if not self.dead:
            self.steps.append((rule, arguments))

    # Crashes

    @property
    def journal(self) -> Path:
        return self._folder / f"journal-{self._lives}"

    def may_crash(self, chance: float) -> None:
        if not self.dead and self.rng.random() < chance:
            self.note(world.CRASH)
            self.dead, left = True, self.journal.read_bytes()
            self._lives += 1
            self.journal.write_bytes(left)
        if self.dead:
            raise Crash

    def revive(self) -> None:
        self.dead, self.early, self.real, self._zero = False, NONE, False, None

    def meddle(self, resource: str) -> None:
        self.store.put(world.OUTSIDER, resource, self.rng.choice([0, 1, ABSENT]))

    def clock(self) -> Any:
        """Exact, so that a tick is one unit of the executor's stamps."""
        self._zero = self.ticks if self._zero is None else self._zero
        return Fraction(self.ticks - self._zero, NANOSECONDS)

    # What tools do

    def read(self, ctx: Context | None, name: str) -> Any:
        """Without a context, the tool reads the store behind the executor's back."""
        stored, version = self.store.read(name)
        value = stored if ctx is None else ctx.read(name, None)
        value = None if value is ABSENT else value
        key = self.early, name
        if self.early and key not in self._looked and key not in self.buffered:
            self._looked.add(key)
            below = (c for c in self.bases[self.early] if ctx and (c, name) in self.buffered)
            source = max(below, default=NONE)
            true = self.buffered[source, name] if source else stored
            if value != (None if true is ABSENT else true):
                self.steps.append((_MISREAD, {}))
            kind = Kind.ABSENCE if true is ABSENT else Kind.CONTENT
            self._reach(Effect.READ if ctx else Effect.OPAQUE)
            read = Read(name, "" if source else version, source, kind)
            self.note(world.LOOK, candidate=self.early, read=read)
        return value

    def write(self, ctx: Context, name: str, value: object) -> None:
        ctx.write(name, value)
        if self.early:
            self.buffered[self.early, name] = value
            self._reach(Effect.BUFFERED)
            self.note(world.BUFFER, candidate=self.early, resource=name)

    def now(self, ctx: Context) -> int:
        now = int(ctx.now() * NANOSECONDS)
        if self.early:
            self._reach(Effect.TIMED)
            self.note(world.CLOCK, candidate=self.early, now=now)
        return now

    def send(self, ctx: Context) -> None:
        ctx.irreversible("a message")
        self._reach(Effect.IRREVERSIBLE) if self.early else self.note(world.TAKE_EFFECT)
        self.may_crash(0.1)

    def _reach(self, effect: Effect) -> None:
        self.note(world.REACH, candidate=self.early, effect=effect)


_MISREAD = Rule("A candidate misreads", premises={"a read gives the true value": NO})


class _Store(MemoryStore):
    """Around each write an outsider may act, the store may fail and the process may die."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self._watch = watch

    def put(self, rule: Rule, resource: str, value: object) -> str:
        version = super().write(resource, value)
        assert version is not None
        self._watch.content[resource, version] = value
        self._watch.note(rule, resource=resource, version=version)
        return version

    def write(self, resource: str, value: Any, expected: str | None = None, /) -> str | None:
        versions = self._swap({resource: value}, {} if expected is None else {resource: expected})
        return None if versions is None else versions[resource]

    def _swap(
        self, values: Mapping[str, Any], expected: Mapping[str, str]
    ) -> Mapping[str, str] | None:
        watch = self._watch
        if values == {_PROBE: ABSENT}:  # How the executor tests a store. No tool can see it.
            return {_PROBE: str(super().write(_PROBE, ABSENT))}
        watch.may_crash(0.04)
        if watch.rng.random() < 0.15:
            watch.meddle(watch.rng.choice(list(values)))
        self._may_fail(0.08)
        if any(self.version(name) != version for name, version in expected.items()):
            return None
        rule = world.WRITE if watch.real else world.LAND
        versions = {name: self.put(rule, name, value) for name, value in values.items()}
        watch.may_crash(0.06)
        self._may_fail(0.04)
        return versions

    def _may_fail(self, chance: float) -> None:
        if self._watch.rng.random() < chance:
            raise OSError("the store is busy")


class _AtomicStore(_Store):
    write_all = _Store._swap


class _Controller(Controller):
    """Its identifiers go on across crashes, so that a recovered call keeps its own."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self._watch = watch
        self.is_recovering = True
        self.unobeyed: deque[Firing] = deque()

    @property
    def next_call(self) -> int:
        return self._watch.journalled if self.is_recovering else self._watch.last_call + 1

    @property
    def next_candidate(self) -> int:
        return self._watch.last_candidate + 1

    def send(self, event: ev.Event) -> tuple[cmd.Command, ...]:
        watch, before = self._watch, self._state
        watch.may_crash(0)
        commands = super().send(event)
        watch.last_call = max(watch.last_call, self._state.last_call)
        watch.last_candidate = max(watch.last_candidate, self._state.last_candidate)
        fired = list(firings(before, event, commands))
        own = len(fired) - sum(not isinstance(each, cmd.Await) for each in commands)
        watch.steps += fired[:own]
        if self.is_recovering:
            watch.steps += [*fired[own:], (rules.REST, {})]
        else:
            self.unobeyed += fired[own:]
        return commands


class _Driver(Driver):
    """A command counts once it has been carried out. The process may die between any two."""

    controller: _Controller
    watch: Watch

    def send(self, event: ev.Event) -> tuple[cmd.Command, ...]:
        commands = super().send(event)
        self.watch.note(rules.REST)
        return commands

    def _obey(self, command: cmd.Command) -> None:
        watch = self.watch
        watch.may_crash(0.08 if isinstance(command, cmd.Clear | cmd.Promote) else 0.002)
        super()._obey(command)
        if isinstance(command, cmd.Await):
            return
        rule, arguments = self.controller.unobeyed.popleft()
        if isinstance(command, cmd.Launch):
            watch.bases[command.candidate] = command.basis
        if isinstance(command, cmd.Journal):
            watch.journalled = command.call
            intent = json.loads(watch.journal.read_text().splitlines()[-1])
            befores = {name: before for name, before, _ in intent.get("writes", ())}
            arguments = arguments | {"before_of": defaultdict(str, befores)}
        watch.note(rule, **arguments)

    def run_early(self, candidate: int) -> None:
        self.watch.early = candidate
        super().run_early(candidate)
        self.watch.early = NONE

    def run(self, call: int) -> None:
        self.watch.real = True
        super().run(call)
        self.watch.real = False


@contextmanager
def watched(watch: Watch, make: Callable[[], executor.Executor]) -> Iterator[executor.Executor]:
    """One life of the process, from its recovery to its crash."""
    watch.revive()
    controller = _Controller(watch)
    with (
        mock.patch.object(executor, "Controller", return_value=controller),
        mock.patch.object(executor, "Driver", type("Driver", (_Driver,), {"watch": watch})),
    ):
        made = make()
    controller.is_recovering = False
    try:
        yield made
    finally:
        made._files.close()
