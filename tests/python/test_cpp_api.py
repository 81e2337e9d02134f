"""The public C++ declarations against their snapshot, and what that comparison notices."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = ROOT / "include" / "jiffy"


def report_on(headers):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = [sys.executable, ROOT / "tools" / "cpp_api.py", "--headers", headers]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == bool(done.stderr), done.stderr
    return done.stderr


def report_after(folder, header, old, new):
    path = shutil.copytree(HEADERS, folder / "jiffy") / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return report_on(folder / "jiffy")


def test_the_api_is_that_of_the_snapshot():
    report = report_on(HEADERS)
    assert not report, report


@pytest.mark.parametrize(
    ("header", "old", "new", "named"),
    [
        ("creation.h", "ones(Dims shape, DType dtype = float32)", "ones(Dims shape)", "ones("),
        ("sorting.h", "{ left, right }", "{ right, left }", "[0] left"),
        ("linalg.h", "Array q;\n  Array r;", "Array r;\n  Array q;", "[0] Array q"),
        ("array.h", "  bool defined()", " private:\n  bool defined()", "defined()"),
        ("detail/elementwise_list.h", "X(cbrt, Cbrt)", "", "cbrt("),
        ("jiffy.h", '#include "jiffy/sets.h"', "", "sets.h"),
    ],
)
def test_a_break_is_noticed(tmp_path, header, old, new, named):
    report = report_after(tmp_path, header, old, new)
    assert report.startswith("Removed or changed")
    assert named in report.partition("Added")[0]


def test_an_addition_is_told_from_a_break(tmp_path):
    report = report_after(tmp_path, "runtime.h", "int get_num", "int idle();\nint get_num")
    assert report.startswith("Added")
    assert "jiffy: int idle()" in report


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("array.h", "return block_->size;", "return 0;"),
        ("array.h", "checked_data", "verified_data"),
        ("dtype.h", "struct DTypeInfo {", "struct DTypeInfo { int more;"),
        ("creation.h", "Array ones(Dims shape,", "Array  ones( // why\n Dims shape ,"),
    ],
)
def test_what_is_private_may_change(tmp_path, header, old, new):
    assert report_after(tmp_path, header, old, new) == ""
