"""The three formats, against their own libraries."""

import io
import json
import os
import struct
import zipfile

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from exchanged import ALL_DTYPES, NUMPY_DTYPES, described, each_view, jiffy_sample, numpy_sample
from file_samples import entry, npy_bytes, safetensors_bytes, saved
from subprocesses import output_of

import jiffy as jf
from jiffy import nn


def loaded(data, **keywords):
    return jf.load(io.BytesIO(data), **keywords)


def all_described(arrays):
    return {name: described(x) for name, x in arrays.items()}


class TestNpy:
    @each_view
    def test_numpy_reads_ours_and_we_read_numpys(self, view, tmp_path):
        path = tmp_path / "x.npy"
        for dtype in NUMPY_DTYPES:
            n = view(numpy_sample(dtype))
            jf.save(path, view(jiffy_sample(dtype)))
            assert path.read_bytes() == saved(np.save, n)
            assert described(jf.load(path)) == described(n)

    @pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
    @pytest.mark.parametrize("order", "CF")
    @pytest.mark.parametrize("byte_order", "<>")
    def test_every_version_order_and_byte_order(self, version, order, byte_order):
        for dtype in NUMPY_DTYPES:
            n = numpy_sample(dtype).reshape(2, 3, 2)
            stored = n.astype(n.dtype.newbyteorder(byte_order), order)
            data = saved(np.lib.format.write_array, stored, version)
            assert described(loaded(data)) == described(n)

    @pytest.mark.parametrize(
        "header",
        [
            "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }",
            "{u'descr': u'<i2', u'fortran_order': False, u'shape': (1, 2)}",
            '{"shape":(1,2,),"fortran_order":True,"descr":"=i2"}',
            "{ 'descr' : 'int16' ,\r\n\t'fortran_order' : False , 'shape' : ( 1 , 2 ) }  ",
            "{'descr': '<h', 'fortran_order': False, 'shape': (1, 2)}",
        ],
    )
    def test_headers_as_other_programs_write_them(self, header):
        assert described(loaded(npy_bytes(header, b"\1\0\2\0"))) == ("int16", (1, 2), [[1, 2]])

    @pytest.mark.parametrize(
        "x",
        [
            jf.broadcast_to(jf.arange(3), (2, 3)),
            jf.zeros((0, 3, 0)).T,
            jf.ones((1,) * 64),
            jf.asarray([np.nan, -0.0, np.inf]),
        ],
        ids=["broadcast", "empty", "64-d", "special"],
    )
    def test_odd_arrays(self, x):
        data = saved(jf.save, x)
        for y in (loaded(data), np.load(io.BytesIO(data))):
            assert (y.shape, y.tobytes()) == (x.shape, x.tobytes())

    @pytest.mark.parametrize("key", [np.s_[:], np.s_[:, ::-1], np.s_[:1, :, ::-1], np.s_[..., ::2]])
    def test_arrays_that_go_in_several_pieces(self, key, tmp_path):
        x = jf.arange(2 * 3 * 400_001, dtype=jf.int32).reshape(2, 3, -1)[key]
        jf.save(tmp_path / "x.npy", x)
        np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), x, strict=True)
        np.testing.assert_array_equal(jf.load(tmp_path / "x.npy"), x, strict=True)

    def test_lists_and_numpy_arrays_are_saved_too(self):
        assert described(loaded(saved(jf.save, [1.5]))) == ("float64", (1,), [1.5])
        assert described(loaded(saved(jf.save, np.ones(1, ">f8")))) == ("float64", (1,), [1])

    @each_view
    def test_bfloat16_round_trips(self, view):
        x = view(jiffy_sample("bfloat16"))
        assert described(loaded(saved(jf.save, x))) == described(x)

    def test_bfloat16_as_ml_dtypes_and_mlx_save_it(self):
        data = npy_bytes({"descr": "<V2"}, b"\x80\x3f\x00\xc0")
        assert described(loaded(data)) == ("bfloat16", (2,), [1, -2])

    def test_numpy_alone_refuses_bfloat16(self, tmp_path):
        jf.save(tmp_path / "x.npy", jf.ones(2, jf.bfloat16))
        script = """
            import os, numpy as np
            try:
                np.load(os.environ["FILE"])
            except ValueError as error:
                print("bfloat16" in str(error))
        """
        assert output_of(script, FILE=str(tmp_path / "x.npy")) == ["True"]


