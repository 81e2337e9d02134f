"""The Sequences suite, on Jiffy, in this process."""

import dataclasses

import numpy as np
import pytest
from workloads import JIFFY, NUMPY, checked

from jiffy.bench._adapters import Unsupported
from jiffy.bench._results import Failure
from jiffy.bench._suites.sequences import SEQUENCES, batches_of


@pytest.fixture(scope="module", params=["rnn", "pool"])
def case(request):
    return next(each for each in SEQUENCES.plan() if each.name == request.param).make()


def test_one_element_moved_to_another_row_is_a_mismatch(case):
    checked(JIFFY, SEQUENCES, case)
    lengths = np.array(case.inputs["lengths"])
    lengths[-1, :2] += [1, -1]
    moved = dataclasses.replace(case, inputs=case.inputs | {"lengths": list(lengths)})
    with pytest.raises(Failure, match="batch 7"):
        checked(JIFFY, SEQUENCES, moved)


def test_a_library_without_models_is_unsupported(case):
    with pytest.raises(Unsupported):
        checked(NUMPY, SEQUENCES, case)


def test_a_batch_too_uneven_to_pad_is_not_padded():
    case = next(each for each in SEQUENCES.plan() if "a row of" in each.name).make()
    (batch,) = batches_of(case.inputs)
    assert (len(batch.values), case.left_out) == (20_000, ("jax",))
    checked(JIFFY, SEQUENCES, case)
