"""Optimisers, clipping and schedules against the real PyTorch."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import jiffy as jf
from jiffy import optim

SHAPES = [(), (0,), (3, 11), (1031,)]

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.2, "dampening": 0.5}),
    ("SGD", {"lr": 0.1, "momentum": 0.9}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.2}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.2}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True}),
    ("RMSprop", {"momentum": 0.7}),
    *(
        ("RMSprop", {"alpha": 0.9, "eps": 0.01, "weight_decay": 0.2, "momentum": m, "centered": c})
        for m in (0, 0.7)
        for c in (False, True)
    ),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.75), "eps": 0.01, "weight_decay": 0.3}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "betas": (0.5, 0.75), "eps": 0.01, "weight_decay": 0.3}),
]


class Pair:
    """The same parameters under each library's optimiser."""

    def __init__(self, name, options, dtype="float64"):
        self.rng, self.dtype = np.random.default_rng(0), dtype
        self.ours, self.theirs = self.draw()
        self.opt = getattr(optim, name)(self.ours, **options)
        self.peer = getattr(torch.optim, name)(self.theirs, **options)

    def draw(self):
        values = [np.array(self.rng.normal(size=shape), self.dtype) for shape in SHAPES]
        return [jf.array(x) for x in values], [torch.tensor(x) for x in values]

    def gradients(self):
        ours, theirs = self.draw()
        for parameter, gradient in zip(self.theirs, theirs, strict=True):
            parameter.grad = gradient
        return ours

    def step(self):
        self.opt.step(self.gradients())
        self.peer.step()


def assert_close(ours, theirs, tolerance=1e-12):
    for x, y in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(np.array(x), y.numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_parameters_and_moments_match(name, options, dtype, tolerance):
    pair = Pair(name, options, dtype)
    for _ in range(20):
        pair.step()
    assert_close(pair.ours, pair.theirs, tolerance)
    moments = {
        f"{moment}.{i}": x
        for i, parameter in enumerate(pair.theirs)
        for moment, x in pair.peer.state[parameter].items()
        if moment != "step" and x is not None
    }
    ours = {key: x for key, x in pair.opt.state_dict().items() if "." in key}
    ours = {key: x for key, x in ours.items() if not key.startswith("step.")}
    assert ours.keys() == moments.keys()
    assert_close([ours[key] for key in moments], moments.values(), tolerance)


@pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)
def test_parameters_that_a_loss_does_not_use(name, options):
    pair = Pair(name, options)
    for x in pair.theirs:
        x.requires_grad_()
    for _ in range(30):
        # Each term is left out, has a gradient of zero, or counts.
        factors = pair.rng.choice([None, 0.0, 1.5], len(SHAPES))
        factors[pair.rng.integers(len(SHAPES))] = -1.0

        def loss(parameters, factors=factors):
            terms = zip(factors, parameters, strict=True)
            return sum(c * (x * x).sum() for c, x in terms if c is not None)

        pair.opt.step(optim.clip_grad_norm(jf.grad(loss)(pair.ours), 20)[0])
        pair.peer.zero_grad()
        loss(pair.theirs).backward()
        torch.nn.utils.clip_grad_norm_(pair.theirs, 20)
        pair.peer.step()
    assert_close(pair.ours, [x.detach() for x in pair.theirs], 1e-9)


def test_sgd_may_gain_momentum():
    pair = Pair("SGD", {"lr": 0.1, "dampening": 0.5})
    for momentum in (0, 0, 0.9, 0.9, 0, 0.3):
        pair.opt.momentum = pair.peer.param_groups[0]["momentum"] = momentum
        pair.step()
    assert_close(pair.ours, pair.theirs)


@pytest.mark.parametrize(("name", "options"), [SETTINGS[3], SETTINGS[12]], ids=str)
def test_momentum_may_change_even_to_zero_and_back(name, options):
    pair = Pair(name, options)
    for momentum in (0.9, 0.5, 0, 0, 0.3, 0.3):
        pair.opt.momentum = pair.peer.param_groups[0]["momentum"] = momentum
        pair.step()
    assert_close(pair.ours, pair.theirs)


@pytest.mark.parametrize("limit", [0.5, 1000])
def test_clipping(limit):
    pair = Pair("SGD", {})
    clipped, norm = optim.clip_grad_norm(pair.gradients(), limit)
    expected = torch.nn.utils.clip_grad_norm_(pair.theirs, limit)
    assert_close([*clipped, norm], [*(x.grad for x in pair.theirs), expected])
    clipped = optim.clip_grad_value(pair.gradients(), limit)
    torch.nn.utils.clip_grad_value_(pair.theirs, limit)
    assert_close(clipped, [x.grad for x in pair.theirs], 0)


def warmed_cosine(peer):
    parts = [lr_scheduler.LinearLR(peer, 0.25, 1, 4), lr_scheduler.CosineAnnealingLR(peer, 16)]
    return lr_scheduler.SequentialLR(peer, parts, [4])


SCHEDULES = [
    (optim.linear_schedule(0.1, 0.02, 7), lambda peer: lr_scheduler.LinearLR(peer, 1, 0.2, 7)),
    (optim.cosine_decay(0.1, 20, 0.01), lambda p: lr_scheduler.CosineAnnealingLR(p, 20, 0.01)),
    (optim.step_decay(0.1, 0.5, 3), lambda peer: lr_scheduler.StepLR(peer, 3, 0.5)),
    (optim.exponential_decay(0.1, 0.9), lambda peer: lr_scheduler.ExponentialLR(peer, 0.9)),
    (optim.warmup_schedule(optim.cosine_decay(0.1, 16), 4, 0.025), warmed_cosine),
    (
        optim.join_schedules([0.1, 0.01, 0.001], [3, 11]),
        lambda peer: lr_scheduler.MultiStepLR(peer, [3, 11], 0.1),
    ),
]


@pytest.mark.parametrize(
    ("schedule", "make_scheduler"), SCHEDULES, ids=[str(s) for s, _ in SCHEDULES]
)
def test_schedules(schedule, make_scheduler):
    pair = Pair("AdamW", {"lr": 0.1})
    pair.opt.lr, scheduler = schedule, make_scheduler(pair.peer)
    for step in range(20):
        assert pair.opt.lr == schedule(step) == pytest.approx(scheduler.get_last_lr()[0], rel=1e-12)
        pair.step()
        scheduler.step()
    assert_close(pair.ours, pair.theirs)
