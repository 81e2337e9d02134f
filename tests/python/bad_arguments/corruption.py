"""Spoils a valid call. Most changes suit the argument's type, and so get past the first check."""

import functools

import jiffy as jf
from bad_arguments.expressions import Call, evaluate, parts_of
from bad_arguments.subjects import unused_parameters

DTYPES = list(jf.__array_namespace_info__().dtypes()) + ["float16", "bfloat16"]  # noqa: RUF005

INTEGERS = [
    *("0", "1", "-1", "2", "-2", "7", "63", "64", "65", "-65", "256", "True"),
    *("2**31 - 1", "2**31", "-2**31", "-2**31 - 1", "2**32", "2**32 + 1", "2**40", "2**53 + 1"),
    *("2**60", "2**61", "2**62", "-2**62", "2**62 + 1", "2**63 - 2", "2**63 - 1", "2**63 - 1"),
    *("-2**63 + 1", "-2**63", "-2**63", "2**63", "-2**63 - 1", "2**64 - 1", "2**64", "10**30"),
    *("-10**400", "np.uint64(2**64 - 1)", "np.int8(-128)", "jf.array(-2**63)"),
    *("raising('__index__')", "answering('__index__', 2**63 - 1)", "answering('__index__', 0.5)"),
]
FLOATS = [
    *("nan", "inf", "-inf", "0.0", "-0.0", "0.5", "-1.5", "1e-320", "1e19", "-1e19", "1e39"),
    *("1e308", "-1e308", "2.0**63", "1j", "complex(nan, inf)", "np.float16('inf')"),
    *("np.longdouble(1)", "raising('__float__')", "answering('__float__', 'text')"),
    "fractions.Fraction(1, 3)",
]
TEXTS = [
    *("''", "'text'", r"'\udc80'", r"'a\0b'", "'%s%n{0}'", "'é' * 5000", "b'ab'", r"b'\xff\0'"),
    *("np.str_('a')", "raising('__str__', str, 'C')", "raising('__hash__', str, 'C')"),
    *("'...,...->...'", "'ii->ii'", "'float8'", "'>f4'", "'9' * 30", "'.2000000000f'"),
]
CONTAINERS = [
    *("()", "[]", "dict()", "[[]]", "[[], [1]]", "[1, [2]]", "[None]", "{1, 2}", "{1: 2, 'a': 3}"),
    *("(1,) * 64", "(1,) * 65", "(0,) * 300", "[1] * 65", "(None,) * 65", "(-1, -1)", "range(3)"),
    *("tuple(range(64))", "(2**40, 2**40)", "(0, 2**62)", "(2**62, 0)", "(2**31, 2**31, 0)"),
    *("(2**63 - 1, 2**63 - 1)", "(-2**63, -2**63)", "[2**63, -1]", "[nan, inf]", "iter([1, 2])"),
    *("looped([0], 0)", "looped([0, 1], 0, 1)", "looped([1.0, 0], 1)", "looped(dict(), 'a', 'b')"),
    *("(looped([0], 0),)", "DEEP_LIST", "DEEP_DICT", "DEEP_TUPLE", "LIST_64", "LIST_65"),
    *("[Unwilling()]", "(1, Unwilling())", "{nan: 1, 0.5: 2}", r"{'\udc80': floats(3)}"),
    *("Miscounted([1, 2], 5)", "Miscounted([1, 2], 0)", "Miscounted([1], 2**62)"),
    *("Miscounted([1], -1)", "Miscounted([1] * 70, 1)", "map(refuse, [1])", "Pair(1, 2)"),
    *("tuple.__new__(Pair, [1, 2, 3])", "half_made(Record(1))", "collections.deque([1.0])"),
    *("collections.defaultdict(refuse, a=1.0)", "collections.OrderedDict(a=floats(3))"),
]
ARRAYS = [
    *("floats()", "floats(0)", "floats(1)", "floats(3, 0)", "floats(0, 3)", "integers()"),
    *("integers(0)", "integers(3)", "floats(3, 3)", "jf.array(True)", "jf.ones((1,) * 64)"),
    *("jf.zeros((1,) * 64, 'int8')", "jf.empty((0,) * 64)", "jf.full(3, 2**63 - 1)"),
    *("jf.full(3, -2**63)", "jf.full(3, 2**62)", "jf.full(3, 2**64 - 1, 'uint64')"),
    *("np.array([None])", "np.array(['a'])", "np.zeros(2, 'i1,f4')", "np.zeros(2, 'M8[s]')"),
    *("np.ma.ones(3)", "bytearray(3)", "memoryview(b'abcd')[::-2]", "released()", "ragged()"),
    *("ragged(3)", "ragged(0)", "ragged()[:0]", "escaped_row()", "raising('__array__')"),
    *("answering('__array__', [1])", "answering('__dlpack__', 1)", "floats(3).__dlpack__()"),
    "answering('__arrow_c_array__', ragged().__arrow_c_array__()[::-1])",
]
OTHERS = [
    *("None", "None", "...", "NotImplemented", "object()", "object", "float", "jf.Array", "jf"),
    *("jf.int8", "jf.complex64", "jf.bool", "jf.RAGGED", "np.floating", "np.dtype('O')", "refuse"),
    *("first", "slice(None, None, -2**63)", "slice(2**70, 0.5)", "Unwilling()", "Secretive()"),
    *("generator()", "network()", "looped_module()", "jf.nn.Module()", "half_made(network())"),
    *("answering('read', 5)", "answering('write', -1)", "answering('__fspath__', 5)"),
]
ANYTHING = INTEGERS + FLOATS + TEXTS + CONTAINERS + ARRAYS + OTHERS

