"""Weak float64 in Modules, layers and transforms."""

import collections
import dataclasses
import gc
import math
import weakref

import numpy as np
import pytest
from op_table.data import assert_matches, assert_same_bits
from op_table.dtypes import WEAK

import jiffy as jf
from jiffy import nn

Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: jf.Array


def sevenths(*shape):
    return jf.arange(1, math.prod(shape) + 1).reshape(shape) / 7


class TestStoredInAModule:
    def test_it_becomes_float32(self):
        module, w = nn.Module(), sevenths(3)
        module.w, module.scale, module.turn = w, jf.sqrt(2), w * 1j
        module.register_buffer("mean", w + 1)
        dtypes = [x.dtype for x in (module.w, module.scale, module.mean, module.turn)]
        assert dtypes == [jf.float32] * 3 + [jf.complex64]
        assert_same_bits(module.w, w.astype(jf.float32))
        assert_matches(w, np.arange(1, 4) / 7, WEAK)
        module.wide = w.astype(jf.float64)
        assert module.wide.dtype == jf.float64

    def test_inside_containers(self):
        module, w = nn.Module(), sevenths(2)
        parts = [w, {"key": (w, Pair(sevenths(2), "text"))}, Frozen(sevenths(2))]
        module.parts = parts
        assert module.parts is parts
        assert parts[0] is parts[1]["key"][0]
        assert parts[1]["key"][1].second == "text"
        assert [x.dtype for x in module.parameters()] == [jf.float32] * 3

    def test_a_list_that_holds_itself(self):
        loop = [sevenths(2)]
        loop.append(loop)
        nn.Module().loop = loop
        assert loop[0].dtype == jf.float32

    def test_ties_are_kept(self):
        model, w = (
            nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)),
            sevenths(2, 2),
        )
        model.transposed = w.T
        gc.collect()
        model[0].weight = w
        model[1].weight = w
        assert model[0].weight is model[1].weight
        model[0].weight[0, 1] = 5
        assert model.transposed[1, 0].item() == 5

    def test_ties_are_kept_under_a_transform(self):
        def tie(w):
            module = nn.Module()
            module.a, module.b = w, w
            assert module.a is module.b
            return (module.a * module.b).sum()

        assert jf.grad(tie)(sevenths(2)).tolist() == pytest.approx([2 / 7, 4 / 7])
        assert jf.vmap(tie)(sevenths(2, 1)).dtype == jf.float32

    def test_what_is_stored_is_what_is_assigned(self):
        module, w = nn.Module(), jf.arange(2) / 1
        module.first = w
        w += 1
        module.second = w
        module.second *= 10
        module.third = w
        assert [x.tolist() for x in module.parameters()] == [[0, 1], [10, 20], [1, 2]]

    def test_nothing_is_kept_alive(self):
        module, w = nn.Module(), sevenths(2)
        module.w = w
        stored = weakref.ref(module.w)
        del module, w
        (lambda: None)()  # The interpreter runs its pending calls as it enters a function.
        assert stored() is None


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(4, 2),
        lambda: nn.Conv1d(4, 2, 3, padding=1),
        lambda: nn.LayerNorm(4),
        lambda: nn.RMSNorm(4),
        lambda: nn.BatchNorm(4),
        lambda: nn.PReLU(),
        lambda: nn.GRU(4, 2),
        lambda: nn.LSTM(4, 2),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0),
    ],
)
def test_a_layer_keeps_its_dtype(make):
    layer, x = make(), sevenths(2, 3, 4)
    expected = first(layer(x.astype(jf.float32)))
    assert_matches(first(layer(x)), np.asarray(expected), ulps=64, scale=1)


@pytest.mark.parametrize(
    "loss",
    [nn.mse_loss, nn.huber_loss, nn.l1_loss, nn.cross_entropy, nn.binary_cross_entropy_with_logits],
)
def test_a_loss_takes_the_dtype_of_the_other_operand(loss):
    a, b = sevenths(2, 3), sevenths(2, 3) / 2
    assert loss(a, b).weak_type
    for dtype in (jf.float32, jf.float64):
        for result in (loss(a.astype(dtype), b), loss(a, b.astype(dtype))):
            assert (result.dtype, result.weak_type) == (dtype, False)


class TestTransforms:
    def test_a_python_float_is_weak(self):
        slope = 3 * 0.1**2
        for got in (
            jf.grad(lambda x: x**3)(0.1),
            jf.jvp(lambda x: x**3, (0.1,), (1.0,))[1],
            jf.vjp(lambda x: x**3, 0.1)[1](1.0)[0],
            jf.jacobian(lambda x: x**3)(0.1),
            jf.hessian(lambda x: x**4 / 4)(0.1),
            jf.vmap(lambda _: slope)(jf.ones(2))[0],
            jf.scan(lambda c, _: (c * 0.1, None), 3.0, jf.arange(2))[0],
        ):
            assert_matches(got, slope, WEAK, ulps=8)

    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
    def test_each_derivative_has_the_dtype_of_its_own_value(self, dtype):
        w, x = sevenths(3), jf.ones(3, dtype)
        for function in (jf.multiply, jf.add, jf.matmul, lambda w, x: jf.concat([w, x])):
            by_w, by_x = jf.grad(lambda w, x, f=function: f(w, x).sum(), (0, 1))(w, x)
            assert by_w.weak_type
            assert (by_x.dtype, by_x.weak_type) == (dtype, False)
            for value in jf.jvp(lambda w, f=function: f(w, x), (w,), (w,)):
                assert (value.dtype, value.weak_type) == (dtype, False)

    def test_a_weak_cotangent_does_not_narrow_a_float64_gradient(self):
        pull_back = jf.vjp(lambda x: x * jf.ones(1), jf.ones(1, jf.float64))[1]
        assert pull_back(jf.array([1]) / 10)[0].tolist() == [0.1]

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_a_carry_is_the_loops(self, dtype):
        x = jf.array([0.5, 0.25, 2], dtype)
        carry, before = jf.scan(lambda c, v: (c + v, c), 0.1, x)
        for result in (carry, before):
            assert (result.dtype, result.weak_type) == (dtype, False)
        assert carry.item() == (0.1 + x[0] + x[1] + x[2]).item()

    def test_compile_tells_weak_from_strong(self):
        def scale(w):
            return jf.ones(2) * w, w.astype(jf.float64), w + 1, w.astype(jf.float64) + 1

        compiled, w = jf.compile(scale, strict=True), sevenths(2)
        for given in [w] * 5 + [w.astype(jf.float64)] * 5 + [w[0]] * 5:
            for got, want in zip(compiled(given), scale(given), strict=True):
                assert_same_bits(got, want)
                assert got.weak_type == want.weak_type


def test_a_float32_entry_loads_into_a_weak_array(tmp_path):
    jf.save_checkpoint(tmp_path / "run.safetensors", {"mean": jf.full(2, 0.5)})
    mean = sevenths(2)
    jf.load_checkpoint(tmp_path / "run.safetensors", {"mean": mean})
    assert_matches(mean, [0.5, 0.5], WEAK)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_weak_parameter_trains(name):
    w = sevenths(2)
    optimizer = getattr(jf.optim, name)([w], lr=0.1)
    optimizer.step([jf.grad(lambda w: (w * jf.ones(2)).sum())(w)])
    assert w.weak_type
    assert w.tolist() == pytest.approx([1 / 7 - 0.1, 2 / 7 - 0.1])
