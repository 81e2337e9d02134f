"""The rank-sum test, which asks nothing of how times are distributed and shrugs off an outlier."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Sequence

# Beyond 50 samples against 50, counting takes long and the normal curve is close.
_MOST_PAIRS_COUNTED = 2500


def chance_of_rise(before: Sequence[float], after: Sequence[float]) -> float:
    """The one-sided p-value of `after` being larger. A tie counts against a rise."""
    ordered = sorted(after)
    against = sum(bisect.bisect_right(ordered, sample) for sample in before)
    pairs = len(before) * len(after)
    if pairs <= _MOST_PAIRS_COUNTED:
        return _chances(len(before), len(after))[against]
    deviation = math.sqrt(pairs * (len(before) + len(after) + 1) / 12)
    return statistics.NormalDist(pairs / 2, deviation).cdf(against + 0.5)


def least_chance(before: int, after: int) -> float:
    """The smallest p-value that so many samples can give."""
    return 1 / math.comb(before + after, before)


@functools.cache
def _chances(first: int, second: int) -> list[float]:
    """For each k, the share of all orderings that have at most k pairs the wrong way round."""
    # The counts are the coefficients of a Gaussian binomial, built one factor at a time.
    counts = [1] + [0] * (first * second)
    for step in range(1, first + 1):
        for k in reversed(range(second + step, len(counts))):
            counts[k] -= counts[k - second - step]
        for k in range(step, len(counts)):
            counts[k] += counts[k - step]
    orderings = sum(counts)
    return [total / orderings for total in itertools.accumulate(counts)]
