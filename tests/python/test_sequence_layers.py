"""Recurrent layers, attention and RoPE: edge cases, transforms and errors.

tests/interop/test_torch_sequences.py compares their values and gradients with PyTorch's.
"""

import copy
import pickle

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn

attend = nn.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def _seed():
    jf.random.seed(0)


def normal(*shape):
    return jf.random.standard_normal(shape).astype(jf.float64)


def ragged(lengths, *features):
    return jf.Ragged.from_lengths(normal(sum(lengths), *features), lengths)


def assert_close(actual, expected, tolerance=1e-9):
    for a, b in zip(jf.tree.leaves(actual), jf.tree.leaves(expected), strict=True):
        a, b = (np.asarray(x.values if isinstance(x, jf.Ragged) else x) for x in (a, b))
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)


def recurrent(cell, inputs=4, hidden=5, dtype=jf.float64, **settings):
    if cell == "relu":
        return nn.RNN(inputs, hidden, nonlinearity="relu", dtype=dtype, **settings)
    return getattr(nn, cell)(inputs, hidden, dtype=dtype, **settings)


CELLS = ["RNN", "relu", "GRU", "LSTM"]
LAYERS = [*CELLS, "block", "attention"]


def layer_of(kind, dtype=jf.float64):
    if kind == "block":
        return nn.TransformerEncoderLayer(4, 2, 6, 0.0, rope=nn.RoPE(2), dtype=dtype)
    if kind == "attention":
        return nn.MultiheadAttention(4, 2, dtype=dtype)
    return recurrent(kind, num_layers=2, bidirectional=True, dtype=dtype)


def output(layer, x):
    if isinstance(layer, nn.TransformerEncoderLayer):
        return layer(x, is_causal=True)
    return layer(x)[0]


def loss(layer, x):
    return jf.sin(output(layer, x)).sum()


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("lengths", [[2, 0, 7, 2, 0, 1, 2, 0], [0, 0], []], ids=str)
def test_a_ragged_batch_is_its_rows(kind, lengths):
    layer, x = layer_of(kind), ragged(lengths, 4)
    y = output(layer, x)
    assert y.lengths.tolist() == lengths
    assert_close(list(y), [output(layer, row) for row in x])
    by_rows = jf.grad(lambda layer: sum((loss(layer, row) for row in x), jf.zeros(())))(layer)
    assert_close(jf.grad(loss)(layer, x), by_rows)
    assert_close(jf.vmap(lambda row: output(layer, row), out_axes=jf.RAGGED)(x), y)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_nan_stays_in_its_row(kind):
    x = ragged([2, 2, 2, 3], 4)
    x.values[2, 0] = jf.nan
    rows = jf.isnan(output(layer_of(kind), x)).any(axis=(1, 2))
    assert rows.tolist() == [False, True, False, False]


@pytest.mark.parametrize("kind", LAYERS)
def test_vmap(kind):
    layer, x = layer_of(kind), normal(3, 2, 7, 4)
    assert_close(jf.vmap(lambda x: output(layer, x))(x), jf.stack([output(layer, y) for y in x]))
    each = [jf.grad(loss)(layer, y) for y in x]
    stacked = jf.tree.map(lambda *leaves: jf.stack(leaves), *each)
    assert_close(jf.vmap(jf.grad(loss), (None, 0))(layer, x), stacked)
    summed = jf.grad(lambda layer: jf.vmap(loss, (None, 0))(layer, x).sum())(layer)
    assert_close(summed, jf.tree.map(lambda leaf: leaf.sum(0), stacked))

    members = [layer_of(kind) for _ in range(2)]
    ensemble = jf.tree.map(lambda *leaves: jf.stack(leaves), *members)
    expected = jf.stack([output(member, x[0]) for member in members])
    assert_close(jf.vmap(output, (0, None))(ensemble, x[0]), expected)


@pytest.mark.parametrize("kind", LAYERS)
def test_forward_mode_and_second_derivatives(kind):
    layer, x, step = layer_of(kind), ragged([3, 0, 5], 4), 1e-6
    way = jf.tree.map(lambda leaf: normal(*leaf.shape), layer)
    ahead, behind = (jf.tree.map(lambda p, d, s=s: p + s * d, layer, way) for s in (step, -step))

    def along(grads):
        return sum((g * d).sum() for g, d in zip(grads.parameters(), way.parameters(), strict=True))

    def gradient(layer):
        return jf.grad(loss)(layer, x)

    assert_close(jf.jvp(lambda layer: loss(layer, x), (layer,), (way,))[1], along(gradient(layer)))
    curvature = jf.tree.map(lambda a, b: (a - b) / (2 * step), gradient(ahead), gradient(behind))
    assert_close(jf.jvp(gradient, (layer,), (way,))[1], curvature, 1e-5)
    assert_close(jf.grad(lambda layer: along(gradient(layer)))(layer), curvature, 1e-5)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("each_row", [False, True])
