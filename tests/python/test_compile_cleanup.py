"""Code that runs when an op fails or an object ends, which a replay would skip."""

import gc

import pytest
from compiled_calls import is_replayed, may_stay_eager

import jiffy as jf

pytestmark = [pytest.mark.usefixtures("compiling"), may_stay_eager]


def rows(x, closed):
    try:
        yield from x
    finally:
        closed += 1


def in_a_paused_generator(x, i, written, closed):
    for row in rows(x, closed):
        written += 1
        picked = row[i]
    return picked


def in_a_comprehension(x, i, written, closed):
    written += 1
    try:
        return [row[i] for row in x]
    finally:
        closed += 1


def in_an_except_clause(x, i, written, closed):
    written += 1
    try:
        try:
            raise KeyError
        except KeyError:
            picked = x[0][i]
    finally:
        closed += 1
    return picked


@pytest.mark.parametrize("f", [in_a_paused_generator, in_a_comprehension, in_an_except_clause])
def test_finally_runs_when_an_op_fails_after_a_write(f):
    compiled, state = jf.compile(f), (jf.zeros(()), jf.zeros(()))
    for _ in range(6):
        compiled(jf.ones((3, 4)), jf.array([0]), *state)
    with pytest.raises(IndexError):
        compiled(jf.ones((3, 4)), jf.array([9]), *state)
    gc.collect()
    assert state[1].item() == 7


def test_a_generator_that_has_ended_is_no_obstacle():
    closed = jf.zeros(())
    compiled = jf.compile(lambda x, i: sum(rows(x, closed))[i])
    for _ in range(6):
        compiled(jf.ones((3, 4)), jf.array([0]))
    assert is_replayed(compiled)
    assert closed.item() == 6


class Scope:
    def __init__(self, closed):
        self.itself, self.closed = self, closed

    def __del__(self):
        self.closed += 1


def paused_in_a_cycle(closed):
    def hold():
        try:
            yield
        finally:
            closed[...] += len(cycle)

    cycle = [hold()]
    next(cycle[0])


@pytest.mark.parametrize("make", [Scope, paused_in_a_cycle])
def test_what_ends_in_a_later_collection(make):
    closed = jf.zeros(())
    compiled = jf.compile(lambda x: (make(closed), -x)[1])
    for _ in range(8):
        compiled(jf.ones(2))
    gc.collect()
    assert closed.item() == 8
