"""Transformer blocks."""

from __future__ import annotations

from jiffy._core import Ragged, asarray, float32, relu
from jiffy.nn import _checks
from jiffy.nn._activations import gelu
from jiffy.nn._dropout import Dropout
from jiffy.nn._layers import Linear
from jiffy.nn._module import Module
from jiffy.nn._multihead import MultiheadAttention
from jiffy.nn._norms import LayerNorm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jiffy._core import _DTypeLike
    from jiffy.nn._attention import Alignment
    from jiffy.nn._rotary import RoPE
    from jiffy.random import Generator

__all__ = ["TransformerDecoderLayer", "TransformerEncoderLayer"]


class _Block(Module):
    _attends_to_memory = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = True,
        norm_first: bool = False,
        bias: bool = True,
        *,
        rope: RoPE | None = None,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        owner = type(self).__name__
        size = _checks.integer(owner, "d_model", d_model)
        heads = _checks.integer(owner, "nhead", nhead)
        inner = _checks.integer(owner, "dim_feedforward", dim_feedforward)
        eps = _checks.number(owner, "layer_norm_eps", layer_norm_eps, 0)
        if activation in ("relu", "gelu"):
            activation = relu if activation == "relu" else gelu
        if not callable(activation) or isinstance(activation, type):
            raise ValueError(
                f"{owner}: activation must be 'relu', 'gelu' or a function, got {activation!r}"
            )
        shared: dict[str, Any] = {"bias": bias, "dtype": dtype, "rng": rng}
        attention = {**shared, "dropout": dropout, "batch_first": batch_first}
        self.self_attn = MultiheadAttention(size, heads, rope=rope, **attention)
        if self._attends_to_memory:
            self.multihead_attn = MultiheadAttention(size, heads, **attention)
        self.linear1 = Linear(size, inner, **shared)
        self.linear2 = Linear(inner, size, **shared)
        self.norm1 = LayerNorm(size, eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(size, eps, bias=bias, dtype=dtype)
        if self._attends_to_memory:
            self.norm3 = LayerNorm(size, eps, bias=bias, dtype=dtype)
        self.dropout = Dropout(dropout, rng=rng)
        self.activation = activation
        self.norm_first = bool(norm_first)

    def _run(self, x: Any, *attentions: Callable[[Any], Any]) -> Any:
        """All but attention is the same for every position, and so runs on a Ragged's values."""
        x = asarray(x)
        is_ragged, size = type(x) is Ragged, self.self_attn.embed_dim
        if x.ndim not in (3, 2 + is_ragged) or x.shape[-1] != size:
            raise ValueError(
                f"{type(self).__name__}: expected a sequence, or a batch of them, with {size} "
                f"features, got shape {x.shape}"
            )
        y = x.values if is_ragged else x
        for number, attend in enumerate((*attentions, None), 1):
            norm = getattr(self, f"norm{number}")
            branch = norm(y) if self.norm_first else y
            if attend is None:
                branch = self.linear2(self.dropout(self.activation(self.linear1(branch))))
            else:
                branch = attend(x.with_values(branch)).values if is_ragged else attend(branch)
            y = y + self.dropout(branch)
            if not self.norm_first:
                y = norm(y)
        return x.with_values(y) if is_ragged else y

    def _settings(self) -> str:
        name = getattr(self.activation, "__name__", type(self.activation).__name__)
        return f"activation={name}" + _checks.changed(norm_first=(self.norm_first, False))


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network, each with a residual connection and a LayerNorm.

    It is PyTorch's, but batch first by default. `norm_first` puts each norm before its branch, and
    `is_causal` makes it the block of a language model. Masks are as for `MultiheadAttention`.
    """

    def forward(
        self,
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Any:
        def attend(x: Any) -> Any:
            return self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )[0]

        return self._run(src, attend)


class TransformerDecoderLayer(_Block):
    """A `TransformerEncoderLayer` that also attends to `memory`, after attending to itself.

    With `memory_is_causal`, and a memory of another length, `align` is as for `MultiheadAttention`.
    """

    _attends_to_memory = True

    def forward(
        self,
        tgt: Any,
        memory: Any,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
        *,
        align: Alignment = None,
    ) -> Any:
        if memory is None:
            raise TypeError("TransformerDecoderLayer: memory must be an array or a Ragged")

        def attend(x: Any) -> Any:
            return self.self_attn(
                x, x, x, tgt_key_padding_mask, False, tgt_mask, is_causal=tgt_is_causal
            )[0]

        def attend_to_memory(x: Any) -> Any:
            padding, causal = memory_key_padding_mask, memory_is_causal
            return self.multihead_attn(
                x, memory, None, padding, False, memory_mask, is_causal=causal, align=align
            )[0]

        return self._run(tgt, attend, attend_to_memory)


_checks.publish(globals())
