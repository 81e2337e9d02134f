"""`bench.timeit`, on a made-up lazy library and a made-up clock."""

import contextlib
import gc
import itertools
import random
import weakref

import lazy_library
import numpy as np
import pytest
from lazy_library import MS, Lazy
from pytest import approx

import jiffy as jf
from jiffy import bench

# pytest finds fixtures among a module's names.
clock, lazy, slow_search = lazy_library.clock, lazy_library.lazy, lazy_library.slow_search


def costing(clock, costs):
    """A function whose calls take these times, and the last of them ever after."""
    costs = itertools.chain(costs, itertools.repeat(costs[-1]))
    return lambda: clock.spend(next(costs))


@pytest.mark.parametrize("cost", [20e-6, MS, 0.2])
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"a": [x]}, lambda x: (y for y in [x])])
def test_a_lazy_library_is_timed_at_its_true_cost(cost, wrap, lazy):
    timer = bench.Timer(seconds=min(1, 2000 * cost))
    result = timer.timeit(lambda x, *, y: wrap(Lazy(cost, x, y)), Lazy(50), y=Lazy(70))
    assert [result.first_call, result.median, result.p50, *result.interval] == approx([cost] * 5)
    assert (result.noisy, result.warnings) == (False, [])


def test_a_models_own_pending_weights_are_not_part_of_its_first_call(lazy):
    class Model:
        def __init__(self):
            self.weights = Lazy(9)

        def __call__(self):
            return Lazy(MS, self.weights)

    assert bench.timeit(Model()).first_call == approx(MS)
    assert bench.timeit(Model().__call__).first_call == approx(MS)


@pytest.mark.parametrize(
    ("early", "steady"),
    [
        ([3, 0.3, 0.3], 0.1),  # two recordings
        ([3, *(MS * (1 + 9 * 0.99**i) for i in range(300))], MS),  # gradual
        ([3, *[5 * MS] * 15], MS),  # a second tier
    ],
)
def test_the_warm_up_lasts_until_times_settle(early, steady, clock):
    result = bench.timeit(costing(clock, [*early, steady]))
    assert (result.first_call, result.median) == approx((3, steady))
    assert max(result.samples) < 1.5 * steady
    assert result.warnings == []


def test_blocks_are_calibrated_and_percentiles_are_of_single_calls(clock):
    costs = itertools.cycle([0.1 * MS] * 22 + [2 * MS])
    result = bench.timeit(lambda: clock.spend(next(costs)))
    assert 30 < result.calls_per_block < 100
    assert result.median == approx(4.2 * MS / 23, rel=0.1)
    assert (result.p50, result.p90, result.p99) == approx((0.1 * MS, 0.1 * MS, 2 * MS))


@pytest.mark.parametrize(("cost", "most_seconds"), [(0.5, 6), (3, 15), (60, 120)])
def test_a_slow_function_is_called_few_times(cost, most_seconds, clock):
    result = bench.timeit(clock.spend, cost)
    assert clock.now <= most_seconds
    assert (result.median, result.p99) == (cost, None)
    assert result.noisy == (result.interval is None) == (cost > 1)
    assert ("before the calls settled" in str(result)) == (cost > 1)


def test_scatter_and_drift_are_noisy(clock):
    draw = random.Random(0).uniform
    scattered = bench.timeit(lambda: clock.spend(draw(0.02, 0.2)))
    calls = itertools.count(1000)
    drifting = bench.timeit(lambda: clock.spend(next(calls) * 1e-6))
    assert scattered.noisy and "uncertain by" in scattered.warnings[0]
    assert drifting.noisy and "drifted from" in drifting.warnings[0]


def test_a_fast_eager_call_is_not_searched_in_the_timer(lazy, slow_search, clock):
    x = jf.ones(1)
    result = bench.timeit(lambda: (clock.spend(50e-6), x))
    assert (result.first_call, result.median, result.p99) == approx([50e-6] * 3)
    assert len(slow_search) < 2 * len(result.samples)
    assert result.warnings == []


