"""PyTorch, whose functions take `axis` for `dim`."""

from __future__ import annotations

from typing import Any

from ...._adapters import Adapter
from . import Dialect, each

_SPELLINGS = {
    **each("zeros ones empty", "xp.{}(shape, dtype=dtype)"),
    "array": "obj.clone()",
    "ascontiguousarray": "a.contiguous()",
    "copyto": "dst.copy_(src)",
    "arange": "xp.arange(start, stop, dtype=dtype)",
    **each("linspace logspace", "xp.{}(start, stop, num, dtype=dtype)"),
    "identity": "xp.eye(n, dtype=dtype)",
    "tri": "xp.ones(N, N, dtype=dtype).tril_()",
    "bitwise_invert": "xp.bitwise_not(x)",
    "rint": "xp.round(x)",
    "fabs": "xp.abs(x)",
    # These give views or their operand, where the others compute.
    "conj": "xp.conj_physical(x)",
    **each("real imag", "x.{}.clone()"),
    "positive": "x.clone()",
    "cumulative_sum": "xp.cumsum(x, axis)",
    "cumulative_prod": "xp.cumprod(x, axis)",
    # Its medians are the lower of the middle two.
    "median": "xp.quantile(x, 0.5, axis)",
    "nanmedian": "xp.nanquantile(x, 0.5, axis)",
    **each("quantile nanquantile", "xp.{}(x, q, axis)"),
    "percentile": "xp.quantile(x, q / 100, axis)",
    "nanpercentile": "xp.nanquantile(x, q / 100, axis)",
    "histogram": "counted(*xp.histogram(x, bins, range=range))",
    "gradient": "xp.gradient(f, dim=axis)[0]",
    "trapezoid": "xp.trapezoid(y, dim=axis)",
    "append": "xp.cat([x, values], axis)",
    **each("split array_split", "xp.tensor_split(x, indices_or_sections, axis)"),
    "unstack": "xp.unbind(x)",
    "broadcast_arrays": "xp.broadcast_tensors(*arrays)",
    "meshgrid": "[grid.contiguous() for grid in xp.meshgrid(*arrays, indexing=indexing)]",
    **each("matrix_transpose linalg.matrix_transpose", "x.mT"),
    "flip": "xp.flip(x, (axis,) if isinstance(axis, int) else axis)",
    "roll": "xp.roll(x, shift, axis)",
    "pad": "functional.pad(x, (pad_width,) * (2 * x.ndim))",
    "fill_diagonal": "x.fill_diagonal_(val)",
    "put": "x.put_(indices, values)",
    "put_along_axis": "x.scatter_(axis, indices, values)",
    **each("tril_indices triu_indices", "xp.{}(n, n).unbind()"),
    **each("select partition", None),
    "nonzero": "xp.nonzero(x, as_tuple=True)",
    "flatnonzero": "x.ravel().nonzero().ravel()",
    "take": "xp.index_select(x, axis, indices)",
    "take_along_axis": "xp.gather(x, axis, indices)",
    "scatter_add": "xp.index_add(x, axis, indices, values)",
    "topk": "xp.topk(x, k, axis)",
    "digitize": "xp.bucketize(x, bins, right=True)",
    "unique_values": "xp.unique(x)",
    "unique_counts": "xp.unique(x, return_counts=True)",
    "unique_inverse": "xp.unique(x, return_inverse=True)",
    "dot": "xp.matmul(x1, x2)",
    "matvec": "xp.mv(x1, x2)",
    "vecmat": "x1 @ x2",
    "vecdot": "xp.linalg.vecdot(x1, x2)",
    "cross": "xp.linalg.cross(x1, x2)",
    **each("tensordot linalg.tensordot", "xp.tensordot(x1, x2, axes)"),
    "linalg.outer": "xp.outer(x1, x2)",
    "linalg.trace": "xp.trace(x)",
    "linalg.solve_triangular": "xp.linalg.solve_triangular(a, b, upper=True)",
    **each("nn.mse_loss nn.huber_loss", "functional.{}(pred, target, ...)"),
    "random.random": "xp.rand(size, dtype=dtype)",
    "random.standard_normal": "xp.randn(size, dtype=dtype)",
    "random.normal": "xp.normal(loc, scale, size, dtype=dtype)",
    "random.uniform": "xp.empty(size, dtype=dtype).uniform_(low, high)",
    "random.lognormal": "xp.empty(size, dtype=dtype).log_normal_(mean, sigma)",
    "random.standard_exponential": "xp.empty(size, dtype=dtype).exponential_()",
    "random.exponential": "xp.empty(size, dtype=dtype).exponential_(1 / scale)",
    "random.standard_cauchy": "xp.empty(size, dtype=dtype).cauchy_()",
    "random.geometric": "xp.empty(size, dtype=xp.int64).geometric_(p)",
    "random.bernoulli": "xp.empty(size, dtype=xp.bool).bernoulli_(p)",
    "random.integers": "xp.randint(low, high, size)",
    "random.poisson": "xp.poisson(xp.full(size, lam))",
    "random.laplace": "laws.Laplace(loc, scale, False).sample(size)",
    "random.gumbel": "laws.Gumbel(loc, scale, False).sample(size)",
    "random.standard_gamma": "laws.Gamma(shape, 1.0, False).sample(size)",
    "random.gamma": "laws.Gamma(shape, 1 / scale, False).sample(size)",
    "random.beta": "laws.Beta(a, b, False).sample(size)",
    "random.chisquare": "laws.Chi2(df, False).sample(size)",
    "random.standard_t": "laws.StudentT(df, validate_args=False).sample(size)",
    "random.weibull": "laws.Weibull(1.0, a, False).sample(size)",
    "random.binomial": "laws.Binomial(n, p, validate_args=False).sample(size)",
    "random.dirichlet": "laws.Dirichlet(xp.as_tensor(alpha), False).sample(size)",
    "random.categorical": "laws.Categorical(logits=logits, validate_args=False).sample()",
    "random.truncated_normal": (
        "xp.nn.init.trunc_normal_(xp.empty(size, dtype=dtype), a=lower, b=upper)"
    ),
    "random.choice": "a[xp.randint(len(a), size)]",
    "random.permutation": "x[xp.randperm(len(x))]",
}


def dialect(adapter: Adapter) -> Dialect:
    torch = adapter.namespace
    torch.manual_seed(0)

    def pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
        outputs = function(*primals)
        return outputs, torch.autograd.grad(outputs, primals, cotangents)

    names = {
        "functional": torch.nn.functional,
        "laws": torch.distributions,
        "counted": lambda counts, edges: (counts.long(), edges),
    }
    return Dialect(
        _SPELLINGS,
        names,
        pull,
        watch=torch.Tensor.requires_grad_,
        refusals="^NotImplementedError|derivative for .* is not implemented",
    )
