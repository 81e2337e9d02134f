"""`str` is NumPy's, and `repr` differs only in its name and in always giving the dtype."""

import itertools

import numpy as np
import pytest
from op_table.data import LAYOUTS, Data, case, seeded, special_values
from op_table.dtypes import COMPLEXES, FLOATS, NUMPY_DTYPES

import jiffy as jf

pytestmark = pytest.mark.usefixtures("quiet_numpy")

every_dtype = pytest.mark.parametrize("dtype", NUMPY_DTYPES)

SHAPES = [(), (1,), (3,), (40,), (2, 3), (3, 25), (2, 2, 3), (2, 1, 2, 9), (0,), (2, 0)]
SUMMARISED_SHAPES = [(1001,), (7, 150), (6, 170), (170, 6), (11, 10, 10)]


def random_values(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype not in FLOATS:
        info = np.iinfo(dtype)
        return rng.integers(info.min, info.max, shape, dtype) >> int(rng.integers(info.bits))
    centre = rng.choice([0, 0, 0, 1, 2, 3, 5, 7, 8, 16, 30, 100, -2, -4, -5, -30, -100])
    spread = rng.choice([0, 1, 3])
    values = rng.uniform(-2, 9, shape) * 10.0 ** (centre + rng.uniform(0, spread, shape))
    if rng.random() < 0.4:
        values = np.round(values, rng.integers(4) - centre)
    if rng.random() < 0.3:
        values = np.where(
            rng.random(shape) < 0.3, rng.choice([0, -0.0, np.nan, np.inf, -np.inf], shape), values
        )
    return values


def random_arrays(dtype):
    rng = seeded("printing", dtype)
    for shape in SHAPES * (40 if dtype in FLOATS else 4) + SUMMARISED_SHAPES * 4 + [(1000,)]:
        yield Data.of(random_values(rng, dtype, shape), dtype).laid_out(str(rng.choice(LAYOUTS)))


@every_dtype
def test_str_of_random_arrays(dtype):
    for data in random_arrays(dtype):
        with case(data):
            assert str(data.jiffy()) == str(data.values)


@every_dtype
def test_str_of_special_values(dtype):
    values = special_values(dtype)
    if dtype in FLOATS:  # where the notation changes
        limits = np.array([1e-4, 1e3, 1e6, 1e8, 1e16]).astype(dtype)
        values = np.concatenate(
            [values, limits, np.nextafter(limits, 0), np.nextafter(limits, np.inf)]
        )
    for part in [values, *values, *values[:, None], *np.stack([values, np.ones_like(values)], 1)]:
        with case(part.tolist()):
            assert str(jf.array(np.asarray(part))) == str(part)


@every_dtype
def test_repr_of_random_arrays(dtype):
    for data in random_arrays(dtype):
        text = repr(data.jiffy())
        elements = np.array2string(data.values, separator=", ", prefix="Array(", suffix=",")
        with case(data):
            assert text.startswith(f"Array({elements},")
            assert text.endswith(f" dtype={dtype})")
            assert max(map(len, text.splitlines())) <= 75


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (jf.array(1.5), "Array(1.5, dtype=float32)"),
        (jf.array([True, False]), "Array([ True, False], dtype=bool)"),
        (jf.arange(4).reshape(2, 2), "Array([[0, 1],\n       [2, 3]], dtype=int64)"),
        (jf.zeros(0), "Array([], dtype=float32)"),
        (jf.zeros((2, 0)), "Array([], shape=(2, 0), dtype=float32)"),
        (jf.zeros(2000, jf.int8), "Array([0, 0, 0, ..., 0, 0, 0], shape=(2000,), dtype=int8)"),
        (jf.array([0.1, 2.5], jf.bfloat16), "Array([0.1, 2.5], dtype=bfloat16)"),
    ],
    ids=range(7),
)
def test_repr_by_example(x, text):
    assert repr(x) == text


def test_a_huge_view_prints_only_its_edges():
    values = np.broadcast_to(np.float32(1), (10**9, 10**9))
    assert str(jf.broadcast_to(jf.array(1.0), values.shape)) == str(values)


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 3},
        {"precision": 0},
        {"suppress": True, "precision": 4},
        {"threshold": 5, "edgeitems": 1},
        {"threshold": np.inf, "linewidth": 200},
        {"linewidth": 20},
        {"sign": "+"},
        {"floatmode": "fixed", "precision": 2},
        {"floatmode": "maxprec_equal", "precision": 3},
    ],
    ids=str,
)
def test_print_options(options):
    before = jf.get_printoptions()
    with jf.printoptions(**options), np.printoptions(**options):
        for dtype in ("int16", "float64"):
            for data in itertools.islice(random_arrays(dtype), 0, None, 3):
                with case(data):
                    assert str(data.jiffy()) == str(data.values)
    assert jf.get_printoptions() == before


@pytest.mark.parametrize(
    "options",
    [
        {"precision": -1},
        {"precision": 10**6},
        {"threshold": np.nan},
        {"sign": "x"},
        {"floatmode": ""},
    ],
    ids=str,
)
def test_a_bad_option_changes_nothing(options):
    before = jf.get_printoptions()
    with pytest.raises(ValueError, match=next(iter(options))):
        jf.set_printoptions(linewidth=9, **options)
    assert jf.get_printoptions() == before


def test_array2string():
    values = np.linspace(0, 1, 24).reshape(2, 12)
    options = {"precision": 2, "separator": "; ", "prefix": "x = ", "max_line_width": 40}
    assert jf.array2string(values, **options) == np.array2string(values, **options)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_str_of_complex_arrays(dtype):
    rng = seeded("printing", dtype)
    for shape in SHAPES * 20:
        values = np.empty(shape, dtype)
        values.real, values.imag = (random_values(rng, "float32", shape) for _ in range(2))
        assert str(jf.array(values)) == str(values)


def test_format():
    assert f"{jf.array(2.5):.2f} {jf.array(7):03d} {jf.arange(2)}" == "2.50 007 [0 1]"
    with pytest.raises(TypeError):
        f"{jf.ones(2):.2f}"


def test_a_null_character_is_text_like_any_other():
    assert format(jf.asarray(1.5), "\0>5") == "\0\0" + "1.5"
    assert jf.array2string(jf.arange(2), separator="\0") == "[0\0" + "1]"
