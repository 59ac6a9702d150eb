"""What the rewritten executors call. Run as a module, it serves one of them as an adapter.

With no mutant switched on, it notes each that would have made a difference.
"""

import os
import sys
from pathlib import Path

active = None
_noted = set()
_notes = None


def _differs(number):
    if _notes is not None and number not in _noted:
        _noted.add(number)
        os.write(_notes, b"%d\n" % number)  # at once, since a story may kill the process
    return number == active


def condition(number, forced, value):
    return forced if bool(value) != forced and _differs(number) else value


def keeps(number):
    return not _differs(number)


def items(number, values):
    values = list(values)
    return () if values and _differs(number) else values


def part(number, value):
    return None if _differs(number) else value


def serve_from(folder, name):
    from inorder_conformance import serve
    from inorder_conformance._adapters.bundled import create

    global _notes
    _notes = os.open(folder / "notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    adapter = create(name)
    begin = adapter.begin

    def switch_and_begin():
        global active
        text = (folder / "active").read_text()
        active = int(text) if text else None
        _noted.clear()
        begin()

    adapter.begin = switch_and_begin
    serve(adapter)


if __name__ == "__main__":
    from tests.conformance.mutants import switch  # the copy that the executors import

    switch.serve_from(Path(sys.argv[1]), sys.argv[2])
