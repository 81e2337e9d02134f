"""Measuring code in any array library.

`timeit` is for a function, `Stopwatch` for the sections of a loop, and `run_*` for single ops.
"""

# Workers load this directory under another name, so that a peer's process needs neither Jiffy's
# extension nor Jiffy's interpreter. Hence every import inside the package is relative, none
# reaches above it, and a public name is imported only when it is first used.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._forcing import register_lazy
    from ._measurement import Measurement
    from ._opperf import run_benchmark_operator, run_op_benchmarks, run_performance_test
    from ._stopwatch import Section, Stopwatch
    from ._suites import UsageError
    from ._timeit import Timer, timeit

_HOMES = {"Measurement": "._measurement", "UsageError": "._suites", "register_lazy": "._forcing"}
_HOMES |= dict.fromkeys(("Section", "Stopwatch"), "._stopwatch")
_HOMES |= dict.fromkeys(("Timer", "timeit"), "._timeit")

__all__ = ["Measurement", "Section", "Stopwatch", "Timer", "UsageError", "register_lazy", "timeit"]
__all__ += ["run_benchmark_operator", "run_op_benchmarks", "run_performance_test"]

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        home = importlib.import_module(_HOMES.get(name, "._opperf"), __name__)
        return globals().setdefault(name, getattr(home, name))


def __dir__() -> list[str]:
    """Includes what has not loaded yet."""
    return sorted({*globals(), *__all__})


del TYPE_CHECKING  # Whatever has no underscore is public.
