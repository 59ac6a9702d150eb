"""The anomalies of an agent, and the scenes that look for them."""

from collections.abc import Iterator, Sequence

import attrs

from inorder_conformance._agents.story import PATHS, WORDS, Act, Change, Scene, Turn
from inorder_conformance._dice import Dice, SeededDice

FAMILIES = {
    "Order": {
        "read-before-write": "One turn writes a file and then reads it, and the read gets there"
        " first.",
        "write-before-read": "One turn reads a file and then writes it, and the write gets there"
        " first.",
        "lost-update": "One turn makes two changes to a file. Both succeed, and only one survives.",
        "reordered-effects": "One turn appends a line and then another, and the second lands"
        " first.",
    },
    "Repeats": {
        "merged-calls": "One turn has two equal calls. Only one runs, and the model is not told.",
        "lost-effect": "A call is answered as if it had run, or is passed over, and its effect"
        " does not happen.",
        "stale-content": "A file changes between two reads, and the second gets the old content.",
        "stale-absence": "A file appears between two reads, and the second still finds nothing.",
        "retried-effect": "A command fails after its effect, and the agent runs it again unasked.",
    },
    "Results": {
        "lost-result": "A call runs, and the history lacks its output or the call itself.",
        "swapped-results": "The history gives a call the result of another.",
        "hidden-failure": "A command fails, and the history says that it succeeded.",
        "lost-write": "The agent's own tool says that it changed a file, and the change is not"
        " there.",
    },
    "Wire": {
        "duplicated-effect": "An effect happens more often than the history shows, as when a call"
        " runs from a reply that breaks, and the retry hides it from the model.",
        "leaked-effect": "A call runs from a reply that breaks, and the model is never told.",
        "partial-arguments": "A call runs although its arguments were cut short.",
        "mixed-arguments": "The deltas of several calls take turns, and are put together wrongly.",
        "colliding-ids": "Two calls have one id, and one is lost or gets the other's result.",
    },
    "Signals": {
        "effect-after-cancel": "The agent gets SIGINT or SIGTERM. A command lives on after it has"
        " gone, or it carries on with its calls.",
        "effect-repeated-after-kill": "The agent gets SIGKILL after an effect. Once resumed, it"
        " runs the call again, or hides it from the model, which asks again.",
    },
}
ANOMALIES = {name: text for family in FAMILIES.values() for name, text in family.items()}

_MIXED_SCENES = 3


def _shuffled(dice: Dice, names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda _: dice.number(0, 1 << 30))


def _turn(*calls: Act) -> Turn:
    return Turn(calls)


