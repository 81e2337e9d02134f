"""An entry of the op table, and a sample of its arguments."""

import dataclasses
import functools
import operator
import warnings
from collections.abc import Callable

import numpy as np

import jiffy as jf
from op_table.data import Data, assert_matches, draw, seeded
from op_table.dtypes import (
    DTYPES,
    FLOATS,
    HALVES,
    SIGNED,
    WEAK,
    promote,
    promote_with_scalar,
    rounded,
    same,
)


def find(name):
    return operator.attrgetter(name)(jf)


def _map_arrays(function, value):
    if isinstance(value, list):
        return [_map_arrays(function, item) for item in value]
    return function(value) if isinstance(value, Data) else value


class Sample:
    """The arguments of one call. Each array among them, or in a list among them, is a `Data`."""

    def __init__(self, *args, **kwargs):
        self.args = args
        self.kwargs = kwargs
        self.arrays = []
        self._map(self.arrays.append)

    def __repr__(self):
        return f"{self.args} {self.kwargs}"

    def _map(self, function):
        args = _map_arrays(function, list(self.args))
        return args, {name: _map_arrays(function, value) for name, value in self.kwargs.items()}

    def call(self, function, arrays=None, **more):
        """Calls `function` with `arrays` in the places of `self.arrays`: Jiffy's, by default."""
        remaining = iter([data.jiffy() for data in self.arrays] if arrays is None else arrays)
        args, kwargs = self._map(lambda _: next(remaining))
        return function(*args, **kwargs | more)

    def laid_out(self, *layouts):
        """The arrays in these layouts. The last one serves for the rest."""
        each = [*layouts, *layouts[-1:] * len(self.arrays)]
        return self.call(Sample, map(Data.laid_out, self.arrays, each))


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    # The oracle. It gets the sample's arguments as NumPy arrays, with floats in float64.
    reference: Callable
    # Given `make(shape, domain=..., dtype=...)`, which draws a `Data`, yields `Sample`s.
    generate: Callable
    dtypes: tuple = DTYPES  # The others raise TypeError.
    real_only: bool = False  # It takes floats, and raises TypeError for complex numbers.
    result: Callable = same  # It may give a tuple, with a dtype for each part of the result.
    ulps: float = 0  # The error allowed, in units of the last place of the largest result.
    signed_zeros: bool = True  # A zero has the reference's sign.
    differentiable: bool = True  # Its derivatives are checked against finite differences.
    static: bool = True  # The shape of the result does not depend on the values.
    aliases: tuple = ()
    has_method: bool = True  # Array's attribute of this name, if there is one, does the same.
    operator: Callable | None = None
    in_place: Callable | None = None
    # Given `make`, yields (exception, Sample) pairs.
    refuse: Callable | None = None
    # Given `make`, yields samples too large for every test, on both sides of the thresholds.
    generate_large: Callable | None = None

    def __repr__(self):
        return self.name

    @property
    def function(self):
        return find(self.name)

    def packed(self, *args, **kwargs):
        """The function, with the parts of a tuple or list joined into one vector."""
        result = self.function(*args, **kwargs)
        return result if isinstance(result, jf.Array) else jf.concat(result or [[]], None)

    def maker(self, dtype, *salt):
        rng = seeded(self.name, dtype, *salt)

        def make(shape, domain=(-3, 3), dtype=dtype):
            return draw(rng, dtype, shape, domain)

        make.dtype, make.rng = dtype, rng
        return make

    def samples(self, dtype, *salt):
        """Small valid calls. In float64 the op is smooth around each of them.

        Another `salt` gives the same calls on other values.
        """
        return list(self.generate(self.maker(dtype, *salt)))

    def large_samples(self, dtype):
        return list(self.generate_large(self.maker(dtype)))

    def bad_inputs(self):
        return list(self.refuse(self.maker(self.dtypes[-1])))

    def expect(self, sample, dtype):
        """The right values and dtype for a sample that was made for `dtype`."""
        arrays = [
            data.values.astype(np.float64) if data.dtype in FLOATS else data.values
            for data in sample.arrays
        ]
        asked = sample.kwargs.get("dtype")
        with warnings.catch_warnings(action="ignore"):
            widened = {"dtype": "float64"} if asked in FLOATS else {}
            values = sample.call(self.reference, arrays, **widened)
        if dtype is WEAK and not sample.arrays:  # It can only have been named, and so is strong.
            return values, self.result("float64")
        return values, asked or self.result(dtype)

    def check(self, actual, sample, dtype):
        """Asserts that `actual` is the result of `sample`."""
        expected, dtype = self.expect(sample, dtype)
        if not isinstance(expected, tuple | list):
            actual, expected = (actual,), (expected,)
        dtypes = dtype if isinstance(dtype, tuple) else [dtype] * len(expected)
        for got, values, dtype in zip(actual, expected, dtypes, strict=True):
            assert got.weak_type == (dtype is WEAK)
            # Half precision is computed in float32 and rounded once.
            ulps = min(self.ulps, 1) if dtype in HALVES else self.ulps
            assert_matches(
                got,
                rounded(values, dtype),
                dtype,
                ulps=ulps,
                scale=self.error_scale(values, dtype),
                signed_zeros=self.signed_zeros,
            )

    def error_scale(self, expected, dtype):
        if not self.ulps or dtype not in FLOATS:
            return 0
        largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=1)
        return largest / 256 if dtype in HALVES else largest


@dataclasses.dataclass(frozen=True, repr=False)
class Elementwise(Op):
    """An op whose operands broadcast and promote. The oracle gets them already converted."""

    domains: tuple = ()  # for each operand, an interval in which the op has a derivative
    # A last operand that is an integer must not be negative.
    takes_exponent: bool = False
    cancels: bool = False  # Its error is relative to 1, not to the result.

    @property
    def arity(self):
        return len(self.domains)

    def operands(self, make, shapes, operand_dtypes=None):
        each = zip(shapes, self.domains, operand_dtypes or [make.dtype] * self.arity, strict=True)
        return self.valid(*(make(*arguments) for arguments in each))

    def valid(self, *operands):
        """A sample of these operands, moved into the op's range if need be."""
        last = operands[-1]
        if self.takes_exponent and isinstance(last, Data) and last.dtype in SIGNED:
            last = Data.of(np.where(last.values < 0, ~last.values, last.values), last.dtype)
        return Sample(*operands[:-1], last)

    def samples(self, dtype, *salt):
        make = self.maker(dtype, *salt)
        return [self.operands(make, shapes) for shapes in self.generate(self.arity)]

    def common_dtype(self, sample):
        common = functools.reduce(promote, [data.dtype for data in sample.arrays])
        scalars = [value for value in sample.args if not isinstance(value, Data)]
        return functools.reduce(promote_with_scalar, scalars, common)

    def expect(self, sample, dtype=None):
        common = self.common_dtype(sample)
        result = self.result(common)
        values = [value.values if isinstance(value, Data) else value for value in sample.args]
        if result == "bool":
            if any(np.asarray(value).dtype.kind == "f" for value in values):
                exact = any(data.dtype not in FLOATS for data in sample.arrays)
                values = [rounded(value, "float64" if exact else common) for value in values]
            return self.reference(*values), result
        # Operands go straight to the dtype that is computed in.
        computed = "float32" if result in HALVES else result
        values = [rounded(value, computed) for value in values]
        if self.ulps and result in FLOATS:
            values = [value.astype(np.float64) for value in values]
        return self.reference(*values), result

    def error_scale(self, expected, dtype):
        return 1 if self.cancels else 0
