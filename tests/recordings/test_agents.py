"""Logs that real agents and real tracing libraries wrote, and the forms that they also take."""

import contextlib
import json
import shutil
import sqlite3

import pydantic_ai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings

from inorder._recordings import RecordingError, read_logs, read_recordings
from tests.recordings.support import REAL, as_document, as_lines, iso, save
from tests.recordings.test_damage import WAYS_TO_SAVE

AGENTS = sorted(path.name for path in REAL.iterdir() if path.is_dir())
FIRST = [("sleep 1; echo one", False), ("echo two", False), ("echo three; exit 3", True)]


def calls(recordings):
    return [action for recording in recordings for action in recording.actions()]


def commands(recordings):
    return [(action.call.args["command"], action.failed) for action in calls(recordings)]


def figures(*paths):
    """Answered calls, and the seconds of the model and of the tools."""
    recordings = list(read_logs(paths))
    turns = [turn for run in recordings for turn in run.turns if turn.role == "agent"]
    answered = [action for action in calls(recordings) if action.answered]
    seconds = ([each.seconds or 0 for each in group] for group in (turns, answered))
    return len(answered), *(round(sum(group), 3) for group in seconds)


@pytest.mark.parametrize("agent", AGENTS)
def test_what_an_agent_stores_is_read_and_its_fork_counts_once(agent):
    recordings = list(read_logs([REAL / agent / "stored"]))
    assert {recording.format for recording in recordings} == {agent.rpartition("-")[0]}
    assert sorted(commands(recordings)) == sorted([*FIRST, ("echo four", False)])
    by_command = {action.call.args["command"]: action for action in calls(recordings)}
    assert 1 <= by_command["sleep 1; echo one"].seconds < 1.5
    assert by_command["echo three; exit 3"].exit_code == 3
    assert "two" in by_command["echo two"].output
    asking = [turn for run in recordings for turn in run.turns if turn.actions]
    assert sorted(len(turn.actions) for turn in asking) == [1, 1, 2]
    assert all(0.5 <= turn.seconds < 5 for turn in asking)


@pytest.mark.parametrize("agent", AGENTS)
def test_what_an_agent_prints_is_read(agent):
    assert commands(read_recordings(REAL / agent / "printed.jsonl")) == FIRST


def test_opencodes_database_reads_like_its_exports_and_is_left_alone(tmp_path):
    folder = REAL / next(agent for agent in AGENTS if agent.startswith("opencode"))
    with contextlib.closing(sqlite3.connect(tmp_path / "opencode.db")) as database:
        database.executescript("pragma journal_mode = wal;" + (folder / "database.sql").read_text())
    assert figures(tmp_path) == figures(folder / "stored")
    assert [path.name for path in tmp_path.iterdir()] == ["opencode.db"]


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_the_way_they_are_saved_changes_nothing(tmp_path, way):
    for path in REAL.rglob("*.json*"):
        expected = read_recordings(save(tmp_path, path.read_text()))
        assert read_recordings(save(tmp_path, WAYS_TO_SAVE[way](path.read_text()))) == expected


def rollout(own, start, *exchanges, parent=None):
    """Copied exchanges come at once, with new times. The others take 4 s and 6 s."""
    opening = {"id": own, **({"forked_from_id": parent} if parent else {})}
    events = [{"timestamp": iso(start), "type": "session_meta", "payload": opening}]
    for call, copied in exchanges:
        items = [
            {"type": "message", "role": "user", "content": "go"},
            {"type": "function_call", "name": "shell", "call_id": call, "arguments": "{}"},
            {"type": "function_call_output", "call_id": call, "output": ""},
        ]
        for item, seconds in zip(items, (1, 4, 6), strict=True):
            start += 0 if copied else seconds
            events.append({"timestamp": iso(start), "type": "response_item", "payload": item})
    return as_lines(events)


def test_a_fork_with_new_times_counts_once_and_a_like_session_counts_again(tmp_path):
    save(tmp_path, rollout("f", 20, ("a", True), ("b", False), parent="p"), "1-fork.jsonl")
    save(tmp_path, rollout("p", 0, ("a", False)), "2-parent.jsonl")
    assert figures(tmp_path) == (2, 8, 12)
    save(tmp_path, rollout("other", 0, ("a", False)), "3-other.jsonl")
    assert figures(tmp_path) == (3, 12, 18)


def claude(second, kind, content, **rest):
    message = {"id": f"m{second}", "content": content, "model": rest.pop("model", "m")}
    return {
        "type": kind,
        "uuid": f"{kind}{second}",
        "timestamp": second,
        "message": message,
        **rest,
    }


def claude_call(start, name="Read", wait=6, **result):
    use = {"type": "tool_use", "id": f"c{start}", "name": name, "input": {}}
    answer = {"type": "tool_result", "tool_use_id": f"c{start}", "content": "", **result}
    return [claude(start + 4, "assistant", [use]), claude(start + 4 + wait, "user", [answer])]


