"""What all the optimisers share, and schedules. tests/interop compares them with PyTorch."""

import copy
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from compiled_calls import counted

import jiffy as jf
from jiffy import optim

MAKERS = {
    "plain": lambda model, **more: optim.SGD(model, **more),
    "nesterov": lambda model, **more: optim.SGD(model, momentum=0.6, nesterov=True, **more),
    "dampened": lambda model, **more: optim.SGD(model, momentum=0.6, dampening=0.5, **more),
    "rmsprop": lambda model, **more: optim.RMSprop(model, alpha=0.6, **more),
    "centered": lambda model, **more: optim.RMSprop(
        model, alpha=0.6, momentum=0.6, centered=True, **more
    ),
    "adam": lambda model, **more: optim.Adam(model, betas=(0.6, 0.6), **more),
    "adamw": lambda model, **more: optim.AdamW(model, betas=(0.6, 0.6), **more),
}
each_optimizer = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def state_of(opt):
    return {name: x.tolist() for name, x in opt.state_dict().items()}


@each_optimizer
def test_an_element_gets_the_same_bits_anywhere_and_on_any_thread(make, set_num_threads):
    def trained(size):
        parameter = jf.full(size, 0.7)
        opt = make(parameter, lr=0.1, weight_decay=0.1)
        for gradient in (0.3, -1.1, 0.9):
            opt.step(jf.full(size, gradient))
        return jf.unique(parameter).tolist()

    expected = trained(1)
    assert expected != [jf.asarray(0.7).item()]
    for threads in (1, 2, 3):
        set_num_threads(threads)
        assert trained(300_001) == expected


@each_optimizer
def test_a_nan_gradient_shows_and_stays_in_its_element(make):
    parameter = jf.ones(19)
    make(parameter).step(jf.where(jf.arange(19) == 5, math.nan, 1.0))
    assert jf.nonzero(jf.isnan(parameter))[0].tolist() == [5]


@each_optimizer
def test_moments_are_never_subnormal(make):
    opt = make(jf.ones(19))
    opt.step(jf.linspace(-1, 2, 19))
    moments = [x for x in opt.state_dict().values() if x.ndim] or [jf.zeros(19)]
    for _ in range(250):
        opt.step(jf.zeros(19))
        assert not np.any((np.abs(moments) < np.finfo("float32").tiny) & (np.array(moments) != 0))
    assert not np.any(moments)


@pytest.mark.parametrize("make", [optim.SGD, optim.Adam, optim.AdamW])
def test_weight_decay_ends_at_zero_and_only_it_flushes_parameters(make):
    decaying, idle = jf.ones(19), jf.full(19, 1e-40)
    opts = make(decaying, lr=0.4, weight_decay=1), make(idle, weight_decay=0)
    for _ in range(1500):
        for opt in opts:
            opt.step(jf.zeros(19))
    assert not decaying.any()
    assert idle.all()


def test_centered_rmsprop_survives_a_steady_gradient():
    parameter = jf.zeros(100)
    opt = optim.RMSprop(parameter, alpha=0.5, centered=True)
    for _ in range(60):
        opt.step(jf.linspace(1, 2, 100))
    assert jf.isfinite(parameter).all()


