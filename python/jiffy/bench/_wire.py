"""Messages between the harness and a worker, one line of JSON each.

Not pickle: the two ends may have different versions of Python and NumPy.
"""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=_pack).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    message: dict[str, Any] = json.loads(line, object_hook=_unpack)
    if not isinstance(message, dict):
        raise ValueError("a message is a JSON object")
    return message


def _pack(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(f"cannot send a {type(value).__name__}")
    data = base64.b64encode(array.tobytes()).decode()
    return {"$array": data, "dtype": array.dtype.str, "shape": array.shape}


def _unpack(fields: dict[str, Any]) -> Any:
    if "$array" not in fields:
        return fields
    data = base64.b64decode(fields["$array"])
    return np.frombuffer(data, fields["dtype"]).reshape(fields["shape"]).copy()
