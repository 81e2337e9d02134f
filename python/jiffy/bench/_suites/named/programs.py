"""Running a job on any library, and working out what it must give.

A compiler is given one operation, and is called once for each. It never sees two together, so it
cannot merge repeats or fold a chain.
"""

import dataclasses
import math
import re
from typing import Any

import numpy as np

from ..._adapters import Adapter, Unsupported, dtype_name, unchanged
from ..._adapters.numpy import ADAPTER as NUMPY
from ..._program import WARM_UP_CALLS, Program
from .. import Case, Demand
from ..digests import digest, draw, rounded, tolerance
from .jobs import FUSED, INDEXED, Job, itemsize

# Where an array has these, they spare NumPy a microsecond of Python.
_METHODS = ("sum", "argmax", "cumsum")


def _function(adapter: Adapter, name: str) -> Any:
    """One that a benchmark's source calls: the library's own, or else composed of its own."""
    own = adapter.function
    if name == "composed_softmax":
        return adapter.composed_softmax()
    if name == "rope":
        exp, cos, sin, stack, reshape = map(own, ("exp", "cos", "sin", "stack", "reshape"))

        def rope(x: Any, positions: Any, pairs: Any) -> Any:
            angles = positions * exp(pairs * (-math.log(10000) / pairs.shape[0]))
            cosines, sines = cos(angles), sin(angles)
            if x.dtype != angles.dtype:
                cosines, sines = adapter.cast(cosines, x.dtype), adapter.cast(sines, x.dtype)
            even, odd = x[..., ::2], x[..., 1::2]
            rotated = [even * cosines - odd * sines, even * sines + odd * cosines]
            return reshape(stack(rotated, axis=-1), x.shape)

        return rope
    if name == "cross_entropy":
        logsumexp, take, mean = map(own, ("logsumexp", "take_along_axis", "mean"))
        return lambda x, at: mean(logsumexp(x, axis=1, keepdims=True) - take(x, at, axis=1))
    if name.startswith("to_"):
        cast, dtype = adapter.cast, adapter.dtype(name.removeprefix("to_"))
        return lambda x: cast(x, dtype)
    if name.endswith("_gradients"):
        # Of half the sum of squares, so that a compiler too must make the forward pass.
        convolve, square = own(name.removesuffix("_gradients")), own("square")
        return adapter.gradient(lambda x, w: square(convolve(x, w)) * 0.5, (0, 1))
    if name == "largest" and name not in adapter.functions:
        topk = own("topk")
        return lambda x, k, axis: topk(x, k, axis=axis)[0]
    if name == "linear" and name not in adapter.functions:
        return lambda x, w, b: x @ w.T + b
    return own("take_along_axis" if name == "gather" and name not in adapter.functions else name)


