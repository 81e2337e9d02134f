"""NumPy."""

import numpy as np

from . import Adapter

ADAPTER = Adapter(
    description=np.__version__,
    namespace=np,
    array=np.array,
    to_numpy=np.asarray,
    # `concat` is its alias, from NumPy 2 on.
    spellings={"concat([a, b])": "xp.concatenate([a, b])"},
)
