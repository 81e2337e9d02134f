"""Recurrent layers and their cells."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Ragged, asarray, float32
from jiffy.nn import _checks
from jiffy.nn._dropout import dropout
from jiffy.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jiffy._core import Array, _DTypeLike
    from jiffy.random import Generator

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4}


def _nonlinearity(owner: str, name: str) -> str:
    if name not in ("tanh", "relu"):
        raise ValueError(f"{owner}: nonlinearity must be 'tanh' or 'relu', got {name!r}")
    return name


class _Recurrent(Module):
    """What layers and cells share. A suffix tells one set of weights from another."""

    _cell: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.input_size = _checks.integer(type(self).__name__, "input_size", input_size)
        self.hidden_size = _checks.integer(type(self).__name__, "hidden_size", hidden_size)
        self.bias = bool(bias)

    def _add_weights(
        self, suffix: str, inputs: int, dtype: _DTypeLike, rng: Generator | None
    ) -> None:
        _checks.float_dtype(type(self).__name__, dtype)
        uniform = _checks.generator(type(self).__name__, rng).uniform
        width, bound = _GATES[self._cell] * self.hidden_size, self.hidden_size**-0.5
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (width, inputs),
            "weight_hh": (width, self.hidden_size),
        }
        if self.bias:
            shapes |= {"bias_ih": (width,), "bias_hh": (width,)}
        for name, shape in shapes.items():
            setattr(self, name + suffix, uniform(-bound, bound, shape).astype(dtype, copy=False))

    def _check_input(self, x: Any, ndims: tuple[int, ...], layouts: str) -> None:
        if x.ndim not in ndims or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{type(self).__name__}: expected an input of shape {layouts} with "
                f"{self.input_size} features, got {x.shape}"
            )

    def _state(self, hx: Any, shape: tuple[int, ...], x: Any, weight: Array) -> Any:
        """h, and an LSTM's c, each of `shape`, along a new first axis."""
        owner, is_pair = type(self).__name__, self._cell == "lstm"
        if hx is None:
            return _core.zeros_like(weight, shape=(1 + is_pair, *shape))
        if is_pair and not (isinstance(hx, (tuple, list)) and len(hx) == 2):
            raise TypeError(f"{owner}: the state must be a pair (h, c), got {type(hx).__name__}")
        parts = [asarray(part) for part in hx] if is_pair else [asarray(hx)]
        for part in parts:
            if part.shape != shape:
                raise ValueError(
                    f"{owner}: an input of shape {x.shape} needs a state of shape {shape}, "
                    f"got {part.shape}"
                )
        return _core.stack(parts) if is_pair else parts[0][None]

    def _sweep(
        self, suffix: str, x: Array, offsets: Array | None, state: Array, reverse: bool = False
    ) -> tuple[Array, Array]:
        projected = x @ getattr(self, "weight_ih" + suffix).T
        weight = getattr(self, "weight_hh" + suffix)
        if not self.bias:
            bias = _core.zeros_like(weight, shape=weight.shape[0])
        elif self._cell == "gru":  # Its reset gate scales one bias and not the other.
            projected = projected + getattr(self, "bias_ih" + suffix)
            bias = getattr(self, "bias_hh" + suffix)
        else:
            bias = getattr(self, "bias_ih" + suffix) + getattr(self, "bias_hh" + suffix)
        return _core._recur(self._cell, projected, offsets, weight, bias, state, reverse)

    def _settings(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + _checks.changed(
            nonlinearity=(getattr(self, "nonlinearity", "tanh"), "tanh"), bias=(self.bias, True)
        )


class _Layers(_Recurrent):
    weight_hh_l0: Array

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self.num_layers = _checks.integer(type(self).__name__, "num_layers", num_layers)
        self.batch_first = bool(batch_first)
        self.dropout = _checks.number(type(self).__name__, "dropout", dropout, 0, 1)
        self.bidirectional = bool(bidirectional)
        self.rng = rng if self.dropout else None
        inputs = self.input_size
        for layer in range(self.num_layers):
            self._add_weights(f"_l{layer}", inputs, dtype, rng)
            if self.bidirectional:
                self._add_weights(f"_l{layer}_reverse", inputs, dtype, rng)
            inputs = (1 + self.bidirectional) * self.hidden_size

    def forward(self, x: Any, hx: Any = None) -> tuple[Any, Any]:
        """Returns the last layer's h at every step, and the final state.

        `x` is (batch, length, features), dense or Ragged, or (length, features). A state is
        (layers * directions, batch, hidden), without the batch for one sequence.
        """
        x = asarray(x)
        is_ragged = type(x) is Ragged
        if is_ragged:
            self._check_input(x, (3,), "(rows, ragged, features)")
        else:
            self._check_input(x, (2, 3), "(batch, length, features) or (length, features)")
        is_single = x.ndim == 2
        is_swapped = not (self.batch_first or is_single or is_ragged)
        offsets = x.offsets if is_ragged else None
        y = x.values if is_ragged else x[None] if is_single else x
        if is_swapped:
            y = _core.swapaxes(y, 0, 1).copy()  # The projection is then one product.
        batch = () if is_single else (len(x) if is_ragged else y.shape[0],)
        directions = 1 + self.bidirectional
        shape = (self.num_layers * directions, *batch, self.hidden_size)
        initial = self._state(hx, shape, x, self.weight_hh_l0)
        if is_single:
            initial = initial[:, :, None]

        finals = []
        for layer in range(self.num_layers):
            if layer > 0 and self.dropout and self.training:
                y = dropout(y, self.dropout, rng=self.rng)
            output, final = self._sweep(f"_l{layer}", y, offsets, initial[:, layer * directions])
            finals.append(final)
            if self.bidirectional:
                start = initial[:, 2 * layer + 1]
                backward, final = self._sweep(f"_l{layer}_reverse", y, offsets, start, True)
                finals.append(final)
                output = _core.concat([output, backward], axis=-1)
            y = output

        state = _core.stack(finals, axis=1)
        if is_single:
            y, state = y[0], state[:, :, 0]
        y = x.with_values(y) if is_ragged else _core.swapaxes(y, 0, 1) if is_swapped else y
        return y, (state[0], state[1]) if self._cell == "lstm" else state[0]

    def _uses_rng(self) -> bool:
        return bool(self.dropout) and self.num_layers > 1

    def _settings(self) -> str:
        return (
            super()._settings()
            + _checks.changed(
                num_layers=(self.num_layers, 1),
                batch_first=(self.batch_first, True),
                dropout=(self.dropout, 0),
                bidirectional=(self.bidirectional, False),
            )
            + _checks.dtype_setting(self.weight_hh_l0)
        )


class RNN(_Layers):
    """PyTorch's Elman network, but batch first by default: `output, h = rnn(x, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        self.nonlinearity = self._cell = _nonlinearity("RNN", nonlinearity)
        settings = (num_layers, bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, *settings, dtype=dtype, rng=rng)


class GRU(_Layers):
    """PyTorch's GRU, with gates r, z, n, but batch first by default: `output, h = gru(x, h)`."""

    _cell = "gru"


class LSTM(_Layers):
    """PyTorch's LSTM, with gates i, f, g, o, but batch first by default.

    `output, (h, c) = lstm(x, (h, c))`.
    """

    _cell = "lstm"


class _Cell(_Recurrent):
    weight_hh: Array

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", self.input_size, dtype, rng)

    def forward(self, x: Any, hx: Any = None) -> Any:
        """The state after one step. `x` is (batch, features) or (features,)."""
        x = asarray(x)
        if type(x) is Ragged:
            raise TypeError(f"{type(self).__name__}: a cell takes one step, not a Ragged")
        self._check_input(x, (1, 2), "(batch, features) or (features,)")
        shape = (*x.shape[:-1], self.hidden_size)
        state = self._state(hx, shape, x, self.weight_hh)
        if x.ndim == 1:
            state = self._sweep("", x[None, None], None, state[:, None])[1][:, 0]
        else:
            state = self._sweep("", x[:, None], None, state)[1]
        return (state[0], state[1]) if self._cell == "lstm" else state[0]

    def _settings(self) -> str:
        return super()._settings() + _checks.dtype_setting(self.weight_hh)


class RNNCell(_Cell):
    """One step of an `RNN`: `h = cell(x, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: _DTypeLike = float32,
        rng: Generator | None = None,
    ) -> None:
        self.nonlinearity = self._cell = _nonlinearity("RNNCell", nonlinearity)
        super().__init__(input_size, hidden_size, bias, dtype=dtype, rng=rng)


class GRUCell(_Cell):
    """One step of a `GRU`: `h = cell(x, h)`."""

    _cell = "gru"


class LSTMCell(_Cell):
    """One step of an `LSTM`: `h, c = cell(x, (h, c))`."""

    _cell = "lstm"


_checks.publish(globals())
