"""Tools, and the actions that calls to them stand for."""

import inspect
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import attrs

from inorder_core._call import Call, Function_co
from inorder_core._machine.state import Action, Effect
from inorder_core._plain import NotPlain, fingerprint
from inorder_core._world import NANOSECONDS

if TYPE_CHECKING:
    from inorder_core._context import Context

_Args = ParamSpec("_Args")
_Value = TypeVar("_Value")


class UnknownTool(LookupError):
    """A call names a tool that is not registered."""


def _effect_set(effect: Effect | Iterable[Effect]) -> frozenset[Effect]:
    effects = frozenset(map(Effect, [effect] if isinstance(effect, str) else effect))
    return effects or frozenset({Effect.IRREVERSIBLE})


def _name_set(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _signature(function: Any) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):  # An annotation may name what only a checker imports.
            import annotationlib

            return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return inspect.Signature([inspect.Parameter("unknown", inspect.Parameter.VAR_KEYWORD)])


@attrs.frozen
class Tool(Generic[Function_co]):
    """A function and its declarations, which are trusted.

    If the function's first parameter is named `ctx`, it receives a `Context`.
    """

    function: Function_co = attrs.field(validator=attrs.validators.is_callable())
    effect: frozenset[Effect] = attrs.field(default=Effect.IRREVERSIBLE, converter=_effect_set)
    """One class or several. Those of the context's methods are added as the tool uses them."""
    name: str = attrs.field(kw_only=True)
    lease: float = attrs.field(default=0.0, kw_only=True)
    """How many seconds before reaching the head a run that reads the clock may have started."""
    needs: frozenset[str] = attrs.field(default=(), converter=_name_set, kw_only=True)
    """Outside resources, or things that other tools make, on which every run depends."""
    makes: frozenset[str] = attrs.field(default=(), converter=_name_set, kw_only=True)
    """What a call replaces, as a restart replaces a server's code. Those that need it wait."""
    _whole: inspect.Signature = attrs.field(init=False, repr=False, eq=False)
    takes_context: bool = attrs.field(init=False, repr=False)
    _sees_argument_order: bool = attrs.field(init=False, repr=False)

    @name.default
    def _function_name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @_whole.default
    def _whole_signature(self) -> inspect.Signature:
        return _signature(self.function)

    @takes_context.default
    def _has_context_parameter(self) -> bool:
        return list(self._whole.parameters)[:1] == ["ctx"]

    @_sees_argument_order.default
    def _has_open_keywords(self) -> bool:
        return any(p.kind is p.VAR_KEYWORD for p in self._whole.parameters.values())

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.lease < math.inf:
            raise ValueError(f"tool {self.name!r}: the lease must be 0 or more finite seconds")
        unseen_write = Effect.BUFFERED in self.effect
        unseen_read = self.effect & {Effect.READ, Effect.EXTERNAL} and not self.needs
        if not self.takes_context and (unseen_write or unseen_read):
            raise ValueError(
                f"tool {self.name!r} has no `ctx` parameter, so what it touches cannot be recorded."
                " Add one, or declare it Effect.OPAQUE if it only reads and Effect.IRREVERSIBLE if"
                " it writes"
            )

    @property
    def signature(self) -> inspect.Signature:
        """The function's signature, without `ctx`."""
        parameters = list(self._whole.parameters.values())
        return self._whole.replace(parameters=parameters[self.takes_context :])

    @overload
    def call(
        self: "Tool[Callable[Concatenate[Context, _Args], _Value]]",
        /,
        *args: _Args.args,
        **kwargs: _Args.kwargs,
    ) -> Call[_Value]: ...

    @overload
    def call(
        self: "Tool[Callable[_Args, _Value]]", /, *args: _Args.args, **kwargs: _Args.kwargs
    ) -> Call[_Value]: ...

    def call(self, /, *args: Any, **kwargs: Any) -> Call:
        """A call to this tool. Arguments that do not fit raise TypeError, and fail a type check."""
        signature = self.signature
        try:
            signature.bind(*args, **kwargs)
            named = dict(zip(signature.parameters, args, strict=False)) | kwargs
            signature.bind(**named)
            if any(
                p.kind is p.VAR_POSITIONAL for p in [*signature.parameters.values()][: len(args)]
            ):
                raise TypeError("every argument of a call needs a name")
        except TypeError as error:
            raise TypeError(f"{self.name}{signature}: {error}") from None
        return Call(self.name, named)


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
        if self.tool.takes_context:
            return self.tool.function(context, **args)
        return self.tool.function(**args)


def as_tool(tool: Tool | Callable[..., Any]) -> Tool:
    """A bare function is an undeclared tool, and so irreversible."""
    return tool if isinstance(tool, Tool) else Tool(tool)
