"""A run as tables and notes."""

from __future__ import annotations

from .._blocks import Block, Notes
from .._results import Run
from ._preamble import machine as machine
from ._preamble import method as method
from ._preamble import versions as versions
from ._ratios import ratios as ratios
from ._ratios import summaries as summaries
from ._shared import per as per
from ._sweeps import sweep as sweep
from ._times import detail as detail
from ._times import limits as limits
from ._times import notes as notes
from ._times import times as times

INTERRUPTED = Notes(["Interrupted: only the finished rows are shown."], warning=True)


def report(run: Run, details: bool = False) -> list[Block]:
    blocks: list[Block] = [Notes([*machine(run), *versions(run), *method(run)])]
    for suite in run.suites:
        if suite.rows:
            blocks += [times(suite), *notes(suite), *ratios(suite), *summaries(suite)]
            blocks += [*limits(suite), *sweep(suite)]
            if details or len(suite.rows) == 1:
                blocks += detail(suite)
    return [*blocks, INTERRUPTED] if run.interrupted else blocks
