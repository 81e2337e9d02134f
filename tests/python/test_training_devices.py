"""Draws and optimisers on a second device, against the CPU, bit for bit."""

import contextlib
import copy
import os
import pickle

import numpy as np
import pytest
from compiled_calls import counted
from devices import DEVICES, counts, library, to
from op_table.data import assert_same_bits

import jiffy as jf
from jiffy import optim

on_each_device = pytest.mark.parametrize("device", DEVICES)


@contextlib.contextmanager
def without_downloads(device):
    """The bare device downloads for every primitive, and so proves nothing."""
    before = counts().downloads
    yield
    assert device == "bare" or counts().downloads == before


def assert_same(actual, expected, device):
    for got, wanted in zip(jf.tree.leaves(actual), jf.tree.leaves(expected), strict=True):
        assert got.device == device
        assert_same_bits(to("cpu", got), wanted)


def generator(device, seed=7):
    library()
    return jf.random.default_rng(seed)._to_device(device)


def place_of(rng):
    return rng.__reduce__()[1]


def shuffled(rng, x):
    x = x.copy()
    rng.shuffle(x)
    return x


# Each is given probabilities that sum to 1.
PROBABILITIES = jf.array([0.125, 0.5, 0.375])
DRAWS = {
    "random": lambda rng, p: rng.random((2, 700)),
    "random of float64": lambda rng, p: rng.random(5, jf.float64),
    "nothing": lambda rng, p: (rng.random(0), rng.integers(3, 3, 0), rng.choice(3, 0)),
    "standard_normal": lambda rng, p: rng.standard_normal(5),
    "standard_exponential": lambda rng, p: rng.standard_exponential(5),
    "standard_cauchy": lambda rng, p: rng.standard_cauchy(5),
    "uniform": lambda rng, p: (rng.uniform(-1, 2), rng.uniform(p, 2)),
    "normal": lambda rng, p: (rng.normal(), rng.normal(1, p)),
    "lognormal": lambda rng, p: rng.lognormal(p),
    "laplace": lambda rng, p: rng.laplace(p, p),
    "logistic": lambda rng, p: rng.logistic(p),
    "gumbel": lambda rng, p: rng.gumbel(p),
    "exponential": lambda rng, p: rng.exponential(p),
    "rayleigh": lambda rng, p: rng.rayleigh(p),
    "weibull": lambda rng, p: (rng.weibull(0), rng.weibull(p)),
    "pareto": lambda rng, p: rng.pareto(p),
    "triangular": lambda rng, p: rng.triangular(0, p, 1),
    "truncated_normal": lambda rng, p: (rng.truncated_normal(0, 1), rng.truncated_normal(p, 2)),
    "standard_gamma": lambda rng, p: rng.standard_gamma(p, (4, 3)),
    "gamma": lambda rng, p: (rng.gamma(2, 3), rng.gamma(p, p)),
    "beta": lambda rng, p: rng.beta(p, 2),
    "chisquare": lambda rng, p: rng.chisquare(p),
    "standard_t": lambda rng, p: rng.standard_t(p),
    "dirichlet": lambda rng, p: rng.dirichlet(p, 2),
    "multivariate_normal": lambda rng, p: rng.multivariate_normal(p, jf.diag(p), 2),
    "integers": lambda rng, p: rng.integers(-3, 9, 5, jf.int8),
    "integers between arrays": lambda rng, p: rng.integers((p * 8).astype(jf.int32), 9),
    "bernoulli": lambda rng, p: rng.bernoulli(p),
    "poisson": lambda rng, p: (rng.poisson(), rng.poisson(p * 40)),
    "binomial": lambda rng, p: rng.binomial(50, p),
    "negative_binomial": lambda rng, p: rng.negative_binomial(3, p),
    "geometric": lambda rng, p: rng.geometric(p),
    "multinomial": lambda rng, p: rng.multinomial(20, p, 2),
    "categorical": lambda rng, p: rng.categorical(p, size=5),
    "choice": lambda rng, p: (rng.choice(9, 4), rng.choice(p, 4, p=p)),
    "choice without replacement": lambda rng, p: (
        rng.choice(99, 2, replace=False),
        rng.choice(p, 2, replace=False, p=p),
    ),
    "permutation": lambda rng, p: (rng.permutation(9), rng.permutation(p)),
    "permuted": lambda rng, p: rng.permuted(jf.stack([p, p]), axis=1),
    "shuffle": shuffled,
    "from lists": lambda rng, p: (rng.normal([1, 2], np.ones(2)), rng.choice([4, 5], p=[0.5, 0.5])),
}
each_draw = pytest.mark.parametrize("name", DRAWS)


