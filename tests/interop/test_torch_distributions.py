"""jiffy.distributions against torch.distributions, in values and gradients."""

import numpy as np
import pytest
import torch

import jiffy as jf
from jiffy import distributions

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def agree(function, *arrays, gradients=True):
    """`function(module, convert, *arrays)` gives the same in both libraries."""
    tolerance = 2e-5 if arrays[0].dtype == np.float32 else 1e-11
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = function(torch.distributions, torch.as_tensor, *tensors)

    def ours(*xs):
        return function(distributions, jf.asarray, *xs)

    def same(got, wanted):
        got = np.asarray(got)
        np.testing.assert_allclose(
            got, wanted.detach().numpy(), tolerance, tolerance, equal_nan=False, strict=True
        )

    inputs = [jf.array(array) for array in arrays]
    same(ours(*inputs), expected)
    if gradients:
        weights = np.random.default_rng(9).uniform(-1, 1, expected.shape).astype(arrays[0].dtype)
        wanted = torch.autograd.grad(
            expected, tensors, torch.tensor(weights), materialize_grads=True
        )
        for pair in zip(jf.vjp(ours, *inputs)[1](jf.array(weights)), wanted, strict=True):
            same(*pair)


@DTYPES
@pytest.mark.parametrize("batch", [(), (5,), (3, 1), (2, 3, 5)])
@pytest.mark.parametrize("classes", [1, 2, 37])
@pytest.mark.parametrize("kind", ["logits", "probs"])
def test_categorical(dtype, batch, classes, kind):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.1, 4, (2, *batch, classes)).astype(dtype)
    if classes == 1 and kind == "probs":  # PyTorch clamps a probability of 1 to just below.
        x, y = np.concatenate([x, y], -1), np.concatenate([y, 2 * x], -1)

    def make(module, parameter):
        return module.Categorical(**{kind: parameter})

    agree(lambda m, _, x: make(m, x).logits, x)
    agree(lambda m, _, x: make(m, x).probs, x)
    agree(lambda m, _, x: make(m, x).entropy(), x)
    agree(lambda m, _, x: make(m, x).mode, x, gradients=False)
    for other in (y, y.reshape(-1, y.shape[-1])[0]):
        agree(lambda m, _, x, y: m.kl_divergence(make(m, x), make(m, y)), x, other)
    for shape in [(), batch, (5,), (4, 1, 1, 5)]:
        value = rng.integers(classes, size=shape)
        agree(lambda m, convert, x, value=value: make(m, x).log_prob(convert(value)), x)
    ours, theirs = make(distributions, x), make(torch.distributions, torch.tensor(x))
    assert ours.batch_shape == theirs.batch_shape
    for shape in [(), (4,), (2, 1)]:
        assert ours.sample(shape).shape == theirs.sample(shape).shape


@DTYPES
def test_masked_logits(dtype):
    x = np.array([[1, -np.inf, 0.5, 2], [-np.inf, -np.inf, 3, -np.inf]], dtype)
    y = np.array([[0, -np.inf, 1, -1], [1, -np.inf, 2, 0]], dtype)
    agree(lambda m, _, x: m.Categorical(logits=x).entropy(), x)
    agree(lambda m, _, x: m.Categorical(logits=x).probs, x)
    agree(lambda m, convert, x: m.Categorical(logits=x).log_prob(convert([3, 2])), x)

    def divergence(module, _, x, y):
        return module.kl_divergence(module.Categorical(logits=x), module.Categorical(logits=y))

    # PyTorch's gradients are NaN here.
    agree(divergence, x, y, gradients=False)
    agree(divergence, y, x, gradients=False)


@DTYPES
@pytest.mark.parametrize("shapes", [((), ()), ((5,), ()), ((4, 5), (5,)), ((4, 1), (3, 1, 5))])
def test_normal(dtype, shapes):
    rng = np.random.default_rng(1)
    loc, scale, value, other_loc, other_scale = (
        np.asarray(rng.uniform(low, 3, shape), dtype)
        for low, shape in zip([-3, 0.3, -3, -3, 0.3], [*shapes, (2, 1, 1, 5), 5, ()], strict=True)
    )
    for name in ("loc", "scale", "mean", "mode", "stddev", "variance"):
        agree(lambda m, _, *xs, name=name: getattr(m.Normal(*xs), name), loc, scale)
    agree(lambda m, _, *xs: m.Normal(*xs).entropy(), loc, scale)
    agree(lambda m, _, value, *xs: m.Normal(*xs).log_prob(value), value, loc, scale)
    agree(
        lambda m, _, *xs: m.kl_divergence(m.Normal(*xs[:2]), m.Normal(*xs[2:])),
        *(loc, scale, other_loc, other_scale),
    )
    ours = distributions.Normal(loc, scale)
    theirs = torch.distributions.Normal(torch.tensor(loc), torch.tensor(scale))
    assert ours.batch_shape == theirs.batch_shape
    for shape in [(), (4,), (2, 1)]:
        assert ours.sample(shape).shape == theirs.sample(shape).shape


@DTYPES
def test_rsample_from_the_same_noise(dtype, monkeypatch):
    def our_noise(shape, **_):
        return torch.from_dlpack(jf.random.default_rng(3).standard_normal(tuple(shape), dtype))

    def draw(module, _, loc, scale):
        options = {"rng": jf.random.default_rng(3)} if module is distributions else {}
        return module.Normal(loc, scale).rsample((6,), **options)

    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", our_noise)
    agree(draw, np.array([[1], [-2]], dtype), np.array([0.5, 1, 3], dtype))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, array: m.Categorical(),
        lambda m, array: m.Categorical(array([1.0]), array([1.0])),
        lambda m, array: m.Categorical(array(1.0)),
        lambda m, array: m.Categorical(array([2.0, -1.0])),
        lambda m, array: m.Categorical(array([0.0, 0.0])),
        lambda m, array: m.Categorical(logits=array([0.0, np.nan])),
        lambda m, array: m.Categorical(logits=array([-np.inf, -np.inf])),
        lambda m, array: m.Categorical(array([1.0, 1.0])).log_prob(array(-1)),
        lambda m, array: m.Categorical(array([1.0, 1.0])).log_prob(array(2)),
        lambda m, array: m.Categorical(array([1.0, 1.0])).log_prob(array(0.5)),
        lambda m, array: m.Normal(array(0.0), array(0.0)),
        lambda m, array: m.Normal(array(np.nan), array(1.0)),
    ],
)
def test_the_same_arguments_are_refused(call):
    for module, array in [(torch.distributions, torch.tensor), (distributions, jf.array)]:
        with pytest.raises(ValueError):
            call(module, array)
