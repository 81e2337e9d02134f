"""What `compile` and `vmap` gain, and what `compile` costs where it cannot help."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._adapters import Adapter, Unsupported, _numpy
from .._timing import WARM_UP_CALLS, Program
from . import Case, Suite
from ._dqn import draw_batch, draw_weights
from ._dqn_reference import per_example_gradients

_CHAIN_LENGTH = 4 * 1024 * 1024
_HIDDEN = 64
_BATCH = 32

_LARGEST_NEW_SHAPE = 256  # In elements.
_CHECKED_SHAPES = 64
# With its lead-in, a run must fit in the 5,000 or so shapes that there are.
_LONGEST_RUN = 4096

_MIXED = "chain with tanh, 4M"
_ARITHMETIC = "arithmetic chain, 4M"
_GRADIENTS = f"vmap(grad), H {_HIDDEN}, batch {_BATCH}"
_NEW_SHAPES = "ten small ops, new shapes"
_SOFTMAXES = {
    "softmax 32x16x1024, axis 2": ((32, 16, 1024), 2),
    "softmax 1024x1024, axis 1": ((1024, 1024), 1),
}


_LIBRARIES = (
    *("jiffy", "jiffy-compiled", "numpy", "torch", "jax", "jax-eager"),
    *("mlx", "mlx-compiled", "tensorflow", "mxnet"),
)


def _function(adapter: Adapter, case: str) -> Callable[..., Any]:
    """The same source for every library, under its compiler if it has one."""
    return (adapter.compile_long or adapter.compile)(_plain_function(adapter, case))


def _plain_function(adapter: Adapter, case: str) -> Callable[..., Any]:
    tanh, maximum, exp, largest, total = map(
        adapter.function, ("tanh", "maximum", "exp", "max", "sum")
    )

    def mixed(x: Any, y: Any) -> Any:
        gate = tanh(x * y + 0.5)
        return (maximum(gate * x - y, x) * 0.25 + gate) * y - 1.0

    def arithmetic(x: Any, y: Any) -> Any:
        return ((((x * y + 0.5) * x - y) * 0.25 + x) * y - 1.0) * x + y

    if case not in _SOFTMAXES:
        return {_MIXED: mixed, _ARITHMETIC: arithmetic, _NEW_SHAPES: mixed}[case]

    _, axis = _SOFTMAXES[case]

    def softmax(x: Any) -> Any:
        powers = exp(x - largest(x, axis=axis, keepdims=True))
        return powers / total(powers, axis=axis, keepdims=True)

    return softmax


def _reference(case: str, arguments: list[Any]) -> Any:
    function = _function(_numpy.ADAPTER, case)
    return function(*(each.astype(np.float64) for each in arguments)).astype(np.float32)


def _numbered(name: str, values: list[Any]) -> dict[str, Any]:
    return {f"{name} {index}": value for index, value in enumerate(values)}


def _cases() -> list[Case]:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return random.uniform(-2, 2, shape).astype(np.float32)

    pair = [draw(_CHAIN_LENGTH), draw(_CHAIN_LENGTH)]
    arguments = {_MIXED: pair, _ARITHMETIC: pair}
    # A wide range makes some probabilities large enough for the check's tolerance to bite.
    arguments |= {name: [4 * draw(*shape)] for name, (shape, _) in _SOFTMAXES.items()}
    cases = [
        Case(name, {"arguments": each}, {"the result": _reference(name, each)})
        for name, each in arguments.items()
    ]
    return [*cases, _gradients_case(random), _new_shapes_case(random, draw(2, _LARGEST_NEW_SHAPE))]


def _gradients_case(random: np.random.Generator) -> Case:
    weights = draw_weights(random, _HIDDEN)
    arguments = draw_batch(random, _BATCH)[:3]  # The rewards serve as goals.
    expected = _numbered("gradient", per_example_gradients(weights, *arguments))
    inputs = {"weights": weights, "arguments": arguments}
    return Case(_GRADIENTS, inputs, expected, left_out=("numpy",))


def _new_shapes_case(random: np.random.Generator, values: Any) -> Case:
    shapes = [
        (first, second, third)
        for first in range(1, _LARGEST_NEW_SHAPE + 1)
        for second in range(1, _LARGEST_NEW_SHAPE // first + 1)
        for third in range(1, _LARGEST_NEW_SHAPE // (first * second) + 1)
    ]
    # Shuffled, so that a short run does as much work for each call as a long one.
    inputs = {"values": values, "shapes": random.permutation(np.array(shapes))}
    results = [_reference(_NEW_SHAPES, pair) for pair in _pairs(inputs)[:_CHECKED_SHAPES]]
    expected = _numbered("result", results)
    peers = tuple(name for name in _LIBRARIES if not name.startswith("jiffy"))
    return Case(_NEW_SHAPES, inputs, expected, left_out=peers)


def _pairs(inputs: dict[str, Any]) -> list[list[Any]]:
    return [
        [values[: math.prod(shape)].reshape(shape) for values in inputs["values"]]
        for shape in inputs["shapes"].tolist()
    ]


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    adapter.set_training(case == _GRADIENTS)
    if case == _NEW_SHAPES:
        return _new_shapes_program(adapter, inputs)
    if case != _GRADIENTS:
        return _repeated_program(
            adapter,
            _function(adapter, case),
            inputs["arguments"],
            lambda result: {"the result": adapter.to_numpy(result)},
            adapter.force,
        )
    if adapter.per_example_gradients is None:
        raise Unsupported("it has no vmap")
    gradients = adapter.per_example_gradients(inputs["weights"])
    return _repeated_program(
        adapter,
        gradients.compute,
        inputs["arguments"],
        lambda result: _numbered("gradient", gradients.to_numpy(result)),
    )


def _repeated_program(
    adapter: Adapter,
    function: Callable[..., Any],
    values: list[Any],
    read: Callable[[Any], dict[str, Any]],
    force: str = "{}",
) -> Program:
    # On other values, so that the check sees a replay, and one that reads its arguments.
    zeros = [adapter.array(np.zeros_like(each)) for each in values]
    start = time.perf_counter()
    adapter.finish(function(*zeros))
    first_call = time.perf_counter() - start
    for _ in range(WARM_UP_CALLS - 1):
        adapter.finish(function(*zeros))
    arguments = [adapter.array(each) for each in values]
    return Program(
        force.format("function(*arguments)"),
        lambda: {"xp": adapter.namespace, "function": function, "arguments": arguments},
        lambda: read(function(*arguments)),
        first_call=first_call,
    )


def _new_shapes_program(adapter: Adapter, inputs: dict[str, Any]) -> Program:
    pairs = [tuple(map(adapter.array, pair)) for pair in _pairs(inputs)]

    def variables() -> dict[str, Any]:
        # Each run has a new function, which meets no shape twice: the iterator would end first.
        function = _function(adapter, _NEW_SHAPES)
        return {"xp": adapter.namespace, "function": function, "pairs": iter(pairs)}

    def results() -> dict[str, Any]:
        function = variables()["function"]
        values = [adapter.to_numpy(function(*pair)) for pair in pairs[:_CHECKED_SHAPES]]
        return _numbered("result", values)

    return Program(adapter.force.format("function(*next(pairs))"), variables, results, _LONGEST_RUN)


SUITE = Suite(
    name="transforms",
    title="Transforms",
    libraries=_LIBRARIES,
    cases=_cases,
    program=_program,
    unit="µs",
    block_seconds=0.05,
    notes=(
        "JAX and TensorFlow are jitted, and the others run eagerly, unless marked.",
        "A dash marks a library that the case leaves out.",
    ),
)
