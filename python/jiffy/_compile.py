"""Recording a function's ops, to replay them without Python."""

from __future__ import annotations

import sys

from jiffy import _core

TYPE_CHECKING = False
if not TYPE_CHECKING:  # Importing `typing` would take longer than all the rest of `import jiffy`.

    def overload(signature):
        return signature


if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, overload


@overload
def compile(fun: Callable[..., Any], *, strict: bool = False) -> _core._Compiled: ...
@overload
def compile(*, strict: bool) -> Callable[[Callable[..., Any]], _core._Compiled]: ...
def compile(fun: Any = None, *, strict: bool = False) -> Any:
    """Makes a function with the same results that, once its signature recurs, runs no Python.

    The signature is the arguments' structure, shapes, strides and dtypes, and the values of Python
    numbers. A new one just runs `fun`, so it costs no compilation. Captured arrays, Modules,
    optimisers and generators are held by reference, and NumPy arguments become Jiffy arrays.

    A change to any Python state that `fun` reads is noticed. If it does something that a replay
    would not, such as printing, it keeps running as plain Python and warns once; with `strict` it
    raises TransformError instead. The result's `explain()` shows what was recorded.
    """
    if fun is None:
        return lambda fun: compile(fun, strict=strict)
    if not callable(fun):
        raise TypeError(f"compile: expected a function, got {type(fun).__name__}")
    look_for_llvm()
    compiled = _core._compile(fun, strict)
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        if hasattr(fun, name):
            setattr(compiled, name, getattr(fun, name))
    return compiled


compile.__module__ = "jiffy"  # which pickles then name


_has_looked_for_llvm = False


def look_for_llvm() -> None:
    """Finds llvmlite, which only another process imports."""
    global _has_looked_for_llvm
    if _has_looked_for_llvm:
        return
    _has_looked_for_llvm = True
    import os
    from importlib.util import find_spec

    try:
        package = find_spec("llvmlite")
    except (ImportError, ValueError):
        package = None
    if package is None or package.origin is None:
        _core._set_llvm_command("llvmlite is not installed")
        return
    python = sys.executable or ""
    if not os.path.basename(python).startswith("python"):  # It is a program that embeds Python.
        python = f"{sys.base_exec_prefix}/bin/python3.{sys.version_info.minor}"
    script = os.path.join(os.path.dirname(__file__), "_llvm.py")
    folder = os.path.dirname(os.path.dirname(package.origin))
    _core._set_llvm_command("", *map(os.fsencode, [python, "-I", "-S", script, folder]))


def report(fun: object, reason: str, file: str, line: int, strict: bool) -> None:
    """Says that a function stays eager. Without a file, the place is that of the user's call."""
    import warnings

    frame: Any = sys._getframe(0)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "jiffy":
        frame = frame.f_back
    if not file:
        file, line = frame.f_code.co_filename, frame.f_lineno
    name = getattr(fun, "__name__", type(fun).__name__)
    message = f"compile: {name} stays eager, because {reason} ({file}:{line})"
    if strict:
        raise _core.TransformError(message)
    warnings.warn_explicit(message, RuntimeWarning, file, line)


def _compile_strictly(fun: Callable[..., Any]) -> _core._Compiled:
    return compile(fun, strict=True)


def reduce(compiled: _core._Compiled) -> Any:
    """By name where `compile` is a decorator, since the name no longer leads to the function."""
    attributes = vars(compiled)
    found: Any = sys.modules.get(attributes.get("__module__", ""))
    for part in attributes.get("__qualname__", "").split("."):
        found = getattr(found, part, None)
    if found is compiled:
        return attributes["__qualname__"]
    return _compile_strictly if compiled._strict else compile, (compiled.__wrapped__,)
