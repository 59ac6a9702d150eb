"""The audit of `SqliteStore` passes, and rests on the store's own versions."""

import pytest

from inorder_core import SqliteStore
from tests.conformance.support import audited, verdicts

ONLY = ["stale-content", "stale-absence", "stale-listing", "undone-change", "lost-update"]


def test_the_store_passes():
    assert set(verdicts(audited("sqlite", only=ONLY, examples=0)).values()) == {"pass"}


@pytest.mark.parametrize("target", ["sqlite", "atomic"])
def test_an_atomic_promotion_meets_a_failing_store_as_a_serial_run_would(target):
    only = ["refused-write-hidden", "doubtful-write-repeated", "restarted-promotion"]
    assert set(verdicts(audited(target, only=only, examples=0)).values()) == {"pass"}


def test_a_store_whose_versions_stand_still_is_convicted(monkeypatch):
    look = SqliteStore._look
    monkeypatch.setattr(SqliteStore, "_look", lambda self, name: (look(self, name)[0], "1"))
    found = verdicts(audited("sqlite", only=["stale-content"], examples=0))
    assert found == {"stale-content": "violation"}
