"""Audit your runtime from pytest."""

import inspect
import os
import sys
from collections.abc import Sequence

import pytest

from inorder_conformance._adapter import Adapter
from inorder_conformance._audit import NAMES, Options, audit
from inorder_conformance._matrix import describe, printable
from inorder_conformance._registry import for_command
from inorder_conformance._results import Audit, Finding, Verdict
from inorder_conformance._target import ConformError, Launch, Target

__all__ = ["ANOMALIES", "assert_conforms"]

ANOMALIES: tuple[str, ...] = NAMES
"""The name of every anomaly, and "free-form"."""

# By path, because pytest may have imported a test module under a name that nobody else can.
_SERVE_CLASS = """\
import functools, importlib.util, sys
from inorder_conformance import serve
name, path, qualified = sys.argv[1:]
spec = importlib.util.spec_from_file_location(name, path)
module = sys.modules[name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
serve(functools.reduce(getattr, qualified.split("."), module)())
"""


def assert_conforms(
    adapter: type[Adapter] | str | Sequence[str | os.PathLike[str]],
    anomaly: str | None = None,
    *,
    seed: int = 0,
    examples: int | None = None,
    timeout: float = 60,
) -> None:
    """Fail the test on a violation, on an adapter's error, or if nothing was tested.

    `adapter` is an `Adapter` subclass, which is run in a process of its own, or the command that
    starts an adapter. With one `anomaly`, a disclaimed divergence is an expected failure, and an
    anomaly that is inconclusive or not applicable skips the test.
    """
    __tracebackhide__ = True
    only = () if anomaly is None else (anomaly,)
    try:
        options = Options(seed=seed, only=only, examples=examples, timeout=timeout)
        target = _target(adapter)
    except ConformError as error:
        raise ValueError(str(error)) from None
    result = audit(target, options)
    if problems := _problems(result, seed):
        pytest.fail(printable("\n\n".join(problems)), pytrace=False)
    if anomaly is not None:
        (finding,) = result.findings
        if finding.verdict is Verdict.DISCLAIMED:
            pytest.xfail(_heading(finding))
        if finding.verdict is not Verdict.PASS:
            pytest.skip(_heading(finding))
    elif not result.having(Verdict.PASS, Verdict.DISCLAIMED):
        pytest.fail("nothing was tested", pytrace=False)


def _target(adapter: type[Adapter] | str | Sequence[str | os.PathLike[str]]) -> Target:
    if isinstance(adapter, Adapter):
        raise ConformError("pass the adapter's class: it is instantiated in a process of its own")
    if isinstance(adapter, str):
        return for_command(adapter)
    if not isinstance(adapter, type):
        return for_command([os.fspath(word) for word in adapter])
    if "<locals>" in adapter.__qualname__ or adapter.__module__ == "__main__":
        raise ConformError(
            f"another process cannot import {adapter.__name__}: "
            "define it at the top level of a module, or pass a command"
        )
    where = (adapter.__module__, inspect.getfile(adapter), adapter.__qualname__)
    launch = Launch(
        (sys.executable, "-c", _SERVE_CLASS, *where), {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    return Target("adapter", adapter.__qualname__, lambda _: launch)


def _heading(finding: Finding) -> str:
    note = f" ({finding.note})" if finding.note else ""
    advice = f". {finding.advice}" if finding.advice else ""
    return printable(f"{finding.anomaly}: {finding.verdict}{note}{advice}")


def _problems(result: Audit, seed: int) -> list[str]:
    problems = [
        f"{_heading(finding)}, with seed {seed}\n  {finding.explanation}\n{describe(example)}"
        for finding in result.having(Verdict.VIOLATION)
        if (example := finding.counterexample) is not None
    ]
    return problems if result.error is None else [*problems, f"error: {result.error}"]
