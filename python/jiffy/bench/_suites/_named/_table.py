"""What each benchmark computes, and which operands suit it. This does not import NumPy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from .. import UsageError

Shape = tuple[int, ...]

SQUARE = (1024, 1024)

CASTS = ("float64", "float32", "float16", "bfloat16", "int32")


def spelt(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def listed(axes: Sequence[int]) -> str:
    return ",".join(map(str, axes))


@dataclass(frozen=True)
class Job:
    """A benchmark with its operands. As a dict, it is all that a worker is sent."""

    name: str
    sizes: Sequence[Sequence[int]]
    """As they lie in memory."""
    axes: Sequence[int] = ()
    transposes: Sequence[Sequence[int]] = ()
    """For the first operands. An empty one leaves its operand alone."""
    dtype: str = "float32"
    fused: bool = False
    operations: int = 1

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS.get(self.name) or _KERNELS_ONLY[self.name]

    @property
    def result_dtype(self) -> str:
        return self.benchmark.result or self.dtype

    @property
    def has_gradients(self) -> bool:
        return self.name.endswith("_gradients")

    def transpose(self, operand: int) -> Shape:
        return tuple(self.transposes[operand]) if operand < len(self.transposes) else ()

    @property
    def shapes(self) -> list[Shape]:
        """As the operation meets them."""
        return [
            tuple(size[axis] for axis in self.transpose(operand) or range(len(size)))
            for operand, size in enumerate(self.sizes)
        ]

    @property
    def count(self) -> int:
        """How many elements `topk` keeps."""
        return max(1, self.shapes[0][self.axes[0]] // 3)

    @property
    def label(self) -> str:
        operands = [
            spelt(size) + (f" transposed {listed(order)}" if (order := self.transpose(i)) else "")
            for i, size in enumerate(self.sizes)
        ]
        parts = [f"{self.name} {' and '.join(operands)}"]
        if self.axes:
            parts.append(f"{'axis' if len(self.axes) == 1 else 'axes'} {listed(self.axes)}")
        if self.fused:
            parts.append("fused")
        if self.dtype != "float32":
            parts.append(self.dtype)
        return ", ".join(parts)


@dataclass(frozen=True)
class Extent:
    """How much one operation makes."""

    elements: int
    terms: int = 1
    """How many are added up for one element."""


def _refuse(job: Job, reason: str) -> UsageError:
    return UsageError(f"{job.name}: cannot take {' and '.join(map(spelt, job.shapes))}: {reason}")


def _broadcast(job: Job, *shapes: Shape) -> Shape:
    result = []
    for extents in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        others = sorted(set(extents) - {1})
        if len(others) > 1:
            raise _refuse(job, f"{others[0]} and {others[1]} do not broadcast")
        result.append(max(extents))
    return tuple(reversed(result))


def _elementwise(job: Job) -> Extent:
    return Extent(math.prod(_broadcast(job, *job.shapes)))


def _along(job: Job) -> int:
    shape = job.shapes[0]
    return math.prod(shape[axis] for axis in job.axes or range(len(shape)))


def _reduction(job: Job) -> Extent:
    return Extent(math.prod(job.shapes[0]) // _along(job), _along(job))


def _running(job: Job) -> Extent:
    return Extent(math.prod(job.shapes[0]), _along(job))


def _top(job: Job) -> Extent:
    return Extent(_reduction(job).elements * job.count)


def _product(job: Job, left: Shape, right: Shape) -> Shape:
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise _refuse(job, f"the inner extents differ, {left[-1]} != {inner}")
    columns = right[-1:] if len(right) > 1 else ()
    return (*_broadcast(job, left[:-2], right[:-2]), *left[-2:-1], *columns)


def _matmul(job: Job) -> Extent:
    left, right = job.shapes
    return Extent(math.prod(_product(job, left, right)), left[-1])


def _matmul_square(job: Job) -> Extent:
    (shape,) = job.shapes
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise _refuse(job, "its last two extents must be equal")
    return Extent(math.prod(shape), shape[-1])


def _linear(job: Job) -> Extent:
    w, b, x = job.shapes
    if len(w) != 2 or w[1] != x[-1]:
        raise _refuse(job, "the sizes are w, b and x, such as OUTxIN, OUT and BATCHxIN")
    return Extent(math.prod(_broadcast(job, (*x[:-1], w[0]), b)), w[1])


def _concatenation(job: Job) -> Extent:
    first, second = job.shapes
    (axis,) = job.axes
    if len(first) != len(second) or any(
        extent != second[other] for other, extent in enumerate(first) if other != axis
    ):
        raise _refuse(job, f"they may differ only along axis {axis}")
    return Extent(math.prod(first) + math.prod(second))


def _cross_entropy(job: Job) -> Extent:
    if len(job.shapes[0]) != 2:
        raise _refuse(job, "the size is EXAMPLESxCLASSES")
    return Extent(1, max(job.shapes[0]))


def _rope(job: Job) -> Extent:
    (shape,) = job.shapes
    if len(shape) < 2 or shape[-1] % 2:
        raise _refuse(job, "the size ends in POSITIONSxFEATURES, with an even number of features")
    return Extent(math.prod(shape))


def _convolution(places: str, taps: str) -> Callable[[Job], Extent]:
    def extent(job: Job) -> Extent:
        x, w = job.shapes
        if not len(x) == len(w) == places.count("x") + 3 or x[-1] != w[-1]:
            raise _refuse(job, f"the sizes are BATCHx{places}xCHANNELS and OUTx{taps}xCHANNELS")
        outputs = [x[axis] - w[axis] + 1 for axis in range(1, len(x) - 1)]
        if min(outputs) < 1:
            raise _refuse(job, "the filter is larger than the input")
        return Extent(x[0] * math.prod(outputs) * w[0], math.prod(w[1:]))

    return extent


def _taken(job: Job) -> Extent:
    return Extent(_reduction(job).elements * math.prod(job.shapes[1]))


def _first(job: Job) -> Extent:
    return Extent(math.prod(job.shapes[0]))


def _second(job: Job) -> Extent:
    return Extent(math.prod(job.shapes[1]))


@dataclass(frozen=True)
class Benchmark:
    source: str
    """One operation. {0}, {1} and {2} are the operands. In a chain, {y} is the last result, which
    starts as the last operand."""
    operations: int
    """How many make a call in MLX's script."""
    extent: Callable[[Job], Extent]
    """Raises `UsageError` if the shapes do not fit."""
    sizes: tuple[Shape, ...] = (SQUARE,)
    """The default for each operand."""
    axes: Literal["none", "one", "many"] = "none"
    fused: str = ""
    """The source with `--fused`."""
    multiplies: bool = False
    """Whether each term is a multiply-add."""
    result: str = ""
    """The result's dtype, if it is not the operands'."""
    has_indices: bool = False
    """Whether the second operand holds positions along the first one's axis."""

    @property
    def is_chain(self) -> bool:
        return "{y}" in self.source


