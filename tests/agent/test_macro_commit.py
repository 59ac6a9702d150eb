import asyncio
import json

import pytest

from inorder import Agent, Call, Effect, MacroCommit, Tool
from inorder._agent.macro_commit import Chain
from inorder_core._log.reader import read_log
from inorder_core._log.replay import replay
from tests.agent.support import PATIENCE, Shop, chosen, chunks, outputs, says, script, sync, until

USER = ("get_user", {"id": "ann_1"})
ALONE = [("agent", "get_user", "ann_1")]
WHOLE = [*ALONE, ("macro", "get_order", "A1"), ("macro", "get_order", "A2")]


def step(tool, slot):
    return {"tool": tool, "arguments": {"id": slot}}


def rule(after, tool, source):
    return {"after": [after], "call": step(tool, source), "right": 5, "chances": 5}


@pytest.fixture
def library(tmp_path):
    def write(*, history=(), tools=("get_order", "get_order"), drafter="rules", **more):
        orders = {"tool": "get_user", "field": "result.orders[]"}
        then = [step(tool, f"${number}") for number, tool in enumerate(tools, 2)]
        macro = {"history": history, "anchor": step("get_user", "$1"), "then": then} | more
        follows = zip(("get_user", *tools), tools, strict=False)
        document = {
            "format": "inorder-macros",
            "version": 2,
            "drafter": drafter,
            "thresholds": {"min_chances": 3, "delta": 0.05, "tau": 0.5},
            "macros": [macro | {"right": 9, "chances": 9}],
            "rules": [
                rule("(user)", "get_user", {"word": "with _"}),
                *(rule(after, tool, orders) for after, tool in follows),
            ],
        }
        (tmp_path / "macros.json").write_text(json.dumps(document))
        return tmp_path / "macros.json"

    return write


async def play(path, *replies, shop=None, mode=None, **options):
    model = script(*replies, "done")
    async with (shop or Shop()).executor(**options) as executor:
        agent = Agent(executor, model, mode=MacroCommit(path, wait=PATIENCE, **(mode or {})))
        return await agent.run("I am ann_1."), model


@pytest.mark.parametrize("form", [dict, chunks])
@sync
async def test_the_steps_behind_a_matching_anchor_commit_without_the_model(library, tmp_path, form):
    transcript, model = await play(library(), form(says(USER)), log=tmp_path / "log")
    assert chosen(transcript) == WHOLE
    assert all(result.reused for _, result in transcript.calls)
    assert outputs(model.asked[1])[1:] == ["sent", "open"]
    assert (len(model.asked), +transcript.counts) == (2, {"macros": 1, "skipped": 2})
    assert replay(read_log(tmp_path / "log")).breach is None
    assert (tmp_path / "log").read_text().count('"chooser":"macro"') == 2


@pytest.mark.parametrize(
    "turn",
    [
        says(("get_user", {"id": "bob_2"})),
        says(USER, ("get_order", {"id": "A3"})),
        says(USER, USER),
    ],
)
@sync
async def test_any_turn_but_the_anchor_alone_commits_no_macro(library, turn):
    transcript, _ = await play(library(), turn)
    assert [who for who, _ in transcript.calls] == ["agent"] * len(turn["tool_calls"])


@sync
async def test_a_macro_below_the_depth_floor_commits_the_anchor_alone(library):
    assert chosen((await play(library(), says(USER), mode={"floor": 2}))[0]) == WHOLE
    assert chosen((await play(library(), says(USER), mode={"floor": 3}))[0]) == ALONE


@sync
async def test_the_history_must_align(library):
    path = library(history=[step("get_order", "$9")], tools=["get_order"])
    assert chosen((await play(path, says(USER)))[0]) == ALONE


@pytest.mark.parametrize(("follows", "calls"), [("message", WHOLE), ("call", ALONE)])
@sync
async def test_the_anchor_must_stand_where_the_macro_was_labelled(library, follows, calls):
    assert chosen((await play(library(follows=follows), says(USER)))[0]) == calls


