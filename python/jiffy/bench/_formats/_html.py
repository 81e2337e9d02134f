"""One page with everything in it: no script, and nothing fetched."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .. import _analysis as analysis
from .. import _report as report
from .._blocks import PER_SECOND, Cell, Notes, Table, counted
from .._results import Run, SuiteResult
from . import _plots, _svg
from ._drawing import FONT, STYLE, as_ascii, escape

# A longer suite opens with its plots and tables folded.
_MOST_ROWS_UNFOLDED = 40

_PAGE_STYLE = f"""
:root{{color-scheme:light dark;--tint:#f6f8fa;--bad:#b3400a;--link:#0969da;--warn:#fff8c5}}
@media (prefers-color-scheme:dark){{
:root{{--tint:#161b22;--bad:#ffa06b;--link:#58a6ff;--warn:#2e2710}}}}
*{{box-sizing:border-box}}
body{{margin:0 auto;padding:32px 16px 64px;max-width:1180px;background:var(--page);
color:var(--ink);font:15px/1.5 {FONT};overflow-wrap:anywhere}}
h1{{margin:0 0 12px;font-size:28px}}
h2{{margin:44px 0 12px;padding-bottom:6px;border-bottom:1px solid var(--rule);font-size:21px}}
h3,summary{{margin:22px 0 8px;font-size:15px;font-weight:600}}
summary{{margin:12px 0 8px;cursor:pointer}}
a{{color:var(--link);text-decoration:none}}
ul{{margin:10px 0;padding:0;list-style:none}}
nav,.legend,.versions{{display:flex;flex-wrap:wrap;gap:6px 16px}}
nav{{margin-top:16px}}
.versions{{gap:6px;font-size:13px}}
.versions li{{padding:1px 10px;border:1px solid var(--rule);border-radius:12px}}
.notes,.caption,summary small{{color:var(--soft);font-size:13px;font-weight:400}}
.warning{{padding:8px 12px;border-radius:6px;background:var(--warn);font-size:13px}}
.legend{{font-size:13px}}
.legend li{{display:flex;align-items:center;gap:5px}}
.panels{{display:grid;gap:16px 28px;
grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr))}}
.panels>svg{{width:100%;max-width:430px}}
.dots{{display:grid;grid-template-columns:fit-content(36%) 1fr;padding-right:16px;font-size:13px}}
.dots>span{{padding:4px 16px 0 0;line-height:20px}}
.dots>span,.dots>span+svg{{border-top:1px solid var(--grid)}}
.dots>svg,.curves>svg{{display:block;box-sizing:content-box;width:100%;overflow:visible}}
.curves{{max-width:860px;padding:8px 12px 0 52px}}
.scroll{{max-height:85vh;width:fit-content;max-width:100%;overflow:auto;
border:1px solid var(--rule);border-radius:6px}}
table{{border-collapse:separate;border-spacing:0;font-size:13px;font-variant-numeric:tabular-nums}}
th,td{{padding:4px 10px;text-align:right;white-space:nowrap;background:var(--page);
border-top:1px solid var(--grid)}}
thead th{{position:sticky;top:0;z-index:2;border:0;background:var(--tint)}}
tbody th{{position:sticky;left:0;font-weight:400}}
thead th:first-child{{left:0;z-index:3}}
tbody th,.words{{text-align:left}}
.group th{{position:static;background:var(--tint);font-weight:600}}
.group span{{position:sticky;left:10px}}
tbody tr:hover>*{{background:var(--tint)}}
td small{{display:inline-block;min-width:3.4em;color:var(--soft);font-size:11px;font-weight:400}}
.best,tbody th.best{{font-weight:700}}
.bad{{color:var(--bad)}}
.faint{{color:var(--soft)}}
@media (max-width:640px){{
.dots{{grid-template-columns:1fr;padding:0 16px}}
.dots>span{{margin-left:-16px}}
.dots>i{{display:none}}
.dots>span+svg{{border:0}}
tbody th>div{{width:max-content;max-width:38vw;white-space:normal}}}}
@media print{{.scroll{{max-height:none}}}}
"""


def render(run: Run) -> str:
    suites = [suite for suite in run.suites if suite.rows]
    parts = [
        "<h1>Benchmark report</h1>",
        _list("notes", [*report.machine(run), *report.method(run)]),
        _list("versions", report.versions(run)),
    ]
    if run.interrupted:
        parts.append(_notes(report.INTERRUPTED))
    if len(suites) > 1:
        links = [f'<a href="#suite-{i}">{escape(x.title)}</a>' for i, x in enumerate(suites)]
        parts.append(f"<nav>{''.join(links)}</nav>")
    if figures := _svg.figures(run):
        parts.append(f'<h2>Summary</h2><div class="panels">{"".join(figures)}</div>')
        parts.append(f'<p class="caption">{" ".join(_svg.CAPTION)}</p>')
    for index, suite in enumerate(suites):
        parts += [f'<h2 id="suite-{index}">{escape(suite.title)}</h2>', *_suite(suite)]
    body = "\n".join(parts)
    return as_ascii(
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>Benchmark report</title>\n<style>{STYLE}{_PAGE_STYLE}</style>\n</head>\n"
        f"<body>\n{body}\n</body>\n</html>\n"
    )


def _suite(suite: SuiteResult) -> Iterator[str]:
    def fold(table: Table, unfolded: bool) -> str:
        title = table.title.removeprefix(f"{suite.title}: ")
        if title.split()[0] in PER_SECOND:
            title = f"time, in {title}"
        return _fold(escape(title[0].upper() + title[1:]), _table(table), unfolded)

    short = len(suite.rows) <= _MOST_ROWS_UNFOLDED
    yield from _figures(suite, short)
    yield from (fold(table, True) for table in (*report.summaries(suite), *report.sweep(suite)))
    yield fold(report.times(suite), short)
    yield from map(_notes, report.notes(suite))
    yield from (fold(table, short) for table in report.limits(suite))
    yield from (fold(table, len(suite.rows) == 1) for table in report.ratios(suite))
    yield from (fold(table, len(suite.rows) == 1) for table in report.detail(suite))


def _figures(suite: SuiteResult, short: bool) -> Iterator[str]:
    libraries = analysis.timed_libraries(suite)
    if not libraries:
        return
    yield (
        f'<p class="caption">Median time {report.per(suite)} on a log scale, '
        "with a line through it for its interval.</p>"
    )
    legend = _plots.legend(libraries) if len(suite.rows) > 1 or suite.swept else ""
    if short:
        yield legend
    for group, rows in analysis.groups(suite.rows).items():
        if suite.swept:
            plot = _plots.curves(rows, libraries, suite.swept)
        else:
            plot = _plots.dots(rows, lone=len(suite.rows) == 1)
        if plot and short:
            yield f"<h3>{escape(group)}</h3>{plot}" if group else plot
        elif plot:
            title = f"{escape(group or 'Plot')} <small>{counted(len(rows), 'case')}</small>"
            yield _fold(title, legend + plot, False)


def _fold(title: str, body: str, unfolded: bool) -> str:
    tag = 'details open=""' if unfolded else "details"
    return f"<{tag}><summary>{title}</summary>{body}</details>"


def _list(kind: str, lines: Iterable[str]) -> str:
    return f'<ul class="{kind}">{"".join(f"<li>{escape(line)}</li>" for line in lines)}</ul>'


def _notes(block: Notes) -> str:
    return _list("warning" if block.warning else "notes", block.lines)


def _table(table: Table) -> str:
    def element(tag: str, column: int, cell: Cell) -> str:
        kind = f"{cell.tone} {'' if table.is_numeric(column) else 'words'}".strip()
        attribute = f' class="{kind}"' if kind else ""
        aside = f" <small>{escape(cell.aside)}</small>" if cell.aside else ""
        content = escape(cell.text) + aside
        # A cell ignores max-width, and on a phone the label must leave room for the figures.
        return f"<{tag}{attribute}>{content if column else f'<div>{content}</div>'}</{tag}>"

    header = "".join(element("th", i, Cell(title)) for i, title in enumerate(table.header))
    rows = []
    for section in table.sections:
        if section.title:
            title = f'<th colspan="{len(table.header)}"><span>{escape(section.title)}</span></th>'
            rows.append(f'<tr class="group">{title}</tr>')
        for row in section.rows:
            cells = [element("td" if i else "th", i, cell) for i, cell in enumerate(row)]
            rows.append(f"<tr>{''.join(cells)}</tr>")
    body = "\n".join(rows)
    return (
        f'<div class="scroll" tabindex="0"><table><thead><tr>{header}</tr></thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )
