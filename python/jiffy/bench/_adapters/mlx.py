"""MLX: eager, and with each function under `mx.compile`."""

import dataclasses
import importlib
import random
from functools import cache, partial
from typing import Any

import numpy as np

from . import Adapter, Agent, Dialect, Hyperparameters, Statement, Unsupported, along, sequential

mx: Any = importlib.import_module("mlx.core")
nn: Any = importlib.import_module("mlx.nn")
optimizers: Any = importlib.import_module("mlx.optimizers")
tree_map: Any = importlib.import_module("mlx.utils").tree_map

mx.set_default_device(mx.cpu)


@cache
def _obstacle() -> str:
    """Why nothing can be compiled here, if that is so.

    On the CPU, MLX gives `g++` the C++ headers of the compiler that built MLX, already
    preprocessed. An older `g++` cannot read them.
    """
    # It keeps what it builds on disk, under a name that depends on the constants.
    constant = random.random()
    try:
        mx.eval(mx.compile(lambda x: mx.exp(x) * constant)(mx.ones(2)))
    except RuntimeError as error:
        _, found, complaint = str(error).partition("error: ")
        cause = (complaint if found else str(error).rpartition(": ")[2]).partition("\n")[0]
        return f"mx.compile needs a g++ on PATH as new as the one that built MLX: {cause}"
    return ""


def _compile(function: Any, **state: Any) -> Any:
    if _obstacle():
        raise Unsupported(_obstacle())
    return mx.compile(function, **state)


def _relu(x: Any) -> Any:
    return mx.maximum(x, 0)  # `nn.relu` is compiled.


def _loss(net: Any, states: Any, actions: Any, goal: Any) -> Any:
    chosen = mx.take_along_axis(net(states), actions[:, None], axis=1).squeeze(1)
    return nn.losses.huber_loss(chosen, goal, reduction="mean")


