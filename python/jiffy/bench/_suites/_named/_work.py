"""Running a job on any library, and working out what it must give.

A compiler is given one operation, and is called once for each. It never sees two together, so it
cannot merge repeats or fold a chain.
"""

from __future__ import annotations

import dataclasses
import math
import re
from typing import Any

import numpy as np

from ..._adapters import Adapter, Function, Unsupported, _numpy, unchanged
from ..._timing import WARM_UP_CALLS, Program
from .. import Case, _large
from ._table import Job

# Where an array has these, they spare NumPy a microsecond of Python.
_METHODS = ("sum", "argmax", "cumsum")


def _operands(job: Job) -> list[Any]:
    """Before any transposition. A chain's values stay normal and finite, even in float16."""

    def draw(index: int, *bounds: float) -> Any:
        return _large.draw(index, job.sizes[index], job.dtype, bounds or None)

    def signed(index: int, low: float, high: float) -> Any:
        values = draw(index, low, high)
        return np.where(_large.draw(index + 2, values.shape, "int8", (0, 2)), values, -values)

    if job.name == "mul":
        return [signed(0, 0.97, 1.03), signed(1, 0.5, 1.5)]
    if job.name == "scalar_mul":
        return [signed(0, 0.5, 1.5)]
    if job.name == "matmul_square":
        # A row adds up to about 1.125, so each product is that much larger than the last.
        side = job.shapes[0][-1]
        return [draw(0, 0.75 / side, 1.5 / side)]
    operands = [draw(index) for index in range(len(job.sizes))]
    if job.name == "cross_entropy":
        examples, classes = job.shapes[0]
        operands.append(_large.draw(1, (examples, 1), "int64", (0, classes)))
    if job.name == "rope":
        # As arguments, or a compiler would work the angles out once.
        *_, positions, features = job.shapes[0]
        wide = np.promote_types(operands[0].dtype, np.float32)
        operands += [
            np.arange(positions, dtype=wide)[:, None],
            np.arange(features // 2, dtype=wide),
        ]
    return operands


def _composed_softmax(adapter: Adapter) -> Function:
    exp, largest, total = map(adapter.function, ("exp", "max", "sum"))

    def softmax(x: Any, axis: Any) -> Any:
        powers = exp(x - largest(x, axis=axis, keepdims=True))
        return powers / total(powers, axis=axis, keepdims=True)

    return softmax


def _cross_entropy(adapter: Adapter) -> Function:
    logsumexp, take, mean = map(adapter.function, ("logsumexp", "take_along_axis", "mean"))
    return lambda x, targets: mean(logsumexp(x, axis=1, keepdims=True) - take(x, targets, axis=1))


def _rope(adapter: Adapter) -> Function:
    exp, cos, sin, stack, reshape = map(adapter.function, ("exp", "cos", "sin", "stack", "reshape"))

    def rope(x: Any, positions: Any, pairs: Any) -> Any:
        angles = positions * exp(pairs * (-math.log(10000) / pairs.shape[0]))
        cosines, sines = cos(angles), sin(angles)
        if x.dtype != angles.dtype:
            cosines, sines = adapter.cast(cosines, x.dtype), adapter.cast(sines, x.dtype)
        even, odd = x[..., ::2], x[..., 1::2]
        rotated = [even * cosines - odd * sines, even * sines + odd * cosines]
        return reshape(stack(rotated, axis=-1), x.shape)

    return rope


def _linear(adapter: Adapter) -> Function:
    return adapter.functions.get("linear") or (lambda x, w, b: x @ w.T + b)


def _largest(adapter: Adapter) -> Function:
    if own := adapter.functions.get("largest"):
        return own
    topk = adapter.function("topk")
    return lambda x, k, axis: topk(x, k, axis=axis)[0]


_COMPOSED = {
    "composed_softmax": _composed_softmax,
    "cross_entropy": _cross_entropy,
    "rope": _rope,
    "linear": _linear,
    "largest": _largest,
}


class _Source:
    """A job as source for one library, and the variables that it uses."""

    def __init__(self, adapter: Adapter, job: Job, arrays: list[Any]) -> None:
        self.adapter = adapter
        self.job = job
        self.variables: dict[str, Any] = {"finish": adapter.finish}
        operands = []
        for index, array in enumerate(arrays):
            name, order = f"x{index}", job.transpose(index)
            if order and adapter.has_views:
                array, order = adapter.function("transpose")(array, order), ()
                adapter.finish(array)
            self.variables[name] = array
            operands.append(f"transpose({name}, {order})" if order else name)
        self.is_chain = job.benchmark.is_chain and job.operations > 1
        self.start = self._bound(operands[-1]) if self.is_chain else operands[-1]
        self.operation = self._compiled(self._bound(self._spelt(operands, arrays[0])))

    def _spelt(self, operands: list[str], sample: Any) -> str:
        job = self.job
        source = job.benchmark.fused if job.fused else job.benchmark.source
        name = source.partition("(")[0]
        if name in _METHODS and hasattr(sample, name):
            source = re.sub(r"^\w+\(\{0\}(, )?", f"{{0}}.{name}(", source)
        return source.format(
            *operands,
            y="y" if self.is_chain else self.start,
            axis=job.axes[0] if len(job.axes) == 1 else tuple(job.axes),
            count=job.count if job.axes else 0,
        )

    def _bound(self, source: str) -> str:
        """Looks up the functions that `source` calls."""
        for name in re.findall(r"(?<![.\w])(\w+)\(", source):
            compose = _COMPOSED.get(name)
            self.variables[name] = compose(self.adapter) if compose else self.adapter.function(name)
        return source

    def _compiled(self, source: str) -> str:
        if self.adapter.compile is unchanged:
            return source
        parameters = ", ".join(sorted(set(re.findall(r"\b(?:x\d|y)\b", source))))
        function = eval(f"lambda {parameters}: {source}", dict(self.variables))
        self.variables["compiled"] = self.adapter.compile(function)
        return f"compiled({parameters})"

    def _call(self, operations: int) -> tuple[str, str]:
        """Statements, and then the expression that gives all that must be forced."""
        if self.is_chain:
            return f"y = {self.start}\nfor _ in range({operations}): y = {self.operation}\n", "y"
        if self.job.operations == 1:
            return "", self.operation
        return "", f"[{self.operation} for _ in range({operations})]"

    @property
    def statement(self) -> str:
        steps, value = self._call(self.job.operations)
        return steps + self.adapter.finishing(value)

    def run(self, operations: int) -> Any:
        """The last operation's result."""
        steps, value = self._call(operations)
        names = dict(self.variables)
        exec(f"{steps}result = {value}", names)
        self.adapter.finish(names["result"])
        return names["result"] if self.is_chain or self.job.operations == 1 else names["result"][-1]


def _comparable(job: Job, values: list[Any], operand: Any) -> Any:
    """One NumPy array that is the same for every right result."""
    if job.name == "topk":
        return np.sort(values[0], axis=job.axes[0])
    if job.name == "ranked":
        # Equal elements may come in either order, so compare what the positions point at.
        return np.stack([values[0], np.take_along_axis(operand, values[1], job.axes[0])])
    return values[0]


def program(adapter: Adapter, job: Job) -> Program:
    adapter.set_training(False)
    adapter.set_float64(job.dtype == "float64")
    adapter.dtype(job.dtype)  # Fails sooner than drawing does.
    if job.name in adapter.lacks.get(job.dtype, ()):
        raise Unsupported(f"it has no {job.name} for {job.dtype}")
    arrays = [
        adapter.array_as(value, job.dtype) if index < len(job.sizes) else adapter.array(value)
        for index, value in enumerate(_operands(job))
    ]
    source = _Source(adapter, job, arrays)

    def results() -> dict[str, Any]:
        if adapter.compile is not unchanged:
            # So that a replay is checked. A chain's first link may have a signature of its own.
            for _ in range(WARM_UP_CALLS):
                source.run(2 if source.is_chain else 1)
        result = source.run(job.operations)
        parts = list(result) if job.name == "ranked" else [result]
        operand = adapter.to_numpy(arrays[0]) if job.name == "ranked" else None
        values = _comparable(job, [adapter.to_numpy(part) for part in parts], operand)
        return _large.digest(values, adapter.dtype_name(parts[0]))

    return Program(source.statement, lambda: source.variables, results)


def reference(job: Job) -> Any:
    """In float64. A chain is rounded to the job's dtype after each operation, as a library's is."""
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in _operands(job)]
    source = _Source(_numpy.ADAPTER, job, arrays)
    if not source.is_chain:
        result = source.run(1)
        return _comparable(job, list(result) if job.name == "ranked" else [result], arrays[0])
    y = eval(source.start, source.variables)
    for _ in range(job.operations):
        y = _large.rounded(eval(source.operation, {**source.variables, "y": y}), job.dtype)
        y = y.astype(np.float64, copy=False)
    return y


def _tolerance(job: Job, expected: Any) -> tuple[float, float]:
    terms = job.benchmark.extent(job).terms
    least_scale = 0.0
    if job.name == "rope":
        # An angle is rounded in proportion to its position, in float32 at the least.
        least_scale = job.shapes[0][-2] / 100 if job.dtype in ("float32", "float64") else 0
    elif job.name.startswith("sum") or (job.benchmark.multiplies and not job.benchmark.is_chain):
        least_scale = math.sqrt(terms)
    relative, absolute = _large.tolerance(expected, job.dtype, least_scale)
    if job.dtype.endswith("16") and job.name != "argmax":
        # A library may add up in the dtype itself. Much beyond a thousand terms, that is wrong.
        slack = min(max(1, math.sqrt(terms) / 8), 4)
        return relative * slack, absolute * slack
    return relative, absolute


def case(job: Job, name: str, *, group: str = "", size: int | None = None) -> Case:
    expected = reference(job)
    return Case(
        name,
        dataclasses.asdict(job),
        _large.digest(expected, "int64" if job.name == "argmax" else job.dtype),
        group=group,
        size=size,
        operations=job.operations,
        tolerance=_tolerance(job, expected),
    )
