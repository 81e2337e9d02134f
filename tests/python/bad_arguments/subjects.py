"""Everything public that can be called, and calls of each that give a result.

A new function needs no line here if the op table has it, or if ordinary values suit it.
"""

import contextlib
import functools
import inspect
import random
import types

import numpy as np
from op_table.data import Data
from op_table.ops import OPS

import jiffy as jf
from bad_arguments import values
from bad_arguments.expressions import Call, evaluate, parse

MODULES = "jf jf.linalg jf.random jf.tree jf.nn jf.nn.init jf.optim jf.distributions jf.distributed"

# Instances of the classes whose constructors do not make one, or not a telling one.
INSTANCES = {
    "jf.Array": ["floats(3, 3)", "integers(3)", "floats()", "integers()"],
    "jf.DType": ["jf.float32"],
    "jf.Ragged": ["ragged()", "ragged(3)", "jf.astype(ragged(), int)"],
    "jf.random.Generator": ["generator()"],
    "jf.nn.Module": ["network()"],
    "jf.nn.Sequential": ["network()"],
    "jf.optim.Optimizer": ["jf.optim.AdamW(floats(3))", "jf.optim.SGD(floats(3), momentum=0.5)"],
    "jf.profiling.Profile": ["profiled()"],
    "type(jf.compile(total))": ["jf.compile(total)"],
    "type(jf.tree.structure(0))": ["jf.tree.structure([0, 1])"],
    "type(jf.optim.cosine_decay(1, 1))": ["jf.optim.cosine_decay(0.1, 5)"],
}

ORDINARY = [
    *("floats(3)", "floats(3, 3)", "3", "integers(3)", "floats(2, 3, 3)", "floats(2, 3, 3, 3)"),
    *("0.5", "1", "0", "(3, 3)", "ragged(3)", "True", "'float32'", "[floats(3), floats(3)]"),
]
_BY_NAMES = {
    "f fun fwd bwd layer layers activation": ["total", "jf.nn.ReLU()"],
    "model module tree grads source": [
        "floats(3)",
        "dict(a=floats(3), b=[floats(3)])",
        "network()",
    ],
    "dtype type1 type2 to arg1 arg2": ["'float64'", "'int8'", "jf.bfloat16"],
    "axis dim": ["0", "-1", "(0, 1)"],
    "size shape": ["(2, 3)", "3"],
    "out": ["floats(3)", "floats(3, 3)", "floats()", "integers(3)"],
    "where attn_mask key_padding_mask": ["integers(3) > 0", "integers(3, 3) > 0", "True"],
    "rng": ["generator()"],
    "file path": ["'file'", "io.BytesIO()"],
    "name keys": ["'weight'"],
    "lr schedule": ["0.1", "jf.optim.linear_schedule(0.1, 0.0, 5)"],
    "mode": ["'wrap'", "'clip'", "'same'", "'reflect'", "'complete'", "'fan_out'", "True"],
    "reduction": ["'none'", "'sum'"],
    "nonlinearity": ["'relu'"],
    "order": ["'F'"],
    "device": ["'cpu'"],
}
BY_NAME = {name: sources for names, sources in _BY_NAMES.items() for name in names.split()}

