"""The harness's side of the processes that it times."""

import contextlib
import dataclasses
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from ._libraries import Library, Settings
from ._results import NOT_INSTALLED, UNSUPPORTED, Failure
from ._worker import decode, encode

# Far above any honest answer. The first import of a large library can compile all its bytecode.
_IMPORT_TIMEOUT_SECONDS = 120.0

# Loads this package by its path, since importing it as `jiffy.bench` would import Jiffy.
_SERVE = f"""\
import importlib.util, sys
path = {str(Path(__file__).with_name("__init__.py"))!r}
spec = importlib.util.spec_from_file_location("_jiffy_bench", path)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("_jiffy_bench._worker").serve()
"""

# It answers as a worker does, and only then. What the library prints goes to the log.
_TIME_IMPORT = """\
import os, time
replies = os.dup(1)
os.dup2(2, 1)
start = time.perf_counter()
import {}
os.write(replies, b'{{"value": %r}}\\n' % (time.perf_counter() - start))
os._exit(0)
"""


@dataclasses.dataclass(eq=False)
class Worker:
    """One library in one mode. After a crash or a time-out, `start` gives it a new process."""

    library: Library
    settings: Settings
    one_thread: bool = False
    description: str = ""
    has_worked: bool = False
    process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Import the library in a new process, unless one is running."""
        if self.process is None:
            self.description = self._launch(_SERVE)

    def time_import(self) -> float:
        """The seconds that `import` takes in a fresh process, less the interpreter's own start."""
        with contextlib.closing(Worker(self.library, self.settings)) as fresh:
            return float(fresh._launch(_TIME_IMPORT.format(self.library.module)))

    def ask(self, request: str, **arguments: Any) -> Any:
        """Call a method of the worker's server. Raises `Failure`."""
        self.has_worked = True
        return self._exchange({"request": request, **arguments}, self.settings.timeout)

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            # Leaving the block closes the pipes and reaps the process.
            with contextlib.suppress(BrokenPipeError), self._log, process:
                process.kill()

    def _launch(self, source: str) -> Any:
        """Run the source in a new process, and give its first answer."""
        self.has_worked, settings = False, self.settings
        if self.one_thread:
            settings = dataclasses.replace(settings, threads=1)
        python = settings.interpreters.get(self.library.family, sys.executable)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        try:
            self.process = subprocess.Popen(
                [python, "-c", source],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=settings.environment(python),
                # Ctrl-C must reach only the harness, or it would be reported as a crash.
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise Failure("error", f"cannot run {python}: {error.strerror}") from None
        where = {"device": settings.device, "threads": settings.thread_count}
        load = {"request": "load", "adapter": self.library.adapter, **where}
        try:
            return self._exchange(load, _IMPORT_TIMEOUT_SECONDS)
        except Failure:
            self.close()
            raise

    def _exchange(self, request: dict[str, Any], timeout: float) -> Any:
        process, expired = self.process, threading.Event()
        assert process and process.stdin and process.stdout, "the worker has not been started"

        def expire() -> None:
            expired.set()
            process.kill()

        watchdog = threading.Timer(timeout, expire)
        watchdog.daemon = True
        try:
            watchdog.start()
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(encode(request))
                process.stdin.flush()
            if not (line := process.stdout.readline()).endswith(b"\n"):
                process.wait()
        finally:
            watchdog.cancel()

        if expired.is_set():
            raise self._lost("timed out", f"no answer in {timeout:g} s")
        if (status := process.returncode) is not None:
            cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise self._lost("crashed", ": ".join([cause or f"signal {-status}", *last_words]))
        try:
            reply = decode(line)
        except ValueError:
            raise self._lost("error", f"not a worker's reply: {line[:80]!r}") from None
        if "unsupported" in reply:
            raise Failure(UNSUPPORTED, reply["unsupported"])
        if reply.get("missing") in (self.library.module, self.library.module.partition(".")[0]):
            raise Failure(NOT_INSTALLED)
        if "error" in reply:
            raise Failure("error", reply["error"])
        return reply["value"]

    def _lost(self, label: str, detail: str) -> Failure:
        self.close()
        return Failure(label, detail)
