"""The trial of a toolchain notices each way to fail. `make toolchains` tries the real ones."""

import re

import pytest

from bench.toolchains.__main__ import PAGE, verdict
from bench.toolchains.tools import TOOLS, Tool, try_tool


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat source", "reused"),
        ("cat source; date > /dev/null", "not reused"),
        ("cat source; echo $SRANDOM", "**differs**"),
        ("cat source; : > $(tr -dc a-z < /dev/urandom | head -c 9)", "**differs**"),
    ],
    ids=["plain", "barrier", "output", "files"],
)
def test_verdicts(command, expected):
    tool = Tool("made up", command, "source", ["1", "2", "3", "4"], {"source": "VALUE"})
    assert verdict(try_tool(tool)) == expected


def test_the_page_has_a_row_for_each_tool():
    rows = re.findall(r"^\| `(.*?)` \| ", PAGE.read_text(), re.MULTILINE)
    assert rows == [tool.command for tool in TOOLS.values()]
