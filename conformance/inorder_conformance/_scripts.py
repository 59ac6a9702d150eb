"""Shell scripts that the model cannot predict. Plain bash says how they should go.

A story holds only a script's name, so a saved one can run nothing that the catalogue does not.
"""

import contextlib
import hashlib
import os
import stat

import attrs

from inorder_conformance._direct import RECENT

LAB = "lab"
"""The folder of the workspace in which scripts run. The model knows nothing of it."""
AFAR = "afar"
"""A link beside the workspace, to a folder that is on another mount where the machine has one."""


@attrs.frozen
class Script:
    text: str
    effect: str = "buffered"


SCRIPTS = {"bash": Script('echo "${BASH_VERSION:+bash}"', "read")}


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
