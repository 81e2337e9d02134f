"""Whole models from the real PyTorch, loaded with layout="torch", give its outputs."""

import numpy as np
import pytest
import torch

import jiffy as jf
from jiffy import nn


def norm(lib, features, rank):
    return nn.BatchNorm(features) if lib is nn else getattr(lib, f"BatchNorm{rank}d")(features)


def over_map(lib, channels, *sizes):
    return lib.LayerNorm((*sizes, channels) if lib is nn else (channels, *sizes))


MODELS = {
    "a convolution that fits both": lambda n: n.Conv2d(3, 8, 3),
    "groups": lambda n: n.Sequential(n.Conv2d(3, 6, 1), n.Conv2d(6, 4, 3, groups=2)),
    "a classifier": lambda n: n.Sequential(
        n.Sequential(n.Conv2d(3, 4, 3), norm(n, 4, 2), n.PReLU(4), n.MaxPool2d(2), n.Flatten()),
        n.Dropout(),
        n.Sequential(norm(n, 16, 1), n.PReLU(16), n.LayerNorm(16), n.Tanh(), n.Linear(16, 8)),
        n.Linear(8, 2),
    ),
    "a norm over the map": lambda n: n.Sequential(n.Conv2d(3, 4, 3), over_map(n, 4, 4, 4)),
    "a norm of the input": lambda n: n.Sequential(norm(n, 3, 2), n.Flatten(), n.Linear(108, 2)),
    "a cell": lambda n: n.Sequential(n.Conv2d(3, 2, 5), n.Flatten(), n.GRUCell(8, 3)),
    "sequences": lambda n: n.Sequential(
        n.Conv1d(3, 5, 3), n.AvgPool1d(2), n.Flatten(), n.Linear(10, 2)
    ),
}


def prepared(theirs):
    torch.manual_seed(0)
    for x in theirs.state_dict().values():
        if x.is_floating_point():
            x.uniform_(-0.5, 0.5)
    for name, x in theirs.named_buffers():
        x += name.endswith("running_var")
    return theirs.eval()


def assert_same_outputs(ours, theirs, x):
    expected = theirs(x).detach().movedim(1, -1)
    np.testing.assert_allclose(ours.eval()(x.movedim(1, -1)), expected, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_converts_or_raises(name, tmp_path):
    ours, theirs = MODELS[name](nn), prepared(MODELS[name](torch.nn))
    x = torch.randn(2, 3, 6) if name == "sequences" else torch.randn(2, 3, 6, 6)
    with pytest.raises(ValueError, match="layout='torch'"):
        ours.load_state_dict(theirs.state_dict())
    jf.save_safetensors(tmp_path / "model", theirs.state_dict())
    for state in (theirs.state_dict(keep_vars=True), jf.load(tmp_path / "model")):
        ours = MODELS[name](nn)
        ours.load_state_dict(state, layout="torch")
        assert_same_outputs(ours, theirs, x)


def autoencoder(lib):
    class Autoencoder(lib.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = lib.Conv2d(3, 4, 5), lib.Conv2d(2, 3, 2)
            self.encode, self.decode = lib.Linear(16, 5), lib.Linear(5, 18)

        def forward(self, x):
            x = self.decode(self.encode(self.down(x).reshape(len(x), -1)))
            return self.up(x.reshape((-1, 3, 3, 2) if lib is nn else (-1, 2, 3, 3)))

    return Autoencoder()


def test_a_forward_of_ones_own_needs_its_channels_named():
    ours, theirs = autoencoder(nn), prepared(autoencoder(torch.nn))
    with pytest.raises(ValueError, match="ambiguous: encode; decode"):
        ours.load_state_dict(theirs.state_dict(), layout="torch")
    channels = {"encode": 4, "decode": (1, 2)}
    ours.load_state_dict(theirs.state_dict(), layout="torch", channels=channels)
    assert_same_outputs(ours, theirs, torch.randn(2, 3, 6, 6))


@pytest.mark.parametrize(("length", "keys"), [(1, 4), (3, 5)])
def test_both_alignments_are_pytorchs(length, keys):
    from torch.nn.attention.bias import causal_lower_right, causal_upper_left

    inputs = [torch.randn(2, 2, count, 4) for count in (length, keys, keys)]
    for align, bias in [("start", causal_upper_left), ("end", causal_lower_right)]:
        theirs = torch.nn.functional.scaled_dot_product_attention(*inputs, bias(length, keys))
        ours = nn.scaled_dot_product_attention(*inputs, is_causal=True, align=align)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
