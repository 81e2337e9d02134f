"""Recording a function's ops, to replay them without Python."""

from __future__ import annotations

import sys

from jiffy import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def compile(fun: Callable[..., Any]) -> _core._Compiled:
    """Makes a function with the same results that, once its signature recurs, runs no Python.

    The signature is the arguments' structure, shapes, strides and dtypes, and the values of Python
    numbers. A new one just runs `fun`, so it costs no compilation. Captured arrays, Modules,
    optimisers and generators are held by reference, and NumPy arguments become Jiffy arrays.

    Rebinding a variable or attribute that `fun` reads is noticed. Other Python state, such as a
    list's or a dict's contents, is frozen, and side effects such as `print` stop. The result's
    `explain()` shows what was recorded.
    """
    if not callable(fun):
        raise TypeError(f"compile: expected a function, got {type(fun).__name__}")
    compiled = _core._compile(fun)
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(fun, name):
            setattr(compiled, name, getattr(fun, name))
    return compiled


compile.__module__ = "jiffy"  # which pickles then name


def reduce(compiled: _core._Compiled) -> Any:
    """By name where `compile` is a decorator, since the name no longer leads to the function."""
    attributes = vars(compiled)
    found: Any = sys.modules.get(attributes.get("__module__", ""))
    for part in attributes.get("__qualname__", "").split("."):
        found = getattr(found, part, None)
    return attributes["__qualname__"] if found is compiled else (compile, (compiled.__wrapped__,))
