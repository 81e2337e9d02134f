"""Products of vectors, matrices and tensors."""

import numpy as np

from op_table.builders import SUMMED, op
from op_table.dtypes import NUMBERS
from op_table.entry import Sample
from op_table.samples import calls, matmul, refusals

NOT_OPS = set()


def pairs(*rows):
    """Samples from rows of two shapes and the other arguments. A dict at the end holds keywords."""

    def generate(make):
        for left, right, *rest in rows:
            keywords = rest.pop() if rest and isinstance(rest[-1], dict) else {}
            yield Sample(make(left), make(right), *rest, **keywords)

    return generate


def bad_pairs(*rows):
    samples = pairs(*(row[1:] for row in rows))
    return lambda make: zip((row[0] for row in rows), samples(make), strict=True)


def einsums(*rows):
    return lambda make: (Sample(text, *map(make, shapes)) for text, *shapes in rows)


def einsum_refusals(make):
    for sample in einsums(
        ("ij", (2,)),
        ("i", (2, 2)),
        ("i,j", (2,)),
        ("i", (2,), (2,)),
        ("i->j", (2,)),
        ("i->ii", (2,)),
        ("i->i->i", (2,)),
        ("i-i", (2, 2)),
        ("1", (2,)),
        ("é", (2,)),
        ("..i", (2,)),
        ("...i...", (2,)),
        ("...i->i", (2, 2)),
        ("ii", (2, 3)),
        ("ii", (1, 3)),
        ("i,i", (2,), (3,)),
        ("...,...", (2,), (3,)),
        ("i",),
    )(make):
        yield ValueError, sample
    yield ValueError, Sample(make((2,)), [52])
    yield TypeError, Sample(make((2,)), ["i"])
    yield TypeError, Sample(make((2,)), 0)


TENSORDOTS = pairs(
    ((2, 3), (2, 3)),
    ((2, 3), (3, 2), {"axes": 1}),
    ((2,), (1, 3), {"axes": 0}),
    ((), (), {"axes": 0}),
    ((3, 2, 2), (2, 2, 3), {"axes": ((0, -1), (2, 0))}),
    ((3, 2), (2, 3), {"axes": (0, 1)}),
    ((2, 1), (1, 2), {"axes": 1}),
    ((2, 0), (0, 3), {"axes": 1}),
)
BAD_TENSORDOTS = bad_pairs(
    (ValueError, (2, 3), (3, 2)),
    (ValueError, (2, 1), (3, 2), {"axes": 1}),
    (ValueError, (2, 2), (2, 2), {"axes": ((0, 0), (0, 1))}),
    (ValueError, (2, 2), (2, 2), {"axes": ((0,), (0, 1))}),
    (ValueError, (2, 2), (2, 2), {"axes": (0, 1, 0)}),
    (IndexError, (2,), (2,)),
    (IndexError, (2,), (2,), {"axes": (1, 0)}),
)
VECDOTS = pairs(
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (2, 3)),
    ((2, 3), (2, 3)),
    ((2, 1, 3), (2, 3)),
    ((3, 2), (3, 2), {"axis": -2}),
    ((2, 50), (2, 50)),
    ((50, 2), (50, 2), {"axis": 0}),
    ((2, 0), (2, 0)),
)
LARGE_VECDOTS = pairs(((30000, 3), (30000, 3)), ((700, 131), (700, 131)), ((200, 300), (200, 300)))
BAD_VECDOTS = bad_pairs(
    (ValueError, (2, 3), (2, 1)), (ValueError, (2, 3), (4, 3)), (ValueError, (), (3,))
)
CROSSES = [((3,), (3,)), ((2, 1, 3), (2, 3)), ((3, 2), (3, 1), {"axis": -2}), ((0, 3), (3,))]
BAD_CROSSES = bad_pairs(
    (ValueError, (4,), (4,)), (ValueError, (2, 3), (4, 3)), (ValueError, (), ())
)
SLIDES = pairs(
    ((), (3,)),
    ((4,), (3,)),
    *(
        ((n,), (m,), mode)
        for n, m in [(5, 2), (2, 5), (3, 4), (4, 4)]
        for mode in ("full", "same", "valid")
    ),
)
LARGE_SLIDES = pairs(((70000,), (5,), "same"), ((700,), (3000,), "full"))
BAD_SLIDES = bad_pairs(
    (ValueError, (0,), (2,)), (ValueError, (2,), (2, 2)), (ValueError, (2,), (2,), "all")
)


