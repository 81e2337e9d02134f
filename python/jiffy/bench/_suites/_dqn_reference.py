"""The DQN in plain float64 NumPy. Every library is checked against it; it is never timed."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._adapters import Hyperparameters


def _activations(weights: list[Any], states: Any) -> list[Any]:
    """The input of each layer, then the output of the last."""
    values = [states]
    for index in range(0, len(weights), 2):
        value = values[-1] @ weights[index].T + weights[index + 1]
        values.append(value if index + 2 == len(weights) else np.maximum(value, 0))
    return values


def per_example_gradients(weights: list[Any], states: Any, actions: Any, goals: Any) -> list[Any]:
    """The gradient of each example's Huber loss, with the examples along the first axis."""
    weights = [each.astype(np.float64) for each in weights]
    *layer_inputs, values = _activations(weights, states)
    rows = np.arange(len(states))
    upstream = np.zeros_like(values)
    upstream[rows, actions] = np.clip(values[rows, actions] - goals, -1, 1)
    gradients: list[Any] = []
    for weight, layer_input in zip(weights[-2::-2], layer_inputs[::-1], strict=True):
        gradients = [upstream[:, :, None] * layer_input[:, None, :], upstream, *gradients]
        upstream = upstream @ weight * (layer_input > 0)
    return gradients


class ReferenceAgent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters) -> None:
        self.hyper = hyper
        self.online = [each.astype(np.float64) for each in weights]
        self.target = [each.copy() for each in self.online]
        self.means = [np.zeros_like(each) for each in self.online]
        self.squares = [np.zeros_like(each) for each in self.online]
        self.steps = 0

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        best = _activations(self.target, following)[-1].max(axis=1)
        *layer_inputs, values = _activations(self.online, states)
        rows = np.arange(len(states))
        error = values[rows, actions] - (rewards + self.hyper.gamma * alive * best)

        upstream = np.zeros_like(values)
        upstream[rows, actions] = np.clip(error, -1, 1) / len(states)
        gradients: list[Any] = []
        for weight, layer_input in zip(self.online[-2::-2], layer_inputs[::-1], strict=True):
            gradients = [upstream.T @ layer_input, upstream.sum(axis=0), *gradients]
            upstream = upstream @ weight * (layer_input > 0)
        self._step(gradients)
        return float(np.where(abs(error) < 1, error**2 / 2, abs(error) - 0.5).mean())

    def _step(self, gradients: list[Any]) -> None:
        hyper = self.hyper
        beta1, beta2 = hyper.betas
        self.steps += 1
        for online, target, mean, square, gradient in zip(
            self.online, self.target, self.means, self.squares, gradients, strict=True
        ):
            mean += (1 - beta1) * (gradient - mean)
            square += (1 - beta2) * (gradient**2 - square)
            scale = np.sqrt(square / (1 - beta2**self.steps)) + hyper.eps
            online *= 1 - hyper.lr * hyper.weight_decay
            online -= hyper.lr * mean / (1 - beta1**self.steps) / scale
            target += hyper.tau * (online - target)

    def act(self, observation: Any) -> int:
        return int(_activations(self.online, observation)[-1].argmax())

    def weights(self) -> tuple[list[Any], list[Any]]:
        return (
            [each.astype(np.float32) for each in self.online],
            [each.astype(np.float32) for each in self.target],
        )
