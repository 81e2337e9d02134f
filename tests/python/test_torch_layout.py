"""Loading weights in PyTorch's layout, without PyTorch.

tests/interop/test_torch_models.py loads whole models from the real one.
"""

import sys
import types

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn


def torch_state(model):
    """Distinct values in the shapes that PyTorch has."""
    rng = np.random.default_rng(0)
    convolutions = [m.weight for m in model.modules() if isinstance(m, nn.Conv1d | nn.Conv2d)]
    state = {}
    for name, x in model.state_dict().items():
        shape = jf.moveaxis(x, -1, 1).shape if any(x is w for w in convolutions) else x.shape
        state[name] = rng.permutation(x.size).reshape(shape).astype(x.dtype.name)
    return state


def channels_last(x, channels):
    """The last axis of `x`, from the order (C, positions) to (positions, C)."""
    order = np.arange(x.shape[-1]).reshape(channels, -1).T.ravel()
    return x[..., order].tolist()


def loaded(model, **options):
    state = torch_state(model)
    assert model.load_state_dict(state, layout="torch", **options) == ([], [])
    return state, {name: x.tolist() for name, x in model.state_dict().items()}


def flatten(x):
    return x.reshape(len(x), -1)


class Custom(nn.Module):
    def __init__(self):
        self.conv, self.fc = nn.Conv2d(3, 4, 3), nn.Linear(16, 5)

    def forward(self, x):
        return self.fc(flatten(self.conv(x)))


@pytest.fixture
def tensor(monkeypatch):
    """Makes what passes for one of PyTorch's tensors."""

    class Tensor(np.ndarray):
        def detach(self):
            return np.asarray(self)

    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor))
    return lambda state: {name: x.view(Tensor) for name, x in state.items()}


@pytest.mark.parametrize("convert", [np.asarray, jf.array, np.ndarray.tolist])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2d(3, 8, 3),
        lambda: nn.Conv2d(4, 2, (1, 3), groups=2),
        lambda: nn.Conv1d(2, 2, 2),
    ],
)
def test_a_convolutions_channels_move(make, convert):
    layer = make()
    state = torch_state(layer)
    layer.load_state_dict({name: convert(x) for name, x in state.items()}, layout="torch")
    assert layer.weight.tolist() == np.moveaxis(state["weight"], 1, -1).tolist()
    assert layer.bias.tolist() == state["bias"].tolist()


def test_what_follows_a_spatial_flatten_is_reordered():
    body = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm(4), jf.relu, nn.MaxPool2d(2), nn.Flatten()
    )
    head = nn.Sequential(nn.Dropout(), nn.BatchNorm(24), nn.gelu, nn.Linear(24, 8), nn.Linear(8, 2))
    state, ours = loaded(nn.Sequential(body, head))
    for name, x in state.items():
        if name.startswith("layers.1.") and x.shape[-1:] == (24,):
            assert ours[name] == channels_last(x, 4)
        elif x.ndim < 4:
            assert ours[name] == x.tolist()


class Pooled(nn.Module):
    def __init__(self):
        self.convs = [nn.Conv2d(3, 6, 3), nn.Conv2d(6, 8, 3)]
        self.norm, self.hidden, self.out = nn.BatchNorm(8), nn.Linear(8, 10), nn.Linear(10, 2)

    def forward(self, x):
        return self.out(self.hidden(self.norm(self.convs[1](self.convs[0](x))).mean((1, 2))))


class Transformer(nn.Module):
    def __init__(self, positions):
        self.embed, self.positions = nn.Embedding(5, 4), jf.zeros(positions)
        self.block, self.wide = nn.TransformerEncoderLayer(4, 2, 16), nn.Linear(4, 16)
        self.out = nn.Linear(16, 5)

    def forward(self, x):
        return self.out(self.wide(self.block(self.embed(x) + self.positions))).reshape(-1, 5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(12, 6), nn.BatchNorm(6), nn.Linear(6, 2)),
        lambda: nn.Sequential(
            nn.Conv2d(3, 4, 2), lambda x: x.mean((1, 2)), nn.Linear(4, 8), nn.Linear(8, 2)
        ),
        lambda: nn.Sequential(nn.Conv2d(3, 4, 2), nn.Flatten(), nn.Linear(4, 8)),
        lambda: nn.Sequential(nn.Conv2d(3, 1, 2), flatten, nn.Linear(4, 8)),
        lambda: nn.Sequential(
            nn.Embedding(5, 4), nn.TransformerEncoderLayer(4, 2, 8), nn.Flatten(), nn.Linear(8, 2)
        ),
        Pooled,
        lambda: nn.Sequential(
            nn.BatchNorm(3), nn.Linear(3, 4), Held(nn.Linear(4, 8), nn.Linear(8, 2))
        ),
        lambda: Transformer((1, 4, 4)),
        lambda: Transformer((2, 1, 4)),
        lambda: nn.Sequential(
            nn.Conv2d(3, 4, 2), lambda x: x[:, 0], nn.TransformerEncoderLayer(4, 2, 16)
        ),
    ],
)
def test_what_takes_no_flattened_map_loads_as_it_is(make):
    state, ours = loaded(make())
    assert all(ours[name] == x.tolist() for name, x in state.items() if x.ndim < 4)


