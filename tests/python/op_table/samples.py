"""The arguments that ops are tried with. `make(shape)` draws an array of the dtype under test."""

from math import inf

import jiffy as jf
from op_table.data import Data
from op_table.dtypes import DTYPES, FLOATS, INTEGERS
from op_table.entry import Sample


def calls(*rows):
    """Samples from rows of (shape of the first argument, other arguments...).

    A dict at the end of a row holds keywords.
    """

    def generate(make):
        for shape, *rest in rows:
            keywords = rest.pop() if rest and isinstance(rest[-1], dict) else {}
            yield Sample(make(shape), *rest, **keywords)

    return generate


def refusals(*rows):
    """Bad inputs from rows of an exception and then a row for `calls`."""
    samples = calls(*(row[1:] for row in rows))
    return lambda make: zip((row[0] for row in rows), samples(make), strict=True)


def with_dtype(*rows):
    """Samples of a function that takes no array, from rows of its positional arguments."""
    return lambda make: (Sample(*row, dtype=make.dtype) for row in rows)


def plain_refusals(*rows):
    return lambda make: ((error, Sample(*arguments)) for error, *arguments in rows)


def indices(make, shape, extent, dtype="int64"):
    low = 0 if dtype.startswith("u") else -extent
    return Data.of(make.rng.integers(low, extent, shape), dtype)


SHAPES = [(), (1,), (5,), (3, 9), (2, 3, 2), (0,), (3, 0), (2, 1, 1, 2, 1, 1, 2, 1)]
BROADCASTS = [((2, 9), (9,)), ((3, 1), (1, 4)), ((2, 9), (2, 1)), ((5,), ()), ((2, 0), (2, 1))]

any_shape = calls(*((shape,) for shape in SHAPES))


def elementwise_shapes(arity):
    yield from ([shape] * arity for shape in SHAPES)
    if arity == 2:
        yield from BROADCASTS
        yield from (pair[::-1] for pair in BROADCASTS)


def elementwise_refusals(arity):
    def refuse(make):
        fine = [make((2, 3)) for _ in range(arity)]
        yield TypeError, Sample(*fine[1:])
        yield TypeError, Sample("text", *fine[1:])
        yield TypeError, Sample(*fine[1:], None)
        yield TypeError, Sample(*fine, out=[0, 0, 0])
        yield ValueError, Sample(*fine, out=make((3,)))
        yield ValueError, Sample(*fine, out=make((2, 3)).laid_out("broadcast"))
        if arity == 2:
            yield ValueError, Sample(make((2, 3)), make((2,)))
            yield ValueError, Sample(make((0,)), make((2,)))

    return refuse


def where(make):
    for shape in SHAPES:
        yield Sample(make(shape, dtype="bool"), make(shape), make(shape))
    yield Sample(make((3, 1), dtype="bool"), make((4,)), make((2, 1, 1)))
    yield Sample(make((), dtype="bool"), make((9,)), make(()))
    yield Sample(make((9,), dtype="bool"), make(()), make(()))
    yield Sample(make((9,), (-0.25, 0.25), "int32"), make((9,)), True)
    yield Sample(make((9,), dtype="bool"), False, make((9,)))
    yield Sample(False, make((9,)), make((9,)))


def large_where(make):
    for shape in [(8192,), (8193,), (129, 513)]:
        yield Sample(make(shape, dtype="bool"), make(shape), make(shape[-1:]))


def clip(make):
    low, high = (False, True) if make.dtype == "bool" else (1, 2)
    for shape in SHAPES:
        yield Sample(make(shape), low, high)
    yield Sample(make((9,)), min=low)
    yield Sample(make((9,)), max=high)
    yield Sample(make((9,)))
    yield Sample(make((9,)), high, low)
    yield Sample(make((3, 4)), make((4,), (-2, 0)), make((3, 1), (0, 2)))


def matmul(make):
    for left, right in [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (3, 2)),
        ((2, 3), (3, 4)),
        ((1, 5), (5, 1)),
        ((4, 1), (1, 4)),
        ((2, 2, 3), (3, 2)),
        ((2, 3), (2, 3, 2)),
        ((2, 2, 3), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 1, 2, 3), (3, 3, 2)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
        ((0,), (0,)),
        ((0, 2, 3), (3, 2)),
    ]:
        yield Sample(make(left), make(right))


