import subprocess
import sys
import tomllib
from pathlib import Path


def test_the_program_prints_its_version():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    printed = subprocess.check_output([sys.executable, "-m", "inorder", "--version"], text=True)
    assert printed == f"inorder {project['version']}\n"
