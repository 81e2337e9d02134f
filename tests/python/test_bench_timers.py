"""`bench.timeit` and `bench.Stopwatch`, on a made-up lazy library and a made-up clock."""

import collections
import contextlib
import dataclasses
import gc
import itertools
import random
import sys
import threading
import tracemalloc
import types
import weakref

import numpy as np
import pytest
from pytest import approx
from subprocesses import output_of

import jiffy as jf
from jiffy import bench
from jiffy.bench import _forcing, _stopwatch, _timeit

MS = 1e-3


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def spend(self, seconds):
        self.now += seconds


class Lazy:
    """Costs nothing to make. Its cost, and its inputs', is paid once, when it is first needed."""

    def __init__(self, cost=MS, *inputs):
        self.cost, self.inputs, self.done = cost, inputs, False

    def compute(self):
        if not self.done:
            for each in self.inputs:
                each.compute()
            self.clock.spend(self.cost)
            self.done, self.inputs = True, ()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_timeit, "perf_counter", clock)
    monkeypatch.setattr(_stopwatch, "perf_counter", clock)
    monkeypatch.setattr(Lazy, "clock", clock, raising=False)
    monkeypatch.setattr(_forcing, "_registered", {})
    monkeypatch.setattr(_forcing, "_kinds", {})
    for name in ("jax", "mlx.core", "torch"):  # in case other tests have imported them
        monkeypatch.delitem(sys.modules, name, raising=False)
    return clock


@pytest.fixture
def lazy():
    """Registers the library, and gives the number of values in each of its latest waits."""
    waits = collections.deque(maxlen=10)

    def wait(values):
        waits.append(len(values))
        for value in values:
            value.compute()

    bench.register_lazy(Lazy, wait)
    return waits


@pytest.fixture
def slow_search(monkeypatch, clock):
    """Makes each search cost a millisecond, and gives a list that grows by one with each."""
    searches, add = [], _forcing.Search._add

    def slow_add(self, value):
        searches.append(None)
        clock.spend(MS)
        add(self, value)

    monkeypatch.setattr(_forcing.Search, "_add", slow_add)
    return searches


def costing(clock, costs):
    """A function whose calls take these times, and the last of them ever after."""
    costs = itertools.chain(costs, itertools.repeat(costs[-1]))
    return lambda: clock.spend(next(costs))


# Forcing

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(slots=True)
class Record:
    field: object


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class ModuleLike(dict):
    def __init__(self, item, attribute):
        super().__init__(item=item)
        self.attribute = attribute


def cycle(a, b):
    owner = types.SimpleNamespace(items=[a, {"b": b}])
    owner.items += [owner, owner.items]
    return owner.items


def deep(a, b):
    for _ in range(5000):
        a = [a]
    return a, b


TREES = {
    "containers": lambda a, b: {"x": [(a,), None, "text"], 2: {b}},
    "named tuple": Pair,
    "dataclass": lambda a, b: Record([Record(a), b]),
    "attributes": lambda a, b: types.SimpleNamespace(a=a, inner=Slotted(b)),
    "dict with attributes": ModuleLike,
    "deque and view": lambda a, b: collections.deque([a, {"b": b}.values()]),
    "repeats": lambda a, b: [a, b, a, b],
    "cycle": cycle,
    "deep": deep,
    "generators": lambda a, b: ([each, iter(())] for each in (a, b)),
}


@pytest.mark.parametrize("name", TREES)
def test_a_tree_is_forced_in_one_wait(name, lazy):
    a, b = Lazy(), Lazy()
    _forcing.force(TREES[name](a, b))
    assert (a.done, b.done, list(lazy)) == (True, True, [2])


def test_forcing_does_not_wander_into_the_program(lazy):
    stray = Lazy()
    module = types.ModuleType("module")
    module.stray = stray
    _forcing.force([module, lambda: stray, type("Class", (), {"stray": stray})(), sys._getframe()])
    assert not stray.done


def test_only_the_generators_of_a_result_are_used_up(lazy, clock):
    made = []
    _forcing.force({"nested": (map(made.append, range(2)) for _ in range(2))})
    assert made == [0, 1, 0, 1]
    stream = (i for i in range(3))
    _forcing.force(types.SimpleNamespace(stream=stream))
    bench.Stopwatch().force(stream)
    bench.timeit(lambda stream: clock.spend(1), stream)
    assert list(stream) == [0, 1, 2]


def test_a_long_generator_is_forced_in_parts_and_an_endless_one_refused(lazy, monkeypatch):
    _forcing.force(Lazy() for _ in range(600))
    assert list(lazy) == [256, 256, 88]
    monkeypatch.setattr(_forcing, "_MOST_GENERATED_ITEMS", 1000)
    with pytest.raises(ValueError, match="has not ended after 1,000 items"):
        bench.timeit(lambda: (i for i in itertools.count()))


