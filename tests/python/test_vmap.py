"""vmap's axes, trees, writes, random draws and refusals. test_op_transforms.py has the ops."""

import collections
import itertools

import numpy as np
import pytest
from compiled_calls import is_replayed
from op_table.data import assert_matches, assert_same_bits, case, seeded

import jiffy as jf
from jiffy import nn

Pair = collections.namedtuple("Pair", "first second")


def numbers(*shape, salt=0):
    return seeded(shape, salt).uniform(-1, 1, shape)


def assert_close(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(range(-3, 3), repeat=2)))
def test_any_axis_in_and_out(source, target):
    x = numbers(2, 3, 4)
    expected = np.stack([row.T[::-1] * 2 for row in np.moveaxis(x, source, 0)], target)
    assert_matches(jf.vmap(lambda row: row.T[::-1] * 2, source, target)(jf.array(x)), expected)


def test_axes_may_be_prefixes_of_trees():
    a, b, c = numbers(3, 2), numbers(2, 3), numbers(2)

    def f(tree, scale):
        total = tree["a"][0] + tree["a"][1] + tree["pair"].first * tree["pair"].second
        return {"z": (total, total * scale), "shared": tree["pair"].second, "nothing": None}

    tree = jf.tree.map(jf.array, {"pair": Pair(b, c), "a": [a, a]})
    out_axes = {"shared": None, "z": (0, 1), "nothing": None}
    result = jf.vmap(f, ({"a": 0, "pair": Pair(1, None)}, None), out_axes)(tree, 2)
    assert list(result) == ["z", "shared", "nothing"]
    assert_close(result["z"][0], 2 * a + b.T * c)
    assert_close(result["z"][1], 2 * (2 * a + b.T * c).T)
    assert_matches(result["shared"], c)


def test_keywords_are_mapped_and_shared_arguments_may_be_anything():
    x, y = numbers(2, 3), numbers(3, 2)
    mapped = jf.vmap(lambda x, name, *, y: getattr(jf, name)(x, y), (1, None))
    assert_matches(mapped(x, "subtract", y=y), x.T - y)


def test_a_result_that_no_row_affects_has_rows_of_its_own():
    shared = jf.zeros(2)
    rows, number = jf.vmap(lambda: (shared, 1.5), axis_size=3)()
    rows[0] = 1
    assert rows.tolist() == [[1, 1], [0, 0], [0, 0]]
    assert (shared.tolist(), number.tolist()) == ([0, 0], [1.5] * 3)


def test_an_inner_function_may_capture_an_outer_row():
    x, y = numbers(2), numbers(3)
    table = jf.vmap(lambda a: jf.vmap(lambda b: (a - b, a, jf.array([a, b])))(y))(x)
    a, b = np.meshgrid(x, y, indexing="ij")
    for actual, expected in zip(table, [a - b, a, np.stack([a, b], -1)], strict=True):
        assert_matches(actual, expected)


# For an array of shape (3, 4, 2), given a 0-d index and a vector of two.
SUBSCRIPTS = {
    "0-d": lambda i, v: i,
    "vector": lambda i, v: v,
    "later axis": lambda i, v: (slice(None), v),
    "last axis": lambda i, v: (..., i),
    "adjacent": lambda i, v: (slice(1, None), v, i),
    "separated": lambda i, v: (v, slice(None, None, -2), i),
    "beside a number": lambda i, v: (1, slice(None), v),
    "outer": lambda i, v: (v[:, None], v),
    "new axes": lambda i, v: (None, v, None, [0, 3]),
    "beside a mask": lambda i, v: ([True, False, True], v),
}


@pytest.mark.parametrize("name", SUBSCRIPTS)
def test_reading_and_writing_by_indices(name):
    def f(x, i, v, value):
        subscript = SUBSCRIPTS[name](i, v)
        assigned, added = x.copy(), x.copy()
        assigned[subscript] = value
        added[subscript] += value * x[subscript]
        return x[subscript], assigned, added

    indices = np.array([1, -2, 0]), np.array([[0, 1], [-1, 0], [1, 1]])
    batches = numbers(3, 3, 4, 2), *indices, numbers(3)
    for axes in list(itertools.product([0, None], repeat=4))[:-1]:
        given = [x if axis == 0 else x[0, ...] for x, axis in zip(batches, axes, strict=True)]
        rows = [
            f(*(x[row, ...] if axis == 0 else x for x, axis in zip(given, axes, strict=True)))
            for row in range(3)
        ]
        with case(axes):
            results = jf.vmap(f, axes)(*map(jf.array, given))
            for actual, *expected in zip(results, *rows, strict=True):
                assert_matches(actual, np.stack(expected))


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_cannot_reach_another_row(index):
    x, indices = jf.zeros((3, 3)), jf.array([0, index, 0])
    with pytest.raises(IndexError):
        jf.vmap(lambda row, i: row[i])(x, indices)
    with pytest.raises(IndexError):
        jf.vmap(lambda row, i: row.__setitem__(i, 1))(x, indices)
    assert not x.any()


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_writes_reach_a_mapped_argument(axis):
    def f(row, value):
        row[1:] += row[:-1]
        row.T[0] = value
        return row[0]

    expected, values = numbers(3, 3, 3), numbers(3)
    x = jf.array(expected)
    first = jf.vmap(f, (axis, 0))(x, jf.array(values))
    for row, value in zip(np.moveaxis(expected, axis, 0), values, strict=True):
        f(row, value)
    assert_matches(x, expected)
    assert_matches(first, np.moveaxis(expected, axis, 0)[:, 0])


