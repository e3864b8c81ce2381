"""A chunk of any type, bit for bit.

The top bits of its keys are modelled, and any below them, which in real data are noise, are only
deflated. Where keys are few and far apart, their numbers in a palette are modelled instead.
"""

import math
import struct
from typing import NamedTuple

import numpy as np

from mri.codec.entropy.deflate import deflate, inflate
from mri.codec.entropy.labels import code_labels
from mri.codec.entropy.rans import VALUE_BITS
from mri.codec.entropy.stream import Stream
from mri.codec.errors import CorruptPartError
from mri.codec.parts.keys import PALETTE, component, from_keys, index_keys, key_layout, to_keys
from mri.codec.prediction.coder import read_predicted, write_predicted

EXACT = b"\3"  # the first byte of a part
_LENGTHS = struct.Struct("<II")  # of the stream and the deflated words
_NO_TOPS, _LABELS, _PREDICTED = range(3)
_FLOAT_SHIFT = {2: 0, 4: 16, 8: 45}  # leaves the sign, the exponent and seven more bits
_SAMPLES = 1 << 15
_VOXELS_PER_ENTRY = 3  # of a palette, at least
_GAPPY = 0.1  # share of the usual keys that an unused one follows, from which a palette pays
_LABEL_BITS = 0.5  # for each voxel; labels that take more may be a coarse picture
_DEFLATED_SAMPLE = 1 << 18  # keys
_NEARLY = 1.25


class Split(NamedTuple):
    """Keys as their tops' entries in the palette, or its only one + (top << shift), + low bits."""

    tops: np.ndarray
    palette: np.ndarray
    shift: int = 0


