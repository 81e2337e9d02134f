"""jf.tree."""

import collections
import dataclasses
import gc
import operator
import warnings
import weakref

import pytest
from subprocesses import output_of

import jiffy as jf
from jiffy import nn

Point = collections.namedtuple("Point", "x y")
Size = collections.namedtuple("Size", "x y")


@dataclasses.dataclass(frozen=True)
class Frozen:
    b: object
    a: object


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


# Each has the leaves 1, 2, ... in order, and the second item says how many.
TREES = [
    (1, 1),
    (None, 0),
    (((), [], {}), 0),
    ([1, (2, None, [3])], 3),
    ({"b": 2, "a": 1}, 2),
    ({"b": 1, 0: 2}, 2),
    (collections.OrderedDict(b=1, a=2), 2),
    (collections.defaultdict(list, a=1), 1),
    (Point(1, {"k": Point(2, 3)}), 3),
    (Frozen(1, [Slotted(2), None]), 2),
]


@pytest.mark.parametrize(("tree", "count"), TREES, ids=repr)
def test_a_round_trip(tree, count):
    before = repr(tree)
    leaves, structure = jf.tree.flatten(tree)
    assert leaves == jf.tree.leaves(tree) == list(range(1, count + 1))
    assert structure.num_leaves == count
    assert repr(jf.tree.unflatten(structure, iter(leaves))) == before
    doubled = jf.tree.map(operator.add, tree, tree)
    assert jf.tree.leaves(doubled) == [2 * leaf for leaf in leaves]
    assert jf.tree.structure(doubled) == structure
    assert hash(jf.tree.structure(doubled)) == hash(structure)
    assert repr(tree) == before


def test_anything_else_is_a_leaf():
    leaves = ["text", b"bytes", {1, 2}, range(3), jf.ones(2), Frozen, len]
    assert list(map(id, jf.tree.leaves(leaves))) == list(map(id, leaves))


def test_structures_differ_by_more_than_the_count_of_leaves():
    trees = [(1, 2), [1, 2], Point(1, 2), Size(1, 2), Frozen(1, 2), (1, (2,)), ((1,), 2)]
    trees += [(1, 2, None), (None, 1, 2), (1, 2, ()), {"a": 1, "b": 2}, {"a": 1, "c": 2}]
    structures = [jf.tree.structure(tree) for tree in trees]
    assert [structures.count(each) for each in structures] == [1] * len(trees)
    assert jf.tree.structure({"b": 0, "a": 0}) == jf.tree.structure({"a": 1, "b": 2})


def test_map_pairs_dicts_by_key():
    assert jf.tree.map(operator.sub, {"a": 5, "b": 7}, {"b": 1, "a": 2}) == {"a": 3, "b": 6}


def test_map_passes_whole_subtrees_of_the_later_trees():
    assert jf.tree.map(lambda a, b: [a, *b], (1, 2), ([3], [4, 5])) == ([1, 3], [2, 4, 5])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2], [1]),
        ([1], [1, 2]),
        ({"a": 1}, {"b": 1}),
        ({"a": 1}, {"a": 1, "b": 2}),
        ([1], {0: 1}),
        ([[1]], [1]),
        ([None], [1]),
        (Point(1, 2), collections.namedtuple("Swapped", "y x")(2, 1)),
    ],
    ids=repr,
)
def test_map_refuses_trees_that_differ(first, second):
    with pytest.raises(ValueError, match="do not match at"):
        jf.tree.map(operator.add, first, second)


def test_a_mismatch_is_located():
    with pytest.raises(ValueError, match=r"at a\.1: expected 2 entries, got 1"):
        jf.tree.map(operator.add, {"a": [0, (1, 2)]}, {"a": [0, (1,)]})


def test_unflatten_checks_its_arguments():
    with pytest.raises(ValueError, match="takes 2 leaves, got 1"):
        jf.tree.unflatten(jf.tree.structure([1, 2]), [1])
    with pytest.raises(TypeError, match="flatten"):
        jf.tree.unflatten([1, 2], [1, 2])


