"""Questions about dtypes, and the hooks of the Array API standard."""

import itertools

import numpy as np
import pytest
from op_table.dtypes import COMPLEXES, DTYPES, INTEGERS, NUMPY_DTYPES

import jiffy as jf

SHARED = NUMPY_DTYPES + COMPLEXES


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", *COMPLEXES])
def test_finfo_is_numpys(dtype):
    names = "bits eps epsneg max min tiny smallest_normal smallest_subnormal nmant minexp maxexp"
    for info in (jf.finfo(dtype), jf.finfo(jf.ones(2, dtype))):
        for name in [*names.split(), "precision", "dtype"]:
            assert getattr(info, name) == getattr(np.finfo(dtype), name), name


def test_finfo_of_bfloat16():
    info = jf.finfo(jf.bfloat16)
    one, top = jf.array([1, np.inf], jf.bfloat16)
    assert jf.nextafter(one, 2).item() == 1 + info.eps
    assert jf.nextafter(top, 0).item() == info.max
    assert jf.nextafter(0 * one, 1).item() == info.smallest_subnormal


@pytest.mark.parametrize("dtype", INTEGERS)
def test_iinfo_is_numpys(dtype):
    for name in ("bits", "min", "max", "dtype"):
        assert getattr(jf.iinfo(dtype), name) == getattr(np.iinfo(dtype), name)


def test_the_limits_of_the_wrong_kind_are_refused():
    for info, dtype in [(jf.finfo, jf.int8), (jf.iinfo, jf.float32), (jf.iinfo, jf.bool)]:
        with pytest.raises(ValueError, match=str(dtype)):
            info(dtype)


def test_result_type_is_the_dtype_of_arithmetic():
    arrays = [jf.ones(1, dtype) for dtype in DTYPES + COMPLEXES]
    for x, y in itertools.product(arrays, [*arrays, True, 2, 2.5, 2j, np.float64(1)]):
        assert jf.result_type(x, y) == jf.result_type(y, x.dtype) == (x * y).dtype
    assert jf.result_type(1, jf.int8, jf.uint8) == jf.promote_types("int8", "uint8") == jf.int16
    with pytest.raises(ValueError, match="at least one"):
        jf.result_type()


def test_random_expressions_promote_as_numpys_do_within_a_kind():
    rng = np.random.default_rng(0)
    kinds = [("bool", *INTEGERS[:-1]), ("bool", "float16", "float32", "float64", *COMPLEXES)]
    for dtypes, scalars in zip(kinds, [(True, 3), (True, 3, 0.5, 1j)], strict=True):
        for _ in range(500):
            terms = [np.ones(2, rng.choice(dtypes[1:]))]
            for _ in range(rng.integers(1, 4)):
                is_scalar = rng.random() < 0.3
                terms.append(
                    scalars[rng.integers(len(scalars))]
                    if is_scalar
                    else np.ones(2, rng.choice(dtypes))
                )
            ours, theirs = jf.array(terms[0]), terms[0]
            for term in terms[1:]:
                ours, theirs = ours * term, theirs * term
            assert ours.dtype == theirs.dtype, terms
            assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("casting", ["no", "safe", "same_kind", "unsafe"])
def test_can_cast_is_numpys(casting):
    for source, target in itertools.product(SHARED, repeat=2):
        assert jf.can_cast(source, target, casting) == np.can_cast(source, target, casting)


def test_kinds_are_numpys():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating"]
    kinds += ["complex floating", "numeric", ("bool", "integral")]
    families = "number integer signedinteger unsignedinteger inexact floating complexfloating"
    for name in SHARED:
        assert jf.dtype(name).kind == np.dtype(name).kind
        for kind in kinds:
            assert jf.isdtype(jf.dtype(name), kind) == np.isdtype(np.dtype(name), kind)
        for family, library in itertools.product(families.split(), (jf, np)):
            expected = np.issubdtype(name, getattr(np, family))
            assert jf.issubdtype(name, getattr(library, family)) == expected
    assert jf.isdtype(jf.bfloat16, (jf.int8, "real floating"))
    assert not jf.issubdtype(jf.float32, np.float64)
    with pytest.raises(ValueError, match="integral"):
        jf.isdtype(jf.int8, "integer")


def test_the_standards_hooks():
    x = jf.ones(2)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is jf
    assert jf.__array_api_version__ == "2025.12"
    assert x.to_device(x.device) is x
    info = jf.__array_namespace_info__()
    defaults = info.default_dtypes(device=info.default_device())
    assert defaults["real floating"] == jf.array(1.0).dtype
    assert defaults["complex floating"] == jf.array(1j).dtype
    assert defaults["indexing"] == x.argmax().dtype
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert jf.zeros([1] * info.capabilities()["max dimensions"]).ndim == 64
    for call in (
        lambda: x.__array_namespace__(api_version="2020.01"),
        lambda: x.to_device("cuda"),
        lambda: info.dtypes(device="cuda"),
    ):
        with pytest.raises(ValueError, match="got"):
            call()
