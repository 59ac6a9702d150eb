"""Broken cores, to show that the checkers can say no."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

from inorder_core._machine import checks
from proofs.failure import Failure

FOUR_CHECKS = ("action_check", "dependency_check", "lease_check", "record_check", "effect_check")


@contextmanager
def always_passing(check: str) -> Iterator[None]:
    """Make one of the shipped checks accept everything, in this process only."""
    with mock.patch.object(checks, check, return_value=True):
        yield


def must_notice(
    checker: str, check: str, run: Callable[[], object], failure: type[Failure] = Failure
) -> None:
    with always_passing(check):
        try:
            run()
        except failure:
            return
    raise Failure(f"{checker} passes a core whose {check} accepts everything")
