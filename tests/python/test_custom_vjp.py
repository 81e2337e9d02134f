"""custom_vjp. The rules are untrue on purpose, so that a transform that ignores one is caught."""

import gc
import weakref

import numpy as np
import pytest
from compiled_calls import is_replayed

import jiffy as jf
from jiffy import nn

X = np.array([[0.5, -1.0, 2.0], [1.5, 3.0, -0.25]])
W = np.array([1.0, 2.0, -3.0])


def assert_close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), 1e-12, strict=True)


def with_rule(function, backward, **options):
    """`backward` gets the arguments as its residuals."""
    custom = jf.custom_vjp(function, **options)
    custom.defvjp(lambda *arguments: (custom(*arguments), arguments), backward)
    return custom


product = with_rule(lambda x, w: x * w, lambda saved, g: (g * saved[0] ** 2, g * 10 * saved[0]))


def total(x, w):
    return product(x, w).sum()


def test_without_a_gradient_only_the_function_runs():
    custom = jf.custom_vjp(jf.negative)
    custom.defvjp(pytest.fail, pytest.fail)
    assert_close(custom(jf.array(X)), -X)
    assert_close(jf.vmap(custom, 1)(jf.array(X)), -X.T)


def test_grad_uses_the_rule():
    value, (by_x, by_w) = jf.value_and_grad(lambda x, w: 2 * total(x, w), (0, 1))(X[0], W)
    assert_close(value, 2 * X[0] @ W)
    assert_close(by_x, 2 * X[0] ** 2)
    assert_close(by_w, 20 * X[0])


def test_the_second_order_differentiates_the_rule():
    x, w = jf.array(X[0]), jf.array(W)
    assert_close(jf.grad(lambda x: jf.grad(total)(x, w).sum())(x), 2 * X[0])
    assert_close(jf.jacobian(product)(x, w), np.diag(X[0] ** 2))
    # The first derivative is 2 * product * x**2, and the rule applies again to that product.
    hessian = jf.hessian(lambda x: (product(x, w) ** 2).sum())(x)
    assert_close(hessian, np.diag(2 * X[0] ** 4 + 4 * X[0] ** 2 * W))


@pytest.mark.parametrize("axis", [0, 1])
def test_vmap_of_grad(axis):
    rows = jf.array(np.moveaxis(X, 0, axis))
    by_x, by_w = jf.vmap(jf.grad(total, (0, 1)), (axis, None))(rows, jf.array(W))
    assert_close(by_x, X**2)
    assert_close(by_w, 10 * X)


def test_grad_of_vmap_adds_up_the_cotangents_of_a_shared_argument():
    by_x, by_w = jf.grad(lambda x, w: jf.vmap(total, (0, None))(x, w).sum(), (0, 1))(X, W)
    assert_close(by_x, X**2)
    assert_close(by_w, 10 * X.sum(0))


def test_grad_of_crossed_vmaps():
    table = jf.vmap(jf.vmap(product, (None, 0)), (0, None))
    by_x, by_w = jf.grad(lambda x, w: table(x, w).sum(), (0, 1))(X[0], W[:2])
    assert_close(by_x, 2 * X[0] ** 2)
    assert_close(by_w, np.full(2, 10 * X[0].sum()))


def test_the_rule_holds_in_scan_and_in_a_replay():
    def loss(xs, w):
        return jf.scan(lambda c, x: (c + total(x, w), None), 0.0, xs)[0]

    compiled = jf.compile(jf.grad(loss))
    for shift in range(5):
        assert_close(compiled(jf.array(X + shift), jf.array(W)), (X + shift) ** 2)
    assert is_replayed(compiled)


def test_trees_with_unused_outputs_and_missing_cotangents():
    def backward(_, g):
        return {"a": g["double"] + 5 * g["same"][0], "b": None}, None

    split = with_rule(lambda t, n: {"double": t["a"] * n, "same": [t["b"]], "n": n + 1}, backward)
    tree, n = {"a": jf.array(W), "b": jf.array(W)}, jf.array(2)
    gradient = jf.grad(lambda tree: split(tree, n)["same"][0].sum())(tree)
    assert_close(gradient["a"], np.full(3, 5.0))
    assert_close(gradient["b"], np.zeros(3))


def test_a_module_as_an_argument():
    apply = with_rule(lambda net: net(jf.ones(2)).sum(), lambda saved, g: saved)
    net = nn.Linear(2, 2)
    gradient = jf.grad(apply)(net)
    assert_close(gradient.weight, net.weight)
    assert_close(gradient.bias, net.bias)


def test_arguments_without_a_cotangent_may_be_anything():
    def backward(name, scale, _, g):
        assert name == "sin"
        return (g * scale,)

    def function(name, x, scale=4):
        return getattr(jf, name)(x)

    custom = with_rule(function, backward, nondiff_argnums=(2, 0))
    assert jf.grad(lambda x: custom("sin", x, 3))(1.0).item() == 3
    assert jf.grad(lambda x: custom(x=x, name="sin"))(1.0).item() == 4
    assert jf.grad(lambda x: jf.vmap(custom, (None, 0))("sin", x).sum())(W).tolist() == [4] * 3


