"""Voxels of any type as unsigned keys, in the order of their values, and back.

The components of complex and colour voxels are taken as further volumes.
"""

import math

import numpy as np

from _appkit.jit import outer

PALETTE = 1 << 16  # keys, at most
_SLOT_BITS = 18
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def component(dtype: np.dtype) -> np.dtype:
    """The type of the numbers that a voxel is made of. Other voxels are taken as plain words."""
    number = np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype
    if number.kind in "iuf" and number.itemsize <= 8:
        return number
    return np.dtype(f"<u{1 if dtype.itemsize <= 4 else math.gcd(dtype.itemsize, 8)}")


def key_layout(shape: tuple[int, ...], dtype: np.dtype) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the type of a chunk's keys."""
    size = component(dtype).itemsize
    return (shape[0] * (dtype.itemsize // size), *shape[1:]), np.dtype(f"u{size}")


def _flip(words: np.ndarray, kind: str, *, to_keys: bool) -> np.ndarray:
    """Between bit patterns and keys."""
    top = words.dtype.type(1 << (8 * words.itemsize - 1))
    if kind != "f":
        return words ^ top if kind == "i" else words
    signs = (words if to_keys else ~words).view(f"i{words.itemsize}") >> 8 * words.itemsize - 1
    flips = signs.view(words.dtype)
    flips |= top
    flips ^= words
    return flips


def to_keys(voxels: np.ndarray) -> np.ndarray:
    """For a C-ordered (t, z, y, x) chunk. They may share its memory."""
    number, (shape, word) = component(voxels.dtype), key_layout(voxels.shape, voxels.dtype)
    words = voxels.reshape(-1).view(word.newbyteorder(number.byteorder)).reshape(*voxels.shape, -1)
    words = np.ascontiguousarray(np.moveaxis(words, 4, 1), word).reshape(shape)
    return _flip(words, number.kind, to_keys=True)


def from_keys(keys: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    number = component(dtype)
    words = _flip(keys, number.kind, to_keys=False).reshape(shape[0], -1, *shape[1:])
    stored = keys.dtype.newbyteorder(number.byteorder)
    return np.ascontiguousarray(np.moveaxis(words, 1, 4), stored).view(dtype)[..., 0]


@outer
def _number(keys: np.ndarray, slots: np.ndarray, found: np.ndarray, numbers: np.ndarray) -> int:
    """Number the keys as they first appear. Returns how many differ, or 0 if too many do."""
    count = 0
    for i in range(len(keys)):
        slot = np.int64(np.uint64(keys[i]) * _SCATTER >> np.uint64(64 - _SLOT_BITS))
        while slots[slot] >= 0 and found[slots[slot]] != keys[i]:
            slot = (slot + 1) % (1 << _SLOT_BITS)
        if slots[slot] < 0:
            if count == len(found):
                return 0
            slots[slot], found[count], count = count, keys[i], count + 1
        numbers[i] = slots[slot]
    return count


def index_keys(keys: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """`np.unique` with the inverse, in one pass; None if there are more than `most` keys."""
    found, numbers = np.empty(min(most, PALETTE), keys.dtype), np.empty(keys.shape, np.uint16)
    slots = np.full(1 << _SLOT_BITS, -1, np.int32)
    if not (count := _number(keys.reshape(-1), slots, found, numbers.reshape(-1))):
        return None
    palette, places = np.unique(found[:count], return_inverse=True)
    return palette, places.astype(np.uint16)[numbers]
