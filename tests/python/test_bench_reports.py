"""What a benchmark's report says, in each format."""

import csv
import dataclasses
import io
import os
import re
import sys
from xml.etree import ElementTree

import pytest
from bench_runs import (
    COMPILED,
    JAX,
    JAX_EAGER,
    JIFFY,
    NUMPY,
    TORCH,
    full_run,
    run_of,
    steady,
    texts,
)

from jiffy.bench import _reports
from jiffy.bench._commands import bench
from jiffy.bench._libraries import LIBRARIES, Library
from jiffy.bench._reports import analysis, text
from jiffy.bench._reports.tables import report
from jiffy.bench._results import Failure, Row, Run, Timing
from jiffy.bench._suites import UsageError
from jiffy.bench._wording import duration


def tables(run, details=False):
    return [block for block in report(run, details) if isinstance(block, text.Table)]


def notes(run):
    return [line for block in report(run) for line in getattr(block, "lines", [])]


@pytest.fixture
def overhead():
    def row(case, ours, theirs):
        return Row(case, {JIFFY: Timing([ours]), NUMPY: theirs})

    rows = [
        row("m[i]", 1e-7, Timing([7e-7, 8e-7, 8.8e-7], one_thread=True)),
        row("a * 2.0", 1e-7, Timing([2e-7])),
        row("x @ w", 1e-7, Failure("error", "a | b\nand more")),
    ]
    return run_of(rows, "ns", True, imports=row("import", 1e-3, Timing([1e-3])))


def test_the_report_sums_up_the_timed_cases_alone(overhead):
    times, ratios, summary = (texts(table) for table in tables(overhead))
    assert times[0] == ["m[i]", "100", "*800 ±12%"]
    assert [row[1] for row in ratios] == ["8.00x", "2.00x", "-", "?1.00x"]
    assert summary == [["NumPy", "2 of 3", "4.00x", "2.00x", "a * 2.0"]]


def test_the_report_compares_compiled_jiffy_with_eager_and_with_peers():
    ours = {JIFFY: Timing([4e-6]), COMPILED: Timing([1e-6])}
    rows = [Row("all", {**ours, NUMPY: Timing([8e-6])}), Row("ours", ours)]
    times, eager, compiled = tables(run_of(rows))
    assert texts(times)[1] == ["ours", "4.00", "1.00", "-"]
    assert texts(eager) == [["all", "2.00x"], ["ours", "-"]]
    assert compiled.header == ["", "Jiffy", "NumPy"]
    assert texts(compiled) == [["all", "4.00x", "8.00x"], ["ours", "4.00x", "-"]]


def test_a_group_is_judged_against_the_fastest_peer_of_each_case():
    def row(group, case, numpy, torch):
        cells = {JIFFY: 1, COMPILED: 0.1, NUMPY: numpy, TORCH: torch}
        return Row(case, {each: steady(time) for each, time in cells.items()}, group)

    rows = [row("reduce", "sum", 16, 50), row("reduce", "max", 3, 0.25), row("order", "sort", 2, 3)]
    _, eager, _, by_group, _ = tables(run_of(rows))
    assert eager.header[-1] == "Fastest peer"
    assert texts(eager)[2] == ["geometric mean", "6.93x", "3.54x", "2.00x"]
    assert texts(by_group) == [
        ["reduce", "2 of 2", "2.00x", "?1.00x", "0.25x", "max"],
        ["order", "1 of 1", "2.00x", "2.00x", "2.00x", "sort"],
    ]


def test_without_jiffy_times_are_over_the_fastest():
    rows = [
        Row("one", {NUMPY: steady(1), TORCH: steady(4)}),
        Row("two", {NUMPY: steady(3), TORCH: steady(2)}),
    ]
    _, ratios, summary = tables(run_of(rows, summarise=True))
    assert texts(ratios) == [["one", "1.00x", "4.00x"], ["two", "1.50x", "1.00x"]]
    assert texts(summary)[1] == ["PyTorch", "2 of 2", "2.00x", "4.00x", "one"]


def test_the_header_describes_the_machine_that_ran():
    assert notes(full_run())[:4] == [
        "CPU: Abacus 3, 96 available",
        "Python 3.99 on Plan 9",
        "Started: noon",
        "Settings: threads 5, OMP_NUM_THREADS=5",
    ]


