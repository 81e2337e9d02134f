"""What each benchmark computes, and which operands suit it. This does not import NumPy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..._wording import joined
from .. import UsageError

Shape = tuple[int, ...]

SQUARE = (1024, 1024)
CASTS = ("float64", "float32", "float16", "bfloat16", "int32")
PRODUCTS = ("matmul", "matmul_square", "linear")


class Extent(NamedTuple):
    """How much one operation makes."""

    elements: int
    terms: int = 1
    """How many are added up for one element."""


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
    def extent(self) -> Extent:
        """Raises `UsageError` if the shapes do not fit."""
        try:
            return self.benchmark.extent(self, *self.shapes)
        except ValueError as reason:
            shapes = " and ".join(joined(shape, "x") for shape in self.shapes)
            raise UsageError(f"{self.name}: cannot take {shapes}: {reason}") from None

    @property
    def multiply_adds(self) -> int:
        return math.prod(self.extent) if self.name.startswith((*PRODUCTS, "conv")) else 0

    @property
    def size(self) -> int:
        """In a sweep."""
        return self.multiply_adds if self.name in PRODUCTS else math.prod(self.sizes[0])

    @property
    def result_dtype(self) -> str:
        if self.name.startswith("to_"):
            return self.name.removeprefix("to_")
        return "int64" if self.name.startswith("arg") else self.dtype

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
        orders = [joined(self.transpose(operand), ",") for operand in range(len(self.sizes))]
        notes = [order and f" transposed {order}" for order in orders]
        operands = [joined(size, "x") + notes[i] for i, size in enumerate(self.sizes)]
        parts = [f"{self.name} {' and '.join(operands)}"]
        if self.axes:
            parts.append(f"{'axis' if len(self.axes) == 1 else 'axes'} {joined(self.axes, ',')}")
        return joined(parts + ["fused"] * self.fused + [self.dtype] * (self.dtype != "float32"))


def itemsize(dtype: str) -> int:
    return int(dtype[-2:]) // 8


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def _elementwise(job: Job, *shapes: Shape) -> Extent:
    elements = 1
    for extents in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        others = sorted(set(extents) - {1})
        _require(len(others) < 2, f"{joined(others[:2], ' and ')} do not broadcast")
        elements *= max(extents)
    return Extent(elements)


def _reduction(job: Job, x: Shape) -> Extent:
    terms = math.prod(x[axis] for axis in job.axes or range(len(x)))
    return Extent(math.prod(x) // terms, terms)


def _running(job: Job, x: Shape) -> Extent:
    return Extent(math.prod(x), _reduction(job, x).terms)


def _selection(job: Job, x: Shape, indices: Shape = ()) -> Extent:
    return Extent(_reduction(job, x).elements * (math.prod(indices) if indices else job.count))


def _matmul(job: Job, left: Shape, right: Shape) -> Extent:
    inner, columns = right[-2:] if len(right) > 1 else (right[0], 1)
    _require(left[-1] == inner, f"the inner extents differ, {left[-1]} != {inner}")
    matrices = _elementwise(job, left[:-2], right[:-2]).elements
    return Extent(matrices * math.prod(left[-2:-1]) * columns, inner)


def _matmul_square(job: Job, x: Shape) -> Extent:
    _require(len(x) > 1 and x[-1] == x[-2], "its last two extents must be equal")
    return Extent(math.prod(x), x[-1])


def _linear(job: Job, w: Shape, b: Shape, x: Shape) -> Extent:
    _require(w[1:] == x[-1:], "the sizes are w, b and x, such as OUTxIN, OUT and BATCHxIN")
    return Extent(_elementwise(job, (*x[:-1], w[0]), b).elements, w[1])


def _concatenation(job: Job, *shapes: Shape) -> Extent:
    (axis,) = job.axes
    others = {(len(x), x[:axis], x[axis + 1 :]) for x in shapes}
    _require(len(others) == 1, f"they may differ only along axis {axis}")
    return Extent(sum(map(math.prod, shapes)))


def _cross_entropy(job: Job, x: Shape) -> Extent:
    _require(len(x) == 2, "the size is EXAMPLESxCLASSES")
    return Extent(1, max(x))


def _rope(job: Job, x: Shape) -> Extent:
    reason = "the size ends in POSITIONSxFEATURES, with an even number of features"
    _require(len(x) > 1 and x[-1] % 2 == 0, reason)
    return Extent(math.prod(x))


def _convolution(job: Job, x: Shape, w: Shape) -> Extent:
    places, taps = ("LENGTH", "TAPS") if "1d" in job.name else ("HEIGHTxWIDTH", "ROWSxCOLUMNS")
    fits = len(x) == len(w) == places.count("x") + 3 and x[-1] == w[-1]
    _require(fits, f"the sizes are BATCHx{places}xCHANNELS and OUTx{taps}xCHANNELS")
    outputs = [x[axis] - w[axis] + 1 for axis in range(1, len(x) - 1)]
    _require(min(outputs) > 0, "the filter is larger than the input")
    return Extent(x[0] * math.prod(outputs) * w[0], math.prod(w[1:]))


class Benchmark(NamedTuple):
    source: str
    """One operation. {0}, {1} and {2} are the operands. In a chain, {y} is the last result, which
    starts as the last operand."""
    operations: int = 1
    """How many make a call in MLX's script."""
    extent: Callable[..., Extent] = lambda job, first, *others: Extent(math.prod(first))
    """From the job and its shapes. Raises `ValueError` with the reason if they do not fit."""
    sizes: tuple[Shape, ...] = (SQUARE,)
    """The default for each operand."""
    axes: Literal["none", "one", "many"] = "none"

    @property
    def is_chain(self) -> bool:
        return "{y}" in self.source


