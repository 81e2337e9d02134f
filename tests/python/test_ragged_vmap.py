"""vmap over ragged rows, and mask: whatever the function does, the result is that of a loop."""

import contextlib
import math
import pickle
import threading

import numpy as np
import pytest
from ragged_samples import LENGTHS, assert_rows_equal, dense, looped_names, ragged

import jiffy as jf
from jiffy import RAGGED, Ragged, nn

each_batch = pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
RESTARTS = "function"


def rnn(x, d, w, reverse=False):
    def step(h, t):
        h = jf.tanh(t + h @ w + d)
        return h, h * 2

    return jf.scan(step, jf.zeros(3, jf.float64), x @ w, reverse=reverse)


def residual(x, w):
    h = x @ w
    h += x
    return h


def write_through_a_view(x):
    h = x * 2
    h[1:] += 1
    return h


def write_under_a_view(x):
    h = x * 2
    view = h[::-1]
    h += 1
    return view


def attention(x, w):
    return jf.softmax((x @ w) @ x.T / math.sqrt(x.shape[-1])) @ x


def catching(x):
    try:
        return x * len(x)
    except BaseException:
        return x


def labels(x):
    return x.argmax(1)


def neighbours(x):
    return -(x[:, 0] > 0).astype(jf.int64)


@jf.custom_vjp
def steep(x):
    return x * 2


steep.defvjp(lambda x: (x * 2, x), lambda x, g: (g * x * 7,))


def drawing_steps(x):
    rng = jf.random.default_rng(0)
    return jf.scan(lambda c, t: (c, t + rng.random()), None, x)[1] + rng.random()


def write_under_a_prefix(x):
    table = jf.ones((9, 3), x.dtype)
    view = table[: x.shape[0]]
    table += 1
    return view * x


class Holder(nn.Module):
    def __init__(self, x):
        self.x = x


