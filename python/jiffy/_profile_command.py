"""`jiffy profile`: runs a program as `python` would, inside a profile."""

from __future__ import annotations

import argparse
import builtins
import contextlib
import importlib.machinery
import importlib.util
import io
import os
import pkgutil
import runpy
import sys
import threading
import types
from collections.abc import Callable
from typing import TextIO

from ._profile import ORDERS, Profile


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags, and set `run` to the function that takes their values."""
    parser.usage = "jiffy profile [options] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.description = (
        "Run a Python program, and then print the time of each op on standard error. "
        "Whatever follows the program's name is passed to it."
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="also write a Chrome trace, in JSON")
    parser.add_argument(
        "--sort",
        type=str.lower,
        choices=list(ORDERS),
        default="time",
        help="the order of the rows (default: %(default)s)",
    )
    parser.add_argument(
        "--top",
        type=lambda text: None if text.lower() == "all" else _count(text),
        default=20,
        metavar="N",
        help="how many rows to print, or `all` (default: %(default)s)",
    )
    parser.add_argument(
        "--max-events",
        type=_count,
        default=100_000,
        metavar="N",
        help="how many events the trace keeps (default: %(default)s)",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=_run)


def _count(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not digits.isdecimal() or len(digits) > 18:
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, got {text!r}")
    return int(digits)


class _Refusal(Exception):
    """A reason not to start."""


def _run(options: argparse.Namespace) -> int:
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    with contextlib.ExitStack() as files:
        try:
            if not words:
                raise _Refusal("name a script, or a module after -m")
            start = _module(words) if options.is_module else _script(words)
            trace = None
            if options.output is not None:
                files.enter_context(_open_output(options.output, words[0]))
                trace = os.path.join(os.getcwd(), options.output)  # The program may move.
        except _Refusal as refusal:
            print(f"jiffy profile: error: {refusal}", file=sys.stderr)
            return 2
        # A copy, because the program may close or redirect its own.
        log = files.enter_context(open(os.dup(2), "w", errors="backslashreplace"))
        process, threads = os.getpid(), _ThreadCounter()
        profile = Profile(options.max_events if trace else 0)
        status = _run_profiled(start, profile)
        if os.getpid() != process:  # a child that the program forked
            return status
        notes = _notes(threads.count, words[1:])
        if trace:
            try:
                notes.append(_write_trace(profile, trace, options.output))
            except OSError as error:
                notes.append(
                    f"jiffy profile: error: cannot write {options.output}: {error.strerror}"
                )
                status = status or 1
        _flush_streams()
        print("", profile.table(options.sort, options.top), *notes, sep="\n", file=log)
        return status


def _become_main(argv: list[str], directory: str | None) -> types.ModuleType:
    """Sets up what the interpreter does for a program. It lasts, for threads and `atexit`."""
    sys.argv = argv
    if not sys.flags.safe_path:
        del sys.path[0]
    if directory is not None:
        sys.path.insert(0, directory)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    return main


def _run_as_main(name: str, sets_argv: bool) -> None:
    # What the interpreter itself calls. The public `run_module` takes `__main__` away afterwards.
    vars(runpy)["_run_module_as_main"](name, sets_argv)


def _module(words: list[str]) -> Callable[[], None]:
    package = words[0].partition(".")[0]  # To find more than that would run some of the program.
    is_local = importlib.machinery.PathFinder.find_spec(package, [os.getcwd()]) is not None
    if not (is_local or package in sys.modules or (package and importlib.util.find_spec(package))):
        raise _Refusal(f"there is no module named {words[0]!r}")

    def start() -> None:
        _become_main(["-m", *words[1:]], None if sys.flags.safe_path else os.getcwd())
        _run_as_main(words[0], sets_argv=True)

    return start


def _script(words: list[str]) -> Callable[[], None]:
    path = os.path.join(os.getcwd(), words[0])

    def start_archive() -> None:
        _become_main(words, path)
        _run_as_main("__main__", sets_argv=False)

    def start_bytecode() -> None:
        loader = importlib.machinery.SourcelessFileLoader("__main__", path)
        exec(loader.get_code("__main__") or "", names_of_main(loader))

    def start_source() -> None:
        names = names_of_main(importlib.machinery.SourceFileLoader("__main__", path))
        exec(compile(source, path, "exec", dont_inherit=True), names)

    def names_of_main(loader: object) -> dict[str, object]:
        directory = None if sys.flags.safe_path else os.path.dirname(os.path.realpath(path))
        names = vars(_become_main(words, directory))
        names.update(__file__=path, __cached__=None, __loader__=loader)
        return names

    if pkgutil.get_importer(path) is not None:  # a directory or a zip file
        return start_archive
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise _Refusal(f"cannot open {words[0]}: {error.strerror}") from None
    return start_bytecode if path.endswith(".pyc") else start_source


def _open_output(path: str, script: str) -> TextIO:
    """Shows now that it can be written, and keeps a pipe's reader waiting. It is not emptied."""
    if os.path.exists(path) and os.path.exists(script) and os.path.samefile(path, script):
        raise _Refusal(f"the trace would overwrite the script {script}")
    if path.endswith(".py"):  # as when the name after -o was forgotten
        raise _Refusal(f"the trace is JSON, but -o names the Python file {path}")
    try:
        return open(path, "a", encoding="ascii")
    except OSError as error:
        raise _Refusal(f"cannot write {path}: {error.strerror}") from None


class _ThreadCounter:
    """Counts the threads that start from now on, and then leaves them alone."""

    def __init__(self) -> None:
        self.count = 0
        threading.setprofile(self._started)

    def _started(self, *event: object) -> None:
        self.count += 1
        sys.setprofile(None)


def _run_profiled(start: Callable[[], None], profile: Profile) -> int:
    """Returns the status with which the interpreter would exit, after printing what it would."""
    try:
        with profile:
            start()
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        failure = error
    else:
        return 0
    frames = failure.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    _flush_streams()
    try:
        sys.excepthook(type(failure), failure.with_traceback(frames), frames)
    except Exception as error:  # The program's own hook is broken.
        sys.__excepthook__(type(error), error, error.__traceback__)
        sys.__excepthook__(type(failure), failure, frames)
    return 130 if isinstance(failure, KeyboardInterrupt) else 1


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # gone, broken or closed
            stream.flush()
    if sys.stdout is None or getattr(sys.stdout, "closed", False):
        sys.stdout = io.StringIO()  # The `jiffy` command flushes it once more.


def _notes(threads: int, arguments: list[str]) -> list[str]:
    notes = []
    if threads:
        notes.append(f"Only the main thread was profiled. The program started {threads} more.")
    ours = ("-o", "--output", "--sort", "--top", "--max-events")
    if passed := [word for word in arguments if word.partition("=")[0] in ours]:
        notes.append(f"{passed[0]} went to the program. The profiler's flags go before its name.")
    return notes


def _write_trace(profile: Profile, path: str, name: str) -> str:
    profile.save_trace(path)
    if not profile.dropped_events:
        return f"The trace is in {name}."
    return (
        f"The trace is in {name}. It lacks the last {profile.dropped_events:,} events: "
        "--max-events keeps more."
    )
