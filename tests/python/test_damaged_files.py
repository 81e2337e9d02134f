"""A bad file gets a ValueError that names the cause, and costs little memory."""

import contextlib
import gzip
import io
import pickle
import random
import zipfile

import numpy as np
import pytest
from file_samples import Trickle, archive_of, entry, npy_bytes, safetensors_bytes, saved

import jiffy as jf

GOOD = {
    "npy": saved(jf.save, jf.arange(6).reshape(2, 3)),
    "npz": saved(np.savez, a=np.arange(6), second=True),
    "compressed": saved(jf.savez_compressed, a=jf.arange(6)),
    "safetensors": saved(jf.save_safetensors, {"a": jf.arange(6), "é": [True]}, {"k": "\n"}),
}
each_good_file = pytest.mark.parametrize("data", GOOD.values(), ids=GOOD)


def load_everything(file, **keywords):
    found = jf.load(file, **keywords)
    return [x.tolist() for x in ([found] if isinstance(found, jf.Array) else found.values())]


@pytest.fixture
def check_refused(tmp_path):
    def check(data, cause):
        path = tmp_path / "bad"
        path.write_bytes(data)
        before = jf.memory_stats()["reserved_bytes"]
        for file, mode in (
            (path, None),
            (path, "r"),
            (io.BytesIO(data), None),
            (Trickle(data, 999), None),
        ):
            with pytest.raises(ValueError, match=f"^load: .*(?:{cause})") as caught:
                load_everything(file, mmap_mode=mode)
            assert file is not path or str(path) in str(caught.value)
        assert jf.memory_stats()["reserved_bytes"] - before < 2**24

    return check


def each_case(cases):
    return pytest.mark.parametrize(("data", "cause"), cases, ids=[cause for _, cause in cases])


@each_good_file
def test_a_file_cut_8_bytes_short(data, check_refused):
    check_refused(data[:-8], "truncated")


@each_good_file
def test_a_file_cut_anywhere(data):
    for size in range(len(data)):
        with pytest.raises(ValueError, match=r"truncated|empty"):
            load_everything(io.BytesIO(data[:size]))


@each_good_file
def test_changed_bytes_raise_nothing_else(data):
    rng, expected = random.Random(0), load_everything(io.BytesIO(data))
    for position in range(len(data)):
        for value in (0, 255, data[position] ^ 1, rng.choice(b"/09-,:[](){}\"'\\ ")):
            changed = data[:position] + bytes([value]) + data[position + 1 :]
            with contextlib.suppress(ValueError):
                found = load_everything(io.BytesIO(changed))
                assert found == expected or not data.startswith(b"PK")  # It has checksums.


@each_case(
    [
        (b"", "empty"),
        (b"1,2,3\n4,5,6\n", r"not a \.npy, \.npz or safetensors file"),
        (pickle.dumps([1, 2, 3]), "a pickle"),
        (gzip.compress(GOOD["npy"]), "gzip.open"),
        (b"version https://example.invalid/spec/v1\n", "Git LFS"),
    ]
)
def test_other_files(data, cause, check_refused):
    check_refused(data, cause)


@each_case(
    [
        (npy_bytes({}, version=4), "version 4.0"),
        (npy_bytes({"shape": (2**28,)}, bytes(8)), "needs 1073741824 bytes, but only 8 remain"),
        (npy_bytes({"shape": (2**60,)}), "truncated"),
        (npy_bytes({"shape": (2**40, 2**40, 0)}), "too big"),
        (npy_bytes({"shape": (2**64,)}), "an integer from 0"),
        (npy_bytes({"shape": (-1,)}), "an integer from 0"),
        (npy_bytes({"shape": (1.5,)}), r"expected '\)'"),
        (npy_bytes({"shape": (1,) * 65}), "more than 64 dimensions"),
        (npy_bytes({"fortran_order": 0}), "True or False"),
        (npy_bytes({"other": 1}), "unknown or repeated key, 'other'"),
        (npy_bytes("{'shape': (), 'shape': ()}"), "repeated key"),
        (npy_bytes("{'descr': '<f4', 'fortran_order': False}"), "lacks 'shape'"),
        (npy_bytes("{'descr': '<f4"), "found its end"),
        (npy_bytes("{} + 1"), "expected its end"),
        (npy_bytes("{'descr': str(1)}"), "expected a string"),
        (npy_bytes({"descr": "<U3"}), "no dtype for elements of type '<U3'"),
        (npy_bytes({"descr": "|V2"}), "no dtype"),
        (npy_bytes({"descr": "<f16"}), "no dtype"),
        (npy_bytes({"descr": ""}), "no dtype"),
        (npy_bytes({"descr": [("a", "<f4")]}), "structured"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "4294967295 bytes is over the limit"),
    ]
)
def test_npy(data, cause, check_refused):
    check_refused(data, cause)


def test_the_npy_header_limit_can_be_raised():
    data = npy_bytes(
        "{'descr': '|u1', 'fortran_order': False, 'shape': ()}" + " " * 70_000, b"\7", 2
    )
    with pytest.raises(ValueError, match="max_header_size"):
        jf.load(io.BytesIO(data))
    assert jf.load(io.BytesIO(data), max_header_size=100_000).item() == 7


