from inorder._calls.interface import Step
from inorder_core import Call


def bash(command, **settings):
    return Call("bash", {"command": command, **settings})


def ran(command, output="", failed=False, seconds=1.0, wrote=(), **settings):
    return Step(bash(command, **settings), output, failed, seconds, wrote)


def write(path, then=""):
    return ran(f"cat > {path} <<'END'\nrm -rf 'not a command\nEND\n{then}".rstrip(), seconds=0.01)


def edit(path):
    return ran(f"sed -i 's/a/b/' {path}", seconds=0.01)
