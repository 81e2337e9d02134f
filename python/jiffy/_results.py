"""The named tuples and the like that functions return. Imported when the first one is made."""

from typing import NamedTuple

from jiffy._core import Array


class Flags:
    """What `Array.flags` gives. NumPy's keys, such as "C_CONTIGUOUS", work too."""

    def __init__(self, c_contiguous: bool, f_contiguous: bool, writeable: bool) -> None:
        self._values = {"C": c_contiguous, "F": f_contiguous, "W": writeable}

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

    def __getitem__(self, key: str) -> bool:
        return self._values[
            {"C_CONTIGUOUS": "C", "F_CONTIGUOUS": "F", "WRITEABLE": "W"}.get(key, key)
        ]

    def __repr__(self) -> str:
        return f"Flags(c_contiguous={self['C']}, f_contiguous={self['F']}, writeable={self['W']})"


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
