"""Random numbers, with the interface of NumPy's `Generator`.

The module's own `random`, `uniform`, `normal`, `standard_normal` and `integers` draw from a default
generator, which `seed` restarts.
"""

from __future__ import annotations

from jiffy import _core
from jiffy._core import Generator

__all__ = [
    "Generator",
    "default_rng",
    "integers",
    "normal",
    "random",
    "seed",
    "standard_normal",
    "uniform",
]


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A generator for a seed from 0 to 2**64 - 1, or from the system. A Generator is kept."""
    return seed if isinstance(seed, Generator) else _core._default_rng(seed)


_default = default_rng()


def seed(seed: int | None = None) -> None:
    """Restarts the default generator, which also initialises the layers of `jiffy.nn`."""
    _default._reseed(seed)


integers = _default.integers
normal = _default.normal
random = _default.random
standard_normal = _default.standard_normal
uniform = _default.uniform
