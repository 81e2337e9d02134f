"""Arrays of every dtype and layout, for the tests of files and of exchange with other libraries."""

import numpy as np
import pytest

import jiffy as jf

NUMPY_DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NUMPY_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ALL_DTYPES = [*NUMPY_DTYPES, "bfloat16"]

# Each takes an array of shape (3, 4), from any library.
FORWARD_VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "gaps": lambda x: x[1:, ::2],
    "column": lambda x: x[:, 1],
    "0-d": lambda x: x[1, 2, ...],
    "empty": lambda x: x[:0],
}
VIEWS = FORWARD_VIEWS | {"reversed": lambda x: x[::-1, 3::-2]}
each_forward_view = pytest.mark.parametrize("view", FORWARD_VIEWS.values(), ids=FORWARD_VIEWS)
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def numpy_sample(dtype):
    values = np.arange(12).reshape(3, 4) * 7 % 12
    if dtype.startswith("complex"):
        values = values - 0.5j * values[::-1]
    return (values if dtype.startswith(("u", "bool")) else values - 3).astype(dtype)


def jiffy_sample(dtype):
    return jf.array(numpy_sample("float32" if dtype == "bfloat16" else dtype), dtype)


def described(x):
    """The dtype, shape and values, comparable between libraries."""
    return str(x.dtype).removeprefix("torch."), tuple(x.shape), x.tolist()


def address(x):
    return np.asarray(x).ctypes.data
