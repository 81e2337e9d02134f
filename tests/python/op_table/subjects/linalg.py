"""jiffy.linalg. Complex dtypes, and matrices large enough for LAPACK, are in test_linalg*.py."""

import numpy as np

import jiffy as jf
from op_table.builders import op
from op_table.data import Data
from op_table.dtypes import FLOATS, floating, same
from op_table.entry import Sample
from op_table.samples import calls, refusals

# Their results are complex, and in no particular order.
NOT_OPS = {"linalg.eig", "linalg.eigvals"}

SINGULAR = jf.linalg.LinAlgError
INF = np.inf

# Always stacks, since the broadcast layout repeats the first axis, which must not be the rows.
SQUARE = [(1, 3, 3), (2, 2, 2), (2, 1, 1, 1), (0, 2, 2), (2, 0, 0)]
OBLONG = [(1, 3, 2), (2, 2, 3), (1, 0, 2)]
NOT_MATRICES = [(SINGULAR, ()), (SINGULAR, (3,))]
NOT_SQUARE = [*NOT_MATRICES, (SINGULAR, (2, 3))]


def regular(make, shape):
    """Either triangle is positive definite, and the eigenvalues and singular values lie apart."""
    rows, columns = shape[-2:]
    if make.dtype == "bool":
        return Data.of(np.broadcast_to(np.eye(rows, columns), shape), "bool")
    diagonal = np.eye(rows, columns) * (4 + 4 * np.arange(columns))
    return Data.of(make(shape, (-0.4, 0.4)).values + diagonal, make.dtype)


def matrices(shapes, *variants):
    """A sample for each shape, which takes the variants, of keywords, in turn."""
    variants = variants or [{}]

    def generate(make):
        for i in range(max(len(shapes), len(variants))):
            yield Sample(regular(make, shapes[i % len(shapes)]), **variants[i % len(variants)])

    return generate


def systems(*variants):
    shapes = [((1, 3, 3), (3, 2)), ((2, 2, 2), (2,)), ((2, 1, 2, 2), (3, 2, 1))]
    shapes += [((1, 2, 2), (2, 0)), ((1, 0, 0), (0,))]

    def generate(make):
        for i, (a, b) in enumerate(shapes):
            yield Sample(regular(make, a), make(b), **variants[i % len(variants)])

    return generate


def bad_systems(make):
    yield SINGULAR, Sample(make((2, 3)), make((2,)))
    yield SINGULAR, Sample(make((2, 2), (0, 0)), make((2,)))
    for shape in [(), (3,), (3, 2), (3, 2, 1)]:
        yield ValueError, Sample(regular(make, (2, 2, 2)), make(shape))


def or_all_zeros(*rows):
    def refuse(make):
        yield from refusals(*rows)(make)
        yield SINGULAR, Sample(make((2, 2), (0, 0)))

    return refuse


def in_float64(function):
    def reference(*arguments, **keywords):
        arguments = [x.astype(float) if isinstance(x, np.ndarray) else x for x in arguments]
        return function(*arguments, **keywords)

    return reference


def solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1]), 1, a)
    return np.linalg.solve(a.mT if trans else a, b)


def eigh(x, **keywords):
    values, vectors = np.linalg.eigh(x, **keywords)
    return values, vectors * np.sign(np.linalg.diagonal(vectors))[..., None, :]


def lstsq(a, b):
    x = np.linalg.pinv(a) @ b
    residuals = ((a @ x - b) ** 2).sum(-2)
    is_tall = a.shape[-2] > a.shape[-1]
    rank = np.linalg.matrix_rank(a)
    return x, residuals if is_tall else residuals[..., :0], rank, np.linalg.svdvals(a)


def least_squares(make):
    for shape in [(1, 3, 2), (2, 2, 3), (1, 2, 2)]:
        yield Sample(regular(make, shape), make((shape[1], 2)))


def powers(make):
    for shape, exponent in [((2, 2, 2), 0), ((1, 3, 3), 1), ((2, 2), 2), ((2, 3, 3), 5)]:
        yield Sample(make(shape, (-1, 1)), exponent)
    if make.dtype in FLOATS:
        yield Sample(regular(make, (2, 2, 2)), -2)


def chains(make):
    for shapes in [[(2, 3), (3, 2)], [(3,), (3, 2), (2, 3)], [(3, 1), (1, 3), (3, 2), (2,)]]:
        yield Sample([make(shape, (-1, 1)) for shape in shapes])


