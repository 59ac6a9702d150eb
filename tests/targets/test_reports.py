import json
import re
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import attrs
import pytest

from inorder_conformance import _timeline
from inorder_conformance._agents.catalogue import ANOMALIES as OF_AGENTS
from inorder_conformance._audit import NAMES
from inorder_conformance._reports import html, junit, markdown, pages, saved
from inorder_conformance._reports.__main__ import main
from inorder_conformance._results import Audit, Report
from inorder_conformance._scripts import SCRIPTS
from inorder_conformance._target import ConformError
from tests.targets.support import HOSTILE, report

FROZEN = Path(__file__).with_name("report-v1.json")
PAGE = "# Title\n\n<!-- matrix -->\nold\n<!-- /matrix -->\n\nAfter.\n"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


REPORTS = Path(__file__).parents[2] / "docs" / "reports"


def broken_off(text):
    return Report(7, (*report(text).audits, Audit("late", error=f"at message 1 {text}\nmore")))


def test_a_runtimes_text_adds_nothing_to_the_pages_structure():
    plain, hostile = (Page(html.render(broken_off(text))) for text in ("plain", HOSTILE))
    assert [(t, list(a)) for t, a in hostile.tags] == [(t, list(a)) for t, a in plain.tags]
    assert '"><script>alert(1)</script>' in hostile.text
    assert r"\x1b[2J\x00\ud800\u202e" in hostile.text


def test_the_page_loads_nothing_and_every_link_has_its_anchor():
    source = html.render(broken_off("plain"))
    page = Page(source)
    assert not re.search(r"url\(|@import|<script|<link| src=", source)
    assert len(page.values("id")) == len(set(page.values("id")))
    assert {"#t1-1", "#t1-3"} <= set(page.values("href")) <= {f"#{i}" for i in page.values("id")}


def test_the_page_sets_expected_beside_actual():
    page = Page(html.render(report()))
    assert re.search(r"agent\s+is answered\s+new plain\s+old plain", page.text)
    assert page.values("class").count("agent diverges") == 2


def test_junit_fails_only_violations_and_errors():
    root = ElementTree.fromstring(junit.render(broken_off(HOSTILE)).encode())
    outcomes = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert outcomes == {
        "stale-content": ["failure"],
        "stale-mtime": [],
        "stale-clock": ["skipped"],
        "lost-write": ["skipped"],
        "wrong-directory": ["skipped"],
        "audit": ["error"],
    }
    totals = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["6", "1", "1", "3"]
    assert 'expected new "><script>' in root.find(".//failure").text


def test_junit_is_not_green_when_nothing_was_tested():
    (audit,) = report().audits
    untested = Report(0, (attrs.evolve(audit, findings=audit.findings[3:]),))
    error = ElementTree.fromstring(junit.render(untested).encode()).find(".//error")
    assert error.get("message") == "nothing was tested"


def test_the_compact_matrix_counts_each_family():
    head, _, row, *_ = markdown.compact(report()).splitlines()
    cells = dict(zip(head.strip("| ").split(" | "), row[2:-2].split(" | "), strict=True))
    assert cells["Stale or wrong results"] == "**1 violation**, 1 disclaimed"
    assert cells["Effects and order"] == cells["Cancel"] == "not tested"


@pytest.mark.parametrize("path", sorted(REPORTS.glob("*.json")), ids=lambda path: path.stem)
def test_a_committed_report_has_every_anomaly(path):
    (audit,) = saved.load(path).audits
    wanted = OF_AGENTS if "agent" in audit.capabilities else NAMES
    assert [finding.anomaly for finding in audit.findings] == list(wanted)


def test_no_report_says_where_the_judge_was_installed():
    assert _timeline._script("lost_metadata.hole-seen.0") == "`python probe.py hole a`"
    for text in (*map(_timeline._script, SCRIPTS), *map(Path.read_text, REPORTS.glob("*.json"))):
        assert sys.executable not in text
        assert "/inorder_conformance/" not in text


def test_the_pages_matrices_are_those_of_the_committed_reports():
    wanted = pages.generated(Path(__file__).parents[2])
    assert "README.md" in {page.name for page in wanted}
    for page, text in wanted.items():
        assert page.read_text(encoding="utf-8") == text, f"{page.name} is stale: run make matrices"


