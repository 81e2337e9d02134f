"""Two runs side by side: the cells that they share, and a verdict on each."""

from __future__ import annotations

import collections
import enum
import functools
import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from . import _changes, _trends
from ._analysis import all_rows, is_jiffy, timings
from ._blocks import counted, some
from ._libraries import Library
from ._ranks import least_chance
from ._results import MISMATCH, NOT_INSTALLED, Failure, Row, Run, SuiteResult, Timing


class Verdict(enum.Enum):
    FAILS = "now failing"
    SLOWER = "slower"
    UNCLEAR = "unclear"
    FASTER = "faster"
    WORKS = "now working"
    SAME = "unchanged"


@dataclass
class Pair:
    """One case on one library, in both runs."""

    suite: str
    case: str
    library: Library
    old: Timing | Failure | str
    """A text is the version of a library that no longer loads."""
    new: Timing | Failure
    verdict: Verdict = Verdict.SAME
    change: _changes.Change | None = None
    shift: _trends.Shift | None = None
    too_few_rounds: bool = False
    sole_reference: bool = False
    """Its change is taken for the machine's, and no other library can check that."""


@dataclass(frozen=True)
class Overall:
    """All of a suite's cases on one library."""

    suite: str
    library: Library
    pairs: list[Pair]
    trend: _trends.Trend | None
    """None if the cases are too few."""
    verdict: Verdict


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    overall: list[Overall]
    threshold: float
    warnings: list[str]

    @property
    def verdicts(self) -> set[Verdict]:
        return {each.verdict for each in self.pairs} | {each.verdict for each in self.overall}

    @property
    def regressed(self) -> bool:
        return bool(self.verdicts & {Verdict.FAILS, Verdict.SLOWER})


def compare(
    old: Run, new: Run, threshold: float, names: Collection[str], cancel_drift: bool = True
) -> Comparison:
    """Judge the libraries in `names`. Any other may still vouch for the machine."""
    before, after = _states(old), _states(new)
    # Jiffy changes between builds that have one version, so it never vouches.
    steady = [
        library
        for library, state in new.libraries.items()
        if cancel_drift and not is_jiffy(library) and state == before.get(library.name)
    ]
    pairs = [
        Pair("", "loading", library, version, state, Verdict.FAILS)
        for library, state in new.libraries.items()
        if library.name in names and isinstance(version := before.get(library.name), str)
        if isinstance(state, Failure) and state.label != NOT_INSTALLED
    ]
    old_rows, new_rows = _rows(old), _rows(new)
    for key, (suite, row) in new_rows.items():
        if key in old_rows:
            pairs += _pairs(suite, old_rows[key][1], row, names, steady, threshold)
    _judge(pairs, threshold)

    warnings = [*_discount_references(pairs), *_discount_wander(pairs, steady)]
    warnings += _differences(old, new)
    for library in new.libraries:
        was, now = before.get(library.name), after[library.name]
        if isinstance(was, str) and was != now:
            warnings.append(f"{library.title} was {was}, and is now {now}.")
    for label, ours, theirs in (("old", old_rows, new_rows), ("new", new_rows, old_rows)):
        shared = _timed(theirs, names, failed_too=True)
        if alone := [text for key, text in _timed(ours, names).items() if key not in shared]:
            count = counted(len(alone), "result")
            warnings.append(f"Only the {label} run has {count}: {some(alone, 3)}.")
    warnings += _lack_of_rounds(pairs)
    return Comparison(pairs, list(_overall(pairs, threshold)), threshold, warnings)


_Key = tuple[str, str, str, int]
_Rows = dict[_Key, tuple[SuiteResult, Row]]


def _states(run: Run) -> dict[str, str | Failure]:
    return {library.name: state for library, state in run.libraries.items()}


def _rows(run: Run) -> _Rows:
    """By suite, group and name. Cases that share all three are matched in order."""
    rows: _Rows = {}
    seen: collections.Counter[tuple[str, str, str]] = collections.Counter()
    for suite in run.suites:
        for row in all_rows(suite):
            name = (suite.name or suite.title, row.group, row.case)
            seen[name] += 1
            rows[(*name, seen[name])] = suite, row
    return rows


def _timed(
    rows: _Rows, names: Collection[str], failed_too: bool = False
) -> dict[tuple[_Key, str], str]:
    return {
        (key, library.name): f"{library.title}, {row.case}"
        for key, (_, row) in rows.items()
        for library in (row.cells if failed_too else timings(row))
        if library.name in names
    }


def _pairs(
    suite: SuiteResult,
    old: Row,
    new: Row,
    names: Collection[str],
    steady: list[Library],
    threshold: float,
) -> Iterator[Pair]:
    before = {library.name: cell for library, cell in old.cells.items()}
    witnesses = {
        library: (was.samples, now.samples)
        for library, now in timings(new).items()
        if library in steady and isinstance(was := before.get(library.name), Timing)
    }
    for library, cell in new.cells.items():
        if library.name not in names or (earlier := before.get(library.name)) is None:
            continue
        pair = Pair(suite.title, new.case, library, earlier, cell)
        if isinstance(earlier, Timing) and isinstance(cell, Timing):
            # One mode of each other library: two would change together, and vote twice.
            peers = {x.family: both for x, both in reversed(witnesses.items())}
            peers.pop(library.family, None)
            vouches = library in witnesses and any(x.family != library.family for x in timings(new))
            pair.sole_reference = vouches and not peers
            drifts = [_moved(*both) for both in peers.values()]
            pair.shift = _trends.Shift(
                _moved(earlier.samples, cell.samples), statistics.median(drifts) if drifts else None
            )
            pair.change = _changes.change(
                earlier.samples, cell.samples, list(peers.values()), threshold
            )
        elif isinstance(cell, Timing):
            pair.verdict = Verdict.WORKS
        elif isinstance(earlier, Timing) or cell.label == MISMATCH != earlier.label:
            pair.verdict = Verdict.FAILS
        else:
            continue
        yield pair


