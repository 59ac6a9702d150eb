import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorials/speed-up.md"


def test_each_block_prints_what_the_tutorial_shows(project):
    steps = re.findall(
        r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", PAGE.read_text(), re.M | re.S
    )
    script = "trap 'kill $(jobs -p) 2>/dev/null' EXIT; set -e\n"
    script += "echo =====\n".join(commands for commands, _ in steps)
    options = {"cwd": project.path, "env": project.env, "stdin": subprocess.DEVNULL, "text": True}
    done = subprocess.run(["bash", "-c", f"exec 2>&1; {script}"], stdout=subprocess.PIPE, **options)
    for (_, expected), printed in zip(steps, done.stdout.split("=====\n"), strict=True):
        assert expected in printed, done.stdout
