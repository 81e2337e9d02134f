"""The cost of one call, on arrays so small that the arithmetic is free."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters import Adapter, Statement, _numpy
from .._timing import Program
from . import Case, Suite

# In NumPy's spelling, with `xp` for the library. An adapter lists the ones it spells otherwise.
_CASES: dict[str, str | Statement] = {
    "a + b": "a + b",
    "a * 2.0": "a * 2.0",
    "exp(a)": "xp.exp(a)",
    "maximum(a, b)": "xp.maximum(a, b)",
    "where(a > b, a, b)": "xp.where(a > b, a, b)",
    "a.sum()": "a.sum()",
    "m.sum(axis=1)": "m.sum(axis=1)",
    "p.argmax().item()": Statement("index = p.argmax().item()", result="index"),
    "x @ w": "x @ w",
    "m + a": "m + a",
    "m[i]": "m[i]",
    "a[1:5]": "a[1:5]",
    "m.reshape((64,))": "m.reshape((64,))",
    "concat([a, b])": "xp.concat([a, b])",
    "zeros((8,))": "xp.zeros((8,))",
    "asarray([1.0, ...])": "xp.asarray([1.0, 2.0, 3.0, 4.0])",
    "copyto(b, a)": Statement("xp.copyto(b, a)", result="b"),
}


def _cases() -> list[Case]:
    random = np.random.default_rng(0)
    shapes = {"a": (8,), "b": (8,), "m": (8, 8), "x": (1, 4), "w": (4, 128)}
    inputs: dict[str, Any] = {
        name: random.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()
    }
    inputs["p"] = np.array([0.25, 0.75], np.float32)
    inputs["i"] = np.array([5, 0, 7, 2], np.int64)
    return [Case(name, inputs, _program(_numpy.ADAPTER, name, inputs).results()) for name in _CASES]


def statement_program(
    adapter: Adapter, spelling: str | Statement, inputs: dict[str, Any]
) -> Program:
    """One line of source, with `xp` for the library and a variable for each input."""
    source = adapter.force.format(spelling) if isinstance(spelling, str) else spelling.source

    def variables() -> dict[str, Any]:
        adapter.set_training(False)
        arrays = {name: adapter.array(value) for name, value in inputs.items()}
        return {"xp": adapter.namespace, **arrays}

    def results() -> dict[str, Any]:
        names = variables()
        exec(source, names)
        value = eval(spelling if isinstance(spelling, str) else spelling.result, names)
        return {"the result": value if isinstance(value, int) else adapter.to_numpy(value)}

    return Program(source, variables, results)


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    return statement_program(adapter, adapter.spellings.get(case, _CASES[case]), inputs)


SUITE = Suite(
    name="overhead",
    title="Overhead",
    libraries=("jiffy", "numpy", "torch", "jax", "mlx", "tensorflow", "mxnet"),
    cases=_cases,
    program=_program,
    unit="ns",
    block_seconds=0.01,
    summarise=True,
    fixed_costs=True,
    notes=("zeros and asarray make each library's default dtype, which in NumPy is float64.",),
)
