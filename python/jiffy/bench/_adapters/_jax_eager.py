"""JAX without `jax.jit`: each op is dispatched by itself."""

import dataclasses
import functools

from . import _jax, unchanged

ADAPTER = dataclasses.replace(
    _jax.ADAPTER,
    compile=unchanged,
    agent=functools.partial(_jax.Agent, jitted=False),
    per_example_gradients=functools.partial(_jax.per_example_gradients, jitted=False),
)
