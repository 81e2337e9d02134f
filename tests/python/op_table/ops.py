"""The table. Every public function that makes an array has an entry in one of the subjects."""

import importlib
import pkgutil

from op_table import subjects
from op_table.entry import Elementwise

_SUBJECTS = [
    importlib.import_module(f"{subjects.__name__}.{module.name}")
    for module in pkgutil.iter_modules(subjects.__path__)
]

OPS = [op for subject in _SUBJECTS for op in subject.OPS]
ELEMENTWISE = [op for op in OPS if isinstance(op, Elementwise)]

# Public functions that the table cannot describe, and that have tests of their own.
NOT_OPS = {name for subject in _SUBJECTS for name in getattr(subject, "NOT_OPS", ())}
