"""The words and cells that several of a report's tables use."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from .. import _analysis as analysis
from .._blocks import (
    BLANK,
    Cell,
    Section,
    Table,
)
from .._libraries import JIFFY, Library
from .._results import (
    Row,
    SuiteResult,
)


def per(suite: SuiteResult) -> str:
    return "per operation" if suite.operations > 1 else "per call"


def by_group(rows: list[Row], line: Callable[[Row], list[Cell]]) -> list[Section]:
    groups = analysis.groups(rows).items()
    return [Section(group, [line(row) for row in members]) for group, members in groups]


def whose(subject: Library) -> str:
    return "Jiffy's" if subject.name == JIFFY.name else "compiled Jiffy's"


def ratio_cell(ratio: analysis.Ratio | None, subject: Library | None) -> Cell:
    if ratio is None:
        return BLANK
    if subject is None:
        return Cell(str(ratio), "best" if ratio.value == 1 else "")
    return Cell(str(ratio), "bad" if ratio.value < 0.995 else "")


def with_key(table: Table) -> Table:
    """The table says itself what its marks mean, since it may be quoted alone."""
    if any(cell.startswith("?") for row in table.rows for cell in row[table.labels :]):
        return dataclasses.replace(table, title=f"{table.title}; ? is within the noise")
    return table
