"""Each model is written for one sequence, and `vmap` makes the batch."""

from __future__ import annotations

from typing import Any

from ..._adapters._jiffy import jf
from ._batches import Batch, Mode


def _rnn(x: Any, weights: list[Any]) -> Any:
    w, u = weights
    return jf.scan(lambda h, t: (jf.tanh(t + h @ u), None), jf.zeros(len(u)), x @ w)[0]


def _pool(x: Any, weights: list[Any]) -> Any:
    w, u, v = weights
    h = jf.tanh(x @ w)
    return jf.tanh(jf.softmax(h @ v) @ h @ u)


def modes(model: str, weights: list[Any], batches: list[Batch], is_scaling: bool) -> list[Mode]:
    one = {"rnn": _rnn, "pool": _pool}[model]
    arguments: list[tuple[Any, ...]]
    if is_scaling:  # One of those cannot be padded, and they are to be compared with each other.
        batched = jf.vmap(one, in_axes=(0, None))
        arguments = [
            (weights, jf.Ragged.from_lengths(jf.array(x.values), x.lengths)) for x in batches
        ]
    else:
        batched = jf.vmap(jf.mask(one), in_axes=(0, 0, None))
        # With NaN in the padding, the check shows that it is never read.
        arguments = [(weights, jf.array(x.padded(jf.nan)[0]), jf.array(x.lengths)) for x in batches]

    def loss(weights: list[Any], *batch: Any) -> Any:
        out = batched(*batch, weights)
        return jf.square(out).sum() / len(out)

    return [Mode(jf.value_and_grad(loss), arguments)]
