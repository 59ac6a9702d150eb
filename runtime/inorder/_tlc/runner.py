"""One run of TLC, in a scratch folder that is gone afterwards."""

import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from inorder._tlc.result import Result, read_result
from inorder._tlc.tools import TlcError, find_jar, find_java, find_spec

# With either of these, old releases of TLC can pass a wrong specification.
_UNSOUND = ("-continue", "-dfid")


def run(
    module: str,
    config: str,
    *,
    modules: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    brief: bool = False,
    timeout: float | None = None,
    listen: Callable[[str], object] = lambda line: None,
) -> Result:
    """Check `module` under the configuration whose text is `config`.

    It sees the specification's modules, and `modules`, which maps further names to their text.
    `options` go to TLC, so a file to keep needs an absolute path. `brief` halves the cost of a
    run of a few seconds, and slows a long one down. `listen` is given each line as TLC prints it.

    There is one worker. Liveness is only checked soundly so, and counterexamples are shortest.
    """
    if unsound := [option for option in options if option in _UNSOUND]:
        raise TlcError(f"With {unsound[0]}, TLC can miss a violation. Leave it out.")
    java, jar, spec = find_java(), find_jar(), find_spec()
    with TemporaryDirectory(prefix="inorder-tlc-") as scratch:
        for file in spec.glob("*.tla"):
            shutil.copyfile(file, Path(scratch, file.name))
        for name, text in (modules or {}).items():
            Path(scratch, f"{name}.tla").write_text(text, encoding="utf-8")
        Path(scratch, f"{module}.cfg").write_text(config, encoding="utf-8")
        command = [str(java), *_java_options(scratch, brief), "-cp", str(jar), "tlc2.TLC"]
        command += ["-workers", "1", "-fp", "0", "-fpmem", "0.1", *options, module]
        with subprocess.Popen(
            command,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as tlc:
            output = _follow(tlc, listen, timeout)
    if output is None:
        raise TlcError(f"TLC did not finish {module} within {timeout} s.")
    return read_result(tlc.returncode, output)


def _follow(
    tlc: subprocess.Popen[str], listen: Callable[[str], object], timeout: float | None
) -> str | None:
    """All that TLC prints, or None if its time runs out. It is not left running."""
    assert tlc.stdout is not None
    late = threading.Event()

    def stop() -> None:
        late.set()
        tlc.kill()

    timer = threading.Timer(threading.TIMEOUT_MAX if timeout is None else timeout, stop)
    timer.start()
    lines = []
    try:
        for line in tlc.stdout:
            listen(line)
            lines.append(line)
        tlc.wait()
    finally:
        timer.cancel()
        tlc.kill()
    return None if late.is_set() else "".join(lines)


def _java_options(scratch: str, brief: bool) -> list[str]:
    return [
        "-XX:+UseParallelGC",
        "-XX:ParallelGCThreads=1",
        "-XX:-UsePerfData",
        "-Xmx2g",
        "-Xss64m",  # TLC evaluates recursive operators on the stack.
        "-Duser.language=en",
        # TLC unpacks its standard modules here, where runs side by side would collide.
        f"-Djava.io.tmpdir={scratch}",
        *(["-XX:TieredStopAtLevel=1"] if brief else []),
    ]
