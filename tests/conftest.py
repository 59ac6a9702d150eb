import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _own_state(tmp_path_factory):
    """No test writes a history into the home folder of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


def pytest_configure():
    """A shell starts a background job with these ignored, and the tests' children inherit that."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)
