"""The manual's examples, its links, and the DQN example."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def pages_with(text):
    return [pytest.param(page, id=page.name) for page in PAGES if text in page.read_text("utf-8")]


@pytest.mark.parametrize("page", pages_with(">>>"))
def test_examples_run(page):
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("page", pages_with(".md)"))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\w\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_dqn_example_learns():
    command = [sys.executable, ROOT / "examples" / "dqn.py", "--steps", "20000"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    closing = re.fullmatch(r"Greedy return (\S+) .* us per step .*", output.splitlines()[-1])
    assert float(closing[1]) > 100  # An untrained network's is about 10.
