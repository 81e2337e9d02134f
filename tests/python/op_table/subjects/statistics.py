"""Quantiles, averages, histograms, reductions that skip NaN, and sampled functions."""

import numpy as np

import jiffy as jf
from op_table.builders import KEEP, LOCATING, POSITIVE, STATISTIC, SUMMED, op
from op_table.data import Data
from op_table.dtypes import FLOATS, NUMBERS, accumulated, floating
from op_table.entry import Sample
from op_table.samples import (
    ALL_AXES,
    BAD_AXES,
    EMPTY_AXES,
    MANY_AXES,
    NO_IDENTITY,
    ONE_AXIS,
    REPEATED_AXIS,
    along,
    refusals,
)

NONEMPTY = ALL_AXES + ONE_AXIS[:-1] + MANY_AXES[:2]
LONG_ROWS = [((5,), 0), ((3, 4), 0), ((3, 4), -1), ((2, 3, 4), 1), ((2, 3), None)]
BAD_REDUCTIONS = refusals(*BAD_AXES, REPEATED_AXIS)


def in_floats(function):
    """NumPy's function, which would refuse bools or wrap integers, on float64 arguments."""

    def widen(value):
        return value.astype(float) if isinstance(value, np.ndarray) else value

    return lambda *args, **keywords: function(
        *map(widen, args), **{name: widen(value) for name, value in keywords.items()}
    )


