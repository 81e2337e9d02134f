"""Which of a model's arrays PyTorch orders otherwise, since its channels come first.

A convolution's weight always differs. So does whatever takes a flattened map: its features run
(C, H, W) there and (H, W, C) here. A Sequential shows which layers those are. Other code does not,
so a layer that it may feed such a map is in doubt until the user settles it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from jiffy import _core
from jiffy._container_entries import entries_of
from jiffy.nn import _checks
from jiffy.nn._activations import GLU, PReLU, glu
from jiffy.nn._convolutions import _Convolution
from jiffy.nn._embedding import Embedding
from jiffy.nn._layers import Flatten, Linear, Sequential
from jiffy.nn._module import Module
from jiffy.nn._multihead import MultiheadAttention
from jiffy.nn._norms import BatchNorm, _FeatureNorm
from jiffy.nn._pooling import _Pool
from jiffy.nn._recurrent import _Recurrent

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from jiffy._core import Array
    from jiffy.nn._state import State


@dataclass(frozen=True)
class _Features:
    """What passes from one layer to the next.

    It is "plain" if no channels are involved, a "map" with its channels last, or such a map made
    "flat". It is "unknown" if it is either plain or a map, and "mixed" if it may be flat too, as
    after any code but Jiffy's.
    """

    kind: Literal["plain", "map", "flat", "unknown", "mixed"] = "plain"
    channels: frozenset[int] = frozenset()  # those that it may have; none, if they are not known
    widths: frozenset[int] = frozenset()  # others that its last axis may have, unflattened
    sources: tuple[Array, ...] = ()  # earlier layers' arrays whose first axes may run over it

    def channels_among(self, width: int) -> int | None:
        """The channels that `width` features run over: 1 if the order is PyTorch's, or None."""
        if self.kind in ("plain", "map"):
            return 1
        if self.kind == "flat" and self.channels:
            (count,) = self.channels
            return None if width % count else count
        if self.channels == {1}:
            return 1
        if not self.explains(width):
            return None
        is_too_narrow = all(count == 1 or width < 2 * count for count in self.channels)
        return 1 if self.kind == "unknown" or is_too_narrow else None

    def explains(self, width: int) -> bool:
        """Whether the last axis may have that width without being flattened."""
        return bool(self.channels) and width in self.channels | self.widths


def _map_of(channels: int) -> _Features:
    return _Features("map", frozenset([channels]))


def _is_stock(layer: Any) -> bool:
    """Whether it is a Module whose forward pass is one of Jiffy's."""
    return isinstance(layer, Module) and all(
        getattr(getattr(type(layer), name), "__module__", "jiffy").startswith("jiffy")
        for name in ("forward", "__call__")
    )


def _keeps_its_features(layer: Any, features: _Features) -> bool:
    """Whether it is a block of Jiffy's, which flattens nothing, and is given no flattened map."""
    if not _is_stock(layer) or type(layer).forward is Module.forward:
        return False
    if features.kind not in ("flat", "mixed"):
        return True
    heads = [each for each in _core._modules(layer) if isinstance(each, MultiheadAttention)]
    return {features.channels_among(each.embed_dim) for each in heads} == {1}


def _own_arrays(value: Any) -> Iterator[Array]:
    for _, entry in entries_of(value) or ():
        if isinstance(entry, _core.Array):
            yield entry
        elif not isinstance(entry, Module):
            yield from _own_arrays(entry)


def _readers(layer: Any) -> list[Array]:
    """The layer's arrays whose last axes run over the features of its input."""
    if isinstance(layer, Linear):
        return [layer.weight]
    if isinstance(layer, _Recurrent):
        names = ("weight_ih", "weight_ih_l0", "weight_ih_l0_reverse")
        return [vars(layer)[name] for name in names if name in vars(layer)]
    if isinstance(layer, _FeatureNorm | BatchNorm | PReLU):
        return [x for x in _own_arrays(layer) if x.size > 1]
    return []


