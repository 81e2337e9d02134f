"""The HTML page and the SVG summary, which Jinja2 fills in. Neither runs or fetches anything."""

import warnings
from typing import Any

import jinja2
import matplotlib.style

from .._results import Run
from .._wording import PER_SECOND, counted, printable
from . import charts, tables

_CAPTION = (
    "Left is faster. Bars are geometric means, on a log scale.",
    "Lines span the cases; (n) counts them where some are missing.",
    "? marks a mean that is within the noise.",
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Markup is exactly what is not a plain str.
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.globals.update(charts=charts, tables=tables, counted=counted, units=PER_SECOND)


def render(run: Run, format: str) -> str:
    # The user's own matplotlibrc has no say. Text is drawn by the viewer, in fonts of its own.
    with matplotlib.style.context(["default", charts.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        bars = [chart for suite in run.suites if (chart := charts.bars(suite))]
        parts = _layout(run, bars) if format == "svg" else {"bars": bars, "caption": _CAPTION}
        page = _TEMPLATES.get_template(f"report.{format}").render(parts, run=run) + "\n"
    # The same page whatever encoding a shell saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _layout(run: Run, bars: list[charts.Chart]) -> dict[str, Any]:
    """A panel for each suite, or for each group of a sweep, two across."""
    sweeps = [charts.curves(x, group, True) for x in run.suites if x.swept for group in x.groups]
    panels = [*bars, *filter(None, sweeps)]
    across, pitch = 2 if panels[1:] else 1, round(max([290, *(x.width for x in panels)]))
    placed, y = [], 8
    for start in range(0, len(panels), across):
        row = panels[start : start + across]
        placed += [(chart, 8 + column * pitch, y) for column, chart in enumerate(row)]
        y += round(max(chart.height for chart in row))
    nothing = "Nothing to chart: no suite has times from two libraries."
    footer = [*_CAPTION] if bars else [] if panels else [nothing]
    if "cpu" in run.machine:
        cpus = f", CPUs: {run.machine['cpus']}" if "cpus" in run.machine else ""
        footer.append(charts.shortened(f"{run.machine['cpu']}{cpus}", 66 * across))
    footer += ["The run was interrupted."] if run.interrupted else []
    size = {"width": 16 + across * pitch, "height": y + 12 * len(footer) + 10}
    return {"panels": placed, "footer": footer, **size}
