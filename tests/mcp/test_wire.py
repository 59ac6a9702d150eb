"""`inorder mcp` as a process, with a client that writes the protocol's bytes itself."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.executor.support import eventually


class Client:
    def __init__(self, workspace):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "inorder", "mcp", workspace],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        hello["clientInfo"] = {"name": "test", "version": "0"}
        self.send({"id": "hello", "method": "initialize", "params": hello})
        self.answer("hello")
        self.send({"method": "notifications/initialized"})

    def send(self, *messages):
        lines = (json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        self.process.stdin.write("".join(lines).encode())
        self.process.stdin.flush()

    def answer(self, id):
        return next(m for m in map(json.loads, self.process.stdout) if m.get("id") == id)["result"]

    def text(self, tool, **arguments):
        self.send(call("once", tool, **arguments))
        return self.answer("once")["content"][0]["text"]


def call(id, tool, **arguments):
    return {"id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def cancel(message):
    return {"method": "notifications/cancelled", "params": {"requestId": message["id"]}}


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


@pytest.fixture
def client(tmp_path):
    client = Client(tmp_path)
    with client.process:
        yield client
        client.process.stdin.close()


def test_an_unknown_argument_is_an_error_and_workdir_is_known(client, tmp_path):
    (tmp_path / "sub").mkdir()
    assert "`directory`" in client.text("shell", command="touch a", directory="sub")
    assert "`append`" in client.text("write", path="a", content="", append=True)
    assert "give one" in client.text("shell", command="touch a", workdir="sub", cwd=".")
    client.text("shell", command="touch b", workdir="sub")
    client.text("shell", command="touch c", cwd="sub", workdir=None, timeout=None)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b", "c", "sub"]
    assert os.listdir(tmp_path) == ["sub"]


def test_no_call_of_a_cancelled_turn_lands(client, tmp_path):
    for n in range(5):
        turn = [call(f"{n}", "shell", command=f"touch on{n}; sleep 600")]
        turn += [call(f"{n}.{k}", "write", path=f"late/{k}", content="") for k in range(20)]
        client.send(*turn)
        eventually((tmp_path / f"on{n}").exists)
        client.send(*map(cancel, turn))
        assert "late" not in client.text("shell", command="ls")
    withdrawn = call("withdrawn", "write", path="late", content="")
    client.send(withdrawn, cancel(withdrawn))
    assert "late" not in client.text("shell", command="ls")


def test_a_name_that_is_not_utf8_is_shown_escaped(client, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_text("1\n")
    commands = ["sleep 1; echo 2 >> caf*", "cat *.txt"]
    client.send(*(call(n, "shell", command=each) for n, each in enumerate(commands)))
    assert client.answer(1)["content"][0]["text"] == "1\n2\n[exit code 0]"
    assert client.text("search", pattern="2") == r"caf\xe9.txt:2:2"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, None])
def test_the_server_ends_with_its_command_and_starts_no_other(client, tmp_path, number):
    running = call(1, "shell", command="echo $$ > p; mv p pid; exec sleep 600")
    client.send(running, call(2, "write", path="late", content=""))
    eventually((tmp_path / "pid").exists)
    client.process.send_signal(number) if number else client.process.stdin.close()
    assert client.process.wait(60) == -(number or 0)
    assert not is_alive(int((tmp_path / "pid").read_text()))
    assert os.listdir(tmp_path) == ["pid"]


def test_a_background_job_returns_at_once_and_may_go_on_writing(client, tmp_path):
    job = "until [ -e go ]; do sleep 0.05; done; seq 100000 && touch finished"
    assert client.text("shell", command=f"({job}) & echo started") == "started\n[exit code 0]"
    client.text("write", path="go", content="")
    eventually((tmp_path / "finished").exists)


def test_large_output_keeps_its_ends_and_takes_little_memory(client):
    text = client.text("shell", command="echo first; head -c 300000000 /dev/zero; echo last")
    assert text.replace("\0", "") == "first\n\n[299900011 bytes left out]\nlast\n[exit code 0]"
    peak = Path(f"/proc/{client.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    assert int(peak) < 250_000
