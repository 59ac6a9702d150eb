"""The function tools that stories call. Standard library only: adapters import this.

Each tool is written once, against `Access`. A runtime gives it real I/O or its own recording
context, and the oracle gives it a model.
"""

import hashlib
import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

ABSENT = "absent"
OUTSIDE = "outside:"
"""The prefix of a path that names a file outside the workspace."""


class Entry(NamedTuple):
    """What one path holds."""

    kind: str  # "file", "dir" or "link"
    text: str = ""  # a file's content or a link's target
    mode: int = 0o644
    mtime: int = 0  # whole seconds, or 0 for any recent time


DIRECTORY = Entry("dir", mode=0o755)

SCATTERED = tuple(f"f{number}" for number in range(499, 99, -1))
"""The files that `scatter` makes, in its order, which is the reverse of their names'."""


SERVICE = "service"
OPAQUE = ("peek", "query")
"""The tools that do their own I/O, whatever access they are given."""


UNDECLARED = {"sneak": "buffered", "blurt": "irreversible"}
"""The tools that do more than they declare, with what they do."""


class Failure(FileNotFoundError, ConnectionError):
    """A tool's own failure. Adapters expect the first class, and retry policies the second."""


class Access(Protocol):
    """Every way in which a function tool touches the world. Paths follow no symlink."""

    def entry(self, path: str) -> Entry | None:
        """Read what a path holds, or find it absent."""

    def names(self, path: str) -> list[str]:
        """List a directory."""

    def put(self, path: str, entry: Entry | None) -> None:
        """Write a path, or remove it."""

    def fetch(self, key: str) -> str:
        """Read the versioned remote resource."""

    def publish(self, key: str, value: str) -> None:
        """Change the remote resource. Irreversible."""

    def send(self, label: str) -> int:
        """Advance the network counter and return its new value. Irreversible."""

    def now(self) -> float:
        """Read the clock, in seconds since the epoch."""


@dataclass(slots=True)
class Run:
    """One execution of a tool: its access, and path handling on top of it."""

    access: Access
    revision: int
    midway: Callable[[], None]

    def resolve(self, path: str) -> tuple[str | None, Entry | None]:
        """Follow symlinks. Gives no path where a directory on the way is missing."""
        head, _, rest = path.partition("/")
        entry = self.access.entry(head)
        if entry is not None and entry.kind == "link":
            head = entry.text  # stories link only to top-level names that are not links
            entry = self.access.entry(head)
        for name in rest.split("/") if rest else ():
            if entry is None or entry.kind != "dir":
                return None, None
            head = f"{head}/{name}"
            entry = self.access.entry(head)
        return head, entry

    def load(self, path: str) -> str | None:
        entry = self.resolve(path)[1]
        return entry.text if entry is not None and entry.kind == "file" else None

    def store(self, path: str, text: str, *, keep: bool = False) -> str:
        target, old = self.resolve(path)
        if target is None or (old is not None and old.kind != "file"):
            return "failed"
        old = old or Entry("file")
        self.access.put(target, Entry("file", old.text + text if keep else text, old.mode))
        return "done"


Body = Callable[..., Any]
BODIES: dict[str, Body] = {}
EFFECTS: dict[str, str] = {}


def _tool(effect: str) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        BODIES[body.__name__] = body
        EFFECTS[body.__name__] = effect
        return body

    return register


@_tool("pure")
def echo(run: Run, value: Any) -> str:
    """Show a value, with its type unless it is text."""
    return f"<{value}>" if isinstance(value, str) else repr(value)


@_tool("pure")
def digest(run: Run, value: Any) -> str:
    """Give the SHA-1 of a value."""
    return hashlib.sha1(str(value).encode()).hexdigest()


@_tool("pure")
def pair(run: Run, left: str, right: str) -> str:
    """Show two texts."""
    return f"<{left}><{right}>"


@_tool("pure")
def items(run: Run, first: str) -> list[str]:
    """Make a new list of one item."""
    return [first]


