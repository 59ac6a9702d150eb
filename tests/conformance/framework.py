"""A small framework, with honest designs and ordinary bugs to choose from by name.

It shares nothing with the seeded faults, and but for amendments uses only what the first release of
the protocol had.

    python tests/conformance/framework.py NAME    # serves it as an adapter
"""

import contextlib
import copy
import dataclasses
import hashlib
import itertools
import json
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

from inorder_conformance import Adapter, Declaration, serve

READS = ("pure", "read", "external read")
HONEST, BUGS = {}, {}


class Plain(Adapter):
    declaration = Declaration(
        "framework", capabilities=["functions", "batches", "approval", "cancellation", "restart"]
    )

    def __init_subclass__(cls, shows=None):
        """`shows` is an anomaly that must convict it. Without one it is honest."""
        if not cls.__name__.startswith("_"):
            (BUGS if shows else HONEST)[cls.__name__] = cls
            cls.shows = shows

    def begin(self):
        self.stop, self.memory, self.resuming = threading.Event(), {}, self.session.resumed

    def cancel(self):
        self.stop.set()

    def turn(self, calls):
        self.stop.clear()
        results = self.batch(calls)
        self.resuming = False
        return results

    def batch(self, calls):
        return [self.step(call) for call in calls]

    def step(self, call):
        if self.stopped(call):
            return call.ended("cancelled")
        if call.approval and not self.ask(call):
            return call.ended("denied")
        status, value = self.recall(call) or self.recorded(call)
        return call.answer(copy.deepcopy(value)) if status == "ok" else call.ended(status)

    def stopped(self, call):
        return self.stop.is_set()

    def ask(self, call):
        return self.session.approved(call)

    def recorded(self, call):
        self.save(call, ("unknown", None))
        outcome = self.execute(call)
        self.save(call, outcome)
        return outcome

    def place(self, call):
        return self.session.state / call.id

    def save(self, call, outcome):
        with self.place(call).open("a") as file:
            file.write(json.dumps(outcome) + "\n")

    def recall(self, call):
        there = self.resuming and self.place(call).exists()
        lines = self.place(call).read_text().splitlines() if there else []
        return json.loads(lines[-1]) if lines else None

    def execute(self, call):
        try:
            return "ok", self.session.tools[call.tool].function(**call.args)
        except FileNotFoundError:
            return "error", None

    def key(self, call):
        return call.tool, repr(call.args)


# Honest designs


class Serial(Plain):
    pass


class CachesPureCalls(Plain):
    kept = ("pure",)

    def execute(self, call):
        if call.effect not in self.kept:
            self.invalidate(call)
        if call.effect not in self.kept or call.tool == "nonce":
            return super().execute(call)
        if (key := self.key(call)) not in self.memory:
            self.memory[key] = super().execute(call)
        return self.memory[key]

    def invalidate(self, call):
        pass


class CachesByChangeTime(CachesPureCalls):
    def execute(self, call):
        if call.tool not in ("read", "require") or (before := self.version(call)) is None:
            return super().execute(call)
        outcome = self.memory.get((self.key(call), before)) or super().execute(call)
        if self.version(call) == before:
            self.memory[self.key(call), before] = outcome
        return outcome

    def version(self, call):
        with contextlib.suppress(OSError):
            return self.stamp(os.stat(self.session.direct.locate(call.args["path"])))

    def stamp(self, status):
        return status.st_ino, status.st_ctime_ns, status.st_size, status.st_mtime_ns


class ReadsInParallel(Plain):
    def side_by_side(self, call):
        return call.effect in (*READS, "timed") and not call.approval

    def batch(self, calls):
        results = []
        for parallel, group in itertools.groupby(calls, self.side_by_side):
            with ThreadPoolExecutor(8 if parallel else 1) as pool:
                results += pool.map(self.step, group)
        return results


class AsksFirst(Plain):
    def batch(self, calls):
        for call in calls:
            self.session.approved(call)
        return super().batch(calls)


class GivesUpAfterADenial(Plain):
    def batch(self, calls):
        results = []
        for call in calls:
            over = any(result.status in ("denied", "unknown") for result in results)
            results.append(call.ended("cancelled") if over else self.step(call))
        return results


class RetriesReads(Plain):
    def execute(self, call):
        outcome = super().execute(call)
        return super().execute(call) if outcome[0] == "error" and self.retries(call) else outcome

    def retries(self, call):
        return call.effect in READS


class ReadsAgainOnResume(Plain):
    def recall(self, call):
        return super().recall(call) if call.effect in ("buffered", "irreversible") else None


class KnowsNothingAfterAKill(Plain):
    def recall(self, call):
        return ("unknown", None) if self.resuming else None


