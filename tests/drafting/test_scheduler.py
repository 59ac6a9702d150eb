import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inorder._calls.interface import Draft
from inorder._drafting.load import Load
from inorder._drafting.scheduler import Budget, Launch, Live, Plan, Scheduler
from inorder._drafting.shapes import key_of
from inorder_core import Call
from tests.drafting.support import bash

A, B, C = bash("alpha"), bash("beta"), bash("gamma")


def scheduler(cores=3, thinking=10.0, **budget):
    made = Scheduler(Budget(**budget), cores)
    made.ran(bash("true"), 0.001, now=-thinking)
    made.issued(bash("true"), now=0)
    return made


def draft(*calls, p=0.5, seconds=2.0):
    return Draft(calls, p, seconds)


def running(id, call, **more):
    return Live(id, call, started=0, running=True, **more)


def done(id, call, **more):
    return Live(id, call, started=0, running=False, **more)


def launched(policy, *drafts, live=(), now=0, real=(), **more):
    return [launch.call for launch in policy.plan(drafts, live, now, real, **more).launch]


def test_rank_is_probability_times_time_hidden():
    drafts = draft(A, p=0.9, seconds=0.5), draft(B, p=0.3, seconds=5), draft(C, p=0.5, seconds=2)
    assert launched(scheduler(cores=4), *drafts) == [B, C, A]
    assert launched(scheduler(cores=1), *drafts) == [B]


def test_only_a_likely_draft_gets_the_spare_core_and_only_while_the_model_thinks():
    policy, live = scheduler(cores=2), [running(1, A)]
    policy.ran(C, 0.1, now=0)
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.4), live=live) == []
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.9), live=live, real=[C]) == []
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.9), live=live) == [B]
    assert policy.plan([], [*live, running(2, B)], 0) == Plan()
    policy.issued(A, now=10)
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.9), live=live, now=10) == []


def test_a_long_shot_makes_way_for_the_candidate_that_the_agent_waits_for():
    def dropped(chance, now, **more):
        policy, live = scheduler(cores=2), [running(1, A, pinned=True, **more), running(2, B)]
        policy.finished(A, 2, 0, wrote=False)
        return policy.plan([draft(B, p=chance)], live, now).drop

    assert dropped(0.1, now=0) == ()
    assert dropped(0.1, now=0, awaited=True) == (2,)
    assert dropped(0.9, now=0, awaited=True) == ()
    assert dropped(0.1, now=1.9, awaited=True) == ()  # It is nearly done.
    assert dropped(0.9, now=20, awaited=True) == (2,)


def test_the_busier_the_machine_the_likelier_a_draft_must_be():
    drafts = draft(A, p=0.5), draft(B, p=0.1), draft(C, p=0.04)
    chosen = [launched(scheduler(cores=4), *drafts, load=load) for load in (0, 0.5, 1)]
    assert chosen == [[A, B, C], [A, B], [A]]


def test_an_idle_machine_gives_long_shots_the_spare_core_unless_a_likely_draft_runs():
    policy = scheduler(cores=2)
    policy.ran(C, 0.1, now=0)
    assert launched(policy, draft(A, p=0.2), draft(B, p=0.1), load=0) == [A, B]
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.1), load=0) == [A]
    assert launched(policy, draft(A, p=0.9), draft(B, p=0.1), live=[running(1, A)], load=0) == []


def test_a_quick_likely_check_runs_beside_a_slow_one_although_trust_is_low():
    policy, both = scheduler(cores=2), (draft(A, p=0.9, seconds=5), draft(B, p=0.9, seconds=0.5))
    for _ in range(3):
        policy.discarded(*launched(policy, draft(C, p=0.9)), 0)
    policy.ran(bash("true"), 0.001, now=0)
    assert launched(policy, *both, load=0) == [A, B]
    assert launched(policy, *both, load=1) == [A]


def test_a_real_run_that_only_reads_leaves_the_call_behind_it_running():
    policy, live = scheduler(cores=2), [running(1, B)]
    policy.finished(A, 0.5, overhead=0.1, wrote=False)
    assert policy.plan([draft(A, B, p=0.9)], live, 0, real=[A]) == Plan()
    policy.finished(A, 0.5, overhead=0.1, wrote=True)
    assert policy.plan([draft(A, B, p=0.9)], live, 0, real=[A]) == Plan(drop=(1,))


