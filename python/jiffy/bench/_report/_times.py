"""The tables of a suite's own times, and the notes under them."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _analysis as analysis
from .._blocks import (
    BLANK,
    PER_SECOND,
    Cell,
    Notes,
    Section,
    Table,
    counted,
    duration,
    memory,
    number,
    some,
    unit_for,
)
from .._libraries import Library
from .._results import (
    MULTIPLY_ADD,
    UNSUPPORTED,
    Failure,
    Row,
    SuiteResult,
    Timing,
)
from ._shared import by_group, per

PERCENTILES = (50, 90, 99)

_MOST_NOISY_ROWS_NAMED = 8
_MOST_CAUSES_A_LIBRARY = 5
_LARGEST_FIGURE = 1e6  # Past this a table gives each row a unit of its own.


def times(suite: SuiteResult) -> Table:
    unit = suite.unit or _common_unit(suite.rows)
    libraries = [each for each in suite.libraries if each not in _idle(suite)]

    def cells(row: Row, unit: str) -> list[Cell]:
        return [_time(row, library, unit) for library in libraries]

    def line(row: Row) -> list[Cell]:
        if unit:
            return [Cell(row.case), *cells(row, unit)]
        own = unit_for(min((each.median for each in analysis.timings(row).values()), default=0))
        return [Cell(row.case), Cell(own), *cells(row, own)]

    sections = by_group(suite.rows, line)
    if suite.imports:
        label = [Cell("import, in ms")] if unit else [Cell("import"), Cell("ms")]
        sections.append(Section("", [[*label, *cells(suite.imports, "ms")]]))
    labels = [""] if unit else ["", "Unit"]
    header = [*labels, *(library.title for library in libraries)]
    return Table(f"{suite.title}: {unit or 'time'} {per(suite)}", header, sections, len(labels))


def _common_unit(rows: list[Row]) -> str:
    """One that suits every row, or "" if there is none."""
    medians = [timing.median for row in rows for timing in analysis.timings(row).values()]
    unit = unit_for(min(medians, default=0))
    fits = max(medians, default=0) * PER_SECOND[unit] < _LARGEST_FIGURE
    return unit if fits or len(rows) == 1 else ""


def _idle(suite: SuiteResult) -> list[Library]:
    """The libraries whose columns would be long and empty. A note stands for them."""
    if len(suite.rows) == 1 or not analysis.timed_libraries(suite):
        return []

    def is_empty(cell: Timing | Failure | None) -> bool:
        return cell is None or (isinstance(cell, Failure) and cell.label == UNSUPPORTED)

    rows = analysis.all_rows(suite)
    return [each for each in suite.libraries if all(is_empty(row.cells.get(each)) for row in rows)]


def _time(row: Row, library: Library, unit: str) -> Cell:
    cell = row.cells.get(library)
    if cell is None:
        return BLANK
    if isinstance(cell, Failure):
        return Cell(cell.label, "faint" if cell.label == UNSUPPORTED else "bad")
    leads = library == analysis.fastest(row) and len(analysis.timings(row)) > 1
    marks = ("?" if leads and analysis.too_noisy(row) else "") + ("*" if cell.one_thread else "")
    reach = analysis.uncertainty(cell)
    spread = f"{'±' if reach < 1 else '+'}{reach:.0%}" if len(cell.samples) > 1 else ""
    return Cell(marks + number(cell.median * PER_SECOND[unit]), "best" if leads else "", spread)


def notes(suite: SuiteResult) -> Iterator[Notes]:
    rows = analysis.all_rows(suite)
    lines = []
    if any(timing.one_thread for row in rows for timing in analysis.timings(row).values()):
        lines.append("* marks a time on one thread, which beat the library's default threads.")
    lines += [*suite.notes, *_failures(suite)]
    if lines:
        yield Notes(lines)
    if noisy := [row.case for row in rows if analysis.too_noisy(row)]:
        where = f"{counted(len(noisy), 'row')}, marked ?: {some(noisy, _MOST_NOISY_ROWS_NAMED)}"
        advice = "Raise --rounds or quiet the machine."
        yield Notes([f"Warning: too noisy to rank the leaders in {where}. {advice}"], warning=True)


def _failures(suite: SuiteResult) -> Iterator[str]:
    unsupported = []
    for library in suite.libraries:
        causes: dict[str, list[str]] = {}
        lacking = []
        for row in analysis.all_rows(suite):
            if isinstance(cell := row.cells.get(library), Failure):
                if cell.label == UNSUPPORTED:
                    lacking.append(cell)
                else:
                    causes.setdefault(str(cell), []).append(row.case)
        for cause, cases in list(causes.items())[:_MOST_CAUSES_A_LIBRARY]:
            yield f"{library.title}, {some(cases, 1)}: {cause}."
        if rest := sum(map(len, list(causes.values())[_MOST_CAUSES_A_LIBRARY:])):
            yield f"{library.title}: {rest} more failed; the JSON and CSV formats give each cause."
        if lacking:
            reasons = {cell.detail for cell in lacking}
            reason = reasons.pop() if len(reasons) == 1 else ""
            count = f", {len(lacking)} of {len(suite.rows)}" if len(suite.rows) > 1 else ""
            unsupported.append(f"{library.title}{count}" + (f" ({reason})" if reason else ""))
    if unsupported:
        yield f"Unsupported: {'; '.join(unsupported)}."


def limits(suite: SuiteResult) -> Iterator[Table]:
    libraries = analysis.timed_libraries(suite)

    def line(row: Row) -> list[Cell]:
        limit, timed = row.limit, analysis.timings(row)
        assert limit is not None
        unit = "G/s" if limit.kind == MULTIPLY_ADD else "GB/s"
        rate = f"{number(limit.work / limit.seconds / 1e9)} {unit}"
        shares = [
            Cell(f"{limit.fraction(timed[x]):.0%}") if x in timed else BLANK for x in libraries
        ]
        return [*map(Cell, (row.case, limit.kind, rate, duration(limit.seconds))), *shares]

    if rows := [row for row in suite.rows if row.limit]:
        title = f"{suite.title}: share of the machine's limit (its time over the library's)"
        header = ["", "Limit", "Rate", "Time", *(library.title for library in libraries)]
        yield Table(title, header, by_group(rows, line), prose=frozenset([1]))


def detail(suite: SuiteResult) -> Iterator[Table]:
    sections = []
    for row in suite.rows:
        if timed := analysis.timings(row):
            lines = [[Cell(x.title), *_details(timed[x])] for x in suite.libraries if x in timed]
            sections.append(Section(row.case if len(suite.rows) > 1 else "", lines))
    percentiles = [f"p{percent}" for percent in PERCENTILES]
    first = "First call" + (f" ({suite.operations} operations)" if suite.operations > 1 else "")
    header = ["", first, "Median", "95% interval", *percentiles, "Peak memory", "In kernels"]
    lines = [line for section in sections for line in section.rows]
    kept = [i for i in range(len(header)) if any(line[i] is not BLANK for line in lines)]
    for line in lines:
        line[:] = [line[i] for i in kept]
    title = f"{suite.title}: details, {per(suite)}"
    if any(x.peak_bytes is None for row in suite.rows for x in analysis.timings(row).values()):
        title += "; --isolate gives each case's peak memory"
    if sections:
        yield Table(title, [header[i] for i in kept], sections)


def _details(timing: Timing) -> list[Cell]:
    def time(seconds: float | None) -> Cell:
        return BLANK if seconds is None else Cell(duration(seconds))

    unit = unit_for(timing.median)
    ends = [number(end * PER_SECOND[unit]) for end in timing.interval or ()]
    kernels = timing.kernel_seconds
    return [
        time(timing.first_call),
        time(timing.median),
        Cell(f"{' to '.join(ends)} {unit}") if ends else BLANK,
        *(time(timing.percentile(percent)) for percent in PERCENTILES),
        BLANK if timing.peak_bytes is None else Cell(memory(timing.peak_bytes)),
        # The profiler runs apart from the timed calls, so noise can carry it past them.
        BLANK if kernels is None else Cell(f"{min(kernels / timing.median, 1):.0%}"),
    ]
