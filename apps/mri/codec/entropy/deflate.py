"""Zstandard, for words that are not worth a model."""

import numpy as np
import zstandard

from mri.codec.errors import CorruptPartError


def deflate(words: np.ndarray) -> bytes:
    """Bytes of the same significance are put together, and compressed apart."""
    planes = words.reshape(-1).view(np.uint8).reshape(words.size, words.itemsize).T
    packer = zstandard.ZstdCompressor(1, write_content_size=False).compressobj()
    pieces = []
    for plane in planes:
        pieces += [
            packer.compress(plane.tobytes()),
            packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
        ]
    return b"".join([*pieces, packer.flush()])


def inflate(data: bytes, dtype: np.dtype, count: int) -> np.ndarray:
    size = count * dtype.itemsize
    try:
        raw = zstandard.ZstdDecompressor(max_window_size=1 << 23).stream_reader(data).read(size)
    except zstandard.ZstdError as error:
        raise CorruptPartError("deflated bytes do not inflate") from error
    if len(raw) != size:
        raise CorruptPartError("deflated bytes are cut short")
    return np.frombuffer(raw, np.uint8).reshape(dtype.itemsize, count).T.copy().view(dtype)[:, 0]
