"""Tell an adapter's own mistakes from its runtime's faults.

Before a runtime is first accused, it is given a few calls alone, with nothing drafted, changed or
repeated. A reply to those that has the wrong shape can only be the adapter's doing.
"""

from collections.abc import Iterator, Set

from inorder_conformance._commands import COMPLAINT
from inorder_conformance._history import History
from inorder_conformance._serve import Message
from inorder_conformance._story import Act, Story, Turn, act, file

_NAME, _TEXT = "plainest", "its-content"


def plainest(form: str, can: Set[str]) -> Story:
    calls = [act("read", path=_NAME)]
    if form == "commands":
        calls += [act("read", path=f"no-{_NAME}"), act("script", name="bash")]
        codes = ("0", "3") if "diagnostics" in can else ()
        calls += (act("complain", text=_TEXT, code=code) for code in codes)
    return Story({_NAME: file(_TEXT)}, tuple(Turn((call,)) for call in calls), form)


def mistake(story: Story, history: History) -> str | None:
    """What the adapter did wrong in the plainest story, in words that follow "the adapter"."""
    for call, results in zip(story.acts(), history.replies, strict=True):
        if len(results) > 1:
            return f"gave {len(results)} results for one call. Give each call exactly one"
        if found := next(_misshapen(call, results[0]), None):
            return found
    return None


def _misshapen(call: Act, result: Message) -> Iterator[str]:
    value, ok = result.get("value"), result["status"] == "ok"
    shown = f"{value!r:.100}"
    if call.tool == "complain":
        for field in ("exit_code", "stderr", "value"):
            if field not in result:
                yield (
                    f"declares diagnostics, and gave no {field} for a command that exits with"
                    f" {call.args['code']}. Give it, or drop diagnostics from the capabilities"
                )
        if ok != (result["exit_code"] == 0):
            yield f"gave the status {result['status']} with the exit code {result['exit_code']}"
        if COMPLAINT in str(value):
            yield "put a command's standard error into its value. Give standard output alone"
    if not ok:
        return
    if value is None:
        yield 'gave the status "ok" with no value. Put what the tool gave in "value"'
    if not isinstance(value, str):
        yield f"gave {shown} for a tool that gives text. Give the text itself"
    text = str(value).rstrip()
    if call.tool == "script" and not text:
        yield "does not run commands with bash. Run each as bash -c COMMAND"
    if call.args.get("path") == _NAME and text == "absent":
        yield "found no file where there is one. Run tools in the story's workspace, with a PATH"
    wanted = _TEXT if call.args.get("path") == _NAME else "absent"
    if call.tool == "read" and text != wanted and wanted in text:
        yield (
            f"gave {shown} where the tool gave {wanted!r}. Give the value, or the command's"
            " standard output, with nothing around it"
        )
