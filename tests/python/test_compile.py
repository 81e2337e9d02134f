"""A compiled function gives the plain one's results, for every signature that it is called with.

A signature's first call is plain, its second audited, its third recorded, and the rest replayed.
"""

import collections
import copy
import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiled_calls import counted, may_stay_eager
from subprocesses import output_of

import jiffy as jf
from jiffy import nn, optim

pytestmark = pytest.mark.usefixtures("compiling")


def bits(tree):
    leaves, structure = jf.tree.flatten(tree)
    described = [
        (x.dtype, x.shape, x.tobytes()) if isinstance(x, jf.Array) else repr(x) for x in leaves
    ]
    return described, repr(jf.tree.unflatten(structure, [0] * len(leaves)))


def check_in_turn(function, *makers):
    """Calls with each maker's arguments in turn. All match eager, and all end up replayed."""
    compiled, calls = counted(function)
    for _ in range(6):
        calls.clear()
        for make in makers:
            ours, theirs = make(), make()
            assert bits(compiled(*ours)) == bits(function(*theirs))
            assert bits(ours) == bits(theirs)
    assert not calls


def test_sizes_are_not_kept_from_an_earlier_call():
    mean, calls = counted(lambda i: jf.asarray([2.0, 4, 6, 8])[i].mean())
    for _ in range(8):
        assert [mean(jf.arange(n)).item() for n in (1, 4, 2)] == [2, 5, 3]
    assert len(calls) == 9


DRAWS = {
    "random": lambda rng: rng.random(5),
    "scalar": lambda rng: rng.random(),
    "normal": lambda rng: rng.normal(1.0, 2.0, size=(3, 3)),
    "integers": lambda rng: rng.integers(1000, size=7),
    "twice alike": lambda rng: rng.uniform(size=4) - rng.uniform(size=4),
    "one unused": lambda rng: (rng.random(9), rng.standard_normal(2))[1],
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("source", ["captured", "argument", "global"])
@pytest.mark.threaded
def test_draws_are_those_of_the_plain_function_on_any_thread(draw, source):
    def start():
        jf.random.seed(3)
        return jf.random if source == "global" else jf.random.default_rng(3)

    rng = start()
    expected = [draw(rng).tolist() for _ in range(13)]
    rng = start()
    compiled, calls = counted(draw if source == "argument" else lambda _: draw(rng))
    argument = rng if source == "argument" else None
    actual = [compiled(argument).tolist() for _ in range(6)]
    with ThreadPoolExecutor(1) as pool:
        actual += [pool.submit(compiled, argument).result().tolist() for _ in range(6)]
    assert [*actual, draw(rng).tolist()] == expected
    assert len(calls) == 3


def test_seeding_again_restarts_the_draws():
    compiled, calls = counted(lambda: jf.random.random(3))
    runs = []
    for _ in range(2):
        jf.random.seed(1)
        runs.append([compiled().tolist() for _ in range(6)])
    assert runs[0] == runs[1]
    assert len(calls) == 3


def test_a_generator_made_inside_starts_afresh_at_each_call():
    check_in_turn(lambda x: x + jf.random.default_rng(5).random(3), lambda: [jf.ones(3)])


def test_results_are_not_overwritten():
    negate, calls = counted(lambda x: -x)
    results = [negate(jf.asarray(x)) for x in [1, 2, 3, 4] * 3]
    assert [x.item() for x in results] == [-1, -2, -3, -4] * 3
    assert len(calls) == 3


def test_each_signature_has_its_own_structure_of_results():
    compiled, calls = counted(lambda x, two: (x, -x) if two else x)
    for i in range(8):
        pair, single = compiled(jf.asarray(i), True), compiled(jf.asarray(i), False)
        assert type(pair) is tuple
        assert [pair[0].item(), pair[1].item(), single.item()] == [i, -i, i]
    assert len(calls) == 6


@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x[...]], ids=["itself", "view"])
def test_aliases_are_not_taken_for_granted(alias):
    subtract, calls = counted(lambda a, b: a - b)
    x, y = jf.asarray([5.0, 7.0]), jf.asarray([1.0, 2.0])
    for other, expected in [(alias(x), [0, 0]), (y, [4, 5]), (alias(x), [0, 0])]:
        for _ in range(5):
            calls.clear()
            assert subtract(x, other).tolist() == expected
        assert not calls


