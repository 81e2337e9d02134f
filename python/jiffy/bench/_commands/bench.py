"""The flags and exit status of `jiffy bench`."""

import argparse
import contextlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import _reports, _suites
from .._libraries import LIBRARIES, Library, Settings, device_named
from .._suites import Suite, UsageError, named
from .._suites.named.jobs import BENCHMARKS
from .._wording import joined
from . import choice, choices, complain, expect, flag_adder, quantity, set_run

_NAMES = joined(BENCHMARKS)
_DTYPES = (*named.FLOATS, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Time array libraries side by side. Each runs in a process of its own, and its results "
        "are checked first. With no arguments, a short comparison of those that are installed."
    )
    flag = flag_adder(parser.add_argument_group("what to time"))
    flag("name NAME", f"one benchmark: {_NAMES}", choice("benchmark", BENCHMARKS), nargs="?")
    help = f"{joined(_suites.NAMES)}, or all of those; {joined(_suites.MORE_KERNELS)}, ops"
    flag("--suite NAME,...", help, choices("suite", [*_suites.ALL_NAMES, "all"]), action="extend")
    # Neither this nor --ops is split here, since their names hold commas and spaces.
    help = "only the cases with this in their name or group, such as reduce or 'axis 0'"
    flag("--cases TEXT,...", help, action="append")
    help = f"{joined(LIBRARIES)} (default: those installed)"
    flag("--libraries NAME,...", help, choices("library", LIBRARIES), action="extend")
    help = "run a library in another interpreter"
    flag("--python LIBRARY=PATH", help, _interpreter, action="append", default=[])
    flag("--ops NAME,...", "only these ops or categories of the ops suite", action="append")
    help = "the ops suite on arrays of 2**32 elements"
    flag("--int64-tensor on|off", help, choice("setting", ["on", "off"]), nargs="?", const="on")

    flag = flag_adder(parser)  # Those of MLX's comparative script.
    help = "an operand's shape, once for each (default: 1024x1024)"
    flag("--size 16x1024x128", help, action="append")
    flag("--axis 0,2", "the axis or axes to work on (default: 1)", action="append")
    help = "permute an operand's axes, once for each; empty leaves one alone"
    flag("--transpose 0,2,1", help, action="append")
    help = f"{joined(named.FLOATS)}, or for the ops suite an integer dtype (default: float32)"
    one = {"action": _OneDtype, "choices": _DTYPES}
    flag("--dtype DTYPE", help, lambda text: text.strip().lower() or "float32", **one)
    flag("--fused", "use the library's own softmax or linear")
    flag("--sweep", "time growing sizes, in place of --size")

    flag = flag_adder(parser.add_argument_group("how to time it"))
    help = "how many times each case is timed (default: %(default)s)"
    flag("-r --rounds --runs N", help, _count(1, 100_000), default=7)
    flag("-w --warmup N", "more untimed calls before calibration", _count(0, 10**9), default=0)
    help = "for every library (default: one a core, and peers are tried on one too)"
    flag("--threads N", help, _count(1, 1024))
    flag("--ctx cpu|gpu", "the device", _device, default="cpu")
    flag("--cpu", "the same as --ctx cpu", dest="ctx", action="store_const", const="cpu")
    help = "native adds Jiffy's time inside kernels"
    profiler = choice("profiler", ["native", "python"])
    flag("-p --profiler native|python", help, profiler, default="python")
    flag("--isolate", "new processes for each case, for clean first calls and memory")
    help = "for each step of a case (default: %(default)g)"
    flag("--timeout SECONDS", help, _seconds, default=Settings.timeout)
    flag("--print-pid", "print the libraries' process ids, and wait for Enter")

    flag = flag_adder(parser.add_argument_group("output"))
    help = f"{joined(_reports.FORMATS)} (default: by the file's suffix, or table)"
    flag("-f --format --output-format FORMAT", help, choice("format", _reports.FORMATS))
    help = "write the results there, and print a table; may be repeated"
    flag("-o --output --output-file FILE", help, action="append", default=[])
    flag("--details", "first calls, percentiles and memory for every case")
    set_run(parser, "bench", _run)


class _OneDtype(argparse.Action):
    """MLX's script takes one for each operand, so the same one may be repeated."""

    def __call__(self, parser: Any, flags: Any, value: object, spelling: object = None) -> None:
        if flags.dtype not in (None, value):
            parser.error(f"--dtype: all operands share one, not {flags.dtype} and {value}")
        flags.dtype = value


