"""What each instruction of a function can read or write, for the audit that `compile` makes.

An instruction that is not listed here keeps the function eager.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any

# An action of binding/compile/audit.cpp, a name or other detail, and where in the frame's array of
# variables and stack its operands lie.
Step = tuple[str, Any, tuple[int, ...]]

_VERSION = sys.version_info[:2]

# These only move references about, or build something new without looking into its parts.
_INERT = """
    BUILD_INTERPOLATION BUILD_LIST BUILD_SLICE BUILD_STRING BUILD_TEMPLATE BUILD_TUPLE CACHE
    CHECK_EXC_MATCH CLEANUP_THROW COPY COPY_FREE_VARS DELETE_FAST END_FOR END_SEND EXTENDED_ARG
    JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD KW_NAMES LIST_APPEND LIST_TO_TUPLE
    LOAD_ASSERTION_ERROR LOAD_CLOSURE LOAD_COMMON_CONSTANT LOAD_CONST LOAD_FAST LOAD_FAST_AND_CLEAR
    LOAD_FAST_BORROW LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST
    LOAD_SMALL_INT MAKE_CELL NOP NOT_TAKEN POP_EXCEPT POP_ITER POP_JUMP_BACKWARD_IF_NONE
    POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE
    POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_TOP PUSH_EXC_INFO PUSH_NULL RERAISE RESUME
    RETURN_GENERATOR SET_FUNCTION_ATTRIBUTE STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST
    SWAP WITH_EXCEPT_START BUILD_CONST_KEY_MAP
    INTRINSIC_LIST_TO_TUPLE INTRINSIC_STOPITERATION_ERROR
"""

# For each action, its operands by their depth in the stack, and the instructions.
_ACTIONS = [
    ("global", (), "LOAD_GLOBAL"),
    ("set_global", (1,), "STORE_GLOBAL"),
    ("attribute", (1,), "LOAD_ATTR LOAD_METHOD IMPORT_FROM"),
    ("super", (3, 1), "LOAD_SUPER_ATTR"),
    ("set_attribute", (1, 2), "STORE_ATTR"),
    ("delete", (1,), "DELETE_ATTR"),
    ("item", (2, 1), "BINARY_SUBSCR"),
    ("slice", (3, 2, 1), "BINARY_SLICE"),
    ("set_item", (2, 1, 3), "STORE_SUBSCR"),
    ("edit", (2, 1), "DELETE_SUBSCR"),
    ("edit", (3, 2, 1, 4), "STORE_SLICE"),
    ("contains", (1, 2), "CONTAINS_OP"),
    ("is", (2, 1), "IS_OP"),
    ("type", (1,), "BEFORE_WITH LOAD_SPECIAL MATCH_MAPPING MATCH_SEQUENCE"),
    ("length", (1,), "GET_LEN"),
    (
        "truth",
        (1,),
        """TO_BOOL UNARY_NOT JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP POP_JUMP_IF_FALSE
        POP_JUMP_IF_TRUE POP_JUMP_FORWARD_IF_FALSE POP_JUMP_FORWARD_IF_TRUE
        POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_TRUE""",
    ),
    (
        "items",
        (1,),
        """GET_ITER GET_YIELD_FROM_ITER FOR_ITER UNPACK_SEQUENCE UNPACK_EX LIST_EXTEND DICT_MERGE
        DICT_UPDATE SET_UPDATE SET_ADD UNARY_POSITIVE UNARY_NEGATIVE UNARY_INVERT
        INTRINSIC_UNARY_POSITIVE""",
    ),
    ("items", (2,), "SEND MAP_ADD"),
    ("values", (1,), "FORMAT_SIMPLE CONVERT_VALUE"),
    ("values", (2, 1), "COMPARE_OP FORMAT_WITH_SPEC MATCH_KEYS"),
    ("everything", (3, 2), "MATCH_CLASS"),
    ("function", (1,), "MAKE_FUNCTION"),
    ("import", (2,), "IMPORT_NAME"),
    ("return", (1,), "RETURN_VALUE"),
    ("yield", (1,), "YIELD_VALUE"),
    ("return", (), "RETURN_CONST"),
]
_SIMPLE = {name: (action, depths) for action, depths, names in _ACTIONS for name in names.split()}
_ON_CELLS = {"LOAD_DEREF": "cell", "STORE_DEREF": "set_cell", "DELETE_DEREF": "delete"}
_ENDS = "RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE JUMP_FORWARD JUMP_BACKWARD"
_LAST = frozenset([*_ENDS.split(), "JUMP_BACKWARD_NO_INTERRUPT"])
_PASSED = frozenset([*_INERT.split(), *(["CALL"] if _VERSION == (3, 11) else [])])  # after PRECALL
_JUMPS = frozenset(dis.hasjrel)
_UNSUPPORTED = {
    "LOAD_BUILD_CLASS": "it defines a class",
    "DELETE_GLOBAL": "it deletes a global",
}


def _action(instruction: dis.Instruction, previous: tuple[str, Any]) -> Step | None:
    """A step, but with its operands by their depth in the stack.

    `previous` is the name of the instruction before it, and its constant, which lists keywords.
    """
    name, count = instruction.opname, instruction.arg or 0
    if name.startswith("CALL_INTRINSIC"):
        name = instruction.argrepr
    if name in _PASSED:
        return None
    if name in _SIMPLE:
        action, depths = _SIMPLE[name]
        return action, instruction.argval, depths
    match name:
        case "BINARY_OP":
            symbol = instruction.argrepr
            return "item" if symbol == "[]" else "operate", symbol.endswith("="), (2, 1)
        case "PRECALL" | "CALL":  # Of the first two operands, one is null or the second is `self`.
            keywords = len(previous[1]) if previous[0] == "KW_NAMES" else 0
            return "call", keywords, (*range(count + 2, 0, -1),)
        case "CALL_KW":
            return "call", len(previous[1]), (*range(count + 3, 1, -1),)
        case "CALL_FUNCTION_EX":
            has_keywords = bool(count & 1) or _VERSION >= (3, 14)
            return "call_packed", None, (*range(3 + has_keywords, 0, -1),)
        case "RAISE_VARARGS":
            return "raise", None, (*range(count, 0, -1),)
        case "BUILD_SET":
            return "items", None, (*range(count, 0, -1),)
        case "BUILD_MAP":
            return "items", None, (*range(2 * count, 0, -2),)
        case "FORMAT_VALUE":
            return "values", None, (2, 1) if count & 4 else (1,)
    return "refuse", _UNSUPPORTED.get(name, f"it runs the instruction {name}"), ()


def stack_depths(at: dict[int, dis.Instruction], handlers: Any, flags: int) -> dict[int, int]:
    """The depth of the stack before each instruction that can be reached."""
    following = dict(pairwise(at))
    is_resumed = flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    depths: dict[int, int] = {}
    waiting = [(0, 1 if is_resumed and _VERSION < (3, 13) else 0)]
    waiting += [(handler.target, handler.depth + 1 + handler.lasti) for handler in handlers]
    while waiting:
        offset, depth = waiting.pop()
        if offset in depths:
            continue
        depths[offset] = depth
        opcode, arg = at[offset].opcode, at[offset].arg
        if opcode in _JUMPS:
            waiting.append((at[offset].argval, depth + dis.stack_effect(opcode, arg, jump=True)))
        if at[offset].opname not in _LAST:
            waiting.append((following[offset], depth + dis.stack_effect(opcode, arg, jump=False)))
    return depths


def _runs_users_code(handler: Any, handlers: Any, at: dict[int, dis.Instruction]) -> bool:
    """The interpreter's own handlers tidy up, as after a comprehension, and then raise again."""
    seen = set()
    while handler is not None and handler not in seen:
        if at[handler.target].opname == "PUSH_EXC_INFO":
            return True
        seen.add(handler)
        target = handler.target
        handler = next((outer for outer in handlers if outer.start <= target < outer.end), None)
    return False