def check_draws(function, device, *arrays):
    on_cpu, rng, moved = generator("cpu"), generator(device), to(device, arrays)
    with without_downloads(device):
        actual = [function(rng, *moved) for _ in range(2)]
    assert_same(actual, [function(on_cpu, *arrays) for _ in range(2)], device)
    assert place_of(rng) == place_of(on_cpu)


class TestDraws:
    def test_every_kind_is_listed(self):
        others = {"Generator", "default_rng", "seed", "spawn"}
        older_names = {"rand", "randint", "randn", "random_sample"}
        assert {*jf.random.__all__} - {*DRAWS} == others | older_names

    @each_draw
    @on_each_device
    def test_values(self, name, device):
        check_draws(DRAWS[name], device, PROBABILITIES)

    @each_draw
    @pytest.mark.parametrize("randomness", ["different", "same"])
    def test_vmap(self, name, randomness):
        def mapped(rng, rows):
            return jf.vmap(lambda p: DRAWS[name](rng, p), randomness=randomness)(rows)

        check_draws(mapped, "sealed", jf.stack([PROBABILITIES, PROBABILITIES[::-1]]))

    @pytest.mark.parametrize("name", ["laplace", "beta", "dirichlet", "multivariate_normal"])
    def test_gradients(self, name):
        def gradient(rng, p):
            return jf.grad(lambda p: (DRAWS[name](rng, p) ** 2).sum())(p)

        check_draws(gradient, "sealed", PROBABILITIES)

    @on_each_device
    def test_a_refusal_draws_nothing(self, device):
        rng = generator(device)
        with pytest.raises(ValueError, match=r"normal: the scale must .*, got -0\.125"):
            rng.normal(0, to(device, -PROBABILITIES))
        for name in ("gumbel", "dirichlet", "multinomial", "categorical", "permuted", "shuffle"):
            with pytest.raises(ValueError, match=f"is on cpu, but another is on {device}"):
                DRAWS[name](rng, PROBABILITIES)
        assert place_of(rng) == (7, 0)


@on_each_device
class TestGenerators:
    def test_the_state_makes_a_round_trip(self, device):
        on_cpu, rng = generator("cpu"), generator(device)
        assert_same(rng.random(9), on_cpu.random(9), device)
        assert place_of(rng) == (7, 3)
        back, pickled = rng._to_device("cpu"), pickle.loads(pickle.dumps(rng))
        expected = on_cpu.random(4)
        assert_same([back.random(4), pickled.random(4)], [expected] * 2, "cpu")
        rng.random(50)
        rng._restore(7, 3)
        assert_same(rng.random(4), expected, device)

    def test_children_are_on_the_same_device(self, device):
        def draws(rng):
            return [each.random(3) for each in (*rng.spawn(2), rng)]

        assert_same(draws(generator(device)), draws(generator("cpu")), device)

    def test_a_list_is_shuffled(self, device):
        assert shuffled(generator(device), [*"abcdef"]) == shuffled(generator("cpu"), [*"abcdef"])

    @pytest.mark.parametrize("wrap", [jf.compile, lambda draw: draw], ids=["replayed", "eager"])
    def test_a_scan_of_no_steps_draws_nothing(self, device, wrap):
        rng = generator(device)
        draw = wrap(lambda: rng.random(2))
        start = [draw() for _ in range(5)][-1]
        jf.scan(lambda carry, _: (carry + draw(), None), start, length=0)
        assert place_of(rng) == (7, 5)

    def test_one_seeded_under_vmap_gives_every_row_the_same(self, device):
        rng = generator(device, None)

        def draw(x, seed):
            rng._reseed(seed)
            return x + rng.random()

        rows = to(device, jf.zeros(2))
        first, second = to("cpu", jf.vmap(lambda x: draw(x, 1), randomness="different")(rows))
        assert first == second
        first, second = to("cpu", jf.vmap(lambda x: draw(x, None), randomness="different")(rows))
        assert first != second

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    @pytest.mark.parametrize("seed", [None, 7])
    @pytest.mark.parametrize("wrap", [jf.compile, lambda draw: draw], ids=["replayed", "eager"])
    def test_only_one_without_a_seed_starts_again_after_a_fork(self, device, seed, wrap):
        rng = generator(device, seed)
        draw = wrap(lambda: rng.random(4))
        for _ in range(5):
            draw()
        expected = copy.copy(rng).random(4).tolist()
        if (child := os.fork()) == 0:
            status = 2
            try:
                status = int(draw().tolist() == expected)
            finally:
                os._exit(status)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (seed is not None)
        assert draw().tolist() == expected


