"""Paths, file objects, atomic saves and memory maps, in all three formats."""

import errno
import gzip
import io
import os
import stat
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from compiled_calls import may_stay_eager
from file_samples import SeekableTrickle, Trickle, npy_bytes, saved
from subprocesses import output_of

import jiffy as jf

# Each saves one array, and takes the suffix that it is listed under.
SAVERS = {
    ".npy": jf.save,
    ".npz": lambda file, x: jf.savez(file, x=x),
    ".safetensors": lambda file, x: jf.save_safetensors(file, {"x": x}),
}
each_format = pytest.mark.parametrize(("suffix", "save"), SAVERS.items(), ids=SAVERS)
each_flat_format = pytest.mark.parametrize(
    "save", [SAVERS[".npy"], SAVERS[".safetensors"]], ids=["npy", "safetensors"]
)


def load(file, mmap_mode=None):
    found = jf.load(file, mmap_mode)
    return found if isinstance(found, jf.Array) else found["x"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class TestPaths:
    @each_format
    @pytest.mark.parametrize("kind", [str, os.fsencode, Path])
    def test_every_kind_of_path(self, kind, suffix, save):
        name = f"é \udcff{'n' * 230}{suffix}"
        save(kind(name), [1, 2])
        assert (os.listdir(), load(kind(name)).tolist()) == ([name], [1, 2])

    def test_a_suffix_is_added_unless_it_is_there_in_any_case(self):
        os.mkdir("a")
        for name in ("a", "B.NPY", "c.npz"):
            jf.save(name, [1])
        for name in ("d", "E.Npz"):
            jf.savez_compressed(name, [1])
        jf.save_safetensors("f", {})
        assert sorted(os.listdir()) == ["B.NPY", "E.Npz", "a", "a.npy", "c.npz.npy", "d.npz", "f"]

    @each_format
    def test_the_format_is_told_by_content(self, suffix, save):
        for name in ("x.NPY", "x.npz", "x.safetensors", "x"):
            Path(name).write_bytes(saved(save, [3]))
            assert load(name).tolist() == [3]

    @each_format
    def test_the_systems_errors(self, suffix, save):
        os.mkdir(f"folder{suffix}")
        os.symlink(f"loop{suffix}", f"loop{suffix}")
        for name, code in (("no/x", errno.ENOENT), ("folder", errno.EISDIR), ("loop", errno.ELOOP)):
            for use in (load, lambda path: save(path, [1])):
                with pytest.raises(OSError, match=name) as caught:
                    use(name + suffix)
                assert caught.value.errno == code
        with pytest.raises(ValueError, match="null"):
            save(f"a\0b{suffix}", [1])
        assert len(os.listdir()) == 2

    @each_format
    def test_what_is_no_file_is_refused(self, suffix, save):
        for file in (3, None, io.StringIO()):
            with pytest.raises(TypeError, match=r"path or a file object|binary mode"):
                save(file, [1])
            with pytest.raises(TypeError, match=r"path or a file object|binary mode"):
                load(file)


def test_what_is_no_array_is_named():
    with pytest.raises(TypeError, match="save: expected a path or a file object, got Array"):
        jf.save(jf.ones(1), "x.npy")
    for save in (jf.save, jf.savez):
        with pytest.raises(TypeError, match=r"savez\(file, \*\*arrays\)"):
            save("x", {"a": [1]})
    with pytest.raises(TypeError, match="cannot save 'bias'"):
        jf.save_safetensors("x", {"bias": None})
    assert os.listdir() == []


class TestFileObjects:
    @each_format
    def test_short_reads_and_writes(self, suffix, save):
        save(sink := Trickle(), jf.arange(50))
        for kind in (Trickle, SeekableTrickle):
            assert load(kind(sink.stream.getvalue())).tolist() == list(range(50))

    @each_format
    def test_a_writer_that_returns_nothing(self, suffix, save):
        class Collector(list):
            write = list.append

        save(pieces := Collector(), [1, 2])
        assert load(io.BytesIO(b"".join(pieces))).tolist() == [1, 2]

    @each_format
    def test_wrapped_files(self, suffix, save):
        with gzip.open("x.gz", "wb") as file:
            save(file, [1, 2])
        with gzip.open("x.gz") as file:
            assert load(file).tolist() == [1, 2]
        with tempfile.NamedTemporaryFile(dir=".") as file:
            save(file, [3])
            file.seek(0)
            assert load(file).tolist() == [3]

    @each_flat_format
    @pytest.mark.parametrize("kind", ["buffered", "raw", "memory", "trickle"])
    def test_several_arrays_in_one_stream(self, save, kind):
        with open("stream", "ab") as file:
            for values in ([1], [], [2.5, 3]):
                file.write(b"tag")
                save(file, values)
        data = Path("stream").read_bytes()
        with open("stream", "rb", buffering=0 if kind == "raw" else -1) as real:
            file = {"memory": io.BytesIO(data), "trickle": Trickle(data)}.get(kind, real)
            found = [(file.read(3), load(file).tolist()) for _ in range(3)]
            assert found == [(b"tag", [1]), (b"tag", []), (b"tag", [2.5, 3])]
            with pytest.raises(EOFError):
                load(file)

    @each_format
    def test_a_file_that_is_open_for_both_stays_open(self, suffix, save):
        with open("x", "w+b") as file:
            save(file, [1, 2])
            file.seek(0)
            assert (load(file).tolist(), file.closed) == ([1, 2], False)

    @pytest.mark.parametrize("save", [jf.savez, np.savez])
    def test_an_archive_between_other_bytes(self, save):
        with open("x", "wb") as file:
            file.write(b"tag")
            save(file, x=[1, 2])
            file.write(bytes(100))
        data = Path("x").read_bytes()
        with open("x", "rb") as real:
            for file in (real, io.BytesIO(data), Trickle(data), SeekableTrickle(data)):
                assert (file.read(3), load(file).tolist()) == (b"tag", [1, 2])

    def test_a_large_array_from_a_stream_of_unknown_length(self):
        x = jf.arange(5_000_001)
        np.testing.assert_array_equal(load(Trickle(saved(jf.save, x), step=100_003)), x)

    @each_format
    def test_a_files_own_errors_come_through(self, suffix, save):
        class Failing(Trickle):
            def read(self, count):
                return super().read(count) if self.stream.tell() < 50 else 1 / 0

            def write(self, data):
                return 1 / 0

        with pytest.raises(ZeroDivisionError):
            save(Failing(), [1])
        with pytest.raises(ZeroDivisionError):
            load(Failing(saved(save, [1])))

    @each_format
    def test_a_writer_that_returns_a_status(self, suffix, save):
        class Reporting(list):
            def write(self, data):
                self.append(bytes(data))
                return status

        status = True
        save(pieces := Reporting(), [1, 2])
        assert load(io.BytesIO(b"".join(pieces))).tolist() == [1, 2]
        status = -1
        with pytest.raises(OSError, match="returned -1"):
            save(Reporting(), [1, 2])

    def test_a_reader_that_gives_too_much_is_refused(self):
        class Generous(Trickle):
            def read(self, count):
                return self.stream.read(count + (self.stream.tell() > 20))

        with pytest.raises(ValueError, match="returned 9 bytes"):
            load(Generous(saved(jf.save, [1]) + b"more"))


class TestAtomicSaves:
    @each_format
    @pytest.mark.threaded
    def test_readers_see_only_whole_files(self, suffix, save):
        def save_and_load(value):
            save(f"x{suffix}", jf.full(20_000, value))
            x = load(f"x{suffix}")
            return x.shape, (x == x[0]).all().item()

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(save_and_load, range(40))) == {((20_000,), True)}

    @each_format
    def test_modes(self, suffix, save):
        path = Path(f"x{suffix}")
        save(path, [1])
        Path("plain").touch()
        assert path.stat().st_mode == Path("plain").stat().st_mode
        path.chmod(0o640)
        save(path, [2])
        assert stat.S_IMODE(path.stat().st_mode) == 0o640

    def test_a_read_only_file_is_kept(self):
        script = """
            import os, jiffy as jf
            jf.save("x.npy", [1])
            os.chmod("x.npy", 0o444)
            if os.geteuid() == 0:  # whom no mode stops
                os.chmod(".", 0o777)
                os.seteuid(65534)
            jf.save("other.npy", [2])
            try:
                jf.save("x.npy", [2])
            except PermissionError:
                print(jf.load("x.npy").item())
        """
        assert output_of(script) == ["1"]

    @each_format
    def test_links_are_followed(self, suffix, save):
        os.mkdir("folder")
        os.symlink("target", "folder/inner")
        os.symlink("folder/inner", f"x{suffix}")
        for value in (1, 2):  # The first time, the links lead nowhere.
            save(f"x{suffix}", [value])
            assert (Path(f"x{suffix}").is_symlink(), load("folder/target").item()) == (True, value)

    @each_format
    def test_a_pipe_is_written_in_place(self, suffix, save):
        os.mkfifo("pipe")
        writer = threading.Thread(target=save, args=("pipe", jf.arange(50_000)), daemon=True)
        writer.start()
        assert load("pipe")[-1].item() == 49_999
        writer.join()
        assert (os.listdir(), Path("pipe").is_fifo()) == (["pipe"], True)

    def test_a_descriptors_name_is_written_in_place(self):
        with open("x", "w+b") as file:
            os.symlink(f"/dev/fd/{file.fileno()}", "output")
            jf.save("output", [1, 2])
            assert load(file).tolist() == [1, 2]


