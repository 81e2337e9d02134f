"""The kinds of array that ops are given, so that each is timed inside its domain."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._large import rounded

Shape = tuple[int, ...]

FLOATS = ("float16", "bfloat16", "float32", "float64")
DTYPES = (*FLOATS, "int32", "int64")


@dataclass(frozen=True)
class Draw:
    """What a kind of operand is told."""

    random: Any
    shape: Shape
    size: Shape
    """The size of the case, from which an index takes its range."""
    dtype: str

    @property
    def integer(self) -> bool:
        return self.dtype not in FLOATS


@dataclass(frozen=True)
class Operand:
    values: Callable[[Draw], Any]
    """Real values are converted to the case's dtype. Bools and integers stay what they are."""
    shape: Callable[[Shape], Shape] = lambda size: size
    fractional: bool = False
    """Whether integers cannot stand for it."""
    constant: bool = False
    """Whether gradients leave it out."""
    symmetric: bool = False

    def shaped(self, shape: Callable[[Shape], Shape]) -> Operand:
        return replace(self, shape=shape)

    def make(self, size: Shape, dtype: str, seed: int) -> Any:
        return _make(self.values, self.shape(size), size, dtype, seed)


# Hundreds of cases share a few dozen arrays.
@functools.lru_cache(maxsize=64)
def _make(values: Callable[[Draw], Any], shape: Shape, size: Shape, dtype: str, seed: int) -> Any:
    array = np.asarray(values(Draw(np.random.RandomState(seed), shape, size, dtype)))
    if array.dtype.kind == "c":
        return array.astype("complex128" if dtype == "float64" else "complex64")
    return rounded(array, dtype) if array.dtype.kind == "f" else array


def _normal(draw: Draw) -> Any:
    return draw.random.standard_normal(draw.shape) * (3 if draw.integer else 1)


def _between(low: float, high: float) -> Callable[[Draw], Any]:
    return lambda draw: draw.random.uniform(low, high, draw.shape)


def _whole(low: int, high: int, plus: float = 0.0) -> Callable[[Draw], Any]:
    return lambda draw: draw.random.randint(low, high, draw.shape) + plus


def _integers(low: int, high: int) -> Callable[[Draw], Any]:
    return lambda draw: draw.random.randint(
        low, high, draw.shape, draw.dtype if draw.integer else "int32"
    )


def _distinct(draw: Draw) -> Any:
    """Without ties, which each library breaks in its own way, in values and in gradients."""
    # A short float has too few values for more than each row to be distinct.
    count = draw.shape[-1] if draw.dtype.endswith("16") else math.prod(draw.shape)
    ranks = draw.random.rand(math.prod(draw.shape) // count, count).argsort().reshape(draw.shape)
    return (ranks - count // 2) / (1 if draw.integer else 2 ** (count.bit_length() - 2))


def _spoilt(draw: Draw, *values: float) -> Any:
    array = _distinct(draw)
    for start, value in enumerate(values, 1):
        array.reshape(-1)[start::11] = value
    return array


def _invertible(draw: Draw) -> Any:
    """Near the identity: well conditioned, and with a determinant that a float can hold."""
    noise = draw.random.standard_normal(draw.shape) * 0.25 / math.sqrt(draw.shape[-1])
    return np.eye(draw.shape[-2], draw.shape[-1]) + noise


def _spectrum(draw: Draw) -> Any:
    """Positive definite, with eigenvalues far enough apart for the vectors to be well defined."""
    basis = np.linalg.qr(draw.random.standard_normal(draw.shape[-2:]))[0]
    matrix = (basis * np.linspace(1, 2, len(basis))) @ basis.T
    return np.broadcast_to((matrix + matrix.T) / 2, draw.shape)


def _positions(draw: Draw) -> Any:
    return draw.random.rand(*draw.shape).argsort()


def flat(size: Shape) -> Shape:
    return (math.prod(size),)


def row(size: Shape) -> Shape:
    return (size[-1],)


def matrix(size: Shape) -> Shape:
    return (math.prod(size[:-1]), size[-1])


def square(size: Shape) -> Shape:
    return (size[-1], size[-1])


ANY = Operand(_normal)
POSITIVE = Operand(_between(1.25, 4))
UNIT = Operand(_between(-0.9, 0.9), fractional=True)
NEAR_ONE = Operand(_between(0.9, 1.1))
WHOLE = Operand(_whole(1, 9))
# Never equal to a whole number, nor a multiple of one: clear of every kink and step.
# Integers are kept from being negative, since libraries round those quotients differently.
HALVES = Operand(lambda draw: _whole(0 if draw.integer else -9, 9, 0.5)(draw))
DISTINCT = Operand(_distinct)
REPEATED = Operand(_whole(0, 200), flat, constant=True)
SOME_ZEROS = Operand(_whole(-1, 2), constant=True)
SOME_NANS = Operand(lambda draw: _spoilt(draw, np.nan), fractional=True)
NOT_FINITE = Operand(lambda draw: _spoilt(draw, np.nan, np.inf, -np.inf), fractional=True)
COMPLEX = Operand(lambda draw: _normal(draw) + 1j * _normal(draw), fractional=True)
ASCENDING = Operand(lambda draw: np.arange(draw.shape[-1]) - 9.0, row, constant=True)
INVERTIBLE = Operand(_invertible, square, fractional=True)
DEFINITE = Operand(_spectrum, square, fractional=True, symmetric=True)
MASK = Operand(lambda draw: draw.random.rand(*draw.shape) < 0.5)
BITS = Operand(_integers(1, 1000))
SHIFTS = Operand(_integers(0, 8))
POSITIONS = Operand(_positions)
"""Along the last axis. None comes twice, since writes to one place may land in any order."""
