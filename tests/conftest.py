import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_state(tmp_path_factory):
    """No test writes a history into the home folder of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
