"""Two runs side by side: a verdict on each cell that they share, as tables and notes."""

import enum
import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._libraries import Library
from .._results import MISMATCH, NOT_INSTALLED, Failure, Row, Run, Timing, grouped
from .._statistics import least_chance
from .._wording import counted, duration, some
from . import changes
from .text import BLANK, Block, Cell, Notes, Table, cells

_FEWEST_CASES = 5  # For a trend. With fewer, even cases that all agree could be chance.
_UNCLEAR_SHOWN = 20
_MOST_CAUSES_SHOWN = 10


class Verdict(enum.StrEnum):
    FAILS = "now failing"
    SLOWER = "slower"
    UNCLEAR = "unclear"
    FASTER = "faster"
    WORKS = "now working"
    SAME = "unchanged"


_CONFIRMED = {Verdict.SLOWER: "red", Verdict.FASTER: "bold"}  # With their styles.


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
    change: changes.Change | None = None
    least_chance: float = 1
    """The smallest p-value that its rounds can give."""
    sole_reference: bool = False
    """Its change is taken for the machine's, and no other library can check that."""


class Overall(NamedTuple):
    """All of a suite's cases on one library."""

    suite: str
    library: Library
    moves: list[changes.Change]
    trend: tuple[float, float] | None
    verdict: Verdict


