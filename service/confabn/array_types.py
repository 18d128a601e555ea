"""Array type aliases shared by all packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""Height × width × 3, RGB."""
Floats = NDArray[np.float32]
Numbers = NDArray[Any]
"""Of any numeric dtype, for OpenCV, whose stubs don't preserve it."""
