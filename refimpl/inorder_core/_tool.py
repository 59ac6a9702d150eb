"""Tools, and the actions that calls to them stand for."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from inorder_core._machine.state import Action, Effect
from inorder_core._plain import NotPlain, fingerprint
from inorder_core._world import NANOSECONDS


class UnknownTool(LookupError):
    """A call names a tool that is not registered."""


def _effect_set(effect: Effect | Iterable[Effect]) -> frozenset[Effect]:
    effects = frozenset(map(Effect, [effect] if isinstance(effect, str) else effect))
    return effects or frozenset({Effect.IRREVERSIBLE})


def _name_set(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return [inspect.Parameter("unknown", inspect.Parameter.VAR_KEYWORD)]


@attrs.frozen
class Tool:
    """A function and its declarations, which are trusted.

    If the function's first parameter is named `ctx`, it receives a `Context`.
    """

    function: Callable[..., Any] = attrs.field(validator=attrs.validators.is_callable())
    effect: frozenset[Effect] = attrs.field(default=Effect.IRREVERSIBLE, converter=_effect_set)
    """One class or several. Those of the context's methods are added as the tool uses them."""
    name: str = attrs.field(kw_only=True)
    lease: float = attrs.field(default=0.0, kw_only=True)
    """How many seconds before reaching the head a run that reads the clock may have started."""
    needs: frozenset[str] = attrs.field(default=(), converter=_name_set, kw_only=True)
    """Outside resources, or things that other tools make, on which every run depends."""
    makes: frozenset[str] = attrs.field(default=(), converter=_name_set, kw_only=True)
    """What a call replaces, as a restart replaces a server's code. Those that need it wait."""
    _takes_context: bool = attrs.field(init=False, repr=False)
    _sees_argument_order: bool = attrs.field(init=False, repr=False)

    @name.default
    def _function_name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @_takes_context.default
    def _has_context_parameter(self) -> bool:
        return [p.name for p in _parameters(self.function)[:1]] == ["ctx"]

    @_sees_argument_order.default
    def _has_open_keywords(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in _parameters(self.function))

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.lease < math.inf:
            raise ValueError(f"tool {self.name!r}: the lease must be 0 or more finite seconds")
        unseen_write = Effect.BUFFERED in self.effect
        unseen_read = self.effect & {Effect.READ, Effect.EXTERNAL} and not self.needs
        if not self._takes_context and (unseen_write or unseen_read):
            raise ValueError(
                f"tool {self.name!r} has no `ctx` parameter, so what it touches cannot be recorded."
                " Add one, or declare it Effect.OPAQUE if it only reads and Effect.IRREVERSIBLE if"
                " it writes"
            )


@attrs.frozen
class Revision:
    """One registration of a tool. Results of one revision never answer calls to another."""

    tool: Tool
    number: int

    def key(self, args: Mapping[str, Any]) -> str | None:
        """What makes two calls the same. None if the arguments cannot be compared."""
        names = list(args) if self.tool._sees_argument_order else sorted(args, key=str)
        try:
            return fingerprint([self.tool.name, self.number, {name: args[name] for name in names}])
        except NotPlain:
            return None

    def action(self, key: str) -> Action:
        tool = self.tool
        return Action(key, tool.effect, int(tool.lease * NANOSECONDS), tool.needs, tool.makes)

    def invoke(self, context: object, args: Mapping[str, Any]) -> Any:
        if self.tool._takes_context:
            return self.tool.function(context, **args)
        return self.tool.function(**args)


class Toolbox:
    def __init__(self) -> None:
        self._revisions: dict[str, Revision] = {}
        self._numbers = itertools.count(1)

    def register(self, tool: Tool) -> None:
        self._revisions[tool.name] = Revision(tool, next(self._numbers))

    def __contains__(self, name: str) -> bool:
        return name in self._revisions

    def __getitem__(self, name: str) -> Revision:
        if name not in self._revisions:
            known = ", ".join(sorted(self._revisions)) or "none"
            raise UnknownTool(f"no tool is named {name!r}. Registered tools: {known}")
        return self._revisions[name]


def as_tool(tool: Tool | Callable[..., Any]) -> Tool:
    """A bare function is an undeclared tool, and so irreversible."""
    return tool if isinstance(tool, Tool) else Tool(tool)
