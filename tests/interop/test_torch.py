"""Exchange with the real PyTorch."""

import operator
import warnings
import zlib

import pytest
import safetensors.torch
import torch
from exchanged import ALL_DTYPES, described, each_forward_view, jiffy_sample, numpy_sample
from subprocesses import output_of

import jiffy as jf


def torch_sample(dtype):
    if dtype == "bfloat16":
        return torch_sample("float32").bfloat16()
    return torch.from_numpy(numpy_sample(dtype))


@each_forward_view
@pytest.mark.parametrize("convert", [torch.from_dlpack, torch.as_tensor])
def test_torch_shares_every_dtype(view, convert):
    for dtype in ALL_DTYPES:
        x = view(jiffy_sample(dtype))
        t = convert(x)
        assert described(t) == described(x)
        x[...] = 1
        assert described(t) == described(x)


@each_forward_view
@pytest.mark.parametrize("convert", [jf.from_dlpack, jf.asarray])
def test_we_share_every_dtype(view, convert):
    for dtype in ALL_DTYPES:
        t = view(torch_sample(dtype))
        x = convert(t, copy=False)
        assert described(x) == described(t)
        x[...] = 1
        assert described(x) == described(t)


def test_copies():
    x, t = jf.arange(3), torch.arange(3)
    copies = [
        torch.tensor(x),
        torch.from_dlpack(x, copy=True),
        jf.array(t),
        jf.from_dlpack(t, copy=True),
    ]
    x += 1
    t += 1
    assert [described(copy) for copy in copies] == [("int64", (3,), [0, 1, 2])] * 4


def test_a_reversed_view_is_exported_as_a_copy():
    x = jf.arange(3)
    assert torch.from_dlpack(x[::-1]).tolist() == torch.as_tensor(x[::-1]).tolist() == [2, 1, 0]
    assert torch.from_dlpack(x[None, :][::-1], copy=False).tolist() == [[0, 1, 2]]
    with pytest.raises(BufferError, match="negative stride"):
        torch.from_dlpack(x[::-1], copy=False)


def test_broadcast_views():
    assert torch.from_dlpack(jf.broadcast_to(jf.arange(2), (2, 2))).tolist() == [[0, 1], [0, 1]]
    x = jf.from_dlpack(torch.arange(2).expand(2, 2))
    assert x.tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ValueError, match="read-only"):
        x += 1


def test_legacy_capsules():
    assert torch.from_dlpack(jf.arange(2).__dlpack__()).tolist() == [0, 1]
    assert jf.from_dlpack(torch.utils.dlpack.to_dlpack(torch.arange(2))).tolist() == [0, 1]


def test_tensors_as_operands_and_in_lists():
    t = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    assert described(jf.ones(2) + t) == ("float32", (2,), [2, 3])
    assert described(jf.asarray([t, t])) == described(jf.stack([t, t])) == described(t.expand(2, 2))


@pytest.mark.parametrize("convert", [jf.from_dlpack, jf.asarray])
@pytest.mark.parametrize(
    ("tensor", "remedy"),
    [
        (torch.ones(1, requires_grad=True), "detach"),
        (torch.tensor([1j]).conj(), "conjugate"),
        (torch.tensor([1j]).conj().imag, "resolve_neg"),
        (torch.ones(1, device="meta"), "meta"),
        (torch.ones(1).to(torch.float8_e4m3fn), "no dtype|Float8"),
    ],
    ids=["gradient", "conjugate", "negated", "meta", "float8"],
)
def test_tensors_that_are_not_plain_memory_are_refused(convert, tensor, remedy):
    with pytest.raises((BufferError, RuntimeError, TypeError), match=remedy):
        convert(tensor)


@pytest.mark.parametrize("dtype", [None, torch.float32, torch.int32])
@pytest.mark.parametrize("shape", [(), (2,), (1, 2)])
def test_torch_asarray_is_right_or_refused(shape, dtype):
    for x in (jf.ones(shape), jf.ones(shape, jf.int32), jf.ones(shape, jf.int64)):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                found = torch.asarray(x, dtype=dtype)
            except RuntimeError:
                assert "Use torch.as_tensor(x)" in str(said[0].message)
            else:
                assert described(found) == described(torch.as_tensor(x, dtype=dtype))


def test_others_still_get_the_bytes():
    x = jf.ones((1, 2), jf.int32)
    assert torch.frombuffer(memoryview(x), dtype=torch.int32).tolist() == [1, 1]
    assert torch.zeros(1).apply_(lambda _: zlib.adler32(x) % 1000) == zlib.adler32(bytes(x)) % 1000


BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]


@pytest.mark.parametrize("name", BINARY + BITWISE)
def test_augmented_assignment_writes_into_the_tensor(name):
    update = getattr(operator, f"i{name.rstrip('_')}")
    dtype = torch.int64 if name in BITWISE else torch.float32
    for x in (jf.array([2, 3]), jf.array([2, 3])[1], jf.broadcast_to(jf.array(2), (2,))):
        t, expected = torch.tensor([7, 9], dtype=dtype), torch.tensor([7, 9], dtype=dtype)
        assert update(t, x) is t
        assert described(t) == described(update(expected, torch.tensor(x.tolist())))