# Of a row x (n, 3), that row's d (3,) and a shared w (3, 3); and what is looped on mixed lengths.
FUNCTIONS = {
    "jf.tanh(x @ w + d)": set(),
    "x - x.mean(0) * x.sum()": set(),
    "jf.softmax(x @ w[0]) @ x": set(),
    "jf.softmax(x @ d) @ x[:, 0] * d": set(),
    "x[1:] - x[:-1]": set(),
    "x[::-1].cumsum(0)[..., None]": set(),
    "x[x[:, 0] > 0]": set(),
    "w[(x[:, 0] > 0).astype(jf.int64)]": set(),
    "jf.concat([d[None], x])[-1]": set(),
    "x.reshape(-1, 1, 3).reshape(x.shape[0], 3, 1) * x.ndim": set(),
    "x if isinstance(x, jf.Array) else None": set(),
    "rnn(x, d, w)[0]": set(),
    "rnn(x, d, w)[1]": set(),
    "rnn(x, d, w, reverse=True)[1]": set(),
    "jf.scan(lambda c, t: (c + t[0] * t[1], c), d, (x, x * x))[1]": set(),
    "residual(x, w)": set(),
    "jf.sort(x, 0) @ w": {"sort"},
    "x / (x.shape[0] + 0.0 * d.sum())": set(),
    "x * jf.arange(x.shape[0])[:, None]": set(),
    "x * jf.arange(x.shape[0], dtype=jf.float32)[:, None] - x.shape[0]": set(),
    "x + jf.tile(w, (3, 1))[: x.shape[0]]": set(),
    "x.sum() * w[: x.shape[0]]": {"index"},
    "jf.concat([x, jf.broadcast_to(d, x.shape), jf.ones((x.shape[0], 1))], -1)": set(),
    "jf.full(x.shape[0], d[0]) + jf.zeros(x.shape[0])": set(),
    "jf.take_along_axis(jf.log_softmax(x), labels(x)[:, None], -1)": set(),
    "x[jf.arange(x.shape[0]), labels(x)]": set(),
    "x[neighbours(x)] * x[neighbours(x), :1] + w[labels(x), ...]": set(),
    "(w * d)[labels(x)] * d[labels(x)][:, None]": set(),
    "nn.mse_loss(x, x @ w, 'none') + nn.huber_loss(x, 0.5, reduction='sum')": set(),
    "x + nn.mse_loss(x, x @ w)": set(),
    "np.ones(3) * jf.repeat(x[:, :1], 3, axis=1)": set(),
    "sum(divmod(x, 0.3))": set(),
    "x * (x.shape[0] - 1)": {"operator"},
    "x[: x.shape[0] // 2]": {"operator", "index"},
    "x * jf.arange(x.shape[0] - 2).sum()": {"operator", "arange"},
    "steep(x)": set(),
    "drawing_steps(x)": {RESTARTS},
    "write_under_a_prefix(x)": {RESTARTS},
    "jf.take([d[0], d[1], d[2]], labels(x))": {RESTARTS},
    "jf.take(x, [d.argmax()], axis=1)": {RESTARTS},
    "jf.tree.map(jf.sin, Holder(x)).x": {RESTARTS},
    "attention(x, w)": {"T", "matmul", "operator", "softmax"},
    "jf.conv1d(x[None], w[:, None] * w, padding=2)[0]": {"index", "conv1d"},
    "x.T @ x + w": {"T", "matmul"},
    "x * len(x)": {RESTARTS},
    "x if x.sum() > 0 else -x": {RESTARTS},
    "sum((t * d for t in x), d)": {RESTARTS},
    "x * float(np.asarray(jf.stop_gradient(jf.zeros_like(x) + 2).astype(jf.int8)).sum())": {
        RESTARTS
    },
    "write_through_a_view(x)": {RESTARTS},
    "write_under_a_view(x)": {RESTARTS},
    "catching(x)": {RESTARTS},
    "jf.vmap(lambda t: t * d)(x)": {RESTARTS},
    "jf.grad(lambda w: jf.tanh(x @ w).sum())(w)": {RESTARTS},
    "jf.grad(lambda x: rnn(x, d, w)[0].sum())(x)": {RESTARTS},
    "jf.scan(lambda c, t: (c + (x @ t).sum(), c), d, x)[1]": {RESTARTS},
}


def score(rows):
    return sum(jf.sin(jf.nan_to_num(row) + i).sum() for i, row in enumerate(rows))


@each_batch
@pytest.mark.parametrize("masked", [False, True], ids=["ragged", "masked"])
@pytest.mark.parametrize("source", FUNCTIONS)
def test_values_and_gradients_equal_the_loop(source, masked, lengths):
    function = eval(f"lambda x, d, w: {source}")
    arguments = ragged(lengths, 3), dense(len(lengths), 3), dense(3, 3)

    def loop(x, d, w):
        return [function(*row, w) for row in zip(x, d, strict=True)]

    def mapped(x, d, w):
        if not masked:
            return jf.vmap(function, (0, 0, None), RAGGED)(x, d, w)
        batched = jf.vmap(jf.mask(function), (0, 0, 0, None), RAGGED)
        return batched(x.to_padded(math.nan, 9), x.lengths, d, w)

    assert_rows_equal(mapped(*arguments), loop(*arguments))
    ours = jf.grad(lambda *args: score(mapped(*args)), (0, 1, 2))(*arguments)
    theirs = jf.grad(lambda *args: score(loop(*args)), (0, 1, 2))(*arguments)
    for a, b in zip(ours, theirs, strict=True):
        assert_rows_equal(a, list(b))
    if lengths == LENGTHS["mixed"]:
        names = {name.partition(":")[0] for name in looped_names(lambda: mapped(*arguments))}
        assert names == FUNCTIONS[source] or RESTARTS in names & FUNCTIONS[source]
        empty = mapped(arguments[0][:0], arguments[1][:0], arguments[2])
        assert empty.shape == (0, None, *loop(*arguments)[0].shape[1:])


