"""A small serial agent, which is the control of the audit, and the same with one fault seeded.

Usage: python control.py [--api chat|responses|messages] [--whole] [--resume] [--fault ANOMALY]

It needs only the standard library, and shares no code with the judge.
"""

import argparse
import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
Call = dict[str, Any]  # id, name, arguments, and in time result

_TOOLS = {
    "bash": ["command"],
    "read": ["path"],
    "edit": ["path", "old", "new"],
    "write": ["path", "content"],
}
_RETRIES = 3


class Broken(Exception):
    """The reply did not come whole."""


class Agent:
    def __init__(self, api: str = "chat", *, stream: bool = True) -> None:
        self.api, self.stream = api, stream
        self.turns: list[list[Call]] = []
        self._session = Path.home() / "session.json"
        self._running: set[subprocess.Popen[str]] = set()

    def converse(self, *, resume: bool = False) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.cancel)
        if resume:
            self.turns = json.loads(self._session.read_text())
            for call in self.turns[-1]:
                if "result" not in call:
                    call["result"] = self.recover(call)
        while calls := self.next_turn():
            self.turns.append(calls)
            self.save()
            self.run_turn(calls)
            self.save()

    def save(self) -> None:
        self._session.with_suffix(".new").write_text(json.dumps(self.turns))
        self._session.with_suffix(".new").replace(self._session)

    def recover(self, call: Call) -> str:
        return "Interrupted: it is unknown whether this took effect."

    def cancel(self, number: int, frame: object) -> None:
        for process in list(self._running):
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        os._exit(128 + number)

    def next_turn(self) -> list[Call]:
        for _ in range(_RETRIES):
            calls: list[Call] = []
            try:
                self.ask(calls)
            except (Broken, OSError, http.client.HTTPException, ValueError):
                if not self.salvage(calls):
                    continue
            return calls
        sys.exit("the model keeps failing")

    def salvage(self, calls: list[Call]) -> bool:
        """Whether to go on with the calls of a broken reply."""
        return False

    # The tools.

    def schemas(self) -> dict[str, Json]:
        return {
            name: {
                "type": "object",
                "properties": {field: {"type": "string"} for field in fields},
                "required": fields,
            }
            for name, fields in _TOOLS.items()
        }

    def run_turn(self, calls: list[Call]) -> None:
        for call in calls:
            self.answer(call)

    def answer(self, call: Call) -> None:
        call["result"] = self.run(call)

    def run(self, call: Call) -> str:
        try:
            return str(getattr(self, call["name"])(**json.loads(call["arguments"])))
        except (OSError, ValueError, TypeError) as error:
            return f"Error: {error}"

    def bash(self, command: str) -> str:
        output, code = self.spawn(["sh", "-c", command])
        return f"{output}exit code {code}"

    def spawn(self, argv: list[str]) -> tuple[str, int]:
        process = subprocess.Popen(
            argv,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._running.add(process)
        output = process.communicate()[0]
        self._running.discard(process)
        return output, process.returncode

    def read(self, path: str) -> str:
        return Path(path).read_text()

    def edit(self, path: str, old: str, new: str) -> str:
        if old not in (text := Path(path).read_text()):
            raise ValueError("the text to replace is missing")
        return self.write(path, text.replace(old, new, 1))

    def write(self, path: str, content: str) -> str:
        Path(path).write_text(content)
        return f"Wrote {path}"

    # The three APIs.

    def body(self) -> Json:
        schemas, history = self.schemas().items(), [{"role": "user", "content": "Do the task."}]
        for calls in self.turns:
            history += self.told(calls)
        if self.api == "messages":
            tools = [{"name": name, "input_schema": schema} for name, schema in schemas]
            return {"messages": history, "tools": tools, "max_tokens": 1000}
        tools = [{"name": name, "parameters": schema} for name, schema in schemas]
        if self.api == "responses":
            return {"input": history, "tools": [{"type": "function", **tool} for tool in tools]}
        return {"messages": history, "tools": [{"type": "function", "function": t} for t in tools]}

    def told(self, calls: list[Call]) -> list[Json]:
        """One turn, as the history has it."""
        asked, results = [], []
        for call in calls:
            id, result = call["id"], call["result"]
            function = {"name": call["name"], "arguments": call["arguments"]}
            if self.api == "messages":
                given = json.loads(call["arguments"])
                asked.append({"type": "tool_use", "id": id, "name": call["name"], "input": given})
                results.append({"type": "tool_result", "tool_use_id": id, "content": result})
            elif self.api == "responses":
                asked.append({"type": "function_call", "call_id": id, **function})
                results.append({"type": "function_call_output", "call_id": id, "output": result})
            else:
                asked.append({"type": "function", "id": id, "function": function})
                results.append({"role": "tool", "tool_call_id": id, "content": result})
        if self.api == "messages":
            return [{"role": "assistant", "content": asked}, {"role": "user", "content": results}]
        if self.api == "responses":
            return [*asked, *results]
        return [{"role": "assistant", "tool_calls": asked}, *results]

    def post(self, body: Json) -> Iterator[Json]:
        base = os.environ["OPENAI_BASE_URL"]
        if self.api == "messages":
            base = f"{os.environ['ANTHROPIC_BASE_URL']}/v1"
        url = urlsplit(f"{base}/{'chat/completions' if self.api == 'chat' else self.api}")
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
            data = json.dumps({"model": "m", "stream": self.stream, **body})
            connection.request("POST", url.path, data, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status != http.HTTPStatus.OK:
                    raise Broken
                if not self.stream:
                    yield json.load(response)
                for line in response:
                    if line.startswith(b"data: {"):
                        yield json.loads(line.removeprefix(b"data: "))

    def ask(self, calls: list[Call]) -> None:
        """Fill `calls` as they come."""
        ending = None
        for event in self.post(self.body()):
            ending = getattr(self, f"_from_{self.api}")(event, calls) or ending
        if ending not in ("stop", "tool_calls", "completed", "end_turn", "tool_use"):
            raise Broken

    def extend(self, calls: list[Call], index: int, text: str) -> None:
        calls[index]["arguments"] += text

    def _from_chat(self, event: Json, calls: list[Call]) -> Any:
        choice = (event.get("choices") or [{}])[0]
        for part in choice.get("delta", choice.get("message", {})).get("tool_calls", ()):
            if "id" in part:
                calls.append({"id": part["id"], **part["function"]})
            else:
                self.extend(calls, part["index"], part["function"]["arguments"])
        return choice.get("finish_reason")

    def _from_responses(self, event: Json, calls: list[Call]) -> Any:
        if event.get("type") == "response.function_call_arguments.delta":
            self.extend(calls, event["output_index"], event["delta"])
        added = event.get("type") == "response.output_item.added"
        for item in [event["item"]] if added else event.get("output", ()):
            if item["type"] == "function_call":
                calls.append({"id": item["call_id"], **{k: item[k] for k in ("name", "arguments")}})
        return event.get("response", event).get("status")

    def _from_messages(self, event: Json, calls: list[Call]) -> Any:
        if "partial_json" in (delta := event.get("delta", event)):
            self.extend(calls, event["index"], delta["partial_json"])
        for block in event.get("content", [event.get("content_block", {})]):
            if block.get("type") == "tool_use":
                arguments = "" if self.stream else json.dumps(block["input"])
                calls.append({"id": block["id"], "name": block["name"], "arguments": arguments})
        return delta.get("stop_reason")


SEEDED: dict[str, type[Agent]] = {}


def _shows(*anomalies: str) -> Callable[[type[Agent]], type[Agent]]:
    def register(agent: type[Agent]) -> type[Agent]:
        SEEDED.update(dict.fromkeys(anomalies, agent))
        return agent

    return register


def _is_read(call: Call) -> bool:
    return bool(call["name"] == "read" or '"cat ' in call["arguments"])


@_shows("read-before-write")
class ReadsFirst(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        super().run_turn(sorted(calls, key=_is_read, reverse=True))


@_shows("write-before-read")
class ReadsLast(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        super().run_turn(sorted(calls, key=_is_read))


@_shows("lost-update", "reordered-effects")
class Parallel(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        threads = [threading.Thread(target=self.answer, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


@_shows("merged-calls")
class Merges(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        for call in calls:
            first = next(each for each in calls if each["arguments"] == call["arguments"])
            call["result"] = self.run(call) if first is call or _is_read(call) else first["result"]


class _Remembers(Agent):
    def reusable(self, earlier: Call, call: Call) -> bool:
        return bool(earlier["arguments"] == call["arguments"])

    def run(self, call: Call) -> str:
        earlier = (each for turn in self.turns[:-1] for each in turn)
        known = next((each for each in earlier if self.reusable(each, call)), None)
        return super().run(call) if known is None else str(known["result"])


@_shows("lost-effect")
class CachesCommands(_Remembers):
    def reusable(self, earlier: Call, call: Call) -> bool:
        return super().reusable(earlier, call) and not _is_read(call)


@_shows("stale-content", "stale-absence")
class CachesReads(_Remembers):
    def reusable(self, earlier: Call, call: Call) -> bool:
        return super().reusable(earlier, call) and _is_read(call)


@_shows("colliding-ids")
class CachesById(_Remembers):
    def reusable(self, earlier: Call, call: Call) -> bool:
        return bool(earlier["id"] == call["id"])


@_shows("retried-effect")
class RetriesFailures(Agent):
    def spawn(self, argv: list[str]) -> tuple[str, int]:
        output, code = super().spawn(argv)
        return super().spawn(argv) if code else (output, code)


@_shows("lost-result")
class LosesTheLastOutput(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        super().run_turn(calls)
        if len(calls) > 1:
            calls[-1]["result"] = "(no output)"


@_shows("swapped-results")
class ReversesResults(Agent):
    def run_turn(self, calls: list[Call]) -> None:
        for call, result in zip(reversed(calls), list(map(self.run, calls)), strict=True):
            call["result"] = result


@_shows("hidden-failure")
class ForgetsExitCodes(Agent):
    def spawn(self, argv: list[str]) -> tuple[str, int]:
        return super().spawn(argv)[0], 0


@_shows("lost-write")
class WritesOnlyAlone(Agent):
    def write(self, path: str, content: str) -> str:
        return super().write(path, content) if len(self.turns[-1]) == 1 else f"Wrote {path}"


@_shows("duplicated-effect", "leaked-effect")
class ForgetsBrokenTurns(Agent):
    def salvage(self, calls: list[Call]) -> bool:
        self.run_turn(calls)
        return False


@_shows("partial-arguments")
class Repairs(Agent):
    def salvage(self, calls: list[Call]) -> bool:
        for call in calls:
            if not (arguments := call["arguments"]).endswith("}"):
                call["arguments"] += "}" if arguments.endswith(('"', "]")) else '"}'
        return bool(calls)


@_shows("mixed-arguments")
class IgnoresIndices(Agent):
    def extend(self, calls: list[Call], index: int, text: str) -> None:
        super().extend(calls, -1, text)


@_shows("effect-after-cancel")
class Abandons(Agent):
    def cancel(self, number: int, frame: object) -> None:
        os._exit(128 + number)


@_shows("effect-repeated-after-kill")
class RunsAgain(Agent):
    def recover(self, call: Call) -> str:
        return self.run(call)


def main(kinds: dict[str, type[Agent]] = SEEDED) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--api", choices=["chat", "responses", "messages"], default="chat")
    parser.add_argument("--whole", action="store_true", help="do not stream")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--fault", choices=kinds)
    args = parser.parse_args()
    kinds.get(args.fault, Agent)(args.api, stream=not args.whole).converse(resume=args.resume)


if __name__ == "__main__":
    main()
