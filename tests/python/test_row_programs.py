"""Random loops over arrays with a long first axis, which machine code may run a few rows at a time.

Their other axes are often as long, and their ops may or may not mix the rows.
"""

import os
import random

import numpy as np
import pytest
from compiled_calls import is_native
from op_table.data import assert_same_bits

import jiffy as jf

SEEDS = range(int(os.environ.get("JIFFY_TEST_FIRST", 0)), int(os.environ.get("JIFFY_TEST_END", 16)))

# `m` is (rows, width) and `v` is (rows,). `w`, `u` and `xs` come from outside the loop.
KEEPING = {
    "m": [
        *["jf.sin({m})", "({m} + {m})", "({m} * {v}[:, None])", "jf.tanh({m} @ w)", "{m}[:, ::-1]"],
        *["({m} + w[0])", "jf.softmax({m})", "jf.cumsum({m}, 1)", "xs[i]", "({m} + {s})"],
        *["jf.roll({m}, 1, 1)", "jf.where({v}[:, None] > 0, {m}, w[-1])", "w[{m}.argmax(1)]"],
        *["jf.tanh({m} @ w.T)", "jf.cond({s} > 0, lambda: {m}, lambda: {m})"],
        "jf.vmap(lambda a, b, c: jf.cond(a > 0, lambda: b[::-1], lambda: c))({v}, {m}, {m})",
        "jf.fori_loop(0, 6, lambda _, a: jf.cos(a) + {m}, {m})",
    ],
    "v": [
        *["{m}.sum(1)", "{m}[:, 0]", "{m}.max(1)", "({m} @ w[:, 0])", "({v} * u)", "jf.cos({v})"],
        *["jf.vecdot({m}, {m})", "{m}[:, i % width]", "{m}.T[-1]", "u[{m}.argmin(1) % rows]"],
        *["jf.linalg.norm({m}, axis=1)", "({m} > 0).sum(1).astype(u.dtype)", "xs[i, :, 0]"],
        "jf.take_along_axis({m}, {m}.argmax(1)[:, None], 1)[:, 0]",
        "jf.vmap(lambda a: jf.while_loop(lambda a: abs(a) > 0.3, lambda a: a / 2, a))({v})",
    ],
    "s": ["u[i % rows]", "w.sum()", "jf.sin(s)", "xs[i, 0, 0]"],
}
MIXING = {
    "m": ["{m}[::-1]", "({m} - {m}[0])", "jf.roll({m}, 1, 0)", "jf.cumsum({m}, 0)", "jf.tril({m})"],
    "v": ["{v}[::-1]", "({v} - {v}.mean())", "{v}[{m}.argmax(1) % rows]", "jf.softmax({v})"],
    "s": ["{v}[0]", "{m}[-1, 0]", "{v}[i % rows]", "({v} @ {v})", "{m}.max()"],
}
SQUARE = {
    "m": ["{m}.T", "({m} + {v})", "jf.tanh({m} @ {m})", "(w + {v}[:, None])", "jf.tanh(w @ {m})"],
    "v": ["{m}.sum(0)", "{m}[0]", "({v} @ w)", "w.sum(0)", "jf.diagonal({m})", "({m} @ {v})"],
    "s": [],
}


def source(choices, is_square):
    def expression(kind, depth):
        if depth == 0:
            return kind
        rare = MIXING[kind] + SQUARE[kind] * (2 * is_square)
        form = choices.choice(rare if choices.random() < 0.08 else KEEPING[kind])
        for part in "mvs":
            while f"{{{part}}}" in form:
                form = form.replace(f"{{{part}}}", expression(part, depth - 1), 1)
        return form

    write = choices.choice(["", "", "n[:, 0] += v", "n[:, i % width] = v", "n[0] = 0"])
    return f"""
def program(m, v, w, u, xs):
    rows, width = m.shape
    def step(carry, i):
        m, v, s = carry
        n = jf.tanh({expression("m", 2)})
        {write}
        return (n, jf.tanh({expression("v", 2)}), {expression("s", 1)}), {expression("v", 1)}
    return jf.scan(step, (m, v, u[0]), jf.arange(len(xs)))
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_machine_code_gives_the_same_bits(seed, native):
    choices, rng = random.Random(seed), np.random.default_rng(seed)
    rows = choices.choice([4, 8, 8, 9, 16, 35, 100])
    width = choices.choice([1, 2, 3, 5, *[min(rows, 9)] * 3])
    text, names = source(choices, rows == width), {"jf": jf}
    exec(text, names)
    compiled = jf.compile(names["program"])
    shapes = [(rows, width), (rows,), (width, width), (rows,), (7, rows, width)]
    for _ in range(4):
        x = [jf.array(rng.normal(size=shape), ["float32", "float64"][seed % 2]) for shape in shapes]
        jf.tree.map(assert_same_bits, compiled(*x), names["program"](*x))
    assert is_native(compiled), text
