"""The stored form of a run. Every later release must read what this one writes.

Within a version, members may be added but never changed or removed, and a reader skips those that
it does not know. The names here are spelt out so that renaming a field cannot alter the format.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NoReturn, TypeVar

from .._blocks import PER_SECOND, memory, printable
from .._libraries import LIBRARIES, Library
from .._results import Failure, Limit, Row, Run, SuiteResult, Timing
from .._suites import UsageError

FORMAT = "jiffy-bench"
VERSION = 1

_OK = "ok"
# Far beyond any real time, and near enough that no ratio or square of two overflows.
_LEAST_SECONDS, _MOST_SECONDS = 1e-18, 1e12
_LARGEST_COUNT = 2**63
# A run nests 9 deep, and takes about 3 kB for each case and library.
_DEEPEST = 32
_MOST_BYTES = 2**28

_T = TypeVar("_T")
_KINDS = {
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


def render(run: Run) -> str:
    unlisted = {each: "" for s in run.suites for each in s.libraries if each not in run.libraries}
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        "machine": run.machine,
        "settings": run.settings,
        "rounds": run.rounds,
        "interrupted": run.interrupted,
        "libraries": [_library(*item) for item in {**run.libraries, **unlisted}.items()],
        "suites": [_suite(suite) for suite in run.suites],
    }
    # ASCII survives any shell's redirection. Lists of numbers take one line each.
    text = json.dumps(document, indent=1, allow_nan=False, default=str)
    return re.sub(r"\[\n[-+\d.e,\s]+\]", lambda match: "".join(match[0].split()), text) + "\n"


def _library(library: Library, state: str | Failure) -> dict[str, Any]:
    outcome = {"status": _OK, "version": state} if isinstance(state, str) else _result(state)
    return {"name": library.name, "title": library.title, **outcome}


def _suite(suite: SuiteResult) -> dict[str, Any]:
    return {
        "name": suite.name,
        "title": suite.title,
        "libraries": [library.name for library in suite.libraries],
        "display_unit": suite.unit or None,
        "summarise": suite.summarise,
        "swept": suite.swept or None,
        "operations": suite.operations,
        "notes": suite.notes,
        "cases": [_case(row) for row in suite.rows],
        "import": _case(suite.imports) if suite.imports else None,
    }


def _case(row: Row) -> dict[str, Any]:
    results = {library.name: _result(cell) for library, cell in row.cells.items()}
    case = {"name": row.case, "group": row.group or None, "size": row.size, "results": results}
    if (limit := row.limit) is None:
        return case
    for library, cell in row.cells.items():
        if isinstance(cell, Timing):
            results[library.name]["derived"]["fraction_of_limit"] = limit.fraction(cell)
    return {**case, "limit": {"kind": limit.kind, "work": limit.work, "time": limit.seconds}}


def _result(cell: Timing | Failure) -> dict[str, Any]:
    if isinstance(cell, Failure):
        return {"status": cell.label, "detail": cell.detail}
    return {
        "status": _OK,
        "samples": cell.samples,
        "one_thread": cell.one_thread,
        "calls_per_block": cell.calls_per_block,
        "first_call": cell.first_call,
        # These are most of the file, and their further digits are the clock's rounding.
        "single_calls": [float(f"{each:.6g}") for each in cell.single_calls],
        "peak_bytes": cell.peak_bytes,
        "kernel_time": cell.kernel_seconds,
        "derived": {
            "median": cell.median,
            "interval": cell.interval,
            **{f"p{percent}": cell.percentile(percent) for percent in (50, 90, 99)},
        },
    }


def load(path: str | os.PathLike[str]) -> Run:
    """Read a stored run, or raise a UsageError that names the file and the cause."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = bytearray()
            while piece := file.read(2**20):  # A pipe or a device has no size to ask for.
                data += piece
                if len(data) > _MOST_BYTES:
                    raise UsageError(f"it is over the limit of {memory(_MOST_BYTES)}")
        return parse(bytes(data))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def parse(data: bytes) -> Run:
    document = _decode(data)
    _check_depth(document)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UsageError(f'it is not a run from `jiffy bench -f json` (no "format": "{FORMAT}")')
    root = _Node(document, "")
    if (version := root["format_version"].count(1)) > VERSION:
        raise UsageError(
            f"it has format version {version}, and this Jiffy reads up to {VERSION}: upgrade Jiffy"
        )
    run = Run(
        root["rounds"].count(1),
        interrupted=root["interrupted"].get(bool, False),
        machine=root["machine"].facts(),
        settings=root["settings"].facts(),
    )
    known: dict[str, Library] = {}
    for node in root["libraries"]:
        name, title = node["name"].need(str), node["title"].need(str)
        if name in known:
            node["name"].refuse("a name that no other library has")
        # One that this release has never heard of is still reported.
        template = LIBRARIES.get(name, Library(name, title, "", ""))
        known[name] = dataclasses.replace(template, title=title)
        run.libraries[known[name]] = _read_failure(node) or node["version"].need(str)
    run.suites = [_read_suite(node, known) for node in root["suites"]]
    return run


