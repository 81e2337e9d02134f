"""Single operations on large float32 arrays, where the kernel is all the cost."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from . import Case, Planned, Suite, _named
from ._named._table import SQUARE, Job
from ._named._work import case, demand

_BLOCK = (32, 16, 1024)

FAMILIES = {
    "elementwise": {
        "add 1024x1024": Job("add", [SQUARE, SQUARE]),
        "add 1024x128 and 1x128": Job("add", [(1024, 128), (1, 128)]),
        "add 1024x1024, one transposed": Job("add", [SQUARE, SQUARE], transposes=[(1, 0)]),
        "scalar multiply 32x16x1024": Job("scalar_mul", [_BLOCK]),
        "relu 32x16x1024": Job("relu", [_BLOCK]),
        "exp 1024x1024": Job("exp", [SQUARE]),
        "concatenate two 32x1024x128, axis 2": Job("concatenate", [(32, 1024, 128)] * 2, [2]),
    },
    "reduce": {
        "sum 10x1024x128": Job("sum_all", [(10, 1024, 128)]),
        "sum 1024x1024, axis 0": Job("sum_axis", [SQUARE], [0]),
        "sum 16x1024x128, axis 2": Job("sum_axis", [(16, 1024, 128)], [2]),
        "sum 16x128x1024, axes 0,2": Job("sum_axis", [(16, 128, 1024)], [0, 2]),
        "argmax 10x1024x128, axis 1": Job("argmax", [(10, 1024, 128)], [1]),
        "argmax 1024x1024, axis 1": Job("argmax", [SQUARE], [1]),
        "softmax 32x16x1024, axis 2": Job("softmax", [_BLOCK], [2], fused=True),
        "softmax 2x1024x1024, axis 1": Job("softmax", [(2, 1024, 1024)], [1], fused=True),
        "logsumexp 1024x1024, axis 1": Job("logsumexp", [SQUARE], [1]),
        "logsumexp 1024x1024, axis 0": Job("logsumexp", [SQUARE], [0]),
    },
    "order": {
        "cumsum 1024x1024, axis 1": Job("cumsum", [SQUARE], [1]),
        "cumsum 1024x1024, axis 0": Job("cumsum", [SQUARE], [0]),
        "sort 1024x1024, axis 1": Job("sort", [SQUARE], [1]),
        "sort 1024x1024, axis 0": Job("sort", [SQUARE], [0]),
        "top 341 of 1024x1024, axis 1": Job("ranked", [SQUARE], [1]),
    },
    "matmul": {
        "matmul 128x128": Job("matmul", [(128, 128)] * 2),
        "matmul 1024x1024": Job("matmul", [SQUARE, SQUARE]),
        "matmul 16x768x128 by a transpose": Job(
            "matmul", [(16, 768, 128)] * 2, transposes=[(), (0, 2, 1)]
        ),
        "matmul 1x4096 by 4096x4096": Job("matmul", [(1, 4096), (4096, 4096)]),
        "linear 128x1024 by 1024x1024": Job("linear", [SQUARE, (1024,), (128, 1024)], fused=True),
        "conv1d 4x1000x80 with 128x11x80": Job("conv1d", [(4, 1000, 80), (128, 11, 80)]),
        "conv2d 4x256x256x3 with 8x3x3x3": Job("conv2d", [(4, 256, 256, 3), (8, 3, 3, 3)]),
    },
}


def _case(job: Job, name: str, group: str, is_swept: bool) -> Case:
    if is_swept:
        return case(job, name, group=group, size=_named.size_of(job))
    return dataclasses.replace(case(job, name, group=group), demand=demand(job))


def suite_of(groups: Mapping[str, Mapping[str, Job]], **fields: Any) -> Suite:
    """A suite of jobs, by group and name. `fields` are its name, its title and any that differ."""
    plan = [
        Planned(name, group, partial(_case, job, name, group, "swept" in fields))
        for group, jobs in groups.items()
        for name, job in jobs.items()
    ]
    usual: dict[str, Any] = {
        # With one operation in a call, a library's other mode runs the same kernel or a slower one.
        "libraries": ("jiffy", "numpy", "torch", "jax", "mlx", "tensorflow", "mxnet"),
        "cases": lambda: [each.make() for each in plan],
        "plan": lambda: plan,
        "unit": "µs",
        "block_seconds": 0.025,
        "notes": (JITTED_NOTE, _named.TRANSPOSED_NOTE),
    }
    return dataclasses.replace(_named.SUITE, **usual | fields)


JITTED_NOTE = "JAX is jitted, and the others run eagerly."

SUITE = suite_of(FAMILIES, name="kernels", title="Kernels", summarise=True)
