import json

import attrs
import pytest
from typer.testing import CliRunner

from bench import macros as bench
from bench import reviews
from inorder import Agent, Call, MacroCommit
from inorder._cli import build_app
from inorder._macros import library as libraries
from inorder._macros.bound import lower_bound
from inorder._macros.library import Thresholds
from inorder._macros.mining import Replayed, mine, recurring
from inorder._macros.moves import Done, Said, read_episodes
from inorder._macros.patterns import Macro, abstract
from inorder._macros.rules import Field, Recipe, RuleDrafter
from tests.agent.support import PATIENCE, Shop, chosen, outputs, says, script, serving, sync
from tests.macros.support import lookup, run, write

LOOKUP = 'get_user(id="$1") -> get_order(id="$2") (behind a message)'


@pytest.fixture
def episodes(tmp_path):
    return lambda runs: read_episodes([write(tmp_path / "runs.json", runs)])


def kept(episodes, **thresholds):
    macros = mine(episodes, Thresholds(**thresholds)).library.macros
    return [(str(macro), macro.right, macro.chances) for macro in macros]


def cli(*arguments):
    return CliRunner().invoke(build_app(), ["mine", *map(str, arguments)])


@pytest.mark.parametrize(
    ("right", "chances", "delta", "quantile"),
    [
        (4, 4, 0.05, 0.05**0.2),
        (0, 3, 0.05, 1 - 0.95**0.25),
        (500, 1000, 0.5, 0.5),
        (1, 2, 0.104, 0.2),
    ],
)
def test_the_bound_is_the_beta_quantile(right, chances, delta, quantile):
    assert lower_bound(right, chances, delta) == pytest.approx(quantile, abs=1e-9)


def test_a_macro_is_kept_only_on_enough_evidence(episodes):
    assert kept(episodes([lookup(n) for n in range(3)])) == []
    four = episodes([lookup(n) for n in range(4)])
    assert kept(four) == [(LOOKUP, 4, 4)]
    assert kept(four, min_chances=5) == []


def test_turns_at_which_the_agent_did_otherwise_count_against_a_macro(episodes):
    assert kept(episodes([lookup(n, follows=n < 9) for n in range(10)])) == [(LOOKUP, 9, 10)]
    assert kept(episodes([lookup(n, follows=n < 6) for n in range(10)])) == []


def test_many_runs_of_a_few_tasks_are_little_evidence(episodes):
    runs = [lookup(n) | {"task_id": n % 3} for n in range(30)]
    assert kept(episodes(runs)) == []


def test_a_rule_abstains_at_a_stage_of_its_walk_where_the_agent_often_stops(episodes, tmp_path):
    def walk(n, length):
        orders = [f"B{n}-{k}" for k in range(4)]
        calls = [("get_order", {"id": order}, "open") for order in orders[:length]]
        return run(n, "Hi", ("get_user", {}, {"orders": orders}), *calls, ("Done",))

    taught = episodes([walk(n, 4 if n % 2 else 1) for n in range(20)])
    libraries.save(mine(taught, Thresholds()).library, tmp_path / "library.json")
    drafter = RuleDrafter(libraries.load(tmp_path / "library.json").rules)
    moves = taught[1].moves
    assert [drafter(moves[:at]).args["id"] for at in (2, 3, 4)] == ["B1-0", "B1-1", "B1-2"]
    assert [drafter.if_sure(moves[:at]) is not None for at in (2, 3, 4)] == [True, False, True]


def test_only_successful_runs_of_several_tasks_give_macros(episodes):
    assert recurring(episodes([lookup(n, reward=0.0) for n in range(6)])) == []
    assert recurring(episodes([lookup(n) | {"task_id": 0} for n in range(6)])) == []


def test_a_task_is_not_labelled_by_rules_that_it_taught(episodes):
    assert kept(episodes([lookup(0), lookup(1)]), min_chances=1, tau=0) == []


def test_a_macro_does_not_span_a_message(episodes):
    def interrupted(n):
        return run(n, "Hi", ("a", {}, ""), ("Go on?",), "Yes", ("b", {}, ""))

    assert recurring(episodes([interrupted(n) for n in range(4)])) == []


def test_a_good_average_does_not_excuse_a_bad_history(episodes):
    def after(n, tool, follows):
        return run(n, "Hi", (tool, {}, ""), ("a", {}, ""), *[("b", {}, "")] * follows, ("Done",))

    runs = [after(n, "good", True) for n in range(20)] + [
        after(n, "bad", n < 22) for n in range(20, 26)
    ]
    found = [text for text, _, _ in kept(episodes(runs))]
    assert "after good(): a() -> b() (behind a call)" in found
    assert "a() -> b() (behind a call)" not in found


