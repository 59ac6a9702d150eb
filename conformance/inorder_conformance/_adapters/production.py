"""The production executor under `inorder.Agent`, with commands and with function tools.

The adapter plays only the models: the agent's own, a macro's drafter, the weak model and the
reviewer. What it reports of a turn is what the loop put into the conversation.
"""

import asyncio
import contextlib
import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import inorder
import inorder_core as core
from inorder._api.bridge import Bridge
from inorder._api.executor import engine_of
from inorder._calls.results import Output, command_call
from inorder._executor.driver import Listener
from inorder_conformance import Adapter, Call, Declaration, Result, Tool
from inorder_conformance._adapters import embedding

_CAPABILITIES = (
    *("functions", "commands", "drafts", "chains", "batches", "guesses", "timeouts", "revisions"),
    *("approval", "cancellation", "restart", "macros", "review", "diagnostics", "settings"),
    *("faults", "opaque", "amendments", "undeclared", "recovery", "sharing"),
)
_LONGEST_MACRO = 4

Message = dict[str, Any]


def _native(call: Call) -> core.Call:
    """The call as a model could write it: in JSON, which has no tuple."""
    if call.command:
        return command_call(call.command, call.cwd, dict(call.env), call.timeout)
    args = {n: {"$tuple": list(v)} if isinstance(v, tuple) else v for n, v in call.args.items()}
    return core.Call(call.tool, args)


def _function(call: Call) -> dict[str, str]:
    native = _native(call)
    return {"name": native.tool, "arguments": json.dumps(dict(native.args))}


def _asking(calls: Sequence[Call]) -> Message:
    tool_calls = [{"id": c.id, "type": "function", "function": _function(c)} for c in calls]
    return {"tool_calls": tool_calls} if calls else {"content": "Done."}


def _result(call: Call, result: core.Result) -> Result:
    output = result.value
    if isinstance(output, Output) and output.timed_out:
        return call.ended("timeout")
    if not isinstance(output, Output) or result.outcome is not core.Outcome.COMMITTED:
        return embedding.result_of(call, result)
    return call.exited(output.exit_code, output.stdout, output.stderr)


def _library(calls: Sequence[Call]) -> str:
    """A library in which each start of these tools is a macro, whatever the arguments."""
    slots = iter(range(1, 100))
    steps = [
        {"tool": native.tool, "arguments": {name: f"${next(slots)}" for name in native.args}}
        for native in map(_native, calls[:_LONGEST_MACRO])
    ]
    macros = [
        {"history": [], "anchor": steps[0], "then": steps[1:end], "right": 9, "chances": 9}
        for end in range(2, len(steps) + 1)
    ]
    thresholds = {"min_chances": 3, "delta": 0.05, "tau": 0.5}
    head = {"format": "inorder-macros", "version": 2, "drafter": "scripted"}
    return json.dumps({**head, "thresholds": thresholds, "macros": macros, "rules": []})


class _Run:
    """One turn of the loop, whose model waits to be told what to say."""

    def __init__(
        self,
        executor: inorder.Executor,
        tools: set[str],
        offered: Sequence[Call] = (),
        mode: inorder.MacroCommit | inorder.ReviewedChunks | None = None,
    ) -> None:
        self.offered, self.mode = offered, mode
        self.prompt: asyncio.Future[list[Message]] = asyncio.Future()
        self.reply: asyncio.Future[Message] = asyncio.Future()
        self._results: list[core.Result] = []
        self._messages: list[Message] = [{"role": "user", "content": "Go."}]
        schemas = [{"type": "function", "function": {"name": name}} for name in sorted(tools)]
        agent = inorder.Agent(executor, self._model, tools=schemas, render=self._render, mode=mode)
        self.task = asyncio.create_task(agent.run(self._messages, max_turns=1))

    async def _model(self, messages: list[Message], tools: list[Any]) -> Message:
        if self.prompt.done():  # it is asked to mend a chunk, and has nothing to add
            return _asking(())
        self.prompt.set_result(messages)
        return await self.reply

    def _render(self, result: core.Result) -> str:
        self._results.append(result)
        return str(len(self._results) - 1)

    async def asked(self) -> None:
        either: list[asyncio.Future[Any]] = [self.prompt, self.task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)

    async def history(self, issued: Sequence[Call] = ()) -> list[Result]:
        with contextlib.suppress(asyncio.CancelledError):
            await self.task
        asked = {c["id"]: c for m in self._messages for c in m.get("tool_calls", ())}
        unmet, results = [*issued, *self.offered[bool(issued) :]], []
        for message in self._messages:
            if message["role"] == "tool":
                function, text = asked[message["tool_call_id"]]["function"], message["content"]
                call = next(call for call in unmet if _function(call) == function)
                unmet.remove(call)
                if text.isdigit():
                    results.append(_result(call, self._results[int(text)]))
                else:  # the loop's own words
                    results.append(
                        call.ended("cancelled" if "interrupt" in text else "error", text)
                    )
        return results


