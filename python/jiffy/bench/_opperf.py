"""The functions of MXNet's opperf. Their times are in milliseconds, and their memory in kB."""

import functools
import importlib
import math
import operator
import statistics
import time
import timeit
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from . import _adapters, _runner
from ._libraries import LIBRARIES, Settings, device_named
from ._machine import available_bytes
from ._results import NOT_INSTALLED, Failure, Timing
from ._statistics import PERCENTILES
from ._suites import UsageError
from ._suites import ops as suite
from ._suites.ops import inputs as table
from ._suites.ops import listing, programs
from ._suites.ops.listing import Op

jf: Any = importlib.import_module("jiffy")

Ops = str | Callable[..., Any] | Iterable[str | Callable[..., Any]]
Result = dict[str, Any]
Results = dict[str, list[Result]]

_MEMORY = "max_storage_mem_alloc_cpu/0"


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
    dtype, method = _checked(dtype, profiler, warmup, runs, ctx, on_jiffy=True)
    listed = [inputs] if isinstance(inputs, Mapping) else inputs
    if not isinstance(listed, Sequence) or not listed:
        raise UsageError(f"inputs must be a list of one or more dicts, got {inputs!r}")

    def trials(op: Op) -> Iterable[_Trial]:
        return (_on_inputs(op, _dict("each input", each), dtype, run_backward) for each in listed)

    # Every call is tried before any is timed. Making its arrays twice spares holding them all.
    for _, op in (chosen := _resolve(ops)):
        all(trials(op))
    return [{name: [each.time(name, *method) for each in trials(op)]} for name, op in chosen]


def run_op_benchmarks(
    ops: Ops, dtype: Any, ctx: str, profiler: str, int64_tensor: bool | str, warmup: int, runs: int
) -> Results:
    """Times ops, or whole categories, on their default inputs, and gives `{name: [result]}`.

    The backward pass is timed where there is one. With `int64_tensor`, True or "on", operands have
    2**32 elements. The results are those of `run_performance_test`.
    """
    dtype, method = _checked(dtype, profiler, warmup, runs, ctx, on_jiffy=True)
    if (switch := str(int64_tensor).lower()) not in ("on", "off", "true", "false"):
        raise UsageError(f"int64_tensor must be 'on', 'off' or a bool, got {int64_tensor!r}")
    large, chosen = switch in ("on", "true"), _distinct(_resolve(ops, categories=True))
    if large and (reason := programs.lack_of_memory(dtype)):
        raise UsageError(reason)
    able = {name: op for name, op in chosen.items() if op.exists_in(dtype)}
    able = {name: op for name, op in able.items() if not large or suite.repeats_by_rows(op, dtype)}
    if left := ", ".join(name for name in chosen if name not in able):
        message = f"there are no {'large' if large else 'default'} inputs in {dtype} for {left}"
        if not able:
            raise UsageError(message)
        warnings.warn(message, stacklevel=2)
    return {name: [_on_defaults(op, dtype, large).time(name, *method)] for name, op in able.items()}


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
    dtype, (profiler, warmup, runs) = _checked(dtype, profiler, warmup, runs, ctx)
    settings = Settings(None, warmup, device_named(str(ctx)), profiler, isolate=True)
    shape = _shape(size)
    given = _dict("additional_inputs", {} if additional_inputs is None else additional_inputs)
    ops, shown, cases = _distinct(_resolve(name)), {}, []
    for title, op in ops.items():
        if not op.exists_in(dtype, chosen := op.interpreted(given, dtype)):
            raise UsageError(f"there are no default inputs in {dtype} for {title}")
        # If the call is wrong, Jiffy's own error says best how.
        shown[title] = _on_defaults(op, dtype, size=shape, chosen=chosen).inputs
        cases += suite.cases_of(op, dtype, shape, chosen, backward=run_backward)
    work = replace(suite.OPS, plan=lambda: [replace(case, left_out=()) for case in cases])
    libraries = [LIBRARIES[each] for each in work.libraries]
    run = _runner.measure([work], libraries, runs, lambda *progress: None, settings)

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


