import asyncio

import pytest

from inorder import Agent, Call, Output
from inorder._agent import run_ahead
from inorder._agent.predictions import Prediction, Predictor, rank
from tests.agent.support import Shop, outputs, says, sync, until

CLOSE = ("close_order", {"id": "A2"})


@pytest.fixture(autouse=True)
def _every_call_is_slow(monkeypatch):
    monkeypatch.setattr(run_ahead, "SLOW_SECONDS", 0.001)


async def play(truth, predictions, *, width=2, fail_first=False, **options):
    """The tool ends only once every branch has been asked. After "pass" the model closes A2."""
    shop, asked = Shop(), []

    async def check():
        await until(lambda: len(asked) >= min(width, len(predictions)))
        await executor.settle()
        assert (shop.refunds, shop.store.read("order/A2")[0]) == ([], "open")
        assert all(c.guess for c in executor._engine._driver.controller.candidates)
        return truth

    async def model(messages, tools):
        match outputs(messages):
            case []:
                return says(("check", {}))
            case [text]:
                asked.append(text)
                if fail_first and len(asked) == 1:
                    raise ConnectionError
                reply = (
                    says(CLOSE, ("refund", {"id": "A2"})) if text == "pass" else {"content": text}
                )
                return reply | {"usage": {"prompt_tokens": 10, "completion_tokens": 1}}
        return "done"

    async with shop.executor(tools=[check]) as executor:
        agent = Agent(executor, model, run_ahead=width, predict=lambda _: predictions, **options)
        return await agent.run("go"), asked, shop


@sync
async def test_a_right_branch_is_the_next_turn_and_its_calls_have_run():
    transcript, asked, shop = await play("pass", [("fail", 0.6), ("pass", 0.3)])
    assert asked == ["fail", "pass"]
    assert outputs(transcript.messages) == ["pass", "closed", "refunded"]
    assert transcript.calls[1][1].reused
    assert shop.refunds == ["A2"]
    assert transcript.counts == {"branches": 2, "branches_kept": 1}
    assert (transcript.usage["run_ahead"].tokens, transcript.usage["agent"].requests) == (11, 3)


@sync
async def test_a_wrong_branch_leaves_nothing():
    transcript, asked, shop = await play("pass ", [("pass", 0.9)])
    assert (asked, transcript.text) == (["pass", "pass "], "pass ")
    assert (shop.refunds, shop.store.read("order/A2")[0]) == ([], "open")


@sync
async def test_equal_text_is_not_enough_without_the_cores_match():
    transcript, asked, _ = await play(1, [("1", 0.9)])
    assert (asked, transcript.counts["branches_kept"]) == (["1", "1"], 0)


@sync
async def test_the_cores_match_is_not_enough_if_the_model_saw_other_text():
    transcript, asked, _ = await play(
        "x", [("x", 0.9)], render=lambda r: f"{r.value}{bool(r.reason)}"
    )
    assert (asked, transcript.text) == (["xFalse", "xTrue"], "xTrue")


@sync
async def test_only_the_best_branches_are_asked():
    _, asked, _ = await play("b", [("a", 0.2), ("b", 0.5), ("c", 0.3)], width=1)
    assert asked == ["b"]


@sync
async def test_a_right_branch_whose_request_failed_is_asked_again():
    transcript, asked, _ = await play("x", [("x", 0.9)], fail_first=True)
    assert (asked, transcript.text, transcript.usage["run_ahead"].requests) == (["x", "x"], "x", 1)


@sync
async def test_a_branch_sees_the_real_results_of_the_turns_earlier_calls():
    asked = []

    async def first():
        await asyncio.sleep(0.05)
        return "one"

    async def last():
        await until(lambda: asked)
        return "two"

    async def model(messages, tools):
        if not outputs(messages):
            return says(("first", {}), ("last", {}))
        asked.append(outputs(messages))
        return "done"

    async with Shop().executor(tools=[first, last]) as executor:
        await Agent(executor, model, run_ahead=1, predict=lambda _: [("two", 1)]).run("go")
    assert asked == [["one", "two"]]


@sync
async def test_a_denied_call_keeps_no_branch():
    asked = []

    async def approve(call):
        await until(lambda: asked)
        return False

    async def model(messages, tools):
        asked.extend(outputs(messages))
        return outputs(messages)[0] if outputs(messages) else says(CLOSE)

    async with Shop().executor(approve=approve) as executor:
        agent = Agent(executor, model, run_ahead=1, predict=lambda _: [("closed", 1)])
        transcript = await agent.run("go")
    assert (asked[0], "denied" in transcript.text) == ("closed", True)


@sync
async def test_cancelling_a_run_ends_its_branches():
    events = []

    async def hang():
        await asyncio.Event().wait()

    async def model(messages, tools):
        if not outputs(messages):
            return says(("hang", {}))
        events.append("asked")
        try:
            await hang()
        finally:
            events.append("ended")

    async with Shop().executor(tools=[hang]) as executor:
        agent = Agent(executor, model, run_ahead=1, predict=lambda _: [("x", 1)])
        run = asyncio.create_task(agent.run("go"))
        await until(lambda: events)
        run.cancel()
        await asyncio.wait([run])
        assert events == ["asked", "ended"]


@sync
async def test_a_command_is_predicted_to_succeed_silently_and_then_to_repeat_itself(tmp_path):
    waits = "until [ -e gate ]; do sleep 0.01; done; rm gate"
    commands = [waits, f"{waits}; echo hi", f"{waits}; echo hi"]

    async def model(messages, tools):
        if done := len(outputs(messages)):
            (tmp_path / "gate").touch() if done not in opened else None
            opened.add(done)
        return says(("bash", {"command": commands[done]})) if done < 3 else "done"

    opened = set()
    async with Shop().executor(tmp_path, never_early=["*gate*"]) as executor:
        transcript = await Agent(executor, model, run_ahead=1).run("go")
    assert outputs(transcript.messages) == ["[exit code 0]\n", *["[exit code 0]\nhi\n"] * 2]
    assert transcript.counts == {"branches": 3, "branches_kept": 2}


def test_a_slow_ending_outranks_a_likelier_one_that_would_be_over_by_now():
    quick, slow = (
        Prediction("quick", "q", 0.6, seconds=0.2),
        Prediction("slow", "s", 0.3, seconds=9),
    )
    assert rank([quick, slow], elapsed=0.1, model_seconds=3) == [slow, quick]
    assert rank([quick, slow], elapsed=0.1, model_seconds=0.1) == [quick, slow]


def test_a_call_whose_output_always_differs_is_soon_not_worth_many_branches():
    predictor, call = Predictor(), Call("bash", {"command": "pytest"})
    for number in range(8):
        predictor.observe(call, Output(b"%d" % number), str(number), 1.0)
    assert [p.token for p in rank(predictor.predict(call, "silence"), 0.1, 1.0)] == ["7", "6"]
