import json
import logging

import pytest
from typer.testing import CliRunner

from inorder import Budget, ConfigError, Http, Limits, Service, Shell
from inorder._cli import build_app
from inorder._config import trust, workspace_options
from inorder._config.document import MAX_BYTES

VERSION_1 = """\
version = 1
never_early = ["make deploy*"]  # café
clock_lease = 300
patience = 5
fsync = true
http = ["http://127.0.0.1:1/a/", { prefix = "http://127.0.0.1:1/b/", unique_etags = true }]

[budget]
slots = 2
depth = 60

[limits]
seconds = 60

[services.web]
files = ["src/**/*.py"]
restart = "make restart"
calls = ["curl *"]
"""
NARROWING = {
    "never_early": ("make deploy*", "curl *"),
    "patience": 5,
    "fsync": True,
    "services": (Service("web", restart="make restart", calls="curl *"),),
    "budget": Budget(slots=2),
    "limits": Limits(seconds=60),
}
EVERYTHING = NARROWING | {
    "never_early": ("make deploy*",),
    "services": (Service("web", files="src/**/*.py", restart="make restart", calls="curl *"),),
    "clock_lease": 300,
    "http": (Http("http://127.0.0.1:1/a/"), Http("http://127.0.0.1:1/b/", unique_etags=True)),
    "budget": Budget(slots=2, depth=60),
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def options(workspace, text=None, name="inorder.toml"):
    if text is not None:
        (workspace / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return workspace_options(str(workspace))


def run_trust(workspace, *flags, answer=None):
    return CliRunner().invoke(build_app(), ["trust", str(workspace), *flags], input=answer)


def test_no_configuration_is_needed(workspace):
    assert options(workspace) == {}
    assert options(workspace, "[project\nbroken", "pyproject.toml") == {}
    assert options(workspace, '[project]\ndependencies = ["inorder"]', "pyproject.toml") == {}
    broken = '[project\ndependencies = ["inorder==1.0", "inorder"]'
    assert options(workspace, broken, "pyproject.toml") == {}
    assert "has no settings" in run_trust(workspace).output


def test_a_file_narrows_at_once_and_widens_only_when_trusted(workspace, caplog):
    with caplog.at_level(logging.WARNING):
        assert options(workspace, VERSION_1) == NARROWING
    assert "clock_lease, http, services.*.files, budget.depth are ignored" in caplog.text
    assert run_trust(workspace, answer="n\n").exit_code == 1
    assert options(workspace) == NARROWING
    assert (
        "http: early reads of 'http://127.0.0.1:1/a/'" in run_trust(workspace, answer="y\n").output
    )
    assert options(workspace) == EVERYTHING
    run_trust(workspace, "--revoke")
    assert options(workspace) == NARROWING


def test_trust_covers_one_folder_and_the_values_that_were_shown(workspace):
    options(workspace, VERSION_1)
    run_trust(workspace, "--yes")
    assert "http" in options(workspace, VERSION_1.replace("slots = 2", "slots = 1"))
    assert "http" not in options(workspace, VERSION_1.replace("/a/", "/"))
    (clone := workspace.with_name("clone")).mkdir()
    assert options(clone, VERSION_1) == NARROWING


def test_a_version_1_trust_record_opens_and_a_later_one_is_refused(workspace):
    record = trust._record(str(workspace))
    record.parent.mkdir(parents=True)
    allows = {"clock_lease": "300, above the default of 120"}
    record.write_text(json.dumps({"version": 1, "workspace": "/w", "allows": allows}))
    assert options(workspace, "clock_lease = 300") == {"clock_lease": 300}
    record.write_text('{"version": 2}')
    with pytest.raises(ConfigError, match="has version 2"):
        options(workspace)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("inorder.toml", VERSION_1.encode("utf-8-sig")),
        ("inorder.toml", VERSION_1.encode("utf-16")),
        ("inorder.toml", VERSION_1.encode("cp1252")),
        ("inorder.toml", VERSION_1.replace("\n", "\r\n")),
        ("inorder.toml", VERSION_1.replace("never_early", "never-early")),
        ("inorder.toml", VERSION_1.replace("make ", " make\xa0")),
        *(
            (name, "[tool.inorder]\n" + VERSION_1.replace("\n[", "\n[tool.inorder."))
            for name in ("pyproject.toml", "inorder.toml")
        ),
    ],
    ids=range(8),
)
def test_a_file_reads_the_same_however_it_was_saved(workspace, name, text):
    assert options(workspace, text, name) == NARROWING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "# slot = 1\n[budget]\nslot = 2",
            "line 3: there is no setting 'slot'. Did you mean `slots`",
        ),
        (
            "\nnever_erly = []",
            "line 2: there is no setting 'never_erly'. Did you mean `never_early`",
        ),
        ("[limits]\nmemory = 1\n[budget]\nmemory = 'x'", "line 4: `memory` must be a number"),
        (
            "[services.a]\nfiles = []\n[services.b]\nfiles = ['/**']",
            "line 4: `files` must be inside",
        ),
        ("[[http]]\nprefix = 'http://h/'\n[[http]]\nprefx = 'x'", "line 4: there is no setting"),
        ("\nhttp = ['docs']", "line 2: 'docs' is no URL prefix"),
        ("zzz = 1", "Here there are: version, never_early"),
        ("clock_lease = nan", "line 1: `clock_lease` must be a number, 0 or more, not nan"),
        ("clock_lease = true", "must be a number"),
        ("budget.slots = 1.5", "must be a whole number"),
        ("clock-lease = 1\nclock_lease = 2", "line 2: `clock_lease` is given twice"),
        ("new = 1\nversion = 2", "line 2: `version` must be 1"),
        ("never_early = 'café'".encode("cp1252"), "must be saved as UTF-8"),
        ("a = ", "is not valid TOML"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * (MAX_BYTES + 1), "larger than the limit"),
        ("\n" + "a." * 400_000 + "a = 1", "line 2: a key may have at most 32 parts"),
        ("[" + '\'a\' . "\\"".' * 16 + "a]", "line 1: a key may have at most 32 parts"),
        (f"never_early = {['a'] * 1001}", "line 1: the settings may hold at most 1,000 strings"),
        (f"never_early = '{'[' * 501}'", "must be at most 500 characters long"),
        ('services."\\u001b[2J" = 1', "`\\x1b[2J` must be a table"),
    ],
    ids=range(21),
)
def test_a_fault_is_named_with_its_line(workspace, text, message):
    with pytest.raises(ConfigError) as error:
        options(workspace, text)
    assert message in str(error.value)
    assert run_trust(workspace).exit_code == 2


