"""Which times differ between two runs by more than noise and drift explain."""

import math
import statistics
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from .._statistics import Samples, chance_of_positive, chance_of_rise

_Both = tuple[Samples, Samples]

FALSE_ALARMS = 0.05
"""About this share of comparisons of noisy, unchanged runs finds a slowdown, at any size."""

_PEERS_TO_TRUST = 3  # Fewer cannot outvote one of their number that changed by itself.
# Dividing by the peers adds their noise, so drift under this share of the threshold is left in.
_DRIFT_WORTH_CANCELLING = 1 / 3
_CELLS_TO_GAUGE_WANDER = 10
# The most weight that one cell takes, so that a gross change leaves some for the rest.
_HEAVIEST = math.log(1.5)


class Evidence(NamedTuple):
    """For a rise in one cell's time. Sizes are logarithms of ratios."""

    size: float
    chance: float
    reach: float
    """The largest rise that any dealing of the same samples to the two runs would show."""


class Change(NamedTuple):
    slower: Evidence
    faster: Evidence
    measured: float
    of_peers: float | None
    """How the cell's median moved as measured, and those of the unchanged libraries, if any."""
    drift: float | None
    """The peers' new time over their old, if it was cancelled."""

    @property
    def ratio(self) -> float:
        """The new time over the old."""
        return math.exp(self.slower.size if self.slower.size > 0 else -max(self.faster.size, 0))


def change(old: Samples, new: Samples, peers: Sequence[_Both], threshold: float) -> Change:
    """`peers` are the old and new samples of unchanged libraries, from the same rounds."""
    views, cancelled = [(old, new)], None
    pooled = [[*a, *b] for a, b in peers if (len(a), len(b)) == (len(old), len(new))]
    if pooled:
        # How slow the machine was in each round of the old run, then of the new.
        usual = [statistics.geometric_mean(each) for each in pooled]
        relative = [[math.log(x / usual[i]) for x in each] for i, each in enumerate(pooled)]
        pace = [math.exp(median(round_)) for round_ in zip(*relative, strict=True)]
        drift = median(pace[len(old) :]) / median(pace[: len(old)])
        if abs(math.log(drift)) > math.log1p(threshold) * _DRIFT_WORTH_CANCELLING:
            # Round by round, not by one factor: the peers' noise then shows in the samples that
            # are ranked, where one factor would pass its error off as a change.
            level = [sample / slowness for sample, slowness in zip([*old, *new], pace, strict=True)]
            views = views if len(pooled) < _PEERS_TO_TRUST else []
            views, cancelled = [*views, (level[: len(old)], level[len(old) :])], drift
    of_peers = median(_rise(*each) for each in peers) if peers else None
    slower, faster = _weakest(views), _weakest([(after, before) for before, after in views])
    return Change(slower, faster, _rise(old, new), of_peers, cancelled)


def _rise(before: Samples, after: Samples) -> float:
    return math.log(median(after) / median(before))


def _weakest(views: list[_Both]) -> Evidence:
    """That which holds for each of several views of the samples before and after."""
    dealt = [(sorted([*before, *after]), len(before)) for before, after in views]
    reach = min(_rise(pooled[:count], pooled[count:]) for pooled, count in dealt)
    return Evidence(min(_rise(*x) for x in views), max(chance_of_rise(*x) for x in views), reach)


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
    both = zip(cells, shares, strict=True)
    needed = sorted(cell.chance / share for cell, share in both if share and cell.size > least)
    found = max((rank for rank, need in enumerate(needed, 1) if need <= rank), default=1)
    return [share * found for share in shares]


def trend(changes: Sequence[Change]) -> tuple[float, float]:
    """The median case's new time over its old, and its p-value. It can be plain where each case's
    change is lost in the noise.

    A change counts only so far as it shows both as measured and relative to the peers. All cases
    share the machine, so the test alone would take any drift for a change.
    """
    usual = median([each.of_peers for each in changes if each.of_peers is not None] or [0.0])
    measured = [each.measured for each in changes]
    relative = [x.measured - (usual if x.of_peers is None else x.of_peers) for x in changes]
    sign = math.copysign(1, median(measured))
    views = [[sign * value for value in view] for view in (measured, relative)]
    return math.exp(sign * max(min(map(median, views)), 0)), max(map(chance_of_positive, views))
