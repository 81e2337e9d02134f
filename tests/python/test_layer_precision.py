"""Layers and losses on weak, integer or huge input: they widen no model, and lose no digits."""

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn

COUNTS = jf.arange(24).reshape(2, 3, 4)
LABELS = COUNTS[..., 0] % 4
MASK = jf.tri(3, dtype=jf.bool)


def ragged(x):
    return jf.Ragged.from_padded(x, [3, 1])


WITH_WEIGHTS = {
    "Linear": lambda x: nn.Linear(4, 2)(x),
    "LayerNorm": lambda x: nn.LayerNorm(4)(x),
    "RMSNorm": lambda x: nn.RMSNorm(4)(x),
    "BatchNorm": lambda x: nn.BatchNorm(4)(x),
    "PReLU": lambda x: nn.PReLU()(x),
    "Conv1d": lambda x: nn.Conv1d(4, 2, 2, padding="same")(x),
    "ragged Conv1d": lambda x: nn.Conv1d(4, 2, 3, padding=1)(ragged(x)),
    "Conv2d": lambda x: nn.Conv2d(4, 2, 2)(x),
    "LSTM": lambda x: nn.LSTM(4, 2)(x)[0],
    "a state": lambda x: nn.GRUCell(4, 4)(jf.ones((3, 4)), x[0]),
    "a block": lambda x: nn.TransformerEncoderLayer(4, 2, 4, norm_first=True)(x, is_causal=True),
    "float32 values": lambda x: nn.scaled_dot_product_attention(x, x, jf.ones((3, 2)), MASK),
    "a float32 target": lambda x: nn.l1_loss(x, jf.ones(x.shape)),
    "a float32 prediction": lambda x: nn.mse_loss(jf.ones(x.shape), x),
}
WITHOUT = {
    "gelu": nn.gelu,
    "softplus": nn.softplus,
    "dropout": nn.dropout,
    "LayerNorm": nn.LayerNorm(4, elementwise_affine=False),
    "AvgPool1d": nn.AvgPool1d(2, padding=1, count_include_pad=False),
    "RoPE": nn.RoPE(4),
    "ragged RoPE": lambda x: nn.RoPE(4)(ragged(x)),
    "attention": lambda x: nn.scaled_dot_product_attention(x, x, x, MASK, is_causal=True),
    "ragged attention": lambda x: nn.scaled_dot_product_attention(*[ragged(x)] * 3, MASK),
    "cross_entropy": lambda x: nn.cross_entropy(x, LABELS, label_smoothing=0.1),
    "class weights": lambda x: nn.cross_entropy(x, LABELS, [1.0, 2.0, 3.0, 4.0]),
    "probabilities": lambda x: nn.cross_entropy(x, (COUNTS * 0 + 0.25).tolist()),
    "with logits": lambda x: nn.binary_cross_entropy_with_logits(x, COUNTS > 3, pos_weight=2.0),
    "smooth_l1_loss": lambda x: nn.smooth_l1_loss(x, 0.5),
}
each_input = pytest.mark.parametrize("x", [COUNTS, COUNTS / 7], ids=["integers", "weak"])


@each_input
@pytest.mark.parametrize("name", WITH_WEIGHTS)
def test_beside_float32_the_result_is_float32(name, x):
    assert WITH_WEIGHTS[name](x).dtype == jf.float32


@each_input
@pytest.mark.parametrize("name", WITHOUT)
def test_alone_the_result_is_weak_and_has_every_digit(name, x):
    def run(x):
        jf.random.seed(0)
        y = WITHOUT[name](x)
        return y.values if isinstance(y, jf.Ragged) else y

    assert run(x).weak_type
    np.testing.assert_allclose(run(x), run(x.astype(jf.float64)), rtol=1e-13)


@pytest.mark.parametrize("size", [1, 1e20, 1e30])
@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm, nn.BatchNorm])
def test_a_norm_does_not_overflow(kind, size):
    def run(x):
        y, pullback = jf.vjp(kind(4, eps=1e-5, dtype=x.dtype), x)
        return y, pullback(jf.cos(COUNTS).astype(x.dtype))[0] * size

    x = (jf.sin(COUNTS * 2) * size).astype(jf.float32)
    np.testing.assert_allclose(run(x), run(x.astype(jf.float64)), atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm])
def test_a_norms_derivatives_at_zero(kind):
    def first(x):
        return kind(2, eps=0.25, dtype=x.dtype)(x)[0]

    zero = jf.zeros(2, jf.float64)
    np.testing.assert_allclose(jf.grad(first)(zero), [1, -1] if kind is nn.LayerNorm else [2, 0])
    np.testing.assert_allclose(jf.hessian(first)(zero), 0)


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm, nn.BatchNorm])
def test_a_norm_of_weak_input_replays(kind):
    layer = kind(4)
    slope = jf.grad(lambda layer, x: nn.l1_loss(layer(x / 7), x))
    compiled = jf.compile(lambda x: slope(layer, x).weight, strict=True)
    for i in range(6):
        assert jf.array_equal(compiled(COUNTS * i), slope(layer, COUNTS * i).weight)
