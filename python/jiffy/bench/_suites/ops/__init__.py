"""Ops: each op in Jiffy's list, forward and backward, with results from NumPy in float64.

`listing` reads the list, `inputs` gives the inputs, and a worker runs one of `programs`.
"""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._adapters import Function, Unsupported, leaves, load
from ..._adapters.numpy import REFERENCE_OPS
from ..._libraries import EVERY_MODE
from ..._wording import joined
from .. import Case, Suite, UsageError
from ..digests import rounded, tolerance
from . import programs
from .inputs import ANY, DIFFERENTIATED_OUTPUT, DTYPES, FLOATS, NO_GRADIENT, WRITES, Operand, Shape
from .listing import Op, listed, select
from .programs import SIZE, Call, define, flattened

_STEP = 1e-6  # Truncation errors of about its square, and rounding errors of 1e-16 over it.
_BACKWARD = (
    "A backward row times the forward call too, and then the pullback of a given cotangent "
    "to each real operand. Random draws, writes in place and complex numbers go forward only."
)

OPS = Suite("ops", "Ops", EVERY_MODE, list, programs.program, block_seconds=0.002, summarise=True)
"""The suite without its cases, which is all that a worker needs."""


def checked_dtype(dtype: object) -> str:
    """The name of a dtype that ops can be timed in, given as a name or as any library's dtype."""
    name = getattr(dtype, "__name__", None) or str(getattr(dtype, "name", dtype))
    if (name := name.rpartition(".")[2].strip().lower()) not in DTYPES:
        raise UsageError(f"ops cannot be timed in {dtype!r}: choose from {joined(DTYPES)}")
    return name


def suite_for(dtype: str = "float32", large: bool = False, only: Collection[str] = ()) -> Suite:
    """The suite in a dtype, on large tensors, or for some ops and categories alone."""
    dtype = checked_dtype(dtype)
    names = [name for name in ",".join(only).split(",") if name.strip()]
    ops, notes = select(names) if names else listed(), []
    if large and (reason := programs.lack_of_memory(dtype)):
        raise UsageError(reason)
    conditions: dict[str, Function] = {
        "": lambda op: op.is_covered,
        f" in {dtype}": lambda op: op.exists_in(dtype),
        " on large tensors": lambda op: not large or repeats_by_rows(op, dtype),
    }
    for where, is_met in conditions.items():
        if left := [op.name for op in ops if not is_met(op)]:
            notes.append(f"Not covered{where}: {joined(left)}.")
            ops = [op for op in ops if op.name not in left]
    if not ops:
        raise UsageError(f"no op is left to time. {' '.join(notes)}")

    def cases() -> list[Case]:
        # `jiffy compare` pairs rows by their names.
        suffix = f", {dtype}" * (dtype != "float32") + ", large" * large
        found = [case for op in ops for case in cases_of(op, dtype, large=large)]
        return [replace(case, name=case.name + suffix) for case in found]

    size = "2**32 elements" if large else joined(SIZE, "x")
    inputs = f"Operands are {dtype}, and {size} where the op allows."
    return replace(OPS, plan=cases, notes=(inputs, _BACKWARD, *notes))


def reference_in(family: str, call: Call) -> Function:
    """The op in float64, as a function from its arrays by name to a list of outputs."""
    dialect = (adapter := load(f".{family}")).dialect()
    dialect.spellings = {**dialect.spellings, **(REFERENCE_OPS if family == "numpy" else {})}
    source, scope = call.spell(adapter, dialect)
    if call.arguments.get("dtype") in FLOATS:
        scope["dtype"] = adapter.dtype("float64")
    function = define(call.arrays, [*call.gathering(), f"return {source}"], scope)

    def reference(arrays: Mapping[str, Any]) -> list[Any]:
        wide = {"f": np.float64, "c": np.complex128}
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            widened = [x.astype(wide.get(x.dtype.kind, x.dtype)) for x in arrays.values()]
            return [np.asarray(each) for each in leaves(function(*map(adapter.array, widened)))]

    return reference


def _reference(call: Call) -> tuple[Function, list[Any]]:
    """With its outputs for the call's own arrays."""
    try:
        return (reference := reference_in("numpy", call)), reference(call.arrays)
    except (Unsupported, TypeError, AttributeError):
        # An argument that NumPy lacks, such as a convolution's stride, or else an old NumPy.
        return (reference := reference_in("jiffy", call)), reference(call.arrays)


