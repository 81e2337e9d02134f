"""The flags and exit status of `jiffy compare`."""

from __future__ import annotations

import argparse
import math
import sys

from . import _comparison, _flags, _output
from ._blocks import printable, some
from ._comparison_report import report
from ._formats import _json
from ._results import Run
from ._suites import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags, and set `run` to the function that takes their values."""
    parser.description = (
        "Find what got slower between two runs that `jiffy bench -o RUN.json` stored. "
        "The exit status is 1 if anything did, or now fails."
    )
    parser.add_argument("old", metavar="OLD.json", help="the run to compare against")
    parser.add_argument("new", metavar="NEW.json", help="the run to judge")
    parser.add_argument(
        "--threshold",
        type=_threshold,
        default="10%",
        metavar="PERCENT",
        help="the smallest change that counts (default: %(default)s)",
    )
    parser.add_argument(
        "--libraries",
        action="extend",
        type=lambda text: [_flags.library_named(word) for word in _flags.words(text.lower())],
        metavar="NAME,...",
        help="the libraries to judge (default: all)",
    )
    parser.add_argument(
        "--keep-drift",
        action="store_true",
        help="compare times as measured, even where unchanged libraries moved too",
    )
    parser.add_argument(
        "-f",
        "--format",
        type=str.lower,
        choices=["table", "markdown", "md"],
        default="table",
        help="how to print the comparison (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _threshold(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise argparse.ArgumentTypeError(f"expected a percentage such as 5 or 2.5%, not {text!r}")
    if 0 < percent < 1 and "%" not in text:
        raise argparse.ArgumentTypeError(
            f"{text} could be a fraction or a percentage: write {percent * 100:g}% or {percent:g}%"
        )
    return percent / 100


def _run(arguments: argparse.Namespace) -> int:
    try:
        old, new = _json.load(arguments.old), _json.load(arguments.new)
        names = _chosen(arguments.libraries, old, new)
        result = _comparison.compare(old, new, arguments.threshold, names, not arguments.keep_drift)
        if not result.pairs:
            raise UsageError(
                f"the runs have no timed case in common: {arguments.old} has {_contents(old)}, "
                f"and {arguments.new} has {_contents(new)}"
            )
    except UsageError as error:
        print(f"jiffy compare: error: {printable(str(error))}", file=sys.stderr)
        return 2
    _output.show_blocks(report(result), arguments.format)
    return 1 if result.regressed else 0


def _chosen(typed: list[str] | None, old: Run, new: Run) -> list[str]:
    earlier, later = ([library.name for library in run.libraries] for run in (old, new))
    if typed is None:
        return earlier + later
    shared = [name for name in earlier if name in later]
    for name in typed:
        if name not in shared:
            choices = f"choose from {', '.join(shared)}" if shared else "they share none"
            raise UsageError(f"the library {name!r} is not in both runs ({choices})")
    return typed


def _contents(run: Run) -> str:
    suites = [suite for suite in run.suites if suite.rows]
    cases = [f"{suite.name}: {suite.rows[0].case}" for suite in suites]
    libraries = dict.fromkeys(library.name for suite in suites for library in suite.libraries)
    return f"cases such as {some(cases, 3)} on {', '.join(libraries)}" if cases else "no cases"
