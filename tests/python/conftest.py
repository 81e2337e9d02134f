"""Fixtures that several test files share."""

import numpy as np
import pytest

import jiffy as jf

pytest.register_assert_rewrite("op_table")


@pytest.fixture
def quiet_numpy():
    """Silences the oracle, which warns of overflow and NaN where Jiffy does not."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def set_num_threads():
    """`jf.set_num_threads`, undone after the test."""
    before = jf.get_num_threads()
    yield jf.set_num_threads
    jf.set_num_threads(before)
