"""Short ways to write an entry."""

import operator

import numpy as np

from op_table import samples
from op_table.dtypes import INTEGRAL, boolean, floating, numeric, position
from op_table.entry import Elementwise, Op
from op_table.samples import BAD_AXES, LARGE_AXES, along, refusals

REAL = (-3, 3)
POSITIVE = (0.25, 3)
UNIT = (-0.9, 0.9)
KEEP = {"keepdims": True}

APPROXIMATE = {"result": floating, "ulps": 4}  # test_accuracy.py has the tight bounds.
PREDICATE = {"result": boolean, "differentiable": False}
BITWISE = {"dtypes": INTEGRAL, "differentiable": False}
SHIFT = {**BITWISE, "result": numeric}
POWER = {"result": numeric, "ulps": 4, "takes_exponent": True}
SUMMED = {"ulps": 32, "signed_zeros": False}
LOCATING = {"result": position, "differentiable": False}
STATISTIC = {"result": floating, **SUMMED}
CONSTANT = {"differentiable": False}


def elementwise(name, reference, domains, symbol=None, alias=None, **fields):
    """`symbol` names the op in the `operator` module."""
    return Elementwise(
        name,
        reference or getattr(np, name),
        samples.elementwise_shapes,
        domains=domains,
        aliases=(alias,) if alias else (),
        operator=symbol and getattr(operator, symbol),
        in_place=symbol and getattr(operator, "i" + symbol.rstrip("_"), None),
        refuse=samples.elementwise_refusals(len(domains)),
        **fields,
    )


def unary(name, reference=None, *, domain=REAL, **fields):
    return elementwise(name, reference, (domain,), **fields)


def binary(name, reference=None, *, domains=(REAL, REAL), **fields):
    return elementwise(name, reference, domains, **fields)


def op(name, generate, refuse=None, *, reference=None, large=None, **fields):
    reference = reference or operator.attrgetter(name)(np)
    return Op(name, reference, generate, refuse=refuse, generate_large=large, **fields)


def reduction(name, generate, *bad, large=None, **fields):
    return op(name, generate, refusals(*BAD_AXES, *bad), large=large or along(LARGE_AXES), **fields)
