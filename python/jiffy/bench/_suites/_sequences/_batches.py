"""What the libraries' sequence models are given, and what they give back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_PADDED_PER_REAL = 32


@dataclass(frozen=True)
class Batch:
    """NumPy arrays. No row is empty."""

    values: Any
    """The rows end to end."""
    lengths: Any

    @property
    def starts(self) -> Any:
        return self.lengths.cumsum() - self.lengths

    @property
    def rows(self) -> Any:
        """The row of each element."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def can_be_padded(self) -> bool:
        return bool(self.lengths.max() <= _MOST_PADDED_PER_REAL * self.lengths.mean())

    def padded(self, fill: float = 0, multiple: int = 1) -> tuple[Any, Any]:
        """The dense batch, and a mask of its real elements."""
        room = -(-self.lengths.max() // multiple) * multiple
        is_real = np.arange(room) < self.lengths[:, None]
        padded = np.full((*is_real.shape, self.values.shape[1]), fill, self.values.dtype)
        padded[is_real] = self.values
        return padded, is_real


@dataclass(frozen=True)
class Mode:
    """One way for a library to run a model."""

    step: Callable[..., Any]
    """Gives a batch's loss and a sequence of gradients, all finished."""
    batches: list[tuple[Any, ...]]
    """The arguments of each step, which are made outside the timer."""
