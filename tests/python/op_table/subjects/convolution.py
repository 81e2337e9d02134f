"""conv1d and conv2d."""

import numpy as np

from op_table.builders import SUMMED, op
from op_table.entry import Sample


def convolved(x, w, stride=1, padding=0, dilation=1, groups=1):
    """The definition, with a loop over the groups and the taps."""
    axes = x.ndim - 2
    stride, padding, dilation = (np.broadcast_to(v, axes) for v in (stride, padding, dilation))
    x = np.pad(x, [(0, 0), *zip(padding, padding, strict=True), (0, 0)])
    sizes = (x.shape[1:-1] - dilation * np.subtract(w.shape[1:-1], 1) - 1) // stride + 1
    results = []
    for channels, weights in zip(np.split(x, groups, -1), np.split(w, groups), strict=True):
        total = np.zeros((len(x), *sizes, len(weights)), np.result_type(x, w))
        for tap in np.ndindex(w.shape[1:-1]):
            starts = tap * dilation
            window = map(slice, starts, starts + (sizes - 1) * stride + 1, stride)
            total += channels[:, *window] @ weights[:, *tap].T
        results.append(total)
    return np.concatenate(results, -1)


def calls(*cases):
    def generate(make):
        for x, w, settings in cases:
            yield Sample(make(x), make(w), **settings)

    return generate


def refusals(*cases):
    return lambda make: ((ValueError, sample) for sample in calls(*cases)(make))


LINES = calls(
    ((2, 5, 2), (3, 2, 2), {}),
    ((1, 6, 1), (1, 3, 1), {"padding": 2}),
    ((1, 7, 2), (2, 2, 2), {"stride": 3, "padding": 1, "dilation": 2}),
    ((2, 3, 4), (2, 2, 2), {"groups": 2, "stride": (2,)}),
    ((1, 4, 4), (4, 2, 1), {"groups": 4, "padding": 1}),
    ((0, 4, 2), (3, 2, 2), {}),
    ((2, 4, 0), (3, 2, 0), {}),
    ((1, 0, 1), (2, 1, 1), {"padding": 1}),
)
LARGE_LINES = calls(
    ((2, 700, 24), (17, 5, 24), {"padding": 3}),
    ((1, 40_000, 1), (1, 9, 1), {"padding": 8}),
    ((3, 900, 20), (20, 4, 1), {"groups": 20, "dilation": 3}),
)
BAD_LINES = refusals(
    ((5, 2), (3, 2, 2), {}),
    ((1, 5, 2), (3, 2, 3), {}),
    ((1, 5, 4), (3, 2, 2), {"groups": 2}),
    ((1, 5, 2), (3, 0, 2), {}),
    ((1, 5, 2), (3, 6, 2), {}),
    *(
        ((1, 5, 2), (3, 2, 2), {name: value})
        for name, value in [
            ("stride", 0),
            ("stride", (1, 1)),
            ("padding", -1),
            ("padding", 2**62),
            ("dilation", 0),
            ("dilation", 5),
            ("groups", 0),
        ]
    ),
)

IMAGES = calls(
    ((1, 3, 4, 2), (2, 2, 2, 2), {}),
    ((2, 2, 2, 2), (3, 1, 1, 2), {}),
    ((1, 4, 3, 1), (2, 2, 3, 1), {"stride": (2, 1), "padding": (0, 1), "dilation": (2, 1)}),
    ((1, 2, 3, 2), (4, 2, 2, 1), {"groups": 2, "padding": 1, "stride": 2}),
    ((1, 2, 2, 4), (4, 2, 1, 1), {"groups": 4, "padding": (1, 0)}),
    ((1, 3, 3, 2), (0, 2, 2, 2), {}),
)
LARGE_IMAGES = calls(
    ((2, 40, 50, 3), (8, 3, 3, 3), {}),
    ((5, 13, 11, 32), (24, 3, 3, 16), {"groups": 2, "padding": 1}),
    ((2, 30, 31, 21), (21, 3, 3, 1), {"groups": 21, "padding": 1, "stride": 2}),
)
BAD_IMAGES = refusals(
    ((1, 5, 2), (3, 2, 2), {}),
    ((1, 2, 5, 2), (3, 3, 3, 2), {"padding": (0, 1)}),
    ((1, 5, 5, 2), (3, 2, 2, 2), {"stride": (1, 1, 1)}),
    ((1, 5, 5, 2), (3, 2, 2, 2), {"stride": ()}),
    ((1, 5, 5, 2), (3, 2, 2, 2), {"padding": 2**31 - 1}),
)

OPS = [
    op("conv1d", LINES, BAD_LINES, reference=convolved, large=LARGE_LINES, **SUMMED),
    op("conv2d", IMAGES, BAD_IMAGES, reference=convolved, large=LARGE_IMAGES, **SUMMED),
]