@sync
async def test_an_irreversible_step_is_never_run(library):
    shop = Shop()
    transcript, _ = await play(library(tools=["get_order", "refund"]), says(USER), shop=shop)
    assert (chosen(transcript), shop.refunds) == (ALONE, [])


@sync
async def test_a_step_that_reaches_for_an_irreversible_effect_is_stopped(library):
    shop = Shop()

    def notify(ctx, id):
        ctx.irreversible("a message")
        shop.refunds.append(id)

    tools = [Tool(notify, Effect.READ)]
    transcript, _ = await play(library(tools=["notify"]), says(USER), shop=shop, tools=tools)
    assert (chosen(transcript), shop.refunds) == (ALONE, [])


@pytest.mark.parametrize(("turn", "state"), [(says(USER), "closed"), ("bye", "sent")])
@sync
async def test_a_buffered_write_lands_only_behind_its_anchor(library, turn, state):
    shop = Shop()

    async def thinking(messages):
        await asyncio.sleep(0.05)
        return turn

    await play(library(tools=["close_order"]), thinking, shop=shop)
    assert shop.store.read("order/A1")[0] == state


@sync
async def test_a_step_that_is_stale_at_the_anchor_leaves_the_anchor_alone(library, monkeypatch):
    shop, turns = Shop(), Chain.turns

    async def after_an_outside_write(chain, message):
        await chain._task
        shop.set("order/A2", "changed")
        return await turns(chain, message)

    monkeypatch.setattr(Chain, "turns", after_an_outside_write)
    transcript, _ = await play(library(), says(USER), shop=shop)
    assert (chosen(transcript), transcript.counts["macros_stale"]) == (ALONE, 1)


@pytest.mark.parametrize(
    ("resource", "value", "kept"),
    [("order/A1", "x", 1), ("order/A2", "x", 2), ("user/ann_1", {"orders": []}, 1)],
)
@sync
async def test_the_core_drops_what_goes_stale_after_the_macro_is_issued(
    library, resource, value, kept
):
    shop = Shop()

    def approve(call):
        if call.tool == "get_user":
            shop.set(resource, value)
        return True

    transcript, _ = await play(library(), says(USER), shop=shop, approve=approve)
    assert chosen(transcript) == WHOLE[:kept]
    assert len(outputs(transcript.messages)) == kept


@sync
async def test_a_step_is_dropped_behind_another_observation_even_if_it_is_current(library):
    shop = Shop()

    async def approve(call):
        if call.tool == "get_user":
            shop.set("order/A1", "changed")
            for id in ("A1", "A2"):
                executor.speculate(Call("get_order", {"id": id}))
            await executor.settle()
        return True

    async with shop.executor(approve=approve) as executor:
        mode = MacroCommit(library(), wait=PATIENCE)
        transcript = await Agent(executor, script(says(USER), "done"), mode=mode).run("ann_1")
    assert outputs(transcript.messages)[1:] == ["changed"]


@sync
async def test_a_step_is_never_a_tool_that_the_agent_was_not_offered(library):
    shop = Shop()
    offered = [{"type": "function", "function": {"name": "get_user"}}]
    async with shop.executor() as executor:
        mode = MacroCommit(library(), wait=PATIENCE)
        agent = Agent(executor, script(says(USER), "done"), tools=offered, mode=mode)
        assert (chosen(await agent.run("ann_1")), shop.looks) == (ALONE, [])


@pytest.mark.parametrize("user", ["ann_1", "bob_2"])
@sync
async def test_the_chain_starts_afresh_after_another_call_or_another_result(library, user):
    shop, asked, rounds = Shop(), [], iter(range(100))

    def get_user(id):
        return next(rounds) if user == "ann_1" else 0

    async def weak(messages, tools):
        asked.append(len(messages))
        return says(USER if len(messages) == 1 else ("get_order", {"id": f"A{len(messages) // 2}"}))

    async def thinking(messages):
        await until(lambda: len(shop.looks) == 3)
        if user == "ann_1":  # So that the anchor runs again, and gives another result.
            executor.register(Tool(get_user, Effect.PURE))
        asked.clear()
        return says(("get_user", {"id": user}))

    async def second(messages):
        await until(lambda: asked)
        return "done"

    async with shop.executor() as executor:
        executor.register(Tool(get_user, Effect.PURE))
        mode = MacroCommit(library(tools=["close_order"]), drafter=weak, wait=PATIENCE)
        await Agent(executor, script(thinking, second), mode=mode).run("go")
    assert asked[0] == 3