def _operands(job: Job) -> list[Any]:
    """Before any transposition. A chain's values stay normal and finite, even in float16."""

    def drawn(index: int, *bounds: float) -> Any:
        if index == 1 and job.name in INDEXED:
            return draw(1, job.sizes[1], "int64", (0, shape[job.axes[0]]))
        return draw(index, job.sizes[index], job.dtype, bounds)

    def signed(index: int, low: float, high: float) -> Any:
        values = drawn(index, low, high)
        return np.where(draw(index + 2, values.shape, "int8", (0, 2)), values, -values)

    shape = job.shapes[0]
    if job.name == "mul":
        return [signed(0, 0.97, 1.03), signed(1, 0.5, 1.5)]
    if job.name == "scalar_mul":
        return [signed(0, 0.5, 1.5)]
    if job.name == "matmul_square":
        # A row adds up to about 1.125, so each product is that much larger than the last.
        return [drawn(0, 0.75 / shape[-1], 1.5 / shape[-1])]
    operands = [drawn(index) for index in range(len(job.sizes))]
    if job.name == "cross_entropy":
        operands.append(draw(1, (shape[0], 1), "int64", (0, shape[1])))
    if job.name == "rope":  # As arguments, or a compiler would work the angles out once.
        wide = np.promote_types(operands[0].dtype, np.float32)
        operands.append(np.arange(shape[-2], dtype=wide)[:, None])
        operands.append(np.arange(shape[-1] // 2, dtype=wide))
    return operands


class _Source:
    """A job as source for one library, and the variables that it uses."""

    def __init__(self, adapter: Adapter, job: Job, arrays: list[Any]) -> None:
        self.job, self.is_chain = job, job.benchmark.is_chain and job.operations > 1
        self.variables: dict[str, Any] = {"finish": adapter.finish}
        operands = []
        for index, array in enumerate(arrays):
            name, order = f"x{index}", job.transpose(index)
            if order and adapter.has_views:
                array, order = adapter.function("transpose")(array, order), ()
                adapter.finish(array)
            self.variables[name] = array
            operands.append(f"transpose({name}, {order})" if order else name)
        self.start = operands[-1]

        source = FUSED[job.name] if job.fused else job.benchmark.source
        if (name := source.partition("(")[0]) in _METHODS and hasattr(arrays[0], name):
            source = re.sub(r"^\w+\(\{0\}(, )?", f"{{0}}.{name}(", source)
        self.operation = source.format(
            *operands,
            y="y" if self.is_chain else self.start,
            axis=job.axes[0] if len(job.axes) == 1 else tuple(job.axes),
            count=job.count if job.axes else 0,
        )
        for name in re.findall(r"(?<![.\w])(\w+)\(", f"{self.start} {self.operation}"):
            self.variables[name] = _function(adapter, name)
        if adapter.compile is not unchanged:
            parameters = ", ".join(sorted(set(re.findall(r"\b(?:x\d|y)\b", self.operation))))
            function = eval(f"lambda {parameters}: {self.operation}", dict(self.variables))
            self.variables["compiled"] = adapter.compile(function)
            self.operation = f"compiled({parameters})"

    def call(self, operations: int) -> tuple[str, str]:
        """Statements, and then the expression that gives all that must be forced."""
        if self.is_chain:
            return f"y = {self.start}\nfor _ in range({operations}): y = {self.operation}\n", "y"
        repeats = f"[{self.operation} for _ in range({operations})]"
        return "", self.operation if self.job.operations == 1 else repeats

    def run(self, operations: int) -> list[Any]:
        """The arrays of the last operation's result."""
        steps, value = self.call(operations)
        exec(f"{steps}result = {value}\nfinish(result)", names := dict(self.variables))
        last = names["result"] if self.is_chain or self.job.operations == 1 else names["result"][-1]
        return list(last) if self.job.name.endswith(("ranked", "_gradients")) else [last]


def _comparable(job: Job, values: list[Any], operand: Any) -> Any:
    """One NumPy array that is the same for every right result."""
    if job.name == "topk":
        return np.sort(values[0], axis=job.axes[0])
    if job.name == "ranked":
        # Equal elements may come in either order, so compare what the positions point at.
        return np.stack([values[0], np.take_along_axis(operand, values[1], job.axes[0])])
    if job.name == "argsort":
        return np.take_along_axis(operand, values[0], job.axes[0])
    if job.name.endswith("_gradients"):
        # Each grows with the size of the other operand. So scaled, one tolerance suits both.
        x, w = values
        return np.concatenate([x.ravel() / w.size, w.ravel() / x.size]) * x.shape[-1]
    return values[0]


def program(adapter: Adapter, job: Job) -> Program:
    adapter.set_training(job.name.endswith("_gradients"))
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
        parts = source.run(job.operations)
        operand = adapter.to_numpy(arrays[0]) if job.name in ("ranked", "argsort") else None
        values = _comparable(job, [adapter.to_numpy(part) for part in parts], operand)
        return digest(values, dtype_name(parts[0]))

    steps, value = source.call(job.operations)
    return Program(steps + adapter.finishing(value), lambda: source.variables, results)


def _convolution_gradients(x: Any, w: Any) -> list[Any]:
    """Those of half the sum of the squared results, tap by tap."""
    y = NUMPY.function("conv2d")(x, w)
    by_x, by_w, places = np.zeros_like(x), np.zeros_like(w), tuple(range(y.ndim - 1))
    for tap in np.ndindex(w.shape[1:-1]):
        window = (slice(None), *(slice(at, at + y.shape[i + 1]) for i, at in enumerate(tap)))
        by_x[window] += np.tensordot(y, w[(slice(None), *tap)], 1)
        by_w[(slice(None), *tap)] = np.tensordot(y, x[window], (places, places))
    return [by_x, by_w]


def reference(job: Job) -> Any:
    """In float64. A chain is rounded to the job's dtype after each operation, as a library's is."""
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in _operands(job)]
    if job.name.endswith("_gradients"):
        return _comparable(job, _convolution_gradients(*arrays), None)
    if job.name.startswith("to_"):
        return rounded(arrays[0], job.result_dtype)
    if not (source := _Source(NUMPY, job, arrays)).is_chain:
        return _comparable(job, source.run(1), arrays[0])
    y = eval(source.start, source.variables)
    for _ in range(job.operations):
        y = rounded(eval(source.operation, {**source.variables, "y": y}), job.dtype)
        y = y.astype(np.float64, copy=False)
    return y


def _tolerance(job: Job, expected: Any) -> tuple[float, float]:
    root, least_scale = math.sqrt(job.extent.terms), 0.0
    if job.name == "rope" and job.dtype in ("float32", "float64"):
        # An angle is rounded in proportion to its position, in float32 at the least.
        least_scale = job.shapes[0][-2] / 100
    elif job.name.endswith("_gradients"):
        least_scale = 1.0
    elif job.name.startswith("sum") or (job.multiply_adds and not job.benchmark.is_chain):
        least_scale = root
    relative, absolute = tolerance(expected, job.result_dtype, least_scale)
    # A library may add up in a short dtype itself. Much beyond a thousand terms, that is wrong.
    slack = min(max(1, root / 8), 4) if job.result_dtype.endswith("16") else 1
    return relative * slack, absolute * slack


def case(job: Job, name: str, group: str = "", **fields: Any) -> Case:
    expected, inputs = reference(job), dataclasses.asdict(job)
    check = digest(expected, job.result_dtype), _tolerance(job, expected)
    return Case(name, inputs, *check, group=group, operations=job.operations, **fields)


def demand(job: Job) -> Demand:
    """Reading each operand once and writing the result, and the multiply-adds of the definition."""
    read = [math.prod(size) * itemsize(job.dtype) for size in job.sizes]
    written = job.extent.elements * (itemsize(job.result_dtype) + 8 * (job.name == "ranked"))
    dtype = "float64" if job.dtype == "float64" else "float32"
    if job.name in INDEXED:  # No more of the array is needed than the result holds.
        read[:2] = min(read[0], written), math.prod(job.sizes[1]) * 8
    if job.name.endswith("_gradients"):
        return Demand(sum(read), sum(read), 3 * job.multiply_adds, dtype)
    return Demand(sum(read), written, job.multiply_adds, dtype)