def _familiarity(file: str) -> int:
    """0 for Jiffy's code, 1 for other libraries', and 2 for the user's."""
    if file.startswith(os.path.dirname(__file__) + os.sep):
        return 0
    is_standard = file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen "))
    return 1 if is_standard or "site-packages" in file else 2


@lru_cache(maxsize=2048)
def decode(code: CodeType, file: str) -> tuple[tuple[Step | None, ...], bytes, int]:
    """For each unit of code, its step and whether a handler covers it; and whose code it is.

    Code objects that differ only in their file are equal, so that is part of the key.
    """
    bytecode = dis.Bytecode(code)
    at = {instruction.offset: instruction for instruction in bytecode}
    handlers = bytecode.exception_entries  # type: ignore[attr-defined]
    depths = stack_depths(at, handlers, code.co_flags)
    base = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    steps: list[Step | None] = [None] * (len(code.co_code) // 2)
    first = 0
    previous: tuple[str, Any] = "", None
    for offset, instruction in at.items():
        name = instruction.opname
        if name == "EXTENDED_ARG":
            continue
        step: Step | None = None
        if offset not in depths:
            pass
        elif name in _ON_CELLS:
            value = (base + depths[offset] - 1,) if name == "STORE_DEREF" else ()
            step = _ON_CELLS[name], instruction.argval, (instruction.arg or 0, *value)
        elif step := _action(instruction, previous):
            step = *step[:2], tuple(base + depths[offset] - depth for depth in step[2])
        is_constant = name in ("KW_NAMES", "LOAD_CONST")
        previous = name, code.co_consts[instruction.arg or 0] if is_constant else None
        # Python 3.11 reports an instruction at its first prefix.
        steps[first : offset // 2 + 1] = [step] * (offset // 2 + 1 - first)
        first = offset // 2 + 1

    handled = bytearray(len(steps))
    for handler in handlers:
        if _runs_users_code(handler, handlers, at):
            handled[handler.start // 2 : handler.end // 2] = b"\1" * (
                (handler.end - handler.start) // 2
            )
    return tuple(steps), bytes(handled), _familiarity(file)
