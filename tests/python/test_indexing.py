"""Random index expressions against NumPy, for reading, writing and their gradients."""

import itertools
import operator

import numpy as np
import pytest
from op_table.data import LAYOUTS, WRITABLE_LAYOUTS, Data, assert_matches, case, seeded, to_numpy
from op_table.dtypes import DTYPES, INTEGERS

import jiffy as jf

every_seed = pytest.mark.parametrize("seed", range(4))


def choose(rng, options):
    return options[rng.integers(len(options))]


def random_slice(rng, extent):
    start, stop = (choose(rng, [None, int(rng.integers(-extent - 2, extent + 3))]) for _ in "ab")
    return slice(start, stop, choose(rng, [None, None, 1, 2, 3, -1, -2, 9]))


def random_entry(rng, extents, picks):
    """An entry for the first of these axes, and how many it consumes. A few are out of range."""
    extent, kind = extents[0], rng.random()
    reach = max(extent + (rng.random() < 0.04), 1)
    if kind < 0.35:
        return random_slice(rng, extent), 1
    if kind < 0.52:
        return int(rng.integers(-reach, reach)), 1
    if kind < 0.60:
        return None, 0
    if kind < 0.63:
        return bool(rng.random() < 0.8), 0
    if kind < 0.73:
        covered = extents[: rng.integers(1, 3)]
        return rng.random(covered) < 0.6, len(covered)
    dtype = choose(rng, INTEGERS)
    shape = choose(rng, [picks, picks, picks[-1:], (*picks[:-1], 1), ()])
    return np.asarray(rng.integers(0 if dtype[0] == "u" else -reach, reach, shape), dtype), 1


def random_index(rng, shape):
    picks = choose(rng, [(1,), (2,), (3,), (5,), (2, 3), (0,)])
    ellipsis_at = rng.integers(8)
    entries, extents = [], shape
    while extents and rng.random() < 0.9:
        if len(entries) == ellipsis_at:
            entry, consumed = ..., rng.integers(len(extents) + 1)
        else:
            entry, consumed = random_entry(rng, extents, picks)
        entries.append(entry)
        extents = extents[consumed:]
    if rng.random() < 0.1:
        entries.append(choose(rng, [None, ..., 0, True]))
    return tuple(entries)


def respelled(rng, index):
    """The same index, with arrays as NumPy's, Jiffy's or lists, and maybe without its tuple."""

    def spell(entry):
        if type(entry) is int:
            return choose(rng, [int, np.int16])(entry)
        if not isinstance(entry, np.ndarray):
            return entry
        spellings = [entry, jf.array(entry), Data(entry, entry.dtype.name, "reversed").jiffy()]
        return choose(rng, spellings + [entry.tolist()] * (entry.ndim > 0 and entry.size > 0))

    entries = tuple(map(spell, index))
    return entries[0] if len(entries) == 1 and rng.random() < 0.5 else entries


def random_cases(rng, count, layouts, dtypes=DTYPES):
    for _ in range(count):
        shape = tuple(
            rng.choice([0, 1, 2, 3, 4, 5], rng.integers(5), p=[0.02, 0.1, *[0.22] * 4]).tolist()
        )
        data = Data.of(rng.integers(0, 100, shape), choose(rng, dtypes))
        yield data.laid_out(choose(rng, layouts)), random_index(rng, shape)


def selection(data, index):
    """NumPy's `data[index]`, or None if it refuses."""
    try:
        return data.numpy()[index]
    except IndexError:
        return None


def valid_cases(rng, count, layouts, dtypes=DTYPES):
    """Cases with the shape that they select."""
    found = [
        (data, index, selected.shape)
        for data, index in random_cases(rng, count, layouts, dtypes)
        if (selected := selection(data, index)) is not None
    ]
    assert len(found) > count / 2
    return found


def broadcastable(rng, shape):
    return tuple(
        1 if rng.random() < 0.15 else extent for extent in shape[choose(rng, [0, 0, 1, 9]) :]
    )


def positions(data, index):
    """Where in the base each selected element lies."""
    base = data.base()
    return np.asarray(data.view(np.arange(base.size).reshape(base.shape))[index])


