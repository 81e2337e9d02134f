"""Jiffy, eager, on its default threads."""

from __future__ import annotations

import copy
import importlib
from typing import Any

import numpy as np

from . import Adapter, Hyperparameters

jf: Any = importlib.import_module("jiffy")
nn: Any = importlib.import_module("jiffy.nn")
optim: Any = importlib.import_module("jiffy.optim")


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    return nn.huber_loss(jf.take_along_axis(net(states), actions[:, None], axis=1)[:, 0], goal)


class _Agent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        layers = []
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            linear = nn.Linear(weight.shape[1], weight.shape[0])
            jf.copyto(linear.weight, jf.asarray(weight))
            jf.copyto(linear.bias, jf.asarray(bias))
            layers += [linear, nn.ReLU()]
        self.hyper = hyper
        self.net = nn.Sequential(*layers[:-1])
        self.target = copy.deepcopy(self.net)
        self.optimiser = optim.AdamW(
            self.net, lr=hyper.lr, betas=hyper.betas, eps=hyper.eps, weight_decay=hyper.weight_decay
        )
        self.loss_and_grads = jf.value_and_grad(_loss)

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        best = self.target(jf.asarray(following)).max(axis=1)
        goal = jf.asarray(rewards) + self.hyper.gamma * jf.asarray(alive) * best
        loss, grads = self.loss_and_grads(self.net, jf.asarray(states), jf.asarray(actions), goal)
        self.optimiser.step(grads)
        optim.polyak(self.target, self.net, self.hyper.tau)
        value: float = loss.item()
        return value

    def act(self, observation: Any) -> int:
        action: int = self.net(jf.asarray(observation)).argmax().item()
        return action

    def weights(self) -> tuple[list[Any], list[Any]]:
        def read(net: Any) -> list[Any]:
            linears = net.layers[::2]
            return [np.asarray(each) for layer in linears for each in (layer.weight, layer.bias)]

        return read(self.net), read(self.target)


ADAPTER = Adapter(
    description=f"{jf.__version__} ({jf.instruction_set()}, threads: {jf.get_num_threads()})",
    namespace=jf,
    array=jf.array,
    to_numpy=np.asarray,
    agent=_Agent,
)