# Calls that ordinary values do not find. Each belongs to the first function that it names.
WRITTEN = """
jf.Array.__getitem__(floats(3, 3), (slice(0, 3, 2), None, -1))
jf.Array.__getitem__(floats(2, 3, 3), (..., [0, 2], integers(2, 1)))
jf.Array.__getitem__(floats(3, 3), (integers(3) > 0, slice(2, 0, -1)))
jf.Array.__setitem__(floats(3, 3), (slice(0, 3, 2), 1), [1.0, 2.0])
jf.Array.__setitem__(floats(3, 3), ([0, 2], slice(1, 3, 1)), floats(2))
jf.Array.__setitem__(integers(3, 3), integers(3, 3) > 0, 7)
jf.Array.__format__(floats(), '8.3f')
jf.Array.__array_ufunc__(floats(3), np.add, '__call__', np.ones(3), floats(3))
jf.Array.__dlpack__(floats(3), max_version=(1, 0), dl_device=(1, 0), copy=True)
jf.Ragged.__getitem__(ragged(3), (slice(0, 3, 2), slice(0, 2, 1), 1))
jf.Ragged.__getitem__(ragged(3), [2, 0])
jf.Ragged(floats(5, 3), [0, 2, 2, 5])
jf.Ragged.cumsum(ragged(3), 1)
jf.Ragged.cumprod(ragged(3), 1)
jf.Ragged.repeat(ragged(3), 2, 2)
jf.Ragged.squeeze(ragged(1), 2)
jf.Ragged.from_arrow(ragged(3))
jf.Ragged.with_values(ragged(), floats(5, 2))
jf.asarray([[1.0, 2.0], (3, True), floats(2), np.ones(2)])
jf.asarray([np.ones(2), np.ones(2)])
jf.frombuffer(bytearray(16), 'float32', 2, 4)
jf.from_dlpack(np.ones(3))
jf.isdtype('int8', ('integral', jf.float32))
jf.ravel_multi_index((integers(3), integers(3)), (3, 3), ('wrap', 'clip'))
jf.pad(floats(3, 3), ((1, 2), (0, 4)), 'linear_ramp', end_values=(1, 2))
jf.einsum(floats(3, 3), [0, 1], floats(3), [1], [0])
jf.random.multivariate_normal(floats(3), jf.eye(3), 2)
jf.random.Generator.multivariate_normal(generator(), floats(3), jf.eye(3), method='cholesky')
jf.random.triangular(0.0, 0.5, 1.0)
jf.random.Generator.triangular(generator(), 0.0, floats(3), 1.0)
jf.random.multinomial(5, [0.25, 0.75], 2)
jf.random.Generator.multinomial(generator(), 5, [0.25, 0.75])
jf.random.Generator.choice(generator(), 3, 2, False, [0.5, 0.25, 0.25])
jf.grad(total, (0, 1))(floats(3), dict(a=[floats(2)]), extra=floats(2))
jf.grad(returning((floats(), [1])), 0, True)(network())
jf.value_and_grad(total)(ragged(3))
jf.jacobian(jf.multiply, (0, 1))(floats(3), floats(3))
jf.hessian(total)([floats(3)])
jf.jvp(first, ([floats(3), 1.0],), ([floats(3), 1.0],))
jf.vjp(total, floats(3), [floats(2)])
pullback(first, [floats(3), floats()])([floats(3), 1.0])
jf.vmap(first, (0, None), 0)(dict(a=floats(3, 3), b=[floats(3)]), floats(2))
jf.vmap(returning([floats(2), 1]), [1], [-1, None], axis_size=3)(floats(3, 3))
jf.vmap(jf.multiply, 0, jf.RAGGED)(ragged(3), floats(3))
jf.vmap(total)([ragged(), ragged(3)])
jf.scan(accumulate, floats(), dict(a=floats(3, 3)), 3, True)
jf.scan(returning(([floats(2)], floats())), [floats(2)], None, 2)
jf.while_loop(returning(False), three_steps, floats())
jf.fori_loop(0, 3, three_steps, floats(3))
jf.cond(True, jf.sin, jf.cos, floats(3))
jf.switch(1, [jf.sin, jf.cos], floats(3))
jf.grad(jf.checkpoint(total))(floats(3), dict(a=[floats(2)]))
jf.checkpoint(total)(floats(3))
jf.mask(total)([floats(3, 3)], 2, floats(2))
jf.compile(total)(floats(3), [1, 2.0], key=dict(a=floats(2)))
jf.compile(first)(network(), 'text')
jf.grad(with_rule(total, returning((floats(), [1])), returning((floats(3),)), (1,)))(floats(3), 2)
jf.custom_vjp.__call__(with_rule(total, first, first), floats(3))
jf.tree.map(jf.add, Pair([1, None], Record(floats(3))), Pair([2, None], Record(1)))
jf.tree.unflatten(jf.tree.structure(dict(a=[1], b=network())), [1, 2, 3, 4, 5])
jf.load(saved(jf.save, floats(3)), 'r')
jf.load(saved(jf.savez, a=floats(3)))
jf.load_safetensors(saved(jf.save_safetensors, dict(a=floats(3))))
jf.save_safetensors('file', dict(a=floats(3)), dict(note='text'))
jf.save_checkpoint('file', dict(a=network(), b=[generator()]), dict(step=[1]))
jf.load_checkpoint(saved(jf.save_checkpoint, dict(a=network())), dict(a=network()))
jf.nn.Module.load_state_dict(jf.nn.Linear(3, 2), dict(weight=floats(2, 3), bias=floats(2)))
jf.nn.Module.freeze(jf.nn.Linear(3, 2), ['weight'])
jf.nn.Sequential.__setitem__(network(), 0, total)
jf.Array.__torch_function__(total, (), (), None)
jf.nn.Module.__deepcopy__(network(), {})
jf.nn.Sequential.extend(network(), [total])
jf.nn.RoPE(2)
jf.nn.glu(floats(3, 4))
jf.nn.GLU.__call__(jf.nn.GLU(), floats(3, 4))
jf.nn.LSTM.__call__(jf.nn.LSTM(3, 2, 2), floats(2, 3, 3), (floats(2, 2, 2), floats(2, 2, 2)))
jf.optim.Optimizer.step(jf.optim.RMSprop([floats(3), floats()]), [floats(3), floats()])
jf.optim.Optimizer.load_state_dict(jf.optim.Adam(floats(3)), jf.optim.Optimizer.state_dict(jf.optim.Adam(floats(3))))
jf.optim.join_schedules([0.1, jf.optim.step_decay(0.1, 0.5, 2)], [3])(integers(3))
jf.optim.warmup_schedule(jf.optim.exponential_decay(0.1, 0.5), 3)(5)
jf.optim.linear_schedule(0.1, 0.0, 5)(2)
jf.distributions.Categorical(logits=floats(3, 3))
jf.distributions.Categorical(floats(3))
jf.distributions.kl_divergence(jf.distributions.Normal(floats(3), 1), jf.distributions.Normal(0, 1))
jf.distributions.kl_divergence(jf.distributions.Categorical(floats(3)), jf.distributions.Categorical(floats(3)))
"""  # noqa: E501

