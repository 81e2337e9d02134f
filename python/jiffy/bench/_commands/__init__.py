"""What `jiffy bench`, `compare` and `report` share: reading flags as people type them."""

import argparse
import difflib
import io
import math
import sys
from collections.abc import Callable, Collection
from typing import Any

from .._libraries import LIBRARIES
from .._suites import UsageError
from .._wording import joined, printable

_OTHER_NAMES = {"pytorch": "torch", "tf": "tensorflow", "tvm": "tvm-ffi", "jax-jit": "jax"}
_OTHER_NAMES["np"] = "numpy"


def set_run(parser: argparse.ArgumentParser, command: str, run: Callable[[Any], int]) -> None:
    """Set `run` to the function that takes the flags' values. A refusal has the exit status 2."""

    def guarded(flags: argparse.Namespace) -> int:
        # A minute's work should not be lost to an output that cannot encode the plus-minus sign.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        try:
            return run(flags)
        except UsageError as error:
            complain(command, error)
            return 2

    parser.set_defaults(run=guarded)


def complain(command: str, error: object) -> None:
    print(f"jiffy {command}: error: {printable(str(error))}", file=sys.stderr)


def flag_adder(group: argparse._ActionsContainer) -> Callable[..., None]:
    """Its first argument is as in the help: "-r --rounds N", or for a switch only the names."""

    def add(usage: str, help: str, type: Any = None, **options: Any) -> None:
        *names, last = usage.split()
        if last.startswith("-"):
            group.add_argument(*names, last, help=help, **{"action": "store_true", **options})
        else:
            group.add_argument(*names, metavar=last, help=help, type=type, **options)

    return add


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split() or [""]


def libraries_named(text: str) -> list[str]:
    """The names in `LIBRARIES` for any of their spellings. Any other name is kept."""
    known = {name: name for name in LIBRARIES} | _OTHER_NAMES
    return [known.get(word.replace("_", "-"), word) for word in _words(text.lower())]


def choice(kind: str, choices: Collection[str]) -> Callable[[str], str]:
    """One of `choices`, in any letter case, and with - or _ alike."""
    known = {name.replace("_", "-"): name for name in choices}
    known |= {other: name for other, name in _OTHER_NAMES.items() if name in choices}

    def parse(text: str) -> str:
        if (typed := text.strip().lower().replace("_", "-")) in known:
            return known[typed]
        hint = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(typed, choices, 1))
        message = f"unknown {kind} {text!r} (choose from {joined(choices)}){hint}"
        raise argparse.ArgumentTypeError(message)

    return parse


def choices(kind: str, names: Collection[str]) -> Callable[[str], list[str]]:
    return lambda text: [*map(choice(kind, names), _words(text))]


def expect(is_met: object, wanted: str, text: str, advice: str = "") -> None:
    if not is_met:
        raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}{advice}")


def quantity(text: str, unit: str) -> float:
    """NaN if it is no number."""
    try:
        return float(text.strip().removesuffix(unit))
    except ValueError:
        return math.nan
