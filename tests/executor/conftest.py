import pytest

import inorder
from tests.executor.support import checked


@pytest.fixture
def log(tmp_path):
    """A place for a log, which must pass the protocol's check when the test ends."""
    path = tmp_path / "run.jsonl"
    yield path
    checked(path)


@pytest.fixture
def workspace(tmp_path):
    path = tmp_path / "workspace"
    path.mkdir()
    return path


@pytest.fixture
def sh(workspace, log):
    with inorder.Shell(workspace, log=log) as shell:
        yield shell
