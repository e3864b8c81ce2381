"""Voxels in a file's order: their bytes, their checksum, and small blocks of them."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from isal.isal_zlib import crc32

from mri.formats.scan import Scan

_BLOCK = 1 << 16  # voxels: the temporaries stay in cache
RELEASE_EVERY = 64  # blocks


def checksum(voxels: np.ndarray, start: int = 0) -> int:
    """Continue a CRC-32 over `voxels` in Fortran order."""
    return crc32(file_bytes(voxels), start)


def scan_checksum(scan: Scan) -> int:
    """The CRC-32 of all of a scan's voxels."""
    running, voxels, step = 0, scan.voxels.ravel("F"), _BLOCK * RELEASE_EVERY
    for start in range(0, voxels.size, step):
        running = checksum(voxels[start : start + step], running)
        scan.release()
    return running


def file_bytes(voxels: np.ndarray) -> memoryview:
    """The bytes of `voxels` in a file's order."""
    return voxels.ravel("F").view(np.uint8).data


def blocks_by_volume(
    arrays: Iterable[np.ndarray], shape: tuple[int, ...]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The voxels in small flat blocks, each within one volume: (volume, start in it, block)."""
    volume_size, position = math.prod(shape[:3]), 0
    for array in arrays:
        rest = array.ravel("F")
        while rest.size:
            volume, start = divmod(position, volume_size)
            length = min(_BLOCK, rest.size, volume_size - start)
            yield volume, start, rest[:length]
            rest, position = rest[length:], position + length
    if position != math.prod(shape):
        raise ValueError(f"{position} voxels were decoded, of {math.prod(shape)}")
