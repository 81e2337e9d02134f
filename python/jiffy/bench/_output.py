"""The output formats and the progress bar. Only this file uses rich, and it works without."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator

from ._report import Block, Table


def _has_rich() -> bool:
    return importlib.util.find_spec("rich") is not None


def print_table(blocks: list[Block]) -> None:
    # rich would squeeze a table that goes to a file or a pipe into 80 columns.
    if sys.stdout.isatty() and _has_rich():
        _print_rich(blocks)
    else:
        print("\n\n".join(_plain(block) for block in blocks))


def print_markdown(blocks: list[Block]) -> None:
    print("\n\n".join(_markdown(block) for block in blocks))


FORMATS = {"table": print_table, "markdown": print_markdown}


def _aligned(rows: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]


def _plain(block: Block) -> str:
    if not isinstance(block, Table):
        return "\n".join(block.lines)
    header, *rows = ["  ".join(row) for row in _aligned([block.header, *block.rows])]
    return "\n".join([block.title, header, "-" * len(header), *rows])


def _markdown(block: Block) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_<|~]|(?<=\])\()", r"\\\1", text)

    if not isinstance(block, Table):
        return "\n".join(f"- {escape(line)}" for line in block.lines)
    rule = ["---", *["--:"] * (len(block.header) - 1)]
    rows = [[escape(cell) for cell in row] for row in [block.header, rule, *block.rows]]
    lines = [f"| {' | '.join(row)} |" for row in _aligned(rows)]
    return "\n".join([f"**{escape(block.title)}**", "", *lines])


def _print_rich(blocks: list[Block]) -> None:
    import rich.box
    import rich.console
    import rich.table

    # Without markup, or `m[i]` would turn italic.
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    for block in blocks:
        if isinstance(block, Table):
            table = rich.table.Table(
                box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
            )
            # A narrow terminal folds cells: cutting a number short would change it.
            table.add_column(block.header[0], style="cyan", overflow="fold")
            for title in block.header[1:]:
                table.add_column(title, justify="right", overflow="fold")
            for row in block.rows:
                table.add_row(*row)
            console.print(block.title, style="bold")
            console.print(table)
        else:
            console.print("\n".join(block.lines))
        console.print()


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Show on a terminal's standard error what is being timed."""
    if not sys.stderr.isatty():
        yield lambda step, done, total: None
    elif not _has_rich():
        yield lambda step, done, total: print(f"[{done + 1}/{total}] {step}", file=sys.stderr)
    else:
        import rich.console
        import rich.progress

        with rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True),
            transient=True,
            auto_refresh=False,  # Its thread would draw while a block is being timed.
        ) as bar:
            task = bar.add_task("")
            yield lambda step, done, total: bar.update(
                task, description=step, completed=done, total=total, refresh=True
            )