def test_compile_replays_a_gradient(kind, each_row, capsys):
    layer, step = layer_of(kind), jf.value_and_grad(loss)
    step = jf.vmap(step, (None, 0)) if each_row else step
    compiled = jf.compile(step)
    for _ in range(5):
        x = normal(3, 7, 4)
        assert_close(compiled(layer, x), step(layer, x), 0)
    compiled.explain()
    assert "replayed 2 times" in capsys.readouterr().out


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("dtype", [jf.float32, jf.float16, jf.bfloat16], ids=str)
def test_narrow_dtypes_are_kept(kind, dtype):
    layer, x = layer_of(kind, dtype), ragged([3, 6], 4).astype(dtype)
    y, grads = output(layer, x), jf.grad(loss)(layer, x)
    assert {leaf.dtype for leaf in [y, *grads.parameters()]} == {dtype}
    exact = output(jf.tree.map(lambda p: p.astype(jf.float64), layer), x.astype(jf.float64))
    assert_close(y.astype(jf.float64), exact, 20 * jf.finfo(dtype).eps)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(("rows", "hidden"), [(53, 67), (9, 371), (300, 2)])
def test_sweeps_match_single_steps_on_any_number_of_threads(cell, rows, hidden):
    layer = recurrent(cell, hidden=hidden)
    x = ragged(jf.random.integers(12, size=rows).tolist(), 4)

    def total(layer):
        return sum(jf.sin(part).sum() for part in jf.tree.leaves(layer(x)))

    before, results = jf.get_num_threads(), []
    try:
        for threads in (1, 2, 3):
            jf.set_num_threads(threads)
            results.append((layer(x), jf.grad(total)(layer)))
    finally:
        jf.set_num_threads(before)
    for other in results[1:]:
        assert_close(other, results[0], 0)
    # A batch of cotangents goes back through ordinary ops, a step at a time.
    stepwise = jf.vmap(jf.vjp(total, layer)[1])(jf.ones(1, jf.float64))
    assert_close(results[0][1], jf.tree.map(lambda leaf: leaf[0], stepwise))


@pytest.mark.parametrize("cell", CELLS)
def test_a_state_carries_over_and_an_empty_row_keeps_it(cell):
    layer, x = recurrent(cell, num_layers=2), ragged([5, 2, 0, 3], 4)
    whole, final = layer(x)
    first, state = layer(x[:, :2])
    rest, last = layer(x[:, 2:], state)
    assert_close((jf.concat([first, rest], axis=1), last), (whole, final))


def test_writing_to_an_output_does_not_change_the_gradient():
    layer, x = recurrent("LSTM"), normal(2, 4, 4)

    def written(layer):
        y = layer(x)[0]
        y[:, 1] = 0
        return y.sum()

    assert_close(jf.grad(written)(layer), jf.grad(lambda m: m(x)[0][:, [0, 2, 3]].sum())(layer))


@pytest.mark.parametrize(
    "make",
    [
        lambda p, rng: recurrent("GRU", num_layers=2, dropout=p, rng=rng),
        lambda p, rng: nn.MultiheadAttention(4, 2, p, dtype=jf.float64, rng=rng),
        lambda p, rng: nn.TransformerEncoderLayer(4, 2, 8, p, dtype=jf.float64, rng=rng),
    ],
)
def test_dropout_follows_the_mode_and_the_generator(make):
    x = ragged([4, 6], 4)
    layer, plain = (make(p, jf.random.default_rng(1)) for p in (0.5, 0.0))
    twin = pickle.loads(pickle.dumps(layer))
    first = output(layer, x)
    assert_close(output(twin, x), first, 0)
    assert (output(layer, x) != first).any()
    assert_close(output(copy.deepcopy(layer).eval(), x), output(plain, x), 0)


def test_dropout_zeroes_attention_weights_and_scales_the_rest():
    weights = attend(jf.zeros((200, 1)), jf.zeros((50, 1)), jf.eye(50), dropout_p=0.2)
    assert jf.unique(weights).tolist() == pytest.approx([0, 1 / 40])
    assert (weights == 0).mean().item() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("as_floats", [False, True])
def test_a_query_that_sees_nothing_gives_zeros(as_floats):
    # The causal mask takes from query 0 the only key that the other mask leaves it.
    mask = jf.array([[False, True, False], [False, False, False], [True, False, True]])
    mask = jf.where(mask, 0.0, -jf.inf) if as_floats else mask
    y, pullback = jf.vjp(lambda x: attend(*x, mask, is_causal=True), list(normal(3, 3, 4)))
    by_query, by_key, by_value = pullback(normal(3, 4))[0]
    assert (y != 0).any(1).tolist() == (by_query != 0).any(1).tolist() == [False, False, True]
    assert jf.isfinite(jf.stack([y, by_query, by_key, by_value])).all()
    keys = ragged([0, 2], 4)
    assert (attend(ragged([2, 1], 4), keys, keys)[0] == 0).all()


