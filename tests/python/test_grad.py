"""grad, value_and_grad, vjp and stop_gradient, on functions that write to nothing."""

import collections
import dataclasses
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from subprocesses import output_of

import jiffy as jf

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Line:
    slope: object
    intercept: object


def f64(values):
    return jf.array(values, jf.float64)


def sum_of_squares(x):
    return (x * x).sum()


def leak_a_tracer():
    leaked = []
    jf.grad(lambda x: leaked.append(x * 2) or x.sum())(f64([1, 2]))
    return leaked[0]


class TestArguments:
    def test_value_and_grad(self):
        value, gradient = jf.value_and_grad(sum_of_squares)(f64([1, -2]))
        assert (value.shape, value.item(), gradient.tolist()) == ((), 5, [2, -4])

    @pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16, jf.float32, jf.float64], ids=str)
    def test_a_gradient_has_the_dtype_of_its_argument(self, dtype):
        gradient = jf.grad(lambda x: sum_of_squares(x * f64([1, 2])))(jf.asarray([1, 3], dtype))
        assert (gradient.dtype, gradient.tolist()) == (dtype, [2, 24])

    def test_python_floats_and_numpy_values(self):
        by_float, by_array, by_scalar = jf.grad(lambda a, b, c: (a * b * c).sum(), (0, 1, 2))(
            2.0, np.array([1.0, 3.0]), np.float32(5)
        )
        assert (by_float.weak_type, by_float.tolist()) == (True, 20)
        assert (by_array.dtype, by_array.tolist()) == (jf.float64, [10, 10])
        assert (by_scalar.dtype, by_scalar.tolist()) == (jf.float32, 8)

    def test_a_gradient_has_the_structure_of_its_argument(self):
        def loss(tree):
            assert tree["none"] is None
            point, line = tree["shapes"]
            return point.x * point.y[0] + line.slope * 7 + line.intercept["b"] * tree["one"][0]

        shapes = [Point(2.0, [3.0]), Line(f64(1), collections.OrderedDict(b=4.0))]
        grads = jf.grad(loss)({"shapes": shapes, "none": None, "one": (5.0,), "empty": []})
        assert list(grads) == ["shapes", "none", "one", "empty"]
        assert (grads["none"], grads["empty"]) == (None, [])
        point, line = grads["shapes"]
        containers = [grads["shapes"], point, point.y, line, line.intercept, grads["one"]]
        assert list(map(type, containers)) == [
            list,
            Point,
            list,
            Line,
            collections.OrderedDict,
            tuple,
        ]
        leaves = [point.x, point.y[0], line.slope, line.intercept["b"], grads["one"][0]]
        assert [leaf.item() for leaf in leaves] == [3, 2, 7, 5, 4]
        assert shapes[0] == Point(2.0, [3.0])
        assert shapes[1].intercept == {"b": 4.0}

    @pytest.mark.parametrize(
        ("argnums", "expected"), [(1, 10), (-1, 6), ((0,), [15]), ([2, 0], [6, 15]), ((), [])]
    )
    def test_argnums(self, argnums, expected):
        result = jf.grad(lambda a, b, c: a * b * c, argnums)(2.0, 3.0, 5.0)
        assert isinstance(result, jf.Array if isinstance(argnums, int) else tuple)
        assert jf.asarray(result).tolist() == expected

    def test_other_arguments_are_passed_as_they_are(self):
        marker = object()

        def loss(first, x, *, scale):
            assert first is marker
            return x * scale

        assert jf.grad(loss, 1)(marker, 1.0, scale=3).item() == 3

    def test_one_array_in_several_places_is_several_variables(self):
        x = f64(3)
        assert [g.item() for g in jf.grad(lambda a, b: a * a * b, (0, 1))(x, x)] == [18, 9]
        assert [g.item() for g in jf.grad(lambda ab: ab[0] * ab[0] * ab[1])([x, x])] == [18, 9]
        assert jf.grad(lambda a: a * x)(x).item() == 3

    @pytest.mark.parametrize(
        "view",
        [
            lambda x: x.T,
            lambda x: x[1],
            lambda x: x[::-1, 1::2],
            lambda x: x[:0],
            lambda x: jf.broadcast_to(x[0], (2, 4)),
        ],
    )
    def test_an_argument_may_be_any_view(self, view):
        x = view(jf.arange(12.0).reshape(3, 4))
        expected = 2 * np.array(x)
        expected[..., 0] = 0
        gradient = jf.grad(lambda x: sum_of_squares(x[..., 1:]))(x)
        np.testing.assert_array_equal(np.asarray(gradient), expected, strict=True)

    def test_what_the_result_does_not_depend_on_gets_zeros(self):
        assert jf.grad(lambda x, y: y.sum())(jf.ones(2), jf.ones(3)).tolist() == [0, 0]
        assert jf.grad(lambda x: 1.5)(jf.ones(2)).tolist() == [0, 0]

    def test_an_unused_branch_cannot_poison_the_gradient(self):
        assert jf.grad(lambda x: (jf.sqrt(x - 5), x * 2)[1])(1.0).item() == 2

    def test_has_aux(self):
        def loss(x):
            return sum_of_squares(x), {"double": x * 2, "best": x.argmax(), "note": "fine"}

        x = f64([1, 2])
        gradient, first = jf.grad(loss, has_aux=True)(x)
        (value, second), same = jf.value_and_grad(loss, has_aux=True)(x)
        output, pull, third = jf.vjp(loss, x, has_aux=True)
        assert value.item() == output.item() == 5
        assert gradient.tolist() == same.tolist() == pull(1.0)[0].tolist() == [2, 4]
        for aux in (first, second, third):
            assert (aux["double"].tolist(), aux["best"].item(), aux["note"]) == ([2, 4], 1, "fine")

    @pytest.mark.parametrize(
        ("call", "error", "message"),
        [
            (lambda: jf.grad(3), TypeError, "expected a function"),
            (lambda: jf.grad(jf.sin, "0"), TypeError, "argnums"),
            (lambda: jf.grad(jf.sin, 1)(1.0), TypeError, "argument 1"),
            (lambda: jf.grad(jf.sin, (0, -1))(1.0), ValueError, "twice"),
            (lambda: jf.grad(jf.sin)(1), TypeError, "int64"),
            (lambda: jf.grad(len)({"a": 1.0, "name": "text"}), TypeError, "name, got str"),
            (lambda: jf.grad(jf.sin)(jf.ones(2)), TypeError, r"shape \(2,\)"),
            (lambda: jf.grad(jf.argmax)(jf.ones(2)), TypeError, "int64"),
            (lambda: jf.grad(lambda x: None)(1.0), TypeError, "NoneType"),
            (lambda: jf.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
            (lambda: jf.grad(jf.sin, has_aux=True)(1.0), TypeError, "pair"),
        ],
    )
    def test_misuse_is_explained(self, call, error, message):
        with pytest.raises(error, match=f"grad: .*{message}"):
            call()

    def test_a_tree_that_holds_itself_is_refused(self):
        tree = [1.0]
        tree.append(tree)
        with pytest.raises(ValueError, match="nested"):
            jf.grad(lambda tree: tree[0])(tree)


class TestNesting:
    def test_any_order(self):
        def derivative(x):
            return x * x * x * x * x

        values = []
        for _ in range(6):
            derivative = jf.grad(derivative)
            values.append(derivative(f64(2)).item())
        assert values == [80, 160, 240, 240, 120, 0]

    def test_hessian_vector_product(self):
        def loss(x):
            return x[0] * x[0] * x[1] + x[1] ** 3  # its Hessian at (2, 3) is [[6, 4], [4, 18]]

        assert jf.grad(lambda x: jf.grad(loss)(x) @ f64([1, 10]))(f64([2, 3])).tolist() == [46, 184]

    @pytest.mark.parametrize(
        ("function", "expected"),
        [
            (lambda x: x * jf.grad(lambda y: x + y)(1.0), 1),
            (lambda x: x * jf.grad(lambda y: x + y)(x), 1),
            (lambda x: x * jf.grad(lambda y: x * y)(1.0), 6),
            (lambda x: x * jf.grad(lambda y: x * y * y)(x), 54),
            (lambda x: x + jf.grad(lambda y: x * x)(x), 1),
            (lambda x: jf.value_and_grad(lambda y: x * x)(1.0)[0], 6),
            (lambda x: jf.value_and_grad(lambda y: x * y * y)(x)[0], 27),
            (lambda x: jf.grad(lambda y: (y, x * y), has_aux=True)(x)[1], 6),
            (lambda x: jf.grad(lambda y: jf.grad(lambda z: x * x * y * z)(y))(x), 6),
            (lambda x: jf.grad(lambda y: jf.asarray([x, y, x * y]).prod())(x), 54),
        ],
    )
    def test_an_inner_function_may_close_over_an_outer_tracer(self, function, expected):
        assert jf.grad(function)(3.0).item() == expected

    def test_through_steps_of_gradient_descent(self):
        def distance_after_training(rate):
            w = f64(1)
            for _ in range(3):
                w = w - rate * jf.grad(lambda w: w * w / 2)(w)
            return w  # (1 - rate) ** 3

        assert jf.grad(distance_after_training)(f64(0.5)).item() == -0.75


class TestPullbacks:
    def test_trees_in_and_out(self):
        def function(a, b):
            return {"product": a * b["b"], "rest": (a, None, jf.ones(1))}

        output, pull = jf.vjp(function, f64([1, 2]), {"b": f64(3)})
        assert output["product"].tolist() == [3, 6]
        by_a, by_b = pull({"rest": (f64([100, 200]), None, jf.ones(1)), "product": f64([1, 10])})
        assert (by_a.tolist(), by_b["b"].item()) == ([103, 230], 21)

    def test_repeated_calls_are_independent(self):
        _, pull = jf.vjp(lambda x: x * x[::-1] + x, f64([2, 3]))
        seeds = jf.eye(2, dtype=jf.float64)
        rows = [pull(seeds[i])[0] for i in (0, 1, 0)]
        assert [row.tolist() for row in rows] == [[4, 2], [3, 3], [4, 2]]
        assert seeds.tolist() == [[1, 0], [0, 1]]

    def test_outputs_that_overlap(self):
        _, pull = jf.vjp(lambda x: (x, x, x[1:]), f64([1, 2]))
        ones = f64([1, 1])
        assert pull((ones, ones, f64([10])))[0].tolist() == [2, 12]
        assert ones.tolist() == [1, 1]

    def test_a_python_float_cotangent_keeps_the_precision_of_its_output(self):
        _, pull = jf.vjp(lambda x: x * x, f64(1))
        assert pull(0.1)[0].item() == 0.2

    def test_an_older_pullback_under_grad(self):
        _, pull = jf.vjp(lambda x: x[1:] * x[:-1], f64([2, 3, 5]))
        product = jf.grad(lambda c: pull(c)[0] @ f64([1, 10, 100]))
        assert product(f64([7, 7])).tolist() == product(f64([0, 0])).tolist() == [23, 350]

    def test_a_pullback_made_under_grad(self):
        def twice(x):
            _, pull = jf.vjp(lambda y: y * y * y, x)
            return pull(x)[0] + pull(f64(1))[0]  # 3 x^3 + 3 x^2

        assert jf.grad(twice)(f64(2)).item() == 48

    def test_a_pullback_that_outlives_the_tracers_it_saved_raises(self):
        pulls = []
        jf.grad(lambda x: pulls.append(jf.vjp(lambda y: y * y, x)[1]) or x)(1.0)
        with pytest.raises(jf.TransformError, match="has returned"):
            pulls[0](1.0)

    def test_wrong_cotangents(self):
        _, pull = jf.vjp(lambda x: (x * 2, x.sum()), f64([1, 2]))
        with pytest.raises(ValueError, match=r"vjp: .*\(2,\).*\(3,\)"):
            pull((f64([1, 1, 1]), 1.0))
        with pytest.raises(ValueError, match="expected 2 entries, got 1"):
            pull((f64([1, 1]),))
        with pytest.raises(TypeError, match="one argument"):
            pull(f64([1, 1]), 1.0)
        assert pull((f64([1, 0]), 1.0))[0].tolist() == [3, 1]

    @pytest.mark.parametrize(
        "function",
        [lambda a, b: a + b, lambda a, b: a, lambda a, b: (a + b).T.T, lambda a, b: a * b],
    )
    def test_results_alias_nothing(self, function):
        a, b, cotangent = jf.ones((2, 2)), jf.ones((2, 2)), jf.ones((2, 2))
        output, pull = jf.vjp(function, a, b)
        gradients = jf.grad(lambda a, b: function(a, b).sum(), (0, 1))(a, b)
        results = [np.asarray(x) for x in (*pull(cotangent), *pull(cotangent), *gradients)]
        others = [np.asarray(x) for x in (a, b, cotangent, output)]
        assert all(x.flags.writeable and x.flags.c_contiguous for x in results)
        pairs = [*itertools.combinations(results, 2), *itertools.product(results, others)]
        assert not any(np.shares_memory(x, y) for x, y in pairs)


class TestTracers:
    def test_control_flow_sees_values(self):
        def halve_until_small(x):
            while x > 1:
                x = x / 2
            return x if x else -x

        assert [jf.grad(halve_until_small)(x).item() for x in (0.0, 0.5, 5.0)] == [-1, 1, 0.125]

    @pytest.mark.parametrize(
        ("stop", "expected"), [(jf.stop_gradient, 3), (jf.Array.item, 3), (int, 3), (bool, 1)]
    )
    def test_what_stops_a_gradient_stops_every_order(self, stop, expected):
        first = jf.grad(lambda x: x * stop(x))
        assert (first(3.0).item(), jf.grad(first)(3.0).item()) == (expected, 0)

    def test_stop_gradient_of_a_tree_may_be_kept(self):
        kept = {}

        def loss(x):
            kept.update(jf.stop_gradient({"a": [x * 2], "name": "n"}))
            return x * kept["a"][0]

        assert jf.grad(loss)(3.0).item() == 6
        assert (float(kept["a"][0]), kept["name"]) == (6, "n")

    @pytest.mark.parametrize(
        "escape",
        [
            float,
            complex,
            math.exp,
            memoryview,
            pickle.dumps,
            jf.Array.tolist,
            jf.Array.tobytes,
            jf.arange,
            np.asarray,
            np.exp,
            np.float64,
            lambda x: np.array([x, x]),
            lambda x: np.zeros(2).__iadd__(x),
            lambda x: x[None].tolist(),
        ],
    )
    def test_what_would_lose_a_gradient_raises(self, escape):
        escape(f64(2))
        with pytest.raises(jf.TransformError, match=r"traced by grad.*stop_gradient"):
            jf.grad(lambda x: escape(x * 1))(f64(2))

    def test_a_tracer_can_be_printed(self):
        def loss(x):
            y = jf.zeros(2)
            y[1] = x * 2
            assert (str(y), f"{x:.2f}") == ("[0. 3.]", "1.50")
            return x

        assert jf.grad(loss)(1.5).item() == 1

    @pytest.mark.parametrize("convert", [jf.asarray, jf.array])
    def test_lists_of_tracers_are_stacked(self, convert):
        def loss(x):
            matrix = convert([[0.1, x[0]], x * x, (x[1], 7)])
            assert (matrix.dtype, matrix[0, 0].item()) == (jf.float64, 0.1)
            return (matrix * f64([[1, 10], [100, 1000], [10000, 5]])).sum()

        assert jf.grad(loss)(f64([2, 3])).tolist() == [410, 16000]

    def test_a_list_of_tracers_is_an_operand(self):
        assert jf.grad(lambda x: jf.sum([1, x, x * x]) + (x * [x, 2]).sum())(3.0).item() == 15

    def test_numpy_on_the_left_keeps_the_gradient(self):
        def loss(x):
            return (np.float32(3) * x).sum() + np.array([10.0, 20.0]) @ x

        assert jf.grad(loss)(f64([1, 2])).tolist() == [13, 23]

    @pytest.mark.parametrize(
        "use",
        [
            lambda x: x + 1,
            lambda x: x[0],
            lambda x: x[:1].item(),
            lambda x: x.__setitem__(0, 1),
            lambda x: jf.asarray([x]),
            lambda x: jf.copyto(f64([0, 0]), x),
            lambda x: jf.grad(lambda y: (x * y).sum())(1.0),
            lambda x: jf.vjp(lambda y: x, 1.0),
            jf.grad(jf.sum),
            jf.stop_gradient,
            jf.nonzero,
            jf.Array.tolist,
            np.asarray,
        ],
    )
    def test_a_leaked_tracer_raises(self, use):
        with pytest.raises(jf.TransformError, match="grad that has returned"):
            use(leak_a_tracer())

    @pytest.mark.threaded
    def test_a_tracer_on_another_thread_raises(self):
        def loss(x):
            with ThreadPoolExecutor(1) as pool:
                with pytest.raises(jf.TransformError, match="another thread"):
                    pool.submit(jf.square, x).result()
                return x * pool.submit(jf.grad(jf.square), jf.stop_gradient(x)).result()

        assert jf.grad(loss)(3.0).item() == 6

    @pytest.mark.threaded
    def test_a_pullback_may_be_called_on_another_thread(self):
        _, pull = jf.vjp(jf.square, f64(3))
        with ThreadPoolExecutor(2) as pool:
            assert [g.item() for (g,) in pool.map(pull, [1.0, 2.0, 3.0])] == [6, 12, 18]

    def test_an_exception_leaves_everything_usable(self):
        def fail(x):
            raise KeyError(sum_of_squares(x).item())

        def recover(x):
            with pytest.raises(KeyError):
                jf.grad(fail)(x * 2)
            with pytest.raises(ValueError, match="broadcast"):
                x + jf.ones(3)
            return sum_of_squares(x)

        x = f64([1, 2])
        with pytest.raises(KeyError, match="5"):
            jf.grad(jf.grad(fail))(x)
        x += 1
        assert jf.grad(recover)(x).tolist() == [4, 6]

    def test_endless_nesting_is_a_recursion_error(self):
        script = """
            import jiffy as jf
            def descend(x):
                return jf.grad(descend)(x * 2)
            try:
                descend(jf.ones(()))
            except RecursionError:
                print(jf.grad(jf.square)(3.0).item())
        """
        assert output_of(script) == ["6.0"]


class TestKnownPitfalls:
    @pytest.mark.parametrize(
        ("function", "x", "expected"),
        [
            (lambda x: (x[[2, 0, 2]] * [1, 10, 100]).sum(), [1, 1, 1], [10, 0, 101]),
            (jf.prod, [3, 0, 5], [0, 15, 0]),
            (jf.prod, [0, 0, 5], [0, 0, 0]),
            (lambda x: x**2, 0, 0),
            (lambda x: x**0, 0, 0),
            (jf.grad(lambda x: x**2), 0, 2),
            (lambda x: jf.grad(jf.prod)(x)[0], [3, 0, 5], [0, 5, 0]),
            (lambda x: jf.log_softmax(x)[0], [1, -math.inf, 1], [0.5, 0, -0.5]),
        ],
    )
    def test_gradient(self, function, x, expected):
        gradient = jf.grad(function)(jf.asarray(x, jf.float32))
        np.testing.assert_allclose(np.asarray(gradient), expected, rtol=1e-6)

    def test_long_graphs_do_not_overflow_the_stack(self):
        script = """
            import jiffy as jf
            def additions(y):
                for _ in range(1_000_000):
                    y = y + 1
                return y
            def views(y):
                for _ in range(1_000_001):
                    y = y[::-1]
                return y[0]
            print(*(v.item() for v in jf.value_and_grad(additions)(0.0)))
            print(*jf.grad(views)(jf.ones(2)).tolist())
        """
        assert output_of(script) == ["1000000.0", "1.0", "0.0", "1.0"]
