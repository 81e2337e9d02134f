"""Tables and notes in plain text, which any format can show, and how numbers are spelt in them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

PER_SECOND = {"ns": 1e9, "µs": 1e6, "ms": 1e3, "s": 1.0}

Tone = Literal["", "best", "bad", "faint"]


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = ""
    """Emphasis only. The text must make sense without it."""
    aside: str = ""
    """Follows the text, less prominently."""

    def __str__(self) -> str:
        return printable(f"{self.text} {self.aside}" if self.aside else self.text)


@dataclass(frozen=True)
class Section:
    """Rows that belong together."""

    title: str
    rows: list[list[Cell]]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    sections: list[Section]
    labels: int = 1
    """How many columns, from the left, say what a row is."""
    prose: frozenset[int] = field(default_factory=frozenset)
    """The other columns that hold words rather than numbers."""

    @property
    def rows(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for section in self.sections for row in section.rows]

    def is_numeric(self, column: int) -> bool:
        return column >= self.labels and column not in self.prose


@dataclass(frozen=True)
class Notes:
    lines: list[str]
    warning: bool = False


Block = Table | Notes

BLANK = Cell("-", "faint")

# Controls could drive a terminal or end a row, XML forbids most of them, and UTF-8 the surrogates.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def number(value: float) -> str:
    """At least three significant digits, and no exponent."""
    if value == 0:
        return "0"
    decimals = 2 - math.floor(math.log10(float(f"{abs(value):.3g}")))
    return f"{value:,.{max(decimals, 0)}f}"


def ratio(value: float) -> str:
    return f"{value:.2f}x" if 0.1 <= value < 1 else f"{number(value)}x"


def unit_for(seconds: float) -> str:
    """The largest unit in which the time is at least 1."""
    return next((unit for unit in ("s", "ms", "µs") if seconds * PER_SECOND[unit] >= 0.9995), "ns")


def duration(seconds: float) -> str:
    unit = unit_for(seconds)
    return f"{number(seconds * PER_SECOND[unit])} {unit}"


def memory(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{number(count / 2**power)} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    """The first few. Names of cases hold commas, so semicolons part them."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return "; ".join(names[:most]) + rest
