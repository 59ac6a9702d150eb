"""What is reused, what is refused, and the reason given."""

import itertools

import pytest

from inorder_core import ABSENT, Caveat, Effect, MemoryStore, Outside, Tool
from tests.reference.support import call, run_early, setup


def test_a_current_result_is_reused_once_and_its_writes_stay_hidden_until_then():
    ex, store = setup({"n": 1})
    run_early(ex, call("add", name="n"))
    assert store.read("n")[0] == 1
    first, second = ex.run(call("add", name="n")), ex.run(call("add", name="n"))
    assert (first.value, first.reused, first.caveats) == (2, True, frozenset())
    assert (second.value, second.reused) == (3, False)
    assert second.reason == "action check: this call had not run early"


@pytest.mark.parametrize(
    ("draft", "writes", "value", "reason"),
    [
        (call("get", name="a"), [("a", 2)], 2, "`a` changed after it was read"),
        (call("get", name="a"), [("a", 2), ("a", 1)], 1, "`a` changed after it was read"),
        (call("get", name="a"), [("a", ABSENT)], None, "`a` changed after it was read"),
        (call("get", name="b"), [("b", 5)], 5, "`b` was created after it was found absent"),
        (call("ls"), [("b", 5)], ["a", "b"], "the listing of `/` changed after it was read"),
    ],
)
def test_a_stale_dependency_is_named(draft, writes, value, reason):
    ex, store = setup({"a": 1})
    run_early(ex, draft)
    for write in writes:
        store.write(*write)
    result = ex.run(draft)
    assert (result.value, result.reused) == (value, False)
    assert result.reason == f"dependency check: {reason}"


def test_a_candidate_outlives_unrelated_calls_and_writes():
    ex, store = setup({"a": 1, "dir/x": 1})
    run_early(ex, call("get", name="never"), call("get", name="a"), call("ls", folder="dir"))
    ex.run(call("put", name="b", value=1))
    store.write("dir/x", 2)
    assert ex.run(call("get", name="a")).reused
    assert ex.run(call("ls", folder="dir")).reused


def test_a_listing_that_flickers_during_validation_is_refused():
    def both(ctx):
        return ctx.read("a"), ctx.list("dir")

    ex, store = setup({"a": 1}, [Tool(both, Effect.READ)])
    run_early(ex, call("both"))
    store.write("dir/x", 1)
    ticket = ex.issue(call("both"))
    ex.step(ex.moves()[0])
    ex.step(ex.moves()[0])  # `a` is validated while the listing differs,
    store.write("a", 2)
    store.write("dir/x", ABSENT)  # and the listing is right again only once `a` is stale.
    assert ex.wait(ticket).value == (2, [])


def test_a_chain_is_reused_through_creation_and_deletion():
    ex, store = setup({"d/old": 0})
    chain = [
        call("put", name="d/new", value=1),
        call("remove", name="d/old"),
        call("add", name="d/new"),
        call("get", name="d/old"),
        call("ls", folder="d"),
    ]
    run_early(ex, *chain)
    results = [ex.run(c) for c in chain]
    assert [r.value for r in results] == [None, None, 2, None, ["d/new"]]
    assert all(r.reused for r in results)
    assert store.read("d/new")[0] == 2


@pytest.mark.parametrize("child", [call("get", name="a"), call("ls")])
def test_a_child_is_refused_if_its_parent_is_never_issued(child):
    ex, _ = setup()
    run_early(ex, call("put", name="a", value=1), child)
    result = ex.run(child)
    assert not result.reused
    assert not result.value


def test_a_child_is_refused_if_its_parents_write_is_overwritten_with_the_same_value():
    ex, store = setup()
    run_early(ex, call("put", name="a", value=1), call("get", name="a"))
    assert ex.run(call("put", name="a", value=1)).reused
    store.write("a", 1)
    reason = ex.run(call("get", name="a")).reason
    assert reason == "dependency check: `a` is not as the candidate before it wrote it"


def test_a_rejected_parent_takes_only_the_children_that_read_its_writes():
    ex, store = setup({"n": 1, "other": 7})
    run_early(ex, call("add", name="n"), call("get", name="n"), call("get", name="other"))
    store.write("n", 10)
    assert ex.run(call("add", name="n")).value == 11
    dependant, bystander = ex.run(call("get", name="n")), ex.run(call("get", name="other"))
    assert (dependant.value, dependant.reused, bystander.reused) == (11, False, True)


