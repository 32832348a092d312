"""The search: valid on every feasible input, and as good as the known orders."""

from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simcluster.core.errors import InputError
from simcluster.pipeline.schedules.zb_vpp import greedy, search
from simcluster.pipeline.schedules.zb_vpp.problem import Problem, in_ticks
from simcluster.pipeline.simulate import simulate_step
from simcluster.pipeline.step import spell
from tests.pipeline import plain

small = st.integers(0, 9)


@pytest.fixture
def hurried(monkeypatch):
    """Little effort, which is enough to show that an order is valid."""
    monkeypatch.setattr(search, "GREEDY_EFFORT", 5000)
    monkeypatch.setattr(search, "LOCKSTEP_EFFORT", 1000)
    monkeypatch.setattr(search, "TABU_EFFORT", 1000)
    yield
    search._order.cache_clear()


def least_peak(base, activation, retained, transient):
    """The lowest peak over every order of one micro-batch on one device."""
    chunks = range(len(activation))
    backwards = [f"B{chunk}.0" for chunk in reversed(chunks)]
    return min(
        plain.peak(
            " ".join([*(f"F{chunk}.0" for chunk in chunks), *rest]),
            *(base, activation, retained, transient),
        )
        for rest in permutations(backwards + [f"W{chunk}.0" for chunk in chunks])
        if [word for word in rest if word[0] == "B"] == backwards
        and all(rest.index(f"B{chunk}.0") < rest.index(f"W{chunk}.0") for chunk in chunks)
    )


@st.composite
def cases(draw):
    """Options whose memory differs by device and chunk, and the least limit of each device."""
    stages, chunks = draw(st.integers(1, 4)), draw(st.integers(1, 3))

    def table(cell):
        return [[draw(cell) for _ in range(chunks)] for _ in range(stages)]

    activation = table(small)
    options = {
        "stages": stages,
        "chunks": chunks,
        "microbatches": draw(st.integers(1, 7)),
        "forward": 1 + draw(small),
        "backward": 1 + draw(small),
        "weight": draw(small),
        "loss": draw(small),
        "comm": draw(small),
        "mem_base": [draw(small) for _ in range(stages)],
        "mem_activation": activation,
        "mem_retained": [[min(held, draw(small)) for held in row] for row in activation],
        "mem_transient": table(st.tuples(small, small, st.integers(0, 30))),
    }
    least = [least_peak(*figures) for figures in by_device(options)]
    options["mem_limit"] = [peak + draw(st.integers(0, 25)) for peak in least]
    return options, least


def by_device(options):
    names = ("mem_base", "mem_activation", "mem_retained", "mem_transient")
    return zip(*(options[name] for name in names), strict=True)


def check(order, options):
    for row, figures, limit in zip(order, by_device(options), options["mem_limit"], strict=True):
        assert plain.peak(row, *figures) <= limit
    names = ("microbatches", "chunks", "forward", "backward", "weight", "loss")
    return plain.replay(order, *map(options.get, names), lambda *_: options["comm"], v_shape=True)


@given(cases(), st.tuples(*map(st.sampled_from, greedy.CHOICES)))
def test_every_feasible_limit_gets_a_valid_order(hurried, case, params):
    options, _ = case
    result = simulate_step("zb-vpp", per_chunk=True, **options)
    assert result.makespan == check(result.order, options) >= Problem(result.step).bound - 1e-9
    problem = Problem(in_ticks(result.step))
    listed = greedy.list_schedule(problem, params, float("inf")).sequences
    check([" ".join(spell(problem.operation(it)) for it in row) for row in listed], options)


@given(cases())
def test_the_stated_least_limit_is_exact(hurried, case):
    options, least = case
    options["mem_base"] = [base + 1 for base in options["mem_base"]]
    with pytest.raises(InputError, match=rf"would do is {max(least) + 1}\.$"):
        simulate_step("zb-vpp", **options | {"mem_limit": max(least) + 0.99})
    result = simulate_step("zb-vpp", **options | {"mem_limit": max(least) + 1})
    assert max(result.peak_memory) == max(least) + 1


@pytest.mark.parametrize(("stages", "microbatches"), [(2, 3), (4, 8), (8, 32), (16, 40)])
@pytest.mark.parametrize("limited", [True, False])
def test_equal_costs_leave_no_bubble_with_the_memory_of_1f1b(stages, microbatches, limited):
    limit = stages if limited else None
    result = simulate_step("zb-vpp", stages=stages, microbatches=microbatches, mem_limit=limit)
    assert result.makespan == 3 * microbatches + (stages - 1) / 2
    assert max(result.peak_memory) <= stages


@pytest.mark.parametrize("rival", ["zb-h1", "zb-h2", "dualpipe-v"])
def test_it_is_no_slower_than_a_fixed_order_in_the_same_memory(rival):
    options = {"stages": 6, "microbatches": 14, "forward": 19, "backward": 23, "weight": 11}
    fixed = simulate_step(rival, comm=1, **options)
    found = simulate_step(
        "zb-vpp", comm=1, chunks=fixed.step.chunks, mem_limit=fixed.peak_memory, **options
    )
    assert found.makespan <= fixed.makespan


def test_it_finds_the_best_of_all_orders_of_a_tiny_step():
    times = {"forward": 4, "backward": 3, "weight": 5, "loss": 2}
    rows = [
        " ".join(row)
        for row in permutations(f"{kind}0.{batch}" for kind in "FBW" for batch in range(2))
        if all(row.index(f"F0.{m}") < row.index(f"B0.{m}") < row.index(f"W0.{m}") for m in range(2))
    ]
    makespans = []
    for order in product(rows, rows):
        try:
            makespans.append(plain.replay(order, 2, 1, *times.values(), lambda *_: 3, True))
        except AssertionError:
            continue
    found = simulate_step("zb-vpp", stages=2, microbatches=2, chunks=1, comm=3, **times)
    assert found.makespan == min(makespans)


def test_the_order_is_the_same_in_any_unit_and_on_every_run():
    def order(unit):
        search._order.cache_clear()
        times = {"forward": 61, "backward": 72, "weight": 71, "loss": 34, "comm": 3}
        scaled = {name: time * unit for name, time in times.items()}
        return simulate_step("zb-vpp", stages=3, microbatches=5, mem_limit=2, **scaled).order

    assert order(1) == order(1e-3)


def test_a_b_runs_when_the_w_that_would_make_room_does_not_fit_itself():
    result = simulate_step(
        "zb-vpp",
        stages=2,
        microbatches=2,
        weight=0,
        mem_activation=[0, [1, 0]],
        mem_retained=0,
        mem_transient=[0, [[0, 0, 0], [0, 0, 1]]],
        mem_limit=1,
    )
    assert result.peak_memory == [0, 1]
