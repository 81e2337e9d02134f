"""The benchmarks that are asked for by name, with the flags of MLX's comparative script.

Importing this does not import NumPy.
"""

from __future__ import annotations

import argparse
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from ..._adapters import Adapter
from ..._memory import available_bytes
from ..._timing import Program
from .. import Case, Suite, UsageError
from ._flags import FLOATS, add_flags, parse_axes, parse_size, parse_transpose
from ._table import BENCHMARKS, Job, Shape

__all__ = ["NAMES", "OPERATIONS", "SUITE", "TRANSPOSED_NOTE", "add_flags", "size_of", "suite_for"]

NAMES = tuple(BENCHMARKS)
OPERATIONS = {name: benchmark.operations for name, benchmark in BENCHMARKS.items()}
"""In one call of MLX's script. A `Case` has fewer if it is very large, or part of a sweep."""

TRANSPOSED_NOTE = (
    "JAX, TensorFlow and MXNet have no transposed views, so they transpose inside the timer."
)

# A call stays within a few seconds at a gigabyte, or a hundred gigaflops, a second.
_MOST_ELEMENTS = 2**29
_MOST_MULTIPLY_ADDS = 2**36
_MOST_BYTES_KEPT = 2**30

_PRODUCTS = ("matmul", "matmul_square", "linear")


def _program(adapter: Adapter, case: str, inputs: dict[str, Any]) -> Program:
    from ._work import program

    return program(adapter, Job(**inputs))


SUITE = Suite(
    name="named",
    title="Named benchmarks",
    libraries=(
        *("jiffy", "jiffy-compiled", "numpy", "torch", "jax", "jax-eager"),
        *("mlx", "mlx-compiled", "tensorflow", "mxnet"),
    ),
    cases=list,
    program=_program,
    unit="",
    block_seconds=0.05,
)


def suite_for(name: str, arguments: argparse.Namespace) -> Suite:
    """The suite that the flags ask for. It raises `UsageError`, and computes nothing yet."""
    if name not in BENCHMARKS:
        raise UsageError(f"unknown benchmark {name!r}; choose from {', '.join(NAMES)}")
    if arguments.sweep and arguments.size:
        raise UsageError("--sweep chooses the sizes itself: leave out --size")
    if arguments.sweep:
        jobs = [_job(name, sizes, arguments) for sizes in _sweep(name)]
    else:
        sizes = [parse_size(text) for text in arguments.size or ()]
        job = _job(name, sizes or BENCHMARKS[name].sizes, arguments)
        jobs = [dataclasses.replace(job, operations=_operations(job))]

    def cases() -> list[Case]:
        from ._work import case

        return [
            case(job, job.label, size=size_of(job) if arguments.sweep else None) for job in jobs
        ]

    swept = "multiply-add" if name in _PRODUCTS else "element"
    return dataclasses.replace(
        SUITE,
        title=name,
        cases=cases,
        notes=_notes(jobs[0], arguments),
        swept=swept if arguments.sweep else "",
    )


def _job(name: str, sizes: Sequence[Shape], arguments: argparse.Namespace) -> Job:
    benchmark = BENCHMARKS[name]
    dtype = arguments.dtype or "float32"
    if dtype not in FLOATS:
        raise UsageError(f"{name}: cannot take --dtype {dtype}; choose from {', '.join(FLOATS)}")
    count = len(benchmark.sizes)
    operands = f"{name} has {count} operand{'s' * (count > 1)}"
    if len(sizes) != count:
        raise UsageError(f"{operands}: give --size once for each, not {len(sizes)} in all")
    orders = arguments.transpose or ()
    if len(orders) > count:
        raise UsageError(f"{operands}: give --transpose at most once for each")
    job = Job(
        name,
        sizes,
        transposes=[parse_transpose(text, sizes[index]) for index, text in enumerate(orders)],
        dtype=dtype,
        fused=arguments.fused and bool(benchmark.fused),
    )
    # As in MLX's script, an axis is ignored where none is needed. It must still be a real one.
    axes = parse_axes(arguments.axis or (), job.shapes[0])
    if benchmark.axes != "none":
        job = dataclasses.replace(job, axes=axes)
    if len(job.axes) > 1 and (benchmark.axes == "one" or job.fused):
        raise UsageError(f"{name}{' --fused' * job.fused} works on one --axis, not {len(axes)}")
    _check_memory(job)
    return job


def _check_memory(job: Job) -> None:
    extent = job.benchmark.extent(job)
    elements = sum(map(math.prod, job.sizes)) + extent.elements
    if job.name.startswith("conv"):
        elements += extent.elements // job.shapes[1][0] * extent.terms  # The reference's windows.
    # The reference holds them in float64, with as much again for what lies between.
    needed, memory = 16 * elements, available_bytes()
    if needed > memory:
        raise UsageError(
            f"{job.label}: checking this takes {needed / 2**30:,.1f} GiB,"
            f" and {memory / 2**30:,.1f} GiB are available; choose a smaller --size"
        )


def _operations(job: Job) -> int:
    """The script's number, or a tenth or a hundredth of it if a call would be too long or large."""
    benchmark = job.benchmark
    extent = benchmark.extent(job)
    itemsize = int(job.dtype[-2:]) // 8
    share = max(
        max(extent.elements, *map(math.prod, job.sizes)) / _MOST_ELEMENTS,
        extent.elements * extent.terms / _MOST_MULTIPLY_ADDS if benchmark.multiplies else 0,
        0 if benchmark.is_chain else extent.elements * itemsize / _MOST_BYTES_KEPT,
    )
    operations = benchmark.operations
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
    if name in _PRODUCTS:
        sides = sides[1:-1]
    elif name == "rope":
        sides = sides[1:]
    return [[(side,) * len(size) for size in BENCHMARKS[name].sizes] for side in sides]


def size_of(job: Job) -> int:
    """In a sweep."""
    extent = job.benchmark.extent(job)
    return extent.elements * extent.terms if job.name in _PRODUCTS else math.prod(job.sizes[0])


def _notes(job: Job, arguments: argparse.Namespace) -> tuple[str, ...]:
    usual = job.benchmark.operations
    if arguments.sweep:
        notes = ["A call is one operation."]
    elif job.operations < usual:
        notes = [f"At this size a call makes {job.operations} of the usual {usual} operations."]
    else:
        notes = [f"Times are for one operation. A call makes {usual}, and forces them together."]
    if any(job.transposes):
        notes.append(TRANSPOSED_NOTE)
    if job.name == "topk":
        notes.append("Any order will do. Jiffy, JAX and MXNet sort the values all the same.")
    if arguments.axis and not job.axes:
        notes.append(f"--axis has no effect on {job.name}.")
    if arguments.fused and not job.fused:
        notes.append(f"--fused has no effect on {job.name}.")
    return tuple(notes)