def test_ragged_attention_takes_the_padded_batchs_masks_and_dense_queries():
    layer, query, key = layer_of("attention"), normal(4, 3, 4), ragged([2, 5, 2, 2], 4)
    mask, hidden = normal(8, 3, 5), key[..., 0] > 0.5
    y, weights = layer(query, key, key_padding_mask=hidden, attn_mask=mask)
    padded = layer(query, key.to_padded(), key_padding_mask=hidden.to_padded(True), attn_mask=mask)
    assert_close(y, padded[0])
    assert_close(weights, [w[:, : len(row)] for w, row in zip(padded[1], key, strict=True)])
    layer.batch_first = False
    swapped = layer(jf.swapaxes(query, 0, 1), key, key_padding_mask=hidden, attn_mask=mask)
    assert_close(jf.swapaxes(swapped[0], 0, 1), y)


@pytest.mark.parametrize("traditional", [False, True])
def test_rope_leaves_only_relative_positions(traditional):
    rope, x = nn.RoPE(8, traditional), normal(2, 5, 8).astype(jf.float32)
    near, far = rope(x), rope(x, 1_000_000)
    assert_close(near @ near.mT, far @ far.mT, 1e-5)
    assert not jf.allclose(near @ near.mT, x @ x.mT, atol=0.1)
    each = rope(x, [0, 1_000_000])
    assert_close(each, jf.stack([near[0], far[1]]), 0)
    rows = jf.Ragged.from_padded(x, [2, 5])
    assert_close(rope(rows, [0, 1_000_000]), jf.Ragged.from_padded(each, [2, 5]), 0)


def test_repr():
    assert repr(nn.LSTM(3, 4, 2, dropout=0.5)) == "LSTM(3, 4, num_layers=2, dropout=0.5)"
    assert repr(nn.RNNCell(3, 4, False, "relu")) == "RNNCell(3, 4, nonlinearity='relu', bias=False)"
    assert "rope: RoPE(2)" in repr(layer_of("block"))


X = jf.ones((2, 3, 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.LSTM(4, 0), ValueError, "LSTM: hidden_size must be at least 1"),
        (lambda: nn.GRU(4, 5, dropout=2), ValueError, "GRU: dropout must be from 0 to 1"),
        (lambda: nn.RNN(4, 5, 1, "gru"), ValueError, "nonlinearity must be"),
        (lambda: nn.GRU(5, 5)(X), ValueError, r"with 5 features, got \(2, 3, 4\)"),
        (lambda: nn.GRU(4, 5)(ragged([4, 4])), ValueError, "rows, ragged, features"),
        (lambda: nn.GRU(4, 5)(X, jf.ones((2, 5))), ValueError, r"state of shape \(1, 2, 5\)"),
        (lambda: nn.LSTM(4, 5)(X, jf.ones((2, 1, 2, 5))), TypeError, r"pair \(h, c\)"),
        (lambda: nn.LSTM(4, 5)(X * 1j), TypeError, "real floats"),
        (lambda: nn.GRUCell(4, 5)(X), ValueError, "GRUCell: expected an input"),
        (lambda: nn.GRUCell(4, 5)(ragged([4])), TypeError, "one step"),
        (lambda: attend(X, X[..., :2], X), ValueError, "do not fit"),
        (lambda: attend(X, X, X[:, :2]), ValueError, "do not fit"),
        (lambda: attend(X, X, X, jf.ones((3, 2))), ValueError, "does not broadcast"),
        (lambda: attend(X, X, X, jf.ones((3, 3), jf.int64)), TypeError, "bools or floats"),
        (lambda: attend(ragged([3], 4), X, X), TypeError, "all Ragged or all dense"),
        (lambda: attend(*map(ragged, ([1], [2], [3]), [4] * 3)), ValueError, "differ in length"),
        (lambda: nn.MultiheadAttention(4, 3), ValueError, "3 heads do not divide 4"),
        (lambda: nn.MultiheadAttention(4, 2, rope=nn.RoPE(4)), ValueError, "wider than a head"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X[:1]), ValueError, "do not fit"),
        (lambda: nn.MultiheadAttention(4, 2)(X, ragged([1], 4)), ValueError, "2, 1 and 1 rows"),
        (lambda: nn.MultiheadAttention(4, 2)(X, attn_mask=X), ValueError, "attn_mask must have"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X, X, X[0]), ValueError, "padding_mask must have"),
        (lambda: nn.TransformerEncoderLayer(4, 2, activation="x"), ValueError, "activation"),
        (lambda: nn.TransformerEncoderLayer(6, 2)(X), ValueError, "with 6 features"),
        (lambda: nn.RoPE(3), ValueError, "must be even"),
        (lambda: nn.RoPE(6)(X), ValueError, "at least 6 features"),
        (lambda: nn.RoPE(4)(X, [1, 2, 3]), ValueError, "offset of shape"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
