"""What a run finds, apart from how it is shown."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from typing import Any

from ._libraries import Library
from ._statistics import median_interval, percentile

NOT_INSTALLED = "not installed"
MISMATCH = "mismatch"
UNSUPPORTED = "unsupported"

COPY, READ, MULTIPLY_ADD = "copy", "read", "multiply-add"


class Failure(Exception):
    """Why there is no time: a label for the cell, and a line of detail for the notes."""

    def __init__(self, label: str, detail: str = "") -> None:
        # A compiler's complaint can run to megabytes.
        detail = detail.strip().partition("\n")[0][:200]
        super().__init__(f"{label} ({detail})" if detail else label)
        self.label = label
        self.detail = detail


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

    def percentile(self, percent: float) -> float | None:
        """Of the single calls, if there are enough for one to lie beyond it."""
        return percentile(self.single_calls, percent)


@dataclass(frozen=True)
class Limit:
    """The machine's own time for the part of a case's work that takes it longest."""

    kind: str
    """`COPY`, `READ` or `MULTIPLY_ADD`."""
    work: int
    """Bytes read and written, or multiply-adds."""
    seconds: float

    def fraction(self, timing: Timing) -> float:
        """How much of the machine's speed a library reaches."""
        return self.seconds / timing.median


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

    def ratio(self, subject: Library, peer: Library) -> float | None:
        """The peer's time over the subject's, if both have one."""
        ours, theirs = self.cells.get(subject), self.cells.get(peer)
        if isinstance(ours, Timing) and isinstance(theirs, Timing):
            return theirs.median / ours.median
        return None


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


@dataclass
class Run:
    """Filled in row by row, so that an interrupted run keeps what it finished."""

    rounds: int
    libraries: dict[Library, str | Failure] = field(default_factory=dict)
    """Each library's version and settings, or why it did not load."""
    suites: list[SuiteResult] = field(default_factory=list)
    interrupted: bool = False
    machine: dict[str, Any] = field(default_factory=dict)
    """cpu, cpus, system, python, and the time at which it `started`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """threads, warmup, device, profiler."""

    @property
    def succeeded(self) -> bool:
        """Whether something was timed, and no library gave a wrong result."""
        cells = [cell for suite in self.suites for row in suite.rows for cell in row.cells.values()]
        wrong = any(isinstance(cell, Failure) and cell.label == MISMATCH for cell in cells)
        return not wrong and any(isinstance(cell, Timing) for cell in cells)
