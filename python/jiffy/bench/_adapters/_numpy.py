"""NumPy, with what it lacks composed as its users compose it. In float64, it is the reference."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import Adapter, Function


def _softmax(x: Any, axis: Any = -1) -> Any:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    powers /= powers.sum(axis=axis, keepdims=True)
    return powers


def _logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    largest = x.max(axis=axis, keepdims=True)
    result = np.log(np.exp(x - largest).sum(axis=axis, keepdims=True)) + largest
    return result if keepdims else result.squeeze(axis)


def _last(count: int, axis: int, ndim: int) -> tuple[slice, ...]:
    return (slice(None),) * (axis % ndim) + (slice(-count, None),)


def _largest(x: Any, k: int, axis: int = -1) -> Any:
    return np.partition(x, -k, axis=axis)[_last(k, axis, x.ndim)]


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    positions = np.argpartition(x, -k, axis=axis)[_last(k, axis, x.ndim)]
    values = np.take_along_axis(x, positions, axis)
    order = np.argsort(-values, axis=axis)
    return np.take_along_axis(values, order, axis), np.take_along_axis(positions, order, axis)


def _convolve(x: Any, w: Any) -> Any:
    """One matrix product, of the windows and the filters."""
    taps = w.shape[1:-1]
    places = [extent - tap + 1 for extent, tap in zip(x.shape[1:-1], taps)]  # noqa: B905
    windows = np.lib.stride_tricks.as_strided(
        x, (len(x), *places, *w.shape[1:]), (*x.strides[:-1], *x.strides[1:]), writeable=False
    )
    return np.tensordot(windows, np.moveaxis(w, 0, -1), w.ndim - 1)


def scatter_add(x: Any, indices: Any, values: Any, axis: int = 0) -> Any:
    result = x.copy()
    np.add.at(result, (slice(None),) * (axis % x.ndim) + (indices,), values)
    return result


_FUNCTIONS: dict[str, Function | None] = {
    "concat": np.concatenate,
    "astype": np.ndarray.astype,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": _softmax,
    "logsumexp": _logsumexp,
    "log_softmax": lambda x, axis=-1: x - _logsumexp(x, axis, keepdims=True),
    "topk": _topk,
    "scatter_add": scatter_add,
    "largest": _largest,
    "conv1d": _convolve,
    "conv2d": _convolve,
}

ADAPTER = Adapter(
    description=np.__version__,
    family="numpy",
    namespace=np,
    array=np.array,
    to_numpy=np.asarray,
    functions=_FUNCTIONS,
    # `concat` is its alias, from NumPy 2 on.
    spellings={"concat([a, b])": "xp.concatenate([a, b])"},
)
