"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual.pages import generated

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


def run(script, folder):
    (folder / "example.py").write_text(script)
    command = [sys.executable, "example.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def broken_links(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose)
    return [
        (path, anchor)
        for path, anchor in targets
        if not (target := page.parent / path if path else page).exists()
        or (anchor and anchor not in anchors(target))
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_of_a_page_run_as_one_script(page, tmp_path):
    result = run(examples(page), tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_wrong_example_and_a_dead_link_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Here\n```python\nassert 1 == 2\n```\n[a](gone.md) [b](#here) [c](#there)\n")
    assert "AssertionError" in run(examples(page), tmp_path).stderr
    assert broken_links(page) == [("gone.md", ""), ("", "there")]


def test_the_references_are_what_the_code_generates():
    stale = [page.name for page, text in generated().items() if page.read_text() != text]
    assert stale == [], "run `make docs`"
