"""A run as tables and notes."""

import math
from collections.abc import Iterator

from .._libraries import Library
from .._results import NOT_INSTALLED, UNSUPPORTED, Failure, Row, Run, SuiteResult, Timing
from .._wording import PER_SECOND, counted, duration, memory, number, some, unit_for
from . import analysis
from .analysis import Ratio, geometric_mean, speed_up
from .text import BLANK, Block, Cell, Notes, Table, cells

_Peers = dict[str, Library | None]

INTERRUPTED = Notes(["Interrupted: only the finished rows are shown."], warning=True)

_CAP = 4.0  # The most that one case counts for in a capped mean, so that it cannot carry the rest.
_LEVEL = 0.9  # The least speed-up that counts as keeping up with a peer.
_MOST_NOISY_ROWS_NAMED = 8
_MOST_CAUSES_A_LIBRARY = 5
_LARGEST_FIGURE = 1e6  # Past this a table gives each row a unit of its own.


def report(run: Run, details: bool = False) -> list[Block]:
    blocks: list[Block] = [Notes([*machine(run), *versions(run), *method(run)])]
    for suite in (each for each in run.suites if each.rows):
        blocks += [times(suite), *notes(suite), *ratios(suite), *summaries(suite)]
        blocks += [*limits(suite), *sweep(suite)]
        blocks += detail(suite) if details or len(suite.rows) == 1 else []
    return [*blocks, INTERRUPTED] if run.interrupted else blocks


def machine(run: Run) -> Iterator[str]:
    def facts(separator: str, **forms: str) -> str:
        return separator.join(forms[x].format(run.machine[x]) for x in forms if x in run.machine)

    if "cpu" in run.machine:
        yield facts(", ", cpu="CPU: {}", cpus="{} available")
    if "python" in run.machine or "system" in run.machine:
        yield facts(" on ", python="Python {}", system="{}")
    if "started" in run.machine:
        yield f"Started: {run.machine['started']}"
    settings = []
    for name, value in run.settings.items():
        if isinstance(value, dict):
            settings += [f"{variable}={text}" for variable, text in value.items()]
        elif value is not None and value is not False:
            settings.append(name if value is True else f"{name} {value}")
    if settings:
        yield f"Settings: {', '.join(settings)}"


def versions(run: Run) -> Iterator[str]:
    absent: dict[str, str] = {}
    for library, state in run.libraries.items():
        line = f"{library.title}{'' if isinstance(state, str) else ':'} {state}"
        if isinstance(state, Failure) and state.label == NOT_INSTALLED:
            absent.setdefault(library.family, f"{line} (pip install {library.requirement})")
        else:
            yield line
    yield from absent.values()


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


def _parts(suite: SuiteResult) -> list[tuple[str, list[Row]]]:
    return [*suite.groups.items(), *([("", [suite.imports])] if suite.imports else [])]


def times(suite: SuiteResult) -> Table:
    medians = [timing.median for row in suite.rows for timing in row.timings.values()]
    unit, libraries = suite.unit or unit_for(min(medians, default=0)), suite.libraries
    if medians and len(suite.rows) > 1:
        if not suite.unit and max(medians) * PER_SECOND[unit] >= _LARGEST_FIGURE:
            unit = ""
        # A note stands for a column that would be long and empty.
        entries = [item for row in suite.all_rows for item in row.cells.items()]
        busy = {each for each, cell in entries if getattr(cell, "label", "") != UNSUPPORTED}
        libraries = [each for each in libraries if each in busy]

    def line(row: Row) -> list[Cell]:
        own = unit or unit_for(min((each.median for each in row.timings.values()), default=0))
        label = row.case
        if row is suite.imports:
            label, own = "import, in ms" if unit else "import", "ms"
        return cells(label, *([] if unit else [own]), *(_time(row, x, own) for x in libraries))

    sections = [(group, [*map(line, rows)]) for group, rows in _parts(suite)]
    labels = [""] if unit else ["", "Unit"]
    header = [*labels, *(library.title for library in libraries)]
    return Table(f"{suite.title}: {unit or 'time'} {suite.per}", header, sections, len(labels))


