"""MXNet, through its NumPy interface, which hands some functions to NumPy itself."""

import contextlib
import importlib
import os
from functools import partial
from typing import Any

from . import Adapter, Dialect, Statement, Unsupported, leaves, logsumexp

mx: Any = importlib.import_module("mxnet")
xp, npx = mx.np, mx.npx

npx.set_np()

_device = contextlib.ExitStack()

_NO_FLOAT16_ON_THE_CPU = ("matmul", "matmul_square", "linear", "conv1d", "conv2d", "sort", "topk")


def _set_device(device: str) -> None:
    """It must come before the first array, when MXNet starts its engine."""
    if device == "cpu":
        # Handing small work to another thread costs more than the work.
        engine = os.environ.setdefault("MXNET_ENGINE_TYPE", "NaiveEngine")
        ADAPTER.description = f"{mx.__version__} ({engine})"
        ADAPTER.lacks = {"float16": _NO_FLOAT16_ON_THE_CPU}
    elif npx.num_gpus():
        _device.enter_context(mx.gpu())
    else:
        raise Unsupported("it finds no GPU")


def _array(value: Any) -> Any:
    array = xp.array(value, dtype=value.dtype)
    array.wait_to_read()
    return array


def _finish(value: Any) -> None:
    try:
        for leaf in leaves(value):
            if hasattr(leaf, "wait_to_read"):
                leaf.wait_to_read()
    except mx.MXNetError:
        # A threaded engine would raise it again, in whichever case waited next.
        with contextlib.suppress(mx.MXNetError):
            npx.waitall()
        raise


def _pull(function: Any, primals: list[Any], cotangents: Any = None) -> Any:
    """Without cotangents, it sums the outputs itself."""
    with mx.autograd.record():
        outputs = function(*primals)
    mx.autograd.backward(outputs, cotangents)
    return outputs, [each.grad for each in primals]


def _gradients(function: Any, positions: tuple[int, ...], *arguments: Any) -> Any:
    for each in (wanted := [arguments[position] for position in positions]):
        if each.grad is None:
            each.attach_grad()
    return _pull(lambda *_: function(*arguments), wanted)[1]


def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    if indices.shape[axis] != 1:
        raise Unsupported("it can take only one element along an axis")
    return npx.pick(x, indices, axis=axis, keepdims=True)


def _convolve(x: Any, w: Any) -> Any:
    """On the CPU it convolves only with the channels first."""
    first, last = (0, x.ndim - 1, *range(1, x.ndim - 1)), (0, *range(2, x.ndim), 1)
    options = {"kernel": w.shape[1:-1], "num_filter": w.shape[0], "no_bias": True}
    return npx.convolution(x.transpose(first), w.transpose(first), **options).transpose(last)


_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(npx, name) for name in ("relu", "sigmoid", "softmax", "log_softmax", "erf")},
    "concat": xp.concatenate,
    "astype": xp.ndarray.astype,
    "logsumexp": partial(logsumexp, xp),
    "take_along_axis": _take_along_axis,
    "topk": lambda x, k, axis=-1: npx.topk(x, axis=axis, k=k, ret_typ="both", dtype="int32"),
    "largest": lambda x, k, axis=-1: npx.topk(x, axis=axis, k=k, ret_typ="value"),
    "linear": lambda x, w, b: npx.fully_connected(
        x, w, b, num_hidden=w.shape[0], no_bias=False, flatten=False
    ),
    **dict.fromkeys(("conv1d", "conv2d"), _convolve),
}

_OPS = {
    "copyto": "src.copyto(dst)",
    "clip take_along_axis linalg.diagonal linalg.trace": "xp.{}(<inputs>)",
    "linalg.matmul linalg.outer linalg.tensordot": "xp.{}(<inputs>)",
    "deg2rad": "xp.radians(x)",
    "rad2deg": "xp.degrees(x)",
    # These cannot count axes from the end.
    "cumsum cumulative_sum": "xp.cumsum(x, axis % x.ndim)",
    "flip": "xp.flip(x, axis % x.ndim)",
    "insert": "xp.insert(x, obj, xp.full((1,), values, x.dtype), axis % x.ndim)",
    "pad": "xp.pad(x, ((pad_width, pad_width),) * x.ndim)",
    "lexsort": "xp.lexsort(xp.stack(keys))",
    "permute_dims": "xp.transpose(x, axes)",
    "matrix_transpose linalg.matrix_transpose": "xp.swapaxes(x, -1, -2)",
    "matvec vecmat": "xp.dot(x1, x2)",
    "linalg.vector_norm linalg.matrix_norm": "xp.linalg.norm(x)",
    "random.random": "xp.random.uniform(size=size, dtype=dtype)",
    "random.uniform random.normal random.lognormal": "xp.random.{}(<inputs>, size, dtype)",
    "random.gamma random.beta random.chisquare": "xp.random.{}(<inputs>, size, dtype)",
    "random.standard_normal": "xp.random.normal(size=size, dtype=dtype)",
    "random.logistic random.gumbel random.exponential": "xp.random.{}(<inputs>, size)",
    "random.rayleigh random.pareto random.weibull": "xp.random.{}(<inputs>, size)",
    "random.multinomial random.choice": "xp.random.{}(<inputs>, size)",
    "random.standard_exponential": "xp.random.exponential(size=size)",
    "random.standard_gamma": "xp.random.gamma(shape, 1.0, size, dtype)",
    "random.multivariate_normal": "xp.random.{}(xp.array(mean), xp.array(cov), size)",
    "random.integers": "xp.random.randint(low, high, size)",
    "random.shuffle": "(xp.random.shuffle(x), x)[1]",
}

# It gives zeros for these, or fails inside its engine.
_NO_GRADIENT = (
    *("atleast_1d", "atleast_2d", "atleast_3d", "delete", "insert", "meshgrid"),
    *("percentile", "quantile", "std", "var", "linalg.eigh", "linalg.eigvalsh", "linalg.pinv"),
)


def _dialect() -> Dialect:
    mx.random.seed(0)
    handed_over = [*xp.fallback.__all__, *(f"linalg.{x}" for x in xp.fallback_linalg.__all__)]
    refusals = "^NotImplementedError|non-differentiable|Cannot differentiate"
    return Dialect(_OPS, {}, _pull, refusals, xp.ndarray.attach_grad, {*_NO_GRADIENT, *handed_over})


ADAPTER: Adapter = Adapter(
    mx.__version__,
    family="mxnet",
    namespace=xp,
    array=_array,
    to_numpy=lambda array: array.asnumpy(),
    force="({}).wait_to_read()",
    finish=_finish,
    has_views=False,
    functions=_FUNCTIONS,
    differentiate=lambda function, positions: partial(_gradients, function, positions),
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        "asarray([1.0, ...])": "xp.array([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("a.copyto(b).wait_to_read()", result="b"),
        # It has no `asarray`. This is one call of its C interface, on an array that is ready.
        "empty call": Statement("a.wait_to_read()", result="a"),
    },
    dialect=_dialect,
    set_device=_set_device,
)