def test_a_registered_type_covers_subclasses_and_overrides_what_was_known():
    class Remote(np.ndarray):
        pass

    class Shard(Remote):
        pass

    waits, value = [], [np.ones(1).view(Shard), np.ones(1)]
    _forcing.force(value)
    bench.register_lazy(Remote, waits.append)
    _forcing.force(value)
    assert [[type(each) for each in wait] for wait in waits] == [[Shard]]
    with pytest.raises(TypeError, match="expected a class"):
        bench.register_lazy(value, print)
    with pytest.raises(TypeError, match="must be a function"):
        bench.register_lazy(Remote, "wait")


def stand_in(monkeypatch, name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    monkeypatch.setitem(sys.modules, name, module)


def test_each_of_torchs_devices_is_synchronised_once(monkeypatch):
    Device = collections.namedtuple("Device", "type index")
    Tensor = dataclasses.make_dataclass("Tensor", ["device"])
    log = []
    cuda = types.SimpleNamespace(synchronize=log.append)
    mps = types.SimpleNamespace(synchronize=lambda: log.append("mps"))
    stand_in(monkeypatch, "torch", Tensor=Tensor, cuda=cuda, mps=mps)
    devices = [("cuda", 0), ("cpu", None), ("cuda", 1), ("cuda", 0), ("mps", 0), ("meta", None)]
    _forcing.force([Tensor(Device(*device)) for device in devices])
    assert collections.Counter(log) == {("cuda", 0): 1, ("cuda", 1): 1, "mps": 1}


def test_each_of_cupys_devices_is_synchronised_once(monkeypatch):
    ndarray = dataclasses.make_dataclass("ndarray", ["device"])
    stand_in(monkeypatch, "cupy", ndarray=ndarray)
    log = []

    def on(id):
        return ndarray(types.SimpleNamespace(id=id, synchronize=lambda: log.append(id)))

    _forcing.force([on(0), on(1), on(0)])
    assert sorted(log) == [0, 1]


def test_the_package_loads_no_library_and_its_tools_only_when_used():
    script = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("copy_of_bench", {bench.__file__!r})
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        print(any(name.startswith("copy_of_bench.") for name in sys.modules))
        package.Timer(seconds=0.001).timeit(list, "ab")
        package.Stopwatch().force([object()])
        print(any(name in sys.modules for name in ("numpy", "jiffy")))
    """
    assert output_of(script) == ["False", "False"]
    assert all(getattr(bench, name).__name__ == name for name in bench.__all__)
    assert set(bench.__all__) <= set(dir(bench))
    assert not hasattr(bench, "time_it")


# timeit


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


# Stopwatch


def play(watch, clock, steps=5):
    for step in range(steps):
        with watch.section("network"):
            values = watch.force(Lazy(8 * MS if step else 1))
        with watch.section("argmax"):
            Lazy(MS, values).compute()
        clock.spend(MS)


def test_lazy_work_is_charged_to_the_section_that_asked_for_it(lazy, clock):
    play(watch := bench.Stopwatch(), clock)
    network = watch["network"]
    assert dataclasses.astuple(network)[1:] == approx((5, 1.032, 1032 / 1041, 1, 8 * MS, 0.8))
    assert str(watch).splitlines() == [
        "section             calls    total  share  first call  later mean  later share",
        "network                 5   1.03 s  99.1%      1.00 s     8.00 ms        80.0%",
        "argmax                  5  5.00 ms   0.5%     1.00 ms     1.00 ms        10.0%",
        "(between sections)         4.00 ms   0.4%                                10.0%",
    ]


def test_a_section_that_runs_once_counts_in_full(lazy, clock):
    watch = bench.Stopwatch()
    with watch.section("load"):
        watch.force(Lazy(500 * MS))
    clock.spend(490 * MS)
    for _ in range(5):
        with watch.section("step"):
            clock.spend(2 * MS)
    assert [each.total for each in watch.sections] == approx([0.5, 0.01])
    assert str(watch).splitlines()[1:] == [
        "load                    1   500 ms  50.0%      500 ms           -            -",
        "step                    5  10.0 ms   1.0%     2.00 ms     2.00 ms       100.0%",
        "(between sections)          490 ms  49.0%                                    -",
    ]


def test_without_forcing_the_reader_pays_and_the_report_says_so(lazy, clock):
    watch = bench.Stopwatch()
    watch.force = lambda value: value
    play(watch, clock)
    assert (watch["network"].later_mean, watch["argmax"].later_mean) == approx((0, 9 * MS))
    assert "Warning: nothing was forced, so work in Lazy" in str(watch)


def test_state_is_forced_at_both_ends_of_every_section(lazy):
    model = {"weights": Lazy(60)}
    watch = bench.Stopwatch(model)
    for _ in range(3):
        with watch.section("act"):
            watch.force(Lazy(MS, model["weights"]))
        with watch.section("update"):
            model["weights"] = Lazy(5 * MS, model["weights"])
        model["weights"] = Lazy(4 * MS, model["weights"])
    act, update = watch.sections
    assert (act.first_call, act.later_mean, update.later_mean) == approx((MS, MS, 5 * MS))
    assert act.later_share + update.later_share == approx(0.6)


def test_force_returns_its_values_and_keeps_none(lazy):
    watch, a, b = bench.Stopwatch(), Lazy(), Lazy()
    assert (watch.force(a, b), list(lazy)) == ((a, b), [2])
    with watch.section("x"):
        reference = weakref.ref(watch.force(Lazy()))
        assert reference() is None


def test_nested_time_is_counted_once(lazy, clock):
    watch = bench.Stopwatch(model := [])
    for step in range(4):
        with watch.section("update"):
            model[:] = [Lazy(MS)]
            if step:
                with watch.section("loss"):
                    clock.spend(3 * MS)
            clock.spend(MS)
        with watch.section("loss"):
            clock.spend(4 * MS)
    assert [each.path for each in watch.sections] == [("update",), ("update", "loss"), ("loss",)]
    assert [each.later_mean for each in watch.sections] == approx([2 * MS, 3 * MS, 4 * MS])
    assert watch["update", "loss"].later_share == approx(0.25)
    assert "\n  loss " in str(watch)
    with pytest.raises(KeyError, match=r"there are: 'update', \('update', 'loss'\), 'loss'"):
        watch["los"]


def test_a_section_that_raises_is_left_out_and_forces_nothing(lazy, clock):
    watch = bench.Stopwatch(model := [])
    for step in range(4):
        with contextlib.suppress(StopIteration), watch.section("outer"), watch.section("load"):
            clock.spend(MS)
            if step == 3:
                model.append(Lazy())
                raise StopIteration
    assert not model[0].done
    with watch.section("after"):
        pass
    assert (watch["outer", "load"].calls, watch["outer", "load"].total) == (3, approx(3 * MS))
    assert watch["after"].later_mean is None
    assert "'load' ended in an exception in 1 of 4 calls" in str(watch)


def test_an_error_in_the_pending_work_closes_its_section(lazy):
    watch = bench.Stopwatch(model := [])
    with pytest.raises(TypeError), watch.section("update"):
        model.append(Lazy("not a cost"))
    model.clear()
    with watch.section("next"):
        pass
    assert [(s.path, s.calls) for s in watch.sections] == [(("update",), 0), (("next",), 1)]


def test_searches_are_left_out_and_mentioned_when_long(lazy, slow_search, clock):
    play(watch := bench.Stopwatch([Lazy()]), clock, steps=50)
    assert (watch["network"].later_mean, watch["argmax"].later_mean) == approx((8 * MS, MS))
    assert "searching for arrays took 250 ms" in watch.warnings[0]


def test_switched_off_it_neither_times_nor_forces(lazy, clock):
    watch = bench.Stopwatch(weights := Lazy(), enabled=False)
    play(watch, clock)
    assert (weights.done, list(lazy), str(watch)) == (False, [], "Stopwatch: switched off")
    for watch.enabled in (True, False, True):
        play(watch, clock)
    assert watch["network"].calls == 10
    assert watch["argmax"].later_share == approx(9 / (9 + 8 * 8 + 1000 + 8))
    with watch.section("last"):
        watch.enabled = False
        watch.force(Lazy(MS))
    assert watch["last"].first_call == approx(MS)


def test_reset_works_inside_a_section(lazy, clock):
    play(watch := bench.Stopwatch(), clock)
    with watch.section("epoch"):
        play(watch, clock)
        assert "epoch" in str(watch)
        watch.reset()
        clock.spend(2)
    assert [(s.path, s.first_call) for s in watch.sections] == [(("epoch",), approx(2))]


def test_an_endless_loop_does_not_grow_memory(lazy, clock, monkeypatch):
    monkeypatch.setattr(_stopwatch, "_MOST_SECTIONS", 20)
    monkeypatch.setattr(_forcing, "_MOST_REMEMBERED_TYPES", 20)
    watch = bench.Stopwatch(Lazy())

    def bytes_after(steps):
        for step in steps:
            with watch.section("step"), watch.section(f"number {step}"):
                watch.force(Lazy(), type("New", (), {})() if step % 10 == 0 else None)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = bytes_after(range(200))
        assert bytes_after(range(200, 3200)) - before < 70_000
    finally:
        tracemalloc.stop()
    assert (len(watch.sections), watch["(other names)"].calls) == (21, 3200 - 19)
    assert "share one row" in watch.warnings[0]


def test_interleaved_sections_are_refused():
    watch, errors = bench.Stopwatch(), []

    def batches():
        with watch.section("load"):
            yield

    def elsewhere():
        with pytest.raises(RuntimeError) as caught, watch.section("other"):
            pass
        errors.append(str(caught.value))

    stream = batches()
    with pytest.raises(RuntimeError, match="must not span a yield"), watch.section("step"):
        next(stream)
    stream.close()
    with watch.section("step"):
        (thread := threading.Thread(target=elsewhere)).start()
        thread.join()
    assert "give each thread its own" in errors[0]
    assert watch["step"].calls == 1
    with pytest.raises(TypeError, match="must be a str"):
        watch.section(Lazy())
