"""Blocks, choices, steps, polynomials and signals."""

import numpy as np

from op_table.builders import CONSTANT, POSITIVE, SUMMED, op
from op_table.data import Data
from op_table.dtypes import FLOATS, WEAK, accumulated, floating, position
from op_table.entry import Sample
from op_table.samples import BROADCASTS, any_shape, calls, indices, refusals, with_dtype
from op_table.subjects.statistics import in_floats, statistic, weights_for


def blocks(make):
    yield Sample(make((2, 3)))
    yield Sample([make((2,)), make(()), make((0,))])
    yield Sample([[make((2, 2)), make((2, 1))], [make((2,)), make(())]])
    yield Sample([[make((2, 1, 3))], [make((2, 2, 3))]])
    yield Sample([[[make((2,))]], [[make((1,)), make(())]]])


def choices(make):
    yield Sample([0, 2, 1, 0], [make((4,)), make((4,)), make((4,))])
    yield Sample([[1], [0]], [make((3,)), make(())])
    yield Sample(1, [make(()), make(())])
    yield Sample([True, False], make((2, 3, 1)))
    yield Sample(indices(make, (2, 3), 9), [make((3,)), make((2, 1))], mode="wrap")
    yield Sample(indices(make, (5,), 9, "int8"), make((3,)), mode="clip")


def steps(make):
    for shape, other in [((), ()), *BROADCASTS]:
        yield Sample(make(shape), make(other))
    yield Sample([False, True, False], make((3,)))


def polynomial_fits(make):
    def apart(length):
        return Data.of(
            np.arange(1, length + 1) + make((length,), (0, 0.5), "float64").values, make.dtype
        )

    if make.dtype == "bool":
        yield Sample(Data.of([0, 1, 1], "bool"), make((3,)), 1)
        return
    fixed = np.array([0, 1, 3, 4, 6], np.uint8)  # No layout makes these all equal.
    yield Sample(fixed, make((5,)), 2)
    yield Sample(apart(4), make((4, 2)), 1, 1e-12, w=weights_for(make, (4,)))
    yield Sample(apart(3), make((3,)), 0)
    yield Sample(apart(3), make((3,)), 2, 1e-12)
    yield Sample(fixed, make((5, 2)), 1, cov=True)
    yield Sample(fixed[:4], make((4,)), 1, w=weights_for(make, (4,)), cov="unscaled")


def points(make):
    ends = [(-0.125, 11.875), (-0.125, 3.875)]
    for length in (9, 0):
        yield Sample(make((length,), POSITIVE), make((length,), POSITIVE), (3, 1), ends)


def of_shape(*rows):
    return {"generate": calls(*rows), "result": position, **CONSTANT}


def window(name):
    return op(
        name,
        with_dtype((-1,), (0,), (1,), (2,), (7,), (12,)),
        reference=lambda length, dtype: getattr(np, name)(length),
        dtypes=FLOATS,
        **SUMMED | CONSTANT,
    )


TRIANGLES = of_shape(((3, 3),), ((2, 4), 1), ((4, 2), -1), ((0, 2),))
NOT_MATRICES = refusals((ValueError, (3,)), (ValueError, (2, 2, 2)))

OPS = [
    op("block", blocks),
    op(
        "resize",
        calls(
            ((2, 3), (4, 4)),
            ((2, 3), 4),
            ((3,), (2, 3)),
            ((), 3),
            ((0,), 2),
            ((2,), (0, 3)),
            ((2,), ()),
        ),
        refusals((ValueError, (3,), -1), (ValueError, (3,), (2**40, 2**40))),
    ),
    op("choose", choices, has_method=False),
    op("tril_indices_from", refuse=NOT_MATRICES, **TRIANGLES),
    op("triu_indices_from", refuse=NOT_MATRICES, **TRIANGLES),
    op(
        "diag_indices_from",
        refuse=refusals((ValueError, (3,)), (ValueError, (2, 3))),
        **of_shape(((3, 3),), ((2, 2, 2),), ((0, 0),)),
    ),
    op(
        "heaviside",
        steps,
        refusals((ValueError, (2,), [1, 2, 3]), (TypeError, (2,), 1j)),
        reference=in_floats(np.heaviside),
        result=floating,
        real_only=True,
    ),
    op("modf", any_shape, reference=in_floats(np.modf), result=floating, real_only=True),
    op(
        "vander",
        calls(((3,),), ((4,), 2), ((2,), 4, True), ((0,), 2), ((3,), 0)),
        refusals((ValueError, (2, 2)), (ValueError, (2,), -1)),
        result=accumulated,
        **SUMMED,
    ),
    statistic(
        "polyfit",
        polynomial_fits,
        refusals(
            (ValueError, (3,), [1, 2, 3], -1),
            (TypeError, (0,), [], 1),
            (TypeError, (2, 2), [1, 2], 1),
            (TypeError, (3,), [1, 2], 1),
            (TypeError, (2,), [1, 2], 1, {"w": [1]}),
            (ValueError, (2,), [1, 2], 1, {"cov": True}),
        ),
        ulps=256,
    ),
    statistic(
        "unwrap",
        calls(
            ((9,),), ((3, 4), None, 0), ((2, 5), {"period": 2.3}), ((7,), 4.1), ((1,),), ((2, 0),)
        ),
        refusals((ValueError, ()), (ValueError, (3,), {"period": 0}), (IndexError, (3,), None, 1)),
        real_only=True,
    ),
    statistic(
        "histogram2d",
        points,
        refusals(
            (ValueError, (3,), [1, 2]),
            (ValueError, (2,), [1, 2], 0),
            (TypeError, (2,), [1, 2], "auto"),
            (ValueError, (2,), [1, 2], [3, 2, 1]),
            (ValueError, (2,), [1, 2], 2, [(0, 1)]),
            (ValueError, (2,), [1, 2], {"weights": [1]}),
        ),
        result=lambda dtype: (dtype if dtype == "float64" else WEAK, *[floating(dtype)] * 2),
        real_only=True,
    ),
    window("hanning"),
    window("hamming"),
]
