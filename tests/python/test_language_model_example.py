"""examples/language_model.py."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "language_model.py")
TEXT = "".join(f"café number {i} is open\r\n\r\n  \r\n" for i in range(40))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(data, *options):
        (tmp_path / "text").write_bytes(data)
        arguments = [str(tmp_path / "text"), "--hidden", "32", *options]
        monkeypatch.setattr(sys, "argv", [EXAMPLE, *arguments])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return capsys.readouterr().out

    return run


def test_it_learns_and_samples(run):
    output = run(TEXT.encode(), "--steps", "200")
    after, before = re.search(r"Held-out loss (\S+) .* from (\S+),", output).groups()
    assert float(after) < 0.6 < 3 < float(before)
    assert re.search(r"café number \d+ is open\n", output)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(run, encoding):
    options = ["--encoding", encoding] if encoding == "cp1252" else []
    output = run(TEXT.encode(encoding), "--steps", "1", *options)
    assert output.startswith("36 lines to train on, 4 held out, 25 characters")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TEXT.encode("cp1252"), "--encoding"),
        ("one\ntwo".encode("utf-16-le"), "--encoding"),
        (b"\n\n", "two different lines"),
    ],
    ids=["cp1252", "unmarked UTF-16", "blank"],
)
def test_unusable_files(run, capsys, data, message):
    with pytest.raises(SystemExit):
        run(data)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_default_text_is_the_standard_librarys_docstrings():
    assert "Heap queue algorithm" in runpy.run_path(EXAMPLE)["standard_docstrings"]()
