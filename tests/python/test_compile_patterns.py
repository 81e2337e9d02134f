"""Everyday Python under `compile`: the results and effects are those of the plain function.

Each pattern is the source that defines `f`, and a statement that is run between rounds of calls.
What the function does to `log` is compared too.
"""

import warnings

import pytest
from compiled_calls import explanation, is_replayed

import jiffy as jf

pytestmark = pytest.mark.usefixtures("compiling")

PRELUDE = """
import abc, array, collections, contextlib, contextvars, copy, dataclasses, datetime, enum
import fractions, functools, heapq, io, itertools, logging, math, operator, os, queue, random, re
import sys, threading, time, types, typing, weakref
import numpy as np
import jiffy as jf
from jiffy import nn, optim
from types import SimpleNamespace as Space

jf.random.seed(0)
log = []

class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

class Net(nn.Module):
    def __init__(self, **attributes):
        self.w = jf.ones(2)
        vars(self).update(attributes)

def slope(net, loss):
    return jf.grad(loss)(net).w
"""

# These must be replayed again once their state has settled.
SETTLED = {
    "dict entry": ("d = {'k': 2}; f = lambda x: x * d['k']", "d['k'] += 1"),
    "dict.get": ("d = {}; f = lambda x: x * d.get('k', 1)", "d['k'] = d.get('k', 1) + 1"),
    "key in dict": ("d = {}; f = lambda x: -x if 'k' in d else x", "d['k'] = 0"),
    "missing key": (
        "d = {}\ndef f(x):\n try: return x * d['k']\n except KeyError: return -x",
        "d['k'] = 3",
    ),
    "dict's order": (
        "d = dict(a=1, b=2); f = lambda x: x * [*d.values()][0]",
        "d['a'] = d.pop('a')",
    ),
    "dict's view": ("d = {1: 2}; v = d.values(); f = lambda x: x * sum(v)", "d[len(d) + 1] = 5"),
    "mapping proxy": (
        "d = {'k': 2}; p = types.MappingProxyType(d); f = lambda x: x * p['k']",
        "d['k'] += 1",
    ),
    "nested dicts": (
        "d = {'a': {'b': [1]}}; f = lambda x: x * d['a']['b'][0]",
        "d['a']['b'][0] += 1",
    ),
    "dict unpacked": (
        "d = {'k': 2}; g = lambda x, k: x * k; f = lambda x: g(x, **d)",
        "d['k'] += 1",
    ),
    "dict unpacked into C": (
        "d = {'axis': 0}; f = lambda x: jf.sum(x[None], **d)",
        "d['axis'] = 1",
    ),
    "dict merged": ("d = {'k': [2]}; f = lambda x: x * ({} | d)['k'][0]", "d['k'][0] += 1"),
    "dict copied": ("d = {'k': [2]}; f = lambda x: x * dict(d)['k'][0]", "d['k'][0] += 1"),
    "enum key": (
        "E = enum.Enum('E', 'a b'); d = {E.a: 2}; f = lambda x: x * d[E.a] * E.b.value",
        "d[E.a] += 1",
    ),
    "OrderedDict": (
        "d = collections.OrderedDict(a=1, b=2); f = lambda x: x * next(iter(d.values()))",
        "d.move_to_end(next(iter(d)))",
    ),
    "defaultdict": ("d = collections.defaultdict(int); f = lambda x: x * d['k']", "d['k'] += 1"),
    "Counter": ("d = collections.Counter(); f = lambda x: x * d['k']", "d['k'] += 1"),
    "ChainMap": (
        "d = {}; c = collections.ChainMap(d, {'k': 2}); f = lambda x: x * c['k']",
        "d['k'] = 5",
    ),
    "list item": ("l = [1, 2]; f = lambda x: x * l[-1]", "l.append(l[-1] + 1)"),
    "list slice": ("l = [1, 2]; f = lambda x: x * l[1:][0]", "l[1] += 1"),
    "list's truth": ("l = []; f = lambda x: x if l else -x", "l.append(0)"),
    "list unpacked": ("l = [1, 2]\ndef f(x):\n a, *b = l\n return x * a * len(b)", "l.append(0)"),
    "list starred": ("l = [1, 2]; f = lambda x: x * max(*l)", "l[0] += 5"),
    "list searched": ("l = [1]; f = lambda x: x * (2 in l) + l.count(2)", "l.append(2)"),
    "list compared": ("l = [[1]]; f = lambda x: x * (l == [[1]])", "l[0][0] += 1"),
    "list as an array": ("l = [[1.0, 2.0]]; f = lambda x: x * jf.asarray(l)", "l[0][1] += 1"),
    "list as an operand": ("l = [1.0, 2.0]; f = lambda x: x * l", "l[1] += 1"),
    "list as an index": ("l = [0]; f = lambda x: x[l]", "l[0] = 1 - l[0]"),
    "list as a shape": ("l = [2, 1]; f = lambda x: x.reshape(l)", "l.reverse()"),
    "list of arrays": ("l = [jf.ones(2)]; f = lambda x: x * jf.stack(l)", "l[0] = l[0] + 1"),
    "list in a tuple": ("t = ([1],); f = lambda x: x * t[0][0]", "t[0][0] += 1"),
    "list formatted": ("l = [1]; f = lambda x: x * len(f'{l}' + '%s' % l)", "l.append(1)"),
    "lists zipped": ("l = [[1], [2]]; f = lambda x: x * sum(next(zip(*l)))", "l[1][0] += 1"),
    "lists mapped": ("l = [[1]]; f = lambda x: x * sum(map(len, l))", "l[0].append(1)"),
    "lists chained": (
        "l = [[1]]; f = lambda x: x * sum(itertools.chain.from_iterable(y for y in l))",
        "l[0].append(1)",
    ),
    "lists yielded": (
        "l = [[1]]; f = lambda x: x * len(sum((y for y in l), []))",
        "l[0].append(1)",
    ),
    "lists mapped late": (
        "l = [[1]]; f = lambda x: x * [n for n in map(len, (y for y in l))][0]",
        "l[0].append(1)",
    ),
    "list as a key": (
        "k = [[1], [2]]; f = lambda x: x * max(0, 1, key=lambda i: k[i])",
        "k[0][0] += 5",
    ),
    "long list": ("l = [1] * 5000; f = lambda x: x * sum(l)", "l[4321] += 1"),
    "many objects": (
        "l = [Plain(k=1) for _ in range(3000)]; f = lambda x: x * sum(o.k for o in l)",
        "l[2999].k += 1",
    ),
    "long chain": (
        "last = o = Plain(k=1)\nfor _ in range(2500): o = Plain(next=o)\n"
        "def f(x):\n p = o\n while hasattr(p, 'next'): p = p.next\n return x * p.k",
        "last.k += 1",
    ),
    "set": ("s = {1}; f = lambda x: x * (2 in s) * len(s)", "s.add(len(s) + 1)"),
    "deque": (
        "q = collections.deque([1], 2); f = lambda x: x * sum(q) * q[0]",
        "q.append(q[-1] + 1)",
    ),
    "getattr's default": ("o = Space(); f = lambda x: x * getattr(o, 'k', 1)", "o.k = 3"),
    "computed name": ("o = Plain(k0=1); f = lambda x: x * getattr(o, f'k{0}')", "o.k0 += 1"),
    "hasattr": ("o = Plain(); f = lambda x: x * hasattr(o, 'k')", "Plain.k = 1"),
    "vars": ("o = Plain(k=1); f = lambda x: x * sum(vars(o).values())", "o.j = o.k = o.k + 1"),
    "written through __dict__": ("o = Net(k=1); f = lambda x: x * o.k", "o.__dict__['k'] += 1"),
    "__dict__ replaced": ("o = Plain(k=1); f = lambda x: x * o.k", "o.__dict__ = {'k': o.k + 1}"),
    "attrgetter": (
        "o = Plain(p=Plain(k=1)); g = operator.attrgetter('p.k'); f = lambda x: x * g(o)",
        "o.p.k += 1",
    ),
    "str.format": ("o = Plain(k=1); f = lambda x: x * len('{0.k}'.format(o))", "o.k *= 10"),
    "match": (
        "o = Plain(k=1)\ndef f(x):\n match o:\n  case Plain(k=1): return x\n return -x",
        "o.k += 1",
    ),
    "match on a list": (
        "l = [1]\ndef f(x):\n match l:\n  case [k]: return x * k\n return -x",
        "l.append(1)",
    ),
    "property": (
        "class C:\n k = property(lambda self: self.l[0])\n"
        "o = C(); o.l = [1]; f = lambda x: x * o.k",
        "o.l[0] += 1",
    ),
    "cached_property": (
        "class C:\n @functools.cached_property\n def k(self): return n\n"
        "o = C(); n = 1; f = lambda x: x * o.k",
        "n += 1; del o.k",
    ),
    "__getattr__": (
        "class C:\n def __getattr__(self, name): return d[name]\n"
        "d = {'k': 1}; o = C(); f = lambda x: x * o.k",
        "d['k'] += 1",
    ),
    "dict with attributes": (
        "class C(dict): __getattr__, __setattr__ = dict.get, dict.__setitem__\n"
        "o = C(k=1); f = lambda x: x * o.k",
        "o.k += 1",
    ),
    "dict that is its __dict__": (
        "class C(dict):\n def __init__(self): self.__dict__ = self\n"
        "o = C(); o.k = 1; f = lambda x: x * o.k",
        "o['k'] += 1",
    ),
    "dataclass": (
        "C = dataclasses.make_dataclass('C', ['k'], slots=True); o = C(1)\n"
        "f = lambda x: x * dataclasses.replace(o).k * dataclasses.asdict(o)['k']",
        "o.k += 1",
    ),
    "named tuple": (
        "P = collections.namedtuple('P', 'l'); p = P([1]); f = lambda x: x * P(*p).l[0]",
        "p.l[0] += 1",
    ),
    "copy": ("o = Plain(k=1); f = lambda x: x * copy.copy(o).k", "o.k += 1"),
    "deepcopy": (
        "d = {'k': [Plain(k=1)]}; f = lambda x: x * copy.deepcopy(d)['k'][0].k",
        "d['k'][0].k += 1",
    ),
    "method patched": (
        "Plain.g = lambda self, x: x; o = Plain(); f = lambda x: o.g(x)",
        "Plain.g = lambda self, x: -x",
    ),
    "method patched on the instance": ("o = nn.ReLU(); f = lambda x: o(x)", "o.forward = jf.tanh"),
    "forward patched on a callback": (
        "o = nn.ReLU(); f = lambda x: jf.tree.map(o, x) + next(map(o, [x]))",
        "o.forward = jf.tanh",
    ),
    "method patched on a base": (
        "class B:\n def g(self, x): return x\nclass C(B):\n def g(self, x): return super().g(x)\n"
        "f = C().g",
        "B.g = lambda self, x: -x",
    ),
    "operator patched": (
        "Plain.__call__ = lambda self, x: x; Plain.__bool__ = lambda self: True; o = Plain()\n"
        "f = lambda x: o(x) if o else -x",
        "Plain.__bool__ = lambda self: False",
    ),
    "operator added": (
        "o = Plain(); f = lambda x: x if o else -x",
        "Plain.__len__ = lambda self: 0",
    ),
    "constructor patched": (
        "f = lambda x: x * Plain(k=2).k",
        "Plain.__init__ = lambda self, k: setattr(self, 'k', -k)",
    ),
    "class changed": (
        "class C(Plain): k = 1\nclass D(Plain): k = 2\no = C(); f = lambda x: x * o.k",
        "o.__class__ = D",
    ),
    "bases changed": (
        "class A(Plain): k = 1\nclass B(Plain): k = 2\nclass C(A): pass\nf = lambda x: x * C.k",
        "C.__bases__ = (B,)",
    ),
    "class's name": ("f = lambda x: x * len(Plain.__name__)", "Plain.__name__ += 's'"),
    "class registered": (
        "class A(abc.ABC): pass\no = Plain(); f = lambda x: x * isinstance(o, A)",
        "A.register(Plain)",
    ),
    "function's attribute": ("g = lambda: g.k; g.k = 1; f = lambda x: x * g()", "g.k += 1"),
    "function's default": ("g = lambda k=1: k; f = lambda x: x * g()", "g.__defaults__ = (3,)"),
    "mutable default": ("l = [1]; f = lambda x, l=l, *, m=l: x * l[0] * m[0]", "l[0] += 1"),
    "function's code": (
        "g = lambda: 1; f = lambda x: x * g()",
        "g.__code__ = (lambda: 2).__code__",
    ),
    "partial's keywords": (
        "g = functools.partial(lambda x, k: x * k, k=1); f = lambda x: g(x)",
        "g.keywords['k'] += 1",
    ),
    "partial of a builtin": (
        "l = [1]; g = functools.partial(sum, l); f = lambda x: x * g()",
        "l[0] += 1",
    ),
    "bound builtin": ("d = {1: 1}; g = d.get; f = lambda x: x * g(1)", "d[1] += 1"),
    "builtin hidden": ("f = lambda x: x * abs(-2)", "abs = lambda n: n"),
    "globals()": ("k = 1; f = lambda x: x * globals()['k']", "k += 1"),
    "library patched": (
        "m = types.ModuleType('m'); m.g = jf.tanh; f = lambda x: m.g(x)",
        "m.g = jf.relu",
    ),
    "import inside": ("k = 1\ndef f(x):\n from math import sqrt\n return x * sqrt(k)", "k += 1"),
    "lru_cache": (
        "k = 1; g = functools.lru_cache(lambda n: n * k); f = lambda x: x * g(2)",
        "k += 1; g.cache_clear()",
    ),
    "cache": (
        "k = 1; g = functools.cache(lambda: jf.full(2, k)); f = lambda x: x * g()",
        "k += 1; g.cache_clear()",
    ),
    "cache of one's own": (
        "d = {}; k = 1\ndef f(x):\n if 'm' not in d: d['m'] = jf.full(2, k)\n return x * d['m']",
        "k += 1; d.clear()",
    ),
    "annotations": (
        "k = 1\ndef f(x):\n def g(y: jf.Array | None, l: list[int] = ()) -> typing.Any:\n"
        "  return y * k\n return g(x)",
        "k += 1",
    ),
    "environment": (
        "env = type(os.environ)({}, *[str] * 4); f = lambda x: x * int(env.get('K', '1'))",
        "env._data['K'] = '7'",
    ),
    "disabled logger": (
        "g = logging.Logger('g', 50); g.manager = logging.root.manager; k = 1\n"
        "f = lambda x: (g.debug('%s', x), x * k)[1]",
        "k += 1",
    ),
    "NumPy on numbers": (
        "k = 4; f = lambda x: x * np.sqrt(k) * np.float32(np.pi) * int(np.prod(x.shape))",
        "k += 1",
    ),
    "NumPy array as an operand": ("a = np.ones(2, 'f'); f = lambda x: x * a * len(a)", "a[1] += 1"),
    "NumPy array's views": (
        "a = np.ones((2, 2), 'f'); f = lambda x: x * a[1] * a.T[:, 0] * a[:1]",
        "a[1] += 1",
    ),
    "NumPy array resized": (
        "a = np.ones(2, 'f'); f = lambda x: x[0] * a",
        "a.resize((1, 2), refcheck=False)",
    ),
    "fraction": ("q = fractions.Fraction(1, 2); f = lambda x: x * float(q * 3)", "q += 1"),
    "context manager": (
        "@contextlib.contextmanager\ndef c(): yield k\nk = 1\n"
        "def f(x):\n with c() as n: return x * n",
        "k += 1",
    ),
    "recursive closure": (
        "k = 1\ndef f(x):\n g = lambda n: x * k if n == 0 else g(n - 1) + 1\n return g(3)",
        "k += 1",
    ),
    "containers of its own": (
        "k = 1\ndef f(x):\n l, d = [], collections.defaultdict(list)\n l.append(x * k); l += [x]\n"
        " d[0].extend(l); o = Plain(); o.y = d[0].pop(0); return o.y",
        "k += 1",
    ),
    "updated in place": (
        "d = {'w': jf.ones(2)}; l = [jf.ones(2)]; o = Plain(w=jf.ones(2))\n"
        "def f(x):\n d['w'] += x; l[0] -= x; o.w *= 1.5\n return d['w'] + l[0] + o.w",
        "d['w'] = jf.zeros(2)",
    ),
    "assigned what it has": (
        "o = Plain()\ndef f(x):\n o.k = 2\n return x",
        "log.append(o.k); o.k = 5",
    ),
    "switched and switched back": (
        "net = nn.Dropout(0.5)\n"
        "def f(x):\n net.eval(); y = net(x); net.train()\n return y + net(x)",
        "log.append(net.training); net.p /= 2",
    ),
    "layer in a list": (
        "net = nn.Sequential(nn.ReLU()); f = lambda x: net(x)",
        "net.layers.append(nn.Tanh())",
    ),
    "number in a Module under grad": (
        "net = Net(k=1); f = lambda x: slope(net, lambda m: (m.w * x * m.k).sum())",
        "net.k += 1",
    ),
    "list in a Module under grad": (
        "net = Net(l=[1]); f = lambda x: slope(net, lambda m: (m.w * m.l[0]).sum())",
        "net.l[0] += 1",
    ),
    "mixed list in a Module under grad": (
        "net = Net(l=[1, jf.ones(1)]); f = lambda x: slope(net, lambda m: (m.w * m.l[0]).sum())",
        "net.l[0] += 1",
    ),
    "closure in a Module under grad": (
        "def make():\n net = Net(); l = [1]; net.g = lambda: net.w * l[0]\n return net, l\n"
        "net, l = make(); f = lambda x: slope(net, lambda m: m.g().sum())",
        "l[0] += 1",
    ),
    "helper in a Module under grad": (
        "net = Net(); net.h = Plain(inner=Plain(net=net, k=1))\n"
        "f = lambda x: slope(net, lambda m: (m.h.inner.net.w * m.h.inner.k).sum())",
        "net.h.inner.k += 1",
    ),
    "mapped layer under grad": (
        "inner = nn.Linear(1, 1); net = Net(g=jf.vmap(inner))\n"
        "f = lambda x: slope(net, lambda m: m.g((m.w * x)[:, None]).sum())",
        "inner.weight = inner.weight + 1",
    ),
    "parameter appears": (
        "net = Net(l=[]); f = lambda x: x * len(jf.tree.leaves(net))",
        "net.l.append(jf.ones(1))",
    ),
    "dict under grad": (
        "d = {'w': jf.ones(2), 'k': 1.0}\n"
        "f = lambda x: jf.grad(lambda p: (p['w'] * p['k']).sum())(d)['w']",
        "d['k'] += 1",
    ),
    "list returned to scan": (
        "l = [jf.ones(2)]; f = lambda x: jf.scan(lambda c, y: (c, l), x, x)[1][0]",
        "l[0] = l[0] + 1",
    ),
    "structure held": (
        "net = Net(l=[1]); s = jf.tree.structure(net)\n"
        "f = lambda x: x * jf.tree.unflatten(s, [x]).l[0]",
        "net.l[0] += 1",
    ),
    "optimiser's option": (
        "net = Net(); opt = optim.SGD(net, 0.1)\n"
        "def f(x):\n opt.step(jf.grad(lambda m: (m.w * x).sum())(net))\n return net.w + 0",
        "opt.lr *= 2; opt.momentum = 0.5",
    ),
    "handler before any write": (
        "i = jf.array([0])\ndef f(x):\n try: return x[i]\n except IndexError: return -x",
        "i[0] = 9",
    ),
    "scalar that becomes a parameter": (
        "s = jf.ones(2).sum()\ndef f(x):\n t = s; t += 1\n return x * s",
        "jf.grad(lambda p: p[0])([s])",
    ),
}