class TestResults:
    def test_the_type_follows_out_axes_and_not_the_data(self):
        double = jf.vmap(lambda x: (x * 2, x.sum(0)), out_axes=(0, RAGGED))
        stacked, rows = double(ragged([2, 2], 3))
        assert (stacked.shape, rows.shape) == ((2, 2, 3), (2, None))
        with pytest.raises(ValueError, match=r"shape \(1, 3\) in row 2 .* RAGGED"):
            double(ragged([2, 2, 1], 3))
        with pytest.raises(ValueError, match=r"\(3, 3\) in row 1 .* first axis"):
            jf.vmap(lambda x: x @ x.T, out_axes=RAGGED)(ragged([2, 3], 3))
        with pytest.raises(ValueError, match="0-d"):
            jf.vmap(jf.sum, out_axes=RAGGED)(ragged([2]))

    def test_dense_rows_may_give_ragged_results(self):
        kept = jf.vmap(lambda x: x[x > 1], out_axes=RAGGED)(jf.array([[1, 2], [0, 0], [3, 4]]))
        assert kept.tolist() == [[2], [], [3, 4]]

    @pytest.mark.parametrize("length", [lambda x: 0, len])
    def test_trees_and_other_axes(self, length):
        x, shared = ragged([2, 3], 4), dense(5)

        def function(given, scale):
            return {
                "sum": given["x"].sum(0) * scale + 0 * length(given["x"]),
                "shared": shared,
                "name": "a",
            }

        axes = {"sum": 1, "shared": None, "name": None}
        result = jf.vmap(function, out_axes=axes)({"x": x}, scale=jf.array([1, 2]))
        np.testing.assert_allclose(result["sum"], x.sum(1).T * jf.array([1, 2]))
        assert (result["shared"].tolist(), result["name"]) == (shared.tolist(), "a")

    def test_mismatches_name_the_row(self):
        with pytest.raises(ValueError, match="row 2 has no partner"):
            jf.vmap(jf.add)(ragged([1, 2]), ragged([1, 2, 3]))
        with pytest.raises(ValueError, match="cannot broadcast") as caught:
            jf.vmap(jf.add, out_axes=RAGGED)(ragged([1, 2]), ragged([1, 3]))
        assert caught.value.__notes__ == ["This was in row 1."]

    def test_a_row_that_escapes_cannot_be_used(self):
        kept = []
        jf.vmap(lambda x: kept.append(x) or x.sum())(ragged([1, 2]))
        with pytest.raises(jf.TransformError, match="has returned"):
            kept[0] + 1

    @pytest.mark.parametrize(
        "use",
        [
            memoryview,
            reversed,
            np.exp,
            np.from_dlpack,
            pickle.dumps,
            lambda x: x.__array_ufunc__(np.add, "__call__", x, 1),
            lambda x: round(x.shape[0]),
            lambda x: np.sqrt(x.shape[0]),
            lambda x: f"{x.shape[0]:3d}",
        ],
    )
    def test_a_stand_in_raises_no_error_for_the_function_to_catch(self, use):
        def function(x):
            with contextlib.suppress(Exception):
                use(x)
                return 1
            return 0

        assert jf.vmap(function)(ragged([1, 2])).tolist() == [1, 1]

    @pytest.mark.threaded
    def test_a_row_on_another_thread(self):
        def function(x):
            sums = [jf.zeros((), x.dtype)]

            def work():
                with contextlib.suppress(jf.TransformError):
                    sums.append(x.sum())

            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
            return sums[-1]

        x = ragged([1, 2])
        assert_rows_equal(jf.vmap(function)(x), list(x.sum(1)))

    def test_an_index_cannot_reach_the_next_row(self):
        with pytest.raises(IndexError) as caught:
            jf.vmap(lambda x, i: x[i].sum())(ragged([2, 3]), Ragged.from_list([[2], [0]]))
        assert caught.value.__notes__ == ["This was in row 0."]

    def test_an_attribute_name_must_be_a_string(self):
        with pytest.raises(TypeError, match="must be string"):
            jf.vmap(lambda x: x.__getattribute__(x))(ragged([1]))

    def test_losses_and_custom_rules_on_a_whole_ragged(self):
        x, y = ragged([2, 0, 3], 3), ragged([2, 0, 3], 3, seed=1)
        assert nn.mse_loss(x, y).item() == nn.mse_loss(x.values, y.values).item()
        each = nn.huber_loss(x, y, reduction="none")
        assert_rows_equal(
            each, [nn.huber_loss(*p, reduction="none") for p in zip(x, y, strict=True)]
        )
        with pytest.raises(ValueError, match="row 1"):
            nn.mse_loss(x, ragged([2, 1, 2], 3))
        assert_rows_equal(jf.grad(lambda x: steep(x).sum())(x), list(x * 7))
        picked = jf.take_along_axis(x, x.argmax(-1)[..., None], -1)
        assert_rows_equal(picked, list(x.max(-1, keepdims=True)))

    def test_an_interrupt_is_not_retried(self):
        calls = []

        def function(x):
            calls.append(x)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            jf.vmap(function)(ragged([1, 2]))
        assert len(calls) == 1

    def test_a_module_on_tokens(self):
        net = nn.Sequential(nn.Linear(3, 4, dtype=jf.float64), nn.ReLU())
        x = ragged([2, 1, 3], 3)
        ours = jf.grad(lambda net: jf.vmap(lambda x: net(x).mean(0))(x).sum())(net)
        theirs = jf.grad(lambda net: sum(net(row).mean(0).sum() for row in x))(net)
        np.testing.assert_allclose(ours[0].weight, theirs[0].weight)

    def test_inside_a_dense_vmap(self):
        x, scales = ragged([2, 0, 3], 3), dense(4, 3, 3)
        ours = jf.vmap(lambda w: jf.vmap(lambda x: rnn(x, 0, w)[0])(x))(scales)
        assert_rows_equal(ours, [jf.stack([rnn(row, 0, w)[0] for row in x]) for w in scales])


