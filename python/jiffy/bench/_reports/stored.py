"""The stored form of a run. Every later release must read what this one writes.

Within a version, members may be added but never changed or removed, and a reader skips those that
it does not know. The names here are spelt out so that renaming a field cannot alter the format.
"""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

from .._libraries import LIBRARIES, Library
from .._results import Failure, Limit, Row, Run, SuiteResult, Timing
from .._suites import UsageError
from .._wording import PER_SECOND, memory, printable

FORMAT, VERSION = "jiffy-bench", 1

# A run nests 9 deep, and takes about 3 kB for each case and library.
_DEEPEST = 32
_MOST_BYTES = 2**28
_TOO_DEEP = f"it is nested too deeply: the limit is {_DEEPEST} levels"


def render(run: Run) -> str:
    listed = [*run.libraries, *(library for suite in run.suites for library in suite.libraries)]
    states = {library: run.libraries.get(library, "") for library in listed}
    document = {
        "format": FORMAT,
        "format_version": VERSION,
        **{name: getattr(run, name) for name in ("machine", "settings", "rounds", "interrupted")},
        "libraries": [{"name": x.name, "title": x.title, **_outcome(states[x])} for x in states],
        "suites": [_suite(suite) for suite in run.suites],
    }
    # ASCII survives any shell's redirection. Lists of numbers take one line each.
    text = json.dumps(document, indent=1, allow_nan=False, default=str)
    return re.sub(r"\[\n[-+\d.e,\s]+\]", lambda match: "".join(match[0].split()), text) + "\n"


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
        "import": suite.imports and _case(suite.imports),
    }


def _case(row: Row) -> dict[str, Any]:
    results = {library.name: _outcome(cell) for library, cell in row.cells.items()}
    case = {"name": row.case, "group": row.group or None, "size": row.size, "results": results}
    if (limit := row.limit) is None:
        return case
    for library in row.timings:
        results[library.name]["derived"]["fraction_of_limit"] = row.fraction_of_limit(library)
    return {**case, "limit": {"kind": limit.kind, "work": limit.work, "time": limit.seconds}}


def _outcome(outcome: Timing | Failure | str) -> dict[str, Any]:
    if isinstance(outcome, Failure):
        return {"status": outcome.label, "detail": outcome.detail}
    if isinstance(outcome, str):
        return {"status": "ok", "version": outcome}
    return {
        "status": "ok",
        "samples": outcome.samples,
        "one_thread": outcome.one_thread,
        "calls_per_block": outcome.calls_per_block,
        "first_call": outcome.first_call,
        # These are most of the file, and their further digits are the clock's rounding.
        "single_calls": [float(f"{each:.6g}") for each in outcome.single_calls],
        "peak_bytes": outcome.peak_bytes,
        "kernel_time": outcome.kernel_seconds,
        "derived": {"median": outcome.median, "interval": outcome.interval, **outcome.percentiles},
    }


class _Kind(NamedTuple):
    """What a member may hold: a type, and for a number the least that it may be."""

    description: str
    type: type
    least: float = 0

    def accepts(self, value: Any) -> bool:
        if self.type not in (int, float):
            return isinstance(value, self.type)
        # Far beyond any real time, and near enough that no ratio or square of two overflows.
        most = 1e12 if self.type is float else 2**63
        is_in_range = type(value) in (int, float) and self.least <= value <= most
        return is_in_range and self.type(value) == value  # Some tools write 7 again as 7.0.


_TEXT, _FLAG = _Kind("text", str), _Kind("true or false", bool)
_LIST, _OBJECT = _Kind("a list", list), _Kind("an object", dict)
_WHOLE, _COUNT = (_Kind(f"a whole number, {least} or more", int, least) for least in (0, 1))
_SECONDS = _Kind("a time in seconds", float)
_SAMPLE = _Kind("a time in seconds, above zero", float, 1e-18)