# State that changes at every call, or that no guard can see.
EAGER = {
    "append": ("f = lambda x: (log.append(1), x)[1]", ""),
    "append by another name": ("g = log.append; f = lambda x: (g(1), x)[1]", ""),
    "append as a callback": ("f = lambda x: ([*map(log.append, [1])], x)[1]", ""),
    "append as a tree's map": ("f = lambda x: (jf.tree.map(log.append, 1), x)[1]", ""),
    "append in a partial": ("g = functools.partial(log.append, 1); f = lambda x: (g(), x)[1]", ""),
    "append as an operator": (
        "Plain.__getitem__ = log.append; f = lambda x: (Plain()[1], x)[1]",
        "",
    ),
    "append as forward": ("net = Net(forward=log.append); f = lambda x: (net(1), x)[1]", ""),
    "list extended in place": ("def f(x):\n l = log; l += [1]\n return x", ""),
    "heappush": ("f = lambda x: (heapq.heappush(log, 1), x)[1]", ""),
    "item deleted": ("log += [0] * 99\ndef f(x):\n del log[0]\n return x", ""),
    "slice assigned": ("def f(x):\n log[:0] = [1]\n return x", ""),
    "print": (
        "s = io.StringIO(); f = lambda x: (print(1, file=s), x)[1]",
        "log.append(s.getvalue())",
    ),
    "logging": (
        "s = io.StringIO(); g = logging.Logger('g'); g.addHandler(logging.StreamHandler(s))\n"
        "f = lambda x: (g.warning('w'), x)[1]",
        "log.append(s.getvalue())",
    ),
    "global counter": ("n = 0\ndef f(x):\n global n; n += 1\n return x", "log.append(n)"),
    "attribute counter": ("o = Net(n=0)\ndef f(x):\n o.n += 1\n return x", "log.append(o.n)"),
    "class counter": ("Plain.n = 0\ndef f(x):\n Plain.n += 1\n return x", "log.append(Plain.n)"),
    "item counter": ("log.append(0)\ndef f(x):\n log[0] += 1\n return x", ""),
    "scalar total": ("t = jf.ones(1).sum()\ndef f(x):\n global t; t += x[0]\n return t", ""),
    "parameter rebound": (
        "d = {'w': jf.ones(2)}\ndef f(x):\n d['w'] = d['w'] - 0.25 * x\n return d['w']",
        "",
    ),
    "argument kept": ("o = Plain()\ndef f(x):\n o.x = x\n return x", "log.append(o.x.tolist())"),
    "finaliser": (
        "Plain.__del__ = lambda self: log.append(1); f = lambda x: (Plain(), x)[1]",
        "",
    ),
    "counter": ("c = itertools.count(); f = lambda x: x * (next(c) // 6)", ""),
    "iterator in a loop": ("i = iter(range(99))\ndef f(x):\n for n in i: return x * (n // 6)", ""),
    "iterator sliced": (
        "i = iter(range(99)); f = lambda x: x * (sum(itertools.islice(i, 1)) // 6)",
        "",
    ),
    "iterator behind __iter__": (
        "i = itertools.count(); Plain.__iter__ = lambda self: i\n"
        "f = lambda x: x * (next(zip(Plain()))[0] // 6)",
        "",
    ),
    "generator": ("g = (n // 6 for n in range(99)); f = lambda x: x * next(g)", ""),
    "factory": (
        "c = itertools.count(); f = lambda x: x * (collections.defaultdict(c.__next__)[0] // 6)",
        "",
    ),
    "Python's random": ("r = random.Random(0); f = lambda x: x * (r.random() < 0.1)", ""),
    "NumPy's random": (
        "from numpy.random import rand, seed; seed(0); f = lambda x: x * (rand() < 0.1)",
        "",
    ),
    "NumPy's generator": ("g = np.random.default_rng(0).random; f = lambda x: x * (g() < 0.1)", ""),
    "seeded inside": (
        "f = lambda x: (jf.random.seed(1), x)[1]",
        "log.append(jf.random.random().item())",
    ),
    "clock": ("f = lambda x: x * (time.time() > 0)", ""),
    "date": ("f = lambda x: x * (datetime.datetime.now().year > 0)", ""),
    "NumPy's element": ("a = np.ones(2); f = lambda x: x * a[0]", "a[0] += 1"),
    "NumPy's arithmetic": ("a = np.ones(2); f = lambda x: x * (a + 1)", "a[0] += 1"),
    "NumPy's reduction": ("a = np.ones(2); f = lambda x: x * np.sum(a) * max(a)", "a[0] += 1"),
    "NumPy's copy": ("a = np.ones(2); f = lambda x: x * a[[0, 1]]", "a[0] += 1"),
    "NumPy's write to a view": (
        "a = np.zeros(2)\ndef f(x):\n v = a[:1]; v += 1\n return x",
        "log.append(a[0])",
    ),
    "NumPy's truth": ("a = np.zeros(1); f = lambda x: x if a else -x", "a[0] += 1"),
    "NumPy's write": ("a = np.zeros(1)\ndef f(x):\n a[0] += 1\n return x", "log.append(a[0])"),
    "array.array": ("a = array.array('d', [1]); f = lambda x: x * a[0]", "a[0] += 1"),
    "bytearray": ("a = bytearray(1); f = lambda x: x * a[0]", "a[0] += 1"),
    "thread's own": ("o = threading.local(); o.k = 1; f = lambda x: x * o.k", "o.k += 1"),
    "context variable": ("v = contextvars.ContextVar('v'); f = lambda x: x * v.get(1)", "v.set(3)"),
    "weak reference": ("o = Plain(k=1); r = weakref.ref(o); f = lambda x: x * r().k", "o.k += 1"),
    "queue": ("q = queue.SimpleQueue(); f = lambda x: x * q.qsize()", "q.put(1)"),
    "eval": ("k = 1; f = lambda x: eval('x * k')", "k += 1"),
    "class inside": ("k = 1\ndef f(x):\n class C: j = k\n return x * C.j", "k += 1"),
    "too much state": ("l = [1] * 200_000; f = lambda x: x * sum(l)", "l[-1] += 1"),
    "handler after a write": (
        "i = jf.array([0]); n = jf.zeros(1)\n"
        "def f(x):\n n[0] += 1\n try: return x[i] + n\n except IndexError: return -x + n",
        "i[0] = 9",
    ),
    "assignment left by a failure": (
        "i = jf.array([0]); n = jf.zeros(1); o = Plain(busy=False)\n"
        "def f(x):\n o.busy = True; n[0] += 1; y = x[i]; o.busy = False\n return y",
        "log.append(o.busy); i[0] = 9",
    ),
}


