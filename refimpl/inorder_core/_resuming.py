"""Taking a run up again where the store raised, half way through promoting it."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from inorder_core._context import DirectContext, Stopped
from inorder_core._plain import private_copy, same
from inorder_core._recording import RecordingContext, overlay
from inorder_core._world import World


class ResumingContext(DirectContext):
    """Shows the tool what its early run saw, up to the write that failed.

    The writes before that one have landed, and are not made again. That one raises the store's own
    error, and from there on it is a real run. So the tool does what it would have done serially,
    even if it catches the error.
    """

    def __init__(
        self,
        world: World,
        intend: Callable[[], bool],
        early: RecordingContext,
        landed: Mapping[str, Any],
        failed: str,
        error: BaseException,
    ) -> None:
        super().__init__(world, intend)
        self._early, self._landed, self._failed, self._error = early, landed, failed, error
        self._writes: dict[str, Any] = {}
        self._replaying = True

    def fetch(self, name: str) -> Any:
        return self._seen(self._early._fetched, name) if self._replaying else super().fetch(name)

    def now(self) -> float:
        return self._stray() if self._replaying else super().now()

    def irreversible(self, what: str) -> None:
        if self._replaying:
            self._stray()
        super().irreversible(what)

    def _get(self, resource: str) -> Any:
        if not self._replaying:
            return super()._get(resource)
        own = resource in self._writes
        return self._seen(self._writes if own else self._early._values, resource)

    def _names(self, folder: str) -> set[str]:
        if not self._replaying:
            return super()._names(folder)
        if folder not in self._early._listings:
            self._stray()
        return overlay(set(self._early._listings[folder]), folder, self._writes)

    def _put(self, resource: str, value: Any) -> None:
        if not self._replaying:
            super()._put(resource, value)
        elif resource != self._failed:
            self._writes[resource] = private_copy(value)
        elif self._closed or not self._has_caught_up(value):
            self._stray()
        else:
            self._replaying = False
            raise self._error

    def _has_caught_up(self, value: Any) -> bool:
        return (
            same(value, self._early._writes[self._failed])
            and self._writes.keys() == self._landed.keys()
            and all(same(self._writes[name], each) for name, each in self._landed.items())
        )

    def _seen(self, values: Mapping[str, Any], name: str) -> Any:
        return private_copy(values[name]) if name in values else self._stray()

    def _stray(self) -> NoReturn:
        self._close()
        raise Stopped("it does not repeat its early run")
