"""`array[indices]` once on each of many float64 arrays whose shapes never repeat."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._adapters import Adapter, _numpy
from .._timing import Program, lead_in
from . import Case, Suite

# The dimensions, the longest extent, the number of indices, and how many shapes are timed.
_CASES = {
    "large: 3 dimensions of 1-127, 128 indices": (3, 127, 128, 100),
    "small: 2 dimensions of 1-31, 16 indices": (2, 31, 16, 800),
}
_CHECKED_SHAPES = 3


def _cases() -> list[Case]:
    random = np.random.default_rng(0)
    cases = []
    for name, (ndim, longest, picks, timed) in _CASES.items():
        numbers = random.choice(longest**ndim, lead_in(timed) + timed, replace=False)
        shapes = np.stack(np.unravel_index(numbers, [longest] * ndim), 1) + 1
        inputs = {
            "shapes": shapes,
            "indices": random.integers(shapes[:, :1], size=(len(shapes), picks), dtype=np.int32),
            # A prime count, so that no row repeats another.
            "values": random.standard_normal(10007),
        }
        cases.append(Case(name, inputs, _results(_numpy.ADAPTER, inputs)))
    return cases


def _pairs(adapter: Adapter, inputs: dict[str, Any], count: int | None = None) -> list[Any]:
    shapes = inputs["shapes"][:count].tolist()
    values = np.resize(inputs["values"], max(map(math.prod, shapes)))
    return [
        (
            adapter.array(values[: math.prod(shape)].reshape(shape)),
            adapter.array(inputs["indices"][number]),
        )
        for number, shape in enumerate(shapes)
    ]


def _spelling(adapter: Adapter) -> str:
    return str(adapter.spellings.get("array[indices]", "array[indices]"))


def _results(adapter: Adapter, inputs: dict[str, Any]) -> dict[str, Any]:
    take = eval(f"lambda array, indices: {_spelling(adapter)}", {"xp": adapter.namespace})
    pairs = _pairs(adapter, inputs, _CHECKED_SHAPES)
    return {f"result {number}": adapter.to_numpy(take(*pair)) for number, pair in enumerate(pairs)}


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    adapter.set_training(False)
    pairs = _pairs(adapter, inputs)

    def variables() -> dict[str, Any]:
        adapter.forget_shapes()
        return {"xp": adapter.namespace, "pairs": iter(pairs)}

    return Program(
        "array, indices = next(pairs); " + adapter.force.format(_spelling(adapter)),
        variables,
        lambda: _results(adapter, inputs),
        longest_run=_CASES[case][3],
        whole_runs=True,
    )


SUITE = Suite(
    name="irregular",
    title="Irregular shapes",
    libraries=("jiffy", "numpy", "torch", "jax", "mlx", "tensorflow", "mxnet"),
    cases=_cases,
    program=_program,
    unit="µs",
    block_seconds=0.02,
    float64=True,
    notes=("JAX compiles for each shape, and is timed on the first few alone.",),
)
