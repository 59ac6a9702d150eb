"""The Agent Trajectory Interchange Format, as Harbor writes it."""

from pathlib import Path

from inorder._recordings import fields, source
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, RecordingError, Turn


def read_atif(document: Object, path: Path) -> Recording:
    if not fields.string(document, "schema_version").startswith("ATIF-v1."):
        raise Malformed(document, "schema_version", "ATIF-v1.x")
    builder, system = TurnBuilder(), []
    for step in fields.objects(document, "steps"):
        speaker = str(step.get("source")).strip().lower()
        if speaker == "system":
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
        name, call_id = fields.string(call, "function_name"), fields.label(call, "tool_call_id")
        by_id[call_id] = len(turn.actions)
        builder.ask(None, name, call.get("arguments"))
    # A terminal's screen answers all the calls of a step at once: it goes to the last.
    outputs = {
        by_id.get(fields.label(result, "source_call_id"), len(turn.actions) - 1): result
        for result in fields.objects(fields.mapping(step, "observation"), "results")
    }
    clock = fields.moment(step, "timestamp")
    for index in range(len(turn.actions) if outputs else 0):
        if action := builder.answer(None, fields.text(outputs.get(index, {}), "content"), clock):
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
