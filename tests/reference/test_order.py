"""The reorder buffer: batches, approval, cancellation, restarts and guesses."""

import pytest

from inorder_core import (
    Caveat,
    Effect,
    IllegalEvent,
    MemoryStore,
    NotCommitted,
    Outcome,
    Tool,
    UnknownTool,
)
from tests.reference.support import call, run_early, setup, step_until


def test_a_batch_completes_out_of_order_and_commits_in_order():
    ex, _ = setup({"a": 1, "b": 1})
    calls = [call("add", name="a"), call("add", name="a"), call("add", name="b")]
    tickets = [ex.issue(c) for c in calls]
    for move in reversed(ex.moves()[1:]):
        ex.step(move)
    assert [t.result for t in tickets] == [None] * 3
    ex.wait(tickets[-1])
    assert [(t.result.value, t.result.reused) for t in tickets] == [
        (2, False),
        (3, False),
        (2, True),
    ]


def test_the_head_adopts_a_candidate_that_has_not_finished():
    runs = []
    ex, _ = setup(tools=[Tool(lambda: runs.append(1), Effect.PURE, name="slow")])
    ex.draft(call("slow"))
    assert ex.run(call("slow")).reused
    assert runs == [1]


def test_an_opaque_read_overlaps_reads_but_waits_for_writes():
    store = MemoryStore({"a": 0})
    ex, _ = setup(store=store, tools=[Tool(lambda: store.read("a")[0], Effect.OPAQUE, name="peek")])
    calls = [call("get", name="a"), call("peek"), call("add", name="a"), call("peek")]
    tickets = [ex.issue(c) for c in calls]
    ex.settle()
    results = [ex.wait(t) for t in tickets]
    assert [r.value for r in results] == [0, 0, 1, 1]
    assert results[1].caveats == {Caveat.OVERLAP}


@pytest.mark.parametrize("drafted", [False, True])
def test_an_opaque_read_runs_again_if_an_earlier_read_turns_out_to_write(drafted):
    store = MemoryStore({"a": 0})
    tools = [
        Tool(lambda: store.read("a")[0], Effect.OPAQUE, name="peek"),
        Tool(lambda ctx: ctx.write("a", 1), Effect.READ, name="sly"),
    ]
    ex, _ = setup(store=store, tools=tools)
    if drafted:
        run_early(ex, call("sly"))
    ex.issue(call("sly"))
    peek = ex.issue(call("peek"))
    ex.settle()
    assert ex.wait(peek).value == 1


def test_a_call_that_needs_a_restart_waits_for_it():
    server = {"code": "old"}
    tools = [
        Tool(lambda: server.update(code="new"), name="restart", makes="server"),
        Tool(lambda: server["code"], Effect.PURE, name="ask", needs="server"),
    ]
    ex, _ = setup(tools=tools)
    run_early(ex, call("ask"))
    restart, ask = ex.issue(call("restart")), ex.issue(call("ask"))
    assert [move.kind for move in ex.moves()] == ["begin"]
    ex.wait(restart)
    ex.settle()
    assert (ex.wait(ask).value, ask.result.reused) == ("new", True)


def test_a_held_call_holds_every_later_effect_and_a_denied_one_leaves_nothing():
    ex, store = setup()
    run_early(ex, call("put", name="a", value=1))
    held = ex.issue(call("put", name="a", value=1), held=True)
    later = ex.issue(call("put", name="b", value=1))
    ex.settle()
    with pytest.raises(IllegalEvent, match="put is held"):
        ex.wait(later)
    assert store.list("")[0] == []
    ex.deny(held)
    ex.wait(later)
    assert (held.result.outcome, store.list("")[0]) == (Outcome.DENIED, ["b"])
    with pytest.raises(NotCommitted, match="denied"):
        held.result.unwrap()


def test_an_approved_call_commits():
    ex, _ = setup()
    ticket = ex.issue(call("add", name="a"), held=True)
    ex.approve(ticket)
    assert ex.wait(ticket).unwrap() == 1


@pytest.mark.parametrize(
    ("kind", "drafted", "outcome", "names"),
    [
        ("begin", True, Outcome.CANCELLED, []),
        ("validate", True, Outcome.CANCELLED, []),
        ("run", False, Outcome.CANCELLED, []),
        ("promote", True, Outcome.COMMITTED, ["a"]),
    ],
)
def test_a_cancelled_call_leaves_nothing_unless_its_promotion_began(kind, drafted, outcome, names):
    ex, store = setup()
    if drafted:
        run_early(ex, call("add", name="a"))
    ticket = ex.issue(call("add", name="a"))
    step_until(ex, kind)
    ex.cancel(ticket)
    assert (ex.wait(ticket).outcome, store.list("")[0]) == (outcome, names)


def test_a_call_cancelled_in_a_promotion_that_then_clashes_does_not_run_for_real():
    ex, store = setup({"n": 1})
    run_early(ex, call("add", name="n"))
    ticket = ex.issue(call("add", name="n"))
    step_until(ex, "promote")
    ex.cancel(ticket)
    store.write("n", 10)
    assert (ex.wait(ticket).outcome, store.read("n")[0]) == (Outcome.CANCELLED, 10)


