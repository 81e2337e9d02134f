"""The functions that the benchmarks' sources call, where they are not simply a library's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._adapters import Adapter, Function
from ._table import CASTS


def _composed_softmax(adapter: Adapter) -> Function:
    exp, largest, total = map(adapter.function, ("exp", "max", "sum"))

    def softmax(x: Any, axis: Any) -> Any:
        powers = exp(x - largest(x, axis=axis, keepdims=True))
        return powers / total(powers, axis=axis, keepdims=True)

    return softmax


def _cross_entropy(adapter: Adapter) -> Function:
    logsumexp, take, mean = map(adapter.function, ("logsumexp", "take_along_axis", "mean"))
    return lambda x, targets: mean(logsumexp(x, axis=1, keepdims=True) - take(x, targets, axis=1))


def _rope(adapter: Adapter) -> Function:
    exp, cos, sin, stack, reshape = map(adapter.function, ("exp", "cos", "sin", "stack", "reshape"))

    def rope(x: Any, positions: Any, pairs: Any) -> Any:
        angles = positions * exp(pairs * (-math.log(10000) / pairs.shape[0]))
        cosines, sines = cos(angles), sin(angles)
        if x.dtype != angles.dtype:
            cosines, sines = adapter.cast(cosines, x.dtype), adapter.cast(sines, x.dtype)
        even, odd = x[..., ::2], x[..., 1::2]
        rotated = [even * cosines - odd * sines, even * sines + odd * cosines]
        return reshape(stack(rotated, axis=-1), x.shape)

    return rope


def _linear(adapter: Adapter) -> Function:
    return adapter.functions.get("linear") or (lambda x, w, b: x @ w.T + b)


def _largest(adapter: Adapter) -> Function:
    if own := adapter.functions.get("largest"):
        return own
    topk = adapter.function("topk")
    return lambda x, k, axis: topk(x, k, axis=axis)[0]


def _gather(adapter: Adapter) -> Function:
    return adapter.functions.get("gather") or adapter.function("take_along_axis")


def _cast(name: str, adapter: Adapter) -> Function:
    cast, dtype = adapter.cast, adapter.dtype(name)
    return lambda x: cast(x, dtype)


def _gradients(name: str, adapter: Adapter) -> Function:
    """Of half the sum of squares, so that a compiler too must make the forward pass."""
    convolve, square = map(adapter.function, (name, "square"))
    return adapter.gradient(lambda x, w: square(convolve(x, w)) * 0.5, (0, 1))


COMPOSED: dict[str, Callable[[Adapter], Function]] = {
    "composed_softmax": _composed_softmax,
    "cross_entropy": _cross_entropy,
    "rope": _rope,
    "linear": _linear,
    "largest": _largest,
    "gather": _gather,
    **{f"to_{name}": partial(_cast, name) for name in CASTS},
    **{f"{name}_gradients": partial(_gradients, name) for name in ("conv1d", "conv2d")},
}