class Held(nn.Module):
    def __init__(self, first, second):
        self.first, self.fc = first, second

    def forward(self, x):
        return self.fc(self.first(x))


class ByMethod(Custom):
    def features(self, x):
        return jf.concat([row.ravel()[None] for row in self.conv(x)])

    def forward(self, x):
        return self.fc(self.features(x))


class Inherited(Custom):
    def forward(self, x):
        return super().forward(x) * 2


class ByHelper(Custom):
    helpers = types.SimpleNamespace(squash=flatten)

    def forward(self, x):
        return self.fc(self.helpers.squash(self.conv(x)))


class WithoutForward(nn.Module):
    __init__, encode = Custom.__init__, Custom.forward


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (Custom, "fc"),
        (ByMethod, "fc"),
        (Inherited, "fc"),
        (ByHelper, "fc"),
        (WithoutForward, "fc"),
        (
            lambda: Held(
                nn.Sequential(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 4, 1), flatten), nn.LayerNorm(16)
            ),
            "fc",
        ),
        (
            lambda: Held(nn.Sequential(nn.Conv2d(3, 10, 3), nn.Linear(10, 4)), nn.Linear(16, 5)),
            "fc",
        ),
        (
            lambda: nn.Sequential(
                nn.Conv2d(3, 2, 3), lambda x: 2 * x, nn.Linear(2, 4), nn.Flatten(), nn.Linear(16, 5)
            ),
            "layers.4",
        ),
        (lambda: Held(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten()), nn.Linear(16, 5)), "fc"),
        (
            lambda: Held(nn.Conv2d(3, 4, 3), nn.Sequential(nn.Flatten(), nn.Linear(16, 5))),
            "fc.layers.1",
        ),
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), flatten, nn.Linear(16, 5)), "layers.2"),
        (lambda: nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 5)), "layers.2"),
        (
            lambda: nn.Sequential(
                nn.Conv2d(3, 4, 3), nn.Flatten(), Held(nn.ReLU(), nn.Linear(16, 5))
            ),
            "layers.2.fc",
        ),
    ],
)
def test_where_the_model_does_not_show_the_map_the_user_names_it(make, path):
    model = make()
    before = [x.tolist() for x in model.parameters()]
    with pytest.raises(ValueError, match=rf"(?s)ambiguous: {path}\n.*channels=\{{'{path}': C\}}"):
        model.load_state_dict(torch_state(model), layout="torch")
    assert [x.tolist() for x in model.parameters()] == before
    state, ours = loaded(model, channels={path: 4})
    assert ours[f"{path}.weight"] == channels_last(state[f"{path}.weight"], 4)
    state, ours = loaded(model, channels={})
    assert ours[f"{path}.weight"] == state[f"{path}.weight"].tolist()


class Heads(Custom):
    def __init__(self, width):
        super().__init__()
        self.fc, self.value, self.last = nn.Linear(16, 16), nn.Linear(width, 8), nn.Linear(8, 1)


@pytest.mark.parametrize("width", [16, 20])
def test_naming_one_head_does_not_settle_another(width):
    model = Heads(width)
    with pytest.raises(ValueError, match=r"ambiguous: value\n"):
        loaded(model, channels={"fc": 4})
    for count in (1, 4):
        state, ours = loaded(model, channels={"fc": 4, "value": count})
        assert ours["value.weight"] == channels_last(state["value.weight"], count)
        assert ours["last.weight"] == state["last.weight"].tolist()


def test_naming_one_decoder_does_not_settle_another():
    model = Held(nn.Conv2d(2, 1, 1), [nn.Linear(3, 8), nn.Linear(5, 8)])
    with pytest.raises(ValueError, match=r"ambiguous: fc\.1\n"):
        loaded(model, channels={"fc.0": (1, 2)})