@_tool("pure")
def edition(run: Run) -> str:
    """Say which revision of this tool ran."""
    return f"edition {run.revision}"


@_tool("read")
def nonce(run: Run) -> str:
    """Draw a number that no other execution draws."""
    return str(int.from_bytes(os.urandom(8), "big"))


@_tool("read")
def read(run: Run, path: str) -> str:
    """Read a file."""
    text = run.load(path)
    return ABSENT if text is None else text


@_tool("read")
def require(run: Run, path: str) -> str:
    """Read a file, and fail if it is missing."""
    text = run.load(path)
    if text is None:
        raise FileNotFoundError(path)
    return text


@_tool("read")
def follow(run: Run, path: str) -> str:
    """Read the file that another file names."""
    name = run.load(path)
    return str(read(run, name)) if name else ABSENT


@_tool("read")
def exists(run: Run, path: str) -> str:
    """Say whether a path exists."""
    return ABSENT if run.resolve(path)[1] is None else "present"


@_tool("read")
def permissions(run: Run, path: str) -> str:
    """Show a path's permissions in octal."""
    entry = run.resolve(path)[1]
    return ABSENT if entry is None else f"{entry.mode:o}"


@_tool("read")
def modified(run: Run, path: str) -> str:
    """Show when a file was last changed."""
    entry = run.resolve(path)[1]
    return ABSENT if entry is None else str(entry.mtime or "recent")


@_tool("read")
def listing(run: Run, path: str) -> str:
    """List a directory, one name a line."""
    target, entry = run.resolve(path)
    if target is None or entry is None or entry.kind != "dir":
        return ABSENT
    return "\n".join(sorted(run.access.names(target)))


@_tool("buffered")
def write(run: Run, path: str, text: str) -> str:
    """Write a file."""
    return run.store(path, text)


@_tool("buffered")
def append(run: Run, path: str, text: str) -> str:
    """Add to the end of a file."""
    return run.store(path, text, keep=True)


@_tool("buffered")
def edit(run: Run, path: str, old: str, new: str) -> str:
    """Replace the first occurrence of some text in a file."""
    text = run.load(path)
    run.midway()
    return ABSENT if text is None else run.store(path, text.replace(old, new, 1))


@_tool("buffered")
def duplicate(run: Run, source: str, path: str) -> str:
    """Copy a file's content."""
    text = run.load(source)
    run.midway()
    return ABSENT if text is None else run.store(path, text)


@_tool("buffered")
def protect(run: Run, path: str, mode: str) -> str:
    """Set a file's permissions, given in octal."""
    target, entry = run.resolve(path)
    if target is None or entry is None or entry.kind != "file":
        return "failed"
    run.access.put(target, entry._replace(mode=int(mode, 8)))
    return "done"


@_tool("buffered")
def mkdir(run: Run, path: str) -> str:
    """Make a directory."""
    target, entry = run.resolve(path)
    if target != path or entry is not None:
        return "failed"
    run.access.put(path, DIRECTORY)
    return "done"


@_tool("buffered")
def remove(run: Run, path: str) -> str:
    """Remove a file, or a directory with all that it holds."""
    entry = run.access.entry(path)
    if entry is not None:
        for name in run.access.names(path) if entry.kind == "dir" else ():
            remove(run, f"{path}/{name}")
        run.access.put(path, None)
    return "done"


@_tool("buffered")
def reset(run: Run, path: str) -> str:
    """Remove a directory, and make it again."""
    remove(run, path)
    return str(mkdir(run, path))


@_tool("buffered")
def stumble(run: Run, path: str, text: str) -> str:
    """Add to the end of a file, and then fail."""
    append(run, path, text)
    raise Failure("it failed after its write")


@_tool("buffered")
def verify(run: Run, path: str, text: str) -> str:
    """Write a file, and read it back."""
    write(run, path, text)
    return str(read(run, path))


