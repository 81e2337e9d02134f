"""Timing one function of the user's, in the user's process."""

import functools
import gc
import keyword
import math
import numbers
import types
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from time import perf_counter
from typing import Any

from ._forcing import Search, force, lazy_libraries
from ._measurement import Measurement
from ._program import WARM_UP_CALLS, loop, singly
from ._wording import duration

# As multiples of `Timer.seconds`.
_BLOCK = 0.01
_SHORTEST_WARM_UP = 0.1
_LONGEST_WARM_UP = 5
_LONGEST_RUN = 10

_SETTLED = 0.95  # The later half of the warm-up is no faster than this much of the earlier half.
_FEWEST_SAMPLES = 6  # The fewest that give an interval.
_MOST_SAMPLES = 1000
_SINGLE_CALLS_PER_BLOCK = 100
# Below this a search is within the cost of any lazy library's own wait.
_NOTABLE_SEARCH_SECONDS = 20e-6
_NEGLIGIBLE_SEARCH = 0.01  # Of a call.

_FORCED, _BARE = "force({})", "{}"
_GUARDED = "if type(result := {}) is not ready: force(result)\ndel result"


@dataclass(frozen=True)
class Timer:
    """`timeit` with other settings: `Timer(seconds=5).timeit(fn, x)`.

    Samples are taken for `seconds`. A slow function gets up to ten times as long, warm-up included.
    Python's garbage collector is paused in the timed calls, unless `collect_garbage` is set.
    """

    _: KW_ONLY
    seconds: float = 1.0
    collect_garbage: bool = False

    def __post_init__(self) -> None:
        seconds: object = self.seconds
        if not isinstance(seconds, numbers.Real):
            raise TypeError(f"Timer: seconds must be a number, not {seconds!r}")
        if not 0 < self.seconds < math.inf:
            raise ValueError(f"Timer: seconds must be positive and finite, not {seconds!r}")

    def timeit(self, fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Measurement:
        """Times `fn(*args, **kwargs)`, as `bench.timeit` does."""
        if not callable(fn):
            advice = "write timeit(f, x) or timeit(lambda: f(x))"
            raise TypeError(f"timeit: expected a function, not a {type(fn).__name__}; {advice}")
        # `fn` too: a model's weights may not have been computed yet.
        Search((fn, args, kwargs)).wait()
        collecting = gc.isenabled()
        paused = collecting and not self.collect_garbage
        try:
            if paused:
                gc.disable()
            return _measure(_Subject(fn, args, kwargs, paused), self.seconds)
        finally:
            (gc.enable if collecting else gc.disable)()


def timeit(fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Measurement:
    """Times `fn(*args, **kwargs)` in any array library, in about a second.

    The arguments are forced first, the first call is reported apart, and calls are warmed up until
    their time settles. Whatever `fn` returns is forced inside the timer, so it must return all
    that it computes. Every keyword goes to `fn`; `Timer` has the settings.
    """
    return Timer().timeit(fn, *args, **kwargs)


class _Subject:
    """A call, and what its results have shown about how to force them."""

    def __init__(self, fn: Any, args: Any, kwargs: dict[str, Any], paused: bool) -> None:
        self._call, self._collector_paused = functools.partial(fn, *args, **kwargs), paused
        self._names, self._source = _spell_call(fn, args, kwargs)
        self._names.update(force=force, type=type, resume=gc.enable, _clock=perf_counter)
        self._setup = "resume()" if gc.isenabled() else ""  # A loop pauses the collector.
        while isinstance(fn, functools.partial):
            fn = fn.func
        name = getattr(fn, "__name__", None)
        self.name = name if isinstance(name, str) else type(fn).__name__
        self.lazy = self.returned_arrays = False
        self.search_seconds = math.inf
        self._always_arrays = True
        self._fastest_call = self._fastest_search = math.inf
        self._loops: dict[str, Any] = {}

    def probe(self) -> float:
        """Times one call, searches its result, and makes the loops suit what was found."""
        start = perf_counter()
        result = self._call()
        returned = perf_counter()
        if isinstance(result, (types.CoroutineType, types.AsyncGeneratorType)):
            if isinstance(result, types.CoroutineType):
                result.close()
            advice = "so calling it does no work; time a function that runs it in an event loop"
            raise TypeError(f"timeit: {self.name} is asynchronous, {advice}")
        search = Search(result, use_up=True)
        searching = perf_counter() - returned
        has_work = search.has_work
        search.wait()
        self._names["ready"] = type(result)
        del result  # Freeing it is part of a call in the loops too.
        seconds = perf_counter() - start

        self.lazy |= has_work
        self.returned_arrays |= search.has_arrays
        self._always_arrays &= search.has_arrays
        self._fastest_call = min(self._fastest_call, seconds)
        self._fastest_search = min(self._fastest_search, searching)
        if has_work:
            self.search_seconds = min(self.search_seconds, searching)
        self._tidy()
        return seconds if has_work else seconds - searching

    def run(self, calls: int, single_calls: list[float] | None = None) -> float:
        """The time per call. Given a list, it times the calls one by one, and adds them there."""
        # Searching an eager result would cost several times what the fastest calls do. So, until a
        # probe finds work, it is left alone. But a function that returns None, say, may return a
        # lazy array now and then, which a look at the type catches.
        if self.lazy or self._fastest_search < _NEGLIGIBLE_SEARCH * self._fastest_call:
            statement = _FORCED
        else:
            statement = _BARE if self._always_arrays or not lazy_libraries() else _GUARDED
        source, self._names["_seconds"] = statement.format(self._source), single_calls
        source = source if single_calls is None else singly(source)
        if source not in self._loops:
            self._loops[source] = loop(source, self._names, self._setup)
        seconds: float = self._loops[source].timeit(calls)
        self._tidy()
        return seconds / calls

    def _tidy(self) -> None:
        if self._collector_paused:
            gc.collect(0)  # Or a function that leaves cycles would fill the memory.


def _spell_call(fn: object, args: Any, kwargs: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Variables, and the source of the call in terms of them."""
    values = {f"arg{index}": value for index, value in enumerate(args)}
    parts = list(values)
    # Python would normalise other letters, and refuses these names.
    reserved = (*keyword.kwlist, "__debug__")
    if all(key.isascii() and key.isidentifier() and key not in reserved for key in kwargs):
        values |= {f"keyword_{key}": value for key, value in kwargs.items()}
        parts += [f"{key}=keyword_{key}" for key in kwargs]
    else:
        values["kwargs"] = kwargs
        parts.append("**kwargs")
    return {"fn": fn, **values}, f"fn({', '.join(parts)})"


def _measure(subject: _Subject, seconds: float) -> Measurement:
    first_call = subject.probe()
    deadline = perf_counter() + _LONGEST_RUN * seconds
    try:
        while True:
            was_lazy = subject.lazy
            calls, latest, settled = _warm_up(subject, seconds)
            if subject.lazy == was_lazy:
                samples, single_calls = _sample(subject, calls, seconds, deadline)
            if subject.lazy == was_lazy:
                break
            # Calls that were not forced told nothing. This happens at most once.
            deadline = perf_counter() + _LONGEST_RUN * seconds
    except Exception as error:
        error.add_note(
            f"timeit: the first call of {subject.name} succeeded. Every call gets the same "
            "arguments, so it must not use them up or donate them."
        )
        raise
    if not samples:  # So slow that the warm-up took all the time.
        samples = single_calls = [latest]
    cautions = _cautions(subject, min(samples), settled)
    return Measurement(subject.name, first_call, (*samples,), calls, (*single_calls,), cautions)


def _warm_up(subject: _Subject, seconds: float) -> tuple[int, float, bool]:
    """The calls that fill a block, the latest time per call, and whether it had stopped falling."""
    start = perf_counter()
    history: list[float] = []
    calls = 1
    while True:
        history.append(subject.probe() if calls == 1 else subject.run(calls))
        elapsed = perf_counter() - start
        # The better of two, or one preemption would leave tiny blocks.
        fitting = max(1, int(_BLOCK * seconds / max(min(history[-2:]), 1e-9)))
        calibrated = fitting <= 8 * calls
        half = len(history) // 2
        enough = len(history) >= WARM_UP_CALLS - 1
        settled = enough and min(history[half:]) >= _SETTLED * min(history[:half])
        if enough:
            # By steps, since a few cheap calls may be followed by a dear one.
            calls = min(fitting, 8 * calls)
        done = settled and calibrated and elapsed >= _SHORTEST_WARM_UP * seconds
        if done or elapsed >= _LONGEST_WARM_UP * seconds:
            return calls, history[-1], settled


def _sample(
    subject: _Subject, calls: int, seconds: float, deadline: float
) -> tuple[list[float], list[float]]:
    """The time per call in each block, and the times of single calls."""
    samples: list[float] = []
    single_calls: list[float] = []
    end = perf_counter() + seconds
    while len(samples) < _MOST_SAMPLES and (now := perf_counter()) < deadline:
        if now >= end and len(samples) >= _FEWEST_SAMPLES:
            break
        alone = subject.probe()
        samples.append(alone if calls == 1 else subject.run(calls))
        if calls > 1:
            subject.run(min(calls, _SINGLE_CALLS_PER_BLOCK), single_calls)
    return samples, single_calls or samples


def _cautions(subject: _Subject, per_call: float, settled: bool) -> tuple[str, ...]:
    cautions = []
    if not (subject.returned_arrays or subject.lazy) and (libraries := lazy_libraries()):
        names = " or ".join(libraries)
        cautions.append(
            f"{subject.name} returned nothing to force. Any work that it left pending in {names} "
            "was not timed: return the arrays that it computes or updates."
        )
    if max(_NOTABLE_SEARCH_SECONDS, per_call / 10) < subject.search_seconds < math.inf:
        search = f"{duration(subject.search_seconds)} of searching the result for arrays"
        cautions.append(f"the time includes {search}. Return only what needs forcing.")
    if not settled:
        advice = "Timer(seconds=...) allows more."
        cautions.append(f"the warm-up ran out of time before the calls settled. {advice}")
    return tuple(cautions)
