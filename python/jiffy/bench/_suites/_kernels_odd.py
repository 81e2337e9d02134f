"""The Kernels cases at sizes that are no multiple of a vector, a tile or a page."""

from __future__ import annotations

import dataclasses
import re

from ._kernels import FAMILIES, suite_of
from ._named._table import Job

_USUAL = 1024
_SIDES = (1000, 1031)


def _at(side: int, name: str, job: Job) -> tuple[str, Job]:
    """`side` replaces 1024. In a job without 1024, every multiple of 128 is scaled alike."""
    extents = {extent for size in job.sizes for extent in size}
    changed = [_USUAL] if _USUAL in extents else [each for each in extents if each % 128 == 0]
    new = {extent: round(extent * side / _USUAL) for extent in changed}
    odd = dataclasses.replace(job, sizes=[[new.get(x, x) for x in size] for size in job.sizes])
    if job.name == "ranked":
        new[job.count] = odd.count
    return re.sub(r"\d+", lambda found: str(new.get(int(found[0]), found[0])), name), odd


GROUPS = {
    f"{family} at {side}": dict(_at(side, name, job) for name, job in jobs.items())
    for side in _SIDES
    for family, jobs in FAMILIES.items()
}

SUITE = suite_of(GROUPS, name="kernels-odd", title="Kernels at odd sizes", summarise=True)
