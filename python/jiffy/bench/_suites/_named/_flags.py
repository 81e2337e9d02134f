"""The flags of the named benchmarks, and reading their values."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence

from .. import UsageError
from ._table import Shape, listed, spelt

FLOATS = ("float32", "float16", "bfloat16", "float64")
DTYPES = (*FLOATS, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))

_MOST_DIMENSIONS = 8  # TensorFlow's kernels and MXNet's stop here or before.


class _OneDtype(argparse.Action):
    """MLX's script takes one for each operand, so the same one may be repeated."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if namespace.dtype not in (None, values):
            parser.error(f"--dtype: all operands share one, not {namespace.dtype} and {values}")
        namespace.dtype = values


def add_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--size",
        action="append",
        metavar="16x1024x128",
        help="an operand's shape, once for each (default: 1024x1024)",
    )
    parser.add_argument(
        "--axis", action="append", metavar="0,2", help="the axis or axes to work on (default: 1)"
    )
    parser.add_argument(
        "--transpose",
        action="append",
        metavar="0,2,1",
        help="permute an operand's axes, once for each; empty leaves one alone",
    )
    parser.add_argument(
        "--dtype",
        action=_OneDtype,
        type=lambda text: text.strip().lower() or "float32",
        choices=DTYPES,
        metavar="DTYPE",
        help=f"{', '.join(FLOATS)}, or for the ops suite an integer dtype (default: float32)",
    )
    parser.add_argument(
        "--fused", action="store_true", help="use the library's own softmax or linear"
    )
    parser.add_argument(
        "--sweep", action="store_true", help="time growing sizes, in place of --size"
    )


def _bare(text: str) -> str:
    """Without the brackets of a tuple or list, which people paste."""
    match = re.fullmatch(r"\s*(?:\((.*?),?\s*\)|\[(.*)\])\s*", text)
    return (match[1] or match[2] or "" if match else text).strip()


def parse_size(text: str) -> Shape:
    # One kind of separator, and no leading zero: 1,024x1,024 must not pass for four extents.
    for separator in (r"\s*[xX\N{MULTIPLICATION SIGN}*]\s*", r"\s*,\s*", r"\s+"):
        extents = re.split(separator, _bare(text))
        if all(re.fullmatch(r"[1-9][0-9]{0,17}", extent) for extent in extents):
            if len(extents) > _MOST_DIMENSIONS:
                raise UsageError(f"--size {text!r}: at most {_MOST_DIMENSIONS} dimensions")
            return tuple(map(int, extents))
    raise UsageError(
        f"--size {text!r}: expected whole numbers above zero, as in 1024, 1024x1024 or 16,1024,128"
    )


def _integers(flag: str, text: str, example: str) -> list[int]:
    words = re.split(r"\s*,\s*|\s+", _bare(text))
    if not all(re.fullmatch(r"[-+]?[0-9]{1,18}", word) for word in words):
        raise UsageError(f"{flag} {text!r}: expected whole numbers, as in {example}")
    return [int(word) for word in words]


def parse_axes(texts: Sequence[str], shape: Shape) -> Shape:
    """In ascending order, and none negative."""
    ndim = len(shape)
    choices = set()
    for text in texts:
        axes = _integers("--axis", text, "1 or 0,2")
        if not all(-ndim <= axis < ndim for axis in axes):
            raise UsageError(
                f"--axis {listed(axes)}: out of range for {spelt(shape)};"
                f" choose from {', '.join(map(str, range(-ndim, ndim)))}"
            )
        if len({axis % ndim for axis in axes}) < len(axes):
            raise UsageError(f"--axis {listed(axes)}: an axis is repeated")
        choices.add(tuple(sorted(axis % ndim for axis in axes)))
    if len(choices) > 1:
        raise UsageError("--axis: give it once, with commas between several axes, as in 0,2")
    return choices.pop() if choices else (min(1, ndim - 1),)


def parse_transpose(text: str, size: Shape) -> Shape:
    if not text.strip():
        return ()
    ndim = len(size)
    order = _integers("--transpose", text, "0,2,1")
    positive = tuple(axis + ndim if axis < 0 else axis for axis in order)
    if sorted(positive) != list(range(ndim)):
        raise UsageError(
            f"--transpose {listed(order)}: for {spelt(size)},"
            f" give each of {listed(range(ndim))} once, in any order"
        )
    return positive
