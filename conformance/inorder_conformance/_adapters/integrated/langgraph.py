from collections.abc import Sequence

from langchain_core.tools import BaseTool

from inorder.integrations.langgraph import ToolNode
from inorder_conformance._adapters.integrated import reads
from inorder_conformance._adapters.third_party.framework import declare
from inorder_conformance._adapters.third_party.langgraph import LangGraph


class Integrated(LangGraph):
    declaration = declare("langgraph", ordered=True)

    def build_node(self, tools: Sequence[BaseTool]) -> ToolNode:
        return ToolNode(tools, reads=reads(self, [tool.name for tool in tools]))
