"""Finding the variables that a recorded function could read, so that rebinding one is noticed."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterable
from types import BuiltinFunctionType, CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from jiffy import _core

Variable = tuple[dict[str, Any] | CellType, str, Any]  # where it is held, its name, its value

_MAX_OBJECTS = 2000  # whose attributes are searched
_LIBRARIES = ("jiffy", "numpy", "builtins")  # whose globals do not change


def _is_library(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in _LIBRARIES


def _closures_of(frames: list[FrameType]) -> weakref.WeakSet[FunctionType]:
    """The frames' functions that have cells. Only the collector leads from a frame to those."""
    return weakref.WeakSet(
        held
        for frame in frames
        if frame.f_code.co_freevars
        for held in gc.get_referents(frame)
        if isinstance(held, FunctionType) and held.__code__ is frame.f_code
    )


def _cells_of(function: FunctionType) -> list[Variable]:
    cells = zip(function.__closure__ or (), function.__code__.co_freevars, strict=True)
    return [(cell, name, value) for cell, name in cells for value in gc.get_referents(cell)]


def _named_in(namespace: dict[str, Any], names: Iterable[str]) -> list[Variable]:
    return [(namespace, name, namespace[name]) for name in names if name in namespace]


def _attributes(roots: list[Any], names: set[str]) -> list[Variable]:
    """The attributes by those names of these objects, of those attributes' values, and so on."""
    found: list[Variable] = []
    seen: set[int] = set()
    while roots and len(seen) < _MAX_OBJECTS:
        value = roots.pop()
        if isinstance(value, MethodType):
            roots.append(value.__self__)
        if isinstance(value, (type, FunctionType, MethodType)) or id(value) in seen:
            continue
        if not type(value).__dictoffset__ and not isinstance(value, ModuleType):
            continue
        seen.add(id(value))
        namespace = object.__getattribute__(value, "__dict__")
        if isinstance(value, ModuleType) and _is_library(namespace):
            continue
        variables = _named_in(namespace, names.intersection(namespace))
        roots += [held for _, _, held in variables]
        if not isinstance(value, _core._ModuleBase):  # which reports its own changes
            found += variables
    return found


def find(frames: list[FrameType], roots: tuple[Any, ...]) -> tuple[Variable, ...]:
    """The globals, cells and attributes that the finished frames name. It empties `frames`."""
    codes = {(frame.f_code, id(frame.f_globals)): frame.f_globals for frame in frames}
    closures = _closures_of(frames)
    # The closures that the call made for itself die here, and with them the arrays that they hold,
    # which would otherwise look leaked. A recursive one is a cycle, but a young one.
    frames.clear()
    gc.collect(1)
    found = [variable for function in closures for variable in _cells_of(function)]
    names: set[str] = set()
    for (code, _), namespace in codes.items():
        names.update(code.co_names)
        if not _is_library(namespace):
            found += _named_in(namespace, code.co_names)
    found += _attributes([*roots, *(value for _, _, value in found)], names)
    unique = {(id(holder), name): (holder, name, value) for holder, name, value in found}
    fixed = (ModuleType, type, BuiltinFunctionType)
    return tuple(variable for variable in unique.values() if not isinstance(variable[2], fixed))


def copy_back(copy: Any, original: Any) -> None:
    """Gives a list, dict or dataclass the contents of its copy."""
    if isinstance(original, list):
        original[:] = copy
    elif isinstance(original, dict):
        original.clear()
        original.update(copy)
    else:
        for name in original.__dataclass_fields__:
            object.__setattr__(original, name, getattr(copy, name))
