"""The harness's side of the processes that it times."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

from . import _wire
from ._libraries import Library, Settings, core_count, environment
from ._results import NOT_INSTALLED, UNSUPPORTED, Failure

# Far above any honest answer. The first import of a large library can compile all its bytecode.
_IMPORT_TIMEOUT_SECONDS = 120.0

# Loads this package by its path, since importing it as `jiffy.bench` would import Jiffy.
_WORKER = """\
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_jiffy_bench", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("_jiffy_bench._worker").serve()
"""

_IMPORT = """\
import os, time
start = time.perf_counter()
import {module}
print("\\n", time.perf_counter() - start, flush=True)
os._exit(0)
"""


class Worker:
    """One library in one mode. After a crash or a time-out, `start` gives it a new process."""

    def __init__(self, library: Library, settings: Settings, *, one_thread: bool = False) -> None:
        self.library = library
        self.settings = settings
        self.one_thread = one_thread
        self.description = ""
        self.has_worked = False
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes]

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        """Import the library in a new process, unless one is running."""
        if self._process is not None:
            return
        self.has_worked = False
        threads = 1 if self.one_thread else self.settings.threads
        python = self.settings.interpreter(self.library)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        try:
            self._process = subprocess.Popen(
                [python, "-c", _WORKER, str(Path(__file__).with_name("__init__.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=environment(threads=threads, is_foreign=python != sys.executable),
                # Ctrl-C must reach only the harness, or it would be reported as a crash.
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise Failure("error", f"cannot run {python}: {error.strerror}") from None
        request = {
            "request": "load",
            "adapter": self.library.adapter,
            "device": self.settings.device,
            "threads": threads or core_count(),
        }
        try:
            self.description = self._exchange(request, _IMPORT_TIMEOUT_SECONDS)
        except Failure:
            self.stop()
            raise

    def ask(self, request: str, **arguments: Any) -> Any:
        """Call a method of the worker's server. Raises `Failure`."""
        self.has_worked = True
        return self._exchange({"request": request, **arguments}, self.settings.timeout)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        # Leaving the block closes the pipes and reaps the process.
        with contextlib.suppress(BrokenPipeError), self._log, process:
            process.kill()

    def _exchange(self, request: dict[str, Any], timeout: float) -> Any:
        process = self._process
        if not (process and process.stdin and process.stdout):
            raise RuntimeError("the worker has not been started")
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            process.kill()

        watchdog = threading.Timer(timeout, expire)
        watchdog.daemon = True
        try:
            watchdog.start()
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(_wire.encode(request))
                process.stdin.flush()
            line = process.stdout.readline()
            if not line.endswith(b"\n"):
                process.wait()
        finally:
            watchdog.cancel()

        if expired.is_set():
            self.stop()
            raise _timed_out(timeout)
        if process.returncode is not None:
            self._log.seek(0)
            failure = _crashed(process.returncode, self._log.read())
            self.stop()
            raise failure
        try:
            reply = _wire.decode(line)
        except ValueError:
            self.stop()
            raise Failure("error", f"not a worker's reply: {line[:80]!r}") from None
        if "unsupported" in reply:
            raise Failure(UNSUPPORTED, reply["unsupported"])
        if reply.get("missing") in (self.library.module, self.library.module.partition(".")[0]):
            raise Failure(NOT_INSTALLED)
        if "error" in reply:
            raise Failure("error", reply["error"])
        return reply["value"]


def time_import(library: Library, settings: Settings) -> float:
    """The seconds that `import` takes in a fresh process, less the interpreter's own start."""
    python = settings.interpreter(library)
    try:
        done = subprocess.run(
            [python, "-c", _IMPORT.format(module=library.module)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment(threads=settings.threads, is_foreign=python != sys.executable),
            timeout=_IMPORT_TIMEOUT_SECONDS,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise _timed_out(_IMPORT_TIMEOUT_SECONDS) from None
    try:
        if done.returncode == 0:
            return float(done.stdout.split()[-1])
    except (IndexError, ValueError):
        pass
    raise _crashed(done.returncode, done.stderr)


def _timed_out(seconds: float) -> Failure:
    return Failure("timed out", f"no answer in {seconds:g} s")


def _crashed(status: int, log: bytes) -> Failure:
    cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
    last_words = log.decode(errors="replace").strip().splitlines()[-1:]
    return Failure("crashed", ": ".join([cause or f"signal {-status}", *last_words]))
