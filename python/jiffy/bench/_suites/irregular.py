"""`array[indices]` once on each of many float64 arrays whose shapes never repeat."""

import math
from typing import Any

import numpy as np

from .._adapters import Adapter
from .._adapters.numpy import ADAPTER as NUMPY
from .._libraries import FIRST_MODES
from .._program import Program, lead_in
from . import Case, Suite

# The dimensions, the longest extent, the number of indices, and how many shapes are timed.
_CASES = {
    "large: 3 dimensions of 1-127, 128 indices": (3, 127, 128, 100),
    "small: 2 dimensions of 1-31, 16 indices": (2, 31, 16, 800),
}
_CHECKED_SHAPES = 3


def _cases() -> list[Case]:
    random, cases = np.random.default_rng(0), []
    for name, (ndim, longest, picks, timed) in _CASES.items():
        numbers = random.choice(longest**ndim, lead_in(timed) + timed, replace=False)
        shapes = np.stack(np.unravel_index(numbers, [longest] * ndim), 1) + 1
        indices = random.integers(shapes[:, :1], size=(len(shapes), picks), dtype=np.int32)
        # A prime count of values, so that no row repeats another.
        inputs = {"shapes": shapes, "indices": indices, "values": random.standard_normal(10007)}
        checked = {**inputs, "shapes": shapes[:_CHECKED_SHAPES]}
        cases.append(Case(name, inputs, _program(NUMPY, name, checked).results()))
    return cases


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    adapter.set_training(False)
    adapter.set_float64(True)
    shapes = inputs["shapes"].tolist()
    values = np.resize(inputs["values"], max(map(math.prod, shapes)))
    pairs = [
        (adapter.array(values[: math.prod(x)].reshape(x)), adapter.array(inputs["indices"][number]))
        for number, x in enumerate(shapes)
    ]
    spelling = adapter.spellings.get("array[indices]", "array[indices]")

    def variables() -> dict[str, Any]:
        adapter.forget_shapes()
        return {"xp": adapter.namespace, "pairs": iter(pairs)}

    def results() -> dict[str, Any]:
        take = eval(f"lambda array, indices: {spelling}", {"xp": adapter.namespace})
        return {f"result {i}": adapter.to_numpy(take(*pairs[i])) for i in range(_CHECKED_SHAPES)}

    statement = "array, indices = next(pairs); " + adapter.force.format(spelling)
    return Program(statement, variables, results, longest_run=_CASES[case][3], whole_runs=True)


_NOTE = ("JAX compiles for each shape, and is timed on the first few alone.",)
IRREGULAR = Suite("irregular", "Irregular shapes", FIRST_MODES, _cases, _program, 0.02, notes=_NOTE)
