"""Describes all that a user can reach without a leading underscore, one fact to a line.

Running this file writes public_api.txt anew.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import io
import pkgutil
import types
from pathlib import Path

import jiffy as jf
from jiffy import _cli, nn, optim
from jiffy.bench import _libraries, _reports, _suites
from jiffy.bench._suites.named.jobs import BENCHMARKS

SNAPSHOT = Path(__file__).with_name("public_api.txt")

# Special names are listed, since each version of Python adds some of its own to every class.
BINARY = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift"
OTHERS = """
    lt le eq ne gt ge hash neg pos abs invert round bool int float complex index format len iter
    reversed contains getitem setitem get enter exit copy deepcopy array_ufunc numpy_dtype
"""
OPERATORS = {f"__{side}{name}__" for name in BINARY.split() for side in ("", "r", "i")}
OPERATORS |= {f"__{name}__" for name in OTHERS.split()}
PROTOCOLS = {
    *("__call__", "__array__", "__array_namespace__", "__array_namespace_info__"),
    *("__dlpack__", "__dlpack_device__", "__arrow_c_array__", "__arrow_c_schema__"),
    *("__version__", "__array_api_version__", "__wrapped__"),
}


def is_public(name):
    return not name.startswith("_") or name in OPERATORS or name in PROTOCOLS


def is_ours(cls):
    return cls.__module__.partition(".")[0] == "jiffy"


def modules(package=jf):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if is_public(found.name):
            yield from modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def exports():
    """By path. `__all__` is not trusted, so that a stray import shows."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in list(modules())
        for name in sorted({*vars(module), *dir(module), *getattr(module, "__all__", ())})
        if is_public(name)
    }


def results():
    """Objects whose types have no public name, by the expression that gives one."""
    x, archive = jf.eye(2), io.BytesIO()
    jf.savez(archive, x)
    factorisations = ("eig", "eigh", "qr", "slogdet", "svd")
    uniques = ("unique_all", "unique_counts", "unique_inverse")
    return {
        **{f"jiffy.linalg.{name}()": getattr(jf.linalg, name)(x) for name in factorisations},
        **{f"jiffy.{name}()": getattr(jf, name)(x) for name in uniques},
        "jiffy.Array().flags": x.flags,
        "jiffy.compile()": jf.compile(abs),
        "jiffy.load('.npz')": jf.load(io.BytesIO(archive.getvalue())),
        "jiffy.nn.Module().load_state_dict()": nn.Module().load_state_dict({}),
        "jiffy.optim.cosine_decay()": optim.cosine_decay(1, 1),
        "jiffy.s_": jf.s_,
        "jiffy.tree.structure()": jf.tree.structure(x),
    }


def instances(cls):
    """Enough of them to show every attribute that the constructor sets."""
    special = {
        "Categorical": lambda: [cls([1.0])],
        "custom_vjp": lambda: [cls(abs)],
        "finfo": lambda: [cls(jf.float32)],
        "iinfo": lambda: [cls(jf.int32)],
        "MultiheadAttention": lambda: [cls(4, 4), cls(4, 4, kdim=2)],
        "Optimizer": list,
    }
    if cls.__name__ in special:
        return special[cls.__name__]()
    if issubclass(cls, optim.Optimizer):
        return [cls(jf.ones(1))]
    if not inspect.isfunction(cls.__init__):
        return []
    given = inspect.signature(cls).parameters.values()
    return [cls(*[4 for p in given if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD])]


def signature(function, is_method=False):
    """Names, kinds and defaults. Annotations are left out, and so is a private parameter."""
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    bare = [p.replace(annotation=p.empty) for p in parameters if not p.name.startswith("_")]
    return str(inspect.Signature(bare))


def constructor(cls):
    """Not by `inspect.signature(cls)`, whose answer for a built-in base varies with Python."""
    for method in (cls.__init__, cls.__new__):
        if inspect.isfunction(method):
            return signature(method, is_method=True)
    return cls.__text_signature__ if not issubclass(cls, BaseException) else None


def members(cls, named):
    """Its own, and those of its bases that have no public name."""
    described = {each for base in cls.__mro__[1:] if base in named for each in base.__mro__}
    return {
        name: member
        for base in reversed(cls.__mro__)
        if is_ours(base) and base not in described
        for name, member in vars(base).items()
        if is_public(name) and member is not None
    }


def describe_member(cls, name, member):
    if name in OPERATORS or isinstance(member, types.WrapperDescriptorType):
        return ""
    if isinstance(member, property) and member.fset:
        return " can be set"
    if not callable(value := getattr(cls, name)):
        return ""
    return signature(value, is_method=inspect.isfunction(member) or hasattr(member, "__objclass__"))


