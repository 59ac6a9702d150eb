"""Counterexample files."""

from pathlib import Path

import pytest

from inorder_conformance import _saved
from inorder_conformance._adapters.controls import ByValue
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._dice import SeededDice
from inorder_conformance._freeform import free_form
from inorder_conformance._target import ConformError

FROZEN = Path(__file__).with_name("counterexample-v1.json")
TEXT = FROZEN.read_text()


def load(tmp_path, data):
    (tmp_path / "saved.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    return _saved.load(tmp_path / "saved.json")


def test_a_version_1_file_opens():
    assert _saved.load(FROZEN).story == CATALOGUE["undone-change"].story("functions")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_opens_as_windows_saves_it(tmp_path, encoding):
    assert load(tmp_path, TEXT.replace("\n", "\r\n").encode(encoding)) == _saved.load(FROZEN)


def test_a_whole_number_may_have_a_point(tmp_path):
    assert repr(load(tmp_path, TEXT.replace("420", "420.0"))) == repr(_saved.load(FROZEN))


@pytest.mark.parametrize("form", ["functions", "commands"])
def test_a_generated_story_survives_saving(tmp_path, form):
    story = free_form(SeededDice("0"), form, set(ByValue.declaration.capabilities), set(), 60)
    assert load(tmp_path, _saved.dumps("t", "free-form", _saved.encode(story))).story == story


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"version": 1', '"version": 2', "version 2, and this release reads 1"),
        ("inorder-counterexample", "other", "not a counterexample"),
        ('"tool": "read"', '"tool": "format"', "'format' is not one of"),
        ('"step": "release"', '"step": "dance"', r"during\[1\]"),
        ('{"path": "a"}', "{}", "'path' is a required property"),
        ('{"path": "a"}', '{"path": "../a"}', "is not allowed"),
        ('{"path": "a"}', '{"path": "/a"}', "is not allowed"),
        ('{"path": "a"}', '{"path": "a/.."}', "is not allowed"),
        ('{"path": "a"}', '{"path": "a; true"}', "is not allowed"),
        ('"file", "text": "old"', '"link", "text": ".."', "is not allowed"),
        ('"files": {"a"', '"files": {"d/a"', "d/a has no directory"),
        ('"hold": ["start", "end"]', '"cwd": "a"', "a story of functions cannot hold"),
        ('"story": {', '"story": {{', "line 6"),
        pytest.param('"story": {', '"story": ' + "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('"story": {', " " * 2**20, "larger than", id="large"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, old, new, problem):
    with pytest.raises(ConformError, match=problem):
        load(tmp_path, TEXT.replace(old, new))
