"""What `compile` and `vmap` gain, and what `compile` costs where it cannot help."""

import math
import time
from typing import Any

import numpy as np

from .._adapters import Adapter, Hyperparameters, Unsupported
from .._adapters.numpy import ADAPTER as NUMPY
from .._libraries import EVERY_MODE
from .._program import WARM_UP_CALLS, Program
from . import Case, Suite
from .dqn import JITTED_NOTE, ReferenceAgent, draw_batch, draw_weights, numbered

_CHAIN_LENGTH = 4 * 1024 * 1024
_HIDDEN, _BATCH = 64, 32

_LARGEST_NEW_SHAPE = 256  # In elements.
_CHECKED_SHAPES = 64
_LONGEST_RUN = 4096  # With its lead-in, a run must fit in the 5,000 or so shapes that there are.

_MIXED, _ARITHMETIC = "chain with tanh, 4M", "arithmetic chain, 4M"
_GRADIENTS = f"vmap(grad), H {_HIDDEN}, batch {_BATCH}"
_NEW_SHAPES = "ten small ops, new shapes"
_SOFTMAXES = {
    "softmax 32x16x1024, axis 2": ((32, 16, 1024), 2),
    "softmax 1024x1024, axis 1": ((1024, 1024), 1),
}


def _function(adapter: Adapter, case: str) -> Any:
    """The same source for every library, under its compiler if it has one."""
    tanh, maximum = map(adapter.function, ("tanh", "maximum"))
    softmax, (_, axis) = adapter.composed_softmax(), _SOFTMAXES.get(case, ((), None))

    def mixed(x: Any, y: Any) -> Any:
        gate = tanh(x * y + 0.5)
        return (maximum(gate * x - y, x) * 0.25 + gate) * y - 1.0

    def arithmetic(x: Any, y: Any) -> Any:
        return ((((x * y + 0.5) * x - y) * 0.25 + x) * y - 1.0) * x + y

    chains = {_MIXED: mixed, _ARITHMETIC: arithmetic, _NEW_SHAPES: mixed}
    function = chains.get(case, lambda x: softmax(x, axis))
    return (adapter.compile_long or adapter.compile)(function)


def _reference(case: str, arguments: list[Any]) -> Any:
    return _function(NUMPY, case)(*(x.astype(np.float64) for x in arguments)).astype(np.float32)


def _pairs(inputs: dict[str, Any]) -> list[list[Any]]:
    shapes = inputs["shapes"].tolist()
    return [[x[: math.prod(shape)].reshape(shape) for x in inputs["values"]] for shape in shapes]


def _cases() -> list[Case]:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return random.uniform(-2, 2, shape).astype(np.float32)

    given = dict.fromkeys((_MIXED, _ARITHMETIC), [draw(_CHAIN_LENGTH) for _ in range(2)])  # noqa: RUF024
    # A wide range makes some probabilities large enough for the check's tolerance to bite.
    given |= {name: [4 * draw(*shape)] for name, (shape, _) in _SOFTMAXES.items()}
    cases = [Case(n, {"arguments": x}, {"the result": _reference(n, x)}) for n, x in given.items()]

    weights = draw_weights(random, _HIDDEN)
    states, actions, goals, *_ = draw_batch(random, _BATCH)  # The rewards serve as goals.
    _, gradients = ReferenceAgent(weights, Hyperparameters()).backward(states, actions, goals, "n")
    inputs: dict[str, Any] = {"weights": weights, "arguments": [states, actions, goals]}
    cases.append(Case(_GRADIENTS, inputs, numbered("gradient", gradients), left_out=("numpy",)))

    shapes = [
        (first, second, third)
        for first in range(1, _LARGEST_NEW_SHAPE + 1)
        for second in range(1, _LARGEST_NEW_SHAPE // first + 1)
        for third in range(1, _LARGEST_NEW_SHAPE // (first * second) + 1)
    ]
    # Shuffled, so that a short run does as much work for each call as a long one.
    inputs = {"values": draw(2, _LARGEST_NEW_SHAPE), "shapes": random.permutation(np.array(shapes))}
    results = [_reference(_NEW_SHAPES, pair) for pair in _pairs(inputs)[:_CHECKED_SHAPES]]
    peers = tuple(name for name in EVERY_MODE if not name.startswith("jiffy"))
    return [*cases, Case(_NEW_SHAPES, inputs, numbered("result", results), left_out=peers)]


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    adapter.set_training(case == _GRADIENTS)
    if case == _NEW_SHAPES:
        return _new_shapes_program(adapter, inputs)
    if case != _GRADIENTS:
        function, read, force = _function(adapter, case), adapter.to_numpy, adapter.force
    elif adapter.per_example_gradients is None:
        raise Unsupported("it has no vmap")
    else:
        (function, read), force = adapter.per_example_gradients(inputs["weights"]), "{}"
    # On other values, so that the check sees a replay, and one that reads its arguments.
    zeros = [adapter.array(np.zeros_like(each)) for each in inputs["arguments"]]
    start = time.perf_counter()
    adapter.finish(function(*zeros))
    first_call = time.perf_counter() - start
    for _ in range(WARM_UP_CALLS - 1):
        adapter.finish(function(*zeros))
    arguments = [adapter.array(each) for each in inputs["arguments"]]

    def results() -> dict[str, Any]:
        result = read(function(*arguments))
        return numbered("gradient", result) if case == _GRADIENTS else {"the result": result}

    names = {"xp": adapter.namespace, "function": function, "arguments": arguments}
    return Program(force.format("function(*arguments)"), names.copy, results, first_call=first_call)


def _new_shapes_program(adapter: Adapter, inputs: dict[str, Any]) -> Program:
    pairs = [tuple(map(adapter.array, pair)) for pair in _pairs(inputs)]

    def variables() -> dict[str, Any]:
        # Each run has a new function, which meets no shape twice: the iterator would end first.
        function = _function(adapter, _NEW_SHAPES)
        return {"xp": adapter.namespace, "function": function, "pairs": iter(pairs)}

    def results() -> dict[str, Any]:
        function = _function(adapter, _NEW_SHAPES)
        return numbered("result", [adapter.to_numpy(function(*x)) for x in pairs[:_CHECKED_SHAPES]])

    return Program(adapter.force.format("function(*next(pairs))"), variables, results, _LONGEST_RUN)


_NOTES = (JITTED_NOTE, "A dash marks a library that the case leaves out.")
TRANSFORMS = Suite("transforms", "Transforms", EVERY_MODE, _cases, _program, 0.05, notes=_NOTES)
