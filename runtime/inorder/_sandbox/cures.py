"""What a user can do about each reason why a run cannot be reused."""

import re

NO_CURE = (
    "none that is known. Move that step into a command of its own, so that the rest can run early"
)
_APART = "or move that step into a command of its own"

_CURES = (
    (r"hsperfdata_", "keep Java from looking at other JVMs: JAVA_TOOL_OPTIONS=-XX:-UsePerfData"),
    (
        r"depends on the time|purpose is the time|was last read|shows what has no version",
        f"leave out what asks for the time or the machine's state, {_APART}",
    ),
    (
        r"outside the overlays",
        "point that cache or output at the workspace, $HOME or $TMPDIR, which a run may write",
    ),
    (
        r"another overlay",
        "put $TMPDIR, the tool's cache and the workspace under one folder, such as $HOME",
    ),
    (
        r"reached for the network|name server|about the network|socket of family|used ::1",
        "use the tool's offline mode, and turn off its update checks and telemetry",
    ),
    (
        r"used port|privileged port|connected to|abstract socket|^port:",
        "let the command start its own server on a free port. A daemon outside cannot be used",
    ),
    (r"left a process running", "turn off the tool's daemon or watch mode, or `wait` for the job"),
    (r"watched a file", "turn off the tool's watch mode"),
    (r"io_uring", "turn off the tool's use of io_uring for files (for Node.js, UV_USE_IO_URING=0)"),
    (
        r"hard link",
        "replace the file instead of changing it, or have the installer copy instead of linking",
    ),
    (
        r"open for writing|^holders:|^(flock|fcntl)-",
        "stop the editor, server or language server that holds it, or give each a cache of its own",
    ),
    (r"was killed", "free some memory, and keep `pkill` and the like from matching its processes"),
    (r"time limit of its own", "mend what is slow or hangs, or give it more time"),
    (r"waited for|it slept while", f"start what it waits for inside the command, {_APART}"),
    (
        r"another owner|has an ACL|cannot search|cannot be re(?:ad|ached)|unreachable|opened a way",
        "give those files to your user and primary group, with plain permissions",
    ),
    (
        r"setuid|capabilities|another user or group|hard limit|made a device",
        f"do without the privilege, {_APART}",
    ),
    (r"its priority", "turn off the tool's option that lowers its priority"),
    (
        r"which has no version|kernel|listed the processes|process outside|has its own"
        r"|aimed at process|process namespace|about a file system",
        f"turn off the tool's monitoring of the machine and of other processes, {_APART}",
    ),
    (r"device, socket or FIFO", "run without a terminal, device or outside pipe"),
    (
        r"trace or filter|untraceable|another architecture|does not know"
        r"|used (?:ioctl|prctl|fcntl)",
        "run without the debugger, profiler, sanitizer or sandbox, if the command has one",
    ),
    (
        r"promotion changes",
        "show or record times, inodes and unsorted listings in a later command than the write",
    ),
    (
        r"signal interrupted|was relinked",
        "it depends on timing, so most runs may pass. Fewer parallel jobs make it rarer",
    ),
    (
        r"passed (?:its|their) limit",
        "raise that limit under [limits] in inorder.toml, then run `inorder trust`",
    ),
    (r"is full|scratch folder", "set INORDER_SCRATCH to a folder with room, that no command reads"),
    (
        r"changed during the run|keeps changing|^(?:file|list|names|times|links|mtime|acl):",
        "stop whatever keeps changing it, or keep the command from reading it",
    ),
    (r"^order:", "try again while nothing else writes in the workspace"),
    (r"^fact:|^interfaces:", "none: the command is reused while that part of the machine is still"),
)


def cure_for(reason: str) -> str:
    """The reason is a barrier, a flaw in the record, or a resource that failed validation."""
    return next((cure for pattern, cure in _CURES if re.search(pattern, reason)), NO_CURE)