def test_a_structure_is_independent_of_its_tree():
    class Leaf:
        pass

    tree = {"a": [Leaf()]}
    leaf, structure = weakref.ref(tree["a"][0]), jf.tree.structure(tree)
    tree.pop("a").clear()
    gc.collect(0)
    assert leaf() is None
    first, second = (jf.tree.unflatten(structure, [value]) for value in (1, 2))
    assert (first, second) == ({"a": [1]}, {"a": [2]})


def test_a_container_that_holds_itself():
    tree = []
    tree.append(tree)
    with pytest.raises(ValueError, match="hold itself"):
        jf.tree.leaves(tree)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = nn.Linear(2, 2)
        self.first.freeze("bias")
        self.register_buffer("mean", jf.zeros(2))
        self.name = "tied"


def test_the_leaves_of_a_module_are_its_trainable_parameters():
    net = Tied()
    (weight,), structure = jf.tree.flatten(net)
    assert weight is net.first.weight
    for other in (jf.tree.unflatten(structure, [weight * 2]), jf.tree.map(lambda x: x * 2, net)):
        assert (type(other), other.name) == (Tied, "tied")
        assert other.first is other.second is not net.first
        assert other.first.weight.tolist() == (weight * 2).tolist()
        assert other.mean is not net.mean
        assert other.first.bias is not net.first.bias
        assert other.first.bias.tolist() == net.first.bias.tolist()
    assert net.first.weight is weight


def test_a_long_chain_of_structures_is_freed():
    script = """
        import threading
        import jiffy as jf

        def chain():
            key = 0
            for _ in range(50_000):
                key = jf.tree.flatten({key: 1})[1]
            del key
            print("freed")

        threading.stack_size(2 << 20)
        threading.Thread(target=chain).start()
    """
    assert output_of(script) == ["freed"]


def test_compile_keeps_a_container_that_would_grow_if_it_were_rebuilt():
    class Padded(list):
        def __init__(self, items):
            super().__init__([*items, *[0] * 50])

    compiled = jf.compile(lambda x: Padded([x + 1]))
    with warnings.catch_warnings(action="ignore"):
        assert [len(compiled(jf.ones(2))) for _ in range(5)] == [51] * 5


def stateful():
    net = nn.Sequential(nn.BatchNorm(1), nn.Linear(1, 1).freeze(), nn.Dropout(0.0))
    net.counts = {"seen": jf.zeros(1, jf.int64), "history": []}
    net.again = net[0].running_mean
    net.rng = jf.random.default_rng(0)
    return net


def values_in(net):
    return {name: x.tolist() for name, x in net.state_dict().items()}


@pytest.mark.parametrize(
    "clone",
    [
        lambda net: jf.tree.map(jf.copy, net),
        lambda net: jf.tree.map(jf.copy, {"a": jf.ones(1), "b": [net, jf.ones(1)]})["b"][0],
        lambda net: jf.tree.unflatten(jf.tree.structure(net), map(jf.copy, net.parameters())),
        lambda net: jf.tree.map(lambda g, p: p + 0 * g, jf.grad(lambda _: 0.0)(net), net),
        jf.stop_gradient,
    ],
    ids=["map", "nested", "unflatten", "gradient first", "stop_gradient"],
)
def test_a_rebuilt_module_has_its_own_state(clone):
    net = stateful()
    snapshot, before = clone(net), values_in(net)
    for x in net.state_dict().values():
        x += 1
    net.counts["history"].append(1)
    assert (values_in(snapshot), snapshot.counts["history"]) == (before, [])
    assert snapshot.again is snapshot[0].running_mean
    assert snapshot.rng is net.rng


def test_a_mapped_gradient_keeps_its_zeros_for_nothing():
    grads = jf.grad(lambda _: 0.0)(stateful())
    assert jf.tree.map(jf.negative, grads)[1].weight is grads[1].weight


def test_stacking_refuses_integer_arrays_that_differ():
    first = stateful()
    second = jf.tree.map(jf.copy, first)
    assert jf.tree.map(lambda *xs: jf.stack(xs), first, second)[0].weight.shape == (2, 1)
    second.counts["seen"] += 1
    with pytest.raises(ValueError, match=r"differ at counts\.seen"):
        jf.tree.map(lambda *xs: jf.stack(xs), first, second)
