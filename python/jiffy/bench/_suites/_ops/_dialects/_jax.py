"""JAX. Its arrays cannot be written to, so an op that writes gives a new one."""

from __future__ import annotations

import importlib
from typing import Any

from ...._adapters import Adapter
from . import Dialect, each

jax: Any = importlib.import_module("jax")

_SPELLINGS = {
    "copyto": "src.copy()",
    "complex": "jax.lax.complex(x1, x2)",
    "fill_diagonal": "xp.fill_diagonal(x, val, inplace=False)",
    "put": "xp.put(x, indices, values, inplace=False)",
    "put_along_axis": "xp.put_along_axis(x, indices, values, axis, inplace=False)",
    "ravel_multi_index": "xp.ravel_multi_index(multi_index, dims, mode='clip')",
    "scatter_add": "x.at[(slice(None),) * (axis % x.ndim) + (indices,)].add(values)",
    "histogram": "counted(*xp.histogram(x, bins, range))",
    "linalg.solve_triangular": "linalg.solve_triangular(a, b, ...)",
    "nn.mse_loss": "xp.square(pred - target).mean()",
    "random.random": "random.uniform(key, size, dtype)",
    "random.uniform": "random.uniform(key, size, dtype, low, high)",
    "random.standard_normal": "random.normal(key, size, dtype)",
    "random.standard_exponential": "random.exponential(key, size, dtype)",
    "random.standard_cauchy": "random.cauchy(key, size, dtype)",
    **each(
        "random.normal random.laplace random.logistic random.gumbel",
        "loc + scale * random.{}(key, size, dtype)",
    ),
    "random.lognormal": "xp.exp(mean + sigma * random.normal(key, size, dtype))",
    "random.exponential": "scale * random.exponential(key, size, dtype)",
    "random.rayleigh": "random.rayleigh(key, scale, size, dtype)",
    "random.standard_gamma": "random.gamma(key, shape, size, dtype)",
    "random.gamma": "scale * random.gamma(key, shape, size, dtype)",
    "random.beta": "random.beta(key, a, b, size, dtype)",
    "random.chisquare": "random.chisquare(key, df, size, dtype)",
    "random.standard_t": "random.t(key, df, size, dtype)",
    "random.pareto": "random.pareto(key, a, size, dtype) - 1",
    "random.weibull": "random.weibull_min(key, 1.0, a, size, dtype)",
    "random.triangular": "random.triangular(key, left, mode, right, size, dtype)",
    "random.truncated_normal": "random.truncated_normal(key, lower, upper, size, dtype)",
    "random.dirichlet": "random.dirichlet(key, xp.array(alpha), size, dtype)",
    "random.multivariate_normal": (
        "random.multivariate_normal(key, xp.array(mean), xp.array(cov), size, dtype)"
    ),
    "random.integers": "random.randint(key, size, low, high)",
    **each("random.bernoulli random.geometric", "random.{}(key, p, size)"),
    "random.binomial": "random.binomial(key, n, p, size)",
    "random.poisson": "random.poisson(key, lam, size)",
    "random.choice": "random.choice(key, a, size, ...)",
    "random.categorical": "random.categorical(key, logits, ...)",
    **each("random.permutation random.shuffle", "random.permutation(key, x, ...)"),
    "random.permuted": "random.permutation(key, x, axis, independent=True)",
}


def _pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
    outputs, pullback = jax.vjp(function, *primals)
    return outputs, pullback(cotangents)


def dialect(adapter: Adapter) -> Dialect:
    names = {
        "jax": jax,
        "random": jax.random,
        "key": jax.random.key(0),
        "linalg": importlib.import_module("jax.scipy.linalg"),
        "counted": lambda counts, edges: (counts.astype(int), edges),
    }
    # Under `jit`, no shape may depend on values.
    refusals = r"^(NotImplemented|ConcretizationType|Tracer\w+|NonConcreteBooleanIndex)Error"
    return Dialect(_SPELLINGS, names, _pull, refusals=refusals)
