"""Reading the values of `jiffy bench`'s flags, as people type them."""

from __future__ import annotations

import argparse
import difflib
import math
import os
import re
import shutil
from collections.abc import Callable, Collection

from ._libraries import LIBRARIES

_OTHER_NAMES = {
    "pytorch": "torch",
    "tf": "tensorflow",
    "tvm": "tvm-ffi",
    "jax-jit": "jax",
    "np": "numpy",
}


def library_named(text: str) -> str:
    """The name in `LIBRARIES` for any of its spellings. Any other name is kept."""
    typed = text.replace("_", "-")
    return typed if typed in LIBRARIES else _OTHER_NAMES.get(typed, text)


def choice(kind: str, choices: Collection[str]) -> Callable[[str], str]:
    """One of `choices`, in any letter case, and with - or _ alike."""
    known = {name.replace("_", "-"): name for name in choices}
    known |= {other: name for other, name in _OTHER_NAMES.items() if name in choices}

    def parse(text: str) -> str:
        typed = text.strip().lower().replace("_", "-")
        if typed in known:
            return known[typed]
        near = difflib.get_close_matches(typed, choices, 1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise argparse.ArgumentTypeError(
            f"unknown {kind} {text!r} (choose from {', '.join(choices)}){hint}"
        )

    return parse


def words(text: str) -> list[str]:
    return text.replace(",", " ").split() or [""]


def choices(kind: str, names: Collection[str]) -> Callable[[str], list[str]]:
    parse = choice(kind, names)
    return lambda text: [parse(word) for word in words(text)]


def count(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        digits = text.strip()
        if not digits.isdecimal() or len(digits) > 18 or not least <= int(digits) <= most:
            raise argparse.ArgumentTypeError(
                f"expected a whole number, {least} or more (up to {most:,}), not {text!r}"
            )
        return int(digits)

    return parse


def seconds(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("s"))
    except ValueError:
        value = math.nan
    if not 0 < value <= 1e6:
        raise argparse.ArgumentTypeError(f"expected a positive number of seconds, not {text!r}")
    return value


def device_named(text: str) -> str | None:
    """Takes cpu or gpu, also as MXNet prints it, `cpu(0)`, and as PyTorch does, `cuda:0`."""
    found = re.fullmatch(r"(cpu|gpu)(\(0?\)|:0)?", text.strip().lower().replace("cuda", "gpu"))
    return found[1] if found else None


def device(text: str) -> str:
    if name := device_named(text):
        return name
    raise argparse.ArgumentTypeError(
        f"expected cpu or gpu, not {text!r}; CUDA_VISIBLE_DEVICES chooses among GPUs"
    )


def interpreter(text: str) -> tuple[str, str]:
    """LIBRARY=PATH, where the path may be an environment's folder or a name on PATH."""
    name, has_path, given = text.partition("=")
    if not has_path:
        raise argparse.ArgumentTypeError(
            f"expected LIBRARY=PATH, such as mxnet=~/old/bin/python, not {text!r}"
        )
    family = LIBRARIES[choice("library", LIBRARIES)(name)].family
    path = os.path.expanduser(given.strip())
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise argparse.ArgumentTypeError(f"{given!r} is not a program that can be run")
    return family, os.path.abspath(found)  # Following its link would leave its environment.
