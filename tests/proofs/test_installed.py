"""A wheel carries all that `check-log --tlc` needs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOG = ROOT / "tests" / "log" / "version-1.jsonl"


def test_a_log_is_checked_by_tlc_from_an_unpacked_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("refimpl", "runtime", "conformance", "spec"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for file in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=source, env=os.environ | {"CC": "false"}, check=True)
    (wheel,) = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    shutil.rmtree(source)

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *arguments], cwd=site, env=env, text=True)

    spec = python("-c", "from inorder._tlc import find_spec; print(find_spec())")
    assert Path(spec.strip()) == site.resolve() / "inorder" / "_spec"
    assert "TLC accepts every event" in python("-m", "inorder", "check-log", "--tlc", str(LOG))
