"""A run in each format, printed or written. Only HTML and SVG need other packages."""

import contextlib
import csv
import importlib.util
import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from .._libraries import Library
from .._results import Failure, Run, Timing, grouped
from .._suites import UsageError
from .._suites.named.jobs import BENCHMARKS
from .._wording import printable
from . import stored, tables, text

FORMATS = ("table", "markdown", "json", "csv", "html", "svg", "total", "md")
SUFFIXES = {".txt": "table", ".md": "markdown", ".markdown": "markdown", ".json": "json"}
SUFFIXES |= {".csv": "csv", ".html": "html", ".htm": "html", ".svg": "svg"}

# Columns are only ever added, at the end.
_COLUMNS = (
    *("suite", "group", "case", "size", "library", "version", "status", "detail"),
    *("median_seconds", "low_seconds", "high_seconds", "rounds", "one_thread", "calls_per_block"),
    *("first_call_seconds", "p50_seconds", "p90_seconds", "p99_seconds"),
    *("peak_bytes", "kernel_seconds", "limit", "limit_seconds", "fraction_of_limit"),
)
# Where the list separator is a semicolon, a spreadsheet starts a cell after each one.
_FORMULA = r"""(^|;)(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])"""


def check_format(format: str | None) -> None:
    """Raise a UsageError if it needs a package that is not installed."""
    packages = ("matplotlib", "jinja2") if format in ("html", "svg") else ()
    if not all(map(importlib.util.find_spec, packages)):
        advice = "Jiffy's bench extra has them, or: pip install matplotlib jinja2"
        raise UsageError(f"the format {format} needs matplotlib and Jinja2. {advice}")


def render(run: Run, format: str, details: bool = False) -> str:
    """The whole output, with its last newline."""
    check_format(format)
    if format in ("html", "svg"):
        from . import pages

        return pages.render(run, format)
    if format in ("table", "markdown", "md"):
        return (text.plain if format == "table" else text.markdown)(tables.report(run, details))
    return {"json": stored.render, "csv": _csv, "total": _total}[format](run)


def _csv(run: Run) -> str:
    """One row for each case and library."""

    def inert(value: object) -> object:
        if isinstance(value, str):  # An apostrophe makes a spreadsheet take what follows as text.
            return re.sub(_FORMULA, r"\1'", printable(value))
        return f"{value:.6g}" if isinstance(value, float) else value

    def figures(cell: Timing | Failure) -> list[object]:
        if isinstance(cell, Failure):
            return [cell.label, cell.detail, *[None] * 12]
        times = [cell.median, *(cell.interval or (None, None)), len(cell.samples)]
        calls = [str(cell.one_thread).lower(), cell.calls_per_block, cell.first_call]
        details = [*cell.percentiles.values(), cell.peak_bytes, cell.kernel_seconds]
        return ["ok", None, *times, *calls, *details]

    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    writer.writerow(_COLUMNS)
    for suite in run.suites:
        for row in suite.all_rows:
            case = [suite.name or suite.title, row.group, row.case, row.size]
            kind, _, seconds = row.limit or (None, None, None)
            for library, cell in row.cells.items():
                result = [library.name, str(run.libraries.get(library, "")), *figures(cell)]
                limit = [kind, seconds, row.fraction_of_limit(library)]
                writer.writerow(map(inert, [*case, *result, *limit]))
    return output.getvalue()


def _total(run: Run) -> str:
    """What MLX's comparative script prints: the seconds for 100 calls of every case."""
    if (subject := _first_timed(run)) is None:
        return "nan\n"
    seconds = 0.0
    for suite in run.suites:
        operations = BENCHMARKS.get(suite.title, suite).operations  # A huge case made fewer.
        times = (row.timings[subject].median for row in suite.rows if subject in row.timings)
        seconds += sum(times) * operations * 100
    return f"{seconds:.6g}\n"


def _first_timed(run: Run) -> Library | None:
    return next((library for suite in run.suites for library in suite.timed_libraries), None)


def show(run: Run, format: str, details: bool = False) -> None:
    """Print to standard output."""
    if format in ("table", "markdown", "md"):
        text.show(tables.report(run, details), format)
        return
    # A bare number would hide the failures that decided whose it is, or what it covers.
    states = [*run.libraries.items(), *run.cells] if format == "total" else []
    for library, own in grouped(states, lambda each: each[0]).items():
        if failure := next((state for _, state in own if isinstance(state, Failure)), None):
            print(printable(f"{library.title}: {failure}"), file=sys.stderr)
        if library == _first_timed(run):
            break
    sys.stdout.write(render(run, format))


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise a UsageError if `write` would fail. Nothing is changed or left behind."""
    with _drafting(path) as (_, draft):
        if draft:
            draft.touch(exist_ok=False)


def write(run: Run, path: str | os.PathLike[str], format: str, details: bool = False) -> None:
    """Write UTF-8, all or nothing. Raises a UsageError if that cannot be done."""
    data = render(run, format, details).encode()
    with _drafting(path) as (target, draft):
        if draft is None:
            target.write_bytes(data)
            return
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def _drafting(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path | None]]:
    """The file behind any links, and a name beside it. A pipe or a device is written in place."""
    try:
        target = Path(os.path.expanduser(path))
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            advice = "give the name of a file, not a directory"
            raise UsageError(f"cannot write {str(path)!r}: {advice}")
        if target.exists() and not os.access(target, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        # /dev/stdout leads to whatever the shell opened, and replacing that would lose its output.
        if target.exists() and (not target.is_file() or str(target.parent) in ("/dev", "/dev/fd")):
            yield target, None
            return
        if not (target := Path(os.path.realpath(target))).parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no directory {target.parent}")
        draft = target.with_name(f".jiffy-{os.urandom(6).hex()}.tmp")
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
