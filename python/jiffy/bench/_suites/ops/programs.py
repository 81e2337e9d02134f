"""One call of an op as a library runs it inside its worker, and what is compared of its results."""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from ..._adapters import Adapter, Dialect, Unsupported, dtype_name, leaves, unchanged
from ..._machine import available_bytes
from ..._program import WARM_UP_CALLS, Program
from ..._wording import joined
from ..digests import digest
from .inputs import FLOATS

SIZE = (128, 128)
LARGE_ELEMENTS = 2**32
"""With `--int64-tensor`. No 32-bit position can span them."""
_LARGE_ARRAYS = 6  # Two operands, a cotangent, a result and two gradients.
_DIRECTIONS = 3


def lack_of_memory(dtype: str) -> str:
    """Why one more library cannot hold a case of large tensors, or "" if it can."""
    needed, available = _LARGE_ARRAYS * LARGE_ELEMENTS * int(dtype[-2:]) // 8, available_bytes()
    need = f"tensors of 2**32 {dtype} need {needed / 2**30:.0f} GiB for each library"
    return f"{need}, and {available / 2**30:.0f} GiB are available" if needed > available else ""


def flattened(arguments: Mapping[str, Any], kind: type = np.ndarray) -> dict[str, Any]:
    """The values of a kind, each by a name of its own: those in a list `x` are `x_0` and so on."""
    found: dict[str, Any] = {}
    for name, value in arguments.items():
        is_list = isinstance(value, list)
        found |= {f"{name}_{i}": x for i, x in enumerate(value)} if is_list else {name: value}
    return {name: value for name, value in found.items() if isinstance(value, kind)}