DONE = claude(10, "assistant", "done")
REFUSAL = {"is_error": True, "content": "The user doesn't want to proceed with this tool use."}


@pytest.mark.parametrize(
    ("pause", "expected"),
    [
        ([claude(900, "assistant", "No response requested.", model="<synthetic>")], (2, 8, 12)),
        ([DONE, claude(900, "user", "Continue.", isMeta=True)], (2, 8, 12)),
        (claude_call(10, "AskUserQuestion", wait=886), (3, 12, 12)),
        (claude_call(10, "Bash", wait=886, **REFUSAL), (3, 12, 12)),
    ],
)
def test_a_persons_time_is_nobody_elses(tmp_path, pause, expected):
    events = [claude(0, "user", "go"), *claude_call(0), *pause, *claude_call(900)]
    assert figures(save(tmp_path, as_lines(events))) == expected


def test_hours_without_an_event_are_not_the_models(tmp_path):
    events = [claude(0, "user", "go"), *claude_call(0), *claude_call(9000)]
    assert figures(save(tmp_path, as_lines(events))) == (2, 4, 12)


def test_gemini_cli_in_each_of_its_forms(tmp_path):
    asked = {"id": "c", "name": "run_shell_command", "args": {"command": "make"}}
    answer = {"functionResponse": {"id": "c", "response": {"output": "no\nExit Code: 2"}}}
    call = asked | {"status": "success", "timestamp": iso(10), "result": [answer]}
    user = {"id": "u", "type": "user", "timestamp": iso(0), "content": [{"text": "go"}]}
    reply = {"id": "r", "type": "gemini", "timestamp": iso(4), "content": ""}
    header, whole = {"sessionId": "s", "projectHash": "p"}, reply | {"toolCalls": [call]}
    lines = [header, {"$set": {"messages": [user]}}, reply, whole, {"$rewindTo": "r"}]
    stream = [
        {"type": "message", "role": "user", "content": "go", "timestamp": iso(0)},
        {"type": "tool_use", "tool_id": "c", "tool_name": asked["name"], "timestamp": iso(4)},
        {"type": "tool_result", "tool_id": "c", "status": "error", "timestamp": iso(10)},
    ]
    stream[1]["parameters"] = asked["args"]
    saved = [
        {"role": "model", "parts": [{"functionCall": asked}]},
        {"role": "user", "parts": [answer]},
    ]
    for content, seconds in [
        (as_document(header | {"messages": [user, whole]}), (4, 6)),
        (as_lines(lines), (4, 6)),
        (as_lines(stream), (4, 6)),
        (as_document({"history": saved}), (0, 0)),
    ]:
        path = save(tmp_path, content)
        assert commands(read_recordings(path)) == [("make", True)]
        assert figures(path) == (1, *seconds)


def test_openhands_events_are_one_run_in_the_order_of_their_numbers(tmp_path):
    call = {"tool_name": "terminal", "tool_call_id": "c", "source": "agent"}
    events = {
        9: {"kind": "MessageEvent", "source": "user", "llm_message": {"content": "go"}},
        13: {"kind": "ActionEvent", "action": {"command": "make", "kind": "X"}, **call},
        19: {"kind": "ObservationEvent", "observation": {"exit_code": 2}, **call},
    }
    (folder := tmp_path / "one/events").mkdir(parents=True)
    for n, event in events.items():
        save(folder, json.dumps(event | {"id": n, "timestamp": iso(n)}), f"event-{n}-x.json")
    save(folder, '{"kind": "Act', "event-20-x.json")
    shutil.copytree(folder.parent, tmp_path / "fork")
    warnings = []
    (recording,) = read_logs([tmp_path], warnings.append)
    assert (commands([recording]), figures(tmp_path)) == ([("make", True)], (1, 4, 6))
    assert ["event-20-x.json:1" in warning for warning in warnings] == [True, True]


def test_a_trial_record_is_read_less_the_steps_that_it_copied(tmp_path):
    step = {
        "source": "agent",
        "tool_calls": [{"tool_name": "bash", "arguments": {"keystrokes": x}} for x in "ab"],
        "observation": {"results": [{"content": f'{{"returncode": {n}}}'} for n in (1, 0)]},
    }
    steps = [step | {"is_copied_context": True}, step]
    trajectory = {"schema_version": "atif-converted-1.0", "steps": steps}
    trial = {"task_name": "t", "reward": 1, "trajectory": trajectory}
    (recording,) = read_recordings(save(tmp_path, as_document(trial)))
    assert (recording.task, recording.success) == ("t", True)
    assert commands([recording]) == [("a", True), ("b", False)]