def test_units_suit_the_times():
    def times(*seconds):
        return tables(run_of([Row("", {NUMPY: Timing([each])}) for each in seconds]))[0]

    assert times(2e-3, 0.5).title == "Suite: ms per call"
    assert texts(times(5e-8, 0.5)) == [["", "ns", "50.0"], ["", "ms", "500"]]
    spelt = [duration(each) for each in (0, 3.1e-11, 9.996e-7, 9.996e-6, 1234)]
    assert spelt == ["0 ns", "0.0310 ns", "1.00 µs", "10.0 µs", "1,234 s"]


def test_the_warning_names_the_rows_that_noise_leaves_open():
    wide = Timing([0.7, 0.8, 0.9, 1.05, 1.2, 1.3, 1.4])
    rows = [
        Row("open", {JIFFY: steady(1), NUMPY: wide}),
        Row("noisy but clear", {JIFFY: steady(0.5), NUMPY: wide}),
        Row("level", {JIFFY: steady(1), NUMPY: steady(1.001)}),
        Row("one library", {JAX: steady(1), JAX_EAGER: wide, NUMPY: steady(2)}),
    ]
    assert "in 1 row, marked ?: open." in notes(run_of(rows))[-1]
    assert texts(tables(run_of(rows))[0])[0][1] == "?1,000 ±1%"


def test_a_ratio_within_the_noise_is_marked_wherever_it_appears():
    wide = Timing([0.7, 0.8, 0.9, 1.05, 1.2, 1.3, 1.4])
    rows = [
        Row("open", {JIFFY: steady(1), NUMPY: wide, TORCH: steady(2)}),
        Row("other", {JIFFY: steady(1), NUMPY: wide, TORCH: wide}),
    ]
    run = run_of(rows, summarise=True)
    _, ratios, summary = tables(run)
    assert texts(ratios)[0] == ["open", "?1.05x", "2.00x", "?1.05x"]
    assert texts(summary)[:2] == [
        ["NumPy", "2 of 2 (2 unclear)", "?1.05x", "?1.05x", "open"],
        ["PyTorch", "2 of 2 (1 unclear)", "1.45x", "?1.05x", "other"],
    ]
    assert all(each.title.endswith("? is within the noise") for each in (ratios, summary))
    assert "?1.05x" in _reports.render(run, "svg")


def test_details_say_how_to_get_peak_memory():
    for peak in (None, 0):
        run = run_of([Row("case", {JIFFY: Timing([1.0], peak_bytes=peak)})])
        assert ("--isolate" in tables(run)[-1].title) == (peak is None)


def test_details_come_with_a_lone_case_or_on_request():
    singles = [each * 1e-6 for each in range(1, 201)]
    timing = dataclasses.replace(
        steady(1e-4), first_call=0.5, single_calls=singles, peak_bytes=3 << 20, kernel_seconds=8e-5
    )
    row = Row("case", {JIFFY: timing})
    assert texts(tables(run_of([row]))[-1]) == [
        [
            *("Jiffy", "500 ms", "100 µs", "99.0 to 101 µs"),
            *("100 µs", "180 µs", "198 µs", "3.00 MiB", "80%"),
        ]
    ]
    assert [len(tables(run_of([row, row]), details)) for details in (False, True)] == [1, 2]


def sweep(**lines):
    return [
        Row(f"{n}", {LIBRARIES[x]: steady(a + b * n) for x, (a, b) in lines.items()}, size=n)
        for n in (4**power for power in range(11))
    ]


def test_a_sweep_parts_fixed_cost_from_cost_per_element_and_finds_the_crossing():
    rows = sweep(jiffy=(5e-8, 2e-9), torch=(2.05e-6, 1e-9))
    *_, costs, leads = tables(run_of(rows, swept="element"))
    assert texts(costs)[0] == ["Jiffy", "50.0 ns", "2.00 ns", "0%"]
    assert texts(costs)[1] == ["PyTorch", "2.05 µs", "1.00 ns", "0%"]
    assert [row[:3] for row in texts(leads)] == [
        ["Jiffy", "1", "1,024"],
        ["PyTorch", "4,096", "1,048,576"],
    ]
    assert list(analysis.leads(rows))[1][2] == pytest.approx(2000)


