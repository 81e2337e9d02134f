"""Reads the README and the manual's pages, for the tests that run their examples."""

import doctest
import functools
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    """A code block. Its fence may name libraries after the language: ```pycon needs=torch,jax"""

    page: Path
    line: int
    language: str
    needs: tuple[str, ...]
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def kind(self):
        """How it is tested, or None if it cannot be."""
        if self.language in ("python", "pycon") and self.text.startswith(">>>"):
            return "session"
        if self.needs:
            return None
        kinds = dict.fromkeys(["python", "cpp", "cmake"], "excerpt")
        return (kinds | {"sh": "commands", "text": "output"}).get(self.language)


@functools.cache
def _tree(page):
    return SyntaxTreeNode(MarkdownIt().enable("table").parse(page.read_text("utf-8")))


def nodes(page, *types):
    return [node for node in _tree(page).walk() if node.type in types]


def blocks(page):
    """Indented blocks too, which have no language."""
    for node in nodes(page, "fence", "code_block"):
        language, _, needs = node.info.partition(" needs=")
        libraries = tuple(needs.split(",")) if needs else ()
        yield Block(page, node.map[0] + 1, language, libraries, node.content)


BLOCKS = [block for page in PAGES for block in blocks(page)]


def code_in(node):
    return [child.content for child in node.walk() if child.type == "code_inline"]


def text_in(node):
    return "".join(child.content for child in node.walk() if child.type in ("text", "code_inline"))


def column(page, title):
    """The cells under a title, from the first table that has it."""
    for table in nodes(page, "table"):
        [titles], rows = table.children
        if title in (names := [text_in(cell) for cell in titles]):
            return [row[names.index(title)] for row in rows]
    raise LookupError(f"{page.name} has no table with the column {title!r}")


def sessions(page, with_peers=False):
    found = [block for block in blocks(page) if block.kind == "session"]
    return [block for block in found if with_peers or not block.needs]


def run_sessions(page, with_peers=False):
    """Runs a page's `>>>` blocks in order, in one namespace, and checks what they print."""
    names, runner = {"__name__": "__main__"}, doctest.DocTestRunner(verbose=False)
    for block in sessions(page, with_peers):
        test = doctest.DocTestParser().get_doctest(block.text, {}, page.name, str(page), block.line)
        test.globs = names
        result = runner.run(test, clear_globs=False)
        assert result.failed == 0, f"{block} printed something else"
        assert result.attempted == len(test.examples), f"{block} skips an example"
