"""`inorder doctor COMMAND` surveys a command, and lands nothing."""

import fcntl
import socket
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inorder._cli import build_app
from inorder._sandbox.cures import NO_CURE, cure_for
from tests.sandbox.support import snapshot


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        before = snapshot(tmp_path)
        result = CliRunner().invoke(build_app(), ["doctor", *arguments])
        assert snapshot(tmp_path) == before
        return result.exit_code, result.output

    return run


def test_a_command_that_could_be_reused(doctor, tmp_path):
    (tmp_path / "in").write_text("1")
    code, output = doctor("cat in > out; rm in", "--all")
    assert code == 0, output
    read, _, rest = output.partition("\nwrote   2 paths: 2 in ./\n")
    assert "\n        in\n" in read
    assert rest.split()[:2] == ["in", "out"]
    assert "cost    tracing about " in rest
    assert rest.endswith("This command could be reused. Nothing was written.\n")


def test_a_timed_command_and_its_failure(doctor):
    code, output = doctor("echo $RANDOM; printf 'no \\e[31mgood' >&2; exit 3")
    assert code == 0
    assert "exit code 3\n        | no \\x1b[31mgood\n" in output
    assert "within 120 s of its start" in output


def test_a_misspelt_program_is_pointed_out(doctor):
    assert "could not run a program" in doctor("pytset -q")[1]


def test_each_barrier_is_found_and_none_is_crossed(doctor, tmp_path):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as outside,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        port = server.getsockname()[1]
        code, output = doctor(
            f"echo $$; date; echo > {outside}/f; echo > /dev/tcp/127.0.0.1/{port}; : > last;"
            " sleep 600 &"
        )
        assert not list(Path(outside).iterdir())
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert code == 1
    for barrier in [
        "uses $$",
        "date, whose",
        f"{outside}/f, outside",
        f"port {port}",
        "left a pro",
    ]:
        assert barrier in output
    assert output.count("Fix: ") == 4
    assert "\n        last\n" in output
    assert "would run for real" in output


def test_a_refused_call_that_is_tried_for_ever(doctor):
    code, output = doctor("until : < /dev/ptmx; do :; done 2> /dev/null")
    assert (code, output.count("/dev/ptmx")) == (1, 1)


def test_a_lock_that_is_held_now(doctor, tmp_path):
    with open(tmp_path / "lock", "w"):
        pass
    with open(tmp_path / "lock") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        code, output = doctor("flock -n lock true")
    assert code == 1
    assert "lock is locked by another process\n        Fix: stop the editor" in output


def test_the_workspaces_settings_count(doctor, tmp_path):
    (tmp_path / "inorder.toml").write_text('never_early = ["make deploy"]\nlimits.output = 9\n')
    assert "was not tried" in doctor("make deploy")[1]
    assert "Fix: raise that limit" in doctor("seq 99")[1]
    (tmp_path / "inorder.toml").write_text("nonsense = 1\n")
    assert doctor("seq 9")[0] == 2


def test_folders_commands_and_mistakes(doctor, tmp_path):
    (tmp_path / "true").mkdir()
    assert "Commands can run early here." in doctor("true")[1]
    assert "This command could be reused" in doctor("true", "--workspace", "true")[1]
    for mistake in ["no-such-folder", "./no/such", "", " "]:
        code, output = doctor(mistake)
        assert (code, "neither a folder" in output) == (2, True)


@pytest.mark.parametrize(
    ("reason", "cure"),
    [
        ("the command wrote /opt/cache/x, outside the overlays", "point that cache"),
        ("the command reached for the network", "offline mode"),
        ("the command changed /w/a, which has other hard links", "replace the file"),
        ("the command read /proc/uptime, which has no version", "monitoring"),
        ("fact:/proc/self/mountinfo", "is still"),
        ("the command exchanged two files", NO_CURE),
    ],
)
def test_cures(reason, cure):
    assert cure in cure_for(reason)