def test_an_outside_write_just_before_promotion_is_not_lost():
    ex, store = setup({"n": 1})
    run_early(ex, call("add", name="n"))
    ticket = ex.issue(call("add", name="n"))
    step_until(ex, "promote")
    store.write("n", 10)
    assert (ex.wait(ticket).value, ticket.result.reused) == (11, False)


def test_an_outside_write_in_mid_promotion_is_kept_and_reported():
    ex, store = setup()
    both = call("put_all", values={"a": 1, "b": 1})
    run_early(ex, both)
    ticket = ex.issue(both)
    ex.step(step_until(ex, "promote"))
    store.write("b", "theirs")
    result = ex.wait(ticket)
    assert (result.outcome, result.conflicts) == (Outcome.PARTIAL, ("b",))
    assert [store.read(name)[0] for name in "ab"] == [1, "theirs"]


@pytest.mark.parametrize("lands", [False, True])
def test_a_write_that_raises_happens_once_whether_or_not_it_landed(lands):
    class Flaky(MemoryStore):
        failures = 1

        def write(self, resource, value, expected=None):
            failing, self.failures = self.failures, 0
            version = super().write(resource, value, expected) if lands or not failing else None
            if failing:
                raise ConnectionResetError if lands else ConnectionRefusedError
            return version

    ex, store = setup(store=Flaky())
    run_early(ex, call("add", name="n"))
    result = ex.run(call("add", name="n"))
    assert (isinstance(result.error, ConnectionError), store.read("n")[0]) == (lands, 1)


@pytest.mark.parametrize(("guess", "reused"), [(1, True), (2, False), (True, False)])
def test_what_was_built_on_a_guess_survives_only_an_exact_match(guess, reused):
    ex, _ = setup({"a": 1})
    first = ex.issue(call("get", name="a"))
    ex.draft(call("get", name="b"), call("get", name="c"), assuming=(first, guess))
    ex.settle()
    assert ex.wait(first).value == 1
    assert [ex.run(call("get", name=name)).reused for name in "bc"] == [reused, reused]


def test_wrong_drafts_do_not_pile_up():
    ex, _ = setup(max_candidates=3)
    for n in range(10):
        ex.draft(call("get", name=str(n)))
    assert [move.call.args["name"] for move in ex.moves()] == ["7", "8", "9"]


def test_a_context_is_useless_once_its_run_has_ended():
    kept = []
    ex, store = setup(tools=[Tool(lambda ctx: kept.append(ctx), Effect.READ, name="keep")])
    ex.run(call("keep"))
    run_early(ex, call("keep"))
    for ctx in kept:
        with pytest.raises(BaseException, match="late"):
            ctx.write("late", 1)
    assert (len(kept), store.list("")[0]) == (2, [])


def test_an_interrupt_cancels_the_call_and_the_executor_goes_on():
    def interrupted():
        raise KeyboardInterrupt

    ex, _ = setup(tools=[interrupted])
    ticket = ex.issue(call("interrupted"))
    with pytest.raises(KeyboardInterrupt):
        ex.wait(ticket)
    assert ticket.result.outcome is Outcome.CANCELLED
    assert ex.run(call("add", name="a")).value == 1


def test_an_unknown_tool_is_refused_and_changes_nothing():
    ex, store = setup()
    calls = [call("add", name="a"), call("nope")]
    for attempt in (lambda: ex.run_batch(calls), lambda: ex.draft(*calls)):
        with pytest.raises(UnknownTool, match=r"no tool is named 'nope'\. Registered tools: add, "):
            attempt()
    assert (ex.moves(), store.list("")[0]) == ([], [])


def test_an_illegal_request_is_refused_and_changes_nothing():
    ex, _ = setup()
    ticket = ex.issue(call("add", name="a"))
    begin = ex.moves()[0]
    with pytest.raises(IllegalEvent, match="call 1 is not waiting for approval"):
        ex.approve(ticket)
    with pytest.raises(IllegalEvent, match="another executor"):
        setup()[0].cancel(ticket)
    assert ex.wait(ticket).value == 1
    with pytest.raises(IllegalEvent, match="not one of the current moves"):
        ex.step(begin)
    with pytest.raises(IllegalEvent, match="already answered"):
        ex.cancel(ticket)


def test_a_tool_may_not_call_the_executor():
    ex, _ = setup(tools=[Tool(lambda: ex.run(call("ls")), name="nested")])
    assert "may not call it" in str(ex.run(call("nested")).error)


def test_closing_finishes_a_promotion_and_cancels_the_rest():
    ex, store = setup()
    both = call("put_all", values={"a": 1, "b": 1})
    run_early(ex, both)
    first, second = ex.issue(both), ex.issue(call("add", name="c"))
    ex.step(step_until(ex, "promote"))
    ex.close()
    assert (first.result.outcome, second.result.outcome) == (Outcome.COMMITTED, Outcome.CANCELLED)
    assert store.list("")[0] == ["a", "b"]
    with pytest.raises(IllegalEvent, match="closed"):
        ex.run(both)


@pytest.mark.parametrize("effect", [Effect.READ, Effect.BUFFERED, Effect.EXTERNAL])
def test_a_declaration_that_nothing_could_validate_is_refused(effect):
    with pytest.raises(ValueError, match="no `ctx` parameter"):
        Tool(lambda path: path, effect)


def test_an_async_tool_is_refused():
    async def later():
        pass

    with pytest.raises(TypeError, match="is async"):
        setup(tools=[later])
