"""The functions of MXNet's opperf. Their times are in milliseconds, and their memory in kB."""

from __future__ import annotations

import math
import operator
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from . import _flags, _op_timing, _runner
from ._libraries import LIBRARIES, Settings
from ._memory import available_bytes
from ._op_timing import MEMORY, Result, distribution
from ._results import NOT_INSTALLED, Failure, Timing
from ._suites import UsageError, _ops
from ._suites._ops import _binding, _cases, _large_tensors, _listing, _table
from ._suites._ops._listing import Op

Ops = str | Callable[..., Any] | Iterable[str | Callable[..., Any]]
Results = dict[str, list[Result]]


def run_performance_test(
    ops: Ops,
    inputs: Sequence[Mapping[str, Any]],
    run_backward: bool = True,
    dtype: Any = "float32",
    ctx: str = "cpu",
    profiler: str = "native",
    warmup: int = 10,
    runs: int = 50,
) -> list[Results]:
    """Times each op on each of the inputs, and gives `{name: [a result per input]}` for each op.

    An op is a name, a function of Jiffy's, or any function of Jiffy's arrays. Each of `inputs` maps
    its parameters to a shape (a tuple), a list, an array or a plain value. A result has `inputs`,
    `avg_time_forward_NAME` and `avg_time_backward_NAME` in milliseconds, and
    `max_storage_mem_alloc_cpu/0` in kB. `profiler="python"` adds percentiles.
    """
    dtype, profiler, warmup, runs = _checked(dtype, profiler, warmup, runs)
    _require_cpu(ctx)
    listed = [inputs] if isinstance(inputs, Mapping) else inputs
    if not isinstance(listed, Sequence) or not listed:
        raise UsageError(f"inputs must be a list of one or more dicts, got {inputs!r}")
    trials = [
        (name, [_op_timing.on_inputs(op, _dict("each input", each), dtype) for each in listed])
        for name, op in _resolve(ops)
    ]
    # Every call is tried before any is timed. Making its arrays twice spares holding them all.
    for _, makers in trials:
        for make in makers:
            make(run_backward)
    return [
        {name: [make(run_backward).time(name, profiler, warmup, runs) for make in makers]}
        for name, makers in trials
    ]


def run_op_benchmarks(
    ops: Ops, dtype: Any, ctx: str, profiler: str, int64_tensor: bool | str, warmup: int, runs: int
) -> Results:
    """Times ops, or whole categories, on their default inputs, and gives `{name: [result]}`.

    The backward pass is timed where there is one. With `int64_tensor`, True or "on", operands have
    2**32 elements. The results are those of `run_performance_test`.
    """
    dtype, profiler, warmup, runs = _checked(dtype, profiler, warmup, runs)
    _require_cpu(ctx)
    switch = str(int64_tensor).lower()
    if switch not in ("on", "off", "true", "false"):
        raise UsageError(f"int64_tensor must be 'on', 'off' or a bool, got {int64_tensor!r}")
    large = switch in ("on", "true")
    chosen = _distinct(_resolve(ops, categories=True))
    if large and (reason := _large_tensors.lack_of_memory(dtype)):
        raise UsageError(reason)
    able = {
        name: op
        for name, op in chosen.items()
        if _binding.exists_in(op, dtype) and (not large or _cases.repeats_by_rows(op, dtype))
    }
    if len(able) < len(chosen):
        left = ", ".join(name for name in chosen if name not in able)
        message = f"there are no {'large' if large else 'default'} inputs in {dtype} for {left}"
        if not able:
            raise UsageError(message)
        warnings.warn(message, stacklevel=2)
    return {
        name: [_op_timing.on_defaults(op, dtype, large).time(name, profiler, warmup, runs)]
        for name, op in able.items()
    }


def run_benchmark_operator(
    name: Ops,
    size: Sequence[int] = (128, 128),
    additional_inputs: Mapping[str, Any] | None = None,
    dtype: Any = "float32",
    run_backward: bool = False,
    ctx: str = "cpu",
    warmup: int = 10,
    runs: int = 50,
    profiler: str = "native",
) -> dict[str, Results]:
    """Times an op in each installed library, and prints and gives `{library: {name: [result]}}`.

    Its arrays have the shape `size` where it allows that. `additional_inputs` sets or replaces
    parameters, as in `run_performance_test`. A library that fails has `failure_forward_NAME` or
    `failure_backward_NAME` in place of a time.
    """
    dtype, profiler, warmup, runs = _checked(dtype, profiler, warmup, runs)
    settings = Settings(warmup=warmup, device=_device(ctx), profiler=profiler, isolate=True)
    shape = _shape(size)
    given = _dict("additional_inputs", {} if additional_inputs is None else additional_inputs)
    ops = _distinct(_resolve(name))
    shown, cases = {}, []
    for title, op in ops.items():
        chosen = _binding.interpreted(op, given, dtype)
        if not _binding.exists_in(op, dtype, chosen):
            raise UsageError(f"there are no default inputs in {dtype} for {title}")
        # If the call is wrong, Jiffy's own error says best how.
        shown[title] = _op_timing.on_defaults(op, dtype, size=shape, chosen=chosen).inputs
        cases += _cases.cases_of(op, dtype, shape, chosen, backward=run_backward)
    suite = replace(_ops.BARE, cases=lambda: [replace(case, left_out=()) for case in cases])
    libraries = [LIBRARIES[each] for each in suite.libraries]
    run = _runner.measure([suite], libraries, runs, lambda *progress: None, settings)

    rows = {row.case: row.cells for each in run.suites for row in each.rows}
    found: dict[str, Results] = {}
    for library, state in run.libraries.items():
        if isinstance(state, Failure) and state.label == NOT_INSTALLED:
            continue
        for title, op in ops.items():
            forward = state if isinstance(state, Failure) else rows.get(op.name, {}).get(library)
            if forward is not None:
                both = rows.get(f"{op.name} backward", {}).get(library)
                result = {"inputs": shown[title], **_cells(title, forward, both, profiler)}
                found.setdefault(library.name, {})[title] = [result]
                print(f"{library.title}: { ({title: [result]}) }")
    if run.interrupted:
        raise KeyboardInterrupt
    return found


