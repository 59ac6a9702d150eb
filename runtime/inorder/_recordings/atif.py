"""The Agent Trajectory Interchange Format, as Harbor writes it."""

import re
from pathlib import Path

from inorder._recordings import fields, source
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, RecordingError, Turn

_RETURN_CODE = re.compile(r'\s*\{\s*"returncode":\s*(-?\d{1,9})')


def is_atif(document: object) -> bool:
    version = document.get("schema_version") if isinstance(document, dict) else None
    return str(version).lower().startswith("atif")


def read_trial(trial: Object, path: Path) -> Recording:
    """A benchmark's record of one trial, which wraps the trajectory."""
    recording = read_atif(trial["trajectory"], path)
    recording.task = fields.label(trial, "task_name") or recording.task
    if (reward := fields.number(trial, "reward")) is not None:
        recording.reward = reward
    return recording


def read_atif(document: Object, path: Path) -> Recording:
    if not re.match(r"(?i)atif-(\w+-)?v?1\b", fields.string(document, "schema_version")):
        raise Malformed(document, "schema_version", "ATIF-v1.x")
    builder, system = TurnBuilder(), []
    for step in fields.objects(document, "steps"):
        speaker = str(step.get("source")).strip().lower()
        if step.get("is_copied_context"):
            builder.idle_until(fields.moment(step, "timestamp"))
        elif speaker == "system":
            system.append(fields.text(step, "message"))
        elif speaker == "user":
            builder.say("user", fields.text(step, "message"), fields.moment(step, "timestamp"))
        elif speaker == "agent":
            _add_step(builder, step)
        elif fields.objects(step, "tool_calls"):
            raise Malformed(step, "source", '"agent" in a step with tool calls')
    task = fields.label(document, "session_id")
    recording = Recording("atif", builder.turns, task=task, system="\n".join(system))
    _add_trial_result(recording, path)
    return recording


def _add_step(builder: TurnBuilder, step: Object) -> None:
    turn = builder.say("agent", fields.text(step, "message"), fields.moment(step, "timestamp"))
    turn.seconds, turn.elapsed = None, turn.seconds
    by_id = {}
    for call in fields.objects(step, "tool_calls"):
        key = "tool_name" if "tool_name" in call else "function_name"
        name, call_id = fields.string(call, key), fields.label(call, "tool_call_id")
        by_id[call_id] = len(turn.actions)
        builder.ask(None, name, call.get("arguments"))
    results = fields.objects(fields.mapping(step, "observation"), "results")
    # A terminal's screen answers all the calls of a step at once: it goes to the last.
    first = len(turn.actions) - len(results)
    outputs = {
        by_id.get(fields.label(result, "source_call_id") or "", first + at): result
        for at, result in enumerate(results)
    }
    clock = fields.moment(step, "timestamp")
    for index in range(len(turn.actions) if outputs else 0):
        output = fields.text(outputs.get(index, {}), "content")
        code = _RETURN_CODE.match(output)
        if action := builder.answer(None, output, clock, exit_code=int(code[1]) if code else None):
            action.seconds = None


def _add_trial_result(recording: Recording, path: Path) -> None:
    """Harbor keeps the reward and the model's times in the trial's result.json."""
    places = [path.with_name("result.json")]
    if path.absolute().parent.name == "agent":
        places.append(path.absolute().parent.with_name("result.json"))
    found = next((place for place in places if place.is_file()), None)
    if found is None:
        return
    try:
        result = source.load(found).values[0]
        if not isinstance(result, dict) or "agent_result" not in result:
            return
        recording.task = fields.label(result, "task_name") or recording.task
        rewards = fields.mapping(result, "verifier_result", "rewards")
        recording.reward = fields.number(rewards, "reward")
        times = fields.mapping(result, "agent_result", "metadata").get("api_request_times_msec")
    except (RecordingError, Malformed):
        return  # The user did not name this file, and the trajectory is whole without it.
    turns = [turn for turn in recording.turns if turn.role == "agent"]
    if isinstance(times, list) and len(times) == len(turns):
        for turn, milliseconds in zip(turns, times, strict=True):
            if isinstance(milliseconds, int | float) and 0 <= milliseconds < 1e12:
                _split(turn, milliseconds / 1000)


def _split(turn: Turn, model_seconds: float) -> None:
    if turn.elapsed is None:
        return
    turn.seconds = min(model_seconds, turn.elapsed) if turn.actions else turn.elapsed
    for action in turn.actions:
        action.seconds = (turn.elapsed - turn.seconds) / len(turn.actions)
    turn.elapsed = None
