"""Installs Jiffy into empty environments outside the checkout, and tries it there.

A source is anything that pip takes: a wheel, an sdist, a folder or a git URL.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# With nothing else installed, linear algebra must work from the package's own OpenBLAS.
ALONE = """
import sys, jiffy as jf
a = jf.random.default_rng(0).normal(size=(100, 100)).astype(float)
assert jf.allclose(a @ jf.linalg.inv(a), jf.eye(100), atol=1e-8)
assert jf.__file__.startswith(sys.prefix), jf.__file__
mapped = {line.split()[-1] for line in open("/proc/self/maps")}
needed = [path for path in mapped if any(n in path for n in ("blas", "gfortran", "quadmath"))]
assert needed and all(path.startswith(sys.prefix) for path in needed), needed
"""

NATIVE_LOOP = """
import os, jiffy as jf
os.environ["JIFFY_NATIVE"] = "now"
f = jf.compile(lambda n: jf.fori_loop(0, n, lambda i, total: total + i, 0))
assert [f(jf.array(100)) for _ in range(5)] == [4950] * 5
f.explain()
"""


def check(source: str, python: str, folder: Path) -> None:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}

    def run(*command: str | Path) -> str:
        process = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if process.returncode != 0:
            sys.exit(f"{command} failed:\n{process.stdout[-4000:]}{process.stderr[-4000:]}")
        return process.stdout

    programs = folder / "env" / "bin"
    install = (programs / "python", "-m", "pip", "install", "--quiet", "--no-compile")
    run(python, "-m", "venv", folder / "env")
    run(*install, source)
    run(programs / "python", "-c", ALONE)
    tier = run(programs / "python", "-c", NATIVE_LOOP).splitlines()[1]
    if platform.machine() == "x86_64" and tier != "  tier: machine code":
        sys.exit(f"A compiled loop has {tier}")

    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = extras["optional-dependencies"]
    run(*install, *extras["examples"], *extras["bench"], "scipy", "pytest")
    for file in ("examples/dqn.py", "tests/interop/test_import_order.py"):
        shutil.copy(ROOT / file, folder)
    print(" ", run(programs / "python", "dqn.py", "--steps", "5000").splitlines()[-1])
    print(" ", run(programs / "jiffy", "bench", "--cases", "a + b", "-f", "csv").splitlines()[1])
    # These two come from templates, which the package must carry.
    run(programs / "jiffy", "bench", "--cases", "a + b", "-o", "run.html", "-o", "run.svg")
    print(" ", run(programs / "pytest", "-q", "test_import_order.py").splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--python", action="append", help="once for each; default: this one")
    arguments = parser.parse_args()
    for python in arguments.python or [sys.executable]:
        for source in arguments.sources:
            print(f"{source}, on {python}", flush=True)
            located = str(Path(source).resolve()) if os.path.exists(source) else source
            with tempfile.TemporaryDirectory() as folder:
                check(located, python, Path(folder))


if __name__ == "__main__":
    main()
