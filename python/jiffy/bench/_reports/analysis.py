"""What a suite's times amount to: who leads, by how much, and how cost grows with size."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._libraries import Library
from .._results import Row, Timing
from .._statistics import Samples, chance_of_rise, least_chance
from .._wording import number

_CLIFF = 1.3  # The least rise in the time per element, from one size to the next, that is reported.
_RANKING_LEVEL = 0.025  # One-sided, so 95% confidence that the two differ.
_TIE = 0.03  # Leaders known this closely are level, and more rounds would not change that.


def can_rank(rounds: int) -> bool:
    return least_chance(rounds, rounds) <= _RANKING_LEVEL


class Ratio(NamedTuple):
    value: float
    over: Samples
    under: Samples
    """The samples of its two sides."""

    @property
    def unclear(self) -> bool:
        """Whether noise hides which side is the faster."""
        low, high = (self.under, self.over) if self.value > 1 else (self.over, self.under)
        if can_rank(min(len(low), len(high))):
            return low is not high and chance_of_rise(low, high) > _RANKING_LEVEL
        return low is not high and max(low) >= min(high)

    def __str__(self) -> str:
        digits = f"{self.value:.2f}" if 0.1 <= self.value < 1 else number(self.value)
        return f"{'?' if self.unclear else ''}{digits}x"


def speed_up(row: Row, subject: Library | None, peer: Library | None = None) -> Ratio | None:
    """The peer's time over the subject's. Either may be None, for the fastest that there is."""
    subject, timed = subject or row.fastest(), row.timings
    if subject not in timed or (peer := peer or row.fastest(rival_of=subject)) not in timed:
        return None
    ours, theirs = timed[subject], timed[peer]
    return Ratio(theirs.median / ours.median, theirs.samples, ours.samples)


def geometric_mean(ratios: Iterable[Ratio | None], cap: float = math.inf) -> Ratio | None:
    """The samples of each side are its means over the cases, round by round."""

    def by_round(sides: Iterable[Samples]) -> list[float]:
        return [statistics.geometric_mean(round_) for round_ in zip(*sides, strict=False)]

    known = [each for each in ratios if each is not None]
    under = by_round(each.under for each in known)
    if all(each.over is each.under for each in known):
        return Ratio(1.0, under, under) if known else None
    over = by_round([x * min(cap / each.value, 1) for x in each.over] for each in known)
    return Ratio(statistics.geometric_mean(min(each.value, cap) for each in known), over, under)


def too_noisy(row: Row) -> bool:
    """Whether noise hides which of the two leading libraries is the faster."""
    if not (leader := row.fastest()) or not (second := row.fastest(rival_of=leader)):
        return False
    ahead, behind = row.timings[leader], row.timings[second]
    return (
        can_rank(min(len(ahead.samples), len(behind.samples)))  # Or the report says so, once.
        and max(ahead.uncertainty, behind.uncertainty) > _TIE
        and chance_of_rise(ahead.samples, behind.samples) > _RANKING_LEVEL
    )


def by_size(rows: Iterable[Row], library: Library | None = None) -> list[Row]:
    """A sweep's rows that have a time, or one for the library."""
    timed = [row for row in rows if row.size and (library or row.fastest()) in row.timings]
    return sorted(timed, key=lambda row: row.size or 0)


def curve(rows: Iterable[Row], library: Library) -> list[tuple[int, Timing]]:
    return [(row.size or 0, row.timings[library]) for row in by_size(rows, library)]


def fit(rows: Iterable[Row], library: Library) -> tuple[float, float, float] | None:
    """The fixed cost, the cost for each unit of size, and the worst relative error of that line.

    Least squares on relative error: on absolute error the largest size would decide alone.
    """
    points = curve(rows, library)
    if len({size for size, _ in points}) < 2:
        return None
    # Divided by its time, each point asks that fixed * u + each * v = 1.
    terms = [(1 / timing.median, size / timing.median) for size, timing in points]
    u, v = (math.fsum(column) for column in zip(*terms, strict=True))
    uu, uv, vv = (math.fsum(t[i] * t[j] for t in terms) for i, j in ((0, 0), (0, 1), (1, 1)))
    # No cost is negative, so the best line may be one that has only one of the two.
    lines = [(u / uu, 0.0), (0.0, v / vv)]
    if (determinant := uu * vv - uv * uv) > 0:
        lines.append(((u * vv - v * uv) / determinant, (v * uu - u * uv) / determinant))
    errors = {x: [abs(x[0] * a + x[1] * b - 1) for a, b in terms] for x in lines if min(x) >= 0}
    best = min(errors, key=lambda line: math.hypot(*errors[line]))
    return (*best, max(errors[best]))


def leads(rows: Iterable[Row]) -> Iterator[tuple[Library, list[Row], float | None]]:
    """Each stretch of a sweep over which one library is the fastest, and the size at which its
    times cross the previous leader's, if both have times there and are linear in between."""
    last, loser = None, None
    for library, stretch in itertools.groupby(by_size(rows), Row.fastest):
        assert library is not None
        held, crossing = list(stretch), None
        if last and loser and library in last.timings and loser in held[0].timings:
            a, b = (x.timings[library].median - x.timings[loser].median for x in (last, held[0]))
            low, high = last.size or 0, held[0].size or 0
            crossing = low + (high - low) * a / (a - b) if a != b else None
        yield library, held, crossing
        last, loser = held[-1], library


def rise(step: Iterable[Row], library: Library | None) -> Ratio | None:
    """From one row of a sweep to the next, the rise in a library's time for each unit of size."""
    points = [point for row in step if library for point in curve([row], library)]
    if len(sides := [[x / size for x in timing.samples] for size, timing in points]) < 2:
        return None
    return Ratio(statistics.median(sides[1]) / statistics.median(sides[0]), sides[1], sides[0])


def cliffs(rows: Iterable[Row], library: Library) -> list[tuple[Row, Row]]:
    """The steps of a sweep at which that jumps."""
    rises = [(step, rise(step, library)) for step in itertools.pairwise(by_size(rows, library))]
    return [step for step, jump in rises if jump and jump.value >= _CLIFF and not jump.unclear]
