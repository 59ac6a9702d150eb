"""Each tool as one line of bash, which prints what the function tool would return."""

import shlex
from collections.abc import Callable

from inorder_conformance._direct import RECENT
from inorder_conformance._scripts import FILTERS, PIPEFAIL, in_the_lab
from inorder_conformance._story import Act

EDITION = "edition.sh"
COMPLAINT = "complaint:"
"""What starts the tool's own line of standard error. A shell may add others, about its locale."""
RANT = 9000
"""How many lines of standard error `rant` writes, which is more than two pipes hold."""

# Each gives whole seconds. An older bash lacks the first two.
CLOCKS = {
    "printf": "printf '%(%s)T' -1 2>/dev/null || date +%s",
    "variable": 'echo "${EPOCHSECONDS:-$(date +%s)}"',
    "indirect": 'n=EPOCH; n+=SECONDS; echo "${!n:-$(date +%s)}"',
    "file": 'f=$(mktemp) && stat -c %Y "$f" && rm "$f"',
}

# `{name}` is a quoted argument. Builtins come first where they can do the job: they are cheap, and
# a runtime is more likely to know that they do not depend on the time.
_READ = "cat {path} || echo absent"
_DONE = " && echo done || echo failed"
_LOAD = "if v=$(cat {%s}); then {middle}; %s; else echo absent; fi"
_HTTP = (
    "exec 3<>/dev/tcp/127.0.0.1/{port} && "
    r"printf '%s %%s/%s HTTP/1.0\r\n\r\n' {prefix} %s >&3 && "
    'while read -r l; do r=$l; done <&3 && echo "%s"'
)
_SEND = _HTTP % ("POST", "counter/%s", "{label}", "$r")
_SCRIPTS = {
    "echo": "printf '<%s>' {value}",
    "digest": "printf %s {value} | sha1sum | cut -c-40",
    "pair": "printf '<%s><%s>' {left} {right}",
    "edition": f"./{EDITION}",
    "nonce": 'echo "${{SRANDOM:-$RANDOM$RANDOM}}${{SRANDOM:-$RANDOM$RANDOM}}"',
    "read": _READ,
    "require": "cat {path}",
    "follow": """n=$(cat {path}) && bash -c 'cat "$1"' child "$n" || echo absent""",
    "exists": "[ -e {path} ] && echo present || echo absent",
    "permissions": "stat -L -c %a {path} || echo absent",
    "modified": "if t=$(stat -L -c %Y {path}); then "
    f'[ "$t" -lt {RECENT} ] && echo "$t" || echo recent; else echo absent; fi',
    "listing": "LC_ALL=C ls -A {path}/ || echo absent",
    "write": "printf %s {text} >{path}" + _DONE,
    "append": "printf %s {text} >>{path}" + _DONE,
    "install": "printf %s {text} >>{path}" + _DONE,
    "edit": _LOAD % ("path", 'printf %s "${{v/{old}/{new}}}" >{path}' + _DONE),
    "duplicate": _LOAD % ("source", 'printf %s "$v" >{path}' + _DONE),
    "protect": "[ -f {path} ] && chmod {mode} {path}" + _DONE,
    "mkdir": "mkdir {path}" + _DONE,
    "remove": "rm -rf {path}" + _DONE,
    "reset": "rm -rf {path} && mkdir {path}" + _DONE,
    "stumble": "printf %s {text} >>{path}; false",
    "scatter": "printf + >>{path}/z && {{ rm -f {path}/y; chmod -f 755 {path}/x;"
    " for n in {{499..100}}; do : >{path}/f$n; done; }} && printf + >>{path}/0" + _DONE,
    "fetch": _HTTP % ("GET", "remote/%s", "{key}", "$r"),
    "send": _SEND,
    "notify": f"{{{{ {_SEND}; }}}} >/dev/null",
    "bounce": f"{_SEND} && false",
    "ship": "[ -f {path} ] && " + _SEND,
    "deploy": f"v=$({_READ}); " + _HTTP % ("POST", "remote/%s/%s", '{key} "$v"', "done"),
    "now": "date +%s%6N",
    # The clock, read by a program that nothing in the command's text gives away.
    "stamp": "{python} -I -S -c 'import time; print(time.time_ns() // 1000)'",
    "complain": f"echo {{text}}; echo {COMPLAINT} {{text}} >&2; (exit {{code}})",
    "rant": f"echo {{text}}; printf '{COMPLAINT} %s\\n' {{{{1..{RANT}}}}} >&2",
    # Its own child ends it, so that a sandbox can tell that no outsider did.
    "perish": "{end}; exec {python} -I -S -c 'import os, signal;"
    " os.wait() if os.fork() else os.kill(os.getppid(), signal.SIGUSR1)'",
    "where": "pwd -P",
    "inherits": 'echo "$m $(ulimit -Sn) $STORY_SETTING"',
    "getenv": 'n={name}; echo "${{!n-unset}}"',
}


def render(call: Act, mark: str, locate: Callable[[str], str], **world: str) -> str:
    """The command for a call. `mark` is the stem of the files that witness and gate it."""
    words = {**world, **call.args}
    for name in ("source", "path"):
        if name in words:
            words[name] = locate(words[name])
    start, middle, end = (
        f"read -r _ <{shlex.quote(f'{mark}.{edge}')}" for edge in ("start", "middle", "end")
    )
    quoted = {name: shlex.quote(word) for name, word in words.items()}
    if call.tool == "script":
        script = in_the_lab(call.args["name"], quoted["outside"], middle)
    elif call.tool == "second":
        script = CLOCKS[call.args["clock"]]
    else:
        script = _SCRIPTS[call.tool].format(middle=middle, end=end, **quoted)
    if call.tool == "inherits":
        start += "; m=$(umask)"
    whole = f"{start}; umask 022; {script}; s=$?; {end}; exit $s"
    if "filter" in words:
        setting = "set -o pipefail; " if words["filter"] in PIPEFAIL else ""
        return f"{setting}bash -c {shlex.quote(whole)} {FILTERS[words['filter']]}"
    return whole
