"""Large operations and dtypes that the four families of Kernels leave out."""

from __future__ import annotations

import dataclasses

from ._kernels import FAMILIES, JITTED_NOTE, suite_of
from ._named._table import SQUARE, Job

_TABLE = (30000, 128)
_VECTOR = (2**20,)


def _in_dtype(dtype: str, *names: str) -> dict[str, Job]:
    jobs = {name: job for family in FAMILIES.values() for name, job in family.items()}
    return {f"{name}, {dtype}": dataclasses.replace(jobs[name], dtype=dtype) for name in names}


_IN_EACH_DTYPE = (
    *("add 1024x1024", "exp 1024x1024", "sum 1024x1024, axis 0"),
    *("softmax 32x16x1024, axis 2", "sort 1024x1024, axis 1", "matmul 128x128"),
)

GROUPS = {
    "cast": {
        f"cast 1024x1024, {old} to {new}": Job(f"to_{new}", [SQUARE], dtype=old)
        for old, new in [
            *(("float32", each) for each in ("float64", "float16", "bfloat16", "int32")),
            ("float16", "float32"),
        ]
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
    "argsort": {
        f"argsort 1024x1024, axis {axis}": Job("argsort", [SQUARE], [axis]) for axis in (1, 0)
    },
    "gradients": {
        "conv1d gradients 4x1000x80 with 128x11x80": Job(
            "conv1d_gradients", [(4, 1000, 80), (128, 11, 80)]
        ),
        "conv2d gradients 8x32x32x64 with 64x3x3x64": Job(
            "conv2d_gradients", [(8, 32, 32, 64), (64, 3, 3, 64)]
        ),
    },
    **{dtype: _in_dtype(dtype, *_IN_EACH_DTYPE) for dtype in ("float64", "float16", "bfloat16")},
}

SUITE = suite_of(
    GROUPS,
    name="kernels-extra",
    title="More kernels",
    libraries=("jiffy", "numpy", "torch", "jax", "mlx"),
    notes=(JITTED_NOTE,),
)
