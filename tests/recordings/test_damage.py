"""Files as people really save them, and files that are really broken."""

import copy
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inorder._estimate.summary import Summary
from inorder._recordings import RecordingError, read_recordings, source
from tests.recordings import support
from tests.recordings.support import as_document, as_lines, save

LINES, DOCUMENT = as_lines(support.claude_code()), as_document(support.tau2())
UNKNOWN = {"type": "weather", "timestamp": "soon", "message": 3}
WAYS_TO_SAVE = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\r\n\t\n"),
    "no last newline": str.rstrip,
    "capital roles": lambda text: text.replace('"role": "assistant"', '"role": "Assistant "'),
    "utf-16": lambda text: text.encode("utf-16"),
    "cut-off line": lambda text: text + '{"type": "assistant", "mess',
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("clean", [LINES, DOCUMENT], ids=["lines", "document"])
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, clean, way):
    expected = read_recordings(save(tmp_path, clean))
    assert read_recordings(save(tmp_path, WAYS_TO_SAVE[way](clean))) == expected


@pytest.mark.parametrize(
    "events", [support.claude_code(), support.openhands(), support.openai(stamps=True)]
)
def test_unknown_events_change_nothing(tmp_path, events):
    expected = read_recordings(save(tmp_path, as_lines(events)))
    mixed = [
        each for event in events for each in (UNKNOWN, {"messages": 3, "kind": "count"}, event)
    ]
    assert read_recordings(save(tmp_path, as_lines(mixed))) == expected


@pytest.mark.parametrize("escaped", [True, False])
def test_the_last_line_may_be_cut_at_any_byte(tmp_path, escaped):
    expected = read_recordings(save(tmp_path, LINES))
    event = {"type": "user", "a": [True, False, None, -1.5e-30, {}], "é": 'x"\\😀\u2028'}
    last = json.dumps(event, ensure_ascii=escaped).encode()
    for length in range(len(last)):
        assert read_recordings(save(tmp_path, LINES.encode() + last[:length])) == expected


def with_line(number, text, content=LINES):
    lines = content.split("\n")
    lines[number - 1] = text
    return "\n".join(lines)


ROLE_LINE = DOCUMENT[: DOCUMENT.index("role")].count("\n") + 1
STAMP_LINE = DOCUMENT[: DOCUMENT.index(support.iso(12))].count("\n") + 1


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "empty"),
        ("hello\n", 1, "not valid JSON"),
        ("{}\n" + "hello\n" * 3, 2, "not valid JSON"),
        (DOCUMENT.replace("role", "\0").encode().replace(b"\0", b"\xff"), ROLE_LINE, "UTF-8"),
        (DOCUMENT.replace(support.iso(12), "noon"), STAMP_LINE, '"timestamp" should be'),
        (DOCUMENT[:200], DOCUMENT[:200].rstrip().count("\n") + 1, "cut off"),
        (DOCUMENT * 2, DOCUMENT.count("\n") + 1, "text follows"),
        (as_lines(support.openai()).replace("assistant", "bot"), 3, '"role" should be'),
        ('{"name": "a package"}', 1, "found no run"),
        ('{"schema_version": "ATIF-v2.0"}', 1, "should be ATIF-v1.x"),
        ("[" * 100_000 + "]" * 100_000, 1, "nested too deeply"),
        (b"\x1f\x8b\x08", 1, "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_anything_else_is_refused_with_its_file_and_line(tmp_path, content, line, cause):
    path = save(tmp_path, content)
    with pytest.raises(RecordingError) as refusal:
        read_recordings(path)
    assert str(refusal.value).startswith(f"{path}:{line}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize("number", [1, 3, 4, 10])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (b'{"type": "us', "cut off"),
        (b'ser"}', "not valid JSON"),
        (b'{"type": "us{"type": "user"}', "not valid JSON"),
        (b'{"type": "user", "message": 3}', '"message" should be an object, but is 3'),
        (b'{"type": "\xff"}', "UTF-8"),
    ],
)
def test_a_damaged_line_costs_that_line_and_a_warning(tmp_path, number, damage, cause):
    expected = read_recordings(save(tmp_path, with_line(number, "")))
    path, warnings = save(tmp_path, with_line(number, "@").encode().replace(b"@", damage)), []
    assert read_recordings(path, warnings.append) == expected
    (warning,) = warnings
    assert warning.startswith(f"{path}:{number}: ")
    assert cause in warning


def test_memory_follows_the_size_of_the_file(tmp_path):
    path = save(tmp_path, LINES)
    tracemalloc.start()
    try:
        read_recordings(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_missing_or_oversized_file_is_named(tmp_path, monkeypatch):
    with pytest.raises(RecordingError, match="absent: No such file"):
        read_recordings(tmp_path / "absent")
    monkeypatch.setattr(source, "MAX_BYTES", 10)
    with pytest.raises(RecordingError, match="larger than the limit"):
        read_recordings(save(tmp_path, LINES))


SAMPLES = [
    support.openai(stamps=True), support.claude_code(), support.mini_swe_agent_1(),
    support.mini_swe_agent_2(), support.atif(), support.swe_agent(), support.openhands(),
    support.tau(), support.tau2(), *support.real_samples(),
]  # fmt: skip
ODD = [
    None,
    True,
    -1,
    1e308,
    float("nan"),
    10**400,
    "",
    "x",
    "\ud800",
    "²",
    [],
    [1],
    [{}],
    {},
    {"a": []},
]


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@settings(max_examples=700, deadline=None, derandomize=True, database=None)
@given(st.integers(0, len(SAMPLES) - 1), st.data())
def test_any_field_of_any_type_is_read_or_refused(tmp_path_factory, sample, data):
    log = copy.deepcopy(SAMPLES[sample])
    places = list(slots(log))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(st.sampled_from(ODD))
    path = save(tmp_path_factory.getbasetemp(), json.dumps(log, indent=1), "fuzzed")
    summary, refusal = Summary(), None
    try:
        for recording in read_recordings(path):
            summary.add(recording)
    except RecordingError as error:
        refusal = str(error)
    assert refusal is None or refusal.removeprefix(f"{path}:")[0].isdigit()
    assert json.dumps(summary.as_json(), allow_nan=False)
