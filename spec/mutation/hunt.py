"""Trying mutants on models, in one Java process."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from inorder._tlc import TlcError, find_jar, find_java, find_spec
from spec.manifest import Manifest, Model
from spec.mutation.mutants import Schema

_HERE = Path(__file__).parent

# The agent, the drafter, tools, the store, outsiders and crashes are what may happen, and to change
# them is to check another system. `Old` is a ghost's.
_ENVIRONMENT = (
    *("Init", "Bumped", "Store", "StoreFails", "Batch", "Optionally", "May", "Done", "Spec"),
    *("Expectations", "Issue", "Decide", "ApproveCall", "DenyCall", "CancelCall", "Propose"),
    *("Reading", "Writing", "Fallible", "Mishaps", "FailLanding", "FailRealWrite", "GivenError"),
    *("RecordOf", "Outsider", "Crash", "Old"),
)


def instrument() -> tuple[list[str], dict[str, str], int]:
    """The mutants' names, the modules that hold them, and the number of the driver's first."""
    schema, spec = Schema(), find_spec()
    core = schema.add((spec / "Core.tla").read_text(encoding="utf-8"))
    first_of_driver = len(schema.names)
    driver = schema.add((spec / "Protocol.tla").read_text(encoding="utf-8"), _ENVIRONMENT)
    return schema.names, {"Core": core, "Protocol": driver}, first_of_driver


@frozen
class Hunter:
    manifest: Manifest
    names: list[str]
    _folder: Path
    _java: subprocess.Popen[str]

    def refute(self, model: Model, mutants: Iterable[str]) -> dict[str, str]:
        """Those of the mutants that the model refutes, each with what it breaks."""
        assert self._java.stdin is not None
        assert self._java.stdout is not None
        config = self.manifest.config(model, notes=False)
        (self._folder / f"{model.name}.cfg").write_text(config, encoding="utf-8")
        print(model.name, *map(self.names.index, mutants), file=self._java.stdin, flush=True)
        refuted, others = {}, []
        for line in self._java.stdout:
            match line.split():
                case ["@refuted", number, *by]:
                    refuted[self.names[int(number)]] = " ".join(by)
                case ["@states", states] if int(states) == model.states:
                    return refuted
                case ["@states", states]:
                    raise TlcError(
                        f"with no mutant on, {model.name} has {states} states, not {model.states}"
                    )
                case _:
                    others.append(line)
        raise TlcError(f"the search of {model.name} failed:\n{''.join(others[-30:])}")


@contextmanager
def hunter(manifest: Manifest) -> Iterator[Hunter]:
    names, modules, first_of_driver = instrument()
    with TemporaryDirectory(prefix="inorder-mutation-") as scratch:
        path = os.pathsep.join([str(find_jar()), scratch])
        _prepare(Path(scratch), modules, path)
        options = ["-XX:+UseSerialGC", "-Xmx3g", "-Xss16m", f"-Djava.io.tmpdir={scratch}"]
        with subprocess.Popen(
            [find_java(), *options, "-cp", path, "Hunt", str(first_of_driver)],
            cwd=scratch,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as java:
            try:
                yield Hunter(manifest, names, Path(scratch), java)
            finally:
                java.kill()


def _prepare(folder: Path, modules: Mapping[str, str], path: str) -> None:
    for file in (*find_spec().glob("*.tla"), _HERE / "Guards.tla"):
        shutil.copy(file, folder)
    for name, text in modules.items():
        (folder / f"{name}.tla").write_text(text, encoding="utf-8")
    if shutil.which("javac") is None:
        raise TlcError("Mutating the specification needs `javac`: put a JDK on the PATH.")
    command = ["javac", "--release", "11", "-Werror", "-cp", path, "-d", str(folder)]
    done = subprocess.run([*command, *_HERE.glob("*.java")], capture_output=True, text=True)
    if done.returncode:
        raise TlcError(f"The search is written for TLC 2.15, and does not compile:\n{done.stderr}")
