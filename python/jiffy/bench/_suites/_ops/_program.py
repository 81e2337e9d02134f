"""A case as one library runs it, inside its worker."""

from __future__ import annotations

import math
import re
from typing import Any, NoReturn

import numpy as np

from ..._adapters import Adapter, Unsupported, leaves, unchanged
from ..._timing import WARM_UP_CALLS, Program
from . import _observe
from ._call import Call, define, unpack, words
from ._dialects import Dialect, dialect_of
from ._large_tensors import lack_of_memory
from ._operands import FLOATS


def program(adapter: Adapter, name: str, inputs: dict[str, Any]) -> Program:
    inputs = unpack(inputs)
    call, backward = Call(**inputs["call"]), inputs.get("backward")
    dialect = dialect_of(adapter)
    adapter.set_float64(call.dtype.endswith("64"))
    adapter.set_training(backward is not None)
    if backward and (dialect.pull is None or call.name in dialect.no_gradient):
        raise Unsupported(f"its {call.name} has no gradient")
    source, scope = call.spell(adapter, dialect)
    if call.large and (reason := lack_of_memory(call.dtype)):
        raise Unsupported(reason)

    arrays = {
        name: place(adapter, call.dtype, value, call.large.get(name))
        for name, value in call.arrays().items()
    }
    # A compiler would work out the draws beforehand if their key were a constant.
    if "key" in words(source):
        arrays["key"] = scope.pop("key")
    body = [*call.gathering(), f"return {source}"]
    if backward:
        body = _backward_body(call, source, backward)
        scope.update(pull=dialect.pull, leaves=leaves)
        for name in backward["operands"]:
            dialect.watch(arrays[name])
        for position, value in enumerate(backward["cotangents"]):
            name = f"cotangent_{position}"
            arrays[name] = place(adapter, call.dtype, value, call.large.get(name))
    compiled = adapter.compile(define(list(arrays), body, scope))

    variables = {**scope, **arrays}
    if backward or adapter.compile is not unchanged:
        variables["compiled"] = compiled
        source = f"compiled({', '.join(arrays)})"
    else:
        exec("\n".join(call.gathering()), variables)

    def refuse(error: Exception) -> NoReturn:
        _refuse(error, call, dialect)

    variables.update(finish=adapter.finish, refuse=refuse)
    statement = f"try: {adapter.finishing(source)}\nexcept Exception as error: refuse(error)"
    used = {name: value for name, value in variables.items() if name in words(statement)}

    def results() -> dict[str, Any]:
        result: Any
        for _ in range(WARM_UP_CALLS if adapter.compile is not unchanged else 1):
            result = None  # A large one must go before the next is made.
            result = eval(source, dict(used))
        if backward:
            return _slopes(adapter, leaves(result[1]), backward, inputs.get("rows"))
        return _outputs(adapter, call, leaves(result), inputs)

    return Program(statement, used.copy, results, shortest_lead_in=1 if call.large else 4)


def _backward_body(call: Call, source: str, backward: dict[str, Any]) -> list[str]:
    primals = ", ".join(backward["operands"])
    cotangents = ", ".join(f"cotangent_{each}" for each in range(len(backward["cotangents"])))
    chosen = ", ".join(f"outputs[{each}]" for each in backward["outputs"])
    forward = [f"outputs = leaves({source})", f"return [{chosen}]"]
    return [
        f"def forward({primals}):",
        *(f"    {line}" for line in (*call.gathering(), *forward)),
        f"return pull(forward, [{primals}], [{cotangents}])",
    ]


def place(adapter: Adapter, dtype: str, value: Any, shape: tuple[int, ...] | None) -> Any:
    if shape is not None and math.prod(shape) != value.size:
        value = np.resize(value, shape)
    if value.dtype.name == ("float32" if dtype == "bfloat16" else dtype):
        return adapter.array_as(value, dtype)
    if value.dtype.kind == "c" and adapter.family == "mxnet":
        raise Unsupported("it has no complex numbers")
    # Positions and masks take whatever width the library gives them.
    return adapter.array(value)


def _refuse(error: Exception, call: Call, dialect: Dialect) -> NoReturn:
    """Tells what a library declines to do from what went wrong."""
    message = f"{type(error).__name__}: {error}"
    # The spellings are known to be right only for the default arguments.
    unusual = call.dtype != "float32" or call.added or call.large
    if unusual or re.search(dialect.refusals, message):
        raise Unsupported(message) from error
    raise error


def _read(adapter: Adapter, value: Any, rows: int | None) -> Any:
    if isinstance(value, (bool, int, float, np.generic)):
        return np.asarray(value)
    # Of a large tensor, the end: the part that a 32-bit position cannot reach.
    return np.asarray(adapter.to_numpy(value if rows is None else value[-rows:]))


def _slopes(
    adapter: Adapter, gradients: list[Any], backward: dict[str, Any], rows: int | None
) -> dict[str, Any]:
    found = {}
    for position, name in enumerate(backward["operands"]):
        if gradients[position] is None:
            raise Unsupported(f"it has no gradient for {name}")
        gradient = _read(adapter, gradients[position], rows)
        found[f"the gradient for {name}"] = _observe.slopes(gradient, name in backward["symmetric"])
    return found


def _outputs(
    adapter: Adapter, call: Call, outputs: list[Any], inputs: dict[str, Any]
) -> dict[str, Any]:
    outputs = [each for each in outputs if each is not None]
    # A time for another precision is not a time for this case.
    precisions = {
        "f": call.dtype if call.dtype in FLOATS else "float32",
        "c": "complex128" if call.dtype == "float64" else "complex64",
    }
    for output, kind in zip(outputs, inputs["kinds"]):  # noqa: B905
        wanted = precisions.get(kind)
        found = adapter.dtype_name(output) if hasattr(output, "dtype") else wanted
        if wanted and found != wanted and "dtype" not in call.added:
            raise Unsupported(f"it gives {found}, not {wanted}")
        if kind == "i" and call.dtype not in FLOATS and found in FLOATS:
            raise Unsupported(f"it gives {found} for integers")
    arrays = [_read(adapter, each, inputs.get("rows")) for each in outputs]
    if "centre" in inputs:
        return _observe.moments(arrays[0], inputs["centre"], inputs["scale"])
    return _observe.values(_observe.promised(call, arrays))
