"""Whole loops over tiny arrays, where a step costs less than a call from Python does."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._adapters import Adapter, Function, Unsupported
from ..._adapters.numpy import ADAPTER as NUMPY
from ..._program import Program
from .. import Case, Planned, Suite
from . import for_numba, programs
from .control import control_of
from .programs import STEPS

# For compilers that work in the background. Jiffy's takes up to a second.
_WARM_UP_SECONDS = 2.0
_DIRECTIONS = 4
_NUDGE = 1e-6  # For central differences in float64.
# As a fraction of the value plus the largest value. Rounding adds up over the steps.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-7, "int64": 0.0}
_VAN_DER_POL_END = 12.946  # Which the last of `STEPS` attempts is the first to pass.


class _Draws:
    def __init__(self, dtype: str) -> None:
        self.random, self.dtype = np.random.default_rng(0), dtype

    def normal(self, *shape: int, scale: float = 1) -> Any:
        return self.random.normal(0, scale, shape).astype(self.dtype)

    def uniform(self, *shape: int, high: float = 1) -> Any:
        return self.random.uniform(0, high, shape).astype(self.dtype)


class _Loop(NamedTuple):
    function: Function
    arguments: Callable[[_Draws], list[Any]]
    dtype: str = "float64"
    is_gradient: bool = False
    """Whether the result is the function's gradient by its first argument."""


def _bodies(count: int, draw: _Draws) -> list[Any]:
    return [draw.normal(count, 3), draw.normal(count, 3), draw.uniform(count)]


def _regression(draw: _Draws) -> list[Any]:
    return [draw.normal(32, 10), np.sign(draw.normal(32)), draw.normal(10), draw.normal(10)]


def _arrivals(draw: _Draws) -> list[Any]:
    return [draw.random.exponential(mean, STEPS) for mean in (1, 3)]


def _tracking(draw: _Draws) -> list[Any]:
    motion = np.eye(4) + 0.1 * np.eye(4, k=2)
    return [0.1 * np.eye(4), np.eye(2), motion, np.eye(2, 4), draw.normal(STEPS, 2)]


def _returns(draw: _Draws) -> list[Any]:
    return [np.array([0.1, 0.1, 0.8]), draw.normal(STEPS)]


def _chain(states: int, draw: _Draws) -> list[Any]:
    return [draw.normal(states, states), draw.normal(STEPS, states)]


def _plant(draw: _Draws) -> list[Any]:
    return [draw.normal(6, 6, scale=0.25), draw.normal(6, 2), np.eye(6), np.eye(2)]


def _policy(draw: _Draws) -> list[Any]:
    return [draw.normal(4, 32), draw.normal(32, scale=0.2), draw.normal(8, 4, scale=0.03)]


def _episodes(draw: _Draws) -> list[Any]:
    return [draw.normal(STEPS, 8), (draw.uniform(STEPS, 8) > 0.05).astype(draw.dtype)]


def _cell(draw: _Draws) -> list[Any]:
    return [draw.normal(32, 64, scale=0.1), draw.normal(8, 64, scale=0.3), draw.normal(STEPS, 8)]


