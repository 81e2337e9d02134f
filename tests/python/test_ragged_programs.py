"""Seeded random programs of one sequence: vmap of each against a loop, in value and gradient."""

import math
import random

import numpy as np
import pytest
from ragged_samples import assert_rows_equal, dense, ragged

import jiffy as jf

# A sequence `s` has shape (n, 3) and a vector `v` (3,). Every line is defined for an empty row.
SEQUENCES = [
    *("jf.tanh({s} @ w)", "{s} * {v} + 0.5", "jf.where({s} > 0, {s}, {v})", "{s} - jf.sin({s})"),
    *("jf.softmax({s}, 0)", "jf.log_softmax({s})", "{s}.cumsum(0) / 4", "{s}[::-1]", "{s}[1:]"),
    *("{s}[:-1:2, ::-1]", "{s}[{s}[:, 1] > -0.3]", "jf.concat([{s}, {v}[None], {s2}])"),
    *("jf.sort({s}, 0)", "jf.softmax({s} @ {s}.T) @ {s}", "{s} @ jf.outer({v}, w[1])"),
    *("{s} * jf.cos(jf.arange({s}.shape[0]))[:, None]", "{s} + len({s2})", "jf.roll({s}, 1, 0)"),
    "jf.conv1d({s}[None], w[:, None] * w / 3, padding=2)[0]",
    "jf.scan(lambda h, t: (jf.tanh(h @ w + t * {v}),) * 2, {v2}, {s})[1]",
    "jf.scan(lambda h, t: (h / 2 + t, h), jf.zeros(3, float), {s}, reverse=True)[1]",
]
VECTORS = [
    *("{s}.sum(0)", "{s}.max(0, initial=-1)", "jf.tanh({v} @ w)", "jf.softmax({s} @ {v}) @ {s}"),
    *("jf.concat([{v}[None], {s}])[-1]", "jf.concat([{s}, {v}[None]]).mean(0)", "{v} * {s}.sum()"),
    "jf.scan(lambda h, t: (jf.sin(h + t), None), {v}, {s})[0]",
    "jf.grad(lambda v: jf.sin({s} @ v).sum())({v})",
    "jf.grad(lambda v: jf.sin(v * {v2}).sum())({v})",
    "{v} if {s}.sum() > 0 else -{v}",
]


def write_program(choose):
    sequences, vectors, lines = ["x"], ["d"], []
    for _ in range(choose.randint(2, 7)):
        names, forms = choose.choice([(sequences, SEQUENCES)] * 2 + [(vectors, VECTORS)])
        operands = {key: choose.choice(sequences[-2:]) for key in ("s", "s2")}
        operands |= {key: choose.choice(vectors) for key in ("v", "v2")}
        names.append(f"a{len(lines)}")
        lines.append(f"{names[-1]} = {choose.choice(forms).format(**operands)}")
        if choose.random() < 0.1 and "[" not in lines[-1] and " if " not in lines[-1]:
            lines.append(f"{names[-1]} = {names[-1]} + 0; {names[-1]} *= 0.5")
    return "\n    ".join(
        ["def program(x, d, w):", *lines, f"return {sequences[-1]}, {vectors[-1]}"]
    )


def score(sequences, vectors):
    parts = [*sequences, *vectors]
    return sum((jf.sin(part + i).sum() for i, part in enumerate(parts)), jf.zeros((), float))


@pytest.mark.parametrize("seed", range(400))
def test_vmap_equals_the_loop(seed):
    choose = random.Random(seed)
    source = write_program(choose)
    namespace = {"jf": jf}
    exec(source, namespace)
    program = namespace["program"]
    lengths = [choose.choice([0, 0, 1, 2, 3, 5, 9]) for _ in range(choose.choice([0, 1, 3, 6]))]
    arguments = ragged(lengths, 3, seed=seed), dense(len(lengths), 3, seed=seed), dense(3, 3)
    print(source, lengths)

    def mapped(x, d, w):
        if seed % 2:
            return jf.vmap(program, (0, 0, None), (jf.RAGGED, 0))(x, d, w)
        batched = jf.vmap(jf.mask(program), (0, 0, 0, None), (jf.RAGGED, 0))
        return batched(x.to_padded(math.nan, 10), x.lengths, d, w)

    def loop(x, d, w):
        results = [program(*row, w) for row in zip(x, d, strict=True)]
        return [result[0] for result in results], [result[1] for result in results]

    sequences, vectors = mapped(*arguments)
    assert (sequences.shape, vectors.shape) == ((len(lengths), None, 3), (len(lengths), 3))
    for ours, theirs in zip((sequences, vectors), loop(*arguments), strict=True):
        assert_rows_equal(ours, theirs)
    ours = jf.grad(lambda *args: score(*mapped(*args)), (0, 1, 2))(*arguments)
    theirs = jf.grad(lambda *args: score(*loop(*args)), (0, 1, 2))(*arguments)
    for a, b in zip((ours[0].values, *ours[1:]), (theirs[0].values, *theirs[1:]), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9)
