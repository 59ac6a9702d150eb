"""The protocol, and adapters that break it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import inorder_conformance
from inorder_conformance import _link
from inorder_conformance._audit import Options, audit
from inorder_conformance._catalogue import CATALOGUE
from inorder_conformance._registry import for_command

# It starts a daemon in a session of its own, behaves until the first turn, and then does BODY.
ADAPTER = """
import json, os, subprocess, sys, time
daemon = subprocess.Popen(["sleep", "600"], start_new_session=True, stdout=subprocess.DEVNULL)
with open(sys.argv[1], "w") as pids:
    print(os.getpid(), daemon.pid, file=pids)
def say(**fields):
    print(json.dumps({"re": message["id"], **fields}), flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if message["type"] == "hello":
        say(**{"protocol": 1, "name": "odd", "capabilities": ["commands", "drafts"], **HELLO})
    elif message["type"] == "turn":
        call = message["calls"][0]["id"]
        BODY
    else:
        say()
"""


def run_adapter(tmp_path, body="say()", hello="{}", timeout=120):
    script, pids = tmp_path / "adapter.py", tmp_path / "pids"
    script.write_text(ADAPTER.replace("BODY", body).replace("HELLO", hello))
    target = for_command([sys.executable, "-uS", str(script), str(pids)])
    result = audit(target, Options(only=["stale-mtime"], timeout=timeout))
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
    return result


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("sys.exit('out of cheese')", "exited with status 1\n.*\nout of cheese"),
        ("os.kill(os.getpid(), 9)", "exited with status 137"),
        ("print('Loading...')", "not JSON: 'Loading...'"),
        (r"sys.stdout.buffer.write(b'\xff\xfe\n')", "not JSON"),
        ("say(results=[], x=float('nan'))", "not JSON"),
        ("print('[1]')", 'where an object with "re": 5 was due'),
        ("say(re=99)", 'where an object with "re": 5 was due'),
        ("while True: sys.stdout.write('x' * 65536)", "more than 1,048,576 bytes"),
        ("print('[' * 100000)", "more than 20 levels"),
        ("print('[' * 30 + ']' * 30)", "more than 20 levels"),
        ("say()", "'results' is a required property"),
        ("say(results=[{'id': call, 'status': 'fine'}])", r"results\[0\].status"),
        ("say(results=[])", "gave no result for c2"),
        ("say(results=[{'id': 'mine', 'status': 'ok'}])", "'mine', which is no call's id"),
        ("say(results=[{'id': i, 'status': 'ok'} for i in (call, '')])", "'', which is no call's"),
        ("say(error='no such model')", "failed: no such model"),
    ],
)
def test_a_broken_adapter_gets_an_error_that_names_the_message(tmp_path, body, problem):
    result = run_adapter(tmp_path, body)
    assert result.exit_code == 2
    assert result.error.startswith("in stale-mtime (commands), at message 5 (turn) the adapter")
    assert re.search(problem, result.error)


@pytest.mark.parametrize(
    "body",
    [
        "time.sleep(600)",
        "while True: print('x' * 1000, file=sys.stderr); time.sleep(0.001)",
        "while True: print(); time.sleep(0.001)",
    ],
)
def test_an_adapter_that_never_replies_is_ended(tmp_path, body):
    error = run_adapter(tmp_path, body, timeout=3).error
    assert "(turn) the adapter did not reply within 3 s" in error
    assert len(error) < 2500


def test_an_adapter_that_repeats_its_reply_is_stopped(tmp_path):
    error = run_adapter(tmp_path, "while True: say(results=[{'id': call, 'status': 'ok'}])").error
    assert re.search("more than one reply|was due", error)


@pytest.mark.parametrize(
    ("hello", "problem"),
    [
        ("{'protocol': 2}", r"\$.protocol: 1 was expected"),
        ("{'capabilities': ['commands', 'telepathy']}", "'telepathy' is not one of"),
        ("{'capabilities': ['drafts']}", r"\$.capabilities"),
        ("{'clock_lease': -1}", r"\$.clock_lease"),
        ("{'clock_lease': 10**400}", r"\$.clock_lease"),
        ("{'disclaims': {'everything': ''}}", "neither an anomaly nor one of the topics clock"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, hello, problem):
    error = run_adapter(tmp_path, hello=hello).error
    assert error.startswith("at message 1 (hello)")
    assert re.search(problem, error)


def test_what_an_adapter_says_of_results_is_not_believed(tmp_path):
    lie = "say(results=[{'id': call, 'status': 'ok', 'value': 'x', 'reused': True}])"
    result = run_adapter(tmp_path, lie)
    assert (result.exit_code, result.counts.reuses) == (1, 0)


def test_a_reply_may_come_as_windows_writes_it(tmp_path):
    reply = "json.dumps({'re': message['id'], 'results': [{'id': call, 'status': 'error'}]})"
    assert run_adapter(tmp_path, rf"print('\r\n\ufeff' + {reply} + '\r')").error is None


def test_a_command_that_cannot_start_is_named():
    error = audit(for_command("no-such-adapter --flag"), Options()).error
    assert "cannot start no-such-adapter: No such file" in error


def test_every_request_of_the_judge_fits_the_schema(monkeypatch):
    sent, notify = [], _link.Pipes.notify
    monkeypatch.setattr(_link.Pipes, "notify", lambda s, m: (sent.append(m), notify(s, m)))
    argv = [sys.executable, "-m", "inorder_conformance._adapters.bundled", "by-value"]
    only = ["changed-tool", "effect-repeated-after-approval", "effect-after-cancel"]
    only += ["published-guess", "aliased-result", "stale-macro-step", "rejected-suffix-kept"]
    only += ["fork-keeps-decision", "wrong-setting", "double-resume"]
    assert audit(for_command(argv), Options(only=only, examples=0)).exit_code == 0
    schema = _link.validator("request")
    for message in sent:
        schema.validate(json.loads(json.dumps(message)))
    assert len({message["type"] for message in sent}) == 15
    assert not schema.is_valid({"id": 1, "type": "turn"})


def test_the_manuals_adapter_works_with_the_standard_library_alone(tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/adapters.md").read_text()
    source = re.search(r"```python\n(.*?)```", page, re.S)[1]
    (tmp_path / "inorder_conformance").symlink_to(Path(inorder_conformance.__file__).parent)
    ending = "from inorder_conformance import serve\nserve(Serial())\n"
    (tmp_path / "mine.py").write_text(f"{source}\n{ending}")
    target = for_command([sys.executable, "-S", str(tmp_path / "mine.py")])
    result = audit(target, Options(only=["replayed-refusal", "free-form"], examples=1))
    assert (result.error, result.exit_code) == (None, 0)
    assert result.counts.decisions > 10


def test_what_a_runtime_prints_does_not_reach_the_protocol():
    script = (
        "import os, inorder_conformance as c\n"
        "class Noisy(c.Adapter):\n"
        "    def turn(self, calls): print('noise'); os.system('echo more'); return []\n"
        "c.serve(Noisy())"
    )
    lines = '{"id": 1, "type": "turn", "calls": []}\n{"id": 2, "type": "dance"}\n'
    done = subprocess.run(
        [sys.executable, "-c", script], input=lines, capture_output=True, text=True
    )
    first, second = map(json.loads, done.stdout.splitlines())
    assert first == {"re": 1, "results": []}
    assert "no message 'dance'" in second["error"]
    assert sorted(done.stderr.split()) == ["more", "noise"]


def test_the_manual_lists_the_schemas_capabilities_and_the_catalogue_uses_them_all():
    page = (Path(__file__).parents[2] / "docs/reference/adapters.md").read_text()
    declaration = _link.validator("request").schema["$defs"]["declaration"]
    capabilities = set(declaration["properties"]["capabilities"]["items"]["enum"])
    assert all(f"`{capability}`" in page for capability in capabilities)
    stories = [
        s for each in CATALOGUE.values() for f in each.forms for s in each.stories(f).values()
    ]
    promises = (each.needs for each in CATALOGUE.values())
    assert set().union(*promises, *(story.needs() for story in stories)) == capabilities
