"""Jacobians that are tall, or too large for one batch."""

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import nn

T = np.linspace(0, 1, 40)


def by_rows(f, x):
    y, pullback = jf.vjp(f, x)
    rows = [pullback(row.reshape(y.shape))[0] for row in jf.eye(y.size, dtype=y.dtype)]
    return jf.stack(rows).reshape(*y.shape, *x.shape)


def with_writes(p):
    h = jf.zeros((20, 3), jf.float64)
    h[0] = p
    for t in range(1, 20):
        h[t] = jf.tanh(h[t - 1, ::-1] * p)
    return h


def masked_rows(p):
    logits = jf.where(T[:, None] > 0.2, p * T[:, None], -jf.inf)
    return jf.logsumexp(logits, axis=1)[8:]


TALL = {
    "curve": lambda p: p[0] * jf.exp(-p[1] * T) + p[2],
    "writes": with_writes,
    "gather": lambda p: jf.sort(p[np.arange(40) % 3] * T),
    "complex inside": lambda p: abs(jf.exp(1j * p[0] * T) + p[1]),
    "solve": lambda p: jf.linalg.solve(jf.diag(p) + 0.1, np.resize(T, (3, 20))),
    "eigh": lambda p: jf.linalg.eigh(jf.diag(p) + 0.1)[1][..., None] ** 2 * T,
    "masked": masked_rows,
    "constant": lambda _: jf.asarray(T),
}


@pytest.mark.parametrize("f", TALL.values(), ids=TALL)
def test_a_tall_jacobian_has_the_rows_of_reverse_mode(f):
    p = jf.array([0.5, 1.5, 2.0], jf.float64)
    found = jf.jacobian(f)(p)
    assert found.flags.c_contiguous
    np.testing.assert_allclose(found, by_rows(f, p), atol=1e-12)


def test_trees_keep_their_structure_and_dtypes():
    def f(layer, scale):
        return {"y": layer(jf.ones((50, 1))) * scale, "z": (layer.bias * 2).astype(jf.float16)}

    layer, scale = nn.Linear(1, 2), jf.array(3.0, jf.float16)
    found = jf.jacobian(f, (0, 1))(layer, scale)
    by_layer, by_scale = found["y"]
    assert (by_layer.weight.shape, by_layer.weight.dtype) == ((50, 2, 2, 1), jf.float32)
    assert (by_scale.shape, by_scale.dtype) == ((50, 2), jf.float16)
    assert by_layer.bias[7].tolist() == [[3, 0], [0, 3]]
    assert found["z"][0].bias.tolist() == [[2, 0], [0, 2]]


def test_the_function_runs_and_draws_once():
    draws = []

    def f(p):
        draws.append(jf.random.normal(size=100))
        return draws[-1] * p

    assert jf.jacobian(f)(jf.ones(())).tolist() == draws[0].tolist()
    assert len(draws) == 1


def test_a_custom_rule_is_used_as_it_stands():
    clipped = jf.custom_vjp(lambda v: v)
    clipped.defvjp(lambda v: (v, None), lambda _, g: (jf.clip(g, -1, 1),))
    found = jf.jacobian(lambda p: clipped(p) * jf.arange(3000.0))(jf.ones(()))
    assert found.tolist() == [0] + [1] * 2999


def test_every_chunk_of_a_rule_that_draws_gets_the_same_draw():
    noisy = jf.custom_vjp(lambda v: v)
    noisy.defvjp(lambda v: (v, None), lambda _, g: (g * jf.random.random(),))
    found = jf.jacobian(lambda p: noisy(p) + jf.zeros(3000))(jf.ones(()))
    assert len(set(found.tolist())) == 1


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 60), (1500, 1500)], ids=["tall", "chunks"])
def test_other_transforms_go_through_it(inputs, outputs):
    def total(x):
        return jf.jacobian(lambda v: jf.tile(v**3, outputs // inputs))(x).sum()

    x, repeats = jf.linspace(0, 1, inputs, dtype=jf.float64), outputs // inputs
    np.testing.assert_allclose(jf.grad(total)(x), 6 * x * repeats)
    np.testing.assert_allclose(jf.jvp(total, (x,), (x,))[1], 2 * total(x))
    np.testing.assert_allclose(jf.vmap(total)(jf.stack([x, 2 * x]))[1], 4 * total(x))
    compiled = jf.compile(total)
    assert [compiled(x * k) for k in range(4)] == [total(x * k) for k in range(4)]


def test_memory_stays_near_the_size_of_the_result():
    script = """
        import resource, sys
        import jiffy as jf

        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

        t = jf.linspace(0, 1, 20_000)
        same = jf.custom_vjp(lambda v: v)
        same.defvjp(lambda v: (v, None), lambda _, g: (g,))
        before = peak()
        print(jf.jacobian(lambda p: p[0] * jf.exp(p[1] * t))(jf.zeros(2))[-1].tolist())
        print(jf.jacobian(lambda p: same(p) * t[:8000])(1.0)[0].item())
        hessian = jf.hessian(lambda x: ((x[:, None] * jf.ones(400)) ** 2).sum())(jf.ones(400))
        print(hessian[399, 399].item(), peak() - before < 200e6)
    """
    assert " ".join(output_of(script)) == "[1.0, 0.0] 0.0 800.0 True"
