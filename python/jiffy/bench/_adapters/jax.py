"""JAX: single calls run eagerly, and whole functions are jitted, or else dispatched op by op."""

import dataclasses
import importlib
from functools import cache, partial
from typing import Any

import numpy as np

from . import Adapter, Agent, Dialect, Hyperparameters, Unsupported, along, forward, pull_by

jax: Any = importlib.import_module("jax")
jnp: Any = importlib.import_module("jax.numpy")

jax.config.update("jax_platforms", "cpu")
# Handing small work to another thread costs more than the work.
jax.config.update("jax_cpu_enable_async_dispatch", False)

_forward = partial(forward, jax.nn.relu)


def _loss(weights: list[Any], states: Any, actions: Any, goal: Any) -> Any:
    chosen = jnp.take_along_axis(_forward(weights, states), actions[:, None], axis=1)[:, 0]
    error = jnp.abs(chosen - goal)
    return jnp.where(error < 1, 0.5 * error**2, error - 0.5).mean()


@cache
def _steps(hyper: Hyperparameters, jitted: bool) -> tuple[Any, Any]:
    """Cached, so that a fresh agent does not compile again."""
    beta1, beta2 = hyper.betas

    def learn(state: Any, states: Any, actions: Any, rewards: Any, after: Any, alive: Any) -> Any:
        online, target, means, squares, steps = state
        goal = rewards + hyper.gamma * alive * _forward(target, after).max(axis=1)
        loss, grads = jax.value_and_grad(_loss)(online, states, actions, goal)
        steps += 1
        step_size, correction = hyper.lr / (1 - beta1**steps), 1 / (1 - beta2**steps)

        def adamw(weight: Any, mean: Any, square: Any) -> Any:
            decayed = weight * (1 - hyper.lr * hyper.weight_decay)
            return decayed - step_size * mean / (jnp.sqrt(square * correction) + hyper.eps)

        each = jax.tree_util.tree_map
        means = each(lambda mean, grad: beta1 * mean + (1 - beta1) * grad, means, grads)
        squares = each(lambda square, grad: beta2 * square + (1 - beta2) * grad**2, squares, grads)
        online = each(adamw, online, means, squares)
        target = each(lambda old, new: old + hyper.tau * (new - old), target, online)
        return (online, target, means, squares, steps), loss

    def choose(weights: list[Any], seen: Any) -> Any:
        return _forward(weights, seen).argmax()

    return (jax.jit(learn, donate_argnums=0), jax.jit(choose)) if jitted else (learn, choose)


def _agent(weights: list[Any], hyper: Hyperparameters, jitted: bool = True) -> Agent:
    learn, choose = _steps(hyper, jitted)
    zeros = [np.zeros_like(each) for each in weights]
    # Each leaf has its own buffer, to be donated.
    trees = [[jnp.array(each.T) for each in tree] for tree in (weights, weights, zeros, zeros)]
    state = (*trees, jnp.zeros((), jnp.float32))

    # NumPy arrays go straight in: jit's own conversion is much cheaper than `jnp.asarray`.
    def update(*batch: Any) -> Any:
        nonlocal state
        state, loss = learn(state, *batch)
        # One computation makes the loss and the state, so reading the first waits for both.
        return np.asarray(loss).item()

    return Agent(
        update,
        lambda seen: np.asarray(choose(state[0], seen)).item(),
        lambda: [[np.array(each).T for each in tree] for tree in state[:2]],
    )


def _per_example_gradients(weights: list[Any], jitted: bool = True) -> tuple[Any, Any]:
    parameters = [jnp.array(each.T) for each in weights]
    gradient = jax.grad(lambda weights, *example: _loss(weights, *(x[None] for x in example)))
    mapped = jax.vmap(gradient, in_axes=(None, 0, 0, 0))
    mapped = jax.jit(mapped) if jitted else mapped

    def compute(states: Any, actions: Any, goals: Any) -> Any:
        gradients = mapped(parameters, states, actions, goals)
        if not jitted:
            return jax.block_until_ready(gradients)
        gradients[0].block_until_ready()  # One computation makes them all.
        return gradients

    return compute, lambda gradients: [np.moveaxis(np.asarray(each), 1, -1) for each in gradients]


def _finish(x: Any) -> Any:
    # `jax.block_until_ready` takes microseconds to find that a tree is one array.
    return x.block_until_ready() if hasattr(x, "block_until_ready") else jax.block_until_ready(x)


def _set_device(device: str) -> None:
    """It must come before the first array, when JAX starts its back ends."""
    if device == "gpu":
        jax.config.update("jax_platforms", "")
        try:
            jax.config.update("jax_default_device", jax.devices("gpu")[0])
        except RuntimeError:
            raise Unsupported("it finds no GPU") from None


def _convolve(layouts: tuple[str, ...], x: Any, w: Any, stride: int = 1, padding: int = 0) -> Any:
    strides, paddings = (stride,) * (x.ndim - 2), [(padding, padding)] * (x.ndim - 2)
    return jax.lax.conv_general_dilated(x, w, strides, paddings, dimension_numbers=layouts)