def describe_type(path, cls, named, samples):
    for base in cls.__mro__[1:-1]:
        if base in named or base.__module__ == "builtins" or base.__name__ == "Mapping":
            yield f"{path} derives from {named.get(base, base.__name__)}"
    if cls.__module__.startswith("jiffy.") and "._" in cls.__module__ and cls.__name__[0] != "_":
        yield f"{path} is pickled as {cls.__module__}.{cls.__name__}"
    if hasattr(cls, "_fields"):
        yield f"{path} unpacks as {', '.join(cls._fields)}"
    found = members(cls, named)
    yield from (f"{path}.{name}{describe_member(cls, name, found[name])}" for name in found)
    attributes = [name for each in samples for name in getattr(each, "__dict__", ())]
    yield from (f"{path}.{name}" for name in attributes if is_public(name))


def homes(exported):
    """The path under which each public class is described, where it has several."""
    named = {}
    for path, value in exported.items():
        is_namesake = isinstance(value, type) and path.endswith(f".{value.__name__}")
        if is_namesake and (value not in named or path == f"{value.__module__}.{value.__name__}"):
            named[value] = path
    return named


def describe_package():
    exported = exports()
    named = homes(exported)
    for path, value in exported.items():
        if isinstance(value, type) and named.get(value, path) != path:
            yield f"{path} is {named[value]}"
        elif isinstance(value, type):
            yield f"{path}{constructor(value) or ''}"
            if is_ours(value):
                yield from describe_type(path, value, named, instances(value))
        elif inspect.isroutine(value):
            yield f"{path}{signature(value)}"
        elif isinstance(value, jf.DType | float | None):
            yield f"{path} = {value}"
        else:
            yield path
    for expression, value in results().items():
        yield from describe_type(expression, type(value), named, [value])


def describe_command(parser, prefix="jiffy"):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield from describe_command(command, f"{prefix} {name}")
            continue
        for flag in action.option_strings or [action.dest.upper()]:
            takes_value = action.nargs != 0 and action.option_strings
            has_default = takes_value and action.default not in (None, [])
            default = f", by default {action.default}" if has_default else ""
            yield f"{prefix} {flag}{' VALUE' if takes_value else ''}{default}"
            yield from (f"{prefix} {flag} {choice}" for choice in action.choices or ())


def describe_bench_choices():
    """Those that argparse does not know, because a function checks them."""
    yield from (f"jiffy bench {name}" for name in BENCHMARKS)
    yield from (f"jiffy bench --suite {name}" for name in _suites.ALL_NAMES)
    yield from (f"jiffy bench --libraries {name}" for name in _libraries.LIBRARIES)
    yield from (f"jiffy bench --format {name}" for name in _reports.FORMATS)


def describe():
    command = {*describe_command(_cli._parser()), *describe_bench_choices()}
    return sorted(set(describe_package())) + sorted(command)


def split_call(line):
    """The path and the parameters of a line that has a signature, or else None."""
    for start in (i for i, letter in enumerate(line) if letter == "("):
        try:
            return line[:start], ast.parse(f"def f{line[start:]}: pass").body[0].args
        except SyntaxError:
            continue
    return None


def parameters_of(arguments):
    """Each one's name, default and kind, and the names that may be given by position."""
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    pairs = zip(positional + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True)
    found = {
        each.arg: (default and ast.unparse(default), each in arguments.posonlyargs)
        for each, default in pairs
    }
    found |= {"*": ("()", True)} if arguments.vararg else {}
    found |= {"**": ("{}", False)} if arguments.kwarg else {}
    return found, [each.arg for each in positional] + ["*"] * bool(arguments.vararg)


def extends(new, old):
    """Whether the signature `new` takes every call that `old` did, with the same meaning."""
    new, old = split_call(new), split_call(old)
    if not (new and old and new[0] == old[0]):
        return False
    (now, order), (before, old_order) = parameters_of(new[1]), parameters_of(old[1])
    return (
        order[: len(old_order)] == old_order
        and all(name in now and now[name][1] == kind for name, (_, kind) in before.items())
        and all(default in (None, now[name][0]) for name, (default, _) in before.items())
        and all(now[name][0] is not None for name in now if name not in before)
    )


@dataclasses.dataclass
class Difference:
    breaks: list[str]
    """The lines that no longer hold."""
    additions: list[str]


def compare(old, new):
    additions = sorted(set(new) - set(old))
    gone = sorted(set(old) - set(new))
    return Difference([x for x in gone if not any(extends(y, x) for y in additions)], additions)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in describe()), "utf-8")
