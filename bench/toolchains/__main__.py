"""Try real toolchains: is a run after an edit reused, and can the next plain run tell?"""

import argparse
import os
import re
import sys
from pathlib import Path

from bench.toolchains.kits import SetupError
from bench.toolchains.tools import TOOLS, try_tool
from bench.toolchains.trial import Outcome

PAGE = Path(__file__).parents[2] / "docs/reference/toolchains.md"
USERS = ("root", "user")
QUICK = ("make", "prove")
EACH_KIND = ("mypy", "node-test", "ninja", "go-vet", "cargo-check")
"""Locks, a ring, facts about the machine, signals and hard links."""
_BLOCK = re.compile(r"(?<=<!-- make toolchains -->\n).*?(?=<!-- end -->)", re.DOTALL)
_ROW = re.compile(r"^\| `(.*)` \| (.*) \| (.*) \|$", re.MULTILINE)


def verdict(outcome: Outcome) -> str:
    if outcome.differences:
        return "**differs**"
    return "not reused" if outcome.alone else "alone only" if outcome.chained else "reused"


def record(name: str, user: str, word: str) -> None:
    """Put one verdict in the page's table, so that a run which is cut short loses nothing."""
    page = PAGE.read_text()
    rows = {command: cells for command, *cells in _ROW.findall(page)}
    rows = {t.command: rows.get(t.command, ["not tried"] * len(USERS)) for t in TOOLS.values()}
    rows[TOOLS[name].command][USERS.index(user)] = word
    table = "| Command | As root | As an ordinary user |\n|---|---|---|\n"
    table += "".join(f"| `{command}` | {' | '.join(cells)} |\n" for command, cells in rows.items())
    PAGE.write_text(_BLOCK.sub(lambda _: table, page))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=", ".join(TOOLS))
    parser.add_argument("--all", action="store_true", help="try every tool")
    parser.add_argument("--each-kind", action="store_true", help="try five, as this user")
    parser.add_argument("--only", choices=USERS, help="root tries as both by default")
    parser.add_argument("--record", action="store_true", help=f"put the verdicts in {PAGE.name}")
    options = parser.parse_args()
    if unknown := set(options.tools) - TOOLS.keys():
        parser.error(f"no such tool: {', '.join(sorted(unknown))}")
    is_root = os.geteuid() == 0
    if options.only == "root" and not is_root:
        parser.error("only root can try a tool as root")
    users = (options.only,) if options.only else USERS if is_root else USERS[1:]
    names = TOOLS if options.all else EACH_KIND if options.each_kind else options.tools or QUICK
    failed = False
    for name in names:
        for user in users[:1] if options.each_kind else users:
            try:
                outcome = try_tool(TOOLS[name], drop_root=is_root and user == "user")
            except SetupError as error:
                raise SystemExit(str(error)) from None
            details = [*outcome.alone, *outcome.chained, *outcome.differences]
            print(f"{name} as {user}: {verdict(outcome)}", *details, sep="\n  ", flush=True)
            failed |= bool(details)
            if options.record:
                record(name, user, verdict(outcome))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
