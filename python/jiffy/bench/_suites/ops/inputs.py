"""Every op's default inputs, by the names of Jiffy's parameters, and inside the op's domain.

A value is an `Operand`, a list of them, a plain value, or a function from the size to one. A
required parameter that is not given here gets `ANY`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..digests import rounded

Shape = tuple[int, ...]

FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = (*FLOATS, "int32", "int64")


class _Draw(NamedTuple):
    """What a kind of operand is told."""

    random: Any
    shape: Shape
    dtype: str
    integer: bool


def _whole(size: Shape) -> Shape:
    return size


@dataclass(frozen=True)
class Operand:
    values: Callable[[_Draw], Any]
    """Real values are converted to the case's dtype. Bools and integers stay what they are."""
    shape: Callable[[Shape], Shape] = _whole
    fractional: bool = False
    """Whether integers cannot stand for it."""
    constant: bool = False
    """Whether gradients leave it out."""
    symmetric: bool = False

    def shaped(self, shape: Callable[[Shape], Shape] | Shape) -> Operand:
        return replace(self, shape=shape if callable(shape) else lambda size: shape)

    def make(self, size: Shape, dtype: str, seed: int) -> Any:
        return _make(self.values, self.shape(size), dtype, seed)


@functools.lru_cache(maxsize=64)  # Hundreds of cases share a few dozen arrays.
def _make(values: Callable[[_Draw], Any], shape: Shape, dtype: str, seed: int) -> Any:
    draw = _Draw(np.random.RandomState(seed), shape, dtype, integer=dtype not in FLOATS)
    array = np.asarray(values(draw))
    if array.dtype.kind == "c":
        return array.astype("complex128" if dtype == "float64" else "complex64")
    return rounded(array, dtype) if array.dtype.kind == "f" else array


def _integers(low: int, high: int, draw: _Draw) -> Any:
    return draw.random.randint(low, high, draw.shape, draw.dtype if draw.integer else "int32")


