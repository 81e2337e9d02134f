"""A run as headings, tables and notes, in plain text that any format can show."""

from __future__ import annotations

import contextlib
import platform
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ._libraries import JIFFY, JIFFY_COMPILED, Library, cpu_count
from ._results import NOT_INSTALLED, Failure, Row, Run, SuiteResult, Timing


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Notes:
    lines: list[str]


Block = Table | Notes

_PER_SECOND = {"ns": 1e9, "µs": 1e6, "ms": 1e3}


def report(run: Run) -> list[Block]:
    blocks: list[Block] = [Notes(list(_header(run)))]
    for suite in run.suites:
        if not suite.rows:
            continue
        blocks.append(_times(suite))
        if notes := list(_notes(suite)):
            blocks.append(Notes(notes))
        for subject in (JIFFY, JIFFY_COMPILED):
            # Eager Jiffy is one of compiled Jiffy's peers, but not the other way round.
            peers = [each for each in suite.libraries if each not in (subject, JIFFY_COMPILED)]
            if peers and subject in suite.libraries:
                blocks += _ratios(suite, subject, peers)
    if run.interrupted:
        blocks.append(Notes(["Interrupted: only the finished rows are shown."]))
    return blocks


def _header(run: Run) -> Iterator[str]:
    yield f"CPU: {_cpu_name()}, {cpu_count()} available"
    yield f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    for library, state in run.libraries.items():
        if isinstance(state, str):
            yield f"{library.title} {state}"
        elif state.label == NOT_INSTALLED:
            yield f"{library.title}: {state} (pip install {library.requirement})"
        else:
            yield f"{library.title}: {state}"
    if run.rounds == 1:
        yield "Times are from one round, so their spread is unknown"
    else:
        yield f"Times are medians of {run.rounds} rounds, ± half the interquartile range"


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _times(suite: SuiteResult) -> Table:
    def cells(row: Row, unit: str) -> list[str]:
        return [_time(row.cells.get(library), unit) for library in suite.libraries]

    rows = [[row.case, *cells(row, suite.unit)] for row in suite.rows]
    if suite.imports:
        rows.append(["import, in ms", *cells(suite.imports, "ms")])
    header = ["", *(library.title for library in suite.libraries)]
    return Table(f"{suite.title}: {suite.unit} per call", header, rows)


def _time(cell: Timing | Failure | None, unit: str) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, Failure):
        return cell.label
    mode = "*" if cell.one_thread else ""
    spread = "" if cell.spread is None else f" ±{cell.spread:.0%}"
    return f"{mode}{_number(cell.median * _PER_SECOND[unit])}{spread}"


def _number(value: float) -> str:
    """At least three significant digits from 1 up, and no exponent."""
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def _notes(suite: SuiteResult) -> Iterator[str]:
    rows = [*suite.rows, suite.imports] if suite.imports else suite.rows
    if any(isinstance(c, Timing) and c.one_thread for row in rows for c in row.cells.values()):
        yield "* marks a time on one thread, which beat the library's default threads."
    yield from suite.notes
    for library in suite.libraries:
        cases: dict[str, list[str]] = {}
        for row in rows:
            if isinstance(cell := row.cells.get(library), Failure):
                cases.setdefault(str(cell), []).append(row.case)
        for failure, names in cases.items():
            others = f" and {len(names) - 1} more" if len(names) > 1 else ""
            yield f"{library.title}, {names[0]}{others}: {failure}."


def _ratios(suite: SuiteResult, subject: Library, peers: list[Library]) -> Iterator[Block]:
    def line(row: Row) -> list[str]:
        return [row.case, *(_ratio(row.ratio(subject, peer)) for peer in peers)]

    rows = [line(row) for row in suite.rows]
    if suite.imports:
        rows.append(line(suite.imports))
    header = ["", *(peer.title for peer in peers)]
    ours = "Jiffy's" if subject == JIFFY else "compiled Jiffy's"
    yield Table(f"{suite.title}: {ours} speed-up (the peer's time over {ours})", header, rows)
    if suite.summarise:
        yield Table(
            f"{suite.title}: summary of the speed-ups per call",
            ["", "Cases", "Geometric mean", "Worst", "Worst case"],
            [_summary(suite.rows, subject, peer) for peer in peers],
        )


def _summary(rows: list[Row], subject: Library, peer: Library) -> list[str]:
    ratios = {row.case: ratio for row in rows if (ratio := row.ratio(subject, peer)) is not None}
    count = f"{len(ratios)} of {len(rows)}"
    if not ratios:
        return [peer.title, count, "-", "-", "-"]
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return [peer.title, count, _ratio(mean), _ratio(ratios[worst]), worst]


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{_number(value)}x"