def sliding(function):
    return lambda x, y, *mode: function(np.atleast_1d(x), np.atleast_1d(y), *mode)


OPS = [
    op(
        "dot",
        pairs(
            ((3,), (3,)),
            ((2, 3), (3, 2)),
            ((2, 2, 3), (3,)),
            ((2, 3), (2, 3, 2)),
            ((), (3,)),
            ((2, 0), (0, 2)),
        ),
        bad_pairs((ValueError, (3,), (2,)), (ValueError, (2, 1), (2, 3, 2))),
        **SUMMED,
    ),
    op(
        "inner",
        pairs(((3,), (3,)), ((2, 3), (4, 3)), ((2, 3), (2, 2, 3)), ((3,), ()), ((0,), (2, 0))),
        bad_pairs((ValueError, (2, 3), (3, 2))),
        **SUMMED,
    ),
    op(
        "vdot",
        pairs(((3,), (3,)), ((2, 3), (3, 2)), ((), (1,)), ((0,), (0, 2))),
        bad_pairs((ValueError, (3,), (1,))),
        **SUMMED,
    ),
    op("vecdot", VECDOTS, BAD_VECDOTS, large=LARGE_VECDOTS, **SUMMED),
    op("linalg.vecdot", VECDOTS, BAD_VECDOTS, **SUMMED),
    op(
        "matvec",
        pairs(((2, 3), (3,)), ((2, 3), (4, 3)), ((2, 2, 3), (2, 3)), ((2, 2, 3), (3, 1, 3))),
        bad_pairs((ValueError, (3,), (3,)), (ValueError, (2, 3), (2, 1))),
        **SUMMED,
    ),
    op(
        "vecmat",
        pairs(((3,), (3, 2)), ((4, 3), (3, 2)), ((2, 3), (2, 3, 2)), ((3, 1, 3), (2, 3, 2))),
        bad_pairs((ValueError, (3,), (3,)), (ValueError, (2,), (3, 2))),
        **SUMMED,
    ),
    op("outer", pairs(((3,), (2,)), ((2, 2), ()), ((0,), (2,)))),
    op("linalg.outer", pairs(((3,), (2,)), ((0,), (2,))), bad_pairs((ValueError, (2, 2), (2,)))),
    op(
        "kron",
        pairs(((2,), (3,)), ((2, 2), (1, 3)), ((2,), (2, 1, 2)), ((), (2,)), ((2, 0), (2,))),
        signed_zeros=False,
    ),
    op("tensordot", TENSORDOTS, BAD_TENSORDOTS, **SUMMED),
    op("linalg.tensordot", TENSORDOTS, BAD_TENSORDOTS, **SUMMED),
    op("cross", pairs(*CROSSES, ((3, 2), (2, 3), 0, 1, 0)), BAD_CROSSES, dtypes=NUMBERS, **SUMMED),
    op("linalg.cross", pairs(*CROSSES), BAD_CROSSES, dtypes=NUMBERS, **SUMMED),
    op("linalg.matmul", matmul, bad_pairs((ValueError, (3,), (2,))), **SUMMED),
    op("linalg.matrix_transpose", calls(((2, 3, 2),)), refusals((ValueError, (3,)))),
    op(
        "einsum",
        einsums(
            ("ij->ji", (2, 3)),
            ("ii", (3, 3)),
            ("iji->j", (2, 3, 2)),
            ("ij,jk", (2, 3), (3, 2)),
            ("i,j->ji", (2,), (3,)),
            ("bij,bjk->kbi", (2, 2, 3), (2, 3, 2)),
            ("bij,bj->bi", (2, 2, 3), (2, 3)),
            ("ijk,ikj->i", (2, 2, 3), (2, 3, 2)),
            ("...i,...i", (2, 1, 3), (2, 1)),
            ("i,ij,j,->", (2,), (2, 3), (3,), ()),
            ("ij,jk->ik", (2, 0), (0, 2)),
        ),
        einsum_refusals,
        large=einsums(("bhqd,bhkd->bqhk", (3, 4, 33, 16), (3, 4, 65, 16))),
        **SUMMED,
    ),
    op(
        "convolve", SLIDES, BAD_SLIDES, reference=sliding(np.convolve), large=LARGE_SLIDES, **SUMMED
    ),
    op("correlate", SLIDES, BAD_SLIDES, reference=sliding(np.correlate), **SUMMED),
]