def test_evidence_from_behind_a_call_does_not_vouch_for_the_start_of_a_reply(episodes):
    def under_way(n):
        return run(n, "Hi", ("x", {}, ""), ("a", {}, ""), ("b", {}, ""), ("Done",))

    def starting(n):
        return run(n, "Hi", ("x", {}, ""), ("And?",), "More", ("a", {}, ""), ("Done",))

    taught = episodes([*map(under_way, range(20)), *map(starting, range(20, 23))])
    library = mine(taught, Thresholds()).library
    found = [(str(m), m.right, m.chances) for m in library.macros if m.steps[0].tool == "a"]
    assert ("a() -> b() (behind a call)", 20, 20) in found
    assert not any("message" in text for text, _, _ in found)


def test_a_replayed_chain_counts_against_every_macro_that_its_wrong_call_begins():
    calls = [Call(tool) for tool in "abc"]
    macro = Macro((), abstract(calls, lambda *_: False), follows="call")
    went_wrong = Replayed([], "call", calls[:2], right=1)
    assert went_wrong.completes(macro)
    assert not attrs.evolve(went_wrong, right=2).completes(macro)
    assert not attrs.evolve(went_wrong, place="message").completes(macro)


def test_a_turn_that_could_not_have_been_an_anchor_is_no_chance(episodes):
    runs = [lookup(n) for n in range(8)]
    runs[0]["traj"][0]["content"] = "Hello, I am somebody_else."
    runs[1]["traj"][1] = says(("get_user", {"id": "user_1"}), ("get_order", {"id": "B1"}))
    runs[1]["traj"][3:5] = [{"role": "tool", "tool_call_id": "c1", "content": "open"}]
    assert kept(episodes(runs)) == [(LOOKUP, 6, 6)]


@pytest.mark.parametrize(("runs", "longest"), [(9, 2), (10, 3), (15, 3), (16, 4)])
def test_a_macro_that_skips_more_needs_more_evidence(episodes, runs, longest):
    calls = [(tool, {}, "") for tool in "abcd"]
    taught = episodes([run(n, "Hi", *calls, ("Done",)) for n in range(runs)])
    assert max(len(m.steps) for m in mine(taught, Thresholds()).library.macros) == longest


@pytest.mark.parametrize(
    ("words", "seen", "goes_on"),
    [
        ("Any news?", 1, "A02"),
        ("Where is a01?", 1, None),
        ("I am ann_1.", 1, "A02"),
        ("I am ann_1.", 2, "A03"),
        ("Where is my desk lamp?", 2, None),
        ("Where is my desk?", 2, "A03"),
        ("I ordered 2.", 2, "A03"),
    ],
)
def test_a_walk_ends_at_the_item_that_the_user_spoke_of(words, seen, goes_on):
    def order(id, item, count):
        result = {"owner": "ann_1", "item": item, "count": count}
        return Done(Call("get_order", {"id": id}), json.dumps(result))

    user = Done(Call("get_user"), '{"orders": ["A01", "A02", "A03"]}')
    orders = [order("A01", "Kettle", 1), order("A02", "Desk Lamp", 2)]
    moves = [Said("user", words), user, *orders[:seen]]
    walk = Recipe("get_order", (("id", Field("get_user", "result.orders[]")),))
    assert walk.cook(moves) == (goes_on and Call("get_order", {"id": goes_on}))
    assert walk.cook([*moves, Said("user", "No, another.")]).args == {"id": f"A0{seen + 1}"}


def test_a_value_that_the_task_supplied_is_a_slot_and_a_habit_is_not(episodes):
    def same_customer(n):
        calls = [("a", {"id": "C1", "depth": 2}, ""), ("b", {"id": "C1", "note": f"n{n}"}, "")]
        return run(n, "I am C1.", *calls)

    [macro] = recurring(episodes([same_customer(n) for n in range(2)]))
    assert str(macro) == 'a(depth=2, id="$1") -> b(id="$1", note="$2")'


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        ("cc b.c", "echo $1 b.c", True),
        ("cc b.c", "echo $1 c.c", False),
        ("cc b.c", "echo x b.c", False),
        ("cc b.c;rm", "echo $1 b.c;rm", False),
        ("cc -b", "echo $1 -b", False),
        ("cc  b.c", "echo $1 b.c", False),
    ],
)
def test_a_slot_in_a_command_takes_one_plain_word(first, second, fits):
    def calls(*commands):
        return [Call("bash", {"command": command}) for command in commands]

    macro = Macro((), abstract(calls("cc a.c", "echo $1 a.c"), lambda *_: True))
    assert macro.aligns([], calls(first, second)) is fits