@sync
async def test_a_denied_step_ends_the_macro_and_leaves_no_trace(library):
    transcript, _ = await play(library(), says(USER), approve=lambda c: c.args["id"] != "A1")
    assert (chosen(transcript), len(transcript.messages)) == (ALONE, 4)


@sync
async def test_a_model_drafts_on_real_results_and_goes_on_when_the_anchor_hits(library):
    calls = [USER, *(("get_order", {"id": id}) for id in ("A1", "A2", "A3"))]
    asked, shop = [], Shop()

    async def weak(messages, tools):
        asked.append(outputs(messages))
        return says(calls[len(asked[-1])]) if len(asked[-1]) < 4 else "done"

    async def thinking(messages):
        while len(shop.looks) < 3:
            await asyncio.sleep(0.002)
        return says(USER)

    path = library(drafter="small")
    transcript, _ = await play(path, thinking, says(calls[3]), shop=shop, mode={"drafter": weak})
    assert chosen(transcript) == [*WHOLE, ("agent", "get_order", "A3")]
    assert asked[2][1:] == ["sent"]
    assert sorted(shop.looks) == ["A1", "A2", "A3"]


@pytest.mark.parametrize("hangs", [True, False])
@sync
async def test_a_hung_or_failing_drafter_costs_only_the_macro(library, hangs):
    async def weak(messages, tools):
        await asyncio.sleep(3600 if hangs else 0)
        raise ConnectionError

    async with Shop().executor() as executor:
        mode = MacroCommit(library(), drafter=weak, wait=0.01)
        transcript = await Agent(executor, script(says(USER), "done"), mode=mode).run("go")
    assert chosen(transcript) == ALONE


@sync
async def test_a_turn_from_run_ahead_can_anchor_a_macro(library):
    asked = []

    async def warm_up():
        await until(lambda: "warm" in asked)
        return "warm"

    async def model(messages, tools):
        asked.extend(outputs(messages)[-1:])
        return [says(("warm_up", {})), says(USER), "done"][min(2, len(outputs(messages)))]

    path = library()
    path.write_text(path.read_text().replace("(user)", "warm_up"))
    async with Shop().executor(tools=[warm_up]) as executor:
        mode = MacroCommit(path, wait=PATIENCE)
        agent = Agent(executor, model, mode=mode, run_ahead=1, predict=lambda _: [("warm", 1)])
        transcript = await agent.run("I am ann_1.")
    assert (chosen(transcript)[1:], transcript.counts["branches_kept"]) == (WHOLE, 1)


@sync
async def test_another_call_with_the_anchors_result_is_no_anchor(library):
    shop = Shop()
    shop.set("user/bob_2", shop.store.read("user/ann_1")[0])

    async def thinking(messages):
        await until(lambda: len(shop.looks) == 3)
        return says(("get_user", {"id": "bob_2"}))

    transcript, _ = await play(library(), thinking, shop=shop)
    assert chosen(transcript) == [("agent", "get_user", "bob_2")]


@sync
async def test_a_step_that_raises_is_not_committed(library):
    def fetch(id):
        raise KeyError(id)

    tools = [Tool(fetch, Effect.PURE)]
    assert chosen((await play(library(tools=["fetch"]), says(USER), tools=tools))[0]) == ALONE


def test_a_model_in_place_of_the_librarys_rules_is_warned_of(library, caplog):
    MacroCommit(library(), drafter=script())
    assert "labelled against the drafter 'rules'" in caplog.text


def test_a_library_needs_the_drafter_that_it_was_labelled_against(library):
    with pytest.raises(ValueError, match="labelled against the drafter 'small'"):
        MacroCommit(library(drafter="small"))
