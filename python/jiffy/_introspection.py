"""The parts of taking trees apart and copying them that need Python's own introspection."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from jiffy import _compile, _core

_Module = TypeVar("_Module", bound=_core._ModuleBase)


@lru_cache(maxsize=256)
def field_names(dataclass: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(dataclass))


def compile_like(model: _core._Compiled, function: Callable[..., Any]) -> _core._Compiled:
    return _compile.compile(function, strict=model._strict)


def deep_copy(module: _Module, memo: dict[int, Any]) -> _Module:
    """What `copy.deepcopy` would make, but with closures and weak references that follow it."""
    is_outermost = id(deep_copy) not in memo
    originals = memo.setdefault(id(memo), [])  # deepcopy's own list of all that it has copied
    start = len(originals)
    memo[id(deep_copy)] = deep_copy
    try:
        twin: _Module = copy._reconstruct(module, memo, *module.__reduce_ex__(4))  # type: ignore[attr-defined]
    finally:
        if is_outermost:
            del memo[id(deep_copy)]
    if is_outermost:
        copied = (module, *originals[start:])
        _core._repoint_deep_copies(copied, tuple(memo.get(id(x), x) for x in copied))
    return twin
