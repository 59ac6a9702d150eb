import gc
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inorder._calls.interface import Step
from inorder._drafting.commands import parse
from inorder._drafting.history import HistoryDrafter
from inorder_core import Call
from tests.drafting.support import bash, edit, ran, write
from tests.recordings import support as logs


def after(*steps, drafter=None):
    drafter = drafter or HistoryDrafter()
    for step in steps:
        drafter.observe(step)
    return drafter.draft()


def targets(*steps, drafter=None):
    return [draft.calls[-1].args.get("command") for draft in after(*steps, drafter=drafter)]


def tool(name, output="", wrote=(), **arguments):
    return Step(
        Call(name, arguments),
        output if isinstance(output, str) else json.dumps(output),
        wrote=wrote,
    )


def test_a_slow_command_is_offered_after_an_edit_and_for_some_steps_more():
    history = [ran("mix test", failed=True, seconds=9, cwd="app"), ran("cat a.ex", seconds=0.01)]
    assert after(*history) == []
    [draft] = after(*history, edit("a.ex"), ran("git diff", seconds=0.01), ran("ls", seconds=0.01))[
        :1
    ]
    assert (draft.calls, draft.seconds) == ((bash("mix test", cwd="app"),), 9)


@pytest.mark.parametrize(
    "change",
    [
        edit("a.c"),
        write("a.c"),
        ran("git stash"),
        ran("pip install six"),
        ran("./fix a.c", wrote=("file:/w/a.c",)),
        tool("Edit", file_path="/w/a.c"),
        tool("store", wrote=("a.c",)),
    ],
)
def test_every_kind_of_edit_brings_the_repeat_back(change):
    assert "make" in targets(ran("make"), change)


def test_build_products_and_logs_are_no_edits():
    products = ("file:/w/a.o", "file:/w/__pycache__/a.cpython-311.pyc", "file:/tmp/t0/case.py")
    assert targets(ran("make"), ran("cc x", wrote=products), ran("lint | tee log.txt")) == []


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([write("probe.js")], "node probe.js"),
        ([write("probe.js"), edit("probe.js")], "node probe.js"),
        ([ran("python3 -c 'print(1)'"), write("b.py")], "python3 b.py"),
        (
            [write("a.zig"), ran("zig run a.zig 2>&1 | tail"), write("b.zig")],
            "zig run b.zig 2>&1 | tail",
        ),
        ([write("a.py", then="cd . && uv run a.py"), write("b.py")], "cd . && uv run b.py"),
        ([write("a.py", then="python a.py"), edit("lib/x.py")], "python a.py"),
        (
            [
                tool("Write", file_path="/w/a.sh"),
                ran("sh ./a.sh"),
                tool("Write", file_path="/w/b.sh"),
            ],
            "sh ./b.sh",
        ),
        (
            [ran("pytest tests/test_a.py::test_x -q"), write("tests/test_b.py")],
            "pytest tests/test_b.py -q",
        ),
        (
            [
                ran("cat t/unit/test_a.py", seconds=0),
                ran("t/run.py unit.test_a"),
                write("t/io/test_b.py"),
            ],
            "t/run.py io.test_b",
        ),
    ],
)
def test_the_script_just_written_is_run_the_agents_own_way(history, expected):
    assert expected in targets(*history)[:2]


def test_the_tests_of_the_file_just_changed_are_offered():
    listing = ran("find spec", "spec/cart_spec.rb\nspec/user_spec.rb\n", seconds=0.01)
    history = [
        listing,
        ran("cat lib/user.rb", seconds=0),
        ran("rspec spec/cart_spec.rb"),
        edit("lib/user.rb"),
    ]
    assert "rspec spec/user_spec.rb" in targets(*history)
    assert "make test-lexer" in targets(
        edit("src/parser.c"), ran("make test-parser"), edit("src/lexer.c")
    )


def test_a_deleted_script_or_a_missing_program_is_not_offered():
    assert targets(write("a.py"), ran("python a.py"), ran("rm a.py")) == []
    missing = ran("python a.py", "bash: python: command not found", failed=True)
    assert targets(write("a.py"), missing, write("b.py"))[0] == "python3 b.py"


