"""An op's forward and backward cases, with results from NumPy in float64."""

from __future__ import annotations

import dataclasses
import importlib
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._adapters import Adapter, Unsupported, leaves
from .. import Case
from .._large import rounded, tolerance
from . import _large_tensors, _observe
from ._binding import bind, filled, operands_of
from ._call import Call, define, pack
from ._dialects import dialect_of
from ._listing import Op
from ._operands import FLOATS, Shape
from ._table import DIFFERENTIATED_OUTPUT, NO_GRADIENT, WRITES

SIZE = (128, 128)

# Truncation errors of about its square, and rounding errors of 1e-16 over it.
_STEP = 1e-6

Reference = Callable[[Mapping[str, Any]], list[Any]]


def adapter_of(family: str) -> Adapter:
    adapter: Adapter = importlib.import_module(f"..._adapters._{family}", __package__).ADAPTER
    return adapter


def reference_in(family: str, call: Call) -> Reference:
    """The op in float64, as a function from its arrays by name to a list of outputs."""
    adapter = adapter_of(family)
    dialect = dialect_of(adapter)
    dialect = dataclasses.replace(dialect, spellings={**dialect.spellings, **dialect.reference})
    source, scope = call.spell(adapter, dialect)
    if call.arguments.get("dtype") in FLOATS:
        scope["dtype"] = adapter.dtype("float64")
    function = define(list(call.arrays()), [*call.gathering(), f"return {source}"], scope)

    def reference(arrays: Mapping[str, Any]) -> list[Any]:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            result = function(**{name: adapter.array(_widened(x)) for name, x in arrays.items()})
        return [np.asarray(each) for each in leaves(result)]

    return reference


def _widened(array: Any) -> Any:
    return array.astype({"f": np.float64, "c": np.complex128}.get(array.dtype.kind, array.dtype))


def _reference(call: Call) -> tuple[Reference, list[Any]]:
    try:
        reference = reference_in("numpy", call)
        return reference, reference(call.arrays())
    except (Unsupported, TypeError, AttributeError):
        # An argument that NumPy lacks, such as a convolution's stride, or else an old NumPy.
        reference = reference_in("jiffy", call)
        return reference, reference(call.arrays())


def cases_of(
    op: Op,
    dtype: str,
    size: Shape = SIZE,
    chosen: Mapping[str, Any] | None = None,
    *,
    backward: bool = True,
    large: bool = False,
) -> list[Case]:
    """The forward case, and the backward one if there is a gradient.

    With `large`, none unless the result is known from that of the small inputs.
    """
    inputs = filled(op, size) | dict(chosen or {})
    call = dataclasses.replace(bind(op, inputs, size, dtype), added=list(chosen or ()))
    reference, outputs = _reference(call)
    common: dict[str, Any] = {}
    if large:
        if not repeats_by_rows(op, dtype):
            return []
        size = _large_tensors.size_for(size)
        call.large = resized(op, size)
        common["rows"] = SIZE[0]

    def case(name: str, fields: dict[str, Any], expected: Any, allowed: Any, **more: Any) -> Case:
        packed = pack({"call": vars(call), **common, **fields})
        return Case(name, packed, expected, group=op.category, tolerance=allowed, **more)

    cases = [case(op.name, *_forward(call, outputs))]
    if backward and may_have_gradient(op):
        found = _backward(call, operands_of(inputs), reference, outputs)
        if found and large:
            for position, cotangent in enumerate(found[0]["backward"]["cotangents"]):
                call.large[f"cotangent_{position}"] = (size[0], *cotangent.shape[1:])
            # The gradient of an operand that is not tiled adds up over all the rows.
            if not set(found[0]["backward"]["operands"]) <= set(call.large):
                found = None
        if found:
            cases.append(case(f"{op.name} backward", *found, left_out=("numpy",)))
    return cases


def may_have_gradient(op: Op) -> bool:
    return not (op.name in NO_GRADIENT or op.name in WRITES or op.category == "Random")


