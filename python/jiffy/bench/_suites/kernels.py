"""The suites of single operations on large arrays, where the kernel is all the cost."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from .._libraries import FIRST_MODES
from . import Planned, Suite
from .named import NAMED, TRANSPOSED_NOTE
from .named.jobs import SQUARE, Job
from .named.programs import case, demand

_BLOCK, _TABLE, _VECTOR = (32, 16, 1024), (30000, 128), (2**20,)
_JITTED_NOTE = "JAX is jitted, and the others run eagerly."


def _labelled(*jobs: Job) -> dict[str, Job]:
    return {job.label: job for job in jobs}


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
        **_labelled(*(Job("logsumexp", [SQUARE], [axis]) for axis in (1, 0))),
    },
    "order": {
        **_labelled(*(Job("cumsum", [SQUARE], [axis]) for axis in (1, 0))),
        **_labelled(*(Job("sort", [SQUARE], [axis]) for axis in (1, 0))),
        "top 341 of 1024x1024, axis 1": Job("ranked", [SQUARE], [1]),
    },
    "matmul": {
        "matmul 128x128": Job("matmul", [(128, 128)] * 2),
        "matmul 1024x1024": Job("matmul", [SQUARE, SQUARE]),
        "matmul 16x768x128 by a transpose": Job(
            "matmul", [(16, 768, 128)] * 2, (), [(), (0, 2, 1)]
        ),
        "matmul 1x4096 by 4096x4096": Job("matmul", [(1, 4096), (4096, 4096)]),
        "linear 128x1024 by 1024x1024": Job("linear", [SQUARE, (1024,), (128, 1024)], fused=True),
        "conv1d 4x1000x80 with 128x11x80": Job("conv1d", [(4, 1000, 80), (128, 11, 80)]),
        "conv2d 4x256x256x3 with 8x3x3x3": Job("conv2d", [(4, 256, 256, 3), (8, 3, 3, 3)]),
    },
}


def _odd(side: int, name: str, job: Job) -> tuple[str, Job]:
    """`side` replaces 1024. In a job without 1024, every multiple of 128 is scaled alike."""
    extents = {extent for size in job.sizes for extent in size}
    changed = [1024] if 1024 in extents else [each for each in extents if each % 128 == 0]
    new = {extent: round(extent * side / 1024) for extent in changed}
    odd = replace(job, sizes=[[new.get(x, x) for x in size] for size in job.sizes])
    if job.name == "ranked":
        new[job.count] = odd.count
    return re.sub(r"\d+", lambda found: str(new.get(int(found[0]), found[0])), name), odd


# The same cases at sizes that are no multiple of a vector, a tile or a page.
ODD_FAMILIES = {
    f"{family} at {side}": dict(_odd(side, name, job) for name, job in jobs.items())
    for side in (1000, 1031)
    for family, jobs in FAMILIES.items()
}

_JOBS = {name: job for family in FAMILIES.values() for name, job in family.items()}
_CASTS = [("float32", new) for new in ("float64", "float16", "bfloat16", "int32")]
_IN_EACH_DTYPE = (
    *("add 1024x1024", "exp 1024x1024", "sum 1024x1024, axis 0"),
    *("softmax 32x16x1024, axis 2", "sort 1024x1024, axis 1", "matmul 128x128"),
)

# The operations and dtypes that the four families leave out.
EXTRAS = {
    "cast": {
        f"cast 1024x1024, {old} to {new}": Job(f"to_{new}", [SQUARE], dtype=old)
        for old, new in [*_CASTS, ("float16", "float32")]
    },
    "gather": {
        "take 8192 rows of 30000x128": Job("take", [_TABLE, (8192,)], [0]),
        "take 1M elements of 1M": Job("take", [_VECTOR, _VECTOR], [0]),
        "take 1024 columns of 1024x1024": Job("take", [SQUARE, (1024,)], [1]),
        "take_along_axis 1024x1024, axis 1": Job("take_along_axis", [SQUARE, SQUARE], [1]),
    },
    "scatter": {
        "scatter_add 8192 rows to 30000x128": Job(
            "scatter_add", [_TABLE, (8192,), (8192, 128)], [0]
        ),
        "scatter_add 1M elements to 64K": Job("scatter_add", [(2**16,), _VECTOR, _VECTOR], [0]),
    },
    "argsort": _labelled(*(Job("argsort", [SQUARE], [axis]) for axis in (1, 0))),
    "gradients": {
        "conv1d gradients 4x1000x80 with 128x11x80": Job(
            "conv1d_gradients", [(4, 1000, 80), (128, 11, 80)]
        ),
        "conv2d gradients 8x32x32x64 with 64x3x3x64": Job(
            "conv2d_gradients", [(8, 32, 32, 64), (64, 3, 3, 64)]
        ),
    },
    **{
        dtype: {f"{name}, {dtype}": replace(_JOBS[name], dtype=dtype) for name in _IN_EACH_DTYPE}
        for dtype in ("float64", "float16", "bfloat16")
    },
}


# Functions written as several large operations, which a compiler can fuse.
COMPOSITIONS = _labelled(
    *(Job("softmax", [size], [axis]) for size, axis in ((_BLOCK, 2), (SQUARE, 1), (SQUARE, 0))),
    *(Job("cross_entropy", [size]) for size in (SQUARE, (256, 10000))),
    *(Job("rope", [size]) for size in (SQUARE, (32, 256, 128))),
)

# The commonest kernels at every scale, in steps fine enough to show where a new path begins.
_SHAPES = [(2 ** (power // 2), 2 ** (power - power // 2)) for power in range(25)]
_SIDES = sorted(side for power in range(11) for side in (2 << power, 3 << power) if side <= 2048)
_BY_ELEMENTS = {
    "add": _labelled(*(Job("add", [shape, shape]) for shape in _SHAPES)),
    "exp": _labelled(*(Job("exp", [shape]) for shape in _SHAPES)),
    "sum": _labelled(*(Job("sum_all", [shape]) for shape in _SHAPES)),
    "softmax": _labelled(*(Job("softmax", [shape], [1], fused=True) for shape in _SHAPES)),
}
_BY_MULTIPLY_ADDS = {"matmul": _labelled(*(Job("matmul", [(side, side)] * 2) for side in _SIDES))}


def _suite(name: str, title: str, groups: Mapping[str, Mapping[str, Job]], **fields: Any) -> Suite:
    """A sweep's cases have sizes, and the others have the machine's limits."""
    plan = []
    for group, jobs in groups.items():
        for label, job in jobs.items():
            more = {"size": job.size} if "swept" in fields else {"demand": demand(job)}
            plan.append(Planned(label, group, partial(case, job, label, group, **more)))
    # With one operation in a call, a library's other mode runs the same kernel or a slower one.
    usual = Suite(name, title, FIRST_MODES, plan.copy, NAMED.program, 0.025, notes=(_JITTED_NOTE,))
    return replace(usual, **fields)


_FAMILY: dict[str, Any] = {"summarise": True, "notes": (_JITTED_NOTE, TRANSPOSED_NOTE)}
KERNELS = _suite("kernels", "Kernels", FAMILIES, **_FAMILY)
KERNELS_ODD = _suite("kernels-odd", "Kernels at odd sizes", ODD_FAMILIES, **_FAMILY)
KERNELS_EXTRA = _suite(
    "kernels-extra", "More kernels", EXTRAS, libraries=("jiffy", "numpy", "torch", "jax", "mlx")
)
_COMPILERS = {"libraries": ("jiffy", "jiffy-compiled", "jax"), "notes": ("JAX is jitted.",)}
COMPOSED = _suite("composed", "Composed", {"": COMPOSITIONS}, summarise=True, **_COMPILERS)
_sweep = partial(_suite, "sweeps", unit="", block_seconds=0.01)
SWEEPS = _sweep("Sweeps", _BY_ELEMENTS, swept="element")
MATMUL_SWEEP = _sweep("Matmul sweep", _BY_MULTIPLY_ADDS, swept="multiply-add")
"""A suite apart, since its sizes count something else."""
