"""Run an agent's tool calls early and out of order, with the results of a serial run."""

TYPE_CHECKING = False  # `inorder run` has no time to import typing.
if TYPE_CHECKING:
    from inorder._agent.loop import Agent as Agent
    from inorder._agent.macro_commit import MacroCommit as MacroCommit
    from inorder._agent.models import Endpoint as Endpoint
    from inorder._agent.replies import UnfinishedReply as UnfinishedReply
    from inorder._agent.reviewed_chunks import ReviewedChunks as ReviewedChunks
    from inorder._agent.transcript import Transcript as Transcript
    from inorder._api.executor import Executor as Executor
    from inorder._api.shell import Shell as Shell
    from inorder._calls.interface import Draft as Draft
    from inorder._calls.interface import Drafter as Drafter
    from inorder._calls.interface import Step as Step
    from inorder._calls.results import CommandResult as CommandResult
    from inorder._calls.results import Output as Output
    from inorder._calls.results import Recovery as Recovery
    from inorder._calls.rules import Service as Service
    from inorder._config import ConfigError as ConfigError
    from inorder._drafting.combined import CombinedDrafter as CombinedDrafter
    from inorder._drafting.history import HistoryDrafter as HistoryDrafter
    from inorder._drafting.model import ModelDrafter as ModelDrafter
    from inorder._drafting.scheduler import Budget as Budget
    from inorder._drafting.streamed import StreamedCalls as StreamedCalls
    from inorder._executor.ticket import Ticket as Ticket
    from inorder._sandbox.evidence import Limits as Limits
    from inorder_core import ABSENT as ABSENT
    from inorder_core import BrokenStore as BrokenStore
    from inorder_core import Call as Call
    from inorder_core import Caveat as Caveat
    from inorder_core import Context as Context
    from inorder_core import Effect as Effect
    from inorder_core import Http as Http
    from inorder_core import MemoryStore as MemoryStore
    from inorder_core import NotCommitted as NotCommitted
    from inorder_core import Outcome as Outcome
    from inorder_core import Outside as Outside
    from inorder_core import Result as Result
    from inorder_core import SqliteStore as SqliteStore
    from inorder_core import Store as Store
    from inorder_core import Tool as Tool
    from inorder_core import UnknownTool as UnknownTool

# Each name is imported when it is first used, so that the command line starts quickly.
_EXPORTS = {
    "inorder._agent.loop": ["Agent"],
    "inorder._agent.macro_commit": ["MacroCommit"],
    "inorder._agent.models": ["Endpoint"],
    "inorder._agent.replies": ["UnfinishedReply"],
    "inorder._agent.reviewed_chunks": ["ReviewedChunks"],
    "inorder._agent.transcript": ["Transcript"],
    "inorder._config": ["ConfigError"],
    "inorder._drafting.combined": ["CombinedDrafter"],
    "inorder._drafting.history": ["HistoryDrafter"],
    "inorder._calls.interface": ["Draft", "Drafter", "Step"],
    "inorder._drafting.model": ["ModelDrafter"],
    "inorder._drafting.scheduler": ["Budget"],
    "inorder._drafting.streamed": ["StreamedCalls"],
    "inorder._api.executor": ["Executor"],
    "inorder._calls.results": ["CommandResult", "Output", "Recovery"],
    "inorder._calls.rules": ["Service"],
    "inorder._api.shell": ["Shell"],
    "inorder._executor.ticket": ["Ticket"],
    "inorder._sandbox.evidence": ["Limits"],
    "inorder_core": [
        "ABSENT",
        "BrokenStore",
        "Call",
        "Caveat",
        "Context",
        "Effect",
        "Http",
        "MemoryStore",
        "NotCommitted",
        "Outcome",
        "Outside",
        "Result",
        "SqliteStore",
        "Store",
        "Tool",
        "UnknownTool",
    ],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        import importlib

        if name not in _MODULES:
            raise AttributeError(f"module 'inorder' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
        return value

    def __dir__() -> list[str]:
        return __all__
