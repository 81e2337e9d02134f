"""Compares the public C++ declarations with tests/cpp/public_api.txt, or rewrites that file.

A line is one declaration, with its header and scope. Fields and enumerators are numbered, since
programs rely on their order. Comments, bodies, private members, `detail`, and paragraphs that start
"For the library's own use" are left out. The compiler's preprocessor expands the macros.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

ROOT = Path(__file__).parent.parent
HEADERS = ROOT / "include" / "jiffy"
SNAPSHOT = ROOT / "tests" / "cpp" / "public_api.txt"

TOKEN = re.compile(r""""[^"]*"|'.'|-?\d(?:e-|[\w.'])*|\w+|::|\|\||[-+*/%&|^<>=!]=|\S""")
INTERNAL = re.compile(r"// For the library's own use.*?\n\n", re.DOTALL)
TYPE = re.compile(r"(?:template<.*?> ?)?(struct|class|union|enum)(?: class)? (\w+)")
NOT_FIELD_STARTS = {"using", "static", "friend", "template", "struct", "class"}
NOT_FIELD_NAMES = {"const", "noexcept", "operator", "override"}


def spelled(tokens: list[str]) -> str:
    """One spelling, whatever the layout was."""
    text = re.sub(r" ?(::|[(\[<{.]) ?", r"\1", " ".join(tokens))
    return re.sub(r" ([,)\]>}&*])", r"\1", text).replace("={", "= {").replace("~ ", "~")


def group(tokens: Iterator[str], closing: str) -> list[str]:
    """The tokens up to and including the bracket that closes the one just read."""
    taken = []
    for token in tokens:
        taken.append(token)
        if token == closing:
            break
        if token in ("(", "{"):
            taken += group(tokens, ")" if token == "(" else "}")
    return taken


def is_field(words: list[str]) -> bool:
    head = words[: words.index("=")] if "=" in words else words
    if head[0] in NOT_FIELD_STARTS or head.count("(") != head.count(")"):
        return False
    return head[-1].isidentifier() and head[-1] not in NOT_FIELD_NAMES


def without_initialisers(words: list[str]) -> list[str]:
    return words[: words.index(":")] if ":" in words else words


def enumerators(tokens: Iterator[str], scope: str) -> Iterator[str]:
    names = filter(None, spelled(group(tokens, "}")[:-1]).split(","))
    return (f"{scope}: [{place}] {name.strip()}" for place, name in enumerate(names))


def declarations(tokens: Iterator[str], scope: str = "", kind: str = "namespace") -> Iterator[str]:
    """Reads to the end of a scope, and gives what a user can name in it."""
    access = "private" if kind == "class" else "public"
    places = count()
    words: list[str] = []
    for token in tokens:
        lines: list[str] = []
        if token == "}":
            return
        if token == ":" and words in (["public"], ["protected"], ["private"]):
            access = words[0]
        elif token == ";":
            if words:
                is_numbered = kind != "namespace" and is_field(words)
                place = f"[{next(places)}] " if is_numbered else ""
                lines = [f"{scope or 'global'}: {place}{spelled(words)}"]
        elif token == "{" and words[0] == "namespace":
            inner = "::".join(filter(None, [scope, spelled(words[1:])]))
            lines = list(declarations(tokens, inner))
            if "detail" in words:
                lines = []
        elif token == "{" and (found := TYPE.match(spelled(words))):
            inner = f"{scope}::{found[2]}"
            lines = [f"{scope}: {spelled(words)}"]
            is_enum = found[1] == "enum"
            lines += (
                enumerators(tokens, inner) if is_enum else declarations(tokens, inner, found[1])
            )
        elif token == "{" and "(" in words and words[-1] != "=":
            group(tokens, "}")
            lines = [f"{scope}: {spelled(without_initialisers(words))}"]
        else:
            closing = {"(": ")", "{": "}"}.get(token)
            words += [token, *(group(tokens, closing) if closing else [])]
            continue
        words = []
        if access != "private":
            yield from (line if access == "public" else f"{line} (protected)" for line in lines)


def public_api(headers: Path = HEADERS) -> list[str]:
    texts = {path.name: path.read_text("utf-8") for path in sorted(headers.glob("*.h"))}
    # `Shape` is a SmallVector, so its members are public under that name.
    vector = (headers / "detail" / "small_vector.h").read_text("utf-8")
    texts["shape.h"] += vector.replace("namespace jiffy::detail", "namespace jiffy::Shape")
    source = "".join(path.read_text("utf-8") for path in sorted(headers.glob("detail/*_list.h")))
    source += "".join(f'\n@"{name}"\n{INTERNAL.sub("", text)}' for name, text in texts.items())
    expanded = subprocess.run(
        [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-E", "-P", "-x", "c++", "-"],
        input=re.sub(r"(?m)^#(include|pragma) .*", "", source),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    ).stdout
    lines = [f"jiffy.h includes {name}" for name in re.findall(r'"jiffy/(.*)"', texts["jiffy.h"])]
    for part in expanded.split("@")[1:]:
        name, *tokens = TOKEN.findall(part)
        lines += (f"{name[1:-1]} {line}" for line in declarations(iter(tokens)))
    return lines


def differences(before: list[str], now: list[str]) -> str:
    """A report for a person, or nothing if the two agree."""
    sections = {
        "Removed or changed, which may break programs:": sorted(set(before) - set(now)),
        "Added, and public for good once released:": sorted(set(now) - set(before)),
    }
    report = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    if not report:
        return ""
    return "\n".join([*report, "If that is meant, run: python tools/cpp_api.py --update"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="rewrite the snapshot")
    parser.add_argument("--headers", type=Path, default=HEADERS, help="the folder to read")
    arguments = parser.parse_args()
    now = public_api(arguments.headers)
    if arguments.update:
        SNAPSHOT.write_text("\n".join(now) + "\n", "utf-8")
    else:
        sys.exit(differences(SNAPSHOT.read_text("utf-8").splitlines(), now) or None)


if __name__ == "__main__":
    main()
