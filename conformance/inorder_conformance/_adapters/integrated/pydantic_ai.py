from collections.abc import Sequence
from typing import Any

from inorder.integrations.pydantic_ai import InOrder
from inorder_conformance._adapters.integrated import reads
from inorder_conformance._adapters.third_party.conversation import declare
from inorder_conformance._adapters.third_party.framework import Function
from inorder_conformance._adapters.third_party.pydantic_ai import DISCLAIMS, PydanticAi


class Integrated(PydanticAi):
    declaration = declare("pydantic-ai-slim", DISCLAIMS, ordered=True)

    def capabilities(self, functions: Sequence[Function]) -> list[Any]:
        return [InOrder(reads(self, [function.__name__ for function in functions]))]
