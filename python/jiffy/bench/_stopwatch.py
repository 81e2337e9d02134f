"""Timing the sections of a loop, so that lazy work is charged to the section that asked for it."""

from __future__ import annotations

import contextlib
import threading
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar, overload

from ._forcing import Search, lazy_libraries
from ._measurement import warning_lines
from ._wording import duration

_T = TypeVar("_T")
_Path = tuple[str, ...]

_MOST_SECTIONS = 1000
_OTHERS = ("(other names)",)
_NOTABLE_SEARCH = 0.1
_OFF = contextlib.nullcontext()


@dataclass(frozen=True)
class Section:
    """One row of a stopwatch's report. Times are in seconds, without the sections inside it."""

    path: tuple[str, ...]
    """The names of the sections around it, then its own."""
    calls: int
    """How often it ran to its end, the first time included."""
    total: float
    """Of all those calls."""
    share: float
    """The fraction of all sections' totals and the time between them."""
    first_call: float | None
    """It may include compiling, so the figures below leave it out."""
    later_mean: float | None
    """Of the calls after the first. None if there are none."""
    later_share: float | None
    """The share once every section's first call, and what led up to it, is left out."""


@dataclass(slots=True)
class _Tally:
    calls: int = 0
    failures: int = 0
    first_call: float | None = None
    later: float = 0.0


@dataclass(slots=True, eq=False)
class _Visit:
    """One pass through a `with` block."""

    watch: Stopwatch
    name: str
    path: _Path = ()
    seconds: float = 0.0

    def __enter__(self) -> None:
        self.watch._enter(self)

    def __exit__(self, error: object, *_: object) -> None:
        self.watch._exit(self, failed=error is not None)


