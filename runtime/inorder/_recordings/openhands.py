"""OpenHands' event streams: actions, and observations that name their cause."""

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording, Role

_TOOL_ACTIONS = (
    "run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive",
    "call_tool_mcp", "delegate",
)  # fmt: skip
_NOT_ARGUMENTS = ("thought", "confirmation_state", "security_risk", "translated_ipython_code")


def read_openhands(events: list[Object]) -> Recording:
    builder = TurnBuilder()
    recording = Recording("openhands", builder.turns)
    reply: str | None = None
    for event in events:
        action = event.get("action")
        role: Role = "user" if event.get("source") == "user" else "agent"
        if action == "system":
            recording.system = fields.text(fields.mapping(event, "args"), "content")
        elif action in ("message", "finish"):
            said = fields.text(fields.mapping(event, "args"), "content")
            builder.say(role, said, fields.moment(event, "timestamp"))
            recording.finished = True if action == "finish" else recording.finished
            reply = None
        elif action in _TOOL_ACTIONS or (action and event.get("tool_call_metadata")):
            reply = _add_call(builder, event, role, reply)
        elif event.get("observation") not in (None, "null") and event.get("cause") is not None:
            _add_result(builder, event)
    return recording


def _add_call(
    builder: TurnBuilder, event: Object, role: Role, last_reply: str | None
) -> str | None:
    arguments, at = fields.mapping(event, "args"), fields.moment(event, "timestamp")
    reply = fields.label(fields.mapping(event, "tool_call_metadata", "model_response"), "id")
    if reply is not None and reply == last_reply:
        builder.say_more("", at)
    else:
        builder.say(role, fields.text(arguments, "thought"), at)
    kept = {name: value for name, value in arguments.items() if name not in _NOT_ARGUMENTS}
    builder.ask(fields.label(event, "id"), fields.string(event, "action"), kept)
    return reply


def _add_result(builder: TurnBuilder, event: Object) -> None:
    extras = fields.mapping(event, "extras")
    builder.answer(
        fields.label(event, "cause"),
        fields.text(event, "content"),
        fields.moment(event, "timestamp"),
        failed=event["observation"] == "error",
        exit_code=fields.integer(fields.mapping(extras, "metadata") or extras, "exit_code"),
    )
