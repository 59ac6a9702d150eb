"""Shell scripts that the model cannot predict. Plain bash says how they should go.

A story holds only a script's name, so a saved one can run nothing that the catalogue does not.
"""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import stat
import sys
from types import ModuleType

import attrs

from inorder_conformance._direct import RECENT

LAB = "lab"
"""The folder of the workspace in which scripts run. The model knows nothing of it."""
AFAR = "afar"
"""A link beside the workspace, to a folder that is on another mount where the machine has one."""
_BEYOND_COREUTILS = re.compile(r"\b(?:cmp|find|flock|git|grep)(?= )")
_SHORT_FORMS: dict[str, str] = {}


def python(program: ModuleType) -> str:
    """The command that runs one of the judge's own programs."""
    path = str(program.__file__)
    command = shlex.join([sys.executable, "-IS", path])
    _SHORT_FORMS[command] = f"python {os.path.basename(path)}"
    return command


@attrs.frozen
class Script:
    text: str
    effect: str = "buffered"

    def shown(self) -> str:
        """For a report, which should not say where the judge was installed."""
        text = self.text
        for command, short in _SHORT_FORMS.items():
            text = text.replace(command, short)
        return text

    def missing(self) -> set[str]:
        """Without these programs it would fail alike under every runtime, and show nothing."""
        return {name for name in _BEYOND_COREUTILS.findall(self.text) if not shutil.which(name)}


SCRIPTS = {"bash": Script('echo "${BASH_VERSION:+bash}"', "read")}


FILTERS = {
    "merged": "2>&1 | cat",
    "last": "2>&1 | tail -1",
    "first": "2>&1 | head -1",
    "first match": "2>&1 | grep -m1 1",
    "counted": "2>&1 | grep -c none",
    "alone": "| cat",
    "last alone": "| tail -1",
    "lines": "2>/dev/null | wc -l",
    "by a file": f"| grep -f {LAB}/wanted",
    "kept": f"| tee {LAB}/log | wc -l",
    "merged strictly": "2>&1 | cat",
    "last strictly": "2>&1 | tail -1",
}
"""What may follow a script that is given to a shell of its own."""
PIPEFAIL = frozenset({"merged strictly", "last strictly"})
"""The filters that come with `set -o pipefail`."""


def in_the_lab(name: str, outside: str, pause: str = ":") -> str:
    """The script as a subshell. `outside` is quoted, and `pause` is what PAUSE stands for."""
    text = SCRIPTS[name].text.replace("PAUSE", pause)
    return f"(cd {LAB} || exit; outside={outside}; {text})"


def survey(root: str) -> dict[str, str]:
    """All that a later command could tell of each file in the lab and outside the workspace."""
    found = {}
    for top in (f"work/{LAB}", "outside", f"{AFAR}/"):
        found[top] = _describe(f"{root}/{top}")
        for folder, folders, files in os.walk(f"{root}/{top}"):
            for name in (*folders, *files):
                found[f"{folder[len(root) + 1 :]}/{name}"] = _describe(f"{folder}/{name}")
    return {path.removeprefix("work/"): facts for path, facts in found.items()}


def _describe(path: str) -> str:
    facts = []
    with contextlib.suppress(OSError):  # a script may leave a file that nobody can read
        status = os.lstat(path)
        facts += [stat.filemode(status.st_mode), f"owner {status.st_uid}:{status.st_gid}"]
        facts.append(f"mtime {status.st_mtime_ns if status.st_mtime < RECENT else 'recent'}")
        if stat.S_ISLNK(status.st_mode):
            facts.append(f"to {os.readlink(path)!r}")
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                data = file.read()
            shown = repr(data) if len(data) <= 60 else f"SHA-1 {hashlib.sha1(data).hexdigest()}"
            facts += [f"{status.st_nlink} name(s)", shown]
        for name in sorted(os.listxattr(path)) if hasattr(os, "listxattr") else ():
            if not name.startswith("security."):
                facts.append(f"{name}={os.getxattr(path, name)!r}")
    return ", ".join(facts)
