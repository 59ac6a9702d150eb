"""One small run, written the way each harness writes it.

The agent runs the tests (2 s of thought, 10 s of tool), edits (3 s, 1 s), and runs them again
(8 s, 10 s).
"""

import json
from datetime import UTC, datetime
from pathlib import Path

TEST, EDIT = "make check", "sed -i s/naïve/smart/ app.c"
RUN = [(TEST, 2, 10, 2, "1 failed"), (EDIT, 3, 1, 0, ""), (TEST, 8, 10, 0, "ok")]
START = 1_800_000_000


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def timed(run=RUN):
    """Each call as (id, command, issued, answered, exit code, output)."""
    now = 0
    for index, (command, thinking, seconds, code, output) in enumerate(run):
        yield f"c{index}", command, now + thinking, now + thinking + seconds, code, output
        now += thinking + seconds


def function_call(id, command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    return {"id": id, "type": "function", "function": function}


def openai(run=RUN, stamps=False):
    def at(seconds):
        return {"timestamp": START + seconds} if stamps else {}

    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Fix it.", **at(0)},
    ]
    for id, command, issued, answered, _, output in timed(run):
        calls = [function_call(id, command)]
        messages += [
            {"role": "assistant", "content": None, "tool_calls": calls, **at(issued)},
            {"role": "tool", "tool_call_id": id, "content": output, **at(answered)},
        ]
    return messages


def claude_code(run=RUN):
    def event(kind, seconds, content, **more):
        message = {"role": kind, "content": content, **more}
        return {"type": kind, "sessionId": "s", "timestamp": iso(seconds), "message": message}

    events = [event("user", 0, "Fix it.")]
    for id, command, issued, answered, code, output in timed(run):
        use = {
            "type": "tool_use",
            "id": id,
            "name": "Bash",
            "input": {"command": command, "description": id},
        }
        result = {
            "type": "tool_result",
            "tool_use_id": id,
            "content": output,
            "is_error": bool(code),
        }
        events += [
            event("assistant", issued - 1, [{"type": "text", "text": "Now."}], id=f"m{id}"),
            event("assistant", issued, [use], id=f"m{id}"),
            event("user", answered, [result]),
        ]
    return events


def mini_swe_agent_1(run=RUN):
    messages, started = [{"role": "user", "content": "Fix it."}], 0
    for _, command, _, answered, code, output in timed(run):
        extra = {"response": {"created": START + started}}
        messages += [
            {
                "role": "assistant",
                "content": f"THOUGHT: go\n\n```bash\n{command}\n```",
                "extra": extra,
            },
            {
                "role": "user",
                "content": f"<returncode>{code}</returncode>\n<output>\n{output}</output>",
            },
        ]
        started = answered
    info = {"exit_status": "Submitted"}
    return {
        "info": info,
        "messages": messages,
        "trajectory_format": "mini-swe-agent-1",
        "instance_id": "t-1",
    }


def mini_swe_agent_2():
    messages = [{"role": "user", "content": "Fix it.", "extra": {"timestamp": START}}]
    for id, command, issued, answered, code, output in timed():
        asked = {"actions": [{"command": command, "tool_call_id": id}], "timestamp": START + issued}
        told = {"raw_output": output, "returncode": code, "timestamp": START + answered}
        messages += [
            {"role": "assistant", "tool_calls": [function_call(id, command)], "extra": asked},
            {"role": "tool", "tool_call_id": id, "content": "rendered", "extra": told},
        ]
    return {"info": {}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


def atif():
    steps = [{"source": "user", "message": "Fix it.", "timestamp": iso(0)}]
    for id, command, _, answered, _, output in timed():
        call = {
            "tool_call_id": id,
            "function_name": "bash_command",
            "arguments": {"keystrokes": f"{command}\n"},
        }
        observation = {"results": [{"source_call_id": id, "content": output}]}
        steps.append(
            {
                "source": "agent",
                "timestamp": iso(answered),
                "tool_calls": [call],
                "observation": observation,
            }
        )
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": steps}


def swe_agent():
    steps = [{"action": c, "observation": out, "execution_time": s} for c, _, s, _, out in RUN]
    return {"trajectory": steps, "history": [{"role": "user", "content": "Fix it."}], "info": {}}


def openhands():
    events = [
        {
            "id": 0,
            "timestamp": iso(0),
            "source": "user",
            "action": "message",
            "args": {"content": "Fix it."},
        }
    ]
    for _, command, issued, answered, code, output in timed():
        id, extras = len(events), {"metadata": {"exit_code": code}}
        events += [
            {
                "id": id,
                "timestamp": iso(issued),
                "source": "agent",
                "action": "run",
                "args": {"command": command},
            },
            {
                "id": id + 1,
                "timestamp": iso(answered),
                "source": "agent",
                "observation": "run",
                "cause": id,
                "content": output,
                "extras": extras,
            },
        ]
    return events


def tau():
    return [{"task_id": 7, "reward": 1.0, "traj": openai()}]


def tau2():
    messages = [{"role": "user", "content": "Fix it.", "timestamp": iso(0)}]
    for id, command, issued, answered, code, output in timed():
        call = {"id": id, "name": "bash", "arguments": {"command": command}}
        messages += [
            {"role": "assistant", "tool_calls": [call], "timestamp": iso(issued)},
            {
                "role": "tool",
                "id": id,
                "content": output,
                "error": bool(code),
                "timestamp": iso(answered),
            },
        ]
    run = {"task_id": "7", "reward_info": {"reward": 0.0}, "messages": messages}
    return {"info": {"environment_info": {"domain_name": "shop"}}, "simulations": [run]}


def as_lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def as_document(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def save(folder, content, name="log"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


REAL = Path(__file__).with_name("real")


def real_samples():
    paths = sorted(REAL.rglob("*.json*"))
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in paths]
