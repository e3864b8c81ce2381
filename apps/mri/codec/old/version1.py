"""Version 1's lossless parts, and its tiles' factors."""

import math

import numpy as np

from mri.codec.entropy.deflate import inflate
from mri.codec.entropy.integers import code_integers
from mri.codec.entropy.labels import code_labels
from mri.codec.entropy.stream import Stream
from mri.codec.errors import CorruptPartError
from mri.codec.parts.keys import PALETTE, from_keys, key_layout
from mri.codec.transform.factors import Factor
from mri.codec.transform.lapped import ONE, Basis, cosines

_DEFLATED, _MODELLED = b"\0", b"\1"  # the first byte of a part
_TOP_BITS = 22


def read_basis(stream: Stream, tile: int) -> Basis:
    """A constant column, then a rotation of the other cosines."""
    rotation = ONE * np.eye(tile, dtype=np.int64)
    rotation[1:, 1:] = np.rint(ONE * Factor.read(stream, tile - 1, tile - 1).matrix)
    return Basis((cosines(tile) @ rotation + ONE // 2) // ONE, min(tile // 2, 4))


def decode_lossless(part: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if part[:1] == _DEFLATED:
        return inflate(part[1:], dtype, math.prod(shape)).reshape(shape)
    if part[:1] != _MODELLED:
        raise CorruptPartError("a chunk is coded in no known way")
    return from_keys(_read_keys(part[1:], *key_layout(shape, dtype)), shape, dtype)


def _read_keys(data: bytes, shape: tuple[int, ...], word: np.dtype) -> np.ndarray:
    end = 4 + int.from_bytes(data[:4], "little")
    stream = Stream.reader(data[end:])
    entries, shift, flat = stream.numbers(np.zeros(3), 16).tolist()
    if not (1 <= entries <= PALETTE and 0 <= shift < 8 * word.itemsize):
        raise CorruptPartError("a lossless chunk's fields are out of range")
    count = math.prod(shape) if shift else 0
    words = inflate(data[4:end], word.newbyteorder("<"), entries + count).astype(word)
    blank = np.broadcast_to(np.int32(0), shape)
    tops = code_labels(stream, blank, PALETTE - 1) if flat else code_integers(stream, blank)
    if entries > 1:
        return np.cumsum(words[:entries], dtype=word).take(tops, mode="clip")
    keys = tops.astype(word)
    keys += words[0]
    if shift:
        keys <<= word.type(shift)
        first = tops == np.bincount(tops.reshape(-1).clip(0, 1 << _TOP_BITS)).argmax()
        split = 1 + np.count_nonzero(first)
        keys[first] |= words[1:split]
        keys[~first] |= words[split:]
    return keys