@pytest.mark.parametrize("name", [*BINARY, *BITWISE, "matmul", "eq", "ne", "lt", "le", "gt", "ge"])
def test_other_operators_give_our_arrays(name):
    t, x, function = torch.tensor([7, 9]), jf.array([2, 3]), getattr(operator, name)
    for left, right in ((t, x), (x, t)):
        found = function(left, right)
        assert isinstance(found, jf.Array)
        assert described(found) == described(function(jf.asarray(left), jf.asarray(right)))


def test_a_tensor_takes_no_tracer_but_joins_one():
    t = torch.ones(2)
    with pytest.raises(jf.TransformError, match="gradient would be lost"):
        jf.grad(lambda x: operator.iadd(t, x).sum())(jf.ones(2))
    assert jf.grad(lambda x: (t * x).sum())(jf.ones(2)).tolist() == t.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
def test_subscripts_and_functions_take_our_arrays():
    t, x = torch.arange(6).reshape(3, 2), jf.array([2, 0])
    assert t[x].tolist() == t[x,].tolist() == [[4, 5], [0, 1]]
    assert t[x[0], x[1]] == 4
    t[jf.array([True, False, False])] = x
    assert torch.cat([t[0], x]).tolist() == [2, 0, 2, 0]
    for write in (lambda: torch.add(t[0], 1, out=x), lambda: torch.relu_(x)):
        with pytest.raises(TypeError, match="as_tensor"):
            write()


def test_autograd_keeps_the_values_that_it_was_given():
    w, x = torch.ones(2, requires_grad=True), jf.array([2.0, 3.0])
    loss = torch.mul(w, x).sum()
    x[...] = 0
    loss.backward()
    assert w.grad.tolist() == [2, 3]


@pytest.mark.parametrize("convert", [torch.from_dlpack, torch.as_tensor])
def test_what_must_not_change_is_handed_over_as_a_copy(convert, tmp_path):
    jf.save(tmp_path / "x.npy", jf.ones(2))
    for x in (jf.load(tmp_path / "x.npy", "r"), jf.ones(2).mean(), jf.broadcast_to(1.0, (2,))):
        convert(x).zero_()
        assert (x == 1).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("convert", [jf.from_dlpack, jf.asarray])
def test_a_tensor_cannot_free_the_memory_that_we_share(convert, dtype):
    t = torch.ones(1000, dtype=dtype)
    x = convert(t)
    with pytest.raises(RuntimeError, match="not resizable"):
        t.untyped_storage().resize_(10**6)
    t.set_(torch.zeros(1, dtype=dtype))
    reusers = [torch.zeros(1000, dtype=dtype) for _ in range(10)]
    assert (x == 1).all(), reusers


def test_a_saved_value_survives_a_write_by_torch():
    t = torch.tensor([2.0, 3.0])
    _, pull = jf.vjp(lambda w: (w * jf.from_dlpack(t)).sum(), jf.ones(2))
    t.zero_()
    assert pull(jf.asarray(1.0))[0].tolist() == [2, 3]


def test_lifetimes_across_threads_and_at_exit():
    script = """
        import gc, threading, weakref, numpy as np, torch, jiffy as jf
        n = np.ones(10**6)
        alive, held = weakref.ref(n), [torch.from_dlpack(jf.asarray(n))]
        del n
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join()
        t, x = torch.from_dlpack(jf.arange(4)), jf.from_dlpack(torch.arange(4))
        both = torch.from_dlpack(jf.from_dlpack(torch.arange(4)))
        gc.collect()
        reusers = [(jf.zeros(4, jf.int64), torch.zeros(4).long()) for _ in range(10)]
        print(alive(), t.sum().item(), x.sum().item(), both.sum().item())
    """
    assert output_of(script) == ["None", "6", "6", "6"]


def test_safetensors_both_ways(tmp_path):
    dtypes = [dtype for dtype in ALL_DTYPES if dtype != "complex128"]
    jf.save_safetensors(tmp_path / "ours", {dtype: jiffy_sample(dtype) for dtype in dtypes})
    safetensors.torch.save_file({dtype: torch_sample(dtype) for dtype in dtypes}, tmp_path / "its")
    for found in (safetensors.torch.load_file(tmp_path / "ours"), jf.load(tmp_path / "its", "r")):
        for dtype in dtypes:
            assert described(found[dtype]) == described(torch_sample(dtype))


def test_a_checkpoint_of_torchs_is_not_unpickled(tmp_path):
    torch.save({"x": torch.ones(1)}, tmp_path / "x.pt")
    with pytest.raises(ValueError, match="this is a PyTorch file"):
        jf.load(tmp_path / "x.pt")