def _cells(
    name: str, forward: Timing | Failure, both: Timing | Failure | None, profiler: str
) -> Result:
    if isinstance(forward, Failure):
        return {f"failure_forward_{name}": str(forward)}
    mean = statistics.fmean(forward.samples)
    result: Result = {f"avg_time_forward_{name}": mean * 1e3}
    if forward.kernel_seconds is not None:
        result[f"avg_kernel_time_forward_{name}"] = forward.kernel_seconds * 1e3
    whole = forward
    if isinstance(both, Failure):
        result[f"failure_backward_{name}"] = str(both)
    elif both is not None:
        whole = both
        # A lazy library's backward pass cannot be run, and so timed, by itself.
        result[f"avg_time_backward_{name}"] = max(0, statistics.fmean(both.samples) - mean) * 1e3
        result[f"avg_time_forward_backward_{name}"] = statistics.fmean(both.samples) * 1e3
    if profiler == "python":
        result |= distribution(name, whole.single_calls)
    if whole.peak_bytes is not None:
        result[MEMORY] = whole.peak_bytes / 1e3
    return result


def _resolve(ops: Ops, categories: bool = False) -> list[tuple[str, Op]]:
    """Each op with the name that its results get."""
    several = isinstance(ops, Iterable) and not isinstance(ops, str) and not callable(ops)
    found: list[tuple[str, Op]] = []
    for op in ops if several else [ops]:  # type: ignore[union-attr]
        if isinstance(op, str) and categories and _listing.category_of(op):
            found += [(each.name, each) for each in _listing.select([op])]
        elif isinstance(op, str):
            found.append((op, _listing.find(op)))
        elif callable(op):
            name = getattr(getattr(op, "func", op), "__name__", type(op).__name__)
            found.append((name, _listing.identify(op) or Op((name,), "", op, {})))
        else:
            raise UsageError(f"an op is a name or a function, got {op!r}")
    if not found:
        raise UsageError("no op was given")
    return found


def _distinct(ops: list[tuple[str, Op]]) -> dict[str, Op]:
    """Ops that have default inputs, by name. `cross` and `linalg.cross` must not share one."""
    found: dict[str, Op] = {}
    for name, op in ops:
        if not op.category or op.name not in _table.DEFAULTS:
            raise UsageError(
                f"{name} has no default inputs: give it some with run_performance_test"
            )
        shared = any(name == other and op is not each for other, each in ops)
        found[op.name if shared else name] = op
    return found


def _dict(what: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{what} must be a dict from parameters to values, got {value!r}")
    return value


def _shape(size: Any) -> tuple[int, ...]:
    try:
        shape = tuple(map(operator.index, size if isinstance(size, Iterable) else [size]))
    except TypeError:
        shape = ()
    if not shape or min(shape) < 1:
        raise UsageError(
            f"size must be a shape of positive integers, like (128, 128): got {size!r}"
        )
    if 8 * math.prod(shape) > available_bytes():
        raise UsageError(f"arrays of size {shape} do not fit in the available memory")
    return shape


def _checked(dtype: Any, profiler: Any, warmup: Any, runs: Any) -> tuple[str, str, int, int]:
    if str(profiler).lower() not in ("native", "python"):
        raise UsageError(f"profiler must be 'native' or 'python', got {profiler!r}")
    for name, count, least in (("warmup", warmup, 0), ("runs", runs, 1)):
        if isinstance(count, bool) or not hasattr(count, "__index__") or count < least:
            raise UsageError(f"{name} must be an integer of at least {least}, got {count!r}")
    return _ops.checked_dtype(dtype), str(profiler).lower(), int(warmup), int(runs)


def _device(ctx: object) -> str:
    if name := _flags.device_named(str(ctx)):
        return name
    raise UsageError(f"ctx must be 'cpu' or 'gpu', which is the first GPU: got {ctx!r}")


def _require_cpu(ctx: object) -> None:
    if str(ctx).lower().startswith("gpu") or _device(ctx) != "cpu":
        raise UsageError(
            f"Jiffy runs on the CPU alone, so ctx must be 'cpu', not {ctx!r}. "
            "run_benchmark_operator can time the libraries that have a GPU"
        )
