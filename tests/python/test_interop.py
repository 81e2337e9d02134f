"""Sharing memory with NumPy and the buffer protocol, and pickles."""

import array
import base64
import ctypes
import gc
import hashlib
import io
import operator
import pickle
import sys
import weakref

import numpy as np
import pytest
from exchanged import (
    ALL_DTYPES,
    NUMPY_DTYPES,
    address,
    described,
    each_view,
    jiffy_sample,
    numpy_sample,
)
from subprocesses import output_of

import jiffy as jf


class TestImport:
    @pytest.mark.parametrize("size", [2, 10_000])
    def test_asarray_shares_and_array_copies(self, size):
        n = np.zeros(size)
        shared, copied = jf.asarray(n), jf.array(n)
        n[0] = 1
        shared[1] = 2
        assert (shared[:2].tolist(), n[:2].tolist(), copied[:2].tolist()) == (
            [1, 2],
            [1, 2],
            [0, 0],
        )

    @each_view
    def test_every_dtype_and_layout_goes_in_and_out_without_a_copy(self, view):
        for dtype in NUMPY_DTYPES:
            n = view((np.arange(12) % 5).astype(dtype).reshape(3, 4))
            for source in (n, memoryview(n)):
                x = jf.asarray(source, copy=False)
                assert (x.dtype.name, x.shape, x.tolist()) == (dtype, n.shape, n.tolist())
                assert x.tobytes() == n.tobytes()
                np.testing.assert_array_equal(np.asarray(x), n, strict=True)
                assert n.size == 0 or address(x) == address(n)

    def test_negative_strides(self):
        assert (jf.asarray(np.arange(10, 17)[5::-2]) + 0).tolist() == [15, 13, 11]

    def test_read_only_memory_stays_read_only(self):
        n = np.ones(3)
        n.flags.writeable = False
        for source in (n, memoryview(b"\1\1\1"), np.broadcast_to(1.0, 3)):
            x = jf.asarray(source)
            with pytest.raises(ValueError, match="read-only"):
                x[1:] += 1
            assert not np.asarray(x).flags.writeable
            assert jf.array(source).__iadd__(1).tolist() == [2, 2, 2]

    @pytest.mark.parametrize(
        "dtype", [">i2", ">u4", ">f2", ">f8", ">c8", ">c16", "misaligned", "packed"]
    )
    def test_what_cannot_be_shared_is_copied(self, dtype):
        if dtype == "misaligned":
            n = np.zeros(49, np.uint8)[1:].view(np.float64)
        else:
            n = np.zeros(6, "f4,u1")["f0"] if dtype == "packed" else np.zeros(6, dtype)
        n[:] = range(1, 7)
        for wrap in (np.asarray, memoryview):
            assert jf.asarray(wrap(n.reshape(2, 3).T[::-1])).tolist() == [[3, 6], [2, 5], [1, 4]]
        with pytest.raises(ValueError, match="without a copy"):
            jf.asarray(n, copy=False)

    @pytest.mark.parametrize("dtype", ["O", "U2", "S2", "M8[s]", "m8[s]", "f4,f4", "V4"])
    def test_other_dtypes_are_refused(self, dtype):
        with pytest.raises(TypeError, match="no dtype"):
            jf.asarray(np.zeros(2, dtype))

    @pytest.mark.parametrize(
        ("source", "dtype"),
        [
            (bytearray(2), "uint8"),
            (array.array("h", [0, 0]), "int16"),
            ((ctypes.c_double * 2)(), "float64"),
        ],
    )
    def test_buffers_are_shared(self, source, dtype):
        x = jf.asarray(source)
        x[1] = 7
        assert (x.dtype.name, list(source)) == (dtype, [0, 7])

    def test_a_buffer_is_held_until_the_last_view_goes(self):
        source = bytearray(4)
        view = jf.asarray(source)[1:]
        with pytest.raises(BufferError):
            source.clear()
        del view
        source.clear()

    def test_a_numpy_array_is_held_until_the_last_view_goes(self):
        n = np.arange(4.0)
        alive, view = weakref.ref(n), jf.asarray(n)[2:]
        del n
        assert (alive() is not None, view.tolist()) == (True, [2, 3])
        del view
        assert alive() is None

    def test_two_imports_of_one_memory_overlap(self):
        n = np.arange(100.0)
        jf.asarray(n[1:]).__iadd__(jf.asarray(n[:-1]))
        assert n.tolist() == [0, *range(1, 198, 2)]
        x = jf.arange(100.0)
        x[...] = np.asarray(x)[::-1]
        assert x.tolist() == list(range(99, -1, -1))

    def test_a_long_chain_of_round_trips_is_freed(self):
        script = """
            import jiffy as jf, numpy as np
            x = jf.ones(2)
            for _ in range(100_000):
                x = jf.asarray(np.asarray(x))
            print(x.sum().item())
            del x
        """
        assert output_of(script) == ["2.0"]


