"""SWE-agent's .traj files, which time the tools but not the model."""

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording


def read_swe_agent(document: Object) -> Recording:
    builder = TurnBuilder()
    history = fields.objects(document, "history")
    prompts = {role: _first(history, role) for role in ("system", "user")}
    if prompts["user"]:
        builder.say("user", prompts["user"], None)
    for step in fields.objects(document, "trajectory"):
        if "action" not in step:
            continue
        builder.say("agent", fields.text(step, "thought"), None)
        if command := fields.string(step, "action").strip():
            action = builder.ask(None, "bash", {"command": command})
            builder.answer(None, fields.text(step, "observation"), None)
            seconds = fields.number(step, "execution_time")
            action.seconds = None if seconds is None else max(0.0, seconds)
            action.wrote = _edited(command, step.get("state"))
    status = fields.label(fields.mapping(document, "info"), "exit_status")
    finished = status == "submitted" if status else None
    return Recording("swe-agent", builder.turns, system=prompts["system"], finished=finished)


def _first(history: list[Object], role: str) -> str:
    own = (m for m in history if m.get("role") == role and not m.get("is_demo"))
    return fields.text(next(own, {}), "content")


def _edited(command: str, state: object) -> tuple[str, ...]:
    """SWE-agent's editors are shell commands of its own."""
    match command.split(None, 3), state:
        case ["str_replace_editor", verb, path, *_], _ if verb != "view":
            return (path,)
        case ["create", path, *_], _:
            return (path,)
        case ["edit" | "insert" | "append", *_], {"open_file": str(path)}:
            return (path,)
    return ()
