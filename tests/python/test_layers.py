"""Layers, activations, losses and initialisers, beyond what is compared with PyTorch."""

import copy
import pickle

import numpy as np
import pytest
from ragged_samples import looped_names
from subprocesses import output_of

import jiffy as jf
from jiffy import nn

LENGTHS = [3, 0, 7, 1, 4]
INF = jf.inf


def close(a, b, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(a), np.asarray(b), tolerance, tolerance, strict=True)


def ragged(*features, seed=0):
    values = jf.random.default_rng(seed).standard_normal((sum(LENGTHS), *features))
    return jf.Ragged.from_lengths(values, LENGTHS)


def make(text):
    jf.random.seed(0)
    return eval(text, {"float64": jf.float64, **{name: getattr(nn, name) for name in nn.__all__}})


PLAIN = (
    "ReLU ReLU6 SELU GELU SiLU Mish Softsign LogSigmoid Tanh Sigmoid Hardsigmoid Hardswish GLU "
    "Softmax LogSoftmax Identity Softplus"
)
ROW_LAYERS = [
    *(f"{name}()" for name in PLAIN.split()),
    "LeakyReLU(negative_slope=0.2)",
    "ELU(alpha=0.5)",
    "GELU(approximate='tanh')",
    "Hardtanh(max_val=0.5)",
    "PReLU(4)",
    "Linear(4, 3)",
    "LayerNorm(4, eps=0.1, bias=False)",
    "RMSNorm(4)",
    "Conv1d(4, 3, kernel_size=1)",
    "Conv1d(4, 3, kernel_size=3)",
    "Conv1d(4, 3, kernel_size=4, padding='same', bias=False)",
    "Conv1d(4, 6, kernel_size=3, stride=2, padding=3, dilation=2, groups=2)",
    "Conv1d(4, 4, kernel_size=3, stride=3, padding=1, groups=4)",
]
OTHER_LAYERS = [
    "Embedding(5, 3, padding_idx=1, dtype=float64)",
    "LayerNorm((2, 3), elementwise_affine=False)",
    "BatchNorm(3, momentum=None, affine=False)",
    "Dropout(p=0.25)",
    "Conv2d(2, 4, kernel_size=(1, 3), padding=1, padding_mode='reflect')",
    "MaxPool1d(2)",
    "MaxPool2d((2, 3), stride=1, dilation=2, ceil_mode=True)",
    "AvgPool1d(3, padding=1, count_include_pad=False)",
    "AvgPool2d(2)",
    "Flatten(start_dim=0, end_dim=2)",
    "Softmax(dim=0)",
]


@pytest.mark.parametrize("text", ROW_LAYERS + OTHER_LAYERS)
def test_a_layer_prints_as_it_was_made_and_pickles_by_its_public_name(text):
    stored = pickle.dumps(make(text))
    assert repr(pickle.loads(stored)) == text
    assert b"jiffy.nn._" not in stored


@pytest.mark.parametrize("text", ROW_LAYERS)
def test_a_ragged_and_its_rows_under_vmap_match_a_loop_and_stay_batched(text):
    layer, x = make(text), ragged(4)

    def looped(layer, x):
        return jf.concat([layer(row) for row in x])

    def whole(layer, x):
        return layer(x).values

    def mapped(layer, x):
        return jf.vmap(layer, out_axes=jf.RAGGED)(x).values

    def gradients(f):
        by_layer, by_x = jf.grad(lambda *args: jf.sin(f(*args)).sum(), (0, 1))(layer, x)
        return [*by_layer.parameters(), by_x.values]

    assert layer(x).lengths.tolist() == [len(layer(row)) for row in x]
    for f in (whole, mapped):
        close(f(layer, x), looped(layer, x))
        assert not looped_names(lambda f=f: f(layer, x))
        for actual, expected in zip(gradients(f), gradients(looped), strict=True):
            close(actual, expected)


@pytest.mark.parametrize("text", [*ROW_LAYERS, "MaxPool1d(2)", "AvgPool1d(3, padding=1)"])
def test_a_layer_works_under_vmap_and_compile_and_in_half_precision(text):
    layer, x = make(text), jf.random.default_rng(0).standard_normal((2, 9, 4))
    close(jf.vmap(layer)(x), layer(x))
    compiled = jf.compile(layer)
    for _ in range(5):
        x = x * 1.1
        assert jf.array_equal(compiled(x), layer(x))
    half = jf.tree.map(lambda weight: weight.astype(jf.float16), layer)(x.astype(jf.float16))
    assert half.dtype == jf.float16
    close(half.astype(jf.float32), layer(x), 0.02)


