"""Arguments keep their identity under `compile`, also where the function reaches them otherwise."""

import dataclasses
import functools
import gc
import weakref

import numpy as np
import pytest
from compiled_calls import is_replayed, may_stay_eager

import jiffy as jf
from jiffy import nn

pytestmark = pytest.mark.usefixtures("compiling")


class Pair(nn.Module):
    def __init__(self, a, b):
        self.a, self.b = a, b


ALIASED = {
    "both returned": lambda x, held: jf.stack([x, held]),
    "returned apart": lambda x, held: (x, held),
    "is": lambda x, held: x * (x is held),
    "tied": lambda x, held: jf.grad(lambda m: (m.a * 2 + m.b).sum())(Pair(x, held)).a,
    "written": lambda x, held: held.__iadd__(x) + x,
}


@pytest.mark.parametrize("function", ALIASED.values(), ids=ALIASED)
@pytest.mark.parametrize("starts_aliased", [False, True])
def test_an_argument_that_is_also_captured(function, starts_aliased):
    def history(wrap):
        held, other = jf.ones(2), jf.zeros(2)
        f = wrap(lambda x: function(x, held))
        first, second = (held, other) if starts_aliased else (other, held)
        return [repr(f(x)) for x in [first] * 5 + [second] * 5 + [first, second]]

    assert history(functools.partial(jf.compile, strict=True)) == history(lambda f: f)


def test_a_container_that_is_also_captured():
    params = {"w": jf.ones(2)}
    f = jf.compile(lambda given: given["w"] * len(params), strict=True)
    for value in range(3):
        params["w"] = jf.full(2, value)
        assert [f(params).tolist() for _ in range(5)] == [[value] * 2] * 5
    assert is_replayed(f)


@may_stay_eager
def test_a_store_that_changed_nothing_at_first():
    held = jf.ones(2)
    f = jf.compile(lambda state: state.__setitem__("h", held))
    for start in [held] * 5 + [jf.zeros(2)] * 5:
        f(state := {"h": start})
        assert state["h"] is held


def test_what_is_returned_is_the_very_object():
    held, log = jf.ones(2), []
    f = jf.compile(lambda x, given: (x, held, given, log), strict=True)
    for _ in range(6):
        arguments = jf.ones(2), [jf.ones(1)]
        expected = arguments[0], held, arguments[1], log
        assert [*map(id, f(*arguments))] == [*map(id, expected)]


def test_a_dataclass_that_compares_by_identity_is_not_copied():
    @dataclasses.dataclass(eq=False)
    class Key:
        x: object

    key = Key(jf.ones(()))
    table = {key: 2}
    f = jf.compile(lambda key: key.x * table.get(key, 0), strict=True)
    assert [f(key).item() for _ in range(6)] == [2] * 6


def test_no_spare_object_runs_its_finaliser():
    ended = []

    @dataclasses.dataclass
    class Resource:
        x: object

        def __del__(self):
            ended.append(None)

    resource = Resource(jf.ones(()))
    f = jf.compile(lambda resource: -resource.x, strict=True)
    assert [f(resource).item() for _ in range(6)] == [-1] * 6
    assert not ended


def test_a_dataclass_trainer_may_count_its_steps():
    @dataclasses.dataclass
    class Trainer:
        net: nn.Module
        steps: int = 0

        @jf.compile(strict=True)
        def act(self, x):
            return self.net(x)

    trainer = Trainer(nn.Linear(2, 1))
    for _ in range(6):
        trainer.act(jf.ones(2))
        trainer.steps += 1
    assert is_replayed(Trainer.act)


def test_a_container_of_numpy_arrays_that_is_changed_by_another_name_raises():
    state = {"x": np.ones(2), "n": 0}
    with pytest.raises(jf.TransformError, match="changed by another name"):
        jf.compile(lambda given: (state.update(n=1), given["n"]))(state)
    assert state["n"] == 1


def test_numpy_arrays_that_jiffy_cannot_share():
    batch = {"x": np.ones(2), "names": np.array(["a", "b"])}
    f = jf.compile(lambda batch: batch["x"] * 2, strict=True)
    assert [f(batch).tolist() for _ in range(6)] == [[2, 2]] * 6
    with pytest.raises(ValueError, match="read-only"):
        jf.compile(lambda x: x.__iadd__(1))(np.ones(2, ">f4"))


def test_a_new_model_at_each_call_is_not_kept():
    f = jf.compile(lambda net: jf.tree.map(jf.negative, net))
    net, alive = nn.Linear(2, 2), weakref.WeakSet()
    for _ in range(500):
        alive.add(net := f(net))
    gc.collect()
    assert len(alive) < 8


def test_loading_a_state_dict_is_replayed():
    net, target = nn.Linear(2, 2), nn.Linear(2, 2)
    copy = jf.compile(lambda: target.load_state_dict(net.state_dict()), strict=True)
    for _ in range(6):
        net.weight += 1
        copy()
        assert target.weight.tolist() == net.weight.tolist()
