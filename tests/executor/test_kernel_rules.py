"""The differential test can fail: it catches a helper that lacks any one rule for toolchains."""

import shutil
from pathlib import Path

import pytest

from hatch_build import SANDBOX, compile_helper
from inorder._sandbox import Sandbox
from tests.executor.differential import KERNEL, PROBE, Turn, Twins, edit

LAPSES = {
    "facilities.c": ("if (operation)", "if (operation && 0)"),
    "kernel.c": ("    if (!is_the_hosts(file))\n        return;", "    return;"),
    "network.c": ("on_routing_socket(call);", "return;"),
    "main.c": ("signals_note_call(gap);", ""),
    "status.c": ("if (links_correct(&place, &status))", "if (0)"),
}
"""Each meets only one of the commands below, so one helper can have them all."""


def build_lax_helper(folder):
    sources = shutil.copytree(Path(__file__).parents[2] / SANDBOX / "helper", folder / "sources")
    for name, (rule, lapse) in LAPSES.items():
        text = (sources / name).read_text()
        assert text.count(rule) == 1, name
        (sources / name).write_text(text.replace(rule, lapse))
    assert compile_helper(sources, folder / "helper", "-O0") is None
    return str(folder / "helper")


@pytest.fixture(scope="module")
def lax_helper(tmp_path_factory):
    return build_lax_helper(tmp_path_factory.mktemp("lax"))


@pytest.mark.parametrize(
    "text",
    [
        f"{PROBE} ring {{p}}",
        f"{PROBE} machine mounts",
        f"{PROBE} machine interfaces",
        f"{PROBE} storm /usr",
        "ln -f {p} {q}; stat -c %h {p} {q}",
    ],
    ids=["ring", "mounts", "interfaces", "signals", "link"],
)
def test_a_missing_rule_is_caught(tmp_path, monkeypatch, lax_helper, text):
    assert text in KERNEL
    monkeypatch.setitem(Sandbox.__init__.__kwdefaults__, "helper", lax_helper)
    outsider = (edit, "a") if "ring" in text else None
    turn, twins = (
        Turn([text.format(p="a", q="b")], "chain", "", True, outsider, False),
        Twins(tmp_path),
    )

    def compare():
        for _ in range(50):  # a signal may miss every call
            twins.check([turn])

    with twins.shell, pytest.raises(AssertionError, match="reused=True"):
        compare()
