"""The parts of taking trees apart and rebuilding them that need Python's own introspection."""

from __future__ import annotations

import dataclasses
from functools import lru_cache, partial
from types import CellType, FunctionType, MethodType
from typing import Any

from jiffy._core import _Compiled
from jiffy._transforms import custom_vjp

_CARRIERS = (FunctionType, MethodType, partial, _Compiled, custom_vjp, list, tuple, dict)


class _Redirector:
    """Copies just those objects through which an original can be reached."""

    def __init__(self, replacements: dict[int, Any]) -> None:
        self.replacements = dict(replacements)

    def __call__(self, value: Any) -> Any:
        if id(value) in self.replacements:
            return self.replacements[id(value)]
        if not isinstance(value, _CARRIERS):
            return value
        self.replacements[id(value)] = value  # which ends a cycle
        self.replacements[id(value)] = result = self.copy(value)
        return result

    def copy(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self.copy_function(value)
        if isinstance(value, MethodType):
            parts = self.changed([value.__func__, value.__self__])
            return MethodType(*parts) if parts else value
        if isinstance(value, partial):
            parts = self.changed([value.func, value.args, value.keywords])
            return partial(parts[0], *parts[1], **parts[2]) if parts else value
        if isinstance(value, _Compiled):  # A copy lives for one call, so it would never replay.
            parts = self.changed([value.__wrapped__])
            return parts[0] if parts else value
        if isinstance(value, custom_vjp):
            parts = self.changed([vars(value)])
            if parts:
                value = object.__new__(custom_vjp)
                vars(value).update(parts[0])
            return value
        if isinstance(value, dict):
            parts = self.changed([*value.values()])
            return dict(zip(value, parts, strict=True)) if parts else value
        parts = self.changed([*value])
        return getattr(value, "_make", type(value))(parts) if parts else value

    def copy_function(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        held = [_contents(cell) for cell in cells]
        parts = self.changed([function.__defaults__, function.__kwdefaults__, *held])
        if not parts:
            return function
        defaults, keyword_defaults, *now_held = parts
        closure = []
        for cell, old, new in zip(cells, held, now_held, strict=True):
            closure.append(CellType(new) if new is not old or old is function else cell)
        result = FunctionType(
            function.__code__, function.__globals__, function.__name__, defaults, tuple(closure)
        )
        result.__kwdefaults__ = keyword_defaults
        result.__dict__.update(function.__dict__)
        for cell in closure:
            if _contents(cell) is function:  # It calls itself.
                cell.cell_contents = result
        return result

    def changed(self, parts: list[Any]) -> list[Any]:
        """The parts redirected, or nothing if they all stay as they are."""
        redirected = [self(part) for part in parts]
        return [] if all(a is b for a, b in zip(parts, redirected, strict=True)) else redirected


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
    return _Redirector(replacements)(function)
