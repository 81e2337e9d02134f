"""TensorFlow: single ops run eagerly, and longer functions under `tf.function` with XLA.

Its NumPy interface wraps its own ops in much Python, so that serves only where it has none.
"""

import importlib
from functools import cache, partial
from typing import Any

import numpy as np

from . import Adapter, Agent, Dialect, Hyperparameters, Statement, Unsupported, forward

tf: Any = importlib.import_module("tensorflow")

_jit = partial(tf.function, jit_compile=True, autograph=False)
_forward = partial(forward, tf.nn.relu)


def _loss(weights: list[Any], states: Any, actions: Any, goal: Any) -> Any:
    values = _forward(weights, states)
    error = tf.abs(tf.reduce_sum(values * tf.one_hot(actions, values.shape[1]), axis=1) - goal)
    return tf.reduce_mean(tf.where(error < 1, 0.5 * error * error, error - 0.5))


@cache
def _compiled_agent(shapes: tuple[Any, ...], hyper: Hyperparameters) -> tuple[Agent, list[Any]]:
    """With its variables. They are tied to its functions, so a fresh agent takes them over."""
    trees = [[tf.Variable(tf.zeros(shape[::-1])) for shape in shapes] for _ in range(4)]
    online, target, means, squares = trees
    count, (beta1, beta2) = tf.Variable(0.0), hyper.betas

    def learn(states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        best = tf.reduce_max(_forward(target, following), axis=1)
        with tf.GradientTape() as tape:
            loss = _loss(online, states, actions, rewards + hyper.gamma * alive * best)
        steps = count.assign_add(1.0)
        for index, grad in enumerate(tape.gradient(loss, online)):
            weight, behind = online[index], target[index]
            mean = means[index].assign(beta1 * means[index] + (1 - beta1) * grad)
            square = squares[index].assign(beta2 * squares[index] + (1 - beta2) * grad**2)
            step = mean / (1 - beta1**steps) / (tf.sqrt(square / (1 - beta2**steps)) + hyper.eps)
            weight.assign(weight * (1 - hyper.lr * hyper.weight_decay) - hyper.lr * step)
            behind.assign_add(hyper.tau * (weight - behind))
        return loss

    update, choose = _jit(learn), _jit(lambda seen: tf.argmax(_forward(online, seen[None])[0]))
    agent = Agent(
        lambda *batch: float(update(*batch)),
        lambda seen: int(choose(seen)),
        lambda: [[each.numpy().T for each in network] for network in (online, target)],
    )
    return agent, [*online, *target, *means, *squares, count]


def _agent(weights: list[Any], hyper: Hyperparameters) -> Agent:
    agent, variables = _compiled_agent(tuple(each.shape for each in weights), hyper)
    starts = (each.T for each in weights * 2)  # Those after the two networks start at zero.
    for variable in variables:
        variable.assign(next(starts, tf.zeros_like(variable)))
    return agent


def _per_example_gradients(weights: list[Any]) -> tuple[Any, Any]:
    parameters = [tf.constant(each.T) for each in weights]

    def gradient(example: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(parameters)
            loss = _loss(parameters, *(each[None] for each in example))
        return tape.gradient(loss, parameters)

    compute = _jit(lambda *examples: tf.vectorized_map(gradient, examples))
    return compute, lambda gradients: [np.moveaxis(each.numpy(), 1, -1) for each in gradients]


def _pull(function: Any, primals: list[Any], cotangents: Any = None) -> Any:
    """Without cotangents, it sums the outputs itself."""
    with tf.GradientTape() as tape:
        tape.watch(primals)
        outputs = function(*primals)
    # A gather's gradient comes as slices, with their sum left for later.
    gradients = tape.gradient(outputs, primals, cotangents)
    return outputs, [each if each is None else tf.convert_to_tensor(each) for each in gradients]


def _set_device(device: str) -> None:
    if device == "cpu":
        tf.config.set_visible_devices([], "GPU")
    elif tf.config.list_physical_devices("GPU"):
        source = "__import__('tensorflow').test.experimental.sync_devices()"
        # A constant would stay on the host.
        ADAPTER.wait_for_device(source, tf.test.experimental.sync_devices, tf.identity)
        ADAPTER.per_example_gradients = None  # It does not wait for the device.
    else:
        raise Unsupported("it finds no GPU")


def _topk(x: Any, k: int, axis: int = -1, *, ordered: bool = True) -> Any:
    order = list(range(x.ndim))
    if order[axis] == order[-1]:
        return tf.math.top_k(x, k, sorted=ordered)
    order[axis], order[-1] = order[-1], order[axis]
    found = tf.math.top_k(tf.transpose(x, order), k, sorted=ordered)
    return [tf.transpose(each, order) for each in found]


def _take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    if axis in (-1, x.ndim - 1) and x.shape[:-1] == indices.shape[:-1]:
        return tf.gather(x, indices, batch_dims=x.ndim - 1)
    return tf.experimental.numpy.take_along_axis(x, indices, axis)


def _convolve(x: Any, w: Any) -> Any:
    return tf.nn.convolution(x, tf.transpose(w, [*range(1, w.ndim), 0]))


# Its functions that have NumPy's names, by where they are.
_NAMESAKES = {
    "abs add subtract multiply negative maximum minimum square sqrt exp sin cos tan tanh": tf,
    "floor sign sigmoid matmul where reshape transpose stack squeeze expand_dims sort": tf,
    "stop_gradient": tf,
    "log log1p expm1 erf": tf.math,
    "relu softmax log_softmax": tf.nn,
}
_REDUCTIONS = ("sum", "prod", "mean", "max", "min", "logsumexp")

_FUNCTIONS: dict[str, Any] = {
    **{name: each for name, each in vars(tf.experimental.numpy).items() if callable(each)},
    **{name: getattr(home, name) for names, home in _NAMESAKES.items() for name in names.split()},
    **{name: getattr(tf, f"reduce_{name}") for name in _REDUCTIONS},
    "argmax": lambda x, axis=None: tf.argmax(tf.reshape(x, [-1]) if axis is None else x, axis),
    "cumsum": lambda x, axis=None: tf.cumsum(tf.reshape(x, [-1]) if axis is None else x, axis or 0),
    **dict.fromkeys(("concatenate", "concat"), lambda arrays, axis=0: tf.concat(arrays, axis)),
    "astype": tf.cast,
    "take_along_axis": _take_along_axis,
    "topk": _topk,
    "largest": lambda x, k, axis=-1: _topk(x, k, axis, ordered=False)[0],
    "linear": lambda x, w, b: tf.matmul(x, w, transpose_b=True) + b,
    **dict.fromkeys(("conv1d", "conv2d"), _convolve),
}

_OPS = {
    "zeros ones": "xp.{}(shape, dtype)",
    "zeros_like ones_like argmin broadcast_to roll tile": "xp.{}(<inputs>)",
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
    "acos acosh asin asinh atan atanh ceil cosh sinh reciprocal rint": "xp.math.{}(<inputs>)",
    "round angle conj real imag atan2 divide pow nextafter bincount": "xp.math.{}(<inputs>)",
    "equal not_equal greater greater_equal less less_equal": "xp.math.{}(<inputs>)",
    "logical_not logical_and logical_or logical_xor": "xp.math.{}(<inputs>)",
    "bitwise_and bitwise_or bitwise_xor": "xp.bitwise.{}(x1, x2)",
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
    "cumulative_sum": "xp.cumsum(x, axis)",
    "cumprod cumulative_prod": "xp.math.cumprod(x, axis)",
    "polyval": "xp.math.polyval(xp.unstack(p), x)",
    "transpose permute_dims": "xp.transpose(x, axes)",
    "matrix_transpose linalg.matrix_transpose trace matvec cross": "xp.linalg.{}(<inputs>)",
    "ravel": "xp.reshape(x, [-1])",
    "flip": "xp.reverse(x, [axis] if isinstance(axis, int) else axis)",
    "pad": "xp.pad(x, [[pad_width, pad_width]] * x.ndim)",
    "split array_split": "xp.split(x, indices_or_sections, axis)",
    "append": "xp.concat([x, values], axis)",
    "tril": "xp.linalg.band_part(x, -1, 0)",
    "triu": "xp.linalg.band_part(x, 0, -1)",
    "diag diagflat": "xp.linalg.diag(x)",
    "diagonal linalg.diagonal": "xp.linalg.diag_part(x)",
    "compress": "xp.boolean_mask(x, condition, axis=axis % x.ndim)",
    "unravel_index": "xp.unstack(xp.unravel_index(indices, shape))",
    "take": "xp.gather(x, indices, axis=axis)",
    "scatter_add": "xp.tensor_scatter_nd_add(x, indices[:, None], values)",
    "argwhere": "xp.where(x)",
    "nonzero": "xp.unstack(xp.where(x), axis=1)",
    "argsort": "xp.argsort(x, axis, stable=True)",
    "searchsorted": "xp.reshape(xp.searchsorted(x, xp.reshape(v, [-1]), ...), v.shape)",
    "unique unique_values": "xp.sort(xp.unique(x).y)",
    "dot linalg.matmul": "xp.matmul(x1, x2)",
    "inner": "xp.matmul(x1, x2, transpose_b=True)",
    "vecmat": "xp.linalg.matvec(x2, x1, transpose_a=True)",
    "tensordot linalg.tensordot": "xp.tensordot(x1, x2, axes)",
    "einsum": "xp.einsum(*operands)",
    "linalg.svd": "reordered(*xp.linalg.svd(x, full_matrices=True))",
    "linalg.svdvals": "xp.linalg.svd(x, compute_uv=False)",
    "linalg.solve_triangular": "xp.linalg.triangular_solve(a, b, lower=False)",
    "linalg.vector_norm linalg.matrix_norm": "xp.norm(x)",
    "nn.mse_loss": "xp.reduce_mean(xp.math.squared_difference(pred, target))",
    "random.random": "xp.random.uniform(size, dtype=dtype)",
    "random.uniform random.normal": "xp.random.{}(size, <inputs>, dtype)",
    "random.standard_normal": "xp.random.normal(size, dtype=dtype)",
    "random.standard_gamma": "xp.random.gamma(size, shape, dtype=dtype)",
    "random.gamma": "xp.random.gamma(size, shape, 1 / scale, dtype)",
    "random.truncated_normal": (
        "xp.random.stateless_parameterized_truncated_normal(size, (0, 0), "
        "xp.zeros((), dtype), 1.0, lower, upper)"
    ),
    "random.integers": "xp.random.uniform(size, low, high, xp.int64)",
    "random.poisson": "xp.random.poisson(size, lam, xp.int64)",
    "random.categorical": "xp.random.categorical(logits, 1)[:, 0]",
    "random.permutation random.shuffle": "xp.random.shuffle(x)",
}


def _dialect() -> Dialect:
    tf.random.set_seed(0)
    names = {"reordered": lambda s, u, v: (u, s, tf.linalg.adjoint(v))}
    return Dialect(_OPS, names, _pull, "^NotImplementedError|gradient registry has no entry")


ADAPTER: Adapter = Adapter(
    tf.__version__,
    family="tensorflow",
    namespace=tf,
    array=tf.constant,
    to_numpy=lambda x: np.asarray(tf.cast(x, tf.float32) if x.dtype == tf.bfloat16 else x),
    cast=tf.cast,
    has_views=False,
    functions=_FUNCTIONS,
    differentiate=lambda f, at: lambda *x: _pull(lambda *_: f(*x), [x[i] for i in at])[1],
    spellings={
        "a.sum()": "xp.reduce_sum(a)",
        "m.sum(axis=1)": "xp.reduce_sum(m, axis=1)",
        "p.argmax().item()": Statement("index = int(xp.argmax(p))", result="index"),
        "m[i]": "xp.gather(m, i)",
        "m.reshape((64,))": "xp.reshape(m, (64,))",
        "concat([a, b])": "xp.concat([a, b], 0)",
        "asarray([1.0, ...])": "xp.constant([1.0, 2.0, 3.0, 4.0])",
        # Its tensors cannot be written to, and `identity` shares their memory.
        "copyto(b, a)": "xp.raw_ops.DeepCopy(x=a)",
        "empty call": "xp.convert_to_tensor(a)",
        "array[indices]": "xp.gather(array, indices)",
    },
    dialect=_dialect,
    set_device=_set_device,
    set_threads=tf.config.threading.set_intra_op_parallelism_threads,
    agent=_agent,
    compile_long=_jit,
    per_example_gradients=_per_example_gradients,
)