target = None


def target_values(x):
    return target(x)


def test_a_rebound_network_is_used(monkeypatch):
    compiled, calls = counted(lambda x: target_values(x) * 2)
    jf.random.seed(0)
    x = jf.ones(3)
    for network in [nn.Linear(3, 2) for _ in range(3)]:
        monkeypatch.setitem(globals(), "target", network)
        for _ in range(20):
            calls.clear()
            assert bits(compiled(x)) == bits(network(x) * 2)
        assert not calls


NEW_SIGNATURES = {
    "floats": "assert scale(ones[0, 0], i + 0.5).item() == i + 0.5",
    "shapes": "assert scale(ones[:rows, :columns], 1).item() == rows * columns",
    "recurring floats": "assert scale(ones[0, 0], i // 5 + 0.5).item() == i // 5 + 0.5",
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("call", NEW_SIGNATURES.values(), ids=NEW_SIGNATURES)
@pytest.mark.unsanitized
def test_memory_stays_flat_over_100_000_signatures(call):
    script = f"""
        import gc, os, sys
        import jiffy as jf

        def measure():
            gc.collect()
            with open("/proc/self/statm") as file:
                resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return resident, jf.memory_stats()["reserved_bytes"], sys.getallocatedblocks()

        ones = jf.ones((400, 300))
        scale = jf.compile(lambda x, factor: x.sum() * factor)
        for i in range(110_000):
            if i == 10_000:
                before = measure()
            rows, columns = divmod(i * 7919 % 110_000, 300)  # shuffled, to fill the pools early
            {call}
        print(*(new - old for new, old in zip(measure(), before)))
    """
    resident, reserved, python_blocks = map(int, output_of(script))
    assert resident < 2**20
    assert reserved < 2**19
    assert python_blocks < 500


class Agent:
    def __init__(self, hidden, batch):
        jf.random.seed(0)
        layers = [nn.Linear(4, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]
        self.net = nn.Sequential(*layers, nn.Linear(hidden, 2))
        self.target = copy.deepcopy(self.net)
        self.optimiser = optim.AdamW(self.net, lr=1e-2)
        self.rng = rng = jf.random.default_rng(1)
        self.batch = batch
        states, next_states = rng.normal(size=(2, 500, 4))
        alive = (rng.random(500) < 0.9).astype(jf.float32)
        self.buffer = states, rng.integers(2, size=500), rng.random(500), next_states, alive

    def update(self):
        rows = self.rng.integers(500, size=self.batch)
        states, actions, rewards, next_states, alive = (field[rows] for field in self.buffer)
        states = states + self.rng.normal(0.0, 0.01, size=states.shape)
        goal = rewards + 0.99 * alive * self.target(next_states).max(axis=1)

        def loss_of(net):
            taken = jf.take_along_axis(net(states), actions[:, None], axis=1)[:, 0]
            return nn.huber_loss(taken, goal)

        loss, grads = jf.value_and_grad(loss_of)(self.net)
        grads, norm = optim.clip_grad_norm(grads, 0.5)
        self.optimiser.step(grads)
        optim.polyak(self.target, self.net, 0.05)
        return loss, norm


@pytest.mark.parametrize(("hidden", "batch"), [(8, 1), (64, 32), (256, 160)])
def test_a_whole_training_step_is_replayed_bit_for_bit(hidden, batch):
    plain, ours = Agent(hidden, batch), Agent(hidden, batch)
    update, calls = counted(ours.update)
    norms = []
    for step in range(30):
        for agent in (plain, ours):
            agent.optimiser.lr = 1e-2 / (1 + step)
            agent.buffer[2][step::30] = -step / 10
        loss, norm = update()
        assert bits((loss, norm)) == bits(plain.update())
        norms.append(norm.item())
    for name in ("net", "target"):
        actual, expected = (jf.tree.leaves(getattr(agent, name)) for agent in (ours, plain))
        assert len(actual) == 6
        assert bits(actual) == bits(expected)
    assert ours.rng.random().item() == plain.rng.random().item()
    assert max(norms[3:]) > 0.5  # so that a replay has clipped
    assert len(calls) == 3


def matrix():
    return jf.arange(36.0).reshape(6, 6)


def test_strides_and_dtypes_are_in_the_signature():
    check_in_turn(
        lambda x: (x + 1, x.reshape(-1), x[1:, ::-1], x.sum(axis=1), x.copy()),
        lambda: [matrix()[:3, :3]],
        lambda: [matrix()[3:, 3:]],
        lambda: [matrix()[:3, :3].T],
        lambda: [matrix()[::-2, ::-2]],
        lambda: [matrix()[:3, :3].copy()],
        lambda: [matrix()[:3, :3].astype(jf.int32)],
        lambda: [matrix().reshape(4, 3, 3)[2]],
        lambda: [jf.broadcast_to(matrix()[1, :3], (3, 3))],
    )


@pytest.mark.parametrize(
    "weigh", [lambda x, w: jf.average(x, weights=w), lambda x, w: jf.cov(x, aweights=w)]
)
def test_an_error_after_a_write_keeps_its_class(weigh):
    steps = jf.zeros(())

    def step(x, weights):
        steps[...] += 1
        return weigh(x, weights)

    compiled, calls = counted(step)
    for _ in range(5):
        compiled(jf.arange(3.0), jf.ones(3))
    with pytest.raises(ZeroDivisionError):
        compiled(jf.arange(3.0), jf.zeros(3))
    assert (len(calls), steps.item()) == (3, 6)


def test_a_read_only_argument_is_not_written():
    def increment(x):
        x += 1

    compiled, calls = counted(increment)
    for _ in range(5):
        compiled(jf.zeros(3))
    assert len(calls) == 3
    values = np.zeros(3, np.float32)
    values.flags.writeable = False
    for x in [values, jf.asarray(values), jf.broadcast_to(jf.zeros(3), (3,))] * 5:
        with pytest.raises(ValueError, match="read-only"):
            compiled(x)
        assert x.tolist() == [0, 0, 0]


def write_then_read(a, b):
    before = b * 2
    a += b
    return before, b * 2


PARTS = {
    "apart": lambda x: (x[:8], x[8:]),
    "equal": lambda x: (x[:8], x[:8]),
    "ahead": lambda x: (x[1:9], x[:8]),
    "behind": lambda x: (x[:8], x[1:9]),
}


@pytest.mark.parametrize("recorded", PARTS)
@pytest.mark.parametrize("captured", ["neither", "written", "read"])
@pytest.mark.parametrize("wrap", [jf.array, np.array], ids=["jiffy", "numpy"])
def test_overlap_may_differ_from_that_of_the_recording(recorded, captured, wrap):
    start = np.arange(16, dtype=np.float32)
    x = wrap(start)
    held = jf.asarray(x[4:12])
    function = {
        "neither": write_then_read,
        "written": lambda a, b: write_then_read(held, b),
        "read": lambda a, b: write_then_read(a, held),
    }[captured]
    compiled, calls = counted(function)
    for part in [recorded] * 4 + [*PARTS] * 2:
        x[...] = start
        expected = bits(function(*map(jf.asarray, PARTS[part](x)))), x.tolist()
        x[...] = start
        assert (bits(compiled(*PARTS[part](x))), x.tolist()) == expected
    calls.clear()
    compiled(wrap(start[:8]), wrap(start[8:]))
    assert not calls


def test_an_argument_is_told_apart_from_the_captured_array_that_it_was():
    held = jf.asarray([1.0, 2.0])
    compiled, calls = counted(lambda x: x * 10 + held)
    for _ in range(4):
        assert compiled(held).tolist() == [11, 22]
    assert len(calls) == 3
    assert [compiled(jf.zeros(2)).tolist() for _ in range(4)] == [[1, 2]] * 4
    assert compiled(held).tolist() == [11, 22]
    assert len(calls) == 5


def test_numbers_count_by_type_and_bits():
    numbers = [0, 1, -1, True, False, 0.0, -0.0, 1.0, 1 + 2**-52, float("nan"), float("inf")]
    numbers += [np.float32(1), np.float64(1), np.int8(1), np.int64(1), np.True_, np.float16(-0.0)]
    makers = [lambda n=n: [jf.ones(2, jf.int8), jf.ones(2, jf.float64), n] for n in numbers]
    check_in_turn(lambda i, x, n: (i * n, x * n, type(n).__name__), *makers)


def test_other_values_are_told_apart():
    values = [None, "", "a", "b", "a" * 99, "a" * 98 + "b", 2**63, 2**64, -1, 2**64 - 1, b"a"]
    values += [np.uint64(2**64 - 1), 1j, jf.float32, jf.int32, (), [], {}, (1,), [1], ((), ())]
    compiled, calls = counted(lambda value: repr(value))
    for _ in range(5):
        calls.clear()
        assert [compiled(value) for value in values] == [repr(value) for value in values]
    assert not calls


def test_keywords_are_in_the_signature():
    compiled, calls = counted(lambda a=0, b=0, c=0: a + 10 * b + 100 * c)
    x, y = jf.asarray(1), jf.asarray(2)
    for _ in range(5):
        calls.clear()
        results = [compiled(x, y), compiled(x, c=y), compiled(b=x, a=y), compiled(a=x, b=y)]
        assert [result.item() for result in results] == [21, 201, 12, 21]
    assert not calls


Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass
class Record:
    first: object
    second: object


def test_trees_keep_their_types_keys_and_order():
    x, y = jf.ones(2), jf.arange(2.0)
    trees = [(x, y), [x, y], Pair(x, y), Record(x, y), ((x,), y), (x, (y,)), (x, None), (x, x)]
    trees += [{"a": x, "b": y}, {"b": x, "a": y}, {"a": x, "c": y}, {1: x}, {1.0: x}, {True: x}]
    check_in_turn(
        lambda tree: (tree, jf.tree.map(jf.negative, tree)), *(lambda t=t: [t] for t in trees)
    )


def test_returned_containers_are_new_at_each_call():
    compiled, calls = counted(lambda x: {"list": [x + 1], "empty": [], "zeros": jf.zeros(1)})
    for _ in range(6):
        result = compiled(jf.zeros(1))
        assert bits(result) == bits({"list": [jf.ones(1)], "empty": [], "zeros": jf.zeros(1)})
        result["list"].append(1)
        result["empty"].append(1)
        result["zeros"] += 1
    assert len(calls) == 3


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_numpy_arguments_are_read_and_written_in_place(dtype):
    def function(x):
        x[1:] += x[:-1]
        return x * 2

    compiled, calls = counted(function)
    for i in range(6):
        for step in (1, -2):
            ours, theirs = (np.arange(i, i + 8, dtype=dtype)[::step] for _ in range(2))
            result = compiled(ours)
            assert isinstance(result, jf.Array)
            assert (result.tolist(), ours.tolist()) == (function(theirs).tolist(), theirs.tolist())
    assert len(calls) == 6


def test_modules_as_arguments_are_held_by_reference():
    jf.random.seed(0)
    nets, x = [nn.Linear(3, 2), nn.Linear(3, 2)], jf.ones(3)
    compiled, calls = counted(lambda net, x: net(x))
    for _ in range(6):
        for net in nets:
            net.weight[...] = jf.random.random(net.weight.shape)
            assert bits(compiled(net, x)) == bits(net(x))
    assert len(calls) == 6


def test_a_compiled_method_serves_each_instance(explain):
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @jf.compile
        def scale(self, x):
            """Multiplies."""
            return x * self.factor

    scalers = [Scaler(2), Scaler(3)]
    for i in range(6):
        assert [scaler.scale(jf.asarray(i)).item() for scaler in scalers] == [2 * i, 3 * i]
    assert explain(Scaler.scale).count("replayed 3 times") == 2
    assert (Scaler.scale.__name__, Scaler.scale.__doc__) == ("scale", "Multiplies.")


def test_only_a_callable_can_be_compiled():
    with pytest.raises(TypeError, match="compile: expected a function, got int"):
        jf.compile(3)


@may_stay_eager
def test_a_diagonal_in_a_numpy_array_is_not_frozen():
    k = np.array(0)
    compiled = jf.compile(lambda x: x + jf.eye(2, k=k))
    for _ in range(5):
        compiled(jf.zeros(()))
    k[...] = 1
    assert compiled(jf.zeros(())).tolist() == [[0, 1], [0, 0]]