def test_a_result_of_a_new_type_is_forced_even_in_the_fast_loop(lazy, slow_search, clock):
    made, calls = [], itertools.count()

    def step():
        clock.spend(50e-6)
        if next(calls) % 1000 != 999:
            return None
        made.append(Lazy())
        return made[-1]

    bench.timeit(step)
    assert made and all(each.done for each in made)


def test_a_tree_that_turns_lazy_is_measured_afresh(lazy, slow_search, clock):
    calls = itertools.count()

    def step():
        clock.spend(50e-6)
        return [None if next(calls) < 5000 else Lazy(4.95 * MS)]

    result = bench.timeit(step)
    assert result.samples == approx([6 * MS] * len(result.samples))
    assert "includes 1.00 ms of searching" in result.warnings[0]


def test_every_keyword_goes_to_the_function(clock):
    def fn(*args, **kwargs):
        clock.spend(MS)
        seen.add((args, *kwargs.items()))

    own = dict.fromkeys(["fn", "self", "seconds", "clock", "force", "type", "arg0", "result"], 1)
    for kwargs in (own, {"class": 1}, {"a b)": 2}, {"ﬁ": 3}, {"__debug__": 4}):
        seen = set()
        bench.timeit(fn, 7, 8, **kwargs)
        assert seen == {((7, 8), *kwargs.items())}


def test_it_says_when_there_was_nothing_to_force(clock):
    def step(result):
        clock.spend(MS)
        return result

    assert bench.timeit(step, None).warnings == []
    bench.register_lazy(Lazy, print)
    for nothing in (None, 0.5, {"loss": 0.5}):
        (warning,) = bench.timeit(step, nothing).warnings
        assert "step returned nothing to force" in warning and "pending in Lazy" in warning
    for array in (np.ones(1), np.float32(1), [jf.ones(1)]):
        assert bench.timeit(step, array).warnings == []


@pytest.mark.parametrize("was_on", [True, False])
@pytest.mark.parametrize("collect", [True, False])
@pytest.mark.parametrize("error", [None, KeyError, KeyboardInterrupt])
def test_the_collector_is_left_as_it_was(was_on, collect, error, clock):
    states = []

    def fn():
        clock.spend(0.1)
        states.append(gc.isenabled())
        if error and len(states) == 3:
            raise error

    (gc.enable if was_on else gc.disable)()
    try:
        with pytest.raises(error) if error else contextlib.nullcontext():
            bench.Timer(collect_garbage=collect).timeit(fn)
        assert (gc.isenabled(), set(states)) == (was_on, {was_on and collect})
    finally:
        gc.enable()


def test_cycles_do_not_pile_up_while_the_collector_is_paused(clock):
    alive, most = weakref.WeakSet(), []

    def litter():
        clock.spend(MS)
        node = Lazy()
        node.itself = node
        alive.add(node)
        most.append(len(alive))

    bench.timeit(litter)
    assert max(most) <= 20 < len(most) / 10


def test_an_error_after_the_first_call_is_explained():
    with pytest.raises(IndexError) as caught:
        bench.timeit(list.pop, [1])
    assert "Every call gets the same arguments" in caught.value.__notes__[0]


def test_what_cannot_be_timed_is_refused():
    async def fetch():
        pass

    with pytest.raises(TypeError, match=r"not a Array; write timeit\(f, x\)"):
        bench.timeit(jf.ones(1))
    with pytest.raises(TypeError, match="fetch is asynchronous"):
        bench.timeit(fetch)
    with pytest.raises(TypeError, match="must be a number"):
        bench.Timer(seconds="1")
    for seconds in (0, -1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="positive and finite"):
            bench.Timer(seconds=seconds)


def test_a_measurement_reads_well():
    result = bench.Measurement("step", 1.5, (2e-6, 2.01e-6, 2.02e-6) * 2, 5000, (2.1e-6,) * 10)
    assert str(result) == (
        "step: 2.01 µs per call (95% interval 2.00 µs to 2.02 µs)\n"
        "  first call 1.50 s, p50 2.10 µs, p90 2.10 µs; 6 samples of 5,000 calls"
    )