def test_an_unlikely_check_is_kept_ready_only_while_the_allowance_is_ample():
    policy, check = scheduler(), draft(A, p=0.05)
    assert launched(policy, check, due={key_of(A)}) == [A]
    policy.discarded(A, cpu_seconds=10)
    assert launched(policy, check, due={key_of(A)}) == []


def test_an_edit_under_some_runs_does_not_rest_all_that_are_like_them():
    policy, (*overtaken, other) = scheduler(), (bash(f"python s{n}.py") for n in range(9))
    for call in overtaken + overtaken[:1] * 2:
        policy.overtaken(call)
    assert launched(policy, draft(overtaken[0]), draft(other)) == [other]


@pytest.mark.parametrize(("runnable", "load"), [([3], 0), ([9, 5], 0.5), ([3] + [20] * 8, 1)])
def test_the_load_is_what_others_keep_running(monkeypatch, runnable, load):
    lines = (f"0.1 0.2 0.3 {count}/400 99" for count in runnable)
    monkeypatch.setattr("pathlib.Path.read_text", lambda path: next(lines))
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    meter = Load()
    assert [meter.sample(own=2) for _ in runnable][-1] == load


def test_what_validates_as_slowly_as_it_runs_is_left_alone():
    policy = scheduler()
    assert launched(policy, draft(A, p=1, seconds=0.003)) == []
    policy.ran(B, 0.1, now=0)
    assert launched(policy, draft(B, p=1)) == [B]
    policy.reused(B, validation=0.1, now=0)
    assert launched(policy, draft(B, p=1)) == []


def test_a_traced_run_that_would_end_after_the_real_one_is_not_started():
    slow = draft(A, p=0.9, seconds=20)
    assert launched(scheduler(thinking=10), slow) == [A]
    assert launched(scheduler(thinking=0.2), slow) == []


def test_the_head_start_is_that_of_the_turns_which_issue_guessed_calls():
    def after_turns(guessed, other):
        policy, now = scheduler(thinking=other), 0
        for call, thinking in [(B, other), (B, other), (B, other), (A, guessed)] * 3:
            policy.ran(bash("true"), 0.001, now)
            policy.plan([draft(A)], [], now)
            policy.issued(call, now := now + thinking)
        return launched(policy, draft(C, p=0.9, seconds=5), now=now)

    assert after_turns(guessed=0.2, other=10) == []
    assert after_turns(guessed=10, other=0.2) == [C]


def test_the_cost_of_tracing_is_learned_from_early_runs_alone():
    policy = scheduler(thinking=0.2)
    policy.finished(A, 1.0, overhead=0.05, wrote=True)
    policy.finished(B, 1.0, overhead=0.3, wrote=True)
    assert launched(policy, draft(A, p=1), draft(B, p=1)) == [A]


def test_a_candidate_is_behind_while_tracing_would_cost_more_than_its_head_start():
    policy = scheduler()
    policy.ran(A, 2.0, now=0)
    assert not policy.is_behind(A, 0)
    policy.finished(A, 3.0, overhead=1.0, wrote=True)
    assert [policy.is_behind(A, elapsed) for elapsed in (0, 0.9, 1.0)] == [True, True, False]
    policy.reused(A, validation=0.3, now=0)
    assert [policy.is_behind(A, elapsed) for elapsed in (1.2, 1.3, 60)] == [True, False, False]


def test_a_long_command_that_was_never_traced_is_behind_only_at_its_very_start():
    policy = scheduler()
    assert not policy.is_behind(A, 0)
    policy.ran(A, 25.0, now=0)
    assert [policy.is_behind(A, elapsed) for elapsed in (0, 1, 2)] == [True, True, False]


def test_a_build_that_has_outlasted_its_idle_runs_is_judged_by_its_full_ones():
    policy = scheduler()
    policy.finished(A, 2.0, overhead=1.0, wrote=True)
    for _ in range(5):
        policy.finished(A, 0.3, overhead=0.1, wrote=False)
    assert [policy.is_behind(A, elapsed) for elapsed in (0.25, 0.4, 1.0)] == [False, True, False]


