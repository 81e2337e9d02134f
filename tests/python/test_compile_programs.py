"""Replays of random programs give the bits of eager runs, however they are simplified and fused."""

import random
import re

import numpy as np
import pytest
from compiled_calls import counted

import jiffy as jf

pytestmark = pytest.mark.usefixtures("compiling")

# Rows and columns on both sides of a tile (1024), the longest fused row (4096) and a thread's
# share (32768). Squares let a value for each row be mistaken for one for each column.
SMALL = [(1, 1), (1, 7), (7, 1), (2, 2), (3, 5), (16, 16), (0, 3), (33, 31), (32, 32), (25, 41)]
MEDIUM = [(1, 1023), (1, 1025), (3, 1024), (513, 2), (65, 65), (1, 4096), (2, 4095), (2, 4097)]
LARGE = [(8, 4096), (9, 4096), (1, 32769), (32769, 1), (182, 182), (1000, 67), (65, 1025)]

FLOATS = ["float32"] * 6 + ["float64", "float16"]
DTYPES = [*FLOATS, "int32", "int64", "uint8"]

UNARY = ["-{}", "abs({})", "jf.tanh({})", "jf.sin({})", "jf.relu({})", "jf.sigmoid({})", "{} ** 2"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "jf.maximum({}, {})", "{} / (abs({}) + 0.5)"]
UPDATES = ["{}[...] = {}", "{} += {}", "{} -= {}", "{} *= {}"]

# Each pair has one shape, and the two overlap when they are views of one matrix.
WINDOWS = [
    ("[1:]", "[:-1]"),
    ("[:-1]", "[1:]"),
    ("[:, 1:]", "[:, :-1]"),
    ("[...]", "[::-1]"),
    ("[:, ::-1]", "[...]"),
    ("[::2]", "[::2]"),
    ("[:1]", "[-1:]"),
    ("[...]", "[:1]"),
    ("[...]", "[:, -1:]"),
    (".reshape(-1)[1:]", ".reshape(-1)[:-1]"),
]


def make_inputs(seed, shape):
    """Five arguments, and then two arrays to capture."""
    rng = np.random.default_rng(seed)
    rows, columns = shape
    shapes = [shape, shape, (rows, 1), (columns,), (), shape, (columns,)]
    return [jf.array(rng.uniform(-2, 2, size=s).astype(np.float32)) for s in shapes]


