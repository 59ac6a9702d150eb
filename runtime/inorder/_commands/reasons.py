"""The sandbox's evidence, in words."""

from inorder._sandbox import evidence
from inorder_core.driver import Read

TIMES = "dependency check: it knows times that cannot land as they are"


def local(text: str, workspace: str) -> str:
    """Name the workspace's files as the agent does."""
    return text.replace(f"file:{workspace}/", "").replace(f"{workspace}/", "")


def flaw(record: evidence.Record, workspace: str) -> str:
    if record.barriers:
        why = f"effect check: {record.barriers[0]}"
    elif record.cut_short or record.incomplete:
        why = f"record check: {record.cut_short or record.incomplete}"
    elif record.unpromotable:
        why = f"effect check: a write cannot be promoted ({record.unpromotable[0]})"
    else:
        return ""
    return local(why, workspace)


def changed(resource: str, read: Read | None, workspace: str) -> str:
    kind, _, path = resource.partition(":")
    if kind == "order":
        return f"{TIMES}: an earlier call wrote after them"
    name = "`.`" if path == workspace else f"`{path.removeprefix(workspace + '/')}`"
    if read is not None and read.source:
        why = f"{name} is not as the candidate before it left it"
    elif kind in ("list", "names"):
        why = f"the listing of {name} changed after it was read"
    elif kind == "holders":
        why = f"{name} is open in another process"
    elif kind.endswith(("-shared", "-exclusive")):
        why = f"{name} is locked by another process"
    elif kind == "interfaces":
        why = "the network interfaces changed after they were read"
    elif kind == "port":
        why = f"port {name} is in use"
    elif read is not None and read.version == "absent":
        why = f"{name} was created after it was found absent"
    else:
        why = f"{name} changed after it was read"
    return f"dependency check: {why}"
