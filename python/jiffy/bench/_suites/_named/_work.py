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

from ..._adapters import Adapter, Unsupported, _numpy, unchanged
from ..._timing import WARM_UP_CALLS, Program
from .. import Case, Demand, _large
from ._functions import COMPOSED
from ._table import Job

# Where an array has these, they spare NumPy a microsecond of Python.
_METHODS = ("sum", "argmax", "cumsum")


def _operands(job: Job) -> list[Any]:
    """Before any transposition. A chain's values stay normal and finite, even in float16."""

    def draw(index: int, *bounds: float) -> Any:
        if index == 1 and job.benchmark.has_indices:
            return _large.draw(1, job.sizes[1], "int64", (0, job.shapes[0][job.axes[0]]))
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
            compose = COMPOSED.get(name)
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
    if job.name == "argsort":
        return np.take_along_axis(operand, values[0], job.axes[0])
    if job.has_gradients:
        # Each grows with the size of the other operand. So scaled, one tolerance suits both.
        x, w = values
        return np.concatenate([x.ravel() / w.size, w.ravel() / x.size]) * x.shape[-1]
    return values[0]


def _parts(job: Job, result: Any) -> list[Any]:
    return list(result) if job.name == "ranked" or job.has_gradients else [result]


def program(adapter: Adapter, job: Job) -> Program:
    adapter.set_training(job.has_gradients)
    adapter.set_float64("float64" in (job.dtype, job.result_dtype))
    adapter.dtype(job.dtype)  # Fails sooner than drawing does.
    if job.name in adapter.lacks.get(job.dtype, ()):
        raise Unsupported(f"it has no {job.name} for {job.dtype}")
    arrays = [
        adapter.array_as(value, job.dtype)
        if index < len(job.sizes) and value.dtype.kind == "f"
        else adapter.array(value)
        for index, value in enumerate(_operands(job))
    ]
    source = _Source(adapter, job, arrays)

    def results() -> dict[str, Any]:
        if adapter.family == "jiffy" and adapter.compile is not unchanged:
            # So that a replay is checked. A chain's first link may have a signature of its own.
            for _ in range(WARM_UP_CALLS):
                source.run(2 if source.is_chain else 1)
        parts = _parts(job, source.run(job.operations))
        operand = adapter.to_numpy(arrays[0]) if job.name in ("ranked", "argsort") else None
        values = _comparable(job, [adapter.to_numpy(part) for part in parts], operand)
        return _large.digest(values, adapter.dtype_name(parts[0]))

    return Program(source.statement, lambda: source.variables, results)


def _convolution_gradients(x: Any, w: Any) -> list[Any]:
    """Those of half the sum of the squared results, tap by tap."""
    y = _numpy.ADAPTER.function("conv2d")(x, w)
    by_x, by_w = np.zeros_like(x), np.zeros_like(w)
    places = tuple(range(y.ndim - 1))
    for tap in np.ndindex(w.shape[1:-1]):
        window = (slice(None), *(slice(at, at + y.shape[i + 1]) for i, at in enumerate(tap)))
        by_x[window] += np.tensordot(y, w[(slice(None), *tap)], 1)
        by_w[(slice(None), *tap)] = np.tensordot(y, x[window], (places, places))
    return [by_x, by_w]


def reference(job: Job) -> Any:
    """In float64. A chain is rounded to the job's dtype after each operation, as a library's is."""
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in _operands(job)]
    if job.has_gradients:
        return _comparable(job, _convolution_gradients(*arrays), None)
    if job.name.startswith("to_"):
        return _large.rounded(arrays[0], job.result_dtype)
    source = _Source(_numpy.ADAPTER, job, arrays)
    if not source.is_chain:
        return _comparable(job, _parts(job, source.run(1)), arrays[0])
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
    elif job.has_gradients:
        least_scale = 1.0
    elif job.name.startswith("sum") or (job.benchmark.multiplies and not job.benchmark.is_chain):
        least_scale = math.sqrt(terms)
    relative, absolute = _large.tolerance(expected, job.result_dtype, least_scale)
    if job.result_dtype.endswith("16"):
        # A library may add up in the dtype itself. Much beyond a thousand terms, that is wrong.
        slack = min(max(1, math.sqrt(terms) / 8), 4)
        return relative * slack, absolute * slack
    return relative, absolute


def case(job: Job, name: str, *, group: str = "", size: int | None = None) -> Case:
    expected = reference(job)
    return Case(
        name,
        dataclasses.asdict(job),
        _large.digest(expected, job.result_dtype),
        group=group,
        size=size,
        operations=job.operations,
        tolerance=_tolerance(job, expected),
    )


def demand(job: Job) -> Demand:
    """Reading each operand once and writing the result, and the multiply-adds of the definition."""
    benchmark = job.benchmark
    extent = benchmark.extent(job)
    itemsize = _itemsize(job.dtype)
    read = [math.prod(size) * itemsize for size in job.sizes]
    written = extent.elements * (_itemsize(job.result_dtype) + 8 * (job.name == "ranked"))
    multiply_adds = extent.elements * extent.terms * benchmark.multiplies
    if benchmark.has_indices:  # No more of the array is needed than the result holds.
        read[:2] = min(read[0], written), math.prod(job.sizes[1]) * 8
    if job.has_gradients:
        written, multiply_adds = sum(read), 3 * multiply_adds
    return Demand(sum(read), written, multiply_adds, "float64" if itemsize == 8 else "float32")


def _itemsize(dtype: str) -> int:
    return int(dtype[-2:]) // 8
