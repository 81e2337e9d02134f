"""The tables of speed-ups, case by case and in summary."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

from .. import _analysis as analysis
from .._blocks import (
    BLANK,
    Cell,
    Section,
    Table,
)
from .._libraries import Library
from .._results import (
    Row,
    SuiteResult,
)
from ._shared import by_group, ratio_cell, whose, with_key

_Ratio = Callable[[Row], "analysis.Ratio | None"]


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


def ratios(suite: SuiteResult) -> Iterator[Table]:
    for subject, columns in _comparisons(suite):
        title = "time over the fastest library's"
        if subject:
            title = f"{whose(subject)} speed-up (the peer's time over {whose(subject)})"
        sections = _ratio_sections(suite, subject, list(columns.values()))
        yield with_key(Table(f"{suite.title}: {title}", ["", *columns], sections))


def _ratio_sections(
    suite: SuiteResult, subject: Library | None, columns: list[_Ratio]
) -> list[Section]:
    def line(row: Row) -> list[Cell]:
        return [Cell(row.case), *(ratio_cell(column(row), subject) for column in columns)]

    sections = by_group(suite.rows, line)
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
        what = f"{whose(subject)} speed-ups" if subject else "the times over the fastest"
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
        return [
            Cell(name or "other"),
            cases,
            *(ratio_cell(x, subject) for x in figures),
            Cell(case),
        ]

    header = ["", "Cases", *means, "Worst", "Worst case"]
    sections = [Section("", [line(*each) for each in lines])]
    return with_key(Table(title, header, sections, prose=frozenset([len(header) - 1])))
