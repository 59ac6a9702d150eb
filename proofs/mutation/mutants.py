"""Making mutants with mutmut, and putting one in place of the shipped function."""

import contextlib
import difflib
import inspect
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import libcst as cst
from attrs import frozen
from mutmut.mutation.file_mutation import create_mutations

from inorder_core._machine import checks, legality, state, step

MODULES = (checks, legality, state, step)


@frozen
class Mutant:
    name: str  # The function and the changed lines, so that it outlasts edits elsewhere.
    function: Any  # The shipped one, whose code is swapped.
    source: str
    original: str

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        made: dict[str, Any] = {}
        exec(self.source, self.function.__globals__, made)
        (mutated,) = made.values()
        function = self.function
        original = function.__code__, function.__defaults__
        function.__code__, function.__defaults__ = mutated.__code__, mutated.__defaults__
        try:
            yield
        finally:
            function.__code__, function.__defaults__ = original


def generate(module: ModuleType) -> Iterator[Mutant]:
    # mutmut wants to find a project around it, even when it is only asked for mutants.
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("src").mkdir()
        tree, mutations, _, _ = create_mutations(module.__name__, inspect.getsource(module))
    changes: dict[cst.FunctionDef, list[tuple[cst.CSTNode, cst.CSTNode]]] = {}
    for mutation in mutations:
        if isinstance(inside := mutation.contained_by_top_level_function, cst.FunctionDef):
            changes.setdefault(inside, []).append((mutation.original_node, mutation.mutated_node))
    for definition, pairs in changes.items():
        name = definition.name.value
        function = getattr(module, name, None) or getattr(state.State, name)
        before = tree.code_for_node(definition)
        replaced = (definition.deep_replace(*pair) for pair in [*pairs, *_omissions(definition)])
        seen: Counter[str] = Counter()
        for after in dict.fromkeys(tree.code_for_node(node) for node in replaced):
            title = f"{name}: {_change(before, after)}"
            seen[title] += 1
            yield Mutant(title + "'" * (seen[title] - 1), function, after, before)


def _omissions(node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
    """mutmut never forgets a condition, which is the likeliest way to lose a check."""
    if isinstance(node, cst.BooleanOperation):
        for kept in (node.left, node.right):
            yield node, kept.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    elif isinstance(node, cst.If | cst.CompIf):
        yield from ((node.test, cst.Name(constant)) for constant in ("True", "False"))
    for child in node.children:
        yield from _omissions(child)


def _change(before: str, after: str) -> str:
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0))[2:]
    old, new = (" ".join(line[1:].strip() for line in lines if line[0] == sign) for sign in "-+")
    return f"{old}  ->  {new}"
