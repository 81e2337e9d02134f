"""The table that the audit reads a frame's stack by, checked on the standard library's code."""

import argparse
import asyncio.tasks
import dataclasses
import dis
import inspect
import tarfile
import types

import pytest

from jiffy import _bytecode


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


@pytest.mark.parametrize("module", [argparse, asyncio.tasks, dataclasses, tarfile])
def test_operands_lie_within_the_stack_and_a_return_leaves_it_empty(module):
    for code in code_objects(compile(inspect.getsource(module), "file", "exec")):
        bytecode = dis.Bytecode(code)
        at = {instruction.offset: instruction for instruction in bytecode}
        depths = _bytecode.stack_depths(at, bytecode.exception_entries, code.co_flags)
        assert {depths[i] for i in depths if at[i].opname == "RETURN_VALUE"} <= {1}, code
        variables = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
        for step in filter(None, _bytecode.decode(code, "file")[0]):
            assert all(0 <= slot < variables + code.co_stacksize for slot in step[2]), code
