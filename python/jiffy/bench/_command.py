"""The flags and exit status of `jiffy bench`."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from . import _files, _flags, _output, _progress, _suites
from ._libraries import LIBRARIES, Library, Settings
from ._results import Run
from ._suites import Suite, UsageError, _named, _selection

if TYPE_CHECKING:
    from ._process import Worker

_DEFAULT_ROUNDS = 7
_NAMED_FLAGS = ("size", "axis", "transpose", "fused", "sweep")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags, and set `run` to the function that takes their values."""
    parser.description = (
        "Time array libraries side by side. Each runs in a process of its own, and its results "
        "are checked first. With no arguments, a short comparison of those that are installed."
    )
    _add_work_flags(parser)
    _named.add_flags(parser)
    _add_method_flags(parser)
    _add_output_flags(parser)
    parser.set_defaults(run=_run)


def _add_work_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("what to time").add_argument
    flag(
        "name",
        nargs="?",
        type=_flags.choice("benchmark", _named.NAMES),
        metavar="NAME",
        help=f"one benchmark: {', '.join(_named.NAMES)}",
    )
    flag(
        "--suite",
        action="extend",
        type=_flags.choices("suite", [*_suites.ALL_NAMES, "all"]),
        metavar="NAME,...",
        help=f"{', '.join(_suites.NAMES)}, or all of those; {', '.join(_suites.MORE_KERNELS)}, ops",
    )
    flag(
        "--cases",
        action="append",  # Not split here, since names hold commas and spaces.
        metavar="TEXT,...",
        help="only the cases with this in their name or group, such as reduce or 'axis 0'",
    )
    flag(
        "--libraries",
        action="extend",
        type=_flags.choices("library", LIBRARIES),
        metavar="NAME,...",
        help=f"{', '.join(LIBRARIES)} (default: those installed)",
    )
    flag(
        "--python",
        action="append",
        type=_flags.interpreter,
        default=[],
        metavar="LIBRARY=PATH",
        help="run a library in another interpreter",
    )
    flag(
        "--ops",
        action="append",  # Not split at spaces, which the names of categories have.
        metavar="NAME,...",
        help="only these ops or categories of the ops suite",
    )
    flag(
        "--int64-tensor",
        nargs="?",
        const="on",
        type=_flags.choice("setting", ["on", "off"]),
        metavar="on|off",
        help="the ops suite on arrays of 2**32 elements",
    )


def _add_method_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("how to time it").add_argument
    flag(
        "-r",
        "--rounds",
        "--runs",
        type=_flags.count(1, 100_000),
        default=_DEFAULT_ROUNDS,
        metavar="N",
        help="how many times each case is timed (default: %(default)s)",
    )
    flag(
        "-w",
        "--warmup",
        type=_flags.count(0, 10**9),
        default=0,
        metavar="N",
        help="more untimed calls before calibration",
    )
    flag(
        "--threads",
        type=_flags.count(1, 1024),
        metavar="N",
        help="for every library (default: one a core, and peers are tried on one too)",
    )
    flag("--ctx", type=_flags.device, default="cpu", metavar="cpu|gpu", help="the device")
    flag("--cpu", dest="ctx", action="store_const", const="cpu", help="the same as --ctx cpu")
    flag(
        "-p",
        "--profiler",
        type=_flags.choice("profiler", ["native", "python"]),
        default="python",
        metavar="native|python",
        help="native adds Jiffy's time inside kernels",
    )
    flag(
        "--isolate",
        action="store_true",
        help="new processes for each case, for clean first calls and memory",
    )
    flag(
        "--timeout",
        type=_flags.seconds,
        default=Settings.timeout,
        metavar="SECONDS",
        help="for each step of a case (default: %(default)g)",
    )
    flag(
        "--print-pid",
        action="store_true",
        help="print the libraries' process ids, and wait for Enter",
    )


def _add_output_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("output").add_argument
    flag(
        "-f",
        "--format",
        "--output-format",
        type=_flags.choice("format", _output.FORMATS),
        metavar="FORMAT",
        help=f"{', '.join(_output.FORMATS)} (default: by the file's suffix, or table)",
    )
    flag(
        "-o",
        "--output",
        "--output-file",
        action="append",
        default=[],
        metavar="FILE",
        help="write the results there, and print a table; may be repeated",
    )
    flag(
        "--details", action="store_true", help="first calls, percentiles and memory for every case"
    )


