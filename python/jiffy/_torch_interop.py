"""What happens when PyTorch meets a Jiffy array. Imported only once it does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from jiffy import _core

# The methods behind a tensor's binary operators. Declining them leaves `t + x` to Jiffy, so that it
# gives what `x + t` does.
_OPERATORS = {
    *("add", "sub", "mul", "div", "remainder", "pow", "matmul", "eq", "ne", "lt", "le", "gt", "ge"),
    *("__floordiv__", "__and__", "__or__", "__xor__", "__lshift__", "__rshift__"),
    *("__eq__", "__ne__"),
}


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, replace) for item in value]
    if isinstance(value, tuple):
        return tuple(_replaced(item, replace) for item in value)
    if isinstance(value, slice):
        return slice(*_replaced((value.start, value.stop, value.step), replace))
    return replace(value)


def run_function(
    function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """`Array.__torch_function__`: calls PyTorch's function with tensors in place of arrays."""
    torch, name = sys.modules.get("torch"), getattr(function, "__name__", "")
    is_method = getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase."))
    if torch is None or (is_method and name in _OPERATORS and len(args) == 2 and not kwargs):
        return NotImplemented
    kwargs = kwargs or {}
    leaves: list[Any] = []
    _replaced((args, kwargs), leaves.append)
    # Autograd would not know if Jiffy later wrote to a value that it had saved.
    may_save = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in leaves)

    def as_tensor(x: Any) -> Any:
        return torch.from_dlpack(x, copy=may_save or None) if isinstance(x, _core.Array) else x

    writes_first = kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
    targets: list[Any] = []
    _replaced((kwargs.get("out"), args[:1] if writes_first else ()), targets.append)
    if any(isinstance(x, _core.Array) for x in targets):
        raise TypeError(f"{name}: to let PyTorch write to a Jiffy array, pass torch.as_tensor(x)")
    args, kwargs = _replaced((args, kwargs), as_tensor)
    return function(*args, **kwargs)


def pinned(tensor: Any) -> Any:
    """An alias of the tensor whose memory stays where it is. Only `numpy()` sees to that."""
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        return tensor
    try:
        alias = tensor.detach()
        (alias.view(torch.int16) if alias.dtype == torch.bfloat16 else alias).numpy()
    except (RuntimeError, TypeError):  # It is not plain memory on the CPU, as DLPack will say.
        return tensor
    return alias
