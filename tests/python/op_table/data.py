"""Arrays that can be handed to either library in several layouts, and comparisons of results."""

import contextlib
import dataclasses
import zlib

import numpy as np

import jiffy as jf
from op_table.dtypes import EPSILON, FLOATS, WEAK, rounded

_SLICES = {
    "reversed": slice(None, None, -1),
    "sliced": slice(1, None, 2),
    "padded": slice(1, -1),  # contiguous rows, unaligned and with gaps between them
}
WRITABLE_LAYOUTS = ("contiguous", "transposed", *_SLICES)
LAYOUTS = (*WRITABLE_LAYOUTS, "broadcast")
WEAK_DTYPE = jf._core._result_type(1.0)


def seeded(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def to_jiffy(values, dtype):
    return jf.array(values).astype(WEAK_DTYPE if dtype is WEAK else dtype, copy=False)


def to_numpy(x):
    return np.array(x.astype(jf.float32) if x.dtype == jf.bfloat16 else x)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Data:
    """An array argument: its values, its Jiffy dtype, and its place in a contiguous base."""

    values: np.ndarray
    dtype: str
    layout: str = "contiguous"

    @classmethod
    def of(cls, values, dtype):
        return cls(rounded(values, dtype), dtype)

    def __repr__(self):
        return f"<{self.layout} {self.dtype} {self.values.shape}>"

    def laid_out(self, layout):
        """The same values, except that "broadcast" repeats the first row."""
        values = self.values
        if layout == "broadcast" and values.ndim > 0:
            values = np.broadcast_to(values[:1], values.shape)
        return Data(values, self.dtype, layout)

    def base(self):
        """A new contiguous NumPy array, of which `view` selects the values."""
        values, shape = self.values, self.values.shape
        if self.layout == "broadcast":
            return (values[:1] if shape else values).copy()
        if self.layout == "transposed":
            shape = shape[::-1]
        elif self.layout == "sliced":
            shape = [2 * extent + 1 for extent in shape]
        elif self.layout == "padded":
            shape = [extent + 2 for extent in shape]
        base = np.ones(shape, values.dtype)
        self.view(base)[...] = values
        return base

    def view(self, base):
        """The argument as a view of `base`, which may belong to either library."""
        if self.layout == "transposed":
            return base.T
        if self.layout == "broadcast":
            library = np if isinstance(base, np.ndarray) else jf
            return library.broadcast_to(base, self.values.shape)
        if self.layout in _SLICES:
            return base[(*[_SLICES[self.layout]] * base.ndim, ...)]
        return base

    def jiffy_base(self):
        return to_jiffy(self.base(), self.dtype)

    def jiffy(self):
        return self.view(self.jiffy_base())

    def numpy(self):
        return self.view(self.base())


def draw(rng, dtype, shape, domain=(-3, 3)):
    """Random values: floats within `domain`, and integers within four times that."""
    low, high = domain
    if dtype == "bool":
        return Data.of(rng.random(shape) < 0.5, dtype)
    if dtype in FLOATS:
        return Data.of(rng.uniform(low, high, shape), dtype)
    low = max(int(4 * low), np.iinfo(dtype).min)
    return Data.of(rng.integers(low, int(4 * high), shape, endpoint=True), dtype)


def special_values(dtype):
    """The edges of a dtype, and the values at which ops change their behaviour."""
    if dtype == "bool":
        return np.array([False, True])
    if dtype not in FLOATS:
        info = np.iinfo(dtype)
        values = [
            0,
            1,
            2,
            3,
            7,
            info.bits - 1,
            info.bits,
            info.max // 2 + 1,
            info.max - 1,
            info.max,
        ]
        negatives = [-1, -2, -7, info.min + 1, info.min] if info.min else []
        return np.array(values + negatives, dtype)
    if dtype == "bfloat16":
        edges = [2.0**-133, 2.0**-126, 255 * 2.0**120]
    else:
        info = np.finfo(dtype)
        edges = [info.smallest_subnormal, info.smallest_normal, info.max]
    sizes = np.array([0, 0.2, 0.5, 1, 1.5, 2, 2.5, 3, 100, np.inf, *edges], np.float64)
    return rounded([*sizes, *-sizes, np.nan], dtype)


@contextlib.contextmanager
def case(*description):
    """Says which turn of a loop failed."""
    try:
        yield
    except BaseException as error:
        error.add_note("case: " + ", ".join(map(str, description)))
        raise


def assert_matches(actual, expected, dtype=None, *, ulps=0, scale=0, signed_zeros=True):
    """Checks type, dtype, shape and values. NaN equals NaN.

    A float may be off by `ulps` epsilons of its size plus `scale`. A result that comes from
    cancellation needs a scale, because its error is relative to the terms.
    """
    expected = np.asarray(expected)
    dtype = dtype or expected.dtype.name
    assert isinstance(actual, jf.Array)
    assert (actual.dtype.name, actual.shape) == (dtype, expected.shape)
    assert actual.weak_type or dtype is not WEAK
    actual = to_numpy(actual)
    good = actual == expected
    if dtype in FLOATS:
        with np.errstate(all="ignore"):
            if ulps and not good.all():
                smallest = np.finfo(actual.dtype).smallest_normal
                size = np.abs(expected.astype(np.float64))
                bound = ulps * EPSILON[dtype] * (size + scale + float(smallest))
                error = np.abs(actual.astype(np.float64) - expected)
                good |= np.isfinite(expected) & (error <= bound)
        if signed_zeros:
            good &= (actual != 0) | (expected != 0) | (np.signbit(actual) == np.signbit(expected))
        good |= np.isnan(actual) & np.isnan(expected)
    if not good.all():
        wrong = np.argwhere(~good)[:5].tolist()
        raise AssertionError(
            f"{dtype} values differ at {wrong}: "
            f"got {actual[~good][:5].tolist()}, expected {expected[~good][:5].tolist()}"
        )


def assert_same_bits(actual, expected):
    """Two Jiffy arrays are identical, but for the signs and payloads of NaNs."""
    assert_matches(actual, to_numpy(expected), expected.dtype.name)
