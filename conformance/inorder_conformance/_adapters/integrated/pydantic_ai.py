from collections.abc import Sequence
from typing import Any

from pydantic_ai import Agent

from inorder.integrations.pydantic_ai import InOrder
from inorder_conformance._adapters.integrated import reads
from inorder_conformance._adapters.third_party.framework import Function, declare
from inorder_conformance._adapters.third_party.pydantic_ai import PydanticAi


class Integrated(PydanticAi):
    declaration = declare("pydantic-ai-slim", ordered=True)

    def build_agent(self, functions: Sequence[Function]) -> Agent[Any, str]:
        order = InOrder(reads(self, [function.__name__ for function in functions]))
        return Agent(tools=functions, capabilities=[order])
