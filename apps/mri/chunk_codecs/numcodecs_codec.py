"""For numcodecs, and so for arrays in Zarr's format 2."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ensure_ndarray, ndarray_copy

from mri.chunk_codecs.chunk import NAME, encode_chunk, goal_of
from mri.formats.arrays import decode_array


class Rhosvd(Codec):
    """Lossless, unless given a `psnr` in decibels or a `max_error`, which hold in each chunk."""

    codec_id = NAME

    def __init__(self, psnr: float | None = None, max_error: float | None = None) -> None:
        self._goal = goal_of(psnr, max_error)
        self.psnr, self.max_error = (None if x is None else float(x) for x in (psnr, max_error))

    def encode(self, buf: Any) -> bytes:
        return encode_chunk(ensure_ndarray(buf), self._goal)

    def decode(self, buf: Any, out: Any = None) -> np.ndarray:
        return ndarray_copy(decode_array(ensure_bytes(buf)), out)
