"""Which times differ between two runs by more than noise and drift explain."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ._ranks import chance_of_rise

Samples = Sequence[float]

FALSE_ALARMS = 0.05
"""About this share of comparisons of noisy, unchanged runs finds a slowdown, at any size."""

# Fewer peers cannot outvote one of their number that changed by itself.
_PEERS_TO_TRUST = 3
# Dividing by the peers adds their noise, so drift under this share of the threshold is left in.
_DRIFT_WORTH_CANCELLING = 1 / 3
_CELLS_TO_GAUGE_WANDER = 10
# The most weight that one cell takes, so that a gross change leaves some for the rest.
_HEAVIEST = math.log(1.5)


@dataclass(frozen=True)
class Evidence:
    """For a rise in one cell's time. Sizes are logarithms of ratios."""

    size: float
    chance: float
    reach: float
    """The largest rise that any dealing of the same samples to the two runs would show."""


@dataclass(frozen=True)
class Change:
    slower: Evidence
    faster: Evidence
    drift: float | None = None
    """The peers' new time over their old, if it was cancelled."""

    @property
    def ratio(self) -> float:
        """The new time over the old."""
        if self.slower.size > 0:
            return math.exp(self.slower.size)
        return math.exp(-max(self.faster.size, 0))


def change(
    old: Samples, new: Samples, peers: Sequence[tuple[Samples, Samples]], threshold: float
) -> Change:
    """`peers` are the old and new samples of unchanged libraries, from the same rounds."""
    raw = Change(_evidence(old, new), _evidence(new, old))
    peers = [pair for pair in peers if (len(pair[0]), len(pair[1])) == (len(old), len(new))]
    if not peers:
        return raw
    pace = _pace(peers)
    drift = statistics.median(pace[len(old) :]) / statistics.median(pace[: len(old)])
    if abs(math.log(drift)) <= math.log1p(threshold) * _DRIFT_WORTH_CANCELLING:
        return raw
    # Round by round, not by one factor: the peers' noise then shows in the samples that are
    # ranked, where one factor would pass its error off as a change.
    level = [sample / slowness for sample, slowness in zip([*old, *new], pace, strict=True)]
    old, new = level[: len(old)], level[len(old) :]
    slower, faster = _evidence(old, new), _evidence(new, old)
    if len(peers) < _PEERS_TO_TRUST:
        slower, faster = _weaker(slower, raw.slower), _weaker(faster, raw.faster)
    return Change(slower, faster, drift)


def _pace(peers: Sequence[tuple[Samples, Samples]]) -> list[float]:
    """How slow the machine was in each round of the old run, then of the new."""
    relative = []
    for old, new in peers:
        usual = statistics.geometric_mean([*old, *new])
        relative.append([math.log(sample / usual) for sample in [*old, *new]])
    return [math.exp(statistics.median(round_)) for round_ in zip(*relative, strict=True)]


def _evidence(before: Samples, after: Samples) -> Evidence:
    def rise(low: Samples, high: Samples) -> float:
        return math.log(statistics.median(high) / statistics.median(low))

    pooled = sorted([*before, *after])
    reach = rise(pooled[: len(before)], pooled[len(before) :])
    return Evidence(rise(before, after), chance_of_rise(before, after), reach)


def _weaker(first: Evidence, second: Evidence) -> Evidence:
    return Evidence(
        min(first.size, second.size),
        max(first.chance, second.chance),
        min(first.reach, second.reach),
    )


def wander(changes: Sequence[Change]) -> float | None:
    """How far a time strays from run to run, judging by these, which should not have moved.

    The rounds of one run share its processes and its minute, so they can agree with each other
    better than two runs do. This is three standard deviations, ignoring the largest fifth.
    """
    if len(changes) < _CELLS_TO_GAUGE_WANDER:
        return None
    most = statistics.quantiles([abs(math.log(each.ratio)) for each in changes], n=5)[-1]
    return 3 * most / statistics.NormalDist().inv_cdf(0.9)


def levels(cells: Sequence[Evidence], threshold: float) -> list[float]:
    """For each cell, the p-value at or below which its rise is believed.

    Seven rounds against seven cannot give a p-value under 1/3432, so with 5% shared equally a lone
    slowdown among 172 cells could never be found. But a cell whose reach is under the threshold
    cannot raise an alarm and needs no share, and the others get more the further they reach. Reach
    ignores which run a sample came from, so without a change it says nothing of the p-value, and
    Benjamini and Hochberg's procedure keeps its guarantee with these weights.
    """
    least = math.log1p(threshold)
    weights = [min(max(cell.reach - least, 0), _HEAVIEST) for cell in cells]
    total = math.fsum(weights)
    shares = [weight and FALSE_ALARMS * weight / total for weight in weights]
    needed = sorted(
        cell.chance / share
        for cell, share in zip(cells, shares, strict=True)
        if share and cell.size > least
    )
    found = max((rank for rank, need in enumerate(needed, 1) if need <= rank), default=1)
    return [share * found for share in shares]