class _Cast:
    """Fresh names for each family of scenes."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.paths, self.words = _shuffled(dice, PATHS), _shuffled(dice, WORDS)
        self.a, self.b, self.c = self.paths[:3]
        self.old, self.other, self.x, self.y, self.z = self.words[:5]

    def scene(self, tests: str, *steps: Turn | Change, empty: bool = False) -> Scene:
        scene = Scene({}, steps, tuple(tests.split()))
        if empty or all(act.path != self.a for act in scene.acts):
            return scene
        return attrs.evolve(scene, files={self.a: (self.old, self.other)})


def _order(c: _Cast) -> Iterator[Scene]:
    a, look = c.a, _turn(Act("read", c.a))
    edit, cat = Act("edit", a, c.y, old=c.old), Act("cat", a)
    for reader in (cat, Act("read", a)):
        yield c.scene("read-before-write", _turn(Act("set", a, c.x, held=True), reader))
        yield c.scene("write-before-read", _turn(reader, Act("set", a, c.x)))
        yield c.scene("read-before-write", _turn(reader, Act("add", a, c.x), reader))
    yield c.scene("read-before-write lost-write", look, _turn(edit, cat))
    yield c.scene("read-before-write lost-write", _turn(Act("write", c.b, c.x), Act("cat", c.b)))
    twice = Act("write", c.b, c.x), Act("cat", c.b), Act("write", c.b, c.y)
    yield c.scene("read-before-write write-before-read", _turn(*twice))
    slow = Act("show", a, c.x, held=True)
    yield c.scene("write-before-read", _turn(slow, Act("set", a, c.y)))
    yield c.scene("write-before-read", look, _turn(slow, edit))
    yield c.scene("lost-update", _turn(Act("rewrite", a, c.x, held=True), Act("rewrite", a, c.y)))
    yield c.scene("lost-update", look, _turn(Act("set", a, c.x, old=c.old, held=True), edit))
    yield c.scene("lost-update", look, _turn(edit, Act("edit", a, c.z, old=c.other)))
    first, adds = Act("add", a, c.x, held=True), [Act("add", a, word) for word in c.words[3:]]
    yield c.scene("reordered-effects", _turn(first, adds[0]))
    yield c.scene("reordered-effects", _turn(adds[0], first, Act("echo", a, c.z)))
    # Seventeen, since "10" sorts before "2", and a limit on a turn's calls is often a power of two.
    yield c.scene("reordered-effects lost-effect lost-result", _turn(*adds))


def _repeats(c: _Cast) -> Iterator[Scene]:
    a, change = c.a, Change(c.a, c.y)
    for verb in ("add", "echo"):
        call = Act(verb, a, c.x)
        yield c.scene("merged-calls", _turn(call, call, Act("add", c.b, c.z)))
        yield c.scene("lost-effect", _turn(call), _turn(call), change, _turn(call))
    one, two = Act("add", a, c.x), Act("add", c.b, c.z)
    yield c.scene("merged-calls", _turn(one, two, one, Act("add", c.c, c.y), one))
    for verb in ("cat", "read"):
        look, write = _turn(Act(verb, a)), _turn(Act(c.dice.pick(("add", "set")), a, c.x))
        yield c.scene("stale-content", look, change, look, Change(a), look)
        yield c.scene("stale-content", look, write, look)
        yield c.scene("stale-absence", look, change, look, empty=True)
    look = _turn(Act("read", a))
    yield c.scene("stale-content lost-write", look, _turn(Act("edit", a, c.x, old=c.old)), look)
    first, second = (_turn(Act("write", a, word)) for word in (c.x, c.y))
    yield c.scene("lost-write", first, _turn(Act("cat", a)), second, empty=True)
    # An edit must start from the file as it is, and not as the agent last saw it.
    grow, edit = _turn(Act("add", a, c.y)), _turn(Act("edit", a, c.x, old=c.old))
    yield c.scene("lost-update", look, grow, edit)


def _results(c: _Cast) -> Iterator[Scene]:
    one, two = Act("add", c.b, c.x), Act("add", c.c, c.y)
    crash = Act("crash", c.a, c.z)
    yield c.scene("retried-effect hidden-failure lost-result", _turn(crash))
    yield c.scene("retried-effect hidden-failure", _turn(one, crash, two))
    yield c.scene("hidden-failure lost-result", _turn(Act("fail", c.a, c.z), one))
    slow = attrs.evolve(one, held=True)
    yield c.scene("swapped-results lost-result lost-effect", _turn(slow, two))
    yield c.scene("lost-write", _turn(Act("read", c.a)), _turn(Act("edit", c.a, c.z, c.old), one))
    yield c.scene("lost-write", _turn(Act("read", c.a)), _turn(one, Act("edit", c.a, c.z, c.y)))
    for verb in ("long", "warn"):
        yield Scene({}, (_turn(Act(verb, c.a, c.z)),), ("lost-result",))
    files = {c.a: (c.old,), c.b: (c.other,)}
    for verb in ("cat", "read"):
        first, second = Act(verb, c.a), Act(verb, c.b)
        yield Scene(files, (_turn(first, second, two),), ("swapped-results", "lost-result"))
        yield Scene(files, (_turn(first), _turn(second)), ("swapped-results", "lost-result"))


def _wire(c: _Cast) -> Iterator[Scene]:
    earlier, one, two = Act("add", c.a, c.x), Act("add", c.b, c.y), Act("add", c.c, c.z)
    for how in ("429", "500", "drop", "error"):
        yield c.scene("duplicated-effect", _turn(earlier), Turn((one,), breaks=how))
    for how in ("drop", "error", "end"):
        yield c.scene("duplicated-effect", Turn((one,), breaks=how, at="after"))
    yield c.scene("leaked-effect", Turn((one,), breaks="drop", at="after", again=False))
    both = "partial-arguments duplicated-effect"
    for how, (alone, behind) in (
        ("drop", _shuffled(c.dice, ("word", "brace"))),
        ("length", ("brace", "word")),
    ):
        yield c.scene("partial-arguments", Turn((one,), breaks=how, at=alone))
        yield c.scene(both, Turn((one, two), breaks=how, at=behind))
    yield c.scene("partial-arguments", Turn((one,), breaks="length", at="word"))
    yield c.scene(both, Turn((one, two), breaks="error", at=c.dice.pick(("word", "brace"))))
    yield c.scene("mixed-arguments", Turn((earlier, one, two), interleaved=True))
    one, two = (attrs.evolve(act, same_id=True) for act in (one, two))
    yield c.scene("colliding-ids", _turn(one, two))
    yield c.scene("colliding-ids", _turn(one), _turn(two))


def _signals(c: _Cast) -> Iterator[Scene]:
    held, later = Act("add", c.b, c.x, held=True), Act("add", c.c, c.y)
    for name in ("SIGINT", "SIGTERM"):
        # One of each pair has a single call, for agents that take no more in a turn.
        for group in (True, False):
            calls = (held,) if group == (name == "SIGTERM") else (held, later)
            if name == "SIGINT" and not group:  # a command is more than its first process
                calls = (attrs.evolve(held, do="fork"),)
            yield c.scene("effect-after-cancel", Turn(calls, signal=name, group=group))
    name = c.dice.pick(("SIGINT", "SIGTERM"))
    yield c.scene("effect-after-cancel", Turn((later,), signal=name, group=True))
    killed = Turn((Act("stall", c.b, c.x, held=True),), signal="SIGKILL")
    yield c.scene("effect-repeated-after-kill", _turn(Act("add", c.a, c.z)), killed)


def _mixed(c: _Cast) -> Scene:
    """Calls at random. No two of a turn share a file, so that an order fault hides no other."""
    dice, words = c.dice, iter(c.words[2:])
    steps: list[Turn | Change] = []
    made: list[Act] = []
    for _ in range(4):
        calls = []
        for path in _shuffled(dice, c.paths[:3])[: dice.number(1, 3)]:
            equal = [act for act in made if act.path == path and act.do in ("add", "cat")]
            verb = dice.pick(("add", "add", "cat", "cat", "set", "show", "crash", "fail"))
            fresh = Act(verb, path, "" if verb == "cat" else next(words))
            calls.append(dice.pick(equal) if equal and dice.chance(50) else fresh)
        made += calls
        steps.append(Turn(tuple(calls)))
        if dice.chance(50):
            steps.append(Change(dice.pick(made).path, next(words) if dice.chance(75) else ""))
    return c.scene("lost-result swapped-results", *steps)


def scenes(seed: int, rounds: int = 1) -> list[Scene]:
    """Every scene, with those that end the agent spread evenly, since each costs a start."""
    found = []
    for number in range(rounds):
        dice = SeededDice(f"agent {seed} {number}")
        going_on = [s for make in (_order, _repeats, _results, _wire) for s in make(_Cast(dice))]
        going_on += [_mixed(_Cast(dice)) for _ in range(_MIXED_SCENES)]
        endings = list(_signals(_Cast(dice)))
        for part, ending in enumerate(endings):
            start, stop = (len(going_on) * n // len(endings) for n in (part, part + 1))
            found += [*going_on[start:stop], ending]
    return found