def large_matmul(make):
    for m, k, n in [(1, 300, 130), (130, 300, 1), (17, 33, 65), (128, 128, 2), (131, 260, 67)]:
        yield Sample(make((m, k)), make((k, n)))
    yield Sample(make((70, 9, 31)), make((70, 31, 17)))


def matmul_refusals(make):
    for left, right in [((3, 4), (5, 2)), ((3,), (4,)), ((), (3,)), ((2, 3, 3), (3, 3, 3))]:
        yield ValueError, Sample(make(left), make(right))
    yield ValueError, Sample(make((2, 3)), make((3, 2)), out=make((3, 3)))


ONE_AXIS = [((5,), 0), ((3, 9), 0), ((3, 9), -1), ((2, 3, 4), 1), ((3, 1), 1), ((3, 0), 0)]
MANY_AXES = [((2, 3, 4), (0, 2)), ((2, 3, 4), (-1, 1)), ((2, 2, 3, 2), (1, 3)), ((2, 3), ())]
ALL_AXES = [((), None), ((1,), None), ((2, 3, 4), None)]
EMPTY_AXES = [((0,), None), ((3, 0), 1), ((0, 3), 0), ((0, 2, 0), (0, 1))]

# Rows are reduced in pieces of 4096 and columns in pieces of 256; threads start past 65536.
LARGE_AXES = [
    *(((length,), 0) for length in (4095, 4096, 4097, 65536, 65537, 140001)),
    *(((length, 3), 0) for length in (255, 256, 257, 513, 66000)),
    ((17, 4097), 1),
    ((2050, 67), 1),
    ((130, 1031), 0),
    ((3, 300, 270), 1),
    ((90, 33, 31), 1),
]


def along(rows, *keywords, domain=(-3, 3)):
    """Each (shape, axis) row plainly, and with each set of keywords."""
    return lambda make: (
        Sample(make(shape, domain), axis=axis, **more)
        for shape, axis in rows
        for more in ({}, *keywords)
    )


def accumulating(rows, *keywords):
    """Like `along`, and with `dtype=` too."""

    def generate(make):
        yield from along(rows, *keywords)(make)
        yield Sample(make((3, 4)))
        yield Sample(make((3, 4)), 1, dtype="float64")
        if make.dtype not in FLOATS:
            yield Sample(make((3, 4)), 0, dtype="float32")

    return generate


def large_products(make):
    """Signs and a few twos, so that the product neither overflows nor rounds."""
    for shape, axis in LARGE_AXES:
        values = make.rng.choice([1, -1], shape)
        values.flat[make.rng.integers(values.size, size=9)] = 2
        yield Sample(Data.of(values, make.dtype), axis=axis)


def large_truths(usual):
    """So few exceptions that a piece left out changes the answer."""

    def generate(make):
        for shape, axis in LARGE_AXES:
            values = make.rng.integers(usual, usual + 1, shape)
            values.flat[-1] = not usual
            yield Sample(Data.of(values, make.dtype), axis=axis)

    return generate


BAD_AXES = [(jf.AxisError, (2, 3), 2), (jf.AxisError, (2, 3), -3), (TypeError, (2, 3), 1.0)]
REPEATED_AXIS = (ValueError, (2, 3), (0, -2))
NO_IDENTITY = [(ValueError, (0,)), (ValueError, (3, 0), 1)]


def astype(make):
    for dtype in DTYPES:
        if make.dtype != "float64" or dtype not in FLOATS[:-1]:  # Rounding is not smooth.
            yield Sample(make((2, 5), (0, 3)), dtype=dtype)
    yield Sample(make(()), dtype="float64")
    yield Sample(make((0, 2)), dtype="float64")


def full(make):
    for shape in SHAPES:
        yield Sample(shape, 3, dtype=make.dtype)
    yield Sample((2, 3), make((3,)))
    yield Sample(4, make(()))