def test_arguments_that_are_equal_but_not_the_same_do_not_match():
    shared = []
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, 0.0, -0.0, [shared, shared], [[], []]]
    values += [{"a": 1, "b": 2}, {"b": 2, "a": 1}, ["a", "b"], ["ab"], [["a"], "b"], None]
    for drafted, issued in itertools.product(values, repeat=2):
        ex, _ = setup(tools=[Tool(lambda x: repr(x), Effect.PURE, name="show")])
        run_early(ex, call("show", x=drafted))
        assert ex.run(call("show", x=issued)).reused == (drafted is issued)


def test_the_order_of_arguments_matters_only_to_a_tool_that_can_see_it():
    ex, _ = setup(tools=[Tool(lambda **named: list(named), Effect.PURE, name="names")])
    run_early(ex, call("put", name="a", value=1), call("names", a=1, b=2))
    assert ex.run(call("put", value=1, name="a")).reused
    assert ex.run(call("names", b=2, a=1)).value == ["b", "a"]


def test_arguments_changed_after_the_issue_are_the_ones_that_run():
    ex, _ = setup(tools=[Tool(lambda items: len(items), Effect.PURE, name="count")])
    items = [1]
    run_early(ex, call("count", items=items))
    ticket = ex.issue(call("count", items=items))
    items.append(2)
    assert ex.wait(ticket).value == 2


def test_a_tool_that_changes_its_arguments_runs_for_real_on_the_callers_own():
    ex, _ = setup(tools=[Tool(lambda items: items.append(0), Effect.PURE, name="grow")])
    items = []
    run_early(ex, call("grow", items=items))
    assert items == []
    assert not ex.run(call("grow", items=items)).reused
    assert items == [0]


def test_a_replaced_tool_does_not_answer_with_the_old_ones_result():
    ex, _ = setup(tools=[Tool(lambda: "old", Effect.PURE, name="which")])
    run_early(ex, call("which"))
    ex.register(Tool(lambda: "new", Effect.PURE, name="which"))
    assert ex.run(call("which")).value == "new"


def test_nothing_mutable_is_shared_between_the_store_a_candidate_and_the_agent():
    def spoil(ctx):
        items = ctx.read("items")
        items.append("early")
        ctx.write("copy", items)
        return items

    ex, store = setup({"items": []}, [Tool(spoil, Effect.BUFFERED)])
    run_early(ex, call("spoil"))
    assert store.read("items")[0] == []
    result = ex.run(call("spoil"))
    result.value.append("agent")
    assert result.reused
    assert store.read("copy")[0] == ["early"]


def test_an_observation_that_cannot_be_kept_private_is_not_reused():
    ex, _ = setup(tools=[Tool(lambda: iter([1]), Effect.PURE, name="lazy")])
    run_early(ex, call("lazy"))
    result = ex.run(call("lazy"))
    assert result.reason == "record check: the observation is not intact and private"
    assert list(result.value) == [1]


def test_an_exception_is_an_observation_and_the_writes_before_it_land():
    def fail(ctx):
        ctx.write("tried", True)
        raise FileNotFoundError(2, "gone", "x.txt")

    ex, store = setup(tools=[Tool(fail, Effect.BUFFERED)])
    run_early(ex, call("fail"))
    result = ex.run(call("fail"))
    assert (result.reused, result.error.filename, store.read("tried")[0]) == (True, "x.txt", True)
    with pytest.raises(FileNotFoundError):
        result.unwrap()


@pytest.mark.parametrize("error", [MemoryError, TimeoutError, SystemExit])
def test_a_run_that_was_cut_short_is_not_replayed(error):
    errors = [error]

    def flaky():
        if errors:
            raise errors.pop()
        return "fine"

    ex, _ = setup(tools=[Tool(flaky, Effect.PURE)])
    run_early(ex, call("flaky"))
    result = ex.run(call("flaky"))
    assert (result.value, result.reason) == ("fine", "record check: the early run was cut short")


def test_a_failed_access_is_not_replayed_even_if_the_tool_hides_it():
    class Down(MemoryStore):
        down = True

        def read(self, resource):
            if self.down:
                raise ConnectionError
            return super().read(resource)

    def careful(ctx):
        try:
            return ctx.read("a")
        except ConnectionError:
            return "unavailable"

    ex, store = setup(tools=[Tool(careful, Effect.READ)], store=Down({"a": 1}))
    run_early(ex, call("careful"))
    store.down = False
    result = ex.run(call("careful"))
    assert result.value == 1
    assert result.reason == "record check: the store raised ConnectionError at `a`"


