"""Each test that takes `lab` runs in a process of its own, once for each entry of `WAYS`."""

import ctypes
import os
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from hatch_build import SANDBOX, compile_helper
from tests.sandbox.support import UNPRIVILEGED, Lab, Tools, copy_pytest

WAYS = ["root", "user", "sanitized"] if os.geteuid() == 0 else ["user", "sanitized"]
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
PR_SET_DUMPABLE = 4


@pytest.fixture(scope="session")
def tools():
    """Programs in a folder that an unprivileged user can reach, which the checkout may not be."""
    folder = Path(tempfile.mkdtemp(prefix="sandbox-tools-", dir="/tmp"))
    sources = Path(__file__).parents[2] / SANDBOX / "helper"
    assert compile_helper(sources, folder / "helper", "-Werror") is None
    assert compile_helper(sources, folder / "sanitized", "-Werror", *SANITIZERS) is None
    probes = Path(__file__).with_name("probes")
    assert compile_helper(probes, folder / "probe", "-Werror", "-static", "-pthread") is None
    copy_pytest(folder / "modules")
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755)
    yield Tools(folder)
    shutil.rmtree(folder)


@pytest.fixture(params=WAYS)
def lab(request, tools):
    # The sanitized helper runs unprivileged too, since that takes more of its branches.
    drop = os.geteuid() == 0 and request.param != "root"
    made = Lab(tools, "sanitized" if request.param == "sanitized" else "helper", drop)
    yield made
    made.remove()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    lab = pyfuncitem.funcargs.get("lab")
    if not isinstance(lab, Lab):
        return None
    names = pyfuncitem.function.__code__.co_varnames[: pyfuncitem.function.__code__.co_argcount]
    with tempfile.TemporaryFile("w+", errors="backslashreplace") as failure:
        child = os.fork()
        if not child:
            _run_in_child(pyfuncitem.obj, {n: pyfuncitem.funcargs[n] for n in names}, lab, failure)
        try:
            status = os.waitpid(child, 0)[1]
        except BaseException:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        failure.seek(0)
        if status:
            pytest.fail(failure.read() or f"the test's process ended with {status}", pytrace=False)
    return True


def _run_in_child(test, arguments, lab, failure):
    try:
        if lab.drops_privileges:
            os.setgroups([UNPRIVILEGED + 1])
            os.setgid(UNPRIVILEGED)
            os.setuid(UNPRIVILEGED)
            ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        os.umask(0o022)
        os.environ["PATH"] = lab.env["PATH"]
        os.chdir(lab.ws)
        with lab.running():
            test(**arguments)
        os._exit(0)
    except BaseException:
        frames = traceback.walk_tb(sys.exc_info()[2])
        failure.writelines(f"{frame.f_code.co_filename}:{line}\n" for frame, line in frames)
        failure.write(f"{sys.exc_info()[0].__name__}: {sys.exc_info()[1]}")
        failure.flush()
    finally:
        os._exit(1)
