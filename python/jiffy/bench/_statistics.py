"""Order statistics, which assume nothing of how times are distributed."""

from __future__ import annotations

import math
from collections.abc import Sequence


def median_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """The narrowest pair of samples that holds the true median with 95% confidence."""
    ordered, count = sorted(samples), len(samples)
    trimmed, ways, term = 0, 1, 1  # term is comb(count, trimmed), and ways the sum so far
    # The median is below sample k (from 0) if at most k samples fell below it, as coins would.
    while 40 * ways <= 1 << count:
        term = term * (count - trimmed) // (trimmed + 1)
        trimmed, ways = trimmed + 1, ways + term
    return (ordered[trimmed - 1], ordered[-trimmed]) if trimmed else None


def percentile(samples: Sequence[float], percent: float) -> float | None:
    """By nearest rank. None if no sample would lie above it."""
    rank = math.ceil(len(samples) * percent / 100)
    return sorted(samples)[rank - 1] if 0 < rank < len(samples) else None
