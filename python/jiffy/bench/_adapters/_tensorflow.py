"""TensorFlow: single ops run eagerly, and longer functions under `tf.function` with XLA."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from . import (
    Adapter,
    Function,
    Hyperparameters,
    PerExampleGradients,
    Statement,
    Unsupported,
    layers_of,
)

tf: Any = importlib.import_module("tensorflow")

_jit: Any = functools.partial(tf.function, jit_compile=True, autograph=False)


def _forward(weights: list[Any], x: Any) -> Any:
    for weight, bias in layers_of(weights)[:-1]:
        x = tf.nn.relu(x @ weight + bias)
    return x @ weights[-2] + weights[-1]


def _loss(weights: list[Any], states: Any, actions: Any, goal: Any) -> Any:
    values = _forward(weights, states)
    error = tf.abs(tf.reduce_sum(values * tf.one_hot(actions, values.shape[1]), axis=1) - goal)
    return tf.reduce_mean(tf.where(error < 1, 0.5 * error * error, error - 0.5))


class _Agent:
    def __init__(self, shapes: tuple[tuple[int, ...], ...], hyper: Hyperparameters) -> None:
        self.hyper = hyper
        # Matrices are (in, out), as in Keras.
        self.online, self.target, self.means, self.squares = (
            [tf.Variable(tf.zeros(shape[::-1])) for shape in shapes] for _ in range(4)
        )
        self.steps = tf.Variable(0.0)
        self.learn = _jit(self._learn)
        self.choose = _jit(lambda seen: tf.argmax(_forward(self.online, seen[None])[0]))

    def restart(self, weights: list[Any]) -> None:
        for index, weight in enumerate(weights):
            self.online[index].assign(weight.T)
            self.target[index].assign(weight.T)
        for variable in (*self.means, *self.squares, self.steps):
            variable.assign(tf.zeros_like(variable))

    def _learn(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        hyper = self.hyper
        beta1, beta2 = hyper.betas
        best = tf.reduce_max(_forward(self.target, following), axis=1)
        with tf.GradientTape() as tape:
            loss = _loss(self.online, states, actions, rewards + hyper.gamma * alive * best)
        steps = self.steps.assign_add(1.0)
        for index, grad in enumerate(tape.gradient(loss, self.online)):
            weight, target = self.online[index], self.target[index]
            mean = self.means[index].assign(beta1 * self.means[index] + (1 - beta1) * grad)
            square = self.squares[index].assign(beta2 * self.squares[index] + (1 - beta2) * grad**2)
            step = mean / (1 - beta1**steps) / (tf.sqrt(square / (1 - beta2**steps)) + hyper.eps)
            weight.assign(weight * (1 - hyper.lr * hyper.weight_decay) - hyper.lr * step)
            target.assign_add(hyper.tau * (weight - target))
        return loss

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        return float(self.learn(states, actions, rewards, following, alive))

    def act(self, observation: Any) -> int:
        return int(self.choose(observation))

    def weights(self) -> tuple[list[Any], list[Any]]:
        return [each.numpy().T for each in self.online], [each.numpy().T for each in self.target]


# A compiled function is tied to its variables, so a fresh agent takes over the last one's.
_agent_for = functools.cache(_Agent)


def _agent(weights: list[Any], hyper: Hyperparameters) -> _Agent:
    agent = _agent_for(tuple(each.shape for each in weights), hyper)
    agent.restart(weights)
    return agent


def _per_example_gradients(weights: list[Any]) -> PerExampleGradients:
    parameters = [tf.constant(each.T) for each in weights]

    def gradient(example: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(parameters)
            loss = _loss(parameters, *(each[None] for each in example))
        return tape.gradient(loss, parameters)

    return PerExampleGradients(
        _jit(lambda *examples: tf.vectorized_map(gradient, examples)),
        lambda gradients: [np.moveaxis(each.numpy(), 1, -1) for each in gradients],
    )


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    def gradient(*arguments: Any) -> Any:
        wanted = [arguments[position] for position in positions]
        with tf.GradientTape() as tape:
            tape.watch(wanted)
            result = function(*arguments)
        return tape.gradient(result, wanted)  # It sums the result itself.

    return gradient


def _to_numpy(tensor: Any) -> Any:
    return np.asarray(tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor)


def _set_device(device: str) -> None:
    if device == "cpu":
        tf.config.set_visible_devices([], "GPU")
        return
    if not tf.config.list_physical_devices("GPU"):
        raise Unsupported("it finds no GPU")

    def array(value: Any) -> Any:
        tensor = tf.identity(value)  # A constant would stay on the host.
        tf.test.experimental.sync_devices()
        return tensor

    ADAPTER.array = array
    ADAPTER.force = "({}, __import__('tensorflow').test.experimental.sync_devices())"
    ADAPTER.finish = lambda value: tf.test.experimental.sync_devices()
    ADAPTER.per_example_gradients = None  # It does not wait for the device.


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


_SAME_NAME = (
    *("abs", "add", "subtract", "multiply", "negative", "maximum", "minimum", "square", "sqrt"),
    *("exp", "sin", "cos", "tan", "tanh", "floor", "sign", "sigmoid", "matmul", "where"),
    *("reshape", "transpose", "stack", "squeeze", "expand_dims", "sort", "stop_gradient"),
)

# Its NumPy interface wraps these ops in much Python, so it serves only for the rest.
_FUNCTIONS: dict[str, Function | None] = {
    **{name: each for name, each in vars(tf.experimental.numpy).items() if callable(each)},
    **{name: getattr(tf, name) for name in _SAME_NAME},
    **{name: getattr(tf.math, name) for name in ("log", "log1p", "expm1", "erf")},
    **{name: getattr(tf.nn, name) for name in ("relu", "softmax", "log_softmax")},
    **{
        name: getattr(tf, f"reduce_{name}")
        for name in ("sum", "prod", "mean", "max", "min", "logsumexp")
    },
    "argmax": lambda x, axis=None: tf.argmax(tf.reshape(x, [-1]) if axis is None else x, axis),
    "cumsum": lambda x, axis=None: tf.cumsum(tf.reshape(x, [-1]) if axis is None else x, axis or 0),
    "concatenate": lambda arrays, axis=0: tf.concat(arrays, axis),
    "concat": lambda arrays, axis=0: tf.concat(arrays, axis),
    "astype": tf.cast,
    "take_along_axis": _take_along_axis,
    "topk": _topk,
    "largest": lambda x, k, axis=-1: _topk(x, k, axis, ordered=False)[0],
    "linear": lambda x, w, b: tf.matmul(x, w, transpose_b=True) + b,
    "conv1d": _convolve,
    "conv2d": _convolve,
}

ADAPTER: Adapter = Adapter(
    description=tf.__version__,
    family="tensorflow",
    namespace=tf,
    array=tf.constant,
    to_numpy=_to_numpy,
    cast=tf.cast,
    has_views=False,
    functions=_FUNCTIONS,
    differentiate=_differentiate,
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
    set_device=_set_device,
    set_threads=tf.config.threading.set_intra_op_parallelism_threads,
    agent=_agent,
    compile_long=_jit,
    per_example_gradients=_per_example_gradients,
)