def test_a_test_that_followed_a_build_is_chained_on_it():
    chains = [draft.calls for draft in after(edit("a.c"), ran("make"), ran("./check"), edit("a.c"))]
    assert (bash("make"), bash("./check")) in chains
    assert (bash("./check"),) not in chains


def test_a_link_that_has_been_made_leaves_the_chain():
    quick, whole = ran("pytest tests/test_a.py"), ran("pytest")
    drafts = after(quick, whole, edit("src/a.py"), quick)
    assert drafts[0].calls == (whole.call,)
    assert not any(quick.call in draft.calls for draft in drafts)


def test_a_routine_is_trusted_and_a_note_does_not_break_it():
    note = ran("echo done >> NEWS.md", seconds=0)
    routine = [edit("a.c"), ran("make"), note, ran("./check")]
    chain = next(d for d in after(*routine * 3, edit("a.c"), note) if len(d.calls) == 2)
    assert chain.calls == (bash("make"), bash("./check"))
    assert chain.probability > 0.6
    assert targets(ran("make"), note) == []


def test_arguments_flow_from_results_and_walk_their_lists():
    def customer(name, *orders):
        return [
            tool("find", {"id": name}, email=f"{name}@x"),
            tool("user", {"orders": orders}, id=name),
        ]

    lesson = [
        *customer("u1", "o1", "o2"),
        tool("order", id="o1", full=True),
        tool("order", id="o2", full=True),
    ]
    found, listed = customer("u2", "o7", "o8", "o9")
    assert after(*lesson, found)[0].calls == (Call("user", {"id": "u2"}),)
    drafts = after(*lesson, found, listed, tool("order", id="o7", full=True))
    assert drafts[0].calls == (Call("order", {"id": "o8", "full": True}),)


def test_a_word_flows_from_output_into_a_command():
    def suite(name):
        return ran("tox run", f"...\nFAILED {name} - boom\n", failed=True)

    assert "rerun b/y::t2" in targets(suite("a/x::t1"), ran("rerun a/x::t1"), suite("b/y::t2"))


def test_a_result_or_a_file_name_never_writes_shell_syntax():
    lesson = [tool("next", {"job": "j_1"}), ran("work j_1")] * 3
    assert "work j_2" in targets(*lesson, tool("next", {"job": "j_2"}))
    assert not any("reboot" in c for c in targets(*lesson, tool("next", {"job": "j; reboot"})) if c)
    assert targets(tool("Write", file_path="$(reboot).py")) == []


def test_trust_follows_what_comes_true():
    def belief(habit):
        steps = [step for n in range(12) for step in (write(f"s{n}.py"), *habit(n))]
        drafts = after(write("s.py"), ran("python s.py"), *steps, write("last.py"))
        return sum(d.probability for d in drafts if d.calls[-1] == bash("python last.py"))

    assert belief(lambda n: [ran(f"python s{n}.py")]) > 0.85
    assert belief(lambda n: []) < 0.3


def test_imported_recordings_teach_habits_but_leave_no_open_task(tmp_path):
    drafter = HistoryDrafter([logs.save(tmp_path, logs.as_lines(logs.claude_code()))])
    assert logs.TEST in targets(edit("other.c"), drafter=drafter)
    assert targets(edit("other.c")) == []
    with pytest.raises(TypeError, match="list of files"):
        HistoryDrafter("one.json")


def test_memory_stops_growing():
    def size(root):
        seen, pending = set(), [root]
        while pending:
            if id(item := pending.pop()) not in seen and not isinstance(item, type):
                seen.add(id(item))
                pending += gc.get_referents(item)
        return len(seen)

    drafter, rng, sizes = HistoryDrafter(), random.Random(0), []
    for _ in range(2):
        for _ in range(1000):
            n = rng.getrandbits(32)
            after(
                write(f"tests/test_{n}.e{n % 999}"),
                ran(f"p{n} a{n}.py", f"tests/x{n}.py"),
                tool(f"t{n}", {f"k{n}": n}, a=n),
                drafter=drafter,
            )
        sizes.append(size(drafter))
    assert sizes[1] < 1.05 * sizes[0]