def _decode(data: bytes) -> object:
    # Windows shells save redirected output as UTF-16, or as UTF-8 after a byte order mark.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding).strip("\ufeff\x1a")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"it is not {encoding.upper()} text (byte {error.start}): save it as UTF-8"
        ) from None
    if not text.strip():
        raise UsageError("it is empty")
    if not text.lstrip().startswith(("{", "[")):
        raise UsageError(
            f"it starts with {text.lstrip()[:20]!r}, not with JSON: "
            "store a run with `jiffy bench -o run.json`"
        )
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        short = error.pos >= len(text.rstrip()) or not text.rstrip().endswith(("}", "]"))
        cause = "cut short" if short and error.msg != "Extra data" else "not valid JSON"
        raise UsageError(
            f"it is {cause} (line {error.lineno}, column {error.colno}: {error.msg})"
        ) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise UsageError("it holds a number with too many digits") from None


def _too_deep() -> UsageError:
    return UsageError(f"it is nested too deeply: the limit is {_DEEPEST} levels")


def _check_depth(document: object) -> None:
    """Python can read deeper nesting than it can print or write again."""
    level: list[Any] = [document]  # which starts with a bracket or a brace
    for _ in range(_DEEPEST):
        contents = [each.values() if isinstance(each, dict) else each for each in level]
        level = [item for items in contents for item in items if isinstance(item, list | dict)]
    if level:
        raise _too_deep()


def _read_suite(node: _Node, known: dict[str, Library]) -> SuiteResult:
    libraries = {}
    for each in node["libraries"]:
        if each.need(str) not in known:
            each.refuse("one of the run's libraries")
        libraries[each.value] = known[each.value]
    unit = node["display_unit"].get(str, "")
    return SuiteResult(
        name=node["name"].need(str),
        title=node["title"].need(str),
        libraries=list(libraries.values()),
        unit=unit if unit in PER_SECOND else "",
        summarise=node["summarise"].get(bool, False),
        swept=node["swept"].get(str, ""),
        operations=node["operations"].optional_count(1) or 1,
        notes=[each.need(str) for each in node["notes"].or_empty()],
        rows=[_read_case(each, libraries) for each in node["cases"]],
        imports=None if node["import"].value is None else _read_case(node["import"], libraries),
    )


def _read_case(node: _Node, libraries: dict[str, Library]) -> Row:
    cells = {}
    for name in node["results"].need(dict):
        result = node["results"][name]
        if name not in libraries:
            raise UsageError(f"it is damaged: {result.where} is not among the suite's libraries")
        cells[libraries[name]] = _read_failure(result) or _read_timing(result)
    group, size = node["group"].get(str, ""), node["size"].optional_count(0)
    return Row(node["name"].need(str), cells, group, size, _read_limit(node["limit"]))


def _read_limit(node: _Node) -> Limit | None:
    if node.value is None:
        return None
    return Limit(
        node["kind"].need(str), node["work"].count(1), node["time"].seconds(_LEAST_SECONDS)
    )


def _read_failure(node: _Node) -> Failure | None:
    status = node["status"].need(str)
    if status == _OK:
        return None
    # Any other word is a failure's label, so a misspelt "ok" would discard the times in silence.
    if not status or node.need(dict).keys() & {"samples", "version"}:
        node["status"].refuse(f'"{_OK}"')
    return Failure(status, node["detail"].get(str, ""))


def _read_timing(node: _Node) -> Timing:
    def optional(name: str) -> float | None:
        return None if node[name].value is None else node[name].seconds(0)

    samples = [each.seconds(_LEAST_SECONDS) for each in node["samples"]]
    if not samples:
        node["samples"].refuse("a list of at least one time")
    return Timing(
        samples,
        one_thread=node["one_thread"].get(bool, False),
        calls_per_block=node["calls_per_block"].optional_count(0),
        first_call=optional("first_call"),
        single_calls=[each.seconds(0) for each in node["single_calls"].or_empty()],
        peak_bytes=node["peak_bytes"].optional_count(0),
        kernel_seconds=optional("kernel_time"),
    )


@dataclasses.dataclass(frozen=True)
class _Node:
    """A value that knows its place in the document, so that an error can name it."""

    value: Any
    where: str

    def __getitem__(self, name: str) -> _Node:
        return _Node(self.need(dict).get(name), f"{self.where}.{printable(name)}".lstrip("."))

    def __iter__(self) -> Iterator[_Node]:
        return (_Node(item, f"{self.where}[{i}]") for i, item in enumerate(self.need(list)))

    def or_empty(self) -> _Node:
        return _Node(self.get(list, []), self.where)

    def need(self, kind: type[_T]) -> _T:
        value = self.value
        if not isinstance(value, kind):
            self.refuse(_KINDS[kind])
        return value

    def get(self, kind: type[_T], default: _T) -> _T:
        return default if self.value is None else self.need(kind)

    def facts(self) -> dict[str, Any]:
        """An object of any members, so long as it can be stored again."""
        try:
            json.dumps(self.value, allow_nan=False)
        except ValueError:
            self.refuse("free of NaN and infinity")
        return self.get(dict, {})

    def count(self, least: int) -> int:
        # Some tools write 7 again as 7.0.
        whole = type(self.value) is int or (type(self.value) is float and self.value.is_integer())
        if not whole or not least <= self.value <= _LARGEST_COUNT:
            self.refuse(f"a whole number, {least} or more")
        return int(self.value)

    def optional_count(self, least: int) -> int | None:
        return None if self.value is None else self.count(least)

    def seconds(self, least: float) -> float:
        if type(self.value) not in (int, float) or not least <= self.value <= _MOST_SECONDS:
            self.refuse("a time in seconds" + (", above zero" if least else ""))
        return float(self.value)

    def refuse(self, wanted: str) -> NoReturn:
        found = "missing" if self.value is None else json.dumps(self.value)[:40]
        raise UsageError(f"it is damaged: {self.where} should be {wanted}, but is {found}")
