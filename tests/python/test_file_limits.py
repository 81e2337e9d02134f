"""Each limit on files admits real use, and what is past one is refused in little memory."""

import io
import struct
import zipfile
import zlib

import pytest
from file_samples import archive_of, entry, npy_bytes, safetensors_bytes, saved
from subprocesses import run_python

import jiffy as jf


def nested(depth):
    header = b'{"a":{"more":%s1%s,"dtype":"U8","shape":[0],"data_offsets":[0,0]}}'
    return safetensors_bytes(header % (b"[" * depth, b"]" * depth))


def zeros_bomb():
    """It holds the 2 GiB that it claims."""
    header, zeros, packer = (
        npy_bytes({"shape": (2**29,)}),
        bytes(2**20),
        zlib.compressobj(wbits=-15),
    )
    start, block = (packer.compress(x) + packer.flush(zlib.Z_FULL_FLUSH) for x in (header, zeros))
    claims = {"compress_type": zipfile.ZIP_DEFLATED, "file_size": len(header) + 2**31}
    return archive_of(start + block * 2**11 + packer.flush(), zipfile.ZIP_STORED, **claims)


def overlapping():
    """The first member's elements are the other members."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in "abc":
            archive.writestr(f"{name}.npy", npy_bytes({"descr": "|u1", "shape": (99,)}))
        archive.getinfo("a.npy").compress_size += 99
        archive.getinfo("a.npy").file_size += 99
    return stream.getvalue()


def write_huge_directory(path):
    with open(path, "wb") as file:
        file.write(b"PK\3\4")
        file.seek(2**28 + 1)  # The hole takes no room.
        file.write(struct.pack("<4s8xI6x", b"PK\5\6", 2**28 + 1))


def checkpoint(metadata):
    notes = {"jiffy.checkpoint": "1", "jiffy.optimizers": "{}", "jiffy.metadata": metadata}
    return saved(jf.save_safetensors, {}, notes)


def refusals(folder, kinds):
    """The messages, for each file and each kind of input, with 400 MiB to spare."""
    script = f"""
        import io, os, resource, jiffy as jf

        class Stream:
            def __init__(self, name):
                self.read = open(name, "rb").read

        def load(name, file):
            if name == "checkpoint":
                return jf.load_checkpoint(file, {{}})
            found = jf.load(file)
            return found if isinstance(found, jf.Array) else dict(found)

        os.chdir({str(folder)!r})
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
        for name in os.listdir():
            for kind in {kinds}:
                try:
                    load(name, kind(name))
                    print(name, "loaded")
                except ValueError as error:
                    print(name, error)
    """
    lines = run_python(script, JIFFY_NUM_THREADS="1").stdout.splitlines()
    return [line.split(" ", 1) for line in lines]


@pytest.mark.unsanitized
def test_what_is_past_a_limit_is_refused(tmp_path):
    many_notes = b'{"__metadata__":{' + b'"":"",' * 8_000_000
    cases = {
        "npy_rank": (npy_bytes({"shape": (1,) * 65}), "more than 64 dimensions"),
        "npy_header": (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "(max_header_size) of 10000"),
        "npy_shape": (npy_bytes({"shape": (2**38,)}, bytes(5_000_000)), "truncated"),
        "rank": (safetensors_bytes(b'{"a":{"shape":[' + b"1," * 10**6), "more than 64 dimensions"),
        "header": ((10**8 + 1).to_bytes(8, "little") + b"{}", "limit of 100000000"),
        "shape": (safetensors_bytes({"a": entry(0, 2**40)}, bytes(5_000_000)), "truncated"),
        "nesting": (nested(10**6), "at most 64 levels"),
        "metadata": (safetensors_bytes(many_notes), "limit of 2000000 entries"),
        "member_shape": (archive_of(npy_bytes({"shape": (2**38,)})), "truncated"),
        "member_size": (archive_of(npy_bytes({"shape": (2**27,)}), file_size=2**30), "cannot hold"),
        "bomb": (zeros_bomb(), "limit of 100 times"),
        "overlap": (overlapping(), "overlaps another member"),
        "checkpoint": (checkpoint("[" * 10**6), "damaged"),
    }
    for name, (data, _) in cases.items():
        (tmp_path / name).write_bytes(data)
    found = refusals(tmp_path, "(str, Stream)")
    assert len(found) == 2 * len(cases)
    for name, message in found:
        assert cases[name][1] in message, name


@pytest.mark.unsanitized
def test_a_huge_directory_is_not_read(tmp_path):
    write_huge_directory(tmp_path / "x")
    [(_, message)] = refusals(tmp_path, "(str,)")
    assert "directory of 268435457 bytes is over the limit" in message


def test_the_directory_limit_can_be_lifted(monkeypatch):
    data = saved(jf.savez, *range(1000))
    monkeypatch.setattr("jiffy._files._zip._MAX_DIRECTORY_BYTES", 50_000)
    with pytest.raises(ValueError, match="max_expansion=None"):
        jf.load(io.BytesIO(data))
    assert len(jf.load(io.BytesIO(data), max_expansion=None)) == 1000


@pytest.mark.parametrize("limit", [-1, 0, float("nan"), "100"])
def test_an_expansion_limit_must_be_a_positive_number(limit):
    with pytest.raises(ValueError, match="max_expansion must be above 0"):
        jf.load(io.BytesIO(saved(jf.savez, 1)), max_expansion=limit)


def test_metadata_that_holds_itself_is_refused():
    metadata = {}
    metadata["again"] = metadata
    with pytest.raises(ValueError, match="nests too deeply, or holds itself"):
        jf.save_checkpoint(io.BytesIO(), {}, metadata=metadata)


def test_the_greatest_rank_and_nesting_load():
    x = jf.ones((1,) * 64)
    assert jf.load(io.BytesIO(saved(jf.savez, x=x)))["x"].shape == x.shape
    assert jf.load(io.BytesIO(saved(jf.save_safetensors, {"x": x})))["x"].shape == x.shape
    assert jf.load(io.BytesIO(nested(64)))["a"].shape == (0,)
    with pytest.raises(ValueError, match="at most 64 levels"):
        jf.load(io.BytesIO(nested(65)))


def test_zeros_that_shrink_a_thousandfold_load():
    data = saved(jf.savez_compressed, x=jf.zeros(2**22))
    x = jf.load(io.BytesIO(data))["x"]
    assert (x.size, x.any().item()) == (2**22, False)
    assert x.nbytes > 1000 * len(data)
