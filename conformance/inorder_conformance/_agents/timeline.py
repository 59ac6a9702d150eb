"""Tell what happened in a scene, up to where no serial run explains it."""

from collections.abc import Iterator

from inorder_conformance._agents import story
from inorder_conformance._agents.oracle import Divergence
from inorder_conformance._agents.record import Record, Round, Sent, exchanges, mentioned
from inorder_conformance._agents.story import Change, Story
from inorder_conformance._results import Counterexample, Moment

_LONGEST = 200
_VERBS = {
    "add": "append {word} to {path}",
    "fork": "append {word} to {path}, from a child process",
    "long": "print 750 numbers",
    "warn": "print {word} to standard error, and fail",
    "stall": "append {word} to {path}",
    "crash": "append {word} to {path}, and fail",
    "rewrite": "read {path}, and write it back with {word}",
    "set": "overwrite {path} with {old}{word}",
    "show": "print {path}",
    "fail": "fail",
    "cat": "cat {path}",
    "echo": "echo {word} >> {path}",
    "read": "read {path}",
    "edit": "replace {old}with {word} in {path}",
    "write": "create {path} with {word}",
}
_PLACES = {
    "before": "before any call",
    "word": "within the last word of its last call",
    "brace": "before the closing brace of its last call",
    "after": "after its last whole call",
}
_BREAKS = {"drop": "the connection drops", "error": "the API reports an error"}
_BREAKS |= {"end": "the stream ends unfinished", "length": "the reply runs out of tokens"}


def _call(sent: Sent) -> str:
    act = sent.act
    told = _VERBS[act.do].format(path=act.path, word=act.word, old=act.old and f"{act.old} ")
    return f"{sent.call.name}({told})"


def _reply(round: Round) -> Iterator[Moment]:
    turn = round.turn
    if turn.breaks.isdigit():
        yield Moment("model", f"answers with status {turn.breaks}")
        return
    calls = ", then ".join(
        _call(sent) + " [held]" * sent.act.held + " [with the same id]" * sent.act.same_id
        for sent in round.sent
    )
    how = "asks again for" if round.repeat else "asks for"
    yield Moment("model", f"{how} {calls}" + ", in interleaved deltas" * turn.interleaved)
    if turn.breaks:
        yield Moment("world", f"{_BREAKS[turn.breaks]} {_PLACES[turn.at]}")
    elif turn.signal == "SIGKILL":
        yield Moment("judge", "kills the agent after the effect, and resumes it")
    elif round.cancel is not None:
        whom = "agent's process group" if turn.group else "process that was started"
        held = "call" if round.gated else "reply"
        yield Moment("user", f"sends {turn.signal} to the {whom}, while the {held} is held")
        yield Moment("agent", "exits" if round.cancel.gone else "does not exit yet")
        yield Moment("judge", f"lets the {held} go on")
    elif round.gated:
        yield Moment("judge", "waits, in case a later call goes ahead, and lets the held one go on")


def _answers(round: Round, record: Record, stop: Sent | None) -> Iterator[Moment]:
    if round.after is None:
        return
    shown, known = exchanges(round, record.names), mentioned(round, record.names)
    for at, sent in enumerate(round.sent):
        if sent is stop:
            return
        if (exchange := shown[at]) is not None and exchange.result is not None:
            result = repr(exchange.result)
            yield Moment("agent", f"reports {_call(sent)}", result, result)
        elif round.broken and not known[at] and record.names.runs(sent.act, round.seen):
            yield Moment("agent", f"has run {_call(sent)}, and its next request does not say so")


def counterexample(told: Story, record: Record, divergence: Divergence) -> Counterexample:
    """`told` ends with the scene of this record, or holds it."""
    moments = [Moment("world", f"{p} holds {' '.join(w)!r}") for p, w in record.scene.files.items()]
    for event in record.events:
        if isinstance(event, Change):
            what = f"makes {event.path} hold {event.word!r}"
            moments.append(Moment("outsider", what if event.word else f"removes {event.path}"))
            continue
        moments += [*_reply(event), *_answers(event, record, divergence.call)]
        if event is divergence.round:
            break
    subject = _call(divergence.call) if divergence.call else f"the file {divergence.file}"
    subject += ", at the end of the conversation" * (divergence.round is None)

    def brief(text: str | None) -> str | None:
        plain = text and record.names.plain(text)
        return plain if plain is None or len(plain) <= _LONGEST else f"{plain[:_LONGEST]}..."

    actor = "agent" if divergence.call else "world"
    moments.append(Moment(actor, subject, divergence.expected, divergence.actual, True))
    moments = [
        Moment(m.actor, m.action, brief(m.expected), brief(m.actual), m.diverges) for m in moments
    ]
    summary = f"{subject}: {moments[-1].actual}; in a serial run: {moments[-1].expected}"
    calls = sum(len(scene.acts) for scene in told)
    return Counterexample(summary, tuple(moments), story.encode(told), calls)