def test_one_array_mapped_twice_is_still_one_array():
    def f(a, b):
        a[1:] += b[:-1]
        return b * 1

    x = jf.ones((2, 3))
    assert jf.vmap(f)(x, x).tolist() == x.tolist() == [[1, 2, 2]] * 2


def test_a_broadcast_argument_stays_read_only():
    base = jf.zeros(2)
    with pytest.raises(ValueError, match="read-only"):
        jf.vmap(lambda row: row.__iadd__(1))(jf.broadcast_to(base, (3, 2)))
    assert not base.any()


def test_the_gradient_goes_through_a_write_to_a_mapped_argument():
    def loss(x):
        y = x * 1
        jf.vmap(lambda row, scale: row.__imul__(scale), 1)(y, x[:1])
        return y.sum()

    x = jf.array(numbers(2, 3))
    assert_close(jf.grad(loss)(x), jf.grad(lambda x: (x * x[:1]).sum())(x))


def network(seed):
    jf.random.seed(seed)
    return nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2))


def stacked(trees):
    return jf.tree.map(lambda *leaves: jf.stack(leaves), *trees)


def loss(net, x, y):
    return nn.huber_loss(net(x), y)


def examples(*shape):
    return (jf.array(numbers(*shape, size), jf.float32) for size in (3, 2))


def test_an_ensemble_of_modules():
    nets, (x, y) = [network(seed) for seed in range(3)], examples(4)
    ensemble = stacked(nets)
    assert_close(jf.vmap(lambda net: net(x))(ensemble), jf.stack([net(x) for net in nets]))
    expected = stacked([jf.grad(loss)(net, x, y) for net in nets])
    inside = jf.vmap(jf.grad(loss), (0, None, None))(ensemble, x, y)
    outside = jf.grad(lambda nets: jf.vmap(loss, (0, None, None))(nets, x, y).sum())(ensemble)
    for actual in (inside, outside):
        assert jf.tree.structure(actual) == jf.tree.structure(nets[0])
        jf.tree.map(assert_close, actual, expected)


def test_per_example_gradients():
    net, (x, y) = network(0), examples(6)
    actual = jf.vmap(jf.grad(loss), (None, 0, 0))(net, x, y)
    assert len(actual.parameters()) == 4
    expected = stacked([jf.grad(loss)(net, *example) for example in zip(x, y, strict=True)])
    jf.tree.map(assert_close, actual, expected)


def test_rebinding_an_attribute_of_a_mapped_module_raises():
    def f(layer):
        layer.bias = layer.bias + 1

    with pytest.raises(jf.TransformError, match="bias"):
        jf.vmap(f)(stacked([nn.Linear(2, 2), nn.Linear(2, 2)]))


