"""What the suites need from a library. Each library is one module, which defines `ADAPTER`.

The modules import their library with `importlib`, so that they type-check the same whether or
not it is installed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

Function = Callable[..., Any]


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


def layers_of(weights: Sequence[Any]) -> list[tuple[Any, Any]]:
    """An `Agent`'s weights, as a matrix and a bias for each layer."""
    return [(weights[index], weights[index + 1]) for index in range(0, len(weights), 2)]


@dataclass(frozen=True)
class PerExampleGradients:
    """`vmap(grad)` of one example's Huber loss, for a network like an `Agent`'s."""

    compute: Callable[[Any, Any, Any], Any]
    """Takes the library's own arrays of states, actions and goals, and finishes its work."""
    to_numpy: Callable[[Any], list[Any]]
    """Lists a result like an `Agent`'s weights, with the examples along a new first axis."""


def unchanged(value: Any) -> Any:
    """The `finish` of a library that is never lazy, and the `compile` of one that is eager."""
    return value


def leaves(value: Any) -> list[Any]:
    """What is in a result, through any tuples and lists."""
    if isinstance(value, (tuple, list)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def add_at(x: Any, indices: Any, values: Any, axis: int = 0) -> Any:
    """The `scatter_add` of a library that spells it as JAX does."""
    return x.at[(slice(None),) * (axis % x.ndim) + (indices,)].add(values)


@dataclass
class Adapter:
    """One library in one mode. Only its own `set_device` and `set_threads` may change it."""

    description: str
    """The version, and the settings that bear on speed."""
    namespace: Any
    """The module that statements call `xp`."""
    array: Callable[[Any], Any]
    """Copies a NumPy array into the library, and finishes doing so."""
    to_numpy: Callable[[Any], Any]
    """Gives float32 for bfloat16, which NumPy lacks."""
    force: str = "{}"
    """Source that wraps an expression so that its value, one array, has been computed."""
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
    compile: Callable[[Function], Function] = unchanged
    """Applied wherever a whole function is timed. The function's arguments must all be arrays."""
    compile_long: Callable[[Function], Function] | None = None
    """Replaces `compile` in the Transforms suite, for a compiler that only slows a single op."""
    per_example_gradients: Callable[[list[Any]], PerExampleGradients] | None = None
    """Takes the network's weights."""
    family: str = ""
    """The name that the library's eager and compiled modes share."""
    functions: Mapping[str, Function | None] = field(default_factory=dict)
    """Where the namespace's function of a name is missing or differs. None if nothing serves.

    Three more are optional: `linear(x, w, b)`; `largest(x, k, axis)`, the values of `topk` in any
    order; and `gather(x, indices, axis)`, a `take_along_axis` that need not broadcast or wrap.
    """
    finish: Callable[[Any], Any] = unchanged
    """Waits until a result has been computed: an array, a number, or tuples and lists of them."""
    cast: Callable[[Any, Any], Any] = lambda array, dtype: array.astype(dtype)
    lacks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a dtype's name, the named benchmarks that have no kernel for it."""
    has_views: bool = True
    """Whether transposing an array leaves its memory as it is."""
    differentiate: Callable[[Function, tuple[int, ...]], Function] | None = None
    """See `gradient`."""

    def function(self, name: str) -> Function:
        """The library's function for a name of NumPy's or Jiffy's, such as "linalg.inv".

        It takes the same arguments, with `axis` and `keepdims` given by keyword.
        """
        found: Any = self.namespace
        if name in self.functions:
            found = self.functions[name]
        else:
            for part in name.split("."):
                found = getattr(found, part, None)
        if not callable(found):
            raise Unsupported(f"it has no {name}")
        function: Function = found
        return function

    def finishing(self, source: str) -> str:
        """Wraps an expression in a call of the variable `finish`, unless there is no need."""
        return source if self.finish is unchanged else f"finish({source})"

    def dtype(self, name: str) -> Any:
        found = getattr(self.namespace, "bool_" if name == "bool" else name, None)
        if found is None and name == "bool":
            found = getattr(self.namespace, name, None)
        if found is None:
            raise Unsupported(f"it has no {name}")
        return found

    @staticmethod
    def dtype_name(array: Any) -> str:
        """The name that NumPy or Jiffy gives to the dtype of any library's array."""
        return str(getattr(array.dtype, "name", array.dtype)).rpartition(".")[2]

    def array_as(self, value: Any, dtype: str) -> Any:
        """Copies a NumPy array to the chosen device in a named dtype, and finishes doing so.

        JAX has 64-bit dtypes only after `set_float64(True)`.
        """
        wanted = self.dtype(dtype)
        array = self.array(value.astype("float32" if dtype == "bfloat16" else dtype, copy=False))
        if self.dtype_name(array) != dtype:
            array = self.cast(array, wanted)
            self.finish(array)
        if self.dtype_name(array) != dtype:
            raise Unsupported(f"it makes {self.dtype_name(array)} for {dtype}")
        return array

    def gradient(self, function: Function, positions: Sequence[int] = (0,)) -> Function:
        """A function that runs `function`, which gives one array, forward and then backward.

        It returns the gradients of that array's sum for the arguments at `positions`, in a tuple
        or list, neither compiled nor finished. Call `set_training(True)` before making them.
        """
        if self.differentiate is None:
            raise Unsupported("it has no gradients")
        return self.differentiate(function, tuple(positions))
