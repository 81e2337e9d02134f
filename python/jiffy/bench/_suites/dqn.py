"""The two steps of a DQN on CartPole's shapes: learn from a batch, and choose an action."""

import itertools
from typing import Any

import numpy as np

from .._adapters import Adapter, Hyperparameters, Unsupported, layers_of
from .._libraries import EVERY_MODE
from .._program import WARM_UP_CALLS, Program
from . import Case, Suite

_SIZES = ((64, 32), (128, 128))  # Hidden units, batch.
_FEATURES, _ACTIONS = 4, 2
_BATCHES, _OBSERVATIONS = 16, 64
_CHECKED_UPDATES = WARM_UP_CALLS + 1  # The last two are replays.

# A dead unit's first moment shrinks by a tenth at each update. After some 600 it is subnormal,
# which most CPUs handle many times slower, so we start again from the first weights well before.
_LONGEST_RUN = 256

JITTED_NOTE = "JAX and TensorFlow are jitted, and the others run eagerly, unless marked."


def draw_weights(random: np.random.Generator, hidden: int) -> list[Any]:
    weights = []
    for fan_in, fan_out in itertools.pairwise((_FEATURES, hidden, hidden, _ACTIONS)):
        weights.append(random.normal(0, fan_in**-0.5, (fan_out, fan_in)).astype(np.float32))
        weights.append(random.normal(0, 0.01, fan_out).astype(np.float32))
    return weights


def draw_batch(random: np.random.Generator, size: int) -> list[Any]:
    return [
        random.standard_normal((size, _FEATURES), dtype=np.float32),
        random.integers(_ACTIONS, size=size, dtype=np.int64),
        random.standard_normal(size, dtype=np.float32),  # Reaches both parts of the Huber loss.
        random.standard_normal((size, _FEATURES), dtype=np.float32),
        (random.random(size) < 0.9).astype(np.float32),
    ]


class ReferenceAgent:
    """An `Agent` in plain float64 NumPy. Every library is checked against it; it is never timed."""

    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        self.hyper, self.steps = hyper, 0
        self.online, self.target = ([x.astype(np.float64) for x in weights] for _ in range(2))
        self.means, self.squares = ([np.zeros(x.shape) for x in weights] for _ in range(2))

    @staticmethod
    def _activations(weights: list[Any], states: Any) -> list[Any]:
        """The input of each layer, then the output of the last."""
        values = [states]
        for weight, bias in layers_of(weights)[:-1]:
            values.append(np.maximum(values[-1] @ weight.T + bias, 0))
        return [*values, values[-1] @ weights[-2].T + weights[-1]]

    def backward(self, states: Any, actions: Any, goals: Any, kept: str) -> tuple[Any, list[Any]]:
        """Each example's error, and the gradients of the Huber losses.

        They are summed over the examples, unless `kept` is "n", their axis.
        """
        *layer_inputs, values = self._activations(self.online, states)
        rows, upstream = np.arange(len(states)), np.zeros_like(values)
        error = values[rows, actions] - goals
        upstream[rows, actions] = np.clip(error, -1, 1)
        gradients: list[Any] = []
        for weight, x in zip(self.online[-2::-2], layer_inputs[::-1], strict=True):
            by_weight = np.einsum(f"no,ni->{kept}oi", upstream, x, optimize=True)
            gradients = [by_weight, np.einsum(f"no->{kept}o", upstream), *gradients]
            upstream = upstream @ weight * (x > 0)
        return error, gradients

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        hyper, (beta1, beta2) = self.hyper, self.hyper.betas
        best = self._activations(self.target, following)[-1].max(axis=1)
        error, sums = self.backward(states, actions, rewards + hyper.gamma * alive * best, kept="")
        self.steps += 1
        state = zip(self.online, self.target, self.means, self.squares, sums, strict=True)
        for online, target, mean, square, total in state:
            mean += (1 - beta1) * (total / len(states) - mean)
            square += (1 - beta2) * ((total / len(states)) ** 2 - square)
            scale = np.sqrt(square / (1 - beta2**self.steps)) + hyper.eps
            online *= 1 - hyper.lr * hyper.weight_decay
            online -= hyper.lr * mean / (1 - beta1**self.steps) / scale
            target += hyper.tau * (online - target)
        return float(np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5).mean())

    def act(self, observation: Any) -> int:
        return int(self._activations(self.online, observation)[-1].argmax())

    def weights(self) -> list[list[Any]]:
        return [[x.astype(np.float32) for x in network] for network in (self.online, self.target)]


def _cases() -> list[Case]:
    random, updates, acts = np.random.default_rng(0), {}, {}
    for hidden, size in _SIZES:
        weights = draw_weights(random, hidden)
        batches = [draw_batch(random, size) for _ in range(_BATCHES)]
        observations = list(random.standard_normal((_OBSERVATIONS, _FEATURES), dtype=np.float32))
        updates[f"update, H {hidden}, batch {size}"] = {"weights": weights, "batches": batches}
        acts[f"act, H {hidden}"] = {"weights": weights, "observations": observations}
    return [
        Case(name, inputs, _results(ReferenceAgent(inputs["weights"], Hyperparameters()), inputs))
        for name, inputs in (updates | acts).items()
    ]


def numbered(name: str, values: Any) -> dict[str, Any]:
    return {f"{name} {index}": value for index, value in enumerate(values)}


def _results(agent: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    if "observations" in inputs:
        return {"the action": [agent.act(observation) for observation in inputs["observations"]]}
    results = {"the loss": [agent.update(*batch) for batch in inputs["batches"][:_CHECKED_UPDATES]]}
    online, target = agent.weights()
    return results | numbered("online parameter", online) | numbered("target parameter", target)


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    def new_agent() -> Any:
        if adapter.agent is None:
            raise Unsupported("no DQN is written for it")
        adapter.set_training(True)
        return adapter.agent(inputs["weights"], Hyperparameters())

    acts = "observations" in inputs
    step, stream = ("act", "observations") if acts else ("update", "batches")
    return Program(
        "act(next(observations))" if acts else "update(*next(batches))",
        lambda: {step: getattr(new_agent(), step), stream: itertools.cycle(inputs[stream])},
        lambda: _results(new_agent(), inputs),
        longest_run=Program.longest_run if acts else _LONGEST_RUN,
        shortest_lead_in=WARM_UP_CALLS,
    )


_LIBRARIES = tuple(name for name in EVERY_MODE if name != "numpy")
DQN = Suite("dqn", "DQN", _LIBRARIES, _cases, _program, block_seconds=0.05, notes=(JITTED_NOTE,))
