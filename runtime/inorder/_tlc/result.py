"""Reading TLC's verdict. It can exit with 0 after an error, so the code and the text must agree."""

import re
from enum import StrEnum

from attrs import frozen

from inorder._tlc.tools import TlcError
from inorder._tlc.values import Value, parse_state


class Verdict(StrEnum):
    PASSED = "passed"
    DEADLOCK = "deadlock"
    INVARIANT = "invariant"
    ACTION = "action property"  # A refinement fails in this way too.
    TEMPORAL = "temporal property"


@frozen
class Step:
    """A state of a counterexample, and the action that led to it."""

    action: str
    state: dict[str, Value]


@frozen
class Result:
    verdict: Verdict
    violated: str  # As TLC names it: sometimes by its place in a module, and sometimes not at all.
    states: int  # Distinct ones.
    output: str

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED

    def trace(self) -> list[Step]:
        """The counterexample, if there is one."""
        found = _STATE.findall(self.output) or _INITIAL_STATE.findall(self.output)
        return [Step(action, parse_state(state)) for action, state in found]


_SUCCESS = "Model checking completed. No error has been found."
_COUNTS = re.compile(
    r"^\d+ states generated, (\d+) distinct states found, (\d+) states left on queue\.$", re.M
)
_STATE = re.compile(r"^State \d+: <(\w+).*>\n((?:.+\n)+)", re.M)
_INITIAL_STATE = re.compile(r"is violated by the (initial) state:\n((?:.+\n)+)")
_VIOLATIONS = {
    Verdict.DEADLOCK: (11, r"Deadlock reached\.()"),
    Verdict.INVARIANT: (12, r"Invariant (\S+) is violated(?:\.| by the initial state:)"),
    Verdict.ACTION: (13, r"Action property (.+) is violated\."),
    Verdict.TEMPORAL: (13, r"Temporal propert(?:y|ies) ?(.*) (?:was|were) violated\."),
}
_TRACE_HEADINGS = (
    "The behavior up to this point is:",
    "The following behavior constitutes a counter-example:",
)


def read_result(code: int, output: str) -> Result:
    """The verdict of a run. Anything but a clean pass or one clean violation is an error."""
    errors = re.findall(r"^Error: ?(.*?)\s*$", output, re.M)
    errors = [error for error in errors if error not in _TRACE_HEADINGS]
    counts = _COUNTS.findall(output)
    states, queued = map(int, counts[-1]) if counts else (0, 0)
    if code == 0 and not errors and _SUCCESS in output and states and not queued:
        return Result(Verdict.PASSED, "", states, output)
    for verdict, (its_code, pattern) in _VIOLATIONS.items():
        if code == its_code and len(errors) == 1 and (match := re.fullmatch(pattern, errors[0])):
            return Result(verdict, match[1], states, output)
    raise TlcError(f"TLC gave no verdict, and exited with {code}:\n{_excerpt(output)}")


def _excerpt(output: str, length: int = 30) -> str:
    """The lines from the first complaint on, or else the last ones."""
    lines = [line for line in output.splitlines() if line.strip()]
    first = next((i for i, line in enumerate(lines) if "error" in line.lower()), -length)
    return "\n".join(lines[first:][:length])
