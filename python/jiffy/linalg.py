"""Linear algebra: the Array API standard's extension, and NumPy's everyday names.

The functions are defined in C++, and linalg.pyi describes them.
"""

from jiffy._core import LinAlgError, _linalg

_functions = {name: value for name, value in vars(_linalg).items() if not name.startswith("_")}
globals().update(_functions)
__all__ = ["LinAlgError"]
__all__ += sorted(_functions)
