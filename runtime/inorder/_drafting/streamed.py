"""Starting a call while the model is still writing the rest of its turn."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import attrs

from inorder_core import Call


class _Streaming(Protocol):
    def _stream(self, call: Call) -> None: ...


@attrs.define
class _Partial:
    name: str = ""
    id: str | None = None
    pieces: list[str] = attrs.Factory(list)
    offered: int | None = None
    """How many pieces it had when it was last looked at as final."""


class StreamedCalls:
    """Watches a model's stream, and makes each call a candidate once its arguments are final.

    `feed` takes the chunks of OpenAI's chat completions, the events of its Responses API, or
    Anthropic's message events, as objects or as dictionaries. Nothing is issued: the agent still
    does that when the turn ends. `adapt` turns the model's call into the one that the agent will
    issue for it, or into None to leave it alone.
    """

    def __init__(
        self, executor: _Streaming, *, adapt: Callable[[Call], Call | None] | None = None
    ) -> None:
        self._offer = executor._stream
        self._adapt = adapt
        self._assembler = CallAssembler()

    def feed(self, chunk: object) -> None:
        for written in self._assembler.feed(chunk):
            call = written if self._adapt is None else self._adapt(written)
            if call is not None:
                self._offer(call)


class CallAssembler:
    """Arguments that parse may still grow, so only the stream's own word makes them final."""

    def __init__(self) -> None:
        self._partials: list[_Partial] = []
        self._by_index: dict[str, _Partial] = {}
        self._reply: object = None

    def feed(self, chunk: object) -> list[Call]:
        """The calls that this chunk completes."""
        match _get(chunk, "type"):
            case "response.output_item.done":
                item = _get(chunk, "item")
                if _get(item, "type") == "function_call":
                    return _parse(_get(item, "name"), _get(item, "arguments"))
            case "message_start":
                self._forget()
            case "content_block_start":
                block = _get(chunk, "content_block")
                if _get(block, "type") == "tool_use":
                    self._open(_get(chunk, "index")).name = _get(block, "name")
            case "content_block_delta":
                piece = _get(_get(chunk, "delta"), "partial_json")
                partial = self._by_index.get(str(_get(chunk, "index")))
                if partial is not None and isinstance(piece, str):
                    partial.pieces.append(piece)
            case "content_block_stop":
                partial = self._by_index.pop(str(_get(chunk, "index")), None)
                return [] if partial is None else _finish(partial)
            case _:
                return self._feed_chat(chunk)
        return []

    def _feed_chat(self, chunk: object) -> list[Call]:
        choice = next((c for c in _list(chunk, "choices") if not _get(c, "index")), None)
        if choice is None:
            return []
        if _get(chunk, "id") != self._reply and _get(_get(choice, "delta"), "role"):
            self._forget()  # The last reply broke off before its end.
        self._reply = _get(chunk, "id")
        final: list[Call] = []
        for delta in _list(_get(choice, "delta"), "tool_calls"):
            index, id, function = _get(delta, "index"), _get(delta, "id"), _get(delta, "function")
            partial = self._by_index.get(str(index))
            # Some servers give every call the same index, and tell them apart by id alone.
            if partial is None or (id and partial.id and id != partial.id):
                final += [
                    call for last in self._partials[-1:] if last.pieces for call in _finish(last)
                ]
                partial = self._open(index)
            partial.id = id or partial.id
            partial.name = _get(function, "name") or partial.name
            if (piece := _get(function, "arguments")) and isinstance(piece, str):
                partial.pieces.append(piece)
        if reason := _get(choice, "finish_reason"):
            if reason not in ("length", "content_filter"):
                final += [call for partial in self._partials for call in _finish(partial)]
            self._forget()
        return final

    def _open(self, index: object) -> _Partial:
        partial = self._by_index[str(index)] = _Partial()
        self._partials.append(partial)
        return partial

    def _forget(self) -> None:
        self._partials, self._by_index = [], {}


def _finish(partial: _Partial) -> list[Call]:
    if partial.offered == len(partial.pieces):
        return []
    partial.offered = len(partial.pieces)
    return _parse(partial.name, "".join(partial.pieces))


def _parse(name: object, text: Any) -> list[Call]:
    try:
        arguments = json.loads(text or "{}")
    except (TypeError, ValueError, RecursionError):
        return []
    whole = isinstance(name, str) and name and isinstance(arguments, dict)
    return [Call(str(name), arguments)] if whole else []


def _get(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _list(holder: object, name: str) -> list[Any]:
    value = _get(holder, name)
    return value if isinstance(value, list) else []