# Python's own plumbing. A result that is a context manager is entered when it is checked.
_NOT_CALLED = {
    *("__new__", "__init_subclass__", "__class_getitem__", "__getattribute__", "__setattr__"),
    *("__delattr__", "__init__", "__setstate__", "__enter__", "__exit__", "__release_buffer__"),
    "__replace__",
}


def _is_public(name):
    return not name.startswith("_") or name.endswith("__")


def _members(kind):
    """The attributes of a class that no public base class has under its own name."""
    bases = [base for base in kind.__mro__ if base is kind or base.__name__.startswith("_")]
    names = {name for base in bases for name in vars(base)}
    names |= {"__call__"} if issubclass(kind, jf.nn.Module) else set()
    names -= {"forward"}  # `__call__` passes everything on to it.
    return sorted(filter(_is_public, names - _NOT_CALLED))


@functools.cache
def subjects():
    """The way to find valid calls, for each subject's name."""
    found = {}
    classes = list(INSTANCES)
    for module in MODULES.split():
        for name in dir(evaluate(module)):
            source = f"{module}.{name}"
            value = evaluate(source)
            if _is_public(name) and callable(value) and not name.startswith(("__get", "__dir")):
                found[source] = functools.partial(_calls, source)
                if isinstance(value, type) and not issubclass(value, Exception):
                    classes += [source] * all(evaluate(other) is not value for other in classes)
    for owner in classes:
        kind = evaluate(owner)
        for name in _members(kind):
            member = inspect.getattr_static(kind, name)
            if isinstance(member, staticmethod | classmethod | types.BuiltinFunctionType):
                found[f"{owner}.{name}"] = functools.partial(_calls, f"{owner}.{name}")
            elif inspect.isroutine(member) and callable(member):
                found[f"{owner}.{name}"] = functools.partial(_calls, f"{owner}.{name}", owner)
        found[f"state of {owner}"] = functools.partial(_state_calls, owner)
    for name in _written():
        found.setdefault(name, functools.partial(_written().get, name))
    return found


@functools.cache
def valid_calls(subject):
    return subjects()[subject]()


@functools.cache
def parameters_of(function):
    try:
        value = evaluate(function)
        if isinstance(function, str) and function.endswith(".__call__"):
            value = getattr(evaluate(function.removesuffix(".__call__")), "forward", value)
        return list(inspect.signature(value).parameters.values())
    except Exception:
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def unused_parameters(call):
    """The names that could be added to a call as keywords."""
    parameters = parameters_of(call.function)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = positional[len(call.args) :] + [p for p in parameters if p.kind == p.KEYWORD_ONLY]
    return [p.name for p in rest if p.name not in dict(call.keywords)]


# The sweep replaces it, so that a crash during the search names its call too.
def announce(call):
    pass


def _works(call):
    announce(call)
    try:
        return evaluate(call) is not NotImplemented or (
            len(call.args) == 2 and call.args[0] == call.args[1]
        )
    except Exception:
        return False
    finally:
        values.restore_settings()


