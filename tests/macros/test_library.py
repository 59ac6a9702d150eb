import json
from pathlib import Path

import pytest

from inorder import Call
from inorder._macros.library import LARGEST, LibraryError, dumps, load
from inorder._macros.moves import Done, Said
from inorder._macros.patterns import covered
from inorder._macros.rules import RuleDrafter

FROZEN = Path(__file__).with_name("version-1.json")
TEXT = FROZEN.read_text()
REWRITTEN = TEXT.replace('"version": 1', '"version": 3')


def test_a_version_1_library_still_drafts_and_matches():
    library = load(FROZEN)
    draft, log_in = RuleDrafter(library.rules), Call("log_in")
    moves = [Done(log_in, ""), Said("user", "It's ann_1!")]
    anchor = draft(moves)
    step = draft([*moves, Done(anchor, '{"orders": ["A1"]}')])
    assert [anchor.args, step.args] == [{"id": "ann_1"}, {"full": True, "id": "A1"}]
    assert [covered(library.macros, h, [anchor, step]) for h in ([log_in], [])] == [2, 0]
    assert dumps(library) == REWRITTEN


def test_version_2_says_what_an_anchor_follows(tmp_path):
    text = REWRITTEN.replace('"anchor"', '"follows": "call",\n      "anchor"')
    (tmp_path / "m.json").write_text(text.replace('"version": 3', '"version": 2'))
    [placed], [free] = load(tmp_path / "m.json").macros, load(FROZEN).macros
    assert [m.suits(p) for m in (placed, free) for p in ("message", "call")] == [False, *[True] * 3]
    assert dumps(load(tmp_path / "m.json")) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_library_saved_on_windows_is_the_same(tmp_path, encoding):
    (tmp_path / "m.json").write_bytes(f"\n{TEXT}\n".replace("\n", "\r\n").encode(encoding))
    assert dumps(load(tmp_path / "m.json")) == REWRITTEN


def test_a_library_that_another_program_rewrote_is_the_same(tmp_path):
    document = json.loads(TEXT, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    document["macros"][0]["right"] = document["rules"][0]["chances"] = 4.0
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert dumps(load(tmp_path / "m.json")) == REWRITTEN


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"version": 1', '"version": 4', "has version 4, and this inorder reads up to 3"),
        ('"version": 1', '"version": true', r"at \$.version: "),
        ('"anchor"', '"follows": "user", "anchor"', r"at \$.macros\[0\].follows: "),
        ("inorder-macros", "other", "not a library"),
        ('"anchor"', '"ancor"', r"at \$.macros\[0\]: "),
        ('"right": 4', '"right": "4"', r"at \$.macros\[0\].right: "),
        ('"tau": 0.5', '"tau": 5', "tau"),
        ('"then":', '"then": [], "then":', "'then' is given twice"),
        ('"drafter":', '"drafter"', r"m.json:4: this is not JSON"),
        pytest.param(TEXT, "[" * 100_000, "nested too deeply", id="nested"),
        pytest.param(TEXT, " " * (LARGEST + 1), "at most 16 MiB", id="large"),
    ],
)
def test_a_bad_library_is_refused_with_its_cause(tmp_path, old, new, complaint):
    (tmp_path / "m.json").write_text(TEXT.replace(old, new, 1))
    with pytest.raises(LibraryError, match=complaint):
        load(tmp_path / "m.json")
