"""OpenHands' events, of version 1 and from before: actions, and observations that name them."""

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Object
from inorder._recordings.model import Recording, Role

_TOOL_ACTIONS = (
    "run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive",
    "call_tool_mcp", "delegate",
)  # fmt: skip
_NOT_ARGUMENTS = ("thought", "confirmation_state", "security_risk", "translated_ipython_code")


def is_event(event: Object) -> bool:
    return event.get("kind") in ("ActionEvent", "MessageEvent") and "source" in event


def read_events(events: list[Object]) -> list[Recording]:
    builder = TurnBuilder()
    recording = Recording("openhands", builder.turns)
    reply: str | None = None
    for event in events:
        kind = event.get("kind")
        if kind == "SystemPromptEvent":
            recording.system = fields.text(fields.mapping(event, "system_prompt"), "text")
        elif kind == "MessageEvent":
            role: Role = "agent" if event.get("source") == "agent" else "user"
            said = fields.text(fields.mapping(event, "llm_message"), "content")
            builder.say(role, said, fields.moment(event, "timestamp"), fields.label(event, "id"))
            reply = None
        elif kind == "ActionEvent":
            reply = _add_action(builder, event, reply)
            recording.finished = event["tool_name"] == "finish" or recording.finished
        elif kind in ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation"):
            seen, at = fields.mapping(event, "observation"), fields.moment(event, "timestamp")
            if kind == "UserRejectObservation":
                builder.idle_until(at)
            builder.answer(
                fields.label(event, "tool_call_id"),
                fields.text(seen, "content") or fields.text(event, "error"),
                at,
                failed=kind != "ObservationEvent" or bool(seen.get("is_error")),
                exit_code=fields.integer(seen, "exit_code"),
            )
        elif kind == "ConversationStateUpdateEvent" and event.get("value") == "running":
            builder.idle_until(fields.moment(event, "timestamp"))  # After a pause or an approval.
    return [recording]


def _add_action(builder: TurnBuilder, event: Object, last_reply: str | None) -> str | None:
    reply, at = fields.label(event, "llm_response_id"), fields.moment(event, "timestamp")
    name, action = fields.string(event, "tool_name"), fields.mapping(event, "action")
    if reply is not None and reply == last_reply:
        builder.say_more("", at)
    else:
        said = fields.text(action, "message") if name == "finish" else fields.text(event, "thought")
        builder.say("agent", said, at, fields.label(event, "id"))
    if name != "finish":
        arguments = {key: value for key, value in action.items() if key != "kind"}
        written = fields.mapping(event, "tool_call").get("arguments")
        builder.ask(fields.label(event, "tool_call_id"), name, arguments or written)
    return reply


def is_old_event(event: Object) -> bool:
    return "source" in event and "action" in event and "args" in event


def read_old_events(events: list[Object]) -> list[Recording]:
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
    return [recording]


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
