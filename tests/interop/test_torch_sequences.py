"""The sequence layers' values and gradients against PyTorch's, from the same weights."""

import pytest
import torch
from torch.nn.utils import rnn

import jiffy as jf
from jiffy import nn

LENGTHS = [3, 7, 1, 3, 3, 5]  # The three equal ones attend as one batch.
KEY_LENGTHS = [4, 2, 6, 4, 4, 1]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64)


def ours(x):
    """A tensor as an Array, and a list of them as a Ragged."""
    if isinstance(x, list):
        return jf.Ragged.from_list([ours(row) for row in x])
    return jf.array(x.detach().numpy()) if isinstance(x, torch.Tensor) else x


def flat(x):
    """The arrays of a result, in either library."""
    if isinstance(x, tuple | list):
        return [leaf for part in x for leaf in flat(part)]
    return [] if x is None else list(x) if isinstance(x, jf.Ragged) else [x]


def assert_close(actual, expected):
    for a, b in zip(flat(actual), flat(expected), strict=True):
        torch.testing.assert_close(torch.from_dlpack(a.copy()), b, rtol=1e-9, atol=1e-10)


def twins(name, *args, **kwargs):
    extra = {} if name.endswith("Cell") else {"batch_first": True}
    theirs = getattr(torch.nn, name)(*args, **extra | kwargs, dtype=torch.float64)
    with torch.no_grad():
        for parameter in theirs.parameters():  # Biases of 0 and scales of 1 would hide mistakes.
            parameter += draw(*parameter.shape) / 8
    layer = getattr(nn, name)(*args, **kwargs, dtype=jf.float64)
    layer.load_state_dict({k: ours(v) for k, v in theirs.state_dict().items()})
    assert [k for k, _ in layer.named_parameters()] == [k for k, _ in theirs.named_parameters()]
    return layer, theirs


def check(layer, theirs, inputs, run, run_theirs=None):
    """Compares all outputs, and the gradients of a random sum of them by inputs and parameters."""
    for x in flat(inputs):
        x.requires_grad_()
    expected = flat((run_theirs or run)(theirs, *inputs))
    factors = [draw(*y.shape) for y in expected]
    sum((y * factor).sum() for y, factor in zip(expected, factors, strict=True)).backward()

    def loss(layer, *inputs):
        outputs = flat(run(layer, *inputs))
        return sum((y * ours(factor)).sum() for y, factor in zip(outputs, factors, strict=True))

    arrays = [ours(x) for x in inputs]
    assert_close(run(layer, *arrays), expected)
    grads, *by_inputs = jf.grad(loss, tuple(range(len(inputs) + 1)))(layer, *arrays)
    assert_close(by_inputs, [x.grad for x in flat(inputs)])
    if layer is not None:
        assert_close(grads.parameters(), [x.grad for x in theirs.parameters()])


def rows(lengths, *features):
    return [draw(length, *features) for length in lengths]


def as_state(parts):
    return None if not parts else parts[0] if len(parts) == 1 else parts


RECURRENT = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]


@pytest.mark.parametrize(("name", "kind"), RECURRENT)
@pytest.mark.parametrize("layout", ["batch", "time first", "single", "ragged"])
@pytest.mark.parametrize("deep", [False, True])
def test_recurrent_layers(name, kind, layout, deep):
    settings = {"num_layers": 2, "bidirectional": True} if deep else {"bias": layout != "single"}
    layer, theirs = twins(name, 5, 11, batch_first=layout != "time first", **kind, **settings)
    shapes = {"batch": (6, 7, 5), "time first": (4, 6, 5), "single": (7, 5)}
    x = rows(LENGTHS, 5) if layout == "ragged" else draw(*shapes[layout])
    shape = (4, 11) if layout == "single" else (4, 6, 11)
    state = [draw(*shape) for _ in range(deep * (1 + (name == "LSTM")))]

    def run(layer, x, *state):
        if not isinstance(x, list):
            return layer(x, as_state(state))
        packed, final = layer(rnn.pack_sequence(x, enforce_sorted=False), as_state(state))
        padded, lengths = rnn.pad_packed_sequence(packed, batch_first=True)
        return [row[:length] for row, length in zip(padded, lengths, strict=True)], final

    check(layer, theirs, [x, *state], run)


@pytest.mark.parametrize(("name", "kind"), RECURRENT)
@pytest.mark.parametrize("batch", [(), (3,)])
def test_cells(name, kind, batch):
    state = [draw(*batch, 11) for _ in range(1 + (name == "LSTM"))]
    check(
        *twins(name + "Cell", 5, 11, **kind),
        [draw(*batch, 5), *state],
        lambda cell, x, *state: (cell(x, as_state(state)), cell(x)),
    )


def attention_options(kind, length, keys):
    allowed = torch.rand(6, 1, length, keys) < 0.6
    allowed[1, 0, 0] = False  # a query that sees nothing
    return {
        "plain": {},
        "causal": {"is_causal": True, "scale": 0.3},
        "bool": {"attn_mask": allowed},
        "float": {"attn_mask": draw(6, 4, length, keys).masked_fill(~allowed, -torch.inf)},
        "grouped": {"enable_gqa": True},
    }[kind]