def cases_of(
    op: Op,
    dtype: str,
    size: Shape = SIZE,
    chosen: Any = (),
    backward: bool = True,
    large: bool = False,
) -> list[Case]:
    """The forward case, and the backward one if there is a gradient.

    With `large`, the op must repeat by rows, so that the result is known from the small inputs.
    """
    inputs = op.filled(size) | dict(chosen)
    call = replace(op.bind(inputs, size, dtype), added=tuple(chosen))
    reference, outputs = _reference(call)
    call.large = resized(op) if large else {}
    sent = {"call": vars(call), "kinds": [each.dtype.kind for each in outputs]}
    if op.name.startswith("random."):
        low, centre, high = np.percentile(outputs[0].astype(np.float64), [10, 50, 90]).tolist()
        spread = {"centre": centre, "scale": (high - low) / 3 or 1.0}
        # Each moment's terms deviate by less than 1, so this is over five standard errors.
        expected, allowed = programs.moments(outputs[0], **spread), 7 / math.sqrt(outputs[0].size)
        return [Case(op.name, sent | spread, expected, (0.0, allowed), group=op.category)]
    promised = call.promised(outputs)
    real = [np.abs(each).ravel() for each in promised if each.dtype.kind in "fc"]
    allowance = tolerance(np.concatenate(real) if real else promised[0], dtype, 1.0)
    cases = [Case(op.name, sent, programs.digests(promised), allowance)]
    if backward and may_have_gradient(op) and dtype in FLOATS:
        cases += _backward(call, inputs, reference, outputs)
    return [replace(case, group=op.category) for case in cases]


def may_have_gradient(op: Op) -> bool:
    return not (op.name in NO_GRADIENT or op.name in WRITES or op.category == "Random")


def _backward(call: Call, inputs: dict[str, Any], reference: Function, outputs: Any) -> list[Case]:
    """Central differences of the outputs' product with the cotangents, along a few directions."""
    real = [position for position, each in enumerate(outputs) if each.dtype.kind == "f"]
    if call.name in DIFFERENTIATED_OUTPUT and len(outputs) > 1:
        real = [DIFFERENTIATED_OUTPUT[call.name]]
    random, arrays = np.random.RandomState(98), call.arrays
    cotangents = {i: rounded(random.standard_normal(outputs[i].shape), call.dtype) for i in real}
    if real and call.name == "partition":  # Alike along the axis, whose order is the library's own.
        axis = call.arguments.get("axis", -1)
        cotangents[0] = np.repeat(cotangents[0].take([0], axis), outputs[0].shape[axis], axis)

    def slope(name: str, direction: Any) -> float:
        moved = (arrays | {name: arrays[name] + step * direction} for step in (_STEP, -_STEP))
        after, before = map(reference, moved)
        change = sum(np.nansum((after[i] - before[i]) * each) for i, each in cotangents.items())
        return float(change) / (2 * _STEP)

    expected, primals = {}, {}
    for name, array in arrays.items():
        operand = flattened(inputs, Operand).get(name, ANY)
        if real and array.dtype.kind == "f" and not operand.constant:
            slopes = [slope(name, x) for x in programs.directions(array.shape, operand.symmetric)]
            if any(slopes):
                expected[f"the gradient for {name}"] = np.array(slopes)
                primals[name] = operand.symmetric
    # The gradient of an operand that is not tiled adds up over all the rows.
    if not primals or (call.large and not set(primals) <= set(call.large)):
        return []
    if call.large:
        tiled = {f"cotangent_{i}": (_large_size()[0], *x.shape[1:]) for i, x in cotangents.items()}
        call = replace(call, large=call.large | tiled)
    # Differences are good to some six digits, whatever the dtype.
    precision = "float32" if call.dtype == "float64" else call.dtype
    relative, absolute = tolerance(np.concatenate(list(expected.values())), precision)
    sent = {"call": vars(call), "primals": primals, "cotangents": [*cotangents.items()]}
    allowed = (3 * relative, 3 * absolute)
    return [Case(f"{call.name} backward", sent, expected, allowed, left_out=("numpy",))]


def _large_size() -> Shape:
    return (programs.LARGE_ELEMENTS // SIZE[1], SIZE[1])


def resized(op: Op, size: Shape = ()) -> dict[str, Any]:
    """A `Call.large`: what differs at a size, by default that of large tensors, from the usual."""
    small, inputs = op.filled(SIZE), op.filled(size := size or _large_size())
    plain = {name: value for name, value in inputs.items() if value != small[name]}
    operands = flattened(inputs, Operand).items()
    return plain | {name: x.shape(size) for name, x in operands if x.shape(size) != x.shape(SIZE)}


def repeats_by_rows(op: Op, dtype: str) -> bool:
    """Whether the op treats each row by itself, so that tiling the inputs tiles the outputs."""
    _, small = _reference(call := op.bind(op.filled(SIZE), SIZE, dtype))
    call.large = resized(op, (2 * SIZE[0], SIZE[1]))
    if not call.large or any(each.shape[:1] != SIZE[:1] for each in small):
        return False
    tiled = {name: np.resize(x, call.large.get(name, x.shape)) for name, x in call.arrays.items()}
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
