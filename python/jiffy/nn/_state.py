"""A Module's arrays by name."""

from __future__ import annotations

from jiffy import _core
from jiffy._entries import entries_of, listed
from jiffy.nn._layers import Sequential
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_MAX_DEPTH = 200  # as for any tree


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
        self.arrays: dict[str, _core.Array] = {}
        # Paths here end in a dot, so that one is a prefix of just what lies inside it.
        self.first_paths: dict[int, str] = {}
        self.aliases: dict[str, str] = {}
        self.visit(module, "", 0)

    def visit(self, value: Any, path: str, depth: int) -> None:
        if isinstance(value, (_core.Array, _core._ModuleBase)):
            if id(value) in self.first_paths:
                self.aliases[path] = self.first_paths[id(value)]
                return
            self.first_paths[id(value)] = path
        if isinstance(value, _core.Array):
            if self.arrays.setdefault(path[:-1], value) is not value:
                raise ValueError(f"state_dict: two arrays have the path {path[:-1]!r}")
            return
        if depth > _MAX_DEPTH:
            raise ValueError("state_dict: nested too deep; does a container hold itself?")
        is_bound = type(value).__name__ == "method" and isinstance(value.__self__, Module)
        for key, entry in [(0, value.__self__)] if is_bound else entries_of(value) or ():
            self.visit(entry, f"{path}{key}.", depth + 1)
        if isinstance(value, Sequential):  # PyTorch's paths
            for position in range(len(vars(value).get("layers", ()))):
                ours = f"{path}layers.{position}."
                self.aliases[f"{path}{position}."] = self.aliases.get(ours, ours)

    def first_name(self, name: object) -> str | None:
        """The name in `arrays` of the array that any path leads to."""
        if not isinstance(name, str):
            return None
        if name in self.arrays:
            return name
        path = ""
        for step in name.split("."):
            path = self.aliases.get(f"{path}{step}.", f"{path}{step}.")
        return path[:-1] if path[:-1] in self.arrays else None

    def load(self, state: Mapping[str, Any], strict: bool) -> Mismatch:
        if not hasattr(state, "items"):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state).__name__}")
        given: dict[str, str] = {}  # by first name
        values: dict[str, _core.Array] = {}
        extra, unfit = [], []
        for name, value in state.items():
            first = self.first_name(name)
            if first is None:
                extra.append(name)
                continue
            given.setdefault(first, name)
            copy = _converted(value, self.arrays[first])
            if isinstance(copy, str):
                unfit.append(f"{name} {copy}")
            elif values.setdefault(first, copy) is not copy and not _core.array_equal(
                values[first], copy, equal_nan=True
            ):
                unfit.append(f"{name} differs from {given[first]}, and the model shares them")
        missing = [name for name in self.arrays if name not in given]
        problems = {"missing": missing, "extra": extra} if strict else {}
        problems["unfit"] = unfit
        if lines := [line for kind in problems for line in listed(kind, problems[kind], "; ")]:
            heading = "load_state_dict: the state does not fit, so nothing was changed"
            raise ValueError("\n  ".join([heading, *lines]))
        _core._check_overwritable("load_state_dict", [self.arrays[name] for name in values])
        for name, value in values.items():
            self.arrays[name][...] = value
        return Mismatch((missing, extra))


def _converted(value: Any, target: _core.Array) -> _core.Array | str:
    """A copy, since the value may be a view of an array that is loaded first, or what is wrong."""
    try:
        array = _core.asarray(value)
    except (TypeError, ValueError, OverflowError):
        return f"is a {type(value).__name__}, not an array"
    if array.shape != target.shape:
        return f"has shape {array.shape}, expected {target.shape}"
    if not _core.can_cast(array.dtype, target.dtype, "same_kind"):
        return f"has dtype {array.dtype}, expected {target.dtype}"
    if not target.flags.writeable:
        return "is read-only in the model"
    copy: _core.Array = _core.array(value, target.dtype)
    return copy
