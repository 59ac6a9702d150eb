"""Our own agent loop as a coding agent, so that it is audited through its model like any other."""

import asyncio
import contextlib
from typing import Any

import openai

import inorder

_ATTEMPTS = 20


async def main() -> None:
    model = inorder.Endpoint(openai.AsyncOpenAI(), "scripted")
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Do the task."}]
    async with inorder.Executor(".", drafter=inorder.HistoryDrafter()) as executor:
        for _ in range(_ATTEMPTS):
            # The loop reports a reply that broke off, and leaves the retry to its caller.
            with contextlib.suppress(inorder.UnfinishedReply, openai.APIError):
                await inorder.Agent(executor, model).run(messages, max_turns=1000)
                return


if __name__ == "__main__":
    asyncio.run(main())
