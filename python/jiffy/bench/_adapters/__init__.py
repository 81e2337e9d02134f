"""What the suites need from a library. Each library is one module, which defines `ADAPTER`.

The modules import their library with `importlib`, so that they type-check the same whether or
not it is installed.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

Function = Callable[..., Any]


class Unsupported(Exception):
    """The library has no such function, dtype or device. It costs one cell, and is no error."""


class Statement(NamedTuple):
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

    @property
    def adamw(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("lr", "betas", "eps", "weight_decay")}


class Agent(NamedTuple):
    """A DQN: a ReLU network, its target copy and AdamW. NumPy arrays in, Python numbers out.

    Weights are listed layer by layer, a matrix of shape (out, in) and then its bias.
    """

    update: Function
    """Learns from a batch, moves the target, and returns the loss with all of that finished."""
    act: Function
    """Gives the greedy action for an observation."""
    weights: Function
    """Gives the online and the target network's weights."""


@dataclass
class Dialect:
    """How a library's users write the ops suite's calls."""

    spellings: Mapping[str, str | None] = field(default_factory=dict)
    """Source in terms of Jiffy's parameters, wherever the adapter's function does not serve. A key
    may list several ops: `{}` is the last part of the name, and `<inputs>` the op's default inputs
    in order, but for `size` and `dtype`. None where nothing does what the op does."""
    names: Mapping[str, Any] = field(default_factory=dict)
    """What the spellings use, apart from `xp`."""
    pull: Callable[[Function, list[Any], list[Any]], Any] | None = None
    """From a function, its primals and cotangents, to its outputs and the primals' gradients."""
    refusals: str = "^NotImplementedError"
    """A pattern for the exceptions by which the library says that it does not do something."""
    watch: Function = lambda array: None
    """Marks an array, once and untimed, as one whose gradient is wanted."""
    no_gradient: Collection[str] = ()
    """The ops whose lack of a gradient shows in no exception that `refusals` matches."""

    def __post_init__(self) -> None:
        self.spellings = {
            name: source and source.format(name.rpartition(".")[2])
            for names, source in self.spellings.items()
            for name in names.split()
        }


def unchanged(value: Any) -> Any:
    """The `finish` of a library that is never lazy, and the `compile` of one that is eager."""
    return value


@dataclass
class Adapter:
    """One library in one mode. Only its own `set_device` and `set_threads` may change it."""

    description: str
    """The version, and the settings that bear on speed."""
    namespace: Any
    """The module that statements call `xp`."""
    array: Function
    """Copies a NumPy array into the library, and finishes doing so."""
    to_numpy: Function
    """Gives float32 for bfloat16, which NumPy lacks."""
    family: str = ""
    """The name that the library's eager and compiled modes share."""
    force: str = "{}"
    """Source that wraps an expression so that its value, one array, has been computed."""
    finish: Function = unchanged
    """Waits until a result has been computed: an array, a number, or tuples and lists of them."""
    compile: Function = unchanged
    """Applied wherever a whole function is timed. The function's arguments must all be arrays."""
    compile_long: Function | None = None
    """Replaces `compile` in the Transforms suite, for a compiler that only slows a single op."""
    cast: Function = lambda array, dtype: array.astype(dtype)
    has_views: bool = True
    """Whether transposing an array leaves its memory as it is."""
    lacks: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a dtype's name, the named benchmarks that have no kernel for it."""
    functions: Mapping[str, Function | None] = field(default_factory=dict)
    """Where the namespace's function of a name is missing or differs. None if nothing serves.

    Three more are optional: `linear(x, w, b)`; `largest(x, k, axis)`, the values of `topk` in any
    order; and `gather(x, indices, axis)`, a `take_along_axis` that need not broadcast or wrap.
    """
    spellings: Mapping[str, str | Statement] = field(default_factory=dict)
    """By a case's name, how this library's users write it where NumPy's users differ."""
    dialect: Callable[[], Dialect] = Dialect
    """It also seeds the library's draws."""
    set_training: Callable[[bool], None] = lambda training: None
    """Told, before a case's arrays are made, whether it takes gradients."""
    set_float64: Callable[[bool], None] = lambda wanted: None
    set_device: Callable[[str], None] | None = None
    """Takes "cpu" or "gpu", and may raise `Unsupported`. None if there is only the CPU."""
    set_threads: Callable[[int], None] = lambda count: None
    """For a library that ignores the usual environment variables."""
    forget_shapes: Callable[[], None] = lambda: None
    """Drops whatever was prepared for the shapes seen so far."""
    differentiate: Function | None = None
    """See `gradient`."""
    agent: Callable[[list[Any], Hyperparameters], Agent] | None = None
    per_example_gradients: Callable[[list[Any]], tuple[Function, Function]] | None = None
    """From an `Agent`'s weights, `vmap(grad)` of one example's Huber loss, which finishes its work;
    and a function that lists its result like those weights, with the examples first."""

    def composed_softmax(self) -> Function:
        exp, largest, total = map(self.function, ("exp", "max", "sum"))

        def softmax(x: Any, axis: Any) -> Any:
            powers = exp(x - largest(x, axis=axis, keepdims=True))
            return powers / total(powers, axis=axis, keepdims=True)

        return softmax

    def wait_for_device(self, source: str, wait: Callable[[], object], array: Function) -> None:
        """For a library whose only wait is for the whole device. `source` spells a call of it."""
        self.array = lambda value: (array(value), wait())[0]
        self.force, self.finish = f"({{}}, {source})", lambda value: wait()

    def function(self, name: str) -> Any:
        """The library's function for a name of NumPy's or Jiffy's, such as "linalg.inv".

        It takes the same arguments, with `axis` and `keepdims` given by keyword.
        """
        found = self.namespace
        for part in () if name in self.functions else name.split("."):
            found = getattr(found, part, None)
        if not callable(found := self.functions.get(name, found)):
            raise Unsupported(f"it has no {name}")
        return found

    def finishing(self, source: str) -> str:
        """Wraps an expression in a call of the variable `finish`, unless there is no need."""
        return source if self.finish is unchanged else f"finish({source})"

    def dtype(self, name: str) -> Any:
        for spelling in ("bool_", name) if name == "bool" else (name,):
            if (found := getattr(self.namespace, spelling, None)) is not None:
                return found
        raise Unsupported(f"it has no {name}")

    def array_as(self, value: Any, dtype: str) -> Any:
        """Copies a NumPy array to the chosen device in a named dtype, and finishes doing so.

        JAX has 64-bit dtypes only after `set_float64(True)`.
        """
        wanted = self.dtype(dtype)
        array = self.array(value.astype("float32" if dtype == "bfloat16" else dtype, copy=False))
        if dtype_name(array) != dtype:
            self.finish(array := self.cast(array, wanted))
        if dtype_name(array) != dtype:
            raise Unsupported(f"it makes {dtype_name(array)} for {dtype}")
        return array

    def gradient(self, function: Function, positions: Sequence[int] = (0,)) -> Any:
        """A function that runs `function`, which gives one array, forward and then backward.

        It returns the gradients of that array's sum for the arguments at `positions`, in a tuple
        or list, neither compiled nor finished. Call `set_training(True)` before making them.
        """
        if self.differentiate is None:
            raise Unsupported("it has no gradients")
        return self.differentiate(function, tuple(positions))


