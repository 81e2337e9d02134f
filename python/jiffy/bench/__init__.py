"""Measuring code in any array library.

`timeit` is for a function, `Stopwatch` for the sections of a loop, and `run_*` for single ops.
"""

# Workers load this directory under another name, so that a peer's process needs neither Jiffy's
# extension nor Jiffy's interpreter. Hence every import inside the package is relative, none
# reaches above it, and a public name is imported only when it is first used.

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._forcing import register_lazy
    from ._measurement import Measurement
    from ._opperf import run_benchmark_operator, run_op_benchmarks, run_performance_test
    from ._stopwatch import Section, Stopwatch
    from ._suites import UsageError
    from ._timeit import Timer, timeit

__all__ = [
    "Measurement",
    "Section",
    "Stopwatch",
    "Timer",
    "UsageError",
    "register_lazy",
    "run_benchmark_operator",
    "run_op_benchmarks",
    "run_performance_test",
    "timeit",
]

_HOMES = {
    "Measurement": "._measurement",
    "Section": "._stopwatch",
    "Stopwatch": "._stopwatch",
    "Timer": "._timeit",
    "UsageError": "._suites",
    "register_lazy": "._forcing",
    "run_benchmark_operator": "._opperf",
    "run_op_benchmarks": "._opperf",
    "run_performance_test": "._opperf",
    "timeit": "._timeit",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value


def __dir__() -> list[str]:
    """Includes what has not loaded yet."""
    return sorted({*globals(), *__all__})


del annotations, TYPE_CHECKING  # Whatever has no underscore is public.
