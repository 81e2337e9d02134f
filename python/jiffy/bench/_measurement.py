"""What `timeit` found, and how it reads."""

import statistics
import textwrap
from dataclasses import dataclass

from ._statistics import median_interval, percentile
from ._wording import counted, duration

_NOISY = 0.05
_DRIFT = 0.1


def warning_lines(warnings: list[str]) -> list[str]:
    return [textwrap.fill(f"Warning: {text}", 88, subsequent_indent="  ") for text in warnings]


@dataclass(frozen=True, repr=False)
class Measurement:
    """The result of `timeit`. All times are in seconds."""

    name: str
    first_call: float
    """It may include compiling, and is part of no other figure."""
    samples: tuple[float, ...]
    """The time per call in each block of calls, in order."""
    calls_per_block: int
    single_calls: tuple[float, ...]
    """Calls timed one by one, for the percentiles. Each includes a reading of the clock."""
    _cautions: tuple[str, ...] = ()

    @property
    def median(self) -> float:
        """The time per call."""
        return statistics.median(self.samples)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where the true median lies, with 95% confidence. None with fewer than six samples."""
        return median_interval(self.samples)

    @property
    def p50(self) -> float | None:
        """Of the single calls. A percentile is None if they are too few for one to lie above it."""
        return percentile(self.single_calls, 50)

    @property
    def p90(self) -> float | None:
        """The 90th percentile of the single calls. See `p50`."""
        return percentile(self.single_calls, 90)

    @property
    def p99(self) -> float | None:
        """The 99th percentile of the single calls. See `p50`."""
        return percentile(self.single_calls, 99)

    @property
    def noisy(self) -> bool:
        """Whether the samples are too few, scattered or drifting for the median to be trusted."""
        return self._noise() is not None

    @property
    def warnings(self) -> list[str]:
        """Every reason to doubt the figures."""
        return [*self._cautions, noise] if (noise := self._noise()) else [*self._cautions]

    def _noise(self) -> str | None:
        if (interval := self.interval) is None:
            return "there are too few samples to tell the noise. Timer(seconds=...) allows more."
        thirds = self.samples[: len(self.samples) // 3], self.samples[-(len(self.samples) // 3) :]
        # The interval takes the samples to be independent, so it can be narrow around a trend.
        early, late = map(median_interval, thirds)
        if early and late and max(early[0], late[0]) > (1 + _DRIFT) * min(early[1], late[1]):
            before, after = (duration(statistics.median(third)) for third in thirds)
            cause = "The function's state or the machine's load changed."
            return f"the time drifted from {before} to {after}. {cause}"
        reach = max(self.median - interval[0], interval[1] - self.median)
        if reach > _NOISY * self.median:
            advice = "Quiet the machine, or measure for longer with Timer(seconds=...)."
            return f"the median is uncertain by {reach / self.median:.0%}. {advice}"
        return None

    def __repr__(self) -> str:
        headline = f"{self.name}: {duration(self.median)} per call"
        if interval := self.interval:
            headline += f" (95% interval {duration(interval[0])} to {duration(interval[1])})"
        times = {"first call": self.first_call, "p50": self.p50, "p90": self.p90, "p99": self.p99}
        details = ", ".join(f"{name} {duration(t)}" for name, t in times.items() if t is not None)
        count, calls = counted(len(self.samples), "sample"), counted(self.calls_per_block, "call")
        lines = [headline, f"  {details}; {count} of {calls}", *warning_lines(self.warnings)]
        return "\n".join(lines)
