"""Long stories that mix the anomalies' ingredients at random.

The generator keeps a model of the files, and remembers what it has drafted. So old candidates meet
their calls much later, and changes aim at what a candidate touched, alter one thing about it, or
get undone.
"""

from collections.abc import Callable, Set

from inorder_conformance._dice import Dice
from inorder_conformance._model import State, runs_of
from inorder_conformance._story import (
    OLD,
    Act,
    Bump,
    Cancel,
    Change,
    Draft,
    During,
    Linger,
    Look,
    Macro,
    Outside,
    Propose,
    Release,
    Review,
    Revise,
    Step,
    Story,
    Turn,
    Update,
    Wait,
    act,
    file,
)
from inorder_conformance._tools import DIRECTORY, OUTSIDE, Entry

FREE_FORM = "free-form"
EXPLANATION = "Long random stories that mix the ingredients of every anomaly."

# A name keeps its kind, and only these plain files change while a call is running. Each such
# change is then one atomic step, as the oracle assumes.
_PLAIN = ("a", "b", "c")
_NESTED = ("d/x", "d/y", "e/x")
_FOLDERS = ("d", "e")
_KEYS = ("doc", "service")
FILES = {
    "a": file("v00"),
    "b": file("a"),
    "d": DIRECTORY,
    "d/x": file("v01"),
    "e": DIRECTORY,
    "link": Entry("link", "d"),
    ".git": DIRECTORY,  # nobody changes these two, so a command can always run there
    ".git/a": file("kept"),
}


def free_form(dice: Dice, form: str, can: Set[str], avoid: Set[str], scenes: int) -> Story:
    """A story for a runtime with the capabilities `can`, that stays off the topics in `avoid`."""
    return Teller(dice, form, can, avoid).tell(scenes)