_GROUPS = {
    "simulation": {
        "Lorenz by RK4": _Loop(programs.lorenz, lambda _: [np.ones(3), np.array(0.001)]),
        "leapfrog": _Loop(programs.leapfrog, _regression),
        "N-body, 5": _Loop(programs.n_body, partial(_bodies, 5)),
        "N-body, 32": _Loop(programs.n_body, partial(_bodies, 32), "float32"),
        "heat": _Loop(programs.heat, lambda draw: [draw.normal(64)]),
        "queue": _Loop(programs.queue, _arrivals),
        "cart-poles": _Loop(programs.cart_poles, _policy, "float32"),
    },
    "recurrences": {
        "Kalman": _Loop(programs.kalman, _tracking),
        "GARCH": _Loop(programs.garch, _returns),
        "Viterbi": _Loop(programs.viterbi, partial(_chain, 16), "float32"),
        "Riccati": _Loop(programs.riccati, _plant),
        "advantages": _Loop(programs.advantages, _episodes, "float32"),
    },
    "while loops": {
        "adaptive ODE": _Loop(
            programs.van_der_pol, lambda _: [*map(np.array, ([2.0, 0.0], 0.01, _VAN_DER_POL_END))]
        ),
        "Newton under vmap": _Loop(
            programs.newton, lambda draw: [draw.uniform(STEPS, high=high) for high in (6, 0.8)]
        ),
    },
    "gradients": {
        "Kalman gradient": _Loop(programs.kalman, _tracking, is_gradient=True),
        "GARCH gradient": _Loop(programs.garch, _returns, is_gradient=True),
        "HMM gradient": _Loop(programs.hmm, partial(_chain, 8), is_gradient=True),
        "GRU gradient": _Loop(programs.gru, _cell, "float32", is_gradient=True),
    },
}
_LOOPS = {name: loop for loops in _GROUPS.values() for name, loop in loops.items()}


def _case(name: str, group: str) -> Case:
    """NumPy has no gradients, so they are checked by its differences along a few directions."""
    loop = _LOOPS[name]
    arguments = loop.arguments(draw := _Draws(loop.dtype))
    inputs: dict[str, Any] = {"arguments": arguments}
    reference = partial(loop.function, np, control_of(NUMPY))
    if loop.is_gradient:
        first, *rest = (each.astype(np.float64) for each in arguments)
        inputs["directions"] = draw.random.standard_normal((_DIRECTIONS, first.size))
        nudges = _NUDGE * inputs["directions"].reshape(-1, *first.shape)
        rises = [reference(first + x, *rest) - reference(first - x, *rest) for x in nudges]
        result = (np.array(rises) / (2 * _NUDGE)).astype(loop.dtype)
    else:
        result = np.asarray(reference(*arguments))
    share = _TOLERANCES[result.dtype.name]
    tolerance = share, share * float(np.abs(result).max())
    return Case(name, inputs, {"the result": result}, tolerance, group=group, operations=STEPS)


def _function(adapter: Adapter, loop: _Loop) -> Any:
    if adapter.family == "numba":
        function, grad = getattr(for_numba, loop.function.__name__, None), None
    else:
        xp, control, source = adapter.namespace, control_of(adapter), loop.function
        function, grad = lambda *arrays: source(xp, control, *arrays), control.grad
    if not loop.is_gradient:
        return adapter.compile(function)
    if grad is None:
        raise Unsupported("it has no gradients")
    return adapter.compile(grad(function))


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    loop = _LOOPS[case]
    adapter.set_float64(True)  # For every case, since indices are int64 in the other libraries.
    function = _function(adapter, loop)
    arguments = [adapter.array(each) for each in inputs["arguments"]]

    def results() -> dict[str, Any]:
        result = adapter.to_numpy(function(*arguments))
        if loop.is_gradient:
            result = (inputs["directions"] @ result.ravel()).astype(result.dtype)
        return {"the result": result}

    names = {"function": function, "arguments": arguments}
    return Program(adapter.force.format("function(*arguments)"), names.copy, results)


_PLAN = [
    Planned(name, group, partial(_case, name, group))
    for group, loops in _GROUPS.items()
    for name in loops
]
_NOTES = (
    f"An operation is one of a loop's {STEPS:,} steps, or for Newton one equation. JAX is jitted, "
    "Numba runs a version of its own, and NumPy a Python loop.",
    f"Each library runs each case for {_WARM_UP_SECONDS:g} s before it is checked and timed. "
    "--details shows first calls, which leave out any compiling that comes later.",
)
LOOPS = Suite(
    "loops",
    "Loops",
    ("jiffy", "jiffy-compiled", "numpy", "jax", "numba"),
    _PLAN.copy,
    _program,
    block_seconds=0.05,
    unit="ns",
    summarise=True,
    notes=_NOTES,
    warm_up_seconds=_WARM_UP_SECONDS,
)
