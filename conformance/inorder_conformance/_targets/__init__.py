"""The third-party runtimes that ``inorder conform NAME`` can install and audit."""

import os
from collections.abc import Iterable
from pathlib import Path

from inorder_conformance._target import Launch, Progress, Target
from inorder_conformance._targets.environment import PINS, Environment

_BOOT = Path(__file__).parent / "boot.py"
_ADAPTERS = "inorder_conformance._adapters.third_party"


def launch(python: str | Path, adapter: str) -> Launch:
    """Serve ``adapter``, a ``module:Class``, on that Python, away from the user's settings."""
    return Launch((os.fspath(python), "-I", os.fspath(_BOOT), adapter), scratch_home=True)


def _target(
    name: str,
    summary: str,
    adapter: str,
    *,
    pins: str | None = None,
    oldest: tuple[int, int] = (3, 11),
    expected: Iterable[str] = (),
    tolerated: Iterable[str] = (),
) -> Target:
    environment = Environment(PINS / f"{pins or name}.txt", oldest)

    def prepare(progress: Progress) -> Launch:
        return launch(environment.python(progress), f"{_ADAPTERS}.{adapter}")

    return Target(name, summary, prepare, frozenset(expected), frozenset(tolerated))


def _racing(
    name: str, summary: str, adapter: str, pins: str | None = None, also: Iterable[str] = ()
) -> Target:
    races = ("read-before-write", "lost-update", "reordered-effects")
    return _target(
        name, summary, adapter, pins=pins, expected=races, tolerated=["free-form", *also]
    )


def _framework(name: str, title: str, adapter: str, setting: str) -> tuple[Target, Target]:
    """A framework as it comes, and with the setting that orders a turn's calls."""
    return (
        _racing(name, title, adapter),
        _target(f"{name}-ordered", f"{title}, with {setting}", f"{adapter}Ordered", pins=name),
    )


TARGETS: tuple[Target, ...] = (
    _target("toolahead", "ToolAhead, through its hooks", "toolahead:ToolAhead"),
    _target("spec-ptc", "spec-ptc's Speculator", "spec_ptc:SpecPtc", oldest=(3, 12)),
    _target(
        "spec-ptc-path",
        "spec-ptc's Speculator, with code that writes through a Path",
        "spec_ptc:SpecPtcWithPath",
        pins="spec-ptc",
        oldest=(3, 12),
    ),
    _target(
        "pydantic-ai-harness",
        "Pydantic AI Harness's CodeMode, speculating on read-only tools",
        "pydantic_ai_harness:Harness",
    ),
    *_framework("langgraph", "LangGraph's ToolNode", "langgraph:LangGraph", "max_concurrency=1"),
    _racing(
        "langgraph-node",
        "LangGraph's ToolNode, given the whole turn at once",
        "langgraph:LangGraphNode",
        pins="langgraph",
        also=(
            *("effect-during-approval", "effect-repeated-after-approval", "merged-calls"),
            *("skipped-approval", "sticky-approval", "misrouted-decision"),
        ),
    ),
    _racing(
        "langgraph-ainvoke",
        "LangGraph's ToolNode, with max_concurrency=1 under ainvoke",
        "langgraph:LangGraphAinvoke",
        pins="langgraph",
    ),
    *_framework("pydantic-ai", "Pydantic AI's Agent", "pydantic_ai:PydanticAi", "sequential tools"),
    *_framework(
        "openai-agents",
        "The OpenAI Agents SDK's Runner",
        "openai_agents:OpenAiAgents",
        "max_function_tool_concurrency=1",
    ),
    _racing("google-adk", "Google ADK's Runner", "google_adk:GoogleAdk"),
    *_framework(
        "smolagents", "smolagents' ToolCallingAgent", "smolagents:Smolagents", "max_tool_threads=1"
    ),
)
