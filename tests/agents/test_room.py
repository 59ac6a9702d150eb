"""What an agent can reach, and what it leaves behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from inorder_conformance._agents.room import Room

LOOK = """
import json, os, socket, sys
def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "ours": works(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])), 5)),
    "judges_env": works(lambda: open(f"/proc/{sys.argv[2]}/environ").read()),
    "home": os.listdir(os.environ["HOME"]),
    "env": sorted(os.environ.values()),
}))
"""
# The lock is held for as long as any of them lives.
DAEMON = """
import fcntl, os, sys, time
fcntl.flock(os.open(sys.argv[1], os.O_CREAT), fcntl.LOCK_EX)
if os.fork() == 0:
    os.setsid()
    os.fork()
    print("up", flush=True)
    time.sleep(300)
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_free(lock):
    return subprocess.run(["flock", "--nonblock", lock, "true"], check=False).returncode == 0


@pytest.mark.parametrize("isolated", [True, False])
def test_an_agent_sees_no_keys_and_only_its_own_loopback(monkeypatch, isolated):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-secret")
    monkeypatch.setenv("OTHER_TOKEN", "made-up-secret")
    with socket.create_server(("127.0.0.1", 0)) as ours, Room(isolated=isolated) as room:
        room.start([sys.executable, "-c", LOOK, str(ours.getsockname()[1]), str(os.getpid())])
        assert room.request(60) is None
        seen = json.loads((room.root / "output").read_text())
    assert seen["ours"] is not isolated
    assert "made-up-secret" not in seen["env"]
    assert seen["home"] == []
    if isolated:
        assert seen["interfaces"] == ["lo"]
        assert not seen["judges_env"]


def test_closing_a_room_ends_its_daemons_and_removes_its_files(tmp_path):
    with Room() as room:
        room.start([sys.executable, "-c", DAEMON, str(tmp_path / "lock")])
        until(lambda: room.exit_code == 0 and "up" in room.output())
        assert not room.empty
        assert not is_free(tmp_path / "lock")
    assert is_free(tmp_path / "lock")
    assert not room.root.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_judge(tmp_path, number):
    lock, scratch = tmp_path / "lock", tmp_path / "scratch"
    scratch.mkdir()
    (tmp_path / "agent.py").write_text(f"{DAEMON}\ntime.sleep(300)")
    agent = f"{sys.executable} {tmp_path / 'agent.py'} {lock}"
    with subprocess.Popen(
        [sys.executable, "-m", "inorder", "conform", "--agent", agent],
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as judge:
        until(lambda: any("up" in log.read_text() for log in Path(scratch).glob("*/output")))
        judge.send_signal(number)
    until(lambda: is_free(lock))
    assert number == signal.SIGKILL or not list(scratch.iterdir())


def test_without_namespaces_the_audit_is_refused_unless_the_user_accepts():
    def conform(*flags):
        # The limit is that of the new namespace alone.
        limited = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
        command = ["unshare", "--user", "--map-root-user", "sh", "-c", limited, "-", sys.executable]
        command += ["-m", "inorder", "conform", "agent-control", "--only", "merged-calls", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    refused = conform()
    assert refused.returncode == 2
    assert "--no-namespace" in refused.stderr
    assert conform("--no-namespace").returncode == 0
