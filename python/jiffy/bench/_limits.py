"""The least time in which this machine could move a case's bytes and make its multiply-adds."""

from __future__ import annotations

import importlib
from typing import Any

from ._results import COPY, MULTIPLY_ADD, READ, Limit
from ._suites import Demand

# Bytes or multiply-adds, for each thread in each round. Either takes 2 to 15 ms on Zen 3.
_WORK = 2**27
# A case that writes less than this share of what it reads is described as a read.
_LEAST_COPY = 1 / 16


class Probe:
    """Runs in the harness, while the libraries wait. Its threads end with each measurement."""

    def __init__(self, demand: Demand, threads: int) -> None:
        self._core: Any = importlib.import_module("jiffy._core")
        self._demand = demand
        self._threads = threads
        # The best rates so far, since a ceiling is what the machine does when nothing disturbs it.
        self._bytes_a_second = self._multiply_adds_a_second = 0.0

    def measure(self) -> None:
        demand, threads = self._demand, self._threads
        passes = max(1, _WORK * threads // (demand.read + demand.written))
        for streams in (False, True):
            rate = self._core._probe_memory(demand.read, demand.written, streams, threads, passes)
            self._bytes_a_second = max(self._bytes_a_second, rate)
        if demand.multiply_adds:
            rate = self._core._probe_multiply_adds(demand.dtype, threads, _WORK)
            self._multiply_adds_a_second = max(self._multiply_adds_a_second, rate)

    def limit(self) -> Limit:
        """Whichever takes longer. Call `measure` first."""
        demand = self._demand
        moved = demand.read + demand.written
        kind = READ if demand.written < _LEAST_COPY * demand.read else COPY
        limits = [Limit(kind, moved, moved / self._bytes_a_second)]
        if count := demand.multiply_adds:
            limits.append(Limit(MULTIPLY_ADD, count, count / self._multiply_adds_a_second))
        return max(limits, key=lambda limit: limit.seconds)
