"""Finding the guards of a module, and writing it out with a switch around each."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator

import tree_sitter_tlaplus
from tree_sitter import Language, Node, Parser

_LISTS = {"conj_list": "/\\", "disj_list": "\\/"}
_ITEMS = {"conj_item": "land", "disj_item": "lor"}
_DROPPED = {"land": "TRUE", "lor": "FALSE"}
_TESTS = {"eq", "neq", "lt", "leq", "gt", "geq", "in", "notin"}
_COMMENTS = {"comment", "block_comment"}
_FOREIGN_ACTIONS = {"Change", "Crash", "MayRead"}  # Of Serial.tla.
_NEGATED = "negated"


class Schema:
    """Modules in which any one mutant can be switched on, by its place in `names`."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._seen: Counter[str] = Counter()
        self._actions = set(_FOREIGN_ACTIONS)
        self._inside = ""
        self._spared: Collection[str] = ()

    def add(self, text: str, spared: Collection[str] = ()) -> str:
        """The module with its switches. The definitions named in `spared` get none."""
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            root = Parser(Language(tree_sitter_tlaplus.language())).parse(text.encode()).root_node
        if root.has_error:
            raise ValueError("the module cannot be parsed")
        lines, self._spared = [], spared
        for unit in root.children[0].children:
            if unit.type == "operator_definition":
                self._inside = _text(unit.children[0])
                if self._is_action(unit):
                    self._actions.add(self._inside)
                lines.append(self._render(unit))
            elif unit.type not in _COMMENTS:
                lines.append(_text(unit) + (", Guards" if unit.type == "extends" else ""))
        return " ".join(lines[:4]) + "\n" + "\n".join(lines[4:]) + "\n"

    def _render(self, node: Node) -> str:
        if node.type == "operator_definition" and _text(node.children[0]) in self._spared:
            return _plain(node)
        changes = [] if self._is_action(node) or _is_setting(node) else _changes(node)
        numbers = [self._number(node, change) for change in changes]
        text = _joined(node, [self._render(part) for part in _parts(node)])
        for number, change in zip(numbers, changes, strict=True):
            if change == _NEGATED:
                text = f"Negated({number}, {text})"
            else:
                text = f"(IF IsOn({number}) THEN {change} ELSE Kept({number}, {change}, {text}))"
        return text

    def _number(self, node: Node, change: str) -> int:
        """A name has no line number, so that it outlasts edits elsewhere."""
        name = f"{self._inside}: {' '.join(_text(node).split())}  ->  {change}"
        self._seen[name] += 1
        self.names.append(name + (f" ({self._seen[name]})" if self._seen[name] > 1 else ""))
        return len(self.names) - 1

    def _is_action(self, node: Node) -> bool:
        return any(
            each.type in ("prime", "unchanged")
            or (each.type == "identifier_ref" and _text(each) in self._actions)
            for each in _within(node)
        )


def _changes(node: Node) -> list[str]:
    """What may be put in its place: a constant, or its negation."""
    parent = node.parent
    if parent is None or not node.is_named or node == parent.child_by_field_name("symbol"):
        return []
    joiner = _ITEMS.get(parent.type) or _symbol(parent)
    if joiner in _DROPPED:  # A junction of the same kind has its own operands dropped.
        return [] if joiner == _symbol(node) else [_DROPPED[joiner]]
    if joiner == "implies" and node == parent.child_by_field_name("lhs"):
        return ["TRUE", "FALSE"] if not _changes(parent) else ["TRUE"]
    if node in (parent.child_by_field_name("if"), parent.child_by_field_name("filter")):
        return ["TRUE", "FALSE"]
    is_dispatch = parent.type == "case_arm" and node == parent.children[0]
    return [_NEGATED] if _symbol(node) in _TESTS and not is_dispatch else []


def _is_setting(node: Node) -> bool:
    """`May` says what a model explores, and guards nothing."""
    return node.type == "bound_op" and _text(node.children[0]) == "May"


def _symbol(node: Node) -> str:
    symbol = node.child_by_field_name("symbol") if node.type == "bound_infix_op" else None
    return symbol.type if symbol else ""


def _parts(node: Node) -> list[Node]:
    if node.type == "string":
        return []
    kept = [child for child in node.children if child.type not in _COMMENTS]
    return [child for child in kept if not child.type.startswith("bullet_")]


def _joined(node: Node, parts: list[str]) -> str:
    """On one line, since a switch would upset the columns that a bulleted list depends on."""
    if node.type in _LISTS:
        return "(" + f" {_LISTS[node.type]} ".join(f"({part})" for part in parts) + ")"
    return " ".join(parts) if parts else _text(node)


def _plain(node: Node) -> str:
    return _joined(node, [_plain(part) for part in _parts(node)])


def _within(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _within(child)


def _text(node: Node) -> str:
    return (node.text or b"").decode()
