"""Environments are made from a wheel that the test builds, so no index is asked."""

import os
import re
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from inorder_conformance._target import ConformError
from inorder_conformance._targets import environment
from inorder_conformance._targets.environment import PINS, Environment, find_python

WHEEL = {
    "tiny.py": "",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.0.dist-info/RECORD": "",
}


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    pins = tmp_path / "tiny.txt"
    pins.write_text(f"--no-index\n--find-links {tmp_path}\ntiny==1.0\n")
    return Environment(pins)


def works(python):
    return subprocess.run([python, "-I", "-c", "import tiny"], check=False).returncode == 0


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_it_is_installed_once_with_progress(tiny, monkeypatch, installer):
    if installer == "pip":
        monkeypatch.setattr(environment, "find_uv", lambda: None)
    first, second = [], []
    assert works(tiny.python(first.append))
    assert f"with {installer} in {tiny.folder}" in first[0]
    assert tiny.python(second.append) == tiny.folder / "bin" / "python"
    assert second == []


def test_a_half_made_environment_is_made_again(tiny):
    (tiny.folder / "bin").mkdir(parents=True)
    (tiny.folder / "bin" / "python").touch()
    (tiny.folder / "left over").touch()
    assert works(tiny.python(print))
    assert not (tiny.folder / "left over").exists()


def test_an_environment_whose_python_was_uninstalled_is_made_again(tiny):
    python = tiny.python(print)
    python.unlink()
    python.symlink_to(tiny.folder / "gone")
    assert works(tiny.python(print))


def test_other_pins_get_another_folder(tiny):
    before = tiny.folder
    tiny.pins.write_text(f"# A comment.\n\n{tiny.pins.read_text()}", newline="\r\n")
    assert tiny.folder == before
    tiny.pins.write_text("tiny==2.0\n")
    assert tiny.folder != before


def test_a_second_command_waits_for_the_first_and_installs_nothing(tiny):
    installing, waiting, said = threading.Event(), threading.Event(), []

    def first(text):
        installing.set()
        assert waiting.wait(120)

    def second(text):
        said.append(text)
        waiting.set()

    with ThreadPoolExecutor() as pool:
        ahead = pool.submit(tiny.python, first)
        assert installing.wait(120)
        assert works(tiny.python(second))
        assert works(ahead.result())
    assert [text.split(",")[0] for text in said] == ["waiting for another command"]


def test_a_failed_install_quotes_the_installer_and_leaves_no_environment(tiny):
    tiny.pins.write_text(tiny.pins.read_text().replace("1.0", "9.9"))
    with pytest.raises(ConformError, match=r"(?s)cannot install tiny: uv exited.*tiny==9\.9"):
        tiny.python(print)
    assert not tiny.folder.exists()


def test_an_installer_that_hangs_is_ended(tiny, tmp_path, monkeypatch):
    script(tmp_path / "uv", "exec sleep 600")
    monkeypatch.setattr(environment, "find_uv", lambda: str(tmp_path / "uv"))
    monkeypatch.setattr(environment, "_HEARTBEAT", 1)
    monkeypatch.setattr(environment, "_STEP_LIMIT", 1)
    said = []
    with pytest.raises(ConformError, match="uv did not finish within 1 s"):
        tiny.python(said.append)
    assert "still installing" in said[-1]


def test_a_cache_that_cannot_be_written_is_named(tiny, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tiny.pins))
    with pytest.raises(ConformError, match="Set XDG_CACHE_HOME"):
        tiny.python(print)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_newer_python_is_found_past_a_shim_that_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "shims"))
    script(tmp_path / "shims" / "python3.98", "exit 127")
    with pytest.raises(ConformError, match=r"spec-ptc needs Python 3\.98 or later.*Install one"):
        find_python((3, 98), "spec-ptc")
    newer = tmp_path / "versions" / "3.99.1" / "bin" / "python"
    script(newer, 'echo "$0"')
    assert find_python((3, 98), "spec-ptc") == os.path.realpath(newer)
    assert find_python((3, 11), "langgraph") == os.path.realpath(sys.executable)


def test_every_package_is_pinned_and_no_index_is_named():
    lines = [line for pins in PINS.iterdir() for line in pins.read_text().splitlines()]
    assert "langgraph==1.3.6" in lines
    assert [line for line in lines if not re.fullmatch(r"[\w-]+==[\w.]+( ; [^/@]+)?", line)] == []
