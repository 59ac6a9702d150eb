import json

import pytest

from inorder._recordings import RecordingError, read_recordings
from inorder_core import Call
from tests.recordings import support
from tests.recordings.support import EDIT, TEST, as_document, as_lines, save

NONE = [None] * 3
MODEL, TOOLS = [2, 3, 8], [10, 1, 10]


def read(tmp_path, content):
    [recording] = read_recordings(save(tmp_path, content))
    return recording


@pytest.mark.parametrize(
    ("name", "content", "model", "tools", "elapsed"),
    [
        ("openai", as_document(support.openai()), NONE, NONE, NONE),
        ("openai", as_document({"model": "m", "messages": support.openai()}), NONE, NONE, NONE),
        ("openai", as_lines(support.openai(stamps=True)), MODEL, TOOLS, NONE),
        ("claude-code", as_lines(support.claude_code()), MODEL, TOOLS, NONE),
        ("mini-swe-agent", as_document(support.mini_swe_agent_1()), NONE, NONE, [12, 4, None]),
        (
            "mini-swe-agent",
            as_document(support.mini_swe_agent_1()["messages"]),
            NONE,
            NONE,
            [12, 4, None],
        ),
        ("mini-swe-agent", as_document(support.mini_swe_agent_2()), MODEL, TOOLS, NONE),
        ("atif", as_document(support.atif()), NONE, NONE, [12, 4, 18]),
        ("swe-agent", as_document(support.swe_agent()), NONE, TOOLS, NONE),
        ("openhands", as_document(support.openhands()), MODEL, TOOLS, NONE),
        (
            "openhands",
            as_lines([{"instance_id": "x", "history": support.openhands()}]),
            MODEL,
            TOOLS,
            NONE,
        ),
        ("tau", as_document(support.tau()), NONE, NONE, NONE),
        ("tau2", as_document(support.tau2()), MODEL, TOOLS, NONE),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_format_gives_the_same_run(tmp_path, name, content, model, tools, elapsed):
    recording = read(tmp_path, content)
    user, *turns = recording.turns
    assert recording.format == name
    assert (user.role, user.text) == ("user", "Fix it.")
    assert [(step.call, step.output) for step in recording.steps()] == [
        (Call("bash", {"command": command}), output)
        for command, output in [(TEST, "1 failed"), (EDIT, ""), (TEST, "ok")]
    ]
    assert [turn.seconds for turn in turns] == model
    assert [turn.elapsed for turn in turns] == elapsed
    assert [action.seconds for action in recording.actions()] == tools


def test_tasks_and_rewards_are_kept(tmp_path):
    solved, failed = (
        read(tmp_path, as_document(support.tau())),
        read(tmp_path, as_document(support.tau2())),
    )
    assert (solved.task, solved.success) == ("7", True)
    assert (failed.task, failed.domain, failed.success) == ("7", "shop", False)
    ungraded = read(tmp_path, as_document(support.mini_swe_agent_1()))
    assert (ungraded.task, ungraded.success, ungraded.finished) == ("t-1", None, True)
    assert [action.exit_code for action in ungraded.actions()] == [2, 0, 0]


def test_a_users_own_calls_are_not_the_agents(tmp_path):
    results = support.tau2()
    results["simulations"][0]["messages"][1]["role"] = "user"
    recording = read(tmp_path, as_document(results))
    assert len(list(recording.actions())) == 2
    assert recording.turns[1].actions[0].output == "1 failed"


def test_a_reply_with_two_commands_ran_neither(tmp_path):
    run = support.mini_swe_agent_1()
    run["messages"][1]["content"] += "\n```bash\nls\n```"
    run["messages"][2]["content"] = "Exactly one action, please."
    recording = read(tmp_path, as_document(run))
    assert [step.call.args["command"] for step in recording.steps()] == [EDIT, TEST]
    assert [turn.role for turn in recording.turns].count("user") == 1


def test_one_turns_calls_share_its_wait_and_find_their_own_results(tmp_path):
    calls = [support.function_call(id, f"make {id}") for id in "ab"]
    messages = [
        {"role": "assistant", "tool_calls": calls, "timestamp": 100},
        {"role": "tool", "tool_call_id": "b", "content": "B", "timestamp": 103},
        {"role": "tool", "tool_call_id": "a", "content": "A", "timestamp": 105},
    ]
    [turn] = read(tmp_path, as_lines(messages)).turns
    assert [(action.output, action.seconds) for action in turn.actions] == [("A", 2), ("B", 3)]


def test_an_id_used_again_does_not_answer_an_abandoned_call(tmp_path):
    messages = [
        {"role": "assistant", "tool_calls": [support.function_call("0", "abandoned")]},
        {"role": "assistant", "tool_calls": [support.function_call("0", c) for c in "xy"]},
        *({"role": "tool", "tool_call_id": "0", "content": output} for output in "XY"),
    ]
    steps = read(tmp_path, as_lines(messages)).steps()
    assert [(step.call.args["command"], step.output) for step in steps] == [("x", "X"), ("y", "Y")]


def test_responses_items_and_broken_arguments_are_read(tmp_path):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Go."}]},
        {"type": "function_call", "call_id": "1", "name": "find", "arguments": '{"a": '},
        {"type": "function_call_output", "call_id": "1", "output": "bad arguments"},
    ]
    [step] = read(tmp_path, as_lines(items)).steps()
    assert (step.call, step.output) == (Call("find", {"input": '{"a": '}), "bad arguments")


def test_claude_code_skips_subagents_and_repeated_events(tmp_path):
    events = [event | {"uuid": str(n)} for n, event in enumerate(support.claude_code())]
    subagent = [event | {"isSidechain": True} for event in support.claude_code()]
    assert read(tmp_path, as_lines(events[:3] + subagent + events)) == read(
        tmp_path, as_lines(events)
    )
    assert len(list(read(tmp_path, as_lines(subagent)).steps())) == 3


def test_an_editing_tool_wrote_its_file_unless_it_failed(tmp_path):
    events = support.claude_code()
    for index in (2, 5):
        events[index]["message"]["content"][0].update(name="Edit", input={"file_path": "/w/a.c"})
    assert [step.wrote for step in read(tmp_path, as_lines(events)).steps()] == [
        (),
        ("/w/a.c",),
        (),
    ]


def test_harbors_result_splits_the_steps_of_an_atif_run(tmp_path):
    result = {
        "task_name": "chess",
        "agent_result": {"metadata": {"api_request_times_msec": [2000, 3000, 8000]}},
        "verifier_result": {"rewards": {"reward": 1.0}},
    }
    (tmp_path / "result.json").write_text(json.dumps(result))
    recording = read(tmp_path, as_document(support.atif()))
    assert [action.seconds for action in recording.actions()] == TOOLS
    assert (recording.task, recording.success) == ("chess", True)


def test_calls_that_are_content_blocks_are_not_lost(tmp_path):
    messages = [e["message"] | {"timestamp": e["timestamp"]} for e in support.claude_code()]
    recording = read(tmp_path, as_document({"messages": messages}))
    assert [(a.output, a.failed, a.seconds) for a in recording.actions()] == [
        ("1 failed", True, 10),
        ("", False, 1),
        ("ok", False, 10),
    ]
    assert [turn.role for turn in recording.turns].count("user") == 1


@pytest.mark.parametrize("kind", ["function_call", "custom_tool_call"])
def test_the_time_to_write_a_responses_call_is_the_models(tmp_path, kind):
    items = [
        {"role": "user", "content": "Fix it.", "timestamp": 0},
        {"role": "assistant", "content": "Now.", "timestamp": 1},
        {"type": kind, "call_id": "a", "name": "patch", "input": "text", "timestamp": 9},
        {"type": f"{kind}_output", "call_id": "a", "output": "ok", "timestamp": 11},
    ]
    turn = read(tmp_path, as_lines(items)).turns[1]
    assert (turn.seconds, [action.seconds for action in turn.actions]) == (9, [2])
    assert turn.actions[0].call == Call("patch", {"input": "text"})


def test_an_atif_step_with_calls_is_never_skipped(tmp_path):
    document = support.atif()
    document["steps"][1]["source"] = " Agent "
    assert len(list(read(tmp_path, as_document(document)).actions())) == 3
    document["steps"][1]["source"] = "assistant"
    with pytest.raises(RecordingError, match=r'log:\d+: "source" should be "agent" in a step'):
        read(tmp_path, as_document(document))
