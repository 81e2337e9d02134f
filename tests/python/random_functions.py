"""Generates Python state, a function that reads and may write it, and changes to that state."""

import random

PRELUDE = """
import collections, copy, dataclasses, functools, operator, types
import jiffy as jf
from jiffy import nn

class Plain:
    def __init__(self, a, b): self.a, self.b = a, b

class Slotted:
    __slots__ = ("a", "b")
    __init__ = Plain.__init__

class Net(nn.Module):
    __init__ = Plain.__init__

class Hidden:
    def __init__(self, a, b): self._parts = [a, b]
    a = property(lambda self: self._parts[0], lambda self, v: self._parts.__setitem__(0, v))
    b = property(lambda self: self._parts[1], lambda self, v: self._parts.__setitem__(1, v))

class Attributes(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__

Record = dataclasses.make_dataclass("Record", "ab")

def with_attributes(holder, a, b):
    holder.a, holder.b = a, b
    return holder

def closure(a, b):
    def get(name): return a if name == "a" else b
    def put(name, value):
        nonlocal a, b
        a, b = (value, b) if name == "a" else (a, value)
    return get, put

def inherited(a, b):
    return type("Child", (type("Base", (), {"a": a, "b": b}),), {})()

log = []
"""

ATTRIBUTE_READS = [
    "{0}.{name}",
    "getattr({0}, '{name}')",
    "getattr({0}, '{name}', None)",
    "(lambda o: o.{name})({0})",
]
INSTANCE_READS = [*ATTRIBUTE_READS, "vars({0})['{name}']", "copy.copy({0}).{name}"]
DICT_READS = [
    "{0}['{name}']",
    "{0}.get('{name}')",
    "dict({0})['{name}']",
    "{{**{0}}}['{name}']",
    "[v for k, v in {0}.items() if k == '{name}'][0]",
    "(lambda {name}, **_: {name})(**{0})",
    "operator.getitem({0}, '{name}')",
    "{0}.copy().pop('{name}')",
]
SEQUENCE_READS = [
    "{0}[{number}]",
    "{0}[{number} - len({0})]",
    "[*{0}][{number}]",
    "list(reversed({0}))[-1 - {number}]",
    "dict(enumerate({0}))[{number}]",
    "(lambda *parts: parts[{number}])(*{0})",
    "next(v for i, v in zip(range(2), {0}) if i == {number})",
]
SET_ATTRIBUTE, SET_KEY, SET_ITEM = "{0}.{name} = {1}", "{0}['{name}'] = {1}", "{0}[{number}] = {1}"

# Each holds two things: how it is made, the ways to read one of them, and how to replace it.
HOLDERS = [
    ("Plain({}, {})", INSTANCE_READS, SET_ATTRIBUTE),
    ("Net({}, {})", INSTANCE_READS, SET_ATTRIBUTE),
    ("Record({}, {})", [*INSTANCE_READS, "dataclasses.replace({0}).{name}"], SET_ATTRIBUTE),
    ("types.SimpleNamespace(a={}, b={})", INSTANCE_READS, SET_ATTRIBUTE),
    ("Slotted({}, {})", [*ATTRIBUTE_READS, "copy.copy({0}).{name}"], SET_ATTRIBUTE),
    ("Hidden({}, {})", ATTRIBUTE_READS, SET_ATTRIBUTE),
    ("Attributes(a={}, b={})", ATTRIBUTE_READS + DICT_READS, SET_ATTRIBUTE),
    ("with_attributes(lambda: 0, {}, {})", ATTRIBUTE_READS, SET_ATTRIBUTE),
    ("with_attributes(type('Class', (), {{}}), {}, {})", ATTRIBUTE_READS, SET_ATTRIBUTE),
    ("with_attributes(types.ModuleType('m'), {}, {})", ATTRIBUTE_READS, SET_ATTRIBUTE),
    ("dict(a={}, b={})", DICT_READS, SET_KEY),
    ("collections.OrderedDict(a={}, b={})", DICT_READS, SET_KEY),
    ("collections.defaultdict(int, a={}, b={})", DICT_READS, SET_KEY),
    ("functools.partial(dict, a={}, b={})", ["{0}()['{name}']"], "{0}.keywords['{name}'] = {1}"),
    ("[{}, {}]", [*SEQUENCE_READS, "{0}[:][{number}]", "({0} + [0])[{number}]"], SET_ITEM),
    ("collections.deque([{}, {}])", SEQUENCE_READS, SET_ITEM),
    ("([{}], [{}])", ["{0}[{number}][0]", "[*zip(*{0})][0][{number}]"], "{0}[{number}][0] = {1}"),
    ("closure({}, {})", ["{0}[0]('{name}')"], "{0}[1]('{name}', {1})"),
]
# A function among its values would be bound, so it holds only numbers and arrays.
INHERITED = ("inherited({}, {})", ATTRIBUTE_READS, "type({0}).__base__.{name} = {1}")

