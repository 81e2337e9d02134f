"""Numba. It has no ops of its own: it compiles loops over NumPy's arrays."""

import importlib
from typing import Any

import numpy as np

from . import Adapter

numba: Any = importlib.import_module("numba")

ADAPTER = Adapter(
    numba.__version__,
    family="numba",
    namespace=np,
    array=np.array,
    to_numpy=np.asarray,
    # By default it tests every divisor for zero, which no other library does.
    compile=numba.njit(error_model="numpy"),
)
