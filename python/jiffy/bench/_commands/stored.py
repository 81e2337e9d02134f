"""The flags and exit status of the commands on stored runs: `jiffy report` and `jiffy compare`."""

import argparse
import math
import os
from pathlib import Path

from .. import _reports
from .._reports import text
from .._reports.comparison import Comparison
from .._reports.stored import load
from .._results import Run
from .._suites import UsageError
from .._wording import joined, some
from . import expect, flag_adder, libraries_named, quantity, set_run


def configure_report(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show a run that `jiffy bench -o RUN.json` stored, in any format."
    flag = flag_adder(parser)
    flag("stored RUN.json", "the stored run")
    help = "the format (default: by the output's suffix, or table)"
    parser.add_argument("-f", "--format", type=str.lower, choices=_reports.FORMATS, help=help)
    flag("-o --output FILE", "write here instead of printing")
    flag("--details", "add each case's first call, percentiles and memory to a table or Markdown")
    set_run(parser, "report", _report)


def _report(flags: argparse.Namespace) -> int:
    run = load(flags.stored)
    if flags.output in (None, "-"):
        _reports.show(run, flags.format or "table", flags.details)
        return 0
    _reports.check_writable(flags.output)
    stored, output = map(os.path.expanduser, (flags.stored, flags.output))
    if os.path.exists(output) and os.path.samefile(stored, output):
        raise UsageError(f"cannot write {flags.output}: it is the stored run itself")
    if not (format := flags.format or _reports.SUFFIXES.get(Path(output).suffix.lower())):
        advice = f"give -f, or end its name with {joined(_reports.SUFFIXES)}"
        raise UsageError(f"cannot tell the format of {flags.output}: {advice}")
    _reports.write(run, flags.output, format, flags.details)
    return 0


def configure_compare(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Find what got slower between two runs that `jiffy bench -o RUN.json` stored. "
        "The exit status is 1 if anything did, or now fails."
    )
    flag = flag_adder(parser)
    flag("old OLD.json", "the run to compare against")
    flag("new NEW.json", "the run to judge")
    help = "the smallest change that counts (default: %(default)s)"
    flag("--threshold PERCENT", help, _threshold, default="10%")
    help = "the libraries to judge (default: all)"
    flag("--libraries NAME,...", help, libraries_named, action="extend")
    flag("--keep-drift", "compare times as measured, even where unchanged libraries moved too")
    help, formats = "how to print the comparison (default: table)", ["table", "markdown", "md"]
    flag("-f --format {table,markdown,md}", help, str.lower, choices=formats, default="table")
    set_run(parser, "compare", _compare)


def _threshold(typed: str) -> float:
    percent = quantity(typed, "%")
    expect(0 <= percent < math.inf, "a percentage such as 5 or 2.5%", typed)
    if 0 < percent < 1 and "%" not in typed:
        advice = f"write {percent * 100:g}% or {percent:g}%"
        raise argparse.ArgumentTypeError(f"{typed} could be a fraction or a percentage: {advice}")
    return percent / 100


def _compare(flags: argparse.Namespace) -> int:
    old, new = load(flags.old), load(flags.new)
    earlier, later = ([library.name for library in run.libraries] for run in (old, new))
    shared = [name for name in earlier if name in later]
    if lost := [name for name in flags.libraries or () if name not in shared]:
        choices = f"choose from {joined(shared)}" if shared else "they share none"
        raise UsageError(f"the library {lost[0]!r} is not in both runs ({choices})")
    names = flags.libraries or earlier + later
    if not (comparison := Comparison(old, new, flags.threshold, names, flags.keep_drift)).pairs:
        contents = f"{flags.old} has {_contents(old)}, and {flags.new} has {_contents(new)}"
        raise UsageError(f"the runs have no timed case in common: {contents}")
    text.show(comparison.report(), flags.format)
    return 1 if comparison.regressed else 0


def _contents(run: Run) -> str:
    suites = [suite for suite in run.suites if suite.rows]
    cases = [f"{suite.name}: {suite.rows[0].case}" for suite in suites]
    libraries = dict.fromkeys(library.name for suite in suites for library in suite.libraries)
    return f"cases such as {some(cases, 3)} on {joined(libraries)}" if cases else "no cases"
