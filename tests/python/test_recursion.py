"""Endless recursion through a transform raises RecursionError, whatever the stack's size."""

import pytest
from subprocesses import output_of

SCRIPT = """
    import sys, threading
    import jiffy as jf

    sys.setrecursionlimit(1_000_000)

    def f(x):
        return {call}

    def run():
        try:
            f(jf.ones(()))
        except RecursionError:
            print("refused", jf.grad(jf.sin)(jf.zeros(())).item())

    threading.stack_size({stack})
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
"""


# On less, Python 3.13 itself overflows the stack as it frees a long traceback.
@pytest.mark.parametrize("stack", [512 << 10, 2 << 20])
@pytest.mark.parametrize(
    "call",
    [
        "jf.grad(f)(jf.ones(()))",
        "jf.jvp(f, (jf.ones(()),), (jf.ones(()),))",
        "jf.vmap(f)(jf.ones(1))",
        "jf.vmap(lambda row: f(x))(jf.Ragged.from_list([[1.0], [2.0, 3.0]]))",
        "jf.vmap(f)(jf.ones(0))",
        "jf.mask(f)(jf.ones(2), 1)",
        "jf.compile(f)(x)",
        "jf.scan(lambda carry, row: (f(carry), None), x, jf.ones(1))",
    ],
)
def test_endless_recursion(call, stack):
    assert output_of(SCRIPT.format(call=call, stack=stack)) == ["refused", "1.0"]
