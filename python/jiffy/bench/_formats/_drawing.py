"""What the charts share: colours, markers, logarithmic axes and escaping."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable
from dataclasses import dataclass

from .._blocks import printable
from .._libraries import Library

FONT = 'system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif'

# Okabe and Ito's colours, which the colour-blind can tell apart, with grey for their black and a
# darker yellow. Each has its own shape too. A library keeps both from one report to the next.
_FAMILIES = ("jiffy", "numpy", "torch", "jax", "mlx", "tensorflow", "mxnet", "tvm-ffi")
_LIGHT = ("#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#6e7781", "#9a8f00")
_DARK = ("#3d9be0", "#e69f00", "#ee7420", "#1fb98c", "#dd8fba", "#a5dcfb", "#9aa4af", "#f0e442")
_SHAPES = (
    "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
    "M-4-4h8v8h-8z",
    "M0-5l5 9h-10z",
    "M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z",
    "M0 5l5-9h-10z",
    "M5 0l-9 5v-10z",
    "M-5 0l9 5v-10z",
    "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
)


def _palette(colours: Iterable[str]) -> str:
    return "".join(f".c{index}{{color:{colour}}}" for index, colour in enumerate(colours))


STYLE = f"""
:root{{--page:#fff;--ink:#1f2328;--soft:#59636e;--rule:#d1d9e0;--grid:#e9edf1}}
{_palette(_LIGHT)}
@media (prefers-color-scheme:dark){{
:root{{--page:#0d1117;--ink:#e6edf3;--soft:#9aa4af;--rule:#3d444d;--grid:#222831}}
{_palette(_DARK)}}}
text{{font:12px {FONT};fill:var(--ink)}}
text.soft,tspan.soft{{fill:var(--soft);font-size:11px;font-weight:400}}
text.strong{{font-weight:600}}
text.heading{{font-size:14px;font-weight:600}}
.grid{{stroke:var(--grid)}}
.base{{stroke:var(--soft)}}
.trace{{stroke:currentColor;stroke-width:1.5}}
.trace.variant{{stroke-dasharray:4 3}}
.range{{stroke:var(--ink);opacity:.55}}
.bar{{fill:currentColor}}
.bar.peers{{fill:var(--grid);stroke:var(--soft)}}
.mark{{fill:currentColor;stroke:currentColor;stroke-width:1.4;stroke-linejoin:round}}
.mark.variant{{fill:var(--page)}}
"""


def escape(text: str) -> str:
    return html.escape(printable(text))


def as_ascii(markup: str) -> str:
    """The same page whatever encoding a shell saves it in."""
    return markup.encode("ascii", "xmlcharrefreplace").decode()


def _slot(library: Library) -> int:
    if library.family in _FAMILIES:
        return _FAMILIES.index(library.family)
    return 1 + sum(map(ord, library.family)) % (len(_FAMILIES) - 1)


def classes(library: Library) -> str:
    """A library's second mode has the colour of its first, but is hollow or dashed."""
    return f"c{_slot(library)}" + ("" if library.name == library.family else " variant")


def marker(library: Library, x: str, y: float, tip: str = "") -> str:
    # A nested svg takes a percentage for its place, which a path cannot.
    title = f"<title>{escape(tip)}</title>" if tip else ""
    path = f'<path class="mark {classes(library)}" d="{_SHAPES[_slot(library)]}">{title}</path>'
    return f'<svg x="{x}" y="{y:.1f}" overflow="visible">{path}</svg>'


def line(kind: str, x1: str, y1: float, x2: str, y2: float) -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1:.1f}" x2="{x2}" y2="{y2:.1f}"/>'


def text(content: str, x: str, y: float, kind: str = "", anchor: str = "start") -> str:
    place = f'x="{x}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text class="{kind}" {place}>{escape(content)}</text>'


@dataclass(frozen=True)
class LogAxis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float]) -> LogAxis:
        """With a margin, and wide enough to hold two ticks."""
        ordered = sorted(values)
        span = ordered[-1] / ordered[0]
        margin = max(math.pow(span, 0.04), math.sqrt(6 / span))
        return cls(ordered[0] / margin, ordered[-1] * margin)

    def share(self, value: float) -> float:
        """From 0 at the low end to 1 at the high."""
        return math.log(value / self.low) / math.log(self.high / self.low)

    def percent(self, value: float) -> str:
        return f"{self.share(value):.2%}"

    def ticks(self, most: int = 6) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for steps in ((1, 2, 5), (1, 3), (1,)):
            ticks = [step * 10.0**power for power in powers for step in steps]
            ticks = [tick for tick in ticks if self.low <= tick <= self.high]
            if len(ticks) <= most:
                return ticks
        stride = math.ceil(len(ticks) / most)
        return [tick for tick in ticks if round(math.log10(tick)) % stride == 0]
