"""The summary chart: a panel for each suite, with every library's time relative to Jiffy's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .. import _analysis as analysis
from .._blocks import counted
from .._report import per
from .._results import Row, Run, SuiteResult
from ._drawing import STYLE, LogAxis, as_ascii, classes, escape, line, marker, text
from ._plots import draw_curves

# A panel, in pixels. Two fit across a README, and one across a phone.
_WIDTH = 390
_PLOT_LEFT, _PLOT_RIGHT = 108, 304
_TOP, _ROW, _BOTTOM = 42, 20, 26
_CURVES_LEFT, _CURVES_WIDTH, _CURVES_HEIGHT = 46, 226, 200
_MARGIN = 20

CAPTION = (
    "Left is faster. Bars are geometric means, on a log scale.",
    "Lines span the cases; (n) counts them where some are missing.",
    "? marks a mean that is within the noise.",
)


@dataclass(frozen=True)
class _Panel:
    drawing: str
    height: int
    description: str


@dataclass(frozen=True)
class _Bar:
    label: str
    colour: str
    ratios: list[float]
    mean: analysis.Ratio
    ours: bool


def _bars(
    label: str, colour: str, ratios: Iterable[analysis.Ratio | None], ours: bool = False
) -> list[_Bar]:
    """One, or none if there is no ratio to show."""
    known = [each for each in ratios if each is not None]
    mean = analysis.geometric_mean(known)
    return [_Bar(label, colour, [each.value for each in known], mean, ours)] if mean else []


def _shortened(label: str, most: int) -> str:
    return label if len(label) <= most else label[: most - 1] + "…"


def _heading(title: str, subtitle: str) -> list[str]:
    return [
        text(_shortened(title, 44), "0", 14, "heading"),
        text(_shortened(subtitle, 64), "0", 30, "soft"),
    ]


def _bar_panels(suites: Iterable[SuiteResult]) -> Iterator[_Panel]:
    for suite in suites:
        timed, rows = analysis.timed_libraries(suite), suite.rows
        ours = [library for library in timed if analysis.is_jiffy(library)]
        bars = []
        for each in timed:
            ratios = (
                analysis.speed_up(r, ours[0], each) if ours else analysis.over_fastest(r, each)
                for r in rows
            )
            bars += _bars(each.title, classes(each), ratios, each in ours)
        # Each peer's mean flatters Jiffy where the peers win different cases.
        if ours and len({analysis.fastest(row, rival_of=ours[0]) for row in rows} - {None}) > 1:
            ratios = (analysis.speed_up(row, ours[0]) for row in rows)
            bars += _bars("Fastest peer", "peers", ratios)
        bars.sort(key=lambda bar: bar.mean.value)
        if len(bars) > 1 and not suite.swept:
            yield _bar_panel(suite, ours[0].title if ours else "the fastest", bars)


def _bar_panel(suite: SuiteResult, baseline: str, bars: list[_Bar]) -> _Panel:
    axis = LogAxis.around([1, *(value for bar in bars for value in bar.ratios)])

    def x(value: float) -> float:
        return round(_PLOT_LEFT + axis.share(value) * (_PLOT_RIGHT - _PLOT_LEFT), 1)

    scope = counted(len(suite.rows), "case") if len(suite.rows) > 1 else suite.rows[0].case
    floor = _TOP + _ROW * len(bars)
    parts = _heading(suite.title, f"Time relative to {baseline}, {scope}")
    for tick in axis.ticks(5 if axis.high < 1000 else 4):
        parts.append(line("grid", f"{x(tick)}", _TOP - 2, f"{x(tick)}", floor + 2))
        parts.append(text(f"{tick:,.9g}x", f"{x(tick)}", floor + 15, "soft", "middle"))
    for index, bar in enumerate(bars):
        y = _TOP + _ROW * (index + 0.5)
        left, right = sorted([x(1), x(bar.mean.value)])
        if right - left < 3:
            left, right = x(bar.mean.value) - 1.5, x(bar.mean.value) + 1.5
        weight = "strong" if bar.ours else ""
        parts += [
            text(_shortened(bar.label, 15), "0", y + 4, weight),
            f'<rect class="bar {bar.colour}" x="{left:.1f}" y="{y - 6}" '
            f'width="{right - left:.1f}" height="12" rx="1.5"/>',
            text(str(bar.mean), f"{_PLOT_RIGHT + 48}", y + 4, weight, "end"),
        ]
        if min(bar.ratios) < max(bar.ratios):
            ends = f"{x(min(bar.ratios))}", f"{x(max(bar.ratios))}"
            parts.append(line("range", ends[0], y, ends[1], y))
            parts += [line("range", end, y - 2.5, end, y + 2.5) for end in ends]
        if len(bar.ratios) < len(suite.rows):
            parts.append(text(f"({len(bar.ratios)})", f"{_PLOT_RIGHT + 53}", y + 4, "soft"))
    parts.append(line("base", f"{x(1)}", _TOP - 2, f"{x(1)}", floor + 2))
    means = ", ".join(f"{bar.label} {bar.mean}" for bar in bars)
    return _Panel("".join(parts), floor + _BOTTOM, f"{suite.title}: {means}.")


def _sweep_panel(suite: SuiteResult, group: str, rows: list[Row]) -> _Panel:
    """A mean over sizes would hide what a sweep is for."""
    libraries = analysis.timed_libraries(suite)
    title = f"{suite.title}: {group}" if group else suite.title
    parts = _heading(title, f"Time {per(suite)}, on log scales")
    parts.append(
        f'<svg x="{_CURVES_LEFT}" y="{_TOP}" width="{_CURVES_WIDTH}" height="{_CURVES_HEIGHT}" '
        f'overflow="visible">{draw_curves(rows, libraries, suite.swept, _CURVES_HEIGHT)}</svg>'
    )
    x = _CURVES_LEFT + _CURVES_WIDTH + 16
    for index, library in enumerate(libraries):
        y = _TOP + 8 + 18 * index
        label = text(_shortened(library.title, 15), f"{x + 10}", y + 4)
        parts += [marker(library, f"{x}", y), label]
    return _Panel("".join(parts), _TOP + _CURVES_HEIGHT + 44, f"{title}: time against size.")


def figures(run: Run) -> list[str]:
    """Each panel of bars by itself, for a page that lays them out and supplies the style."""
    return [
        f'<svg role="img" aria-label="{escape(panel.description)}" '
        f'viewBox="0 0 {_WIDTH} {panel.height}">{panel.drawing}</svg>'
        for panel in _bar_panels(run.suites)
    ]


def render(run: Run) -> str:
    bars = list(_bar_panels(run.suites))
    panels = bars + [
        _sweep_panel(suite, group, rows)
        for suite in run.suites
        if suite.swept and analysis.timed_libraries(suite)
        for group, rows in analysis.groups(suite.rows).items()
    ]
    across = 2 if len(panels) > 1 else 1
    parts, y = [], _MARGIN
    for start in range(0, len(panels), across):
        row = panels[start : start + across]
        for column, panel in enumerate(row):
            x = _MARGIN + column * (_WIDTH + _MARGIN)
            parts.append(f'<g transform="translate({x} {y})">{panel.drawing}</g>')
        y += max(panel.height for panel in row) + 12
    footer = [" ".join(CAPTION[:2]), *CAPTION[2:]] if across == 2 else list(CAPTION)
    if not bars:
        footer = [] if panels else ["Nothing to chart: no suite has times from two libraries."]
    if "cpu" in run.machine:
        cpus = f", CPUs: {run.machine['cpus']}" if "cpus" in run.machine else ""
        footer.append(_shortened(f"{run.machine['cpu']}{cpus}", 66 * across))
    if run.interrupted:
        footer.append("The run was interrupted.")
    for sentence in footer:
        parts.append(text(sentence, f"{_MARGIN}", y + 8, "soft"))
        y += 16
    width, height = _MARGIN + across * (_WIDTH + _MARGIN), y + 12
    # The chart brings its own ground, since a page's theme need not be the system's. The attribute
    # serves viewers that do not know CSS variables.
    return as_ascii(
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">\n<title>Benchmark times</title>\n'
        f"<desc>{escape(' '.join(panel.description for panel in panels))}</desc>\n"
        f"<style>{STYLE}.card{{fill:var(--page);stroke:var(--rule)}}</style>\n"
        f'<rect class="card" fill="#fff" x=".5" y=".5" width="{width - 1}" height="{height - 1}" '
        'rx="8"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
