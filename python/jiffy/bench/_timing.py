"""Timing one statement, inside a worker."""

from __future__ import annotations

import dataclasses
import gc
import math
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

WARM_UP_CALLS = 4
"""`jf.compile` runs a signature's first call eagerly, audits one, records one, and then replays."""

_LONGEST_WHOLE_RUN_SECONDS = 1
_LONG_CALL_SECONDS = 0.08  # Filling 32 MiB of cache from memory takes about 2 ms.
_SLOW_CALL_SECONDS = 0.5  # Longer than any block or preemption.


@dataclass(frozen=True)
class Program:
    """One case, written for one library."""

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


def lead_in(run: int) -> int:
    """How many untimed calls come before a run."""
    return 1 + run // 10


def _as_locals(variables: dict[str, Any]) -> str:
    return "; ".join(f"{name} = _variables[{name!r}]" for name in variables) or "pass"


def timer_for(program: Program, variables: dict[str, Any]) -> timeit.Timer:
    # timeit pastes the statement into its loop. A function call around it would cost as much
    # as the fastest cases do, and pull every ratio towards 1.
    return timeit.Timer(program.statement, _as_locals(variables), globals={"_variables": variables})


def time_block(program: Program, calls: int) -> float:
    """The seconds that one call takes, averaged over `calls` of them."""
    seconds = 0.0
    for done in range(0, calls, program.longest_run):
        run = min(program.longest_run, calls - done)
        timer = timer_for(program, program.variables())
        # Untimed: the caches are cold after another library's turn, and so is fresh state.
        if not program.is_long:
            timer.timeit(max(program.shortest_lead_in, lead_in(run)))
        seconds += timer.timeit(run)
    return seconds / calls


def knowing(program: Program, seconds: float) -> Program:
    """The program, given how long a call has just taken."""
    is_stateless = program.longest_run == sys.maxsize and program.shortest_lead_in == 1
    return dataclasses.replace(program, is_long=is_stateless and seconds > _LONG_CALL_SECONDS)


_SINGLE_CALLS = """\
def run(_variables, _calls, _clock, _range=range):
    {setup}
    _seconds = [0.0] * _calls
    for _call in _range(_calls):
        _start = _clock()
        {statement}
        _seconds[_call] = _clock() - _start
    return _seconds
"""


def time_single_calls(program: Program, calls: int) -> list[float]:
    """The seconds of each of a run of calls, whose slow ones a block's mean would hide."""
    variables = program.variables()
    statement = program.statement.replace("\n", "\n" + " " * 8)
    scope: dict[str, Any] = {}
    exec(_SINGLE_CALLS.format(setup=_as_locals(variables), statement=statement), scope)
    calls = min(calls, program.longest_run)
    untimed = max(program.shortest_lead_in, lead_in(calls))
    gc.disable()
    try:
        seconds: list[float] = scope["run"](variables, untimed + calls, time.perf_counter)
    finally:
        gc.enable()
    return seconds[untimed:]


def calibrate(program: Program, block_seconds: float) -> int:
    """Warm the program up, and return how many calls fill a block."""
    calls = 1
    while True:
        # The better of two, or one preemption would leave this library with tiny blocks.
        per_call = time_block(program, calls)
        if per_call > _SLOW_CALL_SECONDS:
            return 1
        per_call = min(per_call, time_block(knowing(program, per_call), calls))
        if per_call * calls >= block_seconds / 8:
            break
        calls *= 4
    calls = math.ceil(block_seconds / per_call)
    if program.whole_runs and per_call * program.longest_run < _LONGEST_WHOLE_RUN_SECONDS:
        return math.ceil(calls / program.longest_run) * program.longest_run
    return calls


# The kernel adds up other threads' time at its tick, which can be as long as 10 ms.
_QUIET_SECONDS = 0.01
# Intel's OpenMP, the most patient, spins for 200 ms unless it is told otherwise.
_LONGEST_SPIN_SECONDS = 0.5


def wait_until_idle() -> None:
    """Wait for this process's threads to stop spinning, so the next library has every core."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _QUIET_SECONDS / 10:
            return