def test_a_write_that_the_store_would_refuse_fails_the_effect_check():
    class Guarded(MemoryStore):
        def can_write(self, resource, value):
            return resource != "locked"

    ex, _ = setup(store=Guarded())
    both = call("put_all", values={"free": 1, "locked": 1})
    run_early(ex, both)
    assert ex.run(both).reason == "effect check: the write to `locked` cannot be promoted"


def test_an_irreversible_effect_is_stopped_early_even_if_the_tool_catches_it():
    sent = []

    def notify(ctx):
        try:
            ctx.irreversible("the mail server")
            sent.append("mail")
        except BaseException:
            return "swallowed"
        return "sent"

    ex, _ = setup(tools=[Tool(notify, Effect.READ)])
    run_early(ex, call("notify"), call("get", name="a"))
    assert sent == []
    result = ex.run(call("notify"))
    assert (result.value, sent) == ("sent", ["mail"])
    assert result.reason == "effect check: it reached for the mail server"
    assert not ex.run(call("get", name="a")).reused


@pytest.mark.parametrize("effect", [(), Effect.IRREVERSIBLE, Effect.OPAQUE])
def test_what_cannot_be_recorded_is_never_drafted(effect):
    runs = []
    ex, _ = setup(tools=[Tool(lambda: runs.append(1), effect, name="direct")])
    run_early(ex, call("direct"))
    assert runs == []
    assert ex.run(call("direct")).reason == "effect check: its class may not run early"
    assert runs == [1]


def remote(store, **options):
    tool = Tool(lambda ctx: ctx.fetch("price"), Effect.EXTERNAL, name="price")
    outside = {"price": Outside(read=lambda: store.read("price"), **options)}
    return setup(tools=[tool], outside=outside)[0]


def test_an_outside_read_is_probed_again_at_the_head():
    service = MemoryStore({"price": 1})
    ex = remote(service, early=True)
    run_early(ex, call("price"))
    assert ex.run(call("price")).reused
    run_early(ex, call("price"))
    service.write("price", 2)
    assert ex.run(call("price")).value == 2


def test_an_outside_resource_is_read_early_only_where_allowed():
    reads = []
    ex = remote(type("Service", (), {"read": lambda _, name: (reads.append(name), "v")})())
    run_early(ex, call("price"))
    assert reads == []
    assert "may not be read early" in ex.run(call("price")).reason


def test_a_version_that_can_repeat_is_reported():
    ex = remote(MemoryStore({"price": 1}), early=True, by_value=True)
    run_early(ex, call("price"))
    assert ex.run(call("price")).caveats == {Caveat.BY_VALUE}


@pytest.mark.parametrize("probe", [lambda: 1 / 0, lambda: None])
def test_a_probe_that_fails_costs_only_the_reuse(probe):
    ex = remote(MemoryStore({"price": 1}), early=True, probe=probe)
    run_early(ex, call("price"))
    result = ex.run(call("price"))
    assert (result.value, result.reused) == (1, False)


def test_a_probe_that_covers_a_plain_function_makes_it_an_external_read():
    table = MemoryStore({"row": 1})
    tool = Tool(lambda: table.read("row")[0], Effect.EXTERNAL, name="query", needs="table")
    outside = {"table": Outside(probe=lambda: table.version("row"), early=True)}
    ex, _ = setup(tools=[tool], outside=outside)
    run_early(ex, call("query"))
    assert ex.run(call("query")).reused
    run_early(ex, call("query"))
    table.write("row", 2)
    assert ex.run(call("query")).value == 2
    del outside["table"]
    run_early(ex, call("query"))
    assert ex.run(call("query")).reason == "effect check: it reached for table, which has no probe"


@pytest.mark.parametrize(
    ("lease", "age", "reused", "caveats"),
    [
        (0, 0, True, set()),
        (0, 1e-12, False, set()),
        (0, -1, False, set()),
        (5, 5, True, {Caveat.LEASE}),
        (5, 5.5, False, set()),
    ],
)
def test_a_timed_run_is_reused_only_within_its_lease(lease, age, reused, caveats):
    clock = [0.0]
    tool = Tool(lambda ctx: ctx.now(), Effect.PURE, name="now", lease=lease)
    ex, _ = setup(tools=[tool], clock=lambda: clock[0])
    run_early(ex, call("now"))
    clock[0] = age
    result = ex.run(call("now"))
    assert (result.reused, result.caveats, result.value) == (reused, caveats, 0 if reused else age)
