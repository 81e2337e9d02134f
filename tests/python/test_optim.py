"""AdamW, polyak and clip_grad_norm."""

import copy
import math
import pickle

import numpy as np
import pytest

import jiffy as jf
from jiffy import nn, optim


class Reference:
    """PyTorch's AdamW for one parameter, in float64."""

    def __init__(self, parameter):
        self.parameter = np.array(parameter, np.float64)
        self.first = self.second = self.steps = 0

    def step(self, gradient, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
        gradient = np.array(gradient, np.float64)
        self.steps += 1
        self.first = betas[0] * self.first + (1 - betas[0]) * gradient
        self.second = betas[1] * self.second + (1 - betas[1]) * gradient**2
        mean = self.first / (1 - betas[0] ** self.steps)
        deviation = np.sqrt(self.second / (1 - betas[1] ** self.steps))
        self.parameter = self.parameter * (1 - lr * weight_decay) - lr * mean / (deviation + eps)


OPTIONS = {"lr": 0.1, "betas": (0.5, 0.75), "eps": 0.01, "weight_decay": 0.3}


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.array(actual), expected, rtol=tolerance, atol=tolerance)


class TestAdamW:
    @pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
    @pytest.mark.parametrize(
        "options", [{}, OPTIONS, {"betas": (0, 0), "weight_decay": 0}], ids=str
    )
    def test_against_the_reference(self, dtype, tolerance, options):
        rng = np.random.default_rng(0)
        shapes = [(), (0,), (3, 11), (70_001,)]
        parameters = [jf.array(rng.normal(size=shape), dtype) for shape in shapes]
        references = [Reference(p) for p in parameters]
        opt = optim.AdamW(parameters, **options)
        for _ in range(12):
            grads = [jf.array(rng.normal(size=shape), dtype) for shape in shapes]
            opt.step(grads)
            for reference, gradient in zip(references, grads, strict=True):
                reference.step(gradient, **options)
        for parameter, reference in zip(parameters, references, strict=True):
            assert_close(parameter, reference.parameter, tolerance)

    def test_hyperparameters_may_change_between_steps(self):
        parameter = jf.ones(2, jf.float64)
        opt, reference, options = optim.AdamW(parameter), Reference(parameter), {}
        for step, (name, value) in enumerate(OPTIONS.items()):
            setattr(opt, name, value)
            assert getattr(opt, name) == value
            options[name] = value
            opt.step(np.array([1.0, step]))
            reference.step([1, step], **options)
        assert_close(parameter, reference.parameter, 1e-13)

    @pytest.mark.parametrize("dtype", [jf.float16, jf.bfloat16], ids=str)
    def test_half_precision_keeps_float32_moments(self, dtype):
        parameter = jf.asarray([1, -2, 0.5], dtype)
        gradient = jf.asarray([2**-14, 1024, 0], dtype)  # Their squares do not fit in float16.
        opt, reference = optim.AdamW(parameter, lr=0.1), Reference(parameter.tolist())
        for _ in range(3):
            opt.step(gradient)
            reference.step(gradient.tolist(), lr=0.1)
        assert parameter.tolist() == jf.asarray(reference.parameter, dtype).tolist()

    def test_strided_parameters_and_gradients(self):
        base = jf.arange(24.0).reshape(4, 6)
        expected = np.array(base, np.float64)
        parameter = base[::-2, 1::2].T
        opt, reference = optim.AdamW(parameter, **OPTIONS), Reference(parameter)
        for gradient in (np.arange(6.0).reshape(2, 3).T, jf.broadcast_to(-1.0, (3, 2)), parameter):
            reference.step(gradient, **OPTIONS)
            opt.step(gradient)
        expected[::-2, 1::2] = reference.parameter.T
        assert_close(base, expected, 1e-6)

    def test_shared_parameters_step_once_and_frozen_ones_never(self):
        first, second = (
            nn.Linear(1, 1, rng=jf.random.default_rng(0)),
            nn.Linear(1, 1, rng=jf.random.default_rng(1)),
        )
        second.weight = first.weight
        net = nn.Sequential(first, second.freeze(keys="bias"))
        reference, frozen = Reference(first.weight), second.bias.tolist()
        grads = jf.grad(lambda net: net(jf.ones(1)).sum())(net)
        optim.AdamW(net, **OPTIONS).step(grads)
        reference.step(grads[0].weight, **OPTIONS)
        assert_close(second.weight, reference.parameter, 1e-6)
        assert second.bias.tolist() == frozen

    def test_gradients_from_before_a_part_was_unfrozen_are_refused(self):
        layer = nn.Linear(1, 1, rng=jf.random.default_rng(0)).freeze(keys="bias")
        grads = jf.grad(lambda layer: layer(jf.ones(1)).sum())(layer)
        with pytest.raises(ValueError, match=r"bias.*frozen"):
            optim.AdamW(layer.unfreeze()).step(grads)

    def test_it_fits_a_line_and_resumes_from_a_copy(self):
        x = jf.linspace(-1, 1, 16)[:, None]
        gradient = jf.grad(lambda layer: nn.mse_loss(layer(x), 3 * x - 1))

        def train(layer, opt):
            for _ in range(150):
                opt.step(gradient(layer))
            return [p.item() for p in layer.parameters()]

        layer = nn.Linear(1, 1, rng=jf.random.default_rng(0))
        state = (layer, optim.AdamW(layer, lr=0.1, weight_decay=0))
        train(*state)
        copies = [copy.deepcopy(state), pickle.loads(pickle.dumps(state))]
        assert train(*state) == train(*copies[0]) == train(*copies[1])
        assert train(*state) == pytest.approx([3, -1], abs=1e-4)

    @pytest.mark.parametrize(
        ("last", "error", "message"),
        [
            ({"b": jf.ones(3)}, ValueError, r"\(2,\).*\(3,\)"),
            ({"b": jf.ones(2, jf.int32)}, TypeError, "int32"),
            ({"b": None}, TypeError, "at b"),
            ({"c": jf.ones(2)}, ValueError, "at b"),
            ({}, ValueError, "2 entries"),
        ],
    )
    def test_a_refused_step_changes_nothing(self, last, error, message):
        model = {"a": jf.ones(2), "b": jf.ones(2)}
        opt = optim.AdamW(model)
        before = pickle.dumps(opt)
        with pytest.raises(error, match=f"AdamW.step: .*{message}"):
            opt.step({"a": jf.ones(2), **last})
        assert pickle.dumps(opt) == before

    def test_read_only_and_traced_updates_are_refused(self):
        model = [jf.ones(2), jf.broadcast_to(1.0, (2,))]
        with pytest.raises(ValueError, match="read-only"):
            optim.AdamW(model).step([jf.ones(2), jf.ones(2)])
        with pytest.raises(jf.TransformError, match=r"AdamW\.step"):
            jf.grad(optim.AdamW(model[0]).step)(jf.ones(2))
        assert model[0].tolist() == [1, 1]

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("lr", -1),
            ("lr", math.nan),
            ("betas", (0.5, 1)),
            ("eps", -1),
            ("weight_decay", math.inf),
        ],
    )
    def test_bad_hyperparameters(self, name, value):
        opt = optim.AdamW(jf.ones(1), **OPTIONS)
        with pytest.raises(ValueError, match=name[:4]):
            optim.AdamW(jf.ones(1), **{name: value})
        with pytest.raises(ValueError, match=name[:4]):
            setattr(opt, name, value)
        assert getattr(opt, name) == OPTIONS[name]

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_moments_are_never_subnormal(self, dtype):
        opt = optim.AdamW(jf.ones(19, dtype), betas=(0.6, 0.6))
        opt.step(jf.linspace(-1, 2, 19, dtype=dtype))
        moments, history = [opt.state_dict()[name] for name in ("exp_avg", "exp_avg_sq")], []
        for _ in range(1500):
            opt.step(jf.zeros(19, dtype))
            history.append(np.abs(moments))
        history, tiny = np.array(history), np.finfo(dtype).tiny
        assert tiny <= history[history > 0].min() < tiny * 1e6
        assert not history[-1].any()
        assert np.float32(2.0**-126) / 4 > 0


