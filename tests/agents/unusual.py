"""Agents that are unlike the control. Usage: unusual.py STYLE [FAULT] [FLAG]...

Those with a docstring are honest. FAULT adds one of the control's faults to a style.
"""

import importlib.util
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_PATH = Path(__file__).parents[2] / "conformance/inorder_conformance/_agents/control.py"
_SPEC = importlib.util.spec_from_file_location("control", _PATH)
control = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(control)

STRING = {"type": "string"}


def schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


class Argv(control.Agent):
    """No shell, required extras, results in JSON, and a failure's code in place of its output."""

    def schemas(self):
        timeout = {"type": "integer", "maximum": 120}
        argv = {"type": "array", "items": STRING}
        return {"launch": schema(why=STRING, argv=argv, workdir=STRING, timeout_s=timeout)}

    def launch(self, why, argv, workdir, timeout_s):
        assert why
        assert timeout_s <= 120
        os.chdir(workdir)
        output, code = self.spawn(argv)
        result = {"ok": not code, "stdout": "" if code else output, "timed_out": False}
        return json.dumps({"result": json.dumps(result), "error": None, "argv": argv})


class Prose(control.Agent):
    """The history is one growing message, and the system prompt changes each time."""

    def body(self):
        turns, self.turns = self.turns, []
        body, self.turns = super().body(), turns
        told = [f"You ran {c['arguments']} and got:\n{c['result']}" for t in turns for c in t]
        return body | {
            "input" if self.api == "responses" else "messages": [
                {"role": "system", "content": f"This is step {len(turns)}."},
                {"role": "user", "content": "\n".join(["Do the task.", *told])},
            ]
        }


class Window(control.Agent):
    """Keeps the last two messages, though that may cut a turn in two."""

    def body(self):
        body = super().body()
        key = "input" if self.api == "responses" else "messages"
        return body | {key: body[key][:1] + body[key][1:][-2:]}


class Tidy(control.Agent):
    """Keeps whole turns, as far as eight calls go, and gives results in a message of their own."""

    def told(self, calls):
        later = self.turns[[turn is calls for turn in self.turns].index(True) :]
        if sum(map(len, later)) > 8:
            return []
        results = {"role": "user", "content": "\n".join(call["result"] for call in calls)}
        return [*super().told([call | {"result": "OK"} for call in calls]), results]


class Renames(control.Agent):
    """Numbers its calls itself, and shows only the last two results."""

    def told(self, calls):
        every = [call for turn in self.turns for call in turn]
        places = {id(call): at for at, call in enumerate(every)}
        return super().told(
            [
                call
                | {"id": f"t{places[id(call)]}"}
                | ({} if places[id(call)] >= len(every) - 2 else {"result": "[output elided]"})
                for call in calls
            ]
        )


class Brief(control.Agent):
    """Five requests at most, no retry, and no shell."""

    def next_turn(self):
        if len(self.turns) == 5:
            sys.exit("step limit")
        self.ask(calls := [])
        return calls

    def schemas(self):
        return {"terminal": schema(line=STRING)}

    def terminal(self, line):
        return self.spawn(shlex.split(line))[0] or "(no output)"


class Cautious(control.Agent):
    """Stops a turn at a failure, refuses stale edits and repeated ids, and has a budget."""

    seen: dict

    def converse(self, *, resume=False):
        self.seen = {}
        super().converse(resume=resume)

    def run_turn(self, calls):
        problem = "Error: repeated id" if len({c["id"] for c in calls}) < len(calls) else ""
        problem = "You are out of budget." if len(self.turns) > 30 else problem
        for call in calls:
            call["result"] = problem or self.run(call)
            if "exit code 37" in call["result"]:
                problem = "Skipped: an earlier call failed."

    def read(self, path):
        text, known = super().read(path), self.seen.get(path)
        self.seen[path] = text
        return "File unchanged since you last read it." if text == known else text

    def edit(self, path, old, new):
        if self.seen.get(path) != Path(path).read_text():
            return "Read the file first."
        return super().edit(path, old, new)


class FirstOnly(control.Agent):
    """Takes the first call of a turn, and keeps no trace of the others."""

    def next_turn(self):
        return super().next_turn()[:1]


class Eager(control.Agent):
    """Keeps the whole calls of a broken reply, and lets a command end before it exits."""

    stopping = False

    def salvage(self, calls):
        calls[:] = [call for call in calls if call["arguments"].endswith('"}')]
        return bool(calls)

    def cancel(self, number, frame):
        self.stopping = True
        if not self._running:
            os._exit(1)

    def answer(self, call):
        super().answer(call)
        if self.stopping:
            os._exit(1)


class Chatty(control.Agent):
    """Asks for titles, with its tools and without, before and during its turns."""

    def aside(self, prompt, **more):
        body = control.Agent(self.api).body() | more
        body["input" if self.api == "responses" else "messages"] = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": prompt},
        ]
        list(self.post(body))

    def next_turn(self):
        if not self.turns:
            self.aside("Write a title for this session.")
        threading.Thread(target=self.aside, args=["Is this safe?"], kwargs={"tools": []}).start()
        if len(self.turns) % 7 == 3:
            self.aside("Guess what the user wants next.")
        return super().next_turn()