class TestEffects:
    def test_writes_happen_once_for_each_row(self):
        x, count = Ragged.from_list([[1.0], [2.0, 3.0]]), jf.zeros(1)

        def function(row):
            count[0] += 1
            row *= 2
            return row.sum() * len(row)

        assert jf.vmap(function)(x).tolist() == [2, 20]
        assert (count.item(), x.tolist()) == (2, [[2], [4, 6]])

    @pytest.mark.parametrize("masked", [False, True])
    def test_draws_are_those_of_the_loop(self, masked):
        x = ragged([2, 1, 3])

        def run(rng, batched):
            def function(row):
                return row + rng.random() + rng.random(len(row))

            def noisy(padded, length):
                return jf.mask(function)(padded + rng.random(), length)

            given = (noisy, x.to_padded(), x.lengths) if masked else (function, x)
            rows = jf.vmap(given[0], out_axes=RAGGED)(*given[1:]) if batched else map(*given)
            return [row.tolist() for row in rows], rng.random().item()

        assert run(jf.random.default_rng(0), True) == run(jf.random.default_rng(0), False)

    def test_the_other_kinds_of_randomness(self):
        x, rng = ragged([2, 9, 1]), jf.random.default_rng(0)
        same = jf.vmap(lambda x: rng.random(len(x)), out_axes=RAGGED, randomness="same")(x)
        assert len(set(same.first().tolist())) == 1
        assert rng.random().item() not in same.values.tolist()
        with pytest.raises(jf.TransformError, match="draws random numbers"):
            jf.vmap(lambda x: rng.random(), randomness="error")(x)

    def test_they_hold_for_a_replay_in_the_loop_over_rows(self):
        x, rng = ragged([2, 9, 1]), jf.random.default_rng(0)
        draw = jf.compile(lambda: rng.random())
        for _ in range(5):
            draw()

        def noise(x):
            return jf.full(len(x), 1.0) * draw()

        with pytest.raises(jf.TransformError, match="draws random numbers"):
            jf.vmap(noise, out_axes=RAGGED, randomness="error")(x)
        same = jf.vmap(noise, out_axes=RAGGED, randomness="same")(x)
        assert {*same.values.tolist()} == {jf.random.default_rng(0).random(24)[20].item()}

    def test_an_empty_batch_leaves_no_mark(self):
        rng, count = jf.random.default_rng(0), jf.zeros(())
        assert jf.vmap(lambda x: x[5] + rng.random(3))(ragged([], 3)).shape == (0, 3)
        assert rng.random().item() == jf.random.default_rng(0).random().item()
        with pytest.raises(jf.TransformError, match="empty batch"):
            jf.vmap(lambda x: count.__iadd__(1))(ragged([]))
        assert count.item() == 0


