"""JAX: single calls run eagerly, and whole functions are jitted."""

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
    Unsupported,
    add_at,
    layers_of,
)

jax: Any = importlib.import_module("jax")
jnp: Any = importlib.import_module("jax.numpy")

jax.config.update("jax_platforms", "cpu")
# Handing small work to another thread costs more than the work.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def _forward(weights: list[Any], x: Any) -> Any:
    for weight, bias in layers_of(weights)[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return x @ weights[-2] + weights[-1]


def _loss(weights: list[Any], states: Any, actions: Any, goal: Any) -> Any:
    chosen = jnp.take_along_axis(_forward(weights, states), actions[:, None], axis=1)[:, 0]
    error = jnp.abs(chosen - goal)
    return jnp.where(error < 1, 0.5 * error**2, error - 0.5).mean()


@functools.cache
def _update(hyper: Hyperparameters, jitted: bool) -> Any:
    """Cached, so that a fresh agent does not compile again."""
    beta1, beta2 = hyper.betas

    def update(
        state: Any, states: Any, actions: Any, rewards: Any, following: Any, alive: Any
    ) -> Any:
        online, target, means, squares, steps = state
        goal = rewards + hyper.gamma * alive * _forward(target, following).max(axis=1)
        loss, grads = jax.value_and_grad(_loss)(online, states, actions, goal)
        steps += 1
        step_size = hyper.lr / (1 - beta1**steps)
        correction = 1 / (1 - beta2**steps)

        def adamw(weight: Any, mean: Any, square: Any) -> Any:
            decayed = weight * (1 - hyper.lr * hyper.weight_decay)
            return decayed - step_size * mean / (jnp.sqrt(square * correction) + hyper.eps)

        each = jax.tree_util.tree_map
        means = each(lambda mean, grad: beta1 * mean + (1 - beta1) * grad, means, grads)
        squares = each(lambda square, grad: beta2 * square + (1 - beta2) * grad**2, squares, grads)
        online = each(adamw, online, means, squares)
        target = each(lambda old, new: old + hyper.tau * (new - old), target, online)
        return (online, target, means, squares, steps), loss

    return jax.jit(update, donate_argnums=0) if jitted else update


def _act(weights: list[Any], observation: Any) -> Any:
    return _forward(weights, observation).argmax()


_jitted_act = jax.jit(_act)


class Agent:
    def __init__(self, weights: list[Any], hyper: Hyperparameters, jitted: bool = True) -> None:
        # Matrices are (in, out), as in Flax. Each leaf has its own buffer, to be donated.
        self.state = (
            [jnp.array(each.T) for each in weights],
            [jnp.array(each.T) for each in weights],
            [jnp.array(np.zeros_like(each.T)) for each in weights],
            [jnp.array(np.zeros_like(each.T)) for each in weights],
            jnp.zeros((), jnp.float32),
        )
        self.step = _update(hyper, jitted)
        self.choose = _jitted_act if jitted else _act

    # NumPy arrays go straight in: jit's own conversion is much cheaper than `jnp.asarray`.
    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        self.state, loss = self.step(self.state, states, actions, rewards, following, alive)
        # One computation makes the loss and the state, so reading the first waits for both.
        value: float = np.asarray(loss).item()
        return value

    def act(self, observation: Any) -> int:
        action: int = np.asarray(self.choose(self.state[0], observation)).item()
        return action

    def weights(self) -> tuple[list[Any], list[Any]]:
        online, target, *_ = self.state
        return [np.array(each).T for each in online], [np.array(each).T for each in target]


def per_example_gradients(weights: list[Any], jitted: bool = True) -> PerExampleGradients:
    def loss(weights: list[Any], state: Any, action: Any, goal: Any) -> Any:
        return _loss(weights, state[None], action[None], goal[None])

    parameters = [jnp.array(each.T) for each in weights]
    mapped = jax.vmap(jax.grad(loss), in_axes=(None, 0, 0, 0))
    if jitted:
        mapped = jax.jit(mapped)

    def compute(states: Any, actions: Any, goals: Any) -> Any:
        gradients = mapped(parameters, states, actions, goals)
        if not jitted:
            return jax.block_until_ready(gradients)
        gradients[0].block_until_ready()  # One computation makes them all.
        return gradients

    return PerExampleGradients(
        compute, lambda gradients: [np.moveaxis(np.asarray(each), 1, -1) for each in gradients]
    )


def _differentiate(function: Function, positions: tuple[int, ...]) -> Function:
    gradient: Function = jax.grad(lambda *arguments: function(*arguments).sum(), positions)
    return gradient


def _finish(value: Any) -> None:
    # `jax.block_until_ready` takes microseconds to find that a tree is one array.
    if hasattr(value, "block_until_ready"):
        value.block_until_ready()
    else:
        jax.block_until_ready(value)


def _to_numpy(array: Any) -> Any:
    value = np.asarray(array)
    return value.astype(np.float32) if value.dtype == jnp.bfloat16 else value


def _set_device(device: str) -> None:
    """It must come before the first array, when JAX starts its back ends."""
    if device == "cpu":
        return
    jax.config.update("jax_platforms", "")
    try:
        jax.config.update("jax_default_device", jax.devices("gpu")[0])
    except RuntimeError:
        raise Unsupported("it finds no GPU") from None


def _convolution(data: str, kernel: str) -> Function:
    def convolve(x: Any, w: Any, stride: int = 1, padding: int = 0) -> Any:
        count = x.ndim - 2
        return jax.lax.conv_general_dilated(
            x,
            w,
            (stride,) * count,
            [(padding, padding)] * count,
            dimension_numbers=(data, kernel, data),
        )

    return convolve


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    if axis in (-1, x.ndim - 1):
        return jax.lax.top_k(x, k)
    return [each.swapaxes(axis, -1) for each in jax.lax.top_k(x.swapaxes(axis, -1), k)]


_FUNCTIONS: dict[str, Function | None] = {
    **{
        name: getattr(jax.nn, name)
        for name in ("relu", "sigmoid", "softmax", "log_softmax", "logsumexp")
    },
    "erf": jax.lax.erf,
    "stop_gradient": jax.lax.stop_gradient,
    # NumPy's is not stable either.
    "sort": functools.partial(jnp.sort, stable=False),
    "topk": _topk,
    "argsort": functools.partial(jnp.argsort, stable=False),
    "scatter_add": add_at,
    "conv1d": _convolution("NWC", "OWI"),
    "conv2d": _convolution("NHWC", "OHWI"),
}

ADAPTER = Adapter(
    family="jax",
    description=f"{jax.__version__} (asynchronous dispatch off)",
    namespace=jnp,
    set_float64=functools.partial(jax.config.update, "jax_enable_x64"),
    forget_shapes=jax.clear_caches,
    array=lambda value: jnp.array(value).block_until_ready(),
    to_numpy=_to_numpy,
    finish=_finish,
    functions=_FUNCTIONS,
    differentiate=_differentiate,
    has_views=False,
    set_device=_set_device,
    force="({}).block_until_ready()",
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        # Its arrays cannot be written to, and a copy is the cheapest thing that serves.
        "copyto(b, a)": "a.copy()",
    },
    agent=Agent,
    compile=jax.jit,
    per_example_gradients=per_example_gradients,
)
