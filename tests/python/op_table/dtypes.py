"""Dtypes by name, since NumPy has no bfloat16, and the rules that give a result's dtype."""

import numpy as np

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
INTEGERS = SIGNED + UNSIGNED
INTEGRAL = ("bool", *INTEGERS)
NUMBERS = INTEGERS + FLOATS
DTYPES = INTEGRAL + FLOATS
COMPLEXES = ("complex64", "complex128")  # test_complex.py tries the table on these.
NUMPY_DTYPES = tuple(dtype for dtype in DTYPES if dtype != "bfloat16")


class _Weak(str):
    __slots__ = ()


WEAK = _Weak("float64")  # As in Jiffy, it equals float64. `is` tells them apart.

EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}


def rounded(values, dtype):
    """A NumPy array of the nearest values that `dtype` has. float32 holds those of bfloat16."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype, order="C")
    wide = np.asarray(values, np.float64)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(wide)[1] - 8, -133))
    return np.asarray(np.rint(wide / spacing) * spacing).astype(np.float32, order="C")


def promote(a, b):
    """The common dtype of two arrays."""
    if a is WEAK or b is WEAK:
        other = b if a is WEAK else a
        return other if other in FLOATS else WEAK
    if a == b:
        return a
    if (a in FLOATS) != (b in FLOATS):
        return a if a in FLOATS else b
    if a in FLOATS:
        return "float64" if "float64" in (a, b) else "float32"
    common = np.promote_types(a, b).name
    return WEAK if common in FLOATS else common


def default_dtype(scalar):
    return {bool: "bool", int: "int64", float: WEAK}[type(scalar)]


def promote_with_scalar(dtype, scalar):
    """The common dtype of an array and a Python number."""
    is_within_kind = {bool: DTYPES, int: NUMBERS, float: FLOATS}[type(scalar)]
    return dtype if dtype in is_within_kind else default_dtype(scalar)


# Each rule maps the operands' common dtype to the result's.


def same(dtype):
    return dtype


def numeric(dtype):
    return "int8" if dtype == "bool" else dtype


def floating(dtype):
    return dtype if dtype in FLOATS else WEAK


def generated(dtype):
    if dtype in ("int64", "uint64"):
        return WEAK
    return "float32" if floating(dtype) is WEAK else dtype


def accumulated(dtype):
    return dtype if dtype in FLOATS else "uint64" if dtype in UNSIGNED else "int64"


def boolean(_):
    return "bool"


def position(_):
    return "int64"