class TestMaps:
    @each_flat_format
    @pytest.mark.parametrize(("mode", "stored"), [("c", [1, 2]), ("r+", [7, 2])])
    def test_writes(self, save, mode, stored):
        save("x.npy", [1, 2])
        x, watcher = load("x.npy", mode), load("x.npy", "r")
        x[0] = 7
        assert (x.tolist(), watcher.tolist(), load("x.npy").tolist()) == ([7, 2], stored, stored)
        with pytest.raises(ValueError, match="read-only"):
            watcher[0] = 0

    @each_format
    @pytest.mark.parametrize("mode", [None, "r", "c", "r+"])
    def test_saving_over_the_file_that_was_loaded(self, suffix, save, mode):
        expected = jf.arange(6000).reshape(2, 3000).T
        save(f"x{suffix}", expected)
        x = load(f"x{suffix}", mode)
        save(f"x{suffix}", x)
        assert load(f"x{suffix}").tolist() == expected.tolist()
        save(f"x{suffix}", [])
        assert x.tolist() == expected.tolist()

    def test_an_array_outlives_its_neighbours_and_its_file(self):
        jf.save_safetensors("x", {"a": [1.0], "empty": [], "b": [True, False]})
        with open("x", "rb") as file:
            b = jf.load_safetensors(file, "r")["b"]
        os.remove("x")
        assert b.tolist() == [True, False]

    @pytest.mark.parametrize(
        ("data", "cause"),
        [
            (saved(np.save, np.array([1, 2], ">i4")), "big-endian"),
            (npy_bytes({"descr": "<i8"}, np.array([1, 2]).tobytes(), version=2), "misaligned"),
        ],
        ids=["big-endian", "misaligned"],
    )
    def test_what_cannot_be_mapped_is_read_unless_writes_would_be_lost(self, data, cause):
        Path("x").write_bytes(data)
        assert load("x", "r").tolist() == load("x", "c").tolist() == [1, 2]
        assert memoryview(load("x", "r")).readonly
        with pytest.raises(ValueError, match=cause):
            load("x", "r+")

    def test_bad_requests(self):
        jf.save("x.npy", [1])
        with pytest.raises(ValueError, match="mmap_mode"):
            load("x.npy", "w+")
        with pytest.raises(ValueError, match="regular file"):
            load(io.BytesIO(saved(jf.save, [1])), "r")
        with open("x.npy", "rb") as file, pytest.raises(PermissionError):
            load(file, "r+")


