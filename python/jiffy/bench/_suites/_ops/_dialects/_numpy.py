"""NumPy, which is also the reference."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...._adapters import Adapter
from . import Dialect, each


def _huber(error: Any) -> Any:
    bounded = np.minimum(error, 1)
    return (bounded * (error - 0.5 * bounded)).mean()


def _truncated(rng: Any, lower: float, upper: float, size: tuple[int, ...]) -> Any:
    draws = rng.standard_normal(50 * math.prod(size))
    return np.resize(draws[(lower < draws) & (draws < upper)], size)


_SPELLINGS = {
    "arange": "xp.arange(start, stop, dtype=dtype, ...)",
    "clip": "xp.clip(x, min, max)",
    "complex": "x1 + 1j * x2",
    # These two give views, where the others copy.
    **each("real imag", "x.{}.copy()"),
    **each("cov corrcoef", "xp.{}(x, dtype=x.dtype if x.dtype.kind == 'f' else None, ...)"),
    "scatter_add": "scatter_add(x, indices, values, axis)",
    "nn.mse_loss": "xp.square(pred - target).mean()",
    "nn.huber_loss": "huber(abs(pred - target))",
    # Its other distributions come in float64 alone.
    **each(
        "random.random random.standard_normal random.standard_exponential", "rng.{}(size, dtype)"
    ),
    "random.standard_gamma": "rng.standard_gamma(shape, size, dtype)",
    "random.normal": "loc + scale * rng.standard_normal(size, dtype)",
    "random.uniform": "low + (high - low) * rng.random(size, dtype)",
    "random.exponential": "scale * rng.standard_exponential(size, dtype)",
    "random.gamma": "scale * rng.standard_gamma(shape, size, dtype)",
    "random.lognormal": "rng.lognormal(mean, sigma, size)",
    **each("random.laplace random.logistic random.gumbel", "rng.{}(loc, scale, size)"),
    **each("random.chisquare random.standard_t", "rng.{}(df, size)"),
    **each("random.pareto random.weibull", "rng.{}(a, size)"),
    **each("random.binomial random.negative_binomial", "rng.{}(n, p, size)"),
    "random.standard_cauchy": "rng.standard_cauchy(size)",
    "random.rayleigh": "rng.rayleigh(scale, size)",
    "random.beta": "rng.beta(a, b, size)",
    "random.triangular": "rng.triangular(left, mode, right, size)",
    "random.dirichlet": "rng.dirichlet(alpha, size)",
    "random.multivariate_normal": "rng.multivariate_normal(mean, cov, size, ...)",
    "random.integers": "rng.integers(low, high, size, ...)",
    "random.bernoulli": "rng.random(size, 'float32') < p",
    "random.geometric": "rng.geometric(p, size)",
    "random.poisson": "rng.poisson(lam, size)",
    "random.multinomial": "rng.multinomial(n, pvals, size)",
    "random.choice": "rng.choice(a, size, ...)",
    "random.categorical": "(logits + rng.gumbel(size=logits.shape)).argmax(-1)",
    "random.permutation": "rng.permutation(x, ...)",
    "random.permuted": "rng.permuted(x, axis=axis)",
    "random.shuffle": "(rng.shuffle(x, ...), x)[1]",
}

_REFERENCE = {
    "reciprocal": "1 / x",  # Its own rounds that of an integer.
    # It alone gives real numbers when it can.
    "linalg.eig": "[each + 0j for each in xp.linalg.eig(x)]",
    "linalg.eigvals": "xp.linalg.eigvals(x) + 0j",
    "erf": "xp.vectorize(math.erf)(x)",
    "linalg.solve_triangular": "xp.linalg.solve(xp.triu(a), b)",
    "random.truncated_normal": "truncated(rng, lower, upper, size)",
}


def dialect(adapter: Adapter) -> Dialect:
    names = {
        "scatter_add": adapter.function("scatter_add"),
        "huber": _huber,
        "truncated": _truncated,
    }
    return Dialect(
        _SPELLINGS,
        {**names, "math": math, "rng": np.random.default_rng(0)},
        reference=_REFERENCE,
    )