@pytest.mark.parametrize("content", [True, False])
def test_the_spans_that_pydantic_ai_exports(tmp_path, content):
    def bash(command: str) -> str:
        return "ok"

    def model(messages, info):
        call = ToolCallPart("bash", {"command": "make"})
        return ModelResponse([call if len(messages) < 5 else TextPart("done")])

    with open(tmp_path / "spans", "w") as file:
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
        settings = InstrumentationSettings(tracer_provider=provider, include_content=content)
        tracing = [Instrumentation(settings=settings)]
        pydantic_ai.Agent(FunctionModel(model), tools=[bash], capabilities=tracing).run_sync("go")
        provider.shutdown()
    (recording,) = read_recordings(tmp_path / "spans")
    assert [len(turn.actions) for turn in recording.turns] == [0, 1, 1, 0]
    first, second = recording.actions()
    assert (first.call == second.call, first.output == "ok") == (content, content)
    assert all(each.seconds > 0 for each in (first, *recording.turns[1:]))


def test_otlp_and_jaeger_count_overlaps_and_subagents_once(tmp_path):
    spans = [
        ("root", "", 0, 40, "invoke_agent"),
        ("ask", "root", 0, 4, "chat"),
        ("http", "ask", 1, 4, "chat"),
        ("a", "root", 4, 10, "execute_tool"),
        ("b", "root", 5, 12, "execute_tool"),
        ("inner", "b", 6, 9, "chat"),
        ("end", "root", 37, 40, "chat"),
    ]
    otlp, jaeger = [], []
    for id, parent, start, end, operation in reversed(spans):
        key, name = {"key": "gen_ai.operation.name"}, f"{operation} x"
        otlp.append(
            {"traceId": "t", "spanId": id, "parentSpanId": parent, "name": name}
            | {"startTimeUnixNano": f"{start}000000000", "endTimeUnixNano": end * 10**9}
            | {"attributes": [key | {"value": {"stringValue": operation}}]}
        )
        jaeger.append(
            {"traceID": "t", "spanID": id, "references": [{"spanID": parent}]}
            | {"operationName": name, "startTime": start * 10**6, "duration": (end - start) * 10**6}
            | {"tags": [key | {"value": operation}]}
        )
    batches = [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]} for span in otlp]
    documents = (
        {"data": [{"traceID": "t", "spans": jaeger}]},
        {"batches": [{"scopeSpans": [{"spans": otlp}]}]},
    )
    for content in (as_lines(batches), *map(as_document, documents)):
        assert figures(save(tmp_path, content)) == (2, 7, 8)


@pytest.mark.parametrize(
    "asking",
    [
        {"gen_ai.response.finish_reasons": ["tool_calls"]},
        {"gen_ai.output.messages": '[{"parts": [{"type": "tool_call", "name": "bash"}]}]'},
        {"gen_ai.completion.0.tool_calls.0.name": "bash"},
    ],
)
def test_a_trace_of_the_model_alone_is_not_one_without_calls(tmp_path, asking):
    chat = {"start_time": 0, "end_time": 4, "attributes": {"gen_ai.request.model": "m"} | asking}
    with pytest.raises(RecordingError, match="no span times one"):
        figures(save(tmp_path, as_lines([chat])))
    tool = {"start_time": 4, "end_time": 10, "attributes": {"traceloop.span.kind": "tool"}}
    assert figures(save(tmp_path, as_lines([chat, tool]))) == (1, 4, 6)


def test_a_session_that_never_began_does_not_spoil_its_folder(tmp_path):
    (tmp_path / "begun.jsonl").write_text('{"role": "user", "content": "go"}')
    (tmp_path / "empty.jsonl").touch()
    assert len(list(read_logs([tmp_path]))) == 1
    with pytest.raises(RecordingError, match="is empty"):
        list(read_logs([tmp_path / "empty.jsonl"]))


def test_a_damaged_line_does_not_hide_another_format(tmp_path):
    lines = [{"role": "user"}, {"role": "assistant", "content": [{"type": "tool-call"}]}]
    (tmp_path / "log.jsonl").write_text("\nhalf a line\n".join(map(json.dumps, lines)))
    with pytest.raises(RecordingError, match="Vercel AI SDK"):
        figures(tmp_path)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"role": "assistant", "content": [{"type": "tool-call"}]}, "Vercel AI SDK"),
        ({"role": "assistant", "content": [{"toolUse": {"name": "x"}}]}, "Bedrock"),
        ({"role": "assistant", "content": "<execute_command>ls</execute_command>"}, "Cline"),
        ({"role": "assistant", "content": "<tool_call>{}</tool_call>"}, "holds tool calls"),
        ({"role": "assistant", "content": "<function=execute_bash>"}, "holds tool calls"),
        ({"role": "assistant", "content": "", "action": "ls"}, "holds tool calls"),
        ({"role": "tool-call", "content": "Calling tools: []"}, "smolagents"),
        ({"author": "bot", "toolCalls": [{}]}, "holds tool calls"),
    ],
)
def test_calls_in_another_format_are_refused_and_never_read_as_none(tmp_path, reply, words):
    save(tmp_path, as_document({"messages": [{"role": "user"}, reply]}), "chat.json")
    with pytest.raises(RecordingError, match=f"chat.json.*{words}"):
        figures(tmp_path)
