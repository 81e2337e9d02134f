"""The ops suite's spellings for the real PyTorch and JAX."""

import pytest
from subprocesses import output_of

# In a process of its own, since an adapter changes its library's settings.
SCRIPT = """
    from jiffy.bench._adapters import Unsupported
    from jiffy.bench._check import check
    from jiffy.bench._suites._ops import SUITE, _cases, _listing
    from jiffy.bench._timing import timer_for

    adapter = _cases.adapter_of({library!r})
    for op in _listing.select({names!r}):
        for case in _cases.cases_of(op, "float32", (48, 48) if op.category == "Random" else (6, 8)):
            try:
                program = SUITE.program(adapter, case.name, case.inputs)
                timer_for(program, program.variables()).timeit(1)
                check(program.results(), case.expected, case.tolerance)
            except Unsupported:
                continue
            except Exception as error:
                raise AssertionError(case.name) from error
            print(case.name.replace(" ", "_"))
"""

CATEGORIES = [
    *("creation", "elementwise", "reductions", "statistics", "arranging", "indexing"),
    *("sorting", "products", "linalg", "random", "losses"),
]


def passed(library, names):
    return set(output_of(SCRIPT.format(library=library, names=names)))


def test_pytorch_agrees_on_every_op_that_it_has():
    found = passed("torch", CATEGORIES)
    assert {"median_backward", "equal", "take_backward", "linalg.svd", "random.gamma"} <= found
    assert len(found) > 400


@pytest.mark.parametrize(("library", "finds_nonzero"), [("jax", False), ("jax_eager", True)])
def test_jax_agrees_and_cannot_jit_a_shape_that_depends_on_values(library, finds_nonzero):
    found = passed(library, ["argmax", "put", "eigh", "normal", "nonzero"])
    assert ("nonzero" in found) == finds_nonzero
    assert {"argmax", "put", "linalg.eigh_backward", "random.normal"} <= found
