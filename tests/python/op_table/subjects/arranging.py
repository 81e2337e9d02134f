"""Diagonals, repeating, splitting, stacking, padding, editing and grids."""

import numpy as np

import jiffy as jf
from op_table.builders import APPROXIMATE, CONSTANT, LOCATING, SUMMED, op
from op_table.data import Data
from op_table.dtypes import INTEGRAL, accumulated, generated
from op_table.entry import Sample
from op_table.samples import calls, plain_refusals, refusals, with_dtype

# Those that write in place, return no array or take a mask are in test_arranging.py.
NOT_OPS = {
    "broadcast_shapes",
    "compress",
    "fill_diagonal",
    "ix_",
    "ndim",
    "put",
    "put_along_axis",
    "shape",
    "size",
}

HUGE = 2**62


def each_of(*rows, listed=False):
    """Samples from rows of shapes, with keywords in a dict at the end."""

    def generate(make):
        for row in rows:
            arrays = [make(shape) for shape in row if not isinstance(shape, dict)]
            keywords = row[-1] if isinstance(row[-1], dict) else {}
            yield Sample(*([arrays] if listed else arrays), **keywords)

    return generate


def refused(error, generate):
    return lambda make: ((error, sample) for sample in generate(make))


TRIANGLES = calls(
    ((3, 3),),
    ((2, 4), 1),
    ((4, 2), {"k": -2}),
    ((2, 2, 3), -1),
    ((3,),),
    ((2, 2), HUGE),
    ((2, 2), -HUGE),
    ((0, 3),),
)
LARGE_TRIANGLES = calls(((300, 301), 7), ((5000, 3, 3), -1), ((500, 5, 21), 2))
DIAGONALS = calls(
    ((3, 3),),
    ((2, 4), 1),
    ((4, 3), -2),
    ((2, 3, 2), 0, -1, 0),
    ((2, 3, 3), {"offset": 1, "axis1": 1, "axis2": 2}),
    ((2, 2), 5),
    ((0, 2),),
)
BAD_DIAGONALS = refusals(
    (ValueError, (3,)), (ValueError, (3, 3), 0, 1, -1), (jf.AxisError, (3, 3), 0, 0, 2)
)
LAST_DIAGONALS = calls(((3, 3),), ((2, 3, 4), {"offset": 1}), ((2, 3, 2), {"offset": -1}))
NO_MATRIX = refusals((ValueError, (3,)))
TRACE = {"result": accumulated, **SUMMED}

DIAGONAL_OPS = [
    op("tril", TRIANGLES, refusals((ValueError, ())), large=LARGE_TRIANGLES),
    op("triu", TRIANGLES, refusals((ValueError, ())), large=LARGE_TRIANGLES),
    op("diagonal", DIAGONALS, BAD_DIAGONALS),
    op("trace", DIAGONALS, BAD_DIAGONALS, **TRACE),
    op("linalg.diagonal", LAST_DIAGONALS, NO_MATRIX),
    op("linalg.trace", LAST_DIAGONALS, NO_MATRIX, **TRACE),
    op(
        "diag",
        calls(((3,),), ((2,), 1), ((2,), -2), ((0,), 1), ((3, 4), 1)),
        refusals((ValueError, ()), (ValueError, (2, 2, 2)), (ValueError, (2,), -2 * HUGE)),
    ),
    op("diagflat", calls(((),), ((2, 2),), ((1, 2), -1)), refusals((ValueError, (2,), HUGE))),
    op(
        "tri",
        with_dtype((3,), (2, 4, 1), (4, 2, -1), (0,)),
        plain_refusals((ValueError, -1), (ValueError, HUGE)),
        **CONSTANT,
    ),
    op("identity", with_dtype((3,), (0,)), plain_refusals((ValueError, -1)), **CONSTANT),
]

