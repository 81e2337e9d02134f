"""What someone used to PyTorch types, and what loading must leave alone."""

import io
import pickle
import re

import pytest

import jiffy as jf
from jiffy import _torch_name_hints, nn, optim
from jiffy.distributions import Categorical


@pytest.mark.parametrize("module", [nn, optim])
def test_a_missing_name_gives_a_remedy_that_exists(module):
    for names, remedy in _torch_name_hints._REMEDIES[module.__name__].items():
        for name in names.split():
            with pytest.raises(AttributeError, match=re.escape(f"{name!r}. {remedy}")):
                getattr(module, name)
        for home, name in re.findall(r"\b(nn|optim)\.(\w+)", remedy):
            assert hasattr(getattr(jf, home), name)
    with pytest.raises(AttributeError, match=r"no attribute 'Loss'$"):
        _ = module.Loss


def test_layers_know_their_sizes_and_a_subclass_may_set_them():
    linear, table = nn.Linear(3, 2), nn.Embedding(5, 4)
    assert (linear.in_features, linear.out_features) == (3, 2)
    assert (table.num_embeddings, table.embedding_dim) == (5, 4)
    linear.in_features = 7
    assert linear.in_features == 7
    assert repr(nn.Linear(3, 2, dtype=jf.float16)) == "Linear(3, 2, dtype=float16)"


def test_a_compiled_function_follows_changes_to_a_sequential(monkeypatch):
    monkeypatch.delenv("JIFFY_COMPILE", raising=False)
    net = nn.Sequential(nn.Identity())
    run = jf.compile(lambda x: net(x) + 0)

    def results():
        return {run(jf.array(-3.0)).item() for _ in range(6)}

    assert results() == {-3}
    net[-1] = abs
    assert results() == {3}
    assert net.append(jf.square) is net
    assert results() == {9}
    with pytest.raises(TypeError, match="Module instances"):
        net[0] = nn.ReLU
    assert results() == {9}


def test_a_sequential_loads_pytorchs_paths():
    def model():
        shared = nn.Linear(2, 2)
        return nn.Sequential(shared, nn.ReLU(), nn.Sequential(nn.LayerNorm(2), shared))

    source, net = model(), model()
    source[2][0].bias += 1
    state = {name.replace("layers.", ""): x for name, x in source.state_dict().items()}
    state["2.1.weight"] = state["0.weight"]
    assert net.load_state_dict(state) == ([], [])
    assert [x.tolist() for x in net.parameters()] == [x.tolist() for x in source.parameters()]
    with pytest.raises(ValueError, match=r"extra: 3\.weight"):
        net.load_state_dict(state | {"3.weight": jf.ones(2)})


def test_mistakes_name_their_remedy():
    net = nn.Sequential(nn.Linear(2, 2))
    with pytest.raises(TypeError, match=r"at epoch, got int.* put it in the metadata"):
        saved({"net": net, "epoch": 3})
    with pytest.raises(TypeError, match="Categorical: cannot take a Ragged"):
        Categorical(logits=jf.Ragged.from_list([[1.0], [2.0, 3.0]]))
    with pytest.raises(KeyError, match="the Module that holds it"):
        net.freeze("layers.0.weight")
    with pytest.raises(ValueError, match="classes must be on the last axis"):
        nn.cross_entropy(jf.ones((2, 5, 7)), jf.zeros((2, 7), jf.int64))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (optim.SGD, {"lr": 0.5, "momentum": 0.25, "nesterov": True}),
        (optim.RMSprop, {"centered": True}),
        (optim.AdamW, {"lr": optim.cosine_decay(0.5, 9), "betas": (0.5, 0.75)}),
    ],
)
def test_an_optimisers_repr_names_its_arguments(kind, settings):
    shown = repr(kind(jf.ones(1), **settings))
    assert all(f"{name}={value!r}" in shown for name, value in settings.items())


def test_a_pickled_schedule_names_no_private_module():
    data = pickle.dumps(optim.warmup_schedule(optim.step_decay(1, 0.5, 2), 2))
    assert b"_schedules" not in data
    assert pickle.loads(data)(4) == 0.5


def saved(state):
    file = io.BytesIO()
    jf.save_checkpoint(file, state)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    "make",
    [
        nn.Dropout,
        lambda p: nn.LSTM(2, 2, 2, dropout=p),
        lambda p: nn.MultiheadAttention(2, 1, dropout=p),
        lambda p: nn.TransformerEncoderLayer(2, 1, 2, dropout=p),
        lambda p: nn.Sequential(nn.GRU(2, 2), nn.Dropout(p)),
    ],
)
@pytest.mark.parametrize(("p", "named"), [(0, {}), (0.5, {}), (0, {"random": jf.random})])
def test_a_resume_rewinds_the_default_generator_only_with_dropout(make, p, named):
    net, rewinds = make(p), bool(p or named)
    named = named | {"opt": optim.SGD(jf.ones(1))}
    file = saved({"net": make(0.5), **named})
    draws = jf.random.random(4).tolist()
    jf.load_checkpoint(file, {"net": net, **named})
    assert (jf.random.random(4).tolist() == draws) == rewinds


def test_a_checkpoint_of_two_models_does_not_load_into_one():
    net = nn.Linear(2, 2)
    state, before = {"net": net, "target": net}, net.weight.tolist()
    with pytest.raises(ValueError, match=r"but different: net\.weight and target\.weight"):
        jf.load_checkpoint(saved({"net": nn.Linear(2, 2), "target": nn.Linear(2, 2)}), state)
    assert net.weight.tolist() == before
    other = nn.Linear(2, 2)
    jf.load_checkpoint(saved({"net": other, "target": other}), state)
    assert net.weight.tolist() == other.weight.tolist()
