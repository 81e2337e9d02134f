"""A made-up lazy library and a made-up clock, for the tests of `jiffy.bench`'s timers."""

import collections
import sys

import pytest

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
