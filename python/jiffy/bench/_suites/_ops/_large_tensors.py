"""`--int64-tensor`: arrays of 2**32 elements, which no 32-bit position can span."""

from __future__ import annotations

from ..._memory import available_bytes

ELEMENTS = 2**32

# Two operands, a cotangent, a result and two gradients.
_ARRAYS = 6
_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "int32": 4, "float64": 8, "int64": 8}


def size_for(small: tuple[int, ...]) -> tuple[int, ...]:
    return (ELEMENTS // small[1], small[1])


def lack_of_memory(dtype: str) -> str:
    """Why one more library cannot hold a case, or "" if it can."""
    needed, available = _ARRAYS * ELEMENTS * _BYTES[dtype], available_bytes()
    if needed <= available:
        return ""
    return (
        f"tensors of 2**32 {dtype} need {needed / 2**30:.0f} GiB for each library, "
        f"and {available / 2**30:.0f} GiB are available"
    )
