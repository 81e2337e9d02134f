"""From a dict of inputs to a call, by the op's signature."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import UsageError
from .._large import rounded
from ._call import Call
from ._listing import Op
from ._operands import ANY, COMPLEX, FLOATS, MASK, Operand, Shape
from ._table import DEFAULTS, DTYPE, WRITES

Parameter = inspect.Parameter

# What opperf, NumPy and PyTorch call the first and second operands.
_OPERANDS = dict.fromkeys(("data", "lhs", "a", "A", "x", "x1", "input"), 0) | dict.fromkeys(
    ("rhs", "b", "B", "y", "x2", "other"), 1
)
# A function without types has only its parameters' names to tell a tuple from a shape.
_NOT_ARRAYS = {"axis", "axes", "dim", "dims", "shape", "size", "stride", "padding", "dilation"}


def parameters_of(op: Op) -> Mapping[str, Parameter]:
    try:
        return inspect.signature(op.function).parameters
    except (TypeError, ValueError):  # Some built-in functions have none.
        return {"arguments": Parameter("arguments", Parameter.VAR_KEYWORD)}


def _is_required(parameter: Parameter) -> bool:
    variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not variadic


def defaults_of(op: Op) -> dict[str, Any]:
    """The table's inputs, and `ANY` for the required parameters that it leaves out."""
    if not op.category or op.name not in DEFAULTS:
        return {}
    required = [name for name, parameter in parameters_of(op).items() if _is_required(parameter)]
    return dict.fromkeys(required, ANY) | DEFAULTS[op.name]


def renamed(op: Op, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs under the op's own names for them."""
    parameters = parameters_of(op)
    names = list(parameters)
    open_ended = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    found: dict[str, Any] = {}
    for given, value in inputs.items():
        name = given
        if given not in parameters and not open_ended:
            if not op.category or _OPERANDS.get(given, len(names)) >= len(names):
                raise UsageError(f"{op.name} has no parameter {given!r}: it has {', '.join(names)}")
            name = names[_OPERANDS[given]]
        if name in found:
            raise UsageError(f"{op.name} is given its parameter {name!r} twice")
        found[name] = value
    return found


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and all(
        isinstance(each, (int, np.integer)) and not isinstance(each, bool) for each in value
    )


def _is_array(value: Any) -> bool:
    return not isinstance(value, (type, np.generic)) and hasattr(value, "__array__")


def interpreted(op: Op, inputs: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    """A user's inputs, with each shape as an `Operand`, and each list of numbers as an array."""
    return {name: _interpret(op, name, x, dtype) for name, x in renamed(op, inputs).items()}


def _interpret(op: Op, name: str, value: Any, dtype: str) -> Any:
    default, kind = defaults_of(op).get(name), op.types.get(name)
    parameter = parameters_of(op).get(name)
    several = isinstance(default, list) and isinstance(default[-1], Operand)
    if several or (parameter is not None and parameter.kind is Parameter.VAR_POSITIONAL):
        if not isinstance(value, (list, tuple)) or _is_shape(value):
            raise UsageError(f"{op.name} takes a list of shapes or arrays for {name}")
        model = default[-1] if isinstance(default, list) else ANY
        return [_array(op, name, item, model, dtype) for item in value]
    if isinstance(default, Operand):
        return _array(op, name, value, default, dtype)
    if kind is None:
        takes_array = name not in _NOT_ARRAYS
    else:
        takes_array = kind.startswith(("_ArrayLike", "Array")) and "dict" not in kind
    if _is_array(value) or (takes_array and name not in ("repeats", "q", "bins", "obj")):
        return _array(op, name, value, MASK if name == "where" else ANY, dtype)
    if name == "dtype" and op.category and value is not None:
        return str(importlib.import_module("jiffy").dtype(value).name)
    return value


def _array(op: Op, name: str, value: Any, model: Operand, dtype: str) -> Any:
    if _is_shape(value):
        if any(extent < 0 for extent in value):
            raise UsageError(f"{op.name}: the shape {value} for {name} has a negative extent")
        shape = tuple(map(int, value))
        return replace(model, shape=lambda size: shape)
    if isinstance(value, list) and not op.category and any(map(_is_array, value)):
        return [_array(op, name, item, model, dtype) for item in value]
    if isinstance(value, list):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise UsageError(f"{op.name}: the list for {name} must hold numbers")
        real = model.make((2, 2), "float32", 0).dtype.kind == "f" and array.dtype.kind != "c"
        return rounded(array, dtype) if real else array
    if _is_array(value):
        short = "bfloat16" in str(getattr(value, "dtype", ""))
        array = np.asarray(value.astype("float32") if short else value)
        return rounded(array, dtype) if array.dtype.kind == "f" and dtype in FLOATS else array
    return value


def operands_of(inputs: Mapping[str, Any]) -> dict[str, Operand]:
    """By the names that `Call.arrays` gives them."""
    found = {name: value for name, value in inputs.items() if isinstance(value, Operand)}
    for name, value in inputs.items():
        if isinstance(value, list):
            found |= {f"{name}_{i}": x for i, x in enumerate(value) if isinstance(x, Operand)}
    return found


def exists_in(op: Op, dtype: str, replaced: Collection[str] = ()) -> bool:
    """Whether the default inputs can be had in a dtype."""
    inputs = {name: value for name, value in defaults_of(op).items() if name not in replaced}
    operands = operands_of(inputs).values()
    drawn = op.category == "Random" and "dtype" in inputs
    if drawn or COMPLEX in operands or op.name == "complex":
        return dtype in ("float32", "float64")
    return dtype in FLOATS or not any(each.fractional for each in operands)


def bind(op: Op, inputs: Mapping[str, Any], size: Shape, dtype: str) -> Call:
    """Makes the arrays, and passes by position whatever is required or has to be."""
    seeds = iter(range(1 << 30))

    def make(value: Any) -> Any:
        if isinstance(value, Operand):
            return value.make(size, dtype, next(seeds))
        if isinstance(value, list):
            return [make(item) for item in value]
        return dtype if value is DTYPE else value

    arguments, passing = {}, []
    by_position = True
    parameters = parameters_of(op)
    for name, parameter in parameters.items():
        required = _is_required(parameter)
        if name not in inputs or parameter.kind is Parameter.VAR_KEYWORD:
            if required:
                raise UsageError(f"{op.name} needs an input for its parameter {name!r}")
            by_position = False
            continue
        arguments[name] = make(inputs[name])
        if parameter.kind is Parameter.VAR_POSITIONAL:
            passing.append(f"*{name}")
            continue
        by_position &= parameter.kind is Parameter.POSITIONAL_ONLY or (
            required and parameter.kind is not Parameter.KEYWORD_ONLY
        )
        passing.append(name if by_position else f"{name}={name}")
    for name in [name for name in inputs if name not in arguments]:
        if not (isinstance(name, str) and name.isidentifier()):
            raise UsageError(f"{name!r} cannot be the name of a parameter")
        arguments[name] = make(inputs[name])
        passing.append(f"{name}={name}")
    writes = WRITES.get(op.name, "") if op.category else ""
    return Call(list(op.names), dtype, arguments, passing, writes=writes)


def filled(op: Op, size: Shape) -> dict[str, Any]:
    """The default inputs at a size."""
    return {name: x(size) if callable(x) else x for name, x in defaults_of(op).items()}
