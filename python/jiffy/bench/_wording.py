"""How numbers, times and users' text are spelt, in every report and message."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

PER_SECOND = {"ns": 1e9, "µs": 1e6, "ms": 1e3, "s": 1.0}

# Controls could drive a terminal or end a row, XML forbids most of them, and UTF-8 the surrogates.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def number(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = 2 - math.floor(math.log10(float(f"{abs(value):.3g}"))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def unit_for(seconds: float) -> str:
    """The largest unit in which the time is at least 1."""
    return next((unit for unit in ("s", "ms", "µs") if seconds * PER_SECOND[unit] >= 0.9995), "ns")


def duration(seconds: float | None) -> str:
    unit = unit_for(seconds or 0)
    return "-" if seconds is None else f"{number(seconds * PER_SECOND[unit])} {unit}"


def memory(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{number(count / 2**power)} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(items: Iterable[object], separator: str = ", ") -> str:
    return separator.join(map(str, items))


def some(names: Sequence[str], most: int) -> str:
    """The first few. Names of cases hold commas, so semicolons part them."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return "; ".join(names[:most]) + rest
