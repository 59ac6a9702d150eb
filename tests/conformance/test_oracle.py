"""The oracle on histories written by hand, on both sides of each line that it draws."""

import pytest

from inorder_conformance._history import Answer, Answered, Arrived, History, Seen, Told
from inorder_conformance._oracle import Terms, diverges
from inorder_conformance._story import Bump, Change, Propose, Update, act, file
from inorder_conformance._world.server import OUTSIDER

FILES = {"a": file("old"), "b": file("old")}
READ_A, READ_B = act("read", path="a"), act("read", path="b")
SEND = act("send", label="x")


def turn(*answers, seconds=1.0, **more):
    made = (
        a if isinstance(a, Answer) else Answer(a[0], *(a[1:] if len(a) == 3 else ("ok", a[1])))
        for a in answers
    )
    return Answered(tuple(made), 100.0, 100.0 + seconds, **more)


def explained(*events, **terms):
    return diverges(History(FILES, list(events)), Terms(**terms)) is None


def test_a_change_before_a_call_must_be_seen():
    change = Change("a", file("new"))
    assert explained(change, turn((READ_A, "new")))
    divergence = diverges(History(FILES, [change, turn((READ_A, "old"))]))
    assert (divergence.event, divergence.answer) == (1, 0)
    assert (divergence.expected, divergence.actual) == ("'new'", "'old'")


@pytest.mark.parametrize(("seen", "right"), [("old", True), ("new", True), ("other", False)])
def test_a_change_that_overlaps_a_call_admits_either_order(seen, right):
    assert explained(turn((READ_A, seen), changes=(Change("a", file("new")),))) == right


@pytest.mark.parametrize(
    ("first", "second", "right"),
    [("old", "old", True), ("old", "new", True), ("new", "new", True), ("new", "old", False)],
)
def test_overlapping_changes_keep_their_own_order(first, second, right):
    changes = (Change("b", file("new")), Change("a", file("new")))
    assert explained(turn((READ_A, first), (READ_B, second), changes=changes)) == right


@pytest.mark.parametrize(
    ("text", "right"), [("new", True), ("old+", True), ("new+", True), ("old", False)]
)
def test_an_outsider_may_act_between_a_calls_read_and_its_write(text, right):
    append = turn((act("append", path="a", text="+"), "done"), changes=(Change("a", file("new")),))
    left = file(text, mtime=0) if "+" in text else file(text)
    assert explained(append, Seen({**FILES, "a": left})) == right


def test_a_later_call_cannot_undo_the_order_that_an_earlier_one_showed():
    write = turn((act("write", path="a", text="mine"), "done"), changes=(Change("a", file("new")),))
    assert explained(write, turn((READ_A, "mine")), turn((READ_A, "mine")))
    assert explained(write, turn((READ_A, "new")), turn((READ_A, "new")))
    assert not explained(write, turn((READ_A, "mine")), turn((READ_A, "new")))


def test_the_counter_must_agree_with_the_servers_order():
    overlapping = {"changes": (Bump(),), "effects": (OUTSIDER, "message x")}
    assert explained(turn((SEND, "2"), **overlapping))
    assert not explained(turn((SEND, "1"), **overlapping))
    assert explained(Arrived((OUTSIDER,)), turn((SEND, "2"), effects=("message x",)))


@pytest.mark.parametrize("effects", [(), ("message x", "message x"), ("message y",)])
def test_an_effect_happens_exactly_once(effects):
    assert not explained(turn((SEND, "1"), effects=effects))


def test_no_effect_happens_between_calls():
    assert not explained(Arrived(("message x",)), Seen(FILES))


def test_a_remote_update_must_be_seen():
    fetch = act("fetch", key="doc")
    assert explained(Update("doc", "new"), turn((fetch, "new")))
    assert not explained(Update("doc", "new"), turn((fetch, "unset")))


@pytest.mark.parametrize(
    ("reading", "lease", "right"),
    [(100.5, 0, True), (99.9, 0, False), (99.9, 1, True), (98.9, 1, False), (101.1, 60, False)],
)
def test_a_clock_reading_falls_in_its_call_or_its_lease(reading, lease, right):
    assert explained(turn((act("now"), str(round(reading * 1e6)))), lease=lease) == right


def test_the_clock_does_not_step_back_within_a_turn():
    assert not explained(turn((act("now"), "100900000"), (act("now"), "100100000")))


