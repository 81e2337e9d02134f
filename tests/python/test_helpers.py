"""NumPy's small helpers, and what the modules show of themselves."""

import fractions

import numpy as np
import pytest

import jiffy as jf


def test_isscalar():
    numbers = [1, 2.0, 1j, True, np.float32(1), np.True_, fractions.Fraction(1, 2)]
    for value in [*numbers, "text", None, [1], (), np.zeros(()), np.zeros(1)]:
        assert jf.isscalar(value) is np.isscalar(value)
    assert jf.isscalar(jf.ones(2)[0])
    assert not jf.isscalar(jf.ones(1))


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), ((2, 1, 2),), ((),), (2, 0)])
def test_ndindex(shape):
    assert list(jf.ndindex(*shape)) == list(np.ndindex(*shape))


def test_ndindex_refuses_bad_extents():
    with pytest.raises(ValueError, match="ndindex"):
        jf.ndindex(2, -1)
    with pytest.raises(TypeError):
        jf.ndindex(2.5)


def test_ndenumerate():
    for x in (np.arange(6).reshape(2, 3).T, 5, []):
        assert [(i, value.item()) for i, value in jf.ndenumerate(x)] == list(np.ndenumerate(x))


def test_subscripts_and_other_names():
    assert jf.s_[1:, ..., None, 2] == np.s_[1:, ..., None, 2]
    assert jf.s_[::2] == np.s_[::2]
    x = jf.ones(2)
    assert jf.asanyarray(x) is x
    assert jf.uint == jf.uint64
    jf.random.seed(1)
    assert jf.random.random_sample(3).tolist() == jf.random.default_rng(1).random(3).tolist()


def test_errstate_changes_nothing():
    @jf.errstate(all="ignore")
    def inverse(x):
        return 1 / x

    with jf.errstate(divide="raise", invalid="ignore"):
        assert inverse(jf.zeros(())) == jf.inf
    with pytest.raises(KeyError), jf.errstate():
        raise KeyError
    with pytest.raises(ValueError, match="errstate"):
        jf.errstate(over="quiet")


def test_show_config(set_num_threads, capsys):
    set_num_threads(3)
    jf.show_config()
    version, _, kernels, threads = capsys.readouterr().out.splitlines()
    assert version == f"Jiffy {jf.__version__}"
    assert (kernels, threads) == (f"Kernels: {jf.instruction_set()}", "Threads: 3")