def test_a_call_does_not_wait_for_a_link_that_writes_nothing():
    policy, chain = scheduler(), draft(A, B)
    policy.finished(A, 1.0, overhead=0.1, wrote=False)
    assert policy.plan([chain], [running(1, A)], 0).launch == (Launch(B, None),)
    assert policy.plan([chain], [done(1, A), running(2, B, parent=1)], 0) == Plan()
    policy.finished(A, 1.0, overhead=0.1, wrote=True)
    assert policy.plan([chain], [running(1, A)], 0) == Plan()


def test_a_link_that_writes_nothing_is_skipped_after_one_that_writes():
    policy = scheduler()
    policy.finished(B, 1.0, overhead=0.1, wrote=False)
    assert policy.plan([draft(A, B, C)], [done(1, A)], 0).launch == (Launch(C, 1),)


def test_a_build_that_once_had_nothing_to_do_is_waited_for_again():
    policy = scheduler()
    policy.finished(A, 0.02, overhead=0.01, wrote=False)
    policy.ran(A, 5, now=0)
    assert launched(policy, draft(A, B)) == [A]


def test_a_long_runs_overhead_does_not_price_a_short_one_out():
    policy = scheduler(thinking=1)
    policy.finished(bash("pytest a.py"), 25, overhead=5, wrote=True)
    assert launched(policy, draft(bash("pytest b.py"), seconds=0.8)) == [bash("pytest b.py")]


def test_a_chain_is_launched_link_by_link_within_its_depth():
    policy, chain = scheduler(), draft(A, B)
    assert policy.plan([chain], [], 0).launch == (Launch(A, None),)
    assert policy.plan([chain], [running(1, A)], 0) == Plan()
    assert policy.plan([chain], [done(1, A)], 0).launch == (Launch(B, 1),)
    assert policy.plan([draft(B)], [done(2, B)], 0) == Plan()
    assert launched(scheduler(depth=1), chain) == []


def test_a_stale_candidate_goes_with_its_descendants_and_is_relaunched():
    plan = scheduler().plan([draft(A)], [done(1, A, stale=True), running(2, B, parent=1)], 0)
    assert plan == Plan(drop=(1, 2), launch=(Launch(A, None),))


def test_a_candidate_survives_a_wrong_guess_about_the_next_step_but_not_for_ever():
    policy, drops = scheduler(), []
    for _ in range(12):
        drops.append(policy.plan([], [done(1, A)], 0).drop)
        policy.ran(B, 1, now=0)
    assert drops[:8] == [()] * 8
    assert drops[9] == (1,)


def test_real_calls_come_first():
    policy, drafts = scheduler(), [draft(A, p=0.9), draft(B, p=0.2)]
    policy.ran(C, 5, now=0)
    assert launched(policy, *drafts, real=[C]) == [A]
    both = [running(1, A), running(2, B)]
    assert policy.plan(drafts, both, 0, real=[C]) == Plan(drop=(2,))
    assert policy.plan(drafts, both, 0, real=[bash("true")]) == Plan()
    policy.ran(bash("brief"), 0.1, now=0)
    assert policy.plan(drafts, both, 0, real=[bash("brief")]) == Plan()
    assert policy.plan(drafts, both, 0, real=[bash("brief")] * 2) == Plan(drop=(2,))


def test_only_a_clearly_better_draft_takes_a_running_ones_core():
    policy, live = scheduler(cores=1), [running(1, A)]
    assert policy.plan([draft(A), draft(B, p=0.6)], live, 0) == Plan()
    assert policy.plan([draft(A, p=0.1), draft(B)], live, 0) == Plan((1,), (Launch(B, None),))


def test_a_long_shot_never_takes_a_likely_drafts_core():
    drafts = draft(A, p=0.9, seconds=0.1), draft(B, p=0.4, seconds=5)
    assert scheduler(cores=1).plan(drafts, [running(1, A)], 0) == Plan()


