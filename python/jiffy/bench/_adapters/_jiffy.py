"""Jiffy, eager, on its default threads."""

from __future__ import annotations

import copy
import functools
import importlib
from typing import Any

import numpy as np

from . import Adapter, Function, Hyperparameters, PerExampleGradients, layers_of

jf: Any = importlib.import_module("jiffy")
nn: Any = importlib.import_module("jiffy.nn")
optim: Any = importlib.import_module("jiffy.optim")


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    return nn.huber_loss(jf.take_along_axis(net(states), actions[:, None], axis=1)[:, 0], goal)


def _network(weights: list[Any]) -> Any:
    layers = []
    for weight, bias in layers_of(weights):
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        jf.copyto(linear.weight, jf.asarray(weight))
        jf.copyto(linear.bias, jf.asarray(bias))
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def _read(net: Any) -> list[Any]:
    return [np.asarray(each) for layer in net.layers[::2] for each in (layer.weight, layer.bias)]


class EagerAgent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        self.hyper = hyper
        self.net = _network(weights)
        self.target = copy.deepcopy(self.net)
        self.optimiser = optim.AdamW(
            self.net, lr=hyper.lr, betas=hyper.betas, eps=hyper.eps, weight_decay=hyper.weight_decay
        )
        self.loss_and_grads = jf.value_and_grad(_loss)

    def learn(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        best = self.target(jf.asarray(following)).max(axis=1)
        goal = jf.asarray(rewards) + self.hyper.gamma * jf.asarray(alive) * best
        loss, grads = self.loss_and_grads(self.net, jf.asarray(states), jf.asarray(actions), goal)
        self.optimiser.step(grads)
        optim.polyak(self.target, self.net, self.hyper.tau)
        return loss

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        value: float = self.learn(states, actions, rewards, following, alive).item()
        return value

    def act(self, observation: Any) -> int:
        action: int = self.net(jf.asarray(observation)).argmax().item()
        return action

    def weights(self) -> tuple[list[Any], list[Any]]:
        return _read(self.net), _read(self.target)


def per_example_gradients(weights: list[Any]) -> PerExampleGradients:
    def loss(net: Any, state: Any, action: Any, goal: Any) -> Any:
        return nn.huber_loss(jf.take_along_axis(net(state), action[None], axis=0)[0], goal)

    mapped = jf.vmap(jf.grad(loss), in_axes=(None, 0, 0, 0))
    return PerExampleGradients(functools.partial(mapped, _network(weights)), _read)


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    gradient: Function = jf.grad(lambda *arguments: function(*arguments).sum(), argnums=positions)
    return gradient


def _to_numpy(array: Any) -> Any:
    if isinstance(array, jf.Array) and array.dtype == jf.bfloat16:
        array = array.astype(jf.float32)
    return np.asarray(array)


ADAPTER = Adapter(
    description=f"{jf.__version__} ({jf.instruction_set()}, threads: {jf.get_num_threads()})",
    family="jiffy",
    namespace=jf,
    array=jf.array,
    to_numpy=_to_numpy,
    set_threads=jf.set_num_threads,
    differentiate=_differentiate,
    agent=EagerAgent,
    per_example_gradients=per_example_gradients,
)
