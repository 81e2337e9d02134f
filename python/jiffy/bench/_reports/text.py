"""Tables and notes, which any format can show, and their forms for a terminal and Markdown."""

import importlib.util
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._wording import printable

_GAP = "  "
_ROWS_A_SCREEN = 40  # After so many, the header is given again.


class Cell(NamedTuple):
    text: str
    style: str = ""
    """Emphasis only, as rich names it: bold, red or dim. The text must make sense without it."""
    aside: str = ""
    """Follows the text, less prominently."""


BLANK = Cell("-", "dim")

Section = tuple[str, list[list[Cell]]]
"""A title, and rows that belong together."""
Line = list[tuple[str, str]]
"""Pieces of text, each with its style."""


def cells(*items: Cell | str) -> list[Cell]:
    return [item if isinstance(item, Cell) else Cell(item, "dim" * (item == "-")) for item in items]


class Table(NamedTuple):
    title: str
    header: list[str]
    sections: list[Section]
    labels: int = 1
    """How many columns, from the left, say what a row is."""
    prose: int = 0
    """Another column that holds words rather than numbers."""

    @property
    def rows(self) -> list[list[Cell]]:
        return [row for _, rows in self.sections for row in rows]

    def is_numeric(self, column: int) -> bool:
        return column >= self.labels and column != self.prose

    def keyed(self) -> "Table":
        """It says itself what the marks on its ratios mean, since it may be quoted alone."""
        is_marked = any(x.text.startswith("?") for row in self.rows for x in row[self.labels :])
        return self._replace(title=f"{self.title}; ? is within the noise") if is_marked else self


class Notes(NamedTuple):
    lines: list[str]
    warning: bool = False


Block = Table | Notes


def show(blocks: Iterable[Block], format: str) -> None:
    """Print as Markdown, or as a table, which on a terminal has colours if rich is installed."""
    if format != "table" or not sys.stdout.isatty():
        sys.stdout.write(plain(blocks) if format == "table" else markdown(blocks))
    elif importlib.util.find_spec("rich") is None:
        sys.stdout.write(plain(blocks, shutil.get_terminal_size().columns))
    else:
        import rich.text

        for line in lines(blocks, (console := rich.get_console()).width):
            # As Text, never as markup, or `m[i]` would turn italic.
            console.print(rich.text.Text.assemble(*line), soft_wrap=True)


def plain(blocks: Iterable[Block], width: int = sys.maxsize) -> str:
    return "".join("".join(x for x, _ in line).rstrip() + "\n" for line in lines(blocks, width))


def lines(blocks: Iterable[Block], width: int) -> Iterator[Line]:
    for index, block in enumerate(blocks):
        yield from [[]] if index else []
        if isinstance(block, Table):
            yield from _table(block, width)
        else:
            yield from ([(printable(x), "yellow" if block.warning else "")] for x in block.lines)


def _table(table: Table, width: int) -> Iterator[Line]:
    """One wider than `width` comes in parts, since folding a number would garble it."""
    header, labels = [Cell(title, "bold") for title in table.header], list(range(table.labels))
    columns = list(zip(header, *table.rows, strict=True))
    # Asides have a width of their own, so that the numbers before them line up.
    asides = [max(len(cell.aside) for cell in column) for column in columns]

    def texts(cell: Cell, column: int) -> tuple[str, str]:
        return printable(cell.text), cell.aside and f" {cell.aside:>{asides[column]}}"

    def line(row: list[Cell], part: list[int]) -> Line:
        pieces: Line = []
        for i in part:
            text, aside = texts(row[i], i)
            fill = " " * (widths[i] - len(text + aside))
            before, after = (fill, "") if table.is_numeric(i) else ("", fill)
            pieces += [(before, ""), (text, row[i].style), (aside, "dim"), (after + _GAP, "")]
        return pieces[:-1]

    widths = [max(len("".join(texts(x, i))) for x in column) for i, column in enumerate(columns)]
    parts = [labels]  # Every part repeats them.
    for column in range(table.labels, len(widths)):
        needed = sum(widths[i] + len(_GAP) for i in parts[-1]) + widths[column]
        start = labels if needed > width and parts[-1] != labels else parts.pop()
        parts.append([*start, column])
    for index, part in enumerate(parts):
        rule = "-" * (sum(widths[i] + len(_GAP) for i in part) - len(_GAP))
        heading, shown, last_title = [line(header, part), [(rule, "dim")]], 0, ""
        yield from [[]] if index else []
        yield from [[(printable(table.title) + (", continued" if index else ""), "bold")], *heading]
        for title, rows in table.sections:
            for position, row in enumerate(rows):
                opens = position == 0 and bool(title or last_title)
                # The header comes back between sections, unless one is very long.
                if shown >= (_ROWS_A_SCREEN // 2 if opens else _ROWS_A_SCREEN):
                    yield from [[], *heading]
                    shown = 0
                elif opens and shown:
                    yield []
                if opens and title:
                    yield [(f"{printable(title)}:", "cyan")]
                yield line(row, part)
                shown += 1
            last_title = title


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown, blocks)) + "\n"


def _markdown(block: Block) -> str:
    def marked(text: str, mark: str = "", aside: str = "") -> str:
        text = re.sub(r"([\\`*_<|~&$]|(?<=\])[(\[:]|^[#>])", r"\\\1", printable(text))
        return f"{mark}{text}{mark}" + (aside and f" {aside}")

    if isinstance(block, Notes):
        return "\n".join(f"- {marked(line)}" for line in block.lines)
    columns = range(len(block.header))
    rows = [[marked(title) for title in block.header]]
    rows.append(["--:" if block.is_numeric(i) else "---" for i in columns])
    for title, members in block.sections:
        rows += [[marked(title, "***"), *[""] * (len(columns) - 1)]] if title else []
        for row in members:
            rows.append([marked(x.text, "**" if x.style == "bold" else "", x.aside) for x in row])
    widths = [max(len(row[i]) for row in rows) for i in columns]
    pads = [str.rjust if block.is_numeric(i) else str.ljust for i in columns]
    body = [f"| {' | '.join(pads[i](row[i], widths[i]) for i in columns)} |" for row in rows]
    return "\n".join([marked(block.title, "**"), "", *body])
