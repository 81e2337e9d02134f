"""DLPack, with NumPy and with capsules built and read by hand. tests/interop has other peers."""

import ctypes
import enum
import gc
import threading
import weakref

import numpy as np
import pytest
from compiled_calls import may_stay_eager
from exchanged import (
    ALL_DTYPES,
    NUMPY_DTYPES,
    address,
    described,
    each_forward_view,
    each_view,
    jiffy_sample,
    numpy_sample,
)
from subprocesses import output_of

import jiffy as jf

READ_ONLY, COPIED = 1, 2
VERSIONED = b"dltensor_versioned"
USED = b"used_dltensor_versioned"
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned, flattened."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_number", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def python_api(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


new_capsule = python_api(
    "PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)
pointer_in = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


def exported(x, **keywords):
    capsule = x.__dlpack__(max_version=(1, 0), **keywords)
    managed = Managed.from_address(pointer_in(capsule, VERSIONED))
    managed.capsule = capsule
    return managed


def integers(*values):
    return (ctypes.c_int64 * len(values))(*values)


class Producer:
    """Offers the int16 values 0 to 5 as shape (2, 2), unless `fields` say otherwise."""

    def __init__(self, **fields):
        self.values = (ctypes.c_int16 * 6)(*range(6))
        self.releases = []
        self.deleter = Deleter(self.releases.append)
        usual = {"major": 1, "device_type": 1, "ndim": 2, "bits": 16, "lanes": 1}
        usual |= {"data": ctypes.addressof(self.values), "shape": integers(2, 2)}
        self.managed = Managed(**usual | {"deleter": self.deleter} | fields)

    def __dlpack__(self, **keywords):
        self.keywords = keywords
        return new_capsule(ctypes.addressof(self.managed), VERSIONED, None)


class Wrapper:
    """An array that speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class LegacyWrapper(Wrapper):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


each_wrapper = pytest.mark.parametrize("wrapper", [Wrapper, LegacyWrapper])


class TestExport:
    @each_wrapper
    @each_forward_view
    def test_numpy_shares_every_dtype(self, view, wrapper):
        for dtype in NUMPY_DTYPES:
            x = view(jiffy_sample(dtype))
            n = np.from_dlpack(wrapper(x))
            assert described(n) == described(x)
            assert x.size == 0 or address(n) == address(x)

    def test_the_fields(self):
        managed = exported(jf.zeros((2, 3, 1), jf.bfloat16)[:, 1:, ::-1])
        assert (managed.major, managed.flags, managed.byte_offset) == (1, 0, 0)
        assert (managed.code, managed.bits, managed.lanes) == (4, 16, 1)
        assert (managed.shape[:3], managed.strides[:3]) == ([2, 2, 1], [3, 1, 1])
        assert (managed.device_type, managed.device_number) == jf.ones(1).__dlpack_device__()
        assert exported(jf.zeros(0)).data is None

    @pytest.mark.parametrize(
        ("version", "name"),
        [
            (None, "dltensor"),
            ((0, 8), "dltensor"),
            ((1, 0), VERSIONED.decode()),
            ((2, 3), "_versioned"),
        ],
    )
    def test_the_consumer_chooses_the_kind_of_capsule(self, version, name):
        assert f'{name}"' in repr(jf.ones(1).__dlpack__(max_version=version))

    def test_a_reversed_view_goes_as_a_copy(self):
        x = jf.arange(3)
        n = np.from_dlpack(x[::-1])
        assert (n.tolist(), n.strides, np.shares_memory(n, x)) == ([2, 1, 0], (8,), False)
        assert exported(x[::-1]).flags == COPIED
        with pytest.raises(BufferError, match="negative stride"):
            np.from_dlpack(x[::-1], copy=False)

    def test_a_copy_on_request(self):
        x = jf.broadcast_to(jf.arange(3), (2, 3))
        managed = exported(x, copy=True)
        assert (managed.flags, managed.strides[:2]) == (COPIED, [3, 1])
        assert managed.data != address(x)

    def test_read_only_memory_is_flagged_or_copied(self):
        x = jf.asarray(memoryview(b"\1\2"))
        assert (exported(x).flags, exported(x).data) == (READ_ONLY, address(x))
        assert not np.from_dlpack(x).flags.writeable
        legacy = np.from_dlpack(LegacyWrapper(x))
        assert (legacy.tolist(), np.shares_memory(legacy, x)) == ([1, 2], False)
        with pytest.raises(BufferError, match="read-only"):
            x.__dlpack__(copy=False)

    def test_streams_and_devices(self):
        x, device = jf.ones(1), enum.Enum("Device", ["CPU", "CUDA"])
        assert exported(x, stream=-1, dl_device=(device.CPU, 0)).data == address(x)
        with pytest.raises(BufferError, match=r"\(2, 0\)"):
            x.__dlpack__(dl_device=(device.CUDA, 0))
        with pytest.raises(ValueError, match="stream"):
            x.__dlpack__(stream=1)
        for bad in ({"max_version": 1}, {"max_version": ("1", 0)}, {"dl_device": "cpu"}):
            with pytest.raises(TypeError):
                x.__dlpack__(**bad)


class TestImport:
    @each_wrapper
    @each_view
    def test_every_numpy_dtype_is_shared(self, view, wrapper):
        for dtype in NUMPY_DTYPES:
            n = view(numpy_sample(dtype))
            for convert in (jf.from_dlpack, jf.asarray):
                x = convert(wrapper(n), copy=False)
                assert described(x) == described(n)
                assert n.size == 0 or address(x) == address(n)

    @each_view
    def test_every_dtype_of_ours_comes_back(self, view):
        for x in map(view, map(jiffy_sample, ALL_DTYPES)):
            for source in (x, Wrapper(x), x.__dlpack__()):
                assert described(jf.from_dlpack(source)) == described(x)

    @pytest.mark.parametrize("make", [np.zeros, jf.zeros])
    def test_copy_says_whether_writes_go_through(self, make):
        source = make(3)
        for position, copy in enumerate([None, False, True]):
            jf.from_dlpack(source, device="cpu", copy=copy)[position] = 1
        assert source.tolist() == [1, 1, 0]

    def test_memory_is_writable_only_if_its_owner_says_so(self):
        frozen = np.ones(2)
        frozen.flags.writeable = False
        for source in (frozen, LegacyWrapper(np.ones(2))):
            with pytest.raises(ValueError, match="read-only"):
                jf.from_dlpack(source)[0] = 2
            jf.from_dlpack(source, copy=True)[0] = 2

    def test_offsets_absent_strides_and_pinned_memory(self):
        producers = [
            Producer(byte_offset=4, minor=99),
            Producer(strides=integers(-1, 3), byte_offset=2, device_type=3, deleter=Deleter()),
        ]
        assert [jf.from_dlpack(p).tolist() for p in producers] == [
            [[2, 3], [4, 5]],
            [[1, 4], [0, 3]],
        ]

    def test_misaligned_memory_is_copied(self):
        producer = Producer(byte_offset=1)
        x = jf.from_dlpack(producer)
        assert (x.tolist(), len(producer.releases)) == ([[256, 512], [768, 1024]], 1)
        with pytest.raises(BufferError, match="misaligned"):
            jf.from_dlpack(producer, copy=False)

    @pytest.mark.parametrize(
        ("fields", "cause"),
        [
            ({"device_type": 2}, "device type 2"),
            ({"major": 2}, "version 2"),
            ({"code": 10, "bits": 8}, "no dtype"),
            ({"lanes": 4}, "4 lanes"),
            ({"ndim": 65}, "65 dimensions"),
            ({"ndim": -1}, "no valid shape"),
            ({"shape": None}, "no valid shape"),
            ({"shape": integers(2, -2)}, "negative dimension"),
            ({"strides": integers(2**62, 1)}, "too big"),
            ({"data": None}, "no memory"),
        ],
    )
    def test_what_cannot_be_used_is_refused_and_released(self, fields, cause):
        producer = Producer(**fields)
        with pytest.raises((BufferError, ValueError), match=cause):
            jf.from_dlpack(producer)
        assert len(producer.releases) == 1

    def test_the_producer_is_asked_to_move_to_the_cpu(self):
        producer = Producer()
        jf.from_dlpack(producer, device="cpu")
        assert producer.keywords == {"max_version": (1, 0), "dl_device": (1, 0), "copy": None}
        with pytest.raises(ValueError, match="cuda"):
            jf.from_dlpack(producer, device="cuda")

    def test_other_objects_and_used_capsules_are_refused(self):
        with pytest.raises(AttributeError, match="__dlpack__"):
            jf.from_dlpack([1])
        with pytest.raises(BufferError):
            jf.from_dlpack(np.zeros(1, "M8[s]"))
        capsule = np.ones(1).__dlpack__()
        jf.from_dlpack(capsule)
        with pytest.raises(ValueError, match="not been used"):
            jf.from_dlpack(capsule)

    def test_dlpack_stands_in_for_a_failing_array_method(self):
        class Failing(Wrapper):
            def __array__(self, dtype=None, copy=None):
                raise LookupError

        assert (jf.ones(2) + Failing(np.arange(2))).tolist() == [1, 2]
        assert jf.asarray([Wrapper(np.arange(2))] * 2).tolist() == [[0, 1], [0, 1]]
        with pytest.raises(LookupError):
            jf.asarray(Failing(None))


class TestLifetimes:
    def test_an_import_is_released_once_with_its_last_view(self):
        producer = Producer()
        row = jf.from_dlpack(producer)[1]
        assert (row.tolist(), producer.releases) == ([2, 3], [])
        del row
        assert producer.releases == [ctypes.addressof(producer.managed)]

    def test_a_release_leaves_an_exception_alone(self):
        producer = Producer()
        with pytest.raises(IndexError):
            jf.from_dlpack(producer)[2]
        assert len(producer.releases) == 1

    def test_an_export_outlives_its_source(self):
        n = np.from_dlpack(jf.arange(12)[2:5])
        gc.collect()
        reusers = [jf.zeros(12, jf.int64) for _ in range(10)]
        assert n.tolist() == [2, 3, 4]
        assert not any(np.shares_memory(n, other) for other in reusers)

    @pytest.mark.parametrize("version", [None, (1, 0)])
    def test_an_unused_capsule_releases_once(self, version):
        producer = Producer()
        capsule = jf.from_dlpack(producer).__dlpack__(max_version=version)
        assert producer.releases == []
        del capsule
        assert len(producer.releases) == 1

    @pytest.mark.threaded
    def test_the_deleter_may_run_on_another_thread_without_the_lock(self):
        n = np.ones(3)
        alive, managed = weakref.ref(n), exported(jf.asarray(n))
        rename(managed.capsule, USED)
        del n, managed.capsule
        assert alive() is not None
        thread = threading.Thread(target=managed.deleter, args=[ctypes.addressof(managed)])
        thread.start()
        thread.join()
        assert alive() is None

    def test_the_deleter_may_run_on_a_foreign_thread_or_after_python_has_ended(self):
        script = """
            import ctypes, weakref, numpy as np, jiffy as jf
            api, libc, pointer = ctypes.pythonapi, ctypes.CDLL(None), ctypes.c_void_p
            api.PyCapsule_GetPointer.restype = pointer
            def consume(x):
                capsule = ctypes.py_object(x.__dlpack__(max_version=(1, 0)))
                managed = api.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
                api.PyCapsule_SetName(capsule, None)
                return pointer.from_address(managed + 16), pointer(managed)
            n, thread = np.ones(3), pointer()
            alive, release = weakref.ref(n), consume(jf.asarray(n))
            del n
            libc.pthread_create(ctypes.byref(thread), None, *release)
            libc.pthread_join(thread, None)
            print(alive())
            for x in (jf.ones(3), jf.ones(10**6), jf.asarray(np.ones(3))):
                libc.__cxa_atexit(*consume(x), None)
            kept = np.from_dlpack(jf.arange(3)), jf.from_dlpack(np.ones(2)), jf.ones(1).__dlpack__()
            print(kept[0].sum())
        """
        assert output_of(script) == ["None", "3"]

    def test_a_long_chain_of_round_trips_is_freed(self):
        script = """
            import jiffy as jf
            x = jf.ones(2)
            for _ in range(100_000):
                x = jf.from_dlpack(x.__dlpack__(max_version=(1, 0)))
            print(x.sum().item())
            del x
        """
        assert output_of(script) == ["2.0"]


class TestTransforms:
    @pytest.mark.parametrize("transform", [jf.grad, jf.vmap])
    def test_a_tracer_is_not_exported(self, transform):
        with pytest.raises(jf.TransformError, match="__dlpack__"):
            transform(lambda x: np.from_dlpack(x).sum())(jf.ones(2))

    @pytest.mark.parametrize("copy", [None, True])
    def test_an_array_of_ours_keeps_its_gradient(self, copy):
        gradient = jf.grad(lambda x: (jf.from_dlpack(x, copy=copy) ** 2).sum())(jf.asarray([3.0]))
        assert gradient.tolist() == [6]

    @pytest.mark.parametrize("lent_first", [True, False])
    def test_a_saved_value_survives_a_consumers_write(self, lent_first):
        x = jf.asarray([2.0, 3.0])
        n = np.from_dlpack(x) if lent_first else None
        _, pull = jf.vjp(lambda w: (w * x).sum(), jf.ones(2))
        (n if lent_first else np.from_dlpack(x))[:] = 0
        assert (x.tolist(), pull(jf.asarray(1.0))[0].tolist()) == ([0, 0], [2, 3])

    @may_stay_eager
    def test_compiled_functions_see_new_values(self):
        n = np.zeros(1, np.float32)
        exporting = jf.compile(lambda x: jf.asarray(np.from_dlpack(x) + 1))
        importing = jf.compile(lambda x: x + jf.from_dlpack(n) + jf.asarray([n, n]).sum())
        for i in range(8):
            n[0] = i
            assert (exporting(jf.array(n)).item(), importing(jf.ones(1)).item()) == (
                i + 1,
                3 * i + 1,
            )
