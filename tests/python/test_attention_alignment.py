"""Attention that goes by positions, with different numbers of queries and keys."""

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn

attend = nn.scaled_dot_product_attention
AMBIGUOUS = r"is ambiguous.*align='end'.*align='start'"


def normal(*shape):
    return jf.array(np.random.default_rng(shape).standard_normal(shape))


def ragged(lengths, *features):
    return jf.Ragged.from_lengths(normal(sum(lengths), *features), lengths)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-9, 1e-9, equal_nan=False)


@pytest.mark.parametrize(
    ("length", "align", "means"),
    [
        (1, "start", [2]),
        (1, "end", [4]),
        (2, "end", [3, 4]),
        (3, None, [2, 3, 4]),
        (5, "start", [2, 3, 4, 4, 4]),
        (5, "end", [0, 0, 2, 3, 4]),
        (0, None, []),
    ],
)
def test_a_query_averages_the_values_up_to_its_position(length, align, means):
    def run(q):
        return attend(q, jf.zeros((3, 2)), [[2.0], [4.0], [6.0]], is_causal=True, align=align)

    assert run(jf.ones((length, 2))).ravel().tolist() == pytest.approx(means)
    assert jf.isfinite(jf.grad(lambda q: run(q).sum())(jf.ones((length, 2)))).all()


@pytest.mark.parametrize("align", ["start", "end"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_each_ragged_row_is_aligned_by_itself(align, is_masked):
    q, k = ragged([1, 1, 4, 1, 0, 2, 3], 2, 4), ragged([3, 3, 2, 3, 2, 0, 3], 2, 4)
    mask = normal(4, 3) if is_masked else None
    for row, queries, keys in zip(attend(q, k, k, mask, 0, True, align=align), q, k, strict=True):
        corner = mask[: len(queries), : len(keys)] if is_masked else None
        queries, keys = queries.swapaxes(0, 1), keys.swapaxes(0, 1)
        assert_close(row.swapaxes(0, 1), attend(queries, keys, keys, corner, 0, True, align=align))


@pytest.mark.parametrize("rope", [None, nn.RoPE(4)])
def test_decoding_against_a_cache_gives_the_whole_sequences_results(rope):
    layer = nn.MultiheadAttention(8, 2, rope=rope, dtype=jf.float64)
    x = ragged([5, 2, 3], 8)
    whole = layer(x, is_causal=True)[0]
    assert_close(layer(x[:, -2:], x, is_causal=True, align="end")[0].values, whole[:, -2:].values)
    assert_close(layer(x[0][-2:], x[0], is_causal=True, align="end")[0], whole[0][-2:])
    assert_close(layer(x[0][-1:], x[0], align="end")[0], whole[0][-1:])
    assert_close(layer(x[0][:2], x[0], is_causal=True, align="start")[0], whole[0][:2])


@pytest.mark.parametrize(
    ("query", "key"),
    [
        (normal(2, 1, 8), normal(2, 3, 8)),
        (normal(2, 4, 8), normal(2, 3, 8)),
        (ragged([3, 2], 8), ragged([2, 3], 8)),
    ],
)
def test_without_an_alignment_it_raises(query, key):
    block = nn.TransformerDecoderLayer(8, 2, 4).eval()
    for call in (
        lambda **align: attend(query, key, key, is_causal=True, **align),
        lambda **align: nn.MultiheadAttention(8, 2)(query, key, is_causal=True, **align)[0],
        lambda **align: nn.MultiheadAttention(8, 2, rope=nn.RoPE(4))(query, key, **align)[0],
        lambda **align: block(query, key, memory_is_causal=True, **align),
    ):
        with pytest.raises(ValueError, match=AMBIGUOUS):
            call()
        with pytest.raises(ValueError, match="align must be 'start' or 'end'"):
            call(align="left")
        assert call(align="end").shape == query.shape


def test_a_decoding_step_replays():
    layer, x = nn.MultiheadAttention(8, 2, rope=nn.RoPE(4), dtype=jf.float64), normal(2, 3, 8)

    def step(x):
        return layer(x[:, -1:], x, is_causal=True, align="end")[0]

    compiled = jf.compile(step, strict=True)
    assert all(jf.array_equal(compiled(x * i), step(x * i)) for i in range(6))
