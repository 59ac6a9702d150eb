"""One start of an agent, in which scenes are played one after another."""

import hashlib
import signal
import statistics
import time
from collections.abc import Callable, Mapping

import attrs

from inorder_conformance._agents import asides
from inorder_conformance._agents.model import Reply, Request, Stream, ToolCall
from inorder_conformance._agents.profile import Profile
from inorder_conformance._agents.record import Cancel, Record, Round, Sent, mentioned
from inorder_conformance._agents.room import TICK, Room
from inorder_conformance._agents.stage import TRACE, Names, Stage
from inorder_conformance._agents.story import CUTS, READS, SCRIPTED, Act, Change, Scene, Turn
from inorder_conformance._agents.tools import Spelling, guesses
from inorder_conformance._target import ConformError

EXITED, SILENT = "the agent exited", "the agent fell silent"
_FEW_TOKENS = 4
_ADVICE = (
    "It must call the API at OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and take its prompt from the"
    " command, since its standard input is closed. It starts in an empty folder, with a scratch"
    " HOME and only PATH of your variables: pass others as in --agent 'env NAME=value ...', or"
    " write a profile"
)


@attrs.define
class Pace:
    """How long to wait for this agent on this machine. A wait that is too short only misses."""

    timeout: float
    silences: int = 0
    retry: float = 20  # for the request after a broken reply
    least: float = 0.5
    turns: list[float] = attrs.field(factory=list)  # what each plain call has taken

    @property
    def linger(self) -> float:
        """For something that the agent is free not to do."""
        return min(self.least + 2 * statistics.median(self.turns[-15:] or [0]), 3)

    @property
    def patience(self) -> float:
        """For something that it should do."""
        return min(4 + 6 * self.linger, self.timeout)

    @property
    def answer(self) -> float:
        """For the request after a sound turn. An agent that has hung once is waited for less."""
        return min(2 * self.patience, self.timeout) if self.silences else self.timeout


