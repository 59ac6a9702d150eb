"""The built wheel, unpacked away from the checkout, has all that its commands need."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOG = ROOT / "tests" / "log" / "version-1.jsonl"
PACKAGES = ["inorder", "inorder_core", "inorder_conformance"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for member in wheel.infolist():
            os.chmod(wheel.extract(member, folder / "site"), member.external_attr >> 16 & 0o777)
    return folder


def python(installed, *arguments):
    env = os.environ | {"PYTHONPATH": str(installed / "site")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=installed, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("package", PACKAGES)
def test_each_package_comes_from_the_wheel_and_is_typed(installed, package):
    folder = python(installed, "-c", f"import {package}; print({package}.__path__[0])").strip()
    assert folder == str(installed / "site" / package)
    assert Path(folder, "py.typed").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["conform", "reference", "--only", "stale-content", "--html", "a.html"], "pass"),
        (["check-log", "--tlc", LOG], "TLC accepts every event"),
        (["report", LOG, "-o", "b.html"], "The timeline is in b.html"),
        (["doctor"], "Commands can run early here"),
    ],
    ids=["conform", "check-log", "report", "doctor"],
)
def test_a_command_finds_its_data(installed, arguments, expected):
    assert expected in python(installed, "-m", "inorder", *arguments)
