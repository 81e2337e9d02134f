"""Seeded random programs of views and writes, which run in NumPy and in Jiffy."""

import math
import random
import re

import numpy as np

SHAPE = (3, 4)
STATEMENTS = 14


def load_program(source, xp):
    namespace = {"xp": xp, "np": np}
    exec(source, namespace)
    return namespace["program"]


class ProgramWriter:
    """Writes a smooth function of `x`, running each line in NumPy to learn the shapes."""

    def __init__(self, seed, writes_argument=False, replayable=False):
        """A `replayable` program avoids masks and new NumPy arrays, which keep `compile` eager."""
        self.replayable = replayable
        self.random = random.Random(seed)
        self.lines = []
        self.values = {"xp": np, "np": np, "x": np.ones(SHAPE)}
        self.names = ["x"]
        self.writable = ["x"] if writes_argument else []
        self.define("x * 0.5")
        self.define(f"xp.zeros({SHAPE}, 'float64')")
        for _ in range(STATEMENTS):
            kinds = [self.view, self.compute, self.buffer, self.write, self.write_by_indices]
            self.random.choices(kinds, [3, 3, 1, 5, 3])[0]()

    def source(self):
        terms = [
            f"(xp.sin({name}) * {self.constant(self.shape(name))}).sum()" for name in self.names
        ]
        return self.returning(" + ".join(terms))

    def returning(self, expression):
        return "\n    ".join(["def program(x):", *self.lines, f"return {expression}"])

    def emit(self, line):
        exec(line, self.values)
        self.lines.append(line)

    def define(self, expression, writable=True):
        name = f"v{len(self.names)}"
        self.emit(f"{name} = {expression}")
        self.names.append(name)
        if writable:
            self.writable.append(name)

    def shape(self, expression):
        return np.shape(eval(expression, self.values))

    def constant(self, shape):
        numbers = [round(self.random.uniform(-1, 1), 2) for _ in range(math.prod(shape))]
        return f"xp.array({numbers}, 'float64').reshape({shape})"

    def indices(self, length, count):
        return [self.random.randrange(-length, length) for _ in range(count)]

    def window(self, length, count):
        """A slice of `count` out of `length` elements, with any step that fits."""
        step = self.random.choice([s for s in (1, 2) if (count - 1) * s < length])
        first = self.random.randrange(length - (count - 1) * step)
        last = first + (count - 1) * step
        if self.random.random() < 0.7:
            return f"{first}:{last + 1}:{step}"
        return f"{last}:{first - 1 if first else ''}:{-step}"

    def subscript(self, name):
        entries = [self.window(n, self.random.randint(1, n)) for n in self.shape(name)]
        return f"{name}[{', '.join(entries)}]"

    def operand(self, shape):
        """Something that broadcasts to `shape`, most often a view that may overlap anything."""
        name = self.random.choice(self.names) + self.random.choice(["", ".T"])
        have = self.shape(name)
        kind = self.random.random()
        if kind < 0.1:
            return self.constant(self.random.choice([(), shape]))
        if kind < 0.25 or len(have) > len(shape):
            library = "xp" if self.replayable else "np"
            coordinates = [
                f"{library}.reshape({self.indices(n, math.prod(shape))}, {shape})" for n in have
            ]
            return f"{name}[{', '.join(coordinates)}]"
        wanted = shape[len(shape) - len(have) :]
        entries = [self.window(n, m if m <= n else 1) for n, m in zip(have, wanted, strict=True)]
        return f"{name}[{', '.join(entries)}]"

    def view(self):
        name = self.random.choice(self.names)
        shape = self.shape(name)
        choices = [self.subscript(name), f"{name}.T", f"xp.flip({name})"]
        if len(shape) == 2:
            choices += [f"{name}[{self.random.randrange(shape[0])}]", f"{name}[:, -1]"]
        else:
            choices += [f"{name}[None]", f"{name}[:, None]"]
            if self.random.random() < 0.3:
                return self.define(f"xp.broadcast_to({name}, (2, {shape[0]}))", writable=False)
        return self.define(self.random.choice(choices), name in self.writable)

    def compute(self):
        a = self.random.choice(self.names)
        b = self.operand(self.shape(a))
        choices = [
            f"{a} * {b}",
            f"{a} - {b}",
            f"xp.tanh({a})",
            f"xp.exp(xp.sin({a}))",
            f"{a} / (2 + xp.cos({b}))",
            f"{a}.copy().reshape(-1, 1)",
            f"{a}.sum(0, keepdims=True)",
            f"xp.cumsum({a}, -1) / 4",
            f"xp.concatenate([{a}, {a}[::-1]])[1:5]",
            f"xp.where({self.constant(self.shape(a))} > 0, {a}, {b})",
        ]
        if len(self.shape(a)) == 2:
            choices.append(f"xp.tanh({a}.T @ {a})[:4, :4]")
        self.define(self.random.choice(choices))

    def buffer(self):
        size = self.random.choice([4, 6])
        self.define(self.constant((size,)))
        self.define(f"{self.names[-1]}.reshape(2, -1)")

    def write(self):
        name = self.random.choice(self.writable)
        element = f"{name}[{', '.join(str(self.random.randrange(n)) for n in self.shape(name))}]"
        target = self.random.choice([f"{name}[...]", self.subscript(name)])
        value = self.operand(self.shape(target))
        other = self.random.choice(self.names)
        choices = [
            f"{target} = {value}",
            f"{target} = 0.25",
            f"{target} += {value}",
            f"{target} *= {value}",
            f"{target} /= 2 + xp.sin({value})",
            f"xp.tanh({value}, out={target})",
            f"xp.subtract({value}, {target}, out={target})",
            f"{element} *= {other}.mean()",
        ]
        self.emit(self.random.choice(choices))

    def write_by_indices(self):
        name = self.random.choice(self.writable)
        shape = self.shape(name)
        subscripts = [
            f"{self.indices(shape[0], 3)}",
            f"..., {self.indices(shape[-1], 2)}",
            ", ".join(str(self.indices(n, 3)) for n in shape),
            str([i == 0 or self.random.random() < 0.5 for i in range(shape[0])]),
        ]
        if self.replayable:
            subscripts.pop()
        target = f"{name}[{self.random.choice(subscripts)}]"
        operator = self.random.choice(["=", "=", "+=", "*="])
        self.emit(f"{target} {operator} {self.operand(self.shape(target))}")


def with_sources_copied(source):
    """NumPy's assignments, unlike ours, can read elements that they have already overwritten."""
    return re.sub(r"\] = (.*)", r"] = np.copy(\1)", source)


def slope(function, x, direction):
    """A central difference of the fourth order."""
    step = 1e-3
    near, far = (
        function(x + h * direction) - function(x - h * direction) for h in (step, 2 * step)
    )
    return (8 * near - far) / (12 * step)
