import io

import attrs
from rich.console import Console

from inorder._demo import play, story


def demonstrate():
    console = Console(file=io.StringIO(), markup=False, soft_wrap=True)
    return play.demonstrate(console, None), console.file.getvalue()


def test_the_demo_fixes_the_bug_both_ways_and_refuses_a_stale_result(monkeypatch):
    # Each pause lasts until the candidates have ended, so that the story holds under load.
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


def test_the_demo_notices_a_difference(monkeypatch):
    monkeypatch.setattr(play, "TURNS", [attrs.evolve(story.TURNS[0], command="echo $SRANDOM")])
    same, output = demonstrate()
    assert not same
    assert "DIFFER" in output