class Comparison:
    """It judges the libraries in `names`. Any other may still vouch for the machine."""

    def __init__(
        self, old: Run, new: Run, threshold: float, names: Collection[str], keep_drift: bool = False
    ) -> None:
        self._threshold, self._names = threshold, names
        before = {library.name: state for library, state in old.libraries.items()}
        same = [each for each, state in new.libraries.items() if state == before.get(each.name)]
        # Jiffy changes between builds that have one version, so it never vouches.
        self._steady = [] if keep_drift else [each for each in same if each.family != "jiffy"]
        self.pairs, upgrades = [], []
        for library, state in new.libraries.items():
            if isinstance(was := before.get(library.name), str) and was != state:
                upgrades.append(f"{library.title} was {was}, and is now {state}.")
                is_judged = library.name in names
                if is_judged and isinstance(state, Failure) and state.label != NOT_INSTALLED:
                    self.pairs.append(Pair("", "loading", library, was, state, Verdict.FAILS))
        old_rows, new_rows = _rows(old), _rows(new)
        for key, (suite, row) in new_rows.items():
            self.pairs += self._pairs(suite, old_rows[key][1], row) if key in old_rows else []
        self._timed = [(pair, pair.change) for pair in self.pairs if pair.change]
        self._groups = grouped(self._timed, lambda each: (each[0].suite, each[0].library))
        lack_of_rounds = self._judge()

        self.warnings = [*self._doubts(), *_differences(old, new), *upgrades]
        for label, ours, theirs in (("old", old_rows, new_rows), ("new", new_rows, old_rows)):
            shared = {(key, each.name) for key, (_, row) in theirs.items() for each in row.cells}
            if alone := [
                f"{library.title}, {row.case}"
                for key, (_, row) in ours.items()
                for library in row.timings
                if library.name in names and (key, library.name) not in shared
            ]:
                count = counted(len(alone), "result")
                self.warnings.append(f"Only the {label} run has {count}: {some(alone, 3)}.")
        self.warnings += filter(None, [lack_of_rounds])
        self.overall = list(self._overall())
        self.verdicts = {x.verdict for x in self.pairs} | {x.verdict for x in self.overall}
        self.regressed = bool(self.verdicts & {Verdict.FAILS, Verdict.SLOWER})

    def _pairs(self, suite: str, old: Row, new: Row) -> Iterator[Pair]:
        before = {library.name: cell for library, cell in old.cells.items()}
        witnesses = {
            library: (was.samples, now.samples)
            for library, now in new.timings.items()
            if library in self._steady and isinstance(was := before.get(library.name), Timing)
        }
        for library, cell in new.cells.items():
            if library.name not in self._names or (earlier := before.get(library.name)) is None:
                continue
            pair = Pair(suite, new.case, library, earlier, cell)
            if isinstance(earlier, Timing) and isinstance(cell, Timing):
                # One mode of each other library: two would change together, and vote twice.
                peers = {x.family: both for x, both in reversed(witnesses.items())}
                others = [both for family, both in peers.items() if family != library.family]
                vouches = library in witnesses and new.fastest(rival_of=library) is not None
                pair.sole_reference = vouches and not others
                pair.change = changes.change(earlier.samples, cell.samples, others, self._threshold)
                pair.least_chance = least_chance(len(earlier.samples), len(cell.samples))
            elif isinstance(cell, Timing):
                pair.verdict = Verdict.WORKS
            elif isinstance(earlier, Timing) or cell.label == MISMATCH != earlier.label:
                pair.verdict = Verdict.FAILS
            else:
                continue
            yield pair

    def _judge(self) -> str:
        """Gives the timed pairs their verdicts, and says if they lack the rounds for one."""
        lacking = 0
        for verdict in _CONFIRMED:
            sides = [x.slower if verdict is Verdict.SLOWER else x.faster for _, x in self._timed]
            levels = changes.levels(sides, self._threshold)
            for (pair, _), side, level in zip(self._timed, sides, levels, strict=True):
                if side.size > math.log1p(self._threshold):
                    pair.verdict = verdict if side.chance <= level else Verdict.UNCLEAR
                    lacking += pair.least_chance > level
        if min((pair.least_chance for pair, _ in self._timed), default=0) >= changes.FALSE_ALARMS:
            return "There are too few rounds to tell a change from noise. Use --rounds 7 or more."
        return bool(lacking) * (
            f"There are too few rounds to tell for {counted(lacking, 'unclear result')}, "
            "among so many that vary. Raise --rounds, or choose fewer --libraries."
        )

    def _doubts(self) -> Iterator[str]:
        """Withdraws the verdicts that the unchanged libraries cast doubt on, and says so."""
        wanders = {key: changes.wander([x for _, x in own]) for key, own in self._groups.items()}
        references: dict[str, None] = {}
        noisy: dict[str, float] = {}
        for pair, change in (each for each in self._timed if each[0].verdict in _CONFIRMED):
            # The steadiest library's: one that is erratic by itself says little of the machine.
            others = [x for x in self._steady if x.family != pair.library.family]
            gauges = [wanders.get((pair.suite, each)) for each in others]
            limit = min((each for each in gauges if each is not None), default=0)
            if pair.sole_reference:  # One change cannot be both drift and a library's regression.
                pair.verdict, references[pair.library.title] = Verdict.UNCLEAR, None
            elif abs(math.log(change.ratio)) <= limit:
                pair.verdict = Verdict.UNCLEAR
                noisy[pair.suite] = max(limit, noisy.get(pair.suite, 0))
        for title in references:
            yield (
                f"{title} moved, though its version is the same, and no other peer can tell that "
                "from drift. --keep-drift judges it as measured."
            )
        for suite, limit in noisy.items():
            yield (
                f"In {suite}, unchanged libraries varied so much between the runs that changes of "
                f"up to {math.expm1(limit):.0%} are unclear. Measure again on a quieter machine."
            )

    def _overall(self) -> Iterator[Overall]:
        tests = sum(len(members) >= _FEWEST_CASES for members in self._groups.values())
        for (suite, library), members in self._groups.items():
            moves, verdict = [change for _, change in members], Verdict.SAME
            trend = changes.trend(moves) if len(moves) >= _FEWEST_CASES else None
            if trend and abs(math.log(trend[0])) > math.log1p(self._threshold):
                verdict = Verdict.SLOWER if trend[0] > 1 else Verdict.FASTER
                unchecked = 2 * sum(pair.sole_reference for pair, _ in members) > len(members)
                if unchecked or trend[1] > changes.FALSE_ALARMS / tests:
                    verdict = Verdict.UNCLEAR
            yield Overall(suite, library, moves, trend, verdict)

    def report(self) -> Iterator[Block]:
        """The changes, worst first, then what to beware of, then the count of each verdict."""
        pairs = sorted(self.pairs, key=lambda x: -abs(math.log(x.change.ratio)) if x.change else 0)
        by_verdict = {x: found for x in Verdict if (found := [p for p in pairs if p.verdict is x])}
        sections = []
        for verdict, members in by_verdict.items():
            title = verdict.capitalize()
            if verdict is Verdict.UNCLEAR:
                title += " (past the threshold, but within the noise)"
                title += f", the largest {_UNCLEAR_SHOWN}" if members[_UNCLEAR_SHOWN:] else ""
                members = members[:_UNCLEAR_SHOWN]
            sections += [] if verdict is Verdict.SAME else [(title, [*map(_line, members)])]
        if sections:
            header = ["Case", "Library", "Old", "New", "Drift", "Change", "p"]
            up, down = _percent(1 + self._threshold), _percent(1 / (1 + self._threshold))
            yield Table(f"Changes past {up} or {down}", header, sections, labels=2)
        # Changes that are small or noisy, but all go one way, show only here.
        if suites := grouped(self.overall, lambda each: each.suite):
            header = ["", "Cases", "As measured", "Less drift", "p", "Verdict"]
            sections = [(suite, [*map(_overall_line, each)]) for suite, each in suites.items()]
            yield Table("The median change across each suite", header, sections, prose=5)
        failing = [x for x in by_verdict.get(Verdict.FAILS, []) if getattr(x.new, "detail", "")]
        notes = [f"{x.library.title}, {x.case}: {x.new}." for x in failing[:_MOST_CAUSES_SHOWN]]
        if drifts := [change.drift for _, change in self._timed if change.drift]:
            notes.append(
                f"Drift was cancelled for {counted(len(drifts), 'result')}: unchanged libraries in "
                f"the same rounds moved by {_percent(min(drifts))} to {_percent(max(drifts))}. "
                "--keep-drift compares the times as measured."
            )
        warnings = Notes([f"Warning: {each}" for each in self.warnings], warning=True)
        yield from (each for each in (Notes(notes), warnings) if each.lines)
        yield Notes([self._outcome(", ".join(f"{len(x):,} {y}" for y, x in by_verdict.items()))])

    def _outcome(self, counts: str) -> str:
        if broad := [
            f"{each.library.title} is slower across {each.suite} ({_percent(each.trend[0])})"
            for each in self.overall
            if each.trend and each.verdict is Verdict.SLOWER
        ]:
            return f"Regression: {some(broad, 3)}. Case by case: {counts}."
        if self.regressed or Verdict.UNCLEAR not in self.verdicts:
            return f"{'Regression' if self.regressed else 'No regression found'}: {counts}."
        return (
            f"Inconclusive: {counts}. No regression is confirmed, but changes past the threshold "
            "are unresolved. Raise --rounds or quiet the machine."
        )


