"""Where and how a run was made."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _analysis as analysis
from .._libraries import Library
from .._results import (
    NOT_INSTALLED,
    Run,
    Timing,
)


def machine(run: Run) -> Iterator[str]:
    facts = run.machine
    if "cpu" in facts:
        yield f"CPU: {facts['cpu']}" + (f", {facts['cpus']} available" if "cpus" in facts else "")
    platform = [f"Python {facts['python']}"] if "python" in facts else []
    platform += [str(facts["system"])] if "system" in facts else []
    if platform:
        yield " on ".join(platform)
    if "started" in facts:
        yield f"Started: {facts['started']}"
    if settings := [each for item in run.settings.items() for each in _setting(*item)]:
        yield f"Settings: {', '.join(settings)}"


def _setting(name: str, value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{variable}={text}" for variable, text in value.items()]
    if value is None or value is False:
        return []
    return [name if value is True else f"{name} {value}"]


def versions(run: Run) -> Iterator[str]:
    absent: dict[str, Library] = {}
    for library, state in run.libraries.items():
        if isinstance(state, str):
            yield f"{library.title} {state}"
        elif state.label == NOT_INSTALLED:
            absent.setdefault(library.family, library)
        else:
            yield f"{library.title}: {state}"
    for library in absent.values():
        yield f"{library.title}: {run.libraries[library]} (pip install {library.requirement})"


def method(run: Run) -> Iterator[str]:
    medians = f"Times are medians of {run.rounds} rounds"
    if run.rounds == 1:
        yield "Times are from one round, so their spread is unknown"
    elif Timing([1.0] * min(run.rounds, 100)).interval:
        yield f"{medians}, ± the farther end of the median's 95% interval"
    else:
        yield f"{medians}, ± the farthest of them; a 95% interval takes 6 rounds"
    if not analysis.can_rank(min(run.rounds, 100)):
        yield "It takes 4 rounds to tell a lead from noise"
