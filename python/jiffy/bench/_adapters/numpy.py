"""NumPy, with what it lacks composed as its users compose it. In float64, it is the reference."""

import math
from functools import partial
from typing import Any

import numpy as np

from . import Adapter, Dialect, along, logsumexp


def _softmax(x: Any, axis: Any = -1) -> Any:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    powers /= powers.sum(axis=axis, keepdims=True)
    return powers


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    positions = np.argpartition(x, -k, axis=axis)[along(axis, x, slice(-k, None))]
    values = np.take_along_axis(x, positions, axis)
    order = np.argsort(-values, axis=axis)
    return np.take_along_axis(values, order, axis), np.take_along_axis(positions, order, axis)


def _convolve(x: Any, w: Any) -> Any:
    """One matrix product, of the windows and the filters."""
    places = [extent - tap + 1 for extent, tap in zip(x.shape[1:-1], w.shape[1:-1])]  # noqa: B905
    windows = np.lib.stride_tricks.as_strided(
        x, (len(x), *places, *w.shape[1:]), (*x.strides[:-1], *x.strides[1:]), writeable=False
    )
    return np.tensordot(windows, np.moveaxis(w, 0, -1), w.ndim - 1)


def _scatter_add(x: Any, indices: Any, values: Any, axis: int = 0) -> Any:
    np.add.at(result := x.copy(), (slice(None),) * (axis % x.ndim) + (indices,), values)
    return result


def _huber(error: Any) -> Any:
    bounded = np.minimum(error, 1)
    return (bounded * (error - 0.5 * bounded)).mean()


def _truncated(rng: Any, lower: float, upper: float, size: tuple[int, ...]) -> Any:
    draws = rng.standard_normal(50 * math.prod(size))
    return np.resize(draws[(lower < draws) & (draws < upper)], size)


_OPS = {
    "arange": "xp.arange(start, stop, dtype=dtype, ...)",
    "clip": "xp.clip(x, min, max)",
    "complex": "x1 + 1j * x2",
    "real imag": "x.{}.copy()",  # These two give views, where the others copy.
    "cov corrcoef": "xp.{}(x, dtype=x.dtype if x.dtype.kind == 'f' else None, ...)",
    "scatter_add": "scatter_add(x, indices, values, axis)",
    "nn.mse_loss": "xp.square(pred - target).mean()",
    "nn.huber_loss": "huber(abs(pred - target))",
    # Its other distributions come in float64 alone.
    "random.random random.standard_normal random.standard_exponential": "rng.{}(size, dtype)",
    "random.standard_gamma": "rng.standard_gamma(shape, size, dtype)",
    "random.normal": "loc + scale * rng.standard_normal(size, dtype)",
    "random.uniform": "low + (high - low) * rng.random(size, dtype)",
    "random.exponential": "scale * rng.standard_exponential(size, dtype)",
    "random.gamma": "scale * rng.standard_gamma(shape, size, dtype)",
    "random.lognormal random.laplace random.logistic random.gumbel": "rng.{}(<inputs>, size)",
    "random.chisquare random.standard_t random.pareto random.weibull": "rng.{}(<inputs>, size)",
    "random.rayleigh random.beta random.triangular random.dirichlet": "rng.{}(<inputs>, size)",
    "random.binomial random.negative_binomial random.multinomial": "rng.{}(<inputs>, size)",
    "random.geometric random.poisson": "rng.{}(<inputs>, size)",
    "random.standard_cauchy": "rng.standard_cauchy(size)",
    "random.multivariate_normal random.integers random.choice": "rng.{}(<inputs>, size, ...)",
    "random.bernoulli": "rng.random(size, 'float32') < p",
    "random.categorical": "(logits + rng.gumbel(size=logits.shape)).argmax(-1)",
    "random.permutation": "rng.permutation(x, ...)",
    "random.permuted": "rng.permuted(x, axis=axis)",
    "random.shuffle": "(rng.shuffle(x, ...), x)[1]",
}

REFERENCE_OPS = {
    "reciprocal": "1 / x",  # Its own rounds that of an integer.
    # It alone gives real numbers when it can.
    "linalg.eig": "[each + 0j for each in xp.linalg.eig(x)]",
    "linalg.eigvals": "xp.linalg.eigvals(x) + 0j",
    "erf": "xp.vectorize(math.erf)(x)",
    "linalg.solve_triangular": "xp.linalg.solve(xp.triu(a), b)",
    "random.truncated_normal": "truncated(rng, lower, upper, size)",
}
"""Spellings that give the expected results, and are never timed."""

_HELPERS = {"scatter_add": _scatter_add, "huber": _huber, "truncated": _truncated, "math": math}

ADAPTER = Adapter(
    np.__version__,
    family="numpy",
    namespace=np,
    array=np.array,
    to_numpy=np.asarray,
    functions={
        "concat": np.concatenate,
        "astype": np.ndarray.astype,
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "softmax": _softmax,
        "logsumexp": partial(logsumexp, np),
        "log_softmax": lambda x, axis=-1: x - logsumexp(np, x, axis, keepdims=True),
        "topk": _topk,
        "largest": lambda x, k, axis=-1: np.partition(x, -k, axis)[along(axis, x, slice(-k, None))],
        "scatter_add": _scatter_add,
        "conv1d": _convolve,
        "conv2d": _convolve,
    },
    spellings={"concat([a, b])": "xp.concatenate([a, b])"},  # `concat` came with NumPy 2.
    dialect=lambda: Dialect(_OPS, {**_HELPERS, "rng": np.random.default_rng(0)}),
)
