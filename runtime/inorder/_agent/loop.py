"""The agent loop."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from inorder._agent.macro_commit import Chain, MacroCommit
from inorder._agent.messages import Message
from inorder._agent.messages import render as default_render
from inorder._agent.models import Model, checked_model
from inorder._agent.replies import UnfinishedReply
from inorder._agent.reviewed_chunks import Chunk, ReviewedChunks
from inorder._agent.run_ahead import Branch, Predict, RunAhead
from inorder._agent.schemas import describe
from inorder._agent.session import Session, Turn
from inorder._agent.transcript import Transcript
from inorder._api.executor import Executor, engine_of
from inorder._calls.schemas import parameters_by_name
from inorder_core import Result
from inorder_core.driver import Chooser


class Agent:
    """Asks a model, runs its calls on an executor, and repeats until it gives a final message.

    Without a `mode`, the history is exactly that of a loop that runs one call at a time.
    `docs/how-to/agent.md` has the options.
    """

    def __init__(
        self,
        executor: Executor,
        model: Model,
        *,
        tools: Iterable[Mapping[str, Any]] | None = None,
        render: Callable[[Result], str] = default_render,
        run_ahead: int = 0,
        predict: Predict | None = None,
        mode: MacroCommit | ReviewedChunks | None = None,
    ) -> None:
        if not isinstance(executor, Executor):
            raise TypeError(f"executor must be an inorder.Executor, not {executor!r}")
        if not isinstance(mode, MacroCommit | ReviewedChunks | None):
            raise TypeError(f"mode must be a MacroCommit, a ReviewedChunks or None, not {mode!r}")
        if type(run_ahead) is not int or run_ahead < 0:
            raise ValueError(f"run_ahead is a number of branches, 0 or more, not {run_ahead!r}")
        if predict is not None and not run_ahead:
            raise ValueError("predict serves run-ahead, which is off: set run_ahead to 1 or more")
        if run_ahead and isinstance(mode, ReviewedChunks):
            raise ValueError("in reviewed chunks the model does not follow a call: drop run_ahead")
        self._engine, self._model = engine_of(executor), checked_model("model", model)
        self._tools = None if tools is None else [dict(tool) for tool in tools]
        offered = parameters_by_name(self._tools or ()).keys()
        if offered and (unknown := offered - parameters_by_name(describe(self._engine)).keys()):
            raise ValueError(f"tools describes {min(unknown)!r}, which the executor does not have")
        self._render, self._mode = render, mode
        self._run_ahead = RunAhead(run_ahead, predict) if run_ahead else None

    async def run(self, messages: str | list[Message], *, max_turns: int = 100) -> Transcript:
        """Continue a conversation, or start one with a user's message.

        A list grows in place, so it holds every call made even if this raises or is cancelled.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not (isinstance(messages, list) and all(isinstance(m, dict) for m in messages)):
            raise TypeError("messages must be a string, or a list of chat messages as dictionaries")
        if type(max_turns) is not int or max_turns < 1:
            raise ValueError(f"max_turns must be a whole number above 0, not {max_turns!r}")
        self._engine.enter()
        tools = describe(self._engine) if self._tools is None else self._tools
        session = Session(self._engine, self._model, tools, self._render, messages)
        try:
            with self._engine.telling(session):
                await self._play(session, max_turns)
        except UnfinishedReply as error:
            error.transcript = session.transcript
            raise
        return session.transcript

    async def _play(self, session: Session, max_turns: int) -> None:
        if isinstance(self._mode, ReviewedChunks):
            await self._review(session, self._mode, max_turns)
        elif isinstance(self._mode, MacroCommit):
            self._engine.enable(Chooser.MACRO)
            chain = Chain(self._mode, session)
            try:
                await self._converse(session, chain, max_turns)
            finally:
                await chain.close()
        else:
            await self._converse(session, None, max_turns)

    async def _review(self, session: Session, mode: ReviewedChunks, max_turns: int) -> None:
        self._engine.enable(Chooser.DRAFTER, Chooser.REVIEWER)
        for _ in range(max_turns):
            if session.transcript.text is None:
                await Chunk(mode, session).play()

    async def _converse(self, session: Session, chain: Chain | None, max_turns: int) -> None:
        branch: Branch | None = None
        for left in reversed(range(max_turns)):
            if chain is not None:
                chain.start()
            message = None if branch is None else await branch.reply()
            message = message or await session.ask_agent(None if chain is None else chain.stream)
            if "tool_calls" not in message:
                session.conclude(message)
                return
            turns = [Turn(message)] if chain is None else await chain.turns(message)
            slots, branch = session.issue(turns), None
            if self._run_ahead is not None and len(turns) == 1 and left:
                branch = await self._run_ahead.finish(session, slots)
            else:
                await session.finish(slots)
            if chain is not None:
                await chain.advance(slots)