class Program:
    """Grows the source of a function. Each line is tried eagerly, and left out if it is refused."""

    def __init__(self, seed, shape):
        self.rng = random.Random(seed)
        self.shape = shape
        self.names = ["a", "b", "row", "column", "one", "held", "held_column"]
        self.values = dict(zip(self.names, make_inputs(0, shape), strict=True), jf=jf)
        self.lines = []
        self.expressions = ["a + b"]
        writes = self.rng.choice([0, 0.15, 0.4])
        for _ in range(self.rng.randint(4, 30)):
            if self.rng.random() < writes:
                self.attempt(self.write())
            else:
                self.assign(self.expression())
        views = ["", "", "", ".T", "[None]", ".reshape(-1)[1:]", "[..., None][::-1]"]
        self.outputs = [self.names[-1]] + [
            self.pick() + self.rng.choice(views) for _ in range(self.rng.randint(0, 4))
        ]
        if self.rng.random() < 0.6:  # Leave no work dead.
            mentions = re.findall(r"v\d+", " ".join(self.lines))
            self.outputs += [name for name in self.names if mentions.count(name) == 1]

    def source(self):
        body = [*self.lines, f"return [{', '.join(self.outputs)}]"]
        header = "def program(a, b, row, column, one, held=held, held_column=held_column):"
        return "\n    ".join([header, *body])

    def attempt(self, line):
        try:
            exec(line, self.values)
        except (TypeError, ValueError, IndexError):
            return False
        self.lines.append(line)
        return True

    def assign(self, expression):
        name = f"v{len(self.names)}"
        if not self.attempt(f"{name} = {expression}"):
            return
        if self.values[name].size > max(1, *self.shape, self.shape[0] * self.shape[1]):
            self.lines.pop()
            return
        self.names.append(name)
        self.expressions.append(expression)

    def pick(self):
        """Mostly a recent value, so that chains form."""
        return self.rng.choice(self.names[-2:] if self.rng.random() < 0.5 else self.names)

    def matrix(self):
        whole = [name for name in self.names if self.values[name].shape == self.shape]
        return self.rng.choice(whole[-2:] if self.rng.random() < 0.5 else whole)

    def operand(self):
        return self.rng.choice(["2", "0.5", "-0.0"]) if self.rng.random() < 0.2 else self.pick()

    def expression(self):
        choice = self.rng.choice
        x, matrix, dtype = self.pick(), self.matrix(), choice(DTYPES)
        shape = choice([self.shape, self.shape[1:], (self.shape[0], 1), ()])
        reduction = choice(["sum", "sum", "max", "min", "mean", "argmax"])
        axes = choice(["-1, keepdims=True"] * 4 + ["0", "None"])
        square = self.shape[0] == self.shape[1]
        groups = [
            (4, [choice(UNARY).format(x)]),
            (8, [choice(BINARY).format(choice([x, matrix]), self.operand())]),
            (1, [f"jf.where({x} > {self.operand()}, {matrix}, {self.operand()})"]),
            (4, [f"{matrix}.{reduction}(axis={axes})"]),
            (1, [f"jf.softmax({matrix}, axis=-1)", f"{matrix}.cumsum(axis=-1)"]),
            (2, [f"{x}.copy()", f"{matrix}[-1:].copy()", f"{matrix}[::-1].copy()"]),
            (1, [f"{x}.astype(jf.{choice(FLOATS)})", f"({x} > 0).astype(jf.{dtype})"]),
            (2, [f"jf.zeros({shape}, jf.{dtype})", f"jf.ones({shape})", f"jf.ones({shape}) * 3"]),
            (2, [matrix + view for view in ("[::-1]", "[-1]", "[:, :1]", "[:1]", "[-1, -1]")]),
            (1, [f"{matrix}[jf.arange({self.shape[0]})[::-1]]", f"{matrix}.T.copy().T"]),
            (2 * square, [f"{matrix}.T", f"{matrix}.sum(axis=1)", f"{matrix}[0][:, None]"]),
            (3, self.expressions),
        ]
        weights, options = zip(*groups, strict=True)
        return choice(self.rng.choices(options, weights)[0])

    def write(self):
        update = self.rng.choice(UPDATES)
        if self.rng.random() < 0.5:
            return update.format(self.pick(), self.operand())
        target = self.matrix()
        to, origin = self.rng.choice(WINDOWS)
        return update.format(target + to, self.rng.choice([target, self.matrix()]) + origin)


def bits(x):
    """All that can be seen of an array. Which NaN an op gives is not defined."""
    values = np.array(x)
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan
    return values.dtype, values.shape, values.tobytes()


def sharing(arrays):
    views = [np.asarray(x) for x in arrays]
    return [[np.may_share_memory(x, y) for y in views] + [x.flags.writeable] for x in views]


def run_six_times(source, shape, wrap):
    """What each call returned and left behind, read after the last, and how many ran Python."""
    held = make_inputs(0, shape)[5:]
    namespace = {"jf": jf, "held": held[0], "held_column": held[1]}
    exec(source, namespace)
    function, calls = wrap(namespace["program"])
    kept = []
    for call in range(6):
        # The first three calls get equal values, so that one which is frozen wrongly shows.
        *arguments, first, second = make_inputs(max(call, 2), shape)
        held[0][...], held[1][...] = first, second
        results = function(*arguments)
        arrays = [*results, *arguments, *held]
        kept.append((arrays, [bits(x) for x in arrays], sharing(arrays)))
    seen = [(then, shared, [bits(x) for x in arrays]) for arrays, then, shared in kept]
    return seen, len(calls)


def check_programs(shape, seeds):
    for seed in seeds:
        source = Program(f"{shape} {seed}", shape).source()
        expected, _ = run_six_times(source, shape, lambda function: (function, []))
        actual, python_calls = run_six_times(source, shape, counted)
        wrong = [call for call in range(6) if actual[call] != expected[call]]
        assert not wrong, f"seed {seed}, shape {shape}\n{source}"
        assert python_calls == 3, f"seed {seed}, shape {shape}\n{source}"


@pytest.mark.parametrize("shape", SMALL + MEDIUM, ids=str)
def test_random_programs(shape):
    check_programs(shape, range(40))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", LARGE, ids=str)
def test_random_programs_large_enough_for_threads(shape, threads, set_num_threads):
    set_num_threads(threads)
    check_programs(shape, range(8 * threads, 8 * threads + 8))