def test_a_matrix_that_was_edited_differs_from_the_generated_one(tmp_path):
    (tmp_path / "docs" / "reports").mkdir(parents=True)
    save(tmp_path / "docs" / "reports" / "plain.json", report().to_json())
    page = tmp_path / "README.md"
    page.write_text("<!-- matrix: plain -->\n| plain | pass |\n<!-- /matrix -->\n")
    assert "1 violation" in pages.generated(tmp_path)[page]
    page.write_text("<!-- matrix: other -->\n<!-- /matrix -->\n")
    with pytest.raises(ConformError, match="no report of other"):
        pages.generated(tmp_path)


def test_the_full_matrix_has_every_target_and_every_anomaly_that_applies():
    (audit,) = report().audits
    text = markdown.full(Report(0, tuple(attrs.evolve(audit, target=f"t{n}") for n in range(8))))
    assert "| Anomaly | t0 | t1 | t2 | t3 | t4 | t5 | t6 |" in text
    assert "| Anomaly | t7 |\n| --- | :-: |\n| stale-content | ✗ |\n| stale-mtime | ✓ |" in text
    assert "wrong-directory" not in text


@pytest.mark.parametrize("render", [markdown.compact, markdown.full])
def test_a_runtimes_text_is_no_markdown(render):
    def markup(text):
        return re.findall(r"[|<>\[\]*\n]", re.sub(r"\\.", "", render(report(text))))

    assert markup(f"{HOSTILE}\n<!-- /matrix -->") == markup("plain")


def save(path, plain):
    path.write_text(json.dumps(plain))
    return path


def test_a_report_is_read_back_as_it_was_written(tmp_path):
    original = broken_off(HOSTILE)
    assert saved.load(save(tmp_path / "r.json", original.to_json())) == original


def test_a_version_1_report_still_opens():
    assert saved.load(FROZEN) == report()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "not a report"),
        ("[]", "version None"),
        ('{"version": 2}', "version 2, and this release reads 1"),
        ("[" * 100_000, "nested too deeply"),
        (FROZEN.read_text().replace('"pass"', '"fine"'), r"findings\[1\].verdict"),
    ],
    ids=["empty", "list", "version", "deep", "verdict"],
)
def test_what_is_no_report_is_refused(tmp_path, content, complaint):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(ConformError, match=complaint):
        saved.load(tmp_path / "r.json")


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_marked_part_of_a_page_is_rewritten(tmp_path, start, newline):
    page = tmp_path / "README.md"
    page.write_bytes((start + PAGE.replace("\n", newline)).encode())
    wanted = PAGE.replace("old\n", f"\n{markdown.compact(report())}\n")
    for _ in range(2):
        assert main([str(FROZEN), "--compact", str(page)]) == 0
        assert page.read_bytes() == (start + wanted.replace("\n", newline)).encode()


@pytest.mark.parametrize("unmarked", ["No markers.\n", PAGE + PAGE, f"<!-- matrix -->\n{PAGE}"])
def test_no_page_is_changed_if_one_is_wrongly_marked(tmp_path, capsys, unmarked):
    good, bad = tmp_path / "good.md", tmp_path / "bad.md"
    good.write_text(PAGE)
    bad.write_text(unmarked)
    assert main([str(FROZEN), "--compact", str(good), "--full", str(bad)]) == 2
    assert "bad.md needs one line <!-- matrix -->" in capsys.readouterr().err
    assert (good.read_text(), bad.read_text()) == (PAGE, unmarked)


def test_reports_are_merged_by_target(tmp_path, capsys):
    other = save(tmp_path / "other.json", report("other").to_json())
    assert main([str(FROZEN), str(other), str(FROZEN)]) == 0
    assert re.findall(r"^\| (plain|other) ", capsys.readouterr().out, re.M) == ["plain", "other"]


@pytest.mark.parametrize(
    ("second", "complaint"),
    [(Report(8, ()), "different seeds"), (broken_off("x"), "the audit of late broke off")],
)
def test_a_misleading_matrix_is_refused(tmp_path, capsys, second, complaint):
    assert main([str(FROZEN), str(save(tmp_path / "r.json", second.to_json()))]) == 2
    assert complaint in capsys.readouterr().err
