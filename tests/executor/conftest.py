import pytest

import inorder
from tests.executor.support import checked, disagreements, issued_into


@pytest.fixture
def log(tmp_path):
    """A place for a log. When the test ends, it must pass the check and agree with each result."""
    path = tmp_path / "run.jsonl"
    with issued_into(path) as tickets:
        yield path
    checked(path)
    assert disagreements(path, tickets) == []


@pytest.fixture
def workspace(tmp_path):
    path = tmp_path / "workspace"
    path.mkdir()
    return path


@pytest.fixture
def sh(workspace, log):
    with inorder.Shell(workspace, log=log) as shell:
        yield shell
