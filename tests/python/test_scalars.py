"""Elements, reductions and 0-d results behave as NumPy's scalars, and other 0-d arrays do not."""

import collections
import copy
import functools
import io
import operator
import pickle

import numpy as np
import pytest
from op_table.subjects.basics import OPS

import jiffy as jf
from jiffy import nn, optim


def reloaded(x):
    jf.save(file := io.BytesIO(), x)
    return jf.load(io.BytesIO(file.getvalue()))


# Each makes the number 2 from the vector [2, 0].
SCALARS = {
    "element": lambda x: x[0],
    "element of a matrix": lambda x: x[None][0, 0],
    "element by a scalar": lambda x: x[x[1]],
    "element of a 0-d view": lambda x: x[0, ...][()],
    "element of a Ragged": lambda x: jf.Ragged(x, [0, 2])[0, 0],
    "iteration": lambda x: next(iter(x)),
    "unstack": lambda x: jf.unstack(x)[0],
    "take": lambda x: x.take(0),
    "sum": lambda x: x.sum(),
    "sum of a Ragged": lambda x: jf.Ragged(x, [0, 2]).sum(),
    "product": lambda x: x @ (x // 2),
    "einsum": lambda x: jf.einsum("i->", x),
    "arithmetic": lambda x: x[0, ...] * 1,
    "function": lambda x: jf.abs(x[0, ...]),
    "astype": lambda x: x[0].astype(jf.int32),
    "reshaped": lambda x: x[0].reshape(()),
    "einsum of a 0-d view": lambda x: jf.einsum("->", x[0, ...]),
    "draw": lambda x: jf.random.default_rng(0).integers(2, 3),
    "dtype": lambda x: jf.int64(2),
}
ARRAYS = {
    "zeros": lambda x: jf.zeros((), jf.int64),
    "full": lambda x: jf.full((), 2),
    "draw of size ()": lambda x: jf.random.default_rng(0).integers(2, 3, size=()),
    "ones_like": lambda x: jf.ones_like(x[0]),
    "asarray of a number": lambda x: jf.asarray(2),
    "asarray of a scalar": lambda x: jf.asarray(x[0]),
    "asarray of NumPy's": lambda x: jf.asarray(np.array(2)),
    "from_dlpack": lambda x: jf.from_dlpack(np.array(2), copy=True),
    "view": lambda x: x[0, ...],
    "view of a Ragged": lambda x: jf.Ragged(x, [0, 2])[0, 0, ...],
    "ellipsis": lambda x: x[0][...],
    "squeeze": lambda x: x[:1].squeeze(),
    "astype": lambda x: x[0, ...].astype(jf.int32),
    "copy": lambda x: x[0].copy(),
    "copy.copy": lambda x: copy.copy(x[0]),
    "deepcopy": lambda x: copy.deepcopy(x[0]),
    "pickle": lambda x: pickle.loads(pickle.dumps(x[0])),
    "load": lambda x: reloaded(x[0]),
}
each_scalar = pytest.mark.parametrize("make", SCALARS.values(), ids=SCALARS)
UPDATES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
UPDATES += ["and", "or", "xor", "lshift", "rshift"]


@each_scalar
def test_augmented_assignment_makes_a_new_scalar(make):
    x = jf.array([2, 0])
    scalar = make(x)
    for name in UPDATES:
        update = getattr(operator, f"i{name}")
        new = update(scalar, 4)
        assert jf.isscalar(new)
        assert (new.item(), scalar.item(), x.tolist()) == (update(2, 4), 2, [2, 0])
    x += 1
    assert scalar == 2


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_other_0d_arrays_are_updated_in_place(make):
    array = alias = make(jf.array([2, 0]))
    before = array.item()
    array += 1
    assert (alias.item(), jf.isscalar(alias)) == (before + 1, False)
    with pytest.raises(TypeError, match="unhashable"):
        hash(array)


def test_only_creation_copies_and_views_give_a_0d_array():
    found = set()
    for op in OPS:
        for sample in op.samples("float32") if "float32" in op.dtypes else ():
            arrays = [data.jiffy() for data in sample.arrays]
            result = sample.call(op.function, arrays)
            for part in result if isinstance(result, tuple) else [result]:
                is_array = isinstance(part, jf.Array) and part.ndim == 0 and not jf.isscalar(part)
                if is_array and not any(jf.may_share_memory(part, x) for x in arrays):
                    found.add(op.name)
    filled = {name + suffix for name in ("zeros", "ones", "full") for suffix in ("", "_like")}
    assert found <= {*filled, "array", "asarray", "astype", "copy", "stop_gradient"}


def test_an_element_is_updated_through_its_array():
    x, state = jf.array([[1.0, 2.0]]), {"total": jf.ones(2).sum()}
    x[0, 1] += 5
    x[0][0] *= 3
    state["total"] += x[0, 1]
    assert (x.tolist(), state["total"].item()) == ([[3, 7]], 9)


@pytest.mark.parametrize(
    "write",
    [
        lambda s: operator.setitem(s, ..., 5),
        lambda s: operator.setitem(s, (), 5),
        lambda s: s.fill(5),
        lambda s: jf.copyto(s, 5),
        lambda s: jf.put(s, 0, 5),
        lambda s: jf.add(s, 1, out=s),
        lambda s: jf.ones(5).sum(out=s),
        lambda s: np.add(s, 1, out=s),
        lambda s: np.add.at(s, (), 1),
    ],
)
def test_a_write_to_a_scalar_is_refused(write):
    scalar = jf.ones(2).sum()
    with pytest.raises(TypeError, match=r"scalar.* cannot be written to"):
        write(scalar)
    assert scalar == 2


@pytest.mark.parametrize(
    "view",
    [
        *(jf.asarray, jf.ravel, jf.atleast_1d, jf.expand_dims, jf.from_dlpack),
        *(np.asarray, np.from_dlpack, lambda s: s[None], lambda s: s.flat, lambda s: s.reshape(1)),
    ],
)
def test_a_view_of_a_scalar_is_a_copy(view):
    scalar = jf.ones(2).sum()
    view(scalar)[...] = 5
    assert scalar == 2


class TestHashing:
    @pytest.mark.parametrize(
        "number", [True, -1, 2**63 - 1, 2**64 - 1, 0.5, -0.0, float("inf"), 1.5 - 2j]
    )
    def test_it_is_the_numbers(self, number):
        scalar = jf.asarray(np.array([number]))[0]
        assert hash(scalar) == hash(number)
        assert {number: "found"}[scalar] == {scalar: "found"}[number] == "found"

    def test_nan_finds_itself(self):
        nan = jf.array([jf.nan])[0]
        keys, floats = {nan}, [float(i) for i in range(9)]
        assert nan in keys, floats

    @pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
    def test_keys_survive_a_copy(self, duplicate):
        counts = collections.Counter(jf.array([2, 0, 2]))
        assert duplicate(duplicate(counts)) == {2: 2, 0: 1}

    @pytest.mark.parametrize("transform", [jf.jacobian, jf.vmap])
    def test_a_cache_cannot_answer_for_a_tracer(self, transform):
        square = functools.cache(lambda x: x * x)
        square(jf.ones(1)[0])
        with pytest.raises(jf.TransformError, match="hash"):
            transform(lambda x: square(x.sum()))(jf.ones((1, 1)))

    @pytest.mark.filterwarnings("ignore:compile.*eager")
    def test_under_compile(self):
        look_up = jf.compile(lambda x: x * {1: 10, 2: 20}[x[0]])
        assert [look_up(jf.array([i])).item() for i in [1] * 5 + [2]] == [10] * 5 + [40]


def test_an_integer_repeats_a_sequence():
    two = jf.array([2])[0]
    for sequence in ([5], (5,), "ab", b"ab", bytearray(b"a"), collections.deque([5])):
        assert sequence * two == two * sequence == operator.imul(two, sequence) == sequence * 2
    items = alias = [5]
    items *= two
    assert alias == [5, 5]
    assert ([5] * jf.asarray(two)).tolist() == ([5] * (two * 1.0)).tolist() == [10]
    with pytest.raises(jf.TransformError):
        jf.vmap(lambda n: len([5] * n))(jf.array([1, 2]))


def product_of_totals(x):
    total, product = x[0], 1
    totals = [total]
    for i in (1, 2):
        total += x[i]
        totals.append(total)
    for total in totals:
        product *= total
    return product


def old_times_new(x):
    old = x
    x += 1
    return old * x


class TestUnderTransforms:
    def test_results(self):
        x = jf.array([1.0, 2.0, 3.0])
        assert jf.grad(product_of_totals)(x).tolist() == [27, 9, 3]
        assert [y.item() for y in jf.jvp(product_of_totals, (x,), (jf.ones(3),))] == [18, 39]
        assert jf.vmap(product_of_totals)(jf.stack([x, 2 * x])).tolist() == [18, 144]
        rows = jf.Ragged(jf.concat([x, 2 * x, x[:1]]), [0, 3, 7])
        assert jf.vmap(product_of_totals)(rows).tolist() == [18, 144]
        compiled = jf.compile(product_of_totals, strict=True)
        assert [compiled(x).item() for _ in range(6)] == [18] * 6

    def test_arguments(self):
        x = jf.array([1.0, 2.0])
        assert jf.grad(old_times_new)(x[1]) == jf.grad(old_times_new)(2.0) == 5
        assert jf.jvp(old_times_new, (x[1],), (1.0,))[1] == 5
        assert jf.vmap(old_times_new)(x).tolist() == [2, 6]
        assert jf.scan(lambda c, y: (c, old_times_new(y)), None, x)[1].tolist() == [2, 6]
        assert x.tolist() == [1, 2]

    def test_a_carry(self):
        def step(carry, x):
            old = carry
            carry += x
            return carry, carry - old

        x = jf.array([1.0, 2.0])
        for start in (0.0, x[0] * 0):
            total, steps = jf.scan(step, start, x)
            assert (total.item(), jf.isscalar(total), steps.tolist()) == (3, True, [1, 2])
            assert start == 0

    def test_compile_tells_a_scalar_from_an_array(self):
        compiled = jf.compile(old_times_new, strict=True)
        for _ in range(6):
            scalar, array = jf.ones(2).sum(), jf.asarray(2.0)
            assert [compiled(scalar), compiled(array), scalar, array] == [6, 9, 2, 3]

    def test_results_keep_their_kind(self):
        def both(x):
            return x.sum(), x.sum().copy()

        x, compiled = jf.ones(2), jf.compile(both, strict=True)
        results = [jf.vjp(both, x)[0], jf.jvp(both, (x,), (x,))[0], jf.stop_gradient(both(x))]
        results.append(jf.grad(lambda x: (x.sum(), both(x)), has_aux=True)(x)[1])
        for result in results + [compiled(x) for _ in range(6)]:
            assert [jf.isscalar(y) for y in result] == [True, False]

    def test_a_view_of_a_rows_element_writes_through(self):
        def bump(row):
            first = row[0, ...]
            first += 10
            return row.sum()

        rows = jf.Ragged(jf.arange(3), [0, 1, 3])
        assert (jf.vmap(bump)(rows).tolist(), rows.values.tolist()) == ([10, 13], [10, 11, 2])


class TestAsParameters:
    @pytest.mark.parametrize("hold", [list, tuple, lambda xs: {"deep": [xs]}])
    def test_in_a_differentiated_container(self, hold):
        params = hold([jf.ones(2).sum(), jf.ones(2)[0]])
        grads = jf.grad(lambda p: sum(jf.tree.leaves(p)))(params)
        for g in jf.tree.leaves(grads):
            g *= 0.5
        for p, g in zip(jf.tree.leaves(params), jf.tree.leaves(grads), strict=True):
            p -= g
        assert jf.tree.leaves(params) == [1.5, 0.5]

    def test_in_the_argument_of_a_compiled_gradient(self):
        gradient = jf.compile(jf.grad(lambda p: p[0] * p[0]), strict=True)
        for _ in range(6):
            params = [jf.ones(2).sum()]
            for p, g in zip(params, gradient(params), strict=True):
                p -= g
            assert params == [-2]

    def test_a_bare_argument_stays_a_scalar(self):
        scalar = jf.ones(2).sum()
        assert jf.isscalar(jf.grad(jf.sin)(scalar))
        assert jf.isscalar(scalar)

    @pytest.mark.parametrize(
        "differentiate",
        [
            lambda f: jf.grad(f, (0, 1)),
            lambda f: jf.compile(jf.grad(f, (0, 1)), strict=True),
            lambda f: jf.jacobian(f, (0, 1)),
            lambda f: lambda a, b: jf.vjp(f, a, b)[1](1.0),
        ],
    )
    def test_separate_arguments(self, differentiate):
        def loss(a, b):
            before = a
            a += 1
            return a + before + b

        gradient = differentiate(loss)
        for _ in range(4):
            a, b = jf.array([1.0, 2.0])
            for _ in range(4):
                for p, g in zip((a, b), gradient(a, b), strict=True):
                    p -= g
            assert (a, b) == (-7, -2)

    def test_a_key_goes_on_hashing(self):
        total = jf.ones(2).sum()
        names = {total: "two"}
        jf.grad(lambda p: p[0])([total])
        assert names[total] == copy.deepcopy(names)[2] == "two"
        total += 1
        assert hash(total) == hash(3)

    def test_a_module_holds_an_array_of_its_own(self):
        model, total = nn.Module(), jf.ones(2).sum()
        model.best = total
        total += 1
        assert (model.best, total, jf.isscalar(total)) == (2, 3, True)
        other = jf.tree.map(lambda _: total, model)
        other.best += 1
        assert (other.best, total, jf.isscalar(total)) == (4, 3, True)

    @pytest.mark.parametrize("appends", [False, True])
    def test_a_history_in_a_module(self, appends):
        model, total = nn.Module(), 0
        model.history = []
        for value in jf.array([1.0, 2.0, 3.0]):
            total += value
            if appends:
                model.history.append(total)
            else:
                model.history = [*model.history, total]
            assert jf.grad(lambda m: m.history[-1] ** 2)(model).history[-1] == 2 * total
        assert model.history == [1, 3, 6]

    def test_ties_last_until_a_write(self):
        model, scalar = nn.Module(), jf.ones(2).sum()
        model.a = model.b = scalar
        model.held = [scalar]
        assert model.a is model.b is model.held[0]
        model.a += 1
        model.c = scalar
        assert (model.b, model.c, scalar) == (3, 2, 2)

    @pytest.mark.parametrize("source", ["argument", "captured", "computed"])
    def test_a_compiled_function_builds_a_module(self, source):
        captured = jf.ones(2).sum()

        def build(given):
            model = nn.Module()
            scalars = {"argument": given, "captured": captured, "computed": given * 1}
            model.a = model.b = scalars[source]
            return model

        compiled, kept = jf.compile(build, strict=True), []
        for i in range(8):
            given = jf.arange(10.0)[i]
            kept.append(model := compiled(given))
            model.a += 1
            assert model.a is model.b
            assert model.b == (captured if source == "captured" else i) + 1
            assert (given, captured, jf.isscalar(given)) == (i, 2, True)

    def test_a_recorded_write_of_zero_does_not_keep_a_tie(self):
        def spread(x):
            model, total = nn.Module(), x.sum()
            model.a = total
            model.a += x[0]
            model.b = total
            return model.a - model.b

        compiled = jf.compile(spread)
        with pytest.warns(Warning, match="storing a scalar"):
            results = [compiled(jf.array([step, 1.0])) for step in (0, 0, 0, 0, 5)]
        assert results == [0, 0, 0, 0, 5]

    def test_in_a_module(self):
        model, x = nn.Module(), jf.array([1.0, 2.0, 3.0])
        model.scale, model.held, model.appended = x[0], {"deep": (x[1],)}, []
        assert not any(map(jf.isscalar, (model.scale, model.held["deep"][0])))
        model.appended.append(x[2])
        for p in model.parameters():
            p -= 1
        assert [model.scale, model.held["deep"][0], model.appended[0]] == [0, 1, 2]

    def test_given_to_an_optimiser(self):
        scalar = jf.ones(2).sum()
        optim.SGD([scalar], lr=0.5).step([jf.asarray(1.0)])
        assert (scalar.item(), jf.isscalar(scalar)) == (1.5, False)

    def test_in_a_container_that_holds_itself(self):
        model, cycle = nn.Module(), [jf.ones(2).sum()]
        cycle.append(cycle)
        model.cycle = cycle
        assert not jf.isscalar(cycle[0])
