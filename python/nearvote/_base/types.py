"""Type aliases shared by the package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]
Indices = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
#: A C-contiguous 2-D array of float32 or float64. Under some metrics, rows may also be a sparse
#: matrix or an array of booleans.
Rows = NDArray[np.floating[Any]]
