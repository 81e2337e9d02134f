"""Dropout."""

from __future__ import annotations

from jiffy import random
from jiffy._core import Ragged, asarray, where
from jiffy.nn import _checks
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _dropped(x: Any, p: float, rng: random.Generator) -> Any:
    if type(x) is Ragged:
        return x.with_values(_dropped(x.values, p, rng))
    x = asarray(x)
    return where(rng.random(x.shape) >= p, x * (1 / (1 - p) if p < 1 else 0.0), 0)


def dropout(
    x: Any, p: float = 0.5, training: bool = True, *, rng: random.Generator | None = None
) -> Any:
    """Zeroes each element with probability `p`, and divides the others by 1 - p, if `training`."""
    p, rng = _checks.number("dropout", "p", p, 0, 1), _checks.generator("dropout", rng)
    return _dropped(x, p, rng) if training and p else x


class Dropout(Module):
    """`dropout` in training mode, and nothing in eval mode.

    It draws from `rng`, or else from the generator that `jiffy.random.seed` seeds.
    """

    def __init__(self, p: float = 0.5, *, rng: random.Generator | None = None) -> None:
        self.p = _checks.number("Dropout", "p", p, 0, 1)
        _checks.generator("Dropout", rng)
        self.rng = rng  # not the default one itself, which a deep copy would duplicate

    def forward(self, x: Any) -> Any:
        return dropout(x, self.p, rng=self.rng) if self.p and self.training else x

    def _uses_rng(self) -> bool:
        return bool(self.p)

    def _settings(self) -> str:
        return f"p={self.p}"


_checks.publish(globals())
