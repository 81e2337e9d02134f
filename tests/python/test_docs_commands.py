"""The manual's shell commands, in blocks and in the text.

The quick ones run. Those that take minutes, or need a network, go as far as their own checks of
their arguments.
"""

import argparse
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import manual
import pytest
from bench_runs import JIFFY, NUMPY, run_of, steady
from manual import BLOCKS, PAGES, ROOT
from test_distributed import succeed

import jiffy as jf
from jiffy import _cli
from jiffy.bench import _runner
from jiffy.bench._libraries import LIBRARIES
from jiffy.bench._results import Row

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
RUN = run_of([Row("case", {JIFFY: steady(1e-6), NUMPY: steady(2e-6)})])
TRAINING = "import jiffy as jf\njf.ones(3).sum()\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user's folder, with the files that the commands name. A benchmark times nothing."""
    for name in ("train.py", "mypackage/train.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(TRAINING)
    (tmp_path / "envs/mxnet/bin").mkdir(parents=True)
    (tmp_path / "envs/mxnet/bin/python").symlink_to(sys.executable)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(_runner, "measure", lambda *arguments, **options: RUN)


def jiffy(*words):
    if words[:1] == ("profile",):  # It takes over the interpreter.
        subprocess.run([sys.executable, "-m", "jiffy", *words], check=True)
    else:
        assert _cli.main(words) == 0


class Parsed(BaseException):
    """Stops a script that has accepted its arguments."""


def python(script, *words):
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse_args(parser, words)
        raise Parsed

    if "argparse" not in (ROOT / script).read_text("utf-8"):  # It takes no arguments.
        assert not words
        return
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed):
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        for name in ("huggingface_hub", "tokenizers"):  # Only tests/interop has these.
            patch.setitem(sys.modules, name, mock.Mock())
        runpy.run_path(str(ROOT / script), run_name="__main__")


def mpiexec(flag, ranks, program, script, *words):
    """`train.py` is the script that the page on several processes shows."""
    assert (flag, program) == ("-n", "python")
    if script == "train.py":
        prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import manual\n"
        succeed(
            "manual.run_sessions(manual.ROOT / 'docs/distributed.md')",
            ranks=int(ranks),
            prelude=prelude,
        )
    else:
        python(script, *words)


def make(*words):
    """Each target has a rule, and each variable a default."""
    makefile = (ROOT / "Makefile").read_text("utf-8")
    for word in words:
        name, is_variable, _ = word.partition("=")
        rule = rf"^([\w-]+ )*{name}( [\w-]+)*:"
        assert re.search(rf"^{name} \?=" if is_variable else rule, makefile, re.MULTILINE)


def pip(verb, *requirements):
    """Each extra exists, and each package is one that the project or its benchmarks use."""
    extras = PROJECT["project"]["optional-dependencies"]
    groups = [*extras.values(), *PROJECT["dependency-groups"].values()]
    known = {re.match(r"[\w-]+", r)[0] for group in groups for r in group if isinstance(r, str)}
    assert verb == "install"
    assert requirements
    for requirement in requirements:
        name, _, wanted = requirement.removesuffix("]").partition("[")
        if name == ".":
            assert set(filter(None, wanted.split(","))) <= set(extras)
        else:
            assert name in known or name in LIBRARIES


def cmake(*words):
    """Each step names a project, or a configured folder. CTest's `installed_package` runs them."""
    match words:
        case ("-S", source, "-B", folder, *_):
            assert (ROOT / source / "CMakeLists.txt").exists()
            Path(folder).mkdir(parents=True)
        case ("--build", folder) | ("--build", folder, "--parallel", _):
            assert Path(folder).is_dir()
        case ("--install", folder, "--prefix", _):
            assert Path(folder).is_dir()
        case _:
            pytest.fail(f"an unknown use of cmake: {words}")


def array_api_suite(version, *words):
    """The suite is another project's, which is not installed here."""
    assert version == f"ARRAY_API_TESTS_VERSION={jf.__array_api_version__}"


PROGRAMS = {run.__name__: run for run in (jiffy, python, mpiexec, make, pip, cmake)}


def run(line):
    match shlex.split(line, comments=True):
        case []:
            pass
        case ["ARRAY_API_TESTS_MODULE=jiffy", *words]:
            array_api_suite(*words)
        case ["python", "-m", "jiffy", *words]:
            jiffy(*words)
        case [program, *words]:
            assert program in PROGRAMS, f"nothing here tests the command {line!r}"
            assert not {"&&", "||", "|", ">", ";"} & set(words), "Write one command on each line."
            PROGRAMS[program](*words)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.kind == "commands"], ids=str)
def test_a_block_of_commands(block):
    for line in block.text.replace("\\\n", " ").splitlines():
        run(line)


def commands_in_the_text():
    """Those with arguments, and without a placeholder such as NAME or RUN.json."""
    spans = {node.content for page in PAGES for node in manual.nodes(page, "code_inline")}
    commands = [
        span for span in spans if re.match(r"(make|jiffy \w+|python|pip install|mpiexec) ", span)
    ]
    return sorted(span for span in commands if not re.search(r"[A-Z]{3,}\b(?!=)|<", span))


@pytest.mark.parametrize("line", commands_in_the_text())
def test_a_command_in_the_text(line):
    run(line)
