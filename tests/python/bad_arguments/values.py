"""What the source of a call may name."""

import collections
import dataclasses
import fractions  # noqa: F401
import functools
import io
import math
import operator
import pathlib
import pickle  # noqa: F401
from math import inf, nan  # noqa: F401

import numpy as np

import jiffy as jf
import jiffy.distributed
import jiffy.distributions
import jiffy.profiling
from jiffy import nn

# Every value that was made for the call in progress.
made = []

# Ordinary values


def list_of(*items):
    return list(items)


def tuple_of(*items):
    return items


def floats(*shape):
    """Different values between 0 and 1. A square matrix of them is not singular."""
    return (jf.sin(jf.arange(1.0, math.prod(shape) + 1) ** 2) * 0.4 + 0.5).reshape(shape)


def integers(*shape):
    return jf.arange(math.prod(shape)).reshape(shape) % 3


def ragged(*item_shape):
    return jf.Ragged.from_lengths(floats(5, *item_shape), [2, 1, 2])


def generator():
    return jf.random.default_rng(0)


def network():
    return nn.Sequential(nn.Linear(3, 3, rng=generator()), nn.BatchNorm(3))


def total(*trees, **more):
    return sum(jf.sum(jf.sin(leaf)) for leaf in jf.tree.leaves((trees, more)))


def first(value, *others, **more):
    return value


def three_steps(i, carry):
    """A body that raises before a spoilt loop can go on for long."""
    return carry + jf.ones(3)[i]


def accumulate(carry, x):
    return carry + total(x), carry


def returning(value):
    return lambda *args, **kwargs: value


def with_rule(function, forward, backward, nondiff_argnums=()):
    custom = jf.custom_vjp(function, nondiff_argnums)
    custom.defvjp(forward, backward)
    return custom


def pullback(function, *primals):
    return jf.vjp(function, *primals)[1]


def saved(save, *args, **kwargs):
    """The name of a file, in the current folder, that `save` wrote."""
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    pathlib.Path("saved").write_bytes(stream.getvalue())
    return "saved"


def profiled():
    with jf.profile(max_events=10) as profile:
        floats(3)
    return profile


def assigned(owner, name, value):
    setattr(owner, name, value)
    return owner


def restored(rebuild, args, state=None):
    """What unpickling does with the parts of a `__reduce__`."""
    value = rebuild(*args)
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
    elif state is not None:
        vars(value).update(state)
    return value


Pair = collections.namedtuple("Pair", "left right")
Record = dataclasses.make_dataclass("Record", ["field"])

# Arrays with another's values or shape, in an awkward form


def reversed_strides(x):
    return jf.flip(jf.flip(x).copy())


def strided(x, step):
    """Every axis has this stride in bytes, so the elements overlap or are not aligned."""
    x = np.asarray(x)
    reach = abs(step) * sum(x.shape)
    memory = bytearray(x.tobytes().ljust(2 * reach + x.itemsize, b"\0"))
    return np.ndarray(x.shape, x.dtype, memory, reach, [step] * x.ndim)


def unaligned(x):
    return np.ndarray(x.shape, np.asarray(x).dtype, bytearray(b"\0" + x.tobytes()), 1)


def big_endian(x):
    return np.asarray(x).astype(np.asarray(x).dtype.newbyteorder(">"))


def read_only(x):
    return jf.broadcast_to(x, x.shape)


def wild_strides(x, stride):
    """The stride of an axis of one element is never used, and so may be anything."""
    x = np.asarray(x)[..., :1]
    strides = [stride if n == 1 else step for n, step in zip(x.shape, x.strides, strict=True)]
    return np.lib.stride_tricks.as_strided(x, x.shape, strides)


def wild_bools(x):
    return jf.full(x.shape, 0xFE, "uint8").view("bool")


def holding(x, value, dtype=None):
    """A copy whose last element is `value`."""
    x = x.astype(dtype or x.dtype)
    x.flat[-1:] = value
    return x


def resized(x, axis, extent):
    shape = list(x.shape)
    shape[axis] = extent
    return jf.resize(x, shape)


