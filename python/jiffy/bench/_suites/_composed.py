"""Functions written as several large operations, which a compiler can fuse."""

from __future__ import annotations

from ._kernels import suite_of
from ._named._table import SQUARE, Job

_JOBS = [
    Job("softmax", [(32, 16, 1024)], [2]),
    Job("softmax", [SQUARE], [1]),
    Job("softmax", [SQUARE], [0]),
    Job("cross_entropy", [SQUARE]),
    Job("cross_entropy", [(256, 10000)]),
    Job("rope", [SQUARE]),
    Job("rope", [(32, 256, 128)]),
]

GROUPS = {"": {job.label: job for job in _JOBS}}

SUITE = suite_of(
    GROUPS,
    name="composed",
    title="Composed",
    libraries=("jiffy", "jiffy-compiled", "jax"),
    summarise=True,
    notes=("JAX is jitted.",),
)