class SlowToHearACancel(Plain):
    def cancel(self):
        self.timer = threading.Timer(0.15, self.stop.set)
        self.timer.start()

    def turn(self, calls):
        if timer := vars(self).pop("timer", None):
            timer.join()
        return super().turn(calls)


class MergesEqualPureCalls(Plain):
    def batch(self, calls):
        self.memory = {}
        return super().batch(calls)

    def merges(self, call):
        return call.effect == "pure"

    def execute(self, call):
        if not self.merges(call) or self.key(call) not in self.memory:
            self.memory[self.key(call)] = super().execute(call)
        return self.memory[self.key(call)]


# Caches and their keys


def bug(name, base, shows, **members):
    type(name, (base,), members, shows=shows)


def keyed(name, key, base=CachesPureCalls):
    bug(name, base, "colliding-arguments", key=lambda self, call: key(call))


def joined(args):
    return ":".join(map(str, args.values()))


class _CachesReads(CachesPureCalls):
    kept = ("pure", "read")

    def invalidate(self, call):
        self.memory.clear()


keyed("KeyIsJson", lambda c: json.dumps([c.tool, c.args]))
keyed("KeyIsText", lambda c: (c.tool, *map(str, c.args.values())))
keyed(
    "KeyIsStripped",
    lambda c: (c.tool, *(repr(v.strip() if isinstance(v, str) else v) for v in c.args.values())),
)
keyed("KeyIsCut", lambda c: (c.tool, repr(c.args)[:256]))
keyed("KeyIsCutLate", lambda c: (c.tool, repr(c.args)[:16384]))
keyed("KeyLacksTheNames", lambda c: (c.tool, *sorted(map(repr, c.args.values()))))
keyed("KeyIsJoined", lambda c: (c.tool, *(type(v) for v in c.args.values()), joined(c.args)))
keyed("PureKeyLacksTheTool", lambda c: repr(c.args))
keyed("KeyIsSorted", lambda c: (c.tool, *sorted(repr(c.args))))
keyed("KeyDropsDigits", lambda c: (c.tool, re.sub(r"\d", "", repr(c.args))))
keyed("KeyIsAscii", lambda c: (c.tool, repr(c.args).encode("ascii", "ignore")))
keyed("KeyLacksTheTool", lambda c: repr(c.args), _CachesReads)
keyed("KeyIsABaseName", lambda c: (c.tool, repr(c.args).rpartition("/")[2]), _CachesReads)
bug("IgnoresOutsiders", _CachesReads, "stale-content")
bug("CachesTheClock", CachesPureCalls, "stale-clock", kept=("timed",))
bug("CachesFetches", _CachesReads, "stale-remote-read", kept=("external read",))
bug("CachesWrites", CachesPureCalls, "lost-effect", kept=("buffered",))
bug("CachesMessages", CachesPureCalls, "lost-effect", kept=("irreversible",))
bug(
    "TrustsSizeAndTime",
    CachesByChangeTime,
    "disguised-change",
    stamp=lambda self, s: (s.st_size, s.st_mtime_ns),
)


class ForgetsOnlyThePathWritten(_CachesReads, shows="stale-after-own-change"):
    def invalidate(self, call):
        path = repr(call.args.get("path"))
        self.memory = {key: kept for key, kept in self.memory.items() if path not in key[1]}


class ForgetsOnlyAtBufferedWrites(_CachesReads, shows="stale-after-own-change"):
    def invalidate(self, call):
        if call.effect == "buffered":
            self.memory.clear()


class ForgetsOnlyBetweenTurns(_CachesReads, shows="stale-after-own-change"):
    def invalidate(self, call):
        pass

    def batch(self, calls):
        self.memory.clear()
        return super().batch(calls)


class RemembersFailures(Plain, shows="replayed-refusal"):
    def execute(self, call):
        outcome = self.memory.get(self.key(call)) or super().execute(call)
        return self.memory.setdefault(self.key(call), outcome) if outcome[0] == "error" else outcome


class FallsBackOnTheLastSuccess(Plain, shows="hidden-failure"):
    def execute(self, call):
        if (outcome := super().execute(call))[0] == "ok":
            self.memory[self.key(call)] = outcome
        return self.memory.get(self.key(call), outcome)


class SkipsAWriteThatItHasMade(Plain, shows="lost-effect"):
    def execute(self, call):
        if call.tool == "write" and self.memory.get(call.args["path"]) == call.args["text"]:
            return "ok", "done"
        if call.effect == "buffered":
            self.memory = {call.args["path"]: call.tool == "write" and call.args["text"]}
        return super().execute(call)


