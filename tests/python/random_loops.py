"""Seeded random programs with nested loops, branches, views and writes, as source text."""

import random
import types

import numpy as np

import jiffy as jf

UNARY = ["jf.tanh({})", "jf.sin({})", "jf.cos({})", "-{}", "jf.sigmoid({})", "jf.exp(-{0} * {0})"]
UNARY += ["jf.sqrt({0} * {0} + 1)", "jf.log({0} * {0} + 2)", "{}.copy()", "0.5 * {}"]
BINARY = ["({} + {})", "({} - 0.5 * {})", "jf.tanh({} * {})", "({} / (2 + jf.cos({})))"]
BINARY += ["jf.where({0} > {1}, 0.5 * {0}, {1})"]

# How to make a scalar, a vector or a matrix of others. A scalar is `s`, and an index `i`.
FORMS = {
    "s": [
        *["{v}.sum()", "{v}[0]", "{v}[{i}]", "{m}[{i}, {i}]", "({v} @ {v})", "{m}.mean()"],
        *["{v}.max()", "{m}[-1].min()", "jf.logsumexp({v})"],
        "jf.tanh(jf.linalg.det({m}))",
    ],
    "v": [
        *["jf.tanh({m} @ {v})", "jf.tanh({v} @ {m})", "{m}[{i}]", "{m}[:, 0]", "{v}[::-1]"],
        *["{m}.sum(0) / n", "{m}.T.mean(1)", "({v} * jf.tanh({s}))", "jf.stack([{s}] * n)"],
        *["jf.concat([{v}[1:], {v}[:1]])", "jf.softmax({v})", "{m}[:, {i}]", "{m}.max(1)"],
        "jf.linalg.solve(jf.tanh({m}) + 2 * n * eye, {v})",
    ],
    "m": [
        *["{m}.T", "jf.tanh({m} @ {m})", "jf.tanh({m} @ {m}.T)", "jf.tanh({v}[:, None] * {v})"],
        *["({m} + {v})", "jf.stack([{v}] * n, 1)", "{m}[::-1]", "jf.tril({m})"],
        "jf.linalg.inv(jf.tanh({m}) + 2 * n * eye)",
    ],
}


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.names = 0

    def name(self, kind):
        self.names += 1
        return f"{kind}{self.names}"

    def pick(self, scope, kind):
        return self.random.choice([name for name in scope if name[0] == kind][-4:])

    def expression(self, scope, kind, depth=2):
        if kind == "i":
            return self.random.choice(
                [f"({self.pick(scope, 'i')} % n)", f"{self.pick(scope, 'v')}.argmax()"]
            )
        roll = self.random.random()
        if depth == 0 or roll < 0.15:
            return self.pick(scope, kind)
        if roll < 0.55:
            form, count = (UNARY, 1) if roll < 0.3 else (BINARY, 2)
            parts = [self.expression(scope, kind, depth - 1) for _ in range(count)]
            return f"({self.random.choice(form).format(*parts)})"
        parts = {other: self.expression(scope, other, depth - 1) for other in "svmi"}
        return f"({self.random.choice(FORMS[kind]).format(**parts)})"

    def add(self, indent, line):
        self.lines.append("    " * indent + line)

    def block(self, scope, writable, indent):
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random()
            if roll < 0.45 and indent < 3:
                self.random.choice([self.scan, self.fori, self.loop, self.cond, self.switch])(
                    scope, writable, indent
                )
            elif roll < 0.65:
                self.write(scope, writable, indent)
            else:
                name = self.name(self.random.choice("svm"))
                self.add(indent, f"{name} = {self.expression(scope, name[0])}")
                scope.append(name)

    def write(self, scope, writable, indent):
        if not writable or self.random.random() < 0.3:
            name = self.name(self.random.choice("vm"))
            start = self.expression(scope, name[0], 1)
            self.add(indent, f"{name} = {start} * 1")
            scope.append(name)
            writable.append(name)
        target = self.random.choice(writable)
        part = "s" if target[0] == "v" else "v"
        key = self.random.choice([self.expression(scope, "i"), "0", "-1"])
        value = f"jf.tanh({self.expression(scope, part, 1)})"
        self.add(indent, f"{target}[{key}] {self.random.choice(['=', '+='])} {value}")

    def function(self, scope, writable, indent, parameters, unpacked, result):
        """Defines one, and returns its name. `result` writes its last line's expression."""
        name = self.name("f")
        self.add(indent, f"def {name}({', '.join(parameters)}):")
        inner = scope + [p for p in parameters if p != "carry"] + unpacked
        if unpacked:
            self.add(indent + 1, f"{', '.join(unpacked)}, = carry")
        self.block(inner, list(writable), indent + 1)
        self.add(indent + 1, f"return {result(inner)}")
        return name

    def values(self, scope, names):
        return "".join(f"{self.expression(scope, name[0], 1)}, " for name in names)

    def fresh(self):
        return [self.name(self.random.choice("svm")) for _ in range(self.random.randint(1, 3))]

    def finish(self, scope, indent, like, call, pattern="{}"):
        names = [self.name(name[0]) for name in like]
        self.add(indent, f"{pattern.format(', '.join(names) + ',')} = {call}")
        scope.extend(names)

    def scan(self, scope, writable, indent):
        carried, entry = self.fresh(), self.name("v")
        step = self.function(
            scope,
            writable,
            indent,
            ["carry", entry],
            carried,
            lambda inner: f"({self.values(inner, carried)}), {self.expression(inner, 'v', 1)}",
        )
        inputs = f"jf.concat([{self.pick(scope, 'm')}] * 6)[:6]"
        reverse = self.random.random() < 0.3
        call = f"flow.scan({step}, ({self.values(scope, carried)}), {inputs}, reverse={reverse})"
        self.finish(scope, indent, carried, call, "({}), stacked")
        scope.append(self.name("v"))
        self.add(indent, f"{scope[-1]} = stacked.mean(0)")

    def fori(self, scope, writable, indent):
        carried = self.fresh()
        step = self.function(
            scope,
            writable,
            indent,
            [self.name("i"), "carry"],
            carried,
            lambda inner: self.values(inner, carried),
        )
        upper = self.random.choice(["6", f"{self.expression(scope, 'i')} % 4 + 1"])
        call = f"flow.fori_loop(1, {upper}, {step}, ({self.values(scope, carried)}))"
        self.finish(scope, indent, carried, call)

    def loop(self, scope, writable, indent):
        carried = [self.name("i"), *self.fresh()]
        step = self.function(
            scope,
            writable,
            indent,
            ["carry"],
            carried,
            lambda inner: f"{carried[0]} + 1, {self.values(inner, carried[1:])}",
        )
        holds = "lambda carry: (carry[0] < 5) & (jf.sin(7 * carry[1].sum()) < 0.7)"
        call = f"flow.while_loop({holds}, {step}, (i0 * 0, {self.values(scope, carried[1:])}))"
        self.finish(scope, indent, carried, call)

    def branches(self, scope, writable, indent, count):
        results = self.fresh()
        names = [
            self.function(scope, writable, indent, [], [], lambda s: self.values(s, results))
            for _ in range(count)
        ]
        return results, ", ".join(names)

    def cond(self, scope, writable, indent):
        results, names = self.branches(scope, writable, indent, 2)
        holds = f"jf.sin(7 * {self.expression(scope, 's', 1)}) > 0"
        self.finish(scope, indent, results, f"flow.cond({holds}, {names})")

    def switch(self, scope, writable, indent):
        results, names = self.branches(scope, writable, indent, 3)
        self.finish(
            scope, indent, results, f"flow.switch({self.expression(scope, 'i')}, [{names}])"
        )