def test_the_largest_size_does_not_decide_the_fixed_cost():
    rows = sweep(numpy=(1e-7, 1e-9))
    rows[-1].cells[NUMPY] = steady(2e-3)
    assert analysis.fit(rows, NUMPY)[0] == pytest.approx(1e-7, rel=0.05)


def test_no_fitted_cost_is_negative():
    for times in ([3, 2, 1], [1, 100, 10_000]):
        rows = [Row("", {NUMPY: steady(t)}, size=10**i) for i, t in enumerate(times)]
        fixed, each, _ = analysis.fit(rows, NUMPY)
        assert min(fixed, each) == 0 < max(fixed, each)


def test_a_large_table_stays_readable():
    def cell(index, column):
        if column == 10 or index % 11 == column:
            return Failure("unsupported", f"no op {index}")
        return Failure("error", f"cause {index}") if column == 9 else steady(1e-6 * (column + 1))

    libraries = list(LIBRARIES.values())[:11]
    rows = [Row(f"op{i}", {x: cell(i, j) for j, x in enumerate(libraries)}) for i in range(200)]
    run = run_of(rows)
    times = tables(run)[0]
    assert libraries[10].title not in times.header
    assert f"{libraries[10].title}, 200 of 200" in notes(run)[-1]
    assert len(notes(run)) < 20
    lines = text.plain([times], 80).splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("NumPy" in line for line in lines) == 5
    assert sum(line.count("±") for line in lines) == str(texts(times)).count("±")


def test_markdown_keeps_labels_as_text(overhead):
    output = _reports.render(overhead, "md")
    assert r"| a \* 2.0" in output
    assert r"- NumPy, x @ w: error (a \| b)." in output


def labelled(label):
    other = Library(label, label, "", "")
    cells = {JIFFY: steady(1), other: steady(2), NUMPY: Failure(label, label)}
    rows = [Row(label, cells, label, size) for size in (1, 2)]
    run = run_of(rows, notes=[label], swept=label)
    run.suites[0].title = run.suites[0].name = run.libraries[other] = run.machine["cpu"] = label
    run.suites.append(dataclasses.replace(run.suites[0], swept="", summarise=True))
    run.suites.append(dataclasses.replace(run.suites[1], rows=rows[:1]))
    return run


@pytest.mark.parametrize("format", ["html", "svg"])
def test_labels_stay_text_in_markup(format):
    page = _reports.render(labelled('"><b a="&é'), format)
    assert "<b " not in page and 'a="&' not in page
    assert "&quot;&gt;&lt;b a=&quot;&amp;&#233;" in page


@pytest.mark.parametrize("format", _reports.FORMATS)
def test_no_label_brings_control_characters(format):
    output = _reports.render(labelled("a\x1b[2J\r\x00\ud800"), format, details=True)
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("label", ["=1+1", "+1", "-a", "@x", " =1", "\t=1", "a;=1", '";"=1'])
def test_no_cell_of_the_csv_is_a_formula(label):
    for delimiter in ",;":
        file = io.StringIO(_reports.render(labelled(label), "csv"))
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)


def test_the_csv_has_a_row_for_each_cell():
    timed, failed, _, imported = csv.DictReader(io.StringIO(_reports.render(full_run(), "csv")))
    wanted = ("library", "size", "median_seconds", "first_call_seconds", "peak_bytes", "status")
    assert [timed[name] for name in wanted] == ["jiffy", "64", "2e-06", "0.25", "4096", "ok"]
    assert [failed[name] for name in wanted] == ["numpy", "64", "", "", "", "mismatch"]
    assert imported["case"] == "import"


def test_the_page_stands_alone_and_has_the_details(overhead):
    for run in (overhead, full_run()):
        page = _reports.render(run, "html")
        assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]|http:', page)
        body = ElementTree.fromstring(page[page.index("<body>") : page.index("</html>")])
        assert body.findall(".//svg//path")
    assert "4.00 KiB" in page


def test_the_chart_shows_each_mean_and_what_it_leaves_out(overhead):
    chart = ElementTree.fromstring(_reports.render(overhead, "svg"))
    labels = [each.text for each in chart.findall(".//{*}text")]
    assert labels[labels.index("NumPy") :][:2] == ["NumPy", "4.00x (2)"]


