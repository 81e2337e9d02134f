"""A comparison of two runs as tables and notes."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator

from ._blocks import BLANK, Block, Cell, Notes, Section, Table, Tone, counted, duration
from ._comparison import Comparison, Pair, Verdict
from ._results import Failure, Timing

_MOST_UNCLEAR_SHOWN = 20
_MOST_CAUSES_SHOWN = 10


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
    blocks += _overall(comparison.pairs)
    if notes := list(_notes(comparison.pairs)):
        blocks.append(Notes(notes))
    if comparison.warnings:
        blocks.append(Notes([f"Warning: {each}" for each in comparison.warnings], warning=True))
    counts = ", ".join(f"{len(p):,} {verdict.value}" for verdict, p in by_verdict.items() if p)
    outcome = "Regression" if comparison.regressed else "No regression found"
    return [*blocks, Notes([f"{outcome}: {counts}."])]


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
    tones: dict[Verdict, Tone] = {Verdict.SLOWER: "bad", Verdict.FASTER: "best"}
    chance = (change.slower if change.ratio > 1 else change.faster).chance
    return [
        *line,
        Cell(_percent(change.drift)) if change.drift else BLANK,
        Cell(_percent(change.ratio), tones.get(pair.verdict, "")),
        Cell(f"{chance:.4f}" if chance >= 1e-4 else "<0.0001"),
    ]


def _overall(pairs: list[Pair]) -> Iterator[Table]:
    """Small changes that all go one way show only here."""
    suites: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for pair in pairs:
        if pair.change and isinstance(pair.old, Timing) and isinstance(pair.new, Timing):
            ratios = pair.new.median / pair.old.median, pair.change.ratio
            suites.setdefault(pair.suite, {}).setdefault(pair.library.title, []).append(ratios)

    def line(library: str, ratios: list[tuple[float, float]]) -> list[Cell]:
        means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
        return [Cell(library), Cell(f"{len(ratios):,}"), *(Cell(_percent(x)) for x in means)]

    sections = [
        Section(title, [line(*each) for each in sorted(libraries.items())])
        for title, libraries in suites.items()
    ]
    if sections:
        header = ["", "Cases", "As measured", "Less drift"]
        yield Table("Change in time, as a geometric mean", header, sections)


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
