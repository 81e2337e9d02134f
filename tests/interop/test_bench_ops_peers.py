"""The ops suite's spellings for the real PyTorch and JAX."""

import pytest
from subprocesses import output_of

# In a process of its own, since an adapter changes its library's settings.
SCRIPT = """
    from jiffy.bench._adapters import Unsupported, load
    from jiffy.bench._libraries import LIBRARIES
    from jiffy.bench._runner import check
    from jiffy.bench._suites.ops import OPS, cases_of, listing

    adapter = load(LIBRARIES[{library!r}].adapter)
    for op in listing.select({names!r}):
        for case in cases_of(op, "float32", (48, 48) if op.category == "Random" else (6, 8)):
            try:
                program = OPS.program(adapter, case.name, case.inputs)
                program.timer().timeit(1)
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


@pytest.mark.parametrize(("library", "finds_nonzero"), [("jax", False), ("jax-eager", True)])
def test_jax_agrees_and_cannot_jit_a_shape_that_depends_on_values(library, finds_nonzero):
    found = passed(library, ["argmax", "put", "eigh", "normal", "nonzero"])
    assert ("nonzero" in found) == finds_nonzero
    assert {"argmax", "put", "linalg.eigh_backward", "random.normal"} <= found
