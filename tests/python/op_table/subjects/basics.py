"""Elementwise functions, reductions, views, creation and indexing."""

import math
import operator

import numpy as np

import jiffy as jf
from op_table import samples
from op_table.builders import (
    APPROXIMATE,
    BITWISE,
    CONSTANT,
    KEEP,
    LOCATING,
    POSITIVE,
    POWER,
    PREDICATE,
    REAL,
    SHIFT,
    STATISTIC,
    SUMMED,
    UNIT,
    binary,
    op,
    reduction,
    unary,
)
from op_table.dtypes import (
    INTEGERS,
    NUMBERS,
    accumulated,
    floating,
    numeric,
)
from op_table.entry import Sample
from op_table.samples import (
    ALL_AXES,
    BAD_AXES,
    EMPTY_AXES,
    LARGE_AXES,
    MANY_AXES,
    NO_IDENTITY,
    ONE_AXIS,
    REPEATED_AXIS,
    accumulating,
    along,
    any_shape,
    calls,
    plain_refusals,
    refusals,
    with_dtype,
)

NOT_OPS = {
    "cond",
    "copyto",
    "empty",
    "empty_like",
    "fori_loop",
    "get_num_threads",
    "instruction_set",
    "memory_stats",
    "profile",
    "scan",
    "set_num_threads",
    "switch",
    "while_loop",
}


def erf(x):
    return np.vectorize(math.erf, otypes=[float])(x)


