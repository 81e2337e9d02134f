"""MLX, without `mx.compile`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from . import (
    Adapter,
    Function,
    Hyperparameters,
    PerExampleGradients,
    Statement,
    Unsupported,
    add_at,
    layers_of,
    unchanged,
)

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
    for weight, bias in layers_of(weights):
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.update({"weight": mx.array(weight), "bias": mx.array(bias)})
        layers += [linear, _relu]
    return nn.Sequential(*layers[:-1])


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    chosen = mx.take_along_axis(net(states), actions[:, None], axis=1).squeeze(1)
    return nn.losses.huber_loss(chosen, goal, reduction="mean")


class EagerAgent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        self.hyper = hyper
        self.net = _network(weights)
        self.target = _network(weights)
        self.optimiser = optimizers.AdamW(
            hyper.lr, list(hyper.betas), hyper.eps, hyper.weight_decay, bias_correction=True
        )
        self.loss_and_grads = nn.value_and_grad(self.net, _loss)

    def learn(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        goal = rewards + self.hyper.gamma * alive * self.target(following).max(axis=1)
        loss, grads = self.loss_and_grads(self.net, states, actions, goal)
        self.optimiser.update(self.net, grads)
        tau = self.hyper.tau
        moved = utils.tree_map(
            lambda old, new: old + tau * (new - old),
            self.target.parameters(),
            self.net.parameters(),
        )
        self.target.update(moved)
        return loss, moved

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        loss, moved = self.learn(*map(mx.array, (states, actions, rewards, following, alive)))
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


def per_example_gradients(weights: list[Any], compile: Function = unchanged) -> PerExampleGradients:
    def loss(weights: list[Any], x: Any, action: Any, goal: Any) -> Any:
        for weight, bias in layers_of(weights)[:-1]:
            x = _relu(x @ weight.T + bias)
        values = x @ weights[-2].T + weights[-1]
        return nn.losses.huber_loss(mx.take_along_axis(values, action[None], axis=0)[0], goal)

    parameters = [_array(each) for each in weights]
    gradient = mx.grad(loss)
    mapped = compile(mx.vmap(lambda *example: gradient(parameters, *example)))

    def compute(states: Any, actions: Any, goals: Any) -> Any:
        gradients = mapped(states, actions, goals)
        mx.eval(gradients)
        return gradients

    return PerExampleGradients(compute, lambda gradients: [np.array(each) for each in gradients])


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    gradient: Function = mx.grad(lambda *arguments: function(*arguments).sum(), positions)
    # For one position, it gives a bare array.
    return gradient if len(positions) > 1 else lambda *arguments: (gradient(*arguments),)


def _array(value: Any) -> Any:
    # Unless told, it narrows float64.
    array = mx.array(value, mx.float64) if value.dtype == np.float64 else mx.array(value)
    mx.eval(array)
    return array


def _to_numpy(array: Any) -> Any:
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)


def _set_device(device: str) -> None:
    if device == "gpu" and not mx.is_available(mx.gpu):
        raise Unsupported("it finds no GPU")
    mx.set_default_device(getattr(mx, device))


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    """Its own gives no positions, and no order."""
    first = (slice(None),) * (axis % x.ndim) + (slice(k),)
    positions = mx.argpartition(-x, k - 1, axis=axis)[first]
    order = mx.argsort(-mx.take_along_axis(x, positions, axis=axis), axis=axis)
    positions = mx.take_along_axis(positions, order, axis=axis)
    return mx.take_along_axis(x, positions, axis=axis), positions


_FUNCTIONS: dict[str, Function | None] = {
    "relu": _relu,
    "astype": mx.array.astype,
    "log_softmax": lambda x, axis=-1: x - mx.logsumexp(x, axis=axis, keepdims=True),
    "topk": _topk,
    "scatter_add": add_at,
    "largest": mx.topk,
    "linear": lambda x, w, b: mx.addmm(b, x, w.T),
}

ADAPTER = Adapter(
    family="mlx",
    description=mx.__version__,
    namespace=mx,
    array=_array,
    to_numpy=_to_numpy,
    finish=mx.eval,
    functions=_FUNCTIONS,
    differentiate=_differentiate,
    set_device=_set_device,
    force="xp.eval({})",
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        "asarray([1.0, ...])": "xp.array([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("b[:] = a; xp.eval(b)", result="b"),
        # Its `asarray` makes a new array. This finds that there is nothing left to compute.
        "empty call": Statement("xp.eval(a)", result="a"),
    },
    agent=EagerAgent,
    per_example_gradients=per_example_gradients,
)
