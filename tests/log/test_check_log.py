import gc
import json
import tracemalloc
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inorder._cli import build_app
from inorder_core import Executor
from inorder_core._log import reader
from inorder_core._log.replay import replay
from tests.reference.programs import play
from tests.reference.support import call, run_early, setup

VERSION_1 = Path(__file__).with_name("version-1.jsonl")


def check(path):
    result = CliRunner().invoke(build_app(), ["check-log", str(path)])
    return result.exit_code, result.output


@pytest.fixture
def log(tmp_path):
    """A reuse with a promotion, then a stale candidate and its real run."""
    ex, store = setup({"n": 1}, log=tmp_path / "log")
    with ex:
        run_early(ex, call("add", name="n"), call("get", name="n"))
        ex.run(call("add", name="n"))
        store.write("n", 5)
        ex.run(call("get", name="n"))
    return tmp_path / "log"


def test_a_log_is_private_and_follows_the_protocol(log):
    assert log.stat().st_mode & 0o777 == 0o600
    assert check(log) == (
        0,
        "The log follows the protocol: 15 events, 2 calls answered, 1 of them reused.\n",
    )


def test_generated_runs_appended_to_one_file_follow_the_protocol(tmp_path):
    for seed in range(40):
        play(seed, tmp_path / "log")
    verdict = replay(reader.read_log(tmp_path / "log"))
    assert (verdict.breach, verdict.answers) == (None, 40 * 12)


def test_a_version_1_log_opens_whole():
    items = list(reader.read_log(VERSION_1))
    verdict = replay(items)
    assert (verdict.breach, verdict.events) == (None, VERSION_1.read_text().count('{"event"'))
    assert len({type(item.event) for item in items if isinstance(item, reader.LoggedStep)}) == 16


def test_no_step_can_be_dropped_or_doubled_unnoticed(log):
    header, *steps = log.read_text().splitlines(keepends=True)
    for index, line in enumerate(steps[:-1]):
        if '"Escalate"' not in line:  # Reporting an ordinary effect is idempotent.
            for copies in (0, 2):
                log.write_text(
                    "".join([header, *steps[:index], line * copies, *steps[index + 1 :]])
                )
                assert check(log)[0] == 1, (line, copies)


def test_a_stale_reuse_is_named(log):
    log.write_text(log.read_text().replace('"versions":["1"]', '"versions":["9"]'))
    code, output = check(log)
    assert code == 1
    assert output.startswith("Event 10 (Probed, line 11) breaks the protocol:\n")
    assert 'requires {"type": "Squash", "candidate": 1, "cause": "dependency"' in output
    assert 'the log has {"type": "Journal"' in output


def test_a_log_cut_anywhere_is_checked_up_to_there(log):
    data = log.read_bytes()
    for size in range(data.index(b"\n"), len(data), 3):
        log.write_bytes(data[:size])
        verdict = replay(reader.read_log(log))
        whole = data[: size + 1].count(b"\n")
        assert (verdict.breach, verdict.events) == (None, whole - 1)
    log.write_bytes(data[:-9])
    assert "It is cut off in line 16, and checked up to there." in check(log)[1]


def test_a_run_that_stops_between_two_lines_does_not_pass_for_a_whole_one(log):
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]) * 2)
    code, output = check(log)
    assert (code, output.splitlines()[1:]) == (0, ["Calls left unanswered at the end of a run: 2."])


def test_a_run_appended_after_a_cut_is_checked_too(log):
    log.write_bytes(log.read_bytes()[:-9])
    play(1, log)
    verdict = replay(reader.read_log(log))
    assert (verdict.breach, verdict.cuts, verdict.answers) == (None, 1, 13)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(log, save):
    clean = check(log)
    log.write_bytes(save(log.read_text()))
    assert check(log) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "line 1: the log has version 2, and this release reads"),
        ('"inorder-log"', '"other"', "line 1: not an inorder log"),
        ('"Begin"', '"Start"', "line 10: the event's type is 'Start'"),
        ('"Begin","call":1', '"Begin","call":true', "Begin: `call`: expected int, found True"),
        ('"Begin","call":1,', '"Begin",', "Begin: `call` is missing"),
        ('"Begin",', '"Begin","x":1,', "Begin: 'x' is not one of its fields"),
        ('"buffered"', '"magic"', "'magic' is not one of pure, read"),
        ('"Begin",', '"Begin"', "line 10: not JSON"),
        ('"Begin"', "[" * 100_000, "line 10: not JSON (it is nested too deeply)"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_log_is_refused_with_its_line(log, old, new, message):
    log.write_text(log.read_text().replace(old, new, 1))
    code, output = check(log)
    assert code == 2
    assert message in output


def test_a_whole_last_line_with_a_fault_is_not_taken_for_a_cut(log):
    log.write_text(log.read_text()[:-2] + ",}")
    assert "line 16: not JSON" in check(log)[1]


def test_missing_empty_and_overlong_files_are_refused(log, monkeypatch):
    assert "No such file" in check(log.with_name("missing"))[1]
    monkeypatch.setattr(reader, "MAX_LINE", 100)
    assert "line 2: over 100 characters long" in check(log)[1]
    log.write_text("\n")
    assert check(log) == (2, f"error: {log} is empty\n")


def test_another_kind_of_file_is_not_written_to(tmp_path):
    (tmp_path / "data.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(ValueError, match="is not an inorder log"):
        Executor(log=tmp_path / "data.json")
    assert json.loads((tmp_path / "data.json").read_text()) == {"mine": 1}


def test_a_full_disk_ends_the_log_but_not_the_call(tmp_path, monkeypatch):
    def full(file, data):
        raise OSError("No space left on device")

    ex, _ = setup(log=tmp_path / "log")
    monkeypatch.setattr("inorder_core._log.writer.write_all", full)
    with pytest.warns(RuntimeWarning, match="ends here: No space left"):
        assert ex.run(call("add", name="a")).value == 1


def test_memory_does_not_grow_with_the_log(tmp_path):
    def peak(calls):
        ex, _ = setup(log=tmp_path / str(calls))
        for _ in range(calls):
            run_early(ex, call("add", name="n"))
            ex.run(call("add", name="n"))
        # A collection empties the interpreter's free lists, and refilling them looks like growth.
        gc.disable()
        try:
            replay(reader.read_log(tmp_path / str(calls)))
            tracemalloc.start()
            assert replay(reader.read_log(tmp_path / str(calls))).reused == calls
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    assert peak(1000) < peak(100) + 50_000
