"""Which workspaces the user has allowed to widen the defaults, and by exactly what.

The record lives outside the workspace, so it cannot arrive with a clone.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from inorder._config.document import ConfigError

VERSION = 1


def is_trusted(workspace: str, wider: Mapping[str, str]) -> bool:
    path = _record(workspace)
    try:
        record = json.loads(path.read_bytes())
        version = record["version"]
        allowed = record["allows"] if version == VERSION else {}
        trusted = all(allowed.get(name) == what for name, what in wider.items())
    except FileNotFoundError:
        return False
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ConfigError(f"{path} cannot be read: run `inorder trust` again") from None
    if version != VERSION:
        raise ConfigError(f"{path} has version {version!r:.20}, and this release reads {VERSION}")
    return trusted


def grant(workspace: str, wider: Mapping[str, str]) -> None:
    path = _record(workspace)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump({"version": VERSION, "workspace": workspace, "allows": wider}, file, indent=2)
    os.replace(file.name, path)


def revoke(workspace: str) -> None:
    _record(workspace).unlink(missing_ok=True)


def _record(workspace: str) -> Path:
    home = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not home.is_absolute():  # A relative one could point into the workspace.
        home = Path.home() / ".config"
    name = hashlib.sha256(os.fsencode(os.path.realpath(workspace))).hexdigest()[:32]
    return home / "inorder" / "trusted" / f"{name}.json"
