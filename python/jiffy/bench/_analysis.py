"""What a suite's times amount to: who leads, by how much, and how cost grows with size."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ._blocks import ratio
from ._libraries import JIFFY, Library
from ._ranks import chance_of_rise, least_chance
from ._results import Row, SuiteResult, Timing

CAP = 4.0
"""The most that one case counts for in a capped mean, so that it cannot carry the rest."""

LEVEL = 0.9
"""The least speed-up that counts as keeping up with a peer."""

CLIFF = 1.3
"""The least rise in the time per element, from one size to the next, that is reported."""

_RANKING_LEVEL = 0.025  # One-sided, so 95% confidence that the two differ.
_TIE = 0.03  # Leaders known this closely are level, and more rounds would not change that.


def is_jiffy(library: Library) -> bool:
    return library.family == JIFFY.family


def timings(row: Row) -> dict[Library, Timing]:
    return {library: cell for library, cell in row.cells.items() if isinstance(cell, Timing)}


def all_rows(suite: SuiteResult) -> list[Row]:
    return [*suite.rows, suite.imports] if suite.imports else suite.rows


def timed_libraries(suite: SuiteResult) -> list[Library]:
    timed = {library for row in suite.rows for library in timings(row)}
    return [library for library in suite.libraries if library in timed]


def groups(rows: Iterable[Row]) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        grouped.setdefault(row.group, []).append(row)
    return grouped


def fastest(row: Row, rival_of: Library | None = None) -> Library | None:
    """With `rival_of`, the fastest that is not that library in any of its modes."""
    timed = timings(row)
    able = [each for each in timed if rival_of is None or each.family != rival_of.family]
    return min(able, key=lambda library: timed[library].median, default=None)


@dataclass(frozen=True)
class Ratio:
    value: float
    over: Sequence[float]
    under: Sequence[float]
    """The samples of its two sides."""

    @property
    def unclear(self) -> bool:
        """Whether noise hides which side is the faster."""
        if self.over is self.under:
            return False
        low, high = (self.under, self.over) if self.value > 1 else (self.over, self.under)
        if can_rank(min(len(low), len(high))):
            return chance_of_rise(low, high) > _RANKING_LEVEL
        return max(low) >= min(high)

    def __str__(self) -> str:
        return ("?" if self.unclear else "") + ratio(self.value)


def speed_up(row: Row, subject: Library, peer: Library | None = None) -> Ratio | None:
    """The peer's time over the subject's; by default the fastest peer's."""
    peer = peer or fastest(row, rival_of=subject)
    if peer is None or (value := row.ratio(subject, peer)) is None:
        return None
    timed = timings(row)
    return Ratio(value, timed[peer].samples, timed[subject].samples)


def over_fastest(row: Row, library: Library) -> Ratio | None:
    leader = fastest(row)
    return speed_up(row, leader, library) if leader else None


def geometric_mean(ratios: Iterable[Ratio | None], cap: float = math.inf) -> Ratio | None:
    """The samples of each side are its means over the cases, round by round."""
    known = [each for each in ratios if each is not None]
    if not known:
        return None

    def by_round(sides: Iterable[Sequence[float]]) -> list[float]:
        return [statistics.geometric_mean(round_) for round_ in zip(*sides, strict=False)]

    under = by_round(each.under for each in known)
    if all(each.over is each.under for each in known):
        return Ratio(1.0, under, under)
    over = by_round([x * min(cap / each.value, 1) for x in each.over] for each in known)
    return Ratio(statistics.geometric_mean(min(each.value, cap) for each in known), over, under)


def bounds(timing: Timing) -> tuple[float, float]:
    """The median's interval, or with too few rounds for one, the range of the samples."""
    return timing.interval or (min(timing.samples), max(timing.samples))


def uncertainty(timing: Timing) -> float:
    """From the median to the farther of its bounds, as a fraction of the median."""
    return max(abs(bound / timing.median - 1) for bound in bounds(timing))


def can_rank(rounds: int) -> bool:
    return least_chance(rounds, rounds) <= _RANKING_LEVEL


def too_noisy(row: Row) -> bool:
    """Whether noise hides which of the two leading libraries is the faster."""
    leader = fastest(row)
    second = fastest(row, rival_of=leader)
    if leader is None or second is None:
        return False
    ahead, behind = timings(row)[leader], timings(row)[second]
    if not can_rank(min(len(ahead.samples), len(behind.samples))):
        return False  # The report says so once, not on each row.
    noise = max(uncertainty(ahead), uncertainty(behind))
    return noise > _TIE and chance_of_rise(ahead.samples, behind.samples) > _RANKING_LEVEL


@dataclass(frozen=True)
class Fit:
    """seconds = fixed + size * each"""

    fixed: float
    each: float
    worst_error: float
    """As a fraction of the time measured. Caches and threads bend the line."""


def curve(rows: Iterable[Row], library: Library) -> list[tuple[int, Timing]]:
    """A library's times in a sweep, by rising size."""
    points = [(row.size, timings(row).get(library)) for row in rows]
    known = [(size, timing) for size, timing in points if size and timing]
    return sorted(known, key=lambda point: point[0])


def fit(rows: Iterable[Row], library: Library) -> Fit | None:
    """Least squares on relative error: on absolute error the largest size would decide alone."""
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

    def errors(line: tuple[float, float]) -> list[float]:
        return [abs(line[0] * first + line[1] * second - 1) for first, second in terms]

    best = min((line for line in lines if min(line) >= 0), key=lambda x: math.hypot(*errors(x)))
    return Fit(*best, max(errors(best)))


@dataclass(frozen=True)
class Lead:
    """A stretch of a sweep over which one library is the fastest."""

    library: Library
    rows: Sequence[Row]
    taken_at: float | None
    """The size at which its times cross the previous leader's, if both have times there."""


def leads(rows: Iterable[Row]) -> Iterator[Lead]:
    sized = sorted((row for row in rows if row.size and fastest(row)), key=lambda r: r.size or 0)
    previous: Lead | None = None
    for library, stretch in itertools.groupby(sized, fastest):
        assert library is not None
        held = list(stretch)
        previous = Lead(library, held, _crossing(previous, library, held[0]) if previous else None)
        yield previous


def _crossing(lead: Lead, challenger: Library, after: Row) -> float | None:
    """Where the two libraries' times meet, if each is linear between the two sizes."""
    before = lead.rows[-1]
    gaps = [
        timed[challenger].median - timed[lead.library].median
        for timed in (timings(before), timings(after))
        if challenger in timed and lead.library in timed
    ]
    if len(set(gaps)) < 2 or not (before.size and after.size):
        return None
    return before.size + (after.size - before.size) * gaps[0] / (gaps[0] - gaps[1])


@dataclass(frozen=True)
class Cliff:
    """A step of a sweep at which a library's time for each unit of size jumps."""

    before: Row
    after: Row

    def rise(self, library: Library) -> Ratio | None:
        """The time for each unit after the step, over that before it."""
        sides = [
            [seconds / row.size for seconds in timings(row)[library].samples]
            for row in (self.after, self.before)
            if row.size and library in timings(row)
        ]
        if len(sides) < 2:
            return None
        return Ratio(statistics.median(sides[0]) / statistics.median(sides[1]), *sides)


def cliffs(rows: Iterable[Row], library: Library) -> Iterator[Cliff]:
    timed = [row for row in rows if row.size and library in timings(row)]
    for before, after in itertools.pairwise(sorted(timed, key=lambda row: row.size or 0)):
        step = Cliff(before, after)
        if (rise := step.rise(library)) and rise.value >= CLIFF and not rise.unclear:
            yield step