PIECES = [
    *"\n;&|()<>'\"\\# =-",
    "<<",
    "END",
    "cat",
    "sed -i",
    "rm",
    "mv",
    "git",
    "python",
    "a.py",
    "/",
    "tests/",
    "::",
    "\ud800",
    "\0",
]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join) | st.text(), max_size=6)
)
def test_any_text_gives_well_formed_drafts(commands):
    for draft in after(*(ran(command, command) for command in commands * 2)):
        assert 0 < draft.probability <= 1
        assert all(isinstance(call.args["command"], str) for call in draft.calls)


@pytest.mark.parametrize("piece", ["'", '"\\', "a", "<<a ", "a.", "/test", "(", "```bash\n"])
def test_huge_repetitive_text_is_read_in_one_pass(piece):
    text = piece * 300_000
    assert len(parse(text).words) <= 400
    assert len(after(ran(text, text), edit("a.c"))) <= 1


def test_an_agent_with_a_test_runner_of_its_own_is_offered_no_other():
    history = [ran("cat tests/test_a.py", seconds=0), ran("python -B -m unittest"), edit("a.py")]
    assert targets(*history) == ["python -B -m unittest"]


def test_a_new_scratch_file_is_less_reason_to_repeat_than_a_patch_to_the_project():
    def belief(*steps):
        drafts = after(ran("cat lib/core.py", seconds=0), ran("tox"), *steps)
        return sum(draft.probability for draft in drafts if draft.calls[-1] == bash("tox"))

    patcher = ran("cat > fix.py <<END\nopen('lib/core.py', 'w').write('')\nEND")
    assert belief(write("look.py"), ran("python look.py")) < 0.1
    assert belief(write("module.py"), ran("tox"), edit("module.py")) > 0.3
    assert belief(patcher, ran("python fix.py")) > 0.3


DJANGO = [
    "tests/runtests.py",
    *("tests/utils/test_html.py", "tests/forms/test_html.py", "tests/forms/tests.py"),
    "tests/notes_tests/test_api.py",
]
SYMPY = ["bin/test", "pkg/sets/tests/test_union.py", "pkg/sets/tests/test_range.py"]
PASSES = ran("python3 -c 'import pkg'")


def looked(command, output=""):
    return ran(command, output, seconds=0.01)


