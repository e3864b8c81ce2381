"""The three ways to store a block, of which the smallest is kept."""

import lzma

import numpy as np
import zstandard

from mri import codec
from mri.formats.arrays import decode_array, encode_array

# A shallow search: on headers it is 15 to 25% smaller than zstd -9, at 50 MB/s or more.
_LZMA = {
    "id": lzma.FILTER_LZMA2,
    "dict_size": 4 << 20,
    "mf": lzma.MF_HC4,
    "depth": 4,
    "nice_len": 32,
}
_QUICK_LEVEL, _LEVEL = 1, 9  # of zstd
_CLEAR_LEAD = 0.8  # the codec's bytes over quick zstd's, below which nothing else can catch up
_REPETITIVE = 0.25  # zstd's bytes over the content's; LZMA is slow on anything else


def encode_bytes(content: bytes | memoryview) -> tuple[str, bytes]:
    """The method and what it stores."""
    stored = {"zstd": _zstd(content, _LEVEL)}
    if len(stored["zstd"]) < _REPETITIVE * len(content):
        stored["lzma"] = lzma.compress(content, check=lzma.CHECK_NONE, filters=[_LZMA])
    return min(stored.items(), key=lambda pair: len(pair[1]))


def encode_stack(stack: np.ndarray) -> tuple[str, bytes]:
    """Volumes of frames, in C order. Screen captures and frames that nearly repeat suit zstd."""
    coded, content = encode_array(stack, codec.Lossless(), reverse=True), stack.ravel().view("u1")
    if len(coded) < _CLEAR_LEAD * len(_zstd(content.data, _QUICK_LEVEL)):
        return "array", coded
    return min(("array", coded), encode_bytes(content.data), key=lambda pair: len(pair[1]))


def decode_block(method: str, stored: bytes, size: int) -> bytes:
    """At most `size` bytes. Raises ValueError."""
    try:
        if method == "array":
            return decode_array(stored).tobytes()
        if method == "lzma":
            return lzma.LZMADecompressor().decompress(stored, size)
        return zstandard.ZstdDecompressor().stream_reader(stored).read(size)
    except (lzma.LZMAError, zstandard.ZstdError) as error:
        raise ValueError(error) from None


def _zstd(content: bytes | memoryview, level: int) -> bytes:
    """With matches across the whole block."""
    options = zstandard.ZstdCompressionParameters.from_level(
        level,
        source_size=len(content),
        window_log=max(len(content).bit_length(), 10),
        enable_ldm=True,
    )
    return zstandard.ZstdCompressor(compression_params=options).compress(content)