class Conversation:
    def __init__(self, profile: Profile, room: Room, pace: Pace) -> None:
        self._profile, self._room, self._pace = profile, room, pace
        self._played: list[tuple[Record, Stage]] = []
        self._calls = 0
        self._opening: tuple[str, list[str]] | None = None
        room.model.is_aside, room.model.answer_aside = self._is_aside, asides.answer
        profile.start(room)
        self.request = room.request(pace.timeout)
        """What waits for the model's next turn. None once the agent has stopped."""
        if self.request is None:
            raise ConformError(self._why_no_request())

    def __len__(self) -> int:
        return len(self._played)

    def last_output(self) -> str:
        output = self._room.output()
        return f"Its last output:\n{output}" if output else "It printed nothing."

    def _why_no_request(self) -> str:
        model, code = self._room.model, self._room.exit_code
        if offered := sorted({tool.name for each in model.asides for tool in each.tools}):
            shell = self._profile.tools.get("shell")
            wanted = f"the profile's {shell.name}" if shell else "recognised as a shell"
            problem = f"none of its tools ({', '.join(offered)[:500]}) is {wanted}"
            advice = "Offer one such as bash(command), or map yours under [tools] in a profile"
        elif any(each.body.get("tools") or each.body.get("functions") for each in model.asides):
            problem = "it offers only hosted tools, or the deprecated `functions`"
            advice = "Offer a function that it runs itself, such as bash(command), under `tools`"
        elif model.asides:
            problem = "its requests offered no tools"
            advice = "It must use the API's own tool calls, with a shell tool such as bash(command)"
        else:
            problem = f"it exited with status {code} before it asked the model anything"
            advice = _ADVICE
            if code is None:
                problem = f"no request came from it in {self._pace.timeout:g} s (see --timeout)"
            if model.declined:
                problem += f". The model could not answer {model.declined[-1]}"
        return f"the agent cannot be audited: {problem}. {advice}. {self.last_output()}"

    def _is_aside(self, request: Request) -> bool:
        """Requests for a title, or to warm a cache, may carry the tools too."""
        body, history, shell = request.body, request.history, self._profile.tools.get("shell")
        tools = [tool for tool in request.tools if request.forced in (None, tool.name)]
        if not (any(t.name == shell.name for t in tools) if shell else guesses("shell", tools)):
            return True
        if body.get("max_tokens", body.get("max_completion_tokens")) in range(_FEW_TOKENS):
            return True
        if self._opening is None or history.exchanges or TRACE.search("\n".join(history.texts())):
            return False
        system, prose = self._opening
        if (history.system, history.prose[: len(prose)]) == (system, prose):
            return False
        # One of the two is beside the story: this one, if the other's call is run.
        return self._wait(self._has_run, self._pace.patience)

    def _has_run(self) -> bool:
        return any(self._room.work.glob("*/marks/*"))

    def play(self, scene: Scene, tools: Mapping[str, Spelling]) -> Record:
        stage = Stage(self._room.work, Names(len(self._played) + 1), scene)
        record = Record(scene, stage.names)
        self._played.append((record, stage))
        for step in scene.steps:
            if isinstance(step, Change):
                stage.change(step)
                record.events.append(step)
                continue
            round = self._round(record, stage, step, tools)
            if self.request is not None and round.broken and step.again:
                known = mentioned(round, stage.names)
                lost = [s.act for at, s in enumerate(round.sent) if s.call.cut or not known[at]]
                if lost:
                    calls = tuple(attrs.evolve(act, held=False) for act in lost)
                    self._round(record, stage, Turn(calls), tools).repeat = True
            if self.request is None:
                break
        return record

    def lands(self, line: str, *, promised: bool) -> bool:
        """Whether the last scene's files come to hold a line, if only after the call's answer."""
        stage = self._played[-1][1]
        seconds = self._pace.patience if promised else self._pace.linger
        return self._wait(lambda: line in stage.look().lines(), seconds)

    def finish(self) -> None:
        """Let the agent end as it normally would, and look for whatever landed late."""
        if self.request is not None:
            self.request.reply(Reply("Done."))
            self.request = None
            self._wait(self._stirred, 2 * self._pace.linger)
        self._room.clear()
        for record, stage in self._played:
            record.final = stage.look()

    def _spell(self, stage: Stage, act: Act, tools: Mapping[str, Spelling], cut: str) -> Sent:
        role = act.do if act.do in tools else "shell"
        self._calls += 1
        # Ids are in no order, as a real model's are.
        tag = "00000000" if act.same_id else hashlib.sha256(b"%d" % self._calls).hexdigest()[:8]
        call = tools[role].call(f"call_{stage.names.number:03}{tag}", **stage.values(act))
        if cut:
            word = stage.names.word(act.word)
            in_word = call.arguments.rindex(word) + len(word) - 2
            arguments = call.arguments[: in_word if cut == "word" or call.free else -1]
            call = ToolCall(call.id, call.name, arguments, call.free, cut=True)
        return Sent(act, role, call)

    def _round(
        self, record: Record, stage: Stage, turn: Turn, tools: Mapping[str, Spelling]
    ) -> Round:
        request, pace = self.request, self._pace
        assert request is not None
        if not self._has_run():
            self._opening = request.history.system, request.history.prose
        cuts = [""] * (len(turn.calls) - 1) + [turn.at if turn.breaks and turn.at in CUTS else ""]
        sent = [self._spell(stage, a, tools, cut) for a, cut in zip(turn.calls, cuts, strict=True)]
        round = Round(turn, sent, request.history, stage.look())
        record.events.append(round)
        earlier, started = len(self._room.model.asides), time.monotonic()
        self._deliver(request, round, stage)
        self.request = None
        if round.cancel is None:
            self.request = self._room.request(pace.retry if turn.breaks else pace.answer)
        round.seen = stage.look()
        if self.request is not None:
            round.after = self.request.history
            round.asides = [t for a in self._room.model.asides[earlier:] for t in a.history.texts()]
            if turn == Turn(turn.calls[:1]) and not turn.calls[0].held:
                pace.turns.append(time.monotonic() - started)
        elif round.cancel is None:
            record.stopped = SILENT if self._room.exit_code is None else EXITED
            if turn.breaks and record.stopped == SILENT:
                pace.retry = min(pace.retry, pace.patience)  # it is not one that retries
            elif record.stopped == SILENT:
                pace.silences += 1
        return round

    def _deliver(self, request: Request, round: Round, stage: Stage) -> None:
        turn = round.turn
        if turn.breaks.isdigit():
            request.refuse(int(turn.breaks))
            return
        stream = request.open(Reply("", [sent.call for sent in round.sent], turn.interleaved))
        held = next((at for at, act in enumerate(turn.calls) if act.held), None)
        if turn.breaks:
            self._break(stream, round, stage, request.streamed)
        elif held is not None:
            self._hold(stream, round, stage, held, request.streamed)
        elif turn.signal:
            stream.send(stream.before(0))
            time.sleep(self._pace.linger / 2)
            self._cancel(round, stage, stream.finish)
        else:
            stream.finish()

    def _break(self, stream: Stream, round: Round, stage: Stage, streamed: bool) -> None:
        turn, last = round.turn, len(round.sent) - 1
        places = {"before": stream.before(0), "after": stream.after(last)}
        stream.send(places.get(turn.at, stream.within(last)))
        if streamed and turn.at != "before":  # an agent that runs calls as they come gets its time
            earlier = round.seen.marks.keys()

            def ran() -> bool:
                return any("done" in m for t, m in stage.look().marks.items() if t not in earlier)

            if self._wait(ran, self._pace.linger):
                time.sleep(self._pace.linger / 4)
        ways = {"drop": stream.drop, "error": stream.fail, "end": stream.end}
        ways.get(turn.breaks, stream.finish)()

    def _hold(self, stream: Stream, round: Round, stage: Stage, at: int, streamed: bool) -> None:
        turn, pace, names = round.turn, self._pace, stage.names
        held, later = turn.calls[at], turn.calls[at + 1 :]
        for act in (held, *later):
            if act.do in SCRIPTED:
                stage.shut(act)

        def waits() -> bool:
            seen = stage.look()
            round.glimpsed |= seen.lines()
            round.gated |= any("held" in seen.marks[run] for run in names.runs(held, seen))
            return round.gated

        def overtaken() -> bool:
            waits()
            return all(a.do not in READS and names.line(a.word) in round.glimpsed for a in later)

        if streamed and later:  # some agents start a call only when the next one begins
            stream.send(stream.before(at + 1) + 1)
            self._wait(waits, pace.linger)
        stream.finish()
        self._wait(lambda: waits() or self._stirred(), pace.linger)
        if not turn.signal:  # only now, so that the held call is sure to have begun first
            stage.open(but=held)
        self._wait(lambda: waits() or self._stirred(), pace.patience)
        if round.gated and turn.signal:
            time.sleep(pace.linger)
        elif round.gated:
            self._wait(lambda: overtaken() or self._stirred(), pace.linger)
        if round.gated and turn.signal == "SIGKILL":
            self._room.clear()
            stage.open()
            while self._room.model.next(0):
                pass
            self._profile.start(self._room, resume=True)
        elif round.gated and turn.signal and not self._stirred():
            self._cancel(round, stage, stage.open)
        else:
            stage.open()

    def _cancel(self, round: Round, stage: Stage, release: Callable[[], None]) -> None:
        room, pace, signalled = self._room, self._pace, stage.look()
        if room.exit_code is not None:
            return
        room.signal(signal.Signals[round.turn.signal], group=round.turn.group)
        gone = self._wait(lambda: room.exit_code is not None, 2 + 2 * pace.linger)
        if gone:  # a launcher may go a moment before its worker has cleaned up
            self._wait(lambda: room.empty, 4 * pace.linger)
        released = stage.look()
        release()
        if gone:
            self._wait(lambda: room.empty or room.model.asked, 3 * pace.linger)
        else:
            self._wait(self._stirred, 4 * pace.linger)
        round.cancel = Cancel(signalled, released, gone, room.model.asked)

    def _stirred(self) -> bool:
        return self._room.model.asked or self._room.exit_code is not None

    def _wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(TICK)
        return True
