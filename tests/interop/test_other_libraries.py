"""Our arrays in the hands of other libraries, and theirs in ours. Each is skipped if absent."""

import numpy as np
import pytest
from exchanged import described

import jiffy as jf


def test_mlx_bfloat16_is_shared():
    mx = pytest.importorskip("mlx.core")
    theirs = mx.array([[1.5, 2], [3, 4]], dtype=mx.bfloat16).T
    assert described(jf.asarray(theirs, copy=False)) == ("bfloat16", (2, 2), [[1.5, 3], [2, 4]])
    assert described(jf.ones(2) * theirs[0]) == ("float32", (2,), [1.5, 3])


def test_matplotlib_takes_columns_for_data_sets():
    figure = pytest.importorskip("matplotlib.figure")
    counts, _, _ = figure.Figure().subplots().hist(jf.array([[0, 1], [0, 1], [0, 0]]), bins=2)
    assert counts.tolist() == [[3, 0], [1, 2]]


def test_scikit_learn_fits():
    models = pytest.importorskip("sklearn.linear_model")
    x = jf.arange(4.0)
    assert models.LinearRegression().fit(x[:, None], 2 * x + 1).coef_ == pytest.approx([2])


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"units": jf.array([1, 1, 2]), "mask": jf.array([1.0, 3.0, 5.0])})
    assert jf.asarray(frame.groupby("units").mean()).tolist() == [[2], [5]]
    assert jf.asarray(frame).shape == (3, 2)
    np.testing.assert_equal((jf.ones(2) * pd.array([3, None], "Int64")).tolist(), [3, np.nan])


@pytest.mark.parametrize("library", ["pint", "astropy.units"])
def test_units_are_kept_or_refused(library):
    angles = pytest.importorskip(library).Quantity(np.array([30.0, 90.0]), "deg")
    for product in (jf.full(2, 2.0) * angles, angles * jf.full(2, 2.0)):
        assert type(product) is type(angles)
        assert [float(ratio) for ratio in product / angles] == [2, 2]
    with pytest.raises(TypeError, match="has the unit 'deg"):
        jf.sin(angles)


def test_astropys_masks_are_kept_or_refused():
    readings = pytest.importorskip("astropy.utils.masked").Masked([4.0, -999], [False, True])
    assert (jf.ones(2) * readings).mask.tolist() == [False, True]
    with pytest.raises(TypeError, match="masked elements"):
        jf.sum(readings)
