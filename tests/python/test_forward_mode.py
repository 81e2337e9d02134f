"""jvp, jacobian and hessian. test_op_transforms.py has the ops."""

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn

X = np.array([0.5, -1.0, 2.0])
V = np.array([1.0, 3.0, -2.0])
A = np.arange(6.0).reshape(2, 3)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), 1e-6, 1e-7, strict=True)


def derivative(f):
    return lambda x: jf.jvp(f, (x,), (jf.ones_like(x),))[1]


def test_jvp_over_trees():
    def f(tree, scale):
        return {"y": (tree["a"] * tree["b"][0] * scale, None), "fixed": jf.array(X)}, "note"

    primals = {"a": jf.array(X), "b": [jf.array(V)]}, jf.array(2.0)
    tangents = {"b": [jf.array(X)], "a": jf.array(V)}, 0.5
    value, tangent, aux = jf.jvp(f, primals, tangents, has_aux=True)
    assert jf.tree.structure(value) == jf.tree.structure(tangent)
    assert_close(value["y"][0], 2 * X * V)
    assert_close(tangent["y"][0], 2 * V * V + 2 * X * X + X * V / 2)
    assert_close(tangent["fixed"], np.zeros(3))
    assert aux == "note"


def test_auxiliary_arrays_come_out_plain():
    *_, aux = jf.jvp(lambda x: (x, [x * 2]), (jf.array(X),), (jf.array(V),), has_aux=True)
    assert_close(aux[0], 2 * X)


def test_jvp_by_a_module():
    jf.random.seed(0)
    net, direction, x = nn.Linear(3, 2), nn.Linear(3, 2), jf.array(A, jf.float32)
    value, tangent = jf.jvp(lambda net: net(x), (net,), (direction,))
    assert_close(value, net(x))
    assert_close(tangent, direction(x))


def test_higher_derivatives():
    assert_close(derivative(derivative(derivative(jf.sin)))(jf.array(X)), -np.cos(X))


@pytest.mark.parametrize("outer", [derivative, jf.grad, jf.jacobian])
@pytest.mark.parametrize("inner", [derivative, jf.grad, jf.jacobian])
def test_nested_derivatives_keep_their_perturbations_apart(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(jf.array(3.0)).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(x))(jf.array(3.0)).item() == 6


def test_tangents_follow_writes_and_leave_the_given_ones_alone():
    def f(x):
        y = x + 1  # whose tangent equals the argument's
        view = y[::-1]
        y[0] = 7
        y[1:] *= x[:-1]
        return view

    v = jf.array(V)
    _, tangent = jf.jvp(f, (jf.array(X),), (v,))
    assert_close(tangent[::-1], [0, *(V[1:] * X[:-1] + (X[1:] + 1) * V[:-1])])
    assert_close(v, V)


def test_a_write_to_the_given_tangent_does_not_change_the_direction():
    v = jf.array(V)

    def f(x):
        v[...] = 0
        return x * 2

    assert_close(jf.jvp(f, (jf.array(X),), (v,))[1], 2 * V)


def test_many_directions_at_one_point():
    def f(x):
        y = jf.sin(x)
        y[1:] += x[:-1] * y[1:]
        buffer = jf.zeros(4, jf.float64)
        buffer[[3, 0, 1]] = y
        return buffer

    x = jf.array(X)
    columns = jf.vmap(lambda v: jf.jvp(f, (x,), (v,))[1], out_axes=1)(jf.eye(3, dtype=jf.float64))
    assert_close(columns, jf.jacobian(f)(x))


def test_a_write_of_mapped_tangents_into_a_result_of_shared_ones():
    def f(a, b):
        y = a * 2
        y[0] = b[1]
        return y

    x = jf.array(X)
    rows = jf.vmap(lambda v: jf.jvp(f, (x, x), (x, v))[1])(jf.array(A))
    assert_close(rows, [[row[1], *(2 * X[1:])] for row in A])


def test_what_stops_a_tangent():
    def f(x):
        return x * jf.stop_gradient(x) + x.astype(jf.int32) + x[0].item()

    assert_close(derivative(f)(jf.array(X)), X)


def test_where_hides_the_tangent_of_the_other_branch():
    assert_close(
        derivative(lambda x: jf.where(x > 0, jf.sqrt(x), 0))(np.array([-1, 4.0])), [0, 0.25]
    )