OPTIMIZERS = {
    "SGD": lambda model: optim.SGD(model, 0.1, weight_decay=0.01),
    "SGD with momentum": lambda model: optim.SGD(model, 0.1, momentum=0.9, nesterov=True),
    "RMSprop": lambda model: optim.RMSprop(model, momentum=0.5, centered=True),
    "Adam": lambda model: optim.Adam(model, optim.warmup_schedule(optim.cosine_decay(0.1, 5), 2)),
    "AdamW": lambda model: optim.AdamW(model, 0.01),
}


class Run:
    """A model with a target that follows it, a parameter that no loss uses, and noisy data."""

    def __init__(self, device, name, dtype=jf.float32):
        self.rng = generator(device)
        shapes = {"weight": (3, 5), "bias": (5,), "unused": (2,)}
        self.model = {key: self.rng.normal(size=s).astype(dtype) for key, s in shapes.items()}
        self.target = jf.tree.map(jf.copy, self.model)
        self.opt = OPTIMIZERS[name](self.model)

    def loss(self, model):
        x = self.rng.normal(size=(4, 3)).astype(model["weight"].dtype)
        return jf.nn.huber_loss(x @ model["weight"] + model["bias"], 1.0)

    def step(self):
        loss, grads = jf.value_and_grad(self.loss)(self.model)
        grads, norm = optim.clip_grad_norm(optim.clip_grad_value(grads, 0.2), 0.3)
        self.opt.step(grads)
        optim.polyak(self.target, self.model, 0.001)
        return loss, norm

    def arrays(self):
        masters = [jf._core._master_of(x) for x in self.target.values()]
        return self.model, self.target, masters, self.opt.state_dict()


@pytest.mark.parametrize("name", OPTIMIZERS)
class TestOptimizers:
    @on_each_device
    @pytest.mark.parametrize("dtype", [jf.float32, jf.float64, jf.float16, jf.bfloat16], ids=str)
    def test_steps(self, name, device, dtype):
        def train(run):
            results = [run.step() for _ in range(3)]
            run.opt.lr = 0.05
            return [*results, run.step()]

        run, on_cpu = Run(device, name, dtype), Run("cpu", name, dtype)
        unused = to("cpu", run.model["unused"].copy())
        with without_downloads(device):
            results = train(run)
        assert_same(results, train(on_cpu), device)
        assert_same(run.arrays(), on_cpu.arrays(), device)
        assert_same(run.model["unused"], unused, device)
        assert (run.opt.steps, run.opt.lr) == (4, 0.05)

    @on_each_device
    @pytest.mark.parametrize("dtype", [jf.float32, jf.bfloat16], ids=str)
    def test_a_compiled_step(self, name, device, dtype):
        run, on_cpu = Run(device, name, dtype), Run("cpu", name, dtype)
        step, calls = counted(lambda: run.step())
        results = [step() for _ in range(6)]
        calls.clear()
        run.opt.weight_decay = 0.25
        with without_downloads(device):
            results += [step() for _ in range(3)]
        assert not calls, step.explain()
        expected = [on_cpu.step() for _ in range(6)]
        on_cpu.opt.weight_decay = 0.25
        assert_same(results, expected + [on_cpu.step() for _ in range(3)], device)
        assert_same(run.arrays(), on_cpu.arrays(), device)
        assert place_of(run.rng) == place_of(on_cpu.rng)

    def test_a_state_from_the_cpu_is_loaded(self, name):
        run, on_cpu = Run("sealed", name), Run("cpu", name)
        on_cpu.opt.step(on_cpu.target)
        for key, x in to("sealed", on_cpu.model).items():
            run.model[key][...] = x
        run.opt.load_state_dict(on_cpu.opt.state_dict())
        assert_same(run.step(), on_cpu.step(), "sealed")
        assert_same(run.arrays(), on_cpu.arrays(), "sealed")

    def test_a_model_may_span_devices(self, name):
        def trained(devices):
            model = [to(device, PROBABILITIES.copy()) for device in devices]
            opt = OPTIMIZERS[name](model)
            for _ in range(3):
                opt.step(model)
            return to("cpu", model)

        assert_same(trained(["sealed", "cpu", "bare"]), trained(["cpu"] * 3), "cpu")

    def test_a_gradient_on_another_device_changes_nothing(self, name):
        model = to("sealed", [PROBABILITIES, PROBABILITIES])
        opt = OPTIMIZERS[name](model)
        with pytest.raises(ValueError, match=r"step: .* is on cpu, but another is on sealed"):
            opt.step([model[0], PROBABILITIES])
        assert_same(model, [PROBABILITIES] * 2, "sealed")
        assert opt.steps == 0
