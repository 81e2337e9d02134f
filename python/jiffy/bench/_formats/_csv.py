"""One row for each case and library."""

from __future__ import annotations

import csv
import io
import re

from .._analysis import all_rows
from .._blocks import printable
from .._results import Failure, Limit, Run, Timing

# Columns are only ever added, at the end.
_COLUMNS = (
    *("suite", "group", "case", "size", "library", "version", "status", "detail"),
    *("median_seconds", "low_seconds", "high_seconds", "rounds", "one_thread", "calls_per_block"),
    *("first_call_seconds", "p50_seconds", "p90_seconds", "p99_seconds"),
    *("peak_bytes", "kernel_seconds", "limit", "limit_seconds", "fraction_of_limit"),
)

# Where the list separator is a semicolon, a spreadsheet starts a cell after each one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])""")


def render(run: Run) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for suite in run.suites:
        for row in all_rows(suite):
            for library, cell in row.cells.items():
                record = {
                    "suite": suite.name or suite.title,
                    "group": row.group,
                    "case": row.case,
                    "size": row.size,
                    "library": library.name,
                    "version": str(run.libraries.get(library, "")),
                    **_figures(cell),
                    **_against(row.limit, cell),
                }
                writer.writerow({name: _inert(value) for name, value in record.items()})
    return text.getvalue()


def _figures(cell: Timing | Failure) -> dict[str, object]:
    if isinstance(cell, Failure):
        return {"status": cell.label, "detail": cell.detail}
    low, high = cell.interval or (None, None)
    return {
        "status": "ok",
        "median_seconds": cell.median,
        "low_seconds": low,
        "high_seconds": high,
        "rounds": len(cell.samples),
        "one_thread": str(cell.one_thread).lower(),
        "calls_per_block": cell.calls_per_block,
        "first_call_seconds": cell.first_call,
        **{f"p{percent}_seconds": cell.percentile(percent) for percent in (50, 90, 99)},
        "peak_bytes": cell.peak_bytes,
        "kernel_seconds": cell.kernel_seconds,
    }


def _against(limit: Limit | None, cell: Timing | Failure) -> dict[str, object]:
    if limit is None:
        return {}
    fraction = limit.fraction(cell) if isinstance(cell, Timing) else None
    return {"limit": limit.kind, "limit_seconds": limit.seconds, "fraction_of_limit": fraction}


def _inert(value: object) -> object:
    """An apostrophe makes a spreadsheet take what follows as text."""
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", printable(value))
    return f"{value:.6g}" if isinstance(value, float) else value
