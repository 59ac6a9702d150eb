import pytest
from typer.testing import CliRunner

from inorder._cli import build_app
from inorder_conformance import _program


@pytest.fixture
def invoke(monkeypatch):
    """The command in this process, which is far cheaper than starting another."""
    monkeypatch.setattr(_program, "own_the_process", lambda: None)
    return lambda *args: CliRunner().invoke(build_app(), ["conform", *map(str, args)])
