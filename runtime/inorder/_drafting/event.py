"""A step, read once for all the sources of guesses."""

import posixpath
import re

import attrs

from inorder._calls.edits import edited_by, files_given
from inorder._calls.interface import Step
from inorder._drafting.commands import Command, parse
from inorder._drafting.shapes import command_of, gist_of, shape_of

_OUTPUT_LOOKED_AT = 4096
_MAX_FILES = 16
_SOURCE = re.compile(
    r"\.(py|pyi|pyx|[cm]?[jt]sx?|[ch](pp|c)?|rs|go|java|kt|rb|php|pl|lua|sh|cs|swift|sql|toml)$"
)
_PROSE = (".md", ".rst", ".adoc")
_AMENDING_TOOL = re.compile(r"edit|insert|replace|patch|append", re.IGNORECASE)


@attrs.frozen
class Event:
    step: Step
    key: str
    shape: str
    command: Command | None
    edits: bool
    """The call carried a change that no history could have foretold."""
    written: tuple[str, ...]
    whole: tuple[str, ...]
    """Those of the written files that were written from scratch, and so may be new."""
    named: tuple[str, ...]
    """The files that a tool other than the shell was given."""
    output: str
    """The start and the end of the output."""

    @property
    def changes(self) -> bool:
        return self.edits or bool(self.written)

    @property
    def changes_code(self) -> bool:
        """A note or a changelog is rarely a reason to run anything, or to stop expecting it."""
        prose = bool(self.written) and all(path.endswith(_PROSE) for path in self.written)
        return self.changes and not prose


def is_source(path: str) -> bool:
    return _SOURCE.search(path) is not None


def read_step(step: Step) -> Event:
    text = command_of(step.call)
    command = None if text is None else parse(text)
    written = [name.removeprefix("file:") for name in step.wrote[:1000]]
    if command is None:
        written = written or ([] if step.failed else list(edited_by(step.call)))
        edits = bool(written)
    else:
        # A traced run also reports its caches and its build products.
        written = [*command.written, *filter(is_source, written)]
        edits = command.edits
    paths = tuple(posixpath.normpath(name) for name in written[:_MAX_FILES] if len(name) < 256)
    shape = shape_of(step.call)
    amended = set(map(posixpath.normpath, command.amended if command else ()))
    if _AMENDING_TOOL.search(shape) and "create" not in (
        step.call.args.get("command"),
        *shape.split(),
    ):
        amended.update(paths)
    half = _OUTPUT_LOOKED_AT // 2
    output = step.output
    return Event(
        step,
        gist_of(step.call),
        shape,
        command,
        edits,
        written=paths,
        whole=tuple(path for path in paths if path not in amended),
        named=files_given(step.call),
        output=output if len(output) <= 2 * half else f"{output[:half]}\n{output[-half:]}",
    )