class TestExport:
    @each_view
    def test_numpy_writes_through_and_keeps_the_memory(self, view):
        x, expected = jf.arange(12).reshape(3, 4), np.arange(12).reshape(3, 4)
        exported = np.asarray(view(x))
        exported += 100
        view(expected)[...] += 100
        assert x.tolist() == expected.tolist()
        del x
        gc.collect()
        reusers = [jf.zeros(12, jf.int64) for _ in range(10)]
        assert exported.tolist() == view(expected).tolist()
        assert not any(np.shares_memory(exported, other) for other in reusers)

    def test_numpy_array_copies(self):
        x = jf.zeros(2)
        np.array(x)[0] = np.asarray(x, np.float64)[0] = x.__array__(copy=True)[0] = 1
        assert x.tolist() == [0, 0]

    def test_consumers_of_plain_bytes(self):
        x = jf.zeros(2, jf.uint16)
        io.BytesIO(b"\1\0\2\0").readinto(x)
        assert x.tolist() == [1, 2]
        assert hashlib.sha256(x).digest() == hashlib.sha256(b"\1\0\2\0").digest()
        with pytest.raises(BufferError, match="not contiguous"):
            hashlib.sha256(x[::-1])
        assert memoryview(jf.broadcast_to(x, (2,))).readonly

    def test_bfloat16_needs_another_dtype(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "ml_dtypes", None)
        x = jf.ones(2, jf.bfloat16)
        for convert in (np.asarray, memoryview):
            with pytest.raises(TypeError, match="bfloat16"):
                convert(x)
        assert described(np.asarray(x, np.float64)) == ("float64", (2,), [1, 1])


@pytest.mark.parametrize("convert", [jf.asarray, jf.array, jf.stack])
class TestListsOfNumPyArrays:
    @each_view
    def test_every_dtype_and_layout(self, convert, view):
        for dtype in NUMPY_DTYPES:
            n = view(numpy_sample(dtype))
            for other in (n, n.copy(), n.copy("F"), n.astype(n.dtype.newbyteorder(), "C")):
                for parts in ([n.copy(), other], (other, n.copy())):
                    assert described(convert(parts)) == (dtype, (2, *n.shape), [n.tolist()] * 2)

    @pytest.mark.parametrize("size", [2, 20_001, 100_000])
    def test_the_result_is_a_copy(self, convert, size):
        parts = [np.arange(size), np.arange(size) * 2, np.arange(size) * 3]
        x, expected = convert(parts), np.stack(parts)
        parts[0][:] = parts[1][:] = -1
        np.testing.assert_array_equal(x, expected, strict=True)

    def test_dtypes_are_promoted_and_shapes_checked(self, convert):
        parts = [np.ones(1, np.int32), np.full(1, 0.5, np.float32), np.ones(1, np.uint32)]
        assert described(convert(parts)) == ("float32", (3, 1), [[1], [0.5], [1]])
        with pytest.raises(ValueError, match="shape"):
            convert([np.ones((2, 3)), np.ones((3, 2))])

    def test_beside_a_tracer(self, convert):
        n = np.full(2, 3, np.float32)
        value, gradient = jf.value_and_grad(lambda x: convert([n, x, n]).prod())(jf.ones(2))
        assert (value.item(), gradient.tolist()) == (81, [81, 81])