# In these, {} stands for the valid argument.
AWKWARD_ARRAYS = [
    *(f"jf.astype({{}}, {dtype!r})" for dtype in DTYPES),
    *(f"strided({{}}, {step})" for step in (0, 3, 8, -8)),
    *(f"holding({{}}, {value})" for value in ("nan", "inf", "-inf", "-1", "0")),
    *(f"holding({{}}, {value}, 'int64')" for value in ("2**63 - 1", "-2**63", "2**62", "2**31")),
    *(f"resized({{}}, {axis}, {n})" for axis in (0, -1) for n in (0, 1, 70)),
    *(f"hollow({{}}, {axis}, 2**{n})" for axis in (0, -1) for n in (40, 59)),
    *(f"of_rank({{}}, {rank})" for rank in (9, 62, 63, 64)),
    *(f"escaped({transform}, {{}})" for transform in ("jf.grad", "jf.vmap")),
    *(f"wild_strides({{}}, {stride})" for stride in ("2**63 - 16", "-2**63")),
    *("holding({}, 2**64 - 1, 'uint64')", "holding({}, 1e308, 'float64')", "wild_bools({})"),
    *("reversed_strides({})", "unaligned({})", "big_endian({})", "read_only({})", "as_ragged({})"),
    *("jf.transpose({})", "memoryview({})", "jf.Array.tolist({})", "[{}]"),
]
VAST_ARRAYS = [f"vast({{}}, {axis}, 2**{n})" for axis in (0, -1) for n in (40, 62)]
AWKWARD_SEQUENCES = [
    *("{} * 2", "{} * 33", "{}[:-1]", "{}[::-1]", "iter({})", "looped(list({}), -1)", "[{}]"),
    *("Miscounted({}, 1)", "Miscounted({}, 9)", "raising('__iter__', list, {})"),
    *("answering('__len__', 9, tuple, {})", "answering('__iter__', iter([0] * 9), list, {})"),
]
AWKWARD_OBJECTS = ["half_made({})", "[{}]", "type({})"]

KEYWORDS = ["", "self", "x", "a", "out", "axis", "args", "\udc80", "out\0", "é"]
TRANSFORMS = [
    f"under_{name}" for name in ["vjp", "jvp", "vmap", "empty_vmap", "ragged_vmap", "compile"]
]


@functools.cache
def _type_of(expression):
    try:
        return type(evaluate(expression))
    except Exception:
        return object


def _replacement(part, chooser):
    kind = _type_of(part)
    luck = chooser.random()
    if luck < 0.04:
        return Call("Vandal", (part,))
    if luck < 0.3:
        return chooser.choice(ANYTHING)
    if kind is jf.Array:
        pool = VAST_ARRAYS if luck < 0.31 else ARRAYS if luck < 0.4 else AWKWARD_ARRAYS
    elif kind is jf.Ragged:
        pool = [f"jf.Ragged.from_list([{x.format('floats(2, 3)')}] * 2)" for x in AWKWARD_ARRAYS]
    elif kind in (list, tuple):
        pool = AWKWARD_SEQUENCES if luck < 0.7 else CONTAINERS
    else:
        by_type = {int: INTEGERS, bool: INTEGERS, float: FLOATS, str: TEXTS, dict: CONTAINERS}
        pool = by_type.get(kind, AWKWARD_OBJECTS if luck < 0.6 else ANYTHING)
    return chooser.choice(pool).replace("{}", f"({part})")


def _spoil_signature(call, chooser):
    names = unused_parameters(call)
    if names and chooser.random() < 0.85:
        pool = chooser.choice([INTEGERS, INTEGERS, FLOATS, ANYTHING, ANYTHING])
        value = chooser.choice(pool)
        return call.with_keyword(chooser.choice(names), value)
    return chooser.choice(
        [
            call.with_keyword(chooser.choice(KEYWORDS), chooser.choice(ANYTHING)),
            call._replace(args=call.args[:-1]),
            call._replace(args=(*call.args, chooser.choice(ANYTHING))),
        ]
    )


@functools.lru_cache(64)
def _places(call):
    return list(parts_of(call))


def _spoil_once(call, chooser):
    places = _places(call)
    if not places or chooser.random() < (0.25 if unused_parameters(call) else 0.04):
        return _spoil_signature(call, chooser)
    part, put = chooser.choice(places)
    if isinstance(part, Call) and "jf." in str(part.function) and chooser.random() < 0.5:
        return put(_spoil_signature(part, chooser))
    new = _replacement(part, chooser)
    spoilt = put(new)
    # Operands must often agree, so its like are sometimes spoilt in the same way.
    if isinstance(new, str) and chooser.random() < 0.3:
        for other, _ in places:
            if other is not part and other in spoilt.args and _type_of(other) is _type_of(part):
                same = new.replace(f"({part})", f"({other})")
                spoilt = spoilt._replace(args=tuple(same if x is other else x for x in spoilt.args))
    return spoilt


def spoil(call, chooser):
    for _ in range(chooser.choice([1, 1, 2])):
        call = _spoil_once(call, chooser)
    if chooser.random() < 0.2:
        call = call._replace(function=Call(chooser.choice(TRANSFORMS), (call.function,)))
    return call
