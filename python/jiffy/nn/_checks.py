"""Checking the arguments of layers and losses, and preparing their inputs."""

from __future__ import annotations

from jiffy import _core, random
from jiffy._core import asarray, bfloat16, float16, float32, float64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FLOATS = (float32, float64, float16, bfloat16)
_WEAK = _core._result_type(1.0)


def publish(namespace: dict[str, Any]) -> None:
    """Makes pickles name jiffy.nn for a file's public objects, so the file is free to move."""
    for name, value in namespace.items():
        if name[0] != "_" and getattr(value, "__module__", None) == namespace["__name__"]:
            value.__module__ = "jiffy.nn"


def integer(owner: str, name: str, value: Any, least: int | None = 1) -> int:
    try:  # Every array has the method, and `int` would round a float one.
        whole: int | None = None if isinstance(value, bool) else value.__index__()
    except (AttributeError, TypeError):
        whole = None
    if whole is None:
        raise TypeError(f"{owner}: {name} must be an integer, got {value!r}")
    if least is not None and whole < least:
        raise ValueError(f"{owner}: {name} must be at least {least}, got {whole}")
    return whole


def integers(owner: str, name: str, value: Any, count: int, least: int = 1) -> tuple[int, ...]:
    """One integer for each of `count` axes, from as many or from one."""
    values = value if isinstance(value, (tuple, list)) else [value] * count
    if len(values) != count:
        raise ValueError(f"{owner}: {name} must be an integer or {count} of them, got {value!r}")
    return tuple(integer(owner, name, each, least) for each in values)


def number(
    owner: str, name: str, value: Any, least: float = -float("inf"), most: float = float("inf")
) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{owner}: {name} must be a number, got {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{owner}: {name} must be from {least} to {most}, got {value}")
    return float(value)


def float_dtype(owner: str, dtype: Any) -> None:
    if dtype not in FLOATS:
        raise TypeError(f"{owner}: dtype must be a float, got {dtype}")


def generator(owner: str, rng: random.Generator | None) -> random.Generator:
    """`rng`, or the default generator. A seed is refused: it would give each layer alike."""
    if not isinstance(rng, random.Generator | None):
        raise TypeError(f"{owner}: rng must come from jiffy.random.default_rng, got {rng!r}")
    return random._default if rng is None else rng


def widened(owner: str, x: Any) -> tuple[Any, _core.DType | None]:
    """`x` in float32 or float64, and the half-precision dtype that a result goes back to."""
    x = asarray(x)
    dtype = x.dtype
    if dtype is float32 or dtype is float64:
        return x, None
    if dtype.kind == "c":
        raise TypeError(f"{owner}: expected real numbers, got {dtype}")
    return (x.astype(float32), dtype) if dtype in FLOATS else (x * 1.0, None)


def dtype_of(x: Any) -> _core.DType:
    """Unlike `x.dtype`, it makes weak arrays if `x` is weak, and so widens nothing."""
    dtype: _core.DType = x.dtype
    if dtype is float64 and (x.values if type(x) is _core.Ragged else x).weak_type:
        return _WEAK
    return dtype


def beside(x: Any, value: Any) -> Any:
    """`value` as an array in the float dtype of `x`. A weak `x` gives way to it instead."""
    dtype = dtype_of(x)
    return _core.multiply(value, 1.0) if dtype is _WEAK else asarray(value, dtype)


def is_row(x: object) -> bool:
    """Whether an array is the stand-in for a Ragged's rows, which passes for an Array."""
    return type(x) is not _core.Array and isinstance(x, _core.Array)


def changed(**settings: tuple[Any, Any]) -> str:
    """For a repr: ', name=value' for each (value, default) that differ."""
    return "".join(f", {k}={now!r}" for k, (now, usual) in settings.items() if now != usual)


def dtype_setting(weight: _core.Array | None) -> str:
    return "" if weight is None or weight.dtype is float32 else f", dtype={weight.dtype}"


def compact(values: Any) -> Any:
    """For a repr: one value for all axes, if they have the same."""
    return values[0] if isinstance(values, tuple) and len(set(values)) == 1 else values
