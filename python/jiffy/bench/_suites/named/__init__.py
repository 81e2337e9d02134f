"""The benchmarks that are asked for by name, with the flags of MLX's comparative script.

Importing this does not import NumPy.
"""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._adapters import Adapter
from ..._libraries import EVERY_MODE
from ..._machine import available_bytes
from ..._program import Program
from ..._wording import counted, joined
from .. import Case, Suite, UsageError
from .jobs import BENCHMARKS, FUSED, PRODUCTS, Job, Shape, itemsize

FLOATS = ("float32", "float16", "bfloat16", "float64")
TRANSPOSED_NOTE = (
    "JAX, TensorFlow and MXNet have no transposed views, so they transpose inside the timer."
)

_MOST_DIMENSIONS = 8  # TensorFlow's kernels and MXNet's stop here or before.
# A call stays within a few seconds at a gigabyte, or a hundred gigaflops, a second.
_MOST_ELEMENTS = 2**29
_MOST_MULTIPLY_ADDS = 2**36
_MOST_BYTES_KEPT = 2**30


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    from .programs import program

    return program(adapter, Job(**inputs))


NAMED = Suite("named", "Named benchmarks", EVERY_MODE, list, _program, block_seconds=0.05, unit="")


def suite_for(name: str, flags: argparse.Namespace) -> Suite:
    """The suite that the flags ask for. It raises `UsageError`, and computes nothing yet."""
    if name not in BENCHMARKS:
        raise UsageError(f"unknown benchmark {name!r}; choose from {joined(BENCHMARKS)}")
    if flags.sweep and flags.size:
        raise UsageError("--sweep chooses the sizes itself: leave out --size")
    usual, swept = BENCHMARKS[name].operations, ""
    if flags.sweep:
        jobs = [_job(name, sizes, flags) for sizes in _sweep(name)]
        swept = "multiply-add" if name in PRODUCTS else "element"
        notes = ["A call is one operation."]
    else:
        job = _job(name, [*map(_parse_size, flags.size or ())] or BENCHMARKS[name].sizes, flags)
        jobs = [replace(job, operations=(operations := _operations(job)))]
        notes = [f"Times are for one operation. A call makes {usual}, and forces them together."]
        if operations < usual:
            notes = [f"At this size a call makes {operations} of the usual {usual} operations."]
    if any(jobs[0].transposes):
        notes.append(TRANSPOSED_NOTE)
    if name == "topk":
        notes.append("Any order will do. Jiffy, JAX and MXNet sort the values all the same.")
    if flags.axis and not jobs[0].axes:
        notes.append(f"--axis has no effect on {name}.")
    if flags.fused and name not in FUSED:
        notes.append(f"--fused has no effect on {name}.")

    def cases() -> list[Case]:
        from .programs import case

        return [case(job, job.label, size=job.size if swept else None) for job in jobs]

    return replace(NAMED, title=name, plan=cases, notes=tuple(notes), swept=swept)


def _job(name: str, sizes: Sequence[Shape], flags: argparse.Namespace) -> Job:
    benchmark, dtype, orders = BENCHMARKS[name], flags.dtype or "float32", flags.transpose or ()
    if dtype not in FLOATS:
        raise UsageError(f"{name}: cannot take --dtype {dtype}; choose from {joined(FLOATS)}")
    operands = f"{name} has {counted(len(benchmark.sizes), 'operand')}"
    if len(sizes) != len(benchmark.sizes):
        raise UsageError(f"{operands}: give --size once for each, not {len(sizes)} in all")
    if len(orders) > len(sizes):
        raise UsageError(f"{operands}: give --transpose at most once for each")
    transposes = [*map(_parse_transpose, orders, sizes)]
    job = Job(name, sizes, (), transposes, dtype, fused=flags.fused and name in FUSED)
    # As in MLX's script, an axis is ignored where none is needed. It must still be a real one.
    axes = _parse_axes(flags.axis or (), job.shapes[0])
    job = replace(job, axes=() if benchmark.axes == "none" else axes)
    if len(job.axes) > 1 and (benchmark.axes == "one" or job.fused):
        raise UsageError(f"{name}{' --fused' * job.fused} works on one --axis, not {len(axes)}")

    elements = sum(map(math.prod, sizes)) + job.extent.elements
    if name.startswith("conv"):
        elements += job.multiply_adds // job.shapes[1][0]  # The reference's windows.
    # The reference holds them in float64, with as much again for what lies between.
    if (needed := 16 * elements) > (memory := available_bytes()):
        raise UsageError(
            f"{job.label}: checking this takes {needed / 2**30:,.1f} GiB,"
            f" and {memory / 2**30:,.1f} GiB are available; choose a smaller --size"
        )
    return job


