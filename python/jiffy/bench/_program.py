"""A case as one library runs it, and the loops that time it inside a worker."""

from __future__ import annotations

import dataclasses
import math
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

WARM_UP_CALLS = 4
"""`jf.compile` runs a signature's first call eagerly, audits one, records one, and then replays."""

_LONGEST_WHOLE_RUN_SECONDS = 1
_LONG_CALL_SECONDS = 0.08  # Filling 32 MiB of cache from memory takes about 2 ms.
_SLOW_CALL_SECONDS = 0.5  # Longer than any block or preemption.


def lead_in(run: int) -> int:
    """How many untimed calls come before a run."""
    return 1 + run // 10


def loop(statement: str, variables: dict[str, Any], setup: str = "") -> timeit.Timer:
    """The statement is pasted in, and all its names are local. A function call around it would
    cost as much as the fastest cases do, and pull every ratio towards 1."""
    names = "".join(f"{name} = _variables[{name!r}]\n" for name in variables)
    clock = variables.get("_clock", time.perf_counter)
    return timeit.Timer(statement, names + setup, clock, {"_variables": variables})


def singly(statement: str) -> str:
    """For a loop that times each call by `_clock`, and appends that to `_seconds`."""
    return f"_start = _clock()\n{statement}\n_end = _clock()\n_seconds.append(_end - _start)"


@dataclasses.dataclass(frozen=True)
class Program:
    statement: str
    """The source that is timed. Its work must be finished when it ends."""
    variables: Callable[[], dict[str, Any]]
    """Makes the names that the statement uses, in their initial state. Not timed."""
    results: Callable[[], dict[str, Any]]
    """Runs the same code from the initial state, and gives the values to check."""
    longest_run: int = sys.maxsize
    """The most calls that may follow each other before the state is made afresh."""
    shortest_lead_in: int = 1
    """The fewest untimed calls that bring fresh state up to speed."""
    whole_runs: bool = False
    """Whether the calls of a run differ in cost, so that every library should make them all."""
    first_call: float | None = None
    """The first call's seconds, if making the program has made that call already."""
    is_long: bool = False
    """Whether a call lasts so long that cold caches are lost in it, and it needs no lead-in."""

    def timer(self) -> timeit.Timer:
        """On fresh state."""
        return loop(self.statement, self.variables())

    def knowing(self, seconds: float) -> Program:
        """The program, given how long a call has just taken."""
        is_stateless = self.longest_run == sys.maxsize and self.shortest_lead_in == 1
        return dataclasses.replace(self, is_long=is_stateless and seconds > _LONG_CALL_SECONDS)

    def time_block(self, calls: int) -> float:
        """The seconds that one call takes, averaged over `calls` of them."""
        seconds = 0.0
        for done in range(0, calls, self.longest_run):
            run, timer = min(self.longest_run, calls - done), self.timer()
            # Untimed: the caches are cold after another library's turn, and so is fresh state.
            if not self.is_long:
                timer.timeit(max(self.shortest_lead_in, lead_in(run)))
            seconds += timer.timeit(run)
        return seconds / calls

    def time_single_calls(self, calls: int) -> list[float]:
        """The seconds of each of a run of calls, whose slow ones a block's mean would hide."""
        calls = min(calls, self.longest_run)
        untimed, seconds = max(self.shortest_lead_in, lead_in(calls)), list[float]()
        variables = {**self.variables(), "_clock": time.perf_counter, "_seconds": seconds}
        loop(singly(self.statement), variables).timeit(untimed + calls)
        return seconds[untimed:]

    def run_for(self, seconds: float) -> None:
        """Untimed calls, in which a compiler that works in the background can finish."""
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self.time_block(WARM_UP_CALLS)

    def calibrate(self, block_seconds: float, warmup: int = 0) -> int:
        """Warm the program up, and return how many calls fill a block."""
        if warmup:
            self.time_block(warmup)
        calls = 1
        while True:
            if (per_call := self.time_block(calls)) > _SLOW_CALL_SECONDS:
                return 1
            # The better of two, or one preemption would leave this library with tiny blocks.
            per_call = min(per_call, self.knowing(per_call).time_block(calls))
            if per_call * calls >= block_seconds / 8:
                break
            calls *= 4
        calls = math.ceil(block_seconds / per_call)
        if self.whole_runs and per_call * self.longest_run < _LONGEST_WHOLE_RUN_SECONDS:
            return math.ceil(calls / self.longest_run) * self.longest_run
        return calls
