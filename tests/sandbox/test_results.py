"""A reused run gives plain bash's output and files, and everyday commands can be reused."""

import asyncio
import os
import random

import pytest

from tests.sandbox.support import snapshot

TREE = "mkdir -p d/e; echo one > a; echo two > b; echo three > d/c; ln -s d link"


@pytest.mark.parametrize(
    "commands",
    [
        ["echo out; echo err >&2; cat; [ -p /dev/stdout ] && echo pipe; exit 3"],
        ["echo x > /dev/stdout; echo y > /dev/stderr; echo z > /dev/fd/1; cat /dev/tty"],
        ["sed -i s/one/1/ a", "cat a; echo more >> a", "cat a"],
        ["cat > new <<END\n$(cat a b)\nEND", "cat <(sort new) - <<< here"],
        ["mv a d/e/a; mv b a", "cat a d/e/a b"],
        ["chmod 600 a; chmod 700 d; ln -sfn d/e link", "stat -c '%a %N' a d link"],
        ["rm -r d; mkdir d; echo new > d/n", "ls d; cat d/c"],
        ["chmod 700 d/e; echo >> d/c; ls d", "ls -R"],
        ["mkdir o; : > o/c; rm -r d; ln -s o d", "ls d"],
        ["echo 0 > a", "echo *"],
        ["rm -r d", "mkdir d; : > d/n", "ls -R d"],
        ["rm -r d; echo file > d", "cat d; rm d a; mkdir -p d a/x", "find . -type d"],
        ["rm link; mkdir link; echo mine > link/c", "cat link/c d/c"],
        ["mkdir -p t/u; echo 1 > t/u/f; mv a t; mv t final", "cat final/u/f final/a"],
        ["mkdir t; echo 1 > t/f; mv -T t d/e", "cat d/e/f"],
        ["touch -d 2001-01-01 a d; cp -a d copy", "[ b -ef b ] && ls copy"],
        ["mkfifo p; cat p & echo through > p; wait", "[ -p p ] && echo still"],
        ["echo x > tmp; rm tmp; mkdir d; rmdir d; cat missing; echo > a/b; mkdir -p d/e"],
        ["umask; cd link; pwd -P | sed 's,.*/,,'; cat ../a e/../c; echo > ../link/z"],
        ["f=$(mktemp); echo t > $f; mv $f moved; truncate -s 2 a"],
        ["printf '\\xff\\x00\\n' | tee $'\\xfe\\xff' $'new\\nline' 'x (deleted)'", "cat -- *; ls"],
        ["id; probe read a; probe bad-arguments"],
        ['python -c \'import os; os.setxattr("a", "user.x", b"1"); os.abort\'', "cat a"],
        ["python -c 'import multiprocessing as m; print(m.Pool(1).map(abs, [-1]))'"],
    ],
    ids=lambda commands: ascii(commands[0][:30]),
)
def test_matches_bash(lab, commands):
    lab.given(TREE)
    lab.matches_bash(*commands)


def test_the_comparison_notices_a_difference(lab):
    with pytest.raises(AssertionError):
        lab.matches_bash("pwd > where")


OPERATIONS = [
    "echo {n} > {p}", "echo {n} >> {p}", "rm -f {p}", "rm -rf {p}", "mkdir -p {p}", "rmdir {p}",
    "ln -s {q} {p}", "[ -d {q} ] || mv {p} {q}", "cp {p} {q}", "chmod 7{m}{m} {p}", "cat {p}",
    "ls {p}", "sed -i s/1/2/ {p}", "stat -c '%F %a' {p}", "find . -type f | sort",
    "ls -R", "echo {p}/*", "touch {p}", "cp -r x/{p} y/{q}", "grep -r . . | sort", "mkdir {p}",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(int(os.environ.get("SANDBOX_SEEDS", 6))))
def test_generated_chains_match_bash(lab, seed):
    draw = random.Random(seed)

    def path():
        return "/".join(draw.choices("xy", k=draw.choice([1, 1, 2, 2, 3])))

    def command():
        return "; ".join(
            draw.choice(OPERATIONS).format(p=path(), q=path(), n=n, m=draw.choice("057"))
            for n in range(6)
        )

    lab.real("mkdir -p x/x; " + command())
    lab.matches_bash(*(command() for _ in range(4)))


def test_the_caller_gives_the_directory_environment_and_umask(lab):
    lab.given("mkdir sub")
    env = {"PATH": lab.env["PATH"], "ODD": "a=b\n\udcff"}
    run = lab.early('printf "%s|" "$PWD" "$ODD" "$HOME"; : > f', cwd="sub", env=env, umask=0o077)
    assert lab.commit(run)[0] == bytes(lab.ws) + b"/sub|a=b\n\xff||"
    assert (lab.ws / "sub/f").stat().st_mode & 0o777 == 0o600


