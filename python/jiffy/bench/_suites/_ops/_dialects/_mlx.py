"""MLX."""

from __future__ import annotations

import importlib
from typing import Any

from ...._adapters import Adapter
from . import Dialect, each

_SPELLINGS = {
    "arange": "xp.arange(start, stop, dtype=dtype)",
    "linspace": "xp.linspace(start, stop, num, dtype)",
    "tri": "xp.tri(N, N, 0, dtype)",
    "clip": "xp.clip(x, min, max)",
    "rint": "xp.round(x)",
    # Its own rounds the quotient towards zero.
    "divmod": "(x1 // x2, x1 % x2)",
    "fabs": "xp.abs(x)",
    "cumulative_sum": "xp.cumsum(x, axis)",
    "cumulative_prod": "xp.cumprod(x, axis)",
    "ravel": "xp.flatten(x)",
    "append": "xp.concatenate([x, values], axis)",
    **each("matrix_transpose linalg.matrix_transpose", "xp.swapaxes(x, -1, -2)"),
    "transpose": "xp.transpose(x, axes)",
    "roll": "xp.roll(x, shift, axis)",
    "put_along_axis": "xp.put_along_axis(x, indices, values, axis)",
    "scatter_add": "x.at[(slice(None),) * (axis % x.ndim) + (indices,)].add(values)",
    **each("dot matvec vecmat linalg.matmul", "x1 @ x2"),
    "cross": "xp.linalg.cross(x1, x2)",
    "linalg.outer": "xp.outer(x1, x2)",
    "linalg.tensordot": "xp.tensordot(x1, x2, axes)",
    **each("linalg.diagonal linalg.trace", "xp.{}(x)"),
    **each("linalg.vector_norm linalg.matrix_norm", "xp.linalg.norm(x)"),
    **each(
        "linalg.cholesky linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv "
        "linalg.pinv linalg.qr linalg.svd",
        "xp.linalg.{}(x, ...)",
    ),
    "linalg.svdvals": "xp.linalg.svd(x, compute_uv=False)",
    "linalg.solve_triangular": "xp.linalg.solve_triangular(a, b, upper=True)",
    **each("nn.mse_loss nn.huber_loss", "losses.{}(pred, target, reduction='mean')"),
    "random.random": "random.uniform(shape=size, dtype=dtype, key=key)",
    "random.uniform": "random.uniform(low, high, size, dtype, key=key)",
    "random.standard_normal": "random.normal(size, dtype, key=key)",
    **each("random.normal random.laplace", "random.{}(size, dtype, loc, scale, key=key)"),
    "random.gumbel": "loc + scale * random.gumbel(size, dtype, key=key)",
    "random.truncated_normal": "random.truncated_normal(lower, upper, size, dtype, key=key)",
    "random.multivariate_normal": (
        "random.multivariate_normal(xp.array(mean), xp.array(cov), size, dtype, key=key)"
    ),
    "random.integers": "random.randint(low, high, size, key=key)",
    "random.bernoulli": "random.bernoulli(p, size, key=key)",
    "random.categorical": "random.categorical(logits, key=key)",
    "random.permutation": "random.permutation(x, key=key)",
}


def dialect(adapter: Adapter) -> Dialect:
    mx: Any = adapter.namespace
    names = {
        "random": mx.random,
        "key": mx.random.key(0),
        "losses": importlib.import_module("mlx.nn").losses,
    }
    return Dialect(_SPELLINGS, names, mx.vjp, refusals="(?i)not (yet )?implemented|NYI")