def test_two_files_are_refused_rather_than_one_ignored(workspace):
    options(workspace, "[tool.inorder]", "pyproject.toml")
    with pytest.raises(ConfigError, match="keep one"):
        options(workspace, "")


def test_a_shell_obeys_its_workspaces_file(workspace):
    options(workspace, 'never_early = "echo secret*"')
    with Shell(workspace) as shell:
        shell.speculate("echo secret")
        shell.speculate("echo other")
        shell.settle()
        assert "never run early" in shell.run("echo secret").reason
        assert shell.run("echo other").reused


@pytest.mark.parametrize(
    "text",
    [
        "[ tool . 'inorder' ]\nfsync = true",
        "[tool]\ninorder.fsync = true",
        "tool.inorder={fsync=true}",
    ],
)
def test_the_table_is_found_however_it_is_written(workspace, text):
    assert options(workspace, text, "pyproject.toml") == {"fsync": True}


def test_a_clones_endless_glob_is_never_expanded(workspace):
    for name in "ab":
        (workspace / name).symlink_to(".")
    options(workspace, 'services.web = { files = "**/x", calls = "echo*" }')
    assert options(workspace)["services"] == (Service("web", calls="echo*"),)
    with Shell(workspace) as shell:
        shell.speculate("echo hello")
        assert "never run early" in shell.run("echo hello").reason


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("['']", "must be a command"),
        ("[1]", "must be a string"),
        (repr(list("abcdefghi")), "at most 8"),
    ],
)
def test_bad_checks_are_refused(workspace, value, complaint):
    (workspace / "inorder.toml").write_text(f"checks = {value}")
    with pytest.raises(ConfigError, match=f"line 1: `checks` .*{complaint}"):
        Shell(workspace)
