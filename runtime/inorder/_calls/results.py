"""The values that an executor takes and gives."""

import hashlib
import os
from typing import Any, Self

from attrs import field, frozen

from inorder._calls.interface import COMMAND_TOOL
from inorder_core import Call, Caveat, Effect, Outcome, Result
from inorder_core.driver import Chooser

StrPath = str | os.PathLike[str]

SALT = os.urandom(16)
"""Keys the digests in a log, or its reader could test guesses about the environment."""


@frozen
class Output:
    """The observation of a command."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit_code: int = 0
    timed_out: bool = False
    _omitted: tuple[int, int] = field(default=(0, 0), repr=False)
    """The bytes left out of the middle of each stream, where commands run as in a terminal."""


def output_token(output: Output) -> str:
    sizes = b"%d %d %d " % (output.exit_code, output.timed_out, len(output.stdout))
    digest = hashlib.blake2b(sizes, digest_size=16, key=SALT)
    digest.update(output.stdout)
    digest.update(output.stderr)
    return digest.hexdigest()


def command_call(command: object, cwd: object, env: object, timeout: object) -> Call:
    given = {"command": command, "cwd": cwd, "env": env, "timeout": timeout}
    return Call(COMMAND_TOOL, {name: value for name, value in given.items() if value is not None})


@frozen
class CommandResult:
    """How a command ended, and whether an early run answered it."""

    stdout: bytes
    stderr: bytes
    exit_code: int
    """Minus the signal's number if one ended the shell, and -1 if the command never started."""
    reused: bool
    reason: str
    """Why it was reused, or the check and the resource that made it run for real."""
    outcome: Outcome = Outcome.COMMITTED
    caveats: frozenset[Caveat] = frozenset()
    """Empty if the result is exact."""
    timed_out: bool = False
    conflicts: tuple[str, ...] = ()
    """The resources where a newer write was kept in place of this command's."""

    @classmethod
    def _of(cls, result: Result) -> Self:
        if result.error is not None:
            raise result.error
        output: Output = result.value or Output(exit_code=-1)
        return cls(
            output.stdout,
            output.stderr,
            output.exit_code,
            result.reused,
            result.reason,
            result.outcome,
            result.caveats,
            output.timed_out,
            result.conflicts,
        )


@frozen
class Recovery:
    """A call that was under way when an earlier executor died."""

    description: str
    outcome: Outcome
    """RECOVERED if all its writes have now landed, PARTIAL if some may not have, DROPPED if none
    has, or else UNKNOWN."""
    conflicts: tuple[str, ...] = ()

    def __str__(self) -> str:
        start = f"an earlier executor died during {self.description}"
        if self.outcome is Outcome.UNKNOWN:
            return f"{start}. Its outcome is unknown and it was not run again: check what it did"
        if self.outcome is Outcome.DROPPED:
            return f"{start}. None of its writes had landed, and none was made now"
        if self.conflicts:
            kept = ", ".join(map(repr, self.conflicts))
            return f"{start}. Its writes were finished, but these may not have landed: {kept}"
        return f"{start}. Its writes were finished"


@frozen
class Choice:
    """A call of a group that is issued as one, and who chose it."""

    call: Call | str
    chooser: Chooser = Chooser.AGENT
    expects: str = ""
    """If set, the token of the observation that the next call was chosen on."""


@frozen
class Drafted:
    """A finished candidate. This is advice: only validation at the head can make it a result."""

    candidate: int
    call: Call
    effects: frozenset[Effect]
    value: Any = field(repr=False)
    observation: str
    wrote: tuple[str, ...]
    error: BaseException | None = None
