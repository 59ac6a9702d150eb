from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool

from inorder.integrations.langgraph import ToolNode
from inorder_conformance._adapters.integrated import reads
from inorder_conformance._adapters.third_party.conversation import declare
from inorder_conformance._adapters.third_party.langgraph import DISCLAIMS, LangGraph


class Integrated(LangGraph):
    declaration = declare("langgraph", DISCLAIMS, ordered=True)

    def build_node(self, tools: Sequence[BaseTool], **options: Any) -> ToolNode:
        return ToolNode(tools, reads=reads(self, [tool.name for tool in tools]), **options)
