from collections.abc import Sequence
from typing import Any

from agents import FunctionTool

from inorder.integrations.openai_agents import Agent
from inorder_conformance._adapters.integrated import reads
from inorder_conformance._adapters.third_party.conversation import declare
from inorder_conformance._adapters.third_party.openai_agents import DISCLAIMS, OpenAiAgents


class Integrated(OpenAiAgents):
    declaration = declare("openai-agents", DISCLAIMS, ordered=True)

    def build_agent(self, tools: Sequence[FunctionTool]) -> Agent[Any]:
        return Agent("audited", tools=list(tools), reads=reads(self, [tool.name for tool in tools]))
