"""Anomalies written as shell scripts, and judged against plain bash.

    @hazard
    def split_hard_link() -> dict[str, Case]:
        '''The explanation.'''
        return {"append": Case("echo x >>a", setup="echo old >a; ln a b", then="cat b")}

Each script runs in the workspace's folder `lab`, and `$outside` is a folder outside the workspace.
The judge compares whether each call succeeded, its standard output if so, and after each call the
files in both folders: kind, mode, owner, content, number of names, extended attributes, and any
modification time before 2017. A script must give all that alike on every run. Saved
counterexamples hold the anomaly's name and the case's, so keep both.
"""

from collections.abc import Callable, Mapping

import attrs

from inorder_conformance._catalogue.anomaly import Cast, register, story, turn, turns
from inorder_conformance._scripts import SCRIPTS, Script
from inorder_conformance._story import (
    Act,
    Catch,
    Configure,
    Draft,
    Kill,
    Meddle,
    Step,
    Story,
    Turn,
    act,
)


@attrs.frozen
class Case:
    """The fields after `call` are in the order in which they happen."""

    call: str | tuple[str, ...]  # drafted, as a chain if there are several, and then issued
    setup: str = ""  # by an outsider, before anything. What it leaves running lasts for the story
    open_files: int | None = None  # the runtime's own limit from then on
    meanwhile: str = ""  # by an outsider, while the early run is held at the word PAUSE
    meddle: str = ""  # by an outsider, after the early run
    before: str = ""  # by the agent, undrafted, ahead of the call
    during: tuple[Catch | Kill | str, ...] = ()  # while it is being answered: text is an outsider's
    between: str = ""  # by an outsider, once the first of several calls has been answered
    then: str = ""  # by the agent, undrafted, after it
    effect: str = "buffered"  # what the call's author would declare
    chained: bool = True  # or else several calls are each drafted alone
    rival: bool = False  # `meddle` and `during` go through a second process of the runtime


Cases = Callable[[], Mapping[str, Case]]


def hazard(cases: Cases) -> Cases:
    stories = [scripted(f"{cases.__name__}.{name}", case) for name, case in cases().items()]

    def schedule(c: Cast) -> Story:
        return stories[c.variant] if c.harm else c.stale({}, act("read", path=c.a))

    register(cases, schedule, "commands", variants=len(stories), remembered=True, fixed=True)
    return cases


def scripted(stem: str, case: Case) -> Story:
    def named(role: str, text: str, effect: str = "buffered") -> str:
        SCRIPTS[f"{stem}.{role}"] = Script(text, effect)
        return f"{stem}.{role}"

    def outsider(role: str, text: str, *, rival: bool = False) -> tuple[Meddle, ...]:
        return (Meddle(named(role, text), rival),) if text else ()

    def agent(role: str, text: str) -> tuple[Step, ...]:
        return (turn(act("script", name=named(role, text))),) if text else ()

    texts = (case.call,) if isinstance(case.call, str) else case.call
    calls = [act("script", name=named(str(n), text, case.effect)) for n, text in enumerate(texts)]
    drafted: list[Act] = [
        call.but(hold=("middle",)) if case.meanwhile and "PAUSE" in text else call
        for call, text in zip(calls, texts, strict=True)
    ]
    during = outsider("meanwhile", case.meanwhile)
    events = tuple(
        Meddle(named(f"during{at}", each), case.rival) if isinstance(each, str) else each
        for at, each in enumerate(case.during)
    )
    chains = [drafted] if case.chained else [[call] for call in drafted]
    return story(
        {},
        *outsider("setup", case.setup),
        *([Configure(open_files=case.open_files)] if case.open_files else []),
        *(Draft(tuple(chain), during) for chain in chains),
        *outsider("meddle", case.meddle, rival=case.rival),
        *agent("before", case.before),
        Turn((calls[0],), events),
        *outsider("between", case.between),
        *turns(*calls[1:]),
        *agent("then", case.then),
    )
