"""Ragged inputs, and the loop over their rows that is the oracle for everything ragged."""

import numpy as np

import jiffy as jf

LENGTHS = {"mixed": [3, 1, 7, 4, 4], "empty rows": [0, 5, 0, 2, 0], "equal": [4, 4, 4], "one": [6]}


def dense(*shape, seed=0):
    return jf.array(np.random.default_rng([seed, *shape]).standard_normal(shape))


def ragged(lengths, *features, seed=0):
    return jf.Ragged.from_lengths(dense(sum(lengths), *features, seed=seed), lengths)


def looped_names(run):
    """What a profile of `run()` says was looped."""
    with jf.profile() as profile:
        run()
    names = {row.op for row in profile.rows if row.op.startswith("looped(")}
    return {name.removeprefix("looped(").removesuffix(")") for name in names}


def assert_rows_equal(actual, expected):
    """`actual` is a Ragged or an array, and `expected` a list of its rows."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, map(jf.asarray, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-6 if ours.itemsize < 8 else 1e-9, atol=1e-11
        )