def _time(row: Row, library: Library, unit: str) -> Cell:
    if not isinstance(cell := row.cells.get(library), Timing):
        return Cell(cell.label, "dim" if cell.label == UNSUPPORTED else "red") if cell else BLANK
    leads = library == row.fastest() and len(row.timings) > 1
    marks = ("?" if leads and analysis.too_noisy(row) else "") + ("*" if cell.one_thread else "")
    reach = cell.uncertainty
    spread = f"{'±' if reach < 1 else '+'}{reach:.0%}" if len(cell.samples) > 1 else ""
    return Cell(marks + number(cell.median * PER_SECOND[unit]), "bold" if leads else "", spread)


def notes(suite: SuiteResult) -> Iterator[Notes]:
    lines, unsupported = [*suite.notes], []
    if any(timing.one_thread for row in suite.all_rows for timing in row.timings.values()):
        lines.insert(0, "* marks a time on one thread, which beat the library's default threads.")
    for library in suite.libraries:
        causes: dict[str, list[str]] = {}
        reasons = []
        for row in suite.all_rows:
            if isinstance(cell := row.cells.get(library), Failure) and cell.label == UNSUPPORTED:
                reasons.append(cell.detail)
            elif isinstance(cell, Failure):
                causes.setdefault(str(cell), []).append(row.case)
        for cause, cases in list(causes.items())[:_MOST_CAUSES_A_LIBRARY]:
            lines.append(f"{library.title}, {some(cases, 1)}: {cause}.")
        if rest := sum(map(len, list(causes.values())[_MOST_CAUSES_A_LIBRARY:])):
            advice = "the JSON and CSV formats give each cause"
            lines.append(f"{library.title}: {rest} more failed; {advice}.")
        if reasons:
            count = f", {len(reasons)} of {len(suite.rows)}" if len(suite.rows) > 1 else ""
            reason = f" ({reasons[0]})" if reasons[0] and len(set(reasons)) == 1 else ""
            unsupported.append(library.title + count + reason)
    if unsupported:
        lines.append(f"Unsupported: {'; '.join(unsupported)}.")
    if lines:
        yield Notes(lines)
    if noisy := [row.case for row in suite.all_rows if analysis.too_noisy(row)]:
        where = f"{counted(len(noisy), 'row')}, marked ?: {some(noisy, _MOST_NOISY_ROWS_NAMED)}"
        advice = "Raise --rounds or quiet the machine."
        yield Notes([f"Warning: too noisy to rank the leaders in {where}. {advice}"], warning=True)


def limits(suite: SuiteResult) -> Iterator[Table]:
    def line(row: Row) -> list[Cell]:
        assert row.limit is not None
        kind, work, seconds = row.limit
        rate = f"{number(work / seconds / 1e9)} {'G/s' if kind == 'multiply-add' else 'GB/s'}"
        shares = (f"{x:.0%}" if x else BLANK for x in map(row.fraction_of_limit, libraries))
        return cells(row.case, kind, rate, duration(seconds), *shares)

    libraries = suite.timed_libraries
    groups = [(name, [line(x) for x in rows if x.limit]) for name, rows in suite.groups.items()]
    if sections := [(name, lines) for name, lines in groups if lines]:
        title = f"{suite.title}: share of the machine's limit (its time over the library's)"
        header = ["", "Limit", "Rate", "Time", *(library.title for library in libraries)]
        yield Table(title, header, sections, prose=1)