@dataclass
class Call:
    """It can be sent to a worker, and spelt for any library."""

    name: str
    aliases: tuple[str, ...]
    dtype: str
    arguments: dict[str, Any]
    """By Jiffy's names for them. Arrays are NumPy's, alone or in a list."""
    passing: str
    """The source of the arguments in Jiffy's own call, such as `x, *arrays, axis=axis`."""
    inputs: str
    """What `<inputs>` stands for in a `Dialect`."""
    writes: str = ""
    """The argument that holds the result, if the op returns none."""
    added: tuple[str, ...] = ()
    """The arguments that the user chose, which a library may have no place for."""
    large: dict[str, Any] = field(default_factory=dict)
    """For large tensors: the shape to which each array is tiled, and any other argument's value."""

    @property
    def arrays(self) -> dict[str, Any]:
        return flattened(self.arguments)

    def gathering(self) -> list[str]:
        """Statements that put the lists back together from the names of `arrays`."""
        statements = []
        for name, value in self.arguments.items():
            if isinstance(value, list) and (own := flattened({name: value})):
                items = {f"{name}_{i}": item for i, item in enumerate(value)}
                sources = [key if key in own else repr(item) for key, item in items.items()]
                statements.append(f"{name} = [{joined(sources)}]")
        return statements

    def spell(self, adapter: Adapter, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """An expression for the result, and the names that it needs apart from the arrays."""
        scope = {"xp": adapter.namespace, **dialect.names, **self.arguments, **self.large}
        if isinstance(scope.get("dtype"), str):
            scope["dtype"] = adapter.dtype(scope["dtype"])
        if self.name not in dialect.spellings:
            source = f"function({self.passing})"
            scope["function"] = self._function(adapter)
            return f"({source}, {self.writes})[1]" if self.writes else source, scope
        if (spelling := dialect.spellings[self.name]) is None:
            raise Unsupported(f"it has nothing that does what {self.name} does")
        spelling = spelling.replace("<inputs>", self.inputs)
        # A spelling ends in `...` if the rest of the keywords can be passed on as they are.
        missing = [name for name in self.added if name not in _words(spelling)]
        if missing and ", ...)" not in spelling:
            raise Unsupported(f"its {self.name} has no place for {missing[0]}")
        return spelling.replace(", ...)", "".join(f", {x}={x}" for x in missing) + ")"), scope

    def _function(self, adapter: Adapter) -> Any:
        # A namesake among another library's distributions is seldom called in the same way.
        if adapter.family == "jiffy" or not self.name.startswith("random."):
            for name in (self.name, *self.aliases):
                with contextlib.suppress(Unsupported):
                    return adapter.function(name)
        raise Unsupported(f"it has no {self.name}")

    def place(self, adapter: Adapter, name: str, value: Any) -> Any:
        """One of the call's arrays, as the library's own."""
        if name in self.large and math.prod(self.large[name]) != value.size:
            value = np.resize(value, self.large[name])
        if value.dtype.name == ("float32" if self.dtype == "bfloat16" else self.dtype):
            return adapter.array_as(value, self.dtype)
        if value.dtype.kind == "c" and adapter.family == "mxnet":
            raise Unsupported("it has no complex numbers")
        return adapter.array(value)  # Positions and masks take the width that the library likes.

    def promised(self, outputs: list[Any]) -> list[Any]:
        """All that the op promises of its outputs, and nothing that it leaves open: the signs and
        order of vectors, the order within a partition, and unset memory."""
        outputs = [np.asarray(x, np.float64) if x.dtype.kind == "f" else x for x in outputs]
        first, axis = outputs[0], self.arguments.get("axis", -1)
        if self.name in ("empty", "empty_like"):
            return [np.zeros_like(first)]
        if self.name == "argpartition":
            first = np.take_along_axis(self.arguments["x"], first.astype(np.int64), axis)
        if self.name in ("partition", "argpartition"):
            cuts = np.sort(np.atleast_1d(self.arguments["kth"]) % first.shape[axis])
            parts = np.split(first, np.stack([cuts, cuts + 1], axis=1).reshape(-1), axis)
            return [np.concatenate([np.sort(part, axis) for part in parts], axis)]
        if self.name == "unique_values":
            return [np.sort(first)]
        if self.name in ("linalg.eig", "linalg.eigh", "linalg.eigvals"):
            matrices = [(v * first[..., None, :]) @ np.linalg.inv(v) + 0j for v in outputs[1:]]
            return [np.sort(first + 0j), *matrices]
        if self.name == "linalg.svd" and len(outputs) > 1:
            left, values, right = outputs
            count = values.shape[-1]
            return [values, (left[..., :count] * values[..., None, :]) @ right[..., :count, :]]
        if self.name == "linalg.qr":
            return [np.abs(outputs[-1]), *(first @ r for r in outputs[1:])]
        # Its residuals and singular values are given or not, according to the driver.
        return outputs[:1] if self.name == "linalg.lstsq" else outputs


def define(parameters: Iterable[str], body: list[str], scope: Mapping[str, Any]) -> Any:
    """A function from source. Wrappers around the op would be timed along with it."""
    exec("\n    ".join([f"def call({joined(parameters)}):", *body]), names := dict(scope))
    return names["call"]


def _words(source: str) -> set[str]:
    """The variables that source may read."""
    return set(re.findall(r"(?<![.\w])[^\W\d]\w*\b(?!=[^=])", source))


def digests(outputs: list[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for position, output in enumerate(outputs):
        kind = {"b": "bool", "f": "floats", "c": "complex numbers"}.get(output.dtype.kind, "int")
        found |= digest(output, kind, f"result {position + 1}" if position else "result")
    return found


def moments(draws: Any, centre: Any, scale: Any) -> dict[str, Any]:
    """Two moments of random draws, which are squashed first, since Cauchy's have none."""
    squashed = np.arctan((np.asarray(draws, np.float64) - centre) / scale)
    both = np.array([squashed.mean(), np.square(squashed).mean()])
    return {f"a sample with shape {squashed.shape}": True, "a moment of the draws": both}


@functools.lru_cache(maxsize=8)
def directions(shape: tuple[int, ...], symmetric: bool) -> Any:
    """Along these, a gradient is compared with finite differences."""
    stack = np.random.RandomState(99).standard_normal((_DIRECTIONS, *shape))
    return stack + stack.swapaxes(-1, -2) if symmetric else stack


def program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    """A backward case's inputs have `cotangents` by output, and `primals`, which says of each
    operand that gets a gradient whether it is symmetric."""
    call, primals, dialect = Call(**inputs["call"]), inputs.get("primals"), adapter.dialect()
    adapter.set_float64(call.dtype.endswith("64"))
    adapter.set_training(bool(primals))
    if primals and (dialect.pull is None or call.name in dialect.no_gradient):
        raise Unsupported(f"its {call.name} has no gradient")
    source, scope = call.spell(adapter, dialect)
    if call.large and (reason := lack_of_memory(call.dtype)):
        raise Unsupported(reason)

    arrays = {name: call.place(adapter, name, value) for name, value in call.arrays.items()}
    # A compiler would work out the draws beforehand if their key were a constant.
    if "key" in _words(source):
        arrays["key"] = scope.pop("key")
    body = [*call.gathering(), f"return {source}"]
    if primals:
        for name in primals:
            dialect.watch(arrays[name])
        cotangents = {f"cotangent_{i}": each for i, each in inputs["cotangents"]}
        arrays |= {name: call.place(adapter, name, each) for name, each in cotangents.items()}
        chosen = joined(f"outputs[{i}]" for i, _ in inputs["cotangents"])
        forward = [*call.gathering(), f"outputs = leaves({source})", f"return [{chosen}]"]
        body = [f"def forward({joined(primals)}):", *(f"    {line}" for line in forward)]
        body.append(f"return pull(forward, [{joined(primals)}], [{joined(cotangents)}])")
        scope.update(pull=dialect.pull, leaves=leaves)

    def refuse(error: Exception) -> NoReturn:
        """Tells what a library declines to do from what went wrong."""
        message = f"{type(error).__name__}: {error}"
        # The spellings are known to be right only for the default arguments.
        unusual = call.dtype != "float32" or call.added or call.large
        if unusual or re.search(dialect.refusals, message):
            raise Unsupported(message) from error
        raise error

    variables = {**scope, **arrays, "finish": adapter.finish, "refuse": refuse}
    if primals or adapter.compile is not unchanged:
        variables["compiled"] = adapter.compile(define(arrays, body, scope))
        source = f"compiled({joined(arrays)})"
    else:
        exec("\n".join(call.gathering()), variables)
    statement = f"try: {adapter.finishing(source)}\nexcept Exception as error: refuse(error)"
    used = {name: value for name, value in variables.items() if name in _words(statement)}

    def read(value: Any) -> Any:
        if isinstance(value, (bool, int, float, np.generic)):
            return np.asarray(value)
        # Of a large tensor, the end: the part that a 32-bit position cannot reach.
        return np.asarray(adapter.to_numpy(value[-SIZE[0] :] if call.large else value))

    def slopes(name: str, gradient: Any) -> Any:
        if gradient is None:
            raise Unsupported(f"it has no gradient for {name}")
        gradient = read(gradient)
        products = directions(gradient.shape, inputs["primals"][name]) * gradient
        return products.reshape(_DIRECTIONS, -1).sum(axis=1)

    def results() -> dict[str, Any]:
        result: Any
        for _ in range(WARM_UP_CALLS if adapter.compile is not unchanged else 1):
            result = None  # A large one must go before the next is made.
            result = eval(source, dict(used))
        if primals:
            gradients = leaves(result[1])
            return {f"the gradient for {x}": slopes(x, gradients[i]) for i, x in enumerate(primals)}
        outputs = [each for each in leaves(result) if each is not None]
        _require_precision(call, outputs, inputs["kinds"])
        if "centre" in inputs:
            return moments(read(outputs[0]), inputs["centre"], inputs["scale"])
        return digests(call.promised([*map(read, outputs)]))

    return Program(statement, used.copy, results, shortest_lead_in=1 if call.large else 4)


def _require_precision(call: Call, outputs: list[Any], kinds: list[str]) -> None:
    """A time for another precision is not a time for this case."""
    precisions = {"f": call.dtype if call.dtype in FLOATS else "float32"}
    precisions["c"] = "complex128" if call.dtype == "float64" else "complex64"
    for output, kind in zip(outputs, kinds):  # noqa: B905
        wanted = precisions.get(kind)
        found = dtype_name(output) if hasattr(output, "dtype") else wanted
        if wanted and found != wanted and "dtype" not in call.added:
            raise Unsupported(f"it gives {found}, not {wanted}")
        if kind == "i" and call.dtype not in FLOATS and found in FLOATS:
            raise Unsupported(f"it gives {found} for integers")
