"""Random numbers, with the interface of NumPy's `Generator`.

The module's own functions are the methods of a default generator, which `seed` restarts.
"""

from jiffy import _core
from jiffy._core import Generator

__all__ = [
    "Generator",
    "bernoulli",
    "beta",
    "binomial",
    "categorical",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "gamma",
    "geometric",
    "gumbel",
    "integers",
    "laplace",
    "logistic",
    "lognormal",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "normal",
    "pareto",
    "permutation",
    "permuted",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "rayleigh",
    "seed",
    "shuffle",
    "spawn",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "truncated_normal",
    "uniform",
    "weibull",
]


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A generator for a seed from 0 to 2**64 - 1, or from the system. A Generator is kept."""
    return seed if isinstance(seed, Generator) else _core._default_rng(seed)


_default = default_rng()


def seed(seed: int | None = None) -> None:
    """Restarts the default generator, which also initialises the layers of `jiffy.nn`."""
    _default._reseed(seed)


bernoulli = _default.bernoulli
beta = _default.beta
binomial = _default.binomial
categorical = _default.categorical
chisquare = _default.chisquare
choice = _default.choice
dirichlet = _default.dirichlet
exponential = _default.exponential
gamma = _default.gamma
geometric = _default.geometric
gumbel = _default.gumbel
integers = _default.integers
laplace = _default.laplace
logistic = _default.logistic
lognormal = _default.lognormal
multinomial = _default.multinomial
multivariate_normal = _default.multivariate_normal
negative_binomial = _default.negative_binomial
normal = _default.normal
pareto = _default.pareto
permutation = _default.permutation
permuted = _default.permuted
poisson = _default.poisson
random = _default.random
rayleigh = _default.rayleigh
shuffle = _default.shuffle
spawn = _default.spawn
standard_cauchy = _default.standard_cauchy
standard_exponential = _default.standard_exponential
standard_gamma = _default.standard_gamma
standard_normal = _default.standard_normal
standard_t = _default.standard_t
triangular = _default.triangular
truncated_normal = _default.truncated_normal
uniform = _default.uniform
weibull = _default.weibull

# The spellings of NumPy's older interface.
rand = _default._rand
randint = _default._randint
randn = _default._randn
random_sample = _default.random
