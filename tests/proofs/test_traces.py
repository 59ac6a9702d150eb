"""`inorder check-log --tlc`."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from inorder._cli import build_app
from inorder._tlc import trace
from inorder._tlc.times import narrow
from inorder_core._controller import Controller
from inorder_core._log.reader import read_log
from inorder_core._machine import events as ev
from inorder_core._machine.state import Action, Effect, Read, Record
from proofs.failure import Failure
from proofs.sabotage import always_passing
from proofs.traces.check import reject

SECOND = 10**9
EPOCH = 1_800_000_000 * SECOND
AWKWARD = ['"', "\\", "a\nb", "====", "*)", "\u00e9\U0001f600", "\udc80", "t2", "the clock", ""]
BUILD = Action('make "all"', frozenset({Effect.TIMED}), lease=120 * SECOND)


def write(path, *, age=0, found=None):
    """A timed candidate that is `age` old when its call reaches the head."""
    reads = tuple(Read(text, text) for text in AWKWARD)
    with contextlib.closing(Controller(path)) as controller:
        controller.send(ev.Draft(1, BUILD))
        controller.send(ev.Finish(1, Record("built", reads, started=EPOCH)))
        controller.send(ev.Issue(1, BUILD))
        controller.send(ev.Begin(1, EPOCH + age))
        if controller.candidates:
            controller.send(ev.Probed(1, tuple(found or AWKWARD)))
    return path


def check_log(path):
    return CliRunner().invoke(build_app(), ["check-log", "--tlc", str(path)])


def test_true_runs_are_accepted_to_the_nanosecond_whatever_their_texts(tmp_path):
    log = tmp_path / "log.jsonl"
    for age in (0, 1, BUILD.lease, BUILD.lease + 1):
        write(log, age=age)
    write(log, found=AWKWARD[::-1])
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n") + b'{"event":{"ty')
    result = check_log(log)
    assert result.exit_code == 0, result.output
    assert "3 of them reused" in result.output
    assert "cut off" in result.output
    assert "TLC accepts every event" in result.output


def test_both_checkers_name_a_lease_that_ran_out_a_nanosecond_ago(tmp_path):
    log = write(write(tmp_path / "log.jsonl"), age=BUILD.lease)
    log.write_text(log.read_text().replace(str(EPOCH + BUILD.lease), str(EPOCH + BUILD.lease + 1)))
    result = check_log(log)
    assert result.exit_code == 1
    assert "(Begin, line 11) breaks the protocol" in result.output
    assert "TLC rejects line 11 (Begin)" in result.output
    assert "disagree" not in result.output


def test_tlc_catches_what_a_faulty_core_lets_through(tmp_path):
    with always_passing("dependency_check"):
        result = check_log(write(tmp_path / "log.jsonl", found=AWKWARD[::-1]))
    assert result.exit_code == 1
    assert "TLC rejects line 6 (Probed)" in result.output
    assert "The specification and the Python core disagree" in result.output


def test_a_doctored_log_that_passes_fails_the_proofs(tmp_path):
    with pytest.raises(Failure, match="the core finds None, and TLC None"):
        reject({"nothing is wrong": write(tmp_path / "log.jsonl")})


def test_what_tlc_cannot_check_is_refused_with_the_reason(tmp_path, monkeypatch):
    log = write(tmp_path / "log.jsonl")
    with monkeypatch.context() as patch:
        patch.setenv("TLA2TOOLS_JAR", str(tmp_path / "absent.jar"))
        no_jar = check_log(log)
        patch.setattr(trace, "MAX_CHARACTERS", 100)
        too_wide = check_log(log)
        patch.setattr(trace, "MAX_EVENTS", 4)
        too_long = check_log(log)
    with log.open("a") as file:
        print(json.dumps({"event": {"type": "Cancel", "call": 2**31}, "commands": []}), file=file)
    for result, reason in [
        (no_jar, "absent.jar, which cannot be used"),
        (too_wide, "over 100 characters"),
        (too_long, "over 4 events"),
        (check_log(log), "line 7: a number does not fit"),
    ]:
        assert result.exit_code == 2
        assert reason in result.output


def test_an_empty_run_is_accepted_and_an_illegal_first_event_is_not(tmp_path):
    header = '{"format":"inorder-log","version":1}\n'
    (tmp_path / "empty").write_text(header)
    (tmp_path / "illegal").write_text(header + '{"event":{"type":"Clash","call":1},"commands":[]}')
    empty, illegal = trace.validate([list(read_log(tmp_path / n)) for n in ("empty", "illegal")])
    assert empty is None
    assert (illegal.line, illegal.why) == (2, "Core.tla does not allow the event here")


def test_a_large_record_gives_tlc_no_long_line(tmp_path, monkeypatch):
    names = tuple(map(str, range(500)))
    with contextlib.closing(Controller(tmp_path / "log.jsonl")) as controller:
        controller.send(ev.Draft(1, BUILD))
        controller.send(ev.Finish(1, Record("built", tuple(Read(n, n) for n in names), names)))
    lines = []

    def run(*_, modules, **__):
        lines.extend(modules["TraceLog"].splitlines())
        raise InterruptedError

    monkeypatch.setattr(trace, "run", run)
    with pytest.raises(InterruptedError):
        trace.validate([list(read_log(tmp_path / "log.jsonl"))])
    assert len(lines) > 1000
    assert max(map(len, lines)) < 500


@st.composite
def timings(draw):
    leases = draw(st.lists(st.sampled_from([0, 1, 7, -7, SECOND, 120 * SECOND]), min_size=1))
    near = st.tuples(st.integers(-3, 3), st.integers(-2, 2), st.sampled_from([0, EPOCH]))
    return [
        (lease, *(base + whole * lease + rest for whole, rest, base in (draw(near), draw(near))))
        for lease in leases
    ]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(timings())
def test_narrowing_times_changes_no_comparison(wide):
    events = []
    for n, (lease, started, now) in enumerate(wide, 1):
        action = Action("", frozenset(), lease)
        events += [ev.Draft(n, action), ev.Finish(n, Record("", started=started))]
        events += [ev.Issue(n, action), ev.Begin(n, now)]
    narrowed = narrow(events)
    small = [
        (narrowed[i].action.lease, narrowed[i + 1].record.started, narrowed[i + 3].now)
        for i in range(0, len(events), 4)
    ]

    def comparisons(rows):
        return [
            lease == other and (now - started <= lease, started < now)
            for lease, started, _ in rows
            for other, _, now in rows
        ]

    assert comparisons(small) == comparisons(wide)
    assert all(abs(number) < 2**31 for row in small for number in row)
