"""Changes across a suite, which can be plain where each case's is lost in the noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ._ranks import chance_of_positive

# With fewer, even cases that all agree could be chance.
FEWEST_CASES = 5


@dataclass(frozen=True)
class Shift:
    """How one case's median moved between the runs. Both are logarithms of ratios."""

    own: float
    peers: float | None
    """That of the unchanged libraries, if any was timed."""


@dataclass(frozen=True)
class Trend:
    ratio: float
    """The median case's new time over its old."""
    chance: float


def trend(shifts: Sequence[Shift]) -> Trend:
    """A change counts only so far as it shows both as measured and relative to the peers.

    All cases share the machine, so the test alone would take any drift for a change.
    """
    known = [each.peers for each in shifts if each.peers is not None]
    usual = statistics.median(known) if known else 0.0
    measured = [each.own for each in shifts]
    relative = [each.own - (usual if each.peers is None else each.peers) for each in shifts]
    sign = math.copysign(1, statistics.median(measured))
    views = [[sign * value for value in view] for view in (measured, relative)]
    size = max(min(map(statistics.median, views)), 0)
    return Trend(math.exp(sign * size), max(map(chance_of_positive, views)))