class TestNumPyOperands:
    @pytest.mark.parametrize(
        "name",
        ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "lshift", "lt", "eq"],
    )
    @pytest.mark.parametrize("other", [np.int64(4), np.array([4, 8])], ids=["scalar", "array"])
    def test_operators_give_jiffy_arrays_on_either_side(self, name, other):
        apply, n = getattr(operator, name), np.array([2, 4])
        results = [apply(other, jf.array(n)), apply(jf.array(n), other)]
        assert [type(result) for result in results] == [jf.Array] * 2
        assert [r.tolist() for r in results] == [apply(other, n).tolist(), apply(n, other).tolist()]

    def test_scalars(self):
        x = jf.asarray([1.0, 2.0])
        assert (np.float64(3) * x).dtype == (x * np.float64(3)).dtype == jf.float32
        assert x[np.int64(1)].item() == 2
        assert jf.zeros((np.uint8(2), 3)).sum(np.int32(0)).shape == (3,)

    def test_numpy_functions_take_jiffy_arrays(self):
        x, n = jf.asarray([1.0, 4.0]), np.ones(2)
        alias = n
        n += x
        assert (n is alias, n.tolist()) == (True, [2, 5])
        assert (np.sum(x).item(), np.concatenate([x, x]).tolist()) == (5, [1, 4, 1, 4])
        assert np.sqrt(x, out=x) is x
        assert (x.tolist(), np.dtype(x.dtype)) == ([1, 2], np.float32)

    def test_jiffy_does_not_import_numpy(self):
        script = """
            import pickle, sys
            import jiffy as jf
            net = jf.nn.Linear(2, 2)
            jf.optim.AdamW(net).step(jf.grad(lambda net: net([1.0, 2.0]).sum())(net))
            repr(pickle.loads(pickle.dumps(jf.asarray(bytearray(2)))))
            print("numpy" in sys.modules)
            import numpy as np
            print(np.float32(2.0**-126) / 4 > 0, (jf.ones(1) + np.float64(1)).dtype.name)
        """
        assert output_of(script) == ["False", "True", "float32"]


def dump_out_of_band(x):
    buffers = []
    return pickle.dumps(x, 5, buffer_callback=buffers.append), buffers


