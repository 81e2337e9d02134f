"""Finding the variables that a recorded function could read, so that rebinding one is noticed."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from jiffy import _core

Variable = tuple[dict[str, Any] | CellType, str, Any]  # where it is held, its name, its value

_MAX_OBJECTS = 2000  # whose attributes are searched
_LIBRARIES = ("jiffy", "numpy", "builtins")  # whose globals do not change


def _is_library(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in _LIBRARIES


def _cells_of(frames: list[FrameType]) -> dict[int, tuple[CellType, str]]:
    """The cells of the frames' functions. Only the collector leads from a frame to its function."""
    cells = {}
    for frame in frames:
        if not frame.f_code.co_freevars:
            continue
        for held in gc.get_referents(frame):
            if isinstance(held, FunctionType) and held.__code__ is frame.f_code:
                for cell, name in zip(
                    held.__closure__ or (), frame.f_code.co_freevars, strict=True
                ):
                    cells[id(cell)] = cell, name
    return cells


def _surviving(cells: dict[int, tuple[CellType, str]]) -> list[Variable]:
    """Those that outlive the call. The others held its own local variables."""
    unreferenced = (CellType(), "")
    found: list[Variable] = []
    for entry in cells.values():
        if sys.getrefcount(entry[0]) > sys.getrefcount(unreferenced[0]):
            found += [(*entry, value) for value in gc.get_referents(entry[0])]
    return found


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
    cells = _cells_of(frames)
    frames.clear()
    found = _surviving(cells)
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
