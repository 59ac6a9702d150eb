"""Agents that are written in other ways than the control. Usage: unusual.py STYLE [FAULT] [FLAG]...

Every style is honest. With a fault of the control's, it must still be convicted.
"""

import importlib.util
import json
import os
import shlex
import signal
import sys
import threading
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
        timer = threading.Timer(0.3, lambda: [self.stop(each) for each in list(self._running)])
        timer.start()
        output, code = super().spawn(argv)
        timer.cancel()
        return (output, code) if code >= 0 else ("The command took too long. ", 124)

    def stop(self, process):
        os.killpg(process.pid, signal.SIGKILL)


STYLES = {
    kind.__name__: kind for kind in control.Agent.__subclasses__() if kind.__module__ == __name__
}

if __name__ == "__main__":
    kind = STYLES[sys.argv.pop(1)]
    if sys.argv[1:] and sys.argv[1] in control.SEEDED:
        kind = type("Faulty", (control.SEEDED[sys.argv.pop(1)], kind), {})
    sys.argv += ["--fault", "this"]
    control.main({"this": kind})
