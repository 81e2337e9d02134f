"""A comparison of two runs as tables and notes."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator

from ._blocks import BLANK, Block, Cell, Notes, Section, Table, Tone, counted, duration, some
from ._comparison import Comparison, Overall, Pair, Verdict
from ._results import Failure, Timing

_MOST_UNCLEAR_SHOWN = 20
_MOST_CAUSES_SHOWN = 10
_TONES: dict[Verdict, Tone] = {Verdict.SLOWER: "bad", Verdict.FASTER: "best"}


def report(comparison: Comparison) -> list[Block]:
    """The changes, worst first, then what to beware of, then the count of each verdict."""
    by_verdict = {each: [p for p in comparison.pairs if p.verdict is each] for each in Verdict}
    sections = []
    for verdict, pairs in by_verdict.items():
        pairs.sort(key=lambda pair: -abs(math.log(pair.change.ratio)) if pair.change else 0)
        title = verdict.value.capitalize()
        if verdict is Verdict.UNCLEAR:
            title += " (past the threshold, but within the noise)"
            if len(pairs) > _MOST_UNCLEAR_SHOWN:
                title += f", the largest {_MOST_UNCLEAR_SHOWN}"
                pairs = pairs[:_MOST_UNCLEAR_SHOWN]
        if pairs and verdict is not Verdict.SAME:
            sections.append(Section(title, [_line(pair) for pair in pairs]))
    header = ["Case", "Library", "Old", "New", "Drift", "Change", "p"]
    factor = 1 + comparison.threshold
    title = f"Changes past {_percent(factor)} or {_percent(1 / factor)}"
    blocks: list[Block] = [Table(title, header, sections, labels=2)] if sections else []
    blocks += _overall(comparison.overall)
    if notes := list(_notes(comparison.pairs)):
        blocks.append(Notes(notes))
    if comparison.warnings:
        blocks.append(Notes([f"Warning: {each}" for each in comparison.warnings], warning=True))
    counts = ", ".join(f"{len(p):,} {verdict.value}" for verdict, p in by_verdict.items() if p)
    return [*blocks, Notes([_outcome(comparison, counts)])]


def _outcome(comparison: Comparison, counts: str) -> str:
    broad = [
        f"{each.library.title} is slower across {each.suite} ({_percent(each.trend.ratio)})"
        for each in comparison.overall
        if each.trend and each.verdict is Verdict.SLOWER
    ]
    if broad:
        return f"Regression: {some(broad, 3)}. Case by case: {counts}."
    if comparison.regressed:
        return f"Regression: {counts}."
    if Verdict.UNCLEAR in comparison.verdicts:
        return (
            f"Inconclusive: {counts}. No regression is confirmed, but changes past the threshold "
            "are unresolved. Raise --rounds or quiet the machine."
        )
    return f"No regression found: {counts}."


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+z,.1%}"


def _line(pair: Pair) -> list[Cell]:
    def time(cell: Timing | Failure | str) -> Cell:
        if isinstance(cell, str):
            return Cell("loaded")
        return Cell(duration(cell.median)) if isinstance(cell, Timing) else Cell(cell.label, "bad")

    case = f"{pair.suite}: {pair.case}" if pair.suite else pair.case
    line = [Cell(case), Cell(pair.library.title), time(pair.old), time(pair.new)]
    if (change := pair.change) is None:
        return [*line, BLANK, BLANK, BLANK]
    chance = (change.slower if change.ratio > 1 else change.faster).chance
    return [
        *line,
        Cell(_percent(change.drift)) if change.drift else BLANK,
        Cell(_percent(change.ratio), _TONES.get(pair.verdict, "")),
        _chance(chance),
    ]


def _chance(chance: float) -> Cell:
    return Cell(f"{chance:.4f}" if chance >= 1e-4 else "<0.0001")


def _overall(overall: list[Overall]) -> Iterator[Table]:
    """Changes that are small or noisy, but all go one way, show only here."""

    def line(each: Overall) -> list[Cell]:
        measured = math.exp(statistics.median(pair.shift.own for pair in each.pairs if pair.shift))
        cells = [Cell(each.library.title), Cell(f"{len(each.pairs):,}"), Cell(_percent(measured))]
        if each.trend is None:
            return [*cells, BLANK, BLANK, BLANK]
        tone = _TONES.get(each.verdict, "")
        change = Cell(_percent(each.trend.ratio), tone)
        return [*cells, change, _chance(each.trend.chance), Cell(each.verdict.value, tone)]

    suites: dict[str, list[list[Cell]]] = {}
    for each in overall:
        suites.setdefault(each.suite, []).append(line(each))
    if suites:
        header = ["", "Cases", "As measured", "Less drift", "p", "Verdict"]
        sections = [Section(title, lines) for title, lines in suites.items()]
        yield Table("The median change across each suite", header, sections, prose=frozenset([5]))


def _notes(pairs: list[Pair]) -> Iterator[str]:
    failing = [pair for pair in pairs if pair.verdict is Verdict.FAILS]
    explained = [pair for pair in failing if isinstance(pair.new, Failure) and pair.new.detail]
    for pair in explained[:_MOST_CAUSES_SHOWN]:
        yield f"{pair.library.title}, {pair.case}: {pair.new}."
    if drifts := [pair.change.drift for pair in pairs if pair.change and pair.change.drift]:
        yield (
            f"Drift was cancelled for {counted(len(drifts), 'result')}: unchanged libraries in the "
            f"same rounds moved by {_percent(min(drifts))} to {_percent(max(drifts))}. "
            "--keep-drift compares the times as measured."
        )
