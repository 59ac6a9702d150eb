"""Long stories about what every runtime does, whether or not it runs anything early.

The agent keeps coming back to its recent calls, or to calls nearly equal to them, so that a cache,
a merge or a remembered decision meets its chance. Outsiders aim at what those calls touched. Tools
fail, and the user decides, cancels, kills and forks.
"""

from collections.abc import Set

from inorder_conformance._dice import Dice
from inorder_conformance._freeform import FILES, Teller
from inorder_conformance._story import (
    Act,
    Cancel,
    Decide,
    During,
    Fault,
    Fork,
    Kill,
    Revise,
    Story,
    Turn,
    act,
)


def conversation(
    dice: Dice, form: str, can: Set[str], avoid: Set[str], turns: int, *, kills: int = 0
) -> Story:
    """A story for a runtime with the capabilities `can`, that stays off the topics in `avoid`."""
    return _Converser(dice, form, can, avoid).converse(turns, kills)


class _Converser(Teller):
    def converse(self, turns: int, kills: int) -> Story:
        dice, can = self._dice, self._can
        self._recent: list[Act] = []
        # Each story has its own leanings, since a fault often needs several steps of one sort.
        asks = dice.pick((0, 25, 70)) if "approval" in can else 0
        meddles, self._repeats = dice.pick((10, 50)), dice.pick((30, 60))
        kill_at = {dice.number(1, turns - 2) for _ in range(kills if "restart" in can else 0)}
        for at in range(turns):
            size = dice.pick((1, 1, 2, 3, 5)) if "batches" in can else 1
            calls = [self._next() for _ in range(size)]
            if dice.chance(25):
                self._draft(calls)
            if dice.chance(meddles) and "outsiders" not in self._avoid:
                self._steps.append(self._outsider(self._recent))
            if dice.chance(3) and (self._form == "commands" or "revisions" in can):
                self._steps.append(Revise())
            calls = [self._asked(call) if dice.chance(asks) else call for call in calls]
            if at in kill_at:
                self._interrupted([c for c in calls if c.then_append is None], Kill(), asks)
            elif "cancellation" in can and dice.chance(5):
                self._interrupted(calls, Cancel(), asks)
            elif "faults" in can and self._form == "functions" and dice.chance(15):
                self._faulty(calls)
            else:
                self._plain(calls)
        return Story(FILES, tuple(self._steps), self._form)

    def _next(self) -> Act:
        dice = self._dice
        if self._recent and dice.chance(self._repeats):
            call = dice.pick(self._recent)
            call = self._nearly(call) if dice.chance(30) else call
        else:
            call = self._failing() if dice.chance(12) else self._call()
        self._recent = [*self._recent[-5:], call]
        return call

    def _failing(self) -> Act:
        path, value = self._dice.pick(("a", "c")), self._value()
        calls = [act("require", path=path), act("stumble", path=path, text=value)]
        if "network" not in self._avoid:
            calls += [act("bounce", label=value), act("ship", path=path, label=value)]
        return self._dice.pick(calls)

    def _nearly(self, call: Act) -> Act:
        """The call with one argument changed a little, or another tool on the same file."""
        args, pick = dict(call.args), self._dice.pick
        for name in ("text", "label", "value"):
            if isinstance(text := args.get(name), str) and len(text) < 20:
                return call.but(args=args | {name: pick((text.swapcase(), f"{text}0"))})
        if args.get("path") in self._files:
            other = act(pick(("read", "exists", "require")), path=args["path"])
            return pick((other, act("write", path=args["path"], text=self._value())))
        return self._elsewhere(call)

    def _asked(self, call: Act) -> Act:
        call = call.but(approval=self._dice.pick(("allow", "allow", "deny")))
        if "amendments" not in self._can or self._form != "functions" or call.approval == "deny":
            return call
        first = self._nearly(call) if self._dice.chance(25) else call
        amends = first.tool == call.tool and first.args != call.args
        return call.but(asked=first.args) if amends else call

    def _plain(self, calls: list[Act]) -> None:
        dice = self._dice
        asked = [at for at, call in enumerate(calls) if call.approval]
        first: tuple[During, ...] = (Decide(dice.pick(asked)),) if asked and dice.chance(30) else ()
        self._turn(calls, first)
        if "forks" not in self._can or not dice.chance(12):
            return
        if asked and len(calls) == 1:
            otherwise = "deny" if calls[0].approval == "allow" else "allow"
            self._steps.append(Fork(paused=True))
            again = calls[0].but(
                approval=otherwise, args=calls[0].asked or calls[0].args, asked=None
            )
            self._turn([again], ())
        else:
            self._steps.append(Fork(dice.number(1, 3)))

    def _faulty(self, calls: list[Act]) -> None:
        """The store fails for one file, while the calls are drafted or while they are issued."""
        dice = self._dice
        path = dice.pick([p for call in calls for p in call.paths if p in self._files] or ["a"])
        fault, mended = Fault(path, dice.pick(("refuses", "doubts", "hides"))), Fault(path, "works")
        early = dice.chance(30)
        self._steps += [fault] * early
        self._draft(calls)
        self._steps.append(mended if early else fault)
        self._turn(calls, ())
        self._steps += [mended] * (not early)

    def _interrupted(self, calls: list[Act], how: Cancel | Kill, asks: int) -> None:
        """At either edge of a call that no cache can answer, or while it awaits approval."""
        dice = self._dice
        # A plain write that is cut short leaves a torn file, which the model cannot describe.
        victims = [act("append", path="a", text=self._value())]
        if "network" not in self._avoid:
            victims += [act("send", label=self._value())] * 2
        victim = dice.pick(victims)
        victim = self._asked(victim) if dice.chance(asks) else victim
        others = calls[1:]
        at = dice.number(0, len(others))
        ahead, behind = others[:at], others[at:]
        if isinstance(how, Kill):  # a runtime may well read again after a restart
            ahead = [call for call in ahead if not call.only_reads]
        decided = [Decide(n) for n, call in enumerate(ahead) if call.approval]
        if victim.approval == "deny" or (victim.approval and dice.chance(50)):
            self._turn([*ahead, victim, *behind], (*decided, how))
        else:
            held = victim.but(hold=(dice.pick(("start", "end")),))
            self._turn([*ahead, held, *behind], (how,))
        self._recent.append(victim.but(approval=None, asked=None))

    def _turn(self, calls: list[Act], during: tuple[During, ...]) -> None:
        self._steps.append(Turn(self._side_by_side(calls), during))
        self._foresee([call for call in calls if call.approval != "deny"])
