"""The classes that `DType.type` gives."""

from __future__ import annotations

import functools
import importlib

from jiffy import _core


@functools.cache
def element_type(dtype: _core.DType) -> type:
    """NumPy's class, which other libraries test with `issubclass`, or else a stand-in for it."""
    home = "ml_dtypes" if dtype == _core.bfloat16 else "numpy"
    try:
        found: type = getattr(importlib.import_module(home), dtype.name.replace("bool", "bool_"))
    except ImportError:
        members = {"_jiffy_dtype": dtype, "__new__": lambda _, value=0: dtype(value)}
        return type(dtype.name, (), members)
    return found
