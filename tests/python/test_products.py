"""Random einsums, complex operands, and the costs that a careless product would run up."""

import numpy as np
import pytest
from op_table.data import LAYOUTS, Data, assert_matches, case, seeded

import jiffy as jf


def random_einsum(rng):
    """Subscripts, and the operands' shapes."""
    letters = list("abcAB")
    extents = {x: rng.choice([0, 1, 2, 3, 7], p=[0.02, 0.13, 0.3, 0.3, 0.25]) for x in letters}
    unnamed = list(rng.integers(1, 4, rng.integers(3)))
    texts, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        labels = list(rng.choice(letters, rng.integers(4)))
        own = {x: 1 if rng.random() < 0.1 else extents[x] for x in letters}
        shape = [own[x] for x in labels]
        if rng.random() < 0.3:
            at = rng.integers(len(labels) + 1)
            shape[at:at] = [rng.choice([1, n, n]) for n in unnamed[rng.integers(3) :]]
            labels.insert(at, "...")
        texts.append("".join(labels))
        shapes.append(shape)
    text = rng.choice([",", " , "]).join(texts)
    if rng.random() < 0.75:
        output = [x for x in letters if x in text and rng.random() < 0.5] + ["..."] * ("." in text)
        text += "->" + "".join(rng.permutation(output))
    return text, shapes


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float32", "float64"])
def test_random_einsums_are_numpys(dtype):
    rng = seeded("einsum", dtype)
    for _ in range(600):
        text, shapes = random_einsum(rng)
        # Small integers make every order of summing exact.
        operands = [
            Data.of(rng.integers(-1, 3, shape), dtype).laid_out(rng.choice(LAYOUTS))
            for shape in shapes
        ]
        with case(text, operands):
            expected = np.einsum(
                text,
                *(
                    np.abs(x.values) * 1 if dtype == "bool" else x.values.astype(int)
                    for x in operands
                ),
            )
            actual = jf.einsum(text, *(x.jiffy() for x in operands))
            assert_matches(actual, expected.astype(dtype), signed_zeros=False)


def test_random_einsums_have_their_gradients():
    rng = seeded("einsum gradients")
    for _ in range(400):
        text, shapes = random_einsum(rng)
        operands = [rng.integers(-2, 3, shape).astype(float) for shape in shapes]
        result, pull = jf.vjp(
            lambda xs, text=text: jf.einsum(text, *xs), [*map(jf.array, operands)]
        )
        weights = rng.integers(-2, 3, result.shape).astype(float)
        for i, gradient in enumerate(pull(jf.array(weights))[0]):
            direction = rng.integers(-2, 3, shapes[i]).astype(float)
            change = np.einsum(text, *operands[:i], direction, *operands[i + 1 :])
            with case(text, shapes, i):
                assert np.vdot(gradient, direction) == np.vdot(weights, change)


def test_einsum_takes_lists_of_integers():
    x, y = np.arange(6).reshape(2, 3), np.arange(12).reshape(2, 3, 2)
    for arguments in [
        (x, [26, 0]),
        (x, [0, 1], y, [2, 1, 51], [51, 0]),
        (x, [..., 1], y, (..., 1, 2)),
        (x, [0, 1], []),
    ]:
        assert_matches(jf.einsum(*arguments), np.einsum(*arguments))


def test_einsum_promotes_before_it_sums():
    flags = np.ones((3, 2), bool)
    assert_matches(jf.einsum("ij,j->j", flags, np.ones(2)), np.full(2, 3.0))
    assert_matches(
        jf.einsum("ij->j", flags, dtype=jf.int32, optimize="greedy"), np.full(2, 3), "int32"
    )
    assert (
        jf.einsum("i,i", jf.full(6000, 0.5, jf.float16), jf.ones(6000, jf.float16)).item() == 3000
    )
    assert jf.einsum("i,", np.ones(1), 0.1).item() == 0.1