class TestNpz:
    @pytest.mark.parametrize("name", ["savez", "savez_compressed"])
    def test_numpy_reads_ours_and_we_read_numpys(self, name, tmp_path):
        arrays = {dtype: numpy_sample(dtype).T for dtype in NUMPY_DTYPES}
        arrays |= {"a/é.npy": np.zeros((0, 2)), "": np.array(3)}
        expected = all_described(arrays | {"arr_0": np.arange(2)})
        for writer, reader in ((jf, np), (np, jf)):
            getattr(writer, name)(tmp_path / "x", np.arange(2), **arrays)
            with reader.load(tmp_path / "x.npz") as archive:
                assert (archive.files, all_described(archive)) == (list(expected), expected)

    def test_compression_and_bfloat16(self):
        x = jf.ones(100_000, jf.bfloat16)
        plain, small = saved(jf.savez, x=x), saved(jf.savez_compressed, x=x)
        assert len(small) < 1000 < 200_000 < len(plain)
        assert described(loaded(small)["x"]) == described(loaded(plain)["x"]) == described(x)

    def test_an_empty_archive(self):
        assert dict(loaded(saved(jf.savez))) == dict(loaded(saved(np.savez))) == {}

    def test_zip64(self, monkeypatch, tmp_path):
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)  # in place of gigabytes
        jf.savez(tmp_path / "x.npz", a=[1, 2], b=[3])
        monkeypatch.undo()
        assert b"PK\6\6" in (tmp_path / "x.npz").read_bytes()
        for library in (jf, np):
            with library.load(tmp_path / "x.npz") as archive:
                assert [x.tolist() for x in archive.values()] == [[1, 2], [3]]

    def test_it_is_a_mapping(self, tmp_path):
        jf.savez(tmp_path / "x", a=[1], b=[2])
        with jf.load(tmp_path / "x.npz") as archive:
            assert (len(archive), "a" in archive, "c" in archive) == (2, True, False)
            assert (archive["a.npy"].item(), archive.f.b.item(), archive.get("c")) == (1, 2, None)
            assert (dir(archive.f), hasattr(archive.f, "c")) == (["a", "b"], False)
            assert repr(archive) == "NpzFile(files=['a', 'b'])"
            with pytest.raises(KeyError, match="'c'"):
                archive["c"]
        with pytest.raises(ValueError, match="closed"):
            archive["a"]

    def test_members_are_read_only_when_asked_for(self):
        stream = io.BytesIO(saved(np.savez, text=np.array(["a"]), good=[1]))
        with zipfile.ZipFile(stream, "a") as archive:
            archive.mkdir("folder")
            archive.writestr("UPPER.NPY", saved(np.save, [2]))
            archive.writestr("notes.txt", "not an array")
        archive = loaded(stream.getvalue())
        assert archive.files == ["text", "good", "UPPER", "notes.txt"]
        assert (archive["good"].item(), archive["UPPER"].item()) == (1, 2)
        for name, cause in (("text", "no dtype"), ("notes.txt", "magic")):
            with pytest.raises(ValueError, match=f"member '{name}.*{cause}"):
                archive[name]

    def test_the_position_that_forked_children_share_is_not_used(self, tmp_path):
        jf.savez(tmp_path / "x.npz", a=jf.arange(10_000))
        with open(tmp_path / "x.npz", "rb") as file:
            archive = jf.load(file)
            before = os.lseek(file.fileno(), 5, os.SEEK_SET)
            assert archive["a"][-1].item() == 9999
            assert os.lseek(file.fileno(), 0, os.SEEK_CUR) == before

    def test_bad_names_are_refused(self):
        with pytest.raises(ValueError, match="arr_0"):
            saved(jf.savez, [1], arr_0=[2])
        with pytest.raises(ValueError, match="null"):
            saved(jf.savez, **{"a\0b": [2]})
        with pytest.raises(ValueError, match=r"^savez: .*UTF-8"):
            saved(jf.savez, **{"\ud800": [2]})
        with pytest.raises(ValueError, match=r"^savez: .*over the limit of 65531"):
            saved(jf.savez, **{"é" * 32766: [2]})
        assert loaded(saved(jf.savez, **{"a" * 65531: [2]})).files == ["a" * 65531]