def _by_palette(keys: np.ndarray) -> Split | None:
    """If there are few keys, with unused ones between the usual ones."""
    sample, counts = np.unique(
        keys.reshape(-1)[:: keys.size // _SAMPLES + 1 | 1], return_counts=True
    )
    usual = sample[:-1][counts[:-1] >= np.median(counts)]

    def is_gappy(known: np.ndarray) -> bool:
        gaps = known[np.searchsorted(known, usual, "right")] - usual
        return bool(np.count_nonzero(gaps > 1) > _GAPPY * len(gaps))

    others = keys.size * (1 - counts.max() / counts.sum())  # voxels, but for the commonest key
    found = is_gappy(sample) and index_keys(keys, int(others / _VOXELS_PER_ENTRY) + 2)
    return Split(*found[::-1]) if found and is_gappy(found[0]) else None


def split_keys(keys: np.ndarray, kind: str) -> Split:
    if split := _by_palette(keys):
        return split
    least = int(keys.min())
    if kind == "f":  # -0 and +0, which masking leaves side by side, must share a top
        shift = _FLOAT_SHIFT[keys.itemsize]
        least = (((least + 1) >> shift << shift) - 1) % 256**keys.itemsize
    else:
        shift = max((int(keys.max()) - least).bit_length() - VALUE_BITS, 0)
    palette = np.array([least], keys.dtype)
    tops = keys - palette
    tops >>= keys.dtype.type(shift)
    # Floats leave most exponents unused, above all between the two signs.
    if kind == "f" and (found := index_keys(tops, PALETTE)):
        return Split(found[1], palette + (found[0] << keys.dtype.type(shift)), shift)
    return Split(tops, palette, shift)


def _sample_rows(tops: np.ndarray) -> tuple[np.ndarray, int]:
    """Some rows of `tops`, end to end, and their commonest value."""
    sample = tops.reshape(-1, tops.shape[3])[:: tops.size // _SAMPLES + 1 | 1].reshape(-1)
    found, counts = np.unique(sample, return_counts=True)
    return sample, int(found[counts.argmax()])


def _part(stream: Stream, packed: bytes, code: bytes = b"") -> bytes:
    fields = stream.finish()
    return b"".join([EXACT, _LENGTHS.pack(len(fields), len(packed)), fields, packed, code])


def _little(words: np.ndarray) -> np.ndarray:
    return words.astype(words.dtype.newbyteorder("<"), copy=False)


def _modelled(keys: np.ndarray, kind: str) -> bytes:
    tops, palette, shift = split_keys(keys, kind)
    sample, common = _sample_rows(tops)
    words = [np.diff(palette, prepend=palette.dtype.type(0))]
    if shift:
        low, first = keys - palette[:1], tops == common
        low &= keys.dtype.type((1 << shift) - 1)
        words += [low[first], low[~first]]
    packed, parts = deflate(_little(np.concatenate(words))), []

    def begin(coding: int) -> Stream:
        stream = Stream.writer(keys.size * (coding == _LABELS) + 8192)
        stream.numbers([coding, len(palette), shift, common if shift else 0], 16)
        return stream

    # Most voxels of a label map repeat the one before, even leaving out the commonest value.
    rare = sample[1:] != common
    if 2 * np.sum((sample[1:] == sample[:-1]) & rare) >= np.sum(rare) and tops.max() < PALETTE:
        code_labels(stream := begin(_LABELS), tops, PALETTE - 1)
        parts.append(_part(stream, packed))
    if not parts or 8 * (len(parts[0]) - len(packed)) > _LABEL_BITS * keys.size:
        code = write_predicted(stream := begin(_PREDICTED), tops)
        parts.append(_part(stream, packed, code))
    return min(parts, key=len)


def encode_lossless(voxels: np.ndarray) -> bytes:
    """The part for a C-ordered (t, z, y, x) chunk."""
    keys = to_keys(voxels)
    part, flat = _modelled(keys, component(voxels.dtype).kind), _little(keys.reshape(-1))
    # Deflating alone wins where long stretches repeat, and in a few voxels.
    middle = flat[max(len(flat) - _DEFLATED_SAMPLE, 0) // 2 :][:_DEFLATED_SAMPLE]
    if len(deflate(middle)) / len(middle) > _NEARLY * len(part) / len(flat):
        return part
    stream = Stream.writer(4)
    stream.numbers([_NO_TOPS, 1, 0, 0], 16)
    return min(part, _part(stream, deflate(flat)), key=len)


def decode_lossless(part: bytes, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if part[:1] != EXACT or len(part) <= _LENGTHS.size:
        raise CorruptPartError("a chunk is coded in no known way")
    return from_keys(_read_keys(part[1:], *key_layout(shape, dtype)), shape, dtype)


def _read_keys(data: bytes, shape: tuple[int, ...], word: np.dtype) -> np.ndarray:
    _, middle, end = np.cumsum([_LENGTHS.size, *_LENGTHS.unpack_from(data)]).tolist()
    stream, size = Stream.reader(data[_LENGTHS.size : middle]), math.prod(shape)
    coding, entries, shift, common = stream.numbers(np.zeros(4), 16).tolist()
    if not (
        0 <= coding <= _PREDICTED and 1 <= entries <= PALETTE and 0 <= shift < 8 * word.itemsize
    ):
        raise CorruptPartError("a lossless chunk's fields are out of range")
    count = size if coding == _NO_TOPS else entries + size * (shift > 0)
    words = inflate(data[middle:end], word.newbyteorder("<"), count).astype(word, copy=False)
    if coding == _NO_TOPS:
        return words.reshape(shape)
    if coding == _LABELS:
        tops = code_labels(stream, np.broadcast_to(0, shape), PALETTE - 1)
    else:
        tops = read_predicted(stream, data[end:], shape)
    if entries > 1:
        keys = np.cumsum(words[:entries], dtype=word).take(tops, mode="clip")
    else:
        keys = tops.astype(word, order="C")
        keys <<= word.type(shift)
        keys += words[0]
    if shift:
        low, first = np.empty_like(keys), tops == np.int64(common)
        low[first], low[~first] = np.split(words[entries:], [np.count_nonzero(first)])
        keys += low
    return keys
