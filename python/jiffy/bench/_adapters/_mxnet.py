"""MXNet, through its NumPy interface."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Any

from . import Adapter, Function, Statement, Unsupported, leaves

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


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    def gradient(*arguments: Any) -> Any:
        wanted = [arguments[position] for position in positions]
        for each in wanted:
            if each.grad is None:
                each.attach_grad()
        with mx.autograd.record():
            result = function(*arguments)
        result.backward()  # It sums the result itself.
        return [each.grad for each in wanted]

    return gradient


def _logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    largest = x.max(axis=axis, keepdims=True)
    result = xp.log(xp.exp(x - largest).sum(axis=axis, keepdims=True)) + largest
    return result if keepdims else result.squeeze(axis)


def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    if indices.shape[axis] != 1:
        raise Unsupported("it can take only one element along an axis")
    return npx.pick(x, indices, axis=axis, keepdims=True)


def _convolve(x: Any, w: Any) -> Any:
    """On the CPU it convolves only with the channels first."""
    inner = range(1, x.ndim - 1)
    first = (0, x.ndim - 1, *inner)
    y = npx.convolution(
        x.transpose(first),
        w.transpose(first),
        kernel=w.shape[1:-1],
        num_filter=w.shape[0],
        no_bias=True,
    )
    return y.transpose((0, *(axis + 1 for axis in inner), 1))


_FUNCTIONS: dict[str, Function | None] = {
    **{name: getattr(npx, name) for name in ("relu", "sigmoid", "softmax", "log_softmax", "erf")},
    "concat": xp.concatenate,
    "astype": xp.ndarray.astype,
    "logsumexp": _logsumexp,
    "take_along_axis": _take_along_axis,
    "topk": lambda x, k, axis=-1: npx.topk(x, axis=axis, k=k, ret_typ="both", dtype="int32"),
    "largest": lambda x, k, axis=-1: npx.topk(x, axis=axis, k=k, ret_typ="value"),
    "linear": lambda x, w, b: npx.fully_connected(
        x, w, b, num_hidden=w.shape[0], no_bias=False, flatten=False
    ),
    "conv1d": _convolve,
    "conv2d": _convolve,
}

ADAPTER: Adapter = Adapter(
    description=mx.__version__,
    family="mxnet",
    namespace=xp,
    array=_array,
    to_numpy=lambda array: array.asnumpy(),
    force="({}).wait_to_read()",
    finish=_finish,
    has_views=False,
    functions=_FUNCTIONS,
    differentiate=_differentiate,
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        "asarray([1.0, ...])": "xp.array([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("a.copyto(b).wait_to_read()", result="b"),
        # It has no `asarray`. This is one call of its C interface, on an array that is ready.
        "empty call": Statement("a.wait_to_read()", result="a"),
    },
    set_device=_set_device,
)
