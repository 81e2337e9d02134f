"""The manual's examples, names and links. test_docs_commands.py has its shell commands."""

import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
import types

import manual
import numpy as np
import pytest
from manual import BLOCKS, PAGES, ROOT

import jiffy as jf
from jiffy import distributed, nn, optim
from jiffy.distributions import Categorical

COMING_FROM = ROOT / "docs" / "coming-from.md"
SPELLINGS = [code for cell in manual.column(COMING_FROM, "Jiffy") for code in manual.code_in(cell)]
METADATA_KEYS = {"jiffy.checkpoint", "jiffy.optimizers", "jiffy.metadata", "jiffy.rank"}

# The files that a block may quote, by its language. The build or a test runs each of them.
QUOTABLE = {
    "python": ["examples/*.py", "tests/python/op_table/**/*.py"],
    "cpp": ["examples/**/*.cpp", "tests/cpp/*_test.cpp", "src/**/*.h", "include/**/*.h"],
    "cmake": ["examples/**/CMakeLists.txt"],
}


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def words_of(code):
    """The same however a formatter breaks its lines."""
    return f" {' '.join(code.split())} "


def test_every_block_is_of_a_kind_that_is_tested():
    unknown = [str(block) for block in BLOCKS if block.kind is None]
    assert not unknown, "Write a >>> session, sh commands, or an excerpt. Mark output as text."
    outputs = [block for block in BLOCKS if block.kind == "output"]
    assert not [str(block) for block in outputs if re.search(r">>>|\bjf\.\w+\(", block.text)]


@each_page([page for page in PAGES if manual.sessions(page)])
def test_sessions_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_sessions(page)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.kind == "excerpt"], ids=str)
def test_other_code_is_quoted_from_a_file_that_runs(block):
    files = [file for pattern in QUOTABLE[block.language] for file in ROOT.glob(pattern)]
    is_quoted = any(words_of(block.text) in words_of(file.read_text("utf-8")) for file in files)
    assert is_quoted, f"None of {QUOTABLE[block.language]} holds these lines:\n{block.text}"


def test_docstring_examples():
    modules = pkgutil.walk_packages(jf.__path__, "jiffy.")
    # An adapter imports its peer, and __main__ runs the command.
    names = [m.name for m in modules if not re.search(r"__main__|\._(adapters|suites)\.", m.name)]
    finder, runner = doctest.DocTestFinder(), doctest.DocTestRunner(verbose=False)
    for name in ["jiffy", *names]:
        for test in finder.find(importlib.import_module(name), extraglobs={"jf": jf}):
            if test.examples:
                runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("code", SPELLINGS)
def test_the_side_by_side_table(code, tmp_path):
    def f(net, x):
        return net(x).sum()

    net, x, path = nn.Linear(2, 2), jf.ones((2, 2)), tmp_path / "net.safetensors"
    grads = jf.grad(f)(net, x)
    jf.save_checkpoint(path, {"net": net})
    modules = {"jf": jf, "np": np, "nn": nn, "optim": optim, "distributed": distributed}
    training = {
        "f": f,
        "net": net,
        "target": nn.Linear(2, 2),
        "opt": optim.SGD(net),
        "grads": grads,
    }
    arrays = {"x": x, "z": x, "y": jf.arange(2), "i": jf.array([[1], [0]]), "a": np.ones(2), "b": x}
    values = {
        "data": [1.0, 2.0],
        "rows": [[1], [2, 3]],
        "shape": (2, 3),
        "v": 1,
        "n": 9,
        "tau": 0.1,
    }
    others = {
        "Categorical": Categorical,
        "rng": jf.random.default_rng(0),
        "self": net,
        "path": path,
    }
    exec(code, modules | training | arrays | values | others)


@each_page()
def test_names_in_the_text_exist(page):
    modules = {"jf": "jiffy", "jiffy": "jiffy", "bench": "jiffy.bench"}
    if page != COMING_FROM:  # There they may be another library's.
        modules |= {"nn": "jiffy.nn", "optim": "jiffy.optim"}
    for node in manual.nodes(page, "code_inline"):
        for first, rest in re.findall(r"(?<![\w./<])(\w+)((?:\.\w+)+)", node.content):
            if first in modules and first + rest not in METADATA_KEYS:
                pkgutil.resolve_name(modules[first] + rest)


def links(page):
    targets = [n.attrs.get("href") or n.attrs["src"] for n in manual.nodes(page, "link", "image")]
    return [target for target in targets if not target.startswith("https://")]


@each_page()
def test_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = [manual.text_in(node).lower() for node in manual.nodes(target, "heading")]
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    cells = [node for table in manual.nodes(readme, "table") for node in table.walk()]
    listed = {ROOT / node.attrs["href"] for node in cells if node.type == "link"}
    assert not set(pages) - listed


@pytest.mark.unsanitized  # It would take minutes.
def test_the_dqn_example_learns():
    command = [sys.executable, ROOT / "examples" / "dqn.py", "--steps", "20000"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    closing = re.fullmatch(r"Greedy return (\S+) .* us per step .*", output.splitlines()[-1])
    assert float(closing[1]) > 100  # An untrained network's is about 10.


def test_the_stopwatch_example_with_jiffy_in_place_of_mlx(monkeypatch, capsys):
    """MLX is no dependency of the tests. tests/interop runs the example on it, if it is there."""
    monkeypatch.setitem(sys.modules, "mlx", types.SimpleNamespace(core=jf, nn=nn))
    monkeypatch.setitem(sys.modules, "mlx.core", jf)
    example = runpy.run_path(str(ROOT / "examples" / "mlx_stopwatch.py"))["with_the_stopwatch"]
    monkeypatch.undo()  # Or the stopwatch would look for MLX's functions.
    example.__globals__["HIDDEN"] = 8
    example()
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:4]]
    assert rows == [["network", "100"], ["argmax", "100"], ["environment", "100"]]
