"""Layers, activations, losses and initialisers against the real PyTorch, from the same weights."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import jiffy as jf
from jiffy import nn

REDUCTIONS = ["mean", "sum", "none"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def close(ours, theirs, tolerance=1e-10):
    ours, theirs = np.asarray(ours), theirs.detach().numpy()
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def check_function(ours, theirs, *arrays, tolerance=1e-10):
    """The values, and the gradients by each array."""
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    expected = theirs(*tensors)
    result, pullback = jf.vjp(ours, *map(jf.array, arrays))
    close(result, expected, tolerance)
    seed = np.asarray(normal(*expected.shape, seed=9), arrays[0].dtype)
    expected.backward(torch.tensor(seed))
    for gradient, tensor in zip(pullback(jf.array(seed)), tensors, strict=True):
        close(gradient, tensor.grad, tolerance)


def check_layer(ours, theirs, x, channels_at=None):
    """Gives both the same random weights. PyTorch has its channels on axis `channels_at`."""

    def relaid(weight):
        return weight.movedim(1, -1) if weight.ndim > 2 else weight

    theirs.double().zero_grad()
    with torch.no_grad():
        for seed, parameter in enumerate(theirs.parameters()):
            parameter.copy_(torch.tensor(normal(*parameter.shape, seed=seed)))
    ours.load_state_dict(theirs.state_dict(), layout="torch")
    tensor = torch.tensor(x, requires_grad=x.dtype.kind == "f")
    if channels_at is None:
        expected = theirs(tensor)
    else:
        expected = theirs(tensor.movedim(-1, channels_at)).movedim(channels_at, -1)
    seed = normal(*expected.shape, seed=9)
    expected.backward(torch.tensor(seed))
    if tensor.requires_grad:
        result, pullback = jf.vjp(lambda layer, x: layer(x), ours, jf.array(x))
        gradients, by_input = pullback(jf.array(seed))
        close(by_input, tensor.grad)
    else:
        result, pullback = jf.vjp(lambda layer: layer(x), ours)
        (gradients,) = pullback(jf.array(seed))
    close(result, expected)
    gradients = dict(gradients.named_parameters())
    assert list(gradients) == [name for name, _ in theirs.named_parameters()]
    for name, parameter in theirs.named_parameters():
        close(gradients[name], relaid(parameter.grad))
    for name, buffer in theirs.named_buffers():
        close(getattr(ours, name), buffer)


def both(name, *args, **kwargs):
    return getattr(nn, name)(*args, **kwargs, dtype=jf.float64), getattr(torch.nn, name)(
        *args, **kwargs
    )


@pytest.mark.parametrize("padding_idx", [None, 0, -2])
def test_embedding(padding_idx):
    check_layer(*both("Embedding", 5, 3, padding_idx), np.array([[0, 3, 3], [4, 0, 1]]))


@pytest.mark.parametrize("shape", [5, (4, 5)])
@pytest.mark.parametrize("options", [{}, {"eps": 0.1}, {"elementwise_affine": False}])
@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_norms(name, shape, options):
    check_layer(*both(name, shape, **options), normal(3, 4, 5) + 2)


def test_layer_norm_without_bias_and_the_default_epsilon_of_rms_norm():
    check_layer(*both("LayerNorm", 5, bias=False), normal(5))
    tiny = (normal(3, 5) * 1e-4).astype("float32")
    check_function(nn.RMSNorm(5), torch.nn.RMSNorm(5), tiny, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(6, 3), (2, 5, 3), (2, 4, 5, 3)])
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None, "eps": 0.1}, {"affine": False}, {"track_running_stats": False}],
)
def test_batch_norm(shape, options):
    ours = nn.BatchNorm(3, **options, dtype=jf.float64)
    theirs = (torch.nn.BatchNorm2d if len(shape) == 4 else torch.nn.BatchNorm1d)(3, **options)
    for seed, mode in enumerate([True, True, False, True]):
        check_layer(ours.train(mode), theirs.train(mode), normal(*shape, seed=seed) * 3 + 1, 1)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 1, "bias": False},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": 2, "dilation": 3, "groups": 2, "padding": "valid"},
        {"kernel_size": 4, "padding": "same", "groups": 4},
        {"kernel_size": 3, "padding": "same", "dilation": 2},
        {"kernel_size": 3, "padding": 2, "padding_mode": "reflect"},
        {"kernel_size": 2, "padding": "same", "padding_mode": "replicate"},
        {"kernel_size": 3, "padding": 1, "stride": 3, "padding_mode": "circular"},
    ],
    ids=str,
)
def test_convolutions(rank, options):
    layers, shape = both(f"Conv{rank}d", 4, 8, **options), (9, 7)[:rank]
    check_layer(*layers, normal(2, *shape, 4), 1)
    check_layer(*layers, normal(*shape, 4), 0)


def test_a_convolution_with_a_setting_for_each_axis():
    check_layer(*both("Conv2d", 2, 3, (2, 3), (2, 1), (0, 2), (1, 2)), normal(2, 7, 8, 2), 1)


@pytest.mark.parametrize("name", ["MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d"])
def test_pooling(name):
    rank = int(name[-2])
    x = normal(2, *(20, 19)[:rank], 2).round()  # with many ties
    last = [{}, {"dilation": 2} if "Max" in name else {"count_include_pad": False}]
    for size, stride, padding, ceil_mode, more in itertools.product(
        [1, 2, 3, 9], [None, 1, 4], [0, 1], [False, True], last
    ):
        if 2 * padding <= size:
            options = dict(stride=stride, padding=padding, ceil_mode=ceil_mode, **more)
            layers = [getattr(library, name)(size, **options) for library in (nn, torch.nn)]
            check_layer(*layers, x, 1)
    sizes = [(2, 3), (3, 1), (1, 0)] if rank == 2 else [2]
    x[0, 3] = x[0, 8] = np.nan
    check_layer(getattr(nn, name)(*sizes), getattr(torch.nn, name)(*sizes), x[0], 0)


@pytest.mark.parametrize("axes", [(), (0,), (1, 2), (-2, -2)])
def test_flatten(axes):
    check_layer(nn.Flatten(*axes), torch.nn.Flatten(*axes), normal(2, 3, 4, 5))


@pytest.mark.parametrize("count", [1, 3])
def test_prelu(count):
    check_layer(*both("PReLU", count), normal(4, 5, 3).round(), 1)


PLAIN = (
    "ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Softplus Softsign LogSigmoid Tanh Sigmoid "
    "Hardtanh Hardsigmoid Hardswish GLU Identity"
)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, ()) for name in PLAIN.split()),
        ("LeakyReLU", (1.5,)),
        ("ELU", (0.3,)),
        ("GELU", ("tanh",)),
        ("Softplus", (2.0, 3.0)),
        ("Hardtanh", (-3.0, 0.5)),
        ("Softmax", (0,)),
        ("LogSoftmax", (-1,)),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-5)])
def test_activations(name, args, dtype, tolerance):
    kinks = [0, 1, -1, 3, -3, 6, 30, -30, 1000, -1000]
    x = np.concatenate([kinks, normal(30) * 3]).reshape(-1, 4).astype(dtype)
    check_function(getattr(nn, name)(*args), getattr(torch.nn, name)(*args), x, tolerance=tolerance)


def as_tensors(options):
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("weight", [None, np.array([0.5, 2, 0, 1])])
@pytest.mark.parametrize("smoothing", [0.0, 0.2, 1.0])
def test_cross_entropy(reduction, weight, smoothing):
    options = {"reduction": reduction, "weight": weight, "label_smoothing": smoothing}
    logits = normal(2, 3, 4) * 5 + 1e4
    for ignored in (-100, 1):
        labels = np.array([[0, ignored, 3], [2, 1, ignored]])
        check_function(
            lambda x, y=labels, i=ignored: nn.cross_entropy(x, y, ignore_index=i, **options),
            lambda x, y=labels, i=ignored: F.cross_entropy(
                x.movedim(-1, 1), torch.tensor(y), ignore_index=i, **as_tensors(options)
            ),
            logits,
        )
    check_function(
        lambda x, p: nn.cross_entropy(x, p, **options),
        lambda x, p: F.cross_entropy(x.movedim(-1, 1), p.movedim(-1, 1), **as_tensors(options)),
        logits,
        np.random.default_rng(0).dirichlet([1, 1, 1, 1], (2, 3)).round(1),
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("weight", [None, np.array([0.5, 2, 0, 1])])
@pytest.mark.parametrize("name", ["nll_loss", "cross_entropy"])
def test_labels_with_masked_classes(name, reduction, weight):
    options, labels = {"reduction": reduction, "weight": weight}, np.array([0, -100, 3, 2])
    scores = normal(4, 4)
    scores[:, 1] = -np.inf
    check_function(
        lambda x: getattr(nn, name)(x, labels, **options),
        lambda x: getattr(F, name)(x, torch.tensor(labels), **as_tensors(options)),
        scores,
    )


LOGITS = np.array([[0, 800, -800], [0.3, -2, 5]])
PROBABILITIES = np.array([[0.2, 0.9, 0.5], [0.01, 0.6, 0.7]])
TARGETS = np.array([[1, 0, 0.25], [0, 1, 0.7]])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("name", "pred", "target", "options"),
    [
        ("binary_cross_entropy_with_logits", LOGITS, TARGETS, {}),
        (
            "binary_cross_entropy_with_logits",
            LOGITS,
            TARGETS,
            {"weight": np.array([[2.0], [0.5]]), "pos_weight": np.array([3.0, 0, 0.5])},
        ),
        ("binary_cross_entropy", PROBABILITIES, TARGETS, {"weight": np.array([2.0, 0, 1])}),
        ("kl_div", np.log(PROBABILITIES), PROBABILITIES[::-1].copy(), {}),
        ("kl_div", np.log(PROBABILITIES), -TARGETS, {"log_target": True}),
        ("l1_loss", PROBABILITIES, TARGETS, {}),
        ("mse_loss", PROBABILITIES, TARGETS, {}),
        ("huber_loss", LOGITS, TARGETS, {"delta": 0.5}),
        ("smooth_l1_loss", LOGITS, TARGETS, {}),
        ("smooth_l1_loss", PROBABILITIES, TARGETS, {"beta": 0.3}),
        ("smooth_l1_loss", PROBABILITIES, TARGETS, {"beta": 0.0}),
    ],
)
@pytest.mark.filterwarnings("ignore:reduction")
def test_elementwise_losses(name, pred, target, options, reduction):
    check_function(
        lambda x, y: getattr(nn, name)(x, y, reduction=reduction, **options),
        lambda x, y: getattr(F, name)(x, y, reduction=reduction, **as_tensors(options)),
        pred,
        target,
    )


def test_losses_at_probabilities_of_zero_and_one():
    targets, certain = torch.tensor(TARGETS), np.array([[0.0, 1, 0], [0, 1, 1]])
    close(
        nn.binary_cross_entropy(certain, TARGETS, reduction="none"),
        F.binary_cross_entropy(torch.tensor(certain), targets, reduction="none"),
    )
    check_function(
        lambda x: nn.kl_div(x, TARGETS, reduction="batchmean"),
        lambda x: F.kl_div(x, targets, reduction="batchmean"),
        np.log(PROBABILITIES),
    )


def assert_alike_in_distribution(ours, theirs):
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]
    theirs = theirs.detach().numpy()
    difference = np.quantile(np.asarray(ours), levels) - np.quantile(theirs, levels)
    assert abs(difference).max() < 0.08 * theirs.std()


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("uniform_", (-2, 3)),
        ("normal_", (1, 3)),
        ("trunc_normal_", (1, 2, -1, 2)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", (5**0.5,)),
        ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("kaiming_normal_", (0, "fan_in", "selu")),
        ("orthogonal_", (2,)),
    ],
)
def test_initialisers(name, args):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(jf.empty((200, 3, 2, 50)), *args, rng=jf.random.default_rng(0))
    assert_alike_in_distribution(
        ours, getattr(torch.nn.init, name)(torch.empty(200, 50, 3, 2), *args)
    )


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("Embedding", (500, 90)),
        ("Conv1d", (120, 200, 3, 1, 0, 1, 2)),
        ("Conv2d", (40, 200, (2, 3))),
    ],
)
def test_layers_start_as_in_pytorch(name, args):
    torch.manual_seed(0)
    ours = getattr(nn, name)(*args, rng=jf.random.default_rng(0))
    assert_alike_in_distribution(ours.weight, getattr(torch.nn, name)(*args).weight)


def test_tied_weights_load_from_a_state_that_names_them_twice():
    def tied(library):
        model = library.Module()
        model.table, model.head = library.Embedding(5, 3), library.Linear(3, 5)
        model.head.weight = model.table.weight
        return model

    ours, theirs = tied(nn), tied(torch.nn)
    ours.load_state_dict(theirs.state_dict())
    close(ours.head(ours.table([1, 4])), theirs.head(theirs.table(torch.tensor([1, 4]))), 1e-5)
