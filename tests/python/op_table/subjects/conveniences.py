"""Composites of elementwise functions and reductions."""

import numpy as np

from op_table.builders import KEEP, LOCATING, PREDICATE, STATISTIC, op
from op_table.data import Data, special_values
from op_table.dtypes import accumulated, floating
from op_table.entry import Sample
from op_table.samples import (
    ALL_AXES,
    BAD_AXES,
    EMPTY_AXES,
    ONE_AXIS,
    along,
    any_shape,
    calls,
    refusals,
)

NOT_OPS = {
    *("allclose", "array_equal", "iscomplexobj", "may_share_memory"),
    *("array2string", "get_printoptions", "set_printoptions"),
    *("can_cast", "dtype", "promote_types", "result_type"),
    *("complex", "divmod", "frombuffer", "fromiter", "nextafter"),
}


def of_floats(function):
    return lambda x: function(x.astype(float))


def with_specials(make):
    yield from any_shape(make)
    yield Sample(Data(special_values(make.dtype), make.dtype))


def near_pairs(make):
    yield Sample(make((2, 9), (0, 0.5)), make((9,), (0, 0.5)))
    yield Sample(make((9,)), make((9,)), rtol=0.5, atol=1)
    values = Data(special_values(make.dtype), make.dtype)
    yield Sample(values, values)
    yield Sample(values, values, equal_nan=True)


def replaced(make):
    yield from any_shape(make)
    specials = Data.of(
        [np.nan, np.inf, -np.inf] if "float" in make.dtype else [0, 1, 1], make.dtype
    )
    yield Sample(specials, nan=1, posinf=2, neginf=-3)


def sparse(make):
    return (Sample(make(shape, (-0.25, 0.25))) for shape in [(), (0,), (9,), (2, 0), (3, 4, 5)])


def large_sparse(make):
    values = make((301, 257)).values
    yield Sample(Data(values * (make.rng.random(values.shape) < 0.05), make.dtype))


def scans(make):
    yield Sample(make((5,)))
    for shape, axis in [((3, 4), 0), ((2, 3, 2), -1), ((0, 2), 0), ((), None)]:
        yield Sample(make(shape), axis=axis, include_initial=True)


SCAN = {"result": accumulated, "ulps": 32, "signed_zeros": False}
BAD_SCANS = refusals((ValueError, (2, 3)))
FINDING = {"static": False, "large": large_sparse, **LOCATING}

OPS = [
    op("deg2rad", any_shape, reference=of_floats(np.deg2rad), aliases=("radians",), **STATISTIC),
    op("rad2deg", any_shape, reference=of_floats(np.rad2deg), aliases=("degrees",), **STATISTIC),
    op("sinc", any_shape, reference=of_floats(np.sinc), **STATISTIC),
    op("fabs", any_shape, result=floating, real_only=True),
    op("isposinf", with_specials, real_only=True, **PREDICATE),
    op("isneginf", with_specials, real_only=True, **PREDICATE),
    op("isreal", any_shape, **PREDICATE),
    op("iscomplex", any_shape, **PREDICATE),
    op("isclose", near_pairs, refusals((ValueError, (2,), [1, 2, 3])), **PREDICATE),
    op("nan_to_num", replaced),
    op("ascontiguousarray", calls(((),), ((2, 3),), ((0, 2),))),
    op(
        "count_nonzero",
        along(ALL_AXES + ONE_AXIS + EMPTY_AXES, KEEP),
        refusals(*BAD_AXES),
        **LOCATING,
    ),
    op("cumulative_sum", scans, BAD_SCANS, **SCAN),
    op("cumulative_prod", scans, BAD_SCANS, **SCAN),
    op("flatnonzero", sparse, **FINDING),
    op("argwhere", sparse, **FINDING),
]