def _operations(job: Job) -> int:
    """The script's number, or a tenth or a hundredth of it if a call would be too long or large."""
    elements, operations = job.extent.elements, job.benchmark.operations
    share = max(
        max(elements, *map(math.prod, job.sizes)) / _MOST_ELEMENTS,
        job.multiply_adds / _MOST_MULTIPLY_ADDS,
        0 if job.benchmark.is_chain else elements * itemsize(job.dtype) / _MOST_BYTES_KEPT,
    )
    while operations > 1 and operations * share > 1:
        operations //= 10
    return operations


def _sweep(name: str) -> list[list[Shape]]:
    """The operands of each case. The first has 1, 4, 16 and so on to 16M elements, if it can."""
    sides = [2**power for power in range(13)]
    if name == "conv1d":
        return [[(1, side * side // 4, 4), (8, 3, 4)] for side in sides[2:]]
    if name == "conv2d":
        return [[(1, side // 2, side // 2, 4), (8, 3, 3, 4)] for side in sides[3:]]
    sides = sides[1:-1] if name in PRODUCTS else sides[1:] if name == "rope" else sides
    return [[(side,) * len(size) for size in BENCHMARKS[name].sizes] for side in sides]


def _bare(text: str) -> str:
    """Without the brackets of a tuple or list, which people paste."""
    match = re.fullmatch(r"\s*(?:\((.*?),?\s*\)|\[(.*)\])\s*", text)
    return (match[1] or match[2] or "" if match else text).strip()


def _parse_size(text: str) -> Shape:
    # One kind of separator, and no leading zero: 1,024x1,024 must not pass for four extents.
    for separator in (r"\s*[xX\N{MULTIPLICATION SIGN}*]\s*", r"\s*,\s*", r"\s+"):
        extents = re.split(separator, _bare(text))
        if all(re.fullmatch(r"[1-9][0-9]{0,17}", extent) for extent in extents):
            if len(extents) > _MOST_DIMENSIONS:
                raise UsageError(f"--size {text!r}: at most {_MOST_DIMENSIONS} dimensions")
            return tuple(map(int, extents))
    examples = "1024, 1024x1024 or 16,1024,128"
    raise UsageError(f"--size {text!r}: expected whole numbers above zero, as in {examples}")


def _integers(flag: str, text: str, example: str) -> tuple[list[int], str]:
    """With the flag as an error quotes it."""
    words = re.split(r"\s*,\s*|\s+", _bare(text))
    if not all(re.fullmatch(r"[-+]?[0-9]{1,18}", word) for word in words):
        raise UsageError(f"{flag} {text!r}: expected whole numbers, as in {example}")
    return [*map(int, words)], f"{flag} {joined(map(int, words), ',')}"


def _parse_axes(texts: Sequence[str], shape: Shape) -> Shape:
    """In ascending order, and none negative."""
    ndim, choices = len(shape), set()
    for text in texts:
        axes, flag = _integers("--axis", text, "1 or 0,2")
        if not all(-ndim <= axis < ndim for axis in axes):
            valid = joined(range(-ndim, ndim))
            raise UsageError(f"{flag}: out of range for {joined(shape, 'x')}; choose from {valid}")
        if len({axis % ndim for axis in axes}) < len(axes):
            raise UsageError(f"{flag}: an axis is repeated")
        choices.add(tuple(sorted(axis % ndim for axis in axes)))
    if len(choices) > 1:
        raise UsageError("--axis: give it once, with commas between several axes, as in 0,2")
    return choices.pop() if choices else (min(1, ndim - 1),)


def _parse_transpose(text: str, size: Shape) -> Shape:
    if not text.strip():
        return ()
    order, flag = _integers("--transpose", text, "0,2,1")
    positive = tuple(axis + len(size) if axis < 0 else axis for axis in order)
    if sorted(positive) != (axes := list(range(len(size)))):
        advice = f"give each of {joined(axes, ',')} once, in any order"
        raise UsageError(f"{flag}: for {joined(size, 'x')}, {advice}")
    return positive
