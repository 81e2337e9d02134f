"""Checks the layers of the C++.

Each includes only itself and the layers before it, a back end's headers are its own, and nothing
between the core and the back ends touches an element.

docs/architecture.md describes the layers. Each violation is printed as `file:line: reason`.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "core",
    "primitives",
    "ops",
    "transforms",
    "ragged",
    "compiler",
    "backend",
    "io",
    "binding",
]
WITHOUT_ELEMENTS = LAYERS[1 : LAYERS.index("backend")]

# A public header belongs to the layer that defines what it declares. Those in detail/ are core.
PUBLIC_HEADERS = {
    "core": "array dtype error profile runtime scalar shape",
    "ops": (
        "choose_and_put convolution creation diagonals elementwise grids indexing "
        "insert_and_delete join linalg pad printing products random reductions repeat_and_roll "
        "sets sorting split statistics training views"
    ),
    "transforms": "transforms",
    "ragged": "ragged ragged_elementwise rows",
    "io": "arrow files jiffy",
}

PUBLIC = Path("include/jiffy")
BINDING = Path("python/binding")
ARRAY_HEADERS = {PUBLIC / "array.h", PUBLIC / "detail/block.h"}
KERNELS = Path("src/backend/cpu/kernels")
# The ways to an element: two headers, an array's own pointer or address, and running a back end by
# hand. The explicit transfers use them, and `array` of a C++ range is one.
ELEMENT_HEADERS = {Path("src/core/element_access.h"), Path("src/core/parallel.h")}
ELEMENT_POINTER = re.compile(
    r"\b(mutable_)?data<|(->|\.)data\b(?!\()|\*>\(address_of\b|\bhost_backend\b"
)
TRANSFERS = {Path("src/ops/transfers.h"), Path("src/ops/transfers.cpp"), PUBLIC / "creation.h"}
PYTHON_HEADER = re.compile(r"(.*/)?(Python|structmember)\.h|(numpy|nanobind|pybind11)/.*")
INCLUDE = re.compile(r'\s*#\s*include\s*(?P<opening>["<])(?P<name>[^">]+)')


def layer_of(path: Path) -> str | None:
    if path.is_relative_to(BINDING):
        return "binding"
    if path.is_relative_to(PUBLIC / "detail"):
        return "core"
    if path.parent == PUBLIC:
        owners = (layer for layer, names in PUBLIC_HEADERS.items() if path.stem in names.split())
        return next(owners, None)
    return path.parts[1] if path.parts[0] == "src" and path.parts[1] in LAYERS[:-1] else None


def may_touch_elements(path: Path) -> bool:
    return layer_of(path) not in WITHOUT_ELEMENTS or path in TRANSFERS


class Tree:
    """The C++ files under a root, by their paths from it, and what they include."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.includes = {
            path.relative_to(self.root): [
                (number, found["name"], found["opening"] == '"')
                for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
                if (found := INCLUDE.match(line))
            ]
            for folder in ("include", "src", BINDING)
            for path in sorted((self.root / folder).rglob("*"))
            if path.suffix in {".h", ".cpp"}
        }

    def find(self, source: Path, name: str, is_quoted: bool) -> Path | None:
        """The file that the compiler would open, if it is one of ours."""
        folders = [Path("include"), Path("src"), BINDING.parent]
        for folder in [source.parent, *folders] if is_quoted else folders:
            path = (self.root / folder / name).resolve()
            if path.is_relative_to(self.root) and path.relative_to(self.root) in self.includes:
                return path.relative_to(self.root)
        return None

    def reached_from(self, start: Path) -> set[Path]:
        reached, waiting = {start}, [start]
        while waiting:
            source = waiting.pop()
            for _, name, is_quoted in self.includes[source]:
                target = self.find(source, name, is_quoted)
                if target is not None and target not in reached:
                    reached.add(target)
                    waiting.append(target)
        return reached

    def objection(self, source: Path, layer: str, name: str, is_quoted: bool) -> str | None:
        """Why `source` may not include `name`, if it may not."""
        target = self.find(source, name, is_quoted)
        if target is None:
            if PYTHON_HEADER.fullmatch(name):
                return None if layer == "binding" else f"only the binding may include {name}"
            return f"{name} is not a file of any layer" if is_quoted else None
        if source.is_relative_to(PUBLIC) and not target.is_relative_to(PUBLIC):
            return f"a public header may not include {target}, which is not installed"
        other = layer_of(target)
        # The rules of the transforms are written in ops.
        is_rule = layer == "primitives" and other == "ops" and source.suffix == ".cpp"
        if other is not None and LAYERS.index(other) > LAYERS.index(layer) and not is_rule:
            return f"the layer {layer} may not include {name}, of the layer {other}"
        if other == "backend" and source.parts[:3] != target.parts[:3]:
            return f"only that back end may include {name}"
        if target in ELEMENT_HEADERS and not may_touch_elements(source):
            return f"the layer {layer} touches no element, so it may not include {name}"
        if layer == "core" and source.suffix == ".h" and target in ELEMENT_HEADERS:
            return f"a header of the core would pass {name} on to every layer"
        enters_kernels = source.is_relative_to(KERNELS) and not target.is_relative_to(KERNELS)
        if enters_kernels and self.reached_from(target) & ARRAY_HEADERS:
            return f"kernels know no Array, and {name} brings it in"
        return None

    def violations(self) -> Iterator[str]:
        for source, includes in self.includes.items():
            layer = layer_of(source)
            if layer is None:
                yield f"{source}:1: it belongs to no layer; see tools/check_layers.py"
                continue
            for number, name, is_quoted in includes:
                if reason := self.objection(source, layer, name, is_quoted):
                    yield f"{source}:{number}: {reason}"
            if may_touch_elements(source):
                continue
            for number, line in enumerate((self.root / source).read_text("utf-8").splitlines(), 1):
                if ELEMENT_POINTER.search(line):
                    yield f"{source}:{number}: the layer {layer} may not take an element's address"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    tree = Tree(parser.parse_args().root)
    if not tree.includes:
        sys.exit(f"{tree.root} holds no C++ to check")
    sys.exit("\n".join(tree.violations()) or None)


if __name__ == "__main__":
    main()