def _cells(name: str, forward: Timing | Failure, both: Any, profiler: str) -> Result:
    if isinstance(forward, Failure):
        return {f"failure_forward_{name}": str(forward)}
    mean = statistics.fmean(forward.samples)
    result: Result = {f"avg_time_forward_{name}": mean * 1e3}
    if forward.kernel_seconds is not None:
        result[f"avg_kernel_time_forward_{name}"] = forward.kernel_seconds * 1e3
    whole = both if isinstance(both, Timing) else forward
    if isinstance(both, Failure):
        result[f"failure_backward_{name}"] = str(both)
    elif both is not None:
        # A lazy library's backward pass cannot be run, and so timed, by itself.
        result[f"avg_time_backward_{name}"] = max(0, statistics.fmean(both.samples) - mean) * 1e3
        result[f"avg_time_forward_backward_{name}"] = statistics.fmean(both.samples) * 1e3
    if profiler == "python":
        result |= _distribution(name, whole.single_calls)
    if whole.peak_bytes is not None:
        result[_MEMORY] = whole.peak_bytes / 1e3
    return result


def _distribution(name: str, seconds: Sequence[float]) -> Result:
    """The keys of opperf's Python profiler, with percentiles interpolated as it has them."""
    tail = {f"p{x}_time_{name}": float(np.percentile(seconds, x)) * 1e3 for x in PERCENTILES}
    return {f"avg_time_{name}": statistics.fmean(seconds) * 1e3, **tail}


class _Trial(NamedTuple):
    """A call of Jiffy's in this process, which is known to work."""

    inputs: dict[str, Any]
    passes: dict[str, Callable[[], Any]]
    """By direction."""
    is_op: bool
    new_bytes: int
    """In the results. The profiler misses those that are made without an op, as by `ones`."""

    def time(self, name: str, profiler: str, warmup: int, runs: int) -> Result:
        result: Result = {"inputs": self.inputs}
        singles, made, calls = [], 0, runs if profiler == "native" else 1
        for direction, function in self.passes.items():
            timer, key = timeit.Timer(function, timer=time.perf_counter), f"{direction}_{name}"
            timer.timeit(warmup)
            if profiler == "python":
                singles.append(timer.repeat(runs, 1))
                result[f"avg_time_{key}"] = statistics.fmean(singles[-1]) * 1e3
            with jf.profile(max_events=0) as profile:
                timer.timeit(calls)
            made += sum(row.bytes for row in profile.rows) // calls
            if profiler == "native":
                # Around an op there is only our loop, but a user's Python is part of the function.
                seconds = profile.seconds - (profile.python_seconds if self.is_op else 0)
                result[f"avg_time_{key}"] = seconds / runs * 1e3
                result[f"avg_kernel_time_{key}"] = profile.kernel_seconds / runs * 1e3
        if singles:
            result |= _distribution(name, [sum(each) for each in zip(*singles, strict=True)])
        return result | {_MEMORY: max(made, self.new_bytes) / 1e3}


def _on_inputs(op: Op, inputs: Mapping[str, Any], dtype: str, backward: bool) -> _Trial:
    chosen, given = op.interpreted(inputs, dtype), op.renamed(inputs)
    if op.defaults.get("dtype") is table.DTYPE:
        chosen.setdefault("dtype", dtype)
    call = op.bind(chosen, programs.SIZE, dtype)
    # Jiffy's own arrays are used as they are, with their dtype and strides.
    own = {name: x for name, x in given.items() if isinstance(x, jf.Array) and not call.writes}
    trial = _trial(op, call, backward, own)
    return trial._replace(inputs=dict(zip(inputs, map(trial.inputs.get, given), strict=True)))


def _on_defaults(
    op: Op, dtype: str, large: bool = False, size: table.Shape = programs.SIZE, chosen: Any = ()
) -> _Trial:
    call = op.bind(op.filled(size) | dict(chosen), size, dtype)
    pullback = suite.may_have_gradient(op) and _trial(op, call, True, {}).passes.get("backward")
    # A step function's gradient is 0, which Jiffy finds without a backward pass.
    has_slope = bool(pullback and any(each.any() for each in _adapters.leaves(pullback())))
    return _trial(op, replace(call, large=suite.resized(op) if large else {}), has_slope, {})


def _is_inexact(value: Any) -> bool:
    return isinstance(value, jf.Array) and jf.issubdtype(value.dtype, jf.inexact)


