"""The plots of the HTML report. Widths are percentages, so text keeps its size on a phone."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from .. import _analysis as analysis
from .._blocks import PER_SECOND, duration, unit_for
from .._libraries import Library
from .._results import Row, Timing
from ._drawing import LogAxis, classes, escape, line, marker, text

_STRIP = 28
_SWEEP_HEIGHT = 320


def legend(libraries: Iterable[Library]) -> str:
    items = [
        f'<li><svg width="14" height="14">{marker(each, "7", 7)}</svg>{escape(each.title)}</li>'
        for each in libraries
    ]
    return f'<ul class="legend">{"".join(items)}</ul>'


def _time_axis(timings: Iterable[Timing]) -> LogAxis:
    return LogAxis.around(end for timing in timings for end in analysis.bounds(timing))


def _time_label(seconds: float) -> str:
    unit = unit_for(seconds)
    return f"{seconds * PER_SECOND[unit]:g} {unit}"


def _size_label(size: float) -> str:
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size >= scale:
            return f"{size / scale:g}{suffix}"
    return f"{size:g}"


def dots(rows: Sequence[Row], lone: bool) -> str:
    """A strip of medians and intervals for each case, or for each library of a `lone` case."""
    strips = [(row.case, timed) for row in rows if (timed := analysis.timings(row))]
    if not strips:
        return ""
    if lone:
        ranked = sorted(strips[0][1].items(), key=lambda item: item[1].median)
        strips = [(f"{x.title}, {duration(timing.median)}", {x: timing}) for x, timing in ranked]
    axis = _time_axis(timing for _, timed in strips for timing in timed.values())
    places = {axis.percent(tick): _time_label(tick) for tick in axis.ticks()}
    grid = "".join(line("grid", x, 0, x, _STRIP) for x in places)
    parts = []
    for label, timed in strips:
        marks = []
        # In lanes, so that equal times do not hide each other; the first library is drawn on top.
        step = min(3, 13 / len(timed))
        for lane, (library, timing) in reversed(list(enumerate(timed.items()))):
            y = _STRIP / 2 + (lane - (len(timed) - 1) / 2) * step
            low, high = map(axis.percent, analysis.bounds(timing))
            tip = f"{library.title}: {duration(timing.median)}"
            marks.append(line(f"trace {classes(library)}", low, y, high, y))
            marks.append(marker(library, axis.percent(timing.median), y, tip))
        parts.append(
            f'<span>{escape(label)}</span><svg height="{_STRIP}">{grid}{"".join(marks)}</svg>'
        )
    labels = "".join(text(label, x, 14, "soft", "middle") for x, label in places.items())
    scale = f'<i></i><svg class="scale" height="20">{labels}</svg>'
    top = scale if len(strips) > 12 else ""
    return f'<div class="dots" role="img" aria-label="Times">{top}{"".join(parts)}{scale}</div>'


def curves(rows: Sequence[Row], libraries: Iterable[Library], swept: str) -> str:
    if not (plot := draw_curves(rows, libraries, swept, _SWEEP_HEIGHT)):
        return ""
    return (
        f'<div class="curves"><svg role="img" aria-label="Time against size" '
        f'height="{_SWEEP_HEIGHT + 40}">{plot}</svg></div>'
    )


def draw_curves(rows: Sequence[Row], libraries: Iterable[Library], swept: str, height: int) -> str:
    """Time against size, both on log scales. The labels fall to the left of the box and below."""
    lines = {each: points for each in libraries if (points := analysis.curve(rows, each))}
    if not lines:
        return ""
    sizes = LogAxis.around(size for points in lines.values() for size, _ in points)
    times = _time_axis(timing for points in lines.values() for _, timing in points)

    def y(seconds: float) -> float:
        return (1 - times.share(seconds)) * height

    parts = []
    for tick in times.ticks(8):
        parts.append(line("grid", "0", y(tick), "100%", y(tick)))
        parts.append(text(_time_label(tick), "-6", y(tick) + 4, "soft", "end"))
    for tick in sizes.ticks(7):
        x = sizes.percent(tick)
        parts.append(line("grid", x, 0, x, height))
        parts.append(text(_size_label(tick), x, height + 16, "soft", "middle"))
    parts.append(text(f"{swept}s", "50%", height + 34, "soft", "middle"))
    for library, points in reversed(lines.items()):
        trace = f"trace {classes(library)}"
        places = [(sizes.percent(size), y(timing.median)) for size, timing in points]
        parts += [line(trace, *start, *end) for start, end in itertools.pairwise(places)]
        for (x, middle), (size, timing) in zip(places, points, strict=True):
            low, high = map(y, analysis.bounds(timing))
            tip = f"{library.title}, {size:,}: {duration(timing.median)}"
            parts += [line(trace, x, low, x, high), marker(library, x, middle, tip)]
    return "".join(parts)