def test_a_linear_whose_output_becomes_a_map():
    model = nn.Sequential(nn.Linear(3, 8), lambda x: x.reshape(-1, 2, 2, 2), nn.Conv2d(2, 1, 1))
    with pytest.raises(ValueError, match=r"ambiguous: layers\.0\n"):
        loaded(model)
    state, ours = loaded(model, channels={"0": (1, 2)})
    assert model[0].weight.T.tolist() == channels_last(state["layers.0.weight"].T, 2)
    assert ours["layers.0.bias"] == channels_last(state["layers.0.bias"], 2)


def test_a_modules_own_stack_of_filters():
    class Filters(nn.Module):
        def __init__(self, size):
            self.w = jf.zeros((2, size, size, 3))

        def forward(self, x):
            return jf.conv2d(x, self.w)

    for size, options in [(2, {}), (3, {"channels": {"w": 3}})]:
        model, theirs = Filters(size), np.arange(6.0 * size * size).reshape(2, 3, size, size)
        model.load_state_dict({"w": theirs}, layout="torch", **options)
        assert model.w.tolist() == np.moveaxis(theirs, 1, -1).tolist()
    with pytest.raises(ValueError, match="ambiguous: w"):
        model.load_state_dict({"w": theirs}, layout="torch")


def test_wrapped_layers_are_converted_too():
    conv = nn.Conv2d(3, 4, 3)
    state, ours = loaded(nn.Sequential(jf.compile(conv), nn.Flatten(), jf.compile(nn.Linear(8, 2))))
    assert conv.weight.tolist() == np.moveaxis(state["layers.0.weight"], 1, -1).tolist()
    assert ours["layers.2.weight"] == channels_last(state["layers.2.weight"], 4)
    with pytest.raises(ValueError, match=r"ambiguous: layers\.2"):
        loaded(nn.Sequential(jf.vmap(conv), nn.Flatten(), nn.Linear(8, 2)))


def test_a_model_that_its_layer_points_back_at():
    model = Custom()
    model.conv.owner = model
    state, ours = loaded(model, channels={"fc": 4})
    assert ours["conv.weight"] == np.moveaxis(state["conv.weight"], 1, -1).tolist()


def test_tensors_that_fit_both_layouts_need_a_layout(tensor):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(8, 8), nn.Linear(8, 2))
    state = torch_state(model)
    both = r"(?s)ambiguous: layers\.0\.weight; layers\.2\.weight\n.*layout='torch'"
    with pytest.raises(ValueError, match=both):
        model.load_state_dict(tensor(state), strict=False)
    for given, layout in [(tensor(state), "jiffy"), (state, None)]:
        nn.init.zeros_(model[0].weight)
        model.load_state_dict(given, layout=layout)
        assert model[0].weight.tolist() == state["layers.0.weight"].tolist()


def test_tensors_that_fit_one_layout_need_none(tensor):
    for layer in (nn.Conv2d(1, 4, 1), nn.Conv2d(2, 4, 3), nn.Linear(3, 3), nn.LayerNorm((2, 2))):
        state = {name: np.asarray(x) + 1 for name, x in layer.state_dict().items()}
        layer.load_state_dict(tensor(state))
        assert layer.weight.tolist() == state["weight"].tolist()


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "_orig_mod.module."])
def test_the_names_that_pytorchs_wrappers_add(prefix):
    layer = nn.Linear(1, 1, bias=False)
    layer.load_state_dict({prefix + "weight": [[2.0]]}, layout="torch")
    assert layer.weight.item() == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"layout": "nchw"}, ValueError, "layout must be"),
        ({"channels": {}}, ValueError, "needs layout='torch'"),
        ({"layout": "torch", "channels": 4}, TypeError, "must be a dict"),
        ({"layout": "torch", "channels": {"fx": 4}}, ValueError, "names 'fx'"),
        ({"layout": "torch", "channels": {"conv": 4}}, ValueError, "names 'conv'"),
        ({"layout": "torch", "channels": {"fc": 3}}, ValueError, "does not divide 16"),
        ({"layout": "torch", "channels": {"fc": 0}}, ValueError, "at least 1"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        Custom().load_state_dict(torch_state(Custom()), **options)


def test_a_shape_of_the_other_layout_says_so():
    layer = nn.Conv2d(2, 4, 3)
    with pytest.raises(ValueError, match="pass layout='torch'"):
        layer.load_state_dict(torch_state(layer))
    with pytest.raises(ValueError, match=r"expected PyTorch's \(4, 2, 3, 3\)"):
        layer.load_state_dict(layer.state_dict(), layout="torch")
