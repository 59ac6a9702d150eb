"""The helper's report: a sequence of (tag, subject, detail), each field ended by a NUL."""

import enum
import os

from attrs import Factory, define


class Touch(enum.IntFlag):
    """What the run tried to do to a path. `tree.h` describes each."""

    DIRTY = 1 << 1
    REPLACED = 1 << 2
    IN_PLACE = 1 << 3
    ATTRIBUTES = 1 << 4
    CHANGED = 1 << 5
    GONE = 1 << 6
    TIMES_SET = 1 << 8
    KEPT = 1 << 16


@define
class Trace:
    paths: dict[str, str] = Factory(dict)
    """Each path's version at the first look. A directory comes before its entries."""
    touched: dict[str, Touch] = Factory(dict)
    listings: dict[str, str] = Factory(dict)
    times: dict[str, str] = Factory(dict)
    notes: dict[str, list[tuple[str, str]]] = Factory(dict)
    """Everything else, by tag."""

    @classmethod
    def parse(cls, report: bytes) -> "Trace":
        """A report that is still being written is read up to its last whole entry."""
        trace = cls()
        fields = iter(os.fsdecode(report).split("\0")[:-1])
        tables = {"path": trace.paths, "list": trace.listings, "times": trace.times}
        for tag, subject, detail in zip(fields, fields, fields, strict=False):
            if tag in tables:
                tables[tag][subject] = detail
            elif tag == "touched":
                trace.touched[subject] = Touch(int(detail))
            else:
                trace.notes.setdefault(tag, []).append((subject, detail))
        return trace

    def tagged(self, tag: str) -> list[tuple[str, str]]:
        return self.notes.get(tag, [])

    def subjects(self, tag: str) -> list[str]:
        return list(dict.fromkeys(subject for subject, _ in self.tagged(tag)))
