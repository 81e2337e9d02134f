"""What `jiffy.profile` returns: the totals, their table and the trace. Imported on first use."""

from __future__ import annotations

import json
import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from jiffy import _core
from jiffy._files._streams import write_file
from jiffy.bench._wording import duration, memory

if TYPE_CHECKING:
    from jiffy._files._streams import Output

Shape = tuple[int, ...]


class Row(NamedTuple):
    """The totals of one op on one set of shapes. They are None in a row that stands for many."""

    op: str
    shapes: tuple[Shape, ...] | None
    result_shape: Shape | None
    dtype: str
    direction: Literal["forward", "backward"]
    calls: int
    seconds: float
    kernel_seconds: float
    bytes: int


class OtherCall(NamedTuple):
    """The totals of a function's calls that ran no op."""

    name: str
    calls: int
    seconds: float


class _Report(NamedTuple):
    entries: list[Row | OtherCall]  # as the events number them
    events: bytes
    dropped_events: int
    python_seconds: float
    profiler_seconds: float


ORDERS: dict[str, Callable[[Row], Any]] = {
    "time": lambda row: -row.seconds,
    "kernel": lambda row: -row.kernel_seconds,
    "overhead": lambda row: row.kernel_seconds - row.seconds,
    "calls": lambda row: -row.calls,
    "bytes": lambda row: -row.bytes,
    "op": lambda row: row.op,
}

_WIDEST_CELL = 44


