import io
import os
import shutil
import subprocess
import sys

import attrs
from rich.console import Console

from inorder._demo import play, story


def demonstrate():
    console = Console(file=io.StringIO(), markup=False, soft_wrap=True)
    return play.demonstrate(console, None), console.file.getvalue()


def test_the_demo_fixes_the_bug_both_ways_and_refuses_a_stale_result(monkeypatch):
    # So that the story holds under load, the tests wait where they would compute, and each pause
    # lasts until the candidates have ended. Tests far slower than the pauses are not drafted.
    tests = story.FILES["test_primes.py"].replace("300_000", "3000").replace("25_997", "430")
    monkeypatch.setitem(story.FILES, "test_primes.py", f"import time\ntime.sleep(0.4)\n{tests}")
    shells, shell, think = [], play.Shell, play._think
    monkeypatch.setattr(play, "Shell", lambda *a, **k: shells.append(shell(*a, **k)) or shells[0])

    def patiently(seconds):
        for each in shells:
            think(seconds)
            each.settle()

    monkeypatch.setattr(play, "_think", patiently)
    same, output = demonstrate()
    assert same
    assert output.count("unittest  pass") == 4
    assert "ran early, reused" in output
    assert "dependency check: `known.txt` changed after it was read" in output
    assert "No stale result" not in output


def test_the_demo_notices_a_difference(monkeypatch):
    monkeypatch.setattr(play, "TURNS", [attrs.evolve(story.TURNS[0], command="echo $SRANDOM")])
    same, output = demonstrate()
    assert not same
    assert "DIFFER" in output
    assert "No stale result was refused" in output


def test_the_demo_needs_no_program_called_python(monkeypatch, tmp_path):
    for name, target in {"python3": sys.executable, "bash": shutil.which("bash")}.items():
        (tmp_path / name).symlink_to(os.path.realpath(target))
    monkeypatch.setenv("PATH", str(tmp_path))
    ran = subprocess.run(["bash", "-c", f"{story.TESTS} -h"], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 0
