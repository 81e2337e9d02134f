"""The process that holds one library and answers the harness's requests."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from . import _suites, _timing, _wire
from ._adapters import Adapter, Unsupported
from ._memory import PeakMemory


class _Server:
    """One method for each request."""

    adapter: Adapter
    program: _timing.Program

    def load(self, adapter: str, device: str, threads: int) -> str:
        loaded: Adapter = importlib.import_module(adapter, __package__).ADAPTER
        self.adapter = loaded
        loaded.set_threads(threads)
        if loaded.set_device is not None:
            loaded.set_device(device)
        elif device != "cpu":
            raise Unsupported("it runs on the CPU alone")
        return loaded.description

    def prepare(self, suite: str, case: str, inputs: dict[str, Any]) -> dict[str, Any]:
        """Makes the case and its first call, and gives the results to check."""
        self.prepare_empty_loop()  # Frees the last case's arrays.
        loaded = _suites.load(suite)
        self.adapter.set_float64(loaded.float64)
        self.program = program = loaded.program(self.adapter, case, inputs)
        timer = _timing.timer_for(program, program.variables())
        memory = PeakMemory()
        seconds = timer.timeit(1)
        return {
            "first_call": seconds if program.first_call is None else program.first_call,
            "peak_bytes": memory.rise(),
            "results": program.results(),
        }

    def prepare_empty_loop(self) -> None:
        self.program = _timing.Program("pass", dict, dict)

    def calibrate(self, block_seconds: float, warmup: int = 0) -> int:
        if warmup:
            _timing.time_block(self.program, warmup)
        return _timing.calibrate(self.program, block_seconds)

    def time(self, calls: int) -> float:
        seconds = _timing.time_block(self.program, calls)
        self.program = _timing.knowing(self.program, seconds)
        return seconds

    def time_single_calls(self, calls: int) -> list[float]:
        return _timing.time_single_calls(self.program, calls)

    def kernel_share(self, calls: int) -> float:
        """The fraction of some calls' time that Jiffy's profiler finds inside kernels."""
        calls = min(calls, self.program.longest_run)
        timer = _timing.timer_for(self.program, self.program.variables())
        timer.timeit(self.program.shortest_lead_in)
        with self.adapter.namespace.profile() as profile:
            timer.timeit(calls)
        return min(1.0, float(profile.kernel_seconds) / max(float(profile.seconds), 1e-12))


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
        except Unsupported as error:
            reply = _wire.encode({"unsupported": str(error)})
        except ModuleNotFoundError as error:
            reply = _wire.encode({"error": str(error), "missing": error.name})
        except Exception as error:
            text = str(error).strip()
            # MXNet's messages are tracebacks, which end with the cause.
            cause = text.splitlines()[-1] if text.startswith("Traceback") else text
            reply = _wire.encode({"error": f"{type(error).__name__}: {cause}"})
        _timing.wait_until_idle()
        replies.write(reply)
        replies.flush()
