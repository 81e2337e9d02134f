"""Models as they are published: 8-bit floats, shards, and files that are something else."""

import bz2
import gzip
import io
import json
import lzma
import math
import pickle
import zipfile

import numpy as np
import pytest
from file_samples import entry, safetensors_bytes

import jiffy as jf

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{i}-of-00002.safetensors" for i in (1, 2))

# The least and the greatest positive number, the code of 1, and the codes of NaN and infinity.
FLOAT8 = {
    "F8_E4M3": (2**-9, 448, 0x38, [0x7F, 0xFF], []),
    "F8_E5M2": (2**-16, 57344, 0x3C, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF], [0x7C, 0xFC]),
    "F8_E4M3FNUZ": (2**-10, 240, 0x40, [0x80], []),
    "F8_E5M2FNUZ": (2**-17, 57344, 0x40, [0x80], []),
    "F8_E8M0": (2**-127, 2**127, 0x7F, [0xFF], []),
}


def every_code(name):
    return safetensors_bytes({"x": entry(0, 256, dtype=name, shape=[16, 16])}, bytes(range(256)))


@pytest.mark.parametrize("name", FLOAT8)
def test_8_bit_floats(name):
    least, greatest, one, nans, infinities = FLOAT8[name]
    loaded = jf.load_safetensors(io.BytesIO(every_code(name)))["x"]
    assert (loaded.dtype, loaded.shape) == (jf.float32, (16, 16))
    x = np.asarray(loaded).ravel()
    assert np.flatnonzero(np.isnan(x)).tolist() == nans
    assert np.flatnonzero(np.isinf(x)).tolist() == infinities
    positive = x[(x > 0) & (x < math.inf)]
    assert (positive[0], positive[-1], x[one]) == (least, greatest, 1)
    assert (np.diff(positive) > 0).all()
    if name != "F8_E8M0":
        np.testing.assert_array_equal(x[129:], -x[1:128])
    if name == "F8_E5M2":  # the upper byte of a float16
        np.testing.assert_array_equal(x, (np.arange(256, dtype="u2") << 8).view("f2"))