class TorchLayout:
    """How to reorder PyTorch's arrays for one model. The model's arrays are known by their ids."""

    def __init__(
        self,
        state: State,
        given: Mapping[str, Any],
        channels: Mapping[str, Any] | None,
        functions: list[Any],
    ) -> None:
        self.state = state
        # Of the `functions` in jiffy.nn, which can serve as layers, only glu changes a shape.
        self.keeping_order = [function for function in functions if function is not glu]
        self.given = {  # the values to be loaded
            id(state.arrays[first]): value
            for name, value in given.items()
            if (first := state.first_name(name, True)) is not None
        }
        self.moved: dict[int, int] = {}  # where PyTorch has the axis that is last here
        self.movable: dict[int, int] = {}  # the same, for those where only a shape can tell
        self.interleaved: dict[int, dict[int, int]] = {}  # the channels that each axis runs over
        self.doubts: set[int] = set()
        self.inputs: dict[int, int] = {}  # the width of each that may take a flattened map
        self.unexplained: set[int] = set()  # those among them whose width no layer gives
        self.open: list[Any] = []
        self.convolves = any(isinstance(each, _Convolution) for each in _core._modules(state.root))
        self.visit(state.root, _Features())
        if channels is not None:
            named = [x for path, counts in channels.items() for x in self.settle(path, counts)]
            self.doubts = self.overlooked(named) if named else set()

    def converted(self, x: Array, target: Array) -> Array | None:
        """PyTorch's `x` in the order of `target`, or None if it has not PyTorch's shape for it."""
        key = id(target)
        if key in self.moved or (key in self.movable and x.shape != target.shape):
            fits = x.shape == self.shape_of(target)
            return _core.moveaxis(x, self.first_axis(target), -1) if fits else None
        if x.shape != target.shape:
            return None
        for axis, count in self.interleaved.get(key, {}).items():
            apart = x.reshape((*x.shape[:axis], count, -1, *x.shape[axis + 1 :]))
            x = _core.swapaxes(apart, axis, axis + 1).reshape(x.shape)
        return x

    def first_axis(self, target: Array) -> int:
        return self.moved.get(id(target), self.movable.get(id(target), -1))

    def shape_of(self, target: Array) -> tuple[int, ...]:
        """The shape that PyTorch has for it."""
        axis = self.first_axis(target)
        return target.shape if axis == -1 else _core.moveaxis(target, -1, axis).shape

    def hides_its_order(self, target: Array) -> bool:
        """Whether moving the channels changes its elements' order, and yet not its shape."""
        return self.shape_of(target) == target.shape and target.shape[-1] > 1

    def fits_both(self, target: Array) -> bool:
        """Whether its shape is the same in both layouts, though its order may not be."""
        if id(target) in self.moved:
            return self.hides_its_order(target)
        return bool(self.interleaved.get(id(target))) or id(target) in self.doubts

    def visit(self, layer: Any, features: _Features) -> _Features:
        """Notes what `layer` needs if it is given `features`, and returns what it gives."""
        layer = _core._unwrap(layer) if isinstance(layer, _core._Compiled) else layer
        if any(layer is each for each in (*self.open, *self.keeping_order)):
            return features
        self.open.append(layer)
        result = self.stock(layer, features) if _is_stock(layer) else self.custom(layer, features)
        self.open.pop()
        return result

    def stock(self, layer: Module, features: _Features) -> _Features:
        """For Jiffy's own layers."""
        if isinstance(layer, Sequential):
            for each in vars(layer).get("layers", ()):
                features = self.visit(each, features)
            return features
        if len(_core._modules(layer)) > 1 or type(layer).forward is Module.forward:
            return self.custom(layer, features)
        self.read(layer, features)
        kind, own = features.kind, tuple(_own_arrays(layer))
        if isinstance(layer, _Convolution):
            return _map_of(layer.out_channels)
        if isinstance(layer, _Pool) and kind in ("plain", "flat"):
            return _Features("map", sources=features.sources)
        if isinstance(layer, Linear):
            if kind in ("plain", "flat") or (kind == "map" and not self.convolves):
                return _Features(sources=own)
            kind = "map" if kind == "map" else "unknown"  # It may act on each pixel.
            return _Features(kind, frozenset([layer.out_features]), sources=own)
        if isinstance(layer, Flatten) and kind in ("map", "unknown"):
            is_whole = kind == "map" and layer.start_dim <= 1 and layer.end_dim == -1
            return replace(features, kind="flat" if is_whole else "mixed")
        if isinstance(layer, GLU) and kind != "plain":
            halves = frozenset(max(count // 2, 1) for count in features.channels)
            return replace(features, kind="mixed" if kind == "flat" else kind, channels=halves)
        if isinstance(layer, _Recurrent | Embedding):
            return _Features()
        if features.sources:
            return replace(features, sources=(*features.sources, *_readers(layer)))
        if isinstance(layer, BatchNorm) and kind in ("plain", "map"):
            return _map_of(layer.num_features)
        return features

    def custom(self, layer: Any, features: _Features) -> _Features:
        """For code that may give any of its layers the input, or the output of any other."""
        family = _core._modules(layer)
        linears = [each for each in family if isinstance(each, Linear)]
        sources = (*features.sources, *(x for each in linears for x in _own_arrays(each)))
        channels = {each.out_channels for each in family if isinstance(each, _Convolution)}
        stacks = [x for x in _own_arrays(layer) if x.ndim in (3, 4)]
        channels |= {x.shape[0] for x in stacks if self.may_be_filters(x, linears)}
        pools = any(isinstance(each, _Pool) for each in family)
        if features.kind == "plain" and not channels and not pools:
            self.visit_inside(layer, family, _Features())
            return _Features(sources=sources)
        for x in stacks:
            if not (isinstance(layer, _Convolution) and x is layer.weight):
                self.note_movable(x, 1)
        if features.kind != "plain":
            channels = channels | features.channels if features.channels else set()
        widths = features.widths | {each.out_features for each in linears}
        given = _Features("unknown", frozenset(channels), widths, features.sources)
        if not _keeps_its_features(layer, features) or self.visit_inside(layer, family, given):
            given = replace(given, kind="mixed", sources=sources)
            self.visit_inside(layer, family, given)
        return given

    def may_be_filters(self, x: Array, linears: list[Linear]) -> bool:
        """Whether a Module's own array may be a convolution's weight, by PyTorch's shape for it."""
        if x.shape[:-2] == (1,) and any(each.in_features == x.shape[-1] for each in linears):
            return False  # It is a table of positions.
        value = self.given.get(id(x))
        theirs = _core.moveaxis(x, -1, 1).shape
        return value is not None and getattr(value, "shape", theirs) == theirs

    def visit_inside(self, layer: Any, family: tuple[Any, ...], features: _Features) -> bool:
        """Returns whether one of the layers directly inside may give a flattened map."""
        self.read(layer, features)  # It may be a subclass of one of Jiffy's.
        covered, flattens = {id(each) for each in self.open}, False
        for child in family:
            if id(child) not in covered:
                covered.update(map(id, _core._modules(child)))
                flattens |= self.visit(child, features).kind in ("flat", "mixed")
        return flattens

    def read(self, layer: Any, features: _Features) -> None:
        """Notes what the layer's own arrays need."""
        if isinstance(layer, _Convolution):
            self.moved[id(layer.weight)] = 1
            inputs = layer.in_channels
            unflattened = [x for x in features.sources if 1 < inputs < len(x)]
            self.doubts.update(id(x) for x in unflattened if len(x) % inputs == 0)
        for x in _readers(layer):
            width = x.shape[-1]
            if isinstance(layer, _FeatureNorm) and x.ndim > 1:
                if features.kind == "map":
                    self.moved[id(x)] = 0
                elif self.convolves:
                    self.note_movable(x, 0)
            elif (count := features.channels_among(width)) is None:
                self.doubt_input(x)
                if not features.explains(width):
                    self.unexplained.add(id(x))
            elif 1 < count < width:
                counts = self.interleaved.setdefault(id(x), {})
                if counts.setdefault(x.ndim - 1, count) != count:  # It serves two maps.
                    self.doubt_input(x)

    def doubt_input(self, x: Array) -> None:
        self.doubts.add(id(x))
        self.inputs[id(x)] = x.shape[-1]

    def note_movable(self, x: Array, axis: int) -> None:
        self.movable[id(x)] = axis
        if self.hides_its_order(x):
            self.doubts.add(id(x))

    def settle(self, path: str, counts: Any) -> list[Array]:
        """Takes the user's word for the channels of a layer's input, or also of its output.

        Returns the arrays that take that input.
        """
        target = self.state.find(path)
        arrays = [target] if id(target) in self.movable else _readers(target)
        if not arrays:
            raise ValueError(
                f"load_state_dict: channels names {path!r}, which is no layer or array of the "
                "model whose order could depend on them"
            )
        name = f"channels[{path!r}]"
        if isinstance(counts, tuple) and isinstance(target, Linear):
            counts, outputs = _checks.integers("load_state_dict", name, counts, 2)
            for x in _own_arrays(target):
                self.interleave(name, x, 0, outputs)
        count = _checks.integer("load_state_dict", name, counts)
        for x in arrays:
            if x is target or (isinstance(target, _FeatureNorm) and x.ndim > 1):
                self.moved[id(x)] = -1 if count == 1 else self.movable.get(id(x), 0)
            else:
                self.interleave(name, x, x.ndim - 1, count)
        return arrays

    def overlooked(self, named: list[Array]) -> set[int]:
        """The layers left unnamed that are as likely to take or give a flattened map."""
        widths = {x.shape[-1] for x in named}
        doubts = self.unexplained | {key for key, width in self.inputs.items() if width in widths}
        outputs = {len(x) for x in named if x.ndim == 2 and 0 in self.interleaved.get(id(x), {})}
        for x in self.state.arrays.values():
            if id(x) in self.doubts and x.ndim == 2 and len(x) in outputs:
                doubts.add(id(x))
        return doubts - {id(x) for x in named}

    def interleave(self, name: str, x: Array, axis: int, count: int) -> None:
        if x.shape[axis] % count:
            raise ValueError(
                f"load_state_dict: {name} is {count}, which does not divide "
                f"{x.shape[axis]} features"
            )
        self.interleaved.setdefault(id(x), {})[axis] = count

    def path_to_settle(self, target: Array) -> str:
        """The key of `channels` for an array in doubt."""
        path = self.state.first_paths[id(target)][:-1]
        holder = path.rpartition(".")[0]
        return holder if _readers(self.state.find(holder)) else path
