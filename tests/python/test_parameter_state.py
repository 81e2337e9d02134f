"""Each parameter has its own optimiser state. tests/interop compares that with PyTorch."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest
from compiled_calls import is_replayed
from test_optimizers import each_optimizer, state_of

import jiffy as jf
from jiffy import nn, optim


class Two(nn.Module):
    def __init__(self, dtype=jf.float32):
        self.body, self.head = jf.ones(2, dtype), jf.ones(2, dtype)


def train(net, opt, steps=1):
    for _ in range(steps):
        opt.step(jf.tree.map(jf.cos, net))


def alone(make, steps, **options):
    """Where a parameter of ones gets to with an optimiser of its own."""
    parameter = jf.ones(2)
    train(parameter, make(parameter, lr=0.1, **options), steps)
    return parameter.tolist()


def saved(state):
    file = io.BytesIO()
    jf.save_checkpoint(file, state)
    return file.getvalue()


@each_optimizer
@pytest.mark.parametrize("is_frozen_first", [False, True])
def test_a_part_that_starts_late_starts_as_any_other(make, is_frozen_first):
    net = Two().freeze("body" if is_frozen_first else ())
    opt = make(net, lr=0.1)
    train(net.freeze("body"), opt, 5)
    assert not any("body" in name for name in opt.state_dict())
    train(net.unfreeze(), opt, 3)
    assert (net.body.tolist(), net.head.tolist()) == (alone(make, 3), alone(make, 8))


@each_optimizer
def test_a_part_goes_on_where_it_was_frozen(make):
    net = Two().freeze()
    opt = make(net, lr=0.1)
    train(net.unfreeze(), opt, 2)
    train(net.freeze("body"), opt, 4)
    train(net.unfreeze(), opt, 3)
    assert net.body.tolist() == alone(make, 5)


@each_optimizer
def test_state_follows_layers_that_are_added_moved_replaced_and_brought_back(make):
    first, second, third = Two(), Two(), Two()
    net = [first]
    opt = make(net, lr=0.1)
    train(net, opt, 2)
    net.insert(0, second)
    train(net, opt, 3)
    net[1] = third
    train(net, opt, 1)
    net[1] = first
    train(net, opt, 2)
    found = [layer.head.tolist() for layer in (first, second, third)]
    assert found == [alone(make, 7), alone(make, 6), alone(make, 1)]


def test_the_state_of_a_removed_layer_goes_with_it():
    net = [Two(), Two()]
    opt = optim.Adam(net)
    train(net, opt)
    moment = weakref.ref(opt.state_dict()["exp_avg.1.head"])
    del net[1]
    train(net, opt)
    gc.collect()
    assert moment() is None


@each_optimizer
def test_an_array_in_a_parameters_place_takes_over_its_state_if_that_fits(make):
    net = Two()
    opt = make(net, lr=0.1)
    for _ in range(4):
        train(net, opt)
        net.body = jf.clip(net.body, -9, 9)
    net.head = jf.ones(3)
    train(net, opt)
    assert (net.body.tolist(), net.head.tolist()[:2]) == (alone(make, 5), alone(make, 1))


def test_momentum_that_is_switched_on_later_starts_undampened_even_in_a_replay():
    parameter = jf.zeros(())
    opt = optim.SGD(parameter, lr=1, dampening=0.5)
    step, seen = jf.compile(lambda: opt.step(jf.ones(()))), []
    for momentum in [0] * 5 + [0.5] * 2:
        opt.momentum = momentum
        step()
        seen.append(parameter.item())
    assert seen[4:] == [-5, -6, -7]
    assert state_of(opt)["momentum_buffer"] == 1


@pytest.mark.filterwarnings("error")
@each_optimizer
@pytest.mark.parametrize("dtype", [jf.float32, jf.bfloat16], ids=str)
def test_a_compiled_step_follows_the_model_and_replays_again(make, dtype):
    def run(wrap):
        net, target = [Two(dtype).freeze("body")], jf.zeros(2, dtype)
        opt = make(net, lr=0.01)
        start = copy.deepcopy(opt.state_dict())

        @wrap
        def step():
            opt.step(jf.grad(lambda net: sum(jf.sin(x.body * x.head).sum() for x in net))(net))
            optim.polyak(target, net[0].head, 0.01)

        for change in (
            net[0].unfreeze,
            lambda: net.append(Two(dtype)),
            lambda: setattr(net[0], "body", net[0].body / 2),
            lambda: opt.load_state_dict(start),
            opt.state_dict,
        ):
            for _ in range(20):
                step()
            assert wrap is not jf.compile or is_replayed(step)
            change()
        return saved({"net": net, "opt": opt, "target": target})

    assert run(jf.compile) == run(lambda f: f)


def test_a_module_may_hold_its_own_optimiser():
    agent = Two()
    agent.opt = optim.Adam(agent, lr=0.1)
    for net in (agent, copy.deepcopy(agent)):
        for _ in range(3):
            net.opt.step(jf.grad(lambda net: jf.sin(net.head).sum())(net))
        assert (net.head.tolist(), net.body.tolist()) == (alone(optim.Adam, 3), [1, 1])


def test_a_scalar_can_be_a_parameter():
    model = {"scale": jf.ones(3).sum()}
    optim.SGD(model, lr=1).step({"scale": 1.0})
    assert model["scale"].item() == 2


class TestLoading:
    @each_optimizer
    @pytest.mark.parametrize("steps_before", [0, 3])
    def test_it_fits_whatever_state_is_there(self, make, steps_before):
        net, other = Two(), Two()
        opt, loaded = make(net, lr=0.1), make(other)
        train(net.freeze("head"), opt, 2)
        train(other, loaded, steps_before)
        other.freeze("body")
        jf.load_checkpoint(io.BytesIO(saved({"a": net, "b": opt})), {"a": other, "b": loaded})
        assert state_of(loaded) == state_of(opt)
        train(other.unfreeze(), loaded, 2)
        assert (other.body.tolist(), other.head.tolist()) == (alone(make, 4), alone(make, 2))

    def test_it_can_bring_momentum_to_a_compiled_step(self):
        first, second = jf.ones(2), jf.ones(2)
        opt, loaded = optim.SGD(first, 0.1, momentum=0.5), optim.SGD(second)
        step = jf.compile(lambda: train(second, loaded))
        for _ in range(6):
            step()
        train(first, opt, 2)
        second[...] = first
        loaded.load_state_dict(opt.state_dict())
        step()
        assert second.tolist() == alone(optim.SGD, 3, momentum=0.5)

    def test_a_refusal_makes_no_state(self):
        net = Two()
        opt, fresh = optim.Adam(net), optim.Adam(Two())
        train(net, opt)
        before = pickle.dumps(fresh)
        state = opt.state_dict()
        with pytest.raises(ValueError, match=r"step\.head is negative"):
            fresh.load_state_dict(state | {"step.head": jf.array(-1)})
        del state["step.head"]
        with pytest.raises(ValueError, match=r"missing: step\.head"):
            fresh.load_state_dict(state)
        assert pickle.dumps(fresh) == before

    def test_an_optimiser_inside_a_module_is_part_of_a_checkpoint(self):
        agent, other = Two(), Two()
        for net in (agent, other):
            net.opt = optim.Adam(net, lr=0.1)
        train(agent, agent.opt, 2)
        jf.load_checkpoint(io.BytesIO(saved({"agent": agent})), {"agent": other})
        train(other, other.opt, 2)
        assert other.head.tolist() == alone(optim.Adam, 4)


@pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16], ids=str)
class TestHalfPrecision:
    @each_optimizer
    @pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::2, 1:].T], ids=["dense", "view"])
    def test_it_is_the_rounding_of_a_float32_run(self, make, view, dtype):
        values = jf.linspace(0.5, 2, 100 * 103).reshape(100, 103).astype(dtype)
        half, wide = view(values), view(values.astype(jf.float32))
        gradient = jf.sin(40 * half)
        for x in (half, wide):
            opt = make(x, lr=1e-4, weight_decay=0.1)
            for _ in range(40):
                opt.step(gradient)
        assert jf.array_equal(half, wide.astype(dtype))

    @pytest.mark.parametrize("wrap", [lambda f: f, jf.compile], ids=["eager", "compiled"])
    @pytest.mark.parametrize(
        "write",
        [
            lambda net: net.load_state_dict({"body": [4, 4], "head": [4, 4]}),
            lambda net: net.head[::-1].fill(4),
            lambda net: np.asarray(net.head.view(jf.int16)).fill(
                jf.array(4, net.head.dtype).view(jf.int16).item()
            ),
            lambda net: setattr(net, "head", jf.full_like(net.head, 4)),
            lambda net: optim.polyak(net.head, jf.full(2, 4.0), 1),
        ],
    )
    def test_the_copy_follows_a_write(self, wrap, write, dtype):
        net = Two(dtype)
        opt = optim.SGD(net, lr=2**-13)
        step = wrap(lambda: opt.step(jf.tree.map(jf.ones_like, net)))
        for _ in range(7):
            step()
        write(net)
        for _ in range(256):
            step()
        assert net.head.tolist() == [4 - 2**-5] * 2

    def test_checkpoints_pickles_and_copies_keep_it(self, dtype):
        def new():
            net = Two(dtype)
            return {"net": net, "opt": optim.SGD(net, lr=1e-4)}

        first, loaded = new(), new()
        train(*first.values(), 3)
        jf.load_checkpoint(io.BytesIO(saved(first)), loaded)
        others = [loaded, copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
        for run in (first, *others):
            train(*run.values(), 3)
        assert [saved(run) for run in others] == [saved(first)] * 3
        np.testing.assert_allclose(state_of(first["opt"])["master_copy.head"], 1 - 3.24e-4, 1e-6)

    def test_the_model_may_change_its_precision(self, dtype):
        net = Two()
        opt = optim.Adam(net, lr=2**-4)
        for new_dtype in (dtype, jf.float64, dtype):
            opt.step(jf.tree.map(jf.ones_like, net))
            net.head = net.head.astype(new_dtype)
        assert (net.head.tolist(), state_of(opt)["step.head"]) == ([1 - 3 / 16] * 2, 3)

    @pytest.mark.filterwarnings("ignore:.*eager")
    @pytest.mark.parametrize("how", ["eager", "captured", "argument"])
    def test_polyak_adds_up_small_moves(self, how, dtype):
        target, source = jf.ones(4, dtype), jf.full(2, 2, dtype)
        capturing = jf.compile(lambda: optim.polyak(target[::2], source, 0.001))
        move = {
            "eager": lambda x: optim.polyak(x[::2], source, 0.001),
            "captured": lambda _: capturing(),
            "argument": jf.compile(lambda x: optim.polyak(x[::2], source, 0.001)),
        }[how]
        for _ in range(1000):
            move(target)
        assert how != "captured" or is_replayed(capturing)
        assert target.tolist() == jf.array([2 - 0.999**1000, 1] * 2, dtype).tolist()
        target[0] = 0
        move(target)
        assert target[0].item() == pytest.approx(0.002, rel=0.01)

    def test_a_checkpoint_keeps_polyaks_copy(self, dtype):
        def move(target):
            for _ in range(30):
                optim.polyak(target, jf.full(2, 2.0), 1e-5)
            return saved({"target": target})

        first, second = jf.ones(2, dtype), jf.ones(2, dtype)
        start = saved({"target": first})
        middle = move(first)
        jf.load_checkpoint(io.BytesIO(middle), {"target": second})
        assert move(first) == move(second) != middle
        jf.load_checkpoint(io.BytesIO(start), {"target": second})
        assert move(second) == middle


@pytest.mark.parametrize("period", [1, 2, 5])
def test_a_compiled_step_follows_a_schedule_of_freezing(period):
    def run(compile):
        net = Two()
        opt = optim.Adam(net, 0.01)
        step = compile(lambda: train(net, opt))
        for i in range(40 * period):
            if i % period == 0:
                (net.freeze if i // period % 2 else net.unfreeze)("body")
            step()
        return step, jf.concat([net.body, net.head])

    step, found = run(lambda f: jf.compile(f, strict=True))
    assert is_replayed(step)
    np.testing.assert_allclose(found, run(lambda f: f)[1], 1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_freezing_each_layer_in_turn_is_replayed(count):
    net = nn.Sequential(*(nn.Linear(1, 1) for _ in range(count)))
    opt = optim.Adam(net)
    step = jf.compile(lambda: opt.step(jf.grad(lambda m: m(jf.ones(1)).sum())(net)), strict=True)
    for i in range(60):
        net.unfreeze()
        net[i % count].freeze()
        step()
    assert is_replayed(step)


def test_a_step_that_keeps_meeting_new_layers_says_so():
    net = nn.Sequential(nn.Linear(1, 1))
    opt = optim.Adam(net)
    step = jf.compile(lambda: train(net, opt))
    with pytest.warns(RuntimeWarning, match="keeps meeting new parameters"):
        for _ in range(30):
            net.layers[0] = nn.Linear(1, 1)
            step()


def test_an_optimiser_of_a_compiled_layer():
    net = nn.Linear(1, 1)
    before, fast = net.bias.item(), jf.compile(net)
    optim.SGD(fast, 0.5).step(jf.tree.map(jf.ones_like, net))
    assert net.bias.item() == pytest.approx(before - 0.5)
    with pytest.raises(TypeError, match="Pass the Module itself"):
        jf.grad(lambda nets: nets["a"](jf.ones(1)).sum())({"a": fast})
