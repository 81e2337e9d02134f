"""The process that holds one library and answers the harness's requests."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from . import _suites, _timing, _wire
from ._adapters import Adapter


class _Server:
    """One method for each request."""

    adapter: Adapter
    program: _timing.Program

    def load(self, adapter: str) -> str:
        loaded: Adapter = importlib.import_module(adapter, __package__).ADAPTER
        self.adapter = loaded
        return loaded.description

    def prepare(self, suite: str, case: str, inputs: dict[str, Any]) -> dict[str, Any]:
        loaded = _suites.load(suite)
        self.adapter.set_float64(loaded.float64)
        self.program = loaded.program(self.adapter, case, inputs)
        return self.program.results()

    def prepare_empty_loop(self) -> None:
        self.program = _timing.Program("pass", dict, dict)

    def calibrate(self, block_seconds: float) -> int:
        return _timing.calibrate(self.program, block_seconds)

    def time(self, calls: int) -> float:
        return _timing.time_block(self.program, calls)


def serve() -> None:
    """Answer requests until the harness closes the pipe or ends."""
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    server = _Server()
    for line in sys.stdin.buffer:
        request = _wire.decode(line)
        try:
            reply = _wire.encode({"value": getattr(server, request.pop("request"))(**request)})
        except ModuleNotFoundError as error:
            reply = _wire.encode({"error": str(error), "missing": error.name})
        except Exception as error:
            reply = _wire.encode({"error": f"{type(error).__name__}: {error}"})
        _timing.wait_until_idle()
        replies.write(reply)
        replies.flush()
