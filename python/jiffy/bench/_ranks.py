"""Rank tests, which ask little of how times are distributed and shrug off an outlier."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Sequence

# Beyond 50 samples against 50, counting takes long and the normal curve is close.
_MOST_PAIRS_COUNTED = 2500
_MOST_SIGNS_COUNTED = 50


def chance_of_rise(before: Sequence[float], after: Sequence[float]) -> float:
    """The one-sided p-value of `after` being larger. A tie counts against a rise."""
    ordered = sorted(after)
    against = sum(bisect.bisect_right(ordered, sample) for sample in before)
    pairs = len(before) * len(after)
    if pairs <= _MOST_PAIRS_COUNTED:
        return _chances(len(before), len(after))[against]
    deviation = math.sqrt(pairs * (len(before) + len(after) + 1) / 12)
    return statistics.NormalDist(pairs / 2, deviation).cdf(against + 0.5)


def chance_of_positive(values: Sequence[float]) -> float:
    """The one-sided p-value of the signed-rank test. A zero or a tie counts against."""
    ordered = sorted(values, key=lambda value: (abs(value), value <= 0))
    against = sum(rank for rank, value in enumerate(ordered, 1) if value <= 0)
    count = len(values)
    if count > _MOST_SIGNS_COUNTED:
        deviation = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
        return statistics.NormalDist(count * (count + 1) / 4, deviation).cdf(against + 0.5)
    ways = [1] + [0] * against  # For each sum, the sets of ranks that have it.
    for rank in range(1, count + 1):
        for total in reversed(range(rank, against + 1)):
            ways[total] += ways[total - rank]
    return sum(ways) / (1 << count)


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
