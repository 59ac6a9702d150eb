"""Rewrite the executors once, with every mutant in place behind a switch.

Each mutant forgets one thing: a condition is always true or always false, one operand of a
condition is dropped, a call is not made, or a part of a list or of a key is left out.
"""

import ast
from dataclasses import dataclass, field
from pathlib import Path

EVERYTHING = ""
SCOPE = {
    "inorder_core/_machine/checks.py": EVERYTHING,
    "inorder_core/_machine/step.py": "squash _choose _validate _journal _promote _install _clash"
    " _recover",
    "inorder_core/_world.py": "_probe",
    "inorder_core/_promotion.py": EVERYTHING,
    "inorder_core/_journal.py": "record mark _append clear load _intent",
    "inorder_core/_runs.py": "recover clear _record _mark changed journal probe look promote",
    "inorder_core/_controller.py": "recover",
    "inorder_core/_reference/driver.py": "_record_intent begin validate promote _intend",
    "inorder/_executor/driver.py": "_begin _journal _intend _probe probed _promote _advance",
    "inorder/_functions/work.py": "refresh probe journal promote",
    "inorder/_commands/work.py": "_key refresh journal",
    "inorder/_commands/early.py": "_ended probe promote",
    "inorder/_commands/recovery.py": EVERYTHING,
    "inorder/_sandbox/assess.py": "file_reads listing_reads complete",
    "inorder/_sandbox/box.py": "validate promote end_promotion _expected",
    "inorder/_sandbox/validation.py": EVERYTHING,
    "inorder/_sandbox/promotion.py": EVERYTHING,
    "inorder/_sandbox/recovery.py": EVERYTHING,
}
"""The functions that validate, promote and recover."""

LITTER = ".inorder-mutant-"
"""Starts the names of their staging folders, which some of them fail to remove."""
_IMPORT = "import tests.conformance.mutants.switch as _switch"


@dataclass
class _Rewriter(ast.NodeTransformer):
    module: str
    wanted: set[str]
    names: list[str]
    """Of every mutant so far, by number. A name has no line number, so it outlives other edits."""
    inside: list[ast.FunctionDef] = field(default_factory=list)
    met: set[str] = field(default_factory=set)

    @property
    def active(self):
        return self.inside and (not self.wanted or self.inside[0].name in self.wanted)

    def number(self, how, text):
        stem = f"{self.module} {self.inside[-1].name}: {how} `{text[:70]}`"
        twins = sum(name.startswith(stem) for name in self.names)
        self.names.append(stem + (f" #{twins + 1}" if twins else ""))
        return ast.Constant(len(self.names) - 1)

    def switch(self, function, *args):
        return ast.Call(ast.parse(f"_switch.{function}", mode="eval").body, list(args), [])

    def forced(self, node, *values):
        """A condition, with a mutant that forces it to each of these values."""
        text = ast.unparse(node)
        if isinstance(node, ast.BoolOp):
            neutral = isinstance(node.op, ast.And)
            node.values = [self.forced(operand, neutral) for operand in node.values]
            values = [value for value in values if value != neutral]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.BoolOp):
            node.operand = self.forced(node.operand)
        for value in values:
            number = self.number("always" if value else "never", text)
            node = self.switch("condition", number, ast.Constant(value), node)
        return node

    def visit_FunctionDef(self, node):
        self.met.add(node.name)
        self.inside.append(node)
        node.body = [self.visit(statement) for statement in node.body]
        self.inside.pop()
        return node

    def visit_If(self, node):
        if not self.active:
            return self.generic_visit(node)
        test, node.test = self.forced(node.test, False, True), ast.Constant(None)
        self.generic_visit(node).test = test
        return node

    visit_IfExp = visit_If

    def visit_comprehension(self, node):
        if self.active:
            node.ifs = [self.forced(test, False, True) for test in node.ifs]
        return node

    def visit_Compare(self, node):
        return self.forced(node, False, True) if self.active else node

    def visit_BoolOp(self, node):
        judges = self.active and ast.unparse(self.inside[-1].returns) == "bool"
        return self.forced(node) if judges else self.generic_visit(node)

    def visit_Assert(self, node):
        return node

    def visit_Expr(self, node):
        if not (self.active and isinstance(node.value, ast.Call)):
            return self.generic_visit(node)
        number = self.number("without", ast.unparse(node))
        return ast.If(self.switch("keeps", number), [self.generic_visit(node)], [])

    def visit_List(self, node):
        if not (self.active and isinstance(node.ctx, ast.Load)):
            return self.generic_visit(node)
        for at, item in enumerate(node.elts):
            if isinstance(item, ast.Starred):
                number = self.number("without", ast.unparse(item))
                item.value = self.switch("items", number, self.visit(item.value))
            elif self.inside[-1].name == "_key":
                node.elts[at] = self.switch("part", self.number("without", ast.unparse(item)), item)
            else:
                node.elts[at] = self.visit(item)
        return node

    visit_Tuple = visit_List


def rewrite(source, module, functions, names):
    """The module with its mutants, whose names are added to `names`."""
    rewriter = _Rewriter(module, set(functions.split()), names)
    tree = rewriter.visit(ast.parse(source))
    if gone := rewriter.wanted - rewriter.met:
        raise LookupError(f"{module} has no function {min(gone)}: mend SCOPE in {__file__}")
    tree.body.insert(1, ast.parse(_IMPORT).body[0])
    return ast.unparse(ast.fix_missing_locations(tree))


def label(module):
    return module.removesuffix(".py").replace("/", ".")


def instrument(folder: Path):
    """Rewrite a copy of the two packages in place, and give the mutants' names."""
    names = []
    for module, functions in SCOPE.items():
        path = folder / module
        source = path.read_text().replace("/.inorder-{", f"/{LITTER}{{")
        path.write_text(rewrite(source, label(module), functions, names))
    return names
