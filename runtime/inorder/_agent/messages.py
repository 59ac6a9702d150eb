"""Chat messages, and the calls and results that they carry."""

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from inorder._calls.results import Output
from inorder._macros.moves import MEMORY, Done, Move, Said
from inorder_core import Call, Outcome, Result

Message = dict[str, Any]

INTERRUPTED = "Error: the call was interrupted, and may have been partly carried out."
_UNANSWERED = {
    Outcome.DENIED: "Error: the call was denied, and did not run.",
    Outcome.PARTIAL: "Error: the call was only partly carried out, as its targets had changed.",
}


def render(result: Result) -> str:
    """What a model is told of a call. It does not depend on whether the call ran early."""
    if result.outcome is not Outcome.COMMITTED:
        return _UNANSWERED.get(result.outcome, INTERRUPTED)
    if result.error is not None:
        return f"Error: {type(result.error).__name__}: {_as_text(result.error)}"
    value = result.value
    if isinstance(value, Output):
        ending = "timed out" if value.timed_out else f"exit code {value.exit_code}"
        text = "".join(stream.decode(errors="replace") for stream in (value.stdout, value.stderr))
        return f"[{ending}]\n{text}"
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=_as_text)
    except Exception:  # Its keys, its depth, its size, or a method of its own.
        return _as_text(value)


def _as_text(value: object) -> str:
    try:
        return str(value)
    except Exception as error:
        return f"<{type(value).__name__} that cannot be shown: {type(error).__name__}>"


def sendable(value: Any) -> Any:
    """Without lone surrogates, as in a file's name: no request that holds one can be encoded."""
    match value:
        case str() if not value.isascii():
            paired = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            return paired.encode(errors="backslashreplace").decode()
        case dict():
            return {key: sendable(each) for key, each in value.items()}
        case list():
            return [sendable(each) for each in value]
    return value


def call_in(tool_call: Mapping[str, Any]) -> Call:
    """Raises ValueError, in words for the model, if the arguments are not a JSON object."""
    function = tool_call["function"]
    try:
        arguments = json.loads(function["arguments"] or "{}")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ValueError("the arguments must be a JSON object")
    return Call(function["name"], arguments)


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def asking(call: Call) -> Message:
    """The message that the agent would have written to make this call."""
    function = {"name": call.tool, "arguments": json.dumps(call.args)}
    tool_call = {"id": new_call_id(), "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}


def answering(tool_call: Mapping[str, Any], text: str) -> Message:
    return {"role": "tool", "tool_call_id": tool_call["id"], "content": text}


def exchange(call: Call, text: str) -> list[Message]:
    question = asking(call)
    return [question, answering(question["tool_calls"][0], text)]


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""


def moves_of(messages: Sequence[Message]) -> list[Move]:
    """The end of a conversation, as macros are matched against it."""
    moves: list[Move] = []
    asked: dict[str, Mapping[str, Any]] = {}
    for message in messages[-2 * MEMORY :]:
        role = message.get("role")
        if message.get("tool_calls"):
            asked = {tool_call.get("id"): tool_call for tool_call in message["tool_calls"]}
        elif role == "tool":
            try:
                call = call_in(asked[message["tool_call_id"]])
            except (KeyError, TypeError, ValueError):
                call = Call("")  # It still parts what came before it from what comes after.
            moves.append(Done(call, text_of(message)))
        elif role == "user" or role == "assistant":
            moves.append(Said(role, text_of(message)))
    return moves[-MEMORY:]


def messages_of(moves: Iterable[Move]) -> list[Message]:
    messages: list[Message] = []
    for move in moves:
        if isinstance(move, Done):
            messages += exchange(move.call, move.output)
        else:
            messages.append({"role": move.role, "content": move.text})
    return messages
