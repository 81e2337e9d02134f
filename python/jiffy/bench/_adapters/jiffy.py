"""Jiffy on its default threads: eager, and with each function under `jf.compile`."""

import copy
import dataclasses
import importlib
import os
from functools import partial
from typing import Any

import numpy as np

from . import Adapter, Agent, Dialect, Hyperparameters, pull_by, sequential

jf: Any = importlib.import_module("jiffy")
nn: Any = importlib.import_module("jiffy.nn")
optim: Any = importlib.import_module("jiffy.optim")


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    return nn.huber_loss(jf.take_along_axis(net(states), actions[:, None], axis=1)[:, 0], goal)


def _network(weights: list[Any]) -> Any:
    return sequential(nn, [*map(jf.array, weights)], nn.Module.load_state_dict, nn.ReLU)


def _read(net: Any) -> list[Any]:
    return [np.asarray(each) for layer in net.layers[::2] for each in (layer.weight, layer.bias)]


def _agent(weights: list[Any], hyper: Hyperparameters, compiled: bool = False) -> Agent:
    net, gamma, tau = _network(weights), hyper.gamma, hyper.tau
    target, loss_and_grads = copy.deepcopy(net), jf.value_and_grad(_loss)
    optimiser = optim.AdamW(net, **hyper.adamw)

    def learn(states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        best = target(jf.asarray(following)).max(axis=1)
        goal = jf.asarray(rewards) + gamma * jf.asarray(alive) * best
        loss, grads = loss_and_grads(net, jf.asarray(states), jf.asarray(actions), goal)
        optimiser.step(grads)
        optim.polyak(target, net, tau)
        return loss

    step = jf.compile(learn) if compiled else learn
    choose = compiled and jf.compile(lambda seen: net(seen).argmax())
    return Agent(
        lambda *batch: step(*batch).item(),
        (lambda x: choose(x).item()) if choose else lambda x: net(jf.asarray(x)).argmax().item(),
        lambda: (_read(net), _read(target)),
    )


def _per_example_gradients(weights: list[Any], compiled: bool = False) -> tuple[Any, Any]:
    def loss(net: Any, state: Any, action: Any, goal: Any) -> Any:
        return nn.huber_loss(jf.take_along_axis(net(state), action[None], axis=0)[0], goal)

    compute = partial(jf.vmap(jf.grad(loss), in_axes=(None, 0, 0, 0)), _network(weights))
    return jf.compile(compute) if compiled else compute, _read


def _to_numpy(array: Any) -> Any:
    is_short = isinstance(array, jf.Array) and array.dtype == jf.bfloat16
    return np.asarray(array.astype(jf.float32) if is_short else array)


def _dialect() -> Dialect:
    jf.random.seed(0)
    return Dialect(pull=pull_by(jf.vjp))  # Its spellings are the ops themselves.


ADAPTER = Adapter(
    f"{jf.__version__} ({jf.instruction_set()}, threads: {jf.get_num_threads()})",
    family="jiffy",
    namespace=jf,
    array=jf.array,
    to_numpy=_to_numpy,
    dialect=_dialect,
    set_threads=jf.set_num_threads,
    differentiate=lambda f, positions: jf.grad(lambda *x: f(*x).sum(), argnums=positions),
    agent=_agent,
    per_example_gradients=_per_example_gradients,
)

# These can turn compiling off.
_settings = [f"{x}={os.environ[x]}" for x in ("JIFFY_COMPILE", "JIFFY_NATIVE") if os.environ.get(x)]
COMPILED = dataclasses.replace(
    ADAPTER,
    description=", ".join([ADAPTER.description, *_settings]),
    compile=jf.compile,
    agent=partial(_agent, compiled=True),
    per_example_gradients=partial(_per_example_gradients, compiled=True),
)
