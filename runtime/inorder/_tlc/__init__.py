"""Running TLC, the TLA+ model checker, on the specification."""

from inorder._tlc.result import Result, Step, Verdict, read_result
from inorder._tlc.runner import run
from inorder._tlc.tools import TlcError, find_jar, find_java, find_spec
from inorder._tlc.values import Record, Value, parse_state, parse_value

__all__ = [
    "Record",
    "Result",
    "Step",
    "TlcError",
    "Value",
    "Verdict",
    "find_jar",
    "find_java",
    "find_spec",
    "parse_state",
    "parse_value",
    "read_result",
    "run",
]