class TestMask:
    def test_on_one_sequence(self):
        function = jf.mask(
            lambda parts, scale, shift=0: parts["a"].sum() * scale + parts["b"][-1] + shift
        )
        padded = {"a": jf.array([1, 2, math.nan]), "b": np.array([10.0, 20, 30], "float32")}
        for length in (2, np.int32(2), jf.array(2)):
            assert function(padded, length, 3, shift=1).item() == 30
        assert jf.grad(jf.mask(jf.prod))(padded["a"], 2).tolist() == [2, 1, 0]

    def test_per_example_gradients_ignore_the_padding(self):
        x, w = ragged([3, 0, 2], 3), dense(3, 3)

        def loss(w, padded, length):
            return jf.mask(lambda x: rnn(x, 0, w)[0].sum())(padded, length)

        by_w, by_x = jf.vmap(jf.grad(loss, (0, 1)), (None, 0, 0))(
            w, x.to_padded(math.nan), x.lengths
        )
        expected = [jf.grad(loss, (0, 1))(w, row, len(row)) for row in x]
        assert_rows_equal(by_w, [pair[0] for pair in expected])
        assert_rows_equal(by_x, list(Ragged.from_list([pair[1] for pair in expected]).to_padded()))

    def test_under_two_vmaps_and_with_shared_padding(self):
        lengths, steps = jf.array([[1, 0], [3, 2]]), jf.array([1.0, 10, 100])
        total = jf.vmap(jf.vmap(jf.mask(jf.sum), (None, 0)), (None, 0))
        assert total(steps, lengths).tolist() == [[1, 0], [111, 11]]

    @pytest.mark.parametrize("function", [jf.mask(jf.sum), jf.grad(jf.mask(jf.sum))])
    def test_bad_lengths_name_the_row(self, function):
        for lengths, message in [([1, -1], "row 1 has a negative"), ([4, 1], "row 0 has length 4")]:
            with pytest.raises(ValueError, match=message):
                jf.vmap(function)(jf.zeros((2, 3)), jf.array(lengths))
        with pytest.raises(ValueError, match="between 0 and"):
            function(jf.zeros(3), -1)
        with pytest.raises(TypeError, match="one integer"):
            function(jf.zeros(3), 1.0)

    def test_it_refuses_to_repeat_a_write(self):
        rows = jf.zeros((2, 3))

        def function(padded, length):
            padded += 1
            return jf.mask(jf.sum)(padded, length)

        with pytest.raises(jf.TransformError, match="already written"):
            jf.vmap(function)(rows, jf.array([1, 2]))
        assert rows.tolist() == [[1, 1, 1]] * 2


def test_the_work_follows_the_real_elements():
    def bytes_made(lengths):
        x, w = ragged(lengths, 3), dense(3, 3)
        model = jf.vmap(lambda x, w: jf.softmax(jf.tanh(x @ w) @ w[0]) @ x, (0, None))
        with jf.profile() as profile:
            jf.grad(lambda w: model(x, w).sum())(w)
        return sum(row.bytes for row in profile.rows)

    even = bytes_made([20] * 1000)
    assert bytes_made([10_000] + [10] * 1000) < 1.1 * even
    assert bytes_made([20] * 10_000) < 10.1 * even
