"""Reading a caller's array a box at a time, from memory, a disk or a cluster."""

from __future__ import annotations  # a PYNQ-Z2 has NumPy 1.21, which cannot subscript a dtype

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from math import prod
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

STORED_PANEL_ELEMENTS = 1 << 23  # read at a time
MASKED = "the tensor has masked values; fill them, or fit the others with accel.complete"

Box = tuple[slice, ...]


def is_stored(array: Any) -> bool:
    """Whether reading the array means reading a disk: a memory map, Dask, Zarr or HDF5."""
    return isinstance(array, np.memmap) or hasattr(array, "chunks")


def read(array: Any, box: Box | None = None) -> Any:
    """A box of an array, or all of it, in memory."""
    piece = array[... if box is None else box]
    return unmasked(piece) if is_stored(array) else piece


def unmasked(array: Any) -> NDArray[Any]:
    """`np.asarray`, which alone would take the values that a mask hides for data."""
    array = with_masks(array)
    if np.ma.is_masked(array):
        raise ValueError(MASKED)
    return np.asarray(array)


def with_masks(array: Any) -> NDArray[Any]:
    """An array that keeps the masks of a netCDF variable, or of the slices in a list."""
    is_list = isinstance(array, Sequence) and not isinstance(array, str | memoryview)
    if is_list and not all(issubclass(kind, Number) for kind in set(map(type, array))):
        slices = [with_masks(part) for part in array]
        return np.ma.stack(slices) if any(map(np.ma.is_masked, slices)) else np.asarray(slices)
    # Dask's own conversion would drop a mask.
    return np.asanyarray(array.compute() if hasattr(array, "compute") else array)


def chunk_edges(array: Any) -> list[Sequence[int]]:
    """Along each mode, the indices at which the array can be cut without splitting a chunk."""
    chunks = getattr(array, "chunks", None) or [1] * len(array.shape)
    return [
        sorted({0, *accumulate(chunk)})
        if isinstance(chunk, tuple)
        else [*range(0, length, chunk), length]
        for chunk, length in zip(chunks, array.shape, strict=True)
    ]


def panel_edges(array: Any, mode: int | None, elements: int) -> list[Sequence[int]]:
    """Where to cut for panels of at most `elements`, or of as few chunks as hold whole fibres."""
    edges = chunk_edges(array)
    if mode is not None:
        edges[mode] = [0, array.shape[mode]]
    for axis in reversed(range(len(edges))):
        group = max(1, elements // largest_box(edges))
        edges[axis] = [*edges[axis][:-1:group], edges[axis][-1]]
    return edges


def boxes(edges: list[Sequence[int]]) -> Iterator[Box]:
    return product(*([slice(*pair) for pair in pairwise(cuts)] for cuts in edges))


def largest_box(edges: list[Sequence[int]]) -> int:
    return prod(int(np.diff(cuts).max()) for cuts in edges)


def scaled(array: Any, exponent: int) -> Any:
    """array * 2**exponent, exactly. Two steps, as the power itself may be out of range."""
    half = exponent // 2
    return array * 2.0**half * 2.0 ** (exponent - half) if exponent else array