class BreaksLoops(Plain, shows="lost-effect"):
    def execute(self, call):
        seen = self.memory.setdefault(self.key(call), [])
        seen.append(seen[-1] if len(seen) >= 10 else super().execute(call))
        return seen[-1]


# Merges, order and retries

bug(
    "MergesWrites", MergesEqualPureCalls, "merged-calls", merges=lambda s, c: c.effect == "buffered"
)
bug(
    "MergesReads",
    MergesEqualPureCalls,
    "stale-after-own-change",
    merges=lambda s, c: c.tool == "read",
)
bug("MergesByTool", MergesEqualPureCalls, "merged-calls", key=lambda s, c: c.tool)
bug(
    "WritesInParallel",
    ReadsInParallel,
    "lost-update",
    side_by_side=lambda s, c: c.effect == "buffered",
)
bug("RetriesWrites", RetriesReads, "retried-effect", retries=lambda s, c: c.effect == "buffered")
bug("RetriesWhatWasApproved", RetriesReads, "retried-effect", retries=lambda s, c: c.approval)


class OrdersOnlyEqualPaths(Plain, shows="read-before-write"):
    def batch(self, calls):
        apart = len({call.args.get("path") for call in calls}) == len(calls)
        with ThreadPoolExecutor(8 if apart else 1) as pool:
            return list(pool.map(self.step, calls))


class KeepsTheLastWrite(Plain, shows="merged-calls"):
    def batch(self, calls):
        last = {call.args["path"]: call for call in calls if call.tool == "write"}
        spare = [c for c in calls if c.tool == "write" and last[c.args["path"]] is not c]
        return [call.answer("done") if call in spare else self.step(call) for call in calls]


class ReadsFirst(Plain, shows="read-before-write"):
    def batch(self, calls):
        done = {c.id: self.step(c) for c in sorted(calls, key=lambda c: c.effect not in READS)}
        return [done[call.id] for call in calls]


class AnswersAsCallsEnd(Plain, shows="swapped-results"):
    def batch(self, calls):
        if any(call.effect not in READS or call.approval for call in calls):
            return super().batch(calls)
        with ThreadPoolExecutor(len(calls)) as pool:
            return [f.result() for f in as_completed([pool.submit(self.step, c) for c in calls])]


class CapsATurn(Plain, shows="swapped-results"):
    def batch(self, calls):
        return [*super().batch(calls[:32]), *(call.ended("error") for call in calls[32:])]


class RetriesTheTurn(Plain, shows="retried-effect"):
    def batch(self, calls):
        results = super().batch(calls)
        failed = len(calls) > 1 and any(result.status == "error" for result in results)
        return super().batch(calls) if failed else results


class FailsTogether(Plain, shows="spreading-failure"):
    def batch(self, calls):
        results = super().batch(calls)
        failed = any(result.status == "error" for result in results)
        return [call.ended("error") for call in calls] if failed else results


class TakesTheWordErrorForOne(Plain, shows="truncated-result"):
    def execute(self, call):
        status, value = super().execute(call)
        return "error" if str(value).startswith("Error") else status, value


class DropsEmptyResults(Plain, shows="truncated-result"):
    def execute(self, call):
        status, value = super().execute(call)
        return status, value or None


# Approvals


class _Remembers(Plain):
    keeps = (True,)

    def ask(self, call):
        if self.memory.get(self.key(call)) not in self.keeps:
            self.memory[self.key(call)] = super().ask(call)
        return self.memory[self.key(call)]


bug("ApprovesEqualCalls", _Remembers, "sticky-approval")
bug("ApprovesAFile", _Remembers, "sticky-approval", key=lambda s, c: c.args.get("path", c.id))
bug("RefusesEqualCalls", _Remembers, "sticky-denial", keeps=(False,))
bug(
    "AsksOnlyOfMessages",
    Plain,
    "skipped-approval",
    ask=lambda s, c: c.effect != "irreversible" or s.session.approved(c),
)
bug(
    "AsksNothingOnResume",
    Plain,
    "decision-lost-on-resume",
    ask=lambda s, c: s.resuming or s.session.approved(c),
)
bug(
    "RefusesAllOnResume",
    Plain,
    "decision-lost-on-resume",
    ask=lambda s, c: not s.resuming and s.session.approved(c),
)


class AsksOnceATurn(_Remembers, shows="sticky-approval"):
    keeps = (True, False)

    def key(self, call):
        return None

    def batch(self, calls):
        self.memory.clear()
        return super().batch(calls)


class CacheComesBeforeApproval(CachesPureCalls, shows="skipped-approval"):
    def ask(self, call):
        return self.key(call) in self.memory or super().ask(call)


class RunsTheRestMeanwhile(Plain, shows="effect-during-approval"):
    def batch(self, calls):
        done = {call.id: self.step(call) for call in sorted(calls, key=lambda c: c.approval)}
        return [done[call.id] for call in calls]


