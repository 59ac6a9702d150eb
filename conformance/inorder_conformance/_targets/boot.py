"""Serve an adapter inside a target's own environment. Standard library only.

Usage: python -I boot.py MODULE:CLASS

What is audited must not depend on the user's keys, proxies or tracing settings, and must not
report to anybody. This is hygiene for well-meaning packages, and no sandbox.
"""

import importlib
import importlib.util
import ipaddress
import os
import sys
from pathlib import Path
from typing import Any

_KEPT = ("HOME", "PATH", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH")
SILENCED = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "NO_PROXY": "*",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}
_ADDRESSED = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def keep_to_loopback(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that refuses any other host before it is looked up or contacted."""
    if event in _ADDRESSED and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in _LOOKUPS:
        host = args[0]
    else:
        return
    if not _is_loopback(host):
        raise PermissionError(f"an audited runtime may reach only loopback, not {host!r}")


def _is_loopback(host: str | bytes | None) -> bool:
    name = os.fsdecode(host or "localhost")
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _import_the_package() -> Any:
    """Import it by path. The folder above it may be another environment's site-packages."""
    source = Path(__file__).parent.parent / "__init__.py"
    spec = importlib.util.spec_from_file_location("inorder_conformance", source)
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def main(adapter: str) -> None:
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    os.environ.clear()
    os.environ.update(kept, **SILENCED)
    os.chdir(Path.home())  # some packages read a .env from the working directory
    os.umask(0o022)
    sys.addaudithook(keep_to_loopback)
    package = _import_the_package()
    module, _, name = adapter.partition(":")
    package.serve(getattr(importlib.import_module(module), name)())
    os._exit(0)  # tearing a framework down is slow, and one of them aborts


if __name__ == "__main__":
    main(sys.argv[1])
