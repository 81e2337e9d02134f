"""Tables and notes for a terminal, a text file or Markdown."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator

from .._blocks import Block, Cell, Table, printable

Line = list[tuple[str, str]]
"""Pieces of text, each with its style as rich names it."""

_STYLES = {"": "", "best": "bold", "bad": "red", "faint": "dim"}
_GAP = "  "
_ROWS_A_SCREEN = 40  # After so many, the header is given again.


def plain(blocks: Iterable[Block]) -> str:
    return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in lines(blocks))


def lines(blocks: Iterable[Block], width: int = sys.maxsize) -> Iterator[Line]:
    """A table wider than `width` comes in parts, since folding a number would garble it."""
    for index, block in enumerate(blocks):
        if index:
            yield []
        if isinstance(block, Table):
            yield from _table(block, width)
        else:
            style = "yellow" if block.warning else ""
            yield from ([(printable(line), style)] for line in block.lines)


def _table(table: Table, width: int) -> Iterator[Line]:
    rows = [row for section in table.sections for row in section.rows]
    columns = range(len(table.header))
    # Asides have a width of their own, so that the numbers before them line up.
    asides = [max((len(row[i].aside) for row in rows), default=0) for i in columns]

    def pieces(cell: Cell, column: int) -> Line:
        text = (printable(cell.text), _STYLES[cell.tone])
        if cell.aside:
            return [text, (f" {cell.aside:>{asides[column]}}", "dim")]
        return [text]

    def length(line: Line) -> int:
        return sum(len(text) for text, _ in line)

    header = [Cell(title, "best") for title in table.header]
    widths = [max(length(pieces(row[i], i)) for row in [header, *rows]) for i in columns]

    def line(row: list[Cell], part: list[int]) -> Line:
        result: Line = []
        for i in part:
            cell = pieces(row[i], i)
            fill = (" " * (widths[i] - length(cell)), "")
            result += [(_GAP, ""), *([fill, *cell] if table.is_numeric(i) else [*cell, fill])]
        return result[1:] if table.is_numeric(part[-1]) else result[1:-1]

    for index, part in enumerate(_parts(widths, table.labels, width)):
        rule = "-" * (sum(widths[i] + len(_GAP) for i in part) - len(_GAP))
        heading = [line(header, part), [(rule, "dim")]]
        yield from [[]] if index else []
        yield [(printable(table.title) + (", continued" if index else ""), "bold")]
        yield from heading
        shown, titled = 0, False
        for section in table.sections:
            for position, row in enumerate(section.rows):
                opens = position == 0 and bool(section.title or titled)
                # The header comes back between sections, unless one is very long.
                if shown >= (_ROWS_A_SCREEN // 2 if opens else _ROWS_A_SCREEN):
                    yield from [[], *heading]
                    shown = 0
                elif opens and shown:
                    yield []
                if opens and section.title:
                    yield [(f"{printable(section.title)}:", "cyan")]
                yield line(row, part)
                shown += 1
            titled = bool(section.title)


def _parts(widths: list[int], labels: int, width: int) -> list[list[int]]:
    """The columns of each part. Every part repeats the labels."""
    parts = [list(range(labels))]
    for column in range(labels, len(widths)):
        needed = sum(widths[i] + len(_GAP) for i in parts[-1]) + widths[column]
        if needed > width and len(parts[-1]) > labels:
            parts.append(list(range(labels)))
        parts[-1].append(column)
    return parts


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(_markdown(block) for block in blocks) + "\n"


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_<|~&$]|(?<=\])[(\[:]|^[#>])", r"\\\1", printable(text))


def _markdown(block: Block) -> str:
    if not isinstance(block, Table):
        return "\n".join(f"- {_escape(line)}" for line in block.lines)

    def text(cell: Cell) -> str:
        main = f"**{_escape(cell.text)}**" if cell.tone == "best" else _escape(cell.text)
        return f"{main} {cell.aside}" if cell.aside else main

    columns = range(len(block.header))
    rows = [[_escape(title) for title in block.header]]
    rows.append(["--:" if block.is_numeric(i) else "---" for i in columns])
    for section in block.sections:
        if section.title:
            rows.append([f"***{_escape(section.title)}***", *[""] * (len(columns) - 1)])
        rows += [[text(cell) for cell in row] for row in section.rows]
    widths = [max(len(row[i]) for row in rows) for i in columns]
    pads = [str.rjust if block.is_numeric(i) else str.ljust for i in columns]
    body = [f"| {' | '.join(pads[i](row[i], widths[i]) for i in columns)} |" for row in rows]
    return "\n".join([f"**{_escape(block.title)}**", "", *body])
