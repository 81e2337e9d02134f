"""The tables of how time grows with size."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _analysis as analysis
from .._blocks import (
    BLANK,
    Cell,
    Section,
    Table,
    duration,
)
from .._libraries import Library
from .._results import (
    SuiteResult,
)
from ._shared import ratio_cell, whose, with_key


def _weak_sizes(suite: SuiteResult, subject: Library) -> Iterator[Table]:
    worst, steps = [], []
    for group, rows in analysis.groups(suite.rows).items():
        cliffs = list(analysis.cliffs(rows, subject))
        if cliffs:
            steps.append(Section(group, [_cliff(each, subject) for each in cliffs]))
        found = [(ratio, row) for row in rows if (ratio := analysis.speed_up(row, subject))]
        least, at = min(found, key=lambda each: each[0].value) if found else (None, None)
        behind = sum(ratio.value < analysis.LEVEL for ratio, _ in found)
        figures = f"{at.size or 0:,}" if at else "-", f"{behind} of {len(found)}", str(len(cliffs))
        worst.append([Cell(group or suite.title), ratio_cell(least, subject), *map(Cell, figures)])
    title = f"{suite.title}: {whose(subject)} worst speed-up over the fastest peer"
    header = ["", "Worst", f"At {suite.swept}s", f"Sizes under {analysis.LEVEL:g}x", "Cliffs"]
    yield with_key(Table(title, header, [Section("", worst)]))
    if steps:
        title = f"{suite.title}: cliffs, where {whose(subject)} time per {suite.swept} jumps"
        header = ["From", "To", "Rise", "The fastest peer's rise"]
        yield with_key(Table(title, header, steps, labels=2))


def _cliff(cliff: analysis.Cliff, subject: Library) -> list[Cell]:
    peer = analysis.fastest(cliff.after, rival_of=subject)
    theirs = cliff.rise(peer) if peer else None
    sizes = [Cell(f"{row.size:,}") for row in (cliff.before, cliff.after)]
    return [*sizes, Cell(str(cliff.rise(subject)), "bad"), Cell(str(theirs)) if theirs else BLANK]


def sweep(suite: SuiteResult) -> Iterator[Table]:
    if not suite.swept:
        return
    for subject in filter(analysis.is_jiffy, analysis.timed_libraries(suite)):
        yield from _weak_sizes(suite, subject)
    costs, leaders = [], []
    for group, rows in analysis.groups(suite.rows).items():
        lines = []
        for library in suite.libraries:
            if fit := analysis.fit(rows, library):
                figures = duration(fit.fixed), duration(fit.each), f"{fit.worst_error:.0%}"
                lines.append([Cell(library.title), *map(Cell, figures)])
        if lines:
            costs.append(Section(group, lines))
        if len(lines) > 1:
            leaders.append(Section(group, [_lead(lead) for lead in analysis.leads(rows)]))
    if costs:
        header = ["", "Fixed cost", f"Per {suite.swept}", "Worst error of the fit"]
        yield Table(f"{suite.title}: fixed cost and cost per {suite.swept}", header, costs)
    if leaders:
        header = ["Fastest", "From", "To", "Takes the lead near", "Noisy sizes"]
        yield Table(f"{suite.title}: who leads, by {suite.swept}s", header, leaders)


def _lead(lead: analysis.Lead) -> list[Cell]:
    return [
        Cell(lead.library.title),
        Cell(f"{lead.rows[0].size:,}"),
        Cell(f"{lead.rows[-1].size:,}"),
        Cell(f"{float(f'{lead.taken_at:.2g}'):,.0f}") if lead.taken_at else BLANK,
        Cell(f"{sum(map(analysis.too_noisy, lead.rows))} of {len(lead.rows)}"),
    ]
