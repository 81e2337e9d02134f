"""MXNet's NumPy interface, which hands some functions to NumPy itself."""

from __future__ import annotations

import importlib
from typing import Any

from ...._adapters import Adapter
from . import Dialect, each

mx: Any = importlib.import_module("mxnet")

_SPELLINGS = {
    "copyto": "src.copyto(dst)",
    "clip": "xp.clip(x, min, max)",
    "deg2rad": "xp.radians(x)",
    "rad2deg": "xp.degrees(x)",
    # These cannot count axes from the end.
    **each("cumsum cumulative_sum", "xp.cumsum(x, axis % x.ndim)"),
    "flip": "xp.flip(x, axis % x.ndim)",
    "insert": "xp.insert(x, obj, xp.full((1,), values, x.dtype), axis % x.ndim)",
    "take_along_axis": "xp.take_along_axis(x, indices, axis)",
    "pad": "xp.pad(x, ((pad_width, pad_width),) * x.ndim)",
    "lexsort": "xp.lexsort(xp.stack(keys))",
    "permute_dims": "xp.transpose(x, axes)",
    **each("matrix_transpose linalg.matrix_transpose", "xp.swapaxes(x, -1, -2)"),
    **each("matvec vecmat", "xp.dot(x1, x2)"),
    **each("linalg.matmul linalg.outer", "xp.{}(x1, x2)"),
    "linalg.tensordot": "xp.tensordot(x1, x2, axes)",
    **each("linalg.diagonal linalg.trace", "xp.{}(x)"),
    **each("linalg.vector_norm linalg.matrix_norm", "xp.linalg.norm(x)"),
    "random.random": "xp.random.uniform(size=size, dtype=dtype)",
    "random.uniform": "xp.random.uniform(low, high, size, dtype)",
    "random.standard_normal": "xp.random.normal(size=size, dtype=dtype)",
    "random.normal": "xp.random.normal(loc, scale, size, dtype)",
    "random.lognormal": "xp.random.lognormal(mean, sigma, size, dtype)",
    **each("random.logistic random.gumbel", "xp.random.{}(loc, scale, size)"),
    "random.standard_exponential": "xp.random.exponential(size=size)",
    **each("random.exponential random.rayleigh", "xp.random.{}(scale, size)"),
    "random.standard_gamma": "xp.random.gamma(shape, 1.0, size, dtype)",
    "random.gamma": "xp.random.gamma(shape, scale, size, dtype)",
    "random.beta": "xp.random.beta(a, b, size, dtype)",
    "random.chisquare": "xp.random.chisquare(df, size, dtype)",
    **each("random.pareto random.weibull", "xp.random.{}(a, size)"),
    "random.multivariate_normal": (
        "xp.random.multivariate_normal(xp.array(mean), xp.array(cov), size)"
    ),
    "random.integers": "xp.random.randint(low, high, size)",
    "random.multinomial": "xp.random.multinomial(n, pvals, size)",
    "random.choice": "xp.random.choice(a, size)",
    "random.shuffle": "(xp.random.shuffle(x), x)[1]",
}

# It gives zeros for these, or fails inside its engine.
_NO_GRADIENT = (
    *("atleast_1d", "atleast_2d", "atleast_3d", "delete", "insert", "meshgrid"),
    *("percentile", "quantile", "std", "var", "linalg.eigh", "linalg.eigvalsh", "linalg.pinv"),
)


def _pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
    with mx.autograd.record():
        outputs = function(*primals)
    mx.autograd.backward(outputs, cotangents)
    return outputs, [each.grad for each in primals]


def dialect(adapter: Adapter) -> Dialect:
    mx.random.seed(0)
    handed_over = [f"linalg.{name}" for name in mx.np.fallback_linalg.__all__]
    return Dialect(
        _SPELLINGS,
        pull=_pull,
        watch=lambda array: array.attach_grad(),
        no_gradient={*_NO_GRADIENT, *mx.np.fallback.__all__, *handed_over},
        refusals="^NotImplementedError|non-differentiable|Cannot differentiate",
    )
