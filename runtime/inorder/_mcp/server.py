"""The tools as a client sees them.

None carries a hint such as `readOnlyHint`, because a host may skip its prompt on one.
"""

from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import Field

from inorder._api.executor import Executor
from inorder._calls.results import CommandResult, StrPath
from inorder._mcp.files import MAX_OUTPUT, Files, Refused
from inorder._mcp.permitted import PermittedDrafter
from inorder_core import Call, Effect, Tool

_Path = Annotated[str, Field(description="Relative to the workspace, or absolute and inside it.")]
_Positive = Annotated[int, Field(ge=1)]


async def serve(workspace: str, log: StrPath | None) -> None:
    files = Files(workspace)
    reads = [Tool(files.read, Effect.OPAQUE), Tool(files.search, Effect.OPAQUE)]
    tools = [*reads, Tool(files.write), Tool(files.edit)]
    async with Executor(workspace, tools=tools, drafter=PermittedDrafter(), log=log) as executor:
        await _server(executor, workspace).run_stdio_async()


def _server(executor: Executor, workspace: str) -> MCPServer[Any]:
    instructions = f"Shell and file tools for {workspace}. Calls take effect in the order sent."
    server: MCPServer[Any] = MCPServer("inorder", instructions=instructions, log_level="WARNING")

    async def call(tool: str, **args: Any) -> str:
        try:
            return str((await executor.issue(Call(tool, args))).unwrap())
        except (Refused, ValueError, OSError) as error:
            raise ToolError(str(error)) from None

    @server.tool()
    async def shell(
        command: str,
        cwd: Annotated[str, Field(description="Relative to the workspace.")] = "",
        timeout: Annotated[float, Field(gt=0, description="Seconds.")] = 600,
    ) -> CallToolResult:
        """Run a command in a new bash, with no input. Gives its output and its exit code."""
        try:
            result = await executor.run(command, cwd or None, timeout=timeout)
        except (ValueError, OSError) as error:
            raise ToolError(str(error)) from None
        how = {"reused": result.reused, "reason": result.reason, "caveats": sorted(result.caveats)}
        return CallToolResult(
            content=[TextContent(text=_report(result, timeout))],
            is_error=result.timed_out,
            _meta={"inorder": how},
        )

    @server.tool(structured_output=False)
    async def read(path: _Path, offset: _Positive = 1, limit: _Positive = 2000) -> str:
        """Read up to `limit` lines of a text file, from line number `offset`."""
        return await call("read", path=path, offset=offset, limit=limit)

    @server.tool(structured_output=False)
    async def write(path: _Path, content: str) -> str:
        """Create or replace a file, making its folders if need be."""
        return await call("write", path=path, content=content)

    @server.tool(structured_output=False)
    async def edit(path: _Path, old: str, new: str, replace_all: bool = False) -> str:
        """Replace the exact text `old`, which must occur once unless `replace_all` is set."""
        return await call("edit", path=path, old=old, new=new, replace_all=replace_all)

    @server.tool(structured_output=False)
    async def search(pattern: str, path: _Path = ".", glob: str = "") -> str:
        """Find lines that match a POSIX extended regular expression, in files named like `glob`."""
        return await call("search", pattern=pattern, path=path, glob=glob)

    return server


def _report(result: CommandResult, timeout: float) -> str:
    parts = [_text(result.stdout)] if result.stdout else []
    if result.stderr:
        parts.append(f"[stderr]\n{_text(result.stderr)}")
    if result.conflicts:
        parts.append(f"[newer edits were kept in: {', '.join(map(ascii, result.conflicts))}]")
    ending = (
        f"timed out after {timeout:g} s" if result.timed_out else f"exit code {result.exit_code}"
    )
    return "\n".join([*(part.removesuffix("\n") for part in parts), f"[{ending}]"])


def _text(data: bytes) -> str:
    if len(data) > MAX_OUTPUT:
        half = MAX_OUTPUT // 2
        data = b"%s\n[%d bytes left out]\n%s" % (data[:half], len(data) - 2 * half, data[-half:])
    return data.decode(errors="replace")
