"""A run in each format, printed or written. Only HTML and SVG need other packages."""

import contextlib
import csv
import importlib.util
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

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
    if format in ("html", "svg") and not all(
        map(importlib.util.find_spec, ("matplotlib", "jinja2"))
    ):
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
    return (
        _total(run)[0]
        if format == "total"
        else _csv(run)
        if format == "csv"
        else stored.render(run)
    )


def _csv(run: Run) -> str:
    """One row for each case and library."""

    def inert(value: object) -> object:
        if isinstance(value, str):  # An apostrophe makes a spreadsheet take what follows as text.
            return re.sub(_FORMULA, r"\1'", printable(value))
        return f"{value:.6g}" if isinstance(value, float) else value

    def figures(cell: Timing | Failure) -> list[object]:
        if isinstance(cell, Failure):
            return [cell.label, cell.detail, *[None] * 12]
        times = [cell.median, *(cell.interval or (None, None))]
        method = [len(cell.samples), str(cell.one_thread).lower(), cell.calls_per_block]
        details = [
            cell.first_call,
            *cell.percentiles.values(),
            cell.peak_bytes,
            cell.kernel_seconds,
        ]
        return ["ok", None, *times, *method, *details]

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


def _total(run: Run) -> tuple[str, list[str]]:
    """What MLX's comparative script prints: the seconds for 100 calls of every case, on the first
    library that was timed. And what that would hide: the failures that decided whose it is, or
    what it covers."""
    subject = next((library for suite in run.suites for library in suite.timed_libraries), None)
    seconds = sum(
        # A call of a huge case makes fewer operations than the script's.
        row.timings[subject].median * BENCHMARKS.get(suite.title, suite).operations * 100
        for suite in run.suites
        for row in suite.rows
        if subject in row.timings
    )
    caveats = []
    for library, states in grouped([*run.libraries.items(), *run.cells], lambda x: x[0]).items():
        caveats += [f"{library.title}: {x}" for _, x in states if isinstance(x, Failure)][:1]
        if library == subject:
            break
    return f"{seconds:.6g}\n" if subject else "nan\n", caveats


def show(content: Run | Iterable[text.Block], format: str, details: bool = False) -> None:
    """Print a run in any format, or tables and notes as such or in Markdown."""
    # A minute's work should not be lost to an output that cannot encode the plus-minus sign.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if format == "table":
        text.show(tables.report(content, details) if isinstance(content, Run) else content)
    elif isinstance(content, Run):
        for caveat in _total(content)[1] if format == "total" else ():
            print(printable(caveat), file=sys.stderr)
        sys.stdout.write(render(content, format, details))
    else:
        sys.stdout.write(text.markdown(content))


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
            raise UsageError(
                f"cannot write {str(path)!r}: give the name of a file, not a directory"
            )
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
