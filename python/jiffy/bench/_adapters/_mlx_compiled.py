"""MLX with each function under `mx.compile`."""

from __future__ import annotations

import dataclasses
import functools
import random
from typing import Any

from . import Function, Hyperparameters, Unsupported, _mlx
from ._mlx import mx


@functools.cache
def _obstacle() -> str:
    """Why nothing can be compiled here, if that is so.

    On the CPU, MLX gives `g++` the C++ headers of the compiler that built MLX, already
    preprocessed. An older `g++` cannot read them.
    """
    # It keeps what it builds on disk, under a name that depends on the constants.
    constant = random.random()
    try:
        mx.eval(mx.compile(lambda x: mx.exp(x) * constant)(mx.ones(2)))
    except RuntimeError as error:
        _, found, complaint = str(error).partition("error: ")
        cause = (complaint if found else str(error).rpartition(": ")[2]).partition("\n")[0]
        return f"mx.compile needs a g++ on PATH as new as the one that built MLX: {cause}"
    return ""


def _compile(function: Function, **state: Any) -> Function:
    if _obstacle():
        raise Unsupported(_obstacle())
    compiled: Function = mx.compile(function, **state)
    return compiled


class _Agent(_mlx.EagerAgent):
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        super().__init__(weights, hyper)
        net, learn = self.net, self.learn
        # Or the first update would add the moments to the state, and the second compile again.
        self.optimiser.init(net.trainable_parameters())
        self.state = state = [net.state, self.target.state, self.optimiser.state]
        self.compiled_learn = _compile(lambda *batch: learn(*batch)[0], inputs=state, outputs=state)
        self.compiled_act = _compile(lambda seen: net(seen).argmax(), inputs=net.state)

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        loss = self.compiled_learn(*map(mx.array, (states, actions, rewards, following, alive)))
        mx.eval(loss, self.state)
        value: float = loss.item()
        return value

    def act(self, observation: Any) -> int:
        action: int = self.compiled_act(mx.array(observation)).item()
        return action


ADAPTER = dataclasses.replace(
    _mlx.ADAPTER,
    compile=_compile,
    agent=_Agent,
    per_example_gradients=functools.partial(_mlx.per_example_gradients, compile=_compile),
)