@pytest.mark.parametrize("value", [True, 1.0, "1"])
def test_constants_keep_their_types(value):
    macro = Macro((), abstract([Call("a", {"n": 1})], lambda *_: False))
    assert macro.aligns([], [Call("a", {"n": 1})])
    assert not macro.aligns([], [Call("a", {"n": value})])


@sync
async def test_a_mined_library_drives_the_loop(tmp_path):
    runs, library = write(tmp_path / "r.json", [lookup(n) for n in range(5)]), tmp_path / "m.json"
    result = cli(runs, runs, "-o", library)
    assert (result.exit_code, f"5/5     {LOOKUP}" in result.stderr) == (0, True)
    assert cli(runs).stdout == library.read_text()
    assert "user_1" not in library.read_text()
    model = script(says(("get_user", {"id": "ann_1"})), "done")
    async with Shop().executor() as executor:
        transcript = await Agent(executor, model, mode=MacroCommit(library, wait=PATIENCE)).run(
            "ann_1"
        )
    assert chosen(transcript) == [("agent", "get_user", "ann_1"), ("macro", "get_order", "A1")]


def test_labelling_against_an_endpoint(tmp_path):
    def answer(request):
        match outputs(request["messages"]):
            case []:
                return says(("get_user", {"id": request["messages"][0]["content"][12:-1]}))
            case [user]:
                return says(("get_order", {"id": json.loads(user)["orders"][0]}))
        return "done"

    runs = write(tmp_path / "r.json", [lookup(n) for n in range(4)])
    with serving(answer) as (url, _):
        library = json.loads(cli(runs, "--base-url", url, "--model", "small").stdout)
    assert (library["drafter"], library["rules"], library["macros"][0]["right"]) == ("small", [], 4)
    with serving(lambda request: 401) as (url, _):
        result = cli(runs, "--base-url", url, "--model", "small")
    assert (result.exit_code, result.stdout, "small at http" in result.stderr) == (2, "", True)


def test_bad_input_is_named_and_nothing_is_overwritten(tmp_path):
    runs = write(tmp_path / "r.json", [lookup(0)])
    before = runs.read_text()
    for arguments, complaint in [
        ([runs, "-o", runs], "is not a library"),
        ([runs, "-o", tmp_path / "no" / "m.json"], "cannot be written"),
        ([tmp_path / "missing.json"], "missing.json"),
        ([runs, "--tau", "nan"], "tau"),
        ([runs, "--model", "m"], "go together"),
    ]:
        result = cli(*arguments)
        assert (result.exit_code, complaint in result.stderr) == (2, True), result.stderr
    assert runs.read_text() == before


def test_a_recordings_control_codes_do_not_reach_the_terminal(tmp_path):
    runs = [run(n, "Hi", ("a\x1b[2J", {}, ""), ("b", {}, "")) for n in range(5)]
    result = cli(write(tmp_path / "r.json", runs))
    assert "a\\x1b[2J() -> b()" in result.stderr
    assert "\x1b" not in result.output


def test_the_benchmark_counts_wrong_commits_and_keeps_tasks_apart(episodes):
    right, wrong, *taught = episodes([lookup(n, follows=n != 1) for n in range(8)])
    library = mine(taught, Thresholds()).library
    subject = bench.Subject(library.macros, RuleDrafter(library.rules), lambda tool: True)
    tallies = (bench.score(subject, episode)["anchor"] for episode in (right, wrong))
    assert [(t["fired"], t["right"], t["turns skipped"]) for t in tallies] == [(1, 1, 1), (1, 0, 0)]
    folds = [[{e.task for e in side} for side in fold] for fold in bench.splits(taught * 2, 3)]
    assert [(len(mined), len(scored), mined & scored) for mined, scored in folds] == [
        (4, 2, set())
    ] * 3
    assert len(set().union(*(scored for _, scored in folds))) == 6


@sync
async def test_the_review_benchmark_follows_the_recording(episodes):
    [episode] = episodes([lookup(0)])
    for acceptance, strong_calls in [(1.0, 1), (0.0, 4)]:
        counts = await reviews.replay([episode], acceptance, length=6, seed=0)
        assert counts["reviews"] + counts["repairs"] == strong_calls
