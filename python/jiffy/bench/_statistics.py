"""Order statistics and rank tests, which assume nothing of how times are distributed."""

import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Sequence

Samples = Sequence[float]

PERCENTILES = (50, 90, 99)

# Beyond 50 samples against 50, counting takes long and the normal curve is close.
_MOST_PAIRS_COUNTED = 2500
_MOST_SIGNS_COUNTED = 50


def median_interval(samples: Samples) -> tuple[float, float] | None:
    """The narrowest pair of samples that holds the true median with 95% confidence."""
    ordered, count = sorted(samples), len(samples)
    trimmed, ways, term = 0, 1, 1  # term is comb(count, trimmed), and ways the sum so far
    # The median is below sample k (from 0) if at most k samples fell below it, as coins would.
    while 40 * ways <= 1 << count:
        term = term * (count - trimmed) // (trimmed + 1)
        trimmed, ways = trimmed + 1, ways + term
    return (ordered[trimmed - 1], ordered[-trimmed]) if trimmed else None


def percentile(samples: Samples, percent: float) -> float | None:
    """By nearest rank. None if no sample would lie above it."""
    rank = math.ceil(len(samples) * percent / 100)
    return sorted(samples)[rank - 1] if 0 < rank < len(samples) else None


# SciPy has both tests, but every report needs the first, and SciPy takes longer to import than a
# report takes to make. Its tests also split a tie, which these count against a change.
def chance_of_rise(before: Samples, after: Samples) -> float:
    """The one-sided p-value of the rank-sum test, for `after` being larger."""
    ordered = sorted(after)
    against = sum(bisect.bisect_right(ordered, sample) for sample in before)
    powers = range(len(after) + 1, len(after) + len(before) + 1)
    return _chance(against, powers, len(before) * len(after) <= _MOST_PAIRS_COUNTED)


def chance_of_positive(values: Samples) -> float:
    """The one-sided p-value of the signed-rank test. A zero counts against."""
    ordered = sorted(values, key=lambda value: (abs(value), value <= 0))
    against = sum(rank for rank, value in enumerate(ordered, 1) if value <= 0)
    return _chance(against, range(2, 2 * len(values) + 1, 2), len(values) <= _MOST_SIGNS_COUNTED)


def least_chance(before: int, after: int) -> float:
    """The smallest p-value that so many samples can give."""
    return 1 / math.comb(before + after, before)


def _chance(statistic: int, powers: range, exactly: bool) -> float:
    """Of so low a statistic. In both tests, the number of ways to reach each value is a
    coefficient of the product of (1 - x**power) / (1 - x**k), where k counts the powers from 1."""
    highest = sum(power - k for k, power in enumerate(powers, 1))
    if exactly:
        ways = _ways_up_to(highest, powers)
        return ways[statistic] / ways[-1]
    variance = sum(power**2 - k**2 for k, power in enumerate(powers, 1)) / 12
    return statistics.NormalDist(highest / 2, math.sqrt(variance)).cdf(statistic + 0.5)


@functools.cache
def _ways_up_to(highest: int, powers: range) -> list[int]:
    ways = [1] + [0] * highest
    for k, power in enumerate(powers, 1):
        for value in reversed(range(power, len(ways))):
            ways[value] -= ways[value - power]
        for value in range(k, len(ways)):
            ways[value] += ways[value - k]
    return list(itertools.accumulate(ways))
