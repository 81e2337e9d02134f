"""`bench.Stopwatch`, on a made-up lazy library and a made-up clock."""

import contextlib
import dataclasses
import gc
import threading
import tracemalloc
import weakref

import lazy_library
import pytest
from lazy_library import MS, Lazy
from pytest import approx

from jiffy import bench
from jiffy.bench import _forcing, _stopwatch

# pytest finds fixtures among a module's names.
clock, lazy, slow_search = lazy_library.clock, lazy_library.lazy, lazy_library.slow_search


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

    # The table of `object`'s subclasses may be large, and would count if it were moved.
    base = type("Base", (), {})

    def bytes_after(steps):
        for step in steps:
            with watch.section("step"), watch.section(f"number {step}"):
                watch.force(Lazy(), type("New", (base,), {})() if step % 10 == 0 else None)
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
