"""The private parts of a framework that an integration needs, checked as the integration loads."""

import functools
import importlib
import inspect
from collections.abc import Callable
from importlib import metadata
from typing import Any, NoReturn

import attrs


@attrs.frozen
class Framework:
    extra: str
    tested: dict[str, str]
    """The version of each distribution with which the integration is tested."""

    def part(self, path: str, *, takes: str = "", has: str = "") -> Any:
        """What `module:name.name` refers to, if it `takes` these parameters and `has` these
        attributes. An attribute may be a field, or one that `__init__` sets."""
        module, _, names = path.partition(":")
        try:
            found: Any = functools.reduce(
                getattr, names.split("."), importlib.import_module(module)
            )
        except (ImportError, AttributeError):
            self._refuse(f"{path} is missing")
        for name in takes.split():
            if name not in inspect.signature(found).parameters:
                self._refuse(f"{path} takes no {name!r}")
        for name in has.split():
            if not _has(found, name):
                self._refuse(f"{path} has no {name!r}")
        return found

    def replace(self, path: str, *, takes: str = "") -> Callable[[Callable[..., Any]], None]:
        """Put the decorated function in that place. It gets the original as its first argument,
        and must pass to it whatever does not belong to the integration."""
        original = self.part(path, takes=takes)
        module, _, names = path.partition(":")
        *owners, name = names.split(".")
        owner = functools.reduce(getattr, owners, importlib.import_module(module))

        def install(replacement: Callable[..., Any]) -> None:
            @functools.wraps(original)
            def replaced(*args: Any, **keywords: Any) -> Any:
                return replacement(original, *args, **keywords)

            setattr(owner, name, replaced)

        return install

    def _refuse(self, problem: str) -> NoReturn:
        tested = ", ".join(f"{name} {version}" for name, version in self.tested.items())
        installed = ", ".join(f"{name} {metadata.version(name)}" for name in self.tested)
        raise ImportError(
            f"inorder cannot keep calls in order with {installed}: {problem}. It is tested with"
            f" {tested}. Install inorder's `{self.extra}` extra to get a version that works"
        )


def _has(owner: type, name: str) -> bool:
    return hasattr(owner, name) or any(
        name in inspect.get_annotations(base)
        or name in getattr(getattr(vars(base).get("__init__"), "__code__", None), "co_names", ())
        for base in owner.__mro__
    )