class TestTransforms:
    @each_format
    @pytest.mark.parametrize("transform", [jf.grad, jf.vmap])
    def test_a_tracer_is_not_saved(self, transform, suffix, save):
        with pytest.raises(jf.TransformError, match="save"):
            transform(lambda x: save("x", x))(jf.ones(2))
        assert os.listdir() == []

    @each_format
    @may_stay_eager
    def test_compiled_functions_go_on_saving_and_loading(self, suffix, save):
        saving = jf.compile(lambda x: save(f"x{suffix}", x + 1))
        loading = jf.compile(lambda x: x + load(f"x{suffix}"))
        for value in [0] * 5 + [1, 2]:
            saving(jf.asarray(value))
            assert loading(jf.asarray(10)).item() == value + 11


def test_nothing_is_imported_before_it_is_needed():
    script = """
        import sys
        before = set(sys.modules)
        import jiffy as jf
        jf.save("x.npy", [1])
        jf.save_safetensors("x", {"x": jf.load("x.npy", "r")})
        jf.load("x")
        slow = {"json", "mmap", "numpy", "pickle", "tempfile", "zipfile"}
        print(sorted(slow & set(sys.modules) - before))
        jf.savez("x", [1])
        jf.load("x.npz")["arr_0"]
        print("numpy" in sys.modules)
    """
    assert output_of(script) == ["[]", "False"]