def _count(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        is_whole = text.strip().isdecimal() and len(text.strip()) <= 18
        wanted = f"a whole number, {least} or more (up to {most:,})"
        expect(is_whole and least <= int(text) <= most, wanted, text)
        return int(text)

    return parse


def _seconds(text: str) -> float:
    expect(0 < (seconds := quantity(text, "s")) <= 1e6, "a positive number of seconds", text)
    return seconds


def _device(text: str) -> str:
    expect(device_named(text), "cpu or gpu", text, "; CUDA_VISIBLE_DEVICES chooses among GPUs")
    return device_named(text)


def _interpreter(text: str) -> tuple[str, str]:
    """LIBRARY=PATH, where the path may be an environment's folder or a name on PATH."""
    name, has_path, given = text.partition("=")
    expect(has_path, "LIBRARY=PATH, such as mxnet=~/old/bin/python", text)
    family = LIBRARIES[choice("library", LIBRARIES)(name)].family
    path = os.path.expanduser(given.strip())
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise argparse.ArgumentTypeError(f"{given!r} is not a program that can be run")
    return family, os.path.abspath(found)  # Following its link would leave its environment.


def _choose_suites(flags: argparse.Namespace) -> list[Suite]:
    # opperf's command lines name no suite.
    is_opperf = flags.ops or flags.int64_tensor or (flags.dtype and not flags.name)
    names, large = flags.suite or (["ops"] if is_opperf else []), flags.int64_tensor == "on"
    if "all" in names:
        names = [name for name in _suites.ALL_NAMES if name in _suites.NAMES or name in names]
    for flag in ("size", "axis", "transpose", "fused", "sweep"):
        if getattr(flags, flag) and not flags.name:
            raise UsageError(f"--{flag} needs a benchmark's name (choose from {_NAMES})")
    if "ops" not in names and (flags.ops or large):
        raise UsageError("--ops and --int64-tensor need --suite ops")
    if flags.dtype and not flags.name and "ops" not in names:
        raise UsageError("--dtype needs a benchmark's name, or --suite ops")
    suites = [named.suite_for(flags.name, flags)] if flags.name else []
    for name in dict.fromkeys(names):
        if name == "ops":
            from .._suites import ops

            suites.append(ops.suite_for(flags.dtype or "float32", large, flags.ops or ()))
        else:
            suites += map(_suites.load, [name, "matmul-sweep"] if name == "sweeps" else [name])
    suites = suites or _suites.samples()
    return _suites.select(suites, flags.cases) if flags.cases else suites


def _choose_libraries(flags: argparse.Namespace, suites: list[Suite]) -> list[Library]:
    asked = flags.libraries or (["jiffy"] if flags.format == "total" else LIBRARIES)
    names = [name for name in LIBRARIES if name in asked]
    if flags.format == "total" and len(names) > 1:
        raise UsageError(f"the format total is one library's time (choose from {joined(names)})")
    able = tuple(name for name in LIBRARIES if any(name in suite.libraries for suite in suites))
    # Where the user has not named a suite, it is enough that one of them runs.
    is_named = flags.name or (flags.suite and "all" not in flags.suite)
    groups = [(f"{suite.title} does", suite.libraries) for suite in suites if is_named]
    for subject, valid in [*groups, ("these suites do", able)]:
        if not set(names) & set(valid):
            raise UsageError(f"{subject} not run on {joined(names)} (choose from {joined(valid)})")
    return [LIBRARIES[name] for name in names if name in able]


def _choose_files(flags: argparse.Namespace) -> dict[Path, str]:
    """Each file's format."""
    files, told = {}, flags.format if len(flags.output) == 1 else None
    for name in flags.output:
        _reports.check_writable(path := Path(name).expanduser())
        files[path] = told or _reports.SUFFIXES.get(path.suffix.lower()) or flags.format
        if not files[path]:
            advice = f"give -f, or a suffix (choose from {joined(_reports.SUFFIXES)})"
            raise UsageError(f"cannot tell the format of {name}: {advice}")
    if flags.format == "total" and (not flags.name or flags.suite or flags.sweep):
        raise UsageError("the format total needs one benchmark's name, without --suite or --sweep")
    for format in files.values() or [flags.format]:
        _reports.check_format(format)
    return files


def _wait_for_a_debugger(workers: list[Any]) -> None:
    for worker in workers:
        worker.start()
        mode = " (one thread)" if worker.one_thread else ""
        print(f"{worker.process.pid} {worker.library.title}{mode}", file=sys.stderr)
    print("Press Enter to start.", file=sys.stderr)
    sys.stdin.readline()


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """Show on a terminal's standard error what is being timed, with or without rich."""
    if not sys.stderr.isatty():
        yield lambda step, done, total: None
    elif importlib.util.find_spec("rich") is None:
        yield lambda step, done, total: print(f"[{done + 1}/{total}] {step}", file=sys.stderr)
    else:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
        # Its own refreshing would draw while a block is being timed.
        bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
        with bar:
            task = bar.add_task("")
            yield lambda step, done, total: bar.update(
                task, description=step, completed=done, total=total, refresh=True
            )


def _run(flags: argparse.Namespace) -> int:
    if importlib.util.find_spec("numpy") is None:
        advice = "Install it: pip install numpy"
        complain("bench", f"NumPy makes the inputs and checks the results. {advice}")
        return 1
    from .._runner import measure  # Only now, since it imports NumPy.

    suites = _choose_suites(flags)
    libraries, files = _choose_libraries(flags, suites), _choose_files(flags)
    same = {x: getattr(flags, x) for x in ("threads", "warmup", "profiler", "isolate", "timeout")}
    settings = Settings(device=flags.ctx, interpreters=dict(flags.python), **same)
    on_loaded = _wait_for_a_debugger if flags.print_pid else None
    with _progress() as progress:
        run = measure(suites, libraries, flags.rounds, progress, settings, on_loaded)
    status, details = 0 if run.succeeded else 1, flags.details or flags.profiler == "native"
    # The files come first, in case the output is a closed pipe. A run that was interrupted before
    # its first row is not worth replacing an earlier one with.
    for path, format in files.items() if run.cells or not run.interrupted else ():
        try:
            _reports.write(run, path, format, details)
        except UsageError as error:
            complain("bench", error)
            status = 1
    _reports.show(run, "table" if files else flags.format or "table", details)
    return 130 if run.interrupted else status
