"""The Python side of the adapter protocol. Standard library only."""

import abc
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inorder_conformance._direct import Direct
from inorder_conformance._tools import EFFECTS, Tool

PROTOCOL = 1


@dataclass(frozen=True)
class Declaration:
    """What a runtime does, and what it promises. `docs/reference/adapters.md` lists the words."""

    name: str
    version: str = ""
    capabilities: Sequence[str] = ()
    disclaims: Mapping[str, str] = field(default_factory=dict)
    clock_lease: float = 0


@dataclass(frozen=True)
class Call:
    """A call of one of the world's tools. It has a `command` in a story of commands."""

    id: str
    tool: str
    args: Mapping[str, Any]
    effect: str
    command: str = ""
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    approval: bool = False
    guess: str | None = None
    then_append: str | None = None

    def answer(self, value: Any) -> "Result":
        """The result of this call, after the agent's own code has used the returned value."""
        if self.then_append is not None and isinstance(value, list):
            value.append(self.then_append)
        return Result(self.id, "ok", list(value) if isinstance(value, list) else value)

    def exited(self, code: int, stdout: bytes | str, stderr: bytes | str = "") -> "Result":
        """The result of this call's command."""
        return Result(self.id, "ok" if code == 0 else "error", _text(stdout), code, _text(stderr))

    def ended(self, status: str, detail: str = "") -> "Result":
        """A result with no value, such as error, denied, cancelled, timeout or unknown."""
        return Result(self.id, status, detail)


@dataclass(frozen=True)
class Result:
    """What the agent saw of one call. Make it with a method of `Call`."""

    id: str
    status: str
    value: Any = None
    exit_code: int | None = None
    stderr: str | None = None


class Session:
    """One story's world, as an adapter sees it."""

    def __init__(
        self,
        begin: Mapping[str, Any],
        mark: Callable[[str, str], None] | None = None,
    ) -> None:
        self.form: str = begin["form"]
        self.workspace = Path(begin["workspace"])
        self.outside = Path(begin["outside"])
        self.state = Path(begin["state"])
        self.resumed: bool = begin["resumed"]
        self._calls = begin["calls"]
        self.direct = Direct(os.fspath(self.workspace), os.fspath(self.outside), begin["url"], mark)
        self.tools = {
            name: Tool(name, effect, 1, self.direct, mark or self.direct.mark)
            for name, effect in EFFECTS.items()
        }
        self._decisions: dict[str, tuple[bool, int]] = {}
        self._amendments: dict[str, Mapping[str, Any]] = {}
        self._decided = threading.Condition()

    @functools.cached_property
    def calls(self) -> list[Call]:
        """Every call that the story will mention."""
        return [decode_call(call) for call in self._calls]

    def approved(self, call: Call) -> bool:
        """Wait for the user's decision on a call that needs approval."""
        return self._decision(call)[0]

    def resumes(self, call: Call) -> int:
        """Wait for the decision on a call, and say how many times it arrived at once.

        It is more than 1 only for a runtime that declares `resumes`. Start that many resumes of
        the paused run side by side, as two workers would after a double click.
        """
        return self._decision(call)[1]

    def amended(self, call: Call) -> Call:
        """Wait for the decision on a call, and give the call with the arguments that it approves.

        They differ from the agent's only for a runtime that declares `amendments`.
        """
        self._decision(call)
        return replace(call, args=self._amendments.get(call.id, call.args))

    def _decision(self, call: Call) -> tuple[bool, int]:
        if not call.approval:
            return True, 1
        with self._decided:
            self._decided.wait_for(lambda: call.id in self._decisions)
            return self._decisions[call.id]

    def _decide(self, call: str, allow: bool, copies: int = 1) -> None:
        with self._decided:
            self._decisions[call] = allow, copies
            self._decided.notify_all()


class Adapter(abc.ABC):
    """Drives one runtime for the judge. Only `cancel` is called while another method runs."""

    declaration: Declaration
    session: Session
    """The current story's world, set before `begin`."""

    def begin(self) -> None:  # noqa: B027
        """Start a fresh runtime on `self.session`."""

    def draft(self, calls: Sequence[Call]) -> None:  # noqa: B027
        """Offer a guess at the coming calls, each on top of the one before."""

    def settle(self) -> None:  # noqa: B027
        """Wait until no early work is running."""

    @abc.abstractmethod
    def turn(self, calls: Sequence[Call]) -> Sequence[Result]:
        """Issue one turn's calls, and return what entered the agent's history, in order."""

    def cancel(self) -> None:  # noqa: B027
        """Cancel the turn in progress, if any. Called from another thread."""

    def fork(self, turns: int, paused: bool) -> None:
        """Go on from the checkpoint after the first `turns` turns, on a branch of its own.

        If `paused`, go on from where the turn after those waited for approval. The next turn then
        repeats its one call, with the same id, and the user decides anew.
        """
        raise NotImplementedError("an adapter that declares 'forks' must define fork()")

    def configure(self, umask: int, open_files: int, env: Mapping[str, str]) -> None:
        """Change what later commands inherit. By default they inherit it from this process."""
        import resource

        os.umask(umask)
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, most))
        os.environ.update(env)

    def revise(self, tool: Tool) -> None:  # noqa: B027
        """Replace a function tool with its next revision."""

    def macro(self, calls: Sequence[Call]) -> None:  # noqa: B027
        """Offer a macro. If the next turn is its first call, the others may follow unasked."""

    def propose(self, calls: Sequence[Call]) -> None:  # noqa: B027
        """Take a weak model's chunk, which waits for a review."""

    def review(self, accept: int) -> Sequence[Result]:
        """Accept a prefix of the chunk, and return what entered the history."""
        raise NotImplementedError("an adapter that declares 'review' must define review()")

    def end(self) -> Path | None:  # noqa: B027
        """Stop the runtime. Return the path of its log, if it wrote one in inorder's format."""


def _text(output: bytes | str) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else output


def decode_call(message: Mapping[str, Any]) -> Call:
    known = {key: value for key, value in message.items() if key in Call.__dataclass_fields__}
    return Call(**{**known, "args": decode_args(message["args"])})


def decode_args(args: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no tuple, so one travels as ``{"$tuple": [...]}``."""
    return {
        name: tuple(value["$tuple"]) if isinstance(value, dict) and "$tuple" in value else value
        for name, value in args.items()
    }
