"""Writes under grad: they reach every view, and never spoil a value that a derivative needs."""

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import nn, optim


def f64(values):
    return jf.array(values, jf.float64)


WRITES = {
    "element": lambda target, value: target.__setitem__(0, value),
    "slice": lambda target, value: target.__setitem__(slice(1, None), value),
    "indices": lambda target, value: target.__setitem__([1, 0], value),
    "mask": lambda target, value: target.__setitem__([True, False], value),
    "operator": lambda target, value: target.__iadd__(value),
    "view": lambda target, value: target[::-1].__imul__(value),
    "out": lambda target, value: jf.negative(value, out=target),
    "reduction": lambda target, value: jf.sum(jf.full((3, 2), value), 0, out=target),
    "copyto": jf.copyto,
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


class TestWritesAreDifferentiated:
    def test_an_update_of_a_slice(self):
        def loss(x, v):
            y = x * 1
            y[1:] += v
            return (y * y).sum()

        by_x, by_v = jf.grad(loss, (0, 1))(f64([1, 2, 3]), f64(10))
        assert (by_x.tolist(), by_v.item()) == ([2, 24, 26], 50)

    def test_filling_a_fresh_buffer_reaches_views_made_before(self):
        def loss(x):
            buffer = jf.zeros((2, 2))
            column = buffer.T[1]
            buffer[0] = x
            buffer[1, 1] = x[0] * x[1]
            return column @ [1, 10]

        value, gradient = jf.value_and_grad(loss)(jf.asarray([2.0, 3.0]))
        assert (value.item(), gradient.tolist()) == (63, [30, 21])

    def test_only_the_last_write_to_a_place_counts(self):
        def loss(x, v):
            y = x.copy()
            y[[1, 1]] = v
            return (y * [2, 3, 5]).sum()

        by_x, by_v = jf.grad(loss, (0, 1))(jf.ones(3), jf.ones(2))
        assert (by_x.tolist(), by_v.tolist()) == ([2, 0, 5], [0, 3])

    @pytest.mark.parametrize("index", [1, slice(1, 2), [1], [False, True, False]], ids=str)
    def test_a_constant_clears_the_gradient(self, index):
        def loss(x):
            y = x * 2
            y[index] = 7
            return y.sum()

        assert jf.grad(loss)(jf.ones(3)).tolist() == [2, 0, 2]

    def test_overlapping_operands_act_as_if_copied(self):
        def loss(x):
            y = x.copy()
            y[1:] = y[:-1]
            y *= y[::-1]  # [x0 x1, x0 x0, x1 x0]
            return y @ f64([1, 10, 100])

        assert jf.grad(loss)(f64([2, 3, 5])).tolist() == [343, 202, 0]

    def test_a_buffer_of_another_dtype(self):
        def loss(x):
            narrow, whole = jf.zeros(2, jf.float16), jf.zeros(2, jf.int32)
            narrow[...] = x
            whole[...] = x
            return (narrow * whole).sum()

        gradient = jf.grad(loss)(f64([2.5, 3.5]))
        assert (gradient.dtype, gradient.tolist()) == (jf.float64, [2, 3])

    def test_a_write_to_a_stopped_copy_leaves_the_original(self):
        def loss(x):
            y = x * 1
            jf.stop_gradient(y)[...] = 0
            return y @ y

        assert jf.grad(loss)(f64([1, 2])).tolist() == [2, 4]

    def test_a_buffer_takes_tracers_of_two_levels_in_either_order(self):
        def outer(x, order):
            def inner(y):
                buffer = jf.zeros(2)
                for i in order:
                    buffer[i] = (x * x, y)[i]
                return buffer[0] * buffer[1]

            return jf.grad(inner)(1.0)

        assert [jf.grad(outer)(3.0, order).item() for order in ([0, 1], [1, 0])] == [6, 6]

    def test_an_inner_function_may_write_an_outer_tracer_to_an_outer_buffer(self):
        def outer(x):
            buffer = jf.ones(1)

            def inner(y):
                result = (buffer * y).sum()
                buffer[0] = x * x
                return result

            return x * jf.grad(inner)(1.0) + buffer[0]

        assert jf.grad(outer)(3.0).item() == 7

    def test_a_failed_write_is_not_recorded(self):
        def loss(x):
            y = x * 2
            with pytest.raises(IndexError):
                y[[0, 9]] = x
            return y @ y

        assert jf.grad(loss)(f64([1, 2])).tolist() == [8, 16]


class TestSavedValues:
    def test_squaring_in_place(self):
        def fourth_power(x):
            y = x.copy()
            y *= y
            y *= y
            return y

        first = jf.grad(fourth_power)
        second = jf.grad(first)
        assert [f(f64(3)).item() for f in (first, second, jf.grad(second))] == [108, 108, 72]

    @each_write
    def test_an_overwritten_input(self, write):
        def loss(x):
            h = x * 1
            result = (h * h).sum()
            write(h, 9.0)
            return result

        assert jf.grad(loss)(f64([1, 4])).tolist() == [2, 8]

    def test_an_input_overwritten_through_a_view(self):
        def loss(x):
            h = x * 1
            result = (h * h).sum()
            h[::-1][0] = 0
            return result

        assert jf.grad(loss)(jf.asarray([1.0, 4.0])).tolist() == [2, 8]

    @each_write
    def test_an_overwritten_primal_constant_and_output(self, write):
        x, constant = f64([4, 16]), f64([3, 5])
        (product, root), pull = jf.vjp(lambda x: (x * x * constant, jf.sqrt(x)), x)
        for target in (x, constant, product, root):
            write(target, 9.0)
        assert pull((f64([1, 1]), f64([1, 1])))[0].tolist() == [24.25, 160.125]

    def test_a_constant_is_saved_anew_after_each_change(self):
        weight = f64([0])

        def loss(x):
            total = 0
            for value in (1, 10, 100):
                weight[0] = value
                total = total + (x * weight + x * weight).sum()
            return total

        assert jf.grad(loss)(f64([1])).tolist() == [222]

    @pytest.mark.parametrize("library", [jf, np], ids=["jiffy", "numpy"])
    def test_overwritten_indices_and_masks(self, library):
        indices, mask = library.asarray([0, 0]), library.asarray([True, False, False])

        def function(x):
            y = x.copy()
            y[indices] = 0
            return x[indices].sum() + 10 * jf.where(mask, x, 0).sum() + 100 * y.sum()

        _, pull = jf.vjp(function, jf.ones(3))
        indices[...] = 2
        mask[...] = True
        assert pull(1.0)[0].tolist() == [12, 100, 100]

    def test_a_recurrence_in_one_buffer(self):
        rng = np.random.default_rng(0)
        w, states = rng.normal(size=(3, 3)), [rng.normal(size=3)]
        for _ in range(5):
            states.append(np.tanh(states[-1] @ w))
        expected, cotangent = np.zeros((3, 3)), np.zeros(3)
        for t in range(5, 0, -1):
            before_tanh = (cotangent + 1) * (1 - states[t] ** 2)
            expected += np.outer(states[t - 1], before_tanh)
            cotangent = w @ before_tanh

        def loss(w):
            h = jf.zeros((6, 3), jf.float64)
            h[0] = states[0]
            for t in range(1, 6):
                h[t] = jf.tanh(h[t - 1] @ w)
            return h.sum()

        np.testing.assert_allclose(np.asarray(jf.grad(loss)(f64(w))), expected, rtol=1e-11)

    @pytest.mark.parametrize(
        "update",
        [
            lambda layer, other: optim.AdamW(layer, lr=1.0).step(other),
            lambda layer, other: optim.polyak(layer, other, 0.5),
        ],
        ids=["AdamW", "polyak"],
    )
    def test_an_update_between_vjp_and_its_pullback(self, update):
        layer = nn.Linear(2, 1, rng=jf.random.default_rng(0))
        before = layer.weight.tolist()
        _, pull = jf.vjp(lambda layer, x: layer(x).sum(), layer, jf.ones((1, 2)))
        update(layer, nn.Linear(2, 1, rng=jf.random.default_rng(1)))
        assert layer.weight.tolist() != before
        assert pull(1.0)[1].tolist() == before

    def test_numpy_overwrites_its_own_array(self):
        n, primal = np.array([3.0, 5.0]), np.array([1.0, 2.0])
        _, pull = jf.vjp(lambda w: (w * w * jf.asarray(n)).sum(), primal)
        n[:] = 0
        primal[:] = 0
        assert pull(1.0)[0].tolist() == [6, 20]

    @pytest.mark.parametrize("export_first", [True, False])
    @pytest.mark.parametrize(
        "export", [np.asarray, memoryview, lambda x: jf.asarray(np.asarray(x))]
    )
    def test_a_write_through_an_export(self, export, export_first):
        x, constant = f64([1, 2]), f64([3, 5])
        exports = [export(x), export(constant[::-1])] if export_first else None
        _, pull = jf.vjp(lambda x: (x * x * constant).sum(), x)
        for exported in exports or [export(x), export(constant[::-1])]:
            exported[0] = 0.0
        assert (x.tolist(), constant.tolist()) == ([0, 2], [3, 0])
        assert pull(1.0)[0].tolist() == [6, 20]

    def test_numpy_overwrites_a_value_saved_under_two_levels(self):
        n = np.array([2.0])

        def first_derivative(x):
            _, pull = jf.vjp(lambda y: (y * y * y).sum(), x)
            n[:] = 0
            return pull(1.0)[0].sum()

        assert [v.sum().item() for v in jf.value_and_grad(first_derivative)(n)] == [12, 12]


class TestRefusedWrites:
    @each_write
    @pytest.mark.parametrize("by_another_name", [False, True])
    def test_to_a_differentiated_argument(self, write, by_another_name):
        x = f64([1, 2])
        with pytest.raises(jf.TransformError, match=r"being differentiated.*copy"):
            jf.grad(lambda tracer: write(x if by_another_name else tracer, 9.0))(x)
        assert x.tolist() == [1, 2]
        write(x, 9.0)
        assert x.tolist() != [1, 2]

    def test_the_neighbours_of_an_argument_may_be_written(self):
        rows = f64([[1, 2], [3, 4]])

        def loss(x):
            result = x @ x
            rows[1] = 0
            return result

        assert jf.grad(loss)(rows[0]).tolist() == [2, 4]

    @each_write
    def test_of_a_tracer_to_an_older_array(self, write):
        old = f64([1, 2])
        with pytest.raises(jf.TransformError, match=r"made before.*stop_gradient"):
            jf.grad(lambda x: write(old, x))(f64(9))
        assert old.tolist() == [1, 2]
        jf.grad(lambda x: (write(old, jf.stop_gradient(x)), x)[1])(f64(9))
        assert old.tolist() != [1, 2]

    def test_of_an_inner_tracer_to_an_outer_array(self):
        def outer(x):
            y = x.copy()
            with pytest.raises(jf.TransformError, match="made before"):
                jf.grad(lambda z: jf.copyto(y, z))(5.0)
            return y * y

        assert jf.grad(outer)(3.0).item() == 6

    def test_of_a_tracer_to_memory_that_numpy_sees(self):
        def loss(x):
            ours = jf.zeros(1)
            exported = np.asarray(ours)
            for target in (ours, jf.asarray(np.zeros(1))):
                with pytest.raises(jf.TransformError, match="shares memory"):
                    target[0] = x
            del exported
            ours[0] = x
            return ours[0] * 2

        assert jf.grad(loss)(1.0).item() == 2

    def test_to_a_broadcast_tracer(self):
        with pytest.raises(ValueError, match="read-only"):
            jf.grad(lambda x: jf.broadcast_to(x * 1, (3,)).__iadd__(1))(1.0)

    def test_a_buffer_that_took_a_tracer_cannot_outlive_the_call(self):
        kept = []

        def loss(x):
            kept.append(jf.zeros(2))
            kept[0][0] = x
            return x

        jf.grad(loss)(1.0)
        with pytest.raises(jf.TransformError, match="has returned"):
            kept[0].tolist()


@pytest.mark.parametrize(
    "step",
    [
        "total = total + x[i] * x[i]",
        "total = total + (x[[i]] * x[i : i + 1]).sum()",
        "y[i] = x[i] * x[i]",
        "y[[i]] = x[i] * x[i]",
        "y[i] = x[i]; y[i : i + 1] *= y[i : i + 1]",
    ],
)
def test_indexing_in_a_loop_costs_only_what_it_touches(step):
    # One pass over the whole array for each step would move terabytes, and so time out.
    script = f"""
        import jiffy as jf
        size, steps = 2_000_000, 25_000
        def loss(x):
            total, y = 0, jf.zeros(size, jf.float64)
            for i in range(steps):
                {step}
            return total + y.sum()
        def size_of_gradient(x):
            return jf.square(jf.grad(loss)(x)).sum()
        value, gradient = jf.value_and_grad(size_of_gradient)(jf.ones(size, jf.float64))
        print(value.item() / steps, gradient.sum().item() / steps)
    """
    assert output_of(script) == ["4.0", "8.0"]


def test_an_argument_keeps_its_value_when_numpy_writes_to_it():
    shared = np.array([1.0, 2.0])

    def f(x):
        shared[:] *= 3
        return (x * x).sum()

    assert jf.grad(f)(jf.asarray(shared)).tolist() == [2, 4]


def test_shared_weights_used_in_a_loop_are_kept_once():
    # In a new process, since copies would fit unseen in what earlier tests left in the cache.
    script = """
        import numpy as np, jiffy as jf
        weights = jf.asarray(np.eye(300, dtype=np.float32))

        def f(h):
            for _ in range(100):
                h = weights @ h
            return h.sum()

        before = jf.memory_stats()["reserved_bytes"]
        _, pullback = jf.vjp(f, jf.ones(300))
        print((jf.memory_stats()["reserved_bytes"] - before) / weights.nbytes)
        print(pullback(1.0)[0].tolist() == [1] * 300)
    """
    copies, is_right = output_of(script)
    assert float(copies) < 10
    assert is_right == "True"
