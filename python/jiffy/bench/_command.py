"""The flags and exit status of `jiffy bench`."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from collections.abc import Callable, Collection

from . import _output, _suites
from ._libraries import LIBRARIES

_DEFAULT_ROUNDS = 7


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags, and set `run` to the function that takes their values."""
    parser.description = (
        "Time Jiffy beside whichever of NumPy, PyTorch, JAX and MLX are installed. "
        "Each runs in a process of its own, and its results are checked first."
    )
    parser.add_argument(
        "--suite",
        action="extend",
        type=_names("suite", _suites.NAMES),
        metavar="NAME,...",
        help=f"the suites to run: {', '.join(_suites.NAMES)} (default: all)",
    )
    parser.add_argument(
        "--libraries",
        action="extend",
        type=_names("library", LIBRARIES, pytorch="torch"),
        metavar="NAME,...",
        help=f"the libraries to time: {', '.join(LIBRARIES)} (default: all that are installed)",
    )
    parser.add_argument(
        "--rounds",
        type=_rounds,
        default=_DEFAULT_ROUNDS,
        metavar="N",
        help="how many times each case is timed (default: %(default)s)",
    )
    parser.add_argument(
        "-f",
        "--format",
        type=str.lower,
        choices=list(_output.FORMATS),
        default="table",
        help="how to print the results (default: %(default)s)",
    )
    parser.set_defaults(run=_run)


def _names(kind: str, choices: Collection[str], **aliases: str) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        typed = text.lower().replace(",", " ").split() or [""]
        names = [aliases.get(name, name) for name in typed]
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(
                    f"unknown {kind} {name!r} (choose from {', '.join(choices)})"
                )
        return names

    return parse


def _rounds(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more, not {text!r}")
    return int(text)


def _run(arguments: argparse.Namespace) -> int:
    if importlib.util.find_spec("numpy") is None:
        _complain("NumPy makes the inputs and checks the results. Install it: pip install numpy")
        return 1
    from ._runner import measure  # Only now, since it imports NumPy.

    names = [name for name in LIBRARIES if name in (arguments.libraries or LIBRARIES)]
    suites = [_suites.load(name) for name in dict.fromkeys(arguments.suite or _suites.NAMES)]
    for suite in suites if arguments.suite else ():
        if not set(names) & set(suite.libraries):
            _complain(
                f"the {suite.name} suite does not run on {', '.join(names)} "
                f"(choose from {', '.join(suite.libraries)})"
            )
            return 2
    libraries = [LIBRARIES[name] for name in names if any(name in s.libraries for s in suites)]

    with _output.progress() as progress:
        run = measure(suites, libraries, arguments.rounds, progress)
    _output.show(run, arguments.format)
    if run.interrupted:
        return 130
    return 0 if run.succeeded else 1


def _complain(message: str) -> None:
    print(f"jiffy bench: error: {message}", file=sys.stderr)
