"""The one number that MLX's comparative script prints."""

from __future__ import annotations

from collections.abc import Iterator

from .._analysis import timed_libraries, timings
from .._libraries import Library
from .._results import Failure, Run
from .._suites._named import OPERATIONS  # A call of a huge case makes fewer.

_CALLS = 100


def _subject(run: Run) -> Library | None:
    return next((library for suite in run.suites for library in timed_libraries(suite)), None)


def render(run: Run) -> str:
    """Seconds for 100 calls of every case, on the first library that was timed."""
    library = _subject(run)
    if library is None:
        return "nan\n"
    seconds = sum(
        timing.median * OPERATIONS.get(suite.title, suite.operations) * _CALLS
        for suite in run.suites
        for row in suite.rows
        if (timing := timings(row).get(library))
    )
    return f"{seconds:.6g}\n"


def caveats(run: Run) -> Iterator[str]:
    """What a bare number would hide: the failures that decided whose it is, or what it covers."""
    subject = _subject(run)
    failures: dict[Library, Failure] = {}
    cells = [item for suite in run.suites for row in suite.rows for item in row.cells.items()]
    for library, state in [*run.libraries.items(), *cells]:
        if isinstance(state, Failure):
            failures.setdefault(library, state)
    for library in dict.fromkeys([*run.libraries, *(library for library, _ in cells)]):
        if library in failures:
            yield f"{library.title}: {failures[library]}"
        if library == subject:
            return
