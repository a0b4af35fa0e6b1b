"""Type aliases for the NumPy arrays that modules pass to each other."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ids = NDArray[np.int32]
Counts = NDArray[np.int64]
Bits = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
