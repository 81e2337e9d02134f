"""What happens when NumPy meets a Jiffy array. Imported only once it does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jiffy import _core

# The ufuncs behind NumPy's binary operators.
OPERATORS: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: _core.add,
    np.subtract: _core.subtract,
    np.multiply: _core.multiply,
    np.divide: _core.divide,
    np.floor_divide: _core.floor_divide,
    np.remainder: _core.remainder,
    np.power: _core.pow,
    np.matmul: _core.matmul,
    np.bitwise_and: _core.bitwise_and,
    np.bitwise_or: _core.bitwise_or,
    np.bitwise_xor: _core.bitwise_xor,
    np.left_shift: _core.bitwise_left_shift,
    np.right_shift: _core.bitwise_right_shift,
    np.equal: _core.equal,
    np.not_equal: _core.not_equal,
    np.less: _core.less,
    np.less_equal: _core.less_equal,
    np.greater: _core.greater,
    np.greater_equal: _core.greater_equal,
}


def from_memory(memory: memoryview, dtype: Any, copy: bool | None) -> Any:
    """`Array.__array__`."""
    if copy is None:  # which NumPy 1 does not take
        return np.asarray(memory, dtype)
    return np.array(memory, dtype, copy=copy)


def _to_numpy(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _core.Array) else value


def run_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Lets NumPy compute on shared memory, so that `numpy_array += x` writes through."""
    outputs = kwargs.get("out", ())
    if any(map(_core._is_scalar, (*outputs, *inputs[: method == "at"]))):
        raise TypeError(f"{ufunc.__name__}: a scalar cannot be written to; make it an array first")
    kwargs = {name: _to_numpy(value) for name, value in kwargs.items()}
    if outputs:
        kwargs["out"] = tuple(map(_to_numpy, outputs))
    # In a list, since CPython 3.11 leaks the keywords if an iterator after `*` raises.
    result = getattr(ufunc, method)(*[_to_numpy(value) for value in inputs], **kwargs)
    return outputs[0] if len(outputs) == 1 else result