REPEATING_OPS = [
    op(
        "broadcast_arrays",
        each_of([(3,)], [(2, 1), (3,)], [(), (2,), (2, 1)], [(0,), (2, 1)]),
        refused(ValueError, each_of([(2,), (3,)])),
    ),
    op(
        "repeat",
        calls(
            ((3,), 2),
            ((2, 3), 2),
            ((2, 3), 5, 0),
            ((2, 3), [2], -1),
            ((), 3),
            ((), 2, 0),
            ((3,), 0),
            ((2, 3), [6, 0, 1], 1),
            ((2, 2), (1, 0, 2, 0)),
            ((0, 2), [3, 1], 1),
        ),
        refusals(
            (ValueError, (3,), -1),
            (ValueError, (3,), [1, -1, 1]),
            (ValueError, (3,), [1, 2]),
            (ValueError, (2,), [[1, 2]]),
            (ValueError, (3,), HUGE),
            (ValueError, (3,), [HUGE] * 3),
            (TypeError, (3,), 1.5),
            (jf.AxisError, (3,), 2, 1),
        ),
        large=calls(((40000,), 3), ((300, 70), list(range(70)), 1)),
    ),
    op(
        "tile",
        calls(((3,), 2), ((3,), (2, 2)), ((2, 3), 2), ((2, 1), (2, 1, 3)), ((), ()), ((2,), 0)),
        refusals((ValueError, (3,), -1), (ValueError, (3,), (HUGE, HUGE))),
        large=calls(((70, 31), (9, 5))),
    ),
    op(
        "roll",
        calls(
            ((5,), 2),
            ((2, 3), -1),
            ((2, 3), (1, 3)),
            ((2, 3), 7, 1),
            ((2, 3), 1, (0, 1)),
            ((2, 3, 2), (1, -1, 3), (0, 1, -1)),
            ((2, 3), (1, 1), (1, 1)),
            ((3,), 3, 0),
            ((), 1),
            ((0, 2), 1, 0),
        ),
        refusals((jf.AxisError, (3,), 1, 1), (ValueError, (2, 2), (1, 2, 3), (0, 1))),
        large=calls(((300, 301), (7, -9), (0, 1))),
    ),
]

SPLITS = [
    ((6,), 3),
    ((2, 4), 2, 1),
    ((5,), [1, 3]),
    ((2, 4), (3, -3, 9), -1),
    ((3,), []),
    ((0,), 2),
]
BAD_SPLITS = [(ValueError, (4,), 0), (jf.AxisError, (4,), 2, 1), (TypeError, (4,), [1.5])]
FEW_AXES = each_of([()], [(3,)], [(2, 3)], [(2, 1, 2)], [(0,)], [(), (2,), (1, 2)])
BAD_STACKS = refused(ValueError, lambda make: [Sample([]), Sample([make((2, 3)), make((3, 2))])])


def stacks(*rows):
    return each_of([(), ()], [(3,), (3,)], [(2, 2, 1), (2, 2, 1)], *rows, listed=True)


SPLITTING_OPS = [
    op(
        "unstack",
        calls(((3,),), ((2, 3),), ((2, 3, 2), {"axis": -2}), ((2, 0),)),
        refusals((ValueError, ()), (jf.AxisError, (2,), {"axis": 1})),
    ),
    op("split", calls(*SPLITS), refusals(*BAD_SPLITS, (ValueError, (5,), 2))),
    op("array_split", calls(*SPLITS, ((7,), 3), ((2,), 4)), refusals(*BAD_SPLITS)),
    op("hsplit", calls(((4,), 2), ((2, 4), [1])), refusals((ValueError, (), 1))),
    op("vsplit", calls(((4, 2), 2), ((3, 2), [1])), refusals((ValueError, (2,), 1))),
    op("dsplit", calls(((2, 1, 4), 2), ((1, 2, 3), [1])), refusals((ValueError, (2, 2), 1))),
    op("hstack", stacks([(2,), (), (0,)], [(2, 1), (2, 3)]), BAD_STACKS),
    op("vstack", stacks([(3,), (2, 3)]), BAD_STACKS),
    op("dstack", stacks([(2, 3), (2, 3, 2)]), BAD_STACKS),
    op("column_stack", stacks([(3,), (3, 2)]), BAD_STACKS),
    op("atleast_1d", FEW_AXES),
    op("atleast_2d", FEW_AXES),
    op("atleast_3d", FEW_AXES),
    op("flipud", calls(((3,),), ((2, 3),)), refusals((ValueError, ()))),
    op("fliplr", calls(((2, 3),), ((2, 3, 2),)), NO_MATRIX),
    op(
        "rot90",
        calls(((2, 3),), *(((2, 3, 2), k, (-1, 1)) for k in range(-1, 4)), ((0, 2), 5)),
        refusals(
            (ValueError, (3,)), (ValueError, (2, 2), 1, (0, -2)), (ValueError, (2, 2), 1, (0,))
        ),
    ),
]