def _agent(weights: list[Any], hyper: Hyperparameters, compiled: bool = False) -> Agent:
    network = partial(sequential, nn, load=nn.Module.update, relu=lambda: _relu)
    net, target = (network([*map(mx.array, weights)]) for _ in range(2))
    loss_and_grads, tau = nn.value_and_grad(net, _loss), hyper.tau
    optimiser = optimizers.AdamW(
        hyper.lr, list(hyper.betas), hyper.eps, hyper.weight_decay, bias_correction=True
    )

    def learn(states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> Any:
        goal = rewards + hyper.gamma * alive * target(following).max(axis=1)
        loss, grads = loss_and_grads(net, states, actions, goal)
        optimiser.update(net, grads)
        moved = tree_map(lambda x, to: x + tau * (to - x), target.parameters(), net.parameters())
        target.update(moved)
        # The new target depends on the new weights and moments, so it computes them all.
        return loss, moved

    def update(*batch: Any) -> Any:
        arrays = map(mx.array, batch)
        loss, pending = (step(*arrays), state) if compiled else learn(*arrays)
        mx.eval(loss, pending)
        return loss.item()

    def read() -> list[list[Any]]:
        linears = (net.layers[::2], target.layers[::2])
        return [[np.array(x) for one in each for x in (one.weight, one.bias)] for each in linears]

    if not compiled:
        return Agent(update, lambda seen: net(mx.array(seen)).argmax().item(), read)
    # Or the first update would add the moments to the state, and the second compile again.
    optimiser.init(net.trainable_parameters())
    state = [net.state, target.state, optimiser.state]
    step = _compile(lambda *batch: learn(*batch)[0], inputs=state, outputs=state)
    choose = _compile(lambda seen: net(seen).argmax(), inputs=net.state)
    return Agent(update, lambda seen: choose(mx.array(seen)).item(), read)


def _per_example_gradients(weights: list[Any], compiled: bool = False) -> tuple[Any, Any]:
    def loss(weights: list[Any], x: Any, action: Any, goal: Any) -> Any:
        for index in range(0, len(weights) - 2, 2):
            x = _relu(x @ weights[index].T + weights[index + 1])
        values = x @ weights[-2].T + weights[-1]
        return nn.losses.huber_loss(mx.take_along_axis(values, action[None], axis=0)[0], goal)

    def compute(states: Any, actions: Any, goals: Any) -> Any:
        mx.eval(gradients := mapped(states, actions, goals))
        return gradients

    parameters, gradient = [_array(each) for each in weights], mx.grad(loss)
    mapped = mx.vmap(lambda *example: gradient(parameters, *example))
    mapped = _compile(mapped) if compiled else mapped
    return compute, lambda gradients: [np.array(each) for each in gradients]


def _differentiate(function: Any, positions: tuple[int, ...]) -> Any:
    gradient = mx.grad(lambda *arguments: function(*arguments).sum(), positions)
    # For one position, it gives a bare array.
    return gradient if len(positions) > 1 else lambda *arguments: (gradient(*arguments),)


def _array(value: Any) -> Any:
    # Unless told, it narrows float64.
    mx.eval(array := mx.array(value, mx.float64) if value.dtype == np.float64 else mx.array(value))
    return array


def _set_device(device: str) -> None:
    if device == "gpu" and not mx.is_available(mx.gpu):
        raise Unsupported("it finds no GPU")
    mx.set_default_device(getattr(mx, device))


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    """Its own gives no positions, and no order."""
    positions = mx.argpartition(-x, k - 1, axis=axis)[along(axis, x, slice(k))]
    order = mx.argsort(-mx.take_along_axis(x, positions, axis=axis), axis=axis)
    positions = mx.take_along_axis(positions, order, axis=axis)
    return mx.take_along_axis(x, positions, axis=axis), positions


_OPS = {
    "arange": "xp.arange(start, stop, dtype=dtype)",
    "linspace": "xp.linspace(start, stop, num, dtype)",
    "tri": "xp.tri(N, N, 0, dtype)",
    "clip transpose roll put_along_axis": "xp.{}(<inputs>)",
    "linalg.outer linalg.tensordot linalg.diagonal linalg.trace": "xp.{}(<inputs>)",
    "rint": "xp.round(x)",
    "divmod": "(x1 // x2, x1 % x2)",  # Its own rounds the quotient towards zero.
    "fabs": "xp.abs(x)",
    "cumulative_sum": "xp.cumsum(x, axis)",
    "cumulative_prod": "xp.cumprod(x, axis)",
    "ravel": "xp.flatten(x)",
    "append": "xp.concatenate([x, values], axis)",
    "matrix_transpose linalg.matrix_transpose": "xp.swapaxes(x, -1, -2)",
    "scatter_add": "x.at[(slice(None),) * (axis % x.ndim) + (indices,)].add(values)",
    "dot matvec vecmat linalg.matmul": "x1 @ x2",
    "cross": "xp.linalg.cross(x1, x2)",
    "linalg.vector_norm linalg.matrix_norm": "xp.linalg.norm(x)",
    "linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh": "xp.linalg.{}(x, ...)",
    "linalg.cholesky linalg.inv linalg.pinv linalg.qr linalg.svd": "xp.linalg.{}(x, ...)",
    "linalg.svdvals": "xp.linalg.svd(x, compute_uv=False)",
    "linalg.solve_triangular": "xp.linalg.solve_triangular(a, b, upper=True)",
    "nn.mse_loss nn.huber_loss": "losses.{}(pred, target, reduction='mean')",
    "random.random": "random.uniform(shape=size, dtype=dtype, key=key)",
    "random.uniform": "random.uniform(low, high, size, dtype, key=key)",
    "random.standard_normal": "random.normal(size, dtype, key=key)",
    "random.normal random.laplace": "random.{}(size, dtype, loc, scale, key=key)",
    "random.gumbel": "loc + scale * random.gumbel(size, dtype, key=key)",
    "random.truncated_normal": "random.truncated_normal(lower, upper, size, dtype, key=key)",
    "random.multivariate_normal": "random.{}(xp.array(mean), xp.array(cov), size, dtype, key=key)",
    "random.integers": "random.randint(low, high, size, key=key)",
    "random.bernoulli": "random.bernoulli(p, size, key=key)",
    "random.categorical": "random.categorical(logits, key=key)",
    "random.permutation": "random.permutation(x, key=key)",
}


def _dialect() -> Dialect:
    names = {"random": mx.random, "key": mx.random.key(0), "losses": nn.losses}
    return Dialect(_OPS, names, mx.vjp, "(?i)not (yet )?implemented|NYI")


ADAPTER = Adapter(
    mx.__version__,
    family="mlx",
    namespace=mx,
    array=_array,
    to_numpy=lambda x: np.array(x.astype(mx.float32) if x.dtype == mx.bfloat16 else x),
    force="xp.eval({})",
    finish=mx.eval,
    functions={
        "relu": _relu,
        "astype": mx.array.astype,
        "log_softmax": lambda x, axis=-1: x - mx.logsumexp(x, axis=axis, keepdims=True),
        "topk": _topk,
        "scatter_add": lambda x, indices, values, axis=0: x.at[along(axis, x, indices)].add(values),
        "largest": mx.topk,
        "linear": lambda x, w, b: mx.addmm(b, x, w.T),
    },
    spellings={
        "concat([a, b])": "xp.concatenate([a, b])",
        "asarray([1.0, ...])": "xp.array([1.0, 2.0, 3.0, 4.0])",
        "copyto(b, a)": Statement("b[:] = a; xp.eval(b)", result="b"),
        # Its `asarray` makes a new array. This finds that there is nothing left to compute.
        "empty call": Statement("xp.eval(a)", result="a"),
    },
    dialect=_dialect,
    set_device=_set_device,
    differentiate=_differentiate,
    agent=_agent,
    per_example_gradients=_per_example_gradients,
)

COMPILED = dataclasses.replace(
    ADAPTER,
    compile=_compile,
    agent=partial(_agent, compiled=True),
    per_example_gradients=partial(_per_example_gradients, compiled=True),
)
