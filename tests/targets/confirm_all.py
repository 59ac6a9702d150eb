"""Run the scripts that show each framework's findings without the judge, in its own environment.

It installs the frameworks, so pytest collects it only by name: pytest tests/targets/confirm_all.py
"""

import os
import subprocess
from pathlib import Path

import pytest

from inorder_conformance import _node_targets
from inorder_conformance._targets.boot import SILENCED
from inorder_conformance._targets.environment import PINS, Environment

SCRIPTS = sorted((Path(__file__).parent / "findings").glob("in_*"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_framework_alone_shows_what_the_audit_found(script, tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **SILENCED}
    if script.suffix == ".mts":
        launch = _node_targets.launch(_node_targets.VERCEL_AI, print, script)
        argv, env = launch.argv, {**env, **launch.env}
    else:
        pins = PINS / f"{script.stem.removeprefix('in_').replace('_', '-')}.txt"
        argv = (Environment(pins).python(print), "-I", script)
    ran = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
    print(ran.stdout)
    assert ran.returncode == 0, ran.stderr
    assert "calls_repeated_after_kill" in ran.stdout