def sigmoid(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def floor_divide(x, y):
    # The standard divides an infinity, where NumPy gives NaN.
    return np.where(np.isinf(x), x / y, x // y) if x.dtype.kind == "f" else x // y


def relu(x):
    return np.maximum(x, np.zeros_like(x))


def total(x, *args, **keywords):
    # NumPy adds up a column one term at a time, which is less accurate than Jiffy is.
    return np.sum(x.astype(np.longdouble) if x.dtype == float else x, *args, **keywords)


def logsumexp(x, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(x.astype(float)), axis, keepdims=keepdims))


def log_softmax(x, axis=-1):
    return x - logsumexp(x, axis, keepdims=True)


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def scatter_add(x, indices, values, axis=0):
    result = x.copy()
    np.add.at(result, (*[slice(None)] * (axis % x.ndim), indices), values)
    return result


def clip(x, min=None, max=None):
    return x if min is None and max is None else np.clip(x, min, max)


def rounding(x, decimals=0):
    return np.round(x.astype(int) if x.dtype == bool else x, decimals)


ELEMENTWISE = [
    unary("abs", symbol="abs", alias="absolute"),
    unary("acos", domain=UNIT, alias="arccos", **APPROXIMATE),
    unary("acosh", domain=(1.25, 4), alias="arccosh", **APPROXIMATE),
    unary("angle", **APPROXIMATE),
    unary("asinh", alias="arcsinh", **APPROXIMATE),
    unary("atanh", domain=UNIT, alias="arctanh", **APPROXIMATE),
    unary("cbrt", domain=POSITIVE, real_only=True, **APPROXIMATE),
    unary("conj", lambda x: np.conj(x).astype(x.dtype), alias="conjugate"),
    unary("exp2", **APPROXIMATE),
    unary("imag", has_method=False),
    unary("real", has_method=False),
    unary("signbit", real_only=True, **PREDICATE),
    unary("asin", domain=UNIT, alias="arcsin", **APPROXIMATE),
    unary("atan", alias="arctan", **APPROXIMATE),
    unary("bitwise_invert", symbol="invert", alias="invert", **BITWISE),
    unary("ceil", real_only=True),
    unary("cos", **APPROXIMATE),
    unary("cosh", **APPROXIMATE),
    unary("erf", erf, real_only=True, **APPROXIMATE),
    unary("exp", **APPROXIMATE),
    unary("expm1", **APPROXIMATE),
    unary("floor", real_only=True),
    unary("isfinite", **PREDICATE),
    unary("isinf", **PREDICATE),
    unary("isnan", **PREDICATE),
    unary("log", domain=POSITIVE, **APPROXIMATE),
    unary("log10", domain=POSITIVE, **APPROXIMATE),
    unary("log1p", domain=(-0.75, 3), **APPROXIMATE),
    unary("log2", domain=POSITIVE, **APPROXIMATE),
    unary("logical_not", **PREDICATE),
    unary("negative", symbol="neg", dtypes=NUMBERS),
    unary("positive", symbol="pos", dtypes=NUMBERS),
    unary("reciprocal", domain=POSITIVE, result=floating),
    unary("relu", relu, result=numeric, signed_zeros=False, real_only=True),
    unary("rint", result=floating),
    unary("sigmoid", sigmoid, real_only=True, **APPROXIMATE),
    unary("sign", dtypes=NUMBERS),
    unary("sin", **APPROXIMATE),
    unary("sinh", **APPROXIMATE),
    unary("sqrt", domain=POSITIVE, result=floating),
    unary("square", result=numeric),
    unary("tan", domain=(-1.3, 1.3), **APPROXIMATE),
    unary("tanh", **APPROXIMATE),
    unary("trunc", alias="fix", real_only=True),
    binary("add", symbol="add"),
    binary("atan2", alias="arctan2", real_only=True, **APPROXIMATE),
    binary("bitwise_and", symbol="and_", **BITWISE),
    binary("bitwise_left_shift", symbol="lshift", alias="left_shift", **SHIFT),
    binary("bitwise_or", symbol="or_", **BITWISE),
    binary("bitwise_right_shift", symbol="rshift", alias="right_shift", **SHIFT),
    binary("bitwise_xor", symbol="xor", **BITWISE),
    binary(
        "divide", domains=(REAL, POSITIVE), symbol="truediv", alias="true_divide", result=floating
    ),
    binary("copysign", result=floating, real_only=True),
    binary("fmax", signed_zeros=False),
    binary("fmin", signed_zeros=False),
    binary("fmod", result=numeric, real_only=True),
    binary("gcd", dtypes=INTEGERS, **CONSTANT),
    binary("hypot", real_only=True, **APPROXIMATE),
    binary("lcm", dtypes=INTEGERS, **CONSTANT),
    binary("equal", symbol="eq", **PREDICATE),
    binary("floor_divide", floor_divide, symbol="floordiv", result=numeric, real_only=True),
    binary("greater", symbol="gt", **PREDICATE),
    binary("greater_equal", symbol="ge", **PREDICATE),
    binary("less", symbol="lt", **PREDICATE),
    binary("less_equal", symbol="le", **PREDICATE),
    binary("logaddexp", cancels=True, real_only=True, **APPROXIMATE),
    binary("logical_and", **PREDICATE),
    binary("logical_or", **PREDICATE),
    binary("logical_xor", **PREDICATE),
    binary("maximum", signed_zeros=False),
    binary("minimum", signed_zeros=False),
    binary("multiply", symbol="mul"),
    binary("not_equal", symbol="ne", **PREDICATE),
    binary("pow", domains=(POSITIVE, REAL), symbol="pow", alias="power", **POWER),
    binary("remainder", symbol="mod", alias="mod", result=numeric, real_only=True),
    binary("subtract", symbol="sub", dtypes=NUMBERS),
]

NONEMPTY = ALL_AXES + ONE_AXIS + MANY_AXES
EVERY_AXIS = NONEMPTY + EMPTY_AXES
EXTREMES = along(NONEMPTY, KEEP, {"initial": 1})
SPREADS = along(EVERY_AXIS, KEEP, {"ddof": 1}, {"correction": 0.5})
LARGE_SUMS = along(LARGE_AXES, domain=(-1, 3))  # A sum that cancels would hide a lost piece.


def extended(function):
    """Along a first axis NumPy adds in turn, which loses more of a long float64 sum than we do."""

    def reference(x, *args, **kwargs):
        is_integral = x.dtype.kind in "biu" and "dtype" not in kwargs
        return function(x.astype(np.longdouble) if is_integral else x, *args, **kwargs)

    return reference


REDUCTIONS = [
    reduction(
        "sum",
        accumulating(EVERY_AXIS, KEEP),
        REPEATED_AXIS,
        reference=total,
        large=LARGE_SUMS,
        result=accumulated,
        **SUMMED,
    ),
    reduction(
        "prod",
        accumulating(EVERY_AXIS, KEEP),
        REPEATED_AXIS,
        large=samples.large_products,
        result=accumulated,
        **SUMMED,
    ),
    reduction("mean", accumulating(EVERY_AXIS, KEEP), REPEATED_AXIS, **STATISTIC),
    reduction("var", SPREADS, REPEATED_AXIS, reference=extended(np.var), **STATISTIC),
    reduction("std", SPREADS, REPEATED_AXIS, reference=extended(np.std), **STATISTIC),
    reduction("max", EXTREMES, REPEATED_AXIS, *NO_IDENTITY, signed_zeros=False, aliases=("amax",)),
    reduction("min", EXTREMES, REPEATED_AXIS, *NO_IDENTITY, signed_zeros=False, aliases=("amin",)),
    reduction("any", along(EVERY_AXIS, KEEP), large=samples.large_truths(0), **PREDICATE),
    reduction("all", along(EVERY_AXIS, KEEP), large=samples.large_truths(1), **PREDICATE),
    reduction("argmax", along(ALL_AXES + ONE_AXIS, KEEP), *NO_IDENTITY, **LOCATING),
    reduction("argmin", along(ALL_AXES + ONE_AXIS, KEEP), *NO_IDENTITY, **LOCATING),
    # A running total is sequential, so its error grows with the length.
    reduction(
        "cumsum",
        accumulating(ALL_AXES + ONE_AXIS + EMPTY_AXES[:3]),
        large=LARGE_SUMS,
        result=accumulated,
        ulps=256,
        signed_zeros=False,
    ),
    reduction(
        "cumprod",
        accumulating(ALL_AXES + ONE_AXIS + EMPTY_AXES[:3]),
        large=along(LARGE_AXES, domain=(0.999, 1.001)),
        result=accumulated,
        ulps=256,
        signed_zeros=False,
    ),
    reduction(
        "logsumexp", along(EVERY_AXIS, KEEP), reference=logsumexp, real_only=True, **STATISTIC
    ),
    reduction("softmax", along(EVERY_AXIS), reference=softmax, real_only=True, **STATISTIC),
    reduction("log_softmax", along(EVERY_AXIS), reference=log_softmax, real_only=True, **STATISTIC),
]

PERMUTATIONS = [((2, 3, 4), (1, 2, 0)), ((2, 3), (-1, 0)), ((), ()), ((0, 2), (1, 0))]
BAD_PERMUTATIONS = refusals(
    (ValueError, (2, 3), (0,)), REPEATED_AXIS, (jf.AxisError, (2, 3), (0, 2))
)

VIEWS = [
    op(
        "reshape",
        calls(
            ((2, 6), (3, 4)),
            ((2, 3, 2), (-1, 2)),
            ((2, 3), 6),
            ((), (1, 1)),
            ((1,), ()),
            ((0, 3), (3, 0, 2)),
        ),
        refusals(
            (ValueError, (6,), (4,)),
            (ValueError, (6,), (-1, -1)),
            (ValueError, (0,), (0, -1)),
            (TypeError, (6,), (2.0, 3)),
        ),
    ),
    op("ravel", any_shape),
    op(
        "expand_dims",
        calls(((), 0), ((2, 3), 1), ((2, 3), -1), ((2, 3), (0, 3)), ((0,), (-1, 0))),
        refusals((jf.AxisError, (2,), 2), (ValueError, (2,), (0, 0))),
    ),
    op(
        "squeeze",
        calls(((),), ((1, 3, 1),), ((1, 3, 1), -1), ((1, 3, 1), (0, 2)), ((1, 0), 0)),
        refusals((ValueError, (1, 3), 1), *BAD_AXES),
    ),
    op(
        "broadcast_to",
        calls(((), (2, 3)), ((3,), (2, 3)), ((2, 1, 3), (2, 2, 4, 3)), ((1,), (0,)), ((3,), 3)),
        refusals((ValueError, (3,), (2,)), (ValueError, (1, 3), (3,)), (ValueError, (1,), (-1,))),
    ),
    op("transpose", calls(((2, 3, 4),), ((3,),), *PERMUTATIONS), BAD_PERMUTATIONS),
    op("permute_dims", calls(*PERMUTATIONS), BAD_PERMUTATIONS),
    op("matrix_transpose", calls(((2, 3),), ((2, 3, 4),), ((0, 2),)), refusals((ValueError, (3,)))),
    op(
        "swapaxes",
        calls(((2, 3, 4), 0, -1), ((2, 3), 1, 1), ((0, 2), 0, 1)),
        refusals((jf.AxisError, (2, 3), 0, 2)),
    ),
    op(
        "moveaxis",
        calls(
            ((2, 3, 4), 0, -1),
            ((2, 3, 4), (0, 1), (2, 0)),
            ((2, 3, 4), (2, 0), (1, 0)),
            ((2, 0), (), ()),
        ),
        refusals(
            (jf.AxisError, (2, 3), 0, 2),
            (ValueError, (2, 3), (0, 1), 0),
            (ValueError, (2, 3), (0, 1), (0, 0)),
        ),
    ),
    op("flip", along(EVERY_AXIS), refusals(*BAD_AXES, REPEATED_AXIS)),
]

LARGE_COPIES = calls(((32768,),), ((32769,),), ((257, 259),))
BAD_SHAPES = plain_refusals((ValueError, -1), (ValueError, (2**40, 2**40)), (TypeError, 2.0))
BY_SHAPE = with_dtype((3,), *((shape,) for shape in samples.SHAPES))

CREATION = [
    op("array", any_shape, large=LARGE_COPIES),
    op("asarray", any_shape, plain_refusals((ValueError, [[1], [1, 2]]), (TypeError, {}))),
    op("copy", any_shape, large=LARGE_COPIES),
    op("stop_gradient", any_shape, reference=np.copy, **CONSTANT),
    op("astype", samples.astype, refusals((TypeError, (2,), "float7")), reference=np.asarray),
    op("zeros", BY_SHAPE, BAD_SHAPES, **CONSTANT),
    op("ones", BY_SHAPE, BAD_SHAPES, large=with_dtype((70001,)), **CONSTANT),
    op(
        "full",
        samples.full,
        plain_refusals((OverflowError, 2, 300, "uint8"), (ValueError, 2, [1, 2, 3])),
    ),
    op("zeros_like", any_shape),
    op("ones_like", any_shape),
    op("full_like", samples.full_like, refusals((ValueError, (2,), [1, 2, 3]))),
    op(
        "arange",
        samples.arange,
        plain_refusals((ValueError, 0, math.inf), (ValueError, math.nan)),
        dtypes=NUMBERS,
        **CONSTANT,
    ),
    op(
        "linspace",
        with_dtype((0, 9), (1, 7, 4), (7, 1, 5, False), (2, 3, 1), (2, 3, 0)),
        plain_refusals((ValueError, 0, 1, -1)),
        ulps=1,
        **CONSTANT,
    ),
    op(
        "eye",
        with_dtype((3,), (0,), (2, 4), (4, 3, -1), (3, 4, 2), (3, 3, 5)),
        plain_refusals((ValueError, -1)),
        **CONSTANT,
    ),
]

OTHERS = [
    op(
        "where",
        samples.where,
        refusals((ValueError, (2,), [1, 2, 3], 0)),
        large=samples.large_where,
    ),
    op(
        "clip",
        samples.clip,
        refusals((ValueError, (2,), [1, 2, 3])),
        reference=clip,
        signed_zeros=False,
    ),
    op(
        "round",
        calls(((9,),), ((), 1), ((2, 9), 2), ((9,), -1), ((0,), 1)),
        refusals((TypeError, (2,), 1.5)),
        reference=rounding,
        aliases=("around",),
    ),
    op(
        "matmul",
        samples.matmul,
        samples.matmul_refusals,
        large=samples.large_matmul,
        operator=operator.matmul,
        **SUMMED,
    ),
    op(
        "concat",
        samples.concat,
        samples.join_refusals,
        large=samples.large_joins,
        aliases=("concatenate",),
    ),
    op("stack", samples.stack, samples.join_refusals, large=samples.large_joins),
    op(
        "take",
        samples.take(samples.TAKES),
        samples.index_refusals(),
        large=samples.take(samples.LARGE_TAKES),
    ),
    op("take_along_axis", samples.take_along_axis, samples.index_refusals()),
    op(
        "scatter_add",
        samples.scatter_add(samples.TAKES),
        samples.index_refusals(1),
        reference=scatter_add,
        large=samples.scatter_add(samples.LARGE_TAKES),
        **SUMMED,
    ),
    op(
        "nonzero",
        lambda make: (Sample(make(shape, (-0.25, 0.25))) for shape in samples.SHAPES[1:]),
        refusals((ValueError, ())),
        static=False,
        **LOCATING,
    ),
]

OPS = ELEMENTWISE + REDUCTIONS + VIEWS + CREATION + OTHERS