@every_seed
def test_reading(seed):
    rng = seeded("reading", seed)
    outcomes = set()
    for data, index in random_cases(rng, 1500, LAYOUTS):
        x, values, spelled = data.jiffy(), data.numpy(), respelled(rng, index)
        with case(data, index, spelled):
            if selection(data, index) is None:
                with pytest.raises(IndexError):
                    x[spelled]
                outcomes.add("error")
                continue
            actual, expected = x[spelled], values[index]
            assert_matches(actual, expected, data.dtype)
            if data.dtype != "bfloat16":
                is_view = np.shares_memory(expected, values)
                assert np.shares_memory(np.asarray(actual), np.asarray(x)) == is_view
                outcomes.add("view" if is_view else "copy")
    assert outcomes == {"error", "view", "copy"}


@every_seed
def test_writing(seed):
    rng = seeded("writing", seed)
    for data, index, shape in valid_cases(rng, 1000, WRITABLE_LAYOUTS):
        source = Data.of(rng.integers(0, 100, broadcastable(rng, shape)), choose(rng, DTYPES))
        source = source.laid_out(choose(rng, LAYOUTS))
        expected, base = data.base(), data.jiffy_base()
        # NumPy does not promise which of two writes to a place wins. In Jiffy the last does.
        written = np.broadcast_to(source.values, shape).astype(expected.dtype)
        for position, value in zip(positions(data, index).flat, written.flat, strict=True):
            expected.flat[position] = value
        spellings = [source.jiffy(), source.numpy()]
        value = choose(rng, spellings + [source.values.tolist()] * (source.values.size > 0))
        with case(data, index, source, type(value)):
            data.view(base)[respelled(rng, index)] = value
            assert_matches(base, expected, data.dtype)


@every_seed
def test_augmented_assignment_applies_once_to_each_place(seed):
    rng = seeded("augmented", seed)
    for data, index, _ in valid_cases(rng, 300, WRITABLE_LAYOUTS, ["int32", "float32"]):
        x, expected = data.jiffy(), data.numpy()
        with case(data, index):
            x[respelled(rng, index)] += 7
            expected[index] += 7
            assert_matches(x, expected)


@every_seed
def test_a_refused_write_changes_nothing(seed):
    rng = seeded("refused", seed)
    errors = set()
    for data, index in random_cases(rng, 500, WRITABLE_LAYOUTS):
        x, selected = data.jiffy(), selection(data, index)
        error, value = (IndexError, 0) if selected is None else (ValueError, jf.ones(997))
        errors.add(error)
        with case(data, index):
            with pytest.raises(error):
                x[respelled(rng, index)] = value
            assert_matches(x, data.values, data.dtype)
    assert len(errors) == 2


@every_seed
def test_the_gradient_of_reading(seed):
    def loss(base, data, index, weights):
        return (data.view(base)[index] * weights).sum()

    rng = seeded("gradient of reading", seed)
    for data, index, shape in valid_cases(rng, 500, LAYOUTS, ["float32", "float64"]):
        weights = np.asarray(rng.integers(1, 9, shape), data.dtype)
        expected = np.zeros_like(data.base())
        for position, weight in zip(positions(data, index).flat, weights.flat, strict=True):
            expected.flat[position] += weight
        with case(data, index):
            gradient = jf.grad(loss)(data.jiffy_base(), data, respelled(rng, index), weights)
            assert_matches(gradient, expected)


@every_seed
def test_the_gradient_of_writing(seed):
    def loss(base, value, data, index, weights):
        base = base.copy()
        data.view(base)[index] = value
        return (base * weights).sum()

    rng = seeded("gradient of writing", seed)
    for data, index, shape in valid_cases(rng, 500, WRITABLE_LAYOUTS, ["float32", "float64"]):
        by_value = np.zeros(broadcastable(rng, shape), choose(rng, ["float32", "float64"]))
        weights = np.asarray(rng.integers(1, 9, data.base().shape), data.dtype)
        by_base = weights.copy()
        sources = np.broadcast_to(np.arange(by_value.size).reshape(by_value.shape), shape)
        last_source = dict(zip(positions(data, index).flat, sources.flat, strict=True))
        for position, source in last_source.items():
            by_base.flat[position] = 0
            by_value.flat[source] += weights.flat[position]
        with case(data, index, by_value.shape):
            gradients = jf.grad(loss, argnums=(0, 1))(
                data.jiffy_base(), jf.ones_like(by_value), data, respelled(rng, index), weights
            )
            assert_matches(gradients[0], by_base)
            assert_matches(gradients[1], by_value)


