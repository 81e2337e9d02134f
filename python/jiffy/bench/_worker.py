"""The process that holds one library, and the messages between it and the harness.

A message is one line of JSON. Not pickle: the two ends may have different versions of Python and
NumPy. For the same reason, all that a worker imports keeps to Python 3.9.
"""

import base64
import contextlib
import ctypes
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import _adapters, _suites
from ._machine import kernel_fact
from ._program import Program

# The kernel adds up other threads' time at its tick, which can be as long as 10 ms.
_QUIET_SECONDS = 0.01
# Intel's OpenMP, the most patient, spins for 200 ms unless it is told otherwise.
_LONGEST_SPIN_SECONDS = 0.5


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(_pack(message)).encode() + b"\n"


def decode(line: bytes) -> dict[str, Any]:
    if not isinstance(message := json.loads(line, object_hook=_unpack), dict):
        raise ValueError("a message is a JSON object")
    return message


def _pack(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _pack(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_pack(item) for item in value]
        # Many functions take a list for something else than a tuple.
        return items if isinstance(value, list) else {"$tuple": items}
    if value is None or isinstance(value, (str, int, float)):
        return value
    if (array := np.asarray(value)).dtype.hasobject:
        raise TypeError(f"cannot send a {type(value).__name__}")
    data = base64.b64encode(array.tobytes()).decode()
    return {"$array": data, "dtype": array.dtype.str, "shape": array.shape}


def _unpack(fields: dict[str, Any]) -> Any:
    if "$array" in fields:
        data = base64.b64decode(fields["$array"])
        return np.frombuffer(data, fields["dtype"]).reshape(fields["shape"]).copy()
    return tuple(fields["$tuple"]) if "$tuple" in fields else fields


class _Server:
    """One method for each request. Any other request goes to the program."""

    def load(self, adapter: str, device: str, threads: int) -> str:
        self.adapter = loaded = _adapters.load(adapter)
        loaded.set_threads(threads)
        if loaded.set_device is not None:
            loaded.set_device(device)
        elif device != "cpu":
            raise _adapters.Unsupported("it runs on the CPU alone")
        return loaded.description

    def prepare_empty_loop(self) -> None:
        self.program = Program("pass", dict, dict)

    def prepare(
        self, suite: str, case: str, inputs: dict[str, Any], warm_up_seconds: float = 0
    ) -> dict[str, Any]:
        """Makes the case and its first call, and gives the results to check."""
        self.prepare_empty_loop()  # Frees the last case's arrays.
        self.adapter.set_float64(False)  # Unless the program asks for it.
        self.program = program = _suites.load(suite).program(self.adapter, case, inputs)
        timer, baseline = program.timer(), ""
        # Freed memory that the C library still holds could be used again without showing.
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
        with contextlib.suppress(OSError):  # Only Linux can reset the high-water mark.
            Path("/proc/self/clear_refs").write_text("5")
            baseline = kernel_fact("self/status", "VmHWM")
        seconds = timer.timeit(1)
        peak = kernel_fact("self/status", "VmHWM")
        program.run_for(
            warm_up_seconds
        )  # Before the check, so that it sees the code that is timed.
        return {
            "first_call": seconds if program.first_call is None else program.first_call,
            "peak_bytes": max(0, int(peak) - int(baseline)) * 1024 if baseline else None,
            "results": program.results(),
        }

    def time(self, calls: int) -> float:
        seconds = self.program.time_block(calls)
        self.program = self.program.knowing(seconds)
        return seconds

    def kernel_share(self, calls: int) -> float:
        """The fraction of some calls' time that Jiffy's profiler finds inside kernels."""
        timer = self.program.timer()
        timer.timeit(self.program.shortest_lead_in)
        with self.adapter.namespace.profile() as profile:
            timer.timeit(min(calls, self.program.longest_run))
        return min(1.0, float(profile.kernel_seconds) / max(float(profile.seconds), 1e-12))

    def answer(self, request: str, **arguments: Any) -> Any:
        return getattr(self if hasattr(self, request) else self.program, request)(**arguments)


def _wait_until_idle() -> None:
    """Wait for this process's threads to stop spinning, so the next library has every core."""
    deadline = time.monotonic() + _LONGEST_SPIN_SECONDS
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _QUIET_SECONDS / 10:
            return


def serve() -> None:
    """Answer requests until the harness closes the pipe or ends."""
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    server = _Server()
    for line in sys.stdin.buffer:
        try:
            reply = encode({"value": server.answer(**decode(line))})
        except _adapters.Unsupported as error:
            reply = encode({"unsupported": str(error)})
        except ModuleNotFoundError as error:
            reply = encode({"error": str(error), "missing": error.name})
        except Exception as error:
            text = str(error).strip()
            # MXNet's messages are tracebacks, which end with the cause.
            cause = text.splitlines()[-1] if text.startswith("Traceback") else text
            reply = encode({"error": f"{type(error).__name__}: {cause}"})
        _wait_until_idle()
        replies.write(reply)
        replies.flush()
