"""Generated functions give the same results and leave the same state, compiled or not."""

import pytest
from compiled_calls import explanation, is_replayed, may_stay_eager
from random_functions import PRELUDE, World

import jiffy as jf

pytestmark = [pytest.mark.usefixtures("compiling"), may_stay_eager]

PROGRAMS_PER_TEST = 20


def history(seed, wrap):
    world, namespace, seen = World(seed), {}, []
    source = world.source()
    exec(PRELUDE + source, namespace)
    f, leaves = wrap(namespace["f"]), compile(world.leaves(), "<leaves>", "eval")
    # A settled function is replayed by the fifth call, and one round in three is shorter.
    for calls in [5, 5, 2, 5, 1, 5, 5]:
        for call in range(calls):
            result = f(jf.array([1.0, call]), namespace["given"])
            seen.append(repr((result, eval(leaves, namespace))))
        if wrap is jf.compile and not world.has_effects and len(seen) == 5:
            assert is_replayed(f), f"seed {seed}\n{source}\n{explanation(f)}"
        for change in (world.change(), world.change()):
            source += "\n" + change
            exec(change, namespace)
    return seen, source


@pytest.mark.parametrize("batch", range(20))
def test_results_and_state_are_those_of_the_plain_function(batch):
    for seed in range(batch * PROGRAMS_PER_TEST, (batch + 1) * PROGRAMS_PER_TEST):
        actual, source = history(seed, jf.compile)
        assert actual == history(seed, lambda f: f)[0], f"seed {seed}\n{source}"