def load(where: str) -> Adapter:
    """The `Adapter` at "module" or "module:NAME". A leading dot stands for this package."""
    module, _, name = where.partition(":")
    return cast(Adapter, getattr(importlib.import_module(module, __name__), name or "ADAPTER"))


def dtype_name(array: Any) -> str:
    """The name that NumPy or Jiffy gives to the dtype of any library's array."""
    return str(getattr(array.dtype, "name", array.dtype)).rpartition(".")[2]


def leaves(value: Any) -> list[Any]:
    """What is in a result, through any tuples and lists."""
    if isinstance(value, (tuple, list)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def along(axis: int, x: Any, index: Any) -> Any:
    """The subscript of `x` that has `index` at `axis`."""
    return (slice(None),) * (axis % x.ndim) + (index,)


def logsumexp(xp: Any, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """For a library that lacks it."""
    largest = x.max(axis=axis, keepdims=True)
    result = xp.log(xp.exp(x - largest).sum(axis=axis, keepdims=True)) + largest
    return result if keepdims else result.squeeze(axis)


def layers_of(weights: Sequence[Any]) -> list[tuple[Any, Any]]:
    """An `Agent`'s weights, as a matrix and a bias for each layer."""
    return [(weights[index], weights[index + 1]) for index in range(0, len(weights), 2)]


def sequential(nn: Any, weights: list[Any], load: Function, relu: Function) -> Any:
    """An `Agent`'s network from a library's `nn`. `load` gives a layer its arrays, by name."""
    layers = []
    for weight, bias in layers_of(weights):
        load(linear := nn.Linear(*weight.shape[::-1]), {"weight": weight, "bias": bias})
        layers += [linear, relu()]
    return nn.Sequential(*layers[:-1])


def forward(relu: Function, weights: list[Any], x: Any) -> Any:
    """An `Agent`'s network on matrices of shape (in, out), as Flax and Keras hold them."""
    for weight, bias in layers_of(weights)[:-1]:
        x = relu(x @ weight + bias)
    return x @ weights[-2] + weights[-1]


def pull_by(vjp: Function) -> Function:
    """The `Dialect.pull` of a library whose `vjp` gives a pullback."""

    def pull(function: Function, primals: list[Any], cotangents: list[Any]) -> Any:
        outputs, pullback = vjp(function, *primals)
        return outputs, pullback(cotangents)

    return pull