def test_python_tools_need_slots_but_no_core():
    drafts = [draft(Call("fetch", {"n": n})) for n in range(9)]
    assert len(launched(scheduler(cores=1, slots=5), *drafts)) == 5
    assert launched(scheduler(slots=0), *drafts) == []


def test_memory_is_taken_back_from_the_hog_which_is_not_started_again():
    policy, live = scheduler(memory=100), [done(1, A, memory=10), done(2, B, memory=95)]
    assert policy.plan([draft(A), draft(B)], live, 0) == Plan(drop=(2,))
    assert launched(policy, draft(B)) == []


def test_waste_is_bounded_and_the_allowance_returns_with_time():
    policy = scheduler(wasted_cpu=0.1)
    assert launched(policy, draft(A)) == [A]
    policy.discarded(A, cpu_seconds=16)
    assert launched(policy, draft(B), draft(C, p=1), now=99) == [C]
    assert launched(policy, draft(A, p=0.3), draft(B, p=0.9), now=101) == [B]
    assert launched(policy, draft(A, p=0.3), now=200) == [A]
    assert launched(scheduler(wasted_cpu=0), draft(A)) == []


def test_a_call_that_meets_barriers_is_tried_ever_more_rarely():
    policy, tries = scheduler(), []
    for step in range(100):
        if launched(policy, draft(A, p=0.9)):
            tries.append(step)
            policy.failed(A)
        policy.ran(A, 1, now=0)
    assert tries == [0, 1, 5, 13, 29, 61]


def test_a_call_that_keeps_being_rejected_rests():
    policy = scheduler()
    policy.discarded(A, 0, rejected=True)
    assert launched(policy, draft(A)) == [A]
    policy.discarded(A, 0, rejected=True)
    assert launched(policy, draft(A), draft(B)) == [B]


@pytest.mark.parametrize(("right", "low", "high"), [(True, 200, 200), (False, 5, 100)])
def test_a_confident_drafter_is_believed_only_while_it_is_right(right, low, high):
    policy, launches = scheduler(), 0
    for n in range(200):
        for call in launched(policy, draft(bash(f"job{n}"), p=0.9, seconds=0.05)):
            launches += 1
            if right:
                policy.reused(call, 0.001, now=0)
            else:
                policy.discarded(call, 0.05)
        policy.ran(B, 1, now=0)
    assert low <= launches <= high


@pytest.mark.parametrize(
    "bad",
    [
        {"slots": -1},
        {"depth": 1.5},
        {"memory": "1G"},
        {"wasted_cpu": float("nan")},
        {"slots": True},
    ],
)
def test_a_bad_budget_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"Budget.{next(iter(bad))} must be"):
        Budget(**bad)


CALLS = st.sampled_from([A, B, C, Call("fetch")])
DRAFTS = st.builds(Draft, st.lists(CALLS, max_size=3).map(tuple), st.floats(0, 1), st.floats(0, 9))
STATES = st.tuples(CALLS, st.booleans(), st.integers(0, 5), st.booleans(), st.booleans())


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.lists(DRAFTS, max_size=5), st.lists(STATES, max_size=6), st.integers(0, 4), st.integers(1, 3)
)
def test_any_plan_keeps_the_budget_and_is_stable(drafts, states, slots, cores):
    live = {}
    for id, (call, is_running, parent, stale, pinned) in enumerate(states):
        parent = parent if parent in live and not live[parent].running else None
        live[id] = Live(id, call, 0, is_running, parent, stale, pinned and parent is None)
    policy = scheduler(cores, slots=slots)
    plan = policy.plan(drafts, list(live.values()), 0)
    assert not any(live[id].pinned for id in plan.drop)
    kept = [each for each in live.values() if each.id not in plan.drop]
    kept += [running(9 + n, new.call, parent=new.parent) for n, new in enumerate(plan.launch)]
    finished = {each.id for each in kept if not each.running}
    assert all(each.parent is None or each.parent in finished for each in kept)
    assert sum(not each.pinned for each in kept) <= slots
    on_cores = [each for each in kept if each.running and each.call.tool == "bash"]
    assert len(on_cores) <= cores or all(each.pinned for each in on_cores)
    assert not {9 + n for n in range(len(plan.launch))} & set(policy.plan(drafts, kept, 0).drop)
