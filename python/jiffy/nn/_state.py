"""A Module's arrays by name."""

from __future__ import annotations

import sys
from functools import cached_property

from jiffy import _core
from jiffy._container_entries import entries_of, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, Protocol

    class Conversion(Protocol):
        """From PyTorch's layout, as `_torch_layout` does it."""

        doubts: set[int]

        def converted(self, x: _core.Array, target: _core.Array) -> _core.Array | None: ...
        def shape_of(self, target: _core.Array) -> tuple[int, ...]: ...
        def fits_both(self, target: _core.Array) -> bool: ...
        def path_to_settle(self, target: _core.Array) -> str: ...


class Mismatch(tuple[list[str], list[str]]):
    """The names that a state lacked, and those that it had too many."""

    __slots__ = ()
    missing_keys = property(lambda self: self[0], doc="The model's names that the state lacked.")
    unexpected_keys = property(lambda self: self[1], doc="The state's names that the model lacks.")

    def __repr__(self) -> str:
        return f"(missing_keys={self[0]}, unexpected_keys={self[1]})"


class State:
    """Each array under its first path, in the order of `named_parameters`."""

    def __init__(self, module: Any) -> None:
        self.root = module
        self.arrays: dict[str, _core.Array] = {}
        # Paths here end in a dot, so that one is a prefix of just what lies inside it.
        self.parts: dict[str, Any] = {}  # the arrays and the Modules
        self.first_paths: dict[int, str] = {}
        for name, part in _core._first_paths(module):
            path = self.first_paths[id(part)] = "" if part is module else f"{name}."
            self.parts[path] = part
            if isinstance(part, _core.Array) and self.arrays.setdefault(name, part) is not part:
                raise ValueError(f"state_dict: two arrays have the path {name!r}")

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The first path of what each other step from a Module leads to."""
        aliases: dict[str, str] = {}

        def visit(holder: Any, path: str) -> None:
            is_bound = type(holder).__name__ == "method"
            for key, entry in [(0, holder.__self__)] if is_bound else entries_of(holder) or ():
                entry = _core._unwrap(entry)
                if id(entry) in self.first_paths:
                    aliases[f"{path}{key}."] = self.first_paths[id(entry)]
                elif not is_bound:
                    visit(entry, f"{path}{key}.")

        for path, part in self.parts.items():
            visit(part, path)
            steps = part._torch_steps() if hasattr(type(part), "_torch_steps") else {}
            for theirs, ours in steps.items():
                aliases[f"{path}{theirs}."] = aliases.get(f"{path}{ours}.", f"{path}{ours}.")
        return aliases

    def find(self, name: object) -> Any:
        """The array or Module that any path leads to, or None."""
        if not isinstance(name, str):
            return None
        if name in self.arrays:
            return self.arrays[name]
        path = ""
        for step in name.split(".") if name else ():
            path = self.aliases.get(f"{path}{step}.", f"{path}{step}.")
        return self.parts.get(path)

    def first_name(self, name: object, is_from_torch: bool) -> str | None:
        """The name in `arrays` of the array that any path leads to."""
        found = self.find(name)
        if found is None and is_from_torch and isinstance(name, str):
            # torch.compile and DistributedDataParallel each wrap the model in another.
            name = name.replace("_orig_mod.", "")
            found = self.find(name)
            found = self.find(name.removeprefix("module.")) if found is None else found
        return self.first_paths[id(found)][:-1] if isinstance(found, _core.Array) else None

    def load(
        self,
        state: Mapping[str, Any],
        strict: bool,
        layout: str | None,
        channels: Mapping[str, Any] | None,
    ) -> Mismatch:
        if not hasattr(state, "items"):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state).__name__}")
        reader = _Reader(self, state, layout, channels)
        given: dict[str, str] = {}  # by first name
        values: dict[str, _core.Array] = {}
        extra, unfit = [], []
        for name, value in state.items():
            first = self.first_name(name, layout == "torch")
            if first is None:
                extra.append(name)
                continue
            given.setdefault(first, name)
            copy = reader.copy(name, value, self.arrays[first])
            if isinstance(copy, str):
                unfit.append(f"{name} {copy}")
            elif values.setdefault(first, copy) is not copy and not _core.array_equal(
                values[first], copy, equal_nan=True
            ):
                unfit.append(f"{name} differs from {given[first]}, and the model shares them")
        missing = [name for name in self.arrays if name not in given]
        problems = {"missing": missing, "extra": extra} if strict else {}
        problems["unfit"] = unfit
        problems["ambiguous"] = [*reader.ambiguous]
        if lines := [line for kind in problems for line in listed(kind, problems[kind], "; ")]:
            heading = "load_state_dict: the state does not fit, so nothing was changed"
            raise ValueError("\n  ".join([heading, *lines, *reader.advice()]))
        _core._check_overwritable("load_state_dict", [self.arrays[name] for name in values])
        for name, value in values.items():
            self.arrays[name][...] = value
        return Mismatch((missing, extra))


class _Reader:
    """Brings the values of a state into the dtypes and the layout of a model's arrays."""

    def __init__(
        self,
        state: State,
        given: Mapping[str, Any],
        layout: str | None,
        channels: Mapping[str, Any] | None,
    ) -> None:
        if layout not in (None, "torch", "jiffy"):
            raise ValueError(f"load_state_dict: layout must be 'torch' or 'jiffy', got {layout!r}")
        if channels is not None and layout != "torch":
            raise ValueError("load_state_dict: channels needs layout='torch'")
        if channels is not None and not hasattr(channels, "items"):
            raise TypeError(f"load_state_dict: channels must be a dict, got {channels!r}")
        self.state, self.given, self.layout, self.channels = state, given, layout, channels
        self.ambiguous: dict[str, None] = {}  # in order, and each once
        self.fits_torch_alone = False

    @cached_property
    def torch(self) -> Conversion:
        convert: Callable[..., Conversion] = type(self.state.root)._convert_from_torch
        return convert(self.state, self.given, self.channels)

    def copy(self, name: str, value: Any, target: _core.Array) -> _core.Array | str:
        """A copy, since the value may be a view of an array that loads first, or what is wrong."""
        is_tensor = isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
        value = value.detach() if is_tensor else value
        try:
            array = _core.asarray(value)
        except (TypeError, ValueError, OverflowError):
            return f"is a {type(value).__name__}, not an array"
        if not _core.can_cast(array.dtype, target.dtype, "same_kind"):
            return f"has dtype {array.dtype}, expected {target.dtype}"
        if not target.flags.writeable:
            return "is read-only in the model"
        copy: _core.Array = _core.array(value, target.dtype)
        if self.layout == "torch":
            if id(target) in self.torch.doubts:
                self.ambiguous[self.torch.path_to_settle(target)] = None
            converted = self.torch.converted(copy, target)
            if converted is None:
                return f"has shape {copy.shape}, expected PyTorch's {self.torch.shape_of(target)}"
            return converted
        if copy.shape != target.shape:
            self.fits_torch_alone |= copy.shape == self.torch.shape_of(target)
            return f"has shape {copy.shape}, expected {target.shape}"
        if is_tensor and self.layout is None and self.torch.fits_both(target):
            self.ambiguous[name] = None
        return copy

    def advice(self) -> list[str]:
        """The last lines of an error."""
        if self.layout == "torch" and self.ambiguous:
            first = next(iter(self.ambiguous))
            return [
                "These may take or give a flattened map, whose features PyTorch orders (C, H, W) "
                "and Jiffy (H, W, C), and the model does not show which do. Name each one that "
                f"takes such a map of C channels, as in channels={{{first!r}: C}}, with "
                "(1, C) for a Linear that gives one, and 1 for a layer that does neither. "
                "If none does, pass channels={}"
            ]
        if self.ambiguous:
            return [
                "These tensors fit both PyTorch's layout and Jiffy's, which has the channels last. "
                "Pass layout='torch' to convert them, or layout='jiffy' if they are converted"
            ]
        return ["For PyTorch's weights, pass layout='torch'"] if self.fits_torch_alone else []
