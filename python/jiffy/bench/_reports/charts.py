"""The charts, which matplotlib draws. Each is an `svg` element whose text stays text."""

import html
import io
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from .._libraries import FIRST_MODES, Library
from .._results import Row, SuiteResult, Timing
from .._wording import PER_SECOND, counted, duration, printable, unit_for
from . import analysis, tables

# Okabe and Ito's colours, which the colour-blind can tell apart, with grey for their black and a
# darker yellow; then a violet. Each has its own shape too. A library keeps both from one report to
# the next.
_FAMILIES, _MARKERS = (*FIRST_MODES, "tvm-ffi", "numba"), "os^Dv><PX"
_LIGHT = (
    "#0072b2",
    "#e69f00",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#6e7781",
    "#9a8f00",
    "#7b4fc9",
)
_DARK = (
    "#3d9be0",
    "#e69f00",
    "#ee7420",
    "#1fb98c",
    "#dd8fba",
    "#a5dcfb",
    "#9aa4af",
    "#f0e442",
    "#b392f0",
)
_PAGE, _INK, _SOFT, _GRID = "#ffffff", "#1f2328", "#59636e", "#e9edf1"
IN_THE_DARK = {_PAGE: "#0d1117", _INK: "#e6edf3", _SOFT: "#9aa4af", _GRID: "#222831"}
IN_THE_DARK |= zip(_LIGHT, _DARK, strict=True)

STYLE: dict[str, Any] = {
    **dict.fromkeys(("text.color", "ytick.labelcolor"), _INK),
    **dict.fromkeys(("xtick.labelcolor", "axes.labelcolor"), _SOFT),
    **dict.fromkeys(("grid.color", "axes.edgecolor", "xtick.color", "ytick.color"), _GRID),
    **dict.fromkeys(("text.parse_math", "legend.frameon"), False),
    **dict.fromkeys(("axes.grid", "axes.axisbelow", "savefig.transparent"), True),
    **dict.fromkeys(("font.size", "axes.titlesize"), 9),
    "svg.fonttype": "none",
}
_ROW = 0.23  # Sizes are in inches. Two panels fit across a README.

_Points = Sequence[tuple[float, Timing]]


class Chart(NamedTuple):
    svg: str
    description: str
    width: float
    height: float


def _slot(library: Library) -> int:
    unknown = 1 + sum(map(ord, library.family)) % (len(_FAMILIES) - 1)
    return _FAMILIES.index(library.family) if library.family in _FAMILIES else unknown


def _axes(width: float, height: float, title: str = "", subtitle: str = "") -> Any:
    """They fill the figure. Labels lie around them, and enlarge the picture."""
    axes = Figure((width, height)).add_axes((0, 0, 1, 1))
    if title:
        axes.set_title(shortened(title, 44), loc="left", weight="bold", size=10, pad=20)
        axes.annotate(shortened(subtitle, 64), (0, 1), (0, 7), "axes fraction", "offset points")
    return axes


def shortened(label: str, most: int) -> str:
    return printable(label if len(label) <= most else label[: most - 1] + "…")


def _log_scale(axes: Any, name: str, values: list[float], label: Callable[[float], str]) -> None:
    """For the axis x or y. It has a margin, and is wide enough to hold two ticks."""
    span = max(values) / min(values)
    margin = max(span**0.05, math.sqrt(6 / span))
    axes.set(**{f"{name}scale": "log", f"{name}lim": (min(values) / margin, max(values) * margin)})
    axis = getattr(axes, f"{name}axis")
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 30 else (1,), numticks=6))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, position: label(value))


def _time(seconds: float) -> str:
    return f"{seconds * PER_SECOND[unit_for(seconds)]:g} {unit_for(seconds)}"


def _plot(axes: Any, library: Library, points: _Points, is_curve: bool) -> None:
    """Medians with their bounds, on a curve or as dots, where time runs along x.

    A library's second mode has the colour of its first, but is hollow and dashed.
    """
    is_first, colour = library.name == library.family, _LIGHT[_slot(library)]
    places, medians = [float(x) for x, _ in points], [timing.median for _, timing in points]
    lows, highs = zip(*(timing.bounds for _, timing in points), strict=True)
    (axes.vlines if is_curve else axes.hlines)(places, lows, highs, color=colour)
    data = (places, medians, "-" if is_first else "--") if is_curve else (medians, places, " ")
    (line,) = axes.plot(*data, color=colour, marker=_MARKERS[_slot(library)], gid="marks")
    line.set(label=printable(library.title), markerfacecolor=colour if is_first else _PAGE)
    line.set_zorder(3 - len(axes.lines) / 1000)  # The first library is drawn on top.


def _chart(axes: Any, description: str, tips: Sequence[list[str]] = ()) -> Chart:
    """`tips` has a text for each marker of each `_plot`."""
    if tips:
        labels = [line.get_label() for line in axes.lines]
        axes.legend(axes.lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    for artist in axes.figure.findobj():
        artist.set_clip_on(False)
    with rc_context({"svg.hashsalt": ascii([description, tips])}):  # Its ids are then repeatable.
        axes.figure.savefig(output := io.StringIO(), format="svg", bbox_inches="tight")
    svg = output.getvalue().replace("<use xlink:href", "<use href")
    width, height = map(float, re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0])
    svg = svg[svg.index('<g id="figure_1">') : svg.rindex("</svg>")]
    # matplotlib has no tooltips, and leaves quotation marks as they are.
    titles = (f"<title>{html.escape(printable(tip))}</title>" for x in reversed(tips) for tip in x)
    for marks in re.findall(r'(?s)<g id="marks">.*?</g>', svg):
        titled = re.sub("(<use .*)/>", lambda use: f"{use[1]}>{next(titles)}</use>", marks)
        svg = svg.replace(marks, titled, 1)
    svg = re.sub(r">[^<]+</text>", lambda found: found[0].replace('"', "&quot;"), svg)
    return Chart(re.sub(r'<g id="\S+"', "<g", svg), description, width, height)