@pytest.fixture
def plan(capsys):
    """Checks a replay against the function, and returns its ops, steps and bytes of memory."""

    def of(function, shape=(64, 64)):
        compiled = jf.compile(function)
        for seed in range(5):
            actual, expected = (f(make_inputs(seed, shape)[0]) for f in (compiled, function))
            assert bits(actual) == bits(expected)
        compiled.explain()
        text = capsys.readouterr().out
        found = re.search(r"replayed 2 times, as (\d+) ops? in (\d+) steps?, with (\d+) byte", text)
        assert found, text
        return tuple(map(int, found.groups()))

    return of


def test_dead_work_is_removed(plan):
    def function(x):
        unused = jf.exp(x) @ x
        unused[1:] += x[1:]
        return -x

    assert plan(function) == (1, 1, 0)


def test_repeated_work_is_done_once(plan):
    assert plan(lambda x: jf.tanh(x * 2) + jf.tanh(x * 2)) == (3, 1, 0)


def test_work_is_repeated_after_its_input_is_written(plan):
    def function(x):
        before = jf.tanh(x)
        x += 1
        return before + jf.tanh(x)

    assert plan(function)[0] == 4


def test_work_on_constants_is_done_beforehand(plan):
    assert plan(lambda x: x + jf.exp(jf.ones(64) * 2)) == (1, 1, 0)


def test_needless_copies_are_removed(plan):
    assert plan(lambda x: -x.copy().copy()) == (1, 1, 0)


@pytest.mark.parametrize("shape", [(3, 5), (64, 64), (300, 300)], ids=str)
def test_an_elementwise_chain_is_one_step_with_no_intermediate_arrays(plan, shape):
    assert plan(lambda x: jf.tanh(abs(x * 2 + 1) - x) * x, shape) == (6, 1, 0)


@pytest.mark.parametrize("shape", [(64, 64), (9, 4096)], ids=str)
def test_a_composed_softmax_is_one_step(plan, shape):
    def softmax(x):
        weights = jf.exp(x - x.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    assert plan(softmax, shape) == (5, 1, 0)


def test_a_chain_too_long_for_one_step_is_split(plan):
    def function(x):
        for _ in range(100):
            x = jf.sin(x) + 1
        return x

    ops, steps, _ = plan(function)
    assert ops == 200
    assert 1 < steps < 10


def test_intermediate_results_share_memory(plan):
    def function(x):
        for _ in range(20):
            x = jf.tanh(x @ x)
        return x

    assert 0 < plan(function)[2] <= 3 * 64 * 64 * 4


UNARY_IN_REGISTERS = ["abs", "exp", "log", "negative", "relu", "sigmoid", "square", "tanh"]
BINARY_IN_REGISTERS = ["add", "divide", "maximum", "minimum", "multiply", "subtract"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", range(60))
def test_chains_in_registers_match_the_eager_loops(seed, dtype):
    rng = np.random.default_rng(seed)
    size = rng.choice([128, 1024, 2048 + 128, 3000])
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 1.0]
    x, y = (
        np.where(rng.random(size) < 0.1, rng.choice(special, size), rng.normal(size=size))
        for _ in range(2)
    )
    steps = []
    for count in range(2, rng.integers(4, 14)):
        name = rng.choice(UNARY_IN_REGISTERS + 2 * BINARY_IN_REGISTERS)
        other = int(rng.integers(count)) if rng.random() < 0.7 else float(rng.choice([0, -1.5]))
        operands = [count - 1 if rng.random() < 0.8 else int(rng.integers(count)), other]
        operands = operands[:1] if name in UNARY_IN_REGISTERS else operands[:: rng.choice([1, -1])]
        steps.append((getattr(jf, name), operands, rng.random() < 0.2))
    returned = int(rng.integers(len(steps) + 2))

    def chain(x, y):
        values = [x, y]
        for function, operands, in_place in steps:
            arguments = [values[i] if isinstance(i, int) else i for i in operands]
            values.append(function(*arguments, out=values[-1] if in_place else None))
        return values[-1], values[returned], y

    def outcome(function):
        results = np.array(function(jf.array(x, dtype), jf.array(y, dtype)))
        return np.where(np.isnan(results), np.nan, results).tobytes()

    compiled, calls = counted(chain)
    assert [outcome(compiled) for _ in range(5)] == [outcome(chain)] * 5
    assert len(calls) == 3
