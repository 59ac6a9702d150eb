"""Deadlines, typed calls, families, threads and reasons."""

import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import inorder
import inorder_core
from inorder_core import Call, Effect, Outside, Tool
from tests.reference.stores import HOSTS, drafted
from tests.reference.support import add, call, run_early, setup

both = pytest.mark.parametrize("host", HOSTS, ids=["reference", "production"])
FETCH = Tool(lambda ctx, name: ctx.fetch(name), Effect.EXTERNAL, name="fetch")


def test_settle_starts_nothing_after_its_deadline(monkeypatch):
    ran = []
    monkeypatch.setattr(time, "monotonic", lambda: len(ran))  # Each run takes a second.
    tool = Tool(lambda n: ran.append(n), Effect.PURE, name="tick")
    ex, _ = setup(tools=[tool])
    for n in range(5):
        ex.speculate(tool.call(n))
    assert (ex.settle(0), ran) == (False, [])
    assert (ex.settle(1.5), ran) == (False, [0, 1])
    assert (ex.settle(until=lambda: 2 in ran), ran) == (False, [0, 1, 2])
    assert (ex.settle(), len(ran)) == (True, 5)


def test_the_production_executor_stops_waiting_at_the_deadline():
    gate = threading.Event()
    tool = Tool(lambda: gate.wait(60), Effect.PURE, name="slow")
    with inorder.Shell(None, tools=[tool]) as sh:
        sh.speculate(tool.call())
        assert not sh.settle(0.01)
        gate.set()
        assert sh.settle()
        assert sh.call(tool.call()).reused


def test_a_second_thread_waits_its_turn():
    started, gate, results = threading.Event(), threading.Event(), []
    tool = Tool(lambda: started.set() or gate.wait(60), Effect.PURE, name="slow")
    ex, _ = setup(tools=[tool])
    ex.speculate(tool.call())
    threads = [threading.Thread(target=ex.settle)]
    threads[0].start()
    started.wait()
    for each in (tool.call(), *[call("add", name="n")] * 4):
        threads.append(threading.Thread(target=lambda c=each: results.append(ex.call(c))))
        threads[-1].start()
    gate.set()
    for thread in threads:
        thread.join()
    assert sorted(r.value for r in results if r.call.tool == "add") == [1, 2, 3, 4]
    assert [r.reused for r in results if r.call.tool == "slow"] == [True]


def test_a_tool_builds_its_own_calls():
    tool = Tool(add, Effect.BUFFERED, name="plus")
    assert tool.call("a", amount=2) == Call("plus", {"name": "a", "amount": 2})
    assert Tool(lambda **any: 0, name="t").call(self=1) == Call("t", {"self": 1})


@pytest.mark.parametrize(
    "build",
    [
        lambda: Tool(add).call(nme="a"),
        lambda: Tool(add).call(),
        lambda: Tool(add).call("a", 1, 2),
        lambda: Tool(lambda a, /: 0).call(1),
        lambda: Tool(lambda *rest, **more: 0).call(1),
    ],
)
def test_arguments_that_do_not_fit_are_refused_at_once(build):
    with pytest.raises(TypeError):
        build()


TYPED = """
from inorder_core import Context, Effect, Executor, Tool

def balance(ctx: Context, account: str) -> int: return 1
def greet(name: str, times: int = 1) -> str: return name

look, hello = Tool(balance, Effect.READ), Tool(greet)
tools = [look, hello]
executor = Executor(tools)
number: int = executor.call(look.call(account="a")).unwrap()
text: str = executor.call(hello.call("a", times=2)).value
executor.call_batch([look.call("a"), hello.call("a")])
look.call(acount="a")  # wrong
hello.call(name=1)  # wrong
text = executor.call(look.call("a")).value  # wrong
"""


def test_a_type_checker_knows_a_calls_arguments_and_value(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py"]
    root = Path(__file__).parents[2]
    report = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert flagged == {n for n, line in enumerate(TYPED.split("\n"), 1) if "# wrong" in line}


@both
def test_a_family_covers_its_names_and_the_longest_match_wins(host):
    revision = {"rates/eur": 1, "rates/usd": 1}

    def family(label, early=True):
        return lambda name: Outside(read=lambda: (label, str(revision.get(name, 0))), early=early)

    outside = {"rates/": family("any"), "rates/secret/": family("secret", early=False)}
    outside["rates/gbp"] = family("exact")("")
    names = ["rates/eur", "rates/usd", "rates/secret/x", "rates/gbp", "other"]
    with host([FETCH], outside=outside) as ex:
        for name in names:
            drafted(ex, FETCH.call(name))
        revision["rates/usd"] = 2
        results = [ex.call(FETCH.call(name)) for name in names]
    assert [r.value for r in results] == ["any", "any", "secret", "exact", None]
    assert [r.reused for r in results] == [True, False, False, True, False]
    assert isinstance(results[-1].error, LookupError)


@both
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("outside", "dependency check: `db` changed after it was read"),
        ("restart", "dependency check: `db` was loaded again after it was used"),
        ("outage", "dependency check: the probe of `db` raised OSError"),
    ],
)
def test_the_reason_says_which_way_a_needed_resource_changed(host, change, reason):
    state = {"outside": 0, "outage": 0}

    def probe():
        if state["outage"]:
            raise OSError
        return str(state["outside"])

    tools = [Tool(lambda: 1, Effect.EXTERNAL, name="use", needs="db")]
    tools += [Tool(lambda: 1, name="restart", makes="db")]
    with host(tools, outside={"db": Outside(probe=probe, early=True)}) as ex:
        drafted(ex, Call("use"))
        state[change] = ex.call(Call("restart")) if change == "restart" else 1
        assert ex.call(Call("use")).reason == reason


def test_the_reason_tells_a_listing_from_a_value_of_the_same_name():
    tool = Tool(lambda ctx: (ctx.read("f"), ctx.list("f")), Effect.READ, name="look")
    ex, store = setup({"f": 1}, tools=[tool])
    run_early(ex, tool.call())
    store.write("f/new", 1)
    assert "the listing of `f` changed" in ex.call(tool.call()).reason


def test_both_packages_offer_what_a_store_needs():
    for name in ("ABSENT", "BrokenStore", "Http", "SqliteStore"):
        assert getattr(inorder, name) is getattr(inorder_core, name)