class Profile:
    """Times this thread's ops during a `with` block, and then holds the results."""

    def __init__(self, max_events: int) -> None:
        self._max_events = max_events
        self._running: object = None
        self._finished: _Report | None = None

    def __enter__(self) -> Self:
        if self._running is not None or self._finished is not None:
            raise RuntimeError("profile: it has been used already. Call jiffy.profile() again")
        self._process, self._thread = os.getpid(), threading.get_native_id()
        self._thread_name = threading.current_thread().name
        self._running = _core._start_profile(self._max_events)
        return self

    def __exit__(self, *exception: object) -> None:
        entries, *rest = _core._stop_profile(self._running)
        self._running = None
        self._finished = _Report([_entry(*fields) for fields in entries], *rest)

    @property
    def _report(self) -> _Report:
        if self._finished is None:
            raise RuntimeError("profile: the results are ready when its `with` block has ended")
        return self._finished

    @property
    def rows(self) -> list[Row]:
        """A row for each op, shapes, dtype and direction, the slowest first."""
        return sorted((x for x in self._report.entries if isinstance(x, Row)), key=ORDERS["time"])

    @property
    def other_calls(self) -> list[OtherCall]:
        """What is no op, such as views and creation, by function, the slowest first."""
        totals: dict[str, OtherCall] = {}
        for entry in self._report.entries:
            if isinstance(entry, OtherCall):
                name, calls, seconds = totals.get(entry.name, (entry.name, 0, 0.0))
                totals[name] = OtherCall(name, calls + entry.calls, seconds + entry.seconds)
        return sorted(totals.values(), key=lambda other: -other.seconds)

    @property
    def seconds(self) -> float:
        """The block's time without the profiler's own: kernels, overhead and Python."""
        return self.kernel_seconds + self.overhead_seconds + self.python_seconds

    @property
    def kernel_seconds(self) -> float:
        """The time spent computing."""
        return sum((x.kernel_seconds for x in self._report.entries if isinstance(x, Row)), 0.0)

    @property
    def overhead_seconds(self) -> float:
        """The rest of the time inside Jiffy: around the kernels, and in `other_calls`."""
        return sum((entry.seconds for entry in self._report.entries), 0.0) - self.kernel_seconds

    @property
    def python_seconds(self) -> float:
        """The time outside Jiffy's calls: the interpreter, other libraries, and waiting."""
        return self._report.python_seconds

    @property
    def profiler_seconds(self) -> float:
        """What profiling cost. No other figure includes it."""
        return self._report.profiler_seconds

    @property
    def dropped_events(self) -> int:
        """How many events came after the trace was full. The totals include them."""
        return self._report.dropped_events

    def table(self, sort: str = "time", top: int | None = 20) -> str:
        """The first `top` rows, or with None all, in the order `sort`, and then the totals."""
        if sort not in ORDERS:
            raise ValueError(f"profile: sort must be one of {', '.join(ORDERS)}, got {sort!r}")
        if top is not None and top < 0:
            raise ValueError(f"profile: top must be at least 0, got {top}")
        rows = sorted(self.rows, key=ORDERS[sort])
        blocks = [self._op_lines(rows, top), self._other_lines(top), self._total_lines(rows)]
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the events as a Chrome trace, which Perfetto and chrome://tracing open.

        The file is replaced in one step.
        """
        pieces = self._trace_pieces(self._report)

        def write(output: Output) -> None:
            if not isinstance(output, int):
                output("".join(pieces).encode("ascii"))
                return
            with open(output, "w", encoding="ascii", closefd=False) as file:
                file.writelines(pieces)

        write_file("save_trace", os.fspath(path), "", write)

    def __repr__(self) -> str:
        if self._finished is not None:
            return self.table()
        return f"<jiffy profile, {'not started' if self._running is None else 'running'}>"

    def _op_lines(self, rows: list[Row], top: int | None) -> list[str]:
        if not rows:
            return ["No op ran on this thread."]
        total = self.seconds
        head = "op shapes dtype direction calls time share kernel overhead bytes"
        cells = [
            [
                *(row.op, _shapes_text(row), row.dtype, row.direction, f"{row.calls:,}"),
                *(_duration(row.seconds), _share(row.seconds, total)),
                *(_duration(row.kernel_seconds), _duration(row.seconds - row.kernel_seconds)),
                memory(row.bytes),
            ]
            for row in rows[:top]
        ]
        return _aligned([head.split(), *cells], text_columns=4) + _left_out(rows[len(cells) :])

    def _other_lines(self, top: int | None) -> list[str]:
        others, total = self.other_calls, self.seconds
        cells = [
            [name, f"{calls:,}", _duration(seconds), _share(seconds, total)]
            for name, calls, seconds in others[:top]
        ]
        if not cells:
            return []
        head = ["not an op", "calls", "time", "share"]
        return _aligned([head, *cells], text_columns=1) + _left_out(others[len(cells) :])

    def _total_lines(self, rows: list[Row]) -> list[str]:
        backward = sum(row.kernel_seconds for row in rows if row.direction == "backward")
        total = self.seconds
        parts = {
            "forward kernels": self.kernel_seconds - backward,
            "backward kernels": backward,
            "Jiffy's overhead": self.overhead_seconds,
            "Python and the rest": self.python_seconds,
            "total": total,
        }
        cells = [[name, _duration(part), _share(part, total)] for name, part in parts.items()]
        return [
            *_aligned(cells, text_columns=1),
            f"Profiling took {_duration(self.profiler_seconds)} more, which is left out above.",
        ]

    def _trace_pieces(self, report: _Report) -> Iterator[str]:
        place = {"pid": self._process, "tid": self._thread}
        about = {"dropped_events": report.dropped_events, "max_events": self._max_events}
        naming = {"ph": "M", "name": "thread_name", **place, "args": {"name": self._thread_name}}
        yield f'{{"displayTimeUnit": "ns", "otherData": {json.dumps(about)}, "traceEvents": [\n'
        yield json.dumps(naming)
        # All but the times are the same for an entry's events, and are encoded once.
        tails = [json.dumps({**place, **_labels(entry)})[1:] for entry in report.entries]
        end = 0
        for entry, start, seconds in struct.iter_unpack("qdd", report.events):
            # Viewers nest or drop events that overlap, which rounding alone must not cause.
            begin = max(round(start * 1e9), end)
            end = max(round((start + seconds) * 1e9), begin)
            times = f'"ts": {begin / 1e3}, "dur": {(end - begin) / 1e3}'
            yield f',\n{{"ph": "X", {times}, {tails[entry]}'
        if report.dropped_events:
            name = f"trace full: {report.dropped_events:,} later events dropped"
            yield ",\n" + json.dumps({"ph": "i", "s": "g", "name": name, "ts": end / 1e3, **place})
        yield "\n]}\n"


def _entry(
    is_op: bool,
    name: str,
    shapes: tuple[Shape, ...] | None,
    result_shape: Shape | None,
    dtype: str,
    is_backward: bool,
    calls: int,
    size: int,
    kernel: float,
    overhead: float,
) -> Row | OtherCall:
    if not is_op:
        return OtherCall(name, calls, overhead)
    direction: Literal["forward", "backward"] = "backward" if is_backward else "forward"
    return Row(name, shapes, result_shape, dtype, direction, calls, kernel + overhead, kernel, size)


def _labels(entry: Row | OtherCall) -> dict[str, Any]:
    if isinstance(entry, OtherCall):
        return {"name": entry.name, "cat": "other"}
    details = {"shapes": _shapes_text(entry), "dtype": entry.dtype}
    return {"name": entry.op, "cat": entry.direction, "args": details}


def _shapes_text(row: Row) -> str:
    if row.shapes is None or row.result_shape is None:
        return "other shapes"
    texts = ["x".join(map(str, shape)) or "()" for shape in (*row.shapes, row.result_shape)]
    return f"{', '.join(texts[:-1])} -> {texts[-1]}"


def _duration(seconds: float) -> str:
    """Taking away the profiler's cost can leave a little less than nothing."""
    return duration(max(seconds, 0))


def _share(seconds: float, total: float) -> str:
    return f"{max(seconds, 0) / total:.1%}" if total > 0 else "-"


def _left_out(rest: Sequence[Row | OtherCall]) -> list[str]:
    seconds = sum(entry.seconds for entry in rest)
    return [f"... and {len(rest):,} more, taking {_duration(seconds)}"] if rest else []


def _shortened(text: str) -> str:
    """Cuts the middle, since the end has a chain's last op and the result's shape."""
    half = (_WIDEST_CELL - 3) // 2
    return text if len(text) <= _WIDEST_CELL else f"{text[:half]}...{text[-half:]}"


def _aligned(lines: list[list[str]], text_columns: int) -> list[str]:
    lines = [[_shortened(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(line)
        )
        for line in lines
    ]