@functools.cache
def _written():
    calls = {}
    for call in map(parse, WRITTEN.strip().splitlines()):
        function = call.function
        while isinstance(function, Call):
            function = function.function
        calls.setdefault(function, []).append(call)
    return calls


def _source(value):
    """An expression that makes a value like this one."""
    if isinstance(value, list | tuple):
        return Call("list_of" if isinstance(value, list) else "tuple_of", (*map(_source, value),))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return Call("dict", (), tuple((key, _source(item)) for key, item in value.items()))
    if isinstance(value, Data):
        return f"jf.array({value.values.ravel().tolist()}, {value.dtype!r}).reshape({value.values.shape})"  # noqa: E501
    if isinstance(value, jf.Array | np.ndarray):
        return _source(Data(np.asarray(value), value.dtype.name))
    if isinstance(value, type) or inspect.isroutine(value):
        return f"pickle.loads({values.pickle.dumps(value, 0)!r})"
    if isinstance(value, jf.nn.Module | jf.random.Generator):
        return f"pickle.loads({values.pickle.dumps(value)!r})"
    return repr(value)


@functools.cache
def _ops():
    return {name: op for op in OPS for name in (op.name, *op.aliases)}


def _table_calls(function, chooser):
    op = _ops().get(function.removeprefix("jf.").removeprefix("Array."))
    if op is None:
        return []
    samples = op.samples("float32" if "float32" in op.dtypes else op.dtypes[-1])
    samples = [sample for sample in samples if all(x.values.size < 100 for x in sample.arrays)]
    chosen = chooser.sample(samples, min(len(samples), 12))
    return [Call(function, _source(s.args).args, _source(s.kwargs).keywords) for s in chosen]


_parsed = functools.cache(parse)


def _guessed_calls(function, owner, chooser):
    parameters = [p for p in parameters_of(function) if p.name != "self"]
    required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    more = [p.name for p in parameters if p.kind == p.VAR_POSITIONAL]
    own = INSTANCES.get(owner, [])[:1]
    for attempt in range(400 if required or more else 8):
        names = [p.name for p in required] + more * chooser.randrange(3)
        # Most functions are content with the same value throughout.
        pool = [ORDINARY[attempt]] if attempt < len(ORDINARY) else ORDINARY + own
        args = [_parsed(chooser.choice(BY_NAME.get(name, pool))) for name in names]
        yield Call(function, (*([chooser.choice(_instances(owner))] if owner else []), *args))


def _calls(function, owner=None):
    if owner and not _instances(owner):
        return []
    chooser = random.Random(function)
    calls = _written().get(function, []) + _table_calls(function, chooser)
    calls = [call for call in calls if _works(call)]
    wanted = len(calls) + (1 if len(calls) > 5 else 4)
    for attempt, call in enumerate(_guessed_calls(function, owner, chooser)):
        if len(calls) >= wanted or (calls and attempt > 40):
            break
        calls += [call] * (call not in calls and _works(call))
    for name in unused_parameters(calls[-1]) if calls else ():
        sources = BY_NAME.get(name, ["True", "2", "0.5", "floats(3)"])
        tries = (chooser.choice(calls).with_keyword(name, _parsed(x)) for x in sources)
        calls += [call for call in tries if _works(call)][:1]
    return calls


@functools.cache
def _instances(owner):
    if owner in INSTANCES:
        return [parse(source) for source in INSTANCES[owner]]
    return valid_calls(owner)


def _state_calls(owner):
    """Reads and writes each attribute, unpickles, and uses the object that results."""
    calls, changed = [], []
    methods = [f"{owner}.{name}" for name in ("__call__", "step", "sample", "__repr__")]
    uses = next((valid_calls(name) for name in methods if name in subjects()), [])
    for instance in _instances(owner)[:1]:
        value = evaluate(instance)
        for name in dir(value):
            if name.startswith("_") or inspect.isroutine(inspect.getattr_static(value, name)):
                continue
            read = Call("getattr", (instance, repr(name)))
            calls.append(read)
            changed.append(Call("assigned", (instance, repr(name), read)))
        with contextlib.suppress(Exception):  # Not everything can be pickled.
            changed += [Call("restored", _source(value.__reduce_ex__(4)[:3]).args)] * 3
    calls += changed + [use._replace(args=(x, *use.args[1:])) for x in changed for use in uses[:1]]
    return [call for call in calls if _works(call)]
