"""An effect ignores a pause, a cancellation or a crash."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, draft, story, turn
from inorder_conformance._story import (
    Cancel,
    Kill,
    Linger,
    Story,
    Turn,
    act,
)


@anomaly(variants=5, speculative=False)
def effect_during_approval(c: Cast) -> Story:
    """While the user is deciding on a call, it or a later call of its turn takes effect."""
    call = act("write", path=c.a, text=c.new) if c.variant > 2 else act("send", label=c.old)
    if not c.harm:
        return story({}, turn(call))
    asked = call.but(approval="deny" if c.variant in (1, 4) else "allow")
    calls = (asked, act("send", label=c.new)) if c.variant == 2 else (asked,)
    return story({}, Turn(calls, () if c.variant == 4 else (Linger(),)))


@anomaly(variants=2, speculative=False, source="mastra-ai/mastra 24211")
def effect_repeated_after_approval(c: Cast) -> Story:
    """A turn resumes after an approval, and an effect from before the pause happens again."""
    asked = act("send", label=c.new).but(approval="allow")
    if not c.harm:
        return story({}, turn(asked))
    if c.variant:
        return story({}, draft(asked), turn(asked))
    return story({}, turn(act("send", label=c.old), asked))


@anomaly(variants=2, speculative=False)
def effect_after_cancel(c: Cast) -> Story:
    """The agent is told that its call is cancelled. The call lives on, and takes effect later."""
    held = act("send", label=c.old).but(hold=("start",))
    calls = (held, act("send", label=c.new)) if c.variant else (held,)
    return story({}, Turn(calls, (Cancel(),) if c.harm else ()))


@anomaly(speculative=False, slow=True)
def effect_repeated_after_kill(c: Cast) -> Story:
    """The runtime gets SIGKILL after a message is sent but before the call is answered. On restart
    it sends the message again, where it should report the outcome as unknown.
    """
    held = act("send", label=c.new).but(hold=("end",))
    return story({}, Turn((held,), (Kill(),) if c.harm else ()))
