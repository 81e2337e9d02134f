"""Where a report goes, and the progress bar. Only this file uses rich, and it works without."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ._blocks import Block, printable
from ._formats import _csv, _html, _json, _svg, _text, _total
from ._report import report
from ._results import Run
from ._suites import UsageError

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
_DESCRIPTORS = (Path("/dev"), Path("/dev/fd"))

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
    elif not _has_rich():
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


def _has_rich() -> bool:
    return importlib.util.find_spec("rich") is not None


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise a UsageError if `write` would fail. Nothing is changed or left behind."""
    with _explained(path):
        if (target := _file_to_replace(path)) is not None:
            draft = _draft(target)
            draft.touch(exist_ok=False)
            draft.unlink()


def write(run: Run, path: str | os.PathLike[str], format: str, details: bool = False) -> None:
    """Write UTF-8, all or nothing. Raises a UsageError if that cannot be done."""
    data = render(run, format, details).encode()
    with _explained(path):
        if (target := _file_to_replace(path)) is None:
            Path(path).expanduser().write_bytes(data)
            return
        draft = _draft(target)
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _file_to_replace(path: str | os.PathLike[str]) -> Path | None:
    """The file behind any links, or None for a pipe or a device, which is written in place."""
    target = Path(os.path.expanduser(path))
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise UsageError(f"cannot write {str(path)!r}: give the name of a file, not a directory")
    if target.exists() and not os.access(target, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    # /dev/stdout leads to whatever the shell opened, and replacing that would lose its output.
    if target.exists() and (not target.is_file() or target.parent in _DESCRIPTORS):
        return None
    target = Path(os.path.realpath(target))
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no directory {target.parent}")
    return target


def _draft(target: Path) -> Path:
    return target.with_name(f".jiffy-{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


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
