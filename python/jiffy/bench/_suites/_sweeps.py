"""The commonest kernels at every scale, in steps fine enough to show where a new path begins."""

from __future__ import annotations

from typing import Any

from ._kernels import JITTED_NOTE, suite_of
from ._named._table import Job

_SHAPES = [(2 ** (power // 2), 2 ** (power - power // 2)) for power in range(25)]
_SIDES = sorted(side for power in range(11) for side in (2 << power, 3 << power) if side <= 2048)


def _labelled(jobs: list[Job]) -> dict[str, Job]:
    return {job.label: job for job in jobs}


_COMMON: dict[str, Any] = {
    "name": "sweeps",
    "unit": "",
    "block_seconds": 0.01,
    "notes": (JITTED_NOTE,),
}

SUITE = suite_of(
    {
        "add": _labelled([Job("add", [shape, shape]) for shape in _SHAPES]),
        "exp": _labelled([Job("exp", [shape]) for shape in _SHAPES]),
        "sum": _labelled([Job("sum_all", [shape]) for shape in _SHAPES]),
        "softmax": _labelled([Job("softmax", [shape], [1], fused=True) for shape in _SHAPES]),
    },
    title="Sweeps",
    swept="element",
    **_COMMON,
)

MATMUL = suite_of(
    {"matmul": _labelled([Job("matmul", [(side, side)] * 2) for side in _SIDES])},
    title="Matmul sweep",
    swept="multiply-add",
    **_COMMON,
)
"""A suite apart, since its sizes count something else."""
