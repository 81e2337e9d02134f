"""An expression is a `Call`, or a string of source that is never taken apart."""

import ast
import functools
from typing import NamedTuple

from bad_arguments import values

_BRACKETS = {"list_of": "[{}]", "tuple_of": "({},)"}
_WHOLE = ("floats", "integers", "ragged", "generator", "network", "profiled", "pickle.loads")


class Call(NamedTuple):
    function: "Call | str"
    args: tuple = ()
    keywords: tuple = ()  # of (name, expression)

    def __str__(self):
        parts = [str(arg) for arg in self.args]
        parts += [f"{k}={v}" if k.isidentifier() else f"**{{{k!a}: {v}}}" for k, v in self.keywords]
        if parts and not self.keywords and self.function in _BRACKETS:
            return _BRACKETS[self.function].format(", ".join(parts))
        return f"{self.function}({', '.join(parts)})"

    def with_keyword(self, name, value):
        return self._replace(keywords=tuple((dict(self.keywords) | {name: value}).items()))


def parse(source):
    def convert(node):
        if isinstance(node, ast.List | ast.Tuple):
            maker = "list_of" if isinstance(node, ast.List) else "tuple_of"
            return Call(maker, tuple(map(convert, node.elts)))
        if not isinstance(node, ast.Call) or ast.unparse(node.func) in _WHOLE:
            return ast.unparse(node)
        keywords = tuple((keyword.arg, convert(keyword.value)) for keyword in node.keywords)
        return Call(convert(node.func), tuple(map(convert, node.args)), keywords)

    return convert(ast.parse(source, mode="eval").body)


def parts_of(call):
    """Each argument at any depth, with a function that gives `call` with another in its place."""

    def within(part, put):
        if isinstance(part, Call):
            for inner, replace in parts_of(part):
                yield inner, lambda new, replace=replace: put(replace(new))

    def with_argument(position, new):
        return call._replace(args=(*call.args[:position], new, *call.args[position + 1 :]))

    places = [(arg, functools.partial(with_argument, i)) for i, arg in enumerate(call.args)]
    places += [(arg, functools.partial(call.with_keyword, name)) for name, arg in call.keywords]
    for part, put in places:
        yield part, put
        yield from within(part, put)
    if isinstance(call.function, Call):
        yield call.function, lambda new: call._replace(function=new)
        yield from within(call.function, lambda new: call._replace(function=new))


@functools.cache
def _compiled(source):
    return compile(source, "<argument>", "eval")


def evaluate(expression):
    """A new value, which is also listed in `values.made` with all its parts."""
    if isinstance(expression, Call):
        value = prepare(expression)()
    else:
        value = eval(_compiled(expression), vars(values))
    values.made.append(value)
    return value


def prepare(call):
    """Evaluates the arguments, and gives a function of none that makes the call."""
    function = evaluate(call.function)
    args = [evaluate(arg) for arg in call.args]
    keywords = {name: evaluate(arg) for name, arg in call.keywords}
    return functools.partial(function, *args, **keywords)