_PAIR = (SQUARE, SQUARE)

BENCHMARKS = {
    "matmul": Benchmark("{0} @ {1}", 10, _matmul, _PAIR),
    "matmul_square": Benchmark("{y} @ {0}", 10, _matmul_square),
    "linear": Benchmark("{2} @ transpose({0}) + {1}", 10, _linear, (SQUARE, (1024,), SQUARE)),
    "add": Benchmark("{0} + {y}", 100, _elementwise, _PAIR),
    "mul": Benchmark("{0} * {y}", 100, _elementwise, _PAIR),
    "relu": Benchmark("relu({y})", 100),
    # Exact in every dtype, and a hundred of them leave a twenty-fourth.
    "scalar_mul": Benchmark("{y} * -0.96875", 100),
    "sum_axis": Benchmark("sum({0}, axis={axis})", 100, _reduction, axes="many"),
    "sum_all": Benchmark("sum({0})", 100, _reduction),
    "argmax": Benchmark("argmax({0}, axis={axis})", 100, _reduction, axes="one"),
    "logsumexp": Benchmark("logsumexp({0}, axis={axis})", 100, _reduction, axes="many"),
    "cumsum": Benchmark("cumsum({0}, axis={axis})", 10, _running, axes="one"),
    "sort": Benchmark("sort({0}, axis={axis})", 10, axes="one"),
    "concatenate": Benchmark(
        "concatenate([{0}, {1}], axis={axis})", 10, _concatenation, _PAIR, "one"
    ),
    "topk": Benchmark("largest({0}, {count}, axis={axis})", 10, _selection, axes="one"),
    "softmax": Benchmark("composed_softmax({0}, {axis})", 100, _running, axes="many"),
    "cross_entropy": Benchmark("cross_entropy({0}, {1})", 100, _cross_entropy),
    "rope": Benchmark("rope({0}, {1}, {2})", 10, _rope),
    "conv1d": Benchmark("conv1d({0}, {1})", 10, _convolution, ((4, 1000, 80), (128, 11, 80))),
    "conv2d": Benchmark("conv2d({0}, {1})", 10, _convolution, ((4, 256, 256, 3), (8, 3, 3, 3))),
}
FUSED = {"linear": "linear({2}, {0}, {1})", "softmax": "softmax({0}, axis={axis})"}
"""The sources with `--fused`."""

_KERNELS_ONLY = {
    "exp": Benchmark("exp({0})"),
    "ranked": Benchmark("topk({0}, {count}, axis={axis})", extent=_selection),
    "argsort": Benchmark("argsort({0}, axis={axis})"),
    "take": Benchmark("take({0}, {1}, axis={axis})", extent=_selection),
    "take_along_axis": Benchmark("gather({0}, {1}, axis={axis})", extent=_elementwise),
    "scatter_add": Benchmark("scatter_add({0}, {1}, {2}, axis={axis})"),
    "conv1d_gradients": Benchmark("conv1d_gradients({0}, {1})", extent=_convolution),
    "conv2d_gradients": Benchmark("conv2d_gradients({0}, {1})", extent=_convolution),
    **{f"to_{dtype}": Benchmark(f"to_{dtype}({{0}})") for dtype in CASTS},
}
INDEXED = ("take", "take_along_axis", "scatter_add")
"""Their second operand holds positions along the first one's axis."""
