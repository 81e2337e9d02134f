"""What the suites need from a library. Each library is one module, which defines `ADAPTER`.

The modules import their library with `importlib`, so that they type-check the same whether or
not it is installed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


class Unsupported(Exception):
    """The library has no such function, dtype or device. It costs one cell, and is no error."""


@dataclass(frozen=True)
class Statement:
    """Source that forces its own work, and the expression that reads its result afterwards."""

    source: str
    result: str


@dataclass(frozen=True)
class Hyperparameters:
    gamma: float = 0.99
    tau: float = 0.005
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.01


class Agent(Protocol):
    """A DQN: a ReLU network, its target copy and AdamW. NumPy arrays in, Python numbers out.

    Weights are listed layer by layer, a matrix of shape (out, in) and then its bias.
    """

    def update(self, states: Any, actions: Any, rewards: Any, following: Any, alive: Any) -> float:
        """Learn from a batch, move the target, and return the loss with all of that finished."""

    def act(self, observation: Any) -> int:
        """The greedy action."""

    def weights(self) -> tuple[list[Any], list[Any]]:
        """The online and the target network's weights."""


@dataclass(frozen=True)
class PerExampleGradients:
    """`vmap(grad)` of one example's Huber loss, for a network like an `Agent`'s."""

    compute: Callable[[Any, Any, Any], Any]
    """Takes the library's own arrays of states, actions and goals, and finishes its work."""
    to_numpy: Callable[[Any], list[Any]]
    """Lists a result like an `Agent`'s weights, with the examples along a new first axis."""


@dataclass(frozen=True)
class Adapter:
    description: str
    """The version, and the settings that bear on speed."""
    namespace: Any
    """The module that statements call `xp`."""
    array: Callable[[Any], Any]
    """Copies a NumPy array into the library, and finishes doing so."""
    to_numpy: Callable[[Any], Any]
    force: str = "{}"
    """Source that wraps an expression so that its value has been computed."""
    spellings: Mapping[str, str | Statement] = field(default_factory=dict)
    """By a case's name, how this library's users write it where NumPy's users differ."""
    set_training: Callable[[bool], None] = lambda training: None
    """Told, before a case's arrays are made, whether it takes gradients."""
    set_float64: Callable[[bool], None] = lambda wanted: None
    forget_shapes: Callable[[], None] = lambda: None
    """Drops whatever was prepared for the shapes seen so far."""
    set_device: Callable[[str], None] | None = None
    """Takes "cpu" or "gpu", and may raise `Unsupported`. None if there is only the CPU."""
    set_threads: Callable[[int], None] = lambda count: None
    """For a library that ignores the usual environment variables."""
    agent: Callable[[list[Any], Hyperparameters], Agent] | None = None
    compile: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda function: function
    """Applied to the functions of the Transforms suite."""
    per_example_gradients: Callable[[list[Any]], PerExampleGradients] | None = None
    """Takes the network's weights."""
