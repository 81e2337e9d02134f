"""The `jiffy` command."""

import argparse
import errno
import os
import sys
from collections.abc import Sequence

from . import __version__, _profile_command
from .bench._commands import bench, stored

_COMMANDS = [
    ("bench", bench.configure, "time array libraries side by side"),
    ("compare", stored.configure_compare, "find the regressions between two stored runs"),
    ("report", stored.configure_report, "show a stored run in another format"),
    ("profile", _profile_command.configure, "time each op of a program"),
]


def _parser() -> argparse.ArgumentParser:
    # Abbreviations are off: each one that worked would be a spelling that a new flag could break.
    parser = argparse.ArgumentParser(prog="jiffy", description="Jiffy's tools.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"jiffy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, configure, summary in _COMMANDS:
        configure(commands.add_parser(name, help=summary, allow_abbrev=False))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv` (by default the process's) and return its exit status."""
    parser = _parser()
    try:
        arguments = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    if "run" not in arguments:
        parser.print_help(sys.stderr)
        return 2
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _discard_output()  # The reader left, as `head` does.
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _discard_output()
        print(f"jiffy: error: cannot write: {error.strerror}", file=sys.stderr)
        return 2
    return status


def _discard_output() -> None:
    """So that Python's own flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
