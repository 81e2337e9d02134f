"""The parts of taking trees apart and rebuilding them that need Python's own introspection."""

from __future__ import annotations

import copy
import dataclasses
from functools import lru_cache, partial
from types import CellType, FunctionType, MethodType
from typing import Any

from jiffy._core import _Compiled
from jiffy._transforms import custom_vjp

_CARRIERS = (FunctionType, MethodType, partial, _Compiled, custom_vjp, list, tuple, dict)


def _parts(carrier: Any) -> list[Any]:
    if isinstance(carrier, FunctionType):
        held = map(_contents, carrier.__closure__ or ())
        return [carrier.__defaults__, carrier.__kwdefaults__, *held]
    if isinstance(carrier, MethodType):
        return [carrier.__func__, carrier.__self__]
    if isinstance(carrier, partial):
        return [carrier.func, carrier.args, carrier.keywords]
    if isinstance(carrier, _Compiled):
        return [carrier.__wrapped__]
    if isinstance(carrier, custom_vjp):
        return [*vars(carrier).values()]
    return [*carrier.values()] if isinstance(carrier, dict) else [*carrier]


def _leading_to(originals: dict[int, Any], root: Any) -> set[int]:
    """The ids of the carriers through which `root` reaches an original."""
    holders: dict[int, list[int]] = {id(root): []}
    reaching = []
    carriers = [root]
    for carrier in carriers:
        for part in _parts(carrier):
            if id(part) in originals:
                reaching += [] if originals[id(part)] is part else [id(carrier)]
            elif isinstance(part, _CARRIERS):
                if id(part) not in holders:
                    carriers.append(part)
                holders.setdefault(id(part), []).append(id(carrier))
    found = set()
    while reaching:
        found.add(latest := reaching.pop())
        reaching += holders.pop(latest, ())
    return found


class _Redirector:
    """Copies just those carriers that lead to an original.

    Every cycle passes through a mutable one, whose copy is therefore noted before it is filled.
    """

    def __init__(self, replacements: dict[int, Any], stale: set[int]) -> None:
        self.copies = dict(replacements)
        self.stale = stale

    def __call__(self, value: Any) -> Any:
        if id(value) not in self.copies and id(value) in self.stale:
            self.copies[id(value)] = self.copy(value)
        return self.copies.get(id(value), value)

    def changes(self, value: Any) -> bool:
        return id(value) in self.stale or self.copies.get(id(value), value) is not value

    def copy(self, value: Any) -> Any:
        result: Any
        if isinstance(value, FunctionType):
            return self.copy_function(value)
        if isinstance(value, custom_vjp):
            result = self.copies[id(value)] = object.__new__(type(value))
            vars(result).update({name: self(part) for name, part in vars(value).items()})
            return result
        if isinstance(value, list | dict):
            result = self.copies[id(value)] = copy.copy(value)
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                result[key] = self(part)
            return result
        parts = [self(part) for part in _parts(value)]
        if isinstance(value, MethodType):
            return MethodType(*parts)
        if isinstance(value, partial):
            return partial(parts[0], *parts[1], **parts[2])
        if isinstance(value, _Compiled):  # A copy lives for one call, so it would never replay.
            return parts[0]
        return getattr(value, "_make", type(value))(parts)

    def copy_function(self, function: FunctionType) -> FunctionType:
        old = function.__closure__ or ()
        cells = tuple(CellType() if self.changes(_contents(cell)) else cell for cell in old)
        result = self.copies[id(function)] = FunctionType(
            function.__code__, function.__globals__, function.__name__, None, cells
        )
        for cell, new in zip(old, cells, strict=True):
            if new is not cell:
                new.cell_contents = self(cell.cell_contents)
        result.__defaults__ = self(function.__defaults__)
        result.__kwdefaults__ = self(function.__kwdefaults__)
        result.__dict__.update(function.__dict__)
        return result


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


@lru_cache(maxsize=256)
def field_names(dataclass: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(dataclass))


def redirect(function: Any, replacements: dict[int, Any]) -> Any:
    """`function`, reaching `replacements[id(x)]` wherever it reached `x`.

    This is how the functions that a Module holds reach a copy's parameters, not the original's.
    """
    stale = _leading_to(replacements, function) if isinstance(function, _CARRIERS) else set()
    return _Redirector(replacements, stale)(function)
