"""The models jitted on padded batches. Few padded lengths occur, and each is compiled once."""

from __future__ import annotations

from typing import Any

from ..._adapters._jax import jax, jnp
from ._batches import Batch, Mode

_MULTIPLE = 32


def _rnn(weights: list[Any], padded: Any, is_real: Any) -> Any:
    """Time is the first axis."""
    w, u = weights

    def step(h: Any, inputs: tuple[Any, Any]) -> tuple[Any, None]:
        t, going = inputs
        return jnp.where(going[:, None], jnp.tanh(t + h @ u), h), None

    return jax.lax.scan(step, jnp.zeros((padded.shape[1], len(u))), (padded @ w, is_real))[0]


def _pool(weights: list[Any], padded: Any, is_real: Any) -> Any:
    w, u, v = weights
    h = jnp.tanh(padded @ w)
    shares = jax.nn.softmax(jnp.where(is_real, h @ v, -jnp.inf), axis=1)
    return jnp.tanh(jnp.einsum("rt,rth->rh", shares, h) @ u)


def modes(model: str, weights: list[Any], batches: list[Batch], is_scaling: bool) -> list[Mode]:
    batched = {"rnn": _rnn, "pool": _pool}[model]

    def loss(weights: list[Any], padded: Any, is_real: Any) -> Any:
        out = batched(weights, padded, is_real)
        return jnp.square(out).sum() / len(out)

    jitted = jax.jit(jax.value_and_grad(loss))

    def step(padded: Any, is_real: Any) -> Any:
        results = jitted(weights, padded, is_real)
        results[0].block_until_ready()  # One computation makes them all.
        return results

    def arguments(batch: Batch) -> tuple[Any, ...]:
        # Rows of one length, in batches of one shape, need no padding.
        is_even = is_scaling and batch.lengths.min() == batch.lengths.max()
        pair = batch.padded(multiple=1 if is_even else _MULTIPLE)
        return tuple(jnp.array(x.swapaxes(0, 1) if model == "rnn" else x) for x in pair)

    return [Mode(step, [*map(arguments, batches)])]
