"""Modules' modes, also under compile, and their state by name."""

import copy
import dataclasses
import gc
import pickle
import weakref

import numpy as np
import pytest
from compiled_calls import counted, may_stay_eager

import jiffy as jf
from jiffy import nn, optim

pytestmark = pytest.mark.usefixtures("compiling")


class Moody(nn.Module):
    def __init__(self, factor=2.0):
        self.weight, self.factor = jf.ones(()), factor

    def forward(self, x):
        return x * self.weight * (self.factor if self.training else 1.0)


ONE = jf.ones(())


def test_modes_reach_every_module_and_every_copy():
    net = nn.Sequential(Moody(), nn.Sequential(Moody()))
    assert all(module.training for module in net.modules())
    assert net.eval() is net
    for other in (net, copy.deepcopy(net), pickle.loads(pickle.dumps(net)), jf.tree.map(abs, net)):
        assert not any(module.training for module in other.modules())
    net[1].train()
    assert [module.training for module in net.modules()] == [False, False, True, True]
    with pytest.raises(TypeError, match="True or False"):
        net.train("eval")
    with pytest.raises(jf.TransformError, match=r"rebind Sequential\.training"):
        jf.grad(lambda net: net.train()(ONE))(net)


USES = {
    "directly": lambda net, x: net(x),
    "under grad": lambda net, x: jf.grad(lambda net: net(x))(net)[0].weight,
    "in a mapped copy": lambda net, x: jf.tree.map(abs, net)(x),
    "in a shallow copy": lambda net, x: copy.copy(net[0])(copy.copy(net[1])(x)),
    "under vmap": lambda net, x: jf.vmap(net)(x[None])[0],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("is_argument", [False, True])
def test_each_combination_of_modes_keeps_its_own_recording(use, is_argument):
    net = nn.Sequential(Moody(2.0), Moody(3.0))
    f, runs = counted(use if is_argument else lambda x: use(net, x))
    for first, second in np.random.default_rng(0).integers(2, size=(80, 2)).tolist():
        net[0].train(bool(first))
        net[1].training = bool(second)
        result = f(net, ONE) if is_argument else f(ONE)
        assert result.item() == (2 if first else 1) * (3 if second else 1)
    assert len(runs) == 1 + 4 * 2


def test_a_mode_that_a_function_does_not_use_costs_it_nothing(capsys):
    net, other = Moody(), Moody()
    f, runs = counted(net)
    for step in range(10):
        other.train(step % 2 == 0)
        f(ONE)
    assert len(runs) == 3
    net.eval()
    assert [f(ONE).item() for _ in range(3)] == [1, 1, 1]
    f.explain()
    assert "in other modes: replayed 7 times" in capsys.readouterr().out


@may_stay_eager
def test_a_function_may_switch_modes_itself():
    net = Moody()
    restoring, runs = counted(lambda x: (net.eval()(x), net.train()(x)))
    leaving = jf.compile(lambda x: net.eval()(x))
    for _ in range(8):
        assert [y.item() for y in restoring(ONE)] == [1, 2]
    assert len(runs) == 3
    for mode in [False] * 5 + [True] * 5 + [False, True] * 5:
        net.train(mode)
        assert leaving(ONE).item() == 1
        assert not net.training
        restoring(ONE)
        assert net.training


@may_stay_eager
def test_more_combinations_than_are_kept_stay_right():
    net = nn.Sequential(*[Moody(float(factor)) for factor in (2, 3, 5, 7, 11)])
    f = jf.compile(net)
    for modes in np.random.default_rng(0).integers(2, size=(400, 5)).tolist():
        for layer, mode in zip(net, modes, strict=True):
            layer.train(bool(mode))
        assert f(ONE).item() == net(ONE).item()


@may_stay_eager
def test_a_class_may_have_a_training_attribute_of_its_own():
    class Shadowing(Moody):
        training = False

    class Counting(nn.Module):
        def forward(self, x):
            return x * self.training

    for net, values in ((Shadowing(), [True, False]), (Counting(), [2, 3, True, 5, False])):
        f = jf.compile(net)
        for value in values * 2:
            net.training = value
            assert [f(ONE).item() for _ in range(5)] == [net(ONE).item()] * 5


def test_a_module_that_holds_its_compiled_function_is_collected():
    net = Moody()
    net.step = jf.compile(net.forward)
    for step in range(10):
        net.train(step % 2 == 0).step(ONE)
    alive = weakref.ref(net)
    del net
    gc.collect()
    assert alive() is None


def test_compiled_training_and_evaluation_in_turn_match_eager_bit_for_bit():
    def run(compile):
        jf.random.seed(0)
        net = nn.Sequential(
            nn.Embedding(9, 4, 0),
            nn.Conv1d(4, 4, 2, padding="same"),
            nn.BatchNorm(4, momentum=None),
            nn.Dropout(0.3),
            nn.MaxPool1d(2),
            nn.LayerNorm(4),
            nn.Flatten(),
            nn.Linear(8, 3),
        )
        opt = optim.AdamW(net, lr=0.01)

        def step(ids):
            loss, grads = jf.value_and_grad(
                lambda net: nn.cross_entropy(net(ids), ids[:, 0] % 3, label_smoothing=0.1)
            )(net)
            opt.step(grads)
            return loss

        step, runs = compile(step)
        losses = []
        for episode in range(20):
            net.train(episode % 2 == 0)
            losses.append(step(jf.random.integers(9, size=(6, 4))).item())
        return losses, {name: x.tolist() for name, x in net.state_dict().items()}, len(runs)

    compiled, eager = run(counted), run(lambda f: (f, []))
    assert compiled[:2] == eager[:2]
    assert compiled[1]["layers.2.num_batches_tracked"] == 10
    assert compiled[2] == 5


@dataclasses.dataclass
class Pair:
    left: object
    right: object


class Tied(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(3, 2)
        self.head = nn.Linear(2, 3)
        self.head.weight = self.table.weight
        self.more = {"again": self.head, 7: [Pair(jf.random.rand(1), "text")], "top": self}
        self.bound = nn.Linear(1, 1, bias=False).forward
        self.register_buffer("steps", jf.random.integers(1000, size=()))


def values_of(module):
    return {name: array.tolist() for name, array in module.state_dict().items()}


def test_the_state_has_each_array_once_under_its_parameter_name():
    net = Tied()
    names = [name for name, _ in net.named_parameters()]
    assert names == ["table.weight", "head.bias", "more.7.0.left", "bound.0.weight"]
    assert list(net.freeze("bias").state_dict()) == [*names, "steps"]
    assert net.state_dict()["table.weight"] is net.head.weight


def test_loading_is_in_place_and_reaches_recordings():
    net, source = Tied(), Tied()
    f, runs = counted(net.head)
    for _ in range(4):
        f(jf.ones(2))
    state = {name: np.asarray(x).copy() for name, x in source.state_dict().items()}
    state["more.top.more.again.weight"] = state.pop("table.weight").astype("float64")
    assert net.load_state_dict(state) == ([], [])
    assert values_of(net) == values_of(source)
    assert net.head.weight is net.table.weight
    assert net.head.weight.dtype == jf.float32
    assert f(jf.ones(2)).tolist() == source.head(jf.ones(2)).tolist()
    assert len(runs) == 3


def test_a_state_may_be_the_models_own_arrays_swapped():
    net = nn.LayerNorm(2)
    net.load_state_dict({"weight": net.bias, "bias": net.weight})
    assert values_of(net) == {"weight": [0, 0], "bias": [1, 1]}


@pytest.mark.parametrize("strict", [True, False])
def test_a_state_that_does_not_fit_is_described_and_changes_nothing(strict):
    net, state = Tied(), Tied().state_dict()
    before = values_of(net)
    del state["head.bias"]
    state |= {"stray": ONE, "more.7.0.left": jf.ones(2), "steps": 1.5, "bound.0.weight": "x"}
    state["head.weight"] = state["table.weight"] + 1
    with pytest.raises(ValueError, match="nothing was changed") as raised:
        net.load_state_dict(state, strict)
    message = str(raised.value)
    assert ("missing: head.bias" in message) == ("extra: stray" in message) == strict
    assert "more.7.0.left has shape (2,), expected (1,)" in message
    assert "steps has dtype float32, expected int64" in message
    assert "bound.0.weight is a str" in message
    assert "head.weight differs from table.weight" in message
    assert values_of(net) == before


def test_a_partial_state_loads_unless_strict():
    net = nn.LayerNorm(1, dtype=jf.float64)
    result = net.load_state_dict({"bias": [0.1], "stray": 1}, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["weight"], ["stray"])
    assert net.bias.item() == 0.1
    net.bias = jf.broadcast_to(jf.zeros((), jf.float64), (1,))
    with pytest.raises(ValueError, match="bias is read-only"):
        net.load_state_dict({"weight": [5], "bias": [5]})
    assert net.weight.item() == 1


def test_loading_into_a_differentiated_module_changes_not_even_its_buffers():
    net, state = nn.BatchNorm(1), {"running_mean": [5], "weight": [5]}
    with pytest.raises(jf.TransformError):
        jf.grad(lambda net: net.load_state_dict(state, strict=False))(net)
    assert net.running_mean.item() == 0


def test_a_dataclass_with_an_unset_field_can_be_checkpointed(tmp_path):
    @dataclasses.dataclass
    class Late:
        scale: object
        cache: object = dataclasses.field(init=False)

    net = Moody()
    net.late = Late(jf.full(1, 3.0))
    jf.save_checkpoint(tmp_path / "run", {"net": net})
    net.late.scale[0] = 0
    jf.load_checkpoint(tmp_path / "run", {"net": net})
    assert net.late.scale.item() == 3
