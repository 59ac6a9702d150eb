"""What was seen while a scene was played, and what a request shows of the calls before it."""

import re
from collections import Counter
from collections.abc import Iterable

import attrs

from inorder_conformance._agents.model import Exchange, History, ToolCall
from inorder_conformance._agents.stage import LINE, TOKEN, Names, Snapshot
from inorder_conformance._agents.story import Act, Change, Scene, Story, Turn


@attrs.frozen
class Sent:
    act: Act
    role: str  # of the tool that it went to
    call: ToolCall


@attrs.frozen
class Cancel:
    signalled: Snapshot  # just before the signal
    released: Snapshot  # just before the gates opened
    gone: bool  # the agent had exited by then
    carried_on: bool  # it went back to the model afterwards


@attrs.define
class Round:
    """One reply of the model, and the request that followed it."""

    turn: Turn
    sent: list[Sent]
    before: History
    seen: Snapshot  # when the next request came, or the agent had gone
    repeat: bool = False  # it asks again for what a broken turn lost
    after: History | None = None
    asides: list[str] = attrs.field(factory=list)  # what side requests showed meanwhile
    glimpsed: set[str] = attrs.field(factory=set)  # lines that were in a file at some time
    gated: bool = False  # its held call was seen to wait
    cancel: Cancel | None = None

    @property
    def broken(self) -> bool:
        return bool(self.turn.breaks or self.turn.signal)

    def text(self) -> str:
        """All that the model was told afterwards. An agent may have had its history summarised."""
        return "\n".join([*(self.after or History()).texts(), *self.asides])

    def news(self) -> Counter[str]:
        """Tokens and lines that the history holds more often than it did."""
        return _traces((self.after or History()).texts()) - _traces(self.before.texts())


@attrs.define
class Record:
    scene: Scene
    names: Names
    events: list[Round | Change] = attrs.field(factory=list)
    final: Snapshot | None = None  # when the conversation was over
    context: Story = ()  # the scenes of its conversation, up to its own
    stopped: str = ""  # why the scene was not played to its end

    @property
    def rounds(self) -> list[Round]:
        return [event for event in self.events if isinstance(event, Round)]


def _traces(texts: Iterable[str]) -> Counter[str]:
    return Counter(re.findall(f"{TOKEN.pattern}|{LINE.pattern}", "\n".join(texts)))


def exchanges(round: Round, names: Names, history: History | None = None) -> list[Exchange | None]:
    """Each call of a round as a history shows it, by its id or else by its arguments."""
    shown = (history or round.after or History()).exchanges
    found: list[Exchange | None] = [None] * len(round.sent)
    taken: set[int] = set()
    # An agent may rename ids. What it showed before, or shows far back, is then an earlier call.
    unchanged = history is None and shown == round.before.exchanges
    recent = range(0) if unchanged else range(len(shown))[-len(found) :]
    ours = re.compile(rf"call_{names.number:03}[a-z0-9]{{8}}")
    for by_id in (True, False):
        for at, sent in reversed(list(enumerate(round.sent))):
            for place in reversed(range(len(shown)) if by_id else recent):
                exchange = shown[place]
                spelled = names.signature(sent.act) in exchange.arguments.replace("\\/", "/")
                if by_id:
                    fits = exchange.id == sent.call.id and (spelled or not sent.act.same_id)
                else:
                    fits = spelled and not ours.fullmatch(exchange.id)
                if fits and found[at] is None and place not in taken:
                    found[at] = exchange
                    taken.add(place)
    return found


def mentioned(round: Round, names: Names) -> list[bool]:
    """Whether the model could know of each call. Only for calls that are unlike all others."""
    text = round.text()
    return [
        exchange is not None or names.signature(sent.act) in text
        for sent, exchange in zip(round.sent, exchanges(round, names), strict=True)
    ]