USES = [
    "x = x * {0} + {1}",
    "x = x + 1 if jf.ndim({0}) else x - {1}",
    "x = sum(x * k for k in ({0}, {1})) / 4",
    "x = x + jf.grad(lambda y: (y * y * {0}).sum())(x) / 8 - {1}",
    "x = jf.vmap(lambda y: y - {0})(x[None])[0] * {1}",
    "x = jf.compile(lambda y, k: y * k)(x, {0}) + {1}",
    "x = functools.reduce(operator.add, [x, {0}, {1}])",
    "try:\n        x = x * {0}.size\n    except AttributeError:\n        x = x - {1}",
]


class World:
    """Two roots, one a global and the other an argument, each a tree of holders."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.roots = {name: self.shape(self.rng.randint(1, 3)) for name in ("outer", "given")}
        self.has_effects = self.rng.random() < 0.3

    def shape(self, depth):
        if depth == 0:
            return None
        holder = self.rng.choice([*HOLDERS, INHERITED] if depth == 1 else HOLDERS)
        return holder, [self.shape(depth - 1), self.shape(self.rng.randrange(depth))]

    def make(self, shape):
        if shape is None:
            value = self.rng.randint(-4, 4) / 2
            return self.rng.choice([f"{value}", f"{int(value)}", f"jf.full(2, {value})"])
        (template, _, _), parts = shape
        return template.format(*map(self.make, parts))

    def path(self, stop_odds=0.0):
        """An expression for some part, a template that replaces the part, and its shape."""
        read = self.rng.choice(list(self.roots))
        shape, write = self.roots[read], read + " = {}"
        plain = read
        while shape is not None and self.rng.random() >= stop_odds:
            (_, reads, setter), parts = shape
            number = self.rng.randrange(2)
            which = {"name": "ab"[number], "number": number}
            write = setter.format(plain, "{}", **which)
            read = self.rng.choice(reads).format(read, **which)
            plain, shape = reads[0].format(plain, **which), parts[number]
        return read, write, shape

    def source(self):
        lines = [
            self.rng.choice(USES).format(self.path()[0], self.path()[0])
            for _ in range(self.rng.randint(1, 4))
        ]
        if self.has_effects:
            read, write, _ = self.path()
            effect = self.rng.choice(
                [write.format(read + " + 1"), write.format("x"), write.format(1), "log.append(1)"]
            )
            lines.insert(self.rng.randint(0, len(lines)), effect)
        roots = [f"{name} = {self.make(shape)}" for name, shape in self.roots.items()]
        return "\n".join([*roots, "\n    ".join(["def f(x, given):", *lines, "return x"])])

    def change(self):
        _, write, shape = self.path(stop_odds=0.2)
        return write.format(self.make(shape))

    def leaves(self):
        """An expression for all the numbers and arrays."""

        def inside(read, shape):
            if shape is None:
                return [read]
            (_, reads, _), parts = shape
            steps = [reads[0].format(read, name="ab"[i], number=i) for i in range(2)]
            return inside(steps[0], parts[0]) + inside(steps[1], parts[1])

        return f"[{', '.join(leaf for root in self.roots.items() for leaf in inside(*root))}, log]"
