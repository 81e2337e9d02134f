"""The terms of a matrix that many products share are joined. Forward mode is the oracle."""

import numpy as np
import pytest

import jiffy as jf


def plain(u, h):
    for _ in range(5):
        h = jf.tanh(h @ u)
    return h


def views(u, h):
    for view in (u, u, u.T, u.T, u.T, u[::-1], u[::-1], u, u):
        h = jf.tanh(h @ view) + u[0]
    halves = u[:3], u[3:]
    return sum(h[..., :3] @ halves[i] * (i + 1) for i in (0, 0, 1, 1, 0))


def overwritten(u, h):
    u, h = u * 1, h * 1
    for step in range(9):
        h[...] = jf.tanh(h @ u)
        if step % 4 == 3:
            u[1] = u[2] * 2
    return h


def derived(u, h):
    return plain(u @ u, plain(u, h)) + h[..., :0].sum() + (h[None][:0].reshape(0, 6) @ u).sum()


def second_order(u, h):
    return jf.grad(lambda u: plain(u, h).sum())(u)


def per_example(u, h):
    return jf.vmap(jf.grad(lambda u, h: plain(u, h).sum()), (None, 0))(u, jf.stack([h, h * 2]))


@pytest.mark.parametrize("shape", [(6,), (1, 6), (4, 6), (40, 6), (2, 2, 6)])
@pytest.mark.parametrize("model", [plain, views, overwritten, derived, second_order, per_example])
def test_against_forward_mode(model, shape):
    random = np.random.default_rng(0)
    at, way = ([jf.array(random.normal(0, 0.5, x)) for x in ((6, 6), shape)] for _ in range(2))

    def loss(u, h):
        return jf.sin(model(u, h)).sum()

    gradient = jf.compile(jf.grad(loss, (0, 1)))
    expected = jf.jvp(loss, tuple(at), tuple(way))[1].item()
    for _ in range(5):
        got = sum((g * step).sum() for g, step in zip(gradient(*at), way, strict=True))
        assert got.item() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("dtype", [jf.float32, jf.bfloat16])
def test_more_terms_than_are_held_at_once(dtype):
    x = jf.random.default_rng(0).integers(-1, 2, size=(150, 31, 64)).astype(dtype)
    got = jf.grad(lambda u: sum((step @ u).sum() for step in x))(jf.ones((64, 64), dtype))
    expected = x.astype(jf.float32).sum((0, 1)).astype(dtype)
    assert (got == expected[:, None]).all()