def test_what_jvp_refuses():
    x, old = jf.array(X), jf.zeros(3)
    for error, message, *arguments in [
        (TypeError, "must be tuples", jf.sin, x, x),
        (ValueError, r"\(3,\).*\(2,\)", jf.sin, (x,), (x[:2],)),
        (ValueError, "tangents", jf.sin, (x,), (x, x)),
        (ValueError, "tangents", jf.sin, ({"a": x},), ({"b": x},)),
        (TypeError, "Make it a float", jf.sin, (jf.arange(3),), (x,)),
        (jf.TransformError, "Write to a copy", lambda a: a.__iadd__(1), (x,), (x,)),
        (jf.TransformError, "Write to a copy", lambda a: x.__iadd__(1), (x,), (x,)),
        (jf.TransformError, "stop_gradient", old.__iadd__, (x,), (x,)),
        (jf.TransformError, "stop_gradient", lambda a: float(a[0]), (x,), (x,)),
        (jf.TransformError, "stop_gradient", np.asarray, (x,), (x,)),
    ]:
        with pytest.raises(error, match=message):
            jf.jvp(*arguments)
    assert_close(x, X)
    assert not old.any()


def test_a_jacobian_has_the_axes_of_the_output_and_then_of_the_argument():
    assert_close(jf.jacobian(lambda a: a @ X)(jf.array(A)), np.einsum("ij,k->ijk", np.eye(2), X))
    assert_close(
        jf.jacobian(jf.transpose)(jf.array(A)), np.eye(6).reshape(2, 3, 2, 3).swapaxes(0, 1)
    )
    assert jf.jacobian(lambda x: x[:0])(jf.array(X)).shape == (0, 3)
    assert jf.jacobian(lambda x: x.sum() + jf.ones(2))(jf.ones(0)).shape == (2, 0)


def test_a_jacobian_over_trees():
    def f(tree, scale, *, shift):
        return [tree["a"] @ tree["x"] * scale + shift, {"total": tree["x"].sum()}], scale + 1

    tree = {"x": jf.array(X), "a": jf.array(A)}
    jacobian, aux = jf.jacobian(f, (0, 1), has_aux=True)(tree, jf.array(np.array(2.0)), shift=1)
    (by_tree, by_scale), rest = jacobian
    assert_close(by_tree["x"], 2 * A)
    assert_close(by_tree["a"], 2 * np.einsum("ij,k->ijk", np.eye(2), X))
    assert_close(by_scale, A @ X)
    assert_close(rest["total"][0]["x"], np.ones(3))
    assert_close(rest["total"][0]["a"], np.zeros((2, 3)))
    assert aux.item() == 3


def test_a_jacobian_by_a_module():
    jacobian = jf.jacobian(lambda net: net(jf.ones(3)))(nn.Linear(3, 2))
    assert jacobian.bias.tolist() == [[1, 0], [0, 1]]
    assert jacobian.weight.shape == (2, 2, 3)


def test_a_jacobian_belongs_to_one_draw():
    rng = jf.random.default_rng(0)
    noise = jf.random.default_rng(0).random(3)
    assert_close(jf.jacobian(lambda x: x * rng.random(3))(jf.ones(3)), np.diag(noise))


def test_a_jacobian_refuses_an_integer_output():
    with pytest.raises(TypeError, match="has_aux"):
        jf.jacobian(lambda x: (x, x.argmax()))(jf.array(X))


def test_a_hessian_over_trees():
    def f(tree):
        return (jf.sin(tree["x"]) * tree["v"] ** 2).sum(), tree["x"] * 2

    hessian, aux = jf.hessian(f, has_aux=True)({"x": jf.array(X), "v": jf.array(V)})
    assert_close(hessian["x"]["x"], np.diag(-np.sin(X) * V**2))
    assert_close(hessian["x"]["v"], np.diag(2 * np.cos(X) * V))
    assert_close(hessian["v"]["x"], np.diag(2 * np.cos(X) * V))
    assert_close(hessian["v"]["v"], np.diag(2 * np.sin(X)))
    assert_close(aux, 2 * X)


def test_a_hessian_by_two_arguments():
    (by_a, mixed), (transposed, by_b) = jf.hessian(lambda a, b: a @ A @ b, (0, 1))(X[:2], V)
    assert_close(mixed, A)
    assert_close(transposed, A.T)
    assert_close(by_a, np.zeros((2, 2)))
    assert_close(by_b, np.zeros((3, 3)))


def test_hessians_of_rows_agree_with_forward_over_reverse():
    def f(x):
        y = jf.zeros(4, jf.float64)
        y[[0, 2, 3]] = x
        y[1:] *= x[[0, 0, 2]]
        return jf.logsumexp(y / 9) + x.prod()

    hessians = jf.vmap(jf.hessian(f))(jf.array(A))
    for row, hessian in zip(jf.array(A), hessians, strict=True):
        assert_close(hessian @ V, jf.jvp(jf.grad(f), (row,), (jf.array(V),))[1])


def test_nesting_along_its_own_argument_copies_nothing():
    def nested(x, depth):
        return jf.jvp(lambda v: nested(v, depth - 1), (x,), (x,))[1] if depth else x

    x = jf.array([2.0])
    with jf.profile() as profile:
        assert nested(x, 12).tolist() == [2]
    assert sum(row.calls for row in profile.rows) < 12
