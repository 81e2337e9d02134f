"""Multi-head attention."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, asarray, float32, swapaxes
from jiffy.nn import _checks
from jiffy.nn._attention import _additive, _Attention, _check_rows, _longest
from jiffy.nn._layers import Linear
from jiffy.nn._module import Module
from jiffy.nn._rotary import RoPE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jiffy._core import Array, DType, _DTypeLike
    from jiffy.nn._attention import Alignment
    from jiffy.random import Generator

__all__ = ["MultiheadAttention"]

_OWNER = "MultiheadAttention"


def _as_ragged(x: Any) -> Any:
    if type(x) is Ragged:
        return x
    rows, length, features = x.shape
    return Ragged(x.reshape(rows * length, features), _core.arange(rows + 1) * length)


class MultiheadAttention(Module):
    """PyTorch's multi-head attention, with its parameters, but batch first by default.

    `rope` is applied to each head's queries and keys.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = True,
        rope: RoPE | None = None,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        size = self.embed_dim = _checks.integer(_OWNER, "embed_dim", embed_dim)
        self.num_heads = _checks.integer(_OWNER, "num_heads", num_heads)
        if size % self.num_heads:
            raise ValueError(f"{_OWNER}: {num_heads} heads do not divide {size} features")
        self.head_dim = size // self.num_heads
        self.kdim = size if kdim is None else _checks.integer(_OWNER, "kdim", kdim)
        self.vdim = size if vdim is None else _checks.integer(_OWNER, "vdim", vdim)
        self.dropout = _checks.number(_OWNER, "dropout", dropout, 0, 1)
        self.batch_first = bool(batch_first)
        if not isinstance(rope, RoPE | None):
            raise TypeError(f"{_OWNER}: rope must be an nn.RoPE, got {rope!r}")
        if rope is not None and rope.dims > self.head_dim:
            raise ValueError(f"{_OWNER}: {rope} is wider than a head's {self.head_dim} features")
        self.rope = rope
        _checks.float_dtype(_OWNER, dtype)
        uniform = _checks.generator(_OWNER, rng).uniform
        self.rng = rng if self.dropout else None

        def xavier(rows: int, columns: int) -> Array:
            bound = (6 / (rows + columns)) ** 0.5
            return uniform(-bound, bound, (rows, columns)).astype(dtype, copy=False)

        is_joint = self.kdim == self.vdim == size
        self.in_proj_weight = xavier(3 * size, size) if is_joint else None
        if not is_joint:
            self.q_proj_weight = xavier(size, size)
            self.k_proj_weight = xavier(size, self.kdim)
            self.v_proj_weight = xavier(size, self.vdim)
        self.in_proj_bias = _core.zeros(3 * size, dtype) if bias else None
        self.out_proj = Linear(size, size, bias, dtype=dtype, rng=rng)
        if bias:
            self.out_proj.bias = _core.zeros(size, dtype)

    def forward(
        self,
        query: Any,
        key: Any = None,
        value: Any = None,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        *,
        align: Alignment = None,
    ) -> tuple[Any, Any]:
        """Returns the output, and the weights or None. `key` defaults to `query`, `value` to `key`.

        Each input is (batch, length, features), dense or Ragged, or all are (length, features).
        A bool mask is true where a query may **not** attend. If any input is Ragged, the masks are
        those of the padded batch, and the weights are a list with an array for each row.

        `is_causal` and `rope` go by positions. If the numbers of queries and keys differ, `align`
        must then say whether they share their 'start', or their 'end', as with a cache of keys.
        """
        same_key, same_value = key is None or key is query, value is None or value is key
        query = asarray(query)
        key = query if same_key else asarray(key)
        value = key if same_value else asarray(value)
        sizes = self.embed_dim, self.kdim, self.vdim
        is_ragged = type(query) is Ragged or type(key) is Ragged or type(value) is Ragged
        if (
            not query.ndim == key.ndim == value.ndim in (3, 2 + is_ragged)
            or (query.shape[-1], key.shape[-1], value.shape[-1]) != sizes
        ):
            raise ValueError(
                f"{_OWNER}: expected batches of sequences, or three dense sequences, with {sizes} "
                f"features, got shapes {query.shape}, {key.shape} and {value.shape}"
            )
        is_swapped = query.ndim == 3 and not self.batch_first
        q, k, v = self._projected(query, key, value)
        if is_swapped:
            q, k, v = (x if type(x) is Ragged else swapaxes(x, 0, 1) for x in (q, k, v))

        dropout_p = self.dropout if self.dropout and self.training else 0.0
        attention = _Attention(_OWNER, self.head_dim**-0.5, is_causal, align, dropout_p, self.rng)
        run = self._ragged if is_ragged else self._dense
        y, weights = run(attention, q, k, v, attn_mask, key_padding_mask, need_weights)
        if not need_weights:
            weights = None
        elif average_attn_weights:
            weights = [w.mean(-3) for w in weights] if is_ragged else weights.mean(-3)
        y = self.out_proj(y)
        if type(query) is Ragged:
            return query.with_values(y), weights
        if is_ragged:
            y = y.reshape(q.shape)
        return swapaxes(y, 0, 1) if is_swapped else y, weights

    def _projected(self, query: Any, key: Any, value: Any) -> list[Any]:
        """Inputs that are the same array share a product."""
        size, joint, bias = self.embed_dim, self.in_proj_weight, self.in_proj_bias
        if joint is None or key is not value:
            runs = [(query, 0, 1), (key, 1, 2), (value, 2, 3)]
        else:
            runs = [(query, 0, 3)] if query is key else [(query, 0, 1), (key, 1, 3)]
        results: list[Any] = []
        for x, first, end in runs:
            rows = slice(first * size, end * size)
            weight = getattr(self, "qkv"[first] + "_proj_weight") if joint is None else joint[rows]
            y = (x.values if type(x) is Ragged else x) @ weight.T
            if bias is not None:
                y = y + bias[rows]
            parts = [y[..., i * size : (i + 1) * size] for i in range(end - first)]
            results += map(x.with_values, parts) if type(x) is Ragged else parts
        return results

    def _heads(self, x: Array) -> Array:
        return x.reshape((*x.shape[:-1], self.num_heads, self.head_dim))

    def _dense(
        self, attention: _Attention, q: Any, k: Any, v: Any, mask: Any, padding: Any, _: bool
    ) -> tuple[Array, Any]:
        batch, length, keys = q.shape[:-2], q.shape[-2], k.shape[-2]
        if k.shape != v.shape or k.shape[:-2] != batch:
            raise ValueError(
                f"{_OWNER}: the batches and lengths of query, key and value do not fit: "
                f"{q.shape[:-1]}, {k.shape[:-1]} and {v.shape[:-1]}"
            )
        mask = self._mask(mask, padding, batch, length, keys, q.dtype)
        q, k, v = (swapaxes(self._heads(x), -2, -3) for x in (q, k, v))
        if self.rope is not None:
            q, k = self.rope(q, attention.first_position("rope", length, keys)), self.rope(k)
        y, weights = attention.dense(q, k, v, mask)
        return swapaxes(y, -2, -3).reshape((*batch, length, self.embed_dim)), weights

    def _ragged(
        self, attention: _Attention, q: Any, k: Any, v: Any, mask: Any, padding: Any, weigh: bool
    ) -> tuple[Array, Any]:
        q, k, v = (x.with_values(self._heads(x.values)) for x in map(_as_ragged, (q, k, v)))
        _check_rows(_OWNER, q, k, v)
        if type(padding) is Ragged:
            if not _core.array_equal(padding.offsets, k.offsets):
                raise ValueError(f"{_OWNER}: the rows of key and key_padding_mask differ in length")
            padding = padding.to_padded()
        if mask is not None or padding is not None:
            mask = self._mask(mask, padding, (len(q),), _longest(q), _longest(k), q.dtype)
            mask = mask[(None,) * (4 - mask.ndim)]
        if self.rope is not None:
            rows = zip(q.lengths.tolist(), k.lengths.tolist(), strict=True)
            firsts = [attention.first_position("rope", length, keys) for length, keys in rows]
            q, k = self.rope(q, firsts), self.rope(k)
        y, weights = attention.ragged(q, k, v, mask, weigh)
        return y.reshape(len(y), self.embed_dim), weights

    def _mask(
        self, mask: Any, padding: Any, batch: tuple[int, ...], length: int, keys: int, dtype: DType
    ) -> Any:
        """What both masks add to scores of shape (*batch, heads, length, keys), or None."""
        if mask is not None:
            mask = _additive(_OWNER, "attn_mask", mask, dtype, False)
            each_head = (self.num_heads * (batch[0] if batch else 1), length, keys)
            if mask.shape == each_head:
                mask = mask.reshape((*batch, self.num_heads, length, keys))
            elif mask.shape != (length, keys):
                raise ValueError(
                    f"{_OWNER}: attn_mask must have shape {(length, keys)} or {each_head}, "
                    f"got {mask.shape}"
                )
        if padding is None:
            return mask
        padding = _additive(_OWNER, "key_padding_mask", padding, dtype, False)
        if padding.shape != (*batch, keys):
            raise ValueError(
                f"{_OWNER}: key_padding_mask must have shape {(*batch, keys)}, got {padding.shape}"
            )
        padding = padding[..., None, None, :]
        return padding if mask is None else mask + padding

    def _uses_rng(self) -> bool:
        return bool(self.dropout)

    def _settings(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}" + _checks.changed(
            dropout=(self.dropout, 0),
            bias=(self.in_proj_bias is not None, True),
            kdim=(self.kdim, self.embed_dim),
            vdim=(self.vdim, self.embed_dim),
            batch_first=(self.batch_first, True),
        )


_checks.publish(globals())
