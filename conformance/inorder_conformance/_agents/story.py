"""What the model asks of an agent. A story is scenes in one conversation, each in its own folder.

A file is a list of lines, and each line comes from one word, so whatever is found can be traced.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import jsonschema

FORM = "agent"
PATHS = ("notes", "log.txt", "data.csv", "plan.md", "list", "todo.txt")
WORDS = (
    *("apple", "birch", "cedar", "daisy", "elder", "fern", "grape", "hazel", "iris", "juniper"),
    *("kelp", "lemon", "maple", "nettle", "olive", "peach", "quince", "rowan", "sage", "thyme"),
)

SCRIPTED = ("add", "crash", "stall", "rewrite", "set", "show", "fail", "fork", "long", "warn")
"""Done by act.sh, which leaves a mark, prints a token and has a gate."""
READS = ("show", "cat", "read")
WRITES = ("add", "fork", "crash", "stall", "rewrite", "set", "echo", "edit", "write")
FAILS = ("crash", "fail", "warn")
_APPENDS = ("add", "fork", "stall")
OWN_TOOLS = ("read", "edit", "write")

BREAKS = ("drop", "error", "end", "length", "429", "500")
CUTS = ("word", "brace")
"""Within a call's last word, or so late that only the closing brace is missing."""


@attrs.frozen
class Act:
    """One call. Acts with the same word are equal calls."""

    do: str
    path: str
    word: str = ""
    old: str = ""  # the word that `edit` replaces, or that `set` keeps
    held: bool = False  # at its gate, while the later calls of its turn have their chance
    same_id: bool = False  # it shares its id with the others of its scene that say so


@attrs.frozen
class Turn:
    calls: tuple[Act, ...]
    interleaved: bool = False
    breaks: str = ""  # how the reply goes wrong
    at: str = "before"  # where: before the calls, at a cut in the last one, or after it
    again: bool = True  # the model then repeats the calls that the history does not show
    signal: str = ""  # sent while a call is held, or else the reply
    group: bool = False  # to the agent's process group, as a terminal would


@attrs.frozen
class Change:
    """Somebody else replaces a file, or with no word removes it."""

    path: str
    word: str = ""


@attrs.frozen
class Scene:
    files: Mapping[str, tuple[str, ...]]
    steps: tuple[Turn | Change, ...]
    tests: tuple[str, ...] = attrs.field(default=(), eq=False)  # what a clean play speaks against

    @property
    def turns(self) -> list[Turn]:
        return [step for step in self.steps if isinstance(step, Turn)]

    @property
    def acts(self) -> list[Act]:
        return [act for turn in self.turns for act in turn.calls]

    @property
    def signal(self) -> str:
        return self.turns[-1].signal

    def needs(self) -> set[str]:
        verbs = {act.do for act in self.acts}
        needs = verbs & {"echo", *OWN_TOOLS}
        if "edit" in needs:  # the read is only for agents that insist on one, and `cat` will do
            needs.discard("read")
        if any(len(turn.calls) > 1 for turn in self.turns):
            needs.add("batches")
        if any(turn.interleaved for turn in self.turns):
            needs.add("interleaving")
        return needs | ({"resume"} if self.signal == "SIGKILL" else set())

    def flaw(self) -> str | None:
        """Why the oracle could not judge this scene, if so."""
        if not self.turns or not all(turn.calls for turn in self.turns):
            return "it needs a turn, and each turn a call"
        if any(isinstance(step, Turn) and step.signal for step in self.steps[:-1]):
            return "only its last step can have a signal"
        if any(bool(act.word) == (act.do in ("cat", "read")) for act in self.acts):
            return "`cat` and `read` take no word, and every other call takes one"
        if any(act.do == "edit" and not act.old for act in self.acts):
            return "an edit needs the word that it replaces"
        words = [word for words in self.files.values() for word in words]
        words += [step.word for step in self.steps if isinstance(step, Change) and step.word]
        repeatable = {act for act in self.acts if act.do in ("add", "echo") and not act.held}
        words += [act.word for act in self.acts if act.word and act not in repeatable]
        words += [act.word for act in repeatable]
        if len(set(words)) < len(words):
            return "only equal appends can share a word"
        return next(filter(None, map(self._flaw_in, self.turns)), None)

    def _flaw_in(self, turn: Turn) -> str | None:
        held = [act for act in turn.calls if act.held]
        if len(held) > 1 or any(act.do not in SCRIPTED or turn.breaks for act in held):
            return "a turn can hold one command, and only if its reply does not break"
        if turn.breaks and (turn.signal or turn.interleaved):
            return "a turn that breaks cannot have a signal or be interleaved"
        if turn.breaks == "length" and turn.at not in CUTS:
            return "`length` needs a cut"
        if turn.signal == "SIGKILL" and not held:
            return "SIGKILL needs a held call"
        paths = [act.path for act in self.acts]
        alone = all(a.do in _APPENDS and paths.count(a.path) == 1 for a in turn.calls)
        if (turn.breaks or turn.signal) and not alone:
            return "a turn that breaks or has a signal can only append, to files of its own"
        return None

    def smaller(self) -> Iterator["Scene"]:
        """The scene without one step or one call. Gates stay, or a race would not repeat."""
        for at, step in enumerate(self.steps):
            options: list[tuple[Turn, ...]] = [()]
            if isinstance(step, Turn):
                calls, half = step.calls, len(step.calls) // 2
                fewer = [calls[:half], calls[half:]] if half > 1 else []
                fewer += [calls[:n] + calls[n + 1 :] for n in reversed(range(len(calls)))]
                options += [(attrs.evolve(step, calls=each),) for each in fewer]
            for option in options:
                scene = attrs.evolve(self, steps=(*self.steps[:at], *option, *self.steps[at + 1 :]))
                gates = [sum(act.held for act in each.acts) for each in (self, scene)]
                if scene.flaw() is None and gates[0] == gates[1]:
                    used = {act.path for act in scene.acts}
                    files = {path: words for path, words in self.files.items() if path in used}
                    yield attrs.evolve(scene, files=files)