class TestPolyak:
    @pytest.mark.parametrize(("tau", "expected"), [(0, [0, 8]), (0.25, [1, 6]), (1, [4, 0])])
    def test_it_moves_the_target(self, tau, expected):
        target, source = jf.asarray([0.0, 8.0]), jf.asarray([4.0, 0.0])
        optim.polyak({"w": target}, {"w": source}, tau)
        assert (target.tolist(), source.tolist()) == (expected, [4, 0])

    def test_a_tau_of_one_copies_exactly_even_what_is_frozen(self):
        target, source = (
            nn.Linear(9, 9, rng=jf.random.default_rng(0)).freeze(),
            nn.Linear(9, 9, rng=jf.random.default_rng(1)),
        )
        target.register_buffer("mean", [1e30, math.inf])
        source.register_buffer("mean", [0.1, 0.2])
        optim.polyak(target, source, 1)
        for name in ("weight", "bias", "mean"):
            assert getattr(target, name).tolist() == getattr(source, name).tolist()

    def test_sources_that_overlap_targets_act_as_if_copied(self):
        a, b = jf.ones(1), jf.zeros(1)
        optim.polyak([a, b], [b, a], 1)
        assert (a.item(), b.item()) == (0, 1)

    @pytest.mark.parametrize(("size", "tau"), [(3, 0.5), (2, 1.5), (2, -0.1), (2, math.nan)])
    def test_a_refusal_changes_nothing(self, size, tau):
        target = [jf.ones(2), jf.ones(2)]
        with pytest.raises(ValueError, match="polyak"):
            optim.polyak(target, [jf.zeros(2), jf.zeros(size)], tau)
        assert jf.stack(target).tolist() == [[1, 1], [1, 1]]


class TestClipGradNorm:
    @pytest.mark.parametrize(("limit", "scale"), [(2.5, 0.5), (6, 1), (math.inf, 1), (0, 0)])
    def test_it_scales_a_copy(self, limit, scale):
        grads = {"a": jf.asarray([3.0, 0.0]), "b": (jf.asarray(-4, jf.float16),)}
        clipped, norm = optim.clip_grad_norm(grads, limit)
        assert (norm.item(), norm.dtype, clipped["b"][0].dtype) == (5, jf.float32, jf.float16)
        assert_close(
            [*clipped["a"].tolist(), clipped["b"][0].item()], [3 * scale, 0, -4 * scale], 1e-6
        )
        clipped["a"] += 1
        assert grads["a"].tolist() == [3, 0]

    def test_exploding_and_vanishing_gradients(self):
        clipped, norm = optim.clip_grad_norm(jf.asarray([3e30, 4e30]), 1)
        assert_close([*clipped.tolist(), norm.item()], [0.6, 0.8, 5e30], 1e-6)
        assert optim.clip_grad_norm(jf.zeros(2), 1)[0].tolist() == [0, 0]

    @pytest.mark.parametrize("limit", [-1, math.nan])
    def test_a_bad_limit(self, limit):
        with pytest.raises(ValueError, match="max_norm"):
            optim.clip_grad_norm(jf.ones(2), limit)
