"""Choosing some of the suites' cases, for `--cases`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence

from .._blocks import some
from . import Case, Planned, Suite, UsageError

_MOST_CHOICES_SHOWN = 12


def _made(case: Case) -> Planned:
    return Planned(case.name, case.group, lambda: case)


def _matches(text: str, case: Planned) -> bool:
    """From the start of a word, so that "sum" leaves out cumsum, and "float16" bfloat16."""
    words = r"\s+".join(map(re.escape, text.replace("\N{MULTIPLICATION SIGN}", "x").split()))
    pattern = re.compile(rf"(?<![a-z]){words}", re.IGNORECASE)
    return any(map(str.isalnum, text)) and any(map(pattern.search, (case.name, case.group)))


def _narrowed(suite: Suite, chosen: list[Planned]) -> Suite:
    return dataclasses.replace(
        suite, cases=lambda: [case.make() for case in chosen], plan=lambda: chosen
    )


def select(suites: Sequence[Suite], texts: Sequence[str]) -> list[Suite]:
    """Keeps the cases whose name or group holds one of the texts, and the suites that have any."""
    plans = [suite.plan() if suite.plan else [*map(_made, suite.cases())] for suite in suites]
    every = [case for plan in plans for case in plan]

    def is_found(text: str) -> bool:
        return any(_matches(text, case) for case in every)

    # Names hold commas too, so a text is a list only if it matches nothing whole.
    wanted = [part for text in texts for part in ([text] if is_found(text) else text.split(","))]
    for text in wanted:
        if not is_found(text):
            choices = list(dict.fromkeys(case.group or case.name for case in every))
            raise UsageError(
                f"--cases {text!r} is in no case's name or group "
                f"(choose from {some(choices, _MOST_CHOICES_SHOWN)})"
            )
    kept = [[case for case in plan if any(_matches(x, case) for x in wanted)] for plan in plans]
    return [_narrowed(suite, chosen) for suite, chosen in zip(suites, kept, strict=True) if chosen]
