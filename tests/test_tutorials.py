"""Each tutorial's commands run, in one shell, and print what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"
SEPARATOR = "=====\n"


def follow(page, folder):
    """The lines that the page shows and that were not printed, and all that was."""
    steps = re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page, re.M | re.S)
    script = "exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null' EXIT; set -e\n"
    script += "".join(f"{commands}echo {SEPARATOR}" for commands, _ in steps)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    env |= {"XDG_CONFIG_HOME": str(folder / ".config")}
    options = {"cwd": folder, "env": env, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    printed = subprocess.run(["bash", "-c", script], text=True, check=False, **options).stdout
    *outputs, _ = printed.split(SEPARATOR)
    unrun = [commands for commands, _ in steps[len(outputs) :]]
    shown = zip((expected.splitlines() for _, expected in steps), outputs, strict=False)
    return unrun + [line for lines, got in shown for line in lines if line not in got], printed


@pytest.mark.parametrize("name", ["audit-an-agent", "audit-a-runtime"])
def test_a_tutorial_does_what_it_says(name, tmp_path):
    missing, printed = follow((TUTORIALS / f"{name}.md").read_text(), tmp_path)
    assert missing == [], printed


def test_a_wrong_output_and_a_failing_command_are_noticed(tmp_path):
    page = "```sh\necho a\n```\n\n```text\nb\n```\n\n```sh\nfalse\n```\n"
    assert follow(page, tmp_path)[0] == ["false\n", "b"]
