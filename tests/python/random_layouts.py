"""Random shapes and strides, for arrays large enough for tiles, buffers and threads."""

import numpy as np

EXTENTS = [1, 2, 3, 5, 8, 16, 17, 33, 64, 127, 129, 300, 1031, 4100]


def random_shape(rng, most=150_000):
    while True:
        shape = tuple(int(n) for n in rng.choice(EXTENTS, rng.integers(1, 5)))
        if 200 <= np.prod(shape) <= most:
            return shape


def random_view(rng, shape, dtype, broadcasts=False):
    """Small whole numbers, with the axes permuted, stepped, reversed or cut from longer ones."""
    if broadcasts:
        shape = tuple(1 if rng.random() < 0.25 else n for n in shape)
    order = rng.permutation(len(shape)) if rng.random() < 0.6 else np.arange(len(shape))
    steps = rng.choice([1, 2, -1, 3], len(shape), p=[0.8, 0.08, 0.08, 0.04])
    spare = rng.choice([0, 3], len(shape), p=[0.8, 0.2])
    whole = [shape[a] * abs(steps[a]) + spare[a] for a in order]
    base = rng.integers(0, 12, whole, np.uint8).astype(dtype).transpose(np.argsort(order))
    return base[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
