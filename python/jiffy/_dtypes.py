"""The limits and kinds of dtypes, and the Array API standard's inspection API."""

from __future__ import annotations

from jiffy import _core
from jiffy._core import DType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Self

_ALL = {name: value for name, value in vars(_core).items() if isinstance(value, DType)}

# The standard's names for kinds, and the letters of the dtypes in each.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}

# The bits of the fraction, and the least power of two that overflows.
_FORMATS = {"float16": (10, 16), "bfloat16": (7, 128), "float32": (23, 128), "float64": (52, 1024)}
_PARTS = {"complex64": _core.float32, "complex128": _core.float64}


class _Limits:
    """Made once for each dtype, since programs ask in their inner loops."""

    _known: ClassVar[dict[int, Any]]

    def __new__(cls, dtype: _core._ArrayLike | _core._DTypeLike, /) -> Self:
        limits: Self | None = cls._known.get(id(dtype))
        if limits is None:
            given = _core.result_type(dtype)
            if id(given) not in cls._known:  # Dtypes live for ever.
                limits = super().__new__(cls)
                limits._describe(given)
                cls._known[id(given)] = limits
            return cls(given)
        return limits

    def _describe(self, given: DType) -> None:
        raise NotImplementedError

    def __getnewargs__(self) -> tuple[DType]:
        return (vars(self)["dtype"],)


class finfo(_Limits):
    """The limits of a float dtype, or of the parts of a complex one. An array gives its dtype."""

    _known: ClassVar[dict[int, Any]] = {}

    def _describe(self, given: DType) -> None:
        if given.kind not in "fc":
            raise ValueError(f"finfo: {given} is not a float or complex dtype; see iinfo")
        self.dtype = _PARTS.get(given.name, given)
        self.bits = 8 * self.dtype.itemsize
        self.nmant, self.maxexp = _FORMATS[self.dtype.name]
        self.minexp = 2 - self.maxexp
        self.eps = 2.0**-self.nmant
        self.epsneg = self.eps / 2
        self.max = (2 - self.eps) * 2.0 ** (self.maxexp - 1)
        self.min = -self.max
        self.smallest_normal = self.tiny = 2.0**self.minexp
        self.smallest_subnormal = self.tiny * self.eps
        self.precision = len(str(2**self.nmant)) - 1
        self.resolution = 10.0**-self.precision

    def __repr__(self) -> str:
        return f"finfo(eps={self.eps}, min={self.min}, max={self.max}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype. An array gives its dtype."""

    _known: ClassVar[dict[int, Any]] = {}

    def _describe(self, given: DType) -> None:
        self.dtype = given
        if self.dtype.kind not in "iu":
            raise ValueError(f"iinfo: {self.dtype} is not an integer dtype; see finfo")
        self.bits = 8 * self.dtype.itemsize
        self.min = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


def isdtype(dtype: _core._DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a dtype is another, or of a kind such as 'integral', or any of a tuple of those."""
    dtype = _core.dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype is _core.dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: unknown kind {kind!r}; the kinds are {list(_KINDS)}")
    return dtype.kind in _KINDS[kind]


class _Family(type):
    _letters: str

    def __instancecheck__(cls, value: object) -> bool:
        """A 0-d array stands for NumPy's scalar."""
        return (
            isinstance(value, _core.Array) and value.ndim == 0 and value.dtype.kind in cls._letters
        )


class number(metaclass=_Family):
    """For issubdtype and isinstance: any dtype but bool."""

    _letters = "iufc"


class integer(number):
    """For issubdtype and isinstance: the integer dtypes."""

    _letters = "iu"


class signedinteger(integer):
    """For issubdtype and isinstance: int8 to int64."""

    _letters = "i"


class unsignedinteger(integer):
    """For issubdtype and isinstance: uint8 to uint64."""

    _letters = "u"


class inexact(number):
    """For issubdtype and isinstance: the float and complex dtypes."""

    _letters = "fc"


class floating(inexact):
    """For issubdtype and isinstance: the real float dtypes."""

    _letters = "f"


class complexfloating(inexact):
    """For issubdtype and isinstance: the complex dtypes."""

    _letters = "c"


def issubdtype(arg1: _core._DTypeLike, arg2: _core._DTypeLike, /) -> bool:
    """Whether a dtype is another, or in a family such as `floating`, ours or NumPy's."""
    family = globals().get(arg2.__name__) if isinstance(arg2, type) else None
    if isinstance(family, type) and issubclass(family, number):
        return _core.dtype(arg1).kind in family._letters
    return _core.dtype(arg1) is _core.dtype(arg2)


def _check_device(device: str | None) -> None:
    _core.empty(0, device=device)


class __array_namespace_info__:
    """What the Array API standard lets a program ask of a library."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional features there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """The CPU."""
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        """The CPU alone."""
        return ("cpu",)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes of Python's numbers, and of indices."""
        _check_device(device)
        return {
            "real floating": _core.float32,
            "complex floating": _core.complex64,
            "integral": _core.int64,
            "indexing": _core.int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes, by name. Half precision is not among them."""
        _check_device(device)
        return {
            name: dtype
            for name, dtype in _ALL.items()
            if not name.endswith("float16") and (kind is None or isdtype(dtype, kind))
        }
