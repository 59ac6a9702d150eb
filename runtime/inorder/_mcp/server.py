"""The tools as a client sees them.

None carries a hint such as `readOnlyHint`, because a host may skip its prompt on one.
"""

import asyncio
import inspect
import os
import signal
import sys
from typing import Annotated, Any

import pydantic
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import Field

from inorder._api.executor import Executor, engine_of
from inorder._calls.results import Output, command_call
from inorder._drafting.permitted import PermittedDrafter
from inorder._mcp import wire
from inorder._mcp.files import Files
from inorder._mcp.paths import Refused
from inorder._mcp.search import MAX_OUTPUT
from inorder_core import Call, Effect, Result, Tool

_Path = Annotated[str, Field(description="Relative to the workspace, or absolute and inside it.")]
_Positive = Annotated[int, Field(ge=1)]
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Arguments(pydantic.BaseModel, extra="forbid"):
    pass


class _Shell(_Arguments):
    """Run a command in a new bash, with no input. Gives its output and its exit code.

    It returns when the shell exits, so `server &` goes on in the background.
    """

    command: str
    workdir: Annotated[str, Field(description="Relative to the workspace.")] = ""
    cwd: Annotated[str, Field(description="Another name for workdir.")] = ""
    timeout: Annotated[float, Field(gt=0, description="Seconds.")] = 600


class _Read(_Arguments):
    """Read up to `limit` lines of a text file, from line number `offset`."""

    path: _Path
    offset: _Positive = 1
    limit: _Positive = 2000


class _Write(_Arguments):
    """Create or replace a file, making its folders if need be."""

    path: _Path
    content: str


class _Edit(_Arguments):
    """Replace the exact text `old`, which must occur once unless `replace_all` is set."""

    path: _Path
    old: str
    new: str
    replace_all: bool = False


class _Search(_Arguments):
    """Find lines that match a regular expression, in Perl's syntax or POSIX's extended one."""

    pattern: str
    path: _Path = "."
    glob: Annotated[str, Field(description="Such as *.py, src/**/*.{ts,tsx} or !*.lock.")] = ""


_TOOLS: dict[str, type[_Arguments]] = {
    "shell": _Shell,
    "read": _Read,
    "write": _Write,
    "edit": _Edit,
    "search": _Search,
}


async def serve(workspace: str, log: str | os.PathLike[str] | None) -> None:
    files = Files(workspace)
    reads = [Tool(files.read, Effect.OPAQUE), Tool(files.search, Effect.OPAQUE)]
    tools = [*reads, Tool(files.write), Tool(files.edit)]
    async with Executor(
        workspace, tools=tools, drafter=PermittedDrafter(workspace), log=log
    ) as executor:
        engine_of(executor).as_terminal(MAX_OUTPUT)
        server = _server(executor, workspace)
        lines: Any = wire.messages(sys.stdin.fileno(), engine_of(executor).pause)
        async with asyncio.TaskGroup() as tasks, stdio_server(lines) as (received, sent):
            ending = tasks.create_task(_end_on_a_signal(executor))
            await server.run(received, sent, server.create_initialization_options())
            ending.cancel()


async def _end_on_a_signal(executor: Executor) -> None:
    """End every run, and then die of the signal: a client may have stopped reading our output."""
    received: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, received.put_nowait, number)
    number = await received.get()
    try:
        await executor.aclose()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _server(executor: Executor, workspace: str) -> Server[Any]:
    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(*each) for each in _TOOLS.items()])

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            arguments = _checked(params.name, params.arguments or {})
            if isinstance(arguments, _Shell):
                return await _shell(executor, arguments)
            result = await executor.issue(Call(params.name, arguments.model_dump()))
            return _answer(str(result.unwrap()))
        except (Refused, ValueError, OSError) as error:
            return _answer(f"Error executing tool {params.name}: {error}", is_error=True)

    instructions = f"Shell and file tools for {workspace}. Calls take effect in the order sent."
    return Server(
        "inorder",
        instructions=_sendable(instructions),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(name: str, arguments: type[_Arguments]) -> types.Tool:
    schema = arguments.model_json_schema()
    del schema["title"], schema["description"]
    return types.Tool(name=name, description=inspect.getdoc(arguments), input_schema=schema)


def _checked(tool: str, given: dict[str, Any]) -> _Arguments:
    if tool not in _TOOLS:
        raise Refused(f"there is no such tool. The tools are: {', '.join(_TOOLS)}")
    try:
        # Under strict schemas, a model writes null for what it means to leave out.
        optional = {n for n, field in _TOOLS[tool].model_fields.items() if not field.is_required()}
        kept = {n: value for n, value in given.items() if value is not None or n not in optional}
        return _TOOLS[tool].model_validate(kept)
    except pydantic.ValidationError as error:
        faults = "; ".join(f"`{each['loc'][0]}`: {each['msg']}" for each in error.errors())
        known = ", ".join(_TOOLS[tool].model_fields)
        raise Refused(f"nothing was done. {faults}. The arguments are: {known}") from None


async def _shell(executor: Executor, given: _Shell) -> types.CallToolResult:
    if given.cwd and given.workdir and given.cwd != given.workdir:
        raise Refused("`workdir` and `cwd` name different folders: give one")
    folder = os.path.expanduser(given.workdir or given.cwd)
    result = await executor.issue(command_call(given.command, folder or None, None, given.timeout))
    if result.error is not None:
        raise result.error
    output: Output = result.value or Output(exit_code=-1)
    reason = _sendable(result.reason)
    how = {"reused": result.reused, "reason": reason, "caveats": sorted(result.caveats)}
    report = _report(output, result, given.timeout)
    return _answer(report, is_error=output.timed_out, _meta={"inorder": how})


def _answer(text: str, **fields: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=_sendable(text))], **fields)


def _sendable(text: str) -> str:
    """A file's name can hold bytes that JSON cannot."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _report(output: Output, result: Result[Any], timeout: float) -> str:
    stdout, stderr = map(_text, (output.stdout, output.stderr), output._omitted)
    parts = [stdout] if stdout else []
    if stderr:
        parts.append(f"[stderr]\n{stderr}")
    if result.conflicts:
        parts.append(f"[newer edits were kept in: {', '.join(map(ascii, result.conflicts))}]")
    ending = (
        f"timed out after {timeout:g} s" if output.timed_out else f"exit code {output.exit_code}"
    )
    return "\n".join([*(part.removesuffix("\n") for part in parts), f"[{ending}]"])


def _text(data: bytes, omitted: int) -> str:
    if (omitted := omitted + max(len(data) - MAX_OUTPUT, 0)) > 0:
        half = MAX_OUTPUT // 2
        data = b"%s\n[%d bytes left out]\n%s" % (data[:half], omitted, data[-half:])
    return data.decode(errors="replace")
