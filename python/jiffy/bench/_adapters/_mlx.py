"""MLX on the CPU, without `mx.compile`, which there needs a C++ compiler that matches its own."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from . import Adapter, Hyperparameters, Statement

mx: Any = importlib.import_module("mlx.core")
nn: Any = importlib.import_module("mlx.nn")
optimizers: Any = importlib.import_module("mlx.optimizers")
utils: Any = importlib.import_module("mlx.utils")

mx.set_default_device(mx.cpu)


def _relu(x: Any) -> Any:
    # `nn.relu` is compiled.
    return mx.maximum(x, 0)


def _network(weights: list[Any]) -> Any:
    layers = []
    for weight, bias in zip(weights[::2], weights[1::2], strict=True):
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.update({"weight": mx.array(weight), "bias": mx.array(bias)})
        layers += [linear, _relu]
    return nn.Sequential(*layers[:-1])


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    chosen = mx.take_along_axis(net(states), actions[:, None], axis=1).squeeze(1)
    return nn.losses.huber_loss(chosen, goal, reduction="mean")


class _Agent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        self.hyper = hyper
        self.net = _network(weights)
        self.target = _network(weights)
        self.optimiser = optimizers.AdamW(
            hyper.lr, list(hyper.betas), hyper.eps, hyper.weight_decay, bias_correction=True
        )
        self.loss_and_grads = nn.value_and_grad(self.net, _loss)

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        best = self.target(mx.array(following)).max(axis=1)
        goal = mx.array(rewards) + self.hyper.gamma * mx.array(alive) * best
        loss, grads = self.loss_and_grads(self.net, mx.array(states), mx.array(actions), goal)
        self.optimiser.update(self.net, grads)
        tau = self.hyper.tau
        moved = utils.tree_map(
            lambda old, new: old + tau * (new - old),
            self.target.parameters(),
            self.net.parameters(),
        )
        self.target.update(moved)
        # The new target depends on the new weights and moments, so this computes them all.
        mx.eval(loss, moved)
        value: float = loss.item()
        return value

    def act(self, observation: Any) -> int:
        action: int = self.net(mx.array(observation)).argmax().item()
        return action

    def weights(self) -> tuple[list[Any], list[Any]]:
        def read(net: Any) -> list[Any]:
            linears = net.layers[::2]
            return [np.array(each) for layer in linears for each in (layer.weight, layer.bias)]

        return read(self.net), read(self.target)


ADAPTER = Adapter(
    description=mx.__version__,
    namespace=mx,
    array=mx.array,
    to_numpy=np.array,
    force="xp.eval({})",
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        "asarray([1.0, ...])": "xp.array([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("b[:] = a; xp.eval(b)", result="b"),
    },
    agent=_Agent,
)
