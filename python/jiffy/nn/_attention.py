"""Scaled dot-product attention, on dense arrays and on the rows of a Ragged."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, asarray, float32, float64, swapaxes, where
from jiffy.nn import _checks
from jiffy.nn._dropout import dropout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    from jiffy._core import Array, DType
    from jiffy.random import Generator

    Alignment = Literal["start", "end"] | None

__all__ = ["scaled_dot_product_attention"]

_INFINITY = float("inf")

# Rows of equal length are gathered into one batch if there are this many, and each has at most
# this many scores. A longer row's own work outweighs the cost of its calls.
_LEAST_GATHERED_ROWS = 3
_MOST_GATHERED_SCORES = 1 << 14


def _additive(owner: str, name: str, mask: Any, dtype: DType, true_attends: bool) -> Any:
    """What a mask adds to scores of `dtype`."""
    mask = asarray(mask)
    if type(mask) is Ragged:
        raise TypeError(f"{owner}: {name} must be dense, as for the padded batch")
    wide = dtype if dtype == float64 else float32
    if mask.dtype.kind == "b":
        zero = _core.zeros((), wide)
        return where(mask, zero, -_INFINITY) if true_attends else where(mask, -_INFINITY, zero)
    if mask.dtype not in _checks.FLOATS:
        raise TypeError(f"{owner}: {name} must hold bools or floats, got {mask.dtype}")
    return mask.astype(wide, copy=False)


def _longest(x: Ragged) -> int:
    return max(x.lengths.tolist(), default=0)


class _Attention:
    """The settings of one call. Masks are additive by now, and shapes are checked."""

    def __init__(
        self,
        owner: str,
        scale: float,
        is_causal: bool,
        align: Alignment,
        dropout_p: float,
        rng: Generator | None,
    ) -> None:
        if align not in (None, "start", "end"):
            raise ValueError(f"{owner}: align must be 'start' or 'end', got {align!r}")
        self.owner, self.scale, self.is_causal, self.align = owner, scale, is_causal, align
        self.dropout_p, self.rng = dropout_p, rng

    def first_position(self, needed_by: str, length: int, keys: int) -> int:
        """Where the first of `length` queries stands among the keys."""
        if length == keys or not length or not keys or self.align == "start":
            return 0
        if self.align is None:
            raise ValueError(
                f"{self.owner}: {needed_by} is ambiguous, since the numbers of queries and keys "
                f"differ: {length} and {keys}. Pass align='end' if the last query goes with the "
                "last key, as with a cache of keys, or align='start' if the first goes with the "
                "first, as in PyTorch"
            )
        return keys - length

    def dense(self, q: Array, k: Array, v: Array, mask: Array | None) -> tuple[Array, Array]:
        """The result and the weights, for (..., length, features)."""
        (q, k, v), half = _widened(q, k, v)
        y, weights = self._attend(q * self.scale, k, v, mask, None)
        return (y, weights) if half is None else (y.astype(half), weights.astype(half))

    def ragged(
        self, query: Ragged, key: Ragged, value: Ragged, mask: Array | None, need_weights: bool
    ) -> tuple[Array, list[Array]]:
        """The result's values and each row's weights, for (rows, ragged, heads, features).

        `mask` has four axes, and a row uses its top left corner.
        """
        (q, k, v), half = _widened(query.values, key.values, value.values)
        q = q * self.scale
        starts, key_starts = query.offsets.tolist(), key.offsets.tolist()
        future = _future(_longest(query), _longest(key), 0, q) if self.is_causal else None
        pieces, positions = [], []
        each_weights: dict[int, Array] = {}
        for rows, length, keys in _groups(starts, key_starts, q.shape[1]):
            if len(rows) == 1:
                (row,) = rows
                picked: Any = (None, slice(starts[row], starts[row + 1]))
                picked_keys: Any = (None, slice(key_starts[row], key_starts[row + 1]))
            else:
                picked = query.offsets[rows][:, None] + _core.arange(length)
                picked_keys = key.offsets[rows][:, None] + _core.arange(keys)
            y, weights = self._attend(
                swapaxes(q[picked], 1, 2),
                swapaxes(k[picked_keys], 1, 2),
                swapaxes(v[picked_keys], 1, 2),
                None if mask is None else _corner(mask, rows, length, keys),
                None if future is None else future[:length, :keys],
            )
            if len(rows) == 1:
                pieces.append(swapaxes(y[0], 0, 1))
            else:
                pieces.append(swapaxes(y, 1, 2).reshape(len(rows) * length, *v.shape[1:]))
            positions += rows
            if need_weights:
                weights = weights if half is None else weights.astype(half)
                each_weights.update(zip(rows, weights, strict=True))
        y = pieces[0] if len(pieces) == 1 else _core.concat(pieces or [v])
        if positions != sorted(positions):
            order = asarray(positions)
            y = Ragged.from_lengths(y, query.lengths[order])[_core.argsort(order)].values
        return y if half is None else y.astype(half), [w for _, w in sorted(each_weights.items())]

    def _attend(
        self, q: Array, k: Array, v: Array, mask: Array | None, future: Array | None
    ) -> tuple[Array, Array]:
        """`future` is the causal mask for queries that start at 0, if the caller has it."""
        if self.is_causal:
            length, keys = q.shape[-2], k.shape[-2]
            first = self.first_position("is_causal", length, keys)
            if first or future is None:
                future = _future(length, keys, first, q)
            if first < 0 and mask is None:  # Some queries come before every key.
                mask, future = future, None
        scores = q @ k.mT
        if mask is None:  # Every query may at least see the first key.
            weights = _core.softmax(scores if future is None else scores + future)
        else:
            mask = mask if future is None else mask + future
            is_blind = (mask == -_INFINITY).all(-1, keepdims=True)
            weights = where(is_blind, 0, _core.softmax(scores + where(is_blind, 0, mask)))
        if self.dropout_p:
            weights = dropout(weights, self.dropout_p, rng=self.rng)
        return weights @ v, weights


def _future(length: int, keys: int, first: int, q: Array) -> Array:
    """What hides later keys from queries whose positions start at `first`."""
    is_later = _core.arange(keys) > _core.arange(first, first + length)[:, None]
    return where(is_later, -_INFINITY, _core.zeros((), _checks.dtype_of(q)))


def _widened(q: Array, k: Array, v: Array) -> tuple[list[Array], DType | None]:
    """All in float32 or float64, and the half-precision dtype that the result goes back to."""
    if q.dtype is k.dtype is v.dtype is float32:
        return [q, k, v], None
    dtype = _core._result_type(q, k, v)
    pairs = [_checks.widened("attention", x.astype(dtype, copy=False)) for x in (q, k, v)]
    return [x for x, _ in pairs], pairs[0][1]


def _groups(
    starts: list[int], key_starts: list[int], heads: int
) -> list[tuple[list[int], int, int]]:
    """The rows that run together, with their numbers of queries and keys."""
    alike: dict[tuple[int, int], list[int]] = {}
    for row in range(len(starts) - 1):
        lengths = starts[row + 1] - starts[row], key_starts[row + 1] - key_starts[row]
        alike.setdefault(lengths, []).append(row)
    groups = []
    for (length, keys), rows in alike.items():
        if len(rows) >= _LEAST_GATHERED_ROWS and heads * length * keys <= _MOST_GATHERED_SCORES:
            groups.append((rows, length, keys))
        else:
            groups += [([row], length, keys) for row in rows]
    return sorted(groups)


def _corner(mask: Array, rows: list[int], length: int, keys: int) -> Array:
    corner = mask[:, :, :length, :keys]
    return corner if mask.shape[0] == 1 else corner[rows]


def _check_rows(owner: str, query: Any, key: Any, value: Any) -> None:
    """For three Raggeds."""
    if not len(query) == len(key) == len(value):
        raise ValueError(
            f"{owner}: query, key and value have {len(query)}, {len(key)} and {len(value)} rows"
        )
    if key is not value and not _core.array_equal(key.offsets, value.offsets):
        raise ValueError(f"{owner}: the rows of key and value differ in length")


def _check_mask(owner: str, mask: Array, scores: tuple[int, ...]) -> None:
    pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.ndim > len(scores) or any(given not in (1, needed) for given, needed in pairs):
        raise ValueError(
            f"{owner}: attn_mask of shape {mask.shape} does not broadcast to the scores' {scores}"
        )


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    align: Alignment = None,
    rng: Generator | None = None,
) -> Any:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`. `scale` is 1 / sqrt(features) if None.

    Dense inputs are (..., heads, length, features), and Raggeds (rows, ragged, heads, features);
    either may lack the heads. A bool mask is true where a query **may** attend, and a query that
    may attend to nothing gives zeros. With `enable_gqa`, each head of key and value serves several
    adjacent heads of query.

    With `is_causal`, a query sees no later key. If the numbers of queries and keys differ, `align`
    must say whether they share their 'start', as in PyTorch, or their 'end', as with a cache.
    """
    owner = "scaled_dot_product_attention"
    q, k, v = inputs = [asarray(x) for x in (query, key, value)]
    is_ragged = type(q) is Ragged
    if any((type(x) is Ragged) != is_ragged for x in inputs):
        raise TypeError(f"{owner}: query, key and value must be all Ragged or all dense")
    if is_ragged:
        _check_rows(owner, q, k, v)
        fit = q.ndim == k.ndim == v.ndim in (3, 4)
    else:
        fit = min(q.ndim, k.ndim, v.ndim) >= 2 and k.shape[-2] == v.shape[-2]
    head_axis = -2 if is_ragged else -3
    if fit and enable_gqa and min(q.ndim, k.ndim, v.ndim) >= 3 + is_ragged:
        k, v = (_repeated(x, q.shape[head_axis], head_axis) for x in (k, v))
    if not fit or q.shape[-1] != k.shape[-1] or (batch := _batch_shape(q, k, v)) is None:
        shapes = ", ".join(str(x.shape) for x in inputs)
        raise ValueError(f"{owner}: the shapes of query, key and value do not fit: {shapes}")

    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else _checks.number(owner, "scale", scale)
    dropout_p = _checks.number(owner, "dropout_p", dropout_p, 0, 1)
    attention = _Attention(owner, scale, is_causal, align, dropout_p, _checks.generator(owner, rng))
    mask = None
    if attn_mask is not None:
        dtype = _core._result_type(*map(_checks.dtype_of, (q, k, v)), 1.0)
        mask = _additive(owner, "attn_mask", attn_mask, dtype, True)
        lengths = (_longest(q), _longest(k)) if is_ragged else (q.shape[-2], k.shape[-2])
        _check_mask(owner, mask, (*batch, *lengths))
        mask = mask[(None,) * (len(batch) + 2 - mask.ndim)]
    if not is_ragged:
        return attention.dense(q, k, v, mask)[0]
    if q.ndim == 4:
        return q.with_values(attention.ragged(q, k, v, mask, False)[0])
    q, k, v = (x.with_values(x.values[:, None]) for x in (q, k, v))
    mask = None if mask is None else mask[:, None]
    return q.with_values(attention.ragged(q, k, v, mask, False)[0][:, 0])


def _batch_shape(q: Any, k: Any, v: Any) -> tuple[int, ...] | None:
    """The axes that come before the scores' last two, if the three agree on them."""
    if type(q) is Ragged:
        return (len(q), *q.shape[2:-1]) if q.shape[2:-1] == k.shape[2:-1] == v.shape[2:-1] else None
    try:
        return _core.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    except ValueError:
        return None


def _repeated(x: Any, heads: int, axis: int) -> Any:
    """`x` with that many heads, if its own divide them."""
    if x.shape[axis] in (0, heads) or heads % x.shape[axis]:
        return x
    if type(x) is Ragged:
        return x.with_values(_repeated(x.values, heads, axis))
    return _core.repeat(x, heads // x.shape[axis], axis=axis)


_checks.publish(globals())
