"""A run as tables and notes."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import partial

from . import _analysis as analysis
from ._blocks import (
    BLANK,
    PER_SECOND,
    Block,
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
from ._libraries import JIFFY, Library
from ._results import (
    MULTIPLY_ADD,
    NOT_INSTALLED,
    UNSUPPORTED,
    Failure,
    Row,
    Run,
    SuiteResult,
    Timing,
)

INTERRUPTED = Notes(["Interrupted: only the finished rows are shown."], warning=True)
PERCENTILES = (50, 90, 99)

_MOST_NOISY_ROWS_NAMED = 8
_MOST_CAUSES_A_LIBRARY = 5
_LARGEST_FIGURE = 1e6  # Past this a table gives each row a unit of its own.

_Ratio = Callable[[Row], "analysis.Ratio | None"]


def report(run: Run, details: bool = False) -> list[Block]:
    blocks: list[Block] = [Notes([*machine(run), *versions(run), *method(run)])]
    for suite in run.suites:
        if suite.rows:
            blocks += [times(suite), *notes(suite), *ratios(suite), *summaries(suite)]
            blocks += [*limits(suite), *sweep(suite)]
            if details or len(suite.rows) == 1:
                blocks += detail(suite)
    return [*blocks, INTERRUPTED] if run.interrupted else blocks


def machine(run: Run) -> Iterator[str]:
    facts = run.machine
    if "cpu" in facts:
        yield f"CPU: {facts['cpu']}" + (f", {facts['cpus']} available" if "cpus" in facts else "")
    platform = [f"Python {facts['python']}"] if "python" in facts else []
    platform += [str(facts["system"])] if "system" in facts else []
    if platform:
        yield " on ".join(platform)
    if "started" in facts:
        yield f"Started: {facts['started']}"
    if settings := [each for item in run.settings.items() for each in _setting(*item)]:
        yield f"Settings: {', '.join(settings)}"


def _setting(name: str, value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{variable}={text}" for variable, text in value.items()]
    if value is None or value is False:
        return []
    return [name if value is True else f"{name} {value}"]


def versions(run: Run) -> Iterator[str]:
    absent: dict[str, Library] = {}
    for library, state in run.libraries.items():
        if isinstance(state, str):
            yield f"{library.title} {state}"
        elif state.label == NOT_INSTALLED:
            absent.setdefault(library.family, library)
        else:
            yield f"{library.title}: {state}"
    for library in absent.values():
        yield f"{library.title}: {run.libraries[library]} (pip install {library.requirement})"


def method(run: Run) -> Iterator[str]:
    medians = f"Times are medians of {run.rounds} rounds"
    if run.rounds == 1:
        yield "Times are from one round, so their spread is unknown"
    elif Timing([1.0] * min(run.rounds, 100)).interval:
        yield f"{medians}, ± the farther end of the median's 95% interval"
    else:
        yield f"{medians}, ± the farthest of them; a 95% interval takes 6 rounds"
    if not analysis.can_rank(min(run.rounds, 100)):
        yield "It takes 4 rounds to tell a lead from noise"


def per(suite: SuiteResult) -> str:
    return "per operation" if suite.operations > 1 else "per call"


def _sections(rows: list[Row], line: Callable[[Row], list[Cell]]) -> list[Section]:
    groups = analysis.groups(rows).items()
    return [Section(group, [line(row) for row in members]) for group, members in groups]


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

    sections = _sections(suite.rows, line)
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


def _comparisons(suite: SuiteResult) -> Iterator[tuple[Library | None, dict[str, _Ratio]]]:
    """Each of Jiffy's modes with its speed-ups; without Jiffy, None with times over the best."""
    timed = analysis.timed_libraries(suite)
    ours = [library for library in timed if analysis.is_jiffy(library)]
    for index, subject in enumerate(ours):
        # Eager Jiffy is one of compiled Jiffy's peers, but not the other way round.
        peers = [library for library in timed if library not in ours[index:]]
        columns: dict[str, _Ratio] = {
            peer.title: partial(analysis.speed_up, subject=subject, peer=peer) for peer in peers
        }
        if len(timed) - len(ours) > 1:
            columns["Fastest peer"] = partial(analysis.speed_up, subject=subject)
        if columns:
            yield subject, columns
    if not ours and len(timed) > 1:
        yield None, {each.title: partial(analysis.over_fastest, library=each) for each in timed}


def _whose(subject: Library) -> str:
    return "Jiffy's" if subject.name == JIFFY.name else "compiled Jiffy's"