def with_nan(generate):
    """The samples, with two NaNs far from the first row of any that has a row to spare."""

    def spoil(data):
        values = data.values.copy()
        if data.dtype in FLOATS and values.size > 4:
            values.flat[-1] = values.flat[-1 - values.shape[-1] // 2] = np.nan
        return Data(values, data.dtype)

    return lambda make: (
        sample.call(Sample, [spoil(sample.arrays[0]), *sample.arrays[1:]])
        for sample in generate(make)
    )


def quantiles(whole):
    def generate(make):
        for shape, axis in NONEMPTY:
            yield Sample(make(shape), 0.3 * whole, axis)
        yield Sample(make((3, 4)), [0, 0.4 * whole, whole], 1, **KEEP)
        yield Sample(make((7,)), 0.6 * whole, method="midpoint")
        yield Sample(make((2, 5)), [[0.3 * whole], [0.7 * whole]], 1, method="hazen")
        yield Sample(make((2, 6)), make((3,), (0, whole), "float64"), -1)

    return generate


def quantile_refusals(whole):
    rows = [(ValueError, (3,), q) for q in (-0.1, 1.1 * whole, np.nan, [0, 2 * whole])]
    return refusals(*rows, (ValueError, (3,), 0, {"method": "best"}), (jf.AxisError, (3,), 0, 1))


def weights_for(make, shape):
    return Data.of(np.ones(shape), "bool") if make.dtype == "bool" else make(shape, POSITIVE)


def averages(make):
    yield from along(NONEMPTY[:5], KEEP)(make)
    yield Sample(make((5,)), weights=weights_for(make, (5,)))
    yield Sample(make((3, 4)), 0, weights_for(make, (3,)), True)
    yield Sample(make((3, 4)), 1, weights_for(make, (3, 4)), **KEEP)
    yield Sample(make((2, 3, 4)), (2, 0), weights_for(make, (4, 2)), True)
    yield Sample(make((3, 4)), 1, returned=True)


def covariances(make):
    yield Sample(make((5,)))
    yield Sample(make((3, 5)))
    yield Sample(make((5, 2)), make((5,)), False)
    yield Sample(make((4,)), make((2, 4)), bias=True)
    yield Sample(make((2, 4)), ddof=2, fweights=[1, 0, 3, 2])
    yield Sample(make((2, 4)), fweights=[1, 2, 3, 2], aweights=weights_for(make, (4,)))


def correlations(make):
    def varied(shape):
        """No variable is constant, in any dtype."""
        values = make(shape).values.copy()
        values[..., 0], values[..., 1] = 0, 1
        return Data(values, make.dtype)

    yield Sample(varied((3, 6)))
    yield Sample(varied((6,)), varied((6,)))
    yield Sample(varied((6,)))


def histograms(make):
    def beside_no_edge(shape):
        return make(shape, (0, 2.5))

    for shape in [(9,), (2, 4), (0,)]:
        yield Sample(beside_no_edge(shape), 3, (-0.125, 11.875))
    if make.dtype not in FLOATS[:2]:  # NumPy's edges would not be rounded to half precision.
        yield Sample(make((9,)), 4)
        yield Sample(make(()), 2)


def increasing(make, length):
    steps = make((length,), (0.5, 1), "float64").values
    return Data.of(4 * np.cumsum(steps) - 2, make.dtype)


def interpolations(make):
    for shape, length in [((), 3), ((2, 5), 4), ((3,), 1), ((0,), 2)]:
        yield Sample(make(shape, (0, 9)), increasing(make, length), make((length,)))
    yield Sample(make((9,), (0, 9)), increasing(make, 3), make((3,)), make(()), 2)
    yield Sample(make((5,)), [0, 1, 3], make((3,)), period=5)


def trapezoids(make):
    yield from along(ONE_AXIS + EMPTY_AXES[1:2], {"dx": 0.5})(make)
    yield Sample(make((2, 4)), make((4,)))
    yield Sample(make((4, 2)), make((4,)), axis=0)
    yield Sample(make((2, 4)), make((2, 4)))
    yield Sample(make((2, 4)), dx=make((3,)))


def gradients(make):
    yield Sample(make((2,)))
    yield Sample(make((5,)), 0.25)
    yield Sample(make((3, 4)), 2, 0.5)
    yield Sample(make((3, 4, 2)), 2, axis=(1, 0), edge_order=2)
    yield Sample(make((4, 3)), [0, 1, 3, 3.5], axis=0)
    yield Sample(make((2, 4)), [0, 1, 3, 3.5], axis=-1, edge_order=2)


def polynomials(make):
    for length, shape in [(3, (2, 3)), (1, (4,)), (4, ()), (0, (2,)), (2, (0,))]:
        yield Sample(make((length,)), make(shape, (-1, 1)))


def statistic(name, generate, refuse=None, **fields):
    return op(name, generate, refuse, reference=in_floats(getattr(np, name)), **STATISTIC | fields)


def skipping_nan(name, rows, *keywords, bad=(), **fields):
    return op(name, with_nan(along(rows, *keywords)), refusals(*BAD_AXES, *bad), **fields)


LARGE_ROWS = along([((70001,), 0), ((40, 999), 1), ((999, 40), 0), ((20000, 3), 1)])
EXTREME = {"bad": NO_IDENTITY, "signed_zeros": False}
TOTAL = {"result": accumulated, **SUMMED}
FREEDOMS = (KEEP, {"ddof": 1}, {"correction": 0.5})

OPS = [
    statistic("median", along(NONEMPTY + EMPTY_AXES[:3], KEEP), BAD_REDUCTIONS, large=LARGE_ROWS),
    statistic("quantile", quantiles(1), quantile_refusals(1), real_only=True),
    statistic("percentile", quantiles(100), quantile_refusals(100), real_only=True),
    op("ptp", along(NONEMPTY, KEEP), refusals(*BAD_AXES, *NO_IDENTITY), dtypes=NUMBERS),
    statistic(
        "average",
        averages,
        refusals(
            *BAD_AXES,
            (TypeError, (2, 3), None, [1, 2, 3]),
            (ValueError, (2, 3), 0, [1, 2, 3]),
            (ZeroDivisionError, (2,), 0, [1, -1]),
        ),
    ),
    statistic(
        "cov",
        covariances,
        refusals(
            (ValueError, (2, 2, 2)),
            (ValueError, (3,), [1, 2]),
            (ValueError, (2,), {"aweights": [1, -1]}),
            (TypeError, (2,), {"fweights": [1, 1.5]}),
            (RuntimeError, (2,), {"fweights": [1, 2, 3]}),
            (ZeroDivisionError, (2,), {"fweights": [0, 0]}),
        ),
    ),
    statistic("corrcoef", correlations, refusals((ValueError, (2, 2, 2)))),
    statistic(
        "histogram",
        histograms,
        refusals(
            (ValueError, (3,), 0),
            (ValueError, (3,), [2, 1]),
            (ValueError, (3,), [[1, 2]]),
            (ValueError, (3,), 2, (1, 0)),
            (ValueError, (3,), 2, (0, np.inf)),
            (ValueError, (3,), 2, (0, 1, 2)),
            (ValueError, (3,), {"weights": [1, 2]}),
            (TypeError, (3,), 2.5),
            (ValueError, (3,), "best"),
        ),
        result=lambda dtype: ("int64", floating(dtype)),
        real_only=True,
    ),
    statistic(
        "interp",
        interpolations,
        refusals(
            (ValueError, (2,), [], []),
            (ValueError, (2,), [1, 2], [1]),
            (ValueError, (2,), [[1]], [[1]]),
            (ValueError, (2,), [1], [1], {"period": 0}),
            (TypeError, (2,), [1], [1], [1, 2]),
        ),
        real_only=True,
    ),
    statistic("trapezoid", trapezoids, refusals((ValueError, (4,), [1, 2, 3]), (jf.AxisError, ()))),
    statistic(
        "gradient",
        gradients,
        refusals(
            (ValueError, (1,)),
            (ValueError, (2,), {"edge_order": 2}),
            (ValueError, (4,), {"edge_order": 3}),
            (ValueError, (3,), [1, 2]),
            (TypeError, (3,), 1, 2),
            (jf.AxisError, (3,), {"axis": 1}),
        ),
        dtypes=NUMBERS,
    ),
    op("polyval", polynomials, refusals((TypeError, (), 1)), **SUMMED),
    skipping_nan("nansum", NONEMPTY + EMPTY_AXES, KEEP, **TOTAL),
    skipping_nan("nanprod", NONEMPTY + EMPTY_AXES, KEEP, **TOTAL),
    skipping_nan("nancumsum", LONG_ROWS, **TOTAL),
    skipping_nan("nancumprod", LONG_ROWS, **TOTAL),
    skipping_nan("nanmean", NONEMPTY + EMPTY_AXES, KEEP, **STATISTIC),
    skipping_nan("nanvar", LONG_ROWS + MANY_AXES[:1], *FREEDOMS, **STATISTIC),
    skipping_nan("nanstd", LONG_ROWS + MANY_AXES[:1], *FREEDOMS, **STATISTIC),
    skipping_nan("nanmax", NONEMPTY, KEEP, **EXTREME),
    skipping_nan("nanmin", NONEMPTY, KEEP, **EXTREME),
    skipping_nan("nanargmax", LONG_ROWS, KEEP, bad=NO_IDENTITY, **LOCATING),
    skipping_nan("nanargmin", LONG_ROWS, KEEP, bad=NO_IDENTITY, **LOCATING),
    statistic(
        "nanmedian", with_nan(along(NONEMPTY, KEEP)), BAD_REDUCTIONS, large=with_nan(LARGE_ROWS)
    ),
    statistic("nanquantile", with_nan(quantiles(1)), quantile_refusals(1), real_only=True),
    statistic("nanpercentile", with_nan(quantiles(100)), quantile_refusals(100), real_only=True),
]

# The data decides the shape of its result. test_statistics.py has its values and transforms.
NOT_OPS = {"bincount"}