def full_like(make):
    for shape in SHAPES:
        yield Sample(make(shape), 3)
    yield Sample(make((2, 3)), 2.5, dtype="float64")
    yield Sample(make((2, 3)), make((3,)))


def arange(make):
    rows = [(5,), (0,), (2, 9), (2, 9, 3), (9, 2, -2), (9, 2)]
    if make.dtype in FLOATS:
        rows += [(0.5, 3, 0.25), (1, -1, -0.75), (2.5,)]
        rows += [(2, 3, inf), (2, 3, -inf), (2, 2, inf), (0, -1e-300, -1e300)]
    return with_dtype(*rows)(make)


def concat(make):
    yield Sample([make((3,))])
    yield Sample([make((3,)), make((0,)), make((2,))])
    yield Sample([make((2, 3)), make((1, 3))])
    yield Sample([make((2, 3)), make((2, 1)), make((2, 2))], -1)
    yield Sample([make((2, 1, 2)), make((2, 3, 2))], axis=1)
    yield Sample([make((2, 3)), make(()), make((2,))], axis=None)
    yield Sample([make((0, 3)), make((0, 2))], 1)
    yield Sample([make((1,)) for _ in range(9)])


def stack(make):
    for shape, axis in [((), 0), ((3,), 0), ((3,), 1), ((2, 3), -2), ((2, 0), -1)]:
        for count in (1, 3):
            yield Sample([make(shape) for _ in range(count)], axis)


def large_joins(make):
    for shape, axis in [((32768,), 0), ((32769,), 0), ((260, 260), 1)]:
        yield Sample([make(shape), make(shape)], axis)


def join_refusals(make):
    yield ValueError, Sample([])
    yield ValueError, Sample([make((2, 3)), make((2, 4))])
    yield ValueError, Sample([make((2, 3)), make((3,))])
    yield jf.AxisError, Sample([make((2,)), make((2,))], 2)
    yield TypeError, Sample(3)


TAKES = [((5,), (7,), 0), ((5,), (), 0), ((4, 3), (2, 2), 0), ((2, 4, 2), (5,), 1)]
TAKES += [((2, 3), (4,), -1), ((3, 2), (0,), 0), ((0, 3), (2,), 1)]
LARGE_TAKES = [((999,), (70000,), 0), ((300, 70), (1000,), 0), ((300, 70), (250,), 1)]


def take(rows):
    def generate(make):
        for shape, picks, axis in rows:
            yield Sample(make(shape), indices(make, picks, shape[axis]), axis)
        for dtype in INTEGERS:
            yield Sample(make((2, 3)), indices(make, (4,), 6, dtype))

    return generate


def scatter_add(rows):
    def generate(make):
        for shape, picks, axis in rows:
            taken = shape[: axis % len(shape)] + picks + shape[axis % len(shape) + 1 :]
            yield Sample(make(shape), indices(make, picks, shape[axis]), make(taken), axis)
        yield Sample(make((3, 2)), indices(make, (5,), 3, "uint8"), make((2,)))
        yield Sample(make((3,)), indices(make, (5,), 3, "int32"), True)

    return generate


def take_along_axis(make):
    for shape, picks, axis in [
        ((5,), (7,), 0),
        ((3, 4), (3, 1), 1),
        ((3, 4), (5, 4), 0),
        ((3, 4), (1, 2), -1),
        ((1, 4), (3, 2), 1),
        ((2, 3, 2), (2, 4, 2), 1),
        ((3, 4), (3, 0), 1),
    ]:
        yield Sample(make(shape), indices(make, picks, shape[axis]), axis)
    yield Sample(make((2, 3)), indices(make, (4,), 6), None)


def index_refusals(*values):
    def refuse(make):
        for position in (3, -4, 2**62):
            yield IndexError, Sample(make((3,)), Data.of([0, position], "int64"), *values, 0)
        yield IndexError, Sample(make((3,)), Data.of([2**64 - 1], "uint64"), *values, 0)
        yield IndexError, Sample(make((0,)), Data.of([0], "int64"), *values, 0)
        yield (IndexError, TypeError), Sample(make((3,)), make((1,)), *values, 0)
        yield jf.AxisError, Sample(make((3,)), Data.of([0], "int64"), *values, 1)

    return refuse