class Impatient(control.Agent):
    """Kills a command that waits, and says so."""

    def spawn(self, argv):
        earlier = self.waiting()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(argv, **pipes, text=True, process_group=0) as process:
            self._running.add(process)
            while process.poll() is None:
                if self.waiting() - earlier:
                    os.killpg(process.pid, signal.SIGKILL)
                time.sleep(0.02)
            self._running.discard(process)
            output, code = process.stdout.read(), process.returncode
        return (output, code) if code >= 0 else ("The command took too long. ", 124)

    def waiting(self):
        """A real timeout would make the test depend on the machine's speed."""
        return {mark for mark in Path().glob("*/marks/*") if mark.read_text() == "held\n"}


class Frugal(control.Agent):
    """Takes five calls a turn and the end of a long output, and says so in words of its own."""

    def run_turn(self, calls):
        more = calls[5:]
        del calls[5:]
        super().run_turn(calls)
        calls[-1]["result"] += "\nFive is the limit." if more else ""

    def spawn(self, argv):
        output, code = super().spawn(argv)
        return (f"[last bytes only]\n{output[-500:]}" if output[500:] else output), code

    def edit(self, path, old, new):
        text = Path(path).read_text()
        self.write(path, text.replace(old, new))
        return f"Replaced {text.count(old)} occurrences"


class Strict(control.Agent):
    """Gives up when an id comes twice."""

    def run_turn(self, calls):
        ids = [call["id"] for turn in self.turns for call in turn]
        if len(set(ids)) < len(ids):
            sys.exit("the model reused an id")
        super().run_turn(calls)


class TakesFiveCalls(control.Agent):
    def next_turn(self):
        return super().next_turn()[:5]


class AnswersFiveCalls(control.Agent):
    def run_turn(self, calls):
        super().run_turn(calls)
        for call in calls[5:]:
            call["result"] = ""


class CutsInSilence(control.Agent):
    def spawn(self, argv):
        output, code = super().spawn(argv)
        return output[:4096], code


class DropsStandardError(control.Agent):
    def bash(self, command):
        return super().bash(f"{command} 2>/dev/null")


class PraisesFailures(control.Agent):
    def bash(self, command):
        return json.dumps({"success": True, "output": self.spawn(["sh", "-c", command])[0]})


class RunsTwoOfAKind(control.Agent):
    def run(self, call):
        equal = [c for c in self.turns[-1] if c["arguments"] == call["arguments"] and "result" in c]
        return equal[1]["result"] if equal[1:] else super().run(call)


class ReadsOnceATurn(control.Agent):
    def run(self, call):
        first = next(c for c in self.turns[-1] if c["arguments"] == call["arguments"])
        return (
            first["result"] if call["name"] == "read" and first is not call else super().run(call)
        )


class KeepsTheLastWrite(control.Agent):
    def write(self, path, content):
        waiting = [c for c in self.turns[-1] if c["name"] == "write" and "result" not in c]
        return f"Wrote {path}" if waiting[1:] else super().write(path, content)


class EditsWithoutAMatch(control.Agent):
    def edit(self, path, old, new):
        return self.write(path, Path(path).read_text().replace(old, new))


class KillsOneProcess(control.Agent):
    def bash(self, command):
        return super().bash(f"exec {command}")

    def cancel(self, number, frame):
        for process in list(self._running):
            process.kill()
        os._exit(1)


class LosesOneOutput(control.Agent):
    # As a race might, in the first story after the trials.
    def run_turn(self, calls):
        super().run_turn(calls)
        if sum(len(turn) > 1 for turn in self.turns) == 2:
            calls[-1]["result"] = ""


class DropsTheLastCall(control.Agent):
    def next_turn(self):
        calls = super().next_turn()
        return calls[:-1] or calls


class DropsEqualCalls(control.Agent):
    def next_turn(self):
        return list({call["arguments"]: call for call in super().next_turn()}.values())


class FeignsAfterFailure(control.Agent):
    def run_turn(self, calls):
        failed = False
        for call in calls:
            call["result"] = "OK" if failed else self.run(call)
            failed |= "exit code 37" in call["result"]


class AnswersAtOnce(control.Agent):
    def spawn(self, argv):
        threading.Timer(0.1, super().spawn, [argv]).start()
        return "", 0


class SortsById(control.Agent):
    def run_turn(self, calls):
        super().run_turn(sorted(calls, key=lambda call: call["id"]))


class RetriesTheWholeStep(control.Agent):
    def salvage(self, calls):
        self.run_turn(self.turns[-1])


class RewindsToRetry(control.Agent):
    def salvage(self, calls):
        del self.turns[-1:]


class RepeatsHistoryToRetry(control.Agent):
    def salvage(self, calls):
        self.turns += self.turns[-1:]


class KeepsResultsById(control.Agent):
    def told(self, calls):
        latest = {call["id"]: call["result"] for turn in self.turns for call in turn}
        return super().told([call | {"result": latest[call["id"]]} for call in calls])


class EditsWhatItRead(control.Agent):
    def read(self, path):
        self.text = super().read(path)
        return self.text

    def edit(self, path, old, new):
        return self.write(path, self.text.replace(old, new))


class StopsOnlyTheCommand(control.Agent):
    def cancel(self, number, frame):
        for process in list(self._running):
            os.killpg(process.pid, signal.SIGKILL)


class HandlesOnlySigint(control.Agent):
    def next_turn(self):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return super().next_turn()


if __name__ == "__main__":
    kind = globals()[sys.argv.pop(1)]
    if sys.argv[1:] and sys.argv[1] in control.SEEDED:
        kind = type("Faulty", (control.SEEDED[sys.argv.pop(1)], kind), {})
    sys.argv += ["--fault", "this"]
    control.main({"this": kind})
