"""Sorting, searching and sets. test_sorting.py and test_sets.py go on to long rows and NaN."""

import numpy as np

import jiffy as jf
from op_table.builders import LOCATING, PREDICATE, op
from op_table.data import Data
from op_table.entry import Sample
from op_table.samples import ALL_AXES, BAD_AXES, ONE_AXIS, along, calls, refusals


def argsort(x, axis=-1, descending=False):
    if axis is None:
        x, axis = x.ravel(), 0
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def topk(x, k, axis=-1):
    positions = np.take(argsort(x, axis, descending=True), np.arange(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def argpartition(x, kth, axis=-1):
    """One rank splits the row in three, each part in its old order. Several ranks sort it."""
    if axis is None:
        x, axis = x.ravel(), 0
    if np.size(kth) != 1:
        return argsort(x, axis)
    pivot = np.take(np.sort(x, axis), [kth], axis)
    return argsort((x >= pivot).astype(int) + (x > pivot), axis)


def partition(x, kth, axis=-1):
    return np.take_along_axis(x, argpartition(x, kth, axis), axis)


def ascending(make, length):
    return Data.of(np.sort(make((length,)).values), make.dtype)


def searches(make):
    for length, shape in [(7, ()), (7, (2, 5)), (1, (3,)), (0, (3,)), (4, (0,))]:
        for side in ("left", "right"):
            yield Sample(ascending(make, length), make(shape), side=side)
    yield Sample(ascending(make, 7), 1)


def digitizing(make):
    for right in (False, True):
        edges = ascending(make, 4)
        yield Sample(make((2, 5)), edges, right)
        yield Sample(make((5,)), Data.of(edges.values[::-1], make.dtype), right)
        yield Sample(make(()), ascending(make, 1), right)


def search_refusals(make):
    edges = ascending(make, 3)
    yield ValueError, Sample(make((2, 2)), 1)
    yield ValueError, Sample(edges, 1, "middle")
    yield ValueError, Sample(edges, 1, sorter=[0, 1])
    yield ValueError, Sample(edges, 1, sorter=[3, 3, 3])
    yield ValueError, Sample(edges, [1, 2], sorter=[-1, -1, -1])
    yield TypeError, Sample(edges, 1, sorter=[0.0, 1.0, 2.0])


def lexsorts(make):
    def key(shape):
        return make(shape, (0, 0.5))

    for shape, axis in [((9,), -1), ((3, 5), 0), ((2, 4, 2), 1), ((0,), 0), ((), -1)]:
        yield Sample([key(shape), key(shape), key(shape)], axis)
    yield Sample([key((9,))])


def lexsort_refusals(make):
    yield TypeError, Sample([])
    yield ValueError, Sample([make((2,)), make((3,))])
    yield jf.AxisError, Sample([make((2,))], 1)


def memberships(make):
    for x, y in [((9,), (7,)), ((2, 4), (3, 2)), ((), (5,)), ((0,), (2,)), ((3,), (0,))]:
        for invert in (False, True):
            yield Sample(make(x, (0, 2)), make(y, (0, 2)), invert=invert)


SORTS = along(ALL_AXES + ONE_AXIS + [((0, 3), 1), ((19,), 0)], {"descending": True})
BAD_SORTS = refusals(*BAD_AXES, (ValueError, (3,), {"kind": "bubble"}))
LARGE_SORTS = along([((140001,), 0), ((9, 4097), 1), ((130, 1031), 0), ((70, 33, 31), 1)])
PARTITIONS = calls(
    ((1,), 0),
    ((19,), 7),
    ((3, 5), -1),
    ((4, 3), 1, 0),
    ((2, 3, 2), 4, None),
    ((9,), [2, 6]),
    ((0, 3), 1),
)
BAD_PARTITIONS = refusals(
    (ValueError, (3,), 3),
    (ValueError, (3,), [0, -4]),
    (ValueError, (3,), 0, {"kind": "quick"}),
    (TypeError, (3,), 1.0),
    (jf.AxisError, (3,), 0, 1),
)
LARGE_PARTITIONS = calls(((70001,), 999), ((130, 531), 64, 0))

OPS = [
    op("sort", SORTS, BAD_SORTS, reference=sort, large=LARGE_SORTS, has_method=False),
    op("argsort", SORTS, BAD_SORTS, reference=argsort, large=LARGE_SORTS, **LOCATING),
    op(
        "topk",
        calls(((5,), 2), ((3, 4), 4), ((4, 3), 1, 0), ((2, 3, 2), 2, 1), ((3,), 0), ((0, 2), 1)),
        refusals((ValueError, (3,), 4), (ValueError, (3,), -1), (jf.AxisError, (), 1)),
        reference=topk,
        large=calls(((70001,), 9), ((40, 999), 500), ((999, 40), 3, 0)),
        result=lambda dtype: (dtype, "int64"),
    ),
    op(
        "partition",
        PARTITIONS,
        BAD_PARTITIONS,
        reference=partition,
        large=LARGE_PARTITIONS,
        has_method=False,
    ),
    op(
        "argpartition",
        PARTITIONS,
        BAD_PARTITIONS,
        reference=argpartition,
        large=LARGE_PARTITIONS,
        **LOCATING,
    ),
    op("lexsort", lexsorts, lexsort_refusals, **LOCATING),
    op("searchsorted", searches, search_refusals, **LOCATING),
    op(
        "digitize",
        digitizing,
        refusals((ValueError, (3,), [1, 3, 2]), (ValueError, (3,), [[1, 2]])),
        real_only=True,
        **LOCATING,
    ),
    op("isin", memberships, **PREDICATE),
]

# The data decides the shapes of these results. test_sets.py has their values and transforms.
NOT_OPS = {
    "intersect1d",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
}