def test_8_bit_floats_are_never_mapped(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(every_code("F8_E4M3"))
    assert jf.load(path, "c")["x"][3, 8] == 1
    with pytest.raises(ValueError, match="read-only"):
        jf.load(path, "r")["x"][0] = 1
    with pytest.raises(ValueError, match="8-bit floats cannot be mapped for writing"):
        jf.load(path, "r+")


def write_index(folder, shards, encoding="utf-8"):
    index = {"metadata": {"total_size": 12}, "weight_map": shards}
    (folder / INDEX).write_text(json.dumps(index, indent=2), encoding)


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    jf.save_safetensors(folder / FIRST, {"a": [1.0], "c": [3.0]}, {"format": "pt", "part": "1"})
    jf.save_safetensors(folder / SECOND, {"b": [2.0]}, {"format": "pt", "part": "2"})
    write_index(folder, {"a": FIRST, "b": SECOND, "c": FIRST})
    (folder / "config.json").write_text('{"model_type": "bert"}')
    return folder


def values(arrays):
    return [(name, x.item()) for name, x in arrays.items()]


WHOLE = [("a", 1), ("b", 2), ("c", 3)]


@pytest.mark.parametrize("load", [jf.load, jf.load_safetensors])
def test_an_index_or_its_folder(load, model, monkeypatch):
    monkeypatch.chdir(model)
    with open(INDEX, "rb") as opened:
        for file in (model / INDEX, bytes(model / INDEX), INDEX, opened, model, "."):
            assert values(load(file)) == WHOLE
    load(model, "r+")["b"][0] = 7
    assert load(model)["b"].item() == 7


def test_metadata_is_what_the_shards_agree_on(model):
    assert jf.load_safetensors(model, return_metadata=True)[1] == {"format": "pt"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_with_a_byte_order_mark(encoding, model):
    write_index(model, {"a": FIRST, "b": f"./{SECOND}", "c": f"./{FIRST}"}, encoding)
    assert values(jf.load_safetensors(model / INDEX)) == WHOLE


def test_a_cache_of_links(model, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for i, path in enumerate(sorted(model.iterdir())):
        (snapshot / path.name).symlink_to(f"../model/{path.rename(model / f'blob{i}').name}")
    assert values(jf.load(snapshot)) == values(jf.load(snapshot / INDEX)) == WHOLE


def test_a_shard_must_be_in_the_folder(model, tmp_path):
    (model / SECOND).rename(tmp_path / SECOND)
    with pytest.raises(FileNotFoundError, match=f"1 of its 2 shards .*{SECOND}"):
        jf.load_safetensors(model)
    for outside in (f"../{SECOND}", f"sub/../../{SECOND}", str(tmp_path / SECOND)):
        write_index(model, {"b": outside})
        with pytest.raises(ValueError, match="outside the index's folder"):
            jf.load_safetensors(model)


def test_the_index_decides_between_shards(model):
    jf.save_safetensors(model / SECOND, {"a": [9.0], "b": [2.0]})
    write_index(model, {"a": FIRST, "b": SECOND})
    assert values(jf.load(model)) == WHOLE
    write_index(model, {"c": FIRST, "b": SECOND})
    with pytest.raises(ValueError, match="two shards hold 'a'"):
        jf.load(model)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"weight_map": {"b": FIRST, "a": SECOND}}), f"{FIRST}' does not hold 'b'"),
        (f'{{"weight_map": {{"a": "{FIRST}", "a": "{SECOND}"}}}}', "gives 'a' twice"),
        (json.dumps({"weight_map": {"a": INDEX}}), r"this is a \.json file"),
        ('{"weight_map": {"a": 1}}', "no 'weight_map'"),
        ('{"model_type": "bert"}', "no 'weight_map'"),
        ('{"weight_map": {"a"', "no index of safetensors shards: Expecting"),
        ('{"weight_map": ' + "[" * 100_000, "no index of safetensors shards"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_index(text, cause, model):
    (model / INDEX).write_text(text)
    with pytest.raises(ValueError, match=f"^load_safetensors: .*{cause}"):
        jf.load_safetensors(model / INDEX)


def test_an_index_in_memory_has_no_folder(model):
    with pytest.raises(ValueError, match="by its path"):
        jf.load_safetensors(io.BytesIO((model / INDEX).read_bytes()))


def test_which_model_a_folder_holds(model):
    jf.save_safetensors(model / "model.safetensors", {"z": [0.0]})
    with pytest.raises(ValueError, match="several models"):
        jf.load(model)
    write_index(model, {"z": "model.safetensors"})
    assert values(jf.load(model)) == [("z", 0)]
    for name in (INDEX, FIRST):
        (model / name).unlink()
        with pytest.raises(ValueError, match=r"shards, but not their \.index\.json"):
            jf.load(model)
    (model / SECOND).unlink()
    assert values(jf.load(model)) == [("z", 0)]
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    with pytest.raises(IsADirectoryError, match="looks like a PyTorch file"):
        jf.load(model)


def zipped(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, pickle.dumps({}))
    return stream.getvalue()


OTHERS = [
    (zipped("model/data.pkl", "model/data/0", "model/version"), "PyTorch"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "PyTorch"),
    (zipped("config.json", "model.weights.h5"), "Keras"),
    *[(pickle.dumps({"a": [1]}, protocol), "a pickle") for protocol in (0, 2, 5)],
    (pickle.dumps(1), "a pickle"),
    (gzip.compress(b"x"), "gzip"),
    (bz2.compress(b"x"), "bzip2"),
    (lzma.compress(b"x"), "xz"),
    (b"GGUF\3\0\0\0\0\0\0\0", "GGUF"),
    (b"<!DOCTYPE html>", "a web page"),
    (b"version https://example.invalid/spec/v1\n", "Git LFS"),
]


@pytest.mark.parametrize(("data", "kind"), OTHERS, ids=[kind for _, kind in OTHERS])
def test_every_loader_says_what_another_file_is(data, kind, model):
    (model / SECOND).write_bytes(data)
    for load in (jf.load, jf.load_safetensors, lambda file: jf.load_checkpoint(file, {})):
        for file in (model / SECOND, io.BytesIO(data), model):
            with pytest.raises(ValueError, match=f"(like|this is) .*{kind}"):
                load(file)
