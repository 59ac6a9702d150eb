"""Profiles, commands and the installation of packages."""

import os
import shlex

import pytest

from inorder_conformance._agents import profile, targets
from inorder_conformance._agents.install import Package
from inorder_conformance._target import ConformError

SMALL = 'version = 1\nname = "mine"\nrun = ["mine"]\n'


def test_a_version_can_be_overridden():
    pinned, newer = targets.lookup("pi"), targets.lookup("pi@9.0.0-rc.1")
    assert (newer.package.version, newer.run) == ("9.0.0-rc.1", pinned.run)
    assert newer.package.folder != pinned.package.folder
    for version in ("latest", "../x", ""):
        with pytest.raises(ConformError, match="not an exact version"):
            targets.lookup(f"pi@{version}")


def test_a_profile_saved_on_windows_reads_the_same(tmp_path):
    text = profile.BUNDLED["codex"].read_text()
    (tmp_path / "a.toml").write_text(text)
    (tmp_path / "b.TOML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert targets.lookup(str(tmp_path / "a.toml")) == targets.lookup(str(tmp_path / "b.TOML"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must begin with `version = 1`"),
        ("version = 2", "has version 2"),
        ("version = ", "line 1|end of document"),
        ('version = 1\nname = "mine"', "'run' is a required"),
        (SMALL.replace('["mine"]', '"mine -p"'), r"at \$.run"),
        (SMALL + "resum = []", "'resum' was unexpected"),
        (SMALL + "[env]\nA = 1", r"at \$.env.A"),
        (SMALL + '[files]\n"a/../../x" = ""', "path in the scratch home"),
        (SMALL + '[files]\n"/x" = ""', "path in the scratch home"),
        (SMALL + '[package]\nname = "--global"\nversion = "1.0.0"', "name of an npm package"),
        (SMALL + '[package]\nname = "x"\nversion = "^1.0.0"', "an exact version"),
        (SMALL.replace('["mine"]', '["${modules}/x"]'), r"no \[package\]"),
        (SMALL + '[tools.shell]\nname = "sh"\narguments = {c = "x"}', r"must use \$\{command\}"),
        (SMALL + '[[disclaims]]\nanomalies = ["lost-update"]\nreason = "r"', "'source' is a req"),
        (SMALL + '[[disclaims]]\nanomalies = ["x"]\nreason = "r"\nsource = "s"', "named 'x'"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (2 << 20), "larger than 1 MiB", id="large"),
    ],
)
def test_a_wrong_profile_is_refused_with_the_cause(tmp_path, text, complaint):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ConformError, match=complaint):
        targets.lookup(str(tmp_path / "mine.toml"))


def test_paths_in_a_command_are_from_where_it_was_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("go", "src"):
        (tmp_path / name).mkdir()
    for name in ("src/run", "my agent.py", "conf.json", "python3"):
        (tmp_path / name).touch()
    run = profile.for_command("python3 'my agent.py' --conf=conf.json ./src -C . -p go a/b").run
    anchored = [f"{tmp_path}/my agent.py", f"--conf={tmp_path}/conf.json", f"{tmp_path}/./src"]
    assert run == ("python3", *anchored, "-C", ".", "-p", "go", "a/b")
    assert profile.for_command("src/run").run == (f"{tmp_path}/src/run",)
    assert profile.for_command("python3 -m src.run").env == {"PYTHONPATH": str(tmp_path)}


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def put(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            os.chmod(tmp_path / name, 0o755)

    return put


@pytest.mark.parametrize(
    ("scripts", "complaint"),
    [
        ({}, "needs Node.js 22.19 or later, and no node"),
        ({"node": "echo v22.9.0"}, r"needs Node.js 22.19 or later, and .*node is v22.9.0"),
        ({"node": "echo v24.0.0"}, "npm, a part of Node.js, is not on the PATH"),
        ({"node": "echo v24.0.0", "npm": "echo ETARGET >&2; exit 1"}, "npm failed(?s:.*)ETARGET"),
    ],
)
def test_a_failed_installation_says_why(programs, scripts, complaint):
    programs(**scripts)
    package = Package("@some/agent", "1.2.3", "22.19")
    with pytest.raises(ConformError, match=complaint):
        package.modules(print)
    assert not package.folder.exists()


def test_a_package_is_installed_once_and_without_scripts(programs, tmp_path):
    programs(node="echo v22.19.0", npm=f'echo "$@" >> {shlex.quote(str(tmp_path / "calls"))}')
    package = Package("@some/agent", "1.2.3", "22.19")
    assert package.modules(print) == package.modules(print)
    assert package.modules(print).is_relative_to(tmp_path / "cache")
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert {"--ignore-scripts", "@some/agent@1.2.3"} <= set(call.split())
