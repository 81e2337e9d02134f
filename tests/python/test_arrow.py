"""Arrow's capsules, from Jiffy to itself. tests/interop has the exchange with pyarrow."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from compiled_calls import may_stay_eager

import jiffy as jf


def producer(*capsules):
    return SimpleNamespace(__arrow_c_array__=lambda: capsules)


def through_arrow(x):
    return jf.Ragged.from_arrow(producer(*x.__arrow_c_array__()))


def test_values_are_shared_and_read_only():
    x = jf.Ragged(jf.arange(12.0).reshape(3, 2, 2), [0, 1, 1, 3])
    back = through_arrow(x)
    x.values[2] = -1
    assert (back.shape, back.tolist()) == (x.shape, x.tolist())
    with pytest.raises(ValueError, match="read-only"):
        back += 1


def test_bools_and_strided_values_are_copied():
    flags = jf.Ragged(jf.arange(19) % 3 == 0, [0, 9, 19])
    for x in (flags, flags.with_values(jf.arange(19)[::-1])):
        assert through_arrow(x).tolist() == x.tolist()


def test_capsules_are_used_once():
    source = producer(*jf.Ragged.from_list([[1]]).__arrow_c_array__())
    jf.Ragged.from_arrow(source)
    with pytest.raises(ValueError, match="used already"):
        jf.Ragged.from_arrow(source)


@pytest.mark.parametrize("use", [through_arrow, jf.Ragged.__arrow_c_array__])
def test_memory_is_held_and_then_released(use):
    numbers = np.arange(3.0)
    alive = weakref.ref(numbers)
    held = use(jf.Ragged(numbers, [0, 3]))
    del numbers
    assert alive() is not None
    del held
    assert alive() is None


def test_wrong_objects_are_refused():
    x = jf.Ragged.from_list([[1.0]])
    schema, array = x.__arrow_c_array__()
    for attempt, message in [
        (lambda: jf.Ragged.from_arrow([[1]]), "got list"),
        (lambda: jf.Ragged.from_arrow(producer(array, schema)), "capsule named"),
        (lambda: jf.Ragged.from_arrow(SimpleNamespace(__arrow_c_stream__=int)), "capsule named"),
        (lambda: x.__arrow_c_array__("list"), "capsule named 'arrow_schema'"),
        (x.astype(jf.bfloat16).__arrow_c_array__, "no type for bfloat16"),
        (x.astype(jf.complex64).__arrow_c_schema__, "no type for complex64"),
    ]:
        with pytest.raises(TypeError, match=message):
            attempt()


def test_a_tracer_is_refused():
    with pytest.raises(jf.TransformError, match="gradient would be lost"):
        jf.grad(lambda x: through_arrow(x).sum())(jf.Ragged.from_list([[1.0]]))


@may_stay_eager
def test_compile_does_not_freeze_an_import():
    x = jf.Ragged.from_list([[False, False]])
    hidden = {"export": x.__arrow_c_array__}
    count = jf.compile(lambda y: y + jf.Ragged.from_arrow(producer(*hidden["export"]())).sum())
    for _ in range(5):
        count(jf.zeros(()))
    x.values[0] = True
    assert count(jf.zeros(())).item() == 1