def test_a_ragged_convolution_pads_each_row_in_any_mode():
    layer = nn.Conv1d(4, 2, 3, padding=1, padding_mode="replicate")
    x = ragged(4)[2:]
    close(layer(x).values, jf.concat([layer(row) for row in x]))
    assert nn.Conv1d(4, 2, 3)(x[:0]).shape == (0, None, 2)


def test_embedding_of_ragged_ids():
    layer, ids = nn.Embedding(4, 2, padding_idx=1), jf.Ragged.from_list([[1, 3], [], [3, 0, 1]])
    assert not layer.weight[1].any()
    for f in (lambda m: m(ids), lambda m: jf.vmap(m, out_axes=jf.RAGGED)(ids)):
        close(f(layer).values, layer.weight[ids.values])
        assert jf.grad(lambda m, f=f: f(m).sum())(layer).weight[:, 0].tolist() == [1, 0, 0, 2]
        assert not looped_names(lambda f=f: f(layer))
    frozen = nn.Embedding.from_pretrained(np.eye(300, 2))
    assert frozen.parameters() == []
    assert frozen(np.array([1], "int8")).tolist() == [[0, 1]]


def test_batch_norm_counts_just_the_elements_of_a_ragged():
    x, layer, dense = ragged(4), nn.BatchNorm(4), nn.BatchNorm(4)
    close(layer(x).values, dense(x.values))
    close(layer.running_var, dense.running_var)
    mapped = jf.vmap(layer.eval(), out_axes=jf.RAGGED)
    close(mapped(x).values, dense.eval()(x.values))
    assert not looped_names(lambda: mapped(x))
    layer.reset_running_stats()
    assert [a.sum().item() for a in layer.state_dict().values()] == [4, 0, 0, 4, 0]


def test_batch_norm_refuses_to_track_the_statistics_of_each_row_of_a_vmap():
    layer, x = nn.BatchNorm(2), jf.random.rand(3, 4, 2)
    with pytest.raises(jf.TransformError):
        jf.vmap(layer)(x)
    assert layer.num_batches_tracked == 0
    assert jf.vmap(nn.BatchNorm(2, track_running_stats=False))(x).shape == x.shape


def test_norms_of_half_precision_do_not_overflow():
    x = jf.array([[1000, -1000], [-1000, 1000]], jf.float16)
    for kind in (nn.LayerNorm, nn.RMSNorm, nn.BatchNorm):
        assert kind(2, dtype=jf.float16)(x).tolist() == [[1, -1], [-1, 1]]


def test_dropout():
    layer, x = nn.Dropout(0.75, rng=jf.random.default_rng(0)), jf.ones(20_000)
    twin = copy.deepcopy(layer)
    y, pullback = jf.vjp(layer, x)
    assert set(y.tolist()) == {0, 4}
    assert abs(y.mean().item() - 1) < 0.04
    assert jf.array_equal(pullback(x)[0], y)
    assert jf.array_equal(twin(x), y)
    assert not jf.array_equal(layer(x), y)
    assert not jf.array_equal(*jf.vmap(layer)(jf.ones((2, 100))))
    rows = jf.Ragged.from_lengths(jf.ones(100), [30, 70])
    for result in (layer(rows), jf.vmap(layer, out_axes=jf.RAGGED)(rows)):
        assert (result.lengths.tolist(), set(result.values.tolist())) == ([30, 70], {0, 4})
    assert layer(x.astype(jf.bfloat16)).dtype == jf.bfloat16
    assert layer.eval()(x) is x
    assert nn.dropout([INF, 1.0], 1).tolist() == [0, 0]


def test_flatten_merges_the_features_of_a_ragged():
    x = ragged(2, 3)
    assert nn.Flatten(2)(x).shape == (5, None, 6)
    close(jf.vmap(nn.Flatten(), out_axes=jf.RAGGED)(x).values, x.values.reshape(-1, 6))