class Stopwatch:
    """Times the sections of a loop, in any array library.

    >>> model = jf.nn.Linear(4, 2)
    >>> watch = Stopwatch(model)
    >>> for batch in jf.ones((10, 32, 4)):
    ...     with watch.section("forward"):
    ...         y = watch.force(model(batch))
    >>> watch["forward"].calls  # print(watch) shows every section
    10

    `state` is whatever the loop updates in place. It is forced at both ends of every section, so
    no section pays for an update made before it. With `enabled=False` nothing is timed or forced.
    A stopwatch serves one thread at a time.
    """

    def __init__(self, *state: object, enabled: bool = True) -> None:
        self._state = state
        self._enabled = enabled
        self._open: list[_Visit] = []
        self._thread = 0
        self._boundary: float | None = None
        self.reset()

    @property
    def enabled(self) -> bool:
        """Can be set at any point. A section that has begun is still timed to its end."""
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        if not (self._open or (enabled and self._enabled)):
            self._boundary = None
        self._enabled = enabled

    def section(self, name: str) -> contextlib.AbstractContextManager[None]:
        """For a `with` statement, whose time is added to `name`. Sections can be nested."""
        if not isinstance(name, str):
            raise TypeError(f"Stopwatch.section: the name must be a str, not {type(name).__name__}")
        return _Visit(self, name) if self._enabled else _OFF

    @overload
    def force(self, value: _T, /) -> _T: ...
    @overload
    def force(self, value: object, another: object, /, *more: object) -> tuple[Any, ...]: ...
    def force(self, value: object, /, *more: object) -> object:
        """Finishes the work in the values, charges it to the open section, and returns them."""
        values = (value, *more) if more else value
        if self._enabled or self._open:
            self._force(values)
        return values

    def reset(self) -> None:
        """Forgets all times, as after a warm-up or a periodic report."""
        self._tallies = {visit.path: _Tally() for visit in self._open}
        self._between = self._later_between = self._searching = 0.0
        self._saw_arrays = self._saw_background_work = False
        self._boundary = self._now() if self._open else None
        for visit in self._open:
            visit.seconds = 0.0

    @property
    def sections(self) -> list[Section]:
        """In the order of their first calls, each followed by those inside it."""
        whole, later = self._totals()
        sections = []
        for path, tally in self._tallies.items():
            total, repeats = tally.later + (tally.first_call or 0.0), tally.calls - 1
            mean = tally.later / repeats if repeats > 0 else None
            later_share = tally.later / (later or 1) if repeats > 0 else None
            figures = (total, total / (whole or 1), tally.first_call, mean, later_share)
            sections.append(Section(path, tally.calls, *figures))
        order = {path: index for index, path in enumerate(self._tallies)}

        def place(section: Section) -> list[int]:
            return [order.get(section.path[: depth + 1], 0) for depth in range(len(section.path))]

        return sorted(sections, key=place)

    def __getitem__(self, name: str | tuple[str, ...]) -> Section:
        """`watch["update"]`, or `watch["update", "backward"]` for a section inside it."""
        sections = {section.path: section for section in self.sections}
        if (path := name if isinstance(name, tuple) else (name,)) not in sections:
            known = ", ".join(repr(each if len(each) > 1 else each[0]) for each in sections)
            raise KeyError(f"no section {name!r}; there are: {known or 'none'}")
        return sections[path]

    __iter__ = None  # Or Python would try `watch[0]`.

    @property
    def warnings(self) -> list[str]:
        """Every reason to doubt the figures."""
        warnings = []
        if self._tallies and not self._saw_arrays and (libraries := lazy_libraries()):
            warnings.append(
                f"nothing was forced, so work in {' or '.join(libraries)} may be charged to a "
                "later section. Pass each section's results to force()."
            )
        if self._saw_background_work and self._searching > _NOTABLE_SEARCH * self._totals()[0]:
            warnings.append(
                f"searching for arrays took {duration(self._searching)}, which is left out, as is "
                "any work done in the background meanwhile. Name only what needs forcing."
            )
        if _OTHERS in self._tallies:
            advice = "Keep counters out of their names."
            warnings.append(f"sections beyond the first {_MOST_SECTIONS:,} share one row. {advice}")
        for (*_, name), tally in self._tallies.items():
            if tally.failures:
                count = f"{tally.failures:,} of {tally.failures + tally.calls:,} calls"
                warnings.append(f"{name!r} ended in an exception in {count}, which are left out.")
        return warnings

    def __repr__(self) -> str:
        if not self._tallies:
            return "Stopwatch: no section has run" if self._enabled else "Stopwatch: switched off"

        def percent(share: float | None) -> str:
            return "-" if share is None else f"{share:.1%}"

        rows = [["section", "calls", "total", "share", "first call", "later mean", "later share"]]
        for each in self.sections:
            name, calls = "  " * (len(each.path) - 1) + each.path[-1], f"{each.calls:,}"
            warm = [duration(each.first_call), duration(each.later_mean), percent(each.later_share)]
            rows.append([name, calls, duration(each.total), percent(each.share), *warm])
        if between := self._between:
            whole, later = self._totals()
            warm = ["", "", percent(self._later_between / later if self._later_between else None)]
            share = percent(between / whole)
            rows.append(["(between sections)", "", duration(between), share, *warm])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, x, widths)]) for name, *x in rows]
        if any(len(path) > 1 for path in self._tallies):
            lines.append("A section's times leave out the sections inside it.")
        return "\n".join([*lines, *warning_lines(self.warnings)])

    def _totals(self) -> tuple[float, float]:
        """Of all time, and of that after the first calls and what led up to them."""
        first = sum(tally.first_call or 0.0 for tally in self._tallies.values())
        later = sum(tally.later for tally in self._tallies.values())
        return self._between + first + later, self._later_between + later

    def _now(self) -> float:
        """A clock that stops during searches, which would otherwise swamp the short sections."""
        return perf_counter() - self._searching

    def _force(self, value: object) -> None:
        start = perf_counter()
        search = Search(value)
        self._saw_arrays |= search.has_arrays
        self._saw_background_work |= search.has_background_work
        self._searching += perf_counter() - start
        search.wait()

    def _lap(self) -> float:
        """The time since the last boundary."""
        before, self._boundary = self._boundary, self._now()
        return 0.0 if before is None else self._boundary - before

    def _enter(self, visit: _Visit) -> None:
        if self._open and self._thread != threading.get_ident():
            raise RuntimeError(
                f"Stopwatch: section {visit.name!r} began while another thread was in "
                f"{self._open[-1].name!r}; give each thread its own stopwatch"
            )
        self._thread = threading.get_ident()
        if self._state:
            self._force(self._state)
        visit.path = (*self._open[-1].path, visit.name) if self._open else (visit.name,)
        visit.seconds = 0.0
        if visit.path not in self._tallies and len(self._tallies) >= _MOST_SECTIONS:
            visit.path = _OTHERS
        if is_new := visit.path not in self._tallies:
            self._tallies[visit.path] = _Tally()
        seconds = self._lap()
        if self._open:
            self._open[-1].seconds += seconds
        else:
            self._between += seconds
            if not is_new:  # What leads up to a first call is setting up, as the call itself is.
                self._later_between += seconds
        self._open.append(visit)

    def _exit(self, visit: _Visit, failed: bool) -> None:
        finished = False
        try:
            if not failed:
                if (inner := self._open[-1]) is not visit:
                    raise RuntimeError(
                        f"Stopwatch: section {visit.name!r} ended while {inner.name!r}, inside it, "
                        "was open; a section must not span a yield or an await"
                    )
                if self._state:
                    self._force(self._state)
                finished = True
        finally:
            seconds = visit.seconds + self._lap()
            self._open.remove(visit)
            if not (self._open or self._enabled):
                self._boundary = None
            tally = self._tallies[visit.path]
            if not finished:
                tally.failures += 1
            elif tally.calls:
                tally.later += seconds
            else:
                tally.first_call = seconds
            tally.calls += finished