@each_optimizer
def test_copies_pickles_and_state_dicts_resume(make):
    def new():
        model = {"w": jf.ones(3), "b": jf.ones((), jf.float64)}
        return model, make(model, lr=optim.warmup_schedule(optim.cosine_decay(0.1, 9), 2))

    def train(model, opt):
        for _ in range(3):
            opt.step(jf.tree.map(jf.sin, model))
        return model["w"].tolist(), state_of(opt)

    first, loaded = new(), new()
    train(*first)
    optim.polyak(loaded[0], first[0], 1)
    loaded[1].load_state_dict(first[1].state_dict())
    others = [loaded, copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    expected = train(*first)
    assert [train(*other) for other in others] == [expected] * 3
    assert first[1].steps == 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: optim.SGD(x, nesterov=True), "SGD: nesterov"),
        (lambda x: optim.SGD(x, momentum=0.9, dampening=0.1, nesterov=True), "SGD: nesterov"),
        (lambda x: optim.SGD(x, momentum=-1), "SGD: momentum"),
        (lambda x: optim.SGD([]), "SGD: the model has no"),
        (lambda x: optim.RMSprop(x, alpha=1.5), r"RMSprop: alpha must be in \[0, 1\]"),
        (lambda x: optim.Adam(x, lr=math.nan), "Adam: lr"),
        (lambda x: optim.SGD(x, lr=lambda step: -1).step(x), "SGD: lr"),
        (lambda x: optim.clip_grad_value(x, -1), "clip_value"),
        (lambda x: optim.linear_schedule(1, 0, 0), "steps must be at least 1"),
        (lambda x: optim.cosine_decay(-1, 5), "init"),
        (lambda x: optim.step_decay(1, math.inf, 5), "decay_rate"),
        (lambda x: optim.join_schedules([1, 2], []), "one more schedule"),
        (lambda x: optim.join_schedules([1, 2, 3], [5, 4]), "at least 5"),
        (lambda x: optim.warmup_schedule(1, -1), "steps"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make(jf.ones(2))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_the_norm_of_float64_gradients_stays_in_range(scale):
    grads = [jf.array([3 * scale], jf.float64), jf.array([4 * scale], jf.float64), jf.zeros(1)]
    clipped, norm = optim.clip_grad_norm(grads, 1)
    np.testing.assert_allclose(norm, 5 * scale)
    np.testing.assert_allclose(clipped[0], min(0.6, 3 * scale))


def test_clip_grad_value():
    grads = {"a": jf.asarray([-3, 0.5, math.inf, math.nan]), "b": jf.asarray(7, jf.float16)}
    clipped = optim.clip_grad_value(grads, 2)
    np.testing.assert_array_equal(clipped["a"], [-2, 0.5, 2, math.nan])
    assert (clipped["b"].item(), clipped["b"].dtype, grads["b"].item()) == (2, jf.float16, 7)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optim.linear_schedule(4, 1, 3), [4, 3, 2, 1, 1]),
        (optim.cosine_decay(5, 3, 1), [5, 4, 2, 1, 1]),
        (optim.exponential_decay(8, 0.5), [8, 4, 2, 1, 0.5]),
        (optim.step_decay(8, 0.5, 2), [8, 8, 4, 4, 2]),
        (optim.warmup_schedule(optim.linear_schedule(6, 0, 2), 2, 2), [2, 4, 6, 3, 0]),
        (optim.warmup_schedule(3, 0), [3] * 5),
        (optim.join_schedules([7, lambda step: step + 1, 9], [1, 4]), [7, 1, 2, 3, 9]),
    ],
    ids=lambda value: str(value).partition("(")[0],
)
def test_a_schedule_takes_numbers_and_arrays(schedule, rates):
    assert [schedule(step) for step in range(5)] == pytest.approx(rates, abs=1e-14)
    assert schedule(jf.arange(5)).tolist() == [schedule(step) for step in range(5)]


HALVING = optim.exponential_decay(1, 0.5)


def halve(opt, step):
    opt.learning_rate *= 0.5


@pytest.mark.parametrize(
    ("lr", "outside", "inside"),
    [
        (1, lambda opt, step: setattr(opt, "lr", 0.5**step), None),
        (1, lambda opt, step: setattr(opt, "lr", HALVING(step)), None),
        (1, None, lambda opt, step: setattr(opt, "lr", HALVING(step))),
        (2, None, halve),
        (HALVING, None, None),
        (optim.warmup_schedule(optim.exponential_decay(0.5, 0.5), 1, 1), None, None),
        (lambda step: 0.5**step, None, None),
    ],
)
def test_a_changing_learning_rate_does_not_undo_compile(lr, outside, inside):
    parameter = jf.zeros(())
    opt = optim.SGD(parameter, lr)

    def plain(step):
        if inside:
            inside(opt, step)
        opt.step(jf.ones(()))

    update, calls = counted(plain)
    for step in range(10):
        if outside:
            outside(opt, step)
        update(jf.asarray(step))
    assert parameter.item() == pytest.approx(0.5**9 - 2)
    assert len(calls) == 3


@pytest.mark.parametrize("copier", [lambda opt: opt, copy.deepcopy])
def test_a_replay_notices_a_new_schedule_and_its_removal(copier):
    opt = copier(optim.SGD(jf.zeros(()), 1))
    update = jf.compile(lambda opt: opt.step(jf.ones(())))
    for lr in (1, optim.linear_schedule(10, 10, 1), lambda step: step * 0 + 100, 1000):
        opt.lr = lr
        for _ in range(5):
            update(opt)
    assert opt._model.item() == -5555


def test_the_long_run_tool_reports_flat_memory():
    tool = Path(__file__).parents[2] / "tools" / "long_run.py"
    command = [sys.executable, tool, "--updates", "50000", "--width", "8", "--batch", "4"]
    *rows, closing = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert rows[-1].split()[0] == "50000"
    assert int(closing.split()[-2]) < 2**18  # under 6 bytes an update
