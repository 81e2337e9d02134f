"""The named tuples and the like that functions return. Imported when the first one is made."""

from typing import NamedTuple

from jiffy._core import Array

_FLAG_BITS = {"c_contiguous": 1, "f_contiguous": 2, "owndata": 4, "aligned": 256, "writeable": 1024}
_SHORT_FLAG_KEYS = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
    "X": "writebackifcopy",
    "B": "behaved",
    "CA": "carray",
    "FA": "farray",
}
_FLAG_KEYS = _SHORT_FLAG_KEYS | {
    name.upper(): name
    for name in (*_SHORT_FLAG_KEYS.values(), "contiguous", "fortran", "fnc", "forc")
}


class Flags:
    """What `Array.flags` gives: NumPy's fields, and their keys, such as "C_CONTIGUOUS" or "C"."""

    # Misaligned memory is copied on its way in, and no copy is written back.
    aligned = True
    writebackifcopy = False

    def __init__(self, c_contiguous: bool, f_contiguous: bool, writeable: bool, owns: bool) -> None:
        self._values = {"C": c_contiguous, "F": f_contiguous, "W": writeable, "O": owns}

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements lie side by side, in row-major order."""
        return self._values["C"]

    @property
    def f_contiguous(self) -> bool:
        """Whether the elements lie side by side, in column-major order."""
        return self._values["F"]

    @property
    def writeable(self) -> bool:
        """Whether the array may be written to."""
        return self._values["W"]

    @property
    def owndata(self) -> bool:
        """Whether it is neither a view nor another library's memory."""
        return self._values.get("O", False)  # A stored pickle may lack it.

    @property
    def contiguous(self) -> bool:
        """The same as `c_contiguous`."""
        return self.c_contiguous

    @property
    def fortran(self) -> bool:
        """The same as `f_contiguous`."""
        return self.f_contiguous

    @property
    def behaved(self) -> bool:
        """Whether it is aligned and writable."""
        return self.writeable

    @property
    def forc(self) -> bool:
        """Whether it is contiguous in either order."""
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        """Whether it is contiguous in column-major order alone."""
        return self.f_contiguous and not self.c_contiguous

    @property
    def carray(self) -> bool:
        """Whether it is writable and row-major."""
        return self.writeable and self.c_contiguous

    @property
    def farray(self) -> bool:
        """Whether it is writable and column-major alone."""
        return self.writeable and self.fnc

    @property
    def num(self) -> int:
        """The fields as the bits of NumPy's C API."""
        return sum(bit for name, bit in _FLAG_BITS.items() if getattr(self, name))

    def __getitem__(self, key: str) -> bool:
        if key not in _FLAG_KEYS:
            raise KeyError(f"flags: there is no flag {key!r}")
        return bool(getattr(self, _FLAG_KEYS[key]))

    def __eq__(self, other: object) -> bool:
        return self.num == other.num if isinstance(other, Flags) else NotImplemented

    def __repr__(self) -> str:
        return f"Flags({', '.join(f'{name}={getattr(self, name)}' for name in _FLAG_BITS)})"


class EigResult(NamedTuple):
    """What `linalg.eig` gives. The vectors are columns."""

    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    """What `linalg.eigh` gives: ascending eigenvalues, and their vectors as columns."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """What `linalg.qr` gives: orthonormal columns, and an upper triangle."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """What `linalg.slogdet` gives. The determinant is `sign * exp(logabsdet)`."""

    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    """What `linalg.svd` gives. `S` has the singular values, the largest first."""

    U: Array
    S: Array
    Vh: Array


class UniqueAllResult(NamedTuple):
    """What `unique_all` gives."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` gives."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` gives."""

    values: Array
    inverse_indices: Array
