"""The stored form of a benchmark run, and `jiffy report`."""

import dataclasses
import json
from pathlib import Path

import pytest
from bench_runs import JIFFY, command, full_run
from subprocesses import run_python

from jiffy.bench import _reports
from jiffy.bench._reports import stored
from jiffy.bench._results import Failure
from jiffy.bench._suites import UsageError

# As the first release wrote it. It must stay readable, so never write it again.
FROZEN = Path(__file__).with_name("bench_run_v1.json")


def comparable(value):
    if dataclasses.is_dataclass(value):
        return comparable(vars(value))
    if isinstance(value, dict):
        return [(key, comparable(item)) for key, item in value.items()]
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return (value.label, value.detail) if isinstance(value, Failure) else value


def places(value):
    """Every container in a document, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(len(value))):
            yield value, key
            yield from places(value[key])


def test_a_run_is_read_back_whole():
    run = full_run()
    row = run.suites[0].rows[0]
    for part in (run, run.suites[0], row, row.cells[JIFFY]):
        for field in dataclasses.fields(part):
            assert getattr(part, field.name), f"full_run must set {field.name}"
    assert comparable(stored.parse(stored.render(run).encode())) == comparable(run)


def test_the_first_version_is_still_read_and_written():
    assert comparable(stored.load(FROZEN)) == comparable(full_run(limit=None))
    assert json.loads(stored.render(full_run(limit=None))) == json.loads(FROZEN.read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_run_is_read_as_a_windows_shell_saves_it(encoding):
    data = FROZEN.read_text().replace("\n", "\r\n").encode(encoding)
    assert comparable(stored.parse(data)) == comparable(full_run(limit=None))


def test_unknown_members_are_skipped():
    text = FROZEN.read_text().replace('"status"', '"later": [1], "status"')
    assert comparable(stored.parse(text.encode())) == comparable(full_run(limit=None))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:500], "cut short"),
        (lambda data: data + data, "not valid JSON .*Extra data"),
        (lambda data: b"CPU: Abacus", "starts with 'CPU"),
        (lambda data: b"[]", "not a run"),
        (lambda data: data.replace(b'"ok"', b'"OK"'), 'status should be "ok"'),
        (lambda data: b"[" * 100_000, "nested too deeply|cut short"),
        (lambda data: data.replace(b'"noon"', b"[" * 31 + b"]" * 31), "limit is 32 levels"),
        (lambda data: data.replace(b'"noon"', b"[" * 900 + b"]" * 900), "limit is 32 levels"),
        (lambda data: data.replace(b'"noon"', b"9" * 5000), "too many digits"),
        (lambda data: data.replace(b"noon", b"\xb5"), "not UTF-8"),
        (lambda data: data.replace(b'_version": 1', b'_version": 2'), "version 2.*upgrade"),
        (lambda data: data.replace(b"3e-06", b"NaN"), r"results.jiffy.samples\[1\] .* NaN"),
        (lambda data: data.replace(b"[7e-06]", b"[]"), "at least one time"),
        (lambda data: data.replace(b'"future": {', b'"past": {'), "results.past is not among"),
    ],
)
def test_a_damaged_file_is_refused_by_cause(edit, cause):
    with pytest.raises(UsageError, match=cause):
        stored.parse(edit(FROZEN.read_bytes()))


@pytest.mark.parametrize("wrong", [None, "", 0, -1, 1e-320, 10**400, float("nan"), True, [], {}])
def test_any_wrong_value_is_refused_or_can_be_shown(wrong):
    document = json.loads(stored.render(full_run()))
    refused, shown = 0, []
    for container, key in places(document):
        right, container[key] = container[key], wrong
        try:
            run = stored.parse(json.dumps(document).encode())
        except UsageError:
            refused += 1
        else:
            if comparable(run) not in shown:  # Many members are never read, and charts are slow.
                shown.append(comparable(run))
                assert all(_reports.render(run, format) for format in _reports.FORMATS)
        container[key] = right
    assert refused > 20


def test_nesting_up_to_the_limit_can_be_shown():
    run = stored.parse(FROZEN.read_bytes().replace(b'"noon"', b"[" * 30 + b"]" * 30))
    assert all(_reports.render(run, format) for format in _reports.FORMATS)


def test_an_endless_file_is_refused(monkeypatch):
    monkeypatch.setattr(stored, "_MOST_BYTES", 2**21)
    with pytest.raises(UsageError, match=r"/dev/zero: it is over the limit of 2\.00 MiB"):
        stored.load("/dev/zero")


def test_a_full_disk_is_reported_and_leaves_the_old_report(tmp_path):
    (tmp_path / "run.html").write_text("old")
    script = f"""
        import os, resource, sys
        from jiffy._cli import main
        os.chdir({str(tmp_path)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        to_a_file = main(["report", {str(FROZEN)!r}, "-o", "run.html"])
        os.dup2(os.open("printed", os.O_WRONLY | os.O_CREAT), 1)
        print(to_a_file, main(["report", {str(FROZEN)!r}]), file=sys.stderr)
    """
    # Unbuffered, Python itself drops the rest of a short write.
    done = run_python(script, PYTHONDONTWRITEBYTECODE="1", PYTHONUNBUFFERED="")
    assert done.stderr.splitlines() == [
        "jiffy report: error: cannot write run.html: File too large",
        "jiffy: error: cannot write: File too large",
        "2 2",
    ]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["printed", "run.html"]
    assert (tmp_path / "run.html").read_text() == "old"


def test_report_converts_by_flag_or_by_suffix(tmp_path, capsys):
    assert command("report", FROZEN, "-f", "CSV") == 0
    assert capsys.readouterr().out == _reports.render(full_run(limit=None), "csv")
    assert command("report", FROZEN, "-o", tmp_path / "run.HTML") == 0
    assert (tmp_path / "run.HTML").read_text() == _reports.render(full_run(limit=None), "html")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("absent.json", "cannot read absent.json: No such file"),
        ("run.json -o run.pdf", ".html"),
        ("run.json -f csv -o ./run.json", "the stored run itself"),
    ],
)
def test_report_refuses_by_cause(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("run.json").write_bytes(FROZEN.read_bytes())
    assert command("report", *flags.split()) == 2
    assert cause in capsys.readouterr().err
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [FROZEN.read_bytes()]