LABELS = jf.Ragged.from_lengths([0, 1, -100, 3, 2, 2, 1, 0, -100, 3, 1, 2, 0, 3, 3], LENGTHS)
PROBABILITIES = jf.softmax(ragged(4, seed=1))
WEIGHT = [1.0, 0.5, 2.0, 0.0]


@pytest.mark.parametrize(
    ("loss", "target", "options"),
    [
        (nn.cross_entropy, LABELS, {}),
        (nn.cross_entropy, LABELS, {"weight": WEIGHT, "label_smoothing": 0.1}),
        (nn.cross_entropy, PROBABILITIES, {"weight": WEIGHT, "label_smoothing": 0.1}),
        (nn.nll_loss, LABELS, {"weight": WEIGHT}),
        (nn.binary_cross_entropy_with_logits, PROBABILITIES, {"pos_weight": WEIGHT}),
        (nn.binary_cross_entropy, PROBABILITIES, {"weight": WEIGHT}),
        (nn.kl_div, PROBABILITIES, {}),
        (nn.l1_loss, PROBABILITIES, {}),
        (nn.smooth_l1_loss, PROBABILITIES, {"beta": 0.2}),
    ],
)
def test_losses_take_a_ragged_and_stay_batched_on_its_rows(loss, target, options):
    x = jf.sigmoid(ragged(4))

    def f(x, target, reduction="mean"):
        return loss(x, target, reduction=reduction, **options)

    value, gradient = jf.value_and_grad(f)(x, target)
    close(value, f(x.values, target.values))
    close(gradient.values, jf.grad(f)(x.values, target.values))
    close(f(x, target, "none").values, f(x.values, target.values, "none"))
    close(jf.vmap(f)(x, target), jf.stack([f(*pair) for pair in zip(x, target, strict=True)]))
    assert not looped_names(lambda: jf.vmap(f)(x, target))
    close(jf.vmap(f)(x.values, target.values), jf.stack(list(map(f, x.values, target.values))))
    with pytest.raises(ValueError, match="differ in length"):
        f(x, jf.Ragged.from_lengths(target.values, LENGTHS[::-1]))


@pytest.mark.parametrize("smoothing", [0, 0.1, 1])
@pytest.mark.parametrize("target", [[1, -100], [[0.25, 0.75, 0], [0.0, 0, 0]]])
def test_masked_logits_are_as_if_their_class_were_absent(target, smoothing):
    def f(logits, target):
        return nn.cross_entropy(logits, target, reduction="sum", label_smoothing=smoothing)

    target = jf.array(target)
    value, gradient = jf.value_and_grad(f)(jf.array([[1, 2, -INF], [-INF] * 3]), target)
    without = jf.value_and_grad(f)(jf.array([1.0, 2]), target[0, :2] if target.ndim > 1 else 1)
    close(value, without[0])
    close(gradient, jf.pad(without[1][None], ((0, 1), (0, 1))))


def test_certain_and_ignored_predictions_cost_nothing():
    for f, x in [
        (lambda x: nn.cross_entropy(x, [-100]), [[jf.nan, 1.0]]),
        (lambda x: nn.cross_entropy(x, [0], [0.0, 1.0]), [[-INF, 1.0]]),
        (lambda x: nn.binary_cross_entropy_with_logits(x, [0, 1]), [-INF, INF]),
        (lambda x: nn.kl_div(x, [0.0]), [-INF]),
        (lambda x: nn.kl_div(x, [-INF], log_target=True), [-INF]),
    ]:
        value, gradient = jf.value_and_grad(f)(jf.array(x))
        assert value == 0
        assert not gradient.any()
    assert nn.cross_entropy([[-INF, 1.0]], [0]) == INF


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_orthogonal(shape):
    weight = jf.empty(shape)
    assert nn.init.orthogonal_(weight, 2) is weight
    close(
        jf.linalg.svdvals(weight.reshape(shape[0], -1)), jf.full(min(shape[0], weight[0].size), 2.0)
    )
    rng = jf.random.default_rng(0)
    corners = [nn.init.orthogonal_(weight, rng=rng).ravel()[0].item() for _ in range(20)]
    assert min(corners) < 0 < max(corners)


def test_constant_initialisers_fill_views():
    x = jf.empty((4, 2), jf.float16)
    nn.init.eye_(x)
    nn.init.ones_(x[1])
    nn.init.constant_(x[2:], 3)
    nn.init.zeros_(x[3, 1:])
    assert x.tolist() == [[1, 0], [1, 1], [3, 3], [3, 0]]


