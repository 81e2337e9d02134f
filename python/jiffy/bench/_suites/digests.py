"""Arrays too large to send: each process draws its inputs, and results are compared by digest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_SAMPLES = 512
_BLOCKS = 64

# The error allowed, as a fraction of a typical value. The 16-bit ones are some ten roundings.
_PRECISION = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}


def rounded(values: Any, dtype: str) -> Any:
    """The nearest values of a dtype. Those of bfloat16 are held in float32."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype, copy=False)
    bits = np.array(values, np.float32).view(np.uint32)
    bits += np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))  # Ties go to even.
    bits &= np.uint32(0xFFFF0000)
    return bits.view(np.float32)


def draw(seed: int, shape: Sequence[int], dtype: str = "float32", bounds: Any = ()) -> Any:
    """Values that `dtype` holds exactly: standard normal, or uniform in [low, high).

    `RandomState` gives the same stream in every version of NumPy, which `Generator` does not.
    """
    random = np.random.RandomState(seed)
    if not bounds:
        return rounded(random.standard_normal(shape), dtype)
    values = random.uniform(bounds[0], bounds[1], shape)
    return rounded(values if dtype in _PRECISION else np.floor(values), dtype)


def digest(values: Any, dtype: str, name: str = "result") -> dict[str, Any]:
    """What is compared of a NumPy array, which stands for one of `dtype`.

    The sample finds values that are wrong or out of place, and the sums cover all the others.
    Libraries differ in the integers that they give for positions, so all integers count as one.
    """
    kind, flat = "integer" if "int" in dtype else dtype, np.asarray(values).reshape(-1)
    if flat.dtype.kind == "c":
        flat = np.stack([flat.real, flat.imag], axis=1).reshape(-1)
    summary: dict[str, Any] = {f"a {name} of {kind} with shape {np.shape(values)}": True}
    if flat.size <= _SAMPLES:
        return {**summary, f"the {name}": flat.astype(np.float64)}
    positions = np.random.RandomState(0).randint(flat.size, size=_SAMPLES, dtype=np.int64)
    positions[:2] = 0, flat.size - 1
    summary[f"a sample of the {name}"] = flat[positions].astype(np.float64)
    # Rounding errors add up like a random walk, so one tolerance suits values and these sums.
    sums = [x.sum(dtype=np.float64) / math.sqrt(x.size) for x in np.array_split(flat, _BLOCKS)]
    return {**summary, f"a block sum of the {name}": np.array(sums)}


def tolerance(reference: Any, dtype: str, least_scale: float = 0.0) -> tuple[float, float]:
    """A `Case.tolerance` for the digest of a result that was computed in `dtype`.

    A sum's error follows its terms, which may cancel: give the size to expect as `least_scale`.
    """
    if (values := np.asarray(reference)).dtype.kind in "biu":
        return 1e-12, 0.0
    magnitudes = np.abs(values[np.isfinite(values)])
    scale = math.sqrt(np.mean(np.square(magnitudes, dtype=np.float64))) if magnitudes.size else 0.0
    precision = _PRECISION.get(dtype, _PRECISION["float32"])
    return precision, precision * max(scale, least_scale)