def test_a_signal_is_reported_as_subprocess_does(lab):
    assert lab.matches_bash("kill -TERM 0")[0][2] == -15


def test_a_hundred_megabytes_of_output(lab):
    record = lab.early("head -c 100000000 /dev/zero").record
    assert len(record.stdout) == record.stdout.count(0) == 100_000_000


def test_writes_to_home_are_buffered_and_promoted(lab):
    run = lab.early("mkdir ~/.cache; echo kept > ~/.cache/x")
    assert snapshot(lab.home) == {}
    lab.commit(run)
    assert (lab.home / ".cache/x").read_text() == "kept\n"


def test_git(lab):
    lab.given("git init -q; echo 1 > a; git add a; git commit -qm one; echo 2 > a")
    lab.given("echo 3 > b")
    commands = ["git status -s", "git diff", "git add -A", "git commit -qm two"]
    outputs = [lab.commit(run)[0] for run in lab.chain(*commands, "git log --format=%s")]
    assert (outputs[0], outputs[-1]) == (b" M a\n?? b\n", b"two\none\n")
    assert lab.given("git diff-files; git fsck; git status -s; git show HEAD:b") == b"3\n"


@pytest.mark.parametrize("version", [2, 4])
def test_git_may_not_record_an_inode_that_promotion_changes(lab, version):
    lab.given(f"git init -q; git config index.version {version}; echo 1 > a; git add a")
    lab.given("git commit -qm one; echo 2 > a")
    assert "git recorded the inode" in lab.refused("git checkout -q a")
    assert "git recorded the inode" in lab.refused("git add a", lab.early("echo 3 >> a"))


def test_an_edit_then_make(lab):
    lab.given("echo 'int main(void) { return 1; }' > m.c; make m")
    runs = lab.chain("sed -i s/1/7/ m.c", "make -s m", "./m")
    assert [lab.commit(run)[2] for run in runs] == [0, 0, 7]
    assert lab.real("make -q m")[2] == 0


@pytest.mark.parametrize("place", ["tmp", "home", "elsewhere"])
def test_an_edit_then_pytest_survives_unrelated_changes(lab, place):
    if place != "tmp":
        lab.ws = lab.elsewhere / "home/ws"
        lab.ws.mkdir(parents=True)
        lab.env["HOME"] = str(lab.ws.parent if place == "home" else lab.home)
    lab.given("echo 'x = 1' > m.py; mkdir .docs; echo notes > .docs/notes; : > pytest.ini")
    (lab.ws / "test_m.py").write_text("import m\ndef test(tmp_path): assert m.x == 22\n")
    # pytest renames its old temporary folders before it deletes them.
    lab.env["PYTEST_DEBUG_TEMPROOT"] = str(lab.base)
    lab.given("mkdir -p ../pytest-of-{root,unknown,$(id -un 2>&-)}/pytest-{0..4}/old")
    edit = lab.early("sed -i s/1/22/ m.py")
    gate = lab.gate()
    test = lab.start(f"pytest -q; code=$?; {gate.command}; exit $code", edit)
    gate.reached(test)
    lab.given("rm $(mktemp); : > ../during")
    gate.open()
    assert test.record.reasons == ()
    lab.given("rm $(mktemp); : > ../after")
    lab.commit(edit)
    assert lab.commit(test)[2] == 0
    lab.given("sed -i s/22/333/ m.py")
    test = lab.early("pytest -q")  # it knows no time that has yet to land
    lab.given("echo more >> .docs/notes")
    assert lab.commit(test)[2] == 1


def test_a_test_may_talk_to_its_own_server(lab):
    (lab.ws / "t.py").write_text(
        "import socket\n"
        "tcp = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(('localhost', tcp.getsockname()[1])).send(b'tcp')\n"
        "unix = socket.socket(socket.AF_UNIX); unix.bind('s'); unix.listen()\n"
        "client = socket.socket(socket.AF_UNIX); client.connect('s'); client.send(b'unix')\n"
        "print(tcp.accept()[0].recv(9), unix.accept()[0].recv(9))\n"
    )
    assert lab.matches_bash("python t.py; rm s")[0][0] == b"b'tcp' b'unix'\n"


def test_a_cancelled_waiter_leaves_the_run_alone(lab):
    async def main():
        gate = lab.gate()
        run = lab.start(f"{gate.command}; echo done")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.finished(), 0.01)
        gate.open()
        return await run.finished()

    assert asyncio.run(main()).stdout == b"done\n"
