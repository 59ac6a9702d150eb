"""Running the very terms that z3 reasons about, on finite structures.

Asking the solver about each of a hundred thousand transitions would take too long. So a term is
turned into a Python function, connective by connective.

A relation is a frozenset of tuples. Any other function is a tuple if it takes an identifier, and
otherwise a dictionary, with one level for each argument.
A quantifier ranges over the values that a graph mentions. That is exact for the rules, whose
quantifiers are all guarded by relations.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, TypeAlias

import z3
from attrs import frozen

from proofs.failure import Failure
from proofs.induction.vocabulary import Term

Values: TypeAlias = Mapping[str, Any]  # Of the variables and the arguments, by name.
Compiled: TypeAlias = Callable[[Values], Any]

_INFIX = {
    z3.Z3_OP_AND: "and",
    z3.Z3_OP_OR: "or",
    z3.Z3_OP_EQ: "==",
    z3.Z3_OP_DISTINCT: "!=",
    z3.Z3_OP_LE: "<=",
    z3.Z3_OP_LT: "<",
    z3.Z3_OP_GE: ">=",
    z3.Z3_OP_GT: ">",
    z3.Z3_OP_SUB: "-",
    z3.Z3_OP_ADD: "+",
}
_FORMS = {
    z3.Z3_OP_TRUE: "True",
    z3.Z3_OP_FALSE: "False",
    z3.Z3_OP_NOT: "(not {0})",
    z3.Z3_OP_IMPLIES: "(not {0} or {1})",
    z3.Z3_OP_ITE: "({1} if {0} else {2})",
}


@frozen
class Structure:
    domains: Mapping[str, Iterable[object]]  # By the name of the sort.
    fixed: Mapping[str, object]  # A Python function or value for each fixed symbol.
    variables: frozenset[str]  # The other symbols that a term may mention.

    def term(self, term: Term) -> Compiled:
        return self._function(self._source(term, []))

    def table(self, value: Term, sorts: tuple[Term, ...]) -> Compiled:
        """The new value of a variable, given as a term or as a function that makes one."""
        *domain, result = sorts
        if not domain:
            return self.term(value)
        names = [f"_{index}" for index in range(len(domain))]
        holes = [z3.Var(len(domain) - 1 - index, sort) for index, sort in enumerate(domain)]
        body = self._source(value(*holes), names)
        if result == z3.BoolSort():
            loops = _loops(names, domain)
            return self._function(f"frozenset([({', '.join(names)},) {loops} if {body}])")
        for name, sort in reversed(list(zip(names, domain, strict=True))):
            loop = _loops([name], [sort])
            body = (
                f"tuple([{body} {loop}])" if sort == z3.IntSort() else f"{{{name}: {body} {loop}}}"
            )
        return self._function(body)

    def _function(self, source: str) -> Compiled:
        scope = {**self.fixed, "domains": self.domains}
        function: Compiled = eval(f"lambda values: {source}", scope)
        return function

    def _source(self, term: Term, bound: list[str]) -> str:
        if z3.is_var(term):  # Counted from the innermost.
            return bound[-1 - int(z3.get_var_index(term))]
        if z3.is_quantifier(term) and term.is_forall():
            sorts = [term.var_sort(index) for index in range(term.num_vars())]
            names = [f"_{number}" for number, _ in zip(count(len(bound)), sorts)]
            return f"all({self._source(term.body(), bound + names)} {_loops(names, sorts)})"
        if z3.is_int_value(term):
            return str(term.as_long())
        parts = [self._source(child, bound) for child in term.children()]
        kind, name = term.decl().kind(), term.decl().name()
        if kind in _INFIX and (len(parts) == 2 or z3.is_and(term) or z3.is_or(term)):
            return f"({f' {_INFIX[kind]} '.join(parts)})"
        if kind in _FORMS:
            return _FORMS[kind].format(*parts)
        if name in self.fixed:
            return f"{name}({', '.join(parts)})" if parts else str(name)
        if name not in self.variables:
            raise Failure(f"a check or an update of the controller cannot depend on '{name}'")
        if parts and z3.is_bool(term):
            return f"(({', '.join(parts)},) in values['{name}'])"
        return f"values['{name}']" + "".join(f"[{part}]" for part in parts)


def _loops(names: list[str], sorts: list[Term]) -> str:
    pairs = zip(names, sorts, strict=True)
    return " ".join(f"for {name} in domains['{sort.name()}']" for name, sort in pairs)