@pytest.mark.parametrize("kind", ["plain", "causal", "bool", "float", "grouped"])
@pytest.mark.parametrize("ragged", [False, True])
def test_scaled_dot_product_attention(kind, ragged):
    options, heads = attention_options(kind, 7, 6), 2 if kind == "grouped" else 4
    if ragged:
        inputs = [rows(LENGTHS, 4, 8), rows(KEY_LENGTHS, heads, 8), rows(KEY_LENGTHS, heads, 3)]
    else:
        inputs = [draw(6, 4, 7, 8), draw(6, heads, 6, 8), draw(6, heads, 6, 3)]

    def run(_, *inputs):
        given = {k: ours(v) for k, v in options.items()}
        return nn.scaled_dot_product_attention(*inputs, **given, align="start")

    def run_theirs(_, *inputs):
        attend = torch.nn.functional.scaled_dot_product_attention
        if not ragged:
            return attend(*inputs, **options)
        results = []
        for i, row in enumerate(zip(*inputs, strict=True)):
            own = dict(options)
            if "attn_mask" in own:
                own["attn_mask"] = own["attn_mask"][i, :, : len(row[0]), : len(row[1])]
            results.append(attend(*(x.transpose(0, 1) for x in row), **own).transpose(0, 1))
        return results

    check(None, None, inputs, run, run_theirs)


def called(layer, *args, **options):
    if isinstance(layer, nn.Module):
        options = {k: ours(v) for k, v in options.items()}
    return layer(*args, **options)


@pytest.mark.parametrize("layout", ["batch", "time first", "single"])
@pytest.mark.parametrize("kind", ["self", "cross", "separate", "other sizes"])
def test_multihead_attention(layout, kind):
    settings = {"kdim": 5, "vdim": 7, "bias": False} if kind == "other sizes" else {}
    pair = twins("MultiheadAttention", 12, 3, batch_first=layout != "time first", **settings)
    batch = () if layout == "single" else (2,)

    def sequence(length, size):
        return draw(length, 2, size) if layout == "time first" else draw(*batch, length, size)

    inputs = [sequence(4, 12), *(sequence(6, settings.get(x, 12)) for x in ("kdim", "vdim"))]
    inputs = inputs[: {"self": 1, "cross": 2}.get(kind, 3)]
    keys = 4 if kind == "self" else 6
    padding = torch.rand(*batch, keys) < 0.3
    mask = torch.rand(*((6 if batch else 3,) if kind == "cross" else ()), 4, keys) < 0.3
    padding[..., 0] = mask[..., 0] = False  # PyTorch gives NaN for a query that sees nothing.
    options = {"key_padding_mask": padding, "attn_mask": mask}
    options["average_attn_weights"] = kind != "cross"
    check(*pair, inputs, lambda layer, *x: called(layer, *(x + x[-1:] * 2)[:3], **options))


def future(length, keys=None):
    return torch.ones(length, keys or length, dtype=torch.bool).triu(1)


def test_multihead_attention_on_ragged_rows():
    def run_theirs(layer, query, key):
        pairs = zip(query, key, strict=True)
        each = [layer(q, k, k, attn_mask=future(len(q), len(k))) for q, k in pairs]
        return [y for y, _ in each], [weights for _, weights in each]

    check(
        *twins("MultiheadAttention", 12, 3),
        [rows(LENGTHS, 12), rows(KEY_LENGTHS, 12)],
        lambda layer, query, key: layer(query, key, is_causal=True, align="start"),
        run_theirs,
    )


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("name", ["TransformerEncoderLayer", "TransformerDecoderLayer"])
def test_transformer_blocks(name, ragged, norm_first):
    activation = "gelu" if norm_first else "relu"
    pair = twins(name, 12, 3, 20, 0.0, activation, norm_first=norm_first, bias=ragged or norm_first)
    inputs = (
        [rows(LENGTHS, 12), rows(KEY_LENGTHS, 12)] if ragged else [draw(2, 5, 12), draw(2, 3, 12)]
    )
    is_encoder = "Encoder" in name
    causal = {"is_causal" if is_encoder else "tgt_is_causal": True}
    if not ragged:
        padding = torch.arange(5 if is_encoder else 3) >= torch.tensor([[2], [3]])
        causal["src_key_padding_mask" if is_encoder else "memory_key_padding_mask"] = padding

    def run_theirs(layer, *inputs):
        if isinstance(inputs[0], list):
            return [run_theirs(layer, *row) for row in zip(*inputs, strict=True)]
        return layer(*inputs, future(inputs[0].shape[-2]), **causal)

    check(*pair, inputs[: 2 - is_encoder], lambda x, *y: called(x, *y, **causal), run_theirs)


@pytest.mark.parametrize("traditional", [False, True])
@pytest.mark.parametrize("ragged", [False, True])
def test_rope_multiplies_complex_numbers(traditional, ragged):
    rope = nn.RoPE(6, traditional, base=500, scale=0.5)

    def rotated(x):
        speeds = 500 ** -(torch.arange(0, 6, 2, dtype=torch.float64) / 6)
        angles = torch.outer(torch.arange(x.shape[-2]) + 9, speeds) * 0.5
        a, b = (x[..., :6:2], x[..., 1:6:2]) if traditional else (x[..., :3], x[..., 3:6])
        z = torch.view_as_real(torch.complex(a, b) * torch.exp(1j * angles))
        return torch.cat([(z if traditional else z.mT).flatten(-2), x[..., 6:]], -1)

    def run_theirs(_, x):
        return [rotated(row.transpose(0, 1)).transpose(0, 1) for row in x] if ragged else rotated(x)

    x = rows(LENGTHS, 2, 8) if ragged else draw(3, 2, 5, 8)
    check(None, None, [x], lambda _, x: rope(x, 9), run_theirs)


@pytest.mark.parametrize(
    ("name", "args"),
    [("LSTM", (64, 100)), ("GRUCell", (64, 100)), ("TransformerDecoderLayer", (128, 4, 256))],
)
def test_parameters_start_in_the_same_range(name, args):
    jf.random.seed(0)
    theirs = getattr(torch.nn, name)(*args).state_dict()
    for key, value in getattr(nn, name)(*args).named_parameters():
        assert abs(value).max().item() == pytest.approx(theirs[key].abs().max().item(), rel=0.1)
