"""What must hold of any call: a result or an ordinary exception, and no leak."""

import array
import contextlib
import ctypes
import dataclasses
import gc
import io
import itertools
import operator
import re
import sys
from collections.abc import Callable, Iterator

import numpy as np

import jiffy as jf
from bad_arguments import values
from bad_arguments.expressions import prepare

ORDINARY = (
    *(TypeError, ValueError, LookupError, ArithmeticError, AttributeError, MemoryError, OSError),
    *(BufferError, RecursionError, NotImplementedError, jf.TransformError, values.Refusal),
)
_FROM_THE_STANDARD_LIBRARY = re.compile(r"std::|::_M_|basic_string|vector::|bad_\w+_access")

# Exact, where a sanitizer has taken the place of Python's allocator and of the pools.
_sanitizer_bytes = getattr(ctypes.CDLL(None), "__sanitizer_get_current_allocated_bytes", int)


class Fault(Exception):
    pass


def _require_ordinary(error):
    message = str(error)
    # Where NumPy raises RuntimeError, ours names the operation. Python's own is for a changed dict.
    is_named = type(error) is RuntimeError and re.search(r"^[\w.]+: |during iteration", message)
    if not (isinstance(error, ORDINARY) or is_named) or _FROM_THE_STANDARD_LIBRARY.search(message):
        raise Fault(f"raises {type(error).__name__}: {message[:200]}")


def _is_small(x):
    return max(x.shape, default=0) < 1000 and x.size < 10_000


def _use(result, depth=0):
    """A view of the wrong memory, or an object left half made, fails only when it is used."""
    if isinstance(result, jf.Array):
        if _is_small(result):
            result.tobytes()
    elif isinstance(result, jf.Ragged):
        _use([result.values, result.offsets])
    elif type(result) in (list, tuple) or isinstance(result, Iterator):
        for part in itertools.islice(result, 4 if depth < 2 else 0):
            _use(part, depth + 1)
    elif type(result).__module__.startswith("jiffy"):
        repr(result)
        if hasattr(result, "__enter__"):
            with result:
                repr(values.floats(2))


def _contents(value):
    """What a call that fails must leave as it was."""
    with contextlib.suppress(Exception):
        if isinstance(value, jf.Array | np.ndarray):
            return value.tobytes() if _is_small(value) else None
        if isinstance(value, jf.Ragged):
            return _contents(value.values)
        if isinstance(value, jf.nn.Module | jf.optim.Optimizer):
            return {name: _contents(x) for name, x in value.state_dict().items()}
    return None


@dataclasses.dataclass
class Trial:
    """A call whose arguments have been made."""

    source: str
    run: Callable
    arguments: list  # at any depth
    outcome: str = "exception"


def attempt(call, may_change_arguments=False):
    """Makes the call once. Gives None if it was one of the arguments that raised."""
    try:
        trial = Trial(str(call), prepare(call), values.made)
    except Exception as error:
        _require_ordinary(error)
        return None
    before = [_contents(value) for value in values.made]
    try:
        result = trial.run()
        trial.outcome = "result"
        _use(result)
    except Exception as error:
        _require_ordinary(error)
    trial.arguments = values.made[: len(before)]
    must_be_intact = trial.outcome == "exception" and not may_change_arguments
    if must_be_intact and [_contents(value) for value in trial.arguments] != before:
        raise Fault("raises, and has changed an argument")
    return trial


_MEASURES = ("Python's blocks", "Jiffy's bytes", "allocated bytes")
_SINGLETONS = (None, True, False, NotImplemented, jf.float32, jf.Ragged, TypeError, ValueError)


def _growth(trials, repeats, watched, announce):
    """How much the calls add to each measure, and to each watched value's references."""
    # Machine integers, so that to hold the figures changes none of them.
    figures = array.array("q", bytes(16 * (len(_MEASURES) + len(watched))))
    for count, start in ((0, 0), (repeats, 1)):
        _repeat(trials * count, announce)
        sys._clear_type_cache()  # It holds the names of attributes.
        gc.collect()
        figures[start] = sys.getallocatedblocks()
        figures[start + 2] = jf.memory_stats()["reserved_bytes"]
        figures[start + 4] = _sanitizer_bytes()
        figures[start + 6 :: 2] = array.array("q", map(sys.getrefcount, watched))
    return list(map(operator.sub, figures[1::2], figures[::2]))


def _repeat(trials, announce):
    for trial in trials:
        announce(trial.source)
        with contextlib.suppress(Exception):
            for value in trial.arguments:
                if type(value) is io.BytesIO:
                    value.seek(0)  # What is saved again would add to it.
            trial.run()
        values.restore_settings()
    announce("")


def _steady_growth(trials, rounds, announce):
    """Something that changes in every round, and with every repeat. A cache stops growing."""
    arguments = [value for trial in trials for value in trial.arguments]
    # Small integers are shared with the code that counts.
    watched = [*_SINGLETONS, *(x for x in arguments if type(x) is not int or abs(x) > 256)]
    suspects = range(len(_MEASURES) + len(watched))
    for repeats in rounds:
        growth = _growth(trials, repeats, watched, announce)
        suspects = [i for i in suspects if abs(growth[i]) >= repeats]
        if not suspects:
            return None
    names = [*_MEASURES, *(f"references to a {type(value).__name__}" for value in watched)]
    return f"leaks {names[suspects[-1]]}: {growth[suspects[-1]]:+} in {repeats} calls"


def leaks(trials, announce):
    """Repeats the calls together, and if that leaks, one by one. Yields (source, description)."""
    if _steady_growth(trials, (1, 1, 2), announce):
        for trial in trials:
            if description := _steady_growth([trial], (2, 16, 300), announce):
                yield trial.source, description