def detail(suite: SuiteResult) -> Iterator[Table]:
    def figures(library: Library, timing: Timing) -> dict[str, str]:
        unit, peak, kernels = unit_for(timing.median), timing.peak_bytes, timing.kernel_seconds
        ends = [number(end * PER_SECOND[unit]) for end in timing.interval or ()]
        operations = f" ({suite.operations} operations)" if suite.operations > 1 else ""
        return {
            "": library.title,
            f"First call{operations}": duration(timing.first_call),
            "Median": duration(timing.median),
            "95% interval": f"{' to '.join(ends)} {unit}" if ends else "-",
            **{name: duration(seconds) for name, seconds in timing.percentiles.items()},
            "Peak memory": "-" if peak is None else memory(peak),
            # The profiler runs apart from the timed calls, so noise can carry it past them.
            "In kernels": "-" if kernels is None else f"{min(kernels / timing.median, 1):.0%}",
        }

    cases = []
    for row in (each for each in suite.rows if each.timings):
        lines = [figures(x, row.timings[x]) for x in suite.libraries if x in row.timings]
        cases.append((row.case if len(suite.rows) > 1 else "", lines))
    if every := [line for _, lines in cases for line in lines]:
        header = [name for name in every[0] if not name or any(x[name] != "-" for x in every)]
        sections = [(case, [cells(*(x[i] for i in header)) for x in own]) for case, own in cases]
        advice = "; --isolate gives each case's peak memory"
        lacks_memory = any(line["Peak memory"] == "-" for line in every)
        yield Table(f"{suite.title}: details, {suite.per}{advice * lacks_memory}", header, sections)


def jiffy_modes(suite: SuiteResult) -> list[Library]:
    return [library for library in suite.timed_libraries if library.family == "jiffy"]


def _comparisons(suite: SuiteResult) -> Iterator[tuple[Library | None, _Peers]]:
    """Each of Jiffy's modes with its peers by title. None stands for the fastest, row by row."""
    timed, ours = suite.timed_libraries, jiffy_modes(suite)
    for index, subject in enumerate(ours):
        # Eager Jiffy is one of compiled Jiffy's peers, but not the other way round.
        peers: _Peers = {each.title: each for each in timed if each not in ours[index:]}
        if peers:
            yield subject, peers | ({"Fastest peer": None} if len(timed) > len(ours) + 1 else {})
    if not ours and len(timed) > 1:
        yield None, {each.title: each for each in timed}


def _whose(subject: Library) -> str:
    return "Jiffy's" if subject.name == "jiffy" else "compiled Jiffy's"


def _ratio(ratio: Ratio | None, subject: Library | None) -> Cell:
    if ratio is None:
        return BLANK
    style, applies = ("red", ratio.value < 0.995) if subject else ("bold", ratio.value == 1)
    return Cell(str(ratio), style if applies else "")


def ratios(suite: SuiteResult) -> Iterator[Table]:
    for subject, peers in _comparisons(suite):
        sections = []
        for group, rows in _parts(suite):
            found = [[speed_up(row, subject, peer) for peer in peers.values()] for row in rows]
            both = zip(rows, found, strict=True)
            lines = [cells(row.case, *(_ratio(x, subject) for x in own)) for row, own in both]
            if group and len(rows) > 1 and not suite.swept:
                means = ["geometric mean", *map(geometric_mean, zip(*found, strict=True))]
                lines.append([Cell(str(mean), "bold") if mean else BLANK for mean in means])
            sections.append((group, lines))
        title = "time over the fastest library's"
        if subject:
            title = f"{_whose(subject)} speed-up (the peer's time over {_whose(subject)})"
        yield Table(f"{suite.title}: {title}", ["", *peers], sections).keyed()


