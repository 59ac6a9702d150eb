"""Try real toolchains: is a run after an edit reused, and can the next plain run tell?"""

import argparse
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.toolchains.kits import SetupError
from bench.toolchains.tools import TOOLS, try_tool
from bench.toolchains.trial import Outcome

PAGE = Path(__file__).parents[2] / "docs/toolchains.md"
QUICK = ("make", "prove")
_BLOCK = re.compile(r"(?<=<!-- make toolchains -->\n).*?(?=<!-- end -->)", re.DOTALL)


def verdict(outcome: Outcome) -> str:
    if outcome.differences:
        return "**differs**"
    return "not reused" if outcome.alone else "alone only" if outcome.chained else "reused"


def table(users: Sequence[str], outcomes: Mapping[str, Sequence[Outcome]]) -> str:
    rows = [["Command", *users], ["---"] * (1 + len(users))]
    rows += [[f"`{TOOLS[name].command}`", *map(verdict, row)] for name, row in outcomes.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=", ".join(TOOLS))
    parser.add_argument("--all", action="store_true", help=f"try all, and rewrite {PAGE.name}")
    parser.add_argument("--only", choices=["root", "user"], help="root tries as both by default")
    options = parser.parse_args()
    if unknown := set(options.tools) - TOOLS.keys():
        parser.error(f"no such tool: {', '.join(sorted(unknown))}")
    is_root = os.geteuid() == 0
    if options.only == "root" and not is_root:
        parser.error("only root can try a tool as root")
    users = [options.only] if options.only else ["root", "user"] if is_root else ["user"]
    outcomes: dict[str, list[Outcome]] = {}
    for name in TOOLS if options.all else options.tools or QUICK:
        for user in users:
            try:
                outcome = try_tool(TOOLS[name], drop_root=is_root and user == "user")
            except SetupError as error:
                raise SystemExit(str(error)) from None
            outcomes.setdefault(name, []).append(outcome)
            details = [*outcome.alone, *outcome.chained, *outcome.differences]
            print(f"{name} as {user}: {verdict(outcome)}", *details, sep="\n  ", flush=True)
    if options.all:
        text = table([f"As {user}".replace("user", "a user") for user in users], outcomes)
        PAGE.write_text(_BLOCK.sub(lambda _: text, PAGE.read_text()))
    return int(any(outcome.differences for row in outcomes.values() for outcome in row))


if __name__ == "__main__":
    sys.exit(main())
