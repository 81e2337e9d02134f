"""Made-up benchmark runs, for the tests of reports and comparisons."""

import math

from jiffy._cli import main
from jiffy.bench._libraries import LIBRARIES, Library
from jiffy.bench._results import Failure, Limit, Row, Run, SuiteResult, Timing

JIFFY, COMPILED, NUMPY, TORCH, JAX, JAX_EAGER, MLX = (
    LIBRARIES[name]
    for name in ("jiffy", "jiffy-compiled", "numpy", "torch", "jax", "jax-eager", "mlx")
)


def steady(seconds, rounds=7):
    """Evenly spread over 1% either side."""
    return Timing([seconds * (0.99 + 0.02 * i / (rounds - 1)) for i in range(rounds)])


def noisy(random, seconds, noise, rounds=7):
    return Timing([seconds * math.exp(random.gauss(0, noise)) for _ in range(rounds)])


def run_of(rows, unit="", summarise=False, rounds=7, **suite):
    libraries = list(dict.fromkeys(library for row in rows for library in row.cells))
    result = SuiteResult("Suite", unit, summarise, libraries, rows, name="suite", **suite)
    return Run(rounds, dict.fromkeys(libraries, "1.0"), [result])


LIMIT = Limit("copy", 8000, 5e-7)


def full_run(limit=LIMIT):
    """No field is left at its default. bench_run_v1.json was stored from it, without a limit."""
    timing = Timing([1e-6, 3e-6, 2e-6], True, 500, 0.25, [4e-6, 5e-6, 6e-6], 4096, 1.5e-6)
    future = Library("future", "Future", "", "")
    cells = {JIFFY: timing, NUMPY: Failure("mismatch", "off by 2"), future: Timing([7e-6])}
    suite = SuiteResult(
        "Sum, float32",
        "µs",
        True,
        [JIFFY, NUMPY, future],
        [Row("8\N{MULTIPLICATION SIGN}8", cells, "reduce", 64, limit)],
        Row("import", {JIFFY: Timing([0.004])}),
        ["A note."],
        "sum_all",
        "element",
        100,
    )
    return Run(
        3,
        {JIFFY: "0.1.0", NUMPY: "2.4.6", future: "9", MLX: Failure("not installed")},
        [suite],
        True,
        {"cpu": "Abacus 3", "cpus": 96, "system": "Plan 9", "python": "3.99", "started": "noon"},
        {"threads": 5, "warmup": None, "environment": {"OMP_NUM_THREADS": "5"}},
    )


def texts(table):
    """Its rows, as they read."""
    return [[f"{x.text} {x.aside}" if x.aside else x.text for x in row] for row in table.rows]


def command(*arguments):
    """The exit status of one of the commands."""
    return main([str(each) for each in arguments])
