"""The GitHub Action and the workflow to copy. `make setup-actionlint` installs their checker."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.conformance.support import ADAPTER

ROOT = Path(__file__).parents[2]
ACTION = (ROOT / "action.yml").read_text()
WORKFLOW = (ROOT / "conformance/inorder_conformance/templates/workflow.yml").read_text()
PATH = f"{ROOT}/.venv/actionlint/bin{os.pathsep}{os.environ['PATH']}"


def actionlint(folder, workflow, action):
    """It checks a local action's metadata, and reads its steps only as those of a workflow."""
    program = shutil.which("actionlint", path=PATH)
    if program is None:
        pytest.skip("actionlint is not installed: run make setup-actionlint")
    workflows = folder / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (folder / ".git").mkdir()
    (folder / "action.yml").write_text(action)
    (workflows / "copied.yml").write_text(workflow.replace("OWNER/inorder@main", "./"))
    parsed = yaml.safe_load(action)
    inputs = {name: {"type": "string"} for name in parsed["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": parsed["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    env = {**os.environ, "PATH": PATH}
    return subprocess.run([program], cwd=folder, env=env, capture_output=True, text=True)


def test_actionlint_finds_nothing(tmp_path):
    done = actionlint(tmp_path, WORKFLOW, ACTION)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("right", "wrong"), [("expect: ", "expects: "), ("inputs.cmd", "inputs.x")]
)
def test_actionlint_finds_a_misspelt_input(tmp_path, right, wrong):
    done = actionlint(tmp_path, WORKFLOW.replace(right, wrong), ACTION.replace(right, wrong))
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("runtime", "code", "verdict"), [("by-value", 0, "PASS"), ("seeded:stale-mtime", 1, "FAIL")]
)
def test_the_audit_step_passes_on_the_verdict(tmp_path, runtime, code, verdict):
    step = yaml.safe_load(ACTION)["runs"]["steps"][1]
    env = dict.fromkeys(step["env"], "") | {
        "PYTHON": sys.executable,
        "CMD": f"{ADAPTER} {runtime}",
        "ARGS": "--only=stale-mtime\n--examples\n0\n",
        "REPORTS": "my $(reports)",
        "GITHUB_OUTPUT": "output",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    assert subprocess.run(bash, cwd=tmp_path, env=os.environ | env).returncode == code
    assert (tmp_path / "output").read_text().startswith(f"verdict=Verdict: {verdict}.")
    assert (tmp_path / env["REPORTS"] / "junit.xml").exists()
