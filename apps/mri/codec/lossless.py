"""A chunk of any type, bit for bit.

Each number becomes an unsigned key of the same order. Its top bits are modelled, and any below
them, which in real data are noise, are only deflated.
"""

import math

import numpy as np
import zstandard

from mri.codec.errors import CorruptPartError
from mri.codec.integers import code_integers
from mri.codec.labels import code_labels
from mri.codec.stream import Stream

DEFLATED, MODELLED = b"\0", b"\1"  # the first byte of a part
_TOP_BITS = 22  # of an integer
_FLOAT_SHIFT = {2: 0, 4: 16, 8: 45}  # leaves the sign, the exponent and seven more bits
_PALETTE = 1 << 16
_SAMPLES = 1 << 16


def _component(dtype: np.dtype) -> np.dtype | None:
    """The type of the numbers that a voxel is made of, if they can be modelled."""
    if dtype.names:
        return np.dtype(np.uint8) if dtype.itemsize <= 4 else None
    if dtype.kind == "c":
        dtype = np.empty(0, dtype).real.dtype
    return dtype if dtype.kind in "iuf" and dtype.itemsize <= 8 else None


def _flip(words: np.ndarray, kind: str, *, to_keys: bool) -> np.ndarray:
    """Between bit patterns and keys."""
    top = words.dtype.type(1 << (8 * words.itemsize - 1))
    if kind == "f":
        return np.where((words >= top) == to_keys, ~words, words ^ top)
    return words ^ top if kind == "i" else words


def _word_types(component: np.dtype) -> tuple[np.dtype, np.dtype]:
    """The unsigned type of that size: in the same byte order, and in this machine's."""
    native = np.dtype(f"u{component.itemsize}")
    return native.newbyteorder(component.byteorder), native


def _deflate(words: np.ndarray, level: int) -> bytes:
    """Bytes of the same significance are put together, and compressed apart."""
    planes = words.reshape(-1).view(np.uint8).reshape(words.size, words.itemsize).T
    packer = zstandard.ZstdCompressor(level, write_content_size=False).compressobj()
    pieces = []
    for plane in planes:
        pieces += [
            packer.compress(plane.tobytes()),
            packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
        ]
    return b"".join([*pieces, packer.flush()])


def _inflate(data: bytes, dtype: np.dtype, count: int) -> np.ndarray:
    size = count * dtype.itemsize
    try:
        raw = zstandard.ZstdDecompressor(max_window_size=1 << 23).stream_reader(data).read(size)
    except zstandard.ZstdError as error:
        raise CorruptPartError("deflated bytes do not inflate") from error
    if len(raw) != size:
        raise CorruptPartError("deflated bytes are cut short")
    return np.frombuffer(raw, np.uint8).reshape(dtype.itemsize, count).T.copy().view(dtype)[:, 0]


def _palette(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys and each key's number among them, if they are few and far apart."""
    sample = np.unique(keys.reshape(-1)[:: keys.size // _SAMPLES + 1])
    if len(sample) > min(keys.size, _SAMPLES) // 3 or np.median(np.append(np.diff(sample), 0)) <= 1:
        return None
    palette = np.unique(keys)
    return (palette, np.searchsorted(palette, keys)) if len(palette) <= _PALETTE else None


def _is_flat(tops: np.ndarray) -> bool:
    """Whether most voxels repeat the one before, even leaving out the commonest value."""
    rows = tops.reshape(-1, tops.shape[3])
    sample = rows[:: tops.size // _SAMPLES + 1].reshape(-1)
    rare = sample[1:] != np.bincount(sample).argmax()
    return bool(2 * np.sum((sample[1:] == sample[:-1]) & rare) >= np.sum(rare))


def _model(keys: np.ndarray, kind: str) -> bytes:
    little = keys.dtype.newbyteorder("<")
    shift, low = 0, keys[:0]
    if indexed := _palette(keys):
        palette, tops = indexed
    else:
        span = int(keys.max()) - int(keys.min())
        shift = (
            _FLOAT_SHIFT[keys.itemsize] if kind == "f" else max(span.bit_length() - _TOP_BITS, 0)
        )
        tops = keys >> keys.dtype.type(shift)
        palette = tops.min().reshape(1)
        tops -= palette[0]
        tops = tops.astype(np.min_scalar_type(tops.max()), copy=False)
    if shift:
        low = keys & keys.dtype.type((1 << shift) - 1)
        first = tops == np.bincount(tops.reshape(-1)).argmax()
        low = np.concatenate([low[first], low[~first]])
    most = int(tops.max())
    flat = 0 < most < _PALETTE and _is_flat(tops)
    words = np.concatenate([np.diff(palette, prepend=palette.dtype.type(0)), low.reshape(-1)])
    packed = _deflate(words.astype(little), 3)
    stream = Stream.writer(keys.size + 64)
    stream.numbers([len(palette), shift, flat], 16)
    if flat:
        code_labels(stream, tops, _PALETTE - 1)
    else:
        code_integers(stream, tops)
    return MODELLED + len(packed).to_bytes(4, "little") + packed + stream.finish()


def _unmodel(data: bytes, shape: tuple[int, ...], word: np.dtype) -> np.ndarray:
    end = 4 + int.from_bytes(data[:4], "little")
    stream = Stream.reader(data[end:])
    entries, shift, flat = stream.numbers(np.zeros(3), 16).tolist()
    if not (1 <= entries <= _PALETTE and 0 <= shift < 8 * word.itemsize):
        raise CorruptPartError("a lossless chunk's fields are out of range")
    count = math.prod(shape) if shift else 0
    words = _inflate(data[4:end], word.newbyteorder("<"), entries + count).astype(word)
    blank = np.broadcast_to(np.int32(0), shape)
    tops = code_labels(stream, blank, _PALETTE - 1) if flat else code_integers(stream, blank)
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


def encode_lossless(voxels: np.ndarray) -> bytes:
    """The part for a C-ordered (t, z, y, x) chunk."""
    if (component := _component(voxels.dtype)) is None:
        return DEFLATED + _deflate(voxels, 1)
    stored, native = _word_types(component)
    # The components of complex and colour voxels are taken as further volumes.
    words = np.moveaxis(voxels.reshape(-1).view(stored).reshape(*voxels.shape, -1), 4, 1)
    words = np.ascontiguousarray(words, native).reshape(-1, *voxels.shape[1:])
    modelled = _model(_flip(words, component.kind, to_keys=True), component.kind)
    return min(DEFLATED + _deflate(voxels, 1), modelled, key=len)


def decode_lossless(part: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    component = _component(dtype)
    if part[:1] == DEFLATED:
        return _inflate(part[1:], dtype, math.prod(shape)).reshape(shape)
    if part[:1] != MODELLED or component is None:
        raise CorruptPartError("a chunk is coded in no known way")
    stored, native = _word_types(component)
    count = dtype.itemsize // component.itemsize
    keys = _unmodel(part[1:], (shape[0] * count, *shape[1:]), native)
    words = _flip(keys, component.kind, to_keys=False).reshape(shape[0], count, *shape[1:])
    return np.ascontiguousarray(np.moveaxis(words, 1, 4), stored).view(dtype)[..., 0]
