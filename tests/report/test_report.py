import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from inorder import Call, Effect, MemoryStore, Shell, Tool
from inorder._cli import build_app
from inorder._report.account import read_account
from tests.reference.programs import play

HEADER = {"format": "inorder-log", "version": 1}
HOSTILE = "</script><img src=x onerror=alert(1)> [red]\x1b[2J {{ 7*7 }}"


def call_note(issued, answered, **fields):
    note = {"note": "call", "label": "make", "issued": issued, "head": issued, "answered": answered}
    plain = {"cpu": 0, "saved": 0, "reused": False, "reason": "why", "outcome": "committed"}
    return note | plain | {"caveats": []} | fields


def candidate_note(started, ended, **fields):
    note = {"note": "candidate", "label": "make", "started": started, "ended": ended, "cpu": 0}
    return note | {"fate": "dependency", "reason": "why"} | fields


def report(tmp_path, *lines, options=()):
    log = tmp_path / "log"
    if lines:
        log.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return CliRunner().invoke(build_app(), ["report", str(log), *options], env={"COLUMNS": "200"})


def page_data(tmp_path):
    html = (tmp_path / "log.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def test_the_totals_and_lanes_of_a_version_1_log(tmp_path):
    result = report(
        tmp_path,
        HEADER,
        call_note(1, 3, cpu=2, reason="`src/a.py` changed after it was read"),
        candidate_note(0, 0.5, cpu=0.5),
        candidate_note(3, 5, cpu=1.5, fate="reused"),
        candidate_note(4, 4.5, cpu=0.25),
        candidate_note(None, 6),
        call_note(6, 6.25, cpu=1.5, reused=True, saved=1.75, caveats=["lease"]),
    )
    assert [" ".join(line.split()) for line in result.output.splitlines()[:8]] == [
        "Calls 2, of which 1 reused",
        "Candidates 3, of which 2 thrown away",
        "Time 6.25 s: 4.00 s in the model, 2.25 s waiting",
        "Time saved 1.75 s, net of inorder's own delays",
        "CPU spent 4.25 s, of which 0.75 s thrown away",
        "",
        "Calls Seconds Why they were not reused",
        "1 2.00 `src/a.py` changed after it was read",
    ]
    data = page_data(tmp_path)
    assert (data["model"], [row[-1] for row in data["candidates"]]) == ([[0, 1], [3, 6]], [0, 0, 1])
    assert (tmp_path / "log.html").stat().st_mode & 0o777 == 0o600


def test_a_page_that_replaces_a_public_file_is_private(tmp_path):
    (tmp_path / "log.html").touch()
    (tmp_path / "log.html").chmod(0o644)
    assert report(tmp_path, HEADER, call_note(1, 2)).exit_code == 0
    assert (tmp_path / "log.html").stat().st_mode & 0o777 == 0o600


def test_appended_runs_follow_each_other(tmp_path):
    report(tmp_path, HEADER, call_note(1, 2), HEADER, call_note(1, 2))
    assert [row[:2] for row in page_data(tmp_path)["calls"]] == [[1, 2], [3, 4]]


def test_a_real_executors_miss_is_explained(tmp_path):
    store, get = MemoryStore({"a": 1}), Tool(lambda ctx: ctx.read("a"), Effect.READ, name="get")
    with Shell(None, tools=[get], store=store, log=tmp_path / "log") as shell:
        for stale in (False, True):
            shell.speculate(Call("get"))
            shell.settle()
            if stale:
                store.write("a", 2)
            shell.call(Call("get"))
    output = report(tmp_path).output
    assert "2, of which 1 reused" in output
    assert "`a` changed after it was read" in output


def test_a_log_without_timings_still_gives_the_reasons(tmp_path):
    _, history = play(3, tmp_path / "log")
    results = [item.result for item in history if not isinstance(item, tuple)]
    assert [call.reused for call in read_account(tmp_path / "log").calls] == [
        r.reused for r in results
    ]
    assert "this log has no timings" in report(tmp_path).output


def test_a_commands_text_stays_text(tmp_path):
    output = report(tmp_path, HEADER, call_note(0, 1, label=HOSTILE, reason=HOSTILE)).output
    shown = HOSTILE.replace("\x1b", "\ufffd")
    assert shown in output
    assert page_data(tmp_path)["calls"][0][5] == shown
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((tmp_path / "log.html").read_text())
    assert [tag for tag, _ in tags].count("script") == 2
    assert not [tag for tag, attributes in tags if {"src", "href"} & attributes.keys()]


def test_ten_thousand_calls_add_data_but_no_markup(tmp_path):
    notes = [call_note(n, n + 0.5, reason=f"reason {n}") for n in range(10_000)]
    assert "9,990 more reasons" in report(tmp_path, HEADER, *notes).output
    assert len(page_data(tmp_path)["calls"]) == 10_000
    assert (tmp_path / "log.html").read_text().count("<tr>") == 12


@pytest.mark.parametrize(
    "note", [call_note("soon", 1), call_note(0, float("nan")), {"note": "call"}]
)
def test_a_malformed_note_is_refused_with_its_line(tmp_path, note):
    result = report(tmp_path, HEADER, note)
    assert (result.exit_code, (tmp_path / "log.html").exists()) == (2, False)
    assert "line 2: the call note has a missing or malformed field" in result.output


def test_the_page_never_replaces_the_log(tmp_path):
    result = report(tmp_path, HEADER, options=["-o", str(tmp_path / "log")])
    assert (result.exit_code, json.loads((tmp_path / "log").read_text())) == (2, HEADER)


TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from inorder import Call, Effect, Shell, Tool

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
with Shell(None, tools=[Tool(lambda: 1, Effect.PURE, name="one")]) as shell:
    with trace.get_tracer("host").start_as_current_span("turn") as turn:
        shell.speculate(Call("one"))
        shell.settle()
        shell.call(Call("one"))
for span in exporter.get_finished_spans()[:-1]:
    assert span.parent.span_id == turn.context.span_id and span.start_time <= span.end_time
    assert abs(span.start_time - turn.start_time) < 60e9
    print(span.name, span.attributes.get("inorder.reused"), span.attributes.get("inorder.fate"))
"""


def test_spans_join_the_hosts_trace():
    output = subprocess.check_output([sys.executable, "-c", TRACED], text=True)
    assert output.splitlines() == ["inorder.candidate None reused", "inorder.call True None"]
