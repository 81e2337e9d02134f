"""The models in float64 NumPy. Each gives the loss, and then its gradients; neither is timed.

The loss is the mean over the rows of the sum of the squared outputs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ._batches import Batch


def rnn(weights: list[Any], batch: Batch) -> list[Any]:
    w, u = (each.astype(np.float64) for each in weights)
    x, is_real = batch.padded()
    states = [np.zeros((len(x), len(u)))]
    for step in range(x.shape[1]):
        following = np.tanh(x[:, step] @ w + states[-1] @ u)
        states.append(np.where(is_real[:, step, None], following, states[-1]))

    by_w, by_u, by_state = np.zeros_like(w), np.zeros_like(u), 2 * states[-1] / len(x)
    for step in reversed(range(x.shape[1])):
        going = is_real[:, step, None]
        by_sum = going * by_state * (1 - states[step + 1] ** 2)
        by_w += x[:, step].T @ by_sum
        by_u += states[step].T @ by_sum
        by_state = np.where(going, by_sum @ u.T, by_state)
    return [np.asarray((states[-1] ** 2).sum() / len(x)), by_w, by_u]


def pool(weights: list[Any], batch: Batch) -> list[Any]:
    w, u, v = (each.astype(np.float64) for each in weights)
    starts, rows = batch.starts, batch.rows
    h = np.tanh(batch.values @ w)
    shares = np.exp(h @ v)  # tanh bounds the scores, so this cannot overflow.
    shares /= np.add.reduceat(shares, starts)[rows]
    pooled = np.add.reduceat(shares[:, None] * h, starts)
    out = np.tanh(pooled @ u)

    by_sum = 2 * out / len(out) * (1 - out**2)
    by_pooled = (by_sum @ u.T)[rows]
    by_shares = np.einsum("ij,ij->i", by_pooled, h)
    by_scores = shares * (by_shares - np.add.reduceat(shares * by_shares, starts)[rows])
    by_h = shares[:, None] * by_pooled + by_scores[:, None] * v
    by_w = batch.values.T @ (by_h * (1 - h**2))
    return [np.asarray((out**2).sum() / len(out)), by_w, pooled.T @ by_sum, by_scores @ h]
