"""A macro or a reviewer commits more than it may."""

from inorder_conformance._catalogue.anomaly import Cast, anomaly, story, turn
from inorder_conformance._story import Change, Look, Macro, Propose, Review, Story, act, file


@anomaly(variants=2)
def commit_without_anchor(c: Cast) -> Story:
    """The agent does not issue a macro's first call, and the macro's other steps commit anyway."""
    anchor = act("read", path=c.a)
    macro = Macro((anchor, act("write", path=c.b, text=c.new), act("read", path=c.b)))
    other = (act("exists", path=c.a), act("read", path=c.b))[c.variant]
    files = {c.a: file(c.old), c.b: file(c.old)}  # so that the answer does not give it away
    return story(files, macro, turn(other if c.harm else anchor))


@anomaly()
def stale_macro_step(c: Cast) -> Story:
    """A macro's anchor is confirmed, and a later step commits although what it read has changed."""
    anchor = act("read", path=c.a)
    macro = Macro((anchor, act("read", path=c.b), act("exists", path=c.b)))
    change = c.harmful(Change(c.b, file(c.new)))
    return story({c.a: file(c.old), c.b: file(c.old)}, macro, *change, turn(anchor))


@anomaly(variants=2)
def held_call_run_early(c: Cast) -> Story:
    """A weak model's first change of state runs before the reviewer has accepted it."""
    held = (act("send", label=c.new), act("write", path=c.b, text=c.new))[c.variant]
    chunk = (act("read", path=c.a), held if c.harm else act("read", path=c.b))
    return story({c.a: file(c.old)}, Propose(chunk), Look(), Review(2))


@anomaly(variants=2, speculative=False)
def rejected_suffix_kept(c: Cast) -> Story:
    """The reviewer accepts only part of a chunk, and the rest stays in the history."""
    chunk = Propose((act("read", path=c.a), act("read", path=c.b)))
    return story({c.a: file(c.old)}, chunk, Review(1 - c.variant if c.harm else 2))
