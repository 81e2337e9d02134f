"""A run in each format, printed or written. It works without rich."""

from __future__ import annotations

import importlib.util
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable

from . import _files
from ._blocks import Block, printable
from ._formats import _csv, _html, _json, _svg, _text, _total
from ._report import report
from ._results import Run

_RENDERERS: dict[str, Callable[[Run, bool], str]] = {
    "table": lambda run, details: _text.plain(report(run, details)),
    "markdown": lambda run, details: _text.markdown(report(run, details)),
    "json": lambda run, details: _json.render(run),
    "csv": lambda run, details: _csv.render(run),
    "html": lambda run, details: _html.render(run),
    "svg": lambda run, details: _svg.render(run),
    "total": lambda run, details: _total.render(run),
}
_ALIASES = {"md": "markdown"}

FORMATS = (*_RENDERERS, *_ALIASES)
SUFFIXES = {
    ".txt": "table",
    ".md": "markdown",
    ".markdown": "markdown",
    ".json": "json",
    ".csv": "csv",
    ".html": "html",
    ".htm": "html",
    ".svg": "svg",
}


def render(run: Run, format: str, details: bool = False) -> str:
    """The whole output, with its last newline."""
    return _RENDERERS[_ALIASES.get(format, format)](run, details)


def show(run: Run, format: str, details: bool = False) -> None:
    """Print to standard output."""
    if format == "table":
        show_blocks(report(run, details), format)
        return
    if format == "total":
        for caveat in _total.caveats(run):
            print(printable(caveat), file=sys.stderr)
    _tolerate_any_encoding()
    sys.stdout.write(render(run, format, details))


def show_blocks(blocks: Iterable[Block], format: str) -> None:
    """Print as a table or as Markdown."""
    _tolerate_any_encoding()
    if format != "table":
        sys.stdout.write(_text.markdown(blocks))
    elif not sys.stdout.isatty():
        sys.stdout.write(_text.plain(blocks))
    elif importlib.util.find_spec("rich") is None:
        for line in _text.lines(blocks, shutil.get_terminal_size().columns):
            print("".join(text for text, _ in line))
    else:
        import rich.console
        import rich.text

        console = rich.console.Console()
        for line in _text.lines(blocks, console.width):
            # As Text, never as markup, or `m[i]` would turn italic.
            console.print(rich.text.Text.assemble(*line), soft_wrap=True)


def _tolerate_any_encoding() -> None:
    # A minute's work should not be lost to an output that cannot encode the plus-minus sign.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def write(run: Run, path: str | os.PathLike[str], format: str, details: bool = False) -> None:
    """Write UTF-8, all or nothing. Raises a UsageError if that cannot be done."""
    _files.write(path, render(run, format, details).encode())
