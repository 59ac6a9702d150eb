"""Check Snapshot, which a black box cannot show, in a runtime's own log.

All the reads of a reused result were current together if each was probed after the candidate had
finished and the call had reached the head, and still had the version that was read. This reader
shares no code with the log's writer, and takes its word only for the versions themselves.
"""

import json
from typing import Any

import attrs

from inorder_conformance._target import ConformError

FORMAT = "inorder-log"
VERSION = 1


@attrs.frozen
class Snapshots:
    held: int  # reuses for which the log shows Snapshot
    broken: str | None  # the first for which it claims Snapshot and does not show it


class _Run:
    def __init__(self) -> None:
        self.held = 0
        self._reads: dict[int, list[dict[str, Any]]] = {}
        self._probed: dict[int, list[str]] = {}
        self._installed: dict[tuple[int, str], str] = {}
        self._promoting: tuple[int, list[str]] = (0, [])
        self._head = 0
        self._by_value: set[int] = set()

    def event(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "Finish":
                self._reads[event["candidate"]] = event["record"].get("reads", [])
                self._probed[event["candidate"]] = []
            case "Begin":
                self._head, self._probed = event["call"], {}
                self._by_value.clear()
            case "Probed":
                self._probed.setdefault(event["candidate"], []).extend(event["versions"])
                if event.get("by_value"):
                    self._by_value.add(event["candidate"])
            case "Installed":
                candidate, writes = self._promoting
                for version in event["versions"]:
                    self._installed[candidate, writes.pop(0)] = version

    def command(self, command: dict[str, Any]) -> str | None:
        if command["type"] == "Promote":
            self._promoting = (command["candidate"], list(command["writes"]))
        if command["type"] == "Answer" and command.get("candidate"):
            problem = self._reuse(command)
            return problem and f"call {command['call']} was answered by a reuse, but {problem}"
        return None

    def _reuse(self, answer: dict[str, Any]) -> str | None:
        reads = self._reads.pop(answer["candidate"], None)
        if reads is None or self._head != answer["call"]:
            return "its candidate had not finished, or it was not at the head"
        probed = self._probed.get(answer["candidate"], [])
        if len(probed) < len(reads):
            return f"{reads[len(probed)]['resource']} was not probed at the head"
        for read, found in zip(reads, probed, strict=False):
            resource, source = read["resource"], read.get("source")
            wanted = self._installed.get((source, resource)) if source else read["version"]
            if found != wanted:
                return f"{resource} was read at version {wanted!r} and found at {found!r}"
        admitted = set(answer.get("caveats", ()))
        by_value = answer["candidate"] in self._by_value
        by_value |= any(read.get("kind") == "value" for read in reads)
        if by_value and "by_value" not in admitted:
            return "a read was compared by value alone, and the commit does not say so"
        self.held += not admitted & {"by_value", "overlap"}
        return None


def check_snapshots(log: bytes) -> Snapshots:
    held, run = 0, None
    lines = log.removeprefix(b"\xef\xbb\xbf").splitlines()
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            # A killed writer leaves half a line, at the end of the log or of one of its runs.
            if run is not None and (number == len(lines) or FORMAT.encode() in lines[number]):
                continue
            raise ConformError(f"line {number} of the runtime's log is not JSON") from None
        try:
            if "format" in entry or (entry and run is None):
                if (entry.get("format"), entry.get("version")) != (FORMAT, VERSION):
                    raise ConformError(
                        f"line {number} of the runtime's log does not start an {FORMAT} of version"
                        f" {VERSION}. Name no log in the reply to 'end' unless it is one"
                    )
                held, run = held + (run.held if run else 0), _Run()
            elif "event" in entry and run is not None:
                run.event(entry["event"])
                for command in entry["commands"]:
                    if problem := run.command(command):
                        return Snapshots(held + run.held, f"at line {number}, {problem}"[:400])
        except (LookupError, TypeError, AttributeError) as error:
            raise ConformError(
                f"line {number} of the runtime's log is malformed: {error!r}"
            ) from None
    return Snapshots(held + (run.held if run else 0), None)