def hollow(x, axis, extent):
    """No elements, though all its axes but this one are long."""
    shape = [1 << (extent.bit_length() - 1) // max(x.ndim - 1, 1)] * max(x.ndim, 2)
    shape[axis] = 0
    return jf.empty(shape, x.dtype)


def vast(x, axis, extent):
    """A broadcast view that may be hours of honest work."""
    shape = list(x.shape or [1])
    shape[axis] = extent // max(x.nbytes, 1)
    return jf.broadcast_to(jf.ones((), x.dtype), shape)


def of_rank(x, rank):
    return x.reshape((1,) * (rank - x.ndim) + x.shape)


def as_ragged(x):
    return jf.Ragged.from_lengths(x, [0, len(x)])


def escaped(transform, x):
    """The tracer that stood for `x` under a transform that has returned."""
    kept = []
    transform(lambda tracer: kept.append(tracer) or jf.zeros(()))(x)
    return kept[0]


def escaped_row():
    kept = []
    jf.vmap(lambda row: kept.append(row) or row.sum())(ragged())
    return kept[0]


# Objects that misbehave


class Refusal(Exception):
    """What a method that was made to fail raises."""


def refuse(*args, **kwargs):
    raise Refusal


_HOOKS = (
    "__index__ __float__ __complex__ __bool__ __len__ __iter__ __getitem__ __array__ __dlpack__ "
    "__str__ __repr__ __hash__ __eq__ __lt__ __call__ __fspath__ read write items keys"
)
Unwilling = type("Unwilling", (), dict.fromkeys(_HOOKS.split(), refuse))
Secretive = type("Secretive", (), {"__getattr__": refuse})


@functools.cache
def _overriding(base, method):
    return type("Odd", (base,), {method: lambda self, *args, **kwargs: self.answer()})


def answering(method, answer, base=object, *contents):
    """An instance of `base` whose `method` gives `answer`, whatever it is asked."""
    odd = _overriding(base, method)(*contents)
    odd.answer = returning(answer)
    return odd


def raising(method, base=object, *contents):
    odd = _overriding(base, method)(*contents)
    odd.answer = refuse
    return odd


class Miscounted:
    def __init__(self, items, length):
        self.items, self.length = items, length

    def __len__(self):
        return self.length

    def __getitem__(self, position):
        return self.items[position]


class Vandal:
    """Stands for a value, and when asked for it first empties every container of the call."""

    def __init__(self, value):
        self.value = value

    def ask(self):
        while made:
            container = made.pop()
            container = vars(container) if isinstance(container, nn.Module) else container
            if isinstance(container, list | dict) and not any(container is x for x in _SHARED):
                container.clear()
        return self.value

    def __index__(self):
        return operator.index(self.ask())

    def __float__(self):
        return float(self.ask())

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.ask(), dtype)

    def __call__(self, *args, **kwargs):
        return self.ask()(*args, **kwargs)


def looped(container, *keys):
    for key in keys:
        container[key] = container
    return container


def looped_module():
    module = network()
    module.inner = module
    return module


def half_made(value):
    """An instance of the same class, on which `__init__` never ran."""
    return type(value).__new__(type(value))


def released():
    with memoryview(bytearray(8)) as view:
        return view


def _nested(wrap, depth):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), 1.0)


DEEP_LIST = _nested(lambda inner: [inner], 100_000)
DEEP_DICT = _nested(lambda inner: {"a": inner}, 50_000)
DEEP_TUPLE = _nested(lambda inner: (inner,), 20_000)  # Python itself cannot hash a far deeper one.
LIST_64, LIST_65 = (_nested(lambda inner: [inner], depth) for depth in (64, 65))
_SHARED = (DEEP_LIST, DEEP_DICT, LIST_64, LIST_65)

# The same call, with its arrays traced


def _tracing(takes):
    """Makes `transform(function, arrays)` a wrapper that gives it the arrays that it `takes`."""

    def run(transform, function, /, *args, **kwargs):
        places = [i for i, arg in enumerate(args) if isinstance(arg, jf.Array) and takes(arg)]

        def of_arrays(*arrays):
            given = dict(zip(places, arrays, strict=True))
            traced = [given.get(i, arg) for i, arg in enumerate(args)]
            # A ragged row is no Array, but has methods of the same names.
            is_method = getattr(function, "__objclass__", None) is jf.Array and places[:1] == [0]
            chosen = getattr(type(traced[0]), function.__name__) if is_method else function
            result = chosen(*traced, **kwargs)
            return [leaf for leaf in jf.tree.leaves(result) if isinstance(leaf, jf.Array)]

        return transform(of_arrays, [args[i] for i in places])

    return lambda transform: lambda function: functools.partial(run, transform, function)


def _is_float(x):
    return jf.isdtype(x.dtype, "real floating")


@_tracing(_is_float)
def under_vjp(function, arrays):
    results, pull = jf.vjp(function, *arrays)
    return pull([jf.ones_like(result) for result in results])


@_tracing(_is_float)
def under_jvp(function, arrays):
    return jf.jvp(function, arrays, arrays)


@_tracing(lambda x: True)
def under_vmap(function, arrays):
    return jf.vmap(function, axis_size=2)(*(jf.stack([x, x]) for x in arrays))


@_tracing(lambda x: True)
def under_empty_vmap(function, arrays):
    return jf.vmap(function, axis_size=0)(*(x[None][:0] for x in arrays))


@_tracing(lambda x: x.ndim > 0)
def under_ragged_vmap(function, arrays):
    return jf.vmap(function)(*(jf.Ragged.from_list([x, x]) for x in arrays))


@_tracing(lambda x: True)
def under_compile(function, arrays):
    compiled = jf.compile(function)
    return [compiled(*arrays) for _ in range(5)]  # The last ones are replays.


_PRINT_OPTIONS = jf.get_printoptions()


def restore_settings():
    made.clear()
    jf.set_num_threads(1)
    jf.set_printoptions(**_PRINT_OPTIONS)
    jf.random.seed(0)