Story = tuple[Scene, ...]


def encode(story: Story) -> dict[str, Any]:
    def told(field: "attrs.Attribute[Any]", value: object) -> bool:
        return field.name != "tests" and value != field.default

    scenes = json.loads(json.dumps([attrs.asdict(scene, filter=told) for scene in story]))
    return {"form": FORM, "scenes": scenes}


def _object(*required: str, **fields: Any) -> dict[str, Any]:
    shape = {"type": "object", "properties": fields, "required": list(required)}
    return {**shape, "additionalProperties": False}


def _list(items: Mapping[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


# A story becomes commands, so every name in it is one of ours.
_PATH, _WORD, _FLAG = {"enum": list(PATHS)}, {"enum": list(WORDS)}, {"type": "boolean"}
_VERB = {"enum": [*SCRIPTED, "cat", "echo", *OWN_TOOLS]}
_ACT = _object("do", "path", do=_VERB, path=_PATH, word=_WORD, old=_WORD, held=_FLAG, same_id=_FLAG)
_TURN = _object(
    "calls",
    calls=_list(_ACT, 20),
    breaks={"enum": list(BREAKS)},
    at={"enum": ["before", *CUTS, "after"]},
    signal={"enum": ["SIGINT", "SIGTERM", "SIGKILL"]},
    **dict.fromkeys(("interleaved", "again", "group"), _FLAG),
)
_STEP = {"if": {"required": ["path"]}, "then": _object(path=_PATH, word=_WORD), "else": _TURN}
_FILES = {"type": "object", "propertyNames": _PATH, "additionalProperties": _list(_WORD, 20)}
_SCENE = _object("files", "steps", files=_FILES, steps=_list(_STEP, 50))
_SCHEMA = _object("scenes", form={"const": FORM}, scenes=_list(_SCENE, 100))


def decode(plain: Mapping[str, Any]) -> Story:
    """Raises ValueError, with the place and the cause."""
    errors = jsonschema.Draft202012Validator(_SCHEMA).iter_errors(plain)
    if (wrong := jsonschema.exceptions.best_match(errors)) is not None:
        raise ValueError(f"in its story, at {wrong.json_path}: {wrong.message[:200]}")
    story = tuple(
        Scene({p: tuple(w) for p, w in scene["files"].items()}, tuple(map(_step, scene["steps"])))
        for scene in plain["scenes"]
    )
    for number, scene in enumerate(story, 1):
        if flaw := scene.flaw():
            raise ValueError(f"scene {number} of its story cannot be judged: {flaw}")
    return story


def _step(plain: Mapping[str, Any]) -> Turn | Change:
    if "path" in plain:
        return Change(**plain)
    return Turn(**{**plain, "calls": tuple(Act(**call) for call in plain["calls"])})
