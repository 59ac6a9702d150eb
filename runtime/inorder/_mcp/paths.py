"""Paths as a shell would take them, confined to the workspace."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


class Refused(Exception):
    """A tool cannot do what it was asked. The message is for the model."""


class Confined:
    def __init__(self, workspace: str) -> None:
        self.root = os.path.realpath(workspace)

    def holds(self, real: str) -> bool:
        return os.path.commonpath([self.root, real]) == self.root

    def inside(self, path: str) -> str:
        """The path relative to the workspace, with `~` and every symlink resolved."""
        given = os.path.join(self.root, os.path.expanduser(path))
        real = os.path.realpath(given)
        if not self.holds(real):
            raise Refused(f"{path} is outside the workspace")
        for variable in _VARIABLE.finditer(given):
            # A name such as `$id.tsx` is common, so only what a shell would expand is in doubt.
            end = given.find("/", variable.end())
            if variable[1] in os.environ and not os.path.lexists(given[:end] if end > 0 else given):
                raise Refused(f"{path}: ${variable[1]} is not expanded here, so give its value")
        # `realpath` steps back out of what is missing or is no folder. The kernel does not.
        through = given.rpartition("/../")[0]
        try:
            if through:
                os.stat(f"{through}/..")
            if os.path.lexists(real):
                os.stat(given)
        except OSError as error:
            raise Refused(f"{path}: {error.strerror}") from None
        return os.path.relpath(real, self.root)

    @contextlib.contextmanager
    def parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Walks down without following links, in case one has appeared since `inside` looked."""
        *folders, name = self.inside(path).split(os.sep)
        with contextlib.ExitStack() as opened:
            try:
                folder = os.open(self.root, _FOLDER)
                opened.callback(os.close, folder)
                for part in folders:
                    if create:
                        with contextlib.suppress(FileExistsError):
                            os.mkdir(part, dir_fd=folder)
                    folder = os.open(part, _FOLDER, dir_fd=folder)
                    opened.callback(os.close, folder)
                yield folder, name
            except OSError as error:
                raise Refused(f"{path}: {error.strerror}") from None


def open_regular(folder: int, name: str, path: str, access: int) -> int:
    if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        raise Refused(f"{path} is not a regular file")
    return os.open(name, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