def _moved(old: _changes.Samples, new: _changes.Samples) -> float:
    return math.log(statistics.median(new) / statistics.median(old))


def _judge(pairs: list[Pair], threshold: float) -> None:
    timed = [(pair, pair.change) for pair in pairs if pair.change]
    for verdict, cells in (
        (Verdict.SLOWER, [change.slower for _, change in timed]),
        (Verdict.FASTER, [change.faster for _, change in timed]),
    ):
        levels = _changes.levels(cells, threshold)
        for (pair, _), cell, level in zip(timed, cells, levels, strict=True):
            if cell.size > math.log1p(threshold):
                pair.verdict = verdict if cell.chance <= level else Verdict.UNCLEAR
                pair.too_few_rounds |= _least_chance(pair) > level


def _overall(pairs: list[Pair], threshold: float) -> Iterator[Overall]:
    groups: dict[tuple[str, Library], list[Pair]] = {}
    for pair in pairs:
        if pair.shift:
            groups.setdefault((pair.suite, pair.library), []).append(pair)
    tests = sum(len(members) >= _trends.FEWEST_CASES for members in groups.values())
    for (suite, library), members in groups.items():
        trend, verdict = None, Verdict.SAME
        if len(members) >= _trends.FEWEST_CASES:
            trend = _trends.trend([pair.shift for pair in members if pair.shift])
            if abs(math.log(trend.ratio)) > math.log1p(threshold):
                verdict = Verdict.SLOWER if trend.ratio > 1 else Verdict.FASTER
                unchecked = 2 * sum(pair.sole_reference for pair in members) > len(members)
                if unchecked or trend.chance > _changes.FALSE_ALARMS / tests:
                    verdict = Verdict.UNCLEAR
        yield Overall(suite, library, members, trend, verdict)


def _discount_references(pairs: list[Pair]) -> list[str]:
    """One change cannot be both the machine's drift and a library's regression."""
    doubted: dict[str, None] = {}
    for pair in pairs:
        if pair.sole_reference and pair.verdict in (Verdict.SLOWER, Verdict.FASTER):
            pair.verdict = Verdict.UNCLEAR
            doubted[pair.library.title] = None
    return [
        f"{title} moved, though its version is the same, and no other peer can tell that from "
        "drift. --keep-drift judges it as measured."
        for title in doubted
    ]


def _discount_wander(pairs: list[Pair], steady: list[Library]) -> list[str]:
    """Doubt the changes that are no larger than other, unchanged libraries' in the same suite."""

    @functools.cache
    def wander(suite: str, family: str) -> float:
        # The steadiest library's, since one that is erratic by itself says little of the machine.
        gauges = [
            _changes.wander(
                [p.change for p in pairs if p.change and (p.suite, p.library) == (suite, each)]
            )
            for each in steady
            if each.family != family
        ]
        return min((each for each in gauges if each is not None), default=0)

    doubted: dict[str, float] = {}
    for pair in pairs:
        if pair.change and pair.verdict in (Verdict.SLOWER, Verdict.FASTER):
            limit = wander(pair.suite, pair.library.family)
            if abs(math.log(pair.change.ratio)) <= limit:
                pair.verdict = Verdict.UNCLEAR
                doubted[pair.suite] = max(limit, doubted.get(pair.suite, 0))
    return [
        f"In {suite}, unchanged libraries varied so much between the runs that changes of up to "
        f"{math.expm1(limit):.0%} are unclear. Measure again on a quieter machine."
        for suite, limit in doubted.items()
    ]


def _least_chance(pair: Pair) -> float:
    assert isinstance(pair.old, Timing) and isinstance(pair.new, Timing)
    return least_chance(len(pair.old.samples), len(pair.new.samples))


def _lack_of_rounds(pairs: list[Pair]) -> Iterator[str]:
    timed = [pair for pair in pairs if pair.change]
    if timed and min(map(_least_chance, timed)) >= _changes.FALSE_ALARMS:
        yield "There are too few rounds to tell a change from noise. Use --rounds 7 or more."
    elif count := sum(pair.too_few_rounds for pair in timed):
        yield (
            f"There are too few rounds to tell for {counted(count, 'unclear result')}, "
            "among so many that vary. Raise --rounds, or choose fewer --libraries."
        )


def _differences(old: Run, new: Run) -> Iterator[str]:
    for kind, before, after in (
        ("machine", old.machine, new.machine),
        ("settings", old.settings, new.settings),
    ):
        for name in {**before, **after}:
            if name != "started" and before.get(name) != after.get(name):
                was, now = ("unset" if x.get(name) is None else x[name] for x in (before, after))
                yield f"The runs differ in their {kind}: {name} was {was}, and is now {now}."
    for label, run in (("old", old), ("new", new)):
        if run.interrupted:
            yield f"The {label} run was interrupted."