def bad_chains(make):
    yield ValueError, Sample([make((2, 2))])
    yield ValueError, Sample([make((2, 3)), make((2, 3))])
    yield SINGULAR, Sample([make((2, 2)), make((2,)), make((2, 2))])


def entry(name, generate, refuse, reference=None, result=floating, **fields):
    reference = reference or getattr(np.linalg, name)
    return op(
        f"linalg.{name}",
        generate,
        refuse,
        reference=reference if result is same else in_float64(reference),
        result=result,
        ulps=32,
        signed_zeros=False,
        **fields,
    )


MANY = matrices([(700, 3, 3)])
ORDERS = ["fro", "nuc", 1, -1, 2, -2, INF, -INF]

OPS = [
    entry("solve", systems({}), bad_systems),
    entry(
        "solve_triangular",
        systems({}, {"lower": True, "trans": "T"}, {"lower": True, "unit_diagonal": True}),
        bad_systems,
        solve_triangular,
    ),
    entry("inv", matrices(SQUARE), or_all_zeros(*NOT_SQUARE), large=MANY),
    entry("det", matrices(SQUARE), refusals(*NOT_SQUARE), large=MANY),
    entry("slogdet", matrices(SQUARE), refusals(*NOT_SQUARE)),
    entry("cholesky", matrices(SQUARE, {}, {"upper": True}), or_all_zeros(*NOT_SQUARE)),
    entry(
        "eigh",
        matrices(SQUARE, {}, {"UPLO": "U"}),
        refusals(*NOT_SQUARE, (ValueError, (2, 2), "X")),
        eigh,
    ),
    entry("eigvalsh", matrices(SQUARE, {"UPLO": "U"}, {}), refusals(*NOT_SQUARE), large=MANY),
    entry(
        "qr",
        matrices([(1, 3, 3), *OBLONG, (1, 3, 2)], {}, {}, {"mode": "complete"}, {}, {"mode": "r"}),
        refusals(*NOT_MATRICES, (ValueError, (2, 2), "raw")),
    ),
    entry(
        "svd",
        matrices([(1, 3, 3), *OBLONG], {}, *[{"full_matrices": False}] * 3, {"compute_uv": False}),
        refusals(*NOT_MATRICES),
    ),
    entry("svdvals", matrices(SQUARE + OBLONG), refusals(*NOT_MATRICES), large=MANY),
    entry(
        "pinv",
        matrices([(1, 3, 3), *OBLONG], {}, {}, {}, {}, {"rtol": 0.5}, {"rcond": 0.8}),
        refusals(*NOT_MATRICES, (ValueError, (2, 2), 0.1, {"rtol": 0.1})),
    ),
    entry(
        "lstsq",
        least_squares,
        lambda make: [(SINGULAR, Sample(make((3, 2)), make((2,))))],
        lstsq,
        lambda dtype: (floating(dtype), floating(dtype), "int64", floating(dtype)),
    ),
    entry(
        "matrix_rank",
        matrices(SQUARE + OBLONG, {}, {"tol": 6}, {"rtol": 0.5}),
        refusals((ValueError, (2, 2), 0.1, {"rtol": 0.1})),
        result=lambda _: "int64",
        differentiable=False,
    ),
    entry(
        "cond",
        matrices([(1, 3, 3), (2, 2, 2)], {}, *({"p": order} for order in ORDERS)),
        refusals(*NOT_MATRICES, (SINGULAR, (0, 0)), (SINGULAR, (2, 3), 1), (ValueError, (2, 2), 3)),
    ),
    entry(
        "matrix_norm",
        matrices([(1, 3, 2), (2, 2, 3)], {"keepdims": True}, *({"ord": order} for order in ORDERS)),
        refusals((jf.AxisError, (3,)), (ValueError, (2, 2), {"ord": 3})),
    ),
    entry(
        "vector_norm",
        calls(((5,),), ((2, 3), {"axis": 0, "ord": 1}), ((2, 3), {"ord": 3, "keepdims": True})),
        refusals((jf.AxisError, (3,), {"axis": 1})),
    ),
    entry(
        "norm",
        calls(
            ((),), ((2, 3, 2),), ((5,), 1), ((2, 3), 3, -1, True), ((2, 3, 2), "fro", (2, 0), True)
        ),
        refusals((ValueError, (3,), "fro"), (ValueError, (2, 2, 2), 2), (ValueError, (2, 2), "x")),
    ),
    entry(
        "matrix_power",
        powers,
        refusals((SINGULAR, (2, 3), 2), (TypeError, (2, 2), 0.5)),
        result=same,
    ),
    entry("multi_dot", chains, bad_chains, result=same),
]