def source(seed):
    writer = Writer(seed)
    scope, writable = ["s0", "v0", "m0", "i0"], []
    writer.add(0, "def program(s0, v0, m0, i0):")
    writer.add(1, "n = len(v0)")
    writer.add(1, "eye = jf.eye(n, dtype=v0.dtype)")
    writer.block(scope, writable, 1)
    writer.block(scope, writable, 1)
    parts = " + ".join(f"jf.sin({name}).sum()" for name in scope if name[0] != "i")
    writer.add(1, f"return {parts}")
    return "\n".join(writer.lines)


def copies(values):
    return tuple(x.copy() for x in values)


def plain_scan(step, carry, inputs, reverse):
    outputs = [None] * len(inputs)
    for t in range(len(inputs))[:: -1 if reverse else 1]:
        carry, output = step(carry, inputs[t])
        carry, outputs[t] = copies(carry), output.copy()
    return carry, jf.stack(outputs)


def plain_while(holds, step, carry):
    while holds(carry):
        carry = copies(step(carry))
    return copies(carry)


def plain_fori(lower, upper, step, carry):
    for i in range(lower, int(upper)):
        carry = copies(step(jf.array(i), carry))
    return copies(carry)


# Python's own loops and branches, as an oracle.
PLAIN = types.SimpleNamespace(
    scan=plain_scan,
    while_loop=plain_while,
    fori_loop=plain_fori,
    cond=lambda holds, a, b: copies(a() if holds else b()),
    switch=lambda index, branches: copies(branches[min(int(index), len(branches) - 1)]()),
)


def program(seed, flow=jf):
    names = {"jf": jf, "flow": flow}
    exec(compile(source(seed), f"<program {seed}>", "exec"), names)
    return names["program"]


def arguments(seed, call, dtype, rows=()):
    n = random.Random(seed).choice([1, 2, 3, 4, 5, 8, 9, 17])
    rng = np.random.default_rng([seed, call])
    floats = [rng.standard_normal(rows + shape).astype(dtype) for shape in [(), (n,), (n, n)]]
    return [jf.array(x) for x in [*floats, rng.integers(0, 9, rows)]]