DRAWS = {
    "random": lambda rng: rng.random(5),
    "0-d": lambda rng: rng.random(),
    "uniform": lambda rng: rng.uniform(-2, 3, (2, 3)),
    "normal": lambda rng: rng.normal(1, 2, 3),
    "standard_normal": lambda rng: rng.standard_normal(37),
    "integers": lambda rng: rng.integers(0, 2**40, 3),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


def two_draws(draw, *levels):
    """Two draws under vmaps of these (size, randomness), outermost first, and one after them."""
    rng = jf.random.default_rng(7)

    def function():
        return jf.stack([draw(rng), draw(rng)])

    for size, randomness in reversed(levels):
        function = jf.vmap(function, axis_size=size, randomness=randomness)
    return np.array(function()), np.array(draw(rng))


def count_distinct(draws, ndim):
    return len(np.unique(draws.reshape(np.prod(draws.shape[:ndim]), -1), axis=0))


@each_draw
def test_each_row_draws_its_own_numbers(draw):
    alone, following = two_draws(draw)
    rows, after = two_draws(draw, (4, "different"))
    assert np.array_equal(rows[0], alone)
    assert count_distinct(rows, 2) == 8
    assert np.array_equal(after, following)
    assert np.array_equal(two_draws(draw, (2, "different"))[0], rows[:2])


@each_draw
def test_rows_may_share_a_draw(draw):
    alone, following = two_draws(draw)
    rows, after = two_draws(draw, (3, "same"))
    assert np.array_equal(rows, np.stack([alone] * 3))
    assert np.array_equal(after, following)


@each_draw
def test_draws_may_be_forbidden(draw):
    for levels in (["error"], ["error", "same"], ["different", "error"]):
        with pytest.raises(jf.TransformError, match="randomness='different'"):
            two_draws(draw, *((2, randomness) for randomness in levels))


@each_draw
@pytest.mark.parametrize("outer", ["different", "same"])
@pytest.mark.parametrize("inner", ["different", "same"])
def test_draws_under_nested_vmaps(draw, outer, inner):
    rows, _ = two_draws(draw, (3, outer), (4, inner))
    assert np.array_equal(rows[0, 0], two_draws(draw)[0])
    distinct = rows[: 3 if outer == "different" else 1, : 4 if inner == "different" else 1]
    assert count_distinct(distinct, 2) == distinct.shape[0] * distinct.shape[1]
    assert np.array_equal(rows, np.broadcast_to(distinct, rows.shape))


@each_draw
def test_a_generator_seeded_inside_gives_what_a_loop_would(draw):
    def f():
        return draw(jf.random.default_rng(3))

    assert_same_bits(jf.vmap(f, axis_size=3)(), jf.stack([f(), f(), f()]))


def test_reseeding_the_default_generator_inside_gives_what_a_loop_would():
    def f():
        jf.random.seed(3)
        return jf.random.random(2)

    assert_same_bits(jf.vmap(f, axis_size=2)(), jf.stack([f(), f()]))


def test_a_distribution_may_differ_by_row():
    low = jf.array([0.0, 10, 20])
    for randomness, count in [("different", 3), ("same", 1)]:
        rng = jf.random.default_rng(0)
        mapped = jf.vmap(lambda a, rng=rng: rng.uniform(a, a + 1, 4), randomness=randomness)
        fractions = np.array(mapped(low) - low[:, None])
        assert ((fractions >= 0) & (fractions <= 1)).all()
        assert count_distinct(fractions.round(3), 1) == count


def test_a_gradient_sees_its_own_rows_draw():
    rng = jf.random.default_rng(0)
    values, slopes = jf.vmap(jf.value_and_grad(lambda x: x * rng.random()))(jf.ones(4))
    assert_same_bits(slopes, values)
    assert len(set(values.tolist())) == 4


def test_a_replay_draws_afresh_for_each_row():
    def sampler():
        rng = jf.random.default_rng(0)
        return jf.vmap(lambda x: x + rng.standard_normal(2))

    compiled, eager = jf.compile(sampler()), sampler()
    for _ in range(6):
        assert_same_bits(compiled(jf.ones(3)), eager(jf.ones(3)))


@pytest.mark.parametrize(
    "read",
    [bool, int, float, np.asarray, jf.Array.item, jf.Array.tolist, lambda x: x if x > 0 else -x],
    ids=["bool", "int", "float", "asarray", "item", "tolist", "if"],
)
def test_a_row_cannot_be_read_into_python(read):
    for wrap in (lambda f: f, jf.grad):
        with pytest.raises(jf.TransformError, match=r"Use where|stop_gradient"):
            jf.vmap(wrap(read))(jf.ones(1))


@pytest.mark.parametrize(
    "use",
    [jf.zeros, jf.arange, range, lambda n: jf.ones(4)[:n], lambda n: [1, 2, 3][n]],
    ids=["zeros", "arange", "range", "slice", "list"],
)
def test_a_row_cannot_decide_a_shape(use):
    with pytest.raises(jf.TransformError, match="loop over the rows"):
        jf.vmap(use)(jf.array([1, 2]))


@pytest.mark.parametrize(
    ("options", "shapes", "error", "message"),
    [
        ({}, [(3,), (4,)], ValueError, r"size is 3.*\(4,\).*None in in_axes"),
        ({}, [(3,), (1,)], ValueError, "size is 3"),
        ({"axis_size": 2}, [(3,)], ValueError, "size is 2"),
        ({"axis_size": -1}, [], ValueError, "negative"),
        ({}, [(3,), ()], jf.AxisError, "None in in_axes"),
        ({"in_axes": None}, [(3,)], ValueError, "give axis_size"),
        ({"in_axes": (0,)}, [(3,), (3,)], ValueError, "1 entries for 2"),
        ({"in_axes": ({"a": 0},)}, [(3,)], (TypeError, ValueError), "in_axes"),
        ({"in_axes": 0.0}, [(3,)], TypeError, "in_axes"),
        ({"out_axes": 2}, [(3,)], jf.AxisError, "vmap"),
        ({"out_axes": (0, 0)}, [(3,)], ValueError, "out_axes"),
        ({"out_axes": None}, [(3,)], ValueError, "Give it an axis"),
        ({"randomness": "some"}, [(3,)], ValueError, "'different'"),
    ],
)
def test_bad_axes(options, shapes, error, message):
    with pytest.raises(error, match=message):
        jf.vmap(lambda *rows: rows, **options)(*map(jf.ones, shapes))


@pytest.mark.parametrize(
    "write",
    [
        lambda old, x: old.__setitem__(0, x),
        lambda old, x: old.__iadd__(x),
        lambda old, x: old.__setitem__(x.astype(jf.int64), 5),
        lambda old, x: jf.exp(x, out=old[1:]),
        jf.copyto,
    ],
    ids=["assign", "add", "at a row's index", "out", "copyto"],
)
def test_a_row_cannot_be_written_into_an_older_array(write):
    old = jf.zeros(2)
    with pytest.raises(jf.TransformError, match="Return the value"):
        jf.vmap(write, (None, 0))(old, jf.ones(3))
    with pytest.raises(jf.TransformError, match="Return the value"):
        jf.vmap(lambda row: jf.vmap(lambda x: write(row, x))(jf.ones(3)))(old[None])
    assert not old.any()


def test_a_loss_must_be_a_scalar_in_each_row():
    with pytest.raises((TypeError, ValueError), match=r"\(2,\)"):
        jf.vmap(jf.grad(jf.sin))(jf.ones((3, 2)))


def through_custom_vjp(f):
    custom = jf.custom_vjp(f)
    custom.defvjp(lambda x: (f(x), None), lambda _, g: (g,))
    return custom


TRACING = {
    "vmap": jf.vmap,
    "grad": lambda f: jf.grad(lambda x: f(x).sum()),
    "jvp": lambda f: lambda x: jf.jvp(f, (x,), (x,)),
    "jacobian": jf.jacobian,
    "hessian": jf.hessian,
}
TRANSFORMS = TRACING | {
    "scan": lambda f: lambda x: jf.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "compile": jf.compile,
    "custom_vjp": through_custom_vjp,
}


@pytest.mark.parametrize("name", TRACING)
def test_a_leaked_tracer_raises(name):
    leaked = []
    TRACING[name](lambda x: leaked.extend([x, (x * 2)[None]]) or x)(jf.ones((2, 2)))
    uses = [jf.sin, jf.Array.tolist, jf.vmap(jf.sin), jf.compile(jf.sin), lambda x: x.__iadd__(1)]
    uses.append(lambda x: jf.vmap(lambda _: x)(jf.ones(2)))
    uses.append(lambda x: jf.jvp(lambda a: a, (jf.ones(x.shape),), (x,))[1] + 1)
    assert len(leaked) == 2
    for x, use in itertools.product(leaked, uses):
        with case(use), pytest.raises(jf.TransformError, match=r"(?i)return"):
            use(x)


@pytest.mark.parametrize("outer", TRANSFORMS)
@pytest.mark.parametrize("inner", TRANSFORMS)
def test_an_exception_leaves_the_library_usable(outer, inner):
    def fail(x):
        jf.zeros(x.shape)[...] = x * 2
        raise KeyError("mine")

    x = jf.ones((2, 2))
    failing = TRANSFORMS[outer](TRANSFORMS[inner](fail))
    for _ in range(3):
        with pytest.raises((KeyError, jf.TransformError)) as caught:
            failing(x)
        assert caught.type is KeyError or (outer, inner) == ("jvp", "custom_vjp")

    x += 1
    assert 0 <= jf.random.random().item() < 1
    compiled = jf.compile(jf.vmap(jf.grad(lambda row: (row * row).sum())))
    for _ in range(5):
        assert compiled(x).tolist() == [[4, 4], [4, 4]]
    assert is_replayed(compiled)


def test_an_ensemble_cannot_lose_its_members_frozen_parameters():
    members = [jf.nn.Linear(1, 1).freeze("bias") for _ in range(2)]
    with pytest.raises(ValueError, match="differ at bias"):
        jf.tree.map(lambda *xs: jf.stack(xs), *members)
    with pytest.raises(ValueError, match="no trainable parameters"):
        jf.vmap(lambda m, x: m.weight * x)(members[0].freeze(), jf.ones(1))
