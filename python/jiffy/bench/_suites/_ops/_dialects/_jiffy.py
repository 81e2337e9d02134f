"""Jiffy, whose spellings are the ops themselves."""

from __future__ import annotations

from typing import Any

from ...._adapters import Adapter
from . import Dialect


def dialect(adapter: Adapter) -> Dialect:
    jf = adapter.namespace
    jf.random.seed(0)

    def pull(function: Any, primals: list[Any], cotangents: list[Any]) -> Any:
        outputs, pullback = jf.vjp(function, *primals)
        return outputs, pullback(cotangents)

    return Dialect(pull=pull, draws_as_jiffy=True)
