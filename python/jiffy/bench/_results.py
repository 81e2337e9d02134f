"""What a run finds, apart from how it is shown."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ._libraries import Library
from ._statistics import PERCENTILES, median_interval, percentile

NOT_INSTALLED, MISMATCH, UNSUPPORTED = "not installed", "mismatch", "unsupported"

_T = TypeVar("_T")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_T], key: Callable[[_T], _Key]) -> dict[_Key, list[_T]]:
    groups: dict[_Key, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Failure(Exception):
    """Why there is no time: a label for the cell, and a line of detail for the notes."""

    def __init__(self, label: str, detail: str = "") -> None:
        # A compiler's complaint can run to megabytes.
        self.label, self.detail = label, detail.strip().partition("\n")[0][:200]
        super().__init__(f"{label} ({self.detail})" if self.detail else label)


@dataclass(frozen=True)
class Timing:
    samples: list[float]
    """Seconds per call, one for each round."""
    one_thread: bool = False
    calls_per_block: int | None = None
    first_call: float | None = None
    """Seconds for the case's first call in its process, which may include compiling. It is for the
    whole call, where the other times are for one of its operations."""
    single_calls: list[float] = field(default_factory=list)
    """Seconds for calls timed one by one. Each includes a reading of the clock."""
    peak_bytes: int | None = None
    """How far the calls raised the process's resident memory, beyond the inputs."""
    kernel_seconds: float | None = None
    """Per call, inside kernels, by the library's own profiler."""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where the true median lies, with 95% confidence. It takes six rounds to tell."""
        return median_interval(self.samples)

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval, or with too few rounds for one, the range of the samples."""
        return self.interval or (min(self.samples), max(self.samples))

    @property
    def uncertainty(self) -> float:
        """From the median to the farther of its bounds, as a fraction of the median."""
        return max(abs(bound / self.median - 1) for bound in self.bounds)

    @property
    def percentiles(self) -> dict[str, float | None]:
        """Of the single calls, where there are enough for one to lie beyond."""
        return {f"p{each}": percentile(self.single_calls, each) for each in PERCENTILES}


class Limit(NamedTuple):
    """The machine's own time for the part of a case's work that takes it longest."""

    kind: str
    work: int
    """For the kinds "copy" and "read", bytes read and written; for "multiply-add", those."""
    seconds: float


@dataclass(frozen=True)
class Row:
    case: str
    cells: dict[Library, Timing | Failure]
    """A library that the case leaves out has none."""
    group: str = ""
    """A category or family, under which neighbouring rows belong."""
    size: int | None = None
    """In a sweep, the amount of work: elements, or what `SuiteResult.swept` says."""
    limit: Limit | None = None

    @property
    def timings(self) -> dict[Library, Timing]:
        return {library: cell for library, cell in self.cells.items() if isinstance(cell, Timing)}

    def fastest(self, rival_of: Library | None = None) -> Library | None:
        """With `rival_of`, the fastest that is not that library in any of its modes."""
        timed = self.timings
        able = [each for each in timed if rival_of is None or each.family != rival_of.family]
        return min(able, key=lambda library: timed[library].median, default=None)

    def fraction_of_limit(self, library: Library) -> float | None:
        """How much of the machine's speed a library reaches."""
        timing = self.timings.get(library)
        return self.limit.seconds / timing.median if self.limit and timing else None


@dataclass
class SuiteResult:
    title: str
    unit: str
    summarise: bool
    libraries: list[Library]
    rows: list[Row] = field(default_factory=list)
    imports: Row | None = None
    notes: list[str] = field(default_factory=list)
    name: str = ""
    """What the command line calls it."""
    swept: str = ""
    """In a sweep, what a row's size counts, such as "element"."""
    operations: int = 1

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, self.imports] if self.imports else self.rows

    @property
    def groups(self) -> dict[str, list[Row]]:
        return grouped(self.rows, lambda row: row.group)

    @property
    def timed_libraries(self) -> list[Library]:
        return [each for each in self.libraries if any(each in row.timings for row in self.rows)]

    @property
    def per(self) -> str:
        return "per operation" if self.operations > 1 else "per call"


@dataclass
class Run:
    """Filled in row by row, so that an interrupted run keeps what it finished."""

    rounds: int
    libraries: dict[Library, str | Failure] = field(default_factory=dict)
    """Each library's version and settings, or why it did not load."""
    suites: list[SuiteResult] = field(default_factory=list)
    interrupted: bool = False
    machine: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def cells(self) -> list[tuple[Library, Timing | Failure]]:
        return [item for suite in self.suites for row in suite.rows for item in row.cells.items()]

    @property
    def succeeded(self) -> bool:
        """Whether something was timed, and no library gave a wrong result."""
        labels = {cell.label if isinstance(cell, Failure) else None for _, cell in self.cells}
        return None in labels and MISMATCH not in labels
