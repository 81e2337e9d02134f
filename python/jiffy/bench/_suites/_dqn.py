"""The two steps of a DQN on CartPole's shapes: learn from a batch, and choose an action."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from .._adapters import Adapter, Agent, Hyperparameters, Unsupported
from .._timing import WARM_UP_CALLS, Program
from . import Case, Suite
from ._dqn_reference import ReferenceAgent

_SIZES = ((64, 32), (128, 128))  # Hidden units, batch.
_FEATURES = 4
_ACTIONS = 2
_BATCHES = 16
_OBSERVATIONS = 64
_CHECKED_UPDATES = WARM_UP_CALLS + 1  # The last two are replays.

# A dead unit's first moment shrinks by a tenth at each update. After some 600 it is subnormal,
# which most CPUs handle many times slower, so we start again from the first weights well before.
_LONGEST_RUN = 256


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


def _cases() -> list[Case]:
    random = np.random.default_rng(0)
    updates, acts = {}, {}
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


def _results(agent: Agent, inputs: dict[str, Any]) -> dict[str, Any]:
    if "observations" in inputs:
        return {"the action": [agent.act(observation) for observation in inputs["observations"]]}
    results = {"the loss": [agent.update(*batch) for batch in inputs["batches"][:_CHECKED_UPDATES]]}
    online, target = agent.weights()
    for network, weights in (("online", online), ("target", target)):
        results |= {f"{network} parameter {index}": each for index, each in enumerate(weights)}
    return results


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    def new_agent() -> Agent:
        if adapter.agent is None:
            raise Unsupported("no DQN is written for it")
        adapter.set_training(True)
        return adapter.agent(inputs["weights"], Hyperparameters())

    def results() -> dict[str, Any]:
        return _results(new_agent(), inputs)

    if "observations" in inputs:
        return Program(
            "act(next(observations))",
            lambda: {
                "act": new_agent().act,
                "observations": itertools.cycle(inputs["observations"]),
            },
            results,
            shortest_lead_in=WARM_UP_CALLS,
        )
    return Program(
        "update(*next(batches))",
        lambda: {"update": new_agent().update, "batches": itertools.cycle(inputs["batches"])},
        results,
        _LONGEST_RUN,
        shortest_lead_in=WARM_UP_CALLS,
    )


SUITE = Suite(
    name="dqn",
    title="DQN",
    libraries=(
        "jiffy",
        "jiffy-compiled",
        "torch",
        "jax",
        "jax-eager",
        "mlx",
        "mlx-compiled",
        "tensorflow",
        "mxnet",
    ),
    cases=_cases,
    program=_program,
    unit="µs",
    block_seconds=0.05,
    notes=("JAX and TensorFlow are jitted, and the others run eagerly, unless marked.",),
)