def history(source, change, wrap, after_each_round=lambda f: None):
    namespace = {}
    exec(PRELUDE + source, namespace)
    f, seen = wrap(namespace["f"]), []
    for _ in range(3):
        for _ in range(8):
            try:
                seen.append(repr(f(jf.array([1.0, -2.0]))))
            except IndexError as error:
                seen.append(str(error))
        after_each_round(f)
        exec(change, namespace)
        seen.append(repr(namespace["log"]))
    return seen


@pytest.mark.parametrize(("source", "change"), SETTLED.values(), ids=SETTLED)
def test_settled_state_is_replayed_and_a_change_is_noticed(source, change):
    def check(f):
        assert is_replayed(f), explanation(f)

    expected = history(source, change, lambda f: f)
    assert history(source, change, lambda f: jf.compile(f, strict=True), check) == expected
    assert history(source, "", lambda f: f) != expected


@pytest.mark.parametrize(("source", "change"), EAGER.values(), ids=EAGER)
def test_anything_else_runs_plainly_and_warns_once(source, change):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert history(source, change, jf.compile) == history(source, change, lambda f: f)
    assert ["stays eager" in str(warning.message) for warning in caught] == [True]


# What the function never reads may change at every call.
UNREAD = {
    "global named like an attribute": (
        "o = Plain(step=lambda x: x * 2); step = 0; f = lambda x: o.step(x)",
        "step += 1",
    ),
    "global named like a local": ("t = 0\ndef f(x):\n t = x * 2\n return t", "t += 1"),
    "other entry": (
        "d = {'k': 2, 'n': 0}; f = lambda x: x * d['k'] * d.get('j', 1)",
        "d['n'] += 1",
    ),
    "other items": ("l = [2]; f = lambda x: x * l[0] if l else x", "l.append(1)"),
    "other attribute": ("net = Net(n=0); f = lambda x: x * net.w", "net.n += 1"),
    "other Module": ("net, other = nn.Tanh(), Net(n=0); f = lambda x: net(x)", "other.n += 1"),
    "class's other attribute": (
        "Plain.n = 0; o = Plain(k=2); f = lambda x: x * o.k",
        "Plain.n += 1",
    ),
    "equal values": ("k, s = 2.5, (2, 1); f = lambda x: x.reshape(s) * k", "k, s = k + 0.0, (*s,)"),
    "Module's records under grad": (
        "net = Net(n=0, losses=[]); opt = optim.Adam(net)\n"
        "f = lambda x: opt.step(jf.grad(lambda m: (m.w * x).sum())(net))",
        "net.n += 1; net.losses.append(0.5); opt.lr *= 0.9",
    ),
    "settings passed through grad": (
        "net = Net(); d = {'k': 2, 'n': 0, 'rng': random.Random()}\n"
        "f = lambda x: jf.grad(lambda m, d: (m.w * d['k']).sum())(net, d)",
        "d['n'] += 1",
    ),
}


@pytest.mark.parametrize(("source", "change"), UNREAD.values(), ids=UNREAD)
def test_a_change_that_it_cannot_see_keeps_the_recording(source, change):
    namespace = {}
    exec(PRELUDE + source, namespace)
    f = jf.compile(namespace["f"], strict=True)
    for _ in range(30):
        f(jf.ones(2))
        exec(change, namespace)
    assert "replayed 27 times" in explanation(f)