_PAIR = (SQUARE, SQUARE)

BENCHMARKS = {
    "matmul": Benchmark("{0} @ {1}", 10, _matmul, _PAIR, multiplies=True),
    "matmul_square": Benchmark("{y} @ {0}", 10, _matmul_square, multiplies=True),
    "linear": Benchmark(
        "{2} @ transpose({0}) + {1}",
        10,
        _linear,
        (SQUARE, (1024,), SQUARE),
        fused="linear({2}, {0}, {1})",
        multiplies=True,
    ),
    "add": Benchmark("{0} + {y}", 100, _elementwise, _PAIR),
    "mul": Benchmark("{0} * {y}", 100, _elementwise, _PAIR),
    "relu": Benchmark("relu({y})", 100, _elementwise),
    # Exact in every dtype, and a hundred of them leave a twenty-fourth.
    "scalar_mul": Benchmark("{y} * -0.96875", 100, _elementwise),
    "sum_axis": Benchmark("sum({0}, axis={axis})", 100, _reduction, axes="many"),
    "sum_all": Benchmark("sum({0})", 100, _reduction),
    "argmax": Benchmark("argmax({0}, axis={axis})", 100, _reduction, axes="one", result="int64"),
    "logsumexp": Benchmark("logsumexp({0}, axis={axis})", 100, _reduction, axes="many"),
    "cumsum": Benchmark("cumsum({0}, axis={axis})", 10, _running, axes="one"),
    "sort": Benchmark("sort({0}, axis={axis})", 10, _elementwise, axes="one"),
    "concatenate": Benchmark(
        "concatenate([{0}, {1}], axis={axis})", 10, _concatenation, _PAIR, axes="one"
    ),
    "topk": Benchmark("largest({0}, {count}, axis={axis})", 10, _top, axes="one"),
    "softmax": Benchmark(
        "composed_softmax({0}, {axis})",
        100,
        _running,
        axes="many",
        fused="softmax({0}, axis={axis})",
    ),
    "cross_entropy": Benchmark("cross_entropy({0}, {1})", 100, _cross_entropy),
    "rope": Benchmark("rope({0}, {1}, {2})", 10, _rope),
    "conv1d": Benchmark(
        "conv1d({0}, {1})",
        10,
        _convolution("LENGTH", "TAPS"),
        ((4, 1000, 80), (128, 11, 80)),
        multiplies=True,
    ),
    "conv2d": Benchmark(
        "conv2d({0}, {1})",
        10,
        _convolution("HEIGHTxWIDTH", "ROWSxCOLUMNS"),
        ((4, 256, 256, 3), (8, 3, 3, 3)),
        multiplies=True,
    ),
}

_KERNELS_ONLY = {
    "exp": Benchmark("exp({0})", 1, _elementwise),
    "ranked": Benchmark("topk({0}, {count}, axis={axis})", 1, _top, axes="one"),
    "argsort": Benchmark("argsort({0}, axis={axis})", 1, _first, result="int64"),
    "take": Benchmark("take({0}, {1}, axis={axis})", 1, _taken, has_indices=True),
    "take_along_axis": Benchmark("gather({0}, {1}, axis={axis})", 1, _second, has_indices=True),
    "scatter_add": Benchmark(
        "scatter_add({0}, {1}, {2}, axis={axis})", 1, _first, has_indices=True
    ),
    **{f"to_{dtype}": Benchmark(f"to_{dtype}({{0}})", 1, _first, result=dtype) for dtype in CASTS},
    **{
        f"{name}_gradients": Benchmark(
            f"{name}_gradients({{0}}, {{1}})", 1, BENCHMARKS[name].extent, multiplies=True
        )
        for name in ("conv1d", "conv2d")
    },
}