def summaries(suite: SuiteResult) -> Iterator[Table]:
    def table(title: str, parts: list[tuple[str, list[Row], Library | None]]) -> Table:
        caps, lines = {"Geometric mean": math.inf}, []
        caps |= {f"Capped at {_CAP:g}x": _CAP} if subject and any(suite.groups) else {}
        for name, rows, peer in parts:
            found = [(ratio, row.case) for row in rows if (ratio := speed_up(row, subject, peer))]
            ranked = sorted(found, key=lambda each: each[0].value, reverse=subject is None)
            worst, case = ranked[0] if ranked else (None, "-")
            means = [geometric_mean((ratio for ratio, _ in found), cap) for cap in caps.values()]
            marked = sum(ratio.unclear for ratio, _ in found)
            count = Cell(f"{len(found)} of {len(rows)}", aside=f"({marked} unclear)" * bool(marked))
            figures = (_ratio(each, subject) for each in (*means, worst))
            lines.append(cells(name or "other", count, *figures, case))
        header = ["", "Cases", *caps, "Worst", "Worst case"]
        return Table(f"{suite.title}: {title}", header, [("", lines)], 1, len(header) - 1).keyed()

    for subject, peers in _comparisons(suite) if len(suite.rows) > 1 and not suite.swept else ():
        what = f"{_whose(subject)} speed-ups" if subject else "the times over the fastest"
        if suite.summarise:
            yield table(f"summary of {what}", [(name, suite.rows, x) for name, x in peers.items()])
        if subject and len(suite.groups) > 1 and any(speed_up(row, subject) for row in suite.rows):
            groups = [(name, rows, None) for name, rows in suite.groups.items()]
            yield table(f"{what} over the fastest peer, by group", [*groups])


def sweep(suite: SuiteResult) -> Iterator[Table]:
    if not suite.swept:
        return
    for subject in jiffy_modes(suite):
        yield from _weak_sizes(suite, subject)
    costs, leaders = [], []
    for group, rows in suite.groups.items():
        fits = {each.title: fit for each in suite.libraries if (fit := analysis.fit(rows, each))}
        if lines := [cells(name, *map(duration, x[:2]), f"{x[2]:.0%}") for name, x in fits.items()]:
            costs.append((group, lines))
        if len(lines) > 1:
            leaders.append((group, [_lead(*lead) for lead in analysis.leads(rows)]))
    if costs:
        header = ["", "Fixed cost", f"Per {suite.swept}", "Worst error of the fit"]
        yield Table(f"{suite.title}: fixed cost and cost per {suite.swept}", header, costs)
    if leaders:
        header = ["Fastest", "From", "To", "Takes the lead near", "Noisy sizes"]
        yield Table(f"{suite.title}: who leads, by {suite.swept}s", header, leaders)


def _lead(library: Library, rows: list[Row], crossing: float | None) -> list[Cell]:
    near = f"{float(f'{crossing:.2g}'):,.0f}" if crossing else BLANK
    noisy = f"{sum(map(analysis.too_noisy, rows))} of {len(rows)}"
    return cells(library.title, f"{rows[0].size:,}", f"{rows[-1].size:,}", near, noisy)


def _weak_sizes(suite: SuiteResult, subject: Library) -> Iterator[Table]:
    def cliff(step: tuple[Row, Row]) -> list[Cell]:
        ours, theirs = (analysis.rise(step, x) for x in (subject, step[1].fastest(subject)))
        sizes = (f"{row.size:,}" for row in step)
        return cells(*sizes, Cell(str(ours), "red"), str(theirs) if theirs else BLANK)

    worst, steps = [], []
    for group, rows in suite.groups.items():
        if cliffs := analysis.cliffs(rows, subject):
            steps.append((group, [*map(cliff, cliffs)]))
        found = [(x, f"{row.size or 0:,}") for row in rows if (x := speed_up(row, subject))]
        least, size = min(found, key=lambda each: each[0].value) if found else (None, "-")
        behind = f"{sum(ratio.value < _LEVEL for ratio, _ in found)} of {len(found)}"
        figures = (_ratio(least, subject), size, behind, str(len(cliffs)))
        worst.append(cells(group or suite.title, *figures))
    title = f"{suite.title}: {_whose(subject)} worst speed-up over the fastest peer"
    header = ["", "Worst", f"At {suite.swept}s", f"Sizes under {_LEVEL:g}x", "Cliffs"]
    yield Table(title, header, [("", worst)]).keyed()
    if steps:
        title = f"{suite.title}: cliffs, where {_whose(subject)} time per {suite.swept} jumps"
        yield Table(title, ["From", "To", "Rise", "The fastest peer's rise"], steps, 2).keyed()
