"""`x @ q` and `weights @ x` over ragged rows, which have ops of their own, against the loop."""

import numpy as np
import pytest

import jiffy as jf


def attend(x, q):
    return jf.sin(x @ q) @ x


def batched(x, q):
    return jf.vmap(attend)(x, q)


def looped(x, q):
    return jf.stack([attend(x[row], q[row]) for row in range(len(q))])


def operands(lengths, width, dtype):
    random = np.random.default_rng(0)
    values, q = (
        jf.array(random.normal(0, 0.3, (count, 2 * width)), dtype)[:, ::2]
        for count in (sum(lengths), len(lengths))
    )
    return jf.Ragged.from_lengths(values, lengths), q


def derivatives(model, x, q):
    def loss(values, q):
        return jf.sin(model(x.with_values(values), q)).sum()

    first = jf.grad(loss, (0, 1))
    second = jf.grad(lambda *at: sum(jf.sin(each).sum() for each in first(*at)), (0, 1))
    at = (x.values, q)
    mapped = jf.vmap(first, (None, 0))(x.values, jf.stack([q, -q]))
    return [model(x, q), *first(*at), *second(*at), *jf.jvp(first, at, at)[1], *mapped]


@pytest.mark.parametrize("width", [0, 1, 5, 67])
@pytest.mark.parametrize("lengths", [[0, 3, 1, 0, 35, 0], [0, 0]])
def test_values_and_derivatives(lengths, width):
    x, q = operands(lengths, width, jf.float64)
    with jf.profile() as profile:
        batched(x, q)
    assert "looped" not in str(profile)
    for got, want in zip(derivatives(batched, x, q), derivatives(looped, x, q), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9)


def test_long_rows_on_any_number_of_threads():
    x, q = operands([7] * 300 + [20_011, 0, 1031], 33, jf.float32)
    x[2][3, 4] = jf.nan
    before, results = jf.get_num_threads(), []
    try:
        for threads in (1, 2, 3):
            jf.set_num_threads(threads)
            out, pull = jf.vjp(batched, x, q)
            by_x, by_q = pull(jf.ones_like(out))
            results.append([np.asarray(each).tobytes() for each in (out, by_x.values, by_q)])
    finally:
        jf.set_num_threads(before)
    assert results[0] == results[1] == results[2]
    np.testing.assert_allclose(out, looped(x, q), rtol=1e-4, atol=1e-4)