def test_the_chart_adds_the_fastest_peer_where_peers_win_different_cases():
    rows = [Row("", {JIFFY: steady(1), NUMPY: steady(t), TORCH: steady(16 / t)}) for t in (2, 8)]
    chart = _reports.render(run_of(rows), "svg")
    assert "Jiffy 1.00x, Fastest peer 2.00x, NumPy 4.00x, PyTorch 4.00x." in chart


def test_a_sweep_is_charted_size_by_size():
    run = run_of(sweep(numpy=(1e-7, 1e-9)), swept="element")
    tips = ElementTree.fromstring(_reports.render(run, "svg")).findall(".//{*}use/{*}title")
    assert [len(tips), tips[-1].text] == [11, "NumPy, 1,048,576: 1.05 ms"]


def test_each_marker_has_the_tip_of_its_own_time():
    rows = [
        Row(f"{t}", {JIFFY: steady(t), NUMPY: steady(3 * t), JAX: steady(t / 2)}) for t in (9, 1)
    ]
    page = _reports.render(run_of(rows), "html")
    body = ElementTree.fromstring(page[page.index("<body>") : page.index("</html>")])
    markers = sorted(body.findall(".//use[title]"), key=lambda each: float(each.get("x")))
    assert [each[0].text for each in markers] == [
        *("JAX: 500 ms", "Jiffy: 1.00 s", "NumPy: 3.00 s"),
        *("JAX: 4.50 s", "Jiffy: 9.00 s", "NumPy: 27.0 s"),
    ]


@pytest.mark.parametrize(
    "label", [r"$\nope{$", "_hidden", "{{ 1 + 1 }}", "\N{CJK UNIFIED IDEOGRAPH-6F22}"]
)
@pytest.mark.filterwarnings("error")
def test_a_label_is_neither_mathematics_nor_a_template(label):
    chart = ElementTree.fromstring(_reports.render(labelled(label), "svg"))
    # The legend, the titles of two panels and a bar in each, and the CPU.
    assert [each.text for each in chart.findall(".//{*}text")].count(label) == 6


def test_the_total_is_of_100_calls_of_the_first_library_timed(capsys):
    cells = {JIFFY: Failure("mismatch"), NUMPY: Timing([2e-3]), TORCH: Failure("error")}
    _reports.show(run_of([Row("case", cells)], operations=10), "total")
    assert capsys.readouterr() == ("2\n", "Jiffy: mismatch\n")


@pytest.mark.parametrize("format", _reports.FORMATS)
def test_a_run_without_times_can_be_shown(format):
    failed = run_of([Row("case", {JIFFY: Failure("crashed")}, size=1)], swept="element")
    assert "crashed" in _reports.render(failed, format) or format in ("svg", "total")
    assert _reports.render(Run(7, interrupted=True), format).endswith("\n")


@pytest.mark.parametrize("has_rich", [True, False])
def test_a_terminal_works_with_and_without_rich(has_rich, overhead, monkeypatch, capsys):
    if has_rich:
        # Its global console would go on taking itself for a terminal in later tests.
        monkeypatch.setattr(pytest.importorskip("rich"), "_console", None)
    else:
        monkeypatch.setitem(sys.modules, "rich", None)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with bench._progress() as progress:
        progress("m[i]", 0, 1)
    _reports.show(overhead, "table")
    assert "m[i]" in capsys.readouterr().out


def test_writing_follows_a_link_and_keeps_the_mode(overhead, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o640)
    link.symlink_to(target)
    _reports.check_writable(link)
    _reports.write(overhead, link, "table")
    assert "±" in target.read_text("utf-8")
    assert target.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_pipe_is_written_in_place(overhead, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        _reports.write(overhead, pipe, "total")
        assert reader.read() == "3e-05\n"


def test_a_failed_write_leaves_the_old_file(overhead, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "run.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        _reports.write(overhead, path, "json")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "not a directory"),
        ("new/", "not a directory"),
        ("no/x", "no directory"),
        ("x" * 300, "long"),
    ],
)
def test_an_unwritable_output_is_refused(name, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        _reports.check_writable(f"{tmp_path}/{name}")
