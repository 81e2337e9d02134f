"""TensorFlow's own ops where it has them, since its NumPy interface wraps them in much Python."""

from __future__ import annotations

from typing import Any

from ...._adapters import Adapter
from . import Dialect, each

_SPELLINGS = {
    **each("zeros ones", "xp.{}(shape, dtype)"),
    **each("zeros_like ones_like", "xp.{}(x)"),
    "empty": "xp.raw_ops.Empty(shape=shape, dtype=dtype)",
    "full": "xp.fill(shape, xp.constant(fill_value, dtype))",
    "arange": "xp.range(start, stop, dtype=dtype)",
    "linspace": "xp.linspace(xp.constant(start, dtype), stop, num)",
    "eye": "xp.eye(n_rows, dtype=dtype)",
    "identity": "xp.eye(n, dtype=dtype)",
    # Its tensors cannot be written to, so what is called a copy shares their memory.
    "array": "xp.raw_ops.DeepCopy(x=obj)",
    "copy": "xp.raw_ops.DeepCopy(x=x)",
    "copyto": "xp.raw_ops.DeepCopy(x=src)",
    **each(
        "acos acosh asin asinh atan atanh ceil cosh sinh reciprocal rint round angle conj real "
        "imag logical_not",
        "xp.math.{}(x)",
    ),
    **each(
        "atan2 divide pow nextafter equal not_equal greater greater_equal less less_equal "
        "logical_and logical_or logical_xor",
        "xp.math.{}(x1, x2)",
    ),
    **each("bitwise_and bitwise_or bitwise_xor", "xp.bitwise.{}(x1, x2)"),
    "bitwise_invert": "xp.bitwise.invert(x)",
    "bitwise_left_shift": "xp.bitwise.left_shift(x1, x2)",
    "bitwise_right_shift": "xp.bitwise.right_shift(x1, x2)",
    "floor_divide": "xp.math.floordiv(x1, x2)",
    "remainder": "xp.math.floormod(x1, x2)",
    "isfinite": "xp.math.is_finite(x)",
    "isinf": "xp.math.is_inf(x)",
    "isnan": "xp.math.is_nan(x)",
    "clip": "xp.clip_by_value(x, min, max)",
    "var": "xp.math.reduce_variance(x, axis, ...)",
    "std": "xp.math.reduce_std(x, axis, ...)",
    "count_nonzero": "xp.math.count_nonzero(x, axis, ...)",
    "argmin": "xp.argmin(x, axis)",
    "cumulative_sum": "xp.cumsum(x, axis)",
    **each("cumprod cumulative_prod", "xp.math.cumprod(x, axis)"),
    "bincount": "xp.math.bincount(x)",
    "polyval": "xp.math.polyval(xp.unstack(p), x)",
    **each("transpose permute_dims", "xp.transpose(x, axes)"),
    **each("matrix_transpose linalg.matrix_transpose", "xp.linalg.matrix_transpose(x)"),
    "broadcast_to": "xp.broadcast_to(x, shape)",
    "ravel": "xp.reshape(x, [-1])",
    "flip": "xp.reverse(x, [axis] if isinstance(axis, int) else axis)",
    "roll": "xp.roll(x, shift, axis)",
    "tile": "xp.tile(x, reps)",
    "pad": "xp.pad(x, [[pad_width, pad_width]] * x.ndim)",
    **each("split array_split", "xp.split(x, indices_or_sections, axis)"),
    "append": "xp.concat([x, values], axis)",
    "tril": "xp.linalg.band_part(x, -1, 0)",
    "triu": "xp.linalg.band_part(x, 0, -1)",
    **each("diag diagflat", "xp.linalg.diag(x)"),
    **each("diagonal linalg.diagonal", "xp.linalg.diag_part(x)"),
    "trace": "xp.linalg.trace(x)",
    "compress": "xp.boolean_mask(x, condition, axis=axis % x.ndim)",
    "unravel_index": "xp.unstack(xp.unravel_index(indices, shape))",
    "take": "xp.gather(x, indices, axis=axis)",
    "scatter_add": "xp.tensor_scatter_nd_add(x, indices[:, None], values)",
    "argwhere": "xp.where(x)",
    "nonzero": "xp.unstack(xp.where(x), axis=1)",
    "argsort": "xp.argsort(x, axis, stable=True)",
    "searchsorted": "xp.reshape(xp.searchsorted(x, xp.reshape(v, [-1]), ...), v.shape)",
    **each("unique unique_values", "xp.sort(xp.unique(x).y)"),
    **each("dot linalg.matmul", "xp.matmul(x1, x2)"),
    "inner": "xp.matmul(x1, x2, transpose_b=True)",
    "matvec": "xp.linalg.matvec(x1, x2)",
    "vecmat": "xp.linalg.matvec(x2, x1, transpose_a=True)",
    **each("tensordot linalg.tensordot", "xp.tensordot(x1, x2, axes)"),
    "einsum": "xp.einsum(*operands)",
    "cross": "xp.linalg.cross(x1, x2)",
    "linalg.svd": "reordered(*xp.linalg.svd(x, full_matrices=True))",
    "linalg.svdvals": "xp.linalg.svd(x, compute_uv=False)",
    "linalg.solve_triangular": "xp.linalg.triangular_solve(a, b, lower=False)",
    **each("linalg.vector_norm linalg.matrix_norm", "xp.norm(x)"),
    "nn.mse_loss": "xp.reduce_mean(xp.math.squared_difference(pred, target))",
    "random.random": "xp.random.uniform(size, dtype=dtype)",
    "random.uniform": "xp.random.uniform(size, low, high, dtype)",
    "random.standard_normal": "xp.random.normal(size, dtype=dtype)",
    "random.normal": "xp.random.normal(size, loc, scale, dtype)",
    "random.standard_gamma": "xp.random.gamma(size, shape, dtype=dtype)",
    "random.gamma": "xp.random.gamma(size, shape, 1 / scale, dtype)",
    "random.truncated_normal": (
        "xp.random.stateless_parameterized_truncated_normal(size, (0, 0), "
        "xp.zeros((), dtype), 1.0, lower, upper)"
    ),
    "random.integers": "xp.random.uniform(size, low, high, xp.int64)",
    "random.poisson": "xp.random.poisson(size, lam, xp.int64)",
    "random.categorical": "xp.random.categorical(logits, 1)[:, 0]",
    **each("random.permutation random.shuffle", "xp.random.shuffle(x)"),
}


def dialect(adapter: Adapter) -> Dialect:
    tf = adapter.namespace
    tf.random.set_seed(0)

    def pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(primals)
            outputs = function(*primals)
        # A gather's gradient comes as slices, with their sum left for later.
        gradients = tape.gradient(outputs, primals, cotangents)
        return outputs, [each if each is None else tf.convert_to_tensor(each) for each in gradients]

    names = {"reordered": lambda s, u, v: (u, s, tf.linalg.adjoint(v))}
    refusals = "^NotImplementedError|gradient registry has no entry"
    return Dialect(_SPELLINGS, names, pull, refusals=refusals)