def _choose_suites(arguments: argparse.Namespace) -> list[Suite]:
    # opperf's command lines name no suite.
    is_opperf = arguments.ops or arguments.int64_tensor or (arguments.dtype and not arguments.name)
    names = arguments.suite or (["ops"] if is_opperf else [])
    if "all" in names:
        names = [name for name in _suites.ALL_NAMES if name in _suites.NAMES or name in names]
    for flag in _NAMED_FLAGS:
        if not arguments.name and getattr(arguments, flag) not in (None, False, []):
            raise UsageError(
                f"--{flag} needs a benchmark's name (choose from {', '.join(_named.NAMES)})"
            )
    if "ops" not in names and (arguments.ops or arguments.int64_tensor == "on"):
        raise UsageError("--ops and --int64-tensor need --suite ops")
    if arguments.dtype and not arguments.name and "ops" not in names:
        raise UsageError("--dtype needs a benchmark's name, or --suite ops")
    if not arguments.name and not names:
        from ._suites import _quick

        return _quick.suites()
    suites = []
    if arguments.name:
        suites.append(_named.suite_for(arguments.name, arguments))
    for name in dict.fromkeys(names):
        if name == "ops":
            from ._suites import _ops

            suites.append(
                _ops.suite_for(arguments.dtype, arguments.int64_tensor == "on", arguments.ops)
            )
        elif name == "sweeps":
            from ._suites import _sweeps

            suites += [_sweeps.SUITE, _sweeps.MATMUL]
        else:
            suites.append(_suites.load(name))
    return suites


def _choose_libraries(arguments: argparse.Namespace, suites: list[Suite]) -> list[Library]:
    asked = arguments.libraries or (["jiffy"] if arguments.format == "total" else LIBRARIES)
    names = [name for name in LIBRARIES if name in asked]
    if arguments.format == "total" and len(names) > 1:
        raise UsageError(f"the format total is one library's time (choose from {', '.join(names)})")
    able = {name for suite in suites for name in suite.libraries}
    # Where the user has not named a suite, it is enough that one of them runs.
    is_named = arguments.name or (arguments.suite and "all" not in arguments.suite)
    groups = [(f"{suite.title} does", suite.libraries) for suite in suites if is_named]
    for subject, choices in [
        *groups,
        ("these suites do", tuple(name for name in LIBRARIES if name in able)),
    ]:
        if not set(names) & set(choices):
            raise UsageError(
                f"{subject} not run on {', '.join(names)} (choose from {', '.join(choices)})"
            )
    return [LIBRARIES[name] for name in names if name in able]


def _choose_files(arguments: argparse.Namespace) -> dict[Path, str]:
    """Each file's format."""
    files = {}
    for name in arguments.output:
        path = Path(name).expanduser()
        _files.check_writable(path)
        by_suffix = _output.SUFFIXES.get(path.suffix.lower())
        if by_suffix is None and not arguments.format:
            raise UsageError(
                f"cannot tell the format of {name}: give -f, or a suffix "
                f"(choose from {', '.join(_output.SUFFIXES)})"
            )
        is_told = arguments.format and len(arguments.output) == 1
        files[path] = arguments.format if is_told else by_suffix or arguments.format
    if "total" in (arguments.format, *files.values()) and (
        not arguments.name or arguments.suite or arguments.sweep
    ):
        raise UsageError("the format total needs one benchmark's name, without --suite or --sweep")
    return files


def _wait_for_a_debugger(workers: list[Worker]) -> None:
    for worker in workers:
        worker.start()
        mode = " (one thread)" if worker.one_thread else ""
        print(f"{worker.pid} {worker.library.title}{mode}", file=sys.stderr)
    print("Press Enter to start.", file=sys.stderr)
    sys.stdin.readline()


def _run(arguments: argparse.Namespace) -> int:
    if importlib.util.find_spec("numpy") is None:
        _complain("NumPy makes the inputs and checks the results. Install it: pip install numpy")
        return 1
    from ._runner import measure  # Only now, since it imports NumPy.

    try:
        suites = _choose_suites(arguments)
        if arguments.cases:
            suites = _selection.select(suites, arguments.cases)
        libraries = _choose_libraries(arguments, suites)
        files = _choose_files(arguments)
    except UsageError as error:
        _complain(str(error))
        return 2
    settings = Settings(
        threads=arguments.threads,
        warmup=arguments.warmup,
        device=arguments.ctx,
        profiler=arguments.profiler,
        interpreters=dict(arguments.python),
        isolate=arguments.isolate,
        timeout=arguments.timeout,
    )
    on_loaded = _wait_for_a_debugger if arguments.print_pid else lambda workers: None
    with _progress.progress() as progress:
        run = measure(suites, libraries, arguments.rounds, progress, settings, on_loaded)
    saved = _deliver(run, files, arguments)
    if run.interrupted:
        return 130
    return 0 if run.succeeded and saved else 1


def _deliver(run: Run, files: dict[Path, str], arguments: argparse.Namespace) -> bool:
    """Whether every file was written. The files come first, in case the output is a closed pipe."""
    details = arguments.details or arguments.profiler == "native"
    saved = True
    for path, format in files.items():
        if run.interrupted and not any(suite.rows for suite in run.suites):
            break  # Nothing is worth replacing an earlier run with.
        try:
            _output.write(run, path, format, details)
        except UsageError as error:
            _complain(str(error))
            saved = False
    _output.show(run, "table" if files else arguments.format or "table", details)
    return saved


def _complain(message: str) -> None:
    print(f"jiffy bench: error: {message}", file=sys.stderr)