class TestSafetensors:
    @each_view
    def test_its_library_reads_ours_and_we_read_its(self, view, tmp_path):
        path = tmp_path / "x.safetensors"
        dtypes = [dtype for dtype in NUMPY_DTYPES if dtype != "complex128"]
        arrays = {dtype: view(numpy_sample(dtype)).copy() for dtype in dtypes}
        jf.save_safetensors(path, {dtype: view(jiffy_sample(dtype)) for dtype in dtypes})
        assert all_described(safetensors.numpy.load_file(path)) == all_described(arrays)
        safetensors.numpy.save_file(arrays, path)
        for load in (jf.load, jf.load_safetensors):
            assert all_described(load(path)) == all_described(arrays)

    def test_any_text_in_names_and_metadata(self, tmp_path):
        path, text = tmp_path / "x", 'a"\\/\0\n\x1f\x7f é€😀'
        jf.save_safetensors(path, {text: [1], "": [2]}, {text: text, "": ""})
        with safetensors.safe_open(path, "np") as file:
            assert (set(file.keys()), file.metadata()) == ({text, ""}, {text: text, "": ""})
        theirs = safetensors.numpy.save({text: np.ones(1)}, {text: text})
        escaped = safetensors_bytes({"__metadata__": {text: text}, text: entry(0, 0)})
        for data in (theirs, escaped):
            arrays, metadata = jf.load_safetensors(io.BytesIO(data), return_metadata=True)
            assert (list(arrays), metadata) == ([text], {text: text})

    def test_order_is_kept_and_every_array_is_aligned(self):
        arrays = {dtype: jiffy_sample(dtype)[:, 0] for dtype in ALL_DTYPES if dtype != "complex128"}
        data = saved(jf.save_safetensors, arrays)
        assert [*all_described(loaded(data)).items()] == [*all_described(arrays).items()]
        start = 8 + struct.unpack("<Q", data[:8])[0]
        for name, found in json.loads(data[8:start]).items():
            assert (start + found["data_offsets"][0]) % arrays[name].itemsize == 0

    def test_headers_as_other_programs_write_them(self):
        header = {
            "b": entry(1, 3, extra={"of": [None, True, -1.5e3, "any", {}]}),
            "__metadata__": None,
            "none": entry(1, 1),
            "a": entry(0, 1, shape=[]),
        }
        data = safetensors_bytes(json.dumps(header, indent=2).encode() + b"   ", b"\1\2\3")
        arrays, metadata = jf.load_safetensors(io.BytesIO(data), return_metadata=True)
        assert ([x.tolist() for x in arrays.values()], metadata) == ([[2, 3], [], 1], {})
        assert arrays.keys() == safetensors.numpy.load(data).keys()

    def test_no_arrays(self):
        assert safetensors.numpy.load(saved(jf.save_safetensors, {})) == {}
        assert loaded(safetensors.numpy.save({})) == {}

    def test_a_model_is_saved_and_restored(self, tmp_path):
        net, other = nn.Linear(2, 3), nn.Linear(2, 3)
        jf.save_safetensors(tmp_path / "net", net.named_parameters())
        stored = jf.load_safetensors(tmp_path / "net")
        for name, parameter in other.named_parameters():
            parameter[...] = stored[name]
        assert other([1.0, 2.0]).tolist() == net([1.0, 2.0]).tolist()

    @pytest.mark.parametrize(
        ("arguments", "error", "cause"),
        [
            ([{"z": np.ones(1, complex)}], TypeError, "no complex128 for 'z'"),
            ([{"__metadata__": [1]}], ValueError, "reserved"),
            ([[("a", [1]), ("a", [2])]], ValueError, "'a' is given twice"),
            ([{1: [1]}], TypeError, "the name 1"),
            ([{"\ud800": [1]}], ValueError, "surrogates"),
            ([np.ones((2, 2))], TypeError, "mapping"),
            ([[np.ones(2)]], TypeError, "mapping"),
            ([{"a": [1]}, {"step": 3}], TypeError, "metadata must be strings"),
        ],
    )
    def test_what_it_cannot_hold_is_refused_before_any_write(self, arguments, error, cause):
        stream = io.BytesIO()
        with pytest.raises(error, match=cause):
            jf.save_safetensors(stream, *arguments)
        assert stream.getvalue() == b""

    def test_another_format_is_named(self):
        with pytest.raises(ValueError, match=r"\.npy file; use load"):
            jf.load_safetensors(io.BytesIO(saved(np.save, [1])))


@pytest.mark.parametrize("value", [1700000000.5, [0.1, 1], [[1], [1e300]], 0.1j, [1, 0.1j], 3, []])
def test_python_numbers_are_saved_as_numpy_saves_them(value, tmp_path):
    expected = np.asarray(value)
    jf.save(tmp_path / "x.npy", value)
    jf.savez(tmp_path / "x.npz", t=value)
    with jf.load(tmp_path / "x.npz", fix_imports=False, encoding="latin1") as archive:
        loaded = [jf.load(tmp_path / "x.npy"), archive["t"]]
    if expected.dtype.kind != "c":  # The format has no complex128.
        jf.save_safetensors(tmp_path / "x", {"t": value})
        loaded.append(jf.load(tmp_path / "x")["t"])
    for x in loaded:
        np.testing.assert_array_equal(np.asarray(x), expected, strict=True)
