"""The progress bar. It works without rich."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Show on a terminal's standard error what is being timed."""
    if not sys.stderr.isatty():
        yield lambda step, done, total: None
    elif importlib.util.find_spec("rich") is None:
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