def test_objects_are_never_unpickled():
    class Tripwire:
        def __reduce__(self):
            return pytest.fail, ("unpickled",)

    for save in (np.save, np.savez):
        with pytest.raises(ValueError, match="never unpickles"):
            load_everything(io.BytesIO(saved(save, np.array([Tripwire()]))), allow_pickle=True)


EMPTY = b'{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'


@each_case(
    [
        (b"\xff" * 8 + b"{}", "over the limit of 100000000"),
        ((99_999_999).to_bytes(8, "little") + b"{}", "the header needs 99999999 bytes"),
        (safetensors_bytes({"a": entry(0, 2**30)}, b"\1"), "truncated"),
        (safetensors_bytes({"a": entry(0, 2, dtype="F32")}), "needs 8 bytes"),
        (safetensors_bytes({"a": entry(2, 0, shape=[2])}), "offsets are 2 and 0"),
        (safetensors_bytes({"a": entry(0, 0, shape=[2**32, 2**32])}), "too big"),
        (safetensors_bytes({"a": entry(0, 1, shape=[1] * 65)}), "more than 64"),
        (safetensors_bytes({"a": entry(-1, 1)}), "an integer from 0"),
        (safetensors_bytes({"a": entry(0, 2), "b": entry(1, 3)}, bytes(3)), "'b' overlaps"),
        (safetensors_bytes({"a": entry(1, 2)}, bytes(2)), "after a gap"),
        (safetensors_bytes({"a": entry(0, 1, dtype="F6_E2M3")}), "'a', of type 'F6_E2M3'"),
        (safetensors_bytes({"a": {"dtype": "U8", "shape": []}}), "no data_offsets"),
        (safetensors_bytes({"__metadata__": {"k": 1}}), "expected a string"),
        (safetensors_bytes({"\ud800.": entry(0, 0)}), "surrogate pair"),
        (safetensors_bytes(b'{"a":%s,"a":%s}' % (EMPTY, EMPTY)), "names 'a' twice"),
        (safetensors_bytes(b'{"__metadata__":{},"__metadata__":{}}'), "'__metadata__' twice"),
        (safetensors_bytes(b'{"a":{"shape":[],"shape":[]}}'), "its shape twice"),
        (safetensors_bytes(b'{"a":%s,}' % EMPTY), "expected a string"),
        (safetensors_bytes(b'{"\xc0\x80":%s}' % EMPTY), "UTF-8"),
        (safetensors_bytes(b'{"\\x":%s}' % EMPTY), "escape"),
        (safetensors_bytes(b'{"a":{"extra":' + b"[" * 100_000), "nesting"),
        (safetensors_bytes(b"{}x"), "expected its end"),
    ]
)
def test_safetensors(data, cause, check_refused):
    check_refused(data, cause)


def test_nothing_may_follow_a_safetensors_file(tmp_path):
    (tmp_path / "x").write_bytes(GOOD["safetensors"] + b"more")
    with pytest.raises(ValueError, match="4 bytes follow"):
        jf.load_safetensors(tmp_path / "x")


HUGE = npy_bytes({"shape": (2**27,)}, bytes(8))


@each_case(
    [
        (archive_of(HUGE), "member 'a.npy': the file is truncated"),
        (archive_of(HUGE, file_size=2**30), "cannot hold the 1073741824 bytes"),
        (archive_of(HUGE, file_size=2**30, compress_size=2**29), "cannot hold"),
        (archive_of(HUGE, file_size=2**40), "max_expansion"),
        (archive_of(GOOD["npy"], CRC=0), "CRC"),
        (archive_of(GOOD["npy"] + bytes(10_000), CRC=0), "CRC"),
        (archive_of(GOOD["npy"], flag_bits=1), "encrypted"),
        (archive_of(GOOD["npy"], compress_type=zipfile.ZIP_BZIP2), "only deflate"),
        (GOOD["npz"] + GOOD["compressed"], "another archive"),
        (GOOD["npz"] + saved(jf.savez), "omits its start"),
    ]
)
def test_npz(data, cause, check_refused):
    check_refused(data, cause)


def test_a_member_that_damage_hides_is_missed(check_refused):
    data = bytearray(GOOD["npz"])
    first = data.index(b"PK\1\2")
    data[first + 32] = 255  # The comment's length now takes in the next entry.
    check_refused(bytes(data), "lists 1 of 2 members")
    data = GOOD["npz"].replace(b"second.npy", b"second.np/")  # No folder has contents.
    assert jf.load(io.BytesIO(data)).files == ["a", "second.np/"]


def test_the_expansion_limit(monkeypatch):
    data = saved(jf.savez_compressed, a=jf.zeros(2**18), b=jf.zeros(2**18))
    assert jf.load(io.BytesIO(data))["a"].size == 2**18
    monkeypatch.setattr("jiffy._files._zip._FREE_EXPANSION", 3 * 2**19)  # in place of a gigabyte
    with pytest.raises(ValueError, match="over the limit of 100 times"):
        jf.load(io.BytesIO(data))
    for limit in (1100, None):
        assert jf.load(io.BytesIO(data), max_expansion=limit)["b"].size == 2**18
