"""The flags and exit status of `jiffy report`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from . import _files, _output
from ._blocks import printable
from ._formats import _json
from ._suites import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags, and set `run` to the function that takes their values."""
    parser.description = "Show a run that `jiffy bench -o RUN.json` stored, in any format."
    parser.add_argument("stored", metavar="RUN.json", help="the stored run")
    parser.add_argument(
        "-f",
        "--format",
        type=str.lower,
        choices=_output.FORMATS,
        help="the format (default: by the output's suffix, or table)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of printing")
    parser.add_argument(
        "--details",
        action="store_true",
        help="add each case's first call, percentiles and memory to a table or Markdown",
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    try:
        run = _json.load(arguments.stored)
        if arguments.output in (None, "-"):
            _output.show(run, arguments.format or "table", arguments.details)
            return 0
        _files.check_writable(arguments.output)
        stored, output = map(os.path.expanduser, (arguments.stored, arguments.output))
        if os.path.exists(output) and os.path.samefile(stored, output):
            raise UsageError(f"cannot write {arguments.output}: it is the stored run itself")
        format = arguments.format or _output.SUFFIXES.get(Path(output).suffix.lower())
        if format is None:
            raise UsageError(
                f"cannot tell the format of {arguments.output}: "
                f"give -f, or end its name with {', '.join(_output.SUFFIXES)}"
            )
        _output.write(run, arguments.output, format, arguments.details)
    except UsageError as error:
        print(f"jiffy report: error: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0