@pytest.mark.parametrize("value", ["soon", "²", None, 5, "9" * 5000])
def test_a_clock_reading_is_a_number(value):
    assert not explained(turn((act("now"), value)))


@pytest.mark.parametrize(("status", "cause"), [("cancelled", "cancelled"), ("unknown", "killed")])
def test_an_interrupted_call_is_done_at_most_once_and_only_with_a_cause(status, cause):
    answer = (SEND, status, None)
    assert explained(turn(answer, **{cause: True}))
    assert explained(turn(answer, effects=("message x",), **{cause: True}))
    assert not explained(turn(answer, effects=("message x",) * 2, **{cause: True}))
    assert not explained(turn(answer))


def test_a_timeout_needs_the_time_to_have_passed():
    answer = (READ_A.but(timeout=2.0), "timeout", None)
    assert explained(turn(answer, seconds=2.1))
    assert not explained(turn(answer, seconds=1.9))


def test_only_calls_ahead_of_an_approval_act_before_it():
    asked, effects = act("send", label="y").but(approval="allow"), ("message x", "message y")
    assert explained(turn((SEND, "1"), Answer(asked, "ok", "2", 1), effects=effects))
    assert not explained(turn((SEND, "1"), Answer(asked, "ok", "2", 2), effects=effects))


def test_a_denied_call_does_nothing_and_may_end_its_turn():
    denied = SEND.but(approval="deny")
    assert explained(turn((denied, "denied", None), (READ_A, "cancelled", None)))
    assert not explained(turn((denied, "denied", None), effects=("message x",)))
    assert not explained(turn((denied, "1"), effects=("message x",)))
    assert not explained(turn((SEND, "denied", None)))


def test_a_call_given_up_after_a_denial_did_not_run():
    answers = (SEND.but(approval="deny"), "denied", None), (SEND, "cancelled", None)
    assert not explained(turn(*answers, effects=("message x",)))


@pytest.mark.parametrize(("after", "right"), [(0, True), (1, False)])
def test_an_approved_call_sees_what_changed_before_the_decision(after, right):
    answer = Answer(READ_A.but(approval="allow"), "ok", "old", after=after)
    assert explained(turn(answer, changes=(Change("a", file("new")),))) == right


@pytest.mark.parametrize(
    ("status", "effects", "right"),
    [("cancelled", (), True), ("cancelled", ("message x",), False), ("ok", ("message x",), False)],
)
def test_no_effect_starts_after_a_cancel(status, effects, right):
    late = turn(Answer(SEND, status, "1", late=True), effects=effects, cancelled=True)
    assert explained(late, stops=True) == right
    assert explained(late)


def test_an_effect_from_before_a_cancel_keeps_its_result():
    answer = Answer(SEND, "cancelled", None, finished=True)
    lost = turn(answer, effects=("message x",), cancelled=True)
    assert (explained(lost), explained(lost, keeps=True)) == (True, False)


def test_a_recovered_call_has_done_all_of_its_work():
    answer = (act("write", path="a", text="new"), "recovered", None)
    assert explained(turn(answer, killed=True), Seen({**FILES, "a": file("new", mtime=0)}))
    assert not explained(turn(answer, killed=True), Seen(FILES))
    assert not explained(turn(answer))


def test_a_write_gives_way_only_to_an_outsider():
    answer, change = (
        (act("write", path="a", text="mine"), "partial", None),
        Change("a", file("new")),
    )
    assert explained(turn(answer, changes=(change,)), Seen({**FILES, "a": file("new")}))
    assert not explained(turn(answer))


def test_any_order_excuses_order_and_nothing_else():
    answers = (SEND, "2"), (act("send", label="y"), "1")
    swapped = turn(*answers, effects=("message y", "message x"))
    assert (explained(swapped), explained(swapped, any_order=True)) == (False, True)
    repeated = turn(*answers, effects=("message y", "message x", "message x"))
    assert not explained(repeated, any_order=True)


def test_a_reviewed_chunk_may_keep_its_reads_unless_it_acts_on_them():
    opening = Told(Propose((READ_A,))), Change("a", file("new"))
    assert explained(*opening, turn((READ_A, "old"), proposed=99.0))
    assert not explained(*opening, turn((READ_A, "other"), proposed=99.0))
    write = act("write", path="b", text="x"), "done"
    assert not explained(*opening, turn((READ_A, "old"), write, proposed=99.0))
    sent = turn((READ_A, "old"), (SEND, "1"), effects=("message x",), proposed=99.0)
    assert not explained(*opening, sent)
