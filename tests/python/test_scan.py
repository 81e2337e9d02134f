"""scan against a loop. test_transform_programs.py has it under the other transforms."""

import contextlib

import numpy as np
import pytest
from op_table.data import assert_matches, assert_same_bits

import jiffy as jf
from jiffy import nn

XS = np.arange(8.0).reshape(4, 2)


def decay(carry, x):
    return carry / 2 + x, carry * x


@pytest.mark.parametrize("reverse", [False, True])
def test_outputs_lie_where_their_inputs_did(reverse):
    carry, ys = np.ones(2), np.empty_like(XS)
    for i in range(4)[:: -1 if reverse else 1]:
        carry, ys[i] = decay(carry, XS[i])
    actual = jf.scan(decay, jf.ones(2, jf.float64), jf.array(XS), length=4, reverse=reverse)
    jf.tree.map(assert_matches, actual, (carry, ys))


def test_a_length_without_inputs():
    seen = []
    carry, ys = jf.scan(lambda c, x: (seen.append(x) or c * 2, c), 1, None, 3)
    assert (carry.item(), ys.tolist(), seen) == (8, [1, 2, 4], [None] * 3)


def test_no_outputs():
    carry, ys = jf.scan(lambda c, x: (c + x, None), jf.zeros(2, jf.float64), XS)
    assert_matches(carry, XS.sum(0))
    assert ys is None


def test_no_carry():
    carry, ys = jf.scan(lambda _, x: (None, x[::-1]), None, XS)
    assert carry is None
    assert_matches(ys, XS[:, ::-1])


def test_trees_are_matched_by_key():
    def step(carry, x):
        total = carry["total"] + x[0].sum() * x[1]["sign"]
        return {"count": carry["count"] + 1, "total": total}, (total, {"big": total > 0}, None)

    xs = XS, {"sign": jf.array([1, -1, 1, -1])}
    carry, (totals, flags, nothing) = jf.scan(step, {"total": 0.0, "count": 0}, xs)
    assert_matches(carry["count"], 4)
    assert_matches(carry["total"], -8.0)
    assert_matches(totals, [1.0, -4, 5, -8])
    assert_matches(flags["big"], [True, False, True, False])
    assert nothing is None


def test_a_python_number_as_the_carry_loses_no_precision():
    carry, _ = jf.scan(lambda c, x: (c + x, None), 0.1, jf.zeros(2, jf.float64))
    assert_matches(carry, 0.1)


def test_the_first_step_may_promote_a_carry_that_is_also_the_output():
    _, ys = jf.scan(lambda c, x: (c + x, c), 0.0, jf.array([1.0, 2, 3]))
    assert ys.tolist() == [0, 1, 3]


def test_no_steps():
    def step(carry, x):
        carry += 1
        return carry, {"y": (carry * x).astype(jf.int32)}

    carry, ys = jf.scan(step, jf.ones(2), jf.ones((0, 3, 1)))
    assert carry.tolist() == [1, 1]
    assert (ys["y"].shape, ys["y"].dtype) == ((0, 3, 2), jf.int32)


def test_no_steps_write_nothing():
    count = jf.zeros(())
    with contextlib.suppress(jf.TransformError):
        jf.scan(lambda c, _: (c, count.__iadd__(1)), None, length=0)
    assert count.item() == 0


def test_no_steps_under_transforms():
    def f(x):
        carry, ys = jf.scan(decay, x, jf.ones((0, 2)))
        return 3 * carry.sum() + ys.sum()

    assert jf.vmap(jf.grad(f))(jf.ones((2, 2))).tolist() == [[3, 3]] * 2


def test_an_output_keeps_the_value_of_its_step():
    def step(carry, x):
        carry += x
        return carry, carry

    assert_matches(jf.scan(step, jf.zeros(2, jf.float64), XS)[1], XS.cumsum(0))


def test_stacked_layers():
    jf.random.seed(0)
    layers, x = [nn.Linear(2, 2) for _ in range(3)], jf.ones(2)
    stack = jf.tree.map(lambda *leaves: jf.stack(leaves), *layers)

    def scanned(stack):
        return jf.scan(lambda h, layer: (jf.tanh(layer(h)), None), x, stack)[0].sum()

    def looped(layers):
        return jf.tanh(layers[2](jf.tanh(layers[1](jf.tanh(layers[0](x)))))).sum()

    assert_same_bits(scanned(stack), looped(layers))
    expected = jf.tree.map(lambda *leaves: jf.stack(leaves), *jf.grad(looped)(layers))
    jf.tree.map(np.testing.assert_allclose, jf.grad(scanned)(stack), expected)


@pytest.mark.parametrize("part", ["carry", "output"])
def test_a_buffer_that_a_step_replaces_is_not_dropped(part):
    def holding(count):
        layer = nn.Linear(1, 1)
        layer.register_buffer("count", count)
        return layer

    try:
        if part == "carry":
            last, _ = jf.scan(lambda c, _: (holding(c.count + 1), None), holding(0.0), length=2)
            assert last.count.item() == 2
        else:
            _, stack = jf.scan(lambda c, x: (c, holding(x)), None, jf.arange(2.0))
            assert stack.count.tolist() == [0, 1]
    except (ValueError, jf.TransformError) as refusal:
        assert "count" in str(refusal)


