"""`inorder mcp`, through the SDK's own client."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from inorder import Call, HistoryDrafter, Step
from inorder._drafting.permitted import PermittedDrafter
from inorder._mcp.files import Files
from inorder._mcp.paths import Refused
from inorder_core._log.reader import read_log
from inorder_core._log.replay import replay


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def session(workspace, scenario):
    async def main():
        arguments = ["-m", "inorder", "mcp", str(workspace), "--log", f"{workspace}.log"]
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

            async def call(tool, **args):
                result = await client.call_tool(tool, args)
                call.last = result
                return result.content[0].text

            await scenario(call, client)

    asyncio.run(main())
    assert replay(read_log(f"{workspace}.log")).breach is None


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def test_the_tools_work_in_the_order_sent_and_carry_no_permission_hints(workspace):
    async def scenario(call, client):
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations for tool in tools} == dict.fromkeys(
            ["shell", "read", "write", "edit", "search"]
        )
        assert await asyncio.gather(
            call("write", path="d/a.txt", content="one\n"),
            call("shell", command="sleep 0.2; echo two >> d/a.txt; echo hm >&2; exit 3"),
            call("edit", path="d/a.txt", old="two", new="2"),
            call("read", path="d/a.txt"),
            call("search", pattern="^[0-9]"),
        ) == [
            "Wrote 4 bytes to d/a.txt.",
            "[stderr]\nhm\n[exit code 3]",
            "Made 1 replacement in d/a.txt.",
            "one\n2\n",
            "d/a.txt:2:2",
        ]
        assert "outside the workspace" in await call("read", path="../work.log")
        assert call.last.is_error
        assert "timed out after 0.2 s" in await call("shell", command="sleep 60", timeout=0.2)
        assert "bytes left out" in await call("shell", command="seq 100000")

    session(workspace, scenario)


def test_a_repeated_command_runs_early_after_an_edit(workspace):
    test = "for ((i = 0; i < 200000; i++)); do :; done; cat a.txt"

    async def scenario(call, client):
        await call("write", path="a.txt", content="0")
        await call("shell", command=test)
        for round in range(1, 6):
            await call("edit", path="a.txt", old=str(round - 1), new=str(round))
            await asyncio.sleep(0.5 * round)
            assert await call("shell", command=test) == f"{round}\n[exit code 0]"
            if call.last.meta["inorder"]["reused"]:
                return
        pytest.fail(f"never reused: {call.last.meta}")

    session(workspace, scenario)


def test_a_cancelled_command_is_ended_and_the_next_is_served(workspace):
    async def scenario(call, client):
        command = "echo $$ > pid.new; mv pid.new pid; sleep 600; touch late"
        running = asyncio.create_task(call("shell", command=command))
        await until((workspace / "pid").exists)
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
        assert await call("shell", command="ls") == "pid\n[exit code 0]"
        await until(lambda: not Path("/proc", (workspace / "pid").read_text().strip()).exists())

    session(workspace, scenario)


def test_only_commands_that_the_host_let_through_are_drafted():
    drafter = PermittedDrafter()
    write = Step(Call("write", {"path": "check.py", "content": "print(1)"}))
    run = Call("bash", {"command": "python check.py"})
    unbound = HistoryDrafter()
    for each in (drafter, unbound):
        each.observe(Step(Call("bash", {"command": "python -V"}), seconds=0.1))
        each.observe(write)
    assert run in [draft.calls[-1] for draft in unbound.draft()]
    assert run not in [draft.calls[-1] for draft in drafter.draft()]
    drafter.observe(Step(run, seconds=2))
    drafter.observe(write)
    assert run in [draft.calls[-1] for draft in drafter.draft()]


@pytest.mark.parametrize("path", ["../secret", "link", "up/secret", "dangling", "{outside}"])
def test_no_file_tool_leaves_the_workspace(workspace, path):
    secret = workspace.parent / "secret"
    secret.write_text("hidden")
    for name, target in {"link": secret, "up": "..", "dangling": "../new"}.items():
        (workspace / name).symlink_to(target)
    files, path = Files(str(workspace)), path.format(outside=secret)
    for attempt in (
        lambda: files.read(path, 1, 9),
        lambda: files.write(path, "x"),
        lambda: files.edit(path, "hidden", "x", False),
        lambda: asyncio.run(files.search("hidden", path, "")),
    ):
        with pytest.raises(Refused, match="outside the workspace"):
            attempt()
    assert asyncio.run(files.search("hidden", ".", "")) == "No matches."
    assert (secret.read_text(), sorted(os.listdir(workspace.parent))) == (
        "hidden",
        ["secret", "work"],
    )


@pytest.mark.parametrize("path", ["loop/../up", "loop/../up/secret", "through-loop"])
def test_a_symlink_loop_hides_no_way_out(workspace, path):
    (workspace.parent / "secret").write_text("hidden")
    for name, target in {"loop": "loop", "up": "..", "through-loop": "loop/../up"}.items():
        (workspace / name).symlink_to(target)
    files = Files(str(workspace))
    with pytest.raises(Refused):
        asyncio.run(files.search("hidden", path, ""))
    with pytest.raises(Refused):
        files.read(path, 1, 9)


def test_a_link_that_appears_after_the_check_is_not_followed(workspace, monkeypatch):
    (workspace / "up").symlink_to("..")
    monkeypatch.setattr(Files, "inside", lambda self, path: path)
    with pytest.raises(Refused):
        Files(str(workspace)).write("up/new", "x")
    assert os.listdir(workspace.parent) == ["work"]


def test_an_edit_keeps_the_encoding_line_ends_mode_and_an_inner_link(workspace):
    (workspace / "a").write_bytes(b"\xef\xbb\xbfcaf\xe9\r\none\r\ntwo\r\n")
    (workspace / "a").chmod(0o751)
    (workspace / "link").symlink_to("a")
    Files(str(workspace)).edit("link", "one\ntwo", "1\n2\n3", False)
    assert (workspace / "a").read_bytes() == b"\xef\xbb\xbfcaf\xe9\r\n1\r\n2\r\n3\r\n"
    assert ((workspace / "a").stat().st_mode & 0o777, (workspace / "link").is_symlink()) == (
        0o751,
        True,
    )


def test_what_cannot_be_done_is_refused_and_changes_nothing(workspace):
    (workspace / "a").write_text("x x")
    os.mkfifo(workspace / "pipe")
    files = Files(str(workspace))
    for attempt, message in [
        (lambda: files.edit("a", "x", "y", False), "occurs 2 times"),
        (lambda: files.edit("a", "z", "y", False), "does not occur"),
        (lambda: files.read("pipe", 1, 1), "not a regular file"),
        (lambda: files.read("gone", 1, 1), "No such file"),
        (lambda: files.read("a", 2, 1), "has only 1 lines"),
        (lambda: files.write(".", ""), "not a regular file"),
        (lambda: asyncio.run(files.search("(", ".", "")), "Unmatched"),
    ]:
        with pytest.raises(Refused, match=message):
            attempt()
    assert ((workspace / "a").read_text(), sorted(os.listdir(workspace))) == ("x x", ["a", "pipe"])


def test_reads_and_searches_are_bounded(workspace):
    (workspace / "-n.txt").write_text("".join(f"{n}\n" for n in range(1, 50_001)))
    files = Files(str(workspace))
    assert files.read("-n.txt", 2, 2) == "2\n3\n[49997 more lines, from 4]"
    assert asyncio.run(files.search("^7$", "-n.txt", "")) == "-n.txt:7:7"
    assert asyncio.run(files.search("^7$", ".", "*.py")) == "No matches."
    assert asyncio.run(files.search(".", ".", "")).endswith("[more matches: narrow the search]")


def test_a_search_shows_each_match_as_it_is(workspace):
    (workspace / "odd").write_text("x\fy\u2028./z\r\n")
    (workspace / "long").write_text("q" * 200_000 + "\n")
    files = Files(str(workspace))
    assert asyncio.run(files.search("^x", ".", "")) == "odd:1:x\fy\u2028./z"
    assert asyncio.run(files.search("^q", ".", "")).startswith("long:1:qqq")


def test_a_folders_name_is_not_written_as_a_file(workspace):
    with pytest.raises(Refused, match="names a folder"):
        Files(str(workspace)).write("new/", "")
    assert list(workspace.iterdir()) == []