def _rows(run: Run) -> dict[object, tuple[str, Row]]:
    """With their suites' titles, by suite, group and name. Namesakes are matched in order."""
    rows: dict[object, tuple[str, Row]] = {}
    for suite in run.suites:
        for row in suite.all_rows:
            key: object = (suite.name or suite.title, row.group, row.case)
            while key in rows:
                key = (key, "again")
            rows[key] = suite.title, row
    return rows


def _differences(old: Run, new: Run) -> Iterator[str]:
    for kind in ("machine", "settings"):
        before, after = getattr(old, kind), getattr(new, kind)
        for name in before | after:
            if name != "started" and before.get(name) != after.get(name):
                was, now = ("unset" if x.get(name) is None else x[name] for x in (before, after))
                yield f"The runs differ in their {kind}: {name} was {was}, and is now {now}."
    runs = {"old": old, "new": new}
    yield from (f"The {label} run was interrupted." for label in runs if runs[label].interrupted)


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+z,.1%}"


def _finding(ratio: float, chance: float, verdict: Verdict) -> list[Cell]:
    p_value = f"{chance:.4f}" if chance >= 1e-4 else "<0.0001"
    return cells(Cell(_percent(ratio), _CONFIRMED.get(verdict, "")), p_value)


def _line(pair: Pair) -> list[Cell]:
    def time(cell: Timing | Failure | str) -> Cell:
        if isinstance(cell, Failure):
            return Cell(cell.label, "red")
        return Cell("loaded" if isinstance(cell, str) else duration(cell.median))

    case = f"{pair.suite}: {pair.case}" if pair.suite else pair.case
    line = cells(case, pair.library.title, time(pair.old), time(pair.new))
    if (change := pair.change) is None:
        return [*line, BLANK, BLANK, BLANK]
    chance = (change.slower if change.ratio > 1 else change.faster).chance
    drift = _percent(change.drift) if change.drift else BLANK
    return cells(*line, drift, *_finding(change.ratio, chance, pair.verdict))


def _overall_line(each: Overall) -> list[Cell]:
    measured = math.exp(statistics.median(move.measured for move in each.moves))
    verdict = Cell(each.verdict.value, _CONFIRMED.get(each.verdict, ""))
    finding = [*_finding(*each.trend, each.verdict), verdict] if each.trend else [BLANK] * 3
    return cells(each.library.title, f"{len(each.moves):,}", _percent(measured), *finding)
