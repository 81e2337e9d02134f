"""Looking up vectors by number."""

from __future__ import annotations

from jiffy import _core, random
from jiffy._core import asarray, expand_dims, int64, stop_gradient, take, where
from jiffy.nn import _checks
from jiffy.nn._layers import WeightSize
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


def _padding_row(index: int | None, rows: int) -> int | None:
    if index is None:
        return None
    index = _checks.integer("Embedding", "padding_idx", index, None)
    if not -rows <= index < rows:
        raise ValueError(f"Embedding: padding_idx {index} is outside a table of {rows} rows")
    return index % rows


class Embedding(Module):
    """`weight[ids]`, with `weight` of shape (num_embeddings, embedding_dim).

    It starts standard normal. The row `padding_idx` starts at zero, and gets no gradient. A
    negative id raises.
    """

    num_embeddings = WeightSize(-2)
    embedding_dim = WeightSize(-1)

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: _core._DTypeLike = _core.float32,
        rng: random.Generator | None = None,
    ) -> None:
        rows = _checks.integer("Embedding", "num_embeddings", num_embeddings)
        columns = _checks.integer("Embedding", "embedding_dim", embedding_dim)
        _checks.float_dtype("Embedding", dtype)
        self.padding_idx = _padding_row(padding_idx, rows)
        draws = _checks.generator("Embedding", rng).standard_normal((rows, columns))
        self.weight = draws.astype(dtype, copy=False)
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: _core._ArrayLike, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with a copy of this table."""
        weight = _core.array(embeddings)
        _checks.float_dtype("Embedding", weight.dtype)
        if weight.ndim != 2:
            raise ValueError(f"Embedding: expected a matrix, got shape {weight.shape}")
        layer = cls.__new__(cls)
        layer.padding_idx = _padding_row(padding_idx, len(weight))
        layer.weight = weight
        return layer.freeze() if freeze else layer

    def forward(self, ids: Any) -> Any:
        ids = asarray(ids)
        if ids.dtype is not int64:
            if ids.dtype.kind not in "iu" and ids.size:  # An empty list has a float dtype.
                raise TypeError(f"Embedding: ids must be integers, got {ids.dtype}")
            ids = ids.astype(int64)
        rows = self.weight.shape[0]
        try:  # A negative id is put out of range, which takes no look at the values.
            y = take(self.weight, where(ids < 0, rows, ids), 0)
        except IndexError:
            raise IndexError(f"Embedding: ids must be from 0 to {rows - 1}") from None
        if self.padding_idx is None:
            return y
        return where(expand_dims(ids == self.padding_idx, -1), stop_gradient(y), y)

    def _settings(self) -> str:
        rows, columns = self.weight.shape[-2:]
        padding = _checks.changed(padding_idx=(self.padding_idx, None))
        return f"{rows}, {columns}{padding}{_checks.dtype_setting(self.weight)}"


_checks.publish(globals())
