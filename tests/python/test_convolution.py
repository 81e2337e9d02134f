"""Convolutions on every path through their tiles. The op table has the dtypes and transforms."""

import numpy as np
import pytest
from op_table.data import case
from op_table.subjects.convolution import convolved

import jiffy as jf

# The shapes of x and w, and the settings.
PATHS = {
    "windows": ((2, 700, 30), (9, 5, 30), {"stride": 2}),
    "padded windows": ((2, 500, 40), (3, 4, 40), {"padding": 600}),
    "windows on rows": ((2, 5, 80, 3), (4, 1, 3, 3), {"stride": (2, 1), "padding": (0, 2)}),
    "a long window": ((1, 3002, 1), (1, 3000, 1), {}),
    "single pixels": ((3, 20, 21, 70), (33, 1, 1, 70), {}),
    "narrow outputs": ((3, 33, 35, 16), (20, 3, 3, 16), {"padding": 1}),
    "wide patches": ((2, 20, 21, 7), (40, 3, 3, 7), {"padding": 1}),
    "one output": ((2, 30, 31, 1), (1, 5, 5, 1), {"padding": 6}),
    "many small images": ((301, 4, 4, 8), (16, 3, 3, 8), {}),
    "dilated": ((2, 40, 41, 5), (7, 3, 2, 5), {"dilation": (2, 3), "stride": (1, 2)}),
    "wide groups": ((2, 30, 30, 24), (18, 3, 3, 8), {"groups": 3, "padding": 2}),
    "depthwise": ((3, 29, 30, 37), (37, 3, 3, 1), {"groups": 37, "padding": 1}),
    "thin groups": ((2, 25, 25, 10), (10, 3, 2, 2), {"groups": 5, "stride": 2, "padding": 3}),
    "several panels and passes": ((2, 9, 11, 70), (83, 3, 3, 70), {"padding": 1, "stride": (1, 2)}),
    "sliding": ((2, 6, 45, 3), (7, 3, 5, 3), {"padding": (1, 2)}),
    "sliding in passes": ((1, 4, 50, 70), (2, 3, 4, 70), {"stride": (1, 2), "dilation": (1, 2)}),
    "sliding backwards": ((1, 9, 90, 4), (5, 2, 7, 4), {"stride": 2, "padding": 3}),
    "inputs that no tap meets": ((2, 17, 40, 8), (8, 2, 2, 8), {"stride": (3, 4), "dilation": 2}),
    "many groups": ((2, 1100, 300), (300, 7, 1), {"groups": 300, "padding": 3}),
    "sliding groups": ((2, 7, 35, 32), (64, 3, 5, 1), {"groups": 32, "padding": 2}),
    "sliding groups in passes": ((1, 31, 45, 16), (16, 30, 24, 1), {"groups": 16}),
    "whole panels": ((2, 9, 7, 64), (128, 3, 3, 64), {"padding": 1}),
    "many terms": ((2, 5, 5, 130), (8, 3, 3, 130), {"padding": 1}),
}
SLACK = [0, 1, 2, 3, 5, 14, 37]  # how much longer than the window the padded input is


def whole_numbers(rng, shape, dtype="float64"):
    """Every sum of their products is exact, in whatever order."""
    parts = rng.integers(-3, 4, (2, *shape))
    return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)


def convolution(settings):
    return lambda x, w: (jf.conv1d if x.ndim == 3 else jf.conv2d)(x, w, **settings)


def check_with_transposes(rng, x_shape, w_shape, settings, dtype):
    x, w, other_x, other_w = (whole_numbers(rng, s, dtype) for s in (x_shape, w_shape) * 2)
    y, pull = jf.vjp(convolution(settings), jf.asarray(x), jf.asarray(w))
    np.testing.assert_array_equal(y, convolved(x, w, **settings), strict=True)
    cotangent = whole_numbers(rng, y.shape, dtype)
    by_x, by_w = pull(jf.asarray(cotangent))

    def dot(a, b):
        return np.sum(np.asarray(a, np.complex128) * b)

    assert dot(by_x, other_x) == dot(cotangent, convolved(other_x, w, **settings))
    assert dot(by_w, other_w) == dot(cotangent, convolved(x, other_w, **settings))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("path", PATHS)