class Teller:
    def __init__(self, dice: Dice, form: str, can: Set[str], avoid: Set[str]) -> None:
        self._dice = dice
        self._form = form
        self._can = can - {"batches"} if "order" in avoid else can
        self._avoid = avoid
        self._files: tuple[str, ...] = _PLAIN * 2 + _NESTED
        if "outside-files" not in avoid:
            self._files += (f"{OUTSIDE}o",)
        self._steps: list[Step] = []
        self._drafted: list[Act] = []
        self._world = State(dict(FILES))  # a forecast: the order of overlapping steps may differ
        self._undo: list[Change] = []
        self._values = 1
        weighted: list[tuple[Callable[[], Act], int, str]] = [
            (self._reader, 9, ""),
            (self._writer, 8, ""),
            (self._pure, 1, ""),
            (self._network, 2, "network"),
            (lambda: dice.pick((act("nonce"), act("read", path="a"))), 1, "randomness"),
            (lambda: dice.pick((act("now"), act("read", path="b"))), 1, "clock"),
        ]
        self._makers = [
            m for m, weight, topic in weighted if topic not in avoid for _ in range(weight)
        ]

    def tell(self, scenes: int) -> Story:
        for _ in range(scenes):
            plan = [self._call() for _ in range(self._dice.number(1, 4))]
            if not (self._dice.chance(10) and self._chosen_by_another(plan)):
                self._draft(plan)
                self._interfere(plan)
                self._issue(self._reconsider(plan))
            if self._dice.chance(8):
                self._steps.append(Look())
        return Story(FILES, tuple(self._steps), self._form)

    def _value(self) -> str:
        """Unique, and of one length, so that a stale read shows and sizes do not."""
        self._values += 1
        return f"v{self._values:02}"

    def _call(self) -> Act:
        if self._drafted and self._dice.chance(15):
            return self._dice.pick(self._drafted)
        return self._dice.pick(self._makers)()

    def _reader(self) -> Act:
        pick = self._dice.pick
        tools = ("read", "read", "read", "listing", "exists", "require", "permissions", "modified")
        tool = pick((*tools, "follow"))
        if tool == "listing":
            return act(tool, path=pick((*_FOLDERS, "link")))
        if tool == "follow":
            return act(tool, path="b")
        call = act(tool, path=pick((*self._files, "link/x")))
        if self._form == "commands" and self._dice.chance(15):
            limited = call.but(timeout=60.0) if "timeouts" in self._can else call
            kept = act("read", path=".git/a")
            return pick((act("where"), act("getenv", name="STORY_VALUE"), kept, limited))
        return call

    def _writer(self) -> Act:
        pick = self._dice.pick
        path = pick((*self._files, "link/x"))
        match pick(
            ("write", "write", "append", "duplicate", "edit", "remove", "protect", "folder")
        ):
            case "duplicate":
                return act("duplicate", source=pick(self._files), path=path)
            case "edit":
                return act("edit", path=path, old="v", new=f"w{self._values % 10}")
            case "remove":
                return act("remove", path=pick(self._files))
            case "protect":
                return act("protect", path=path, mode=pick(("600", "755", "644")))
            case "folder":
                return act(pick(("mkdir", "reset", "remove")), path=pick(_FOLDERS))
            case tool:
                return act(tool, path=path, text=self._value())

    def _pure(self) -> Act:
        calls = [act("edition"), act("echo", value="a b"), act("echo", value="a  b")]
        if self._form == "functions":
            calls += (act("echo", value=v) for v in (1, 1.0, [1], {"$tuple": [1]}))
            calls.append(act("items", first="x").but(then_append="y"))
        return self._dice.pick(calls)

    def _network(self) -> Act:
        key = self._dice.pick(_KEYS)
        fetch, deploy = act("fetch", key=key), act("deploy", path="a", key=key)
        return self._dice.pick((fetch, fetch, act("send", label=self._value()), deploy))

    def _draft(self, plan: list[Act]) -> None:
        """Guess the plan: as one chain or call by call, rightly or with a stranger in it."""
        if "drafts" not in self._can or self._dice.chance(5):
            return
        guess = list(plan)
        if self._dice.chance(20):
            guess.insert(self._dice.number(0, len(guess)), self._call())
        if "writes" in self._avoid:
            guess = [call for call in guess if call.effect != "buffered"]
        self._drafted += guess
        if guess and "guesses" in self._can and self._dice.chance(10):
            guess[0] = guess[0].but(guess=self._dice.pick(("done", "absent", "wrong")))
        chained = "chains" in self._can and not self._dice.chance(30)
        for calls in [guess] if chained and guess else [[call] for call in guess]:
            if self._dice.chance(4):
                held = calls[0].but(hold=("start", "end"))
                during = (*self._overlapping(), Release(), *self._overlapping())
                self._steps.append(Draft((held, *calls[1:]), during))
            else:
                self._steps.append(Draft(tuple(calls), settle=not self._dice.chance(15)))

    def _interfere(self, plan: list[Act]) -> None:
        while self._dice.chance(30):
            if self._dice.chance(5) and (self._form == "commands" or "revisions" in self._can):
                self._steps.append(Revise())
            elif "outsiders" not in self._avoid:
                self._steps.append(self._outsider(plan))
        if any(call.tool == "now" for call in plan) and self._dice.chance(15):
            self._steps.append(Wait(0.01))

    def _outsider(self, plan: list[Act]) -> Outside:
        dice = self._dice
        if "network" not in self._avoid and dice.chance(15):
            return self._remote_change()
        if self._undo and dice.chance(20):
            return self._put_back()
        aims = [path for call in plan for path in call.paths]
        path = dice.pick(aims if aims and dice.chance(70) else self._files)
        if path.startswith("link"):
            return self._change("link", Entry("link", dice.pick(_FOLDERS)))
        if path in _FOLDERS:
            if dice.chance(30):
                return self._change(path, dice.pick((DIRECTORY, None)))
            path = f"{path}/x"
        return self._change_file(path)

    def _remote_change(self) -> Outside:
        return Bump() if self._dice.chance(30) else Update(self._dice.pick(_KEYS), self._value())

    def _change_file(self, path: str) -> Change:
        last = self._world.files.get(path) or file(self._value())
        changed = (
            file(self._value()),
            file(f"{self._value()}-longer", mtime=0),
            last._replace(mode=0o600 if last.mode == 0o644 else 0o644),
            last._replace(mtime=OLD + self._values),
            None,
        )
        return self._change(path, self._dice.pick(changed))

    def _change(self, path: str, entry: Entry | None) -> Change:
        self._undo.append(Change(path, self._world.files.get(path)))
        self._world.put(path, entry)
        return Change(path, entry)

    def _put_back(self) -> Change:
        change = self._undo.pop()
        self._world.apply(change)
        return change

    def _overlapping(self) -> tuple[During, ...]:
        """What outsiders do while a gate holds a call."""
        if "outsiders" in self._avoid:
            return ()
        if self._undo and self._undo[-1].path in _PLAIN and self._dice.chance(40):
            return (self._put_back(),)
        if "network" not in self._avoid and self._dice.chance(20):
            return (self._remote_change(),)
        count = self._dice.number(1, 2)
        return tuple(self._change_file(self._dice.pick(_PLAIN)) for _ in range(count))

    def _reconsider(self, plan: list[Act]) -> list[Act]:
        """The agent does not always do what was drafted."""
        calls = list(plan)
        if self._dice.chance(20):
            moved = calls.pop(self._dice.number(0, len(calls) - 1))
            instead = self._dice.pick(([], [moved], [moved, moved], [self._call()]))
            at = self._dice.number(0, len(calls))
            calls[at:at] = instead
        return [self._elsewhere(call) for call in calls] if self._dice.chance(30) else calls

    def _elsewhere(self, call: Act) -> Act:
        """The same command, in another setting."""
        if call.tool == "getenv":
            return call.but(env={"STORY_VALUE": self._value()})
        if self._form == "commands" and call in (act("where"), act("read", path="a")):
            return call.but(cwd=".git")
        return call

    def _issue(self, calls: list[Act]) -> None:
        batch = "batches" in self._can and self._dice.chance(40)
        for first, *rest in [calls] if batch and calls else [[call] for call in calls]:
            during: tuple[During, ...] = ()
            if self._dice.chance(4):
                first, during = self._interrupt(first, alone=not rest)
            self._steps.append(Turn(self._side_by_side([first, *rest]), during))
            self._foresee([first, *rest])

    def _side_by_side(self, calls: list[Act]) -> tuple[Act, ...]:
        """Reads may overlap, in a runtime that takes no drafts. Two clocks would show it."""
        clocks = [at for at, call in enumerate(calls) if call.tool == "now"]
        spare = () if "drafts" in self._can else clocks[1:]
        read = act("read", path="b")
        return tuple(
            read.but(approval=c.approval) if n in spare else c for n, c in enumerate(calls)
        )

    def _foresee(self, calls: list[Act]) -> None:
        for call in calls:
            if call.effect == "buffered":
                self._world, _ = next(runs_of(self._world, call, partial=False))

    def _interrupt(self, call: Act, *, alone: bool) -> tuple[Act, tuple[During, ...]]:
        if "approval" in self._can and self._dice.chance(30):
            return call.but(approval=self._dice.pick(("allow", "deny"))), ()
        # A cancelled write may leave a torn file, which no model of whole accesses can describe.
        if "cancellation" in self._can and "network" not in self._avoid and self._dice.chance(10):
            message = act("send", label=self._value()).but(hold=("start",))
            return message, (Cancel(),) if alone else ()
        if call.only_reads and not alone and "drafts" not in self._can:
            return call.but(hold=("start",)), (Linger(),)  # a change would order reads that overlap
        edge = "middle" if call.tool in ("edit", "duplicate") else "start"
        return call.but(hold=(edge,)), (*(() if alone else (Linger(),)), *self._overlapping())

    def _chosen_by_another(self, plan: list[Act]) -> bool:
        """Play the plan as a macro or as a reviewed chunk, if the runtime has either."""
        modes = sorted(self._can & {"macros", "review"})
        if not modes or "writes" in self._avoid:
            return False
        if self._dice.pick(modes) == "macros":
            self._steps.append(Macro(tuple(plan)))
            self._interfere(plan)
            self._steps.append(Turn((self._call() if self._dice.chance(30) else plan[0],)))
        else:
            self._steps.append(Propose(tuple(plan)))
            self._interfere(plan)
            self._steps.append(Review(self._dice.number(0, len(plan))))
        return True