def pad(make):
    yield from calls(
        ((3,), 2),
        ((2, 2), (1, 0), {"constant_values": 1}),
        ((), 1),
        ((0, 2), 1),
        *(((2, 3), ((1, 0), (4, 2)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")),
        ((3, 2), 1, "maximum"),
        ((4,), (1, 2), "minimum", {"stat_length": (2, 3)}),
    )(make)
    yield Sample(make((2, 1)), 1, constant_values=make((2, 2)))


def insert(make):
    for shape, where, values, axis in [
        ((4,), 1, (), None),
        ((2, 2), -1, (3,), None),
        ((3, 2), 1, (3,), 1),
        ((3, 2), [1], (3, 2), 1),
        ((4,), [3, 0, -1, 4], (4,), 0),
        ((2, 3), slice(None, None, -2), (2,), 1),
        ((2,), [], (), 0),
        ((0, 2), [0, 0], (2,), 0),
    ]:
        yield Sample(make(shape), where, make(values), axis)
    yield Sample(make((3,)), 3, 1)


def diff(make):
    yield from calls(((5,),), ((3, 4), 2), ((4, 2), 3, 0), ((3,), 0), ((2, 3), 7), ((0, 3),))(make)
    yield Sample(make((2, 3)), prepend=make(()), append=make((2, 2)))
    yield Sample(make((2, 3)), 2, 0, append=True)


def select(make):
    yield Sample([make((5,), dtype="bool")], [make((5,))], False)
    yield Sample(
        [make((2, 1), dtype="bool"), make((3,), dtype="bool")], [make((3,)), True], make(())
    )


def select_refusals(make):
    yield ValueError, Sample([], [])
    yield ValueError, Sample([make((2,), dtype="bool")], [1, 2])
    yield ValueError, Sample([make((2,), dtype="bool")], [make((3,))])
    yield TypeError, Sample([make((2,))], [1])


EDITING_OPS = [
    op(
        "pad",
        pad,
        refusals(
            (ValueError, (3,), -1),
            (ValueError, (3,), (1, 2, 3)),
            (ValueError, (3,), ((1, 2), (3, 4))),
            (ValueError, (3,), HUGE),
            (TypeError, (3,), 1.5),
            (ValueError, (3,), 1, "mirror"),
            (ValueError, (0,), 1, "edge"),
            (ValueError, (3,), 1, "edge", {"constant_values": 1}),
            (ValueError, (3,), 1, {"constant_values": [1, 2, 3]}),
            (ValueError, (3,), 1, "maximum", {"stat_length": 0}),
            (jf.AxisError, (3,), {1: 2}, "edge"),
        ),
        large=calls(((300, 301), 9, "reflect"), ((7,), 50000, "wrap")),
    ),
    op(
        "append",
        each_of([(2, 3), (2,)], [(), ()], [(2, 3), (1, 3), {"axis": 0}]),
        refused(ValueError, each_of([(2, 3), (3,), {"axis": 0}])),
    ),
    op(
        "insert",
        insert,
        refusals(
            (IndexError, (3,), 4, 0),
            (IndexError, (3,), [0, -4], 0),
            (ValueError, (3,), [0, 1], [1, 2, 3]),
            (ValueError, (3,), [[0]], 1),
            (TypeError, (3,), 1.0, 0),
            (jf.AxisError, (3,), 0, 0, 1),
        ),
        large=calls(((40000,), [7, 39000, 7, 500], 1), ((40000,), slice(None, None, 3), 1)),
    ),
    op(
        "delete",
        calls(
            ((4,), 1),
            ((2, 3), [0, -1]),
            ((2, 5), [4, 0, 4, -3], 1),
            ((5, 2), slice(None, None, -2), 0),
            ((3,), [True, False, True]),
            ((3,), []),
            ((0, 3), 1, 1),
        ),
        refusals(
            (IndexError, (3,), 3),
            (IndexError, (3,), [-4]),
            (ValueError, (3,), [True]),
            (jf.AxisError, (3,), 0, 1),
        ),
        large=calls(((40000,), [7, 39000, 7, 8]), ((40000,), slice(None, None, 3))),
    ),
    op(
        "diff",
        diff,
        refusals((ValueError, ()), (ValueError, (3,), -1), (jf.AxisError, (3,), 1, 1)),
        **SUMMED,
    ),
    op("select", select, select_refusals),
]


def below(make, shape, extent):
    return Data.of(make.rng.integers(0, extent, shape), make.dtype)


def unravel_index(make):
    for shape, extents, order in [((), (7,), "C"), ((5,), (2, 3, 4), "C"), ((2, 2), (3, 4), "F")]:
        yield Sample(below(make, shape, np.prod(extents)), extents, order)


def ravel_multi_index(make):
    yield Sample([below(make, (4,), 3), below(make, (2, 1), 5)], (3, 5))
    yield Sample([below(make, (4,), 2) for _ in range(3)], (2, 3, 4), order="F")
    yield Sample([make((9,)), make((9,))], (3, 5), ("wrap", "clip"))


def as_int64(function):
    """NumPy refuses uint64 indices."""
    return lambda first, *rest, **keywords: function(
        [x.astype(int) for x in first] if isinstance(first, list) else first.astype(int),
        *rest,
        **keywords,
    )


def spaced(make):
    def end(shape):  # never 0, even as a bool
        return Data.of(make.rng.uniform(1, 2.9, shape), make.dtype)

    yield Sample(end(()), end(()), 5)
    yield Sample(end((2,)), end((3, 1)), 3, False, axis=-1)
    yield Sample(end((2,)), 2, 1)
    yield Sample(1, end((2,)), 0)


def in_float64(function):
    """NumPy takes the logarithm of a small integer in half precision."""
    return lambda start, stop, *rest, **keywords: function(
        np.asarray(start, float), np.asarray(stop, float), *rest, **keywords
    )


def indices_of(*rows):
    return lambda make: (Sample(*row) for row in rows)


TRIANGLE_INDICES = indices_of(
    (3,), (0,), (4, -1), (3, 1, 5), (5, -2, 2), (2, 9), (2, -9), (3, 0, 0)
)
BAD_SIZES = plain_refusals((ValueError, -1), (ValueError, HUGE))
INDEXING = {"dtypes": INTEGRAL, **LOCATING}

GRID_OPS = [
    op(
        "meshgrid",
        each_of(
            [(3,)],
            [(2,), (3,)],
            [(2,), (1, 2), (), {"indexing": "ij"}],
            [(2,), (3,), (2,), {"sparse": True}],
            [(2,), (0,), {"copy": False}],
        ),
        refused(ValueError, each_of([(2,), {"indexing": "yx"}], [(1,)] * 65)),
    ),
    op(
        "indices",
        with_dtype(((2, 1, 2),), ((2,),), ((),), ((2, 0),)),
        plain_refusals((ValueError, (-1,)), (ValueError, (HUGE, HUGE))),
        **CONSTANT,
    ),
    op("tril_indices", TRIANGLE_INDICES, BAD_SIZES, **LOCATING),
    op("triu_indices", TRIANGLE_INDICES, BAD_SIZES, **LOCATING),
    op("diag_indices", indices_of((3,), (2, 3), (0,)), **LOCATING),
    op(
        "unravel_index",
        unravel_index,
        plain_refusals(
            (ValueError, 6, (2, 3)),
            (ValueError, [0, -1], (2, 3)),
            (ValueError, 0, (0, 3)),
            (ValueError, 0, (HUGE, HUGE)),
            (ValueError, 0, (2,), "K"),
        ),
        reference=as_int64(np.unravel_index),
        **INDEXING,
    ),
    op(
        "ravel_multi_index",
        ravel_multi_index,
        plain_refusals(
            (ValueError, (2, 0), (2, 3)),
            (ValueError, (0, -1), (2, 3)),
            (ValueError, (0,), (2, 3)),
            (ValueError, (0,), (0,), "wrap"),
            (ValueError, (0, 0), (2, 3), ("clip",) * 3),
        ),
        reference=as_int64(np.ravel_multi_index),
        **INDEXING,
    ),
    op(
        "logspace",
        spaced,
        plain_refusals((ValueError, 0, 1, -1), (ValueError, 0, 1, HUGE)),
        reference=in_float64(np.logspace),
        **APPROXIMATE | {"result": generated},
    ),
    op(
        "geomspace",
        spaced,
        plain_refusals((ValueError, 0, 1), (ValueError, [1, 2], [1, 2, 3])),
        reference=in_float64(np.geomspace),
        **APPROXIMATE | {"result": generated},
    ),
]

OPS = DIAGONAL_OPS + REPEATING_OPS + SPLITTING_OPS + EDITING_OPS + GRID_OPS