@pytest.mark.parametrize(
    ("files", "steps", "expected"),
    [
        (SYMPY, [edit("pkg/sets/union.py"), PASSES], "bin/test pkg/sets/tests/test_union.py"),
        (DJANGO, [edit("pkg/utils/html.py"), PASSES], "python3 tests/runtests.py utils.test_html"),
        (
            DJANGO,
            [edit("pkg/notes/store.py"), PASSES],
            "python3 tests/runtests.py notes_tests.test_api",
        ),
        (
            DJANGO,
            [edit("pkg/db/client.py"), looked("find tests -name '*shell*'", "tests/dbshell\n")],
            "./tests/runtests.py dbshell",
        ),
        (
            DJANGO,
            [edit("pkg/db/client.py"), looked("cat tests/forms/base.py")],
            "./tests/runtests.py forms",
        ),
        (
            DJANGO,
            [edit("pkg/db/client.py"), ran("python tests/runtests.py forms.test_html.Case -v 2")],
            "python tests/runtests.py forms.tests -v 2",
        ),
        (
            DJANGO,
            [ran("./tests/runtests.py one two"), write("tests/forms/test_new.py")],
            "./tests/runtests.py forms.test_new",
        ),
        (
            SYMPY,
            [edit("pkg/sets/union.py"), ran("bin/test pkg/sets/tests/test_union.py")],
            "bin/test pkg/sets/tests/",
        ),
        (
            [],
            [edit("src/log.py"), looked("ls testing/logs", "test_a.py\ntest_log_level.py\nx.py")],
            "pytest testing/logs/test_log_level.py",
        ),
        (
            [],
            [ran("cat > probe.py <<END\ndef test_it(caplog): ...\nEND", seconds=0)],
            "pytest probe.py",
        ),
    ],
)
def test_a_first_test_run_is_guessed(tmp_path, files, steps, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    drafter = HistoryDrafter()
    drafter._look_around(str(tmp_path))
    assert expected in targets(*steps, drafter=drafter)[:4]


def test_a_listed_name_never_writes_shell_syntax():
    shown = looked("ls tests", "test_$(reboot).py\ntest_a;reboot.py\n-rf\ntest_cart.py\n")
    offered = targets(edit("cart.py"), shown)
    assert "pytest tests/test_cart.py" in offered
    assert not any("reboot" in command or " -rf" in command for command in offered)


@pytest.mark.parametrize(
    "steps",
    [
        [ran("python tests/runtests.py forms.test_a"), looked("ls tests", "--bad\n")],
        [ran("pytest x/test_a.py"), looked("cat notes", "@bad/tests/test_b.py\n")],
        [ran("pytest x/test_a.py"), looked("cat notes", "../bad/tests/test_b.py\n")],
        [
            tool("Read", file_path="/w/$(bad)/lib/c.py"),
            looked("cat lib/c.py"),
            ran("pytest /w/tests/test_a.py"),
            looked("cat tests/test_b.py"),
        ],
    ],
)
def test_a_name_becomes_no_option_and_leaves_no_project(steps):
    offered = targets(edit("a.py"), *steps, edit("b.py"))
    assert offered
    assert not any("bad" in command for command in filter(None, offered))


@pytest.mark.parametrize(
    "command", ['pytest "t/test_a.py" t/test_b.py', "(pytest t/test_a.py); pytest t/test_b.py"]
)
def test_a_hole_for_several_files_leaves_no_quote_or_bracket_open(command):
    for offered in targets(ran(command), write("t/test_c.py")):
        assert offered.count('"') % 2 == 0
        assert offered.count("(") == offered.count(")")


@pytest.mark.parametrize("test", ["tests/test_a.py", "pkg/sub/tests/test_a.py"])
def test_a_test_that_tools_named_in_full_is_run_by_its_short_name(test):
    offered = targets(
        tool("Read", file_path="/w/my project/pkg/b.py"),
        tool("Read", file_path="/w/my project/setup.py"),
        tool("Edit", file_path=f"/w/my project/{test}"),
    )
    assert {f"python -m pytest {test}{flags}" for flags in ("", " -v")} <= set(offered[:4])


@pytest.mark.parametrize("command", ["ruff check tests/", "rsync -a --delete x/ tests/data"])
def test_not_every_program_that_is_given_a_folder_of_tests_runs_them(command):
    offered = targets(edit("a.py"), ran(command), write("tests/test_b.py"))
    assert "pytest tests/test_b.py" in offered
    assert all(each == command or "pytest" in each for each in offered)


@pytest.mark.parametrize("again", ["./check 2>&1 | tail -3", "timeout 60 ./check"])
def test_a_command_is_not_drafted_on_another_spelling_of_itself(again):
    drafts = after(ran("./check", seconds=2), ran(again, seconds=2), edit("lib.py"))
    assert {(bash("./check"),), (bash(again),)} <= {draft.calls for draft in drafts}


def test_the_same_command_in_another_folder_may_build_for_it():
    drafts = after(ran("cd lib && make", seconds=2), ran("make", seconds=2), edit("lib/a.c"))
    assert (bash("cd lib && make"), bash("make")) in {draft.calls for draft in drafts}


def test_an_edit_weighs_only_so_many_of_a_huge_projects_tests(tmp_path, monkeypatch):
    (tmp_path / "tests").mkdir()
    for n in range(3000):
        (tmp_path / f"tests/test_parser_{n}.py").touch()
    weighed = []
    monkeypatch.setattr("inorder._drafting.layout.likeness", lambda *pair: not weighed.append(pair))
    drafter = HistoryDrafter()
    drafter._look_around(str(tmp_path))
    assert "tests/test_parser_" in targets(edit("src/parser.py"), drafter=drafter)[0]
    assert len(weighed) < 1000


def test_the_first_script_is_offered_after_a_fix_however_many_came_since():
    scripts = [step for n in range(14) for step in (write(f"s{n}.py"), ran(f"python s{n}.py"))]
    drafts = after(looked("cat lib/a.py"), *scripts, ran("python -c 'print(1)'"), edit("lib/a.py"))
    assert {draft.calls for draft in drafts[:2]} == {(bash(f"python s{n}.py"),) for n in (0, 13)}


def test_a_projects_own_script_is_no_builtin_for_its_name():
    assert [parse(text).runs for text in ("bin/test a", "/bin/test a", "test a")] == [
        True,
        False,
        False,
    ]