def _topk(x: Any, k: int, axis: int = -1) -> Any:
    if axis in (-1, x.ndim - 1):
        return jax.lax.top_k(x, k)
    return [each.swapaxes(axis, -1) for each in jax.lax.top_k(x.swapaxes(axis, -1), k)]


# Its arrays cannot be written to, so an op that writes gives a new one.
_OPS = {
    "copyto": "src.copy()",
    "complex": "jax.lax.complex(x1, x2)",
    "fill_diagonal put put_along_axis": "xp.{}(<inputs>, inplace=False)",
    "ravel_multi_index": "xp.ravel_multi_index(multi_index, dims, mode='clip')",
    "scatter_add": "x.at[(slice(None),) * (axis % x.ndim) + (indices,)].add(values)",
    "histogram": "counted(*xp.histogram(x, bins, range))",
    "linalg.solve_triangular": "linalg.solve_triangular(a, b, ...)",
    "nn.mse_loss": "xp.square(pred - target).mean()",
    "random.random": "random.uniform(key, size, dtype)",
    "random.uniform": "random.uniform(key, size, dtype, low, high)",
    "random.standard_normal": "random.normal(key, size, dtype)",
    "random.standard_exponential": "random.exponential(key, size, dtype)",
    "random.standard_cauchy": "random.cauchy(key, size, dtype)",
    "random.normal random.laplace": "loc + scale * random.{}(key, size, dtype)",
    "random.logistic random.gumbel": "loc + scale * random.{}(key, size, dtype)",
    "random.lognormal": "xp.exp(mean + sigma * random.normal(key, size, dtype))",
    "random.exponential": "scale * random.exponential(key, size, dtype)",
    "random.rayleigh random.beta random.chisquare": "random.{}(key, <inputs>, size, dtype)",
    "random.triangular random.truncated_normal": "random.{}(key, <inputs>, size, dtype)",
    "random.standard_gamma": "random.gamma(key, shape, size, dtype)",
    "random.gamma": "scale * random.gamma(key, shape, size, dtype)",
    "random.standard_t": "random.t(key, df, size, dtype)",
    "random.pareto": "random.pareto(key, a, size, dtype) - 1",
    "random.weibull": "random.weibull_min(key, 1.0, a, size, dtype)",
    "random.dirichlet": "random.dirichlet(key, xp.array(alpha), size, dtype)",
    "random.multivariate_normal": "random.{}(key, xp.array(mean), xp.array(cov), size, dtype)",
    "random.integers": "random.randint(key, size, low, high)",
    "random.bernoulli random.geometric": "random.{}(key, <inputs>, size)",
    "random.binomial random.poisson": "random.{}(key, <inputs>, size)",
    "random.choice": "random.choice(key, a, size, ...)",
    "random.categorical": "random.categorical(key, logits, ...)",
    "random.permutation random.shuffle": "random.permutation(key, x, ...)",
    "random.permuted": "random.permutation(key, x, axis, independent=True)",
}


def _dialect() -> Dialect:
    names = {"jax": jax, "random": jax.random, "key": jax.random.key(0)}
    names["linalg"] = importlib.import_module("jax.scipy.linalg")
    names["counted"] = lambda counts, edges: (counts.astype(int), edges)
    # Under `jit`, no shape may depend on values.
    refusals = r"^(NotImplemented|ConcretizationType|Tracer\w+|NonConcreteBooleanIndex)Error"
    return Dialect(_OPS, names, pull_by(jax.vjp), refusals)


ADAPTER = Adapter(
    f"{jax.__version__} (asynchronous dispatch off)",
    family="jax",
    namespace=jnp,
    array=lambda value: jnp.array(value).block_until_ready(),
    to_numpy=lambda x: np.asarray(x, np.float32 if x.dtype == jnp.bfloat16 else None),
    force="({}).block_until_ready()",
    finish=_finish,
    compile=jax.jit,
    has_views=False,
    functions={
        **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softmax", "log_softmax")},
        "logsumexp": jax.nn.logsumexp,
        **{name: getattr(jax.lax, name) for name in ("erf", "stop_gradient")},
        # NumPy's are not stable either.
        **{name: partial(getattr(jnp, name), stable=False) for name in ("sort", "argsort")},
        "topk": _topk,
        "scatter_add": lambda x, indices, values, axis=0: x.at[along(axis, x, indices)].add(values),
        "conv1d": partial(_convolve, ("NWC", "OWI", "NWC")),
        "conv2d": partial(_convolve, ("NHWC", "OHWI", "NHWC")),
    },
    # A copy is the cheapest thing that serves for a write.
    spellings={"concat([a, b])": "xp.concatenate([a, b])", "copyto(b, a)": "a.copy()"},
    dialect=_dialect,
    set_float64=partial(jax.config.update, "jax_enable_x64"),
    set_device=_set_device,
    forget_shapes=jax.clear_caches,
    differentiate=lambda f, positions: jax.grad(lambda *x: f(*x).sum(), positions),
    agent=_agent,
    per_example_gradients=_per_example_gradients,
)

EAGER = dataclasses.replace(
    ADAPTER,
    compile=Adapter.compile,
    agent=partial(_agent, jitted=False),
    per_example_gradients=partial(_per_example_gradients, jitted=False),
)