def test_every_slice_of_a_short_vector():
    bounds = [None, *range(-5, 6), 2**70, -(2**70)]
    for size in (0, 1, 4):
        x, values = jf.arange(size), list(range(size))
        for parts in itertools.product(bounds, bounds, [None, 2, -1, -3, 2**70, -(2**63)]):
            assert x[slice(*parts)].tolist() == values[slice(*parts)], parts


@pytest.mark.parametrize(
    ("error", "index"),
    [
        (IndexError, 1.0),
        (IndexError, "0"),
        (IndexError, [0.0]),
        (IndexError, np.array([0.0])),
        (IndexError, 2**70),
        (IndexError, [0, 2**62]),
        (IndexError, [0, -(2**63)]),
        (IndexError, (0, 0, 0)),
        (IndexError, (..., ...)),
        (IndexError, [True, False]),
        (IndexError, np.ones((3, 3), bool)),
        (IndexError, ([0, 1], [0, 1, 2])),
        (IndexError, (None,) * 70),
        (ValueError, slice(None, None, 0)),
        (ValueError, [[0], [0, 1]]),
        (TypeError, slice(1.0)),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_indices_raise_what_numpy_does(error, index):
    for x in (np.zeros((3, 4)), jf.zeros((3, 4))):
        with pytest.raises(error):
            x[index]
        with pytest.raises(error):
            x[index] = 1
        assert not x.any()


def test_an_error_names_the_index_the_axis_and_the_size():
    for index in (7, [7]):
        with pytest.raises(IndexError, match=r"7 is out of bounds for axis 2 with size 4"):
            jf.zeros((2, 3, 4))[0, :, index]


@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 3), (0, 0)])
def test_an_empty_axis_of_a_mask_matches_any(shape):
    x, mask = jf.ones((2, 3)), np.zeros(shape, bool)
    assert x[mask].shape == np.ones((2, 3))[mask].shape
    x[mask] = 0
    assert x.all()


def test_an_empty_list_selects_nothing():
    assert jf.zeros((3, 4))[[]].shape == (0, 4)
    assert jf.zeros((3, 4))[:, []].shape == (3, 0)


def test_a_value_may_have_leading_axes_of_length_1():
    for index in (0, np.s_[0, :], np.s_[0, [0, 1, 2]]):
        x = jf.zeros((2, 3))
        x[index] = jf.ones((1, 1, 3))
        assert x.tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("size", [6, 70000])
def test_the_value_and_the_index_may_overlap_the_target(size):
    order = seeded("overlap").permutation(size)
    for split in [
        lambda a: (np.s_[1:], a[:-1]),
        lambda a: (np.s_[:-1], a[1:]),
        lambda a: (np.s_[::-1], a),
        lambda a: (np.s_[::2], a[: size // 2]),
        lambda a: (order, a),
        lambda a: (a, a[::-1]),
        lambda a: (a, 3),
    ]:
        x, expected = jf.array(order), order.copy()
        operator.setitem(x, *split(x))
        operator.setitem(expected, *split(order))
        assert_matches(x, expected)


def test_large_selections_whatever_the_thread_count(set_num_threads):
    rng = seeded("large")
    values = rng.random((300, 301), np.float32)
    rows = rng.integers(-300, 300, 70000)
    for index in (values > 0.2, rows[:400], (rows, rows[::-1]), np.s_[::-1, rows[:400]]):
        written = rng.random(values[index].shape, np.float32)
        places = np.arange(values.size).reshape(values.shape)[index]
        last = dict(zip(places.ravel().tolist(), written.ravel().tolist(), strict=True))
        expected = values.copy()
        expected.flat[list(last)] = list(last.values())
        for count in (1, 2, 3):
            set_num_threads(count)
            x = jf.array(values)
            assert_matches(x[index], values[index])
            x[index] = written
            assert_matches(x, expected)


def test_copies_at_every_small_distance_within_a_page():
    memory = np.arange(5 * 4096).astype(np.uint8)
    for lead in range(40):
        x = jf.array(memory)
        x[8192 + lead :][:5000] = x[:5000]
        assert_matches(x[8192 + lead :][:5001], [*memory[:5000], memory[13192 + lead]], "uint8")


def test_iteration_gives_views_of_the_rows():
    x = jf.zeros((3, 2))
    for i, row in enumerate(x):
        row += i
    assert (len(x), to_numpy(x)[:, 1].tolist()) == (3, [0, 1, 2])
    assert 2 in x
    assert 3 not in x
    for refuse in (iter, len):
        with pytest.raises(TypeError):
            refuse(jf.zeros(()))
