"""Rewrites new `.pyc` files so that equal code has equal bytes, whichever process compiled it.

The usual format shows which objects the compiler's process happened to share, and version 2 does
not. A task's own interpreter runs this, in the jail: `python bytecode.py FOLDER SINCE`.
"""

import contextlib
import importlib.util
import marshal
import sys
from pathlib import Path

HEADER = 16


def normalise(folder: Path, since: float) -> None:
    for path in folder.rglob("*.pyc"):
        with contextlib.suppress(OSError, EOFError, ValueError):  # Then its bytes are compared.
            if path.is_file() and path.lstat().st_mtime >= since:
                data = path.read_bytes()
                if data.startswith(importlib.util.MAGIC_NUMBER):
                    code = marshal.loads(data[HEADER:])
                    path.write_bytes(data[:HEADER] + marshal.dumps(code, 2))


if __name__ == "__main__":
    normalise(Path(sys.argv[1]), float(sys.argv[2]))