class TestPickles:
    @each_view
    def test_round_trips(self, view):
        for dtype in ALL_DTYPES:
            whole = jiffy_sample(dtype)
            for x in (view(whole), view(jf.broadcast_to(whole[0], (3, 4)))):
                for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
                    loaded = pickle.loads(pickle.dumps(x, protocol))
                    assert described(loaded) == described(x)
                    loaded[...] = 0
            assert pickle.loads(pickle.dumps(whole.dtype)) is whole.dtype

    @each_view
    def test_round_trips_out_of_band(self, view):
        for x in map(view, map(jiffy_sample, ALL_DTYPES)):
            data, buffers = dump_out_of_band(x)
            assert [buffer.raw().tobytes() for buffer in buffers] == [x.tobytes()]
            assert described(pickle.loads(data, buffers=buffers)) == described(x)

    @pytest.mark.parametrize("dtype", ALL_DTYPES)
    def test_out_of_band_there_is_no_copy(self, dtype):
        x = jf.zeros((3, 1000), dtype)[1:]
        data, buffers = dump_out_of_band(x)
        loaded = pickle.loads(data, buffers=buffers)
        loaded[1, 2] = 1
        assert (len(data) < 200, x[1, 2].item()) == (True, 1)
        del x, buffers
        assert (loaded != 0).sum().item() == 1

    def test_buffers_from_elsewhere(self):
        data, [buffer] = dump_out_of_band(jf.arange(3))
        raw = buffer.raw().tobytes()
        for given, is_shared, is_writable in (
            (memoryview(bytearray(raw)), True, True),
            (memoryview(raw), True, False),
            (memoryview(bytearray(1) + raw)[1:], False, True),
            (raw, False, True),
        ):
            x = pickle.loads(data, buffers=[given])
            assert (x.tolist(), memoryview(x).readonly) == ([0, 1, 2], not is_writable)
            assert np.shares_memory(x, np.frombuffer(given, np.uint8)) == is_shared
        with pytest.raises(ValueError, match="24 bytes"):
            pickle.loads(data, buffers=[memoryview(raw)[8:]])
        with pytest.raises(BufferError):
            pickle.loads(data, buffers=[memoryview(raw * 2)[::2]])

    @pytest.mark.parametrize("protocol", [4, 5])
    def test_a_tracer_is_refused(self, protocol):
        with pytest.raises(jf.TransformError):
            jf.grad(lambda x: pickle.loads(pickle.dumps(x, protocol)))(jf.asarray(1.0))

    @pytest.mark.parametrize("protocol", [4, 5])
    def test_a_view_leaves_its_base_behind(self, protocol):
        assert len(pickle.dumps(jf.zeros((5000, 8))[17], protocol)) < 1000

    def test_data_of_the_wrong_length_is_refused(self):
        rebuild, (dtype, shape, data) = jf.ones(4).__reduce__()
        with pytest.raises(ValueError, match="16 bytes"):
            rebuild(dtype, shape, data[:-8])

    # Users have stored pickles like these, so they must go on loading. Never regenerate them.

    def test_a_stored_array(self):
        x = pickle.loads(base64.b64decode(STORED_ARRAY))
        assert (x.dtype, x.tolist()) == (jf.int16, [[1, -2], [300, 4]])

    def test_stored_arrays_of_protocol_5(self):
        in_band, out_of_band = map(base64.b64decode, [STORED_IN_BAND, STORED_OUT_OF_BAND])
        assert described(pickle.loads(in_band)) == ("complex64", (1,), [1 - 2j])
        x = pickle.loads(out_of_band, buffers=[memoryview(b"\x80\x3f\x00\xc0")])
        assert described(x) == ("bfloat16", (2, 1), [[1], [-2]])

    def test_a_stored_ragged(self):
        x = pickle.loads(base64.b64decode(STORED_RAGGED))
        assert (x.dtype, x.tolist()) == (jf.int16, [[[1, -2], [300, 4]], [], [[5, 6]]])

    def test_a_stored_generator(self):
        expected = jf.random.default_rng(42).integers(1000, size=6)[3:]
        rng = pickle.loads(base64.b64decode(STORED_GENERATOR))
        assert rng.integers(1000, size=3).tolist() == expected.tolist()


STORED_ARRAY = """
gASVQAAAAAAAAACMC2ppZmZ5Ll9jb3JllIwPX3VucGlja2xlX2FycmF5lJOUjAVpbnQxNpRLAksChpRDCAEA/v8sAQQAlIeU
UpQu
"""

STORED_IN_BAND = """
gAWVSQAAAAAAAACMC2ppZmZ5Ll9jb3JllIwPX3VucGlja2xlX2FycmF5lJOUjAljb21wbGV4NjSUSwGFlJYIAAAAAAAAAAAA
gD8AAADAlIeUUpQu
"""

STORED_OUT_OF_BAND = """
gAWVOQAAAAAAAACMC2ppZmZ5Ll9jb3JllIwPX3VucGlja2xlX2FycmF5lJOUjAhiZmxvYXQxNpRLAksBhpSXh5RSlC4=
"""

STORED_RAGGED = """
gASVkAAAAAAAAACMBWppZmZ5lIwGUmFnZ2VklJOUjAtqaWZmeS5fY29yZZSMD191bnBpY2tsZV9hcnJheZSTlIwFaW50MTaU
SwNLAoaUQwwBAP7/LAEEAAUABgCUh5RSlGgFjAVpbnQ2NJRLBIWUQyAAAAAAAAAAAAIAAAAAAAAAAgAAAAAAAAADAAAAAAAA
AJSHlFKUhpRSlC4=
"""

STORED_GENERATOR = """
gASVKwAAAAAAAACMC2ppZmZ5Ll9jb3JllIwPX21ha2VfZ2VuZXJhdG9ylJOUSypLA4aUUpQu
"""
