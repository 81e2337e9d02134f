"""Each library's control flow and transforms, under JAX's names."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np

from ..._adapters import Adapter, Function, Unsupported


class Control(NamedTuple):
    scan: Function
    while_loop: Function
    fori_loop: Function
    cond: Function
    vmap: Function
    grad: Function | None
    logsumexp: Function
    put: Function
    """`put(array, index, value)` gives the array with one element replaced, and may reuse it."""


def _put(array: Any, index: Any, value: Any) -> Any:
    array[index] = value
    return array


def _scan(step: Function, carry: Any, xs: Any, length: int = 0, reverse: bool = False) -> Any:
    items = [None] * length if xs is None else list(zip(*xs) if isinstance(xs, tuple) else xs)  # noqa: B905
    order, ys = -1 if reverse else 1, []
    for x in items[::order]:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, None if ys[0] is None else np.array(ys[::order])


def _while_loop(goes_on: Function, step: Function, state: Any) -> Any:
    while goes_on(state):
        state = step(state)
    return state


def _fori_loop(start: int, stop: int, step: Function, state: Any) -> Any:
    for index in range(start, stop):
        state = step(index, state)
    return state


def _cond(condition: Any, if_true: Function, if_false: Function) -> Any:
    return if_true() if condition else if_false()


def _vmap(function: Function) -> Function:
    return lambda *arrays: np.array([*map(function, *arrays)])


def control_of(adapter: Adapter) -> Control:
    flow = transforms = adapter.namespace
    put: Function = _put
    if adapter.family == "numpy":
        logsumexp = adapter.function("logsumexp")
        return Control(_scan, _while_loop, _fori_loop, _cond, _vmap, None, logsumexp, put)
    if adapter.family == "jax":
        flow, transforms = map(importlib.import_module, ("jax.lax", "jax"))
        put = lambda array, index, value: array.at[index].set(value)  # noqa: E731
    elif adapter.family != "jiffy":
        raise Unsupported("no loops are written for it")
    loops = flow.scan, flow.while_loop, flow.fori_loop, flow.cond
    return Control(*loops, transforms.vmap, transforms.grad, adapter.function("logsumexp"), put)
