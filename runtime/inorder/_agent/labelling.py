"""A model as the drafter that macros are labelled against."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence

from inorder._agent.messages import call_in, messages_of
from inorder._agent.models import Endpoint, Schema, Usage, ask
from inorder._agent.replies import UnfinishedReply
from inorder._macros.mining import NextCall
from inorder._macros.moves import Done, Episode, Move
from inorder_core import Call

_JSON_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object"}


@contextlib.contextmanager
def labeller(base_url: str, model: str, episodes: Sequence[Episode]) -> Iterator[NextCall]:
    """Asks the model for each next call. A failed request is an error, never a wrong label."""
    try:
        import openai
    except ImportError:
        raise ValueError("--base-url needs the client: pip install 'inorder[openai]'") from None
    tools = _inferred_tools(episodes)
    key = os.environ.get("OPENAI_API_KEY") or "none"
    with openai.OpenAI(base_url=base_url, api_key=key) as client, asyncio.Runner() as runner:
        endpoint = Endpoint(client, model, stream=False)

        def next_call(moves: Sequence[Move]) -> Call | None:
            try:
                reply = runner.run(ask(endpoint, messages_of(moves), tools, Usage()))
            except UnfinishedReply:
                return None
            except openai.OpenAIError as error:
                raise ConnectionError(f"{model} at {base_url} failed: {error}") from error
            try:
                return call_in(reply["tool_calls"][0])
            except (KeyError, ValueError):
                return None

        yield next_call


def _inferred_tools(episodes: Sequence[Episode]) -> list[Schema]:
    """Recordings hold no schemas, so they are made from the calls."""
    properties: dict[str, Schema] = {}
    for move in (move for episode in episodes for move in episode.moves):
        if isinstance(move, Done):
            known = properties.setdefault(move.call.tool, {})
            for name, value in move.call.args.items():
                if value is not None:
                    items: Schema = {"items": {}} if isinstance(value, list) else {}
                    known[name] = {"type": _JSON_TYPES.get(type(value), "number")} | items
    return [
        {
            "type": "function",
            "function": {"name": name, "parameters": {"type": "object", "properties": known}},
        }
        for name, known in properties.items()
    ]