X = jf.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Embedding(0, 2), ValueError, "num_embeddings must be at least 1"),
        (lambda: nn.Embedding(3, 2.0), TypeError, "embedding_dim must be an integer"),
        (lambda: nn.Embedding(3, 2, 3), ValueError, "padding_idx 3 is outside"),
        (lambda: nn.Embedding(3, 2, rng=0), TypeError, "default_rng"),
        (lambda: nn.Embedding(3, 2)([-1]), IndexError, "from 0 to 2"),
        (lambda: nn.Embedding(3, 2)([3]), IndexError, "from 0 to 2"),
        (lambda: nn.Embedding(3, 2)([True]), TypeError, "must be integers"),
        (lambda: nn.LayerNorm(3, dtype=jf.int32), TypeError, "dtype must be a float"),
        (lambda: nn.LayerNorm(1)(X), ValueError, r"ends in \(1,\), got \(2, 3\)"),
        (lambda: nn.RMSNorm(3)(ragged()), ValueError, "ends in"),
        (lambda: nn.BatchNorm(2)(X), ValueError, "2 channels on the last axis"),
        (lambda: nn.BatchNorm(3)(X[:1]), ValueError, "more than one value"),
        (lambda: nn.BatchNorm(3, momentum=2), ValueError, "momentum must be from 0 to 1"),
        (lambda: nn.Dropout(jf.nan), ValueError, "p must be from 0 to 1"),
        (lambda: nn.Conv1d(3, 4, 1, groups=2), ValueError, "groups must divide"),
        (lambda: nn.Conv1d(3, 4, 1, 2, "same"), ValueError, "stride of 1"),
        (lambda: nn.Conv1d(2, 4, 1)(X), ValueError, "channels last"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), ValueError, "kernel_size must be an integer or 2"),
        (lambda: nn.MaxPool1d(3)(X), ValueError, "window of 3 does not fit"),
        (lambda: nn.AvgPool2d(2, padding=2), ValueError, "at most half"),
        (lambda: nn.MaxPool1d(2)(ragged(2)), TypeError, "Use vmap"),
        (lambda: nn.Flatten()(ragged(2)), ValueError, "cannot merge"),
        (lambda: nn.Linear(jf.array(2.5), 1), TypeError, "in_features must be an integer"),
        (lambda: nn.MaxPool1d(np.array(2.5)), TypeError, "kernel_size must be an integer"),
        (lambda: nn.Flatten(jf.array(0.5)), TypeError, "start_dim must be an integer"),
        (lambda: nn.GELU("fast"), ValueError, "'none' or 'tanh'"),
        (lambda: nn.cross_entropy(X, [0, 3]), IndexError, "from 0 to 2, or ignore_index"),
        (lambda: nn.cross_entropy(X, [0, -1]), IndexError, "from 0 to 2, or ignore_index"),
        (lambda: nn.cross_entropy(X, [0]), ValueError, r"target of shape \(2,\)"),
        (lambda: nn.cross_entropy(X, [0.0, 1.0]), TypeError, "integer classes"),
        (lambda: nn.cross_entropy(X, [0, 1], [1.0]), ValueError, "each of 3 classes"),
        (lambda: nn.nll_loss(X, [0, 1], reduction="all"), ValueError, "reduction must be"),
        (lambda: nn.l1_loss(X, X[0]), ValueError, r"target of shape \(2, 3\)"),
        (lambda: nn.binary_cross_entropy(X[0], X[0], X), ValueError, "does not broadcast"),
        (lambda: nn.init.xavier_normal_(X[0]), ValueError, "at least 2 axes"),
        (lambda: nn.init.normal_(np.ones(2)), TypeError, "a Jiffy array"),
        (lambda: nn.init.calculate_gain("gelu"), ValueError, "expected one of"),
        (lambda: nn.Conv3d, AttributeError, "no attribute 'Conv3d'"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_layers_load_on_first_use():
    script = "import sys, jiffy; f = lambda: print('jiffy.nn._norms' in sys.modules)\n"
    assert output_of(script + "f(); jiffy.nn.LayerNorm; f()") == ["False", "True"]