def _trial(op: Op, call: programs.Call, backward: bool, own: Mapping[str, Any]) -> _Trial:
    def shown(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [shown(f"{name}_{i}", item) for i, item in enumerate(value)]
        return call.large.get(name, value.shape if isinstance(value, np.ndarray) else value)

    def differentiated(*arrays: Any) -> list[Any]:
        outputs = jf.tree.leaves(programs.define(primals, body, scope)(*arrays))
        if op.category and op.name in table.DIFFERENTIATED_OUTPUT and len(outputs) > 1:
            return [outputs[table.DIFFERENTIATED_OUTPUT[op.name]]]
        return [each for each in outputs if _is_inexact(each)]

    place = functools.partial(call.place, _adapters.load(".jiffy"))
    arrays = {name: own[name] if name in own else place(name, x) for name, x in call.arrays.items()}
    body = [*call.gathering(), f"return _function({call.passing})"]
    scope = {**call.arguments, **call.large, **arrays, "_function": op.function}
    passes = {"forward": programs.define([], body, scope)}
    outputs = [y for y in jf.tree.leaves(passes["forward"]()) if isinstance(y, jf.Array)]
    new = [y.nbytes for y in outputs if not any(jf.may_share_memory(y, x) for x in arrays.values())]
    primals = {name: x for name, x in arrays.items() if _is_inexact(x)}
    if backward and primals and "out" not in arrays and any(map(_is_inexact, outputs)):
        del outputs
        try:
            outputs, pullback = jf.vjp(differentiated, *primals.values())
            normal = jf.random.default_rng(0).normal
            cotangents = [normal(size=y.shape).astype(y.dtype, copy=False) for y in outputs]
            pullback(cotangents)
            passes["backward"] = functools.partial(pullback, cotangents)
        except jf.TransformError:
            if not op.category:
                raise
    inputs = {name: shown(name, value) for name, value in call.arguments.items()}
    return _Trial(inputs, passes, bool(op.category), sum(new))


def _resolve(ops: Ops, categories: bool = False) -> list[tuple[str, Op]]:
    """Each op with the name that its results get."""
    several = isinstance(ops, Iterable) and not isinstance(ops, str) and not callable(ops)
    found: list[tuple[str, Op]] = []
    for op in ops if several else [ops]:  # type: ignore[union-attr]
        if isinstance(op, str) and categories and listing.category_of(op):
            found += [(each.name, each) for each in listing.select([op])]
        elif isinstance(op, str):
            found.append((op, listing.find(op)))
        elif callable(op):
            name = getattr(getattr(op, "func", op), "__name__", type(op).__name__)
            found.append((name, listing.identify(op, name)))
        else:
            raise UsageError(f"an op is a name or a function, got {op!r}")
    if not found:
        raise UsageError("no op was given")
    return found


def _distinct(ops: list[tuple[str, Op]]) -> dict[str, Op]:
    """Ops that have default inputs, by name. `cross` and `linalg.cross` must not share one."""
    shared = {name for name, op in ops for other, each in ops if name == other and op is not each}
    return {op.name if name in shared else name: listing.covered(op, name) for name, op in ops}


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
        wanted = "a shape of positive integers, like (128, 128)"
        raise UsageError(f"size must be {wanted}: got {size!r}")
    if 8 * math.prod(shape) > available_bytes():
        raise UsageError(f"arrays of size {shape} do not fit in the available memory")
    return shape


def _checked(
    dtype: Any, profiler: Any, warmup: Any, runs: Any, ctx: Any, on_jiffy: bool = False
) -> tuple[str, tuple[str, int, int]]:
    if str(profiler).lower() not in ("native", "python"):
        raise UsageError(f"profiler must be 'native' or 'python', got {profiler!r}")
    for name, count, least in (("warmup", warmup, 0), ("runs", runs, 1)):
        if isinstance(count, bool) or not hasattr(count, "__index__") or count < least:
            raise UsageError(f"{name} must be an integer of at least {least}, got {count!r}")
    dtype, device = suite.checked_dtype(dtype), device_named(str(ctx))
    if on_jiffy and (device == "gpu" or str(ctx).lower().startswith("gpu")):
        raise UsageError(
            f"Jiffy runs on the CPU alone, so ctx must be 'cpu', not {ctx!r}. "
            "run_benchmark_operator can time the libraries that have a GPU"
        )
    if not device:
        raise UsageError(f"ctx must be 'cpu' or 'gpu', which is the first GPU: got {ctx!r}")
    return dtype, (str(profiler).lower(), int(warmup), int(runs))
