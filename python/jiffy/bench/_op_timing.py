"""Timing one call of Jiffy's in this process, forward and backward apart."""

from __future__ import annotations

import functools
import importlib
import statistics
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._adapters import leaves
from ._suites._ops import _binding, _cases, _large_tensors, _table
from ._suites._ops._call import Call, define
from ._suites._ops._listing import Op
from ._suites._ops._operands import Shape
from ._suites._ops._program import place

jf: Any = importlib.import_module("jiffy")

Result = dict[str, Any]
MEMORY = "max_storage_mem_alloc_cpu/0"


def distribution(name: str, seconds: Sequence[float]) -> Result:
    """The keys of opperf's Python profiler, with percentiles interpolated as it has them."""
    return {f"avg_time_{name}": statistics.fmean(seconds) * 1e3} | {
        f"p{percent}_time_{name}": float(np.percentile(seconds, percent)) * 1e3
        for percent in (50, 90, 99)
    }


@dataclass(frozen=True)
class Trial:
    """A call that is known to work."""

    inputs: dict[str, Any]
    passes: dict[str, Callable[[], object]]
    """By direction."""
    is_op: bool
    new_bytes: int
    """In the results. The profiler misses those that are made without an op, as by `ones`."""

    def time(self, name: str, profiler: str, warmup: int, runs: int) -> Result:
        result: Result = {"inputs": self.inputs}
        singles, made = [], 0
        for direction, function in self.passes.items():
            timer = timeit.Timer(function, timer=time.perf_counter)
            timer.timeit(warmup)
            if profiler == "python":
                singles.append(timer.repeat(runs, 1))
                result[f"avg_time_{direction}_{name}"] = statistics.fmean(singles[-1]) * 1e3
            calls = runs if profiler == "native" else 1
            with jf.profile(max_events=0) as profile:
                timer.timeit(calls)
            made += sum(row.bytes for row in profile.rows) // calls
            if profiler == "native":
                # Around an op there is only our loop, but a user's Python is part of the function.
                seconds = profile.seconds - (profile.python_seconds if self.is_op else 0)
                result[f"avg_time_{direction}_{name}"] = seconds / runs * 1e3
                result[f"avg_kernel_time_{direction}_{name}"] = profile.kernel_seconds / runs * 1e3
        if singles:
            result |= distribution(name, [sum(each) for each in zip(*singles, strict=True)])
        return result | {MEMORY: max(made, self.new_bytes) / 1e3}


def on_inputs(op: Op, inputs: Mapping[str, Any], dtype: str) -> Callable[[bool], Trial]:
    """A function that makes the trial, given whether it is to go backward too."""
    chosen = _binding.interpreted(op, inputs, dtype)
    if _binding.defaults_of(op).get("dtype") is _table.DTYPE:
        chosen.setdefault("dtype", dtype)
    given = _binding.renamed(op, inputs)

    def make(backward: bool) -> Trial:
        call = _binding.bind(op, chosen, _cases.SIZE, dtype)
        # Jiffy's own arrays are used as they are, with their dtype and strides.
        own = {name: x for name, x in given.items() if isinstance(x, jf.Array) and not call.writes}
        shown = {key: _shown(call.arguments[name]) for key, name in zip(inputs, given, strict=True)}
        return _trial(op, call, shown, own, backward=backward)

    return make


def on_defaults(
    op: Op,
    dtype: str,
    large: bool = False,
    size: Shape = _cases.SIZE,
    chosen: Mapping[str, Any] | None = None,
) -> Trial:
    call = _binding.bind(op, _binding.filled(op, size) | dict(chosen or {}), size, dtype)
    backward = _cases.may_have_gradient(op) and _has_slope(op, call)
    shown = {name: _shown(value) for name, value in call.arguments.items()}
    if large:
        call.large = _cases.resized(op, _large_tensors.size_for(size))
        for name, value in shown.items():
            if isinstance(value, list):
                shown[name] = [call.large.get(f"{name}_{i}", x) for i, x in enumerate(value)]
            else:
                shown[name] = call.large.get(name, value)
    return _trial(op, call, shown, {}, backward=backward)


def _has_slope(op: Op, call: Call) -> bool:
    """A step function's gradient is 0, which Jiffy finds without a backward pass."""
    backward = _trial(op, call, {}, {}, backward=True).passes.get("backward")
    return backward is not None and any(each.any() for each in leaves(backward()))


def _shown(value: Any) -> Any:
    if isinstance(value, list):
        return [_shown(item) for item in value]
    return value.shape if isinstance(value, np.ndarray) else value


def _is_inexact(value: Any) -> bool:
    return isinstance(value, jf.Array) and jf.issubdtype(value.dtype, jf.inexact)


def _trial(
    op: Op, call: Call, shown: dict[str, Any], own: Mapping[str, Any], *, backward: bool
) -> Trial:
    adapter = _cases.adapter_of("jiffy")
    arrays = {
        name: own[name] if name in own else place(adapter, call.dtype, x, call.large.get(name))
        for name, x in call.arrays().items()
    }
    body = [*call.gathering(), f"return _function({', '.join(call.passing)})"]
    scope = {**call.arguments, **call.large, **arrays, "_function": op.function}
    forward = define([], body, scope)
    outputs = jf.tree.leaves(forward())
    new_bytes = sum(
        y.nbytes
        for y in outputs
        if isinstance(y, jf.Array) and not any(jf.may_share_memory(y, x) for x in arrays.values())
    )
    passes: dict[str, Callable[[], object]] = {"forward": forward}
    primals = {name: x for name, x in arrays.items() if _is_inexact(x)}
    if backward and primals and "out" not in arrays and any(map(_is_inexact, outputs)):
        del outputs
        function = define(list(primals), body, scope)
        try:
            passes["backward"] = _pullback(op, function, list(primals.values()))
        except jf.TransformError:
            if not op.category:
                raise
    return Trial(shown, passes, is_op=bool(op.category), new_bytes=new_bytes)


def _pullback(op: Op, function: Callable[..., Any], primals: list[Any]) -> Callable[[], object]:
    def differentiated(*arrays: Any) -> list[Any]:
        outputs = jf.tree.leaves(function(*arrays))
        if op.category and op.name in _table.DIFFERENTIATED_OUTPUT and len(outputs) > 1:
            return [outputs[_table.DIFFERENTIATED_OUTPUT[op.name]]]
        return [each for each in outputs if _is_inexact(each)]

    outputs, pullback = jf.vjp(differentiated, *primals)
    random = jf.random.default_rng(0)
    cotangents = [random.normal(size=x.shape).astype(x.dtype, copy=False) for x in outputs]
    pullback(cotangents)
    return functools.partial(pullback, cotangents)