def _ratio(ratio: analysis.Ratio | None, subject: Library | None) -> Cell:
    if ratio is None:
        return BLANK
    if subject is None:
        return Cell(str(ratio), "best" if ratio.value == 1 else "")
    return Cell(str(ratio), "bad" if ratio.value < 0.995 else "")


def _with_key(table: Table) -> Table:
    """The table says itself what its marks mean, since it may be quoted alone."""
    if any(cell.startswith("?") for row in table.rows for cell in row[table.labels :]):
        return dataclasses.replace(table, title=f"{table.title}; ? is within the noise")
    return table


def ratios(suite: SuiteResult) -> Iterator[Table]:
    for subject, columns in _comparisons(suite):
        title = "time over the fastest library's"
        if subject:
            title = f"{_whose(subject)} speed-up (the peer's time over {_whose(subject)})"
        sections = _ratio_sections(suite, subject, list(columns.values()))
        yield _with_key(Table(f"{suite.title}: {title}", ["", *columns], sections))


def _ratio_sections(
    suite: SuiteResult, subject: Library | None, columns: list[_Ratio]
) -> list[Section]:
    def line(row: Row) -> list[Cell]:
        return [Cell(row.case), *(_ratio(column(row), subject) for column in columns)]

    sections = _sections(suite.rows, line)
    for section, rows in zip(sections, analysis.groups(suite.rows).values(), strict=True):
        if section.title and len(rows) > 1 and not suite.swept:
            means = [analysis.geometric_mean(map(column, rows)) for column in columns]
            cells = [Cell(str(mean), "best") if mean else BLANK for mean in means]
            section.rows.append([Cell("geometric mean", "best"), *cells])
    return [*sections, Section("", [line(suite.imports)])] if suite.imports else sections


def summaries(suite: SuiteResult) -> Iterator[Table]:
    if len(suite.rows) < 2 or suite.swept:
        return
    groups = analysis.groups(suite.rows)
    for subject, columns in _comparisons(suite):
        what = f"{_whose(subject)} speed-ups" if subject else "the times over the fastest"
        table = partial(_summary, subject=subject, capped=subject is not None and any(groups))
        if suite.summarise:
            lines = [(name, suite.rows, each) for name, each in columns.items()]
            yield table(f"{suite.title}: summary of {what}", lines)
        if subject and len(groups) > 1:
            column: _Ratio = partial(analysis.speed_up, subject=subject)
            if any(map(column, suite.rows)):
                lines = [(name, rows, column) for name, rows in groups.items()]
                yield table(f"{suite.title}: {what} over the fastest peer, by group", lines)


def _summary(
    title: str, lines: list[tuple[str, list[Row], _Ratio]], subject: Library | None, capped: bool
) -> Table:
    means = {"Geometric mean": math.inf}
    if capped:
        means[f"Capped at {analysis.CAP:g}x"] = analysis.CAP

    def line(name: str, rows: list[Row], column: _Ratio) -> list[Cell]:
        found = [(ratio, row.case) for row in rows if (ratio := column(row))]
        known = [ratio for ratio, _ in found]
        ranked = sorted(found, key=lambda each: each[0].value, reverse=subject is None)
        worst, case = ranked[0] if ranked else (None, "-")
        figures = [*(analysis.geometric_mean(known, cap) for cap in means.values()), worst]
        marked = sum(ratio.unclear for ratio in known)
        cases = Cell(f"{len(found)} of {len(rows)}", aside=f"({marked} unclear)" if marked else "")
        return [Cell(name or "other"), cases, *(_ratio(x, subject) for x in figures), Cell(case)]

    header = ["", "Cases", *means, "Worst", "Worst case"]
    sections = [Section("", [line(*each) for each in lines])]
    return _with_key(Table(title, header, sections, prose=frozenset([len(header) - 1])))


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
        yield Table(title, header, _sections(rows, line), prose=frozenset([1]))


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
        worst.append([Cell(group or suite.title), _ratio(least, subject), *map(Cell, figures)])
    title = f"{suite.title}: {_whose(subject)} worst speed-up over the fastest peer"
    header = ["", "Worst", f"At {suite.swept}s", f"Sizes under {analysis.LEVEL:g}x", "Cliffs"]
    yield _with_key(Table(title, header, [Section("", worst)]))
    if steps:
        title = f"{suite.title}: cliffs, where {_whose(subject)} time per {suite.swept} jumps"
        header = ["From", "To", "Rise", "The fastest peer's rise"]
        yield _with_key(Table(title, header, steps, labels=2))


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