def test_einsum_gives_a_view_only_when_it_sums_nothing():
    x = jf.zeros((2, 2))
    jf.einsum("ii->i", x)[:] = 1
    jf.einsum("ij->j", x[:1])[:] = 5
    jf.einsum("ij,->ij", x, 1)[:] = 5
    assert x.tolist() == [[1, 0], [0, 1]]


def test_products_need_no_vast_intermediate():
    n = 2**20  # An n by n array cannot be allocated.
    tall, vector = jf.ones((n, 2)), jf.ones(n)
    assert jf.einsum("ia,ja,j->i", tall, tall, vector)[0].item() == 2 * n
    assert jf.einsum("i,j,i,j", *[vector] * 4).item() == n * n
    assert jf.einsum("i,j->", vector, vector).item() == n * n
    assert jf.einsum(",".join("i" * 500), *[jf.ones(3)] * 500).item() == 3
    for dtype in (jf.float32, jf.complex64):
        long = vector.astype(dtype)
        assert jf.convolve(long[: 2**14], long[: 2**14 + 2**12], "valid")[0].item() == 2**14
    by_x, by_y = jf.grad(lambda x, y: jf.correlate(x, y).sum(), (0, 1))(vector, vector[3:] * 1)
    assert (by_x[:5].tolist(), by_y[0].item()) == ([1, 2, 3, 4, 4], 4)


COMPLEX = {
    "dot": lambda xp, x, y: xp.dot(x, y.T),
    "inner": lambda xp, x, y: xp.inner(x, y),
    "vdot": lambda xp, x, y: xp.vdot(x, y),
    "vecdot": lambda xp, x, y: xp.vecdot(x, y),
    "vecdot of a vector": lambda xp, x, y: xp.vecdot(x, y[0]),
    "matvec": lambda xp, x, y: xp.matvec(x, y),
    "vecmat": lambda xp, x, y: xp.vecmat(x, y.T),
    "outer": lambda xp, x, y: xp.outer(x, y),
    "kron": lambda xp, x, y: xp.kron(x, y),
    "cross": lambda xp, x, y: xp.cross(x, y),
    "einsum": lambda xp, x, y: xp.einsum("ij,kj,kl->i", x, y, y),
    "convolve": lambda xp, x, y: xp.convolve(x.ravel(), y[0]),
    "correlate": lambda xp, x, y: xp.correlate(x[0], y.ravel(), "full"),
    "triangles": lambda xp, x, y: xp.tril(x) + xp.triu(y, 1) + xp.trace(x),
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_operands_are_conjugated_where_numpy_does(name):
    rng, product = seeded(name), COMPLEX[name]
    x, y, direction = rng.normal(size=(3, 4, 3)) + 1j * rng.normal(size=(3, 4, 3))
    np.testing.assert_allclose(product(jf, jf.array(x), jf.array(y)), product(np, x, y), 1e-12)
    gradient = jf.grad(lambda x: jf.real(product(jf, x, jf.array(y)).sum()))(jf.array(x))
    change = (product(np, x + direction, y) - product(np, x, y)).sum().real
    assert np.sum(np.asarray(gradient) * direction).real == pytest.approx(change)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_sliding_products_of_every_length(name, mode):
    rng, lengths = seeded(name, mode), [1, 2, 3, 4, 7, 16, 17, 40, 300]
    for n in lengths:
        for m in lengths:
            x, y = (
                rng.integers(-9, 9, n).astype(np.float32),
                rng.integers(-9, 9, m).astype(np.float32),
            )
            with case(n, m):
                expected = getattr(np, name)(x, y, mode)
                assert_matches(getattr(jf, name)(x, y, mode), expected, signed_zeros=False)


def test_an_infinite_weight_spoils_only_what_it_meets():
    assert jf.convolve([1.0, 2, 3], [np.inf, 1]).tolist() == [np.inf, np.inf, np.inf, 3]
