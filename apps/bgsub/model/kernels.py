"""How the model's Numba kernels are declared.

OpenCV does the work on neighbourhoods. A kernel does arithmetic that would take NumPy many passes,
or visits a few pixels only. It allocates nothing, and is compiled for one set of types: contiguous,
writable arrays, and Python's own numbers. A plain constant would widen float32 to float64 and halve
the speed, hence `f32`.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from _appkit import jit

f32: Any = np.float32


def kernel(function: Callable[..., Any]) -> Any:
    return jit.outer(function, fastmath=True)


def inlined(function: Callable[..., Any]) -> Any:
    """A formula that only kernels call."""
    return jit.inlined(function, fastmath=True)


def pixelwise(function: Callable[..., Any]) -> Any:
    """A kernel that sees planes as (pixel,) and images as (channel, pixel)."""
    compiled = kernel(function)

    @wraps(compiled, updated=())
    def on_flat_arrays(*arguments: Any) -> Any:
        return compiled(*[_flat(each) if type(each) is np.ndarray else each for each in arguments])

    return on_flat_arrays


def _flat(array: np.ndarray) -> np.ndarray:
    return array.ravel() if array.ndim == 2 else array.reshape(len(array), -1)