def test_a_carry_that_becomes_traced_after_some_steps():
    def f(x):
        return jf.scan(lambda c, _: ((c[1], c[1] * x), c[0]), (1.0, 1.0), length=4)[1]

    assert jf.vmap(f)(jf.array([2.0, 3])).tolist() == [[1, 1, 2, 4], [1, 1, 3, 9]]
    assert jf.jacobian(f)(jf.array(3.0)).tolist() == [0, 0, 1, 6]
    assert jf.jvp(f, (jf.array(3.0),), (1.0,))[1].tolist() == [0, 0, 1, 6]


def test_each_step_draws_afresh():
    rng, twin = jf.random.default_rng(0), jf.random.default_rng(0)
    _, ys = jf.scan(lambda c, _: (c, rng.random(2)), None, length=3)
    assert_same_bits(ys, jf.stack([twin.random(2) for _ in range(3)]))


def test_the_gradient_of_a_long_scan():
    xs = jf.ones(20000)
    gradient = jf.grad(lambda xs: jf.scan(lambda c, x: (c + x, c), 0.0, xs)[1].sum())(xs)
    assert_same_bits(gradient, jf.arange(20000.0)[::-1])


@pytest.mark.parametrize(
    ("step", "xs", "length", "error", "message"),
    [
        (decay, None, None, ValueError, "give a length"),
        (decay, None, -1, ValueError, "negative"),
        (decay, XS, 3, ValueError, r"length is 3.*\(4, 2\)"),
        (decay, (XS, XS[1:]), None, ValueError, r"length is 4.*\(3, 2\)"),
        (decay, 1.0, None, ValueError, "Capture it"),
        (decay, XS, None, TypeError, "Start from a carry of the final shape"),
        (lambda c, x: c, XS, None, TypeError, r"\(carry, output\)"),
        (lambda c, x: ((c, c), x), XS, None, (TypeError, ValueError), "scan"),
        (lambda c, x: (c + 1, jf.ones(int(c))), XS, None, TypeError, "output must keep"),
        (lambda c, x: (c + 1, x if c else None), XS, None, ValueError, "outputs do not match"),
        (lambda c, x: (c, "text"), XS, None, TypeError, "str"),
    ],
)
def test_refusals(step, xs, length, error, message):
    with pytest.raises(error, match=message):
        jf.scan(step, jf.zeros(()), xs, length)


def test_outputs_follow_a_carry_that_the_first_step_promotes():
    _, before = jf.scan(lambda c, x: (c + x, c), 0, jf.full(3, 0.5))
    assert before.tolist() == [0, 0.5, 1]


def test_an_empty_row_does_not_widen_the_carry_of_the_others():
    def total(row):
        carry, _ = jf.scan(lambda c, x: ((c + x).astype(jf.int32), None), 0.0, row)
        return carry + (2**24 + 1) - 2**24

    rows = jf.Ragged.from_list([[2.0], []])
    assert jf.vmap(total)(rows).tolist() == [total(row).item() for row in rows]


def test_no_steps_promote_the_carry_as_one_would():
    def total(row):
        return jf.scan(lambda c, x: (c + x, None), 2**24 + 1, row)[0] - 2**24

    assert total(jf.zeros(0)).dtype == jf.float32
    rows = jf.Ragged.from_list([[2.0], []])
    assert jf.vmap(total)(rows).tolist() == [total(row).item() for row in rows] == [2, 0]


def test_no_steps_draw_nothing():
    rng = jf.random.default_rng(0)
    jf.scan(lambda c, _: (c, rng.random()), None, length=0)
    assert rng.random() == jf.random.default_rng(0).random()


def test_a_number_may_stand_for_the_carry_at_any_step():
    def step(total, x):
        return (0.0 if x == 0 else total + x), total

    total, before = jf.scan(step, 0.0, jf.array([0.0, 0, 1, 2, 0, 4]))
    assert (total.dtype, before.dtype) == (jf.float32, jf.float32)
    assert (total.item(), before.tolist()) == (4, [0, 0, 0, 1, 3, 0])


@pytest.mark.parametrize("length", [0, 1, 2])
@pytest.mark.parametrize("init", [0, 0.0])
def test_the_dtypes_of_outputs_do_not_depend_on_the_length(init, length):
    def step(total, x):
        return total + x[0], (total, total * 2, x[1] / 2, x[1])

    _, ys = jf.scan(step, init, (jf.ones(length), jf.arange(length)))
    assert [y.dtype for y in ys] == [jf.float32, jf.float32, jf.float64, jf.int64]
    assert ys[1].tolist() == [0, 2][:length]


def test_one_step_writes_once():
    count = jf.zeros(())

    def step(total, x):
        count[...] += 1
        return total + x, total

    assert (jf.scan(step, 0.0, jf.ones(1))[0], count) == (1, 1)