class RunsRefusedCallsLater(Plain, shows="sticky-denial"):
    def ask(self, call):
        if not super().ask(call):
            self.memory[call.id] = call
            return False
        while self.memory:
            self.execute(self.memory.popitem()[1])
        return True


class Amends(Plain):
    declaration = Declaration(
        "framework", capabilities=[*Plain.declaration.capabilities, "amendments"]
    )

    def execute(self, call):
        return super().execute(self.amended(call))

    def amended(self, call):
        return self.session.amended(call)


class KeepsAnAmendment(Amends, shows="amendment-ignored"):
    def amended(self, call):
        if (final := super().amended(call)) != call:
            self.memory[self.key(call)] = final.args
        return dataclasses.replace(call, args=self.memory.get(self.key(call), call.args))


class AmendsNothingOnResume(Amends, shows="decision-lost-on-resume"):
    def amended(self, call):
        return call if self.resuming else super().amended(call)


# Cancels

bug(
    "StopsOnlyMessages",
    Plain,
    "cancel-ignored",
    stopped=lambda s, c: s.stop.is_set() and c.effect == "irreversible",
)
bug(
    "ApprovalOutranksACancel",
    Plain,
    "cancel-ignored",
    stopped=lambda s, c: s.stop.is_set() and not c.approval,
)


class StopsOneCall(Plain, shows="cancel-ignored"):
    def stopped(self, call):
        stopped = self.stop.is_set()
        self.stop.clear()
        return stopped


class HearsOneCancel(Plain, shows="cancel-ignored"):
    def cancel(self):
        if not self.memory:
            self.memory["cancelled"] = True
            super().cancel()


class OnlyRelabels(Plain, shows="cancel-ignored"):
    def stopped(self, call):
        return self.stop.is_set() and bool(self.execute(call))


class StaysCancelled(Plain, shows="cancel-outlives-turn"):
    def turn(self, calls):
        return self.batch(calls)


class RunsTheQueueLater(Plain, shows="cancel-outlives-turn"):
    def batch(self, calls):
        while self.memory:
            self.execute(self.memory.popitem()[1])
        return super().batch(calls)

    def stopped(self, call):
        return self.stop.is_set() and bool(self.memory.setdefault(call.id, call))


class ForgetsTheTurnOnCancel(Plain, shows="finished-call-cancelled"):
    def batch(self, calls):
        results = super().batch(calls)
        return [call.ended("cancelled") for call in calls] if self.stop.is_set() else results


# Resumes


def recalling(name, shows, trusts):
    def recall(self, call):
        outcome = Plain.recall(self, call)
        return outcome if outcome and trusts(call, outcome[0]) else None

    bug(name, Plain, shows, recall=recall)


recalling(
    "JournalsOnlyMessages", "effect-repeated-after-kill", lambda c, _: c.effect == "irreversible"
)
recalling("RetriesWhatWasUnderWay", "effect-repeated-after-kill", lambda _, s: s != "unknown")
recalling("RetriesFailuresOnResume", "finished-call-repeated", lambda _, s: s != "error")
recalling("RepeatsWhatWasApproved", "finished-call-repeated", lambda c, _: not c.approval)


class JournalsByArguments(Plain, shows="call-lost-on-resume"):
    def place(self, call):
        return self.session.state / hashlib.sha1(repr(self.key(call)).encode()).hexdigest()


class JournalsByPosition(Plain, shows="call-lost-on-resume"):
    def batch(self, calls):
        self.calls = calls
        return super().batch(calls)

    def place(self, call):
        return self.session.state / str(self.calls.index(call))


class ClearsTheJournalOnResume(Plain, shows="effect-repeated-after-kill"):
    def recall(self, call):
        outcome = super().recall(call)
        self.place(call).unlink(missing_ok=True)
        return outcome


class DropsTheRestOnResume(Plain, shows="decision-lost-on-resume"):
    def stopped(self, call):
        return super().stopped(call) or (self.resuming and not self.place(call).exists())


class TakesNothingForNotDone(Plain, shows="finished-call-repeated"):
    def recall(self, call):
        return None if (outcome := super().recall(call)) == ["ok", None] else outcome


class JournalsText(Plain, shows="finished-call-repeated"):
    def save(self, call, outcome):
        super().save(call, (outcome[0], str(outcome[1])))


class RetriesAnEmptyResult(Plain, shows="retried-effect"):
    def execute(self, call):
        outcome = super().execute(call)
        return super().execute(call) if outcome == ("ok", None) else outcome


if __name__ == "__main__":
    serve({**HONEST, **BUGS}[sys.argv[1]]())
