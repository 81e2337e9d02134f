"""What is compared of an op's outputs: all that it promises, and nothing that it leaves open."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._large import digest
from ._call import Call

DIRECTIONS = 3


def _partition(values: Any, given: dict[str, Any]) -> list[Any]:
    axis = given.get("axis", -1)
    cuts = np.sort(np.atleast_1d(given["kth"]) % values.shape[axis])
    parts = np.split(values, np.stack([cuts, cuts + 1], axis=1).reshape(-1), axis)
    return [np.concatenate([np.sort(part, axis) for part in parts], axis)]


def _chosen(positions: Any, given: dict[str, Any]) -> Any:
    return np.take_along_axis(given["x"], positions.astype(np.int64), given.get("axis", -1))


def _eigen(values: Any, vectors: Any) -> list[Any]:
    return [np.sort(values + 0j), (vectors * values[..., None, :]) @ np.linalg.inv(vectors) + 0j]


def _svd(outputs: list[Any], given: dict[str, Any]) -> list[Any]:
    if len(outputs) == 1:
        return outputs
    left, values, right = outputs
    count = values.shape[-1]
    return [values, (left[..., :count] * values[..., None, :]) @ right[..., :count, :]]


def _qr(outputs: list[Any], given: dict[str, Any]) -> list[Any]:
    return [np.abs(outputs[-1]), *([outputs[0] @ outputs[1]] if len(outputs) > 1 else [])]


def _unique(outputs: list[Any], given: dict[str, Any]) -> list[Any]:
    return [np.sort(outputs[0])]


# Left open are the signs and order of vectors, the order within a partition, and unset memory.
_PROMISED: dict[str, Callable[[list[Any], dict[str, Any]], list[Any]]] = {
    "empty": lambda outputs, given: [np.zeros_like(outputs[0])],
    "empty_like": lambda outputs, given: [np.zeros_like(outputs[0])],
    "partition": lambda outputs, given: _partition(outputs[0], given),
    "argpartition": lambda outputs, given: _partition(_chosen(outputs[0], given), given),
    "unique_values": _unique,
    "linalg.eig": lambda outputs, given: _eigen(*outputs),
    "linalg.eigh": lambda outputs, given: _eigen(*outputs),
    "linalg.eigvals": lambda outputs, given: [np.sort(outputs[0] + 0j)],
    "linalg.svd": _svd,
    "linalg.qr": _qr,
    # The residuals and the singular values are given or not, according to the driver.
    "linalg.lstsq": lambda outputs, given: outputs[:1],
}


def promised(call: Call, outputs: list[Any]) -> list[Any]:
    wide = [np.asarray(each, np.float64) if each.dtype.kind == "f" else each for each in outputs]
    return _PROMISED[call.name](wide, call.arguments) if call.name in _PROMISED else wide


def values(outputs: list[Any]) -> dict[str, Any]:
    found = {}
    for position, output in enumerate(outputs):
        kind = {"b": "bool", "f": "floats", "c": "complex numbers"}.get(output.dtype.kind, "int")
        found.update(digest(output, kind, f"result {position + 1}" if position else "result"))
    return found


def moments(draws: Any, centre: Any, scale: Any) -> dict[str, Any]:
    """Two moments of random draws, which are squashed first, since Cauchy's have none."""
    squashed = np.arctan((np.asarray(draws, np.float64) - centre) / scale)
    return {
        f"a sample with shape {squashed.shape}": True,
        "a moment of the draws": np.array([squashed.mean(), np.square(squashed).mean()]),
    }


@functools.lru_cache(maxsize=8)
def directions(shape: tuple[int, ...], symmetric: bool) -> Any:
    """Along these, a gradient is compared with finite differences."""
    stack = np.random.RandomState(99).standard_normal((DIRECTIONS, *shape))
    return stack + stack.swapaxes(-1, -2) if symmetric else stack


def slopes(gradient: Any, symmetric: bool) -> Any:
    return (directions(gradient.shape, symmetric) * gradient).reshape(DIRECTIONS, -1).sum(axis=1)
