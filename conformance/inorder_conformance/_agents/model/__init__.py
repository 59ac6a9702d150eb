"""A scripted model on loopback, for chat completions, Responses and Anthropic Messages."""

from inorder_conformance._agents.model.server import Model, Request, Stream
from inorder_conformance._agents.model.wire import Exchange, History, Offer, Reply, ToolCall

__all__ = ["Exchange", "History", "Model", "Offer", "Reply", "Request", "Stream", "ToolCall"]
