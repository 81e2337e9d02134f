"""The basic layers."""

from __future__ import annotations

from jiffy import _core, random
from jiffy._core import relu
from jiffy.nn import _checks
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, Self


class WeightSize:
    """The length of an axis of a layer's weight. Unlike a property, a subclass may assign to it."""

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else layer.weight.shape[self.axis]


class Linear(Module):
    """`x @ weight.T + bias`, with `weight` of shape (out_features, in_features).

    As in PyTorch, both start uniform within 1 / sqrt(in_features) of zero. They are drawn from
    `rng`, or else from the generator that `jiffy.random.seed` seeds.
    """

    in_features = WeightSize(-1)
    out_features = WeightSize(-2)

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: _core._DTypeLike = _core.float32,
        rng: random.Generator | None = None,
    ) -> None:
        columns = _checks.integer("Linear", "in_features", in_features)
        rows = _checks.integer("Linear", "out_features", out_features)
        _checks.float_dtype("Linear", dtype)
        uniform, bound = _checks.generator("Linear", rng).uniform, columns**-0.5
        self.weight = uniform(-bound, bound, (rows, columns)).astype(dtype, copy=False)
        self.bias = uniform(-bound, bound, rows).astype(dtype, copy=False) if bias else None

    def forward(self, x: _core._ArrayLike) -> _core.Array:
        y = _core.matmul(x, self.weight.T)
        return y if self.bias is None else y + self.bias

    def _settings(self) -> str:
        rows, columns = self.weight.shape[-2:]
        bias = _checks.changed(bias=(self.bias is not None, True))
        return f"{columns}, {rows}{bias}{_checks.dtype_setting(self.weight)}"


class ReLU(Module):
    """`jiffy.relu` as a layer."""

    def forward(self, x: _core._ArrayLike) -> _core.Array:
        return relu(x)


class Identity(Module):
    """Returns its input. It ignores the constructor's arguments, to stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim = _checks.integer("Flatten", "start_dim", start_dim, None)
        self.end_dim = _checks.integer("Flatten", "end_dim", end_dim, None)

    def forward(self, x: Any) -> Any:
        x = _core.asarray(x)
        shape = x.shape or (1,)
        start, end = (a + len(shape) if a < 0 else a for a in (self.start_dim, self.end_dim))
        is_ragged = type(x) is _core.Ragged
        if not (2 if is_ragged else 0) <= start <= end < len(shape):
            raise ValueError(
                f"Flatten: cannot merge axes {self.start_dim} to {self.end_dim} of shape {x.shape}"
            )
        size = shape[start]
        for extent in shape[start + 1 : end + 1]:
            size *= extent
        merged = (*shape[:start], size, *shape[end + 1 :])
        if is_ragged:
            return x.with_values(x.values.reshape(len(x.values), *merged[2:]))
        return x.reshape(merged)

    def _settings(self) -> str:
        axes = (self.start_dim, self.end_dim)
        return "" if axes == (1, -1) else f"start_dim={axes[0]}, end_dim={axes[1]}"


class Sequential(Module):
    """Feeds each layer's output to the next. A layer is a Module or any function."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self.layers: list[Any] = [_layer(layer) for layer in layers]

    def _torch_steps(self) -> dict[str, str]:
        return {f"{i}": f"layers.{i}" for i in range(len(vars(self).get("layers", ())))}

    def append(self, layer: Callable[[Any], Any]) -> Self:
        """Adds a layer at the end."""
        self.layers.append(_layer(layer))
        return self

    def extend(self, layers: Iterable[Callable[[Any], Any]]) -> Self:
        """Adds layers at the end, such as those of another Sequential."""
        self.layers.extend([_layer(layer) for layer in layers])
        return self

    def insert(self, index: int, layer: Callable[[Any], Any]) -> Self:
        """Adds a layer before the one at `index`."""
        self.layers.insert(index, _layer(layer))
        return self

    def pop(self, index: int = -1) -> Any:
        """Removes a layer, and returns it."""
        return self.layers.pop(index)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __copy__(self) -> Self:
        """Shares the layers, but not the list of them."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), layers=list(self.layers))
        return other

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, position: int | slice) -> Any:
        chosen = self.layers[position]
        return Sequential(*chosen) if isinstance(position, slice) else chosen

    def __setitem__(self, position: int, layer: Callable[[Any], Any]) -> None:
        self.layers[_checks.integer("Sequential", "a position", position, None)] = _layer(layer)

    def __delitem__(self, position: int | slice) -> None:
        del self.layers[position]


def _layer(layer: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if not callable(layer) or isinstance(layer, type):
        raise TypeError(f"Sequential: expected Module instances or functions, got {layer!r}")
    return layer