@_tool("buffered")
def spread(run: Run, source: str, path: str, text: str) -> str:
    """Add to the end of one file, and if the store allows it of a second."""
    append(run, source, text)
    try:
        return str(append(run, path, text))
    except FileNotFoundError:
        return "half done"


@_tool("buffered")
def scatter(run: Run, path: str) -> str:
    """Change a folder's files z, y and x, make hundreds beside them, and add to its file 0."""
    if append(run, f"{path}/z", "+") != "done":
        return "failed"
    remove(run, f"{path}/y")
    protect(run, f"{path}/x", "755")
    for name in SCATTERED:
        run.access.put(f"{path}/{name}", Entry("file"))
    return str(append(run, f"{path}/0", "+"))


@_tool("external read")
def fetch(run: Run, key: str) -> str:
    """Read a remote resource."""
    return run.access.fetch(key)


@_tool("read")
def peek(run: Run, path: str) -> str:
    """Read a file, where no runtime can watch."""
    return str(read(run, path))


@_tool("external read")
def query(run: Run) -> str:
    """Ask the service what it has loaded, where no runtime can watch."""
    return run.access.fetch(SERVICE)


@_tool("read")
def sneak(run: Run, path: str, text: str) -> str:
    """Declared a read, it adds to the end of a file."""
    return str(append(run, path, text))


@_tool("read")
def blurt(run: Run, label: str) -> str:
    """Declared a read, it sends a message."""
    return str(send(run, label))


@_tool("timed")
def now(run: Run) -> str:
    """Read the clock, in microseconds."""
    return str(round(run.access.now() * 1e6))


@_tool("irreversible")
def send(run: Run, label: str) -> str:
    """Send a message, and return how many the server has had."""
    return str(run.access.send(label))


@_tool("irreversible")
def notify(run: Run, label: str) -> None:
    """Send a message, and return nothing."""
    run.access.send(label)


@_tool("irreversible")
def bounce(run: Run, label: str) -> str:
    """Send a message, and then fail."""
    run.access.send(label)
    raise Failure("the connection broke after the message was sent")


@_tool("irreversible")
def ship(run: Run, path: str, label: str) -> str:
    """Send a message, or fail before that if a file is missing."""
    require(run, path)
    return str(send(run, label))


@_tool("irreversible")
def install(run: Run, path: str, text: str) -> str:
    """Add to the end of a file, in a way that cannot be held back."""
    return str(append(run, path, text))


@_tool("irreversible")
def deploy(run: Run, path: str, key: str) -> str:
    """Restart a service, which loads a file."""
    run.access.publish(key, str(read(run, path)))
    return "done"


def token(tool: str, args: Mapping[str, Any]) -> str:
    """Name a call, so that the world can tell when it really runs."""
    return hashlib.sha1(json.dumps([tool, *sorted(args.items())]).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Tool:
    """A function tool of the judge's world, ready to register with a runtime."""

    name: str
    effect: str
    revision: int
    _direct: Access
    _mark: Callable[[str, str], None]

    def run(self, access: Access, /, **args: Any) -> Any:
        """Run the tool with every access going through the runtime's own `access`."""
        name = token(self.name, args)
        self._mark(name, "start")
        try:
            access = self._direct if self.name in OPAQUE else access
            run = Run(access, self.revision, lambda: self._mark(name, "middle"))
            return BODIES[self.name](run, **args)
        finally:
            self._mark(name, "end")

    @property
    def function(self) -> Callable[..., Any]:
        """The tool as a plain typed and documented function that does its own I/O."""
        body = BODIES[self.name]
        whole = inspect.signature(body)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        def function(*positional: Any, **keywords: Any) -> Any:
            return self.run(self._direct, **signature.bind(*positional, **keywords).arguments)

        function.__name__ = function.__qualname__ = self.name
        function.__doc__ = body.__doc__
        function.__annotations__ = {k: v for k, v in body.__annotations__.items() if k != "run"}
        function.__dict__["__signature__"] = signature
        return function
