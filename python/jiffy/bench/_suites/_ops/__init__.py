"""Ops: each op in Jiffy's list on default inputs, forward and backward.

`_listing` reads the list, `_table` gives the inputs, `_cases` works out what to expect, and a
worker runs `_program` in its library's dialect.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from ..._libraries import LIBRARIES
from .. import Case, Suite, UsageError
from ._large_tensors import lack_of_memory
from ._operands import DTYPES
from ._program import program

BARE = Suite(
    name="ops",
    title="Ops",
    libraries=tuple(name for name in LIBRARIES if name != "tvm-ffi"),
    cases=list,
    program=program,
    unit="µs",
    block_seconds=0.002,
    summarise=True,
)
"""The suite without its cases, which is all that a worker needs."""

_BACKWARD = (
    "A backward row times the forward call too, and then the pullback of a given cotangent "
    "to each real operand. Random draws, writes in place and complex numbers go forward only."
)


def checked_dtype(dtype: object) -> str:
    """The name of a dtype that ops can be timed in, given as a name or as any library's dtype."""
    name = getattr(dtype, "__name__", None) or str(getattr(dtype, "name", dtype))
    name = name.rpartition(".")[2].strip().lower()
    if name not in DTYPES:
        raise UsageError(f"ops cannot be timed in {dtype!r}: choose from {', '.join(DTYPES)}")
    return name


def suite_for(
    dtype: str | None = None, int64_tensor: bool = False, only: Iterable[str] | None = None
) -> Suite:
    """The suite in a dtype, on large tensors, or for some ops and categories alone."""
    from ._binding import exists_in
    from ._cases import SIZE, cases_of, repeats_by_rows
    from ._listing import listed, select
    from ._table import DEFAULTS

    precision = checked_dtype("float32" if dtype is None else dtype)
    names = [only] if isinstance(only, str) else list(only or ())
    names = [name for each in names for name in each.split(",") if name.strip()]
    wanted = select(names) if names else [op for op in listed() if op.name in DEFAULTS]
    if int64_tensor and (reason := lack_of_memory(precision)):
        raise UsageError(reason)

    gaps = {
        "Not covered": [] if names else [op for op in listed() if op.name not in DEFAULTS],
        f"Not covered in {precision}": [op for op in wanted if not exists_in(op, precision)],
    }
    ops = [op for op in wanted if exists_in(op, precision)]
    if int64_tensor:
        gaps["Not covered on large tensors"] = left = [
            op for op in ops if not repeats_by_rows(op, precision)
        ]
        ops = [op for op in ops if op not in left]
    notes = [f"{why}: {', '.join(op.name for op in left)}." for why, left in gaps.items() if left]
    if not ops:
        raise UsageError(f"no op is left to time. {' '.join(notes)}")

    # `jiffy compare` pairs rows by their names.
    suffix = f", {precision}" * (precision != "float32") + ", large" * bool(int64_tensor)

    def cases() -> list[Case]:
        found = [case for op in ops for case in cases_of(op, precision, large=int64_tensor)]
        return [dataclasses.replace(case, name=case.name + suffix) for case in found]

    size = "2**32 elements" if int64_tensor else "x".join(map(str, SIZE))
    inputs = f"Operands are {precision}, and {size} where the op allows."
    return dataclasses.replace(BARE, cases=cases, notes=(inputs, _BACKWARD, *notes))


# A worker loads this package under another name, and has no Jiffy from which to read the list.
SUITE = suite_for() if __name__.startswith("jiffy.") else BARE
