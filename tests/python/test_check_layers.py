"""tools/check_layers.py, on a small tree with one violation planted at a time."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "check_layers.py"

SOUND = {
    "include/jiffy/array.h": "#include <vector>",
    "include/jiffy/dtype.h": "",
    "include/jiffy/transforms.h": '#include "jiffy/array.h"',
    "include/jiffy/jiffy.h": '#include "jiffy/transforms.h"',
    "src/core/storage.h": '#include "jiffy/array.h"',
    "src/core/call.h": '#include "core/storage.h"',
    "src/core/half.h": '#include "jiffy/dtype.h"',
    "src/backend/cpu/kernels/table.h": '#include "core/half.h"',
    "src/core/element_access.h": '#include "core/storage.h"',
    "src/primitives/copy.h": '#include "core/call.h"',
    "src/primitives/copy.cpp": '#include "ops/copy.h"',
    "src/ops/copy.h": '#include "primitives/copy.h"',
    "src/ops/transfers.cpp": '#include "core/element_access.h"',
    "src/compiler/ir.h": '#include "ops/copy.h"',
    "src/backend/cpu/fusion.cpp": '#include "compiler/ir.h"',
    "src/backend/other/driver.h": '#include "core/element_access.h"',
    "src/io/system_file.h": '#include "jiffy/jiffy.h"',
    "python/binding/python.h": "#include <Python.h>",
    "python/binding/module.cpp": '#include "python.h"',
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    done = subprocess.run([sys.executable, TOOL, root], capture_output=True, text=True)
    return done.returncode, done.stderr.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, [])


def test_a_folder_without_sources_does_not(tmp_path):
    assert check(tmp_path, {})[0] == 1


@pytest.mark.parametrize(
    ("path", "line", "reason"),
    [
        ("src/core/call.h", '#include "ops/copy.h"', "of the layer ops"),
        ("src/core/call.h", '#  include "../primitives/copy.h"', "of the layer primitives"),
        ("src/primitives/copy.h", '#include "ops/copy.h"', "of the layer ops"),
        ("src/primitives/copy.cpp", '#include "compiler/ir.h"', "of the layer compiler"),
        ("src/compiler/ir.h", '#include "backend/cpu/kernels/table.h"', "of the layer backend"),
        ("src/io/system_file.h", '#include "backend/cpu/kernels/table.h"', "only that back end"),
        ("src/backend/cpu/fusion.cpp", '#include "backend/other/driver.h"', "only that back end"),
        ("src/ops/copy.h", '#include "core/element_access.h"', "touches no element"),
        ("src/core/call.h", '#include "core/element_access.h"', "to every layer"),
        ("src/ops/copy.h", "auto* first = x.data<float>();", "element's address"),
        ("src/compiler/ir.h", "use(x.block()->data);", "element's address"),
        ("src/ops/copy.h", "use(block->data, storage.data);", "element's address"),
        ("src/ops/copy.h", "use(x.template data<T>());", "element's address"),
        ("src/ops/copy.h", "use(reinterpret_cast<T*>(address_of(x)));", "element's address"),
        ("src/ops/copy.h", "host_backend.run(call, outputs);", "element's address"),
        ("src/ops/copy.h", "#include <jiffy/jiffy.h>", "of the layer io"),
        (
            "src/io/system_file.h",
            '#include "../../python/binding/python.h"',
            "of the layer binding",
        ),
        ("include/jiffy/array.h", '#include "jiffy/transforms.h"', "of the layer transforms"),
        ("include/jiffy/jiffy.h", '#include "core/call.h"', "not installed"),
        ("src/backend/cpu/kernels/table.h", '#include "jiffy/array.h"', "no Array"),
        ("src/backend/cpu/kernels/table.h", '#include "core/call.h"', "no Array"),
        ("src/io/system_file.h", "#include <Python.h>", "only the binding"),
        ("src/io/system_file.h", '#include "missing.h"', "not a file of any layer"),
    ],
)
def test_a_wrong_include_is_named(tmp_path, path, line, reason):
    status, [message] = check(tmp_path, SOUND | {path: f"{SOUND[path]}\n{line}"})
    assert status == 1
    assert message.startswith(f"{path}:2: ")
    assert reason in message


@pytest.mark.parametrize("path", ["include/jiffy/new.h", "src/new/file.cpp", "src/loose.h"])
def test_every_file_needs_a_layer(tmp_path, path):
    status, [message] = check(tmp_path, SOUND | {path: ""})
    assert status == 1
    assert message.startswith(f"{path}:1: it belongs to no layer")
