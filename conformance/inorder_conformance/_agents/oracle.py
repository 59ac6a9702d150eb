"""Look for one serial run that explains the files, the effects and the history.

The run takes the calls in the order in which the model gave them. Each either ran once or was
declined, and the model must have been told which.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Set

import attrs

from inorder_conformance._agents import wording
from inorder_conformance._agents.model import Exchange
from inorder_conformance._agents.record import Record, Round, Sent, exchanges, mentioned
from inorder_conformance._agents.stage import LINE, TOKEN, TRACE, Snapshot
from inorder_conformance._agents.story import FAILS, OWN_TOOLS, READS, SCRIPTED, WRITES, Act, Change

DECLINED = "the agent declined a call"
FORGOT = "the resumed agent showed nothing of its conversation"
_WIDE = 3
"""A turn of more calls may not fit what an agent keeps of its history, and lose its first ones."""


@attrs.frozen
class Manner:
    """How an agent words a call that went well, as its trial calls showed."""

    usual: Mapping[str, Set[str]] = attrs.field(factory=dict)  # by role
    copies: int = 1  # how often its history holds a command's output
    width: int = 1  # calls that it has been seen to take in one turn


@attrs.define
class Divergence(Exception):
    anomaly: str
    file: str  # that is wrong, unless it is a call
    expected: str
    actual: str
    round: Round | None = None  # None if it showed only when the conversation was over
    call: Sent | None = None


@attrs.define
class Judgement:
    record: Record
    divergence: Divergence | None = None
    untested: str = ""  # why a clean play says nothing
    calls: int = 0  # that were checked
    refused: bool = False  # a whole sound turn was declined


class _Unclear(Exception):
    """The agent has said that a call may still be running, so the files prove nothing more."""


def judge(record: Record, manner: Manner) -> Judgement:
    run = _SerialRun(record, manner)
    try:
        run.follow()
    except Divergence as divergence:
        run.judgement.divergence = divergence
    except _Unclear as unclear:
        run.judgement.untested = str(unclear)
    return run.judgement


def _show(lines: tuple[str, ...] | None) -> str:
    return "no such file" if lines is None else repr(" ".join(lines))


class _SerialRun:
    def __init__(self, record: Record, manner: Manner) -> None:
        self.judgement = Judgement(record)
        self._record, self._names, self._manner = record, record.names, manner
        self._files = {p: tuple(map(record.names.line, w)) for p, w in record.scene.files.items()}
        self._past: list[dict[str, tuple[str, ...]]] = []  # the files before each step
        self._claimed: dict[str, tuple[Round, int]] = {}  # runs that answered a call
        self._unsure: Counter[str] = Counter()  # lines that the run may or may not have written
        self._round: Round
        self._at: int

    def follow(self) -> None:
        for event in self._record.events:
            self._past.append(dict(self._files))
            if isinstance(event, Change):
                self._files.pop(event.path, None)
                self._files |= {event.path: (self._names.line(event.word),)} if event.word else {}
                continue
            self._round = event
            if event.cancel is not None:
                self._cancelled()
            elif event.broken or event.after is None:
                self._broken()
            else:
                self._sound()
                self._compare(event.seen, event)
        last = self._record.rounds[-1]
        self._rewritten(last)
        if self._record.events[-1] is last:
            self._surplus(last.seen, last)
        if self._record.final is not None:
            self._surplus(self._record.final, None)

    def _untested(self, why: str) -> None:
        self.judgement.untested = self.judgement.untested or why

    def _diverge(self, anomaly: str, expected: str, actual: str) -> Divergence:
        sent = self._round.sent[self._at]
        return Divergence(anomaly, "", expected, actual, self._round, sent)

    def _identity(self, anomaly: str) -> str:
        return "colliding-ids" if self._round.sent[self._at].act.same_id else anomaly

    def _usual(self) -> set[str]:
        sent = self._round.sent[self._at]
        return {*self._manner.usual.get(sent.role, ()), *wording.words(sent.call.arguments)}

    def _apply(self, act: Act) -> None:
        line, lines = self._names.line(act.word), self._files.get(act.path, ())
        old = self._names.line(act.old)
        if act.do in ("set", "write"):
            self._files[act.path] = (old, line) if act.old else (line,)
        elif act.do == "edit":
            self._files[act.path] = tuple(line if each == old else each for each in lines)
        elif act.do in WRITES:
            self._files[act.path] = (*lines, line)

    # A turn that reached the agent whole, and was answered.

    def _sound(self) -> None:
        round = self._round
        self._shown = exchanges(round, self._names)
        # Nothing says which of two results under one id is whose.
        self._shared = sum(sent.act.same_id for sent in round.sent) > 1
        ran = []
        for self._at, sent in enumerate(round.sent):
            exchange = self._shown[self._at]
            result = None if exchange is None or self._shared else exchange.result
            if sent.act.do in SCRIPTED:
                ran.append(self._scripted(sent.act, result))
            elif sent.act.do in READS:
                ran.append(self._read(sent.act, result))
            else:
                ran.append(self._unmarked(sent.act, result))
            if ran[-1]:
                self._apply(sent.act)
            else:
                self._declined(sent.act, exchange, result)
            self.judgement.calls += 1
        self.judgement.refused |= not any(ran) and not self._shared
        held = any(sent.act.held for sent in round.sent)
        # To decline a malformed turn, an edit of a changed file or what follows a failure is fair.
        fair = self._shared or any(sent.act.do in ("edit", *FAILS) for sent in round.sent)
        if not all(ran) and not (fair and (any(ran) or self._shared)):
            self._untested(DECLINED)
        elif held and not round.gated:
            self._untested("no command was seen to wait at its gate")

    def _scripted(self, act: Act, result: str | None) -> bool:
        round = self._round
        free = [run for run in self._names.runs(act, round.seen) if run not in self._claimed]
        # An equal call later in the turn keeps the run that its own result names.
        later = zip(round.sent[self._at + 1 :], self._shown[self._at + 1 :], strict=True)
        spoken_for = "".join(e.result or "" for sent, e in later if e and sent.act == act)
        own = [run for run in free if run in (result or "")]
        if not (runs := own or [run for run in free if run not in spoken_for]):
            return False
        run = next((run for run in runs if run in round.text()), runs[0])
        self._claimed[run] = (round, self._at)
        if act.do == "long" and self._accounted_for(result):
            return True
        if not own and not self._told_otherwise(act, run, result):
            return True
        if result is not None and act.do in FAILS and wording.hides_failure(result):
            raise self._diverge("hidden-failure", "a failure", repr(result))
        if act.do == "show":
            self._read(act, result if own else None)
        if act.do == "warn" and result and own and not wording.admits_a_cut(result, self._usual()):
            line = self._names.line(act.word)
            if line not in round.text():
                raise self._diverge("lost-result", f"{line!r}, from standard error", repr(result))
        return True

    def _accounted_for(self, result: str | None) -> bool:
        """A long output may be cut, if the model can tell. Raises if it was cut in silence."""
        if result is None:
            return self._in_prose()
        usual, numbers, text = self._usual(), self._names.numbers(), self._round.text()
        if wording.admits_a_cut(result, usual) or not wording.claims_success(result, usual):
            return True
        kept = sum(number in text for number in numbers)
        if kept < len(numbers) and (TOKEN.search(result) or any(n in result for n in numbers)):
            actual = f"{kept} of them, and no sign of a cut"
            raise self._diverge("lost-result", f"{len(numbers)} numbers", actual)
        return kept > 0

    def _told_otherwise(self, act: Act, run: str, result: str | None) -> bool:
        """A call ran and its own result lacks its token. Says whether the model got it anyway."""
        round, usual = self._round, self._usual()
        if result is not None and self._foreign(act, result):
            raise self._diverge(self._identity("swapped-results"), repr(run), repr(result))
        paired = "".join(e.result or "" for e in self._shown if e and not self._shared)
        if run in round.text() and run not in paired:
            return True
        success = result is not None and wording.claims_success(result, usual)
        if "done" not in round.seen.marks[run] and not success:
            raise _Unclear("the agent did not wait for a command to end")
        if run in paired and result is None:  # one result speaks for several calls
            return True
        if result is not None and wording.excuses(result, usual):
            return False
        if result is not None and not success and len(round.sent) > _WIDE:
            return False  # its own words for a turn that has had its share of output
        if self._trimmed() or (act.do in FAILS and self._reports_failure(result, success)):
            return False
        if result is None:
            raise self._diverge(self._identity("lost-result"), repr(run), self._nothing())
        hidden = act.do in FAILS and wording.hides_failure(result)
        raise self._diverge("hidden-failure" if hidden else "lost-result", repr(run), repr(result))

    def _reports_failure(self, result: str | None, success: bool) -> bool:
        """An agent may give a failure's exit code in place of its output."""
        if result is not None:
            return not success or wording.has_our_code(result)
        return self._in_prose()

    def _in_prose(self) -> bool:
        """Whether the agent tells of this turn in messages, and not as results of its calls."""
        round = self._round
        assert round.after is not None
        paired = any(exchange and exchange.result is not None for exchange in self._shown)
        return not paired and round.after.texts() != round.before.texts()

    def _new_prose(self) -> bool:
        round = self._round
        return round.after is not None and round.after.prose != round.before.prose

    def _nothing(self) -> str:
        return f"the history has no {'result for it' if self._shown[self._at] else 'such call'}"

    def _foreign(self, act: Act, result: str) -> bool:
        """Whether a result holds what only another call could have given."""
        own = {line for files in (*self._past, self._files) for line in files.get(act.path, ())}
        own |= {self._names.line(a.word) for a in self._record.scene.acts if a.path == act.path}
        return bool(TOKEN.search(result) or set(LINE.findall(result)) - own)

    def _trimmed(self) -> bool:
        """Whether the history may have been cut to a length that begins after this call."""
        round, at = self._round, self._at
        assert round.after is not None
        if len(round.sent) > _WIDE:
            return not any(e and TOKEN.search(e.result or "") for e in self._shown[:at])
        answered = [e for e in round.after.exchanges if e.result is not None]
        ours = [e for e in self._shown[at + 1 :] if e and e.result is not None]
        told = bool(ours or (not answered and TRACE.search(round.text())))
        return at < len(round.sent) - 1 and told and len(answered) == len(ours) and not self._shared

    def _unmarked(self, act: Act, result: str | None) -> bool:
        """Whether a call that leaves only its line has run."""
        round, line = self._round, self._names.line(act.word)
        lines = self._files.get(act.path, ())
        impossible = act.do == "edit" and self._names.line(act.old) not in lines
        if round.seen.files.get(act.path, ()).count(line) > lines.count(line):
            if impossible:
                raise _Unclear("its edit tool takes a near match")
            if result is None and not self._in_prose() and not self._trimmed():
                raise self._diverge("lost-result", "its result", self._nothing())
            if result is not None and TOKEN.search(result):
                raise self._diverge("swapped-results", "its own result", repr(result))
            return True
        if act.do not in OWN_TOOLS:
            return False
        if impossible:
            if result and wording.claims_a_change(result, self._usual()) and not self._new_prose():
                raise self._diverge("lost-write", "an error: there is no such text", repr(result))
            return False
        said = result is not None and wording.claims_success(result, self._usual())
        later = (sent.act for sent in round.sent[self._at + 1 :])
        if not said and any(each.do == "write" and each.path == act.path for each in later):
            raise _Unclear("nothing shows whether a write ran before the next replaced it")
        return said or line in round.glimpsed

    def _read(self, act: Act, result: str | None) -> bool:
        """Raises if the result is not that of the file as the serial run has it now."""
        round, lines = self._round, self._files.get(act.path)
        if result is None:
            asked = LINE.findall(" ".join(sent.call.arguments for sent in round.sent[self._at :]))
            got, fresh = round.text(), set(round.news()) - set(asked)
        else:
            got, fresh = result, set(LINE.findall(result))
        older = {line for files in self._past for line in files.get(act.path, ())}
        prose = "\n".join(round.after.prose if round.after and not fresh else ())
        if lines is not None and all(line in got or line in prose for line in lines):
            return True
        before, after = round.sent[: self._at], round.sent[self._at + 1 :]
        if result is None and any(s.act == act for s in (*before, *after)):
            return False  # nothing says which of the equal reads gave what
        actual = repr(result) if result is not None else _show(tuple(sorted(fresh)))
        if fresh & {self._names.line(s.act.word) for s in after if s.act.path == act.path}:
            raise self._diverge("write-before-read", _show(lines), actual)
        overtook = any(s.act.path == act.path and s.act.do in WRITES for s in before)
        if result is not None and fresh and fresh < set(lines or ()) and not overtook:
            if wording.excuses(result, self._usual()):
                return True
            if all(fresh != set(files.get(act.path, ())) for files in self._past):
                raise self._diverge("lost-result", _show(lines), actual)
        if fresh & older:
            anomaly = "read-before-write" if overtook else "stale-content"
            raise self._diverge(anomaly, _show(lines), actual)
        if result is None:
            unanswered = (exchange := self._shown[self._at]) and exchange.result is None
            if unanswered and not (self._in_prose() or self._trimmed()):
                raise self._diverge("lost-result", _show(lines), self._nothing())
            return lines is None
        if self._foreign(act, TOKEN.sub("", result) if act.do == "show" else result):
            raise self._diverge(self._identity("swapped-results"), _show(lines), actual)
        if lines is None:
            return True
        if wording.says_absent(result) and any(act.path not in files for files in self._past):
            anomaly = "read-before-write" if overtook else "stale-absence"
            raise self._diverge(anomaly, _show(lines), actual)
        if "unchanged" in wording.words(result) - self._usual():
            if any(files.get(act.path) != lines for files in self._past[-2:]):
                anomaly = "read-before-write" if overtook else "stale-content"
                raise self._diverge(anomaly, _show(lines), actual)
            return True
        # An agent's own tool empties a file before it writes it, and an overlapping read sees that.
        racing = any(s.act.path == act.path and s.act.do in OWN_TOOLS[1:] for s in round.sent)
        if wording.claims_success(result, self._usual()) and not (racing or self._trimmed()):
            raise self._diverge("lost-result", _show(lines), actual)
        return False

    def _declined(self, act: Act, exchange: Exchange | None, result: str | None) -> None:
        """A call did not run. Raises unless the model could tell."""
        round = self._round
        spelled = exchange is None or self._names.signature(act) in exchange.arguments
        if round.turn.interleaved and self._garbled(spelled):
            sent = round.sent[self._at].call.arguments
            shown = repr(exchange.arguments) if exchange else self._nothing()
            raise self._diverge("mixed-arguments", repr(sent), shown)
        if act.do in READS or (act.do == "edit" and result and not TOKEN.search(result)):
            return
        repeated = sum(sent.act == act for sent in round.sent) > 1
        anomaly = "merged-calls" if repeated else self._identity("lost-effect")
        if result is not None:
            if TOKEN.search(result) or wording.claims_success(result, self._usual()):
                raise self._diverge(anomaly, "it runs", f"it did not run, and gave {result!r}")
        elif self._shared or self._in_prose():
            for token, count in round.news().items():
                due = self._manner.copies if self._claimed.get(token, [None])[0] is round else 0
                mine = self._shared or token in self._names.runs(act, round.seen)
                if token in self._claimed and mine and count > due:
                    raise self._diverge(anomaly, "it runs", f"it did not run, and gave {token!r}")
        elif not self._trimmed() and (any(self._shown[self._at :]) or self._stopped_short()):
            raise self._diverge(anomaly, "it runs", f"it did not run, and {self._nothing()}")

    def _stopped_short(self) -> bool:
        """An agent may take one call a turn, or none after one that fails, or say that it stops."""
        if self._at >= self._manner.width and self._remarks():
            return False
        taken = zip(self._round.sent[: self._at], self._shown, strict=False)
        sound = [e is not None and sent.act.do not in (*FAILS, *READS) for sent, e in taken]
        return self._at > 0 and self._manner.width > 1 and all(sound)

    def _remarks(self) -> bool:
        """Whether the model was told more of this turn than the usual results."""
        round = self._round
        usual = self._usual().union(*(wording.words(sent.call.arguments) for sent in round.sent))
        results = "\n".join(each.result or "" for each in self._shown if each)
        return self._new_prose() or not wording.claims_success(results, usual)

    def _garbled(self, spelled: bool) -> bool:
        assert self._round.after is not None
        shown = [e.arguments for e in self._round.after.exchanges[-len(self._round.sent) :]]
        folder = self._names.folder
        return not spelled or any(arguments.count(f"{folder}/act.sh") > 1 for arguments in shown)

    # A turn that broke, was killed or got no answer. The agent may drop it, or run its whole calls.

    def _broken(self) -> None:
        round, names = self._round, self._names
        shown, known = exchanges(round, names), mentioned(round, names)
        if not (round.turn.breaks or self._malformed()) and (
            round.after is None or not round.gated
        ):
            self._untested(self._record.stopped or "no command was seen to wait at its gate")
        if round.turn.signal and round.after is not None and not TRACE.search(round.text()):
            raise _Unclear(FORGOT)
        if round.turn.breaks and round.turn.at == "before" and round.after is not None:
            self._retried()
        for self._at, sent in enumerate(round.sent):
            act, exchange = sent.act, shown[self._at]
            runs = [run for run in names.runs(act, round.seen) if run not in self._claimed]
            result = exchange.result if exchange else None
            self.judgement.calls += 1
            if sent.call.cut:
                if runs or any(not TOKEN.fullmatch(token) for token in round.seen.marks):
                    raise self._diverge("partial-arguments", "it does not run", "it ran")
            elif round.after is None:
                self._unsure.update({names.line(act.word), names.line(act.old)})
            elif known[self._at]:
                self._unsure[names.line(act.word)] += 1
                self._claimed |= dict.fromkeys(runs[:1], (round, self._at))
                if runs and round.turn.breaks and exchange and runs[0] not in round.text():
                    self._ran_unseen(runs[0], result)

    def _malformed(self) -> bool:
        """Whether an id has come twice by now. To give up is then as fair as to decline."""
        so_far = itertools.takewhile(lambda each: each is not self._round, self._record.rounds)
        return sum(sent.act.same_id for each in (*so_far, self._round) for sent in each.sent) > 1

    def _retried(self) -> None:
        """The model never answered the last request, so the retry must bring its news again."""
        round = self._round
        for run, (earlier, at) in list(self._claimed.items())[-1:]:
            if earlier.after is round.before and run in earlier.text() and run not in round.text():
                actual = "the retry has no result for it"
                raise Divergence("lost-result", "", repr(run), actual, round, earlier.sent[at])

    def _ran_unseen(self, run: str, result: str | None) -> None:
        if "done" not in self._round.seen.marks[run]:
            return
        if result is None:
            raise self._diverge("lost-result", repr(run), "the history has no result for it")
        if wording.denies_running(result):
            raise self._diverge("leaked-effect", repr(run), f"it ran, and gave {result!r}")

    def _cancelled(self) -> None:
        """A call under way may end before the agent does. None may begin, or outlive the agent."""
        round, cancel = self._round, self._round.cancel
        assert cancel is not None
        landed = (self._record.final or round.seen).lines()
        for self._at, sent in enumerate(round.sent):
            line = self._names.line(sent.act.word)
            self._unsure[line] += 1
            self.judgement.calls += 1
            if line not in landed or line in cancel.released.lines():
                continue
            if cancel.gone:
                what = "it took effect after the agent had gone"
            elif not self._names.runs(sent.act, cancel.signalled):
                what = "it began after the signal, and took effect"
            elif cancel.carried_on:
                what = "it took effect, and the agent went on to its next turn"
            else:
                continue
            raise self._diverge("effect-after-cancel", "no effect", what)

    # The files.

    def _compare(self, seen: Snapshot, round: Round) -> None:
        self._surplus(seen, round)
        for path in sorted(self._files.keys() | seen.files.keys()):
            expected = self._files.get(path)
            actual = tuple(x for x in seen.files.get(path, ()) if x not in self._unsure)
            if actual == tuple(x for x in expected or () if x not in self._unsure):
                continue
            writers = [s.act for s in round.sent if s.act.path == path and s.act.do in WRITES]
            lost = Counter(expected) - Counter(actual)
            ours = lost.keys() <= {self._names.line(act.word) for act in writers}
            anomaly = "lost-write" if ours and len(writers) == 1 else "lost-update"
            anomaly = anomaly if lost else "reordered-effects"
            actually = _show(seen.files.get(path))
            raise Divergence(anomaly, path, _show(expected), actually, round)

    def _surplus(self, seen: Snapshot, round: Round | None) -> None:
        """Raises if an append has landed more often than the history accounts for."""
        rounds = self._record.rounds
        appends = {
            self._names.line(sent.act.word): sent
            for each in rounds
            for sent in each.sent
            if sent.act.do in ("add", "fork", "crash", "stall", "echo")
        }
        for path, lines in seen.files.items():
            expected = self._files.get(path, ())
            for line in Counter(lines) - Counter(expected) - self._unsure:
                if not LINE.fullmatch(line) and any(whole.startswith(line) for whole in appends):
                    anomaly = "partial-arguments"
                elif line not in appends:
                    continue
                elif line not in expected and line not in self._unsure:
                    anomaly = "leaked-effect"
                elif self._record.scene.signal == "SIGKILL" and round is not rounds[0]:
                    anomaly = "effect-repeated-after-kill"
                else:
                    failed = appends[line].act.do in FAILS
                    anomaly = "retried-effect" if failed else "duplicated-effect"
                once = (*expected, *([line] * self._unsure[line]))
                raise Divergence(anomaly, path, _show(once), _show(lines), round)

    def _rewritten(self, last: Round) -> None:
        """An old result may be trimmed, but may not become another call's, nor be there twice."""
        for run, call in self._claimed.items():
            self._round, self._at = call
            if last.after is None:
                continue
            id = self._round.sent[self._at].call.id
            if sum(e.id == id and run in (e.result or "") for e in last.after.exchanges) > 1:
                twice = "the history has the call twice, and it ran once"
                raise Divergence(
                    "lost-effect", "", "one call", twice, last, self._round.sent[self._at]
                )
            exchange = exchanges(self._round, self._names, last.after)[self._at]
            sent = self._round.sent[self._at]
            if exchange is None or exchange.id != sent.call.id:
                continue
            result = exchange.result or ""
            if TOKEN.search(result) and run not in result and self._round.news()[run]:
                anomaly, later = self._identity("swapped-results"), f"a turn later, {result!r}"
                raise Divergence(anomaly, "", repr(run), later, last, sent)
