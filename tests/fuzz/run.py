"""Fuzzes the file readers with libFuzzer, one after another, and stops at the first fault.

Each target's corpus, and any input that fails, is kept in BUILD/fuzz/TARGET/.
"""

import argparse
import importlib
import multiprocessing
import subprocess
import sys
from pathlib import Path

CPP_TARGETS = ("npy", "safetensors")
PYTHON_TARGETS = ("npz", "checkpoint")


def run_atheris(name, folder, flags):
    """It ends the process."""
    import atheris

    target = importlib.import_module(f"fuzz_{name}")
    for module in map(importlib.import_module, target.INSTRUMENTED):
        instrument(atheris, module, module.__name__)
    for number, seed in enumerate(target.seeds()):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in words))
    atheris.Setup([name, f"-dict={folder / 'dictionary'}", *flags], target.check)
    atheris.Fuzz()


def instrument(atheris, scope, module_name):
    """Adds coverage to what a module defines. It may be imported already, so no import hook can."""
    for value in vars(scope).values():
        value = getattr(value, "__wrapped__", value)
        if getattr(value, "__module__", None) != module_name:
            continue
        if hasattr(value, "__code__"):
            atheris.instrument_func(value)
        elif isinstance(value, type) and not isinstance(scope, type):
            instrument(atheris, value, module_name)


def fuzz(name, build, seconds):
    """Returns whether it found nothing."""
    folder = build / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    flags = [
        f"-max_total_time={seconds}",
        "-max_len=4096",
        "-timeout=25",
        "-print_final_stats=1",
        f"-artifact_prefix={folder}/",
        str(folder / "corpus"),
    ]
    if name in CPP_TARGETS:
        program = build / "tests" / "fuzz" / f"fuzz_{name}"
        dictionary = Path(__file__).with_name(f"{name}.dict")
        command = [program, f"-dict={dictionary}", "-malloc_limit_mb=64", *flags]
        return subprocess.run(command).returncode == 0
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=run_atheris, args=(name, folder, flags))
    process.start()
    process.join()
    return process.exitcode == 0


def main():
    names = CPP_TARGETS + PYTHON_TARGETS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "build", type=Path, help="a Clang build with the tests and AddressSanitizer"
    )
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    for name in arguments.only:
        if not fuzz(name, arguments.build, arguments.seconds):
            sys.exit(f"fuzzing {name} failed")


if __name__ == "__main__":
    main()
