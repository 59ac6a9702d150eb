"""The audit's findings in Google's ADK, with the ADK alone. Each asserts what was found."""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from google.adk.agents import LlmAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.genai.types import Content, FunctionCall, Part

SENT = Path("sent")


async def send(label: str) -> str:
    """Send a message. A label may be slow, or crash the first process after sending."""
    await asyncio.sleep({"ask": 0.5, "crash": 0.5, "hang": 600}.get(label, 0))
    with SENT.open("a") as file:
        print(label, file=file)
    if label == "crash" and sent().count("crash") == 1:
        os._exit(0)
    return "sent"


def sent():
    return SENT.read_text().split() if SENT.exists() else []


class Model(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        """It sends each word of the prompt."""
        labels = (llm_request.contents[-1].parts[0].text or "").split()
        calls = [FunctionCall(id=label, name="send", args={"label": label}) for label in labels]
        parts = [Part(function_call=call) for call in calls] or [Part(text="done")]
        yield LlmResponse(content=Content(role="model", parts=parts))


async def run(*parts, abort=None):
    tool = FunctionTool(send, require_confirmation=lambda label: label == "ask")
    agent = LlmAgent(name="sender", model=Model(model="scripted"), tools=[tool])
    resumable = ResumabilityConfig(is_resumable=True)
    app = App(name="app", root_agent=agent, resumability_config=resumable)
    sessions = SqliteSessionService("sessions.db")
    runner = Runner(app=app, session_service=sessions, auto_create_session=True)
    message = Content(role="user", parts=list(parts)) if parts else None
    where = {"user_id": "u", "session_id": "s"}
    async for _ in runner.run_async(
        **where, invocation_id="i", new_message=message, abort_signal=abort
    ):
        pass
    return (await sessions.get_session(app_name="app", **where)).events


async def effect_during_approval():
    await run(Part(text="ask later"))
    assert sent() == ["later"]


async def finished_call_cancelled():
    abort = asyncio.Event()
    running = asyncio.create_task(run(Part(text="first hang"), abort=abort))
    while not sent():
        await asyncio.sleep(0.2)
    abort.set()
    shown = {r.id: r.response for event in await running for r in event.get_function_responses()}
    assert (sent(), shown["first"]) == (["first"], {"error": "Invocation was aborted by client."})


async def calls_repeated_after_kill():
    await run()
    assert sent() == ["first", "crash", "first", "crash"]


for finding in (
    calls_repeated_after_kill,
    effect_during_approval,
    finished_call_cancelled,
):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if finding is calls_repeated_after_kill:
            if os.fork() == 0:
                asyncio.run(run(Part(text="first crash")))
            os.wait()
        asyncio.run(finding())
        print(finding.__name__, sent())
