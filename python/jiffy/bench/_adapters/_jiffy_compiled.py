"""Jiffy with each function under `jf.compile`, on its default threads."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from . import Hyperparameters, PerExampleGradients, _jiffy
from ._jiffy import jf


class _Agent(_jiffy.EagerAgent):
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        super().__init__(weights, hyper)
        net = self.net
        self.compiled_learn = jf.compile(self.learn)
        self.compiled_act = jf.compile(lambda observation: net(observation).argmax())

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        value: float = self.compiled_learn(states, actions, rewards, following, alive).item()
        return value

    def act(self, observation: Any) -> int:
        action: int = self.compiled_act(observation).item()
        return action


def _per_example_gradients(weights: list[Any]) -> PerExampleGradients:
    eager = _jiffy.per_example_gradients(weights)
    return dataclasses.replace(eager, compute=jf.compile(eager.compute))


# It can turn compiling off.
_setting = os.environ.get("JIFFY_COMPILE")

ADAPTER = dataclasses.replace(
    _jiffy.ADAPTER,
    description=_jiffy.ADAPTER.description + (f", JIFFY_COMPILE={_setting}" if _setting else ""),
    agent=_Agent,
    compile=jf.compile,
    per_example_gradients=_per_example_gradients,
)
