"""A crash, stood in for by a copy of the journal as it was at that moment."""

import shutil

import pytest

from inorder_core import ABSENT, Call, MemoryStore, Outcome, Tool
from tests.reference.support import call, run_early, setup, step_until

VALUES = {"a": [1, (2,)], "b": b"\xff", "c": None}


def crash_in_promotion(tmp_path, landed):
    ex, store = setup(journal=tmp_path / "live")
    run_early(ex, call("put_all", values=VALUES))
    ex.issue(call("put_all", values=VALUES))
    for _ in range(landed):
        ex.step(step_until(ex, "promote"))
    step_until(ex, "promote")
    return store, shutil.copy(tmp_path / "live", tmp_path / "left")


@pytest.mark.parametrize("landed", range(3))
def test_recovery_completes_a_promotion_and_repeats_no_write(tmp_path, landed):
    store, journal = crash_in_promotion(tmp_path, landed)
    with setup(store=store, journal=journal)[0] as ex:
        assert ex.recovered.outcome is Outcome.RECOVERED
        assert ex.recovered.call == call("put_all", values=VALUES)
    assert [store.read(name) for name in VALUES] == [*zip(VALUES.values(), "123", strict=True)]
    assert setup(store=store, journal=journal)[0].recovered is None


def test_recovery_keeps_a_newer_write(tmp_path):
    store, journal = crash_in_promotion(tmp_path, 1)
    store.write("b", "newer")
    recovered = setup(store=store, journal=journal)[0].recovered
    assert (recovered.outcome, recovered.conflicts) == (Outcome.PARTIAL, ("b",))
    assert [store.read(name)[0] for name in "bc"] == ["newer", None]


@pytest.mark.parametrize("declared", ["irreversible", "read"])
def test_a_real_run_that_a_crash_hid_is_unknown_and_not_retried(tmp_path, declared):
    sent = []

    def send(ctx, to):
        ctx.irreversible("mail")
        sent.append(shutil.copy(tmp_path / "live", tmp_path / "left"))

    tools = [Tool(send, declared)]
    setup(tools=tools, journal=tmp_path / "live", fsync=True)[0].run(call("send", to="ops"))
    recovered = setup(tools=tools, journal=tmp_path / "left")[0].recovered
    assert (recovered.outcome, recovered.call) == (Outcome.UNKNOWN, call("send", to="ops"))
    assert (len(sent), (tmp_path / "live").read_bytes()) == (1, b"")


def test_a_value_that_the_journal_cannot_hold_is_written_by_a_real_run(tmp_path):
    ex, store = setup(journal=tmp_path / "journal")
    run_early(ex, call("put", name="a", value=Call("x")))
    assert "cannot be promoted" in ex.run(call("put", name="a", value=Call("x"))).reason
    assert store.read("a")[0] == Call("x")


@pytest.mark.parametrize("drafted", [False, True])
def test_nothing_is_done_without_its_intent(tmp_path, monkeypatch, drafted):
    def full(file, data):
        raise OSError("No space left on device")

    ex, store = setup(journal=tmp_path / "journal")
    monkeypatch.setattr("inorder_core._journal.write_all", full)
    if drafted:
        run_early(ex, call("add", name="a"))
    result = ex.run(call("add", name="a"))
    assert (result.outcome, store.list("")[0]) == (Outcome.CANCELLED, [])
    assert "could not be journalled: No space left" in str(result.error)


VERSION_1 = (
    '{"format": "inorder-store-journal", "version": 1, "tool": "move", "args": {"to": "\'b\'"},'
    ' "writes": [["b", "0", "(1, b\'x\')"], ["a", "1", null]]}\n'
)


def test_a_version_1_journal_opens(tmp_path):
    (tmp_path / "journal").write_text(VERSION_1)
    ex, store = setup({"a": "old"}, journal=tmp_path / "journal")
    assert ex.recovered.call == call("move", to="b")
    assert [store.read(name)[0] for name in "ab"] == [ABSENT, (1, b"x")]


def test_an_intent_that_was_cut_off_was_never_acted_on(tmp_path):
    (tmp_path / "journal").write_text(VERSION_1[:-1])
    ex, store = setup({"a": "old"}, journal=tmp_path / "journal")
    assert (ex.recovered, store.list("")[0]) == (None, ["a"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1.replace('"version": 1', '"version": 2'), "it has version 2"),
        (VERSION_1.replace("null", "nul"), "it is damaged"),
        ("my notes", "not an inorder journal"),
    ],
)
def test_a_journal_that_cannot_be_read_is_refused_and_kept(tmp_path, text, message):
    (tmp_path / "journal").write_text(text)
    with pytest.raises(ValueError, match=message):
        setup(store=MemoryStore(), journal=tmp_path / "journal")
    assert (tmp_path / "journal").read_text() == text


def test_a_journal_is_private_and_serves_one_executor_at_a_time(tmp_path):
    with setup(journal=tmp_path / "journal")[0], pytest.raises(OSError, match="in use"):
        setup(journal=tmp_path / "journal")
    assert (tmp_path / "journal").stat().st_mode & 0o777 == 0o600