def _distinct(draw: _Draw, *spoilers: float) -> Any:
    """Without ties, which each library breaks in its own way, in values and in gradients."""
    # A short float has too few values for more than each row to be distinct.
    count = draw.shape[-1] if draw.dtype.endswith("16") else math.prod(draw.shape)
    ranks = draw.random.rand(math.prod(draw.shape) // count, count).argsort().reshape(draw.shape)
    array = (ranks - count // 2) / (1 if draw.integer else 2 ** (count.bit_length() - 2))
    for start, value in enumerate(spoilers, 1):
        array.reshape(-1)[start::11] = value
    return array


def _invertible(draw: _Draw) -> Any:
    """Near the identity: well conditioned, and with a determinant that a float can hold."""
    noise = draw.random.standard_normal(draw.shape) * 0.25 / math.sqrt(draw.shape[-1])
    return np.eye(draw.shape[-2], draw.shape[-1]) + noise


def _spectrum(draw: _Draw) -> Any:
    """Positive definite, with eigenvalues far enough apart for the vectors to be well defined."""
    basis = np.linalg.qr(draw.random.standard_normal(draw.shape[-2:]))[0]
    matrix = (basis * np.linspace(1, 2, len(basis))) @ basis.T
    return np.broadcast_to((matrix + matrix.T) / 2, draw.shape)


def flat(size: Shape) -> Shape:
    return (math.prod(size),)


def row(size: Shape) -> Shape:
    return (size[-1],)


def matrix(size: Shape) -> Shape:
    return (math.prod(size[:-1]), size[-1])


def square(size: Shape) -> Shape:
    return (size[-1], size[-1])


ANY = Operand(lambda draw: draw.random.standard_normal(draw.shape) * (3 if draw.integer else 1))
POSITIVE = Operand(lambda draw: draw.random.uniform(1.25, 4, draw.shape))
UNIT = Operand(lambda draw: draw.random.uniform(-0.9, 0.9, draw.shape), fractional=True)
NEAR_ONE = Operand(lambda draw: draw.random.uniform(0.9, 1.1, draw.shape))
WHOLE = Operand(lambda draw: draw.random.randint(1, 9, draw.shape) * 1.0)
# Never equal to a whole number, nor a multiple of one: clear of every kink and step.
# Integers are kept from being negative, since libraries round those quotients differently.
HALVES = Operand(lambda draw: draw.random.randint(0 if draw.integer else -9, 9, draw.shape) + 0.5)
DISTINCT = Operand(_distinct)
REPEATED = Operand(lambda draw: draw.random.randint(0, 200, draw.shape) * 1.0, flat, constant=True)
SOME_ZEROS = Operand(lambda draw: draw.random.randint(-1, 2, draw.shape) * 1.0, constant=True)
SOME_NANS = Operand(lambda draw: _distinct(draw, np.nan), fractional=True)
NOT_FINITE = Operand(lambda draw: _distinct(draw, np.nan, np.inf, -np.inf), fractional=True)
COMPLEX = Operand(lambda draw: ANY.values(draw) + 1j * ANY.values(draw), fractional=True)
ASCENDING = Operand(lambda draw: np.arange(draw.shape[-1]) - 9.0, row, constant=True)
INVERTIBLE = Operand(_invertible, square, fractional=True)
DEFINITE = Operand(_spectrum, square, fractional=True, symmetric=True)
MASK = Operand(lambda draw: draw.random.rand(*draw.shape) < 0.5)
BITS = Operand(functools.partial(_integers, 1, 1000))
SHIFTS = Operand(functools.partial(_integers, 0, 8))
POSITIONS = Operand(lambda draw: draw.random.rand(*draw.shape).argsort())
"""Along the last axis. None comes twice, since writes to one place may land in any order."""

DEFAULTS: dict[str, dict[str, Any]] = {}

DTYPE = object()
"""Stands for the case's dtype."""


def _add(names: str, /, prefix: str = "", **inputs: Any) -> None:
    DEFAULTS.update({prefix + name: inputs for name in names.split()})


def _half(size: Shape) -> int:
    return size[-1] // 2


_side = operator.itemgetter(-1)
_VECTOR, _ROW, _MATRIX, _SQUARE = (ANY.shaped(shape) for shape in (flat, row, matrix, square))
_CUBE = ANY.shaped(lambda size: (matrix(size)[0], 1, size[-1]))
_TRIPLES = ANY.shaped(lambda size: (math.prod(size) // 3 + 1, 3))

# Creation
_add("zeros ones empty", shape=_whole, dtype=DTYPE)
_add("full", shape=_whole, fill_value=3, dtype=DTYPE)
_add("zeros_like ones_like empty_like array asarray ascontiguousarray copy")
_add("full_like", fill_value=3)
_add("astype", x=BITS, dtype=DTYPE)
_add("copyto", dst=ANY, src=ANY)
_add("arange", start=0, stop=math.prod, dtype=DTYPE)
_add("linspace logspace geomspace", start=1.0, stop=3.0, num=math.prod, dtype=DTYPE)
_add("eye", n_rows=_side, dtype=DTYPE)

# Elementwise
_add("abs asinh atan ceil cos cosh deg2rad erf exp exp2 expm1 fabs floor negative positive")
_add("rad2deg relu rint round sigmoid sign signbit sin sinh square tanh trunc")
_add("acosh cbrt log log10 log1p log2 reciprocal sinc sqrt", x=POSITIVE)
_add("acos asin atanh tan", x=UNIT)
_add("add subtract multiply copysign hypot logaddexp nextafter complex")
_add("divide atan2", x2=POSITIVE)
_add("pow", x1=POSITIVE, x2=POSITIVE)
_add("maximum minimum fmax fmin floor_divide remainder fmod divmod", x1=HALVES, x2=WHOLE)
_add("equal not_equal greater greater_equal less less_equal", x1=WHOLE, x2=WHOLE)
_add("isclose allclose", a=WHOLE, b=WHOLE)
_add("array_equal", a1=WHOLE, a2=WHOLE)
_add("isfinite isinf isnan isneginf isposinf", x=NOT_FINITE)
_add("nan_to_num", x=SOME_NANS)
_add("angle conj real imag isreal iscomplex", x=COMPLEX)
_add("logical_and logical_or logical_xor", x1=MASK, x2=MASK)
_add("logical_not", x=MASK)
_add("bitwise_and bitwise_or bitwise_xor gcd lcm", x1=BITS, x2=BITS)
_add("bitwise_left_shift bitwise_right_shift", x1=BITS, x2=SHIFTS)
_add("bitwise_invert", x=BITS)
_add("clip", x=HALVES, min=-3, max=3)
_add("where", condition=MASK, x1=ANY, x2=ANY)

# Reductions and statistics
_add("sum mean var std cumsum cumulative_sum logsumexp softmax log_softmax", axis=-1)
_add("prod cumprod cumulative_prod nanprod nancumprod", x=NEAR_ONE, axis=-1)
_add("max min argmax argmin median ptp", x=DISTINCT, axis=-1)
_add("all any count_nonzero", x=SOME_ZEROS, axis=-1)
_add("nanmax nanmin nanargmax nanargmin nanmedian", x=SOME_NANS, axis=-1)
_add("nansum nancumsum nanmean nanvar nanstd", x=SOME_NANS, axis=-1)
_add("quantile", x=DISTINCT, q=0.25, axis=-1)
_add("percentile", x=DISTINCT, q=25, axis=-1)
_add("nanquantile", x=SOME_NANS, q=0.25, axis=-1)
_add("nanpercentile", x=SOME_NANS, q=25, axis=-1)
_add("average", weights=POSITIVE, axis=-1)
_add("cov corrcoef", x=_MATRIX)
_add("bincount", x=BITS.shaped(flat))
_add("histogram", x=HALVES.shaped(flat), bins=10, range=(-10, 10))
_add("gradient trapezoid diff", axis=-1)
_add("interp", x=HALVES.shaped(flat), xp=ASCENDING, fp=_ROW)
_add("polyval", p=ANY.shaped((4,)))

# Arranging
_add("concat stack", arrays=[ANY, ANY], axis=-1)
_add("hstack vstack dstack column_stack", arrays=[ANY, ANY])
_add("append", axis=-1)
_add("split array_split", indices_or_sections=lambda size: 2 - size[-1] % 2, axis=-1)
_add("hsplit", x=_MATRIX, indices_or_sections=lambda size: 2 - size[-1] % 2)
_add("vsplit", x=_SQUARE, indices_or_sections=lambda size: 2 - size[-1] % 2)
_add("dsplit", x=_CUBE, indices_or_sections=lambda size: 2 - size[-1] % 2)
_add("unstack", x=ANY.shaped(lambda size: (4, *size)))
_add("atleast_1d atleast_2d atleast_3d", arrays=[_VECTOR])
_add("broadcast_arrays", arrays=[ANY, _ROW])
_add("broadcast_to", x=_ROW, shape=_whole)
_add("meshgrid", arrays=[_ROW, _ROW], indexing="ij")
_add("reshape", shape=lambda size: size[::-1] if len(set(size)) > 1 else flat(size))
_add("ravel")
_add("expand_dims", axis=1)
_add("squeeze", x=_CUBE, axis=1)
_add("transpose permute_dims", axes=lambda size: tuple(reversed(range(len(size)))))
_add("swapaxes", axis1=0, axis2=-1)
_add("moveaxis", source=0, destination=-1)
_add("flip", axis=-1)
_add("matrix_transpose fliplr flipud rot90 tril triu diagonal", x=_MATRIX)
_add("trace linalg.trace", x=POSITIVE.shaped(matrix))
_add("diag diagflat", x=_ROW)
_add("roll", shift=3, axis=-1)
_add("repeat", repeats=2, axis=-1)
_add("tile", reps=(1, 2))
_add("pad", pad_width=2)
_add("compress", condition=MASK.shaped(row), axis=-1)
_add("delete", obj=_half, axis=-1)
_add("insert", obj=_half, values=1, axis=-1)
_add("select", condlist=[MASK, MASK], choicelist=[ANY, ANY])
_add("fill_diagonal", x=_SQUARE, val=1)
_add("put", x=_VECTOR, indices=POSITIONS.shaped(flat), values=_VECTOR)
_add("put_along_axis", indices=POSITIONS, axis=-1)
_add("identity", n=_side, dtype=DTYPE)
_add("tri", N=_side, dtype=DTYPE)
_add("indices", dimensions=_whole)
_add("diag_indices tril_indices triu_indices", n=_side)
_add("ix_", vectors=[POSITIONS.shaped(row)] * 2)
_add("unravel_index", indices=POSITIONS.shaped(flat), shape=_whole)
_add("ravel_multi_index", multi_index=[POSITIONS] * 2, dims=square)

# Indexing, sorting and sets
_add("nonzero argwhere flatnonzero", x=SOME_ZEROS)
_add("take", indices=POSITIONS.shaped(row), axis=-1)
_add("take_along_axis", indices=POSITIONS, axis=-1)
_add("scatter_add", x=_SQUARE, indices=POSITIONS.shaped(row), values=_SQUARE, axis=0)
_add("sort argsort", x=DISTINCT, axis=-1)
_add("partition argpartition", x=DISTINCT, kth=_half, axis=-1)
_add("topk", x=DISTINCT, k=lambda size: size[-1] // 3 or 1, axis=-1)
_add("lexsort", keys=[DISTINCT, WHOLE])
_add("searchsorted", x=ASCENDING, v=HALVES)
_add("digitize", x=HALVES, bins=ASCENDING)
_add("unique unique_values unique_counts unique_inverse unique_all", x=REPEATED)
_add("isin", element=REPEATED, test_elements=REPEATED.shaped(row))
_add("intersect1d union1d setdiff1d setxor1d", x=REPEATED, y=REPEATED.shaped(row))

# Products
_add("matmul dot inner linalg.matmul", x2=_SQUARE)
_add("tensordot linalg.tensordot", x2=_SQUARE, axes=1)
_add("einsum", operands=["ij,jk->ik", _MATRIX, _SQUARE])
_add("vecdot linalg.vecdot")
_add("vdot", x1=_VECTOR, x2=_VECTOR)
_add("matvec", x1=_MATRIX, x2=_ROW)
_add("vecmat", x1=_ROW, x2=_SQUARE)
_add("outer linalg.outer", x1=_ROW, x2=_ROW)
_add("kron", x1=_MATRIX, x2=ANY.shaped((2, 2)))
_add("cross linalg.cross", x1=_TRIPLES, x2=_TRIPLES)
_add("convolve correlate", x1=_VECTOR, x2=ANY.shaped((9,)), mode="valid")
_SIGNAL = ANY.shaped(lambda size: (1, matrix(size)[0] + 2, size[-1]))
_IMAGE = ANY.shaped(lambda size: (1, matrix(size)[0] + 2, size[-1] + 2, 3))
_add("conv1d", x=_SIGNAL, w=ANY.shaped(lambda size: (16, 3, size[-1])))
_add("conv2d", x=_IMAGE, w=ANY.shaped((4, 3, 3, 3)))

# Linear algebra
_add("norm vector_norm", "linalg.")
_add("matrix_norm matrix_transpose diagonal", "linalg.", x=_MATRIX)
_add("det slogdet inv pinv qr cond matrix_rank", "linalg.", x=INVERTIBLE)
_add("cholesky eigh eigvalsh eig eigvals svd svdvals", "linalg.", x=DEFINITE)
_add("matrix_power", "linalg.", x=INVERTIBLE, n=3)
_add("solve solve_triangular lstsq", "linalg.", a=INVERTIBLE, b=_SQUARE)
_add("multi_dot", "linalg.", arrays=[_MATRIX, _SQUARE, _SQUARE])

# Random draws
_REAL: dict[str, Any] = {"prefix": "random.", "size": _whole, "dtype": DTYPE}
_COUNTS: dict[str, Any] = {"prefix": "random.", "size": _whole}
_add("random standard_normal standard_exponential standard_cauchy", **_REAL)
_add("normal laplace logistic gumbel", loc=1.0, scale=2.0, **_REAL)
_add("uniform", low=-1.0, high=2.0, **_REAL)
_add("lognormal", mean=0.0, sigma=0.5, **_REAL)
_add("exponential rayleigh", scale=2.0, **_REAL)
_add("standard_gamma", shape=3.0, **_REAL)
_add("gamma", shape=3.0, scale=2.0, **_REAL)
_add("beta", a=2.0, b=5.0, **_REAL)
_add("chisquare standard_t", df=5.0, **_REAL)
_add("pareto weibull", a=3.0, **_REAL)
_add("triangular", left=0.0, mode=1.0, right=4.0, **_REAL)
_add("truncated_normal", lower=-2.0, upper=2.0, **_REAL)
_add("dirichlet", alpha=[1.0, 2.0, 3.0], **_REAL)
_add("multivariate_normal", mean=[0.0, 1.0], cov=[[2.0, 1.0], [1.0, 2.0]], **_REAL)
_add("integers", low=0, high=100, **_COUNTS)
_add("bernoulli geometric", p=0.3, **_COUNTS)
_add("binomial negative_binomial", n=10, p=0.3, **_COUNTS)
_add("poisson", lam=4.0, **_COUNTS)
_add("multinomial", n=10, pvals=[0.25, 0.25, 0.5], **_COUNTS)
_add("choice", a=_ROW, **_COUNTS)
_add("categorical", "random.", logits=ANY.shaped(lambda size: (math.prod(size), 4)))
_add("permutation shuffle", "random.", x=_VECTOR)
_add("permuted", "random.", axis=-1)

# Losses
_add("mse_loss huber_loss", "nn.")

WRITES = dict.fromkeys(("fill_diagonal", "put", "put_along_axis", "random.shuffle"), "x")
WRITES["copyto"] = "dst"
"""The ops that return nothing, and the operand that they write to."""

DIFFERENTIATED_OUTPUT = {"linalg.eigh": 0, "linalg.svd": 1, "linalg.slogdet": 1, "linalg.lstsq": 0}
"""Where the other outputs have signs of the library's choosing, or no gradient."""

NO_GRADIENT = {
    *("ceil", "floor", "floor_divide", "rint", "round", "sign", "trunc", "nextafter", "histogram"),
    *("asarray", "ascontiguousarray", "empty_like", "linalg.eig", "linalg.eigvals"),
}
"""Ops with nothing to pull back, though finite differences may find a slope."""