@dataclass(frozen=True)
class _Node:
    """A value that knows its place in the document, so that an error can name it."""

    value: Any
    where: str

    def __getitem__(self, name: str) -> _Node:
        return _Node(self.read(_OBJECT).get(name), f"{self.where}.{printable(name)}".lstrip("."))

    def read(self, kind: _Kind, default: Any = ...) -> Any:
        """Without a default, it may not be missing."""
        if self.value is None and default is not ...:
            return default
        return kind.type(self.value) if kind.accepts(self.value) else self.refuse(kind.description)

    def items(self, default: Any = ...) -> list[_Node]:
        return [_Node(x, f"{self.where}[{i}]") for i, x in enumerate(self.read(_LIST, default))]

    def refuse(self, wanted: str) -> NoReturn:
        found = "missing" if self.value is None else json.dumps(self.value)[:40]
        raise UsageError(f"it is damaged: {self.where} should be {wanted}, but is {found}")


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
    except (OSError, UsageError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def parse(data: bytes) -> Run:
    root = _Node(_decode(data), "")
    if not isinstance(root.value, dict) or root["format"].value != FORMAT:
        raise UsageError(f'it is not a run from `jiffy bench -f json` (no "format": "{FORMAT}")')
    if (version := root["format_version"].read(_COUNT)) > VERSION:
        advice = f"this Jiffy reads up to {VERSION}: upgrade Jiffy"
        raise UsageError(f"it has format version {version}, and {advice}")
    run = Run(root["rounds"].read(_COUNT), interrupted=root["interrupted"].read(_FLAG, False))
    for name, facts in (("machine", run.machine), ("settings", run.settings)):
        try:  # They may have any members, so long as those can be stored again.
            json.dumps(root[name].value, allow_nan=False)
        except ValueError:
            root[name].refuse("free of NaN and infinity")
        facts.update(root[name].read(_OBJECT, {}))
    known: dict[str, Library] = {}
    for node in root["libraries"].items():
        name, title = node["name"].read(_TEXT), node["title"].read(_TEXT)
        if name in known:
            node["name"].refuse("a name that no other library has")
        # One that this release has never heard of is still reported.
        known[name] = replace(LIBRARIES.get(name, Library(name, title, "", "")), title=title)
        run.libraries[known[name]] = _read_failure(node) or node["version"].read(_TEXT)
    run.suites = [_read_suite(node, known) for node in root["suites"].items()]
    return run


def _decode(data: bytes) -> object:
    # Windows shells save redirected output as UTF-16, or as UTF-8 after a byte order mark.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding).strip("\ufeff\x1a")
        start = text.lstrip()[:20]
        document = json.loads(text) if start.startswith(("{", "[")) else None
    except UnicodeDecodeError as error:
        where = f"{encoding.upper()} text (byte {error.start})"
        raise UsageError(f"it is not {where}: save it as UTF-8") from None
    except json.JSONDecodeError as error:
        short = error.pos >= len(text.rstrip()) or not text.rstrip().endswith(("}", "]"))
        cause = "cut short" if short and error.msg != "Extra data" else "not valid JSON"
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"it is {cause} ({where}: {error.msg})") from None
    except RecursionError:
        raise UsageError(_TOO_DEEP) from None
    except ValueError:
        raise UsageError("it holds a number with too many digits") from None
    if document is None:
        advice = "not with JSON: store a run with `jiffy bench -o run.json`"
        raise UsageError(f"it starts with {start!r}, {advice}" if start else "it is empty")
    level = [document]  # Python can read deeper nesting than it can print or write again.
    for _ in range(_DEEPEST):
        contents = [each.values() if isinstance(each, dict) else each for each in level]
        level = [item for items in contents for item in items if isinstance(item, list | dict)]
    if level:
        raise UsageError(_TOO_DEEP)
    return document


def _read_suite(node: _Node, known: dict[str, Library]) -> SuiteResult:
    libraries = {
        each.read(_TEXT): known.get(each.value) or each.refuse("one of the run's libraries")
        for each in node["libraries"].items()
    }
    return SuiteResult(
        unit=unit if (unit := node["display_unit"].read(_TEXT, "")) in PER_SECOND else "",
        name=node["name"].read(_TEXT),
        title=node["title"].read(_TEXT),
        libraries=list(libraries.values()),
        summarise=node["summarise"].read(_FLAG, False),
        swept=node["swept"].read(_TEXT, ""),
        operations=node["operations"].read(_COUNT, 1),
        notes=[each.read(_TEXT) for each in node["notes"].items([])],
        rows=[_read_case(each, libraries) for each in node["cases"].items()],
        imports=None if node["import"].value is None else _read_case(node["import"], libraries),
    )


def _read_case(node: _Node, libraries: dict[str, Library]) -> Row:
    cells, limit, results = {}, None, node["results"]
    for name in results.read(_OBJECT):
        if name not in libraries:
            where = results[name].where
            raise UsageError(f"it is damaged: {where} is not among the suite's libraries")
        cells[libraries[name]] = _read_failure(results[name]) or _read_timing(results[name])
    if (part := node["limit"]).value is not None:
        kind, work = part["kind"].read(_TEXT), part["work"].read(_COUNT)
        limit = Limit(kind, work, part["time"].read(_SAMPLE))
    group, size = node["group"].read(_TEXT, ""), node["size"].read(_WHOLE, None)
    return Row(node["name"].read(_TEXT), cells, group, size, limit)


def _read_failure(node: _Node) -> Failure | None:
    if (status := node["status"].read(_TEXT)) == "ok":
        return None
    # Any other word is a failure's label, so a misspelt "ok" would discard the times in silence.
    if not status or node.value.keys() & {"samples", "version"}:
        node["status"].refuse('"ok"')
    return Failure(status, node["detail"].read(_TEXT, ""))


def _read_timing(node: _Node) -> Timing:
    samples = [each.read(_SAMPLE) for each in node["samples"].items()]
    return Timing(
        samples or node["samples"].refuse("a list of at least one time"),
        one_thread=node["one_thread"].read(_FLAG, False),
        calls_per_block=node["calls_per_block"].read(_WHOLE, None),
        first_call=node["first_call"].read(_SECONDS, None),
        single_calls=[each.read(_SECONDS) for each in node["single_calls"].items([])],
        peak_bytes=node["peak_bytes"].read(_WHOLE, None),
        kernel_seconds=node["kernel_time"].read(_SECONDS, None),
    )
