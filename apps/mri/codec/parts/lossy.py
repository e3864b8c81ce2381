"""A lossy chunk: which voxels are special, an approximation of the rest, and corrections to it.

NaN, infinities, a constant background and clipped voxels are coded as a map of classes, and the
approximation sees smooth values in their place.
"""

import math
from collections.abc import Callable

import numpy as np

from mri.codec.arrays.chunks import Box, shape_of, slabs
from mri.codec.arrays.scale import Scale
from mri.codec.entropy.integers import code_integers
from mri.codec.entropy.labels import code_labels
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import Lossy
from mri.codec.parts.tiled import read_tiles
from mri.codec.transform.filling import fill

LOSSY = b"\2"  # the first byte of a part
ORDINARY, BACKGROUND, NOT_A_NUMBER, INFINITY, MINUS_INFINITY, HIGH = range(6)


def classify(voxels: np.ndarray, lossy: Lossy) -> np.ndarray | None:
    """Each voxel's class, or None if all are ordinary."""
    finite = voxels.dtype.kind != "f" or np.isfinite(voxels).all()
    if finite and lossy.background is None and not lossy.keep_high:
        return None
    classes = np.zeros(voxels.shape, np.uint8)
    if lossy.background is not None:
        np.equal(voxels, voxels.dtype.type(lossy.background), out=classes.view(bool))
    if lossy.keep_high:
        classes[voxels == voxels.dtype.type(lossy.scale.high)] = HIGH
    if not finite:
        classes[np.isnan(voxels)] = NOT_A_NUMBER
        classes[voxels == math.inf] = INFINITY
        classes[voxels == -math.inf] = MINUS_INFINITY
    return classes if classes.any() else None


def prepare(voxels: np.ndarray, lossy: Lossy) -> tuple[np.ndarray | None, np.ndarray]:
    """The voxels' classes, and their values on the unit scale with the special ones filled in."""
    classes, values = classify(voxels, lossy), np.empty(voxels.shape, np.float32)
    for slab in slabs(voxels.shape):
        values[slab] = lossy.scale.to_unit(voxels[slab])
    if classes is not None:
        fill(values, classes != 0)
    return classes, values


def _on_grid(scale: Scale, values: np.ndarray) -> np.ndarray:
    """In float64, within the range and, for integer types, at the nearest integer."""
    values = values.astype(np.float64)
    values.clip(0, scale.span, out=values)
    if scale.is_integer:
        values *= 2.0**scale.exponent
        np.rint(values, out=values)
        values *= 2.0**-scale.exponent
    return values


def write_lossy(
    lossy: Lossy,
    voxels: np.ndarray,
    classes: np.ndarray | None,
    approximate: Callable[[Stream], np.ndarray],
) -> tuple[bytes, np.ndarray]:
    """The part, and what it decodes to. `approximate` writes the tiles or the core."""
    stream = Stream.writer(2 * voxels.size + len(voxels) ** 2 + (1 << 16))
    if stream.number(classes is not None, 0, 1) and classes is not None:
        code_labels(stream, classes, HIGH)
    values = approximate(stream)
    corrections = None
    if lossy.width:
        corrections = np.empty(voxels.shape, np.int32)
        for slab in slabs(voxels.shape):
            steps = lossy.scale.to_unit(voxels[slab], np.float64)
            steps -= _on_grid(lossy.scale, values[slab])
            steps /= lossy.width
            if classes is not None:
                np.putmask(steps, classes[slab], 0)
            corrections[slab] = np.rint(steps, out=steps)
        code_integers(stream, corrections)
    return LOSSY + stream.finish(), _restore(lossy, classes, values, corrections)


def read_lossy(part: bytes, lossy: Lossy, box: Box, base: np.ndarray | None) -> np.ndarray:
    stream, blank = Stream.reader(part[1:]), np.broadcast_to(0, shape_of(box))
    classes = code_labels(stream, blank, HIGH) if stream.number(0, 0, 1) else None
    if lossy.whole:
        values = lossy.whole.code(stream, box) + np.float32(lossy.scale.whole_origin)
    else:
        values = read_tiles(stream, lossy, blank.shape)
        if base is not None:
            values += base[box[1:]]
    corrections = code_integers(stream, blank) if lossy.width else None
    return _restore(lossy, classes, values, corrections)


def _restore(
    lossy: Lossy, classes: np.ndarray | None, values: np.ndarray, corrections: np.ndarray | None
) -> np.ndarray:
    scale = lossy.scale
    voxels = np.empty(values.shape, scale.dtype)
    background = scale.dtype.type(lossy.background or 0)
    specials = {BACKGROUND: background, HIGH: scale.dtype.type(scale.high)}
    if not scale.is_integer:
        specials |= {NOT_A_NUMBER: math.nan, INFINITY: math.inf, MINUS_INFINITY: -math.inf}
    last = ORDINARY if classes is None else classes.max()
    specials = {kind: value for kind, value in specials.items() if kind <= last}
    for slab in slabs(values.shape):
        found = values[slab]
        if corrections is not None:
            found = _on_grid(scale, found)
            found += corrections[slab] * lossy.width
        found = scale.from_unit(found)
        if lossy.stand_in is not None:
            np.putmask(found, found == background, lossy.stand_in)
        if classes is not None:
            for kind, value in specials.items():
                np.putmask(found, classes[slab] == kind, value)
        voxels[slab] = found
    return voxels
