"""Formats built on OpenAI chat messages: plain ones, tau, tau2 and mini-swe-agent."""

import re
from collections.abc import Iterator
from itertools import pairwise

from inorder._recordings import fields
from inorder._recordings.builder import TurnBuilder
from inorder._recordings.fields import Malformed, Object
from inorder._recordings.model import Recording, Turn

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n")
_RETURN_CODE = re.compile(r'\s*(?:<returncode>|\{\s*"returncode":\s*)(-?\d{1,9})')


def is_message(event: Object) -> bool:
    return role_of(event) in ("user", "assistant")


def read_messages(events: list[Object]) -> list[Recording]:
    if any(str(event.get("content")).startswith("<returncode>") for event in events):
        return [read_mini_swe_agent({"messages": events})]
    return [read_openai(events)]


def read_openai(messages: list[Object]) -> Recording:
    builder = TurnBuilder()
    for message in messages:
        add_message(builder, message)
    return Recording("openai", builder.turns, system=_system_prompt(messages))


def read_tau(run: Object) -> Recording:
    recording = read_openai(fields.objects(run, "traj"))
    recording.format = "tau"
    recording.task, recording.reward = fields.label(run, "task_id"), fields.number(run, "reward")
    for action in recording.actions():
        action.failed = action.output.startswith("Error")
    return recording


def read_tau2(results: Object) -> Iterator[Recording]:
    environment = fields.mapping(results, "info", "environment_info")
    for run in fields.objects(results, "simulations"):
        ending = fields.label(run, "termination_reason")
        yield Recording(
            "tau2",
            read_openai(fields.objects(run, "messages")).turns,
            task=fields.label(run, "task_id"),
            domain=fields.label(environment, "domain_name"),
            system=fields.text(environment, "policy"),
            reward=fields.number(fields.mapping(run, "reward_info"), "reward"),
            finished=None if ending is None else ending.endswith("_stop"),
        )


def role_of(message: Object) -> str:
    role = message.get("role")
    return role.strip().lower() if isinstance(role, str) else ""


def _system_prompt(messages: list[Object]) -> str:
    prompts = (m for m in messages if role_of(m) in ("system", "developer"))
    return "\n".join(fields.text(message, "content") for message in prompts)


def add_message(builder: TurnBuilder, message: Object, logged: float | None = None) -> None:
    """`logged` is the time of a record that wraps the message."""

    def at(holder: Object = message) -> float | None:
        return _moment(holder) if logged is None else logged

    kind = role_of(message) or message.get("type")
    if results := fields.blocks(message, "tool_result"):
        for block in results:
            call_id, output = fields.label(block, "tool_use_id"), fields.text(block, "content")
            builder.answer(call_id, output, at(), failed=bool(block.get("is_error")))
    elif kind in ("user", "assistant"):
        builder.say("user" if kind == "user" else "agent", fields.text(message, "content"), at())
        _add_calls(builder, message)
    elif kind in ("tool", "function"):
        for result in fields.objects(message, "tool_messages") or [message]:
            call_id = fields.label(result, "tool_call_id" if "tool_call_id" in result else "id")
            output = fields.text(result, "content")
            builder.answer(call_id, output, at(result), failed=bool(result.get("error")))
    elif role_of(message) and fields.objects(message, "tool_calls"):
        raise Malformed(message, "role", '"assistant" in a message with tool calls')
    elif kind in ("function_call", "custom_tool_call"):  # The Responses API's items.
        builder.go_on("", at())
        arguments = message.get("arguments", message.get("input"))
        builder.ask(fields.label(message, "call_id"), fields.string(message, "name"), arguments)
    elif kind == "local_shell_call":
        builder.go_on("", at())
        builder.ask(fields.label(message, "call_id"), "shell", message.get("action"))
    elif kind in ("function_call_output", "custom_tool_call_output", "local_shell_call_output"):
        builder.answer(fields.label(message, "call_id"), fields.text(message, "output"), at())


def _add_calls(builder: TurnBuilder, message: Object) -> None:
    for call in fields.objects(message, "tool_calls") or fields.blocks(message, "tool_use"):
        function = fields.mapping(call, "function") or fields.mapping(call, "custom") or call
        arguments = function.get("arguments", function.get("input"))
        builder.ask(fields.label(call, "id"), fields.string(function, "name"), arguments)
    if legacy := fields.mapping(message, "function_call"):
        builder.ask(None, fields.string(legacy, "name"), legacy.get("arguments"))


def _moment(message: Object) -> float | None:
    holder = message if "timestamp" in message else fields.mapping(message, "extra")
    return fields.moment(holder, "timestamp")


def read_mini_swe_agent(document: Object) -> Recording:
    builder = TurnBuilder()
    messages = fields.objects(document, "messages")
    requests: list[tuple[Turn, float | None]] = []
    rejected = False
    for message in messages:
        extra, content = fields.mapping(message, "extra"), fields.text(message, "content")
        if role_of(message) == "assistant" or "actions" in extra:
            turn = builder.say("agent", content, _moment(message))
            response = extra.get("response")
            created = fields.moment(response, "created") if isinstance(response, dict) else None
            requests.append((turn, created))
            for command in _commands(content, extra):
                builder.ask(None, "bash", {"command": command})
            rejected = not turn.actions
        elif role_of(message) in ("user", "tool", "exit") or "returncode" in extra:
            code = _return_code(content, extra)
            output = fields.text(extra, "raw_output") if "raw_output" in extra else _unwrap(content)
            answered = builder.answer(None, output, _moment(message), exit_code=code)
            # What follows a reply with no command is the harness's complaint, not the user.
            if answered is None and role_of(message) == "user" and not rejected:
                builder.say("user", content, _moment(message))
    for (turn, started), (_, next_started) in pairwise(requests):
        if turn.seconds is None and started is not None and next_started is not None:
            turn.elapsed = max(0.0, next_started - started)
    status = fields.label(fields.mapping(document, "info"), "exit_status")
    return Recording(
        "mini-swe-agent",
        builder.turns,
        task=fields.label(document, "instance_id"),
        system=_system_prompt(messages),
        finished=status == "Submitted" if status else None,
    )


def _commands(content: str, extra: Object) -> list[str]:
    if "actions" in extra:
        return [fields.string(a, "command") for a in fields.objects(extra, "actions")]
    blocks, at = [], 0
    while (fence := _FENCE.search(content, at)) and (at := content.find("\n```", fence.end())) >= 0:
        blocks.append(content[fence.end() : at].strip())
        at += len("\n```")
    # The harness runs a reply's command only if there is exactly one.
    return blocks if len(blocks) == 1 else []


def _return_code(content: str, extra: Object) -> int | None:
    if "returncode" in extra:
        return fields.integer(extra, "returncode")
    match = _RETURN_CODE.match(content)
    return int(match[1]) if match else None


def _unwrap(content: str) -> str:
    _, opened, rest = content.partition("<output>\n")
    return rest.rstrip().removesuffix("</output>") if opened else content
