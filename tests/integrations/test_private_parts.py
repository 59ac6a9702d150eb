"""A changed framework is refused as the integration loads, and tools keep their identity."""

import ast
import importlib
import tomllib
from importlib import metadata
from pathlib import Path

import agents
import pydantic_ai
import pytest
from langchain_core.tools import tool
from packaging.requirements import Requirement
from pydantic_ai.toolsets import FunctionToolset

from inorder import integrations
from inorder.integrations._langgraph.pregel import LANGGRAPH
from inorder.integrations._pydantic_turn import PYDANTIC_AI
from inorder.integrations._sdk_turn import SDK
from inorder.integrations.pydantic_ai import InOrder
from tests.integrations import support


@pytest.mark.parametrize("framework", [LANGGRAPH, PYDANTIC_AI, SDK], ids=lambda each: each.extra)
def test_the_versions_that_are_named_are_the_ones_under_test(framework):
    assert {name: metadata.version(name) for name in framework.tested} == framework.tested
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["optional-dependencies"][framework.extra]):
        assert framework.tested[wanted.name] in wanted.specifier


@pytest.mark.parametrize(
    ("module", "owner", "part", "tested"),
    [
        ("_langgraph.pregel", "langgraph.pregel._task_status", "CONTROL_WRITES", "langgraph 1.3.6"),
        ("_sdk_turn", "agents.run_internal.tool_planning", "ToolExecutionPlan", "agents 0.28.0"),
        ("_pydantic_turn", "pydantic_ai._tool_status", "RETRY_WINS", "slim 2.82.0"),
    ],
)
def test_a_missing_part_stops_the_import(module, owner, part, tested, monkeypatch):
    monkeypatch.delattr(f"{owner}.{part}")
    spec = importlib.util.find_spec(f"inorder.integrations.{module}")
    with pytest.raises(ImportError, match=f"{part} is missing. It is tested with .*{tested}"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


@pytest.mark.parametrize("wanted", [{"takes": "tasks"}, {"has": "tasks"}])
def test_a_part_that_has_changed_is_refused(wanted):
    with pytest.raises(ImportError, match="no 'tasks'"):
        LANGGRAPH.part("langgraph.pregel._runner:PregelRunner", **wanted)


def test_no_private_part_is_imported_without_the_check():
    for path in Path(integrations.__path__[0]).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.module.startswith("inorder."):
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
                assert not any(n.startswith("_") or n == "run_internal" for n in names), path


@pytest.mark.parametrize("framework", ["langgraph", "pydantic-ai", "openai-agents"])
def test_a_tool_that_has_taken_the_name_of_a_read_is_no_read(framework):
    world = []
    write, _, read, *_ = support.make_tools(world)
    turn = [("read", {"text": "a"}), ("linger", {})]
    named = {
        "langgraph": tool("read")(write),
        "pydantic-ai": pydantic_ai.Tool(write, name="read"),
        "openai-agents": agents.function_tool(write, name_override="read"),
    }[framework]
    read.__name__ = "linger"  # It ends at once, so it would overtake.
    shadowed = lambda: None  # noqa: E731
    shadowed.__name__ = "read"
    outputs = support.FRAMEWORKS[framework]([named, read], turn, reads=[shadowed, read])
    assert outputs == ["ok", "a"]


def test_a_prefixed_tool_is_a_read_by_its_full_name():
    *_, meet, _ = support.make_tools([])
    agent = pydantic_ai.Agent(
        support.pydantic_model([("x_meet", {})] * 2),
        toolsets=[FunctionToolset([meet]).prefixed("x")],
        capabilities=[InOrder(reads=["x_meet"])],
    )
    assert agent.run_sync("go").all_messages_json().count(b'"met"') == 2