def test_a_write_to_the_output_reaches_neither_the_argument_nor_the_residual():
    identity = with_rule(lambda x: x, lambda saved, g: (g * saved[0],))

    def loss(x):
        y = identity(x)
        y *= 2
        return y.sum()

    x = jf.array(W)
    assert_close(jf.grad(loss)(x), 2 * W)
    assert_close(x, W)


def test_a_rule_that_writes_to_its_cotangent_spoils_no_other():
    def backward(_, g):
        g *= 3
        return (g,)

    tripled = with_rule(jf.copy, backward)
    cotangent = jf.array(W)
    _, pull = jf.vjp(lambda x: x + tripled(x), jf.array(W))
    assert_close(pull(cotangent)[0], 4 * W)
    assert_close(cotangent, W)


def test_a_forward_rule_draws_for_each_row():
    rng = jf.random.default_rng(0)

    def forward(x):
        noise = rng.random()
        return x * noise, noise

    noisy = jf.custom_vjp(lambda x: forward(x)[0])
    noisy.defvjp(forward, lambda noise, g: (g * noise,))
    values, pull = jf.vjp(jf.vmap(noisy), jf.ones(4))
    assert len(set(values.tolist())) == len(set(jf.vmap(noisy)(jf.ones(4)).tolist())) == 4
    assert_close(pull(jf.ones(4))[0], values)


def test_a_generator_seeded_under_vmap_gives_what_a_loop_would():
    def f(x):
        rng = jf.random.default_rng(0)
        return with_rule(lambda y: y * rng.random(), lambda _, g: (g,))(x)

    assert_close(jf.vmap(f)(W), jf.stack([f(x) for x in jf.array(W)]))


def test_jvp_is_refused():
    with pytest.raises(jf.TransformError, match="Use vjp"):
        jf.jvp(product, (W, W), (W, W))
    with pytest.raises(jf.TransformError, match="Use vjp"):
        jf.jvp(jf.vmap(product), (W, W), (W, W))


def test_a_captured_tracer_is_refused():
    def loss(x):
        return with_rule(lambda y: x * y, lambda _, g: (g,))(x).sum()

    with pytest.raises(jf.TransformError, match="Pass it as one"):
        jf.grad(loss)(W)


def test_the_rule_is_not_lost_when_only_a_captured_array_is_mapped():
    def row(x, w):
        return with_rule(lambda y: y * w, lambda _, g: (g * 7,))(x)

    def loss(x):
        return jf.vmap(row, (None, 0))(x, W).sum()

    with pytest.raises(jf.TransformError, match="Pass it as one"):
        jf.grad(loss)(1.0)


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda _, g: g, TypeError, "must return a tuple"),
        (lambda _, g: (g, g), TypeError, "each of the 1 arguments"),
        (lambda _, g: (g.sum(),), ValueError, r"shape \(3,\).*shape \(\)"),
        (lambda _, g: 1 / 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_bad_backward_rule(backward, error, message):
    custom = with_rule(jf.sin, backward)
    for function, x in [(custom, W), (jf.vmap(custom), X)]:
        with pytest.raises(error, match=message):
            jf.grad(lambda x, function=function: function(x).sum())(x)
    assert jf.random.random().shape == ()


def test_a_missing_or_bad_forward_rule():
    custom = jf.custom_vjp(jf.sin)
    with pytest.raises(AttributeError, match="defvjp"):
        custom(1.0)
    custom.defvjp(jf.sin, lambda _, g: (g,))
    with pytest.raises(TypeError, match="forward rule"):
        jf.grad(custom)(1.0)


def test_a_cycle_through_a_pullbacks_residuals_is_collected():
    class Holder:
        def __init__(self):
            double = jf.custom_vjp(lambda x: x * 2)
            double.defvjp(lambda x: (x * 2, self), lambda _, g: (g * 2,))
            _, self.pull = jf.vjp(double, jf.ones(2))

    holder = Holder()
    gc.collect()
    assert holder.pull(jf.ones(2))[0].tolist() == [2, 2]
    reference = weakref.ref(holder)
    del holder
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("depth", [1, 2])
def test_a_cycle_through_a_mapped_rule_is_collected(depth):
    class Owner:
        def backward(self, _, g):
            return (g,)

    owner, f = Owner(), jf.custom_vjp(lambda v: v)
    f.defvjp(lambda v: (v, None), owner.backward)
    for _ in range(depth):
        f = jf.vmap(f)
    owner.pullback = jf.vjp(f, jf.ones((2, 2)))[1]
    reference = weakref.ref(owner)
    del owner, f
    gc.collect()
    assert reference() is None