class Production(Adapter, Listener):
    def __init__(self, clock_lease: float) -> None:
        version = importlib.metadata.version("inorder")
        self.declaration = Declaration("inorder", version, _CAPABILITIES, clock_lease=clock_lease)
        self._bridge = Bridge()

    def begin(self) -> None:
        session = self.session
        approve = self._approve if any(call.approval for call in session.calls) else None
        log = session.state / "log"
        if session.form == "commands":
            lease = self.declaration.clock_lease
            executor = inorder.Executor(
                session.workspace, clock_lease=lease, approve=approve, log=log
            )
        else:
            executor = inorder.Executor(
                tools=embedding.core_tools(session),
                store=embedding.FileStore(session),
                outside=embedding.outside(session),
                approve=approve,
                log=log,
                journal=session.state / "journal",
            )
        self._executor = executor
        self._tools = {_native(call).tool for call in session.calls}
        self._memory = embedding.Memory(session)
        self._run: _Run | None = None
        self._unissued: list[Call] = []
        self._issued: list[tuple[Call, inorder.Ticket]] = []
        self._guessed: Sequence[Call] = ()
        self._drafts = 0

    # What the executor tells

    def issued(self, ticket: inorder.Ticket) -> None:
        if self._unissued:
            self._issued.append((self._unissued.pop(0), ticket))
            if self._guessed and len(self._issued) == 1:
                asyncio.get_running_loop().call_soon(self._assume, ticket)

    def answered(self, ticket: inorder.Ticket, result: core.Result, reused: object) -> None:
        for call in (call for call, its in self._issued if its is ticket and not call.then_append):
            self._memory.note(_result(call, result))

    async def _approve(self, native: core.Call) -> bool:
        asked = [call for call, ticket in self._issued if ticket.call is native and call.approval]
        return not asked or await asyncio.to_thread(
            embedding.approved, self.session, asked[0], native
        )

    # Drafts

    def draft(self, calls: Sequence[Call]) -> None:
        if calls[0].guess is not None:  # only an issued call's observation can be predicted
            self._guessed, calls = calls, calls[:1]
        self._bridge.call(self._executor.speculate, *map(_native, calls))

    def _assume(self, ticket: inorder.Ticket) -> None:
        (first, *rest), self._guessed = self._guessed, ()
        if ticket.call == _native(first):
            engine, text = engine_of(self._executor), first.guess or ""
            token = engine.token(Output(text.encode()) if first.command else text)
            engine.speculate(map(_native, rest), guess=(ticket, token))

    def settle(self) -> None:
        self._bridge.call(self._settle)

    async def _settle(self) -> None:
        if self._run is not None:
            await self._run.asked()
        while True:  # a macro's chain is drafted a call at a time, as each ends
            drafts = self._drafts
            await self._executor.settle()
            for _ in range(10 if self._run else 0):
                await asyncio.sleep(0)
            if drafts == self._drafts:
                return

    # Turns

    def turn(self, calls: Sequence[Call]) -> list[Result]:
        settled = self._memory.settled(calls, [each.outcome for each in self._executor.recovered])
        rest = calls[len(settled) :]
        try:
            return [*settled, *(self._bridge.call(self._turn, rest) if rest else ())]
        except core.BrokenStore as error:
            self._run = None
            return embedding.refusal(self.session, calls, error)

    async def _turn(self, calls: Sequence[Call]) -> list[Result]:
        run = self._run
        if run is None or not isinstance(run.mode, inorder.MacroCommit):
            run = await self._start()
        self._unissued, self._issued = list(calls), []
        run.reply.set_result(_asking(calls))
        with engine_of(self._executor).telling(self):
            results = await run.history(calls)
        self._run = None
        return results

    async def _start(self, *how: Any) -> _Run:
        await self._stop()
        for _, ticket in self._issued if how else ():
            await ticket  # a mode is switched on only once a cancelled tool has ended
        self._run = _Run(self._executor, self._tools, *how)
        return self._run

    async def _stop(self) -> None:
        if (run := self._run) is not None:
            self._run = None
            run.task.cancel()
            await run.history()

    def cancel(self) -> None:
        self._bridge.call(self._cancel)

    async def _cancel(self) -> None:
        if self._run is not None and self._issued:
            self._run.task.cancel()

    def revise(self, tool: Tool) -> None:
        self._bridge.call(self._executor.register, embedding.core_tool(tool, self.session))

    # Calls that somebody else chose

    def macro(self, calls: Sequence[Call]) -> None:
        async def drafter(messages: list[Message], tools: list[Any]) -> Message:
            self._drafts += 1
            return _asking(calls[sum(message["role"] == "tool" for message in messages) :][:1])

        library = self.session.state / "macros.json"
        library.write_text(_library(calls), encoding="utf-8")
        self._bridge.call(self._start, calls, inorder.MacroCommit(library, drafter=drafter))

    def propose(self, calls: Sequence[Call]) -> None:
        async def weak(messages: list[Message], tools: list[Any]) -> Message:
            return _asking(calls)

        mode = inorder.ReviewedChunks(weak, length=len(calls), review_reads=True)
        self._bridge.call(self._start, calls, mode)

    def review(self, accept: int) -> list[Result]:
        return self._bridge.call(self._review, accept)

    async def _review(self, accept: int) -> list[Result]:
        run = self._run
        if run is None or not isinstance(run.mode, inorder.ReviewedChunks):
            return []
        await run.asked()
        if run.prompt.done():
            shown = len(json.loads(run.prompt.result()[-1]["content"])["draft"])
            run.reply.set_result({"content": json.dumps({"accept": min(accept, shown)})})
        self._run = None
        return await run.history()

    def end(self) -> Path:
        self._bridge.call(self._stop)
        self._bridge.call(self._executor.aclose)
        return self.session.state / "log"
