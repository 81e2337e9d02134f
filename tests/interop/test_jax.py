"""Exchange with the real JAX, and with the bfloat16 that its ml_dtypes package gives NumPy."""

import io

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from exchanged import ALL_DTYPES, VIEWS, address, described, each_view, jiffy_sample, numpy_sample
from file_samples import saved
from subprocesses import output_of

import jiffy as jf

jax.config.update("jax_enable_x64", True)


def numpy_bfloat16():
    return numpy_sample("float32").astype(ml_dtypes.bfloat16)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_jax_shares_every_dtype(dtype):
    x = jiffy_sample(dtype)
    j = jnp.from_dlpack(x, copy=False)
    assert (described(j), j.unsafe_buffer_pointer()) == (described(x), address(x))


@pytest.mark.parametrize("name", ["transposed", "reversed", "0-d", "empty"])
def test_jax_takes_views_without_gaps(name):
    x = VIEWS[name](jiffy_sample("int32"))
    assert described(jnp.from_dlpack(x)) == described(x)


@pytest.mark.parametrize("convert", [jnp.asarray, jnp.array])
def test_jax_keeps_the_values_that_it_converted(convert):
    x = jf.ones(2**22)
    j = convert(x)
    x[...] = 0
    assert j.all()


def test_jax_takes_a_broadcast_view():
    assert jnp.from_dlpack(jf.broadcast_to(jf.arange(2), (2, 2))).tolist() == [[0, 1], [0, 1]]


@each_view
@pytest.mark.parametrize("convert", [jnp.asarray, jnp.array])
def test_jax_converts_every_dtype_and_view(view, convert):
    for x in map(view, map(jiffy_sample, ALL_DTYPES)):
        assert described(convert(x)) == described(x)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("convert", [jf.from_dlpack, jf.asarray])
def test_we_share_every_dtype_and_never_write_to_it(dtype, convert):
    j = jnp.array(numpy_bfloat16() if dtype == "bfloat16" else numpy_sample(dtype))
    x = convert(j, copy=False)
    assert (described(x), address(x)) == (described(j), j.unsafe_buffer_pointer())
    with pytest.raises(ValueError, match="read-only"):
        x[...] = 0
    convert(j, copy=True)[...] = 0
    assert j.any()


@pytest.mark.parametrize("convert", [jf.from_dlpack, jf.asarray])
def test_pending_donated_and_deleted_arrays(convert):
    j = jnp.ones((300, 300)) @ jnp.ones((300, 300))
    x = convert(j)
    jax.jit(lambda a: a * 0, donate_argnums=0)(j).block_until_ready()
    j.delete()
    assert (x == 300).all()
    with pytest.raises((RuntimeError, BufferError), match=r"deleted|null"):
        convert(j)


def test_lifetimes_at_exit():
    script = """
        import numpy as np, jax.numpy as jnp, jiffy as jf
        j, x = jnp.from_dlpack(jf.arange(4.0)), jf.from_dlpack(jnp.arange(4.0))
        both = jnp.from_dlpack(jf.asarray(np.asarray(jf.ones((500, 500)))))
        reusers = [jf.zeros(4) for _ in range(10)]
        print(j.sum(), x.sum().item(), (both @ both)[0, 0])
    """
    assert output_of(script) == ["6.0", "6.0", "500.0"]


class TestNumPysBfloat16:
    @each_view
    def test_it_is_shared_both_ways(self, view):
        n = view(numpy_bfloat16())
        x = jf.asarray(n, copy=False)
        x += 1
        back = np.asarray(x)
        assert described(x) == described(back) == described(n)
        assert n.size == 0 or address(back) == address(n)

    def test_scalars_lists_and_dtypes(self):
        n = numpy_bfloat16()
        assert described(jf.asarray(n[0, 1])) == ("bfloat16", (), 4)
        assert described(jf.asarray(list(n))) == described(jf.stack(list(n))) == described(n)
        assert (jf.ones(1) * n[0, 1]).tolist() == [4]
        assert jf.ones(1, n.dtype).dtype == jf.ones(1, ml_dtypes.bfloat16).dtype == jf.bfloat16
        assert np.dtype(jf.bfloat16) == n.dtype

    def test_misaligned_memory_is_copied(self):
        n = np.zeros(25, np.uint8)[1:].view(ml_dtypes.bfloat16).reshape(3, 4)
        n[...] = numpy_bfloat16()
        assert described(jf.asarray(n.T)) == described(n.T)

    def test_files_both_ways(self):
        n = numpy_bfloat16()
        assert described(np.load(io.BytesIO(saved(jf.save, n)))) == described(n)
        assert described(jf.load(io.BytesIO(saved(np.save, n)))) == described(n)

    @pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3b11fnuz", "int4"])
    def test_its_other_types_are_refused(self, name):
        with pytest.raises(TypeError, match="no dtype"):
            jf.asarray(np.zeros(2, getattr(ml_dtypes, name)))
