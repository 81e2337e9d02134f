"""What other libraries ask of an array: its dtype's class, flags, interface and operators."""

import operator
import pickle
import types

import numpy as np
import pytest
from exchanged import NUMPY_DTYPES, address, described, each_view, jiffy_sample, numpy_sample
from PIL import Image
from scipy import optimize, signal
from subprocesses import output_of

import jiffy as jf

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
ARITHMETIC += ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le"}


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_a_dtype_has_numpys_class_and_letters(name):
    ours, theirs = jf.dtype(name), np.dtype(name)
    assert (ours.type, ours.char, ours.byteorder) == (theirs.type, theirs.char, theirs.byteorder)
    assert np.iscomplexobj(jf.ones(1, ours.type)) == name.startswith("complex")


def test_a_dtype_has_a_class_without_numpy():
    script = """
        import sys, jiffy as jf
        sys.modules["numpy"] = sys.modules["ml_dtypes"] = None
        for dtype in (jf.bfloat16, jf.float16):
            kind = dtype.type
            print(isinstance(kind, type), jf.ones(1, kind).dtype, kind(257).item())
    """
    assert output_of(script) == ["True", "bfloat16", "256.0", "True", "float16", "257.0"]


def test_scipy():
    x = jf.sin(jf.arange(512, dtype=jf.float64))
    for wave in (x, x * 1j):
        both = [signal.welch(y, return_onesided=False) for y in (wave, np.asarray(wave))]
        np.testing.assert_allclose(*both)
    fit = optimize.least_squares(lambda p: jf.asarray(p) - 3, jf.zeros(2, jf.float64))
    np.testing.assert_allclose(fit.x, [3, 3])


class TestFlags:
    @each_view
    def test_they_are_numpys(self, view):
        x = view(jiffy_sample("int32"))
        theirs = np.asarray(x).flags
        names = "c_contiguous f_contiguous writeable aligned writebackifcopy"
        for name in f"{names} contiguous fortran fnc forc behaved carray".split():
            assert getattr(x.flags, name) == x.flags[name.upper()] == getattr(theirs, name)
        for key in ["C", "F", "W", "A", "X", "B", "CA"]:
            assert x.flags[key] == theirs[key]

    def test_ownership(self):
        x = jf.ones((2, 3))
        assert x.flags.num == np.ones((2, 3)).flags.num
        assert [y.flags["OWNDATA"] for y in (x, x.T, jf.asarray(np.ones(2)))] == [1, 0, 0]
        assert (x.flags.farray, x.T.flags["FA"]) == (False, True)
        assert pickle.loads(pickle.dumps(x.flags)) == x.flags != x.T.flags
        with pytest.raises(KeyError, match="no flag 'owndata'"):
            x.flags["owndata"]


def described_by(x):
    return types.SimpleNamespace(__array_interface__=x.__array_interface__, owner=x)


class TestArrayInterface:
    @each_view
    def test_it_shares_every_dtype_both_ways(self, view):
        for dtype in NUMPY_DTYPES:
            x, n = view(jiffy_sample(dtype)), view(numpy_sample(dtype))
            theirs, ours = np.asarray(described_by(x)), jf.asarray(described_by(n))
            assert described(theirs) == described(ours) == described(n)
            assert x.size == 0 or (address(theirs), address(ours)) == (address(x), address(n))

    def test_what_must_not_change_is_read_only(self):
        for x in (jf.broadcast_to(jf.ones(1), (2,)), jf.ones(2).sum()):
            assert not np.asarray(described_by(x)).flags.writeable

    def test_bfloat16_has_none(self):
        assert not hasattr(jf.ones(1, jf.bfloat16), "__array_interface__")

    @pytest.mark.parametrize("early", [True, False])
    def test_a_saved_value_survives_a_write_through_it(self, early):
        x = jf.array([2.0, 3.0])
        shared = np.asarray(described_by(x)) if early else None
        _, pull = jf.vjp(lambda w: (w * x).sum(), jf.ones(2))
        (shared if early else np.asarray(described_by(x)))[...] = 0
        assert (x.tolist(), pull(jf.asarray(1.0))[0].tolist()) == ([0, 0], [2, 3])

    def test_a_tracer_has_none(self):
        with pytest.raises(jf.TransformError, match="gradient would be lost"):
            jf.grad(described_by)(jf.ones(2))

    def test_pillow(self):
        pixels = jf.arange(18, dtype=jf.uint8).reshape(2, 3, 3)
        for x in (pixels, pixels[::-1, :, 1], pixels[..., 0] > 5):
            image = Image.fromarray(x)
            assert described(jf.asarray(image)) == described(x)
            assert jf.sum(image) == x.sum()


class OptedOut:
    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ones(2, int)


def answering(name):
    return type("Answering", (OptedOut,), {f"__{name}__": lambda self, other: name})()


class TestOptingOutOfUfuncs:
    @pytest.mark.parametrize("name", [*ARITHMETIC, "divmod", *COMPARISONS])
    def test_the_other_operand_gets_its_turn(self, name):
        function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
        reflected = COMPARISONS.get(name, f"r{name}")
        for x in (jf.array([1, 2]), jf.array([1, 2])[0], jf.Ragged(jf.array([1, 2]), [0, 1, 2])):
            assert function(x, answering(reflected)) == reflected

    @pytest.mark.parametrize("name", ARITHMETIC)
    def test_it_is_never_converted(self, name):
        x = jf.array([1, 2])
        for operands in ((x, OptedOut()), (OptedOut(), x)):
            with pytest.raises(TypeError, match="unsupported operand"):
                getattr(operator, f"__{name}__")(*operands)

    @pytest.mark.parametrize("name", ARITHMETIC)
    def test_an_update_in_place_raises(self, name):
        x, update, other = jf.array([1, 2]), getattr(operator, f"i{name}"), answering(f"r{name}")
        with pytest.raises(TypeError, match="__array_ufunc__ is None"):
            update(x, other)
        assert x.tolist() == [1, 2]
        assert update(x[0], other) == f"r{name}"


def test_setting_a_flag_names_it():
    with pytest.raises(AttributeError, match="'writeable'"):
        jf.ones(2).flags.writeable = False