def bars(suite: SuiteResult) -> Chart | None:
    """Every library's time relative to Jiffy's, or without Jiffy to the fastest."""
    ours, rows = tables.jiffy_modes(suite), suite.rows
    baseline = ours[0] if ours else None
    # Each peer's mean flatters Jiffy where the peers win different cases.
    winners = {row.fastest(rival_of=baseline) for row in rows if baseline} - {None}
    found = []
    for each in [*suite.timed_libraries, *[None] * (len(winners) > 1)]:
        ratios = [x for row in rows if (x := analysis.speed_up(row, baseline, each))]
        if mean := analysis.geometric_mean(ratios):
            label = each.title if each else "Fastest peer"
            found.append((mean, label, each, [ratio.value for ratio in ratios]))
    if len(found) < 2 or suite.swept:
        return None
    found.sort(key=lambda bar: bar[0].value)
    scope = counted(len(rows), "case") if len(rows) > 1 else rows[0].case
    subtitle = f"Time relative to {baseline.title if baseline else 'the fastest'}, {scope}"
    axes = _axes(2.5, _ROW * len(found), suite.title, subtitle)
    _log_scale(axes, "x", [1, *(x for *_, values in found for x in values)], "{:,.9g}x".format)
    for y, (mean, label, each, values) in enumerate(found):
        colour = _LIGHT[_slot(each)] if each else _SOFT
        axes.barh(y, mean.value - 1, 0.55, left=1, color=colour, edgecolor=colour, linewidth=1.5)
        axes.plot([min(values), max(values)], [y, y], "|-", color=_INK, alpha=0.55, lw=0.8, ms=4)
        figure = str(mean) + f" ({len(values)})" * (len(values) < len(rows))
        place = {"transform": axes.get_yaxis_transform(), "va": "center"}
        place["weight"] = "bold" if each in ours else "normal"
        axes.text(-0.03, y, shortened(label, 15), ha="right", **place)
        axes.text(1.03, y, figure, **place)
    axes.set(yticks=[], ylim=(len(found) - 0.5, -0.5))
    axes.axvline(1, color=_SOFT, linewidth=0.8)
    return _chart(axes, f"{suite.title}: {', '.join(f'{x[1]} {x[0]}' for x in found)}.")


def dots(suite: SuiteResult, rows: list[Row]) -> Chart | None:
    """A strip of medians and intervals for each case, or for each library of a lone case."""
    if not (strips := [(row.case, row.timings) for row in rows if row.timings]):
        return None
    if len(suite.rows) == 1:
        ranked = sorted(rows[0].timings.items(), key=lambda item: item[1].median)
        strips = [(f"{x.title}, {duration(timing.median)}", {x: timing}) for x, timing in ranked]
    axes, tips = _axes(6.5, 1.3 * _ROW * len(strips)), []
    _log_scale(axes, "x", [end for _, x in strips for t in x.values() for end in t.bounds], _time)
    lanes = suite.timed_libraries  # So that equal times do not hide each other.
    for index, library in enumerate(lanes):
        shift = (index - (len(lanes) - 1) / 2) / 2 / max(len(lanes), 5) if suite.rows[1:] else 0
        if points := [(y + shift, x[library]) for y, (_, x) in enumerate(strips) if library in x]:
            _plot(axes, library, points, is_curve=False)
            tips.append([f"{library.title}: {duration(timing.median)}" for _, timing in points])
    axes.set_yticks(range(len(strips)), [printable(label) for label, _ in strips])
    axes.set_ylim(len(strips) - 0.5, -0.5)
    axes.tick_params(labeltop=len(strips) > 12)
    return _chart(axes, "Times", tips)


def curves(suite: SuiteResult, group: str, is_panel: bool = False) -> Chart | None:
    """A sweep's time against size. A mean over sizes would hide what it is for."""
    lines = {library: analysis.curve(suite.groups[group], library) for library in suite.libraries}
    if not (every := [point for points in lines.values() for point in points]):
        return None
    title = f"{suite.title}: {group}" if group else suite.title
    axes = _axes(2.5, 2.1, title, f"Time {suite.per}, on log scales") if is_panel else _axes(7, 3.3)
    _log_scale(axes, "x", [size for size, _ in every], ticker.EngFormatter(sep=""))
    _log_scale(axes, "y", [end for _, timing in every for end in timing.bounds], _time)
    axes.set_xlabel(printable(f"{suite.swept}s"))
    tips = []
    for library in filter(lines.get, lines):
        _plot(axes, library, points := lines[library], is_curve=True)
        tips.append([f"{library.title}, {size:,}: {duration(x.median)}" for size, x in points])
    return _chart(axes, f"{title}: time against size.", tips)
