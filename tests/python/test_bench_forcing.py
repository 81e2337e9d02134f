"""Finding and finishing the pending work in a value."""

import collections
import dataclasses
import itertools
import sys
import types

import lazy_library
import numpy as np
import pytest
from lazy_library import Lazy
from subprocesses import output_of

from jiffy import bench
from jiffy.bench import _forcing

# pytest finds fixtures among a module's names.
clock, lazy = lazy_library.clock, lazy_library.lazy


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(slots=True)
class Record:
    field: object


class Slotted:
    __slots__ = ("__hidden", "unset")

    def __init__(self, value):
        self.__hidden = value


class ModuleLike(dict):
    def __init__(self, item, attribute):
        super().__init__(item=item)
        self.attribute = attribute


def cycle(a, b):
    owner = types.SimpleNamespace(items=[a, {"b": b}])
    owner.items += [owner, owner.items]
    return owner.items


def deep(a, b):
    for _ in range(5000):
        a = [a]
    return a, b


TREES = {
    "containers": lambda a, b: {"x": [(a,), None, "text"], 2: {b}},
    "named tuple": Pair,
    "dataclass": lambda a, b: Record([Record(a), b]),
    "attributes": lambda a, b: types.SimpleNamespace(a=a, inner=Slotted(b)),
    "dict with attributes": ModuleLike,
    "deque and view": lambda a, b: collections.deque([a, {"b": b}.values()]),
    "repeats": lambda a, b: [a, b, a, b],
    "cycle": cycle,
    "deep": deep,
    "generators": lambda a, b: ([each, iter(())] for each in (a, b)),
}


@pytest.mark.parametrize("name", TREES)
def test_a_tree_is_forced_in_one_wait(name, lazy):
    a, b = Lazy(), Lazy()
    _forcing.force(TREES[name](a, b))
    assert (a.done, b.done, list(lazy)) == (True, True, [2])


def test_forcing_does_not_wander_into_the_program(lazy):
    stray = Lazy()
    module = types.ModuleType("module")
    module.stray = stray
    _forcing.force([module, lambda: stray, type("Class", (), {"stray": stray})(), sys._getframe()])
    assert not stray.done


def test_only_the_generators_of_a_result_are_used_up(lazy, clock):
    made = []
    _forcing.force({"nested": (map(made.append, range(2)) for _ in range(2))})
    assert made == [0, 1, 0, 1]
    stream = (i for i in range(3))
    _forcing.force(types.SimpleNamespace(stream=stream))
    bench.Stopwatch().force(stream)
    bench.timeit(lambda stream: clock.spend(1), stream)
    assert list(stream) == [0, 1, 2]


def test_a_long_generator_is_forced_in_parts_and_an_endless_one_refused(lazy, monkeypatch):
    _forcing.force(Lazy() for _ in range(600))
    assert list(lazy) == [256, 256, 88]
    monkeypatch.setattr(_forcing, "_MOST_GENERATED_ITEMS", 1000)
    with pytest.raises(ValueError, match="has not ended after 1,000 items"):
        bench.timeit(lambda: (i for i in itertools.count()))


def test_a_registered_type_covers_subclasses_and_overrides_what_was_known():
    class Remote(np.ndarray):
        pass

    class Shard(Remote):
        pass

    waits, value = [], [np.ones(1).view(Shard), np.ones(1)]
    _forcing.force(value)
    bench.register_lazy(Remote, waits.append)
    _forcing.force(value)
    assert [[type(each) for each in wait] for wait in waits] == [[Shard]]
    with pytest.raises(TypeError, match="expected a class"):
        bench.register_lazy(value, print)
    with pytest.raises(TypeError, match="must be a function"):
        bench.register_lazy(Remote, "wait")


def stand_in(monkeypatch, name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    monkeypatch.setitem(sys.modules, name, module)


def test_each_of_torchs_devices_is_synchronised_once(monkeypatch):
    Device = collections.namedtuple("Device", "type index")
    Tensor = dataclasses.make_dataclass("Tensor", ["device"])
    log = []
    cuda = types.SimpleNamespace(synchronize=log.append)
    mps = types.SimpleNamespace(synchronize=lambda: log.append("mps"))
    stand_in(monkeypatch, "torch", Tensor=Tensor, cuda=cuda, mps=mps)
    devices = [("cuda", 0), ("cpu", None), ("cuda", 1), ("cuda", 0), ("mps", 0), ("meta", None)]
    _forcing.force([Tensor(Device(*device)) for device in devices])
    assert collections.Counter(log) == {("cuda", 0): 1, ("cuda", 1): 1, "mps": 1}


def test_each_of_cupys_devices_is_synchronised_once(monkeypatch):
    ndarray = dataclasses.make_dataclass("ndarray", ["device"])
    stand_in(monkeypatch, "cupy", ndarray=ndarray)
    log = []

    def on(id):
        return ndarray(types.SimpleNamespace(id=id, synchronize=lambda: log.append(id)))

    _forcing.force([on(0), on(1), on(0)])
    assert sorted(log) == [0, 1]


def test_the_package_loads_no_library_and_its_tools_only_when_used():
    script = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("copy_of_bench", {bench.__file__!r})
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        print(any(name.startswith("copy_of_bench.") for name in sys.modules))
        package.Timer(seconds=0.001).timeit(list, "ab")
        package.Stopwatch().force([object()])
        print(any(name in sys.modules for name in ("numpy", "jiffy")))
    """
    assert output_of(script) == ["False", "False"]
    assert all(getattr(bench, name).__name__ == name for name in bench.__all__)
    assert set(bench.__all__) <= set(dir(bench))
    assert not hasattr(bench, "time_it")