def test_values_and_transposes(path, dtype):
    check_with_transposes(np.random.default_rng(0), *PATHS[path], dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_width_of_the_last_tile(dtype):
    rng = np.random.default_rng(0)
    for width in range(1, 131):
        with case(width):  # In the wider ones, later passes add to the tile.
            shapes = (1, 13 + width % 6, width), (width, 5, width)
            check_with_transposes(rng, *shapes, {"padding": 1}, dtype)


@pytest.mark.parametrize("path", ["wide patches", "sliding", "depthwise", "wide groups"])
def test_nan_reaches_only_the_outputs_that_read_it(path):
    x_shape, w_shape, settings = PATHS[path]
    x, w = np.zeros(x_shape, "float32"), np.zeros(w_shape, "float32")
    x[0, 0, -1, -1] = x[-1, 3, 17, 0] = 1
    reads_it = convolved(x, w + 1, **settings) > 0
    y = convolution(settings)(jf.asarray(np.where(x == 1, np.nan, x)), jf.asarray(w))
    np.testing.assert_array_equal(np.isnan(y), reads_it)


@pytest.mark.parametrize("most_channels", [3, 20])
def test_random_geometries(most_channels):
    rng = np.random.default_rng(1)
    for _ in range(300):
        axes = rng.integers(1, 3)
        taps, stride, dilation = rng.integers(1, [[5], [4], [3]], (3, axes))
        padding = rng.choice([0, 0, 1, 5], axes)
        sizes = np.maximum((taps - 1) * dilation + 1 - 2 * padding, 0) + rng.choice(SLACK, axes)
        images, channels = rng.integers(1, [4, most_channels + 1])
        outputs = rng.choice([1, 1, 2, 3, 9, 19, 33])
        groups = rng.choice([1, 1, 2, 5, 11] if channels <= 3 else [1, 2])
        shapes = (images, *sizes, groups * channels), (groups * outputs, *taps, channels)
        settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        with case(shapes, settings):
            check_with_transposes(rng, *shapes, settings, "float32")


@pytest.mark.parametrize("path", PATHS)
def test_the_bits_do_not_depend_on_the_threads(path, set_num_threads):
    x_shape, w_shape, settings = PATHS[path]
    rng = jf.random.default_rng(2)
    x, w = rng.standard_normal(x_shape), rng.standard_normal(w_shape)
    results = set()
    for threads in (1, 2, 5):
        set_num_threads(threads)
        y, pull = jf.vjp(convolution(settings), x, w)
        results.add(tuple(part.tobytes() for part in (y, *pull(y))))
    assert len(results) == 1


@pytest.mark.parametrize("path", PATHS)
def test_a_replay_gives_the_eager_bits(path):
    """A plan keeps its lists of offsets, unless they are long, where an eager call makes them."""
    x_shape, w_shape, settings = PATHS[path]
    rng = jf.random.default_rng(3)
    convolve = convolution(settings)

    def with_transposes(x, w):
        y, pull = jf.vjp(convolve, x, w)
        return y, *pull(y)

    compiled = jf.compile(with_transposes, strict=True)
    for _ in range(5):
        x, w = rng.standard_normal(x_shape), rng.standard_normal(w_shape)
        replayed = compiled(x, w)
    assert [y.tobytes() for y in replayed] == [y.tobytes() for y in with_transposes(x, w)]


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("groups", [1, 2])
def test_gradients_for_each_row(in_axes, groups):
    rng = np.random.default_rng(3)
    xs = jf.asarray(whole_numbers(rng, (3, 2, 5, 4, 2 * groups)))
    ws = jf.asarray(whole_numbers(rng, (3, 3 * groups, 2, 3, 2)))
    conv = convolution({"groups": groups, "padding": 1, "stride": (2, 1)})
    linear = jf.grad(lambda x, w: conv(x, w).sum(), (0, 1))
    quadratic = jf.grad(lambda x, w: (conv(x, w) ** 2).sum(), (0, 1))

    def pick(i):
        return [a[0 if axis is None else i] for a, axis in zip((xs, ws), in_axes, strict=True)]

    for gradients in (linear, quadratic):
        mapped = jf.vmap(gradients, in_axes)(*pick(...))
        for row in range(3):
            assert [g[row].tolist() for g in mapped] == [g.tolist() for g in gradients(*pick(row))]


def test_padding_that_is_stepped_over_takes_no_memory():
    far = 2**31 - 1
    y = jf.conv2d(jf.full((1, 1, 1, 1), 2.0), jf.full((1, 1, 1, 1), 3.0), stride=far, padding=far)
    assert y[0, :, :, 0].tolist() == [[0, 0, 0], [0, 6, 0], [0, 0, 0]]
