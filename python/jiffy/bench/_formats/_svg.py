"""The summary chart: for each suite, every library's time over Jiffy's or over the fastest."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from .. import _analysis as analysis
from .._blocks import counted, ratio
from .._libraries import Library
from .._results import Run, SuiteResult
from ._drawing import STYLE, LogAxis, as_ascii, classes, escape, line, text

# A panel, in pixels. Two fit across a README, and one across a phone.
_WIDTH = 390
_PLOT_LEFT, _PLOT_RIGHT = 108, 304
_TOP, _ROW, _BOTTOM = 42, 20, 26
_MARGIN = 20


@dataclass(frozen=True)
class _Panel:
    suite: SuiteResult
    baseline: Library | None
    """None for the fastest library in each case."""
    ratios: dict[Library, list[float]]

    @property
    def height(self) -> int:
        return _TOP + _ROW * len(self.ratios) + _BOTTOM


def _panels(run: Run) -> Iterator[_Panel]:
    for suite in run.suites:
        timed = analysis.timed_libraries(suite)
        baseline = next(filter(analysis.is_jiffy, timed), None)
        ratios = {}
        for library in timed:
            values = [
                row.ratio(baseline, library) if baseline else analysis.over_fastest(row, library)
                for row in suite.rows
            ]
            if known := [value for value in values if value is not None]:
                ratios[library] = known
        if len(ratios) > 1:
            order = sorted(ratios, key=lambda each: statistics.geometric_mean(ratios[each]))
            yield _Panel(suite, baseline, {library: ratios[library] for library in order})


def _shortened(label: str, most: int) -> str:
    return label if len(label) <= most else label[: most - 1] + "…"


def _draw(panel: _Panel) -> str:
    axis = LogAxis.around([1, *(value for each in panel.ratios.values() for value in each)])

    def x(value: float) -> float:
        return round(_PLOT_LEFT + axis.share(value) * (_PLOT_RIGHT - _PLOT_LEFT), 1)

    rows = panel.suite.rows
    over = f"{panel.baseline.title}'s" if panel.baseline else "the fastest"
    scope = counted(len(rows), "case") if len(rows) > 1 else rows[0].case
    floor = panel.height - _BOTTOM
    parts = [
        text(_shortened(panel.suite.title, 46), "0", 14, "heading"),
        text(_shortened(f"Time over {over}, {scope}", 66), "0", 30, "soft"),
    ]
    for tick in axis.ticks(5):
        parts.append(line("grid", f"{x(tick)}", _TOP - 2, f"{x(tick)}", floor + 2))
        label = f"{tick / 1000:,g}k" if tick >= 1000 else f"{tick:g}"
        parts.append(text(f"{label}x", f"{x(tick)}", floor + 15, "soft", "middle"))
    for index, (library, values) in enumerate(panel.ratios.items()):
        y = _TOP + _ROW * (index + 0.5)
        mean = statistics.geometric_mean(values)
        left, right = sorted([x(1), x(mean)])
        if right - left < 3:
            left, right = x(mean) - 1.5, x(mean) + 1.5
        weight = "strong" if analysis.is_jiffy(library) else ""
        parts += [
            text(_shortened(library.title, 15), "0", y + 4, weight),
            f'<rect class="bar {classes(library)}" x="{left}" y="{y - 6}" '
            f'width="{right - left:.1f}" height="12" rx="1.5"/>',
            text(ratio(mean), f"{_PLOT_RIGHT + 48}", y + 4, weight, "end"),
        ]
        if min(values) < max(values):
            ends = f"{x(min(values))}", f"{x(max(values))}"
            parts.append(line("range", ends[0], y, ends[1], y))
            parts += [line("range", end, y - 2.5, end, y + 2.5) for end in ends]
        if len(values) < len(rows):
            parts.append(text(f"({len(values)})", f"{_PLOT_RIGHT + 53}", y + 4, "soft"))
    parts.append(line("base", f"{x(1)}", _TOP - 2, f"{x(1)}", floor + 2))
    return "".join(parts)


def _description(panel: _Panel) -> str:
    means = [f"{x.title} {ratio(statistics.geometric_mean(v))}" for x, v in panel.ratios.items()]
    return escape(f"{panel.suite.title}: {', '.join(means)}.")


CAPTION = (
    "Less is faster. Bars are geometric means, on a log scale.",
    "Lines span the cases; (n) counts them where some are missing.",
)


def figures(run: Run) -> list[str]:
    """Each panel by itself, for a page that lays them out and supplies the style."""
    return [
        f'<svg role="img" aria-label="{_description(panel)}" '
        f'viewBox="0 0 {_WIDTH} {panel.height}">{_draw(panel)}</svg>'
        for panel in _panels(run)
    ]


def render(run: Run) -> str:
    panels = list(_panels(run))
    across = 2 if len(panels) > 1 else 1
    parts, y = [], _MARGIN
    for start in range(0, len(panels), across):
        row = panels[start : start + across]
        for column, panel in enumerate(row):
            x = _MARGIN + column * (_WIDTH + _MARGIN)
            parts.append(f'<g transform="translate({x} {y})">{_draw(panel)}</g>')
        y += max(panel.height for panel in row) + 12
    footer = [" ".join(CAPTION)] if across == 2 else list(CAPTION)
    if not panels:
        footer = ["Nothing to chart: no suite has times from two libraries."]
    if "cpu" in run.machine:
        cpus = f", {run.machine['cpus']} available" if "cpus" in run.machine else ""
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
        f"<desc>{' '.join(map(_description, panels))}</desc>\n"
        f"<style>{STYLE}.card{{fill:var(--page);stroke:var(--rule)}}</style>\n"
        f'<rect class="card" fill="#fff" x=".5" y=".5" width="{width - 1}" height="{height - 1}" '
        'rx="8"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