def _forward(call: Call, outputs: list[Any]) -> tuple[dict[str, Any], Any, Any]:
    fields: dict[str, Any] = {"kinds": [each.dtype.kind for each in outputs]}
    if call.name.startswith("random."):
        draws = outputs[0].astype(np.float64)
        low, centre, high = np.percentile(draws, [10, 50, 90]).tolist()
        fields |= {"centre": centre, "scale": (high - low) / 3 or 1.0}
        # Each moment's terms deviate by less than 1, so this is over five standard errors.
        allowed = (0.0, 7 / math.sqrt(draws.size))
        return fields, _observe.moments(draws, centre, fields["scale"]), allowed
    promised = _observe.promised(call, outputs)
    real = [np.abs(each).ravel() for each in promised if each.dtype.kind in "fc"]
    allowed = tolerance(np.concatenate(real) if real else promised[0], call.dtype, 1.0)
    return fields, _observe.values(promised), allowed


def _backward(
    call: Call, operands: Mapping[str, Any], reference: Reference, outputs: list[Any]
) -> tuple[dict[str, Any], Any, Any] | None:
    """Central differences of the outputs' product with the cotangents, along a few directions."""
    real = [position for position, each in enumerate(outputs) if each.dtype.kind == "f"]
    if call.name in DIFFERENTIATED_OUTPUT and len(outputs) > 1:
        real = [DIFFERENTIATED_OUTPUT[call.name]]
    if call.dtype not in FLOATS or not real:
        return None
    random = np.random.RandomState(98)
    cotangents = {i: rounded(random.standard_normal(outputs[i].shape), call.dtype) for i in real}
    if call.name == "partition":
        # Alike along the axis, since the order there is the library's own.
        axis = call.arguments.get("axis", -1)
        cotangents[0] = np.repeat(cotangents[0].take([0], axis), outputs[0].shape[axis], axis)
    arrays = call.arrays()

    def slope(name: str, direction: Any) -> float:
        after, before = (
            reference({**arrays, name: arrays[name] + step * direction}) for step in (_STEP, -_STEP)
        )
        change = sum(np.nansum((after[i] - before[i]) * each) for i, each in cotangents.items())
        return float(change) / (2 * _STEP)

    expected, symmetric = {}, []
    for name, array in arrays.items():
        operand = operands.get(name)
        if array.dtype.kind != "f" or (operand and operand.constant):
            continue
        if operand and operand.symmetric:
            symmetric.append(name)
        slopes = [slope(name, each) for each in _observe.directions(array.shape, name in symmetric)]
        if any(slopes):
            expected[name] = np.array(slopes)
    if not expected:
        return None
    backward = {
        "operands": list(expected),
        "symmetric": symmetric,
        "outputs": real,
        "cotangents": list(cotangents.values()),
    }
    # Differences are good to some six digits, whatever the dtype.
    precision = "float32" if call.dtype == "float64" else call.dtype
    relative, absolute = tolerance(np.concatenate(list(expected.values())), precision)
    named = {f"the gradient for {name}": slopes for name, slopes in expected.items()}
    return {"backward": backward}, named, (3 * relative, 3 * absolute)


def resized(op: Op, size: Shape) -> dict[str, Any]:
    """A `Call.large`: what differs at a size from the default one."""
    small, inputs = filled(op, SIZE), filled(op, size)
    plain = {name: value for name, value in inputs.items() if value != small[name]}
    operands = operands_of(inputs).items()
    return plain | {name: x.shape(size) for name, x in operands if x.shape(size) != x.shape(SIZE)}


def repeats_by_rows(op: Op, dtype: str) -> bool:
    """Whether the op treats each row by itself, so that tiling the inputs tiles the outputs."""
    call = bind(op, filled(op, SIZE), SIZE, dtype)
    small = _reference(call)[1]
    call.large = resized(op, (2 * SIZE[0], SIZE[1]))
    if not call.large or any(each.shape[:1] != SIZE[:1] for each in small):
        return False
    tiled = {name: np.resize(x, call.large.get(name, x.shape)) for name, x in call.arrays().items()}
    try:
        doubled = reference_in("numpy", call)(tiled)
    except (Unsupported, TypeError, AttributeError, ValueError):
        return False
    arbitrary = op.category == "Random" or op.name.startswith("empty")
    return all(
        twice.shape == (2 * SIZE[0], *once.shape[1:])
        and (arbitrary or np.allclose(twice[SIZE[0] :], once, equal_nan=True))
        for once, twice in zip(small, doubled, strict=True)
    )
