"""What `inorder doctor` finds. It tries the sandbox, and reads settings to explain a failure."""

import os
import platform
import re
import shutil
from pathlib import Path
from typing import Literal

from attrs import frozen

from inorder._sandbox.box import HELPER, Sandbox, platform_problem
from inorder._sandbox.layout import Mounts

OLDEST_KERNEL = (5, 19)
_REBUILD = (
    "install a C compiler (apt install gcc libc6-dev), then in your clone of inorder run "
    "`pip install --force-reinstall --no-deps --no-cache-dir .`"
)
_MOVE_SCRATCH = "set INORDER_SCRATCH to a folder on the workspace's file system, outside it"
_IN_CONTAINER = (
    "start the container with --security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined, which weakens its isolation"
)
_SWITCHES = {
    "user/max_user_namespaces": ("0", "sudo sysctl user.max_user_namespaces=15000"),
    "kernel/unprivileged_userns_clone": ("0", "sudo sysctl kernel.unprivileged_userns_clone=1"),
    "kernel/apparmor_restrict_unprivileged_userns": (
        "1",
        f"give {HELPER} an AppArmor profile with the rule `userns,`, or lift the restriction for "
        "all programs: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
    ),
}


@frozen
class Finding:
    level: Literal["ok", "note", "missing"]
    text: str
    fix: str = ""


def diagnose(workspace: str, helper: str = HELPER, system: Path = Path("/")) -> list[Finding]:
    """`system` is where the machine's settings are read from."""
    if problem := platform_problem(helper):
        fix = _REBUILD if "helper" in problem else "use a Linux machine, virtual machine or WSL 2"
        return [Finding("missing", problem, fix)]
    findings = [Finding("ok", f"Linux {platform.release()} on x86-64, and the helper is built")]
    if not shutil.which("bash"):
        return [*findings, Finding("missing", "bash is not on the PATH", "install bash")]
    try:
        box = Sandbox(workspace, helper=helper)
    except OSError as error:
        return [*findings, Finding("missing", str(error))]
    with box:
        if box.unavailable:
            return [*findings, Finding("missing", box.unavailable, remedy(box.unavailable, system))]
        findings.append(Finding("ok", "namespaces, overlays and the system-call tracer work"))
        return findings + _describe_storage(box)


def _describe_storage(box: Sandbox) -> list[Finding]:
    mounts, store = Mounts.read(), box.session.store
    kind, free = mounts.type_of(box.workspace), shutil.disk_usage(store).free / 2**30
    findings = [
        Finding("ok", f"workspace {box.workspace} on {kind}"),
        Finding("ok", f"scratch folder {store}, with {free:.1f} GiB free"),
    ]
    if mounts.point_of(store) != mounts.point_of(box.workspace):
        findings.append(Finding("note", "writes are copied when promoted", _MOVE_SCRATCH))
    if box.session.fine_device != os.stat(box.workspace).st_dev:
        findings.append(Finding("note", "timestamps may be coarse: a hit can wait one clock tick"))
    return findings


def _setting(system: Path, name: str) -> str:
    try:
        return (system / "proc/sys" / name).read_text().strip()
    except OSError:
        return ""


def remedy(problem: str, system: Path) -> str:
    if "the workspace" in problem:
        return "choose a workspace on a writable local file system, with no mount point inside it"
    if "is full" in problem:
        return "free some space, or set INORDER_SCRATCH to a folder on another disk"
    if "other sources" in problem or "the helper died" in problem:
        return _REBUILD
    release = tuple(map(int, re.findall(r"\d+", _setting(system, "kernel/osrelease"))[:2]))
    if release and release < OLDEST_KERNEL:
        return "use Linux {}.{} or later".format(*OLDEST_KERNEL)
    if "seccomp listener" in problem:
        return "run inorder outside the sandbox or supervisor that already traces this process"
    if "attach" in problem and _setting(system, "kernel/yama/ptrace_scope") == "3":
        return "boot with kernel.yama.ptrace_scope at 2 or less"
    for name, (refusing, fix) in _SWITCHES.items():
        if _setting(system, name) == refusing:
            return fix
    if "overlay" in problem and "not permitted" not in problem:
        return f"load the overlay module (sudo modprobe overlay), or {_MOVE_SCRATCH}"
    if (system / ".dockerenv").exists() or (system / "run/.containerenv").exists():
        return _IN_CONTAINER
    return "allow this user to create user namespaces and to mount in them; try `unshare -Urm true`"
